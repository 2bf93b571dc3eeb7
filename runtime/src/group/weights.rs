//! How fast a member is, in proportion to others.

use std::time::{Duration, Instant};

use arraze_compiler::{
    error::Result,
    target::{Machine, Processor},
    trace::{Expr0, Expr1},
};
use ndarray::Array1;

use crate::{Device, DeviceKind};

/// The 32-bit lanes of a GPU's compute unit, which OpenCL does not tell.
const GPU_LANES: usize = 64;
/// The clock of a device that states none, in MHz.
const GUESSED_CLOCK: u32 = 2000;
/// How many of its clock's cycles the interpreter takes for one operation.
const INTERPRETER_CYCLES: f64 = 16.0;
/// A trial's array grows until a call takes this long, and so is not all latency.
const LONG_ENOUGH: Duration = Duration::from_millis(5);
const MOST_TRIAL_ELEMENTS: usize = 1 << 26;

/// Millions of operations a second, by what the driver states.
pub fn stated(device: &Device) -> f64 {
    let Machine { processor, compute_units, vector_lanes, .. } = device.target().into();
    let clock = device.engine().and_then(|engine| engine.adapter().clock_mhz()).unwrap_or(GUESSED_CLOCK);
    match (device.kind(), processor) {
        (DeviceKind::Host, _) => f64::from(clock) / INTERPRETER_CYCLES,
        (_, Processor::Cpu) => f64::from(clock) * (compute_units * vector_lanes) as f64,
        (_, Processor::Gpu) => f64::from(clock) * (compute_units * GPU_LANES) as f64,
    }
}

/// Elements a second of a function that has some arithmetic for each element that it moves.
pub fn measured(device: &Device) -> Result<f64> {
    let trial = device.jit(|x: Expr1<f32>, k: Expr0<f32>| (0..8).fold(x, |y, _| y * x + k).exp());
    let most =
        usize::try_from(device.memory_budget() / 32).map_or(MOST_TRIAL_ELEMENTS, |len| len.min(MOST_TRIAL_ELEMENTS));
    let mut len = 1 << 14;
    loop {
        let x = device.upload(Array1::from_elem(len, 0.5_f32))?;
        let mut best = Duration::MAX;
        for _ in 0..3 {
            let start = Instant::now();
            trial.call((&x, 0.25))?.wait()?;
            best = best.min(start.elapsed());
        }
        if best >= LONG_ENOUGH || 4 * len > most {
            return Ok(len as f64 / best.as_secs_f64().max(1e-9));
        }
        len *= 4;
    }
}
