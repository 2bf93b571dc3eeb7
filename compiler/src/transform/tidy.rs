//! Readies loops and branches for the back end, once nothing is left to differentiate or map.
//!
//! A loop loses the state, rows and stacks that nothing needs, and state that never changes becomes a capture. Its body
//! is rewritten, and work that is the same at every step moves out of it.
//!
//! Limits: what could raise a fault stays inside, since the loop may take no step. So does pointwise work that is larger
//! than what it reads, which is cheaper to compute again than to store.

use rustc_hash::FxHashMap;

use super::{algebra::instantiate, dependence::needed, has_regions, pick, replace_regions};
use crate::{
    error::Result,
    graph::{Body, Builder, Graph, Id, Loop, LoopOperands, Op, OpenLoop, Operands, Region, RegionKind, Scope, View},
};

/// `graph` with its regions' bodies tidied and rewritten, at any depth.
pub fn tidied(graph: Graph, rewrite: &mut dyn FnMut(&Graph) -> Graph) -> Result<Graph> {
    if !has_regions(&graph) {
        return Ok(graph);
    }
    // A backward loop that drops a row leaves a stack of the forward one unused.
    let graph = trimmed(&trimmed(&graph)?)?;
    replace_regions(&graph, |builder, _, region, operands| {
        let region = region.try_map_bodies(|body| tidied(Graph::clone(body), rewrite).map(|body| rewrite(&body)))?;
        Ok(hoisted(builder, region, operands))
    })
}

/// `graph` with only the used results of each loop and branch. The others' counterparts are arbitrary.
fn trimmed(graph: &Graph) -> Result<Graph> {
    let mut used: FxHashMap<Id, Vec<usize>> = FxHashMap::default();
    for ((_, node), uses) in graph.nodes().zip(graph.use_counts()) {
        if let (Op::Output(number, ty), 1..) = (&node.op, uses) {
            used.entry(node.operands[0]).or_default().extend((!ty.is_empty()).then_some(number));
        }
    }
    replace_regions(graph, |builder, token, region @ Region { kind, body }, operands| {
        let kept = match kind {
            RegionKind::Loop(looping) => trimmed_loop(builder, looping, body, operands, &used[&token]),
            RegionKind::Cond(otherwise) => trimmed_branch(builder, [body, otherwise], operands, &used[&token]),
            _ => return Ok(builder.region(kind.clone(), body, operands)),
        };
        let types = region.outputs(&operands.iter().map(|&id| builder.ty(id)).collect::<Vec<_>>()).unwrap_or_default();
        let mut outputs: Vec<Id> = types.iter().map(|ty| instantiate(builder, None, ty)).collect();
        kept.into_iter().for_each(|(number, id)| outputs[number] = id);
        Ok(outputs)
    })
}

/// The counterparts of the results `used`, each with its number.
fn trimmed_branch(builder: &mut Builder, sides: [&Body; 2], operands: &[Id], used: &[usize]) -> Vec<(usize, Id)> {
    let scope = Scope::open(builder, []);
    let arguments = without_empty(builder, operands);
    let [then, otherwise] = sides.map(|side| pick(&builder.inline(side, &arguments), used));
    used.iter().copied().zip(builder.cond(scope, operands[operands.len() - 1], &then, &otherwise)).collect()
}

fn trimmed_loop(
    builder: &mut Builder,
    looping: &Loop,
    body: &Body,
    operands: &[Id],
    used: &[usize],
) -> Vec<(usize, Id)> {
    let LoopOperands { state, count, .. } = looping.operands(body, operands);
    let unchanged = state.iter().copied().enumerate();
    if looping.len == Some(0) {
        return unchanged.collect();
    }
    let is_needed = needed(looping, body, used, &|_| true);
    let is_kept = |&k: &usize| is_needed[k] && !body[body.parameters()[k]].ty.is_empty();
    let carried: Vec<usize> =
        (0..state.len()).filter(is_kept).filter(|&k| body.results()[k] != body.parameters()[k]).collect();
    let read: Vec<usize> = (state.len()..body.arity()).filter(is_kept).collect();
    let kept: Vec<usize> = carried.iter().chain(used.iter().filter(|&&k| k >= state.len())).copied().collect();

    let open = OpenLoop::new(builder, &pick(operands, &carried), &pick(operands, &read));
    let mut arguments = without_empty(builder, &operands[..body.parameters().len()]);
    for k in state.len()..body.arity() {
        arguments[k] = instantiate(builder, None, &body[body.parameters()[k]].ty);
    }
    carried.iter().chain(&read).zip([open.state(), open.row()].concat()).for_each(|(&k, id)| arguments[k] = id);
    let test = looping.test.as_ref().map(|test| builder.inline(test, &arguments)[0]);
    let results = pick(&builder.inline(body, &arguments), &kept);
    let outputs = open.close(builder, looping.steps(count.copied()), test, &results);
    unchanged.chain(kept.into_iter().zip(outputs)).collect()
}

