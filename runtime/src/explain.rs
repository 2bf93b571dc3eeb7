//! What the compiler made of a function, for people.

use std::fmt::{self, Display, Formatter};

use arraze_compiler::{
    draw,
    error::source_line,
    graph::{Graph, UserKernel},
    pipeline::Optimised,
    plan::{Action, Argument, BufferId, Launch, Origin, Plan, Procedure, Program, Step},
    staged::Staged,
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
    /// Empty for one device. Hadoop runs each filter as a function of its own.
    staged: Vec<Staged>,
}

/// One kernel of a function.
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
        let mut kernels: Vec<_> = kernels.collect();
        for action in plan.actions() {
            if let Action::UserKernel(step) = action {
                let UserKernel { name, source, .. } = &step.launch.kernel;
                if !kernels.iter().any(|known| *known.name == **name && *known.source == **source) {
                    kernels.push(KernelInfo { name: name.to_string(), source: source.to_string() });
                }
            }
        }
        Explanation { traced, optimised, kernels, plan, staged: Vec::new() }
    }

    /// Adds how a group shares the work.
    pub(crate) fn with_stages(self, staged: Vec<Staged>) -> Explanation {
        Explanation { staged, ..self }
    }

    /// The kernels in the order of their first launch, each once; then the user's own.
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

    /// The bytes that the members of a group send each other in one call. A loop of unknown length counts one step.
    pub fn exchanged_bytes(&self) -> u64 {
        self.staged.iter().map(Staged::exchanged_bytes).fold(0, u64::saturating_add)
    }

    /// The text of a `.cl` file with all the generated kernels, each under the lines that it computes.
    ///
    /// It is a whole program in OpenCL C 1.2. `Display` lists the launches, with their arguments and sizes.
    pub fn to_opencl(&self) -> String {
        let Program { prelude, kernels, .. } = &self.plan.program;
        let definitions = kernels.iter().map(|kernel| definition(&kernel.heading, &kernel.code));
        definitions.fold(format!("{}\n", prelude.trim()), |text, definition| text + "\n" + &definition)
    }

    /// The graph for Graphviz's `dot` to draw: each launch of a kernel is a cluster, and each array in memory a box.
    pub fn to_graphviz(&self) -> String {
        draw::graphviz(&self.plan)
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

    /// Its buffers and steps, indented to `depth`. Each procedure numbers its own buffers.
    fn write_procedure(&self, f: &mut Formatter, procedure: &Procedure, depth: usize) -> fmt::Result {
        let indent = "    ".repeat(depth);
        for (id, buffer) in procedure.buffers.iter().enumerate() {
            write!(f, "{indent}b{id}: {}", buffer.ty)?;
            match buffer.origin {
                Origin::Parameter(number) => writeln!(f, " = parameter {number}"),
                Origin::Row(number) => writeln!(f, " = a row of parameter {number}"),
                Origin::Constant(_) => writeln!(f, " = constant"),
                Origin::Computed => writeln!(f),
            }?;
        }
        for Step { action, .. } in &procedure.steps {
            writeln!(f, "{indent}{}", self.describe(action))?;
            action.procedures().into_iter().try_for_each(|inner| self.write_procedure(f, inner, depth + 1))?;
        }
        writeln!(f, "{indent}return {}", names(&procedure.results))
    }

    fn describe(&self, action: &Action) -> String {
        match action {
            Action::Launch(Launch { kernel, arguments, groups, group_size, .. }) => {
                let arguments: Vec<_> = arguments.iter().map(describe_argument).collect();
                format!(
                    "{}({}) on {groups} x {group_size} work-items",
                    self.kernels[*kernel].name,
                    arguments.join(", ")
                )
            }
            Action::UserKernel(step) => {
                let (launch, arrays) = (&step.launch, names(step.arrays.iter().map(|(buffer, _)| buffer)));
                format!("{}({arrays}) on {:?} work-items, from {}", launch.kernel.name, launch.grid, launch.kernel.site)
            }
            Action::Recursion(recursion) => {
                format!("{}, until every lane is finished", self.describe(&Action::Launch(recursion.launch.clone())))
            }
            Action::Copy { from, to } => format!("b{} = copy b{}", to.0, from.0),
            Action::Loop(looping) => {
                let limits = [looping.len.map(|len| len.to_string()), looping.count.map(|count| names(&[count]))];
                let limits: String = limits.iter().flatten().map(|limit| format!(", at most {limit} steps")).collect();
                let test = if looping.test.is_some() { ", a test before each step" } else { "" };
                let results = names(looping.state.iter().flatten().chain(&looping.stacks));
                format!("{results} = loop({}){limits}{test}:", names(&looping.operands))
            }
            Action::Branch(branch) => {
                format!("{} = branch({}) on b{}:", names(&branch.results), names(&branch.operands), branch.test.0)
            }
        }
    }
}

fn describe_argument(argument: &Argument) -> String {
    match argument {
        Argument::Buffer(id) => names([id]),
        Argument::Scalar(value) => value.to_string(),
        Argument::Number(number) => format!("parameter {number}"),
        Argument::RowStart(id) => format!("start of b{}", id.0),
        Argument::Status => "status".into(),
    }
}

fn names<'a>(buffers: impl IntoIterator<Item = &'a BufferId>) -> String {
    buffers.into_iter().map(|id| format!("b{}", id.0)).collect::<Vec<_>>().join(", ")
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
        if !self.staged.is_empty() {
            let parts: Vec<_> = self.staged.iter().map(Staged::to_string).collect();
            let staged = parts.join("\nThen, with the rows that this filter kept as further parameters:\n");
            writeln!(f, "\n== Stages, which exchange {} bytes\n{staged}", self.exchanged_bytes())?;
            writeln!(f, "What follows is the function unsplit. A member's kernels are like these, for its own rows.")?;
        }
        write!(f, "\n== Kernels\n{}", self.to_opencl())?;
        writeln!(f, "\n== Plan, which holds at most {} bytes", self.plan.peak_bytes)?;
        self.write_procedure(f, &self.plan.main, 0)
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
