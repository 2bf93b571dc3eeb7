//! Turns a lowered graph into a procedure: fuses it, and gives each nest and each routine its steps.
//!
//! A *routine* is a node that no nest can hold, such as a sort. Fusion stores its operands in row-major order and loads
//! its results, and a module here turns it into launches, with temporaries and kernels of its own.

mod bundles;
mod control;
mod recursion;
mod scan;
mod sort;
mod streaming;
mod user_kernel;

use rustc_hash::FxHashMap;

use self::bundles::{Bundle, bundle, is_small};
use crate::{
    emit::Emitter,
    error::Result,
    fuse::{Fused, Routine, Work, cut_loops, fuse},
    graph::{ArrayType, Graph, Op, Region, RegionKind, Site},
    kernel::{Kernel, Nest},
    lower::choose_methods,
    plan::{Action, Argument, Buffer, BufferId, Faults, Launch, Origin, Passing, Procedure, Program, Step},
    schedule::{Variant, schedule},
    sketch::Sketch,
    target::Machine,
};

/// What all the procedures of one plan share.
pub struct Planner<'a> {
    /// The device.
    pub machine: &'a Machine,
    /// The kernels so far.
    pub emitter: Emitter<'a>,
    /// The faults that they may raise.
    pub faults: Faults,
    /// What the fused ones among them compute.
    pub sketches: FxHashMap<usize, Sketch>,
    /// How many launches so far a tuner may vary: those of nests that are not small.
    pub tunable: usize,
    /// The variants of the first of those.
    variants: &'a [Variant],
    /// The procedure that is being planned.
    current: Procedure,
    /// Present if launches are to be streamed.
    streaming: Option<streaming::Streaming>,
}

