"""Writes expected.txt: the inputs of standard.rs, and what NumPy, SciPy and mpmath make of them.

A line is a name, a shape and the elements, with `|` between. Run `python expected.py` after changing a case.
"""

from pathlib import Path
from typing import Any

import mpmath
import numpy as np
import numpy.linalg as la
from numpy.typing import ArrayLike, NDArray
from scipy import special

rng = np.random.default_rng(1)


def draw(*shape: int) -> NDArray[np.float64]:
    return rng.integers(-256, 257, shape) / 128


least, greatest = np.finfo(float).smallest_subnormal, np.finfo(float).max
x = np.array([0.0, -0.0, 0.1, -0.5, 1.0, -1.0, 2.5, -7.5, 1.0, 700.0, np.inf, -np.inf, np.nan, least, -greatest])
y = np.array([2.0, 2.0, -3.0, 0.25, 0.1, -1.0, 0.0, 2.5, -0.1, 900.0, np.inf, -np.inf, 1.0, -1.0, -2.0])
z = np.array([1e-300, 1e-9, 0.05, 0.3, 0.6, 0.999, 1 - 2**-53, 1.0001, 1.5, 1.9999, 2, 3.7, 9.4, 9.8, 10, 26, 1e9])
i = np.array([7, -7, 7, -7, 0, 3, 3, 12], dtype=np.int32)
j = np.array([2, 2, -2, -2, 5, 3, 1, -5], dtype=np.int32)
v, w, t, m, s = draw(3), draw(4), draw(2, 3, 4), draw(4, 3), draw(2, 3, 3)
INPUTS = {"x": x, "y": y, "z": z, "i": i, "j": j, "v": v, "w": w, "t": t, "m": m, "s": s}
EXACT = {"erfc": mpmath.erfc, "erfinv": mpmath.erfinv, "gammaln": mpmath.loggamma, "digamma": mpmath.digamma}


def rounded(name: str, points: NDArray[np.float64]) -> list[float]:
    """SciPy's poles and domain, and otherwise the nearest number: SciPy loses digits beside a zero or a pole."""
    with mpmath.workdps(400):
        pairs = zip(points, getattr(special, name)(points), strict=True)
        return [float(EXACT[name](mpmath.mpf(point)).real) if np.isfinite(y) and y else y for point, y in pairs]


def pointwise() -> dict[str, Any]:
    unary = """abs acos acosh asin asinh atan atanh ceil cos cosh exp expm1 floor isfinite isinf isnan log log1p log2
        log10 negative positive reciprocal round sign signbit sin sinh square sqrt tan tanh trunc"""
    binary = """add atan2 copysign divide equal floor_divide greater greater_equal hypot less less_equal logaddexp
        maximum minimum multiply nextafter not_equal pow remainder subtract"""
    return {
        **{name: getattr(np, name)(x) for name in unary.split()},
        **{name: getattr(np, name)(x, y) for name in binary.split()},
        **{name: getattr(np, name)(i, j) for name in ["bitwise_and", "bitwise_or", "bitwise_xor"]},
        **{name: getattr(np, name)(i, abs(j)) for name in ["bitwise_left_shift", "bitwise_right_shift"]},
        **{name: getattr(np, name)(i > 0, j > 0) for name in ["logical_and", "logical_or", "logical_xor"]},
        **{f"{name}.i32": getattr(np, name)(i, j) for name in ["floor_divide", "remainder"]},
        **{name: rounded(name, z) for name in EXACT},
        **{f"{name}.negative": rounded(name, -z) for name in EXACT},
        "pow.i32": np.pow(i, 11),
        "bitwise_invert": np.bitwise_invert(i),
        "logical_not": np.logical_not(i > 0),
        "clip": np.clip(x, -1, 2),
        "where": np.where(x < y, x, y),
        "astype": np.astype(i, np.uint8),
    }


