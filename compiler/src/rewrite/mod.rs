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

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::{
    graph::{Body, Graph, Op, Scan, Site},
    target::Rewriting,
};

/// The names of rules, each with the place in the user's program where it fired.
pub type Applied = Vec<(&'static str, Site)>;

/// The rewritten graph, with the same parameters and no dead node, and each firing of a rule that shaped it.
pub fn rewrite(graph: &Graph, level: Rewriting) -> (Graph, Applied) {
    let mut applied = Vec::new();
    let graph = &*with_combiners_rewritten(graph, level, &mut applied);
    let mut graph = graph.keeping_checks(|graph| {
        let (graph, firings) = extract::extract(graph, saturate::saturate(graph, level));
        applied.extend(firings.into_iter().map(|(rule, site)| (rule.name, site)));
        graph
    });
    if level >= Rewriting::Stable
        && let Some((reordered, sites)) = chain::reorder(&graph)
    {
        graph = reordered;
        applied.extend(sites.into_iter().map(|site| ("chain-order", site)));
    }
    (graph, applied)
}

/// `graph` with the function of each scan rewritten. One that is a single operation becomes that operation.
fn with_combiners_rewritten<'g>(graph: &'g Graph, level: Rewriting, applied: &mut Applied) -> Cow<'g, Graph> {
    if !graph.nodes().any(|(_, node)| matches!(&node.op, Op::Scan(scan) if scan.combiner.body().is_some())) {
        return Cow::Borrowed(graph);
    }
    // The components of a scan must go on sharing one body.
    let mut rewritten = FxHashMap::<Body, Body>::default();
    let mut once = |body: &Body| {
        let entry = rewritten.entry(body.clone()).or_insert_with(|| {
            let (graph, rules) = rewrite(body, level);
            applied.extend(rules);
            Body::new(graph, body.arity())
        });
        entry.clone()
    };
    Cow::Owned(graph.rebuild(|builder, id, operands| match &graph[id].op {
        Op::Scan(scan) => {
            let combiner = scan.combiner.map_body(&mut once).simplified();
            builder.add(Op::Scan(Scan { combiner, ..*scan }), operands)
        }
        op => builder.add(op.clone(), operands),
    }))
}

#[cfg(test)]
mod tests;
