//! A [`Plan`] that is ready to run.

use std::{mem, sync::Arc};

use arraze_compiler::{
    error::Result,
    graph::{ArrayType, HostArray, Scalar, UserKernel},
    plan::{self, Action, BufferId, Origin, Plan, Procedure},
    target::Processor,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    Engine, Resident, Settings,
    buffer::Buffer,
    call::{Call, Value},
    pool::size_class,
    programs::Built,
    status::{Faults, Status},
    stream::Cut,
    tuning::Stopwatch,
    user_kernel,
};
use crate::{
    DeviceKind,
    layout::{Bytes, SMALL_BYTES},
    opencl::Program,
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
    Resident(Resident),
    /// An array on the host.
    Host(Bytes<'a>),
}

impl Input<'_> {
    /// The same, for one of several runs.
    pub fn lend(&self) -> Input<'_> {
        match self {
            Input::Nothing => Input::Nothing,
            Input::Number(value) => Input::Number(*value),
            Input::Resident(array) => Input::Resident(array.clone()),
            Input::Host(bytes) => Input::Host(Bytes::Borrowed(bytes.as_slice())),
        }
    }

    fn resident(&self) -> Option<&Resident> {
        if let Input::Resident(array) = self { Some(array) } else { None }
    }
}

/// A plan with its program and its constants, on one engine.
pub struct Executable {
    main: Procedure,
    /// The arguments that `main` takes as arrays, in ascending order. Other arrays need not reach the device.
    arrays_read: Vec<usize>,
    /// No command of `main` needs more of the budget than this.
    most_bytes: usize,
    built: Option<Built>,
    constants: FxHashMap<HostArray, Arc<Buffer>>,
    pub(super) user_programs: FxHashMap<UserKernel, Arc<Program>>,
    faults: Option<Faults>,
    /// Whether kernels read arguments in the host's memory. Only a CPU's schedules allow for any alignment.
    pub(super) reads_in_place: bool,
    /// Whether its launches can run in pieces.
    is_streamed: bool,
    /// Only a tuner's candidate has one.
    pub(super) stopwatch: Option<Stopwatch>,
}

impl Executable {
    /// Builds or finds the program of `plan`, and uploads its constants.
    pub fn new(engine: &Engine, plan: Plan, settings: &Settings) -> Result<Executable> {
        let adapter = engine.work.adapter();
        let build = || engine.programs.get(&plan, settings, adapter, &engine.counters);
        let built = (!plan.program.kernels.is_empty()).then(build).transpose()?;
        let mut user_programs = FxHashMap::default();
        for action in plan.actions() {
            if let Action::UserKernel(step) = action {
                user_programs.insert(step.launch.kernel.clone(), user_kernel::load(engine, step)?);
            }
        }
        let mut constants = FxHashMap::default();
        for buffer in plan.procedures().into_iter().flat_map(|procedure| &procedure.buffers) {
            if let Origin::Constant(array) = &buffer.origin
                && !buffer.ty.is_empty()
                && !constants.contains_key(array)
            {
                constants.insert(array.clone(), engine.upload(Bytes::from(array.clone()))?.buffer);
            }
        }
        let arrays = plan.main.buffers.iter().filter(|buffer| !buffer.ty.is_empty());
        let mut arrays_read: Vec<_> = arrays
            .filter_map(|buffer| if let Origin::Parameter(number) = buffer.origin { Some(number) } else { None })
            .collect();
        arrays_read.sort_unstable();
        let charge = |id: &BufferId| size_class(plan.main.buffers[id.0].ty.bytes());
        let most_bytes =
            commands(&plan.main).map(|action| action.buffers().iter().map(charge).fold(0, usize::saturating_add)).max();
        let faults = plan.faults.reports();
        let is_streamed = plan.actions().any(|action| action.footprint().is_some());
        Ok(Executable {
            faults: (!faults.is_empty()).then(|| engine.ledger.register(faults)),
            is_streamed,
            main: plan.main,
            arrays_read,
            most_bytes: most_bytes.unwrap_or(0),
            built,
            constants,
            user_programs,
            stopwatch: None,
            reads_in_place: settings.machine.processor == Processor::Cpu && adapter.kinds.contains(&DeviceKind::Cpu),
        })
    }

