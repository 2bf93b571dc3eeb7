//! Softmax regression and a small network, trained by Adam on gradients that arraze derives.

mod model;
mod split;

use std::{f64::consts::TAU, num::NonZeroUsize, path::PathBuf, process::ExitCode};

use arraze::prelude::*;
use clap::Parser;
use example_support::{
    DeviceOption, Precision, Result, Sheet, Table, exit, normal,
    plot::{self, Panel, Series},
    progress_bar,
};

use crate::{model::Schedule, split::Split};

/// Trains a linear classifier and a network on a table, tests both on rows that they have not seen, and plots their
/// progress.
#[derive(Parser)]
struct Options {
    /// A CSV or .npy file whose rows hold features and then a class, a whole number or a word [default: built-in spirals]
    file: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceOption,
    /// Columns to leave out, by name or by number from 1
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    skip: Vec<String>,
    /// Keeps every Nth row, from the first, for the test
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(2..))]
    test_every: u32,
    /// The widths of the network's hidden layers
    #[arg(long, value_name = "WIDTHS", value_delimiter = ',', default_value = "32")]
    hidden: Vec<NonZeroUsize>,
    #[command(flatten)]
    schedule: Schedule,
    /// The floats to compute with
    #[arg(long, default_value = "f32")]
    precision: Precision,
    /// Where to save the plot
    #[arg(long, value_name = "PNG", default_value = "classify.png")]
    plot: PathBuf,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    let sheet = options.file.as_deref().map_or_else(|| spirals().map(Sheet::from), Sheet::open)?;
    let table = sheet.read_with_classes(&sheet.without(&options.skip)?)?;
    let split = Split::new(&table, options.test_every as usize)?;
    let device = options.device.open()?;
    let ((rows, features), tests, classes) = (split.training.0.dim(), split.test.1.len(), split.classes);
    println!(
        "data     {}: {features} features, {classes} classes; {rows} rows to train, {tests} to test",
        table.source
    );

    let train = match options.precision {
        Precision::F32 => model::train::<f32>,
        Precision::F64 => model::train::<f64>,
    };
    let percent = |right: i32| 100.0 * f64::from(right) / tests as f64;
    let hidden: Vec<usize> = options.hidden.iter().map(|width| width.get()).collect();
    let (mut losses, mut accuracies) = (Vec::new(), Vec::new());
    for (name, hidden) in [("linear", &[][..]), ("network", &hidden)] {
        let (bar, mut history) = (progress_bar(name, options.schedule.steps), Vec::new());
        let last = train(&device, &split, hidden, &options.schedule, &mut |progress| {
            bar.set_position(progress.step as u64);
            bar.set_message(format!("loss {:.6}", progress.loss));
            history.push(progress);
        })?;
        drop(bar);
        if !last.loss.is_finite() {
            return Err(format!("the {name} model's loss is {} at step {}: lower --rate", last.loss, last.step).into());
        }
        println!(
            "{name:8} loss {:.9}; {} of {tests} test rows right ({:.1}%)",
            last.loss,
            last.right,
            percent(last.right)
        );
        losses.push(Series::line(name, history.iter().map(|at| (at.step as f64, at.loss))));
        accuracies.push(Series::line(name, history.iter().map(|at| (at.step as f64, percent(at.right)))));
    }
    let panels = [
        Panel { title: "Training loss", x_label: "step", y_label: "cross-entropy + penalty", series: losses },
        Panel { title: "Test accuracy", x_label: "step", y_label: "rows right (%)", series: accuracies },
    ];
    plot::save(&options.plot, &panels)
}

/// Three arms of a spiral, which no straight line separates.
fn spirals() -> Result<Table> {
    let mut rng = fastrand::Rng::with_seed(3);
    let point = |row: u32| {
        let (arm, radius) = (f64::from(row % 3), 0.2 + 0.8 * rng.f64());
        let (sin, cos) = (TAU * (arm / 3.0 + 0.6 * radius + 0.04 * normal(&mut rng))).sin_cos();
        [radius * cos, radius * sin, arm]
    };
    Table::new("built-in spirals", Vec::new(), arr2(&(0..1500).map(point).collect::<Vec<_>>()))
}
