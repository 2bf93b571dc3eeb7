//! Outer products, cross products and powers.

use ndarray::{Axis, DimMax, RemoveAxis};

use super::square;
use crate::{
    ops::{RemoveAxes, broadcast::common_shape, closure::Call, stack},
    trace::{Expr, Expr1, Expr2, ExprD, Input, Max, Number, Tracer},
};

impl<T: Number> Expr1<T> {
    /// The matrix whose element `[i, j]` is `self[i] * other[j]`.
    #[track_caller]
    pub fn outer(self, other: Self) -> Expr2<T> {
        self.insert_axis(Axis(1)) * other
    }
}

impl<T: Number, D: RemoveAxis> Expr<T, D> {
    /// The cross products of the vectors along the last axis, whose length is 3. The other axes broadcast.
    #[track_caller]
    pub fn cross<E: RemoveAxis>(self, other: Expr<T, E>) -> Expr<T, Max<D, E>>
    where
        D: DimMax<E>,
    {
        let call = Call::of("cross");
        let rank = call.inspect(|t| {
            let [a, b] = [self.value, other.value].map(|x| t.input(x));
            if [&a, &b].iter().all(|x| x.shape.last() == Some(&3) && x.length(x.rank() - 1).actual.is_none()) {
                return common_shape(t, &mut [a, b], 1).map(|batch| batch.len());
            }
            Err(t.mistake("`cross` needs vectors of three elements", format!("{a} and {b}"), &[&a, &b]))
        });
        call.given(rank, |rank| {
            let parts = |x: ExprD<T>| [0, 1, 2].map(|k| x.index_axis(Axis(x.ndim() - 1), k));
            let (a, b) = (parts(self.into_dyn()), parts(other.into_dyn()));
            stack(Axis(rank), [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i] * b[j] - a[j] * b[i])).into_dimensionality()
        })
    }

    /// The product of `n` copies of each matrix, by squaring. For a negative power, begin with [`inv`](Self::inv).
    #[track_caller]
    pub fn matrix_power(self, n: u32) -> Self
    where
        D: RemoveAxes<2>,
    {
        let check = |t: &Tracer, [a]: &[Input; 1]| square(t, a).map(|()| a.shape[a.rank() - 1]);
        Call::of("matrix_power").checked([self.value], check, |order| {
            let Some(highest) = n.checked_ilog2() else { return self.full_like(Expr2::<T>::eye(order)) };
            let a = self.into_dyn();
            let step = |power: ExprD<T>, bit: u32| {
                let squared = power.matmul(power);
                if n >> bit & 1 == 1 { squared.matmul(a) } else { squared }
            };
            (0..highest).rev().fold(a, step).into_dimensionality()
        })
    }
}
