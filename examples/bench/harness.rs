//! Makes a workload's inputs, times it, and checks its results.

use std::{ops::Range, time::Instant};

use arraze::{Signature, Traceable, prelude::*};
use example_support::Result;
use ndarray::ShapeBuilder;

/// How much of a large result is compared with its reference. All of it must be finite.
const SAMPLED_ELEMENTS: usize = 1 << 18;
const SAMPLED_ROWS: usize = 64;
const BAND_ROWS: usize = 160;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Runs once, for the check alone.
    Check,
    /// Prints how the workload was compiled, and runs it once.
    Explain,
    Time,
}

#[derive(Clone, Copy, Default)]
pub struct Figures {
    /// The median wall time of a call, if it was timed.
    pub ms: Option<f64>,
    pub kernels: usize,
    pub launches: u64,
    /// The greatest error found, as a fraction of the greatest expected value; of exact results, the share that differ.
    pub error: f64,
}

/// One run of one workload.
pub struct Harness {
    pub device: Device,
    target: Target,
    mode: Mode,
    rng: fastrand::Rng,
    /// The greatest error that passes, as a fraction of the greatest expected value.
    pub tolerance: f64,
    pub figures: Figures,
}

impl Harness {
    pub fn new(device: &Device, target: Option<Target>, mode: Mode) -> Harness {
        let (target, rng) = (target.unwrap_or_else(|| device.target()), fastrand::Rng::with_seed(1));
        Harness { device: device.clone(), target, mode, rng, tolerance: 2e-5, figures: Figures::default() }
    }

    /// Draws from `[low, high)`.
    pub fn between<S: ShapeBuilder>(&mut self, low: f32, high: f32, shape: S) -> Array<f32, S::Dim> {
        Array::from_shape_simple_fn(shape, || self.rng.f32() * (high - low) + low)
    }

    /// Draws from `[-1, 1)`.
    pub fn uniform<S: ShapeBuilder>(&mut self, shape: S) -> Array<f32, S::Dim> {
        self.between(-1.0, 1.0, shape)
    }

    /// Draws integers from a range.
    pub fn integers(&mut self, range: Range<i32>, len: usize) -> Array1<i32> {
        Array1::from_shape_simple_fn(len, || self.rng.i32(range.clone()))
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
        let explanation = program.explain(inputs)?;
        self.figures.kernels += explanation.kernels().len();
        if self.mode == Mode::Explain {
            println!("{explanation}");
        }
        Ok(program)
    }

    /// Times `work` as peers.py does, counts its launches, and returns its result.
    pub fn measure<R>(&mut self, work: impl Fn() -> arraze::Result<R>) -> Result<R> {
        if self.mode == Mode::Time {
            let once = || -> Result<f64> {
                let start = Instant::now();
                let _result = work()?;
                self.device.wait()?;
                Ok(start.elapsed().as_secs_f64() * 1e3)
            };
            once()?; // Builds the kernels.
            let repeats = ((400.0 / once()?) as usize).clamp(3, 200);
            let mut times = (0..repeats).map(|_| once()).collect::<Result<Vec<f64>>>()?;
            times.sort_by(f64::total_cmp);
            self.figures.ms = Some(times[(repeats - 1) / 2].midpoint(times[repeats / 2]));
        }
        self.device.reset_stats();
        let result = work()?;
        self.figures.launches = self.device.stats().launches;
        Ok(result)
    }

    /// Demands the very elements of `expected`, in all but the fraction `spare` of the places.
    pub fn check_equal<T: Element, D: Dimension>(
        &mut self,
        result: &DeviceArray<T, D>,
        expected: Array<T, D>,
        spare: f64,
    ) -> Result {
        let result = fetch_shaped(result, expected.shape())?;
        let differing = result.iter().zip(&expected).filter(|(found, expected)| found != expected).count();
        self.figures.error = differing as f64 / expected.len() as f64;
        if self.figures.error > spare {
            return Err(format!("wrong result: {differing} of {} elements differ", expected.len()).into());
        }
        Ok(())
    }

