//! The gradient of a logistic loss over a file that is many times the device's memory budget.

use std::{path::PathBuf, process::ExitCode, time::Instant};

use arraze::{io, prelude::*};
use clap::Parser;
use example_support::{DeviceOption, Result, exit, progress_bar};

const MIB: u64 = 1 << 20;
const STEPS_OF_THE_BAR: usize = 100;

/// Streams a matrix from a .npy file, whose first column is a label from 0 to 1, and whose others are features.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    device: DeviceOption,
    /// A matrix of f32 [default: made-up data of ten times the budget, in a temporary file]
    file: Option<PathBuf>,
    /// The most that the device may hold
    #[arg(long, value_name = "MIB", default_value = "32", value_parser = clap::value_parser!(u32).range(1..))]
    budget: u32,
    /// Compute the gradient with no budget too, and compare the bits
    #[arg(long)]
    compare: bool,
}

/// Nothing here knows that the table does not fit.
fn gradient(weights: Expr1<f32>, table: Expr2<f32>) -> Expr1<f32> {
    let (y, x) = (table.index_axis(Axis(1), 0), table.slice(s![.., 1..]));
    grad(weights, |weights| {
        let p = x.dot(weights).sigmoid();
        -(y * p.ln() + (1.0 - y) * (1.0 - p).ln()).mean()
    })
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    let (device, budget) = (options.device.open()?, u64::from(options.budget) * MIB);
    let made_up = options.file.is_none().then(|| made_up(10 * budget)).transpose()?;
    let path = options.file.as_deref().or(made_up.as_deref()).ok_or("there is no file")?;
    // SAFETY: as with any program that maps a file, whoever names it leaves it alone meanwhile.
    let table = unsafe { io::map_npy::<f32, Ix2>(path)? };
    let (bytes, features) = (size_of::<f32>() * table.view().len(), table.view().ncols().saturating_sub(1));
    let (gradient, weights) = (device.jit(gradient), Array1::from_elem(features, 0.01));

    device.set_memory_budget(budget)?;
    let bar = progress_bar("pieces", STEPS_OF_THE_BAR);
    let shown = bar.clone();
    device.on_progress(move |progress| shown.set_position((progress.fraction() * STEPS_OF_THE_BAR as f64) as u64));
    // The first call builds the kernels, and brings the file into the system's cache.
    gradient.call((&weights, &table))?.wait()?;
    device.reset_stats();
    let start = Instant::now();
    let streamed = gradient.call((&weights, &table))?.to_ndarray()?;
    let (time, stats) = (start.elapsed(), device.stats());
    bar.finish_and_clear();
    println!("gradient of {features} weights, with the norm {:.6}", streamed.dot(&streamed).sqrt());
    println!(
        "file     {} MiB in {time:.1?}, or {:.1} GB/s",
        bytes as u64 / MIB,
        bytes as f64 / time.as_secs_f64() / 1e9
    );
    let [peak, moved] = [stats.peak_bytes, stats.uploaded_bytes].map(|bytes| bytes / MIB);
    println!("memory   at most {peak} MiB on the device; {moved} MiB given to it, in {} launches", stats.launches);

    if options.compare {
        device.set_memory_budget(u64::MAX)?;
        if gradient.call((&weights, &table))?.to_ndarray()?.mapv(f32::to_bits) != streamed.mapv(f32::to_bits) {
            return Err("the budget has changed the result".into());
        }
        println!("bits     the same as with no budget");
    }
    Ok(())
}

/// A file of so many bytes, which is deleted with its path.
fn made_up(bytes: u64) -> Result<tempfile::TempPath> {
    const COLUMNS: usize = 256;
    let (path, mut rng) = (tempfile::NamedTempFile::new()?.into_temp_path(), fastrand::Rng::with_seed(1));
    let rows = usize::try_from(bytes)? / size_of::<f32>() / COLUMNS;
    io::save_npy(&path, Array2::from_shape_simple_fn((rows, COLUMNS), || rng.f32()))?;
    Ok(path)
}