def arrays() -> dict[str, Any]:
    reductions = "argmax argmin max mean min prod std sum var"
    return {
        **{name: getattr(np, name)(t, axis=1) for name in reductions.split()},
        **{name: getattr(np, name)(t, axis=2) for name in ["argsort", "sort", "cumulative_prod", "cumulative_sum"]},
        **{name: getattr(np, name)(t > -1, axis=0) for name in ["all", "any", "count_nonzero"]},
        **{name: getattr(np, name)((2, 3)) for name in ["ones", "zeros"]},
        **{name: getattr(np, name)(m) for name in ["ones_like", "zeros_like"]},
        **{name: np.concat(getattr(np, name)(i)) for name in ["unique_all", "unique_counts", "unique_inverse"]},
        "unique_values": np.sort(np.unique_values(i)),
        "arange": np.arange(2, 11, 3),
        "asarray": np.asarray([[1, 2], [3, 4]]),
        "eye": np.eye(3),
        "full": np.full((2, 3), 7),
        "full_like": np.full_like(m, 7),
        "linspace": np.linspace(-1, 2, 8),
        "meshgrid": np.stack(np.meshgrid(v, w)),
        "tril": np.tril(t, 1),
        "triu": np.triu(t, -1),
        "take": np.take(t, [3, 0, 3], axis=2),
        "take_along_axis": np.take_along_axis(t, np.argsort(-t, axis=1), axis=1),
        "broadcast_arrays": np.stack(np.broadcast_arrays(v[:, None], w)),
        "broadcast_shapes": np.broadcast_shapes((3, 1), (4,)),
        "broadcast_to": np.broadcast_to(v, (2, 3)),
        "concat": np.concat([t, s], axis=2),
        "expand_dims": np.expand_dims(m, axis=1),
        "flip": np.flip(t, axis=1),
        "moveaxis": np.moveaxis(t, 0, 2),
        "permute_dims": np.permute_dims(t, (2, 0, 1)),
        "repeat": np.repeat(t, 2, axis=1),
        "repeat.each": np.repeat(v, [2, 0, 3]),
        "reshape": np.reshape(t, (6, 4)),
        "roll": np.roll(t, -5, axis=2),
        "squeeze": np.squeeze(t[:, :1], axis=1),
        "stack": np.stack([v, -v], axis=1),
        "tile": np.tile(m, (2, 3)),
        "unstack": np.unstack(t)[1],
        "nonzero": np.stack(np.nonzero(m > 0)),
        "searchsorted": np.searchsorted(np.sort(i), j),
        "isin": np.isin(j, i),
        "diff": np.diff(t, 2, axis=2),
    }


def algebra() -> dict[str, Any]:
    q, r = la.qr(m)
    signs = np.sign(np.diagonal(r))
    return {
        "matmul": np.matmul(t, m),
        "matrix_transpose": np.matrix_transpose(t),
        "tensordot": np.tensordot(t, m, axes=([1, 2], [1, 0])),
        "vecdot": np.vecdot(t, w),
        "cholesky": la.cholesky(s @ s.mT + np.eye(3)),
        "cross": la.cross(m, v),
        "det": la.det(s),
        "diagonal": la.diagonal(t, offset=2),
        "diagonal.below": la.diagonal(t, offset=-1),
        "inv": la.inv(s),
        "matrix_norm": np.stack(
            [la.matrix_norm(t, ord="fro"), la.matrix_norm(t, ord=1), la.matrix_norm(t, ord=np.inf)]
        ),
        "matrix_power": np.stack([la.matrix_power(s, n) for n in [0, 1, 5]]),
        "outer": la.outer(v, w),
        "pinv": la.pinv(m),
        "pinv.wide": la.pinv(m.T),
        "qr": np.concat([q * signs, r * signs[:, None]]),
        "slogdet": np.stack(la.slogdet(s)),
        "solve": la.solve(s, t),
        "solve.shared": la.solve(s[0], t),
        "solve.vectors": la.solve(s, v),
        "trace": la.trace(t),
        "vector_norm": np.stack([la.vector_norm(t, axis=1, ord=n) for n in [0, 1, 2, 3, np.inf, -np.inf]]),
        "einsum.chain": np.einsum("bij,jk,bkl,l->ib", t, m, s, v),
        "einsum.diagonal": np.einsum("bii,i->ib", s, v),
        "einsum.alone": np.einsum("bij->ji", t),
        "einsum.outer": np.einsum("i,j,->ji", v, w, v[0]),
        "einsum.ellipsis": np.einsum("...i,...i->...", t[:, :1], m.T),
    }


def line(name: str, array: ArrayLike) -> str:
    array = np.asarray(array, dtype=float)
    return (
        f"{name}|{' '.join(map(str, array.shape))}|{' '.join(repr(float(e)).removesuffix('.0') for e in array.flat)}\n"
    )


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        everything = INPUTS | pointwise() | arrays() | algebra()
    Path(__file__).with_suffix(".txt").write_text("".join(line(*entry) for entry in everything.items()))
