//! Runs a [`Plan`].

use std::sync::Arc;

use arraze_compiler::{
    error::Result,
    graph::{ArrayType, Scalar},
    plan::{Argument, BufferId, Launch, Origin, Plan},
    target::Processor,
};
use smallvec::SmallVec;

use super::{Engine, Resident, Settings, pool::Lease, programs::Built};
use crate::{
    DeviceKind,
    layout::Bytes,
    opencl::{Event, Kernel, Loan, Memory, Writing},
};

/// One argument of a call, laid out as the plan was told.
#[derive(Default)]
pub enum Input<'a> {
    /// An array with no element.
    #[default]
    Nothing,
    /// A plain number.
    Number(Scalar),
    /// An array on this device.
    Resident(Arc<Resident>),
    /// An array on the host.
    Host(Bytes<'a>),
}

/// A plan that is ready to run on one engine.
pub struct Executable {
    sources: Vec<Source>,
    launches: Vec<Launch>,
    results: Vec<(BufferId, ArrayType)>,
    /// A plan whose results are all empty has no kernel.
    built: Option<Built>,
    /// Whether kernels read arguments in the host's memory. Only a CPU's schedules allow for any alignment.
    reads_in_place: bool,
}

/// Where a call finds one of the plan's buffers.
enum Source {
    Parameter(usize),
    Constant(Arc<Resident>),
    Computed { bytes: usize },
    Empty,
}

/// One of the plan's buffers, during a call.
enum Slot<'a> {
    Vacant,
    Computed(Lease),
    Resident(Arc<Resident>),
    Adopted(Memory),
    Lent(Loan<'a>),
}

/// A call that is being enqueued.
struct Call<'a> {
    engine: &'a Engine,
    slots: SmallVec<[Slot<'a>; 8]>,
    writings: Vec<Writing>,
    /// The size of the host's arrays that it keeps alive.
    host_bytes: usize,
}

impl Executable {
    /// Builds or finds the program of `plan`, and uploads its constants.
    pub fn new(engine: &Engine, plan: Plan, settings: &Settings) -> Result<Executable> {
        let adapter = engine.work.adapter();
        let build = || engine.programs.get(&plan, settings, adapter, &engine.counters);
        let built = (!plan.launches.is_empty()).then(build).transpose()?;
        let sources = plan.buffers.iter().map(|buffer| match &buffer.origin {
            _ if buffer.ty.is_empty() => Ok(Source::Empty),
            Origin::Parameter(number) => Ok(Source::Parameter(*number)),
            Origin::Constant(array) => engine.upload(Bytes::from(array.clone())).map(Source::Constant),
            Origin::Computed => Ok(Source::Computed { bytes: buffer.ty.bytes() }),
        });
        Ok(Executable {
            sources: sources.collect::<Result<_>>()?,
            results: plan.results.iter().map(|&id| (id, plan.buffers[id.0].ty.clone())).collect(),
            launches: plan.launches,
            built,
            reads_in_place: settings.machine.processor == Processor::Cpu && adapter.kinds.contains(&DeviceKind::Cpu),
        })
    }

    /// Enqueues the launches, and gives each result's type and, unless it is empty, its buffer to `take_result`.
    ///
    /// It returns once the device is done with the borrowed inputs.
    pub fn run<'a>(
        &self,
        engine: &'a Engine,
        inputs: &mut [Input<'a>],
        mut take_result: impl FnMut(&ArrayType, Option<Arc<Resident>>),
    ) -> Result<()> {
        let Some(built) = &self.built else {
            self.results.iter().for_each(|(_, ty)| take_result(ty, None));
            return Ok(());
        };
        engine.retire();
        let mut call = Call { engine, slots: SmallVec::new(), writings: Vec::new(), host_bytes: 0 };
        for source in &self.sources {
            let slot = match source {
                Source::Parameter(number) => call.stage(&mut inputs[*number], self.reads_in_place)?,
                Source::Constant(array) => Slot::Resident(array.clone()),
                Source::Computed { .. } | Source::Empty => Slot::Vacant,
            };
            call.slots.push(slot);
        }
        let done = self.enqueue(built, &mut call, inputs)?;
        for (id, ty) in &self.results {
            take_result(ty, call.slots[id.0].share(&done));
        }
        engine.submit(done, call.host_bytes, call.writings)
    }

