//! One call of a plan, while its steps are being enqueued.

use std::{mem, sync::Arc};

use arraze_compiler::{
    error::Result,
    graph::{Native, Scalar},
    plan::{Action, Argument, BufferId, Launch, Origin, Procedure, Step, UserStep},
};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{
    Engine, Executable,
    arguments::{InPlace, Lent},
    buffer::Buffer,
    status::Status,
    user_kernel,
};
use crate::opencl::{Event, Memory, Source, Writing};

/// A loop submits its work after so many commands, which bounds those in flight as it does for calls.
const BATCH: usize = 32;

/// What a procedure is given, computes or returns.
#[derive(Clone, Default)]
pub enum Value {
    /// An array that is empty, or not there at the moment.
    #[default]
    Vacant,
    Number(Scalar),
    Pooled(Arc<Buffer>),
    /// A position in [`Call::in_place`].
    InPlace(usize),
    /// A position in [`Call::lent`].
    Lent(usize),
}

impl Value {
    fn buffer(&self) -> Option<&Arc<Buffer>> {
        if let Value::Pooled(buffer) = self { Some(buffer) } else { None }
    }
}

pub type Values = SmallVec<[Value; 8]>;

/// A procedure that is running.
pub struct Frame<'p> {
    pub procedure: &'p Procedure,
    /// Its arguments, but for the arrays, which have moved to `buffers`.
    pub numbers: Values,
    pub buffers: Values,
    /// The current row, in a step of a loop.
    row: usize,
}

/// Dropping it waits until the device is done with the borrowed arguments.
pub struct Call<'a> {
    pub engine: &'a Engine,
    pub executable: &'a Executable,
    pub status: Option<Arc<Status>>,
    pub in_place: Vec<InPlace<'a>>,
    pub lent: Vec<Lent<'a>>,
    pub writings: Vec<Writing>,
    /// The size of the host's arrays that it keeps alive.
    pub host_bytes: usize,
    /// The end of the latest command, if that has an event.
    latest: Option<Event>,
    /// The commands since the last `submit`.
    unsubmitted: usize,
}

