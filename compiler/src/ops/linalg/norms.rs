//! The sizes of vectors and matrices.

use ndarray::{Axis, Dimension, RemoveAxis};

use super::matrices;
use crate::{
    graph::DType,
    ops::{RemoveAxes, closure::Call, shape::axis_of},
    trace::{Expr, Expr0, ExprD, Float},
};

/// A measure of the size of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MatrixNorm {
    /// The root of the sum of the squares.
    Frobenius,
    /// The greatest sum of magnitudes down a column.
    One,
    /// The greatest sum of magnitudes along a row.
    Infinity,
}

impl<T: Float, D: Dimension> Expr<T, D> {
    /// The root of the sum of all squares, which does not overflow or underflow on the way. At 0 its derivative is 0.
    #[track_caller]
    pub fn norm(self) -> Expr0<T> {
        self.formula(|x| euclidean(x, |squares| squares.sum().into_dyn()))
    }

    /// The norm of each lane: the `order`-th root of the sum of the `order`-th powers of the magnitudes.
    ///
    /// Order 2 is as [`norm`](Self::norm). Infinity gives the greatest magnitude, minus infinity the least, and 0 the
    /// number of elements that are not 0.
    #[track_caller]
    pub fn vector_norm(self, axis: Axis, order: f64) -> Expr<T, D::Smaller>
    where
        D: RemoveAxis,
    {
        let (call, x) = (Call::of("vector_norm"), self.into_dyn());
        let axis = call.inspect(|t| {
            let x = t.input(x.value);
            axis_of(t, &x, axis).map(Axis)
        });
        call.given(axis, |axis| {
            let norms = match order {
                0.0 => x.ne(T::lit(0.0)).cast::<T>().sum_axis(axis),
                1.0 => x.abs().sum_axis(axis),
                2.0 => euclidean(x, |squares| squares.sum_axis(axis)),
                f64::INFINITY => greatest(x.abs(), axis),
                f64::NEG_INFINITY => x.abs().min_axis(axis),
                _ => x.abs().powf(T::lit(order)).sum_axis(axis).powf(T::lit(order.recip())),
            };
            norms.into_dimensionality()
        })
    }

    /// The norm of each matrix.
    #[track_caller]
    pub fn matrix_norm(self, norm: MatrixNorm) -> Expr<T, D::Remaining>
    where
        D: RemoveAxes<2>,
    {
        Call::of("matrix_norm").checked(
            [self.value],
            |t, [a]| matrices(t, a).map(|()| [2, 1].map(|from_end| Axis(a.rank() - from_end))),
            |[down, along]| {
                let a = self.into_dyn();
                let norms = match norm {
                    MatrixNorm::Frobenius => euclidean(a, |squares| squares.sum_axes([down, along])),
                    MatrixNorm::One => greatest(a.abs().sum_axis(down), down),
                    MatrixNorm::Infinity => greatest(a.abs().sum_axis(along), down),
                };
                norms.into_dimensionality()
            },
        )
    }
}

/// The greatest of some magnitudes, and 0 of none.
fn greatest<T: Float>(magnitudes: ExprD<T>, axis: Axis) -> ExprD<T> {
    if magnitudes.extent(axis).known() == Some(0) { magnitudes.sum_axis(axis) } else { magnitudes.max_axis(axis) }
}

/// One pass sums the squares at three scales, and the one that stayed in range is kept.
fn euclidean<T: Float>(x: ExprD<T>, sum: impl Fn(ExprD<T>) -> ExprD<T>) -> ExprD<T> {
    let (scale, large, least) = if T::DTYPE == DType::F32 { (90, 30, -80) } else { (700, 300, -800) };
    let power = |exponent: i32| T::lit(libm::scalbn(1.0, exponent));
    let zero = T::lit(0.0);
    // Squares that underflow are slow, and beside one that overflowed they are nothing.
    let shrunk = x.abs().gt(power(large)).select(x * power(-scale), zero);
    let [plain, shrunk, grown] = [x, shrunk, x * power(scale)].map(|x| sum(x * x));
    let (is_large, is_small) = (plain.eq(T::lit(f64::INFINITY)), plain.lt(power(least)));
    let squares = is_large.select(shrunk, is_small.select(grown, plain));
    let unit = is_large.select(power(scale), is_small.select(power(-scale), T::lit(1.0)));
    squares.eq(zero).select(zero, squares.sqrt() * unit)
}
