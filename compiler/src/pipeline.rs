//! The order of the passes.

use crate::{
    error::{ErrorKind, Report, Result},
    graph::{Graph, Site},
    plan::{Passing, Plan},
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

/// Rewrites a traced graph.
pub fn optimise(traced: &Graph, level: Rewriting) -> Result<Optimised> {
    let expanded = transform::expand(traced, &mut Graph::pruned)?;
    Ok(Optimised { graph: expanded.pruned(), level, rules: Vec::new() })
}

/// Turns a rewritten graph into kernels for `machine`, given how each argument is passed.
pub fn compile(_optimised: &Optimised, _passing: &[Passing], _machine: &Machine) -> Result<Plan> {
    Err(Report::new(ErrorKind::Device, "kernels cannot be generated yet").into())
}
