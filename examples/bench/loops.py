"""Builds loops.c with gcc, and calls it on NumPy's arrays. `matmul` is OpenBLAS's, and `sort` is NumPy's."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from workloads import Array, Unsupported, Workload


def aligned(*shape: int, dtype: Array = np.float32) -> Array:
    """Zeros that start at a line of the cache."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    start = -room.ctypes.data % 64
    return room[start : start + size].view(dtype).reshape(shape)


def like(*arrays: Array) -> list[Array]:
    return [aligned(*x.shape) for x in arrays]


def mlp_step(w1: Array, b1: Array, w2: Array, b2: Array, x: Array, onehot: Array) -> tuple[list[Array], list[Array]]:
    layers = [aligned(len(x), len(b1)) for _ in range(2)]
    return like(w1, b1, w2, b2), [*layers, *like(onehot), len(x), *w1.shape]


# From a workload's inputs to its results, and the arguments that follow them.
ARGUMENTS: dict[str, Callable[..., tuple[list[Array], list[Array]]]] = {
    "axpby": lambda a, b: (like(a), [a.size]),
    "black_scholes": lambda spot, strike, years: (like(spot, spot), [spot.size]),
    "dot": lambda a, b: ([aligned(1)], [a.size]),
    "standardize": lambda x: (like(x), [*x.shape]),
    "softmax": lambda x: (like(x), [*x.shape]),
    "transpose_add": lambda a, b: (like(a), [len(a)]),
    "nbody": lambda position, mass: (like(position), [*like(mass, mass, mass), mass.size]),
    "logistic_grad": lambda weights, x, y: (like(weights), [*x.shape]),
    "layernorm_grad": lambda x, gain, bias, upstream: (like(x, gain, bias), [*x.shape]),
    "mlp_step": mlp_step,
    "cumsum": lambda x: (like(x), [x.size]),
    "histogram": lambda x: ([aligned(1024, dtype=np.int32)], [x.size]),
    "spmv": lambda rows, cols, values, x: (like(x), [x.size, rows.size]),
    "kmeans": lambda points, centres: (like(centres), [len(points)]),
    "monte_carlo": lambda spot, paths: ([aligned(1)], [paths]),
    "heat": lambda u: (like(u), [*like(u, u[0]), *u.shape]),
    "lorenz": lambda x, y, z: (like(x, y, z), [x.size]),
    "mandelbrot": lambda re, im: ([aligned(*re.shape, dtype=np.int32)], [re.size]),
}


def sort_into(result: Array, x: Array) -> Array:
    np.copyto(result, x)
    result.sort()
    return result


class Gcc:
    def __init__(self, flags: list[str]) -> None:
        # Two spinning threads that the system has put on one core wait for each other for milliseconds.
        os.environ.setdefault("OMP_PROC_BIND", "true")
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(__file__).with_name("loops.c"), f"{folder}/loops.so"
            flags = ["-O3", "-march=native", "-fopenmp", *flags, "-shared", "-fPIC"]
            subprocess.run(["gcc", *flags, source, "-o", library, "-lm"], check=True)
            self.library = ctypes.CDLL(library)
        self.version = "gcc " + subprocess.check_output(["gcc", "-dumpfullversion"], text=True).strip()

    def put(self, x: Array) -> Array:
        copy = aligned(*x.shape, dtype=x.dtype)
        np.copyto(copy, x)
        return copy

    def get(self, x: Array) -> Array:
        return x

    def compile(self, workload: Workload, inputs: list[Array]) -> Callable[[], Array]:
        name = workload.run.__name__
        if name == "matmul":
            return partial(np.matmul, inputs[0], inputs[1], out=aligned(len(inputs[0]), inputs[1].shape[1]))
        if name == "sort":
            return partial(sort_into, *like(*inputs), *inputs)
        if name not in ARGUMENTS:
            raise Unsupported
        function, (results, rest) = self.library[name], ARGUMENTS[name](*inputs)
        arrays = [x for x in inputs if not isinstance(x, int)]
        # A pointer from `data_as` keeps its array alive.
        arguments = [
            ctypes.c_long(x) if isinstance(x, int) else x.ctypes.data_as(ctypes.c_void_p)
            for x in [*arrays, *results, *rest]
        ]

        def call() -> Array:
            function(*arguments)
            return results

        return call

    def wait(self, result: Array) -> None:
        pass