    /// Compares a matrix's first, last and one random band of rows with `expected(rows)`.
    pub fn check_bands(
        &mut self,
        result: &DeviceArray<f32, Ix2>,
        shape: [usize; 2],
        expected: impl Fn(Range<usize>) -> Array2<f64>,
    ) -> Result {
        let (result, height) = (fetch(result, &shape)?, BAND_ROWS.min(shape[0]));
        let last = shape[0] - height;
        let bands = [0, self.rng.usize(..=last), last].map(|start| start..start + height);
        self.compare(
            bands
                .into_iter()
                .flat_map(|rows| result.slice(s![rows.clone(), ..]).into_iter().copied().zip(expected(rows))),
        )
    }

    /// Compares a whole result with its reference.
    pub fn check<D: Dimension>(&mut self, result: &DeviceArray<f32, D>, expected: Array<f64, D>) -> Result {
        self.compare(fetch(result, expected.shape())?.into_iter().zip(expected))
    }

    /// Compares a sample of a vector of `len` elements with `expected(index)`.
    pub fn check_elements(
        &mut self,
        result: &DeviceArray<f32, Ix1>,
        len: usize,
        expected: impl Fn(usize) -> f64,
    ) -> Result {
        let result = fetch(result, &[len])?;
        let sample = self.sample(len, SAMPLED_ELEMENTS);
        self.compare(sample.into_iter().map(|index| (result[index], expected(index))))
    }

    /// Compares a sample of the rows of a matrix with `expected(row)`.
    pub fn check_rows(
        &mut self,
        result: &DeviceArray<f32, Ix2>,
        shape: [usize; 2],
        expected: impl Fn(usize) -> Array1<f64>,
    ) -> Result {
        let result = fetch(result, &shape)?;
        let sample = self.sample(shape[0], SAMPLED_ROWS);
        self.compare(sample.into_iter().flat_map(|row| result.row(row).into_iter().copied().zip(expected(row))))
    }

    /// Every index if there are few, and otherwise both ends and random ones, which no tile size can line up with.
    fn sample(&mut self, len: usize, most: usize) -> Vec<usize> {
        if len <= most {
            return (0..len).collect();
        }
        (2..most).map(|_| self.rng.usize(..len)).chain([0, len - 1]).collect()
    }

    fn compare(&mut self, pairs: impl Iterator<Item = (f32, f64)>) -> Result {
        let (mut worst, mut scale) = (0.0_f64, f64::MIN_POSITIVE);
        for (found, expected) in pairs {
            if !expected.is_finite() {
                return Err(format!("the reference holds {expected}").into());
            }
            worst = worst.max((f64::from(found) - expected).abs());
            scale = scale.max(expected.abs());
        }
        if worst > self.tolerance * scale {
            return Err(format!("wrong result: off by {worst:.3e} among values of up to {scale:.3e}").into());
        }
        self.figures.error = self.figures.error.max(worst / scale);
        Ok(())
    }
}

/// A result on the host, if it has this shape.
fn fetch_shaped<T: Element, D: Dimension>(result: &DeviceArray<T, D>, shape: &[usize]) -> Result<Array<T, D>> {
    let result = result.to_ndarray()?;
    if result.shape() != shape {
        return Err(format!("wrong result: its shape is {:?}, not {shape:?}", result.shape()).into());
    }
    Ok(result)
}

/// As [`fetch_shaped`], if it is also finite throughout.
fn fetch<D: Dimension>(result: &DeviceArray<f32, D>, shape: &[usize]) -> Result<Array<f32, D>> {
    let result = fetch_shaped(result, shape)?;
    match result.iter().enumerate().find(|(_, value)| !value.is_finite()) {
        Some((index, value)) => Err(format!("wrong result: element {index} is {value}").into()),
        None => Ok(result),
    }
}