impl<'a> Call<'a> {
    pub fn new(engine: &'a Engine, executable: &'a Executable, status: Option<Arc<Status>>) -> Call<'a> {
        Call {
            engine,
            executable,
            status,
            in_place: Vec::new(),
            lent: Vec::new(),
            writings: Vec::new(),
            host_bytes: 0,
            latest: None,
            unsubmitted: 0,
        }
    }

    /// For a profile, if one is being taken: the size of these buffers or of a piece's windows, each counted once.
    fn traffic(&self, frame: &Frame, ids: impl Iterator<Item = BufferId>) -> Option<usize> {
        let bytes = |id: &BufferId| frame.procedure.buffers[id.0].ty.bytes().min(self.bytes_of(&frame.buffers[id.0]));
        self.engine.work.is_recording().then(|| ids.collect::<FxHashSet<_>>().iter().map(bytes).sum())
    }

    /// Enqueues a procedure. If it is `watched`, its last launch has an event, which saves a command to mark its end.
    pub fn run(&mut self, procedure: &Procedure, mut arguments: Values, row: usize, watched: bool) -> Result<Values> {
        let buffers = procedure.buffers.iter().map(|buffer| match &buffer.origin {
            Origin::Parameter(number) | Origin::Row(number) => match &mut arguments[*number] {
                Value::Number(value) => Value::Number(*value),
                array => mem::take(array),
            },
            Origin::Constant(array) => self.executable.constant(array),
            Origin::Computed => Value::Vacant,
        });
        let mut frame = Frame { procedure, buffers: buffers.collect(), numbers: arguments, row };
        for (position, step) in procedure.steps.iter().enumerate() {
            self.step(&mut frame, step, watched && position + 1 == procedure.steps.len())?;
        }
        Ok(procedure.results.iter().map(|id| frame.buffers[id.0].clone()).collect())
    }

    /// An event that follows every command so far.
    pub fn mark(&mut self) -> Result<Event> {
        let event = self.latest.take().map_or_else(|| self.engine.work.mark(), Ok)?;
        Ok(self.latest.insert(event).clone())
    }

    /// Starts the device on the commands so far, and waits if it is far behind. Gives their end.
    pub fn submit(&mut self) -> Result<Event> {
        let done = self.mark()?;
        self.unsubmitted = 0;
        self.engine.submit(done.clone(), mem::take(&mut self.host_bytes), mem::take(&mut self.writings))?;
        Ok(done)
    }

    /// Submits the commands so far if they are many.
    pub fn keep_pace(&mut self) -> Result<()> {
        if self.unsubmitted >= BATCH { self.submit().map(drop) } else { Ok(()) }
    }

    fn step(&mut self, frame: &mut Frame, step: &Step, watched: bool) -> Result<()> {
        let is_loan = |call: &Call, value: &Value| matches!(value, Value::InPlace(at) if matches!(call.in_place[*at], InPlace::Borrowed(_)));
        let ends_loan = step.last_uses.iter().any(|id| is_loan(self, &frame.buffers[id.0]));
        self.unsubmitted += 1;
        match &step.action {
            Action::Launch(launch @ Launch { footprint: Some(footprint), .. }) => {
                self.stream(frame, launch, footprint)?
            }
            Action::Launch(launch) => match self.executable.stopwatch.as_ref().zip(launch.tunable) {
                Some((stopwatch, number)) => {
                    stopwatch.time(self.engine, number, || self.launch(frame, launch, true))?
                }
                None => self.launch(frame, launch, watched || ends_loan)?,
            },
            Action::UserKernel(step) => self.launch_user_kernel(frame, step)?,
            &Action::Copy { from, to } => {
                let (from, bytes) = (frame.buffers[from.0].clone(), frame.procedure.buffers[to.0].ty.bytes());
                self.copy(&from, frame.provide(to), bytes)?;
            }
            Action::Loop(looping) => self.run_loop(frame, looping)?,
            Action::Recursion(recursion) => self.recurse(frame, recursion)?,
            Action::Branch(branch) => self.run_branch(frame, branch)?,
        }
        for id in &step.last_uses {
            if let (Value::InPlace(at), Some(done)) = (mem::take(&mut frame.buffers[id.0]), &self.latest)
                && let InPlace::Borrowed(loan) = &mut self.in_place[at]
            {
                loan.ends_with(done.clone());
            }
        }
        Ok(())
    }

    pub fn launch(&mut self, frame: &mut Frame, launch: &Launch, watched: bool) -> Result<()> {
        let (Engine { work, counters, .. }, built) = (self.engine, self.executable.built());
        for id in launch.arguments.iter().filter_map(Argument::buffer) {
            frame.provide(id);
        }
        let status = self.status.as_ref().map(|status| Value::Pooled(status.buffer().clone()));
        let arrays = launch.arguments.iter().filter_map(|argument| match argument {
            Argument::Buffer(id) => Some(&frame.buffers[id.0]),
            Argument::Status => Some(status.as_ref().expect("its plan has a fault")),
            _ => None,
        });
        let traffic = self.traffic(frame, launch.arguments.iter().filter_map(Argument::buffer));
        self.command(&arrays.collect::<SmallVec<[_; 8]>>(), |memories, after| {
            let (kernel, mut memories) = (&mut built.program.kernels()[launch.kernel], memories.iter());
            for (position, argument) in launch.arguments.iter().enumerate() {
                match *argument {
                    Argument::Buffer(_) | Argument::Status => {
                        kernel.set_buffer(position, memories.next().expect("each array has memory"))
                    }
                    Argument::Scalar(value) => kernel.set_number(position, value),
                    Argument::Number(number) => kernel.set_number(position, frame.number(number)),
                    Argument::RowStart(id) => {
                        let start = frame.row * frame.procedure.buffers[id.0].ty.len();
                        kernel.set_number(position, Scalar::new(start as i64))
                    }
                }?;
            }
            for (position, &value) in (launch.arguments.len()..).zip(&built.literals[launch.kernel]) {
                kernel.set_number(position, value)?;
            }
            if let Some(bytes) = traffic {
                kernel.describe(built.labels[launch.kernel].clone(), bytes);
            }
            work.launch(kernel, &[launch.groups * launch.group_size], Some(&[launch.group_size]), after, watched)
        })?;
        counters.launches.add(1);
        Ok(())
    }

    fn launch_user_kernel(&mut self, frame: &mut Frame, step: &UserStep) -> Result<()> {
        let (Engine { work, counters, .. }, launch) = (self.engine, &step.launch);
        let program = &self.executable.user_programs[&launch.kernel];
        let arrays: Values = step.arrays.iter().map(|&(id, _)| frame.provide(id).clone()).collect();
        let traffic = self.traffic(frame, step.arrays.iter().map(|&(id, _)| id));
        let launched = self.command(&arrays.iter().collect::<SmallVec<[_; 8]>>(), |memories, after| {
            let kernel = &mut program.kernels()[0];
            memories.iter().enumerate().try_for_each(|(position, memory)| kernel.set_buffer(position, memory))?;
            if let Some(bytes) = traffic {
                kernel.describe(user_kernel::label(step), bytes);
            }
            work.launch(kernel, &launch.grid, launch.kernel.work_group.as_deref(), after, false)
        });
        launched.map_err(|cause| user_kernel::launch_failure(step, cause))?;
        counters.launches.add(1);
        Ok(())
    }

    /// Enqueues a copy of the first `bytes` of one array to another.
    pub fn copy(&mut self, from: &Value, to: &Value, bytes: usize) -> Result<()> {
        let work = &self.engine.work;
        self.command(&[from, to], |memories, after| work.copy(memories[0], 0..bytes, memories[1], 0, after).map(Some))
    }

    /// Enqueues the zeroing of the first `bytes` of an array.
    pub fn clear(&mut self, array: &Value, bytes: usize) -> Result<()> {
        let work = &self.engine.work;
        self.command(&[array], |memories, after| work.fill(memories[0], 0, bytes, after).map(Some))
    }

    /// Has `enqueue` make a command, from the memory of `arrays` and the events to wait for.
    pub fn command(
        &mut self,
        arrays: &[&Value],
        mut enqueue: impl FnMut(&[&Memory], &[Event]) -> Result<Option<Event>>,
    ) -> Result<()> {
        let staged: Values;
        let mut arrays = SmallVec::<[_; 8]>::from_slice(arrays);
        if !self.lent.is_empty() {
            staged = arrays.iter().map(|array| self.within_reach(array)).collect::<Result<_>>()?;
            arrays = staged.iter().collect();
        }
        let buffers: SmallVec<[_; 8]> = arrays.iter().filter_map(|array| array.buffer()).collect();
        self.latest = self.engine.command(&buffers, |pins, after| {
            let mut leases = pins.iter();
            let memories = arrays.iter().map(|array| match array {
                Value::Pooled(_) => &**leases.next().expect("each buffer is pinned"),
                Value::InPlace(at) => self.in_place[*at].memory(),
                Value::Lent(_) => unreachable!("it has been staged"),
                Value::Vacant | Value::Number(_) => unreachable!("no command names an empty array or a plain number"),
            });
            enqueue(&memories.collect::<SmallVec<[_; 8]>>(), after)
        })?;
        Ok(())
    }

    /// Waits for the first `len` elements of an array, behind the commands so far.
    pub fn read<T: Native>(&self, array: &Value, len: usize) -> Result<Vec<T>> {
        match array {
            Value::Pooled(buffer) => self.engine.behind_work().read(&buffer.place(), len),
            Value::Lent(at) => Source::Host(self.lent[*at].bytes.as_slice()).read(0, Vec::with_capacity(len), len),
            Value::InPlace(at) => {
                Source::Device(&self.engine.work, self.in_place[*at].memory()).read(0, Vec::with_capacity(len), len)
            }
            Value::Vacant | Value::Number(_) => unreachable!("no command names an empty array or a plain number"),
        }
    }
}

impl Frame<'_> {
    /// The buffer `id`, which is made if this is its first use.
    pub fn provide(&mut self, id: BufferId) -> &Value {
        if let Value::Vacant = self.buffers[id.0] {
            self.buffers[id.0] = Value::Pooled(Buffer::new(self.procedure.buffers[id.0].ty.bytes()));
        }
        &self.buffers[id.0]
    }

    /// What these buffers hold.
    pub fn values(&self, ids: &[BufferId]) -> Values {
        ids.iter().map(|id| self.buffers[id.0].clone()).collect()
    }

    /// The argument of this number, which was passed as a plain number.
    pub fn number(&self, number: usize) -> Scalar {
        let Value::Number(value) = self.numbers[number] else { unreachable!("the plan knows how it is passed") };
        value
    }
}
