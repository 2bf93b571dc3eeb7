//! What the runtime executes: kernels as text, buffers, and steps in order. Plain data.

use std::{ops::Range, sync::Arc};

use rustc_hash::FxHashMap;

use crate::{
    error::Report,
    footprint::Footprint,
    graph::{ArrayType, DType, HostArray, Scalar, Site, UserLaunch},
    sketch::Sketch,
};

/// How the caller hands over one argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Passing {
    /// In a row-major buffer.
    Dense,
    /// In a buffer whose element `offset + index · strides` is the array's element `index`.
    Strided {
        /// Where the first element is.
        offset: usize,
        /// For each axis, the distance in elements between neighbours. It may be zero or negative.
        strides: Vec<isize>,
    },
    /// As a plain number, which travels with each launch.
    Number,
    /// As the current row of a row-major buffer, in a step of a [`Loop`].
    Row,
}

/// A compiled function, for one set of shapes.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The OpenCL C.
    pub program: Program,
    /// What a call runs.
    pub main: Procedure,
    /// What its kernels may find wrong.
    pub faults: Faults,
    /// What each fused kernel computes, by its position in the program.
    pub sketches: FxHashMap<usize, Sketch>,
    /// The most bytes that it holds at once, arguments and results included.
    pub peak_bytes: u64,
    /// How many launches are [tunable](Launch::tunable).
    pub tunable: usize,
}

impl Plan {
    /// The main procedure, and all that it runs.
    pub fn procedures(&self) -> Vec<&Procedure> {
        let (mut found, mut pending) = (Vec::new(), vec![&self.main]);
        while let Some(procedure) = pending.pop() {
            pending.extend(procedure.steps.iter().flat_map(|step| step.action.procedures()));
            found.push(procedure);
        }
        found
    }

    /// The actions of all its procedures.
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.procedures().into_iter().flat_map(|procedure| &procedure.steps).map(|step| &step.action)
    }
}

/// Steps that compute some arrays from others.
#[derive(Clone, Debug, Default)]
pub struct Procedure {
    /// Every array that a step reads or writes, or that it returns.
    pub buffers: Vec<Buffer>,
    /// The steps, each after those that it reads from. No command touches an empty buffer.
    pub steps: Vec<Step>,
    /// The buffer of each result: row-major and [`Origin::Computed`]. Equal results share one.
    pub results: Vec<BufferId>,
}

/// The faults of a plan, by number.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    reports: Vec<Report>,
    numbers: FxHashMap<Report, u32>,
}

impl Faults {
    /// The number that a kernel raises `report` by, with `atomic_min` on its [`Argument::Status`].
    pub fn number(&mut self, report: Report) -> u32 {
        *self.numbers.entry(report).or_insert_with_key(|report| {
            self.reports.push(report.clone());
            self.reports.len() as u32 - 1
        })
    }

    /// The report of each number.
    pub fn reports(&self) -> &[Report] {
        &self.reports
    }
}

/// A position in [`Procedure::buffers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BufferId(pub usize);

/// An array in a device's memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// Its elements and extents.
    pub ty: ArrayType,
    /// Where its contents come from.
    pub origin: Origin,
}

/// Where a buffer's contents come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// The caller's argument of this number, which no kernel writes.
    Parameter(usize),
    /// The current row of the argument of this number, in a step of a [`Loop`]. It is aligned only as an element is.
    Row(usize),
    /// The program itself, to be uploaded once.
    Constant(HostArray),
    /// The first step that names it. It needs no initial contents.
    Computed,
}

/// An action, and what it leaves behind.
#[derive(Clone, Debug)]
pub struct Step {
    /// What is done.
    pub action: Action,
    /// The buffers, other than results, that no later step names.
    pub last_uses: Vec<BufferId>,
}

/// What the host asks of the device.
#[derive(Clone, Debug)]
pub enum Action {
    /// Runs a generated kernel.
    Launch(Launch),
    /// Runs a kernel of the user's.
    UserKernel(Box<UserStep>),
    /// Fills a buffer from another of the same size.
    Copy {
        /// The buffer that is read.
        from: BufferId,
        /// The buffer that is written.
        to: BufferId,
    },
    /// Runs a procedure over and over.
    Loop(Box<Loop>),
    /// Runs one of two procedures.
    Branch(Box<Branch>),
    /// Runs a kernel until it has finished all its lanes.
    Recursion(Box<Recursion>),
}

impl Action {
    /// The buffers that it reads or writes.
    pub fn buffers(&self) -> Vec<BufferId> {
        match self {
            Action::Launch(launch) => launch.arguments.iter().filter_map(Argument::buffer).collect(),
            Action::UserKernel(step) => step.arrays.iter().map(|&(buffer, _)| buffer).collect(),
            Action::Recursion(recursion) => recursion.launch.arguments.iter().filter_map(Argument::buffer).collect(),
            Action::Copy { from, to } => vec![*from, *to],
            Action::Loop(looping) => {
                let Loop { operands, count, state, stacks, .. } = &**looping;
                operands.iter().chain(count).chain(state.iter().flatten()).chain(stacks).copied().collect()
            }
            Action::Branch(branch) => [&[branch.test], &branch.operands[..], &branch.results].concat(),
        }
    }

    /// How many work-groups it launches and what they touch, if that is known.
    pub fn footprint(&self) -> Option<(usize, &Footprint)> {
        let launch = match self {
            Action::Launch(launch) => launch,
            Action::Recursion(recursion) => &recursion.launch,
            _ => return None,
        };
        Some((launch.groups, launch.footprint.as_deref()?))
    }

    /// The procedures that it runs.
    pub fn procedures(&self) -> Vec<&Procedure> {
        match self {
            Action::Loop(looping) => looping.test.iter().chain([&looping.step]).collect(),
            Action::Branch(branch) => vec![&branch.then, &branch.otherwise],
            _ => Vec::new(),
        }
    }