impl<'a> Planner<'a> {
    /// A planner with no kernel yet.
    pub fn new(machine: &'a Machine) -> Planner<'a> {
        Planner {
            machine,
            emitter: Emitter::new(machine),
            faults: Faults::default(),
            sketches: FxHashMap::default(),
            tunable: 0,
            variants: &[],
            current: Procedure::default(),
            streaming: None,
        }
    }

    /// The same, with these variants of its first tunable launches.
    pub fn with_variants(self, variants: &'a [Variant]) -> Planner<'a> {
        Planner { variants, ..self }
    }

    /// The procedure for a lowered graph, whose arguments are passed as `passing` says.
    pub fn procedure(&mut self, graph: &Graph, passing: &[Passing]) -> Result<Procedure> {
        self.stacking_procedure(graph, passing, 0)
    }

    /// As `procedure`, but the last `stacks` results, which are unshared, are written to rows of further arguments.
    fn stacking_procedure(&mut self, graph: &Graph, passing: &[Passing], stacks: usize) -> Result<Procedure> {
        let mut machine = self.machine.clone();
        if stacks > 0 || passing.contains(&Passing::Row) {
            // Half of a kernel's arguments may be buffers, and a row takes a second for its start.
            machine.max_argument_bytes = machine.max_argument_bytes.min(2040) / 3 * 2;
        }
        let graph = &*choose_methods(graph, &machine);
        let graph = &*cut_loops(graph, &machine);
        let Fused { work, mut buffers, mut results } = fuse(graph, passing, &machine, &mut self.faults);
        for (number, id) in (passing.len()..).zip(results.split_off(results.len() - stacks)) {
            buffers[id.0].origin = Origin::Row(number);
        }
        let outer = std::mem::replace(&mut self.current, Procedure { buffers, steps: Vec::new(), results });
        self.prepare_streaming(graph, &mut machine);
        let mut nests = Vec::new();
        for work in &work {
            match work {
                // A bundle could not be cut into pieces.
                Work::Nest(nest) if self.streaming.is_some() => self.launch_nests(&[nest], &machine),
                Work::Nest(nest) => nests.push(nest),
                Work::Routine(routine) => {
                    self.launch_nests(&std::mem::take(&mut nests), &machine);
                    self.routine(graph, routine)?
                }
            }
        }
        self.launch_nests(&nests, &machine);
        Ok(std::mem::replace(&mut self.current, outer))
    }

    /// The kernels and the faults of every procedure.
    pub fn finish(self) -> (Program, Faults) {
        (self.emitter.finish(), self.faults)
    }

    /// Adds the launches of nests that no routine parts.
    fn launch_nests(&mut self, nests: &[&Nest], machine: &Machine) {
        let buffers = &self.current.buffers;
        let standard = nests.iter().map(|&nest| (nest, schedule(nest, buffers, machine, Variant::Standard)));
        for Bundle { nests, mut kernels } in bundle(standard, buffers, machine) {
            let buffers = &self.current.buffers;
            let tunable =
                (self.streaming.is_none() && !is_small(&kernels[0], buffers, machine)).then_some(self.tunable);
            self.tunable += usize::from(tunable.is_some());
            let mut kernel = match tunable.and_then(|number| self.variants.get(number)) {
                None | Some(Variant::Standard) if kernels.len() > 1 => Kernel::bundle(&kernels),
                None | Some(Variant::Standard) => kernels.swap_remove(0),
                Some(&variant) => schedule(nests[0], buffers, machine, variant),
            };
            control::seek_rows(&mut kernel, buffers);
            self.launch(&kernel, &nests.iter().flat_map(|nest| &nest.sites).copied().collect::<Vec<_>>());
            if let Some(Step { action: Action::Launch(launch), .. }) = self.current.steps.last_mut() {
                launch.tunable = tunable;
                self.sketches.entry(launch.kernel).or_insert_with(|| Sketch::of(&nests, &launch.arguments));
            }
        }
    }

    fn routine(&mut self, graph: &Graph, routine: &Routine) -> Result<()> {
        let site = graph[routine.node].site;
        match &graph[routine.node].op {
            Op::Region(Region { kind: RegionKind::Loop(looping), body }) => {
                self.host_loop(routine, looping, body, site)?
            }
            Op::Region(Region { kind: RegionKind::Cond(otherwise), body }) => {
                self.branch(routine, [body, otherwise], site)?
            }
            Op::Region(Region { kind: RegionKind::Kernel(launch), body }) => {
                self.user_kernel(routine, launch, body, site)
            }
            Op::Region(Region { kind: RegionKind::Recurse(lanes), body }) => {
                self.recursion(graph, routine, lanes, body)?
            }
            Op::Scanner(scanner) => scan::plan(self, graph, routine, scanner),
            Op::Sort(sort) => sort::plan(self, graph, routine, *sort),
            op => unreachable!("`{op}` is no routine"),
        }
        Ok(())
    }

    /// A new buffer with no particular contents, which is held from the first step that names it to the last.
    pub fn temporary(&mut self, ty: ArrayType) -> BufferId {
        self.current.buffers.push(Buffer { ty, origin: Origin::Computed });
        BufferId(self.current.buffers.len() - 1)
    }

    /// Where a routine is to write its result of this number: a temporary of type `ty` if nothing reads it.
    pub fn output(&mut self, routine: &Routine, number: usize, ty: &ArrayType) -> BufferId {
        routine.output(number).unwrap_or_else(|| self.temporary(ty.clone()))
    }

    /// Adds a launch of a kernel that computes the user's `sites`.
    pub fn launch(&mut self, kernel: &Kernel, sites: &[Site]) {
        let (kernel, footprint) = self.streamable(kernel, sites);
        let arguments = kernel.parameters().into_iter().map(|(_, argument)| argument).collect();
        let (groups, group_size) = (kernel.groups, kernel.group_size);
        let kernel = self.emitter.add(&kernel, sites);
        self.push(Action::Launch(Launch { kernel, arguments, groups, group_size, footprint, tunable: None }));
    }

    /// Adds a launch of a kernel that is given as text: `(global int *x, long n)\n{ .. }\n`.
    ///
    /// Its name starts with `family`. Equal texts are one kernel, so sizes belong in the arguments.
    pub fn launch_text(
        &mut self,
        family: &str,
        text: String,
        arguments: Vec<Argument>,
        [groups, group_size]: [usize; 2],
        site: Site,
    ) {
        let kernel = self.emitter.add_text(family, group_size, text, &[site]);
        let footprint = self.indivisible(&arguments, site);
        self.push(Action::Launch(Launch { kernel, arguments, groups, group_size, footprint, tunable: None }));
    }

    /// Adds any step.
    pub fn push(&mut self, action: Action) {
        self.current.steps.push(Step { action, last_uses: Vec::new() });
    }
}
