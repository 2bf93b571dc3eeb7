//! A long chain of kernels whose intermediates, all wanted on the host, are far more than the device may hold.

mod chain;
mod measure;
mod plain;

use std::{num::NonZeroU16, process::ExitCode, time::Instant};

use arraze::prelude::*;
use clap::Parser;
use example_support::{DeviceOption, Result, exit};

const MIB: usize = 1 << 20;

/// Advances an array of random generators step by step, under a memory budget, and brings back every step's states.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    device: DeviceOption,
    /// How many steps the chain has
    #[arg(long, default_value = "64")]
    steps: NonZeroU16,
    /// The size of each intermediate
    #[arg(long, value_name = "MIB", default_value = "16")]
    size: NonZeroU16,
    /// The most that the device may hold [default: four intermediates]
    #[arg(long, value_name = "MIB")]
    budget: Option<u32>,
    /// How many draws each step takes, which sets how long its kernel runs
    #[arg(long, default_value = "16")]
    rounds: NonZeroU16,
    /// Also time the chain against its transfers and its kernels alone, and the transfers against plain OpenCL
    #[arg(long)]
    measure: bool,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    let [steps, size, rounds] = [options.steps, options.size, options.rounds].map(|number| usize::from(number.get()));
    let device = options.device.open()?;
    device.set_memory_budget(options.budget.map_or(4 * size as u64, u64::from) * MIB as u64)?;
    let seeds: Array1<u32> = (0..size * MIB / size_of::<u32>()).map(|position| position as u32).collect();

    let start = Instant::now();
    let results = chain::run(&device, &chain::step(&device, rounds), &seeds, steps)?;
    let (elapsed, stats) = (start.elapsed(), device.stats());
    if !chain::is_right(&seeds, rounds, &results) {
        return Err("the results differ from the closed form".into());
    }
    drop(results);
    let [peak, up, down, spilled] =
        [stats.peak_bytes, stats.uploaded_bytes, stats.downloaded_bytes, stats.spilled_bytes].map(|n| n / MIB as u64);
    println!("result   {steps} intermediates of {size} MiB, all right, in {elapsed:.2?} with the build");
    println!("memory   at most {peak} MiB on the device; {up} MiB uploaded, {down} downloaded, {spilled} spilled");

    if options.measure {
        measure::overlap(&device, &seeds, steps, rounds)?;
        measure::transfers(&device)?;
    }
    Ok(())
}
