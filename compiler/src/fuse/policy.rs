//! The cost model and the limits: every question of "is it worth it" that fusion asks.
//!
//! The thresholds are few and coarse, because each one that a length crosses changes the kernels' text and so costs a
//! build.

use rustc_hash::FxHashMap;

use super::{
    frame::Frame,
    loops::{InnerLoop, inner_loops},
    profile::{Dimensions, Profile, SHORT_EXTENT, profile},
};
use crate::{
    graph::{Axes, Graph, Id, Node, Op},
    index::Axis,
    kernel::Nest,
    plan::Passing,
    target::{Machine, Processor},
};

/// An axis up to this long is unrolled into registers.
const TINY_EXTENT: usize = 4;
/// The most copies of a kernel's body that unrolling its output makes.
const MAX_UNROLLED: usize = 16;
/// In a graph with no array this large, nothing is unrolled: launches dominate, and one text serves all lengths.
const UNROLLING_PAYS_FROM: usize = 1 << 12;
/// Up to this many elements, one work-group is as quick as a second launch.
pub const ONE_GROUP: f64 = (1 << 14) as f64;
/// Down a column up to this long, the rows of a GPU's group share a reduction as quickly as a second launch would.
const SHARED_COLUMN: usize = 1024;
/// A driver's build time grows faster than the kernel.
const MAX_OPERATIONS: usize = 512;
/// A product that is shorter along one of its three axes is thin, and gains less from tiles.
const THICK_PRODUCT: usize = 24;
/// One of a batch with no more points than this is over before a tile would pay: on a CPU, and on a GPU.
const SMALL_PRODUCT: [usize; 2] = [16 * 16 * 16, 11 * 11 * 11];

/// A graph, with what is known of it and of the device.
pub struct Policy<'a> {
    pub graph: &'a Graph,
    pub machine: &'a Machine,
    /// The loops that run inside kernels.
    pub loops: FxHashMap<Id, InnerLoop>,
    profiles: Vec<Profile>,
    /// Which nodes a reduction takes, through nothing but pointwise work and views.
    is_reduced: Vec<bool>,
    unrolls: bool,
    /// The length of the largest array that the caller holds.
    largest_given: usize,
}