    /// Gives the end of the last launch.
    fn enqueue(&self, built: &Built, call: &mut Call, inputs: &[Input]) -> Result<Event> {
        let mut kernels = built.program.kernels();
        let mut done = None;
        for (step, launch) in self.launches.iter().enumerate() {
            let kernel = &mut kernels[launch.kernel];
            for (position, argument) in launch.arguments.iter().enumerate() {
                match *argument {
                    Argument::Buffer(id) => kernel.set_buffer(position, call.memory(id, &self.sources[id.0])?),
                    Argument::Scalar(value) => kernel.set_number(position, value),
                    Argument::Number(number) => match inputs[number] {
                        Input::Number(value) => kernel.set_number(position, value),
                        _ => unreachable!("the plan was compiled for how these inputs are passed"),
                    },
                }?;
            }
            for (position, &value) in (launch.arguments.len()..).zip(&built.literals[launch.kernel]) {
                kernel.set_number(position, value)?;
            }
            done = call.launch(kernel, launch, step + 1 == self.launches.len())?;
        }
        Ok(done.expect("the last launch is watched"))
    }
}

impl<'a> Call<'a> {
    /// Takes an array that is an argument, and puts it where kernels can read it.
    fn stage(&mut self, input: &mut Input<'a>, in_place: bool) -> Result<Slot<'a>> {
        let bytes = match std::mem::take(input) {
            Input::Resident(array) => return Ok(Slot::Resident(array)),
            Input::Host(bytes) => bytes,
            other @ (Input::Nothing | Input::Number(_)) => {
                *input = other;
                return Ok(Slot::Vacant);
            }
        };
        let (engine, size) = (self.engine, bytes.as_slice().len());
        if let Bytes::Owned(_) = bytes {
            self.host_bytes += size;
        }
        if !in_place {
            let (array, writing) = engine.copy_in(bytes)?;
            self.writings.extend(writing);
            return Ok(Slot::Resident(Arc::new(array)));
        }
        let slot = match bytes {
            Bytes::Borrowed(bytes) => Loan::new(&engine.work, bytes).map(Slot::Lent),
            Bytes::Owned(owner) => Memory::adopt(engine.work.adapter(), owner).map(Slot::Adopted),
        };
        slot.inspect(|_| engine.counters.uploaded_bytes.add(size)).map_err(|cause| engine.pool.no_room(size, cause))
    }

    /// The buffer `id`, taken from the pool if this is its first use.
    fn memory(&mut self, id: BufferId, source: &Source) -> Result<&Memory> {
        let slot = &mut self.slots[id.0];
        if let (Slot::Vacant, Source::Computed { bytes }) = (&*slot, source) {
            *slot = Slot::Computed(self.engine.pool.take(*bytes)?);
        }
        Ok(match slot {
            Slot::Computed(lease) => lease,
            Slot::Resident(array) => &array.buffer,
            Slot::Adopted(memory) => memory,
            Slot::Lent(loan) => loan.memory(),
            Slot::Vacant => {
                unreachable!("no launch names an empty buffer, a plain number, or a buffer past its last use")
            }
        })
    }

    /// Enqueues a kernel whose arguments are set, and lets go of the buffers that it is the last to use.
    fn launch(&mut self, kernel: &Kernel, launch: &Launch, is_last: bool) -> Result<Option<Event>> {
        let Engine { work, pool, counters, .. } = self.engine;
        let watched = is_last || launch.last_uses.iter().any(|id| matches!(self.slots[id.0], Slot::Lent(_)));
        let done = pool.with_room(|| work.launch(kernel, launch.groups, launch.group_size, watched))?;
        counters.launches.add(1);
        for id in &launch.last_uses {
            match (&mut self.slots[id.0], &done) {
                // Dropping a loan waits, so that is left until every launch is enqueued.
                (Slot::Lent(loan), Some(done)) => loan.ends_with(done.clone()),
                (slot, _) => *slot = Slot::Vacant,
            }
        }
        Ok(done)
    }
}

impl Slot<'_> {
    /// The result that it holds, which is complete at `done`. Equal results ask more than once.
    fn share(&mut self, done: &Event) -> Option<Arc<Resident>> {
        let array = match std::mem::replace(self, Slot::Vacant) {
            Slot::Computed(buffer) => Arc::new(Resident { buffer, filled: done.clone() }),
            Slot::Resident(array) => array,
            _ => return None,
        };
        *self = Slot::Resident(array.clone());
        Some(array)
    }
}

