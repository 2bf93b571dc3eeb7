//! Rules for reductions. Every level may change the order in which one joins its elements.

use egg::Id;

use super::{
    Rule,
    views::{as_broadcast, as_permute, other_axes, pick, positions, sorted},
};
use crate::{
    graph::{Axes, Op, Pointwise, Reducer, Scalar, Shape},
    rewrite::{egraph::Term, saturate::Rewriter},
};

pub fn rules() -> Vec<Rule> {
    functions! {
        Exact "drop-reduction" => drop_reduction;
        Exact "broadcast-outward" => reduce_broadcast;
        Stable "sum-of-copies" => sum_of_copies;
        Exact "transpose-outward" => reduce_transpose;
        Exact "merge-reductions" ~ merge_reductions;
        Fast "factor" ~ factor_out_of_sum;
    }
}

/// The parts of a reduction of one array, whose result does not depend on where each element lies.
fn as_reduction(term: &Term) -> Option<(Reducer, &Axes, Id)> {
    match (&*term.op, &term.operands[..]) {
        (Op::Reduce(reducer, axes), &[x]) if !reducer.gives_position() => Some((*reducer, axes, x)),
        _ => None,
    }
}

fn reduce(rewriter: &mut Rewriter, reducer: Reducer, x: Id, axes: Axes) -> Id {
    if axes.is_empty() { x } else { rewriter.add(Op::Reduce(reducer, axes), &[x]) }
}

/// One element needs no joining.
fn drop_reduction(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let (_, axes, x) = as_reduction(term)?;
    let shape = rewriter.shape(x);
    let kept: Shape = pick(&shape, &other_axes(axes, shape.len()));
    axes.iter().all(|&axis| shape[axis] == 1).then(|| rewriter.reshape(x, &kept))
}

/// Reduces the small array of a broadcast. `join_copies` accounts for the elements that the reduction met repeatedly.
fn reduce_source(
    rewriter: &mut Rewriter,
    term: &Term,
    accepts: fn(Reducer, usize) -> bool,
    join_copies: fn(&mut Rewriter, Id, usize) -> Id,
) -> Option<Id> {
    let (reducer, axes, x) = as_reduction(term)?;
    let (source, own) = as_broadcast(rewriter, x)?;
    let shape = rewriter.shape(x);
    let copies = axes.iter().filter(|axis| !own.contains(axis)).map(|&axis| shape[axis]).product();
    accepts(reducer, copies).then(|| {
        let reduced = reduce(rewriter, reducer, source, positions(axes, &own));
        let (joined, kept) = (join_copies(rewriter, reduced, copies), other_axes(axes, shape.len()));
        rewriter.broadcast(joined, &pick::<_, Shape>(&shape, &kept), &positions(&own, &kept))
    })
}

/// Copies that lie along other axes give copies of the result, and an extreme does not mind repeats.
fn reduce_broadcast(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let accepts = |reducer, copies| copies == 1 || copies > 1 && matches!(reducer, Reducer::Max | Reducer::Min);
    reduce_source(rewriter, term, accepts, |_, reduced, _| reduced)
}

/// The sum of `n` copies is a product, with one rounding. Not of no copies: `inf * 0` is NaN.
fn sum_of_copies(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let accepts = |reducer, copies| reducer == Reducer::Sum && copies > 1;
    reduce_source(rewriter, term, accepts, |rewriter, sum, copies| {
        let ty = rewriter.facts(sum).ty.clone();
        let count = rewriter.add(Op::Size(Pointwise::Cast(ty.dtype).evaluate(&[Scalar::new(copies as u64)])), &[]);
        let count = rewriter.broadcast(count, &ty.shape, &[]);
        rewriter.apply(Pointwise::Mul, &[sum, count])
    })
}

/// Reduces the array as it lies, and permutes what is left.
fn reduce_transpose(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let (reducer, axes, x) = as_reduction(term)?;
    let (source, order) = as_permute(rewriter, x)?;
    let kept: Axes = pick(&order, &other_axes(axes, order.len()));
    let reduced = reduce(rewriter, reducer, source, sorted(pick(&order, axes)));
    Some(rewriter.permute(reduced, &positions(&kept, &sorted(kept.clone()))))
}

/// A sum of sums is one sum. A maximum of maxima stays: each shares its gradient among its own ties.
fn merge_reductions(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let (reducer @ (Reducer::Sum | Reducer::LogSumExp), outer, x) = as_reduction(term)? else { return None };
    let (source, mut axes) = rewriter.find(x, |op, operands| match op {
        Op::Reduce(inner, axes) if *inner == reducer => Some((operands[0], axes.clone())),
        _ => None,
    })?;
    let kept = other_axes(&axes, rewriter.facts(source).ty.rank());
    axes.extend(outer.iter().map(|&axis| kept[axis]));
    Some(reduce(rewriter, reducer, source, sorted(axes)))
}

/// `sum(c * x)` is `c * sum(x)`, where `c` does not vary along the summed axes and there is something to sum.
fn factor_out_of_sum(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let (Reducer::Sum, axes, product) = as_reduction(term)? else { return None };
    let invariant = |c| as_broadcast(rewriter, c).filter(|(_, own)| own.iter().all(|axis| !axes.contains(axis)));
    let (x, (factor, own)) = rewriter.find(product, |op, operands| match (op, operands) {
        (Op::Pointwise(Pointwise::Mul), &[a, b]) if !rewriter.facts(product).ty.is_empty() => {
            invariant(b).map(|c| (a, c)).or_else(|| invariant(a).map(|c| (b, c)))
        }
        _ => None,
    })?;
    let kept = other_axes(axes, rewriter.facts(x).ty.rank());
    let sum = reduce(rewriter, Reducer::Sum, x, axes.clone());
    let factor = rewriter.broadcast(factor, &rewriter.shape(sum), &positions(&own, &kept));
    Some(rewriter.apply(Pointwise::Mul, &[factor, sum]))
}
