"""The programs of suite/algebra.rs. The peers take each from a vendor's library, so there is nothing to compile."""

import numpy as np

from workloads import Array, Library, Unsupported, uniform, workload


def images(rng: np.random.Generator, batch: int, channels: int, side: int) -> list[Array]:
    return [uniform(rng, batch, channels, side, side), uniform(rng, channels, channels, 3, 3)]


@workload(images, eager=True)
def conv(p: Library, x: Array, filters: Array) -> Array:
    if p.name == "torch":
        return p.xp.nn.functional.conv2d(x, filters, padding=1)
    if p.name == "jax":
        import jax

        return jax.lax.conv(x, filters, (1, 1), "SAME")
    raise Unsupported


def systems(rng: np.random.Generator, batch: int, order: int) -> list[Array]:
    k, i, j = np.ogrid[:batch, :order, :order]
    a = uniform(rng, batch, order, order) + np.float32(order) * ((k + i) % order == j)
    return [a, np.einsum("kij,kj->ki", a, uniform(rng, batch, order))]


@workload(systems, eager=True)
def small_solves(p: Library, a: Array, b: Array) -> Array:
    return p.xp.linalg.solve(a, b[..., None])[..., 0]


def definite(rng: np.random.Generator, order: int) -> list[Array]:
    noise = uniform(rng, order, order)
    return [noise + noise.T + np.eye(order, dtype=np.float32) * np.float32(2 * order**0.5)]


@workload(definite, eager=True)
def cholesky(p: Library, a: Array) -> Array:
    return p.xp.linalg.cholesky(a)
