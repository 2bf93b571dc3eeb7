//! Monte Carlo option prices, with greeks from the gradient of the simulation itself.

mod pricing;

use std::{num::NonZeroUsize, process::ExitCode};

use clap::Parser;
use example_support::{DeviceOption, Precision, Result, exit, positive};

use crate::pricing::{BATCHES, Contract, FIGURES, Valuation};

/// Prices a European option by simulation, and prints the price and greeks beside Black and Scholes's closed form.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    device: DeviceOption,
    /// Prices a put, and not a call
    #[arg(long)]
    put: bool,
    /// The asset's price today
    #[arg(long, default_value_t = 100.0, value_parser = positive)]
    spot: f64,
    /// The price at which the holder may trade it
    #[arg(long, default_value_t = 100.0, value_parser = positive)]
    strike: f64,
    /// The volatility over a year: 0.2 is 20%
    #[arg(long, default_value_t = 0.2, value_parser = positive)]
    volatility: f64,
    /// The interest rate a year, compounded continuously: 0.05 is 5%
    #[arg(long, default_value_t = 0.05, allow_negative_numbers = true)]
    rate: f64,
    /// The years until expiry
    #[arg(long, default_value_t = 1.0, value_parser = positive)]
    years: f64,
    /// How many paths to simulate, at least
    #[arg(long, default_value = "16000000")]
    paths: NonZeroUsize,
    /// The seed of the random draws
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The floats to compute with
    #[arg(long, default_value = "f32")]
    precision: Precision,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    let &Options { put, spot, strike, volatility, rate, years, seed, .. } = options;
    let value = match options.precision {
        Precision::F32 => pricing::value::<f32>,
        Precision::F64 => pricing::value::<f64>,
    };
    let (contract, paths) = (Contract { strike, is_put: put }, options.paths.get().div_ceil(BATCHES));
    let Valuation { simulated, standard_error, exact } =
        value(&options.device.open()?, contract, [spot, volatility, rate, years], paths, seed)?;
    if simulated.iter().chain(&exact).any(|figure| !figure.is_finite()) {
        return Err("the figures overflow: --rate and --volatility are fractions, so that 0.05 is 5%".into());
    }
    println!("option   a {} struck at {strike}, on {} paths\n", if put { "put" } else { "call" }, paths * BATCHES);
    println!("{:8}{:>14}{:>16}{:>14}", "", "simulated", "standard error", "closed form");
    for (i, name) in FIGURES.iter().enumerate() {
        println!("{name:8}{:14.5}{:16.5}{:14.5}", simulated[i], standard_error[i], exact[i]);
    }
    Ok(())
}