    /// As `procedures`, to change them.
    pub fn procedures_mut(&mut self) -> Vec<&mut Procedure> {
        match self {
            Action::Loop(looping) => looping.test.iter_mut().chain([&mut looping.step]).collect(),
            Action::Branch(branch) => vec![&mut branch.then, &mut branch.otherwise],
            _ => Vec::new(),
        }
    }
}

/// A launch of a kernel that the user wrote, over a grid that is not empty.
#[derive(Clone, Debug)]
pub struct UserStep {
    /// The kernel and the grid.
    pub launch: UserLaunch,
    /// Its arguments, and the type of each one's elements.
    pub arrays: Vec<(BufferId, DType)>,
    /// Where the user launched it.
    pub site: Site,
}

/// A kernel whose workers take frames from an arena, and pause when a launch has run long enough.
///
/// If a launch leaves work unfinished, the next goes on from there. If it exhausts the arena, the lanes that are not
/// finished start again, with more chunks or fewer workers.
#[derive(Clone, Debug)]
pub struct Recursion {
    /// The launch, among whose arguments are the four buffers.
    pub launch: Launch,
    /// A mark for each lane that is finished, zero at first.
    pub finished: BufferId,
    /// The words of [`Recursion::control`].
    pub control: BufferId,
    /// The workers' registers between launches, zero at each start.
    pub parked: BufferId,
    /// The arena, at its first size.
    pub arena: BufferId,
    /// The most workers that the launch has room for.
    pub workers: usize,
    /// The size of a chunk of the arena.
    pub chunk_bytes: usize,
    /// The most chunks that one lane can take.
    pub deepest: usize,
}

impl Recursion {
    /// The length of [`Recursion::control`].
    pub const CONTROL_WORDS: usize = 7;

    /// The control words at a start. A launch sets the first if work is unfinished, and the second if the arena is
    /// exhausted. The others are the kernel's own.
    pub fn control(chunks: usize, workers: usize) -> [u32; Recursion::CONTROL_WORDS] {
        [0, 0, 0, 0, 0, chunks as u32, workers as u32]
    }
}

/// A loop that the host drives, until the first of `len`, `count` and `test` ends it.
#[derive(Clone, Debug)]
pub struct Loop {
    /// From the operands, the test's further results and the stacks, to the next state. It writes a row of each stack.
    pub step: Procedure,
    /// From the operands to a `bool` that says whether to take another step, and whatever that step needs to know.
    pub test: Option<Procedure>,
    /// The first state, then the arrays that every step is given.
    pub operands: Vec<BufferId>,
    /// The most steps, which is the number of rows.
    pub len: Option<usize>,
    /// An `i64` that limits the steps too.
    pub count: Option<BufferId>,
    /// Whether the first step has the last row that is reached.
    pub reversed: bool,
    /// Where each array of the last state goes, if it is used.
    pub state: Vec<Option<BufferId>>,
    /// The arrays that it fills row by row. Rows that no step reaches are zero.
    pub stacks: Vec<BufferId>,
}

/// A choice that the host makes.
#[derive(Clone, Debug)]
pub struct Branch {
    /// The `bool` that chooses.
    pub test: BufferId,
    /// What runs if it is true.
    pub then: Procedure,
    /// What runs if it is false.
    pub otherwise: Procedure,
    /// The arguments of either.
    pub operands: Vec<BufferId>,
    /// Where the results of either go.
    pub results: Vec<BufferId>,
}

/// One run of a kernel, over `groups * group_size` work-items in one dimension.
#[derive(Clone, Debug)]
pub struct Launch {
    /// A position in [`Program::kernels`].
    pub kernel: usize,
    /// The kernel's arguments, in order.
    pub arguments: Vec<Argument>,
    /// How many work-groups there are: at least one.
    pub groups: usize,
    /// How many work-items each has.
    pub group_size: usize,
    /// What its work-groups touch, if the plan was compiled to be streamed.
    pub footprint: Option<Arc<Footprint>>,
    /// Its number among the launches whose schedules a tuner may vary.
    pub tunable: Option<usize>,
}

/// What is passed for one of a kernel's parameters. A `bool` is one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    /// A buffer.
    Buffer(BufferId),
    /// An extent, a stride or another number that follows from the shapes.
    Scalar(Scalar),
    /// The caller's argument of this number, which is a [`Passing::Number`].
    Number(usize),
    /// The `i64` offset of the current row in a buffer that is an [`Origin::Row`].
    RowStart(BufferId),
    /// A `global uint *` to the least of the [`Faults`] that the call has raised so far, or to `UINT_MAX`.
    Status,
}

impl Argument {
    /// The buffer, if it is one.
    pub fn buffer(&self) -> Option<BufferId> {
        if let Argument::Buffer(id) = self { Some(*id) } else { None }
    }
}

/// The kernels of one function. Their text depends on few sizes, so many plans share one program.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The pragmas and functions that precede the kernels.
    pub prelude: String,
    /// The kernels in the order of their first launch, each once.
    pub kernels: Vec<KernelText>,
}

/// One kernel in OpenCL C 1.2.
#[derive(Clone, Debug)]
pub struct KernelText {
    /// Its name in the source.
    pub name: String,
    /// The user's lines that it computes, as comments. Builds leave them out, so that equal kernels share one.
    pub heading: String,
    /// Its definition.
    pub code: String,
    /// Where in `code` the list of parameters, which is never empty, ends: at its closing bracket.
    pub parameters_end: usize,
    /// The user's literals in `code`, in order. A parameter of the same type can stand in for each.
    pub literals: Vec<(Range<usize>, Scalar)>,
}
