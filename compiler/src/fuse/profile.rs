//! What the sweep needs to know of the nodes that it has not reached yet.

use smallvec::{SmallVec, smallvec};

use super::policy::ONE_GROUP;
use crate::{
    graph::{Gather, Graph, Id, Node, Op, Scalar, View},
    kernel::effort,
    plan::Passing,
};

/// The longest axis along which a formula counts as picking an array apart.
pub const SHORT_EXTENT: usize = 8;

/// An array that is broadcast to no more copies is still among the largest that a kernel reads.
const FEW_COPIES: usize = 16;

/// A set of a node's own axes, a bit each.
pub type Dimensions = u64;

/// A summary of the nodes behind one node, as far back as the nearest parameters and reductions.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// The arithmetic for one element, in additions. Work that several nodes share is divided among them.
    pub work: f64,
    /// The bytes read for one element, divided likewise. What is broadcast stays in a cache and is not counted.
    pub bytes: f64,
    /// Whether a reduction of the same size is behind it.
    pub follows_fold: bool,
    /// Whether such a reduction reads far apart, so that neighbours along its other axes are best reduced together.
    pub follows_column_fold: bool,
    /// Whether it is all that uses that reduction, so that storing it instead needs no further kernel.
    pub owns_fold: bool,
    /// Whether it is straight-line code on a small array: computed elements are picked one by one along a short axis.
    pub is_dissected: bool,
    /// Whether its operands are all read in its own order, so that its axes can run as one.
    pub is_flat: bool,
    /// Whether all its elements are one number.
    pub is_uniform: bool,
    /// That number, if the program spells it.
    pub literal: Option<Scalar>,
    /// The axis along which its largest input is contiguous.
    pub memory_axis: Option<usize>,
    /// For each array that it is computed from, the axes along which that varies.
    pub factors: SmallVec<[Dimensions; 2]>,
}

/// The profile of every node. `loops` tells the reductions that are loops from those that unroll.
pub fn profile(graph: &Graph, passing: &[Passing], loops: impl Fn(&Node) -> bool) -> Vec<Profile> {
    let mut users = vec![0_u32; graph.nodes().len()];
    graph.nodes().flat_map(|(_, node)| distinct_operands(node)).for_each(|operand| users[operand.index()] += 1);

    let mut profiles: Vec<Profile> = Vec::with_capacity(users.len());
    for (_, node) in graph.nodes() {
        let operands = || distinct_operands(node).map(|id| (&profiles[id.index()], users[id.index()]));
        let own = match &node.op {
            Op::Literal(value) => Profile { literal: Some(*value), ..uniform() },
            Op::Size(_) => uniform(),
            Op::Parameter(number) => parameter(node, &passing[*number]),
            Op::Iota(_) => Profile { work: 1.0, bytes: 0.0, memory_axis: None, ..stored(node) },
            Op::Pointwise(op) => {
                let inputs = joined(node, operands());
                Profile { work: inputs.work + effort(*op, graph[node.operands[0]].ty.dtype), ..inputs }
            }
            Op::Check(_) => joined(node, operands()),
            Op::Gather(gather) => {
                let indices = node.operands[1..].iter().map(|id| (&profiles[id.index()], users[id.index()]));
                gathered(node, gather, joined(node, indices))
            }
            Op::View(view) => {
                let (operand, shape) = (&profiles[node.operands[0].index()], &graph[node.operands[0]].ty.shape);
                let moved = viewed(node, view, joined(node, operands()), operand.literal);
                let is_dissected = operand.is_dissected
                    && node.ty.len() <= SHORT_EXTENT * shape.iter().product::<usize>()
                    || operand.work > 0.0 && picks_from_short_axis(view, shape);
                Profile { is_dissected, ..moved }
            }
            Op::Region(_) => Profile { follows_fold: true, ..stored(node) },
            Op::Reduce(_, axes) if loops(node) => {
                let along = operands().find_map(|(operand, _)| operand.memory_axis);
                let whole = &graph[node.operands[0]].ty;
                let is_long = |axis: usize| whole.shape[axis] > FEW_COPIES && whole.len() as f64 > ONE_GROUP;
                let follows_column_fold = along.is_some_and(|axis| !axes.contains(&axis) && is_long(axis));
                Profile { follows_fold: true, follows_column_fold, owns_fold: true, ..stored(node) }
            }
            Op::Output(..) if loops(node) => Profile { follows_fold: true, owns_fold: true, ..stored(node) },
            Op::Reduce(_, axes) => {
                let inputs = joined(node, operands());
                let count = axes.iter().map(|&axis| graph[node.operands[0]].ty.shape[axis] as f64).product::<f64>();
                rearranged(node, Profile { work: count * (inputs.work + 1.0), bytes: count * inputs.bytes, ..inputs })
            }
            Op::Concatenate(_) | Op::Update(_) => {
                let inputs = joined(node, operands());
                rearranged(node, Profile { work: inputs.work + 3.0 * (node.operands.len() - 1) as f64, ..inputs })
            }
            _ => stored(node),
        };
        profiles.push(own);
    }
    profiles
}

