//! The same elements in another arrangement, and arrays joined together.

use ndarray::{Axis, Dimension, IntoDimension, RemoveAxis};

use super::shape::{IntoShape, axis_of, with_new_axis};
use crate::{
    graph::{Axes, Id, Op, Pointwise, position_type},
    trace::{Element, Expr, Expr1, ExprD, Input, Length, Mistake, Padded, Tracer, Value, bounds, check_equal, resize},
};

impl<T: Element, D: Dimension> Expr<T, D> {
    /// The same elements, in row-major order, in another shape.
    #[track_caller]
    pub fn reshape<E: Dimension>(self, shape: impl IntoShape<E>) -> Expr<T, E> {
        let shape = IntoShape::extents(shape);
        Expr::record("reshape", |t| {
            let (x, lengths) = (t.input(self.value), shape.lengths(t)?);
            reshape(t, &x, &lengths)
        })
    }

    /// The elements in row-major order.
    #[track_caller]
    pub fn flatten(self) -> Expr1<T> {
        Expr::record("flatten", |t| Ok(flatten(t, self.value)))
    }

    /// Forgets the rank.
    pub fn into_dyn(self) -> ExprD<T> {
        Expr::from_value(self.value)
    }

    /// States the rank, which is checked while tracing.
    #[track_caller]
    pub fn into_dimensionality<E: Dimension>(self) -> Expr<T, E> {
        Expr::record("into_dimensionality", |t| {
            let x = t.input(self.value);
            match E::NDIM {
                Some(rank) if rank != x.rank() => {
                    let label = format!("{x} has rank {}, not {rank}", x.rank());
                    let mistake = t.mistake("`into_dimensionality` states the wrong rank", label, &[&x]);
                    Err(mistake.with_hint("it changes only the type: `reshape` changes the shape"))
                }
                _ => Ok(x.id),
            }
        })
    }

    /// Reverses the order of the axes.
    #[track_caller]
    pub fn t(self) -> Self {
        let axes: Axes = (0..self.ndim()).rev().collect();
        Expr::record("t", |t| permute(t, self.value, &axes))
    }

    /// Axis `i` of the result is axis `axes[i]` of this array.
    #[track_caller]
    pub fn permuted_axes(self, axes: impl IntoDimension<Dim = D>) -> Self {
        let axes: Axes = axes.into_dimension().as_array_view().iter().copied().collect();
        Expr::record("permuted_axes", |t| permute(t, self.value, &axes))
    }

    /// Adds an axis of length 1.
    #[track_caller]
    pub fn insert_axis(self, axis: Axis) -> Expr<T, D::Larger> {
        Expr::record("insert_axis", |t| {
            let x = t.input(self.value);
            let shape = with_new_axis(t, &x, axis)?;
            Ok(t.builder().reshape(x.id, &shape))
        })
    }
}

pub(super) fn flatten(t: &mut Tracer, x: Value) -> Id {
    let x = t.input(x);
    let flat = t.padded(x.id).flattened(&mut t.builder());
    t.enter(flat)
}

pub(super) fn reshape(t: &mut Tracer, x: &Input, lengths: &[Length]) -> Result<Id, Mistake> {
    if x.is_padded() || lengths.iter().any(|length| length.actual.is_some()) {
        return Ok(reshape_padded(t, x, lengths));
    }
    let shape = &bounds(lengths)[..];
    let [has, needs]: [usize; 2] = [&x.shape[..], shape].map(|shape| shape.iter().product());
    if has != needs {
        let label = format!("{x} to {shape:?}: {has} against {needs}");
        let mistake = t.mistake("`reshape` cannot change the number of elements", label, &[x]);
        return Err(mistake.with_hint("`broadcast` repeats elements, and `slice` drops them").with_shape(shape));
    }
    Ok(t.builder().reshape(x.id, shape))
}

