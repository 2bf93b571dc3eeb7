//! The compiler's intermediate representation: a flat arena of array operations.
//!
//! Invariants, which [`Graph::verify`] checks:
//!
//! - operands precede their users, so passes are sweeps and nothing recurses;
//! - no two nodes have the same operation and operands;
//! - each node's type follows from its operands', with every broadcast explicit.

mod builder;
mod checks;
mod control;
mod dtype;
mod evaluate;
mod host_array;
mod indexing;
mod op;
mod pointwise;
mod print;
pub mod recursion;
mod region;
mod scan;
mod site;
mod types;
mod user_kernel;

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

pub use builder::Builder;
pub use control::{Loop, LoopOperands, OpenLoop, Steps};
pub use dtype::{DType, Native, Scalar};
pub use host_array::HostArray;
pub use indexing::{Fault, Gather, Scatter, Tabulate, holding, position_type};
pub use op::{Axes, Contraction, Labels, Op, PadMode, Range, Ranges, Reducer, View};
pub use pointwise::{Domain, Pointwise};
pub use region::{Body, Region, RegionKind, Rule, Scope};
pub use scan::{Combiner, Scan, Scanner, Sort, along};
pub use site::{Site, intern};
pub(crate) use types::require;
pub use types::{ArrayType, Broken, MAX_ELEMENTS, MAX_RANK, Shape, check_limits, infer};
pub use user_kernel::{UserKernel, UserLaunch};

use crate::error::{ErrorKind, Report};

const MAX_NODES: usize = 4_000_000;

/// A node of a [`Graph`]. Ids ascend in topological order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Id(u32);

impl Id {
    /// Its position in the graph, for side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The operands of a node.
pub type Operands = SmallVec<[Id; 4]>;

/// One array, and how it is computed.
#[derive(Clone, Debug)]
pub struct Node {
    /// The operation.
    pub op: Op,
    /// What it is applied to.
    pub operands: Operands,
    /// The type of its result.
    pub ty: ArrayType,
    /// The first place in the user's program that asked for it.
    pub site: Site,
}

/// A function from arrays to arrays.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    nodes: Vec<Node>,
    /// The nodes by their hashes. It holds no copy of an operation, so that a large graph's still fits a cache.
    known: HashTable<(u64, Id)>,
    parameters: Vec<Id>,
    results: Vec<Id>,
}

impl Graph {
    /// Declares the next parameter.
    pub fn add_parameter(&mut self, ty: ArrayType, site: Site) -> Id {
        let id = self.push(Node { op: Op::Parameter(self.parameters.len()), operands: Operands::new(), ty, site });
        self.parameters.push(id);
        id
    }

    /// The node for `op` on `operands`, added unless the graph has it already.
    pub fn try_add(&mut self, op: Op, operands: &[Id], site: Site) -> Result<Id, Broken> {
        let hash = hash(&op, operands);
        if let Some(id) = self.find(hash, &op, operands) {
            return Ok(id);
        }
        let ty = self.infer(&op, operands)?;
        let id = self.push(Node { op, operands: operands.into(), ty, site });
        self.known.insert_unique(hash, (hash, id), |&(hash, _)| hash);
        Ok(id)
    }

    /// Keeps later nodes from being merged with this one. Until the graph is pruned, it may then hold repeats.
    pub fn forget(&mut self, id: Id) {
        if let Ok(entry) = self.known.find_entry(hash(&self[id].op, &self[id].operands), |&(_, known)| known == id) {
            entry.remove();
        }
    }

