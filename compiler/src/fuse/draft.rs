//! A kernel while the sweep is still deciding what it computes.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    frame::{Frame, Renaming},
    reads::Instance,
};
use crate::{
    graph::Id,
    index::{AxisSet, Coordinates},
};

/// A kernel that grows from its outputs towards its inputs.
#[derive(Debug, Default)]
pub struct Draft {
    pub frame: Frame,
    /// What it writes: one root for each node, times the copies of that node's unrolled axes.
    pub roots: Vec<Root>,
    /// What it computes.
    pub instances: Vec<Instance>,
    /// What it needs and does not compute: nodes that the sweep has yet to reach, and those that it loads.
    pub wanted: BTreeMap<Id, Vec<Request>>,
    /// The arrays that it gathers from.
    pub gathered: BTreeSet<Id>,
    /// How many of the instances are more than a view.
    pub operations: usize,
    /// How many buffers it writes or takes partial results from.
    pub buffers: usize,
    /// A node that is left whole, and those of its results that are used. Such a draft holds nothing else.
    pub routine: Option<(Id, Vec<Id>)>,
}

/// Elements that a kernel writes.
#[derive(Clone, Debug)]
pub struct Root {
    pub node: Id,
    pub at: Coordinates,
    /// Whether the node is a reduction, of which each part of the split axis writes its share.
    pub is_partial: bool,
}

/// A need for a node's elements.
#[derive(Clone, Debug)]
pub struct Request {
    pub at: Coordinates,
    /// The axes of the loops around the place of need.
    pub within: AxisSet,
}

impl Request {
    /// The axes that the elements depend on.
    pub fn axes(&self) -> AxisSet {
        self.at.iter().map(|index| index.axes()).collect()
    }
}

impl Draft {
    /// Its place in the user's program: the last node that it writes.
    pub fn last_node(&self) -> Option<Id> {
        self.roots.iter().map(|root| root.node).chain(self.routine.as_ref().map(|(node, _)| *node)).max()
    }

    /// A bound on the parameters that its arrays take.
    pub fn arguments(&self) -> usize {
        self.wanted.len() + self.gathered.len() + self.buffers
    }

    /// Adds a need, unless the same elements are needed already.
    pub fn want(&mut self, node: Id, request: Request) {
        let requests = self.wanted.entry(node).or_default();
        match requests.iter_mut().find(|known| known.at == request.at) {
            Some(known) => known.within = known.within | request.within,
            None => requests.push(request),
        }
    }

    /// Takes over the work of another draft, in a frame that [`Frame::merged`] made for the two.
    pub fn absorb(&mut self, mut other: Draft, frame: Frame, renaming: &Renaming) {
        other.roots.iter_mut().for_each(|root| renaming.coordinates(&mut root.at));
        other.instances.iter_mut().for_each(|instance| instance.rename(renaming));
        for (node, requests) in other.wanted {
            for Request { mut at, within } in requests {
                renaming.coordinates(&mut at);
                self.want(node, Request { at, within: renaming.set(within) });
            }
        }
        self.frame = frame;
        self.roots.append(&mut other.roots);
        self.instances.append(&mut other.instances);
        self.gathered.append(&mut other.gathered);
        self.operations += other.operations;
        self.buffers += other.buffers;
    }
}