#[cfg(test)]
mod tests {
    use arraze_compiler::{
        error::ErrorKind,
        graph::DType,
        plan::{Buffer, KernelText, Program},
        target::Rewriting,
    };

    use super::*;
    use crate::opencl::installed;

    fn open() -> Engine {
        let adapter = installed().adapters.first().expect("the tests need an OpenCL driver");
        Engine::new(adapter, Arc::default()).unwrap()
    }

    fn load(engine: &Engine, plan: Plan) -> Result<Executable> {
        let machine = engine.work.adapter().machine(DeviceKind::Cpu);
        Executable::new(
            engine,
            plan,
            &Settings { level: Rewriting::Stable, machine: &machine, varying: &Default::default() },
        )
    }

    /// Applies `x * literal + number` four times to three elements, each time into a new buffer.
    fn chain(literal: &str) -> Plan {
        let parameters = "kernel void advance(global const int *x, int number, global int *y";
        let head = format!("{parameters}) {{ size_t i = get_global_id(0); y[i] = x[i] * ");
        let kernel = KernelText {
            name: "advance".into(),
            heading: String::new(),
            code: format!("{head}{literal} + number; }}"),
            parameters_end: parameters.len(),
            literals: vec![(head.len()..head.len() + literal.len(), Scalar::new(literal.parse().unwrap_or(0_i32)))],
        };
        let buffer = |id| Buffer {
            ty: ArrayType::new(DType::I32, &[3]),
            origin: if id == 0 { Origin::Parameter(0) } else { Origin::Computed },
        };
        let launch = |id| Launch {
            kernel: 0,
            arguments: vec![Argument::Buffer(BufferId(id)), Argument::Number(1), Argument::Buffer(BufferId(id + 1))],
            groups: 3,
            group_size: 1,
            last_uses: vec![BufferId(id)],
        };
        Plan {
            program: Program { prelude: String::new(), kernels: vec![kernel] },
            buffers: (0..5).map(buffer).collect(),
            launches: (0..4).map(launch).collect(),
            results: vec![BufferId(4), BufferId(4)],
            peak_bytes: 0,
        }
    }

    #[test]
    fn a_chain_reuses_two_buffers_and_its_literal_becomes_an_argument() -> Result<()> {
        let engine = open();
        let x = engine.upload(Bytes::Borrowed(bytemuck::cast_slice(&[0, 1, 2])))?;
        let one_buffer = engine.counters.read().live_bytes;
        for k in 2..6 {
            let executable = load(&engine, chain(&k.to_string()))?;
            let mut inputs = [Input::Resident(x.clone()), Input::Number(Scalar::new(7))];
            let mut results = Vec::new();
            executable.run(&engine, &mut inputs, |_, array| results.extend(array))?;
            assert!(Arc::ptr_eq(&results[0], &results[1]));
            assert_eq!(engine.read::<i32>(&results[0], 3)?, [0, 1, 2].map(|x| (0..4).fold(x, |x, _| x * k + 7)));
        }
        let stats = engine.counters.read();
        assert_eq!((stats.builds, stats.launches, stats.peak_bytes), (2, 16, 3 * one_buffer));
        Ok(())
    }

    #[test]
    fn a_failed_build_is_an_error_with_the_log() {
        let engine = open();
        let error = load(&engine, chain("undeclared")).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::Device);
        assert!(error.to_string().contains("undeclared"), "{error}");
    }
}
