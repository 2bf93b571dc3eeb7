//! Rules for any pointwise operation: constants are folded, and views move outward.

use egg::Id;
use smallvec::SmallVec;

use super::{
    Rule,
    views::{as_broadcast, as_permute, positions},
};
use crate::{
    graph::{Axes, DType, Op, Pointwise, Scalar, Shape},
    rewrite::{
        egraph::{Classes, Term},
        saturate::Rewriter,
    },
};

pub fn rules() -> Vec<Rule> {
    functions! {
        Exact "fold" => fold_arithmetic;
        // A device's elementary functions need not have the host's bits.
        Stable "fold" => fold_function;
        Exact "broadcast-outward" => broadcast_outward;
        Exact "drop-cast" => drop_cast;
        Exact "transpose-outward" ~ transpose_outward;
    }
}

/// The operation of a term that rules may move or evaluate.
fn operation(term: &Term) -> Option<Pointwise> {
    term.pointwise().filter(|&op| op != Pointwise::Barrier)
}

/// Folds what every device agrees on. That includes a NaN, which PoCL 7.1 itself may fold through `exp` into 0.
fn fold_arithmetic(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    fold(rewriter, term, |op, value| !op.is_approximate() || value.to_f64().is_nan())
}

fn fold_function(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    fold(rewriter, term, |op, _| op.is_approximate())
}

fn fold(rewriter: &mut Rewriter, term: &Term, allows: fn(Pointwise, Scalar) -> bool) -> Option<Id> {
    let (op, operands) = (operation(term)?, &term.operands);
    let values: SmallVec<[Scalar; 3]> = operands.iter().map(|&x| rewriter.facts(x).constant).collect::<Option<_>>()?;
    let value = op.evaluate(&values);
    allows(op, value).then(|| rewriter.full(&rewriter.shape(operands[0]), value))
}

/// `exp(broadcast(x))` is `broadcast(exp(x))`: the work is done along only the axes that some operand varies along.
fn broadcast_outward(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let op = operation(term)?;
    let sources: Vec<_> = term.operands.iter().map(|&x| as_broadcast(rewriter, x)).collect::<Option<_>>()?;
    let shape = rewriter.shape(term.operands[0]);
    let varying: Axes = (0..shape.len()).filter(|axis| sources.iter().any(|(_, axes)| axes.contains(axis))).collect();
    if varying.len() == shape.len() {
        return None;
    }
    let small: Shape = varying.iter().map(|&axis| shape[axis]).collect();
    let operands: Classes =
        sources.iter().map(|(x, axes)| rewriter.broadcast(*x, &small, &positions(axes, &varying))).collect();
    let result = rewriter.apply(op, &operands);
    Some(rewriter.broadcast(result, &shape, &varying))
}

/// `a.t() + b.t()` is `(a + b).t()`, which may meet another transpose or a contraction.
fn transpose_outward(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let op = operation(term)?;
    let (first, axes) = term.operands.iter().find_map(|&x| as_permute(rewriter, x))?;
    let mut operands = Classes::new();
    for &operand in &term.operands {
        operands.push(match (as_permute(rewriter, operand), as_broadcast(rewriter, operand)) {
            (Some((x, own)), _) if own == axes => x,
            (_, Some((scalar, own))) if own.is_empty() => rewriter.broadcast(scalar, &rewriter.shape(first), &[]),
            _ => return None,
        });
    }
    let result = rewriter.apply(op, &operands);
    Some(rewriter.permute(result, &axes))
}

/// A cast to the type that an array has does nothing, and so does one that holds every value, before another.
fn drop_cast(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let Pointwise::Cast(to) = term.pointwise()? else { return None };
    let dtype = |x| rewriter.facts(x).ty.dtype;
    let x = term.operands[0];
    if dtype(x) == to {
        return Some(x);
    }
    let source =
        rewriter.find(x, |op, operands| matches!(op, Op::Pointwise(Pointwise::Cast(_))).then(|| operands[0]))?;
    widens(dtype(source), dtype(x)).then(|| rewriter.apply(Pointwise::Cast(to), &[source]))
}

/// Whether `to` holds every value of `from`, and casts onward as it does: integers wrap where floats saturate.
fn widens(from: DType, to: DType) -> bool {
    let keeps_sign = to.is_signed() || !from.is_signed();
    from == DType::Bool || from.is_float() == to.is_float() && from.bytes() < to.bytes() && keeps_sign
}
