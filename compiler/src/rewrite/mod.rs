//! Replaces what the user wrote with something cheaper or more accurate, as far as the level allows.
//!
//! ```text
//! v1 = neg v0; v2 = exp v1; v3 = add 1 v2; v4 = div 1 v3; v5 = ln v4; v6 = mul v5 -1; return v6
//! ```
//!
//! becomes `v1 = neg v0; v2 = softplus v1; return v2`.
//!
//! The graph enters an egg e-graph in topological order, and each node is saturated as it enters. Its
//! operands are final by then, so one sweep reaches the end of a chain of any length, and the limits on work apply
//! to each node rather than to the graph. A rule either replaces a node or offers an alternative to it, and
//! `extract` chooses among the alternatives. Last, `chain` orders products of three or more arrays.
//!
//! An operation that no rule names is copied. Nodes keep their order, and a new one takes the site of the node that
//! it stands for. Apart from the order of a chain, no choice depends on a length, only on whether it is 0 or 1 and on
//! whether a view changes anything.

mod chain;
mod egraph;
mod extract;
mod facts;
mod interval;
mod pattern;
mod rules;
mod saturate;
mod template;

use crate::{
    graph::{Graph, Site},
    target::Rewriting,
};

/// The rewritten graph, with the same parameters and no dead node, and each firing of a rule that shaped it.
pub fn rewrite(graph: &Graph, level: Rewriting) -> (Graph, Vec<(&'static str, Site)>) {
    let (mut graph, firings) = extract::extract(graph, saturate::saturate(graph, level));
    let mut applied: Vec<_> = firings.into_iter().map(|(rule, site)| (rule.name, site)).collect();
    if level >= Rewriting::Stable
        && let Some((reordered, sites)) = chain::reorder(&graph)
    {
        graph = reordered;
        applied.extend(sites.into_iter().map(|site| ("chain-order", site)));
    }
    (graph, applied)
}

#[cfg(test)]
mod tests;
