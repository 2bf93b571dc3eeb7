//! Fits a curve to points by nonlinear least squares.

mod marquardt;
mod models;

use std::{path::PathBuf, process::ExitCode};

use arraze::prelude::*;
use clap::{Parser, ValueEnum};
use example_support::{
    DeviceOption, Precision, Result, Sheet, Table, exit, normal,
    plot::{self, Panel, Series},
    progress_bar,
};

use crate::models::Model;

/// Fits a curve by Levenberg-Marquardt, prints its parameters with their standard deviations, and plots it.
#[derive(Parser)]
struct Options {
    /// A CSV or .npy file with a point in each row [default: noisy points on a curve of the model]
    file: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceOption,
    /// The curve to fit
    #[arg(long, default_value = "saturation")]
    model: Model,
    /// The column of x, by name or by number from 1
    #[arg(short, long, value_name = "COLUMN", default_value = "1")]
    x: String,
    /// The column of y
    #[arg(short, long, value_name = "COLUMN", default_value = "2")]
    y: String,
    /// The parameters to start from [default: a guess from the points]
    #[arg(long, value_name = "B1,B2,..", value_delimiter = ',', allow_hyphen_values = true)]
    start: Option<Vec<f64>>,
    /// The floats to compute with
    #[arg(long, default_value = "f64")]
    precision: Precision,
    /// Where to save the plot
    #[arg(long, value_name = "PNG", default_value = "fit.png")]
    plot: PathBuf,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    let model = options.model;
    let sheet = options.file.as_deref().map_or_else(|| noisy_points(model).map(Sheet::from), Sheet::open)?;
    let columns = [sheet.column(&options.x)?, sheet.column(&options.y)?];
    let table = sheet.read(&columns)?;
    let ([x, y], [x_label, y_label]) = ([0, 1].map(|c| table.values.column(c)), [0, 1].map(|c| &table.names[c]));
    if columns[0] == columns[1] {
        return Err(format!("x and y are both `{x_label}`: choose them with -x and -y").into());
    }
    let help =
        model.to_possible_value().and_then(|value| value.get_help().map(ToString::to_string)).unwrap_or_default();
    let formula = help.split(',').next().unwrap_or_default();
    let guess = model.guess(x, y);
    let start = options.start.as_ref().unwrap_or(&guess);
    if start.len() != guess.len() {
        return Err(format!("{formula} has {} parameters, but --start gives {}", guess.len(), start.len()).into());
    }

    let device = options.device.open()?;
    println!("data     {}: {} points, with `{x_label}` as x and `{y_label}` as y", table.source, x.len());
    println!("model    {formula}");
    let fit = match options.precision {
        Precision::F32 => marquardt::fit::<f32>,
        Precision::F64 => marquardt::fit::<f64>,
    };
    let bar = progress_bar("fit", marquardt::MAX_ITERATIONS);
    let fit = fit(&device, model, (x, y), start, &mut move |rss| {
        bar.inc(1);
        bar.set_message(format!("rss {rss:.6e}"));
    })?;
    for (number, (value, deviation)) in (1..).zip(fit.parameters.iter().zip(&fit.deviations)) {
        println!("b{number}       {value:.8e} ± {deviation:.4e}");
    }
    println!("rss      {:.8e} after {} iterations", fit.rss, fit.iterations);

    let parameters = fit.parameters.to_vec();
    let curve = |x: f64| model.curve(&parameters, x);
    let ends = [f64::min, f64::max].map(|pick| x.fold(x[0], |end, &x| pick(end, x)));
    let points = || x.iter().copied().zip(y.iter().copied());
    let line = Array1::linspace(ends[0], ends[1], 400).into_iter().map(|x| (x, curve(x)));
    let fitted = vec![Series::dots("data", points()), Series::line("fit", line)];
    let residuals = vec![Series::dots("residual", points().map(|(x, y)| (x, y - curve(x))))];
    let panels = [
        Panel { title: formula, x_label, y_label, series: fitted },
        Panel { title: "Residuals", x_label, y_label: "data − fit", series: residuals },
    ];
    plot::save(&options.plot, &panels)
}

fn noisy_points(model: Model) -> Result<Table> {
    let truth: &[f64] = match model {
        Model::Saturation => &[5.0, 0.4],
        Model::Chwirut => &[0.15, 0.2, 0.1],
        Model::Decay => &[4.0, 0.5, 1.0],
        Model::Gaussian | Model::Logistic => &[5.0, 4.0, 1.2],
        Model::MichaelisMenten => &[6.0, 2.0],
    };
    let mut rng = fastrand::Rng::with_seed(5);
    let point = |x| [x, model.curve(truth, x) + 0.1 * normal(&mut rng)];
    let points: Vec<[f64; 2]> = Array1::linspace(0.0, 10.0, 60).into_iter().map(point).collect();
    Table::new(&format!("built-in, about b = {truth:?}"), vec!["x".into(), "y".into()], arr2(&points))
}
