//! Cuts a function into pieces along first axes, for several devices or a cluster.
//!
//! `(x[1..] - x[..-1]).abs().sum()` on two members becomes
//!
//! ```text
//! stage 1   member 1 sends its first row to member 0; each sums the differences of its own rows
//! stage 2   member 1 sends its sum to member 0, which adds the two
//! ```
//!
//! One question drives it: *what does this part of a node need of its operands?* A `recipe` answers it for each kind
//! of node, exactly, and a `piece` follows the answers back to arrays that are stored. Whatever a member then needs and
//! does not hold is sent to it. So halos are nowhere a special case, and random numbers keep their global positions.
//!
//! `placement` decides which nodes are stored, by whom and when. Its choices cost or save time and never change a
//! value, since any part of any node can be computed anywhere. Only a `combine` does: it adds in another order.

mod combine;
mod execute;
mod filters;
mod piece;
mod placement;
mod recipe;
mod regions;
mod stages;
#[cfg(test)]
mod tests;
mod views;

pub use execute::{Blocks, Members, execute};
pub use filters::split_at_filters;

use crate::{
    graph::Graph,
    staged::{Layout, Staged, Team},
};

/// A rewritten graph as stages for `team`, given how each argument is laid out.
pub fn split(graph: &Graph, arguments: &[Layout], team: &Team) -> Staged {
    stages::write(graph, arguments, &[], team)
}
