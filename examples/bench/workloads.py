"""The programs of workloads.rs, written once for NumPy, JAX and PyTorch.

Each is the plain array program that a user would write. `make(rng, *size)` returns its inputs, float32 and int32,
drawn as suite/ draws them. The sizes come from there too, in the requests to peers.py.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

# An array of whichever library is being timed. They share operators, but no type.
Array: TypeAlias = Any
Program: TypeAlias = Callable[..., Array]
Maker: TypeAlias = Callable[..., list[Array]]


class Unsupported(Exception):
    """The peer has no way to write this workload."""


class Library(Protocol):
    """An array namespace, and what the three libraries spell differently."""

    name: str
    xp: Any

    def grad(self, loss: Program, *at: Array) -> Array: ...
    def iterate(self, n: int, step: Program, *state: Array) -> Array: ...
    def to_int(self, x: Array) -> Array: ...
    def sort(self, x: Array) -> Array: ...
    def pad(self, x: Array) -> Array: ...
    def count(self, index: Array, n: int) -> Array: ...
    def segment_sum(self, x: Array, index: Array, n: int) -> Array: ...
    def scatter_add(self, x: Array, index: Array, n: int) -> Array: ...
    def normal(self, n: int, like: Array) -> Array: ...


@dataclass(frozen=True)
class Workload:
    run: Program
    make: Maker
    # How far the peers' results may differ, as a fraction of the greatest value.
    tolerance: float
    # Whether PyTorch runs it without torch.compile around the whole.
    eager: bool


WORKLOADS: dict[str, Workload] = {}


def workload(make: Maker, tolerance: float = 1e-3, eager: bool = False) -> Callable[[Program], Program]:
    def register(run: Program) -> Program:
        WORKLOADS[run.__name__] = Workload(run, make, tolerance, eager)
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


@workload(network, tolerance=1e-5)
def mlp_step(p: Library, w1: Array, b1: Array, w2: Array, b2: Array, x: Array, onehot: Array) -> Array:
    def loss(w1: Array, b1: Array, w2: Array, b2: Array) -> Array:
        logits = p.xp.tanh(x @ w1 + b1) @ w2 + b2
        shifted = logits - p.xp.amax(logits, 1)[:, None]
        return (p.xp.log(p.xp.exp(shifted).sum(1)) - (shifted * onehot).sum(1)).mean()

    weights = (w1, b1, w2, b2)
    return tuple(w - 0.01 * g for w, g in zip(weights, p.grad(loss, *weights), strict=False))


@workload(arrays(1))
def cumsum(p: Library, x: Array) -> Array:
    return p.xp.cumsum(x, 0)


@workload(arrays(1))
def histogram(p: Library, x: Array) -> Array:
    return p.count(p.to_int((x + 1) * 511.5), 1024)


@workload(arrays(1))
def sort(p: Library, x: Array) -> Array:
    return p.sort(x)


def sparse_matrix(rng: np.random.Generator, n: int) -> list[Array]:
    """Rows of 1 to 63 entries, as sorted row numbers, columns and values, and a vector."""
    rows = np.repeat(np.arange(n, dtype=np.int32), rng.integers(1, 64, n))
    return [rows, rng.integers(0, n, rows.size, dtype=np.int32), uniform(rng, rows.size), uniform(rng, n)]


@workload(sparse_matrix)
def spmv(p: Library, rows: Array, cols: Array, values: Array, x: Array) -> Array:
    return p.segment_sum(values * x[cols], rows, x.shape[0])


@workload(lambda rng, n: [uniform(rng, n, 16), uniform(rng, 64, 16)], tolerance=1e-2)
def kmeans(p: Library, points: Array, centres: Array) -> Array:
    offset = points[:, None, :] - centres[None, :, :]
    nearest = (offset * offset).sum(2).argmin(1)
    return p.scatter_add(points, nearest, 64) / p.count(nearest, 64)[:, None]


@workload(lambda rng, n: [np.float32(100), n], tolerance=3e-2)
def monte_carlo(p: Library, spot: Array, paths: int) -> Array:
    """A European call from `paths` normal draws, made on the device by the peer's own generator."""
    payoff = spot * p.xp.exp(-0.025 + 0.3 * p.normal(paths, spot)) - 100
    return p.xp.where(payoff > 0, payoff, 0).mean()


@workload(arrays(1), eager=True)
def heat(p: Library, u: Array) -> Array:
    """100 steps of the five-point stencil, with zeros outside the grid."""

    def step(u: Array) -> Array:
        g = p.pad(u)
        return (u + 0.2 * (g[:-2, 1:-1] + g[2:, 1:-1] + g[1:-1, :-2] + g[1:-1, 2:] - 4 * u),)

    return p.iterate(100, step, u)


@workload(arrays(3), eager=True)
def lorenz(p: Library, x: Array, y: Array, z: Array) -> Array:
    """An ensemble of independent trajectories, 250 midpoint steps each."""

    def slope(x: Array, y: Array, z: Array) -> Array:
        return 10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z

    def step(x: Array, y: Array, z: Array) -> Array:
        dx, dy, dz = slope(x, y, z)
        dx, dy, dz = slope(x + 0.001 * dx, y + 0.001 * dy, z + 0.001 * dz)
        return x + 0.002 * dx, y + 0.002 * dy, z + 0.002 * dz

    return p.iterate(250, step, x, y, z)


def plane(rng: np.random.Generator, n: int) -> list[Array]:
    re, im = np.meshgrid(np.linspace(-2, 1, n), np.linspace(-1.5, 1.5, n))
    return [re.astype(np.float32), im.astype(np.float32)]


@workload(plane, eager=True)
def mandelbrot(p: Library, re: Array, im: Array) -> Array:
    """Escape counts up to 250. A language with a loop per element may stop each point early."""

    def step(x: Array, y: Array, count: Array) -> Array:
        inside = x * x + y * y <= 4
        where = p.xp.where
        return where(inside, x * x - y * y + re, x), where(inside, 2 * x * y + im, y), count + p.to_int(inside)

    return p.iterate(250, step, re * 0, im * 0, p.to_int(re * 0))[2]
