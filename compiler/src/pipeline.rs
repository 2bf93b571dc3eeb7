//! The order of the passes.

use rustc_hash::FxHashSet;

use crate::{
    allocate::allocate,
    error::{ErrorKind, Report, Result},
    graph::{DType, Graph, Op, Site},
    lower::lower,
    plan::{Passing, Plan},
    planner::Planner,
    rewrite::rewrite,
    schedule::Variant,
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
pub fn compile(optimised: &Optimised, passing: &[Passing], machine: &Machine) -> Result<Plan> {
    plan(optimised, passing, Planner::new(machine))
}

/// As `compile`, with a variant for each of the first [tunable](crate::plan::Launch::tunable) launches.
pub fn compile_variants(
    optimised: &Optimised,
    passing: &[Passing],
    machine: &Machine,
    variants: &[Variant],
) -> Result<Plan> {
    plan(optimised, passing, Planner::new(machine).with_variants(variants))
}

/// As `compile`, with kernels that can also run a few work-groups at a time within `room` bytes, and give the same bits.
pub fn compile_streamed(optimised: &Optimised, passing: &[Passing], machine: &Machine, room: usize) -> Result<Plan> {
    plan(optimised, passing, Planner::streaming(machine, room))
}

fn plan(optimised: &Optimised, passing: &[Passing], mut planner: Planner) -> Result<Plan> {
    let graph = lower(&optimised.graph, optimised.level);
    debug_assert_eq!(graph.verify(), Ok(()));
    check_support(&graph, planner.machine)?;
    let mut main = planner.procedure(&graph, passing)?;
    let (sketches, tunable) = (std::mem::take(&mut planner.sketches), planner.tunable);
    let (program, faults) = planner.finish();

    let arrays = graph.parameters().iter().zip(passing).filter(|(_, passing)| **passing != Passing::Number);
    let peak_bytes = arrays.map(|(&id, _)| graph[id].ty.bytes() as u128).sum::<u128>() + allocate(&mut main);
    Ok(Plan { program, main, faults, sketches, tunable, peak_bytes: peak_bytes.try_into().unwrap_or(u64::MAX) })
}

fn check_support(graph: &Graph, machine: &Machine) -> Result<()> {
    for (_, node) in graph.nodes() {
        if node.ty.dtype == DType::F64 && !machine.has_f64 {
            let report = Report::new(ErrorKind::Device, "this device cannot compute in `f64`");
            let report = report.with_label(node.site, format!("this is {}", node.ty));
            return Err(report.with_note("use `f32`, or another device").into());
        }
        if let Op::Region(region) = &node.op {
            region.bodies().try_for_each(|body| check_support(body, machine))?;
        }
    }
    Ok(())
}
