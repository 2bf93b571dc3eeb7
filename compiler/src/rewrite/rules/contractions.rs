//! Views around a contraction become its labels, so that [`chain`](crate::rewrite::chain) sees whole products.

use egg::Id;

use super::{
    Rule,
    views::{as_broadcast, as_permute, pick, positions, sorted},
};
use crate::{
    graph::{Contraction, Labels, Op, Shape, View},
    rewrite::{egraph::Term, saturate::Rewriter},
};

pub fn rules() -> Vec<Rule> {
    functions! {
        Exact "absorb-transpose" => transposed_operand;
        // Not a replacement: a product that is used both ways round is computed once.
        Exact "absorb-transpose" ~ transposed_result;
        Exact "broadcast-outward" => broadcast_operand;
    }
}

/// `contraction` with other labels for one operand.
fn relabelled(contraction: &Contraction, side: usize, labels: Labels) -> Contraction {
    let mut contraction = contraction.clone();
    *[&mut contraction.left, &mut contraction.right][side] = labels;
    contraction
}

fn contract(rewriter: &mut Rewriter, contraction: Contraction, term: &Term, side: usize, operand: Id) -> Id {
    let mut operands = term.operands.clone();
    operands[side] = operand;
    rewriter.add(Op::Contract(contraction), &operands)
}

fn transposed_operand(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let Op::Contract(contraction) = &*term.op else { return None };
    let (side, (source, order)) = (0..2).find_map(|side| Some((side, as_permute(rewriter, term.operands[side])?)))?;
    let labels = pick([&contraction.left, &contraction.right][side], &positions(&sorted(order.clone()), &order));
    Some(contract(rewriter, relabelled(contraction, side, labels), term, side, source))
}

fn transposed_result(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let Op::View(View::Permute(order)) = &*term.op else { return None };
    let (contraction, operands) = rewriter.find(term.operands[0], |op, operands| match op {
        Op::Contract(contraction) => Some((contraction.clone(), [operands[0], operands[1]])),
        _ => None,
    })?;
    Some(rewriter.add(Op::Contract(Contraction { result: pick(&contraction.result, order), ..contraction }), &operands))
}

/// An operand loses the axes that it repeats along, unless they are summed. If the other operand lacks one too, it is
/// the result that repeats.
fn broadcast_operand(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let Op::Contract(contraction) = &*term.op else { return None };
    (0..2).find_map(|side| {
        let (source, own) = as_broadcast(rewriter, term.operands[side])?;
        let labels = [&contraction.left, &contraction.right][side];
        let needed = |axis: &usize| own.contains(axis) || !contraction.result.contains(&labels[*axis]);
        let kept: Vec<_> = (0..labels.len()).filter(needed).collect();
        if kept.len() == labels.len() {
            return None;
        }
        let shape: Shape = pick(&rewriter.shape(term.operands[side]), &kept);
        let operand = rewriter.broadcast(source, &shape, &positions(&own, &kept));
        let mut smaller = relabelled(contraction, side, pick(labels, &kept));
        smaller.result.retain(|label| smaller.left.contains(label) || smaller.right.contains(label));
        let axes = positions(&smaller.result, &contraction.result);
        let product = contract(rewriter, smaller, term, side, operand);
        Some(rewriter.broadcast(product, &rewriter.type_of(term).shape, &axes))
    })
}
