//! The same elements in another arrangement, and arrays joined together.

use ndarray::{Axis, Dimension, IntoDimension, RemoveAxis};

use super::shape::{IntoShape, axis_of, with_new_axis, within_limits};
use crate::{
    graph::{Axes, Id, Op},
    trace::{Element, Expr, Expr1, ExprD, Input, Mistake, Tracer, Value},
};

impl<T: Element, D: Dimension> Expr<T, D> {
    /// The same elements, in row-major order, in another shape.
    #[track_caller]
    pub fn reshape<E: Dimension>(self, shape: impl IntoShape<E>) -> Expr<T, E> {
        let shape = IntoShape::extents(shape).0;
        Expr::record("reshape", |t| reshape(t, self.value, &shape))
    }

    /// The elements in row-major order.
    #[track_caller]
    pub fn flatten(self) -> Expr1<T> {
        self.reshape(self.len())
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

fn reshape(t: &mut Tracer, x: Value, shape: &[usize]) -> Result<Id, Mistake> {
    let x = t.input(x);
    within_limits(t, shape)?;
    let [has, needs]: [usize; 2] = [&x.shape[..], shape].map(|shape| shape.iter().product());
    if has != needs {
        let label = format!("{x} to {shape:?}: {has} against {needs}");
        let mistake = t.mistake("`reshape` cannot change the number of elements", label, &[&x]);
        return Err(mistake.with_hint("`broadcast` repeats elements, and `slice` drops them").with_shape(shape));
    }
    Ok(t.builder().reshape(x.id, shape))
}

fn permute(t: &mut Tracer, x: Value, axes: &[usize]) -> Result<Id, Mistake> {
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
        let parts = inputs(t, &parts)?;
        let axis = axis_of(t, &parts[0], axis)?;
        require_agreement(t, &parts, Some(axis))?;
        join(t, axis, &parts.iter().map(|part| part.id).collect::<Vec<_>>())
    })
}

/// Joins arrays of one shape along a new axis.
#[track_caller]
pub fn stack<T: Element, D: Dimension>(axis: Axis, parts: impl IntoIterator<Item = Expr<T, D>>) -> Expr<T, D::Larger> {
    let parts: Vec<_> = parts.into_iter().map(|part| part.value).collect();
    Expr::record("stack", |t| {
        let parts = inputs(t, &parts)?;
        let shape = with_new_axis(t, &parts[0], axis)?;
        require_agreement(t, &parts, None)?;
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
fn require_agreement(t: &Tracer, parts: &[Input], free: Option<usize>) -> Result<(), Mistake> {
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
