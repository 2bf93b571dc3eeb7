//! What the compiler made of a function, for people.

use std::fmt::{self, Display, Formatter};

use arraze_compiler::{
    error::source_line,
    graph::Graph,
    pipeline::Optimised,
    plan::{Action, Argument, Launch, Origin, Plan},
};
use rustc_hash::FxHashSet;

/// How a function was compiled.
///
/// `Display` shows the graph before and after rewriting, the rules with the lines that they applied to, the OpenCL C
/// and the launches, in no fixed format.
#[derive(Clone)]
pub struct Explanation {
    traced: Graph,
    optimised: Optimised,
    plan: Plan,
    kernels: Vec<KernelInfo>,
}

/// One generated kernel.
#[derive(Clone, Debug)]
pub struct KernelInfo {
    name: String,
    source: String,
}

impl KernelInfo {
    /// Its name in the source.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its OpenCL C, complete: the program's pragmas and functions, the lines that it computes, and its definition.
    pub fn source(&self) -> &str {
        &self.source
    }
}

impl Explanation {
    pub(crate) fn new(traced: Graph, optimised: Optimised, plan: Plan) -> Explanation {
        let prelude = plan.program.prelude.trim();
        let kernels = plan.program.kernels.iter().map(|kernel| KernelInfo {
            name: kernel.name.clone(),
            source: format!("{prelude}\n\n{}", definition(&kernel.heading, &kernel.code)),
        });
        Explanation { traced, optimised, kernels: kernels.collect(), plan }
    }

    /// The kernels in the order of their first launch, each once.
    pub fn kernels(&self) -> &[KernelInfo] {
        &self.kernels
    }

    /// The names of the rules that shaped the result, each once.
    pub fn rules(&self) -> Vec<&str> {
        let mut seen = FxHashSet::default();
        self.optimised.rules.iter().map(|&(rule, _)| rule).filter(|&rule| seen.insert(rule)).collect()
    }

    /// The most bytes that the plan holds at once, arguments and results included.
    pub fn peak_bytes(&self) -> u64 {
        self.plan.peak_bytes
    }

    fn write_rules(&self, f: &mut Formatter) -> fmt::Result {
        let mut seen = FxHashSet::default();
        for (rule, site) in self.optimised.rules.iter().filter(|&&applied| seen.insert(applied)) {
            write!(f, "{rule} at {site}")?;
            source_line(*site).map_or(Ok(()), |line| write!(f, ": {line}"))?;
            writeln!(f)?;
        }
        if seen.is_empty() { writeln!(f, "none") } else { Ok(()) }
    }

    fn write_buffers(&self, f: &mut Formatter) -> fmt::Result {
        let mut roles = vec![Vec::new(); self.plan.main.buffers.len()];
        for (number, id) in self.plan.main.results.iter().enumerate() {
            roles[id.0].push(format!("result {number}"));
        }
        for (id, (buffer, roles)) in self.plan.main.buffers.iter().zip(roles).enumerate() {
            let role = match buffer.origin {
                Origin::Parameter(number) => format!("parameter {number}"),
                Origin::Constant(_) => "constant".into(),
                Origin::Computed if roles.is_empty() => "temporary".into(),
                Origin::Computed => roles.join(", "),
            };
            writeln!(f, "b{id}: {}, {role}", buffer.ty)?;
        }
        Ok(())
    }

    fn write_launch(&self, f: &mut Formatter, launch: &Launch) -> fmt::Result {
        let arguments = launch.arguments.iter().map(|argument| match argument {
            Argument::Buffer(id) => format!("b{}", id.0),
            Argument::Scalar(value) => value.to_string(),
            Argument::Number(number) => format!("parameter {number}"),
            Argument::Status => "status".into(),
        });
        let (name, arguments) = (&self.kernels[launch.kernel].name, arguments.collect::<Vec<_>>().join(", "));
        writeln!(f, "{name}({arguments}) on {} x {} work-items", launch.groups, launch.group_size)
    }
}

fn definition(heading: &str, code: &str) -> String {
    heading.lines().chain(code.lines()).flat_map(|line| [line, "\n"]).collect()
}

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "== As traced\n{}", self.traced)?;
        writeln!(f, "\n== Rules ({:?})", self.optimised.level)?;
        self.write_rules(f)?;
        writeln!(f, "\n== As rewritten\n{}", self.optimised.graph)?;
        writeln!(f, "\n== Kernels\n{}", self.plan.program.prelude.trim())?;
        for kernel in &self.plan.program.kernels {
            write!(f, "\n{}", definition(&kernel.heading, &kernel.code))?;
        }
        writeln!(f, "\n== Buffers")?;
        self.write_buffers(f)?;
        writeln!(f, "at most {} bytes at once\n\n== Launches", self.plan.peak_bytes)?;
        self.plan.main.steps.iter().try_for_each(|step| match &step.action {
            Action::Launch(launch) => self.write_launch(f, launch),
            Action::Copy { from, to } => writeln!(f, "copy b{} to b{}", from.0, to.0),
        })
    }
}

impl fmt::Debug for Explanation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let kernels: Vec<_> = self.kernels.iter().map(KernelInfo::name).collect();
        (f.debug_struct("Explanation").field("kernels", &kernels).field("rules", &self.rules()))
            .field("peak_bytes", &self.peak_bytes())
            .finish_non_exhaustive()
    }
}
