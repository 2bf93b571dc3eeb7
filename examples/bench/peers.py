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
from typing import Any, Protocol

import numpy as np

from workloads import WORKLOADS, Array, Library, Program, Workload


class Unsupported(Exception):
    """The peer has no way to write this workload."""


class Peer(Library, Protocol):
    def put(self, x: Array) -> Array: ...
    def compile(self, run: Program) -> Program: ...
    def wait(self, result: Array) -> None: ...


class NumPy:
    xp: Any = np

    def __init__(self, device: str) -> None:
        if device != "cpu":
            sys.exit("NumPy runs on the CPU only")

    def put(self, x: Array) -> Array:
        return x

    def compile(self, run: Program) -> Program:
        return lambda *inputs: run(self, *inputs)

    def wait(self, result: Array) -> None:
        pass

    def grad(self, loss: Program, *at: Array) -> Array:
        raise Unsupported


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

    def compile(self, run: Program) -> Program:
        compiled: Program = self.jax.jit(lambda *inputs: run(self, *inputs))
        return compiled

    def wait(self, result: Array) -> None:
        self.jax.block_until_ready(result)

    def grad(self, loss: Program, *at: Array) -> Array:
        return self.jax.grad(loss, tuple(range(len(at))))(*at)


class Torch:
    def __init__(self, device: str) -> None:
        import torch

        self.xp: Any = torch
        self.device = "cuda" if device == "gpu" else "cpu"

    def put(self, x: Array) -> Array:
        return self.xp.as_tensor(x, device=self.device)

    def compile(self, run: Program) -> Program:
        compiled = self.xp.compile(run, dynamic=False)
        return lambda *inputs: compiled(self, *inputs)

    def wait(self, result: Array) -> None:
        if self.device == "cuda":
            self.xp.cuda.synchronize()

    def grad(self, loss: Program, *at: Array) -> Array:
        return self.xp.func.grad(loss, tuple(range(len(at))))(*at)


PEERS: dict[str, Callable[[str], Peer]] = {"jax": Jax, "torch": Torch, "numpy": NumPy}


def median_ms(peer: Peer, workload: Workload, size: list[int]) -> float:
    inputs = [peer.put(x) for x in workload.make(np.random.default_rng(1), *size)]
    call = peer.compile(workload.run)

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