/// Lays the real elements end to end, checks their number on the device, and deals them out again.
fn reshape_padded(t: &mut Tracer, x: &Input, lengths: &[Length]) -> Id {
    let (x, operation, shape) = (t.padded(x.id), t.operation(), bounds(lengths));
    let b = &mut t.builder();
    let (flat, total) = (x.flattened(b), Length::product(b, lengths));
    let elements = resize(b, flat.array, 0, total.bound);
    let elements = check_equal(b, elements, [flat.lengths[0], total], operation);
    let array = if total.bound == 0 || lengths.iter().skip(1).all(|length| length.actual.is_none()) {
        b.reshape(elements, &shape)
    } else {
        let dtype = position_type(total.bound);
        let first = b.positions(&shape, 0, dtype);
        let offsets = lengths.iter().enumerate().skip(1).fold(first, |outer, (axis, length)| {
            let len = length.number(b, dtype);
            let factors = [outer, b.lead(len, &shape)];
            let terms = [b.apply(Pointwise::Mul, &factors), b.positions(&shape, axis, dtype)];
            b.apply(Pointwise::Add, &terms)
        });
        b.at(elements, &[offsets])
    };
    t.enter(Padded { array, lengths: lengths.into() })
}

pub(super) fn permute(t: &mut Tracer, x: Value, axes: &[usize]) -> Result<Id, Mistake> {
    let x = t.input(x);
    if axes.len() != x.rank() || (0..x.rank()).any(|axis| !axes.contains(&axis)) {
        let mistake = t.mistake("`permuted_axes` needs each axis once", format!("{axes:?} on {x}"), &[&x]);
        return Err(mistake.with_hint(format!("list the numbers in `0..{}`, in any order", x.rank())));
    }
    Ok(t.builder().permute(x.id, axes))
}

/// Joins arrays along an axis that they have.
#[track_caller]
pub fn concatenate<T: Element, D: RemoveAxis>(axis: Axis, parts: impl IntoIterator<Item = Expr<T, D>>) -> Expr<T, D> {
    let parts: Vec<_> = parts.into_iter().map(|part| part.value).collect();
    Expr::record("concatenate", |t| {
        let mut parts = inputs(t, &parts)?;
        let axis = axis_of(t, &parts[0], axis)?;
        require_agreement(t, &mut parts, Some(axis))?;
        join(t, axis, &parts.iter().map(|part| part.id).collect::<Vec<_>>())
    })
}

/// Joins arrays of one shape along a new axis.
#[track_caller]
pub fn stack<T: Element, D: Dimension>(axis: Axis, parts: impl IntoIterator<Item = Expr<T, D>>) -> Expr<T, D::Larger> {
    let parts: Vec<_> = parts.into_iter().map(|part| part.value).collect();
    Expr::record("stack", |t| {
        let mut parts = inputs(t, &parts)?;
        require_agreement(t, &mut parts, None)?;
        let shape = with_new_axis(t, &parts[0], axis)?;
        let layers: Vec<_> = parts.iter().map(|part| t.builder().reshape(part.id, &shape)).collect();
        join(t, axis.index(), &layers)
    })
}

fn inputs(t: &mut Tracer, parts: &[Value]) -> Result<Vec<Input>, Mistake> {
    if parts.is_empty() {
        let mistake = t.mistake(format!("`{}` has nothing to join", t.operation()), "there is no array", &[]);
        return Err(mistake.with_hint("the result takes its shape from its parts, so it needs at least one"));
    }
    Ok(parts.iter().map(|&part| t.input(part)).collect())
}

/// Checks that the parts have one shape, except along `free`.
fn require_agreement(t: &mut Tracer, parts: &mut [Input], free: Option<usize>) -> Result<(), Mistake> {
    for axis in (0..parts[0].rank()).filter(|&axis| Some(axis) != free) {
        t.unify(&mut parts.iter_mut().filter(|part| axis < part.rank()).map(|part| (part, axis)).collect::<Vec<_>>());
    }
    let first = &parts[0];
    let agrees = |part: &Input| {
        part.rank() == first.rank()
            && (0..first.rank()).all(|axis| Some(axis) == free || part.shape[axis] == first.shape[axis])
    };
    let Some(odd) = parts.iter().position(|part| !agrees(part)) else { return Ok(()) };
    let message = format!("the parts of `{}` do not fit together", t.operation());
    let label = format!("part 0 is {first}, and part {odd} is {}", parts[odd]);
    Err(t.mistake(message, label, &[first, &parts[odd]]).with_hint(match free {
        Some(axis) => format!("their shapes may differ only along axis {axis}"),
        None => "they must have one shape".into(),
    }))
}

/// One or more nodes, end to end along an axis.
pub(super) fn join(t: &mut Tracer, axis: usize, parts: &[Id]) -> Result<Id, Mistake> {
    if let [only] = parts { Ok(*only) } else { t.add(Op::Concatenate(axis), parts) }
}
