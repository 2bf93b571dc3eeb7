"""The network of suite/minilm.rs. PyTorch runs it with its library's own layers, as sentence-transformers does."""

from collections.abc import Iterator

import numpy as np

from workloads import Array, Library, Unsupported, uniform, workload

DEPTH = 32
EPSILON = 1e-12
# Six linear maps and two normalisations, each with a bias.
ARRAYS_A_LAYER = 16


def network(rng: np.random.Generator, sentences: int, length: int, layers: int, heads: int, words: int) -> list[Array]:
    width = heads * DEPTH

    def linear(outputs: int, inputs: int) -> list[Array]:
        return [uniform(rng, outputs, inputs) * (3 / inputs) ** 0.5, uniform(rng, outputs) * 0.1]

    def norm() -> list[Array]:
        return [uniform(rng, width, low=0.5, high=1.5), uniform(rng, width) * 0.1]

    weights = [uniform(rng, words, width), uniform(rng, length, width), *norm()]
    for _ in range(layers):
        weights += [array for _ in range(4) for array in linear(width, width)] + norm()
        weights += linear(4 * width, width) + linear(width, 4 * width) + norm()
    tokens = rng.integers(0, words, (sentences, length), np.int32)
    is_real = np.arange(length) < rng.integers(length // 2, length + 1, (sentences, 1))
    return [tokens, is_real, *weights]


class JaxLayers:
    """Each layer takes its weights from the front of `weights`."""

    def __init__(self, p: Library, weights: Iterator[Array]) -> None:
        import jax

        self.xp, self.nn, self.weights = p.xp, jax.nn, weights

    def linear(self, x: Array) -> Array:
        return x @ next(self.weights).T + next(self.weights)

    def norm(self, x: Array) -> Array:
        centred = x - x.mean(-1, keepdims=True)
        variance = (centred * centred).mean(-1, keepdims=True)
        return centred / self.xp.sqrt(variance + EPSILON) * next(self.weights) + next(self.weights)

    def attend(self, query: Array, key: Array, value: Array, is_real: Array) -> Array:
        scores = query @ key.swapaxes(2, 3) * DEPTH**-0.5
        return self.nn.softmax(self.xp.where(is_real, scores, -np.inf)) @ value

    def gelu(self, x: Array) -> Array:
        return self.nn.gelu(x, approximate=False)


class TorchLayers:
    def __init__(self, p: Library, weights: Iterator[Array]) -> None:
        self.functional, self.weights = p.xp.nn.functional, weights

    def linear(self, x: Array) -> Array:
        return self.functional.linear(x, next(self.weights), next(self.weights))

    def norm(self, x: Array) -> Array:
        return self.functional.layer_norm(x, x.shape[-1:], next(self.weights), next(self.weights), EPSILON)

    def attend(self, query: Array, key: Array, value: Array, is_real: Array) -> Array:
        return self.functional.scaled_dot_product_attention(query, key, value, is_real)

    def gelu(self, x: Array) -> Array:
        return self.functional.gelu(x)


@workload(network, eager=True)
def minilm(p: Library, tokens: Array, is_real: Array, words: Array, places: Array, *weights: Array) -> Array:
    if p.name == "numpy":
        raise Unsupported
    f = JaxLayers(p, iter(weights)) if p.name == "jax" else TorchLayers(p, iter(weights))
    x = f.norm(words[tokens] + places)
    for _ in range(len(weights) // ARRAYS_A_LAYER):
        query, key, value = (f.linear(x).reshape(*tokens.shape, -1, DEPTH).swapaxes(1, 2) for _ in range(3))
        mixed = f.attend(query, key, value, is_real[:, None, None, :]).swapaxes(1, 2).reshape(x.shape)
        x = f.norm(x + f.linear(mixed))
        x = f.norm(x + f.linear(f.gelu(f.linear(x))))
    total = (x * is_real[:, :, None]).sum(1)
    return total / p.xp.sqrt((total * total).sum(1))[:, None]
