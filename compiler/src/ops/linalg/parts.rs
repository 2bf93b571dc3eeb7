//! Triangles and diagonals.

use ndarray::{Axis, Dimension, RemoveAxis, Slice};

use super::matrices;
use crate::{
    ops::{RemoveAxes, arange, closure::Call},
    trace::{Element, Expr, Expr1, Expr2, ExprD, Input, Number, Tracer},
};

impl<T: Element, D: RemoveAxis + RemoveAxes<2>> Expr<T, D> {
    /// Each matrix with zeros above its diagonal `k`. The main diagonal is 0, and those above it are positive.
    #[track_caller]
    pub fn tril(self, k: isize) -> Self {
        self.masked(Call::of("tril"), k, Expr::le)
    }

    /// Each matrix with zeros below its diagonal `k`, which is numbered as in [`tril`](Self::tril).
    #[track_caller]
    pub fn triu(self, k: isize) -> Self {
        self.masked(Call::of("triu"), k, Expr::ge)
    }

    /// Diagonal `k` of each matrix, numbered as in [`tril`](Self::tril). One that lies outside it is empty.
    #[track_caller]
    pub fn diagonal(self, k: isize) -> Expr<T, <D as Dimension>::Smaller> {
        let check = |t: &Tracer, [a]: &[Input; 1]| matrices(t, a);
        Call::of("diagonal").checked([self.value], check, |()| diagonal(self.into_dyn(), k).into_dimensionality())
    }

    /// The sum of the main diagonal of each matrix.
    #[track_caller]
    pub fn trace(self) -> Expr<T, <D as RemoveAxes<2>>::Remaining>
    where
        T: Number,
    {
        let check = |t: &Tracer, [a]: &[Input; 1]| matrices(t, a).map(|()| Axis(a.rank() - 2));
        let sum = |axis| diagonal(self.into_dyn(), 0).sum_axis(axis).into_dimensionality();
        Call::of("trace").checked([self.value], check, sum)
    }

    /// Zeros but where `keeps` holds of the number of an element's diagonal, and `k`.
    fn masked(self, call: Call, k: isize, keeps: fn(Expr2<i32>, i32) -> Expr2<bool>) -> Self {
        let k = k.clamp(i32::MIN as isize, i32::MAX as isize) as i32;
        let check =
            |t: &Tracer, [a]: &[Input; 1]| matrices(t, a).map(|()| [2, 1].map(|from_end| a.shape[a.rank() - from_end]));
        call.checked([self.value], check, |[rows, columns]| {
            let diagonals = arange(columns) - arange(rows).insert_axis(Axis(1));
            keeps(diagonals, k).select(self.into_dyn(), T::default()).into_dimensionality()
        })
    }
}

impl<T: Element> Expr2<T> {
    /// The square matrix with this diagonal, and zeros elsewhere.
    #[track_caller]
    pub fn from_diag(diagonal: Expr1<T>) -> Self {
        diagonal.formula(|diagonal| {
            let numbers = arange(diagonal.extent(Axis(0)));
            numbers.insert_axis(Axis(1)).eq(numbers).select(diagonal, T::default())
        })
    }
}

/// A diagonal is evenly spaced among the elements of its matrix.
fn diagonal<T: Element>(a: ExprD<T>, k: isize) -> ExprD<T> {
    let mut shape = a.raw_dim().as_array_view().to_vec();
    let Some([rows, columns]) = shape.last_chunk().copied() else { return a };
    let (down, along) = (k.min(0).unsigned_abs(), k.max(0).unsigned_abs());
    let len = rows.saturating_sub(down).min(columns.saturating_sub(along));
    let first = if len == 0 { 0 } else { down * columns + along };
    let span = (len * (columns + 1)).saturating_sub(columns);
    shape.splice(shape.len() - 2.., [rows * columns]);
    let part = Slice::from(first..first + span).step_by(columns as isize + 1);
    a.reshape(&shape[..]).slice_axis(Axis(shape.len() - 1), part)
}
