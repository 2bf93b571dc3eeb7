"""The programs of workloads.rs, written once for NumPy, JAX and PyTorch.

Each is the plain array program that a user would write. `make(rng, *size)` returns its float32 inputs, drawn as
suite.rs draws them. The sizes come from suite.rs too, on peers.py's command line.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

# An array of whichever library is being timed. They share operators, but no type.
Array: TypeAlias = Any
Program: TypeAlias = Callable[..., Array]
Maker: TypeAlias = Callable[..., list[Array]]


class Library(Protocol):
    """An array namespace, and what the three libraries spell differently."""

    xp: Any

    def grad(self, loss: Program, *at: Array) -> Array: ...


@dataclass(frozen=True)
class Workload:
    run: Program
    make: Maker


WORKLOADS: dict[str, Workload] = {}


def workload(make: Maker) -> Callable[[Program], Program]:
    def register(run: Program) -> Program:
        WORKLOADS[run.__name__] = Workload(run, make)
        return run

    return register


def uniform(rng: np.random.Generator, *shape: int, low: float = -1.0, high: float = 1.0) -> Array:
    return rng.random(shape, dtype=np.float32) * np.float32(high - low) + np.float32(low)


def arrays(count: int) -> Maker:
    return lambda rng, *shape: [uniform(rng, *shape) for _ in range(count)]


@workload(arrays(2))
def axpby(p: Library, a: Array, b: Array) -> Array:
    return 2 * a + 3 * b


def options(rng: np.random.Generator, n: int) -> list[Array]:
    return [uniform(rng, n, low=low, high=high) for low, high in [(5, 30), (1, 100), (0.25, 10)]]


@workload(options)
def black_scholes(p: Library, spot: Array, strike: Array, years: Array) -> Array:
    xp, rate, vol = p.xp, 0.02, 0.30

    def cdf(d: Array) -> Array:
        k = 1 / (1 + 0.2316419 * abs(d))
        poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
        tail = 0.3989422804 * xp.exp(-0.5 * d * d) * poly
        return xp.where(d > 0, 1 - tail, tail)

    spread = vol * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + 0.5 * vol * vol) * years) / spread
    n1, n2, discounted = cdf(d1), cdf(d1 - spread), strike * xp.exp(-rate * years)
    return spot * n1 - discounted * n2, discounted * (1 - n2) - spot * (1 - n1)


@workload(arrays(2))
def dot(p: Library, a: Array, b: Array) -> Array:
    return a @ b


@workload(arrays(1))
def standardize(p: Library, x: Array) -> Array:
    centred = x - x.mean(0)
    return centred / p.xp.sqrt((centred * centred).mean(0))


@workload(arrays(1))
def softmax(p: Library, x: Array) -> Array:
    e = p.xp.exp(x - p.xp.amax(x, 1)[:, None])
    return e / e.sum(1)[:, None]


@workload(arrays(2))
def transpose_add(p: Library, a: Array, b: Array) -> Array:
    return a + b.T


@workload(lambda rng, n: [uniform(rng, n, 3), uniform(rng, n, low=0.5)])
def nbody(p: Library, position: Array, mass: Array) -> Array:
    offset = position[None, :, :] - position[:, None, :]
    inverse = 1 / p.xp.sqrt((offset * offset).sum(2) + 0.01)
    return (offset * (mass * inverse * inverse * inverse)[:, :, None]).sum(1)


@workload(arrays(2))
def matmul(p: Library, a: Array, b: Array) -> Array:
    """Full float32 precision: no TF32."""
    return a @ b


def labelled(rng: np.random.Generator, n: int, features: int) -> list[Array]:
    return [uniform(rng, features) / 8, uniform(rng, n, features), (uniform(rng, n) > 0).astype(np.float32)]


@workload(labelled)
def logistic_grad(p: Library, weights: Array, x: Array, y: Array) -> Array:
    def loss(weights: Array) -> Array:
        prob = 1 / (1 + p.xp.exp(-(x @ weights)))
        return -(y * p.xp.log(prob) + (1 - y) * p.xp.log(1 - prob)).mean()

    return p.grad(loss, weights)


def layer(rng: np.random.Generator, rows: int, cols: int) -> list[Array]:
    return [uniform(rng, rows, cols), uniform(rng, cols), uniform(rng, cols), uniform(rng, rows, cols)]


@workload(layer)
def layernorm_grad(p: Library, x: Array, gain: Array, bias: Array, upstream: Array) -> Array:
    def loss(x: Array, gain: Array, bias: Array) -> Array:
        centred = x - x.mean(1)[:, None]
        scale = p.xp.sqrt((centred * centred).mean(1)[:, None] + 1e-5)
        return ((centred / scale * gain + bias) * upstream).sum()

    return p.grad(loss, x, gain, bias)


def network(rng: np.random.Generator, batch: int, inputs: int, hidden: int) -> list[Array]:
    weights = [uniform(rng, *shape) / 20 for shape in [(inputs, hidden), (hidden,), (hidden, 10), (10,)]]
    return [*weights, uniform(rng, batch, inputs), np.eye(10, dtype=np.float32)[rng.integers(0, 10, batch)]]


@workload(network)
def mlp_step(p: Library, w1: Array, b1: Array, w2: Array, b2: Array, x: Array, onehot: Array) -> Array:
    def loss(w1: Array, b1: Array, w2: Array, b2: Array) -> Array:
        logits = p.xp.tanh(x @ w1 + b1) @ w2 + b2
        shifted = logits - p.xp.amax(logits, 1)[:, None]
        return (p.xp.log(p.xp.exp(shifted).sum(1)) - (shifted * onehot).sum(1)).mean()

    weights = (w1, b1, w2, b2)
    return tuple(w - 0.01 * g for w, g in zip(weights, p.grad(loss, *weights), strict=False))
