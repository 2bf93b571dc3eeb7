//! Compiles and runs random programs, several as one function so that they share a build.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

use arraze::{KernelInfo, Result, prelude::*};
use arraze_compiler::{
    graph::{DType, HostArray},
    target::{Machine, Processor},
};
use fastrand::Rng;
use ndarray::Slice;

use super::{
    array::{pack, unpack},
    oracle::Oracle,
    program::{Program, Spelling},
};
use crate::agreement::{Bundle, Bundled, LEVELS};

type Function = Jit<fn(Bundle) -> Bundle>;

/// The time that PoCL takes to build a kernel doubles with each reduction that a group joins after another.
const MAX_POCL_BARRIERS: usize = 14;

/// One way to compile and run a program.
pub struct Way {
    pub device: Device,
    pub machine: Machine,
    pub level: Rewriting,
    /// If not, the program is only compiled, as far as the text of its kernels.
    pub runs: bool,
}

#[derive(Debug)]
pub enum Failure {
    Wrong(String),
    Refused(String),
    Panicked(String),
}

impl Way {
    /// A level, and a machine of one of these kinds. Some give small arrays the schedules of large ones.
    pub fn seeded(device: &Device, processors: &[Processor], seed: u64) -> Way {
        let mut random = Rng::with_seed(!seed);
        let mut choose = |options: &[usize]| options[random.usize(..options.len())];
        let machine = match processors[choose(&[0, 1]) % processors.len()] {
            Processor::Cpu => Machine {
                compute_units: choose(&[1, 2, 8, 64]),
                vector_lanes: choose(&[4, 8, 8, 16]),
                ..Target::cpu().into()
            },
            Processor::Gpu => Machine {
                compute_units: choose(&[1, 4, 64, 132]),
                max_group_size: choose(&[64, 256, 256]),
                ..Target::gpu().into()
            },
        };
        let (level, long_points) = (LEVELS[choose(&[0, 1, 1, 2])], choose(&[machine.long_points, 64]));
        Way { device: device.clone(), machine: Machine { long_points, ..machine }, level, runs: true }
    }

    /// What is wrong with each program, when they run as one function. An error or a panic counts against all.
    pub fn failures(&self, programs: &[Program]) -> Result<Vec<Option<Failure>>, Failure> {
        let judge = || -> Result<_> {
            let Some(mut results) = self.run(programs)? else { return Ok(Vec::new()) };
            let mut failures = Vec::new();
            for program in programs {
                let mut dtypes: Vec<DType> = program.result_types().collect();
                dtypes.sort();
                let take = |dtype| typed!(Any, dtype => HostArray::new(T::held(&mut results).remove(0)));
                let oracle = Oracle::new(program, self.level == Rewriting::Exact)?;
                failures.push(oracle.mistake(&Vec::from_iter(dtypes.into_iter().map(take))).map(Failure::Wrong));
            }
            Ok(failures)
        };
        let judged = catch_unwind(AssertUnwindSafe(judge)).map_err(|payload| {
            let literal = payload.downcast_ref::<&str>().map(|text| text.to_string());
            Failure::Panicked(literal.or_else(|| payload.downcast_ref().cloned()).unwrap_or_default())
        })?;
        judged.map_err(|error| Failure::Refused(error.to_string()))
    }

    /// What is wrong with a program when it runs alone.
    pub fn failure(&self, program: &Program) -> Option<Failure> {
        self.failures(std::slice::from_ref(program)).map_or_else(Some, |mut failures| failures.pop().flatten())
    }

    /// The graphs and kernels of a program.
    pub fn explain(&self, program: &Program) -> Result<String> {
        let (function, arguments) = self.function(std::slice::from_ref(program));
        Ok(function.explain(&arguments)?.to_string())
    }

    fn run(&self, programs: &[Program]) -> Result<Option<OnHost<Bundle>>> {
        let (function, arguments) = self.function(programs);
        if !self.runs {
            return function.explain(&arguments).map(|_| None);
        }
        if self.is_gpu_schedule_on_pocl() {
            let barriers = |kernel: &KernelInfo| kernel.source().matches("barrier(").count();
            if function.explain(&arguments)?.kernels().iter().any(|kernel| barriers(kernel) > MAX_POCL_BARRIERS) {
                eprintln!("scheduled for a CPU instead, since PoCL cannot build so many barriers");
                return Way { device: self.device.clone(), machine: Target::cpu().into(), ..*self }.run(programs);
            }
        }
        download::<Bundle>(function.call(&arguments)?).wait().map(Some)
    }

    fn is_gpu_schedule_on_pocl(&self) -> bool {
        let is_pocl = self.device.kind() == DeviceKind::Cpu && !self.device.name().contains("Oclgrind");
        is_pocl && self.machine.processor == Processor::Gpu
    }

    fn function(&self, programs: &[Program]) -> (Function, OnHost<Bundle>) {
        let mut arguments = OnHost::<Bundle>::default();
        for program in programs {
            for (line, array) in program.inputs() {
                let random = &mut Rng::with_seed(program.seed * 1000 + line as u64);
                typed!(Any, array.dtype() => T::held(&mut arguments).push(relaid(array.get(), random)));
            }
        }
        let (programs, is_interpreted) = (programs.to_vec(), self.device.members()[0].kind() == DeviceKind::Host);
        let spelling = if is_interpreted { Spelling::Interpretable } else { Spelling::Written };
        let function = self.device.jit(move |parameters: Bundle| {
            let dtypes = programs.iter().flat_map(Program::inputs).map(|(_, array)| array.dtype());
            let mut parameters = unpack(parameters, &Vec::from_iter(dtypes)).into_iter();
            let results = programs.iter().map(|program| program.trace(spelling, &mut |_| parameters.next().unwrap()));
            pack(&results.collect::<Vec<_>>().concat())
        });
        (function.with_target(self.machine.clone().into()).with_rewriting(self.level), arguments)
    }
}

/// The same elements, now and then in columns, backwards, or with gaps.
fn relaid<T: Element>(array: &ArrayD<T>, random: &mut Rng) -> ArrayD<T> {
    let Some(axis) = random.choice(0..array.ndim()).map(Axis) else { return array.clone() };
    let mut shape = array.shape().to_vec();
    let (step, in_columns) = match random.u8(..10) {
        0 => (1, true),
        1 => (-1, random.bool()),
        2 => (2, false),
        _ => return array.clone(),
    };
    shape[axis.0] *= isize::unsigned_abs(step);
    let mut relaid = ArrayD::default(IxDyn(&shape).set_f(in_columns));
    relaid.slice_axis_inplace(axis, Slice::new(0, None, step));
    relaid.assign(array);
    relaid
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} in shares of {:?}, {:?}, {:?}",
            self.device.name(),
            self.device.weights(),
            self.level,
            self.machine
        )
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Failure::Wrong(text) => write!(f, "wrong: {text}"),
            Failure::Refused(text) => write!(f, "refused: {text}"),
            Failure::Panicked(text) => write!(f, "panicked: {text}"),
        }
    }
}
