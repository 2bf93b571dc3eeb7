//! Reduces a graph to the operations that kernels are made of.
//!
//! `v2 = contract[ac,cb->ab] v0 v1` becomes two broadcasts to the axes `abc`, and a sum of their products along `c`.
//!
//! Earlier passes keep the larger nodes because they have simple rules and derivatives. Later ones may rely on this:
//!
//! - there is no `Sigmoid`, `Softplus`, `StopGradient`, `WithSlopeOf`, `MulOrZero`, `LogSumExp` or `Contract`;
//! - nothing is empty but an unused parameter, or a result, which is then a broadcast literal;
//! - a `Concatenate` has from two to [`MAX_PARTS`] operands, and a reduction has at least one axis;
//! - a `Scatter` has more than a few entries;
//! - scans are `Scanner`s, and a sort runs along the last axis;
//! - every node but a parameter is live;
//! - the same holds in the bodies of regions, whose tokens alone are empty.
//!
//! Elementary functions stay nodes. Above [`Rewriting::Exact`] products also fuse with the sums that use them.

mod columns;
mod expand;
mod fma;
mod scans;
mod scatters;
#[cfg(test)]
mod tests;

use crate::{graph::Graph, target::Rewriting};

pub use scatters::choose_methods;

/// The most operands of a lowered `Concatenate`. A kernel chooses among them one by one.
pub const MAX_PARTS: usize = 8;

/// The same function, in fewer kinds of node.
pub fn lower(graph: &Graph, level: Rewriting) -> Graph {
    let may_fuse = level >= Rewriting::Stable;
    let expanded = graph.keeping_checks(|graph| expand::expand(graph, may_fuse, &|body| lower(body, level)));
    let fused = columns::reduce_by_columns(if may_fuse { fma::place(expanded) } else { expanded });
    scans::place(fused, &|combiner| lower(combiner, level)).pruned()
}