impl<'a> Policy<'a> {
    pub fn new(graph: &'a Graph, passing: &[Passing], machine: &'a Machine) -> Policy<'a> {
        let given = graph.parameters().iter().chain(graph.results());
        let mut policy = Policy {
            graph,
            machine,
            loops: inner_loops(graph, machine),
            profiles: Vec::new(),
            is_reduced: reduced_nodes(graph),
            unrolls: graph.nodes().any(|(_, node)| node.ty.len() >= UNROLLING_PAYS_FROM),
            largest_given: given.map(|&id| graph[id].ty.len()).max().unwrap_or(0),
        };
        policy.profiles = profile(graph, passing, |node| policy.is_loop(node) || policy.ends_lanes(node));
        policy
    }

    pub fn profile(&self, id: Id) -> &Profile {
        &self.profiles[id.index()]
    }

    /// Whether a node is a reduction that is too long to unroll.
    pub fn is_loop(&self, node: &Node) -> bool {
        self.reduced_len(node) > if self.unrolls { TINY_EXTENT } else { 1 }
    }

    /// The axes of a node that a kernel which writes it unrolls.
    pub fn unrolled_axes(&self, id: Id) -> Axes {
        let Node { ty, .. } = &self.graph[id];
        let Profile { is_flat, follows_fold, .. } = *self.profile(id);
        // Rolled, each element of a small matrix would compute all those that it is picked from.
        let (longest, most) = match self.is_straight_line(id) {
            true => (SHORT_EXTENT, SHORT_EXTENT * SHORT_EXTENT),
            false if self.unrolls && (follows_fold || !is_flat) => (TINY_EXTENT, MAX_UNROLLED),
            false => return Axes::new(),
        };
        let (mut axes, mut copies) = (Axes::new(), 1);
        for (axis, &extent) in ty.shape.iter().enumerate().rev() {
            if (2..=longest).contains(&extent) && copies * extent <= most {
                axes.push(axis);
                copies *= extent;
            }
        }
        axes
    }

    /// Whether a kernel of this size may be built. It may be longer if that keeps `id` from being stored, when that
    /// is far larger than anything that the caller holds, or if it is straight-line code, with many values to store.
    pub fn fits(&self, id: Id, frame: &Frame, operations: usize, arguments: usize) -> bool {
        // Half of the parameters are left for extents and strides.
        let slack = if self.is_outsized(id) || frame.is_straight_line { 8 } else { 1 };
        operations <= MAX_OPERATIONS * slack && arguments <= self.machine.max_argument_bytes.min(2040) / 8 / 2
    }

    /// Whether computing a node so many times, in so many places, costs less than storing it.
    pub fn prefers_recomputing(&self, id: Id, evaluations: f64, places: usize) -> bool {
        let (Profile { work, bytes, owns_fold, .. }, ty) = (self.profile(id), &self.graph[id].ty);
        let (len, element) = (ty.len() as f64, ty.dtype.bytes() as f64 * self.byte_cost());
        let each = work + bytes * self.byte_cost();
        let traffic = (len + evaluations) * element * if self.is_outsized(id) { 16.0 } else { 1.0 };
        // Each further place is more text to build, which a saved launch does not repay for long.
        let launch = if *owns_fold { 0.0 } else { self.launch_cost() / (places * places) as f64 };
        evaluations <= len || !owns_fold && evaluations * each <= len * each + traffic + launch
    }

    /// Whether computing a reduction so many times costs less than storing it.
    pub fn prefers_refolding(&self, id: Id, evaluations: f64) -> bool {
        let node = &self.graph[id];
        evaluations <= node.ty.len() as f64 || evaluations * self.reduced_len(node) as f64 <= ONE_GROUP
    }

    /// Whether `rows` independent rows, of `volume` elements in all, keep the device busy and its caches useful.
    pub fn suits_rows(&self, rows: f64, volume: f64, are_contiguous: bool) -> bool {
        let row_len = volume / rows;
        if are_contiguous {
            row_len <= ONE_GROUP || rows >= 2.0 * self.machine.compute_units as f64
        } else {
            volume <= ONE_GROUP || row_len <= 64.0
        }
    }

    /// The longest row whose column sums a work-group keeps to itself: in registers, or in a CPU's nearest caches.
    pub fn max_crossing_extent(&self) -> usize {
        match self.machine.processor {
            Processor::Cpu => 1 << 14,
            Processor::Gpu => 16 * self.machine.group_size(),
        }
    }

    /// Whether a reduction is like a large matrix product: no operand varies along two of its kept axes.
    pub fn is_product(&self, id: Id) -> bool {
        let node = &self.graph[id];
        let Op::Reduce(reducer, reduced) = &node.op else { return false };
        let whole = &self.graph[node.operands[0]].ty;
        let is_gpu = self.machine.processor == Processor::Gpu;
        let [least_side, least_depth] = match self.is_reduced[id.index()] {
            // A thin product that a GPU finishes at once is not worth a launch of its own.
            _ if is_gpu && whole.len() < self.machine.long_points => [THICK_PRODUCT; 2],
            // A tiled product is stored, which costs more than a thin one gains if it could be reduced on the spot.
            true => [if is_gpu { TINY_EXTENT } else { SHORT_EXTENT } + 1, THICK_PRODUCT],
            false => [TINY_EXTENT + 1; 2],
        };
        let depth = self.reduced_len(node);
        if reducer.gives_position() || depth < least_depth || whole.len() < self.machine.long_points / 16 {
            return false;
        }
        let summed: Dimensions = reduced.iter().map(|axis| 1 << axis).sum();
        let factors = node.operands.iter().flat_map(|&operand| &self.profile(operand).factors);
        let factors = factors.filter(|&factor| factor & summed != 0);
        let is_side = |&axis: &usize| !reduced.contains(&axis) && factors.clone().any(|factor| factor & 1 << axis != 0);
        let sides = (0..whole.rank()).filter(|&axis| whole.shape[axis] >= least_side).filter(is_side);
        let are_apart = |both: Dimensions| factors.clone().all(|factor| factor & both != both);
        let is_worth_tiling = |rows: usize, columns: usize| {
            rows.max(columns) > SHORT_EXTENT && rows * columns * depth > SMALL_PRODUCT[usize::from(is_gpu)]
        };
        let mut pairs = sides
            .clone()
            .flat_map(|row| sides.clone().filter(move |&column| row < column).map(move |column| (row, column)));
        pairs.any(|(row, column)| {
            are_apart(1 << row | 1 << column) && is_worth_tiling(whole.shape[row], whole.shape[column])
        })
    }

    /// Whether a reduction is cut into parts, which a later kernel joins.
    pub fn splits(&self, id: Id) -> bool {
        let node = &self.graph[id];
        let (results, len, units) = (self.rolled_len(id), self.reduced_len(node), self.machine.compute_units);
        let processor = self.machine.processor;
        if self.is_product(id) {
            let (longest, shortest) = if processor == Processor::Cpu { (2048, 1024) } else { (8192, 256) };
            return len > longest || len >= shortest && results < units * 64 * 64;
        }
        let is_long = len >= 256 && (results * len) as f64 > ONE_GROUP;
        is_long
            && match (processor, self.reduces_memory_axis(node)) {
                (_, Some(true)) => !self.suits_rows(results as f64, (results * len) as f64, true),
                (Processor::Cpu, _) => self.sums_whole_rows(id) || results < 64 * units,
                (Processor::Gpu, _) if len <= SHARED_COLUMN => false,
                (Processor::Gpu, Some(false)) => results < 512 * units,
                (Processor::Gpu, None) => results < 64 * units,
            }
    }

    /// Whether a reduction down columns adds row after row into memory, since a CPU reads far faster along rows.
    pub fn sums_whole_rows(&self, id: Id) -> bool {
        let (node, columns) = (&self.graph[id], self.rolled_len(id));
        let Op::Reduce(_, axes) = &node.op else { return false };
        let is_plain = |&operand: &Id| self.profile(operand).is_flat && !self.profile(operand).follows_fold;
        let are_one_axis =
            axes.len() == 1 || axes[axes.len() - 1] == axes.len() - 1 && node.operands.iter().all(is_plain);
        self.machine.processor == Processor::Cpu
            && are_one_axis
            && self.reduces_memory_axis(node) == Some(false)
            && node.ty.shape.contains(&columns)
            && (self.machine.vector_lanes..=self.max_crossing_extent()).contains(&columns)
    }

    /// The length of a part of `axis`, in a nest of `volume` points whose other parallel axes have `others`.
    pub fn chunk(&self, nest: &Nest, axis: Axis, others: f64, volume: f64, has_crossing: bool) -> usize {
        let (len, units) = (axis.extent, self.machine.compute_units as f64);
        let runs_along_memory =
            nest.terms.iter().filter_map(|(_, term)| term.form.index()).all(|at| at.steps(axis).1 <= 1);
        // How many groups fill the device, how many results a group takes, and the least and most that a part holds.
        let (groups, results, least_points, longest) = match (self.machine.processor, nest.is_product) {
            // Sums in memory are not blocked, so their parts are as short as a block.
            (Processor::Cpu, _) if has_crossing => return len.div_ceil(2).min(64),
            (Processor::Cpu, true) => (2.0 * units, 64.0 * 64.0, 256.0 * 64.0 * 64.0, 2048),
            (Processor::Cpu, false) => (8.0 * units, 64.0, ONE_GROUP, if others > 1.0 { 2048 } else { usize::MAX }),
            (Processor::Gpu, true) if others <= 32.0 * 32.0 => (16.0 * units, others, 128.0 * others, 8192),
            (Processor::Gpu, true) => (2.0 * units, 64.0 * 64.0, 32.0 * 64.0 * 64.0, 8192),
            (Processor::Gpu, false) if has_crossing => {
                // Parts as short as a block spare the registers of a compensated sum.
                let rows_at_once = (2048 / ((volume / others) as usize / len).next_power_of_two()).max(1);
                (12.0 * units, 1.0, ONE_GROUP, 64 * rows_at_once)
            }
            (Processor::Gpu, false) => (8.0 * units, if runs_along_memory { 1.0 } else { 1024.0 }, 4096.0, usize::MAX),
        };
        let groups_a_part = (others / results).ceil();
        // Each partial result stands for many points, so that they are never a large array themselves.
        let most_parts = (volume / groups_a_part / least_points).min(volume / others / 64.0);
        let parts = (groups / groups_a_part).min(most_parts).max(2.0) as usize;
        let even = len.div_ceil(parts).min(longest);
        // Round parts waste no lanes and start on a cache line.
        even.next_multiple_of((even / 32).next_power_of_two().min(2048))
    }

    /// Whether a node is a result of a loop that its readers can run.
    fn ends_lanes(&self, node: &Node) -> bool {
        let Op::Output(number, _) = node.op else { return false };
        self.loops.get(&node.operands[0]).is_some_and(|inner| inner.stencil.is_none() && number < inner.kind.carried)
    }

    fn reduced_len(&self, node: &Node) -> usize {
        let Op::Reduce(_, axes) = &node.op else { return 0 };
        axes.iter().map(|&axis| self.graph[node.operands[0]].ty.shape[axis]).product()
    }

    /// The number of a node's elements, without its unrolled axes.
    fn rolled_len(&self, id: Id) -> usize {
        let ty = &self.graph[id].ty;
        ty.len() / self.unrolled_axes(id).iter().map(|&axis| ty.shape[axis]).product::<usize>()
    }

    /// Whether a reduction runs along the contiguous axis of its largest input, if it has one.
    fn reduces_memory_axis(&self, node: &Node) -> Option<bool> {
        let Op::Reduce(_, axes) = &node.op else { return None };
        node.operands.iter().find_map(|&operand| self.profile(operand).memory_axis).map(|axis| axes.contains(&axis))
    }

    /// Whether a node is picked apart, and has an axis that is short but not tiny.
    pub fn is_straight_line(&self, id: Id) -> bool {
        let is_short = |extent| (TINY_EXTENT + 1..=SHORT_EXTENT).contains(extent);
        self.profile(id).is_dissected && self.graph[id].ty.shape.iter().any(is_short)
    }

    fn is_outsized(&self, id: Id) -> bool {
        self.graph[id].ty.len() > (4 * self.largest_given).max(1 << 16)
    }

    /// How many additions the device does while it moves a byte.
    fn byte_cost(&self) -> f64 {
        if self.machine.processor == Processor::Cpu { 2.0 } else { 8.0 }
    }

    /// How many additions a small kernel does in the time that it takes to launch.
    fn launch_cost(&self) -> f64 {
        f64::from(if self.machine.processor == Processor::Cpu { 1 << 20 } else { 1 << 24 })
    }
}

fn reduced_nodes(graph: &Graph) -> Vec<bool> {
    let mut is_reduced = vec![false; graph.nodes().len()];
    for (id, node) in graph.nodes().rev() {
        if matches!(node.op, Op::Reduce(..))
            || is_reduced[id.index()] && matches!(node.op, Op::Pointwise(_) | Op::View(_))
        {
            node.operands.iter().for_each(|operand| is_reduced[operand.index()] = true);
        }
    }
    is_reduced
}
