//! Integrates the outer solar system, with the state on the device throughout.

mod planets;

use std::process::ExitCode;

use clap::Parser;
use example_support::{DeviceOption, Precision, Result, exit};

/// Moves the Sun, Jupiter, Saturn, Uranus and Neptune, and prints their energy before and after.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    device: DeviceOption,
    /// How many steps to take
    #[arg(long, default_value_t = 1000)]
    steps: usize,
    /// The length of a step, in years
    #[arg(long, default_value_t = 0.01, allow_negative_numbers = true)]
    years: f64,
    /// The floats to compute with
    #[arg(long, default_value = "f64")]
    precision: Precision,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(&Options { ref device, steps, years, precision }: &Options) -> Result {
    let device = device.open()?;
    let [before, after] = match precision {
        Precision::F32 => planets::energies::<f32>(&device, steps, years)?,
        Precision::F64 => planets::energies::<f64>(&device, steps, years)?,
    };
    println!("energy   {before:.9} at the start");
    println!("energy   {after:.9} after {steps} steps of {years} years");
    Ok(())
}
