//! One call of a plan, while its steps are being enqueued.

use std::{mem, sync::Arc};

use arraze_compiler::{
    error::Result,
    graph::Scalar,
    plan::{Action, Argument, BufferId, Launch, Origin, Procedure, Step, UserStep},
};
use smallvec::SmallVec;

use super::{Engine, Executable, Input, pool::Lease, status::Status, user_kernel};
use crate::{
    layout::Bytes,
    opencl::{Event, Loan, Memory, Writing},
};

/// A loop submits its work after so many commands, which bounds those in flight as it does for calls.
const BATCH: usize = 32;

/// What a procedure is given, computes or returns.
#[derive(Clone, Default)]
pub enum Value {
    /// An array that is empty, or not there at the moment.
    #[default]
    Vacant,
    Number(Scalar),
    Pooled(Arc<Lease>),
    /// A position in [`Call::in_place`].
    InPlace(usize),
}

impl Value {
    fn writable(&self) -> &Memory {
        let Value::Pooled(lease) = self else { unreachable!("only buffers of the pool are written") };
        lease
    }
}

pub type Values = SmallVec<[Value; 8]>;

/// Memory of the host that kernels read where it is.
enum InPlace<'a> {
    Owned(Memory),
    Borrowed(Loan<'a>),
}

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
    in_place: Vec<InPlace<'a>>,
    writings: Vec<Writing>,
    /// The size of the host's arrays that it keeps alive.
    host_bytes: usize,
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
            writings: Vec::new(),
            host_bytes: 0,
            latest: None,
            unsubmitted: 0,
        }
    }

    /// Puts an argument where kernels can read it.
    pub fn stage(&mut self, input: Input<'a>) -> Result<Value> {
        let bytes = match input {
            Input::Nothing => return Ok(Value::Vacant),
            Input::Number(value) => return Ok(Value::Number(value)),
            Input::Resident(array) => return Ok(Value::Pooled(array.buffer)),
            Input::Host(bytes) => bytes,
        };
        let (engine, size) = (self.engine, bytes.as_slice().len());
        if let Bytes::Owned(_) = bytes {
            self.host_bytes += size;
        }
        if !self.executable.reads_in_place {
            let (array, writing) = engine.copy_in(bytes)?;
            self.writings.extend(writing);
            return Ok(Value::Pooled(array.buffer));
        }
        let memory = match bytes {
            Bytes::Borrowed(bytes) => Loan::new(&engine.work, bytes).map(InPlace::Borrowed),
            Bytes::Owned(owner) => Memory::adopt(engine.work.adapter(), owner).map(InPlace::Owned),
        };
        self.in_place.push(memory.map_err(|cause| engine.pool.no_room(size, cause))?);
        engine.counters.uploaded_bytes.add(size);
        Ok(Value::InPlace(self.in_place.len() - 1))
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
            Action::Launch(launch) => self.launch(frame, launch, watched || ends_loan)?,
            Action::UserKernel(step) => self.launch_user_kernel(frame, step)?,
            &Action::Copy { from, to } => {
                let (from, bytes) = (frame.buffers[from.0].clone(), frame.procedure.buffers[to.0].ty.bytes());
                self.copy(&from, self.provide(frame, to)?, bytes)?;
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
        let (Engine { work, pool, counters, .. }, built) = (self.engine, self.executable.built());
        let kernel = &mut built.program.kernels()[launch.kernel];
        for (position, argument) in launch.arguments.iter().enumerate() {
            match *argument {
                Argument::Buffer(id) => kernel.set_buffer(position, self.memory(self.provide(frame, id)?)),
                Argument::Scalar(value) => kernel.set_number(position, value),
                Argument::Number(number) => kernel.set_number(position, frame.number(number)),
                Argument::RowStart(id) => {
                    let start = frame.row * frame.procedure.buffers[id.0].ty.len();
                    kernel.set_number(position, Scalar::new(start as i64))
                }
                Argument::Status => {
                    kernel.set_buffer(position, self.status.as_ref().expect("its plan has a fault").memory())
                }
            }?;
        }
        for (position, &value) in (launch.arguments.len()..).zip(&built.literals[launch.kernel]) {
            kernel.set_number(position, value)?;
        }
        let (grid, group) = ([launch.groups * launch.group_size], [launch.group_size]);
        self.latest = pool.with_room(|| work.launch(kernel, &grid, Some(&group), watched))?;
        counters.launches.add(1);
        Ok(())
    }

    fn launch_user_kernel(&mut self, frame: &mut Frame, step: &UserStep) -> Result<()> {
        let (Engine { work, pool, counters, .. }, launch) = (self.engine, &step.launch);
        let kernel = &mut self.executable.user_programs[&launch.kernel].kernels()[0];
        for (position, &(id, _)) in step.arrays.iter().enumerate() {
            kernel.set_buffer(position, self.memory(self.provide(frame, id)?))?;
        }
        let enqueue = || work.launch(kernel, &launch.grid, launch.kernel.work_group.as_deref(), false);
        self.latest = pool.with_room(enqueue).map_err(|cause| user_kernel::launch_failure(step, cause))?;
        counters.launches.add(1);
        Ok(())
    }

    /// Enqueues a copy of the first `bytes` of one array to another.
    pub fn copy(&mut self, from: &Value, to: &Value, bytes: usize) -> Result<()> {
        let (Engine { work, pool, .. }, from) = (self.engine, self.memory(from));
        self.latest = Some(pool.with_room(|| work.copy(from, to.writable(), bytes))?);
        Ok(())
    }

    /// Enqueues the zeroing of the first `bytes` of an array.
    pub fn clear(&mut self, array: &Value, bytes: usize) -> Result<()> {
        self.latest = Some(self.engine.pool.with_room(|| self.engine.work.fill(array.writable(), 0, bytes))?);
        Ok(())
    }

    /// The buffer `id`, taken from the pool if this is its first use.
    pub fn provide<'f>(&self, frame: &'f mut Frame, id: BufferId) -> Result<&'f Value> {
        if let Value::Vacant = frame.buffers[id.0] {
            let lease = self.engine.pool.take(frame.procedure.buffers[id.0].ty.bytes())?;
            frame.buffers[id.0] = Value::Pooled(Arc::new(lease));
        }
        Ok(&frame.buffers[id.0])
    }

    /// The memory of an array, for one more command.
    pub fn memory<'v>(&'v mut self, array: &'v Value) -> &'v Memory {
        match array {
            Value::Pooled(lease) => lease,
            Value::InPlace(at) => match &mut self.in_place[*at] {
                InPlace::Owned(memory) => memory,
                InPlace::Borrowed(loan) => loan.memory(),
            },
            Value::Vacant | Value::Number(_) => unreachable!("no command names an empty array or a plain number"),
        }
    }
}

impl Frame<'_> {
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