    /// An error if the arrays of some kernel can never be on the device together, even in pieces. It looks into no loop.
    pub fn check_room(&self, engine: &Engine, inputs: &[Input]) -> Result<()> {
        if self.most_bytes <= engine.budget() {
            return Ok(());
        }
        let bytes = |id: &BufferId| match &self.main.buffers[id.0] {
            plan::Buffer { origin: Origin::Parameter(number), .. } => match &inputs[*number] {
                Input::Resident(array) => Some(array.bytes()),
                Input::Host(bytes) if !self.reads_in_place => Some(bytes.as_slice().len()),
                _ => None,
            },
            buffer => Some(buffer.ty.bytes()),
        };
        // One array may be passed twice.
        let identity = |id: &BufferId| match self.main.buffers[id.0].origin {
            Origin::Parameter(number) => inputs[number].resident().map(|array| Arc::as_ptr(&array.buffer)).ok_or(*id),
            _ => Err(*id),
        };
        commands(&self.main).try_for_each(|action| {
            let mut ids = action.buffers();
            ids.sort_by_key(identity);
            ids.dedup_by_key(|id| identity(id));
            let whole = engine.check_budget(ids.iter().filter_map(bytes).map(|bytes| (bytes, engine.charge(bytes))));
            match (action, action.footprint()) {
                (Action::UserKernel(step), _) => whole.map_err(|error| error.or_at(step.site)),
                (_, Some((groups, footprint))) if whole.is_err() => {
                    let size = |id: &BufferId| bytes(id).unwrap_or(self.main.buffers[id.0].ty.bytes());
                    let sizes: Vec<_> = footprint.arrays.iter().map(|array| size(&array.buffer)).collect();
                    Cut::new(engine, footprint, groups, &sizes, self.reads_in_place).map(drop)
                }
                _ => whole,
            }
        })
    }

    /// Enqueues the steps, and gives each result's type and, unless it is empty, its buffer to `take_result`.
    ///
    /// It returns once the device is done with the borrowed inputs. It takes none before [`Executable::check_room`].
    pub fn run(
        &self,
        engine: &Engine,
        inputs: &mut [Input],
        mut take_result: impl FnMut(&ArrayType, Option<Resident>),
    ) -> Result<()> {
        let types = self.main.results.iter().map(|id| &self.main.buffers[id.0].ty);
        if self.main.steps.is_empty() {
            types.for_each(|ty| take_result(ty, None));
            return Ok(());
        }
        self.check_room(engine, inputs)?;
        engine.retire();
        let mut call = Call::new(engine, self, Status::of_call(engine, &doubts(inputs), self.faults.as_ref())?);
        let least_lent = SMALL_BYTES.min(engine.budget() / 64);
        let arguments = inputs.iter_mut().enumerate().map(|(number, input)| match mem::take(input) {
            Input::Host(_) if self.arrays_read.binary_search(&number).is_err() => Ok(Value::Vacant),
            Input::Host(bytes) if self.is_streamed && bytes.as_slice().len() >= least_lent => Ok(call.borrow(bytes)),
            input => call.stage(input),
        });
        let arguments = arguments.collect::<Result<_>>()?;
        let results = call.run(&self.main, arguments, 0, true)?;
        let filled = call.submit()?;
        for (ty, result) in types.zip(results) {
            let buffer = if let Value::Pooled(buffer) = result { Some(buffer) } else { None };
            take_result(
                ty,
                buffer.map(|buffer| Resident { buffer, filled: Some(filled.clone()), status: call.status.clone() }),
            );
        }
        Ok(())
    }

    pub(super) fn built(&self) -> &Built {
        self.built.as_ref().expect("a plan with a launch has a kernel")
    }

    pub(super) fn constant(&self, array: &HostArray) -> Value {
        self.constants.get(array).cloned().map_or(Value::Vacant, Value::Pooled)
    }
}

/// The steps that are one command each.
pub(super) fn commands(procedure: &Procedure) -> impl Iterator<Item = &Action> {
    procedure.steps.iter().map(|step| &step.action).filter(|action| action.procedures().is_empty())
}

/// The statuses, each once, of the inputs that a fault may have spoiled.
fn doubts(inputs: &[Input]) -> SmallVec<[Arc<Status>; 2]> {
    let mut doubts = SmallVec::<[Arc<Status>; 2]>::new();
    for input in inputs {
        if let Input::Resident(Resident { status: Some(status), .. }) = input
            && !status.is_clean()
            && !doubts.iter().any(|known| Arc::ptr_eq(known, status))
        {
            doubts.push(status.clone());
        }
    }
    doubts
}

#[cfg(test)]
mod tests {
    use arraze_compiler::{
        error::ErrorKind,
        graph::DType,
        plan::{Argument, Buffer, KernelText, Launch, Program, Step},
        target::Rewriting,
    };

    use super::*;
    use crate::opencl::installed;

    fn open() -> Engine {
        let adapter = installed().adapters.first().expect("the tests need an OpenCL driver");
        Engine::new(adapter, Arc::default(), adapter.memory_bytes).unwrap()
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
            footprint: None,
            tunable: None,
        };
        let steps =
            (0..4).map(|id| Step { action: Action::Launch(launch(id)), last_uses: vec![BufferId(id)] }).collect();
        Plan {
            program: Program { prelude: String::new(), kernels: vec![kernel] },
            main: Procedure { buffers: (0..5).map(buffer).collect(), steps, results: vec![BufferId(4), BufferId(4)] },
            ..Plan::default()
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
            assert!(Arc::ptr_eq(&results[0].buffer, &results[1].buffer));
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