    /// A builder whose nodes belong to `site`.
    pub fn at(&mut self, site: Site) -> Builder<'_> {
        Builder { graph: self, site }
    }

    /// Names the arrays that the function returns.
    pub fn set_results(&mut self, results: Vec<Id>) {
        self.results = results;
    }

    /// The parameters, in the order of the arguments.
    pub fn parameters(&self) -> &[Id] {
        &self.parameters
    }

    /// The arrays that the function returns.
    pub fn results(&self) -> &[Id] {
        &self.results
    }

    /// Every node, operands first.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (Id, &Node)> + ExactSizeIterator {
        self.nodes.iter().enumerate().map(|(index, node)| (Id(index as u32), node))
    }

    /// For each node, how often the results and the nodes that they depend on name it. Zero means dead.
    pub fn use_counts(&self) -> Vec<u32> {
        let mut uses = vec![0; self.nodes.len()];
        self.results.iter().for_each(|result| uses[result.index()] += 1);
        for (id, node) in self.nodes().rev() {
            if uses[id.index()] > 0 {
                node.operands.iter().for_each(|operand| uses[operand.index()] += 1);
            }
        }
        uses
    }

    /// A new graph with the same parameters, in which `replace` gives the counterpart of each other live node.
    ///
    /// It is called in topological order, with the node's id in this graph and the counterparts of its operands.
    pub fn rebuild(&self, mut replace: impl FnMut(&mut Builder, Id, &[Id]) -> Id) -> Graph {
        let mut rebuilt = Graph::default();
        let mut counterparts = vec![None; self.nodes.len()];
        for &id in &self.parameters {
            counterparts[id.index()] = Some(rebuilt.add_parameter(self[id].ty.clone(), self[id].site));
        }
        let counterpart = |table: &[Option<Id>], id: &Id| table[id.index()].expect("operands precede their users");
        for ((id, node), uses) in self.nodes().zip(self.use_counts()) {
            if uses > 0 && counterparts[id.index()].is_none() {
                let operands: Operands = node.operands.iter().map(|id| counterpart(&counterparts, id)).collect();
                counterparts[id.index()] = Some(replace(&mut rebuilt.at(node.site), id, &operands));
            }
        }
        rebuilt.results = self.results.iter().map(|id| counterpart(&counterparts, id)).collect();
        rebuilt
    }

    /// Drops the nodes that no result depends on. Parameters stay: they are the calling convention.
    pub fn pruned(&self) -> Graph {
        self.rebuild(|builder, id, operands| builder.add(self[id].op.clone(), operands))
    }

    /// Refuses a graph that the call at `site` has made too large to compile in a few gigabytes.
    pub fn check_size(&self, site: Site) -> Result<(), Report> {
        if self.nodes.len() <= MAX_NODES {
            return Ok(());
        }
        let report = Report::new(ErrorKind::Trace, "a function has more than 4,000,000 operations");
        let hint = "a Rust loop unrolls, where `iterate` and `fold` do not";
        Err(report.with_label(site, "the limit is passed here").with_note(hint))
    }

    /// Checks the invariants, and names the first node that breaks one.
    pub fn verify(&self) -> Result<(), String> {
        for (id, node) in self.nodes() {
            let broken = match node.op {
                Op::Parameter(number) => (self.parameters.get(number) != Some(&id)).then_some("it is not declared"),
                _ if node.operands.iter().any(|&operand| operand >= id) => Some("operands precede their users"),
                _ if self.find(hash(&node.op, &node.operands), &node.op, &node.operands) != Some(id) => {
                    Some("it is repeated")
                }
                _ => self.infer(&node.op, &node.operands).map_or_else(Some, |ty| (ty != node.ty).then_some("its type")),
            };
            if let Some(rule) = broken {
                return Err(format!("{id} = {} is malformed: {rule}", node.op));
            }
        }
        match self.results.iter().find(|result| result.index() >= self.nodes.len()) {
            Some(result) => Err(format!("the result {result} is not a node")),
            None => Ok(()),
        }
    }

    fn find(&self, hash: u64, op: &Op, operands: &[Id]) -> Option<Id> {
        let is_same =
            |&(known, id): &(u64, Id)| known == hash && self[id].op == *op && self[id].operands[..] == *operands;
        self.known.find(hash, is_same).map(|&(_, id)| id)
    }

    fn infer(&self, op: &Op, operands: &[Id]) -> Result<ArrayType, Broken> {
        infer(op, &operands.iter().map(|&id| &self[id].ty).collect::<SmallVec<[_; 4]>>())
    }

    fn push(&mut self, node: Node) -> Id {
        let id = Id(u32::try_from(self.nodes.len()).expect("2^32 nodes do not fit in memory"));
        self.nodes.push(node);
        id
    }
}

fn hash(op: &Op, operands: &[Id]) -> u64 {
    FxBuildHasher.hash_one((op, operands))
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.index()]
    }
}
