//! NumPy's broadcasting, made explicit: in the graph, the operands of a pointwise node have one shape.

use ndarray::Dimension;

use super::shape::within_limits;
use crate::{
    graph::{Axes, Builder, Id, Op, Operands, Pointwise, Shape},
    trace::{Element, Expr, Input, Length, Lengths, Mistake, Tracer, Value, bounds},
};

const RULE: &str = "shapes are aligned at their last axes, where two extents must be equal or one of them 1";

impl<T: Element, D: Dimension> Expr<T, D> {
    /// `op` on operands that broadcast together.
    #[track_caller]
    pub(crate) fn pointwise<const N: usize>(operation: &'static str, op: Pointwise, operands: [Value; N]) -> Self {
        Expr::record(operation, |t| {
            let operands = together(t, operands)?;
            t.add(Op::Pointwise(op), &operands)
        })
    }

    /// `op` on this array and on others that broadcast to its shape.
    #[track_caller]
    pub(super) fn pointwise_onto(self, operation: &'static str, op: Pointwise, others: &[Value]) -> Self {
        Expr::record(operation, |t| {
            let x = t.input(self.value);
            let mut operands = Operands::from_elem(x.id, 1);
            for &other in others {
                operands.push(stretch_to_lengths(t, other, &x.lengths())?);
            }
            t.add(Op::Pointwise(op), &operands)
        })
    }
}

/// The operands, each repeated to the shape that they broadcast to.
pub(crate) fn together<const N: usize>(t: &mut Tracer, operands: [Value; N]) -> Result<Operands, Mistake> {
    let mut inputs = operands.map(|value| t.input(value));
    let shape = common_shape(t, &mut inputs, 0)?;
    Ok(inputs.iter().map(|input| stretch(&mut t.builder(), input.id, &shape)).collect())
}

/// The shape that the inputs broadcast to, leaving out the last `ignored` axes of each.
///
/// Axes that meet a padded one are given its length, unless they are stretched.
pub(crate) fn common_shape(t: &mut Tracer, inputs: &mut [Input], ignored: usize) -> Result<Shape, Mistake> {
    let rank = inputs.iter().map(Input::rank).max().unwrap_or(0);
    if inputs.iter().any(Input::is_padded) {
        for from_end in ignored + 1..=rank {
            let axes = inputs.iter_mut().filter_map(|x| x.rank().checked_sub(from_end).map(|axis| (x, axis)));
            t.unify(&mut axes.filter(|(x, axis)| x.shape[*axis] != 1).collect::<Vec<_>>());
        }
    }
    let mut shape = Shape::from_elem(1, rank - ignored);
    let mut clash = None;
    for input in &*inputs {
        for (axis, &extent) in (rank - input.rank()..shape.len()).zip(&input.shape) {
            if shape[axis] == 1 {
                shape[axis] = extent;
            } else if extent != 1 && extent != shape[axis] {
                clash.get_or_insert((shape[axis], extent));
            }
        }
    }
    let Some((first, second)) = clash else { return within_limits(t, &shape).map(|()| shape) };

    let arrays: Vec<_> = inputs.iter().filter(|input| input.rank() > 0).collect();
    let types: Vec<_> = arrays.iter().map(ToString::to_string).collect();
    let message = format!("cannot broadcast the operands of `{}`", t.operation());
    let label = format!("{}: {first} against {second}", types.join(" and "));
    let mistake = t.mistake(message, label, &arrays).with_hint(RULE).with_shape(&shape);
    Err(match arrays[..] {
        [a, b] if ignored == 0 && a.shape.iter().zip(&b.shape).all(|(a, b)| a == b) => {
            let shorter = if a.rank() < b.rank() { a } else { b };
            let axis = shorter.rank();
            mistake.with_hint(format!("to align the first axes instead, use `.insert_axis(Axis({axis}))` on {shorter}"))
        }
        _ => mistake,
    })
}

/// `x` repeated to `shape`, which its own shape is known to broadcast to.
pub(crate) fn stretch(builder: &mut Builder, x: Id, shape: &[usize]) -> Id {
    let from = &builder.ty(x).shape;
    if from[..] == *shape {
        return x;
    }
    let aligned = (shape.len() - from.len()..).zip(from.iter().copied());
    let (axes, kept): (Axes, Shape) = aligned.filter(|&(axis, extent)| extent == shape[axis]).unzip();
    let x = if kept.len() == from.len() { x } else { builder.reshape(x, &kept) };
    builder.broadcast(x, shape, &axes)
}

/// `x` repeated to `shape`, if its own shape broadcasts to that.
pub(crate) fn stretch_to(t: &mut Tracer, x: Value, shape: &[usize]) -> Result<Id, Mistake> {
    stretch_to_lengths(t, x, &shape.iter().copied().map(Length::fixed).collect::<Lengths>())
}

/// As [`stretch_to`], for axes that may be padded.
pub(crate) fn stretch_to_lengths(t: &mut Tracer, x: Value, lengths: &[Length]) -> Result<Id, Mistake> {
    let (mut x, shape) = (t.input(x), &bounds(lengths)[..]);
    within_limits(t, shape)?;
    for (axis, &length) in (0..x.rank()).rev().zip(lengths.iter().rev()) {
        if x.shape[axis] != 1 && x.length(axis).actual.or(length.actual).is_some() {
            x = t.fit(&x, axis, length);
        }
    }
    if x.rank() <= shape.len()
        && x.shape.iter().rev().zip(shape.iter().rev()).all(|(from, to)| from == to || *from == 1)
    {
        let stretched = stretch(&mut t.builder(), x.id, shape);
        return Ok(t.with_lengths(stretched, lengths));
    }
    let message = format!("cannot broadcast an operand of `{}`", t.operation());
    let hint = "shapes are aligned at their last axes, and only an extent of 1 can be stretched";
    Err(t.mistake(message, format!("{x} does not stretch to {shape:?}"), &[&x]).with_hint(hint).with_shape(shape))
}
