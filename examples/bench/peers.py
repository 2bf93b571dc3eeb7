"""Times workloads on one peer, for peers.rs: peers.py jax|torch|numpy|gcc|gcc-fast cpu|gpu

It prints a line of JSON when it has started, and one for each line of its input:

    prepare NAME SIZE...    makes the inputs, compiles, and calls once
    time                    times what was prepared, and frees it

`ms` is the median wall time of one call, from its start until the device has finished, with inputs and outputs on the
device. harness/ times arraze in the same way.
"""

import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any, Protocol

import numpy as np

from loops import Gcc
from workloads import WORKLOADS, Array, Program, Unsupported, Workload

# About so many elements of each result are compared with another peer's.
SAMPLED = 1000


class Peer(Protocol):
    version: str

    def put(self, x: Array) -> Array: ...
    def get(self, x: Array) -> Array: ...
    def compile(self, workload: Workload, inputs: list[Array]) -> Callable[[], Array]: ...
    def wait(self, result: Array) -> None: ...


class NumPy:
    name = "numpy"
    version = f"NumPy {np.__version__}"
    xp: Any = np

    def __init__(self, device: str) -> None:
        if device != "cpu":
            raise ValueError("NumPy runs on the CPU only")

    def put(self, x: Array) -> Array:
        return x

    def get(self, x: Array) -> Array:
        return x

    def compile(self, workload: Workload, inputs: list[Array]) -> Callable[[], Array]:
        return partial(workload.run, self, *inputs)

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
    name = "jax"

    def __init__(self, device: str) -> None:
        os.environ["JAX_PLATFORMS"] = "cuda" if device == "gpu" else "cpu"
        # JAX would otherwise take three quarters of the GPU's memory at its start.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        jax.config.update("jax_default_matmul_precision", "highest")
        self.jax: Any = jax
        self.xp = self.jax.numpy
        self.version = f"JAX {jax.__version__}"

    def put(self, x: Array) -> Array:
        return self.jax.device_put(x)

    def get(self, x: Array) -> Array:
        return np.asarray(x)

    def compile(self, workload: Workload, inputs: list[Array]) -> Callable[[], Array]:
        static = [position for position, x in enumerate(inputs) if isinstance(x, int)]
        return partial(self.jax.jit(lambda *inputs: workload.run(self, *inputs), static_argnums=static), *inputs)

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

    name = "torch"

    def __init__(self, device: str) -> None:
        # Its pool of compilers would still be starting while another peer is timed.
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        import torch

        torch.backends.cudnn.allow_tf32 = False
        self.version = f"PyTorch {torch.__version__}"
        self.xp: Any = torch
        self.device = "cuda" if device == "gpu" else "cpu"
        self.blocks: dict[CodeType, Program] = {}

    def put(self, x: Array) -> Array:
        return self.xp.as_tensor(x, device=self.device)

    def get(self, x: Array) -> Array:
        return x.detach().cpu().numpy()

    def compile(self, workload: Workload, inputs: list[Array]) -> Callable[[], Array]:
        return partial(workload.run if workload.eager else self.xp.compile(workload.run, dynamic=False), self, *inputs)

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


PEERS: dict[str, Callable[[str], Peer]] = {
    "jax": Jax,
    "torch": Torch,
    "numpy": NumPy,
    "gcc": lambda _: Gcc([]),
    "gcc-fast": lambda _: Gcc(["-ffast-math"]),
}


def ms_since(start: float) -> float:
    return (time.perf_counter() - start) * 1e3


class Trial:
    """A workload that a peer has compiled and called once."""

    def __init__(self, peer: Peer, name: str, size: list[int]) -> None:
        if name not in WORKLOADS:
            raise Unsupported
        self.peer, self.workload = peer, WORKLOADS[name]
        made = self.workload.make(np.random.default_rng(1), *size)
        inputs = [x if isinstance(x, int) else peer.put(x) for x in made]
        peer.wait(inputs)
        start = time.perf_counter()
        self.call = peer.compile(self.workload, inputs)
        result = self.call()
        peer.wait(result)
        self.first_ms = ms_since(start)
        self.samples = [self.sample(x) for x in (result if isinstance(result, tuple | list) else [result])]

    def sample(self, result: Array) -> list[float]:
        flat = result.reshape(-1)
        # An odd step does not keep to one column of a matrix, nor to one lane of a vector.
        sample = self.peer.get(flat[:: flat.shape[0] // SAMPLED | 1]).astype(float)
        if not np.isfinite(sample).all():
            raise ArithmeticError("its result is not finite")
        return list(sample)

    def once(self) -> float:
        start = time.perf_counter()
        self.peer.wait(self.call())
        return ms_since(start)

    def measure(self) -> dict[str, object]:
        repeats = max(3, min(200, int(400 / self.once())))
        ms = statistics.median(self.once() for _ in range(repeats))
        return {"ms": ms, "first_ms": self.first_ms, "samples": self.samples, "tolerance": self.workload.tolerance}


def main() -> None:
    if len(sys.argv) != 3 or sys.argv[1] not in PEERS:
        sys.exit(__doc__)
    # What a library prints goes to stderr.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    for path in sorted(Path(__file__).parent.glob("workloads_*.py")):
        importlib.import_module(path.stem)
    start = time.perf_counter()
    try:
        peer = PEERS[sys.argv[1]](sys.argv[2])
        peer.wait(peer.put(np.zeros(1, np.float32)))
    except Exception as error:
        print(json.dumps({"error": f"{sys.executable}: {error}"}), file=replies)
        return
    print(json.dumps({"version": peer.version, "first_ms": ms_since(start)}), file=replies)

    trials: list[Trial] = []
    for line in sys.stdin:
        reply: dict[str, object] = {}
        try:
            match line.split():
                case ["prepare", name, *size]:
                    trials.append(Trial(peer, name, [int(extent) for extent in size]))
                case _:
                    reply = trials.pop().measure()
        except Unsupported:
            reply = {"unsupported": True}
        except Exception as error:  # One failure must not hide the other rows.
            reply = {"error": repr(error)[:300]}
        print(json.dumps(reply), file=replies)


if __name__ == "__main__":
    main()
