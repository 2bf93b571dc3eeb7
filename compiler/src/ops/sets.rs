//! Arrays as sets of their elements.

use ndarray::{Axis, Dimension};

use super::{arange, closure::Call};
use crate::trace::{Expr, Expr1, Number};

impl<T: Number, D: Dimension> Expr<T, D> {
    /// Which elements are equal to one of `set`, which may be in any order. NaN equals nothing.
    #[track_caller]
    pub fn is_in(self, set: Expr1<T>) -> Expr<bool, D> {
        self.formula(|x| {
            let sorted = set.sort(Axis(0));
            let places = sorted.searchsorted(x);
            places.lt(set.extent(Axis(0)).cast::<i32>()) & sorted.at_or(places, T::default()).eq(x)
        })
    }
}

impl<T: Number> Expr1<T> {
    /// [`unique`](Self::unique), with where each value first occurs, each element's place among them, and their counts.
    ///
    /// A result that is not used is not computed.
    #[track_caller]
    pub fn unique_all(self) -> (Self, Expr1<i32>, Expr1<i32>, Expr1<i32>) {
        Call::of("unique_all").given(Some(()), |()| {
            let values = self.unique();
            let (count, places) = (values.extent(Axis(0)), values.searchsorted(self));
            let positions = arange(self.extent(Axis(0)));
            let firsts = Expr1::from_elem(count, i32::MAX).scatter_with(places, positions, |a, b| a.minimum(b));
            (values, firsts, places, places.bincount(count))
        })
    }
}
