//! Arrays made from nothing: numbers, constants, ranges and fills.

use ndarray::{ArrayRef, Axis, Dimension, Ix0};

use super::{
    broadcast::{stretch, stretch_to_lengths},
    shape::{Extent, IntoShape, within_limits},
};
use crate::{
    graph::{DType, HostArray, Id, Op, Pointwise, Scalar},
    trace::{Element, Expr, Expr0, Expr1, Expr2, Float, Mistake, Number, Operand, Tracer, Value},
};

/// A number as an `Expr`. Made outside a compiled function, any `Expr` is an error where it is used.
#[track_caller]
pub fn scalar<T: Element>(value: T) -> Expr0<T> {
    Expr::from_value(Operand::<T>::to_value(value))
}

/// A copy of a host array, kept with the compiled function. Pass large data as an argument.
#[track_caller]
pub fn constant<T: Element, D: Dimension>(array: &ArrayRef<T, D>) -> Expr<T, D> {
    // A broadcast view may be far larger than its memory, so only its distinct elements are copied.
    let mut distinct = array.view().into_dyn();
    for axis in (0..array.ndim()).map(Axis) {
        if array.stride_of(axis) == 0 && array.len_of(axis) > 1 {
            distinct.collapse_axis(axis, 0);
        }
    }
    Expr::record("constant", |t| {
        within_limits(t, array.shape())?;
        let op = match distinct.first() {
            Some(&only) if distinct.len() == 1 => Op::Literal(Scalar::new(only)),
            _ => Op::Constant(HostArray::new(distinct.as_standard_layout().into_owned())),
        };
        let stored = t.add(op, &[])?;
        Ok(stretch(&mut t.builder(), stored, array.shape()))
    })
}

/// `0, 1, .., len - 1`.
#[track_caller]
pub fn arange(len: impl Into<Extent>) -> Expr1<i32> {
    let len = len.into();
    Expr::record("arange", |t| {
        let length = len.length(t)?;
        let len = length.bound;
        if i32::try_from(len.saturating_sub(1)).is_err() {
            let mistake = t.mistake("`arange` would overflow `i32`", format!("the length is {len}"), &[]);
            return Err(mistake.with_hint("indices and counts that arraze makes are `i32`").with_shape(&[len]));
        }
        let positions = t.builder().positions(&[len], 0, DType::I32);
        Ok(t.with_lengths(positions, &[length]))
    })
}

impl<T: Element, D: Dimension> Expr<T, D> {
    /// An array filled with one value.
    #[track_caller]
    pub fn from_elem(shape: impl IntoShape<D>, value: impl Operand<T, Dim = Ix0>) -> Self {
        Expr::filled("from_elem", shape, Operand::to_value(value))
    }

    /// `value`, of any element type, repeated to this array's shape.
    #[track_caller]
    pub fn full_like<U: Element>(self, value: impl Operand<U>) -> Expr<U, D> {
        let value = Operand::to_value(value);
        Expr::record("full_like", |t| {
            let lengths = t.input(self.value).lengths();
            stretch_to_lengths(t, value, &lengths)
        })
    }

    /// Repeats the array to a shape.
    #[track_caller]
    pub fn broadcast<E: Dimension>(self, shape: impl IntoShape<E>) -> Expr<T, E> {
        Expr::filled("broadcast", shape, self.value)
    }

    #[track_caller]
    fn filled(operation: &'static str, shape: impl IntoShape<D>, value: Value) -> Self {
        let shape = IntoShape::extents(shape);
        Expr::record(operation, |t| {
            let lengths = shape.lengths(t)?;
            stretch_to_lengths(t, value, &lengths)
        })
    }
}

impl<T: Number, D: Dimension> Expr<T, D> {
    /// An array of zeros.
    #[track_caller]
    pub fn zeros(shape: impl IntoShape<D>) -> Self {
        Expr::filled("zeros", shape, scalar(T::default()).value)
    }

    /// An array of ones.
    #[track_caller]
    pub fn ones(shape: impl IntoShape<D>) -> Self {
        Expr::filled("ones", shape, scalar::<T>(Scalar::one(T::DTYPE).get()).value)
    }
}

impl<T: Float> Expr1<T> {
    /// `len` evenly spaced numbers from `start` to `end`, both included. One number is `start`.
    #[track_caller]
    pub fn linspace(start: impl Operand<T, Dim = Ix0>, end: impl Operand<T, Dim = Ix0>, len: usize) -> Self {
        let (start, end) = (Operand::to_value(start), Operand::to_value(end));
        Expr::record("linspace", |t| linspace(t, start, end, len))
    }
}

fn linspace(t: &mut Tracer, start: Value, end: Value, len: usize) -> Result<Id, Mistake> {
    within_limits(t, &[len])?;
    let (start, end) = (t.input(start), t.input(end));
    let steps = len.saturating_sub(1).max(1);

    let mut b = t.builder();
    let (divisor, last) = (b.size(&[], start.dtype(), steps), b.size(&[len], DType::I64, steps));
    let width = b.apply(Pointwise::Sub, &[end.id, start.id]);
    let step = b.apply(Pointwise::Div, &[width, divisor]);
    let [first, step, end] = [start.id, step, end.id].map(|number| b.broadcast(number, &[len], &[]));
    let positions = b.add(Op::Iota(len), &[]);
    let counts = b.apply(Pointwise::Cast(start.dtype()), &[positions]);
    let offsets = b.apply(Pointwise::Mul, &[counts, step]);
    let points = b.apply(Pointwise::Add, &[first, offsets]);
    // The steps are rounded, and need not add up to the end.
    let is_last = b.apply(Pointwise::Eq, &[positions, last]);
    Ok(b.apply(Pointwise::Select, &[is_last, end, points]))
}

impl<T: Number> Expr2<T> {
    /// The identity matrix.
    #[track_caller]
    pub fn eye(len: usize) -> Self {
        Expr::record("eye", |t| {
            within_limits(t, &[len, len])?;
            let mut b = t.builder();
            let positions = b.add(Op::Iota(len), &[]);
            let rows_and_columns = [0, 1].map(|axis| b.broadcast(positions, &[len, len], &[axis]));
            let on_diagonal = b.apply(Pointwise::Eq, &rows_and_columns);
            Ok(b.apply(Pointwise::Cast(T::DTYPE), &[on_diagonal]))
        })
    }
}
