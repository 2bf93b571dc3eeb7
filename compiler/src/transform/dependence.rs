//! What depends on what, around and around a loop.

use crate::graph::{Body, Graph, Id, Loop, Node, Op};

/// For each parameter of a loop's body, whether the test or the results `used` depend on it, through any number of steps.
///
/// Dependence passes only through the nodes that `conducts`.
pub fn needed(looping: &Loop, body: &Body, used: &[usize], conducts: &dyn Fn(&Node) -> bool) -> Vec<bool> {
    let mut pending: Vec<Id> = used.iter().map(|&k| body.results()[k]).collect();
    // With no step, a result is the state that the loop started from.
    pending.extend(used.iter().filter(|&&k| k < looping.carried).map(|&k| body.parameters()[k]));
    if let Some(test) = &looping.test {
        let tested = test.parameters().iter().zip(body.parameters());
        let uses = test.use_counts();
        pending.extend(tested.filter(|(own, _)| uses[own.index()] > 0).map(|(_, &id)| id));
    }
    let mut is_needed = vec![false; body.nodes().len()];
    while let Some(id) = pending.pop() {
        if conducts(&body[id]) && !std::mem::replace(&mut is_needed[id.index()], true) {
            pending.extend(&body[id].operands);
            if let Op::Parameter(k) = body[id].op {
                pending.extend(body.results()[..looping.carried].get(k));
            }
        }
    }
    body.parameters().iter().map(|id| is_needed[id.index()]).collect()
}

/// For each result of `function`, whether it depends on a `marked` parameter through nodes that each `conducts`.
pub fn reached(function: &Graph, marked: &[bool], conducts: &dyn Fn(&Node) -> bool) -> Vec<bool> {
    let mut is_reached: Vec<bool> = Vec::with_capacity(function.nodes().len());
    for (_, node) in function.nodes() {
        is_reached.push(match node.op {
            Op::Parameter(number) => marked[number],
            _ => conducts(node) && node.operands.iter().any(|id| is_reached[id.index()]),
        });
    }
    function.results().iter().map(|id| is_reached[id.index()]).collect()
}

/// Marks all of a loop's state that comes to depend on a `marked` parameter of its body, and says which results do.
pub fn spread(looping: &Loop, body: &Body, marked: &mut [bool], conducts: &dyn Fn(&Node) -> bool) -> Vec<bool> {
    loop {
        let mut results = reached(body, marked, conducts);
        let mut grew = false;
        for (state, result) in marked.iter_mut().zip(&mut results).take(looping.carried) {
            grew |= *result && !*state;
            *state |= *result;
            *result = *state;
        }
        if !grew {
            return results;
        }
    }
}
