//! One step of a loop as a graph that a kernel can hold, and what it tells of the loop.

use rustc_hash::FxHashMap;

use super::InnerLoop;
use crate::{
    fuse::indexing::Source,
    graph::{Builder, Graph, Id, Loop, Op, Pointwise, Region, RegionKind, View},
    plan::Passing,
    target::Machine,
};

/// A larger body is not worth unfolding to find that it is too large.
const MAX_NODES: usize = 4096;

/// The body and the test as one graph without branches, unless they hold something that needs a launch of its own.
pub fn flatten(body: &Graph, kind: &Loop, machine: &Machine) -> Option<Graph> {
    if body.nodes().len() > MAX_NODES || kind.len == Some(0) {
        return None;
    }
    let step = without_branches(body, kind.test.as_deref());
    let is_fusible = step.nodes().all(|(_, node)| match &node.op {
        Op::Region(region) => matches!(region.kind, RegionKind::Loop(_)),
        _ if node.ty.is_empty() => false,
        Op::Parameter(_) | Op::Literal(_) | Op::Size(_) | Op::Iota(_) | Op::Pointwise(_) | Op::View(_) => true,
        Op::Concatenate(_) | Op::Update(_) | Op::Reduce(..) | Op::Gather(_) | Op::Check(_) | Op::Output(..) => true,
        _ => false,
    });
    let sizes = step.nodes().filter(|(_, node)| matches!(node.op, Op::Size(_))).count();
    let arguments = step.parameters().len() + step.results().len() + sizes;
    (is_fusible && 16 * arguments < machine.max_argument_bytes.min(2040)).then_some(step)
}

/// The results of `function`, and then of `other`, with selects for branches.
fn without_branches(function: &Graph, other: Option<&Graph>) -> Graph {
    let mut flat = Graph::default();
    let parameters = function.parameters().iter();
    let arguments: Vec<_> =
        parameters.map(|&id| flat.add_parameter(function[id].ty.clone(), function[id].site)).collect();
    let results = [function].into_iter().chain(other).flat_map(|part| copy_as_selects(&mut flat, part, &arguments));
    let results = results.collect();
    flat.set_results(results);
    flat.pruned()
}

fn copy_as_selects(into: &mut Graph, function: &Graph, arguments: &[Id]) -> Vec<Id> {
    let is_branch = |id: Id| matches!(function[id].op, Op::Region(Region { kind: RegionKind::Cond(_), .. }));
    let mut copies: Vec<Vec<Id>> = Vec::new();
    for (_, node) in function.nodes() {
        let b: &mut Builder = &mut into.at(node.site);
        let operands = || node.operands.iter().map(|id| copies[id.index()][0]).collect::<Vec<_>>();
        copies.push(match &node.op {
            &Op::Parameter(number) => vec![arguments[number]],
            &Op::Output(number, _) if is_branch(node.operands[0]) => vec![copies[node.operands[0].index()][number]],
            Op::Region(Region { kind: RegionKind::Cond(otherwise), body }) => {
                b.cond_as_select(&without_branches(body, None), &without_branches(otherwise, None), &operands())
            }
            op => vec![b.add(op.clone(), &operands())],
        });
    }
    function.results().iter().map(|id| copies[id.index()][0]).collect()
}

/// The source of a gather in a step, whose tables are dense.
pub fn source_in_step(step: &Graph, gather: Id) -> Source {
    Source::of(step, &vec![Passing::Dense; step.parameters().len()], &step[gather])
}

/// The parameters that gathers read, unless one reads something that is not captured.
pub fn tables(step: &Graph, arity: usize, nested: &FxHashMap<Id, InnerLoop>) -> Option<Vec<usize>> {
    let sources = step.nodes().flat_map(|(id, node)| match node.op {
        Op::Gather(_) => vec![source_in_step(step, id).node],
        Op::Region(_) => nested[&id].tables.iter().map(|&table| node.operands[table]).collect(),
        _ => Vec::new(),
    });
    let captured = |source: Id| match step[source].op {
        Op::Parameter(number) if number >= arity => Some(number),
        _ => None,
    };
    sources.map(captured).collect()
}

/// The most steps of the loop `token`: its length, or what a test such as `.. & count.lt(250)` allows.
pub fn most_steps(graph: &Graph, token: Id, step: &Graph, kind: &Loop) -> Option<usize> {
    let operands = &graph[token].operands;
    let invariant = |id: Id| match step[uniform(step, id)].op {
        Op::Parameter(number) if number >= kind.carried => integer(graph, operands[number]),
        _ => integer(step, id),
    };
    let steps_until = |counter: Id, limit: f64| {
        let Op::Parameter(number) = step[counter].op else { return None };
        let next = &step[*step.results()[..kind.carried].get(number)?];
        let (Op::Pointwise(Pointwise::Add), &[a, b]) = (&next.op, &next.operands[..]) else { return None };
        let stride = [(a, b), (b, a)].into_iter().find(|&(own, _)| own == counter).and_then(|(_, by)| invariant(by))?;
        (stride > 0.0).then_some(((limit - integer(graph, operands[number])?) / stride).ceil() as usize)
    };

    let mut is_required = vec![false; step.nodes().len()];
    kind.test.iter().zip(step.results().last()).for_each(|(_, test)| is_required[test.index()] = true);
    let mut limits = Vec::from_iter(kind.len);
    for (id, node) in step.nodes().rev() {
        match (&node.op, &node.operands[..]) {
            _ if !is_required[id.index()] => {}
            (Op::Pointwise(Pointwise::And) | Op::View(View::Broadcast { .. }), parts) => {
                parts.iter().for_each(|part| is_required[part.index()] = true);
            }
            (Op::Pointwise(op @ (Pointwise::Lt | Pointwise::Le)), &[counter, limit]) => {
                let beyond = f64::from(u8::from(*op == Pointwise::Le));
                limits.extend(invariant(limit).and_then(|limit| steps_until(counter, limit + beyond)));
            }
            _ => {}
        }
    }
    limits.into_iter().min()
}

/// The node that this one repeats.
fn uniform(graph: &Graph, mut id: Id) -> Id {
    while let Op::View(_) = graph[id].op {
        id = graph[id].operands[0];
    }
    id
}

/// The integer that all the elements of a node are, if the program gives it.
fn integer(graph: &Graph, id: Id) -> Option<f64> {
    match graph[uniform(graph, id)].op {
        Op::Literal(value) | Op::Size(value) if value.dtype().is_integer() => Some(value.to_f64()),
        _ => None,
    }
}
