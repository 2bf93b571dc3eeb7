//! Lid-driven flow in a square cavity: nested loops over stencils.

mod flow;

use std::{path::PathBuf, process::ExitCode};

use arraze::prelude::*;
use clap::Parser;
use example_support::{
    DeviceOption, Result, exit, picture,
    plot::{self, Panel, Series},
    positive, progress_bar,
};

use crate::flow::{Flow, value_at};

/// Finds the steady flow in a square whose lid slides to the right, and draws its streamlines over its speed.
#[derive(Parser)]
struct Options {
    #[command(flatten)]
    device: DeviceOption,
    /// The Reynolds number
    #[arg(long, default_value_t = 100.0, value_parser = positive)]
    reynolds: f64,
    /// The grid's points along a side
    #[arg(long, default_value_t = 65, value_parser = clap::value_parser!(u16).range(5..))]
    points: u16,
    /// The most steps in time to take
    #[arg(long, default_value_t = 500_000)]
    steps: usize,
    /// Where to save the streamlines
    #[arg(long, value_name = "PNG", default_value = "cavity.png")]
    output: PathBuf,
    /// Where to save the plot of the velocity along the two centre lines
    #[arg(long, value_name = "PNG", default_value = "cavity-profiles.png")]
    plot: PathBuf,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    let (device, n) = (options.device.open()?, usize::from(options.points));
    // The change falls about exponentially, so the bar counts its digits.
    let (bar, mut first) = (progress_bar("settling", 100), None);
    let flow = flow::solve(&device, n, options.reynolds, options.steps, &mut move |change| {
        let first = *first.get_or_insert(change);
        bar.set_position((100.0 * (first / change).ln() / (first / flow::STEADY).ln()) as u64);
    })?;
    println!("flow     steady after {} steps on {n} × {n} points, at Re = {}", flow.steps, options.reynolds);
    let grid = Array1::linspace(0.0, 1.0, n);
    if let Some(((i, j), least)) = flow.stream.indexed_iter().min_by(|a, b| a.1.total_cmp(b.1)) {
        println!("vortex   at x = {:.4}, y = {:.4}, where the stream function is {least:.6}", grid[j], grid[i]);
    }
    picture::save(&options.output, streamlines(&flow, 720).view())?;

    let [u, v] = &flow.velocity;
    let upright = Series::line("u", grid.iter().map(|&y| (value_at(u, 0.5, y), y)));
    let level = Series::line("v", grid.iter().map(|&x| (x, value_at(v, x, 0.5))));
    let panels = [
        Panel { title: "Along x = 0.5", x_label: "velocity to the right", y_label: "y", series: vec![upright] },
        Panel { title: "Along y = 0.5", x_label: "x", y_label: "velocity upwards", series: vec![level] },
    ];
    plot::save(&options.plot, &panels)
}

/// White streamlines, over colours from dark blue at rest to yellow at the lid's speed.
fn streamlines(flow: &Flow, size: usize) -> Array3<u8> {
    const PALETTE: [[f64; 3]; 3] = [[15.0, 20.0, 70.0], [20.0, 135.0, 150.0], [250.0, 220.0, 50.0]];
    let pixel = 1.0 / size as f64;
    // The fourth root spaces the lines so that the faint eddies in the corners get some too.
    let strongest = flow.stream.fold(0.0, |most, stream| stream.abs().max(most));
    let level = |x, y| 14.5 * (value_at(&flow.stream, x, y).abs() / strongest).powf(0.25);
    Array3::from_shape_fn((size, size, 3), |(row, column, channel)| {
        let (x, y) = ((column as f64 + 0.5) * pixel, 1.0 - (row as f64 + 0.5) * pixel);
        let [u, v] = flow.velocity.each_ref().map(|grid| value_at(grid, x, y));
        let shade = 2.0 * u.hypot(v).sqrt().min(1.0);
        let colour: f64 = (0..3).map(|i| PALETTE[i][channel] * (1.0 - (shade - i as f64).abs()).max(0.0)).sum();

        let here = level(x, y);
        let change_a_pixel = (level(x + pixel, y) - here).hypot(level(x, y + pixel) - here);
        let line = (1.0 - (here - here.round().max(1.0)).abs() / change_a_pixel).clamp(0.0, 1.0);
        (colour + 0.8 * line * (255.0 - colour)) as u8
    })
}