fn distinct_operands(node: &Node) -> impl Iterator<Item = Id> {
    node.operands.iter().enumerate().filter(|&(at, id)| !node.operands[..at].contains(id)).map(|(_, &id)| id)
}

fn picks_from_short_axis(view: &View, shape: &[usize]) -> bool {
    let View::Slice(ranges) = view else { return false };
    ranges.iter().zip(shape).any(|(range, extent)| range.len == 1 && (2..=SHORT_EXTENT).contains(extent))
}

fn uniform() -> Profile {
    Profile { is_flat: true, is_uniform: true, ..Profile::default() }
}

fn stored(node: &Node) -> Profile {
    Profile {
        bytes: node.ty.dtype.bytes() as f64,
        is_flat: true,
        is_uniform: node.ty.len() == 1,
        memory_axis: node.ty.shape.iter().rposition(|&extent| extent > 1),
        factors: smallvec![Dimensions::MAX],
        ..Profile::default()
    }
}

fn parameter(node: &Node, passing: &Passing) -> Profile {
    let Passing::Strided { strides, .. } = passing else { return stored(node) };
    let moving = (0..node.ty.rank()).filter(|&axis| node.ty.shape[axis] > 1 && strides[axis] != 0);
    Profile { is_flat: false, memory_axis: moving.min_by_key(|&axis| strides[axis].unsigned_abs()), ..stored(node) }
}

fn joined<'a>(node: &Node, operands: impl Iterator<Item = (&'a Profile, u32)>) -> Profile {
    let mut all = uniform();
    for (operand, users) in operands {
        let is_read = operand.work == 0.0;
        all.work += operand.work / f64::from(users);
        all.bytes += operand.bytes / if is_read { 1.0 } else { f64::from(users) };
        all.follows_fold |= operand.follows_fold;
        all.follows_column_fold |= operand.follows_column_fold;
        all.owns_fold |= operand.owns_fold && users == 1;
        all.is_dissected |= operand.is_dissected;
        all.is_flat &= operand.is_flat;
        all.is_uniform &= operand.is_uniform;
        all.memory_axis = all.memory_axis.or(operand.memory_axis);
        all.factors.extend(operand.factors.iter().copied());
    }
    all.factors.sort_unstable();
    all.factors.dedup();
    if all.factors.len() > 8 {
        all.factors = stored(node).factors;
    }
    all
}

/// The profile of a node whose axes are not its operands'.
fn rearranged(node: &Node, inputs: Profile) -> Profile {
    let Profile { memory_axis, factors, is_uniform, .. } = stored(node);
    Profile { is_flat: false, is_uniform, memory_axis: inputs.memory_axis.and(memory_axis), factors, ..inputs }
}

fn gathered(node: &Node, Gather(axes): &Gather, indices: Profile) -> Profile {
    let own = stored(node);
    Profile {
        work: indices.work + 4.0,
        bytes: indices.bytes + own.bytes,
        is_flat: indices.is_flat && axes.iter().all(Option::is_none),
        memory_axis: axes[axes.len() - 1].or(indices.memory_axis),
        follows_fold: indices.follows_fold,
        owns_fold: indices.owns_fold,
        ..own
    }
}

fn viewed(node: &Node, view: &View, operand: Profile, literal: Option<Scalar>) -> Profile {
    let is_uniform = operand.is_uniform;
    let moved = match view {
        View::Broadcast { axes, .. } => {
            let copies = node.ty.len() / axes.iter().map(|&axis| node.ty.shape[axis]).product::<usize>().max(1);
            let memory_axis = operand.memory_axis.filter(|_| copies <= FEW_COPIES).map(|axis| axes[axis]);
            let factors = smallvec![axes.iter().map(|axis| 1 << axis).sum()];
            Profile { is_flat: is_uniform, memory_axis, factors, ..uniform() }
        }
        View::Permute(axes) => {
            let moved = |factor: &Dimensions| (0..axes.len()).map(|to| (factor >> axes[to] & 1) << to).sum();
            Profile {
                is_flat: is_uniform,
                memory_axis: axes.iter().position(|&from| Some(from) == operand.memory_axis),
                factors: operand.factors.iter().map(moved).collect(),
                ..operand
            }
        }
        View::Reshape(_) => Profile { is_flat: operand.is_flat, ..rearranged(node, operand) },
        View::Slice(_) | View::Pad { .. } => Profile { is_flat: is_uniform, ..operand },
    };
    Profile { is_uniform, literal, ..moved }
}
