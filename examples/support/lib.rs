//! What the examples share: their common options, the user's data, progress bars, plots and pictures.

pub mod picture;
pub mod plot;
mod table;

use std::process::ExitCode;

use arraze::prelude::*;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use table::{Sheet, Table, is_npy};

/// The README's program is an example too, and runs as a doctest.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

/// So do the guide's.
#[cfg(doctest)]
#[doc = include_str!("../../docs/guide.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/irregular.md")]
struct Irregular;

#[cfg(doctest)]
#[doc = include_str!("../../docs/combinators.md")]
struct Combinators;

/// And the program in the page on gradients.
#[cfg(doctest)]
#[doc = include_str!("../../docs/gradients.md")]
struct Gradients;

/// And that on indexing.
#[cfg(doctest)]
#[doc = include_str!("../../docs/indexing.md")]
struct Indexing;

/// And that on kernels.
#[cfg(doctest)]
#[doc = include_str!("../../docs/kernels.md")]
struct Kernels;

/// And that on recursion.
#[cfg(doctest)]
#[doc = include_str!("../../docs/recursion.md")]
struct Recursion;

/// And that on loops.
#[cfg(doctest)]
#[doc = include_str!("../../docs/loops.md")]
struct Loops;

/// And that on stencils.
#[cfg(doctest)]
#[doc = include_str!("../../docs/stencils.md")]
struct Stencils;

/// And that on profiling.
#[cfg(doctest)]
#[doc = include_str!("../../docs/profiling.md")]
struct Profiling;

/// And that on memory.
#[cfg(doctest)]
#[doc = include_str!("../../docs/memory.md")]
struct Memory;

#[cfg(doctest)]
#[doc = include_str!("../../docs/streaming.md")]
struct Streaming;

#[cfg(doctest)]
#[doc = include_str!("../../docs/clusters.md")]
struct Clusters;

#[cfg(doctest)]
#[doc = include_str!("../../docs/groups.md")]
struct Groups;

/// And that on linear algebra.
#[cfg(doctest)]
#[doc = include_str!("../../docs/linear-algebra.md")]
struct LinearAlgebra;

/// And that on convolution.
#[cfg(doctest)]
#[doc = include_str!("../../docs/convolution.md")]
struct Convolution;

/// And that on files.
#[cfg(all(doctest, feature = "archives"))]
#[doc = include_str!("../../docs/files.md")]
struct Files;

/// And that on tuning.
#[cfg(doctest)]
#[doc = include_str!("../../docs/tuning.md")]
struct Tuning;

/// A failure is a message for the user.
pub type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// The option that every example has.
#[derive(clap::Args)]
pub struct DeviceOption {
    /// Where to run: auto, cpu, gpu, gpu:1 or host [default: $ARRAZE_DEVICE, or else auto]
    #[arg(long)]
    device: Option<String>,
}

impl DeviceOption {
    /// Opens the device, and says which it is.
    pub fn open(&self) -> Result<Device> {
        let device = self.device.as_deref().map_or_else(Device::auto, Device::open)?;
        println!("device   {device}");
        Ok(device)
    }
}

/// The floats to compute with.
#[derive(Clone, Copy, clap::ValueEnum)]
#[allow(missing_docs, reason = "each is the Rust type of that name")]
pub enum Precision {
    F32,
    F64,
}

/// `f32` or `f64`. The examples keep their data in `f64`, and round it on its way to the device.
pub trait Precise: Float + Into<f64> {
    /// The distance from 1 to the next number.
    const EPSILON: f64;
}

impl Precise for f32 {
    const EPSILON: f64 = f32::EPSILON as f64;
}

impl Precise for f64 {
    const EPSILON: f64 = f64::EPSILON;
}

/// A bar on the terminal that disappears when it is dropped. Elsewhere it draws nothing.
pub fn progress_bar(label: &str, steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:8} {bar:30} {pos}/{len} {msg}").expect("the template is valid");
    ProgressBar::new(steps as u64).with_style(style).with_prefix(label.to_owned()).with_finish(ProgressFinish::AndClear)
}

/// A draw from the standard normal distribution, by the Box-Muller transform.
pub fn normal(rng: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos()
}

/// Parses an option that must be a finite number above 0.
pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&value: &f64| value > 0.0 && value.is_finite()).ok_or("it must be a number above 0")
}

/// Ends `main`, printing an error as a message and not as a Rust value.
pub fn exit(outcome: Result) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", error.to_string().trim_start_matches("error: "));
            ExitCode::FAILURE
        }
    }
}
