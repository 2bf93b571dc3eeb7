//! Positions as users write them, and the checks on those that are computed.

use ndarray::{Axis, Dim, Dimension, Ix0, Ix1};

use super::{
    broadcast::{common_shape, stretch, stretch_to},
    gather::take,
    seal::Sealed,
    shape::axis_of,
    slice,
};
use crate::{
    graph::{DType, Fault, Id, Operands, Pointwise, Shape, position_type},
    trace::{Expr, Input, Integer, Mistake, Tracer, Value},
};

/// Positions along one axis: a `usize`, or an `Expr` of integers. A negative one is out of range.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an index", note = "use a `usize` or an `Expr` of integers")]
pub trait Position: Copy + Sealed {
    /// Its rank.
    type Dim: Dimension;
    #[doc(hidden)]
    fn place(this: Self) -> Place;
}

/// What a `Position` is.
#[derive(Clone, Copy)]
pub enum Place {
    /// Known while tracing.
    Fixed(usize),
    /// An array of integers.
    Computed(Value),
}

impl Sealed for usize {}

impl Position for usize {
    type Dim = Ix0;
    fn place(this: usize) -> Place {
        Place::Fixed(this)
    }
}

impl<I: Integer, D: Dimension> Position for Expr<I, D> {
    type Dim = D;
    fn place(this: Self) -> Place {
        Place::Computed(this.value)
    }
}

/// One `Position` for each axis of `D`, broadcast together to rank `E`: `i` for a vector, `[i, j]` for a matrix.
#[diagnostic::on_unimplemented(message = "`{Self}` is not one index for each axis", note = "`take` selects whole rows")]
pub trait Positions<D, E> {
    #[doc(hidden)]
    fn places(this: Self) -> Vec<Place>;
}

impl<P: Position> Positions<Ix1, P::Dim> for P {
    fn places(this: P) -> Vec<Place> {
        vec![Position::place(this)]
    }
}

impl<P: Position, const N: usize> Positions<Dim<[usize; N]>, P::Dim> for [P; N] {
    fn places(this: Self) -> Vec<Place> {
        this.map(Position::place).into()
    }
}

/// The fault of an index that is out of range in the operation being traced.
pub(super) fn out_of_range(t: &Tracer, label: String) -> Fault {
    Fault::new(format!("an index in `{}` is out of range", t.operation()), label)
}

/// `indices`, but a fault unless all are positions along this axis of `x`.
pub(super) fn checked(t: &mut Tracer, x: &Input, axis: usize, indices: Id) -> Id {
    let length = x.length(axis);
    let label = match length.actual {
        None => format!("axis {axis} of {x} has the positions `0..{}`", length.bound),
        Some(_) => format!("axis {axis} of {x} turned out too short"),
    };
    let fault = out_of_range(t, label);
    let mut b = t.builder();
    let is_inside = length.contains(&mut b, indices);
    b.check(indices, is_inside, fault)
}

/// One array of positions for each axis of `x`, checked if `is_strict`, and the shape that they are broadcast to.
pub(super) fn listed(
    t: &mut Tracer,
    x: &Input,
    places: &[Place],
    is_strict: bool,
) -> Result<(Operands, Shape), Mistake> {
    if places.is_empty() {
        return Err(t.mistake(format!("`{}` needs an axis to index", t.operation()), format!("{x} has none"), &[x]));
    }
    let mut indices = Vec::new();
    for (axis, &place) in places.iter().enumerate() {
        indices.push(match place {
            Place::Computed(value) => t.input(value),
            Place::Fixed(index) if is_strict && index >= x.shape[axis] && x.length(axis).actual.is_none() => {
                return Err(slice::out_of_range(t, x, axis, format!("index {index}")).with_shape(&[]));
            }
            Place::Fixed(index) => {
                let index = t.builder().size(&[], DType::U64, index);
                t.operand(index)
            }
        });
    }
    let shape = common_shape(t, &mut indices, 0)?;
    let stretched = indices.iter().zip(places).enumerate().map(|(axis, (index, place))| {
        let needs_check = is_strict && (matches!(place, Place::Computed(_)) || x.length(axis).actual.is_some());
        let index = if needs_check { checked(t, x, axis, index.id) } else { index.id };
        stretch(&mut t.builder(), index, &shape)
    });
    Ok((stretched.collect(), shape))
}

/// The subarray of `x` at a computed position.
pub(super) fn subarray(t: &mut Tracer, x: Value, axis: Axis, index: Value) -> Result<Id, Mistake> {
    let (x, index) = (t.input(x), t.input(index));
    let axis = axis_of(t, &x, axis)?;
    let index = checked(t, &x, axis, index.id);
    take(t, &x, axis, index)
}

/// `x` with `value` as the subarray at a computed position.
pub(super) fn with_subarray(t: &mut Tracer, x: &Input, axis: Axis, index: Value, value: Value) -> Result<Id, Mistake> {
    let (axis, index) = (axis_of(t, x, axis)?, t.input(index));
    let mut shape = x.shape.clone();
    shape.remove(axis);
    let value = stretch_to(t, value, &shape).map_err(|mistake| mistake.with_shape(&x.shape))?;
    let index = checked(t, x, axis, index.id);
    let mut b = t.builder();
    let choice = [b.matches(index, &x.shape, axis), b.unreduce(value, &x.shape, &[axis]), x.id];
    Ok(b.apply(Pointwise::Select, &choice))
}

/// `len` consecutive subarrays of `x`, which has as many, from a computed start.
pub(super) fn run(t: &mut Tracer, x: &Input, axis: usize, start: Value, len: usize) -> Result<Id, Mistake> {
    let (start, last) = (t.input(start), x.shape[axis] - len);
    let fault = out_of_range(t, format!("a run of {len} along axis {axis} of {x} starts in `0..={last}`"));
    let (mut b, dtype) = (t.builder(), position_type(x.shape[axis]));
    let fits = b.in_range(start.id, last + 1);
    let start = b.check(start.id, fits, fault);
    let start = b.cast(start, dtype);
    let terms = [b.lead(start, &[len]), b.positions(&[len], 0, dtype)];
    let indices = b.apply(Pointwise::Add, &terms);
    take(t, x, axis, indices)
}
