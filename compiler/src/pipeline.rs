//! The order of the passes.

use rustc_hash::FxHashSet;

use crate::{
    error::{ErrorKind, Report, Result},
    graph::{Graph, Site},
    plan::{Passing, Plan},
    rewrite::rewrite,
    target::{Machine, Rewriting},
    transform,
};

/// A graph after the passes that no device affects. The `host` device interprets it.
#[derive(Clone, Debug)]
pub struct Optimised {
    /// The rewritten graph.
    pub graph: Graph,
    /// The level that it was rewritten at.
    pub level: Rewriting,
    /// The rules that shaped it, each with the place in the user's program where it applied.
    pub rules: Vec<(&'static str, Site)>,
}

/// Expands the derivatives and maps of a traced graph, rewriting each function before it is differentiated, and
/// rewrites the whole.
pub fn optimise(traced: &Graph, level: Rewriting) -> Result<Optimised> {
    let mut rules = Vec::new();
    let mut rewritten = |graph: &Graph| {
        let (graph, applied) = rewrite(graph, level);
        rules.extend(applied);
        graph
    };
    let expanded = transform::expand(traced, &mut rewritten)?;
    let graph = rewritten(&expanded);
    let mut seen = FxHashSet::default();
    rules.retain(|&rule| seen.insert(rule));
    Ok(Optimised { graph, level, rules })
}

/// Turns a rewritten graph into kernels for `machine`, given how each argument is passed.
pub fn compile(_optimised: &Optimised, _passing: &[Passing], _machine: &Machine) -> Result<Plan> {
    Err(Report::new(ErrorKind::Device, "kernels cannot be generated yet").into())
}
