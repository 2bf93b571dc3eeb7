//! The typed handle that a traced function computes with.

use std::{fmt, marker::PhantomData};

use ndarray::{DimMax, Dimension, Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};

use super::{Element, Mistake, Tracer, Value, record};
use crate::graph::{Id, Op, Scalar, Site};

/// An array in the function that this thread is tracing: a `Copy` handle, neither `Send` nor `Sync`.
///
/// The element type `T` and the rank `D` are checked by Rust, and the extents while tracing. An operation on extents
/// that do not fit never panics: the `call` that traced it returns the error.
#[must_use = "operations return a new array and change nothing in place"]
pub struct Expr<T, D> {
    pub(crate) value: Value,
    types: PhantomData<*const (T, D)>,
}

macro_rules! ranks {
    ($($name:ident $dim:ident $rank:literal)*) => {$(
        #[doc = concat!("An [`Expr`] ", $rank, ".")]
        pub type $name<T> = Expr<T, $dim>;
    )*};
}
ranks! {
    Expr0 Ix0 "with no axis: one element"
    Expr1 Ix1 "with one axis"
    Expr2 Ix2 "with two axes"
    Expr3 Ix3 "with three axes"
    Expr4 Ix4 "with four axes"
    Expr5 Ix5 "with five axes"
    Expr6 Ix6 "with six axes"
    ExprD IxDyn "whose rank is checked while tracing"
}

impl<T: Element, D: Dimension> Expr<T, D> {
    /// `value` must have this element type and rank.
    pub(crate) fn from_value(value: Value) -> Self {
        debug_assert!(value.dtype == T::DTYPE && D::NDIM.is_none_or(|rank| rank == usize::from(value.rank)));
        Expr { value, types: PhantomData }
    }

    /// The result of the user's call of `operation`, whose nodes `build` adds: see [`record`].
    #[track_caller]
    pub(crate) fn record(operation: &'static str, build: impl FnMut(&mut Tracer) -> Result<Id, Mistake>) -> Self {
        Expr::record_at(operation, Site::caller(), build)
    }

    /// As `record`, from inside a closure, where the caller would be that closure.
    pub(crate) fn record_at(
        operation: &'static str,
        site: Site,
        mut build: impl FnMut(&mut Tracer) -> Result<Id, Mistake>,
    ) -> Self {
        Expr::from_value(record(operation, site, (T::DTYPE, D::NDIM), &mut build))
    }
}

impl<T, D> Copy for Expr<T, D> {}

impl<T, D> Clone for Expr<T, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, D> fmt::Debug for Expr<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.value.peek() {
            Some(ty) => write!(f, "Expr({ty})"),
            None => write!(f, "Expr({}, outside its function)", self.value.dtype),
        }
    }
}

/// The other side of a pointwise operation on elements `T`: a plain `T`, or an `Expr` of `T` of any rank.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be combined with an array of `{T}`",
    label = "expected a `{T}`, or an `Expr` of `{T}` by value",
    note = "element types never convert silently: use `.cast::<{T}>()`, or `as {T}` on a plain number",
    note = "an ndarray enters a function as an argument, or through `constant(&array)`"
)]
pub trait Operand<T>: Copy {
    /// Its rank.
    type Dim: Dimension;
    #[doc(hidden)]
    #[track_caller]
    fn to_value(this: Self) -> Value;
}

#[diagnostic::do_not_recommend]
impl<T: Element> Operand<T> for T {
    type Dim = Ix0;
    fn to_value(this: T) -> Value {
        Expr0::<T>::record("scalar", |t| t.add(Op::Literal(Scalar::new(this)), &[])).value
    }
}

#[diagnostic::do_not_recommend]
impl<T: Element, D: Dimension> Operand<T> for Expr<T, D> {
    type Dim = D;
    fn to_value(this: Self) -> Value {
        this.value
    }
}

/// The rank of `D` and `E` broadcast together.
pub type Max<D, E> = <D as DimMax<E>>::Output;

/// The bound for code of any rank. Under `D: Dimension` alone, `x * dt` compiles but `dt * x` does not.
pub trait Rank:
    Dimension + Origin<Zero = Ix0> + Origin<Zero: DimMax<Self, Output = Self> + DimMax<Ix0, Output = Ix0>>
{
}

impl<D: Dimension> Rank for D where Ix0: DimMax<D, Output = D> {}

/// Lets `Rank` imply bounds on `Ix0`. With only the first of them, rustc would take every right operand for a `D`.
#[doc(hidden)]
pub trait Origin {
    type Zero;
}

impl<D> Origin for D {
    type Zero = Ix0;
}
