"""Times workloads on one peer: peers.py jax|torch|numpy cpu|gpu NAME=SIZE[,SIZE...] ...

Prints a JSON line a workload. `ms` is the median wall time of one call, from its start until the device has
finished, with inputs and outputs on the device. harness.rs times arraze in the same way.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from types import CodeType
from typing import Any, Protocol

import numpy as np

from workloads import WORKLOADS, Array, Library, Program, Workload


class Unsupported(Exception):
    """The peer has no way to write this workload."""


class Peer(Library, Protocol):
    def put(self, x: Array) -> Array: ...
    def compile(self, run: Program, static: list[int]) -> Program: ...
    def wait(self, result: Array) -> None: ...


class NumPy:
    xp: Any = np

    def __init__(self, device: str) -> None:
        if device != "cpu":
            sys.exit("NumPy runs on the CPU only")

    def put(self, x: Array) -> Array:
        return x

    def compile(self, run: Program, static: list[int]) -> Program:
        return lambda *inputs: run(self, *inputs)

    def wait(self, result: Array) -> None:
        pass

    def grad(self, loss: Program, *at: Array) -> Array:
        raise Unsupported

    def iterate(self, n: int, step: Program, *state: Array) -> Array:
        for _ in range(n):
            state = step(*state)
        return state

    def to_int(self, x: Array) -> Array:
        return x.astype(np.int32)

    def sort(self, x: Array) -> Array:
        return np.sort(x)

    def pad(self, x: Array) -> Array:
        return np.pad(x, 1)

    def count(self, index: Array, n: int) -> Array:
        return np.bincount(index, minlength=n)

    def segment_sum(self, x: Array, index: Array, n: int) -> Array:
        return np.bincount(index, x, n)

    def scatter_add(self, x: Array, index: Array, n: int) -> Array:
        return np.stack([np.bincount(index, column, n) for column in x.T], 1)

    def normal(self, n: int, like: Array) -> Array:
        return np.random.default_rng(0).standard_normal(n, np.float32)


class Jax:
    def __init__(self, device: str) -> None:
        os.environ["JAX_PLATFORMS"] = "cuda" if device == "gpu" else "cpu"
        # JAX would otherwise take three quarters of the GPU's memory at its start.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")
        self.jax: Any = jax
        self.xp = self.jax.numpy

    def put(self, x: Array) -> Array:
        return self.jax.device_put(x)

    def compile(self, run: Program, static: list[int]) -> Program:
        compiled: Program = self.jax.jit(lambda *inputs: run(self, *inputs), static_argnums=static)
        return compiled

    def wait(self, result: Array) -> None:
        self.jax.block_until_ready(result)

    def grad(self, loss: Program, *at: Array) -> Array:
        return self.jax.grad(loss, tuple(range(len(at))))(*at)

    def iterate(self, n: int, step: Program, *state: Array) -> Array:
        return self.jax.lax.fori_loop(0, n, lambda _, state: step(*state), state)

    def to_int(self, x: Array) -> Array:
        return x.astype("int32")

    def sort(self, x: Array) -> Array:
        return self.xp.sort(x)

    def pad(self, x: Array) -> Array:
        return self.xp.pad(x, 1)

    def count(self, index: Array, n: int) -> Array:
        return self.xp.bincount(index, length=n)

    def segment_sum(self, x: Array, index: Array, n: int) -> Array:
        return self.jax.ops.segment_sum(x, index, n, indices_are_sorted=True)

    def scatter_add(self, x: Array, index: Array, n: int) -> Array:
        return self.jax.ops.segment_sum(x, index, n)

    def normal(self, n: int, like: Array) -> Array:
        # The key depends on an input, so that the draws cannot be folded into a constant.
        return self.jax.random.normal(self.jax.random.key(like.astype("int32")), (n,))


class Torch:
    """torch.compile. A loop is compiled ten steps at a time, as a careful user would."""

    LOOPS = ("heat", "lorenz", "mandelbrot")

    def __init__(self, device: str) -> None:
        import torch

        self.xp: Any = torch
        self.device = "cuda" if device == "gpu" else "cpu"
        self.blocks: dict[CodeType, Program] = {}

    def put(self, x: Array) -> Array:
        return self.xp.as_tensor(x, device=self.device)

    def compile(self, run: Program, static: list[int]) -> Program:
        compiled = run if run.__name__ in self.LOOPS else self.xp.compile(run, dynamic=False)
        return lambda *inputs: compiled(self, *inputs)

    def wait(self, result: Array) -> None:
        if self.device == "cuda":
            self.xp.cuda.synchronize()

    def grad(self, loss: Program, *at: Array) -> Array:
        return self.xp.func.grad(loss, tuple(range(len(at))))(*at)

    def iterate(self, n: int, step: Program, *state: Array) -> Array:
        def ten(step: Program, *state: Array) -> Array:
            for _ in range(10):
                state = step(*state)
            return state

        if step.__code__ not in self.blocks:
            self.blocks[step.__code__] = self.xp.compile(ten, dynamic=False)
        for _ in range(n // 10):
            state = self.blocks[step.__code__](step, *state)
        return state

    def to_int(self, x: Array) -> Array:
        return x.int()

    def sort(self, x: Array) -> Array:
        return self.xp.sort(x).values

    def pad(self, x: Array) -> Array:
        return self.xp.nn.functional.pad(x, (1, 1, 1, 1))

    def count(self, index: Array, n: int) -> Array:
        return self.xp.histc(index, n, 0, n) if index.is_cuda else index.bincount(minlength=n)

    def segment_sum(self, x: Array, index: Array, n: int) -> Array:
        return self.scatter_add(x, index, n)

    def scatter_add(self, x: Array, index: Array, n: int) -> Array:
        return x.new_zeros((n, *x.shape[1:])).index_add(0, index, x)

    def normal(self, n: int, like: Array) -> Array:
        return self.xp.randn(n, device=self.device)


PEERS: dict[str, Callable[[str], Peer]] = {"jax": Jax, "torch": Torch, "numpy": NumPy}


def median_ms(peer: Peer, workload: Workload, size: list[int]) -> float:
    inputs = [x if isinstance(x, int) else peer.put(x) for x in workload.make(np.random.default_rng(1), *size)]
    call = peer.compile(workload.run, [i for i, x in enumerate(inputs) if isinstance(x, int)])

    def once() -> float:
        start = time.perf_counter()
        peer.wait(call(*inputs))
        return (time.perf_counter() - start) * 1e3

    once()  # Compiles.
    repeats = max(3, min(200, int(400 / once())))
    return statistics.median(once() for _ in range(repeats))


def keep_freed_memory() -> None:
    """Starts this script again with glibc keeping what is freed: arraze pools its buffers, so the peers may too."""
    if "GLIBC_TUNABLES" not in os.environ:
        settings = ["hugetlb=1", "mmap_max=0", f"trim_threshold={8 << 30}", "arena_max=1"]
        os.environ["GLIBC_TUNABLES"] = ":".join(f"glibc.malloc.{setting}" for setting in settings)
        os.execv(sys.executable, [sys.executable, *sys.argv])


def main() -> None:
    if len(sys.argv) < 4 or sys.argv[1] not in PEERS:
        sys.exit(__doc__)
    peer_name, device, *requests = sys.argv[1:]
    if device == "cpu":
        keep_freed_memory()
    try:
        peer = PEERS[peer_name](device)
    except ImportError as error:
        sys.exit(f"{sys.executable}: {error}")
    for request in requests:
        name, _, size = request.partition("=")
        outcome: dict[str, float | str]
        try:
            outcome = {"ms": median_ms(peer, WORKLOADS[name], [int(extent) for extent in size.split(",")])}
        except Unsupported:
            continue
        except Exception as error:  # One failure must not hide the other rows.
            outcome = {"error": repr(error)[:200]}
        print(json.dumps({"workload": name, **outcome}), flush=True)


if __name__ == "__main__":
    main()
