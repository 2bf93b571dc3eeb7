//! Makes a workload's inputs, times it, and checks its results.

mod checks;

use std::{ops::Range, time::Instant};

use arraze::{Signature, Traceable, prelude::*};
use example_support::Result;
use ndarray::ShapeBuilder;
use rayon::prelude::*;

/// How long the calls of one workload are repeated for, here and in peers.py.
pub const BUDGET_MS: f64 = 400.0;
/// The inputs that one generator draws, so that they do not depend on the number of threads.
const DRAWS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Runs once, for the check alone.
    Check,
    /// Prints how the workload was compiled, and runs it once.
    Explain,
    /// Prints the profile of a warm call.
    Profile,
    /// Runs once, with nothing done beforehand that would shorten a first call.
    First,
    /// Repeats the call for about so many milliseconds.
    Time(f64),
}

/// The least that any program must do for a result.
#[derive(Clone, Copy, Default)]
pub struct Work {
    /// The inputs read once, and the results written once.
    pub bytes: f64,
    /// The formula's operations on floats. A multiply-add is two, and an elementary function one.
    pub operations: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Figures {
    /// The median wall time of a call, if it was timed.
    pub ms: Option<f64>,
    /// The wall time of the first call, with its compilation.
    pub first_ms: f64,
    pub kernels: usize,
    pub launches: u64,
    pub peak_bytes: u64,
    /// The greatest error found, as a fraction of the greatest expected value; of exact results, the share that differ.
    pub error: f64,
    pub work: Option<Work>,
}

/// One run of one workload.
pub struct Harness {
    pub device: Device,
    target: Target,
    mode: Mode,
    /// Whether ndarray computes the results instead.
    is_peer: bool,
    rng: fastrand::Rng,
    /// The greatest error that passes, as a fraction of the greatest expected value.
    pub tolerance: f64,
    pub figures: Figures,
}

impl Harness {
    pub fn new(device: &Device, target: Option<Target>, mode: Mode) -> Harness {
        let (target, rng) = (target.unwrap_or_else(|| device.target()), fastrand::Rng::with_seed(1));
        let figures = Figures::default();
        Harness { device: device.clone(), target, mode, is_peer: false, rng, tolerance: 2e-5, figures }
    }

    /// One that times and checks ndarray with rayon, whose long sums are less accurate.
    pub fn for_ndarray(mode: Mode) -> Harness {
        Harness { is_peer: true, tolerance: 1e-3, ..Harness::new(&Device::host(), None, mode) }
    }

    /// Draws from `[low, high)`.
    pub fn between<S: ShapeBuilder>(&mut self, low: f32, high: f32, shape: S) -> Array<f32, S::Dim> {
        let mut array = Array::zeros(shape);
        let blocks = array.as_slice_memory_order_mut().expect("a new array has no gaps").par_chunks_mut(DRAWS);
        let generators: Vec<_> = (0..blocks.len()).map(|_| self.rng.fork()).collect();
        blocks.zip(generators).for_each(|(block, mut rng)| block.fill_with(|| rng.f32() * (high - low) + low));
        array
    }

    /// Draws from `[-1, 1)`.
    pub fn uniform<S: ShapeBuilder>(&mut self, shape: S) -> Array<f32, S::Dim> {
        self.between(-1.0, 1.0, shape)
    }

    /// Draws integers from a range.
    pub fn integers(&mut self, range: Range<i32>, len: usize) -> Array1<i32> {
        Array1::from_shape_simple_fn(len, || self.rng.i32(range.clone()))
    }

    /// States the workload's [`Work`], with its traffic in elements of four bytes.
    pub fn needs(&mut self, elements: usize, operations: usize) {
        self.figures.work = Some(Work { bytes: 4.0 * elements as f64, operations: operations as f64 });
    }

    /// As `run`, for a program that has a twin in ndarray.
    pub fn contest<S: Signature<Params: Tree>, R: Arg<S::Output>>(
        &mut self,
        program: impl Traceable<S> + Send + Sync + 'static,
        inputs: impl Arg<S::Params>,
        twin: impl Fn() -> R,
    ) -> Result<OnDevice<S::Output>>
    where
        OnDevice<S::Params>: Arg<S::Params>,
    {
        if !self.is_peer {
            return self.run(program, inputs);
        }
        let result = self.measure(|| Ok(twin()))?;
        Ok(self.device.upload(result)?)
    }

    /// Measures one call of `program`, with its inputs already on the device, and returns its result.
    pub fn run<S: Signature<Params: Tree>>(
        &mut self,
        program: impl Traceable<S> + Send + Sync + 'static,
        inputs: impl Arg<S::Params>,
    ) -> Result<OnDevice<S::Output>>
    where
        OnDevice<S::Params>: Arg<S::Params>,
    {
        let inputs = self.device.upload(inputs)?;
        let program = self.compile(program, &inputs)?;
        self.measure(|| program.call(&inputs))
    }

    /// Compiles `program` for such inputs, and counts its kernels.
    pub fn compile<S: Signature>(
        &mut self,
        program: impl Traceable<S> + Send + Sync + 'static,
        inputs: impl Arg<S::Params>,
    ) -> Result<Jit<S>> {
        let program = self.device.jit(program).with_target(self.target.clone());
        if self.mode != Mode::First {
            let explanation = program.explain(inputs)?;
            self.figures.kernels += explanation.kernels().len();
            if self.mode == Mode::Explain {
                println!("{explanation}");
            }
        }
        Ok(program)
    }

    /// Times `work` as peers.py does, counts its launches, and returns its result.
    pub fn measure<R>(&mut self, work: impl Fn() -> arraze::Result<R>) -> Result<R> {
        let finished = || -> Result<R> { Ok(work().and_then(|result| self.device.wait().map(|()| result))?) };
        self.device.wait()?;
        self.device.reset_stats();
        let start = Instant::now();
        let mut result = finished()?;
        self.figures.first_ms = ms_since(start);
        let stats = self.device.stats();
        (self.figures.launches, self.figures.peak_bytes) = (stats.launches, stats.peak_bytes);
        if let Mode::Time(budget_ms) = self.mode {
            drop(result);
            self.figures.ms = Some(median_ms(budget_ms, finished)?);
            // What is checked comes from reused buffers, as what was timed did.
            result = finished()?;
        }
        if self.mode == Mode::Profile {
            finished()?;
            println!("{}", self.device.profile(&work)?.1);
        }
        Ok(result)
    }
}

pub fn ms_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

/// The middle of some values.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// The median wall time of as many runs of `work` as fit the budget, from 3 to 200, after one that does not count.
pub fn median_ms<R>(budget_ms: f64, work: impl Fn() -> Result<R>) -> Result<f64> {
    let once = || {
        let start = Instant::now();
        work().map(|_result| ms_since(start))
    };
    let repeats = ((budget_ms / once()?) as usize).clamp(3, 200);
    Ok(median((0..repeats).map(|_| once()).collect::<Result<_>>()?))
}
