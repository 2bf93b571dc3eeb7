//! The nodes that fusion leaves whole: it stores their operands, and loads their results.

use super::policy::Policy;
use crate::{
    graph::{Graph, Id, Op, View},
    plan::{BufferId, Passing},
};

/// A node that has launches of its own. It has one result, or it is a token whose results are [`Op::Output`]s.
#[derive(Debug)]
pub struct Routine {
    /// The node.
    pub node: Id,
    /// Each operand's elements in row-major order, perhaps under another shape. They must not be written.
    pub operands: Vec<BufferId>,
    /// The numbers of the results that are used, each with the buffer that it is to fill.
    pub outputs: Vec<(usize, BufferId)>,
}

impl Routine {
    /// The buffer for the result of this number, unless nothing reads it.
    pub fn output(&self, number: usize) -> Option<BufferId> {
        self.outputs.iter().find(|(used, _)| *used == number).map(|&(_, buffer)| buffer)
    }
}

/// Whether a node is a routine.
pub fn is_routine(policy: &Policy, id: Id) -> bool {
    matches!(policy.graph[id].op, Op::Region(_) | Op::Scanner(_) | Op::Sort(_)) && !policy.loops.contains_key(&id)
}

/// The routine that has this node as a result, and the number of that result.
pub fn as_result(policy: &Policy, id: Id) -> Option<(Id, usize)> {
    let node = &policy.graph[id];
    let (routine, number) = if let Op::Output(number, _) = node.op { (node.operands[0], number) } else { (id, 0) };
    (!node.ty.is_empty() && is_routine(policy, routine)).then_some((routine, number))
}

/// The node whose buffer serves as an operand: a reshape moves no element.
pub fn source(graph: &Graph, mut operand: Id) -> Id {
    while let Op::View(View::Reshape(_)) = graph[operand].op {
        operand = graph[operand].operands[0];
    }
    operand
}

/// Whether a node is in a row-major buffer before any kernel runs.
pub fn is_given(op: &Op, passing: &[Passing]) -> bool {
    match op {
        Op::Parameter(number) => passing[*number] == Passing::Dense,
        op => matches!(op, Op::Constant(_)),
    }
}
