//! Adaptive quadrature, in which each integral recurses to its own depth on the device.

mod simpson;

use std::{num::NonZeroU32, path::PathBuf, process::ExitCode};

use arraze::prelude::*;
use clap::Parser;
use example_support::{
    DeviceOption, Result, exit,
    plot::{self, Panel, Series},
    positive,
};

use crate::simpson::Integrand;

/// Integrates a function over [0, 1] for many values of its parameter p, and compares with the closed form.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    device: DeviceOption,
    /// The function of x and p
    #[arg(long, default_value = "peak")]
    integrand: Integrand,
    /// How many values of p to take, from 1 to 100
    #[arg(long, default_value = "1000")]
    count: NonZeroU32,
    /// The error to aim for in each integral, from 1e-12
    #[arg(long, default_value = "1e-9", value_parser = positive)]
    tolerance: f64,
    /// Where to save the plot
    #[arg(long, value_name = "PNG", default_value = "quadrature.png")]
    plot: PathBuf,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    let &Options { integrand, count, tolerance, .. } = options;
    if tolerance < 1e-12 {
        return Err(format!("--tolerance is {tolerance:e}, but below 1e-12 rounding hides the error").into());
    }
    let integrate = options.device.open()?.jit(move |p, tolerance| integrand.integrate(p, tolerance));
    let parameters = Array1::linspace(1.0, 100.0, count.get() as usize);
    let (areas, evaluations) = download(integrate.call((&parameters, tolerance))?).wait()?;

    let errors = (&areas - parameters.mapv(|p| integrand.exact(p))).abs();
    let worst = errors.iter().copied().max_by(f64::total_cmp).unwrap_or_default();
    let (fewest, most) = evaluations.fold((i32::MAX, 0), |(fewest, most), &n| (fewest.min(n), most.max(n)));
    println!("result   {count} integrals, of {fewest} to {most} evaluations each");
    println!("error    at most {worst:.1e} from the closed form, for a tolerance of {tolerance:e}");

    let against_p = |values: Array1<f64>| vec![Series::line("", parameters.iter().copied().zip(values))];
    let panels = [
        Panel { title: "Integral over [0, 1]", x_label: "p", y_label: "area", series: against_p(areas) },
        Panel { title: "Work", x_label: "p", y_label: "evaluations", series: against_p(evaluations.mapv(f64::from)) },
    ];
    plot::save(&options.plot, &panels)
}
