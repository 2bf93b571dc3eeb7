//! Decides which arrays are stored and which are recomputed, and so cuts the graph into kernels.
//!
//! One sweep runs from the results to the parameters. Each result starts a *draft* of a kernel, which asks for its
//! node at some coordinates. By the time the sweep reaches a node, it knows every request for it, and
//!
//! 1. merges the drafts that ask, where their loops line up: two results of one formula become one kernel;
//! 2. inlines the node, if recomputing it costs less than storing it, and passes the requests on to its operands;
//! 3. or else stores it, as one more output of a draft that asks or from a draft of its own.
//!
//! A reduction that is asked for along fewer axes than a draft has, such as the maximum in a softmax, makes those
//! axes the draft's parallel ones, so that it runs once a row. One with too few results to fill the device is split:
//! a draft of its own writes partial results, and whoever asked joins them.
//!
//! The decisions are greedy and never undone, which keeps the pass linear. A reduction is never computed in two
//! kernels, as their schedules could sum it in different orders.

mod build;
mod collapse;
mod draft;
mod drafts;
mod frame;
mod indexing;
mod loops;
mod policy;
mod profile;
mod reads;
mod routine;
mod scatter;
mod sweep;

use crate::{
    graph::Graph,
    kernel::Nest,
    plan::{Buffer, BufferId, Faults, Passing},
    target::Machine,
};

pub use loops::cut_loops;
pub use routine::Routine;

/// A part of a graph.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly all work is a nest")]
pub enum Work {
    /// Nodes that make one kernel.
    Nest(Nest),
    /// A node that is left whole.
    Routine(Routine),
}

/// A graph as kernels.
#[derive(Debug, Default)]
pub struct Fused {
    /// The kernels and routines, each after those that it reads from.
    pub work: Vec<Work>,
    /// What they read and write.
    pub buffers: Vec<Buffer>,
    /// The buffer of each result.
    pub results: Vec<BufferId>,
}

/// Fuses a lowered graph, whose arguments are passed as `passing` says, and numbers its checks among `faults`.
pub fn fuse(graph: &Graph, passing: &[Passing], machine: &Machine, faults: &mut Faults) -> Fused {
    let policy = policy::Policy::new(graph, passing, machine);
    build::build(&policy, passing, faults, sweep::draft_kernels(&policy, passing))
}
