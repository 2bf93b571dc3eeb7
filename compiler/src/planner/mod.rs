//! Turns a lowered graph into a procedure: fuses it, and gives each nest and each routine its steps.
//!
//! A *routine* is a node that no nest can hold, such as a sort. Fusion stores its operands in row-major order and loads
//! its results, and a module here turns it into launches, with temporaries and kernels of its own.

use crate::{
    emit::Emitter,
    error::Result,
    fuse::{Fused, Routine, Work, fuse},
    graph::{ArrayType, Graph, Site},
    kernel::Kernel,
    plan::{Action, Argument, Buffer, BufferId, Faults, Launch, Origin, Passing, Procedure, Program, Step},
    schedule::schedule,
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
    /// The procedure that is being planned.
    current: Procedure,
}

impl<'a> Planner<'a> {
    /// A planner with no kernel yet.
    pub fn new(machine: &'a Machine) -> Planner<'a> {
        Planner { machine, emitter: Emitter::new(machine), faults: Faults::default(), current: Procedure::default() }
    }

    /// The procedure for a lowered graph, whose arguments are passed as `passing` says.
    pub fn procedure(&mut self, graph: &Graph, passing: &[Passing]) -> Result<Procedure> {
        let Fused { work, buffers, results } = fuse(graph, passing, self.machine, &mut self.faults);
        let outer = std::mem::replace(&mut self.current, Procedure { buffers, steps: Vec::new(), results });
        for work in &work {
            match work {
                Work::Nest(nest) => self.launch(&schedule(nest, &self.current.buffers, self.machine), &nest.sites),
                Work::Routine(routine) => self.routine(graph, routine)?,
            }
        }
        Ok(std::mem::replace(&mut self.current, outer))
    }

    /// The kernels and the faults of every procedure.
    pub fn finish(self) -> (Program, Faults) {
        (self.emitter.finish(), self.faults)
    }

    fn routine(&mut self, graph: &Graph, routine: &Routine) -> Result<()> {
        #[allow(clippy::match_single_binding, reason = "each routine has an arm")]
        match &graph[routine.node].op {
            op => unreachable!("`{op}` is no routine"),
        }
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
        let arguments = kernel.parameters().into_iter().map(|(_, argument)| argument).collect();
        let (groups, group_size) = (kernel.groups, kernel.group_size);
        let kernel = self.emitter.add(kernel, sites);
        self.push(Action::Launch(Launch { kernel, arguments, groups, group_size }));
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
        self.push(Action::Launch(Launch { kernel, arguments, groups, group_size }));
    }

    /// Adds any step.
    pub fn push(&mut self, action: Action) {
        self.current.steps.push(Step { action, last_uses: Vec::new() });
    }
}