/// An empty array has no buffer to pass, so a body makes its own.
fn without_empty(builder: &mut Builder, operands: &[Id]) -> Vec<Id> {
    let own = |&id: &Id| match builder.ty(id).clone() {
        ty if ty.is_empty() => instantiate(builder, None, &ty),
        _ => id,
    };
    operands.iter().map(own).collect()
}

/// The results of a region. If it is a loop, the work that no step changes comes before it.
pub fn hoisted(builder: &mut Builder, Region { kind, body }: Region, operands: &[Id]) -> Vec<Id> {
    let (RegionKind::Loop(looping), body) = (&kind, &body) else { return builder.region(kind, &body, operands) };
    let LoopOperands { state, rows, captures, count } = looping.operands(body, operands);
    let [outside, test_outside] = [Some(body), looping.test.as_ref()]
        .map(|body| body.map_or_else(Vec::new, |body| invariants(builder, body, captures)));
    let open = OpenLoop::new(builder, state, rows);
    let arguments = [open.state(), open.row(), captures].concat();
    let test = looping.test.as_ref().map(|test| inline_rest(builder, test, &arguments, &test_outside)[0]);
    let results = inline_rest(builder, body, &arguments, &outside);
    open.close(builder, looping.steps(count.copied()), test, &results)
}

/// For each node of `body`, its counterpart before the loop, if it is worth computing there.
fn invariants(builder: &mut Builder, body: &Body, captures: &[Id]) -> Vec<Option<Id>> {
    // For each invariant node, its copy and the size of the largest stored array that it reads.
    let mut copies: Vec<Option<(Id, usize)>> = Vec::new();
    let mut worthwhile = Vec::new();
    for (_, node) in body.nodes() {
        let operands: Option<Vec<(Id, usize)>> = node.operands.iter().map(|id| copies[id.index()]).collect();
        let copy = match (&node.op, operands) {
            (&Op::Parameter(number), _) => number.checked_sub(body.arity()).map(|k| (captures[k], node.ty.len())),
            (op, Some(operands)) if !op.may_fail() => {
                let ids: Operands = operands.iter().map(|operand| operand.0).collect();
                let is_cheap = matches!(op, Op::Pointwise(_) | Op::View(_) | Op::Gather(_) | Op::Iota(_));
                let read = if is_cheap { operands.iter().map(|operand| operand.1).max() } else { Some(node.ty.len()) };
                Some((builder.graph.at(node.site).add(op.clone(), &ids), read.unwrap_or(0)))
            }
            _ => None,
        };
        let is_free = matches!(node.op, Op::View(View::Slice(_) | View::Pad { .. } | View::Reshape(_)));
        worthwhile.push(copy.filter(|&(_, read)| node.ty.len() <= read && !is_free).map(|(id, _)| id));
        copies.push(copy);
    }
    // What is not worth it must be made anew inside, rather than found outside.
    let outside = copies.iter().zip(&worthwhile).filter(|(_, worthwhile)| worthwhile.is_none());
    outside.filter_map(|(copy, _)| *copy).for_each(|(id, _)| builder.graph.forget(id));
    worthwhile
}

fn inline_rest(builder: &mut Builder, body: &Body, arguments: &[Id], outside: &[Option<Id>]) -> Vec<Id> {
    let mut copies: Vec<Id> = Vec::new();
    for ((_, node), outside) in body.nodes().zip(outside) {
        let operands: Operands = node.operands.iter().map(|id| copies[id.index()]).collect();
        copies.push(match node.op {
            Op::Parameter(number) => arguments[number],
            _ => outside.unwrap_or_else(|| builder.graph.at(node.site).add(node.op.clone(), &operands)),
        });
    }
    body.results().iter().map(|id| copies[id.index()]).collect()
}
