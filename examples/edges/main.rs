//! Finds the edges in a picture with stencils, a histogram and a scan.

mod filters;

use std::{path::PathBuf, process::ExitCode};

use arraze::prelude::*;
use clap::Parser;
use example_support::{DeviceOption, Result, exit, normal, picture};

/// Blurs a picture, and draws its edges as dark lines on white.
#[derive(Parser)]
struct Options {
    /// A PNG, JPEG or PNM file [default: built-in shapes under noise]
    file: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceOption,
    /// The blur's standard deviation in pixels, from 0 to 20
    #[arg(long, default_value_t = 1.0)]
    blur: f32,
    /// First removes specks with a 3 × 3 median
    #[arg(long)]
    median: bool,
    /// Where to save the edges
    #[arg(long, value_name = "PNG", default_value = "edges.png")]
    output: PathBuf,
    /// Also saves the blurred picture
    #[arg(long, value_name = "PNG")]
    blurred: Option<PathBuf>,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    let &Options { blur, median, .. } = options;
    if !(0.0..=20.0).contains(&blur) {
        return Err(format!("--blur is {blur}, but must be from 0 to 20").into());
    }
    let input = options.file.as_ref().and_then(|file| file.canonicalize().ok());
    let mut outputs = [&options.output].into_iter().chain(&options.blurred);
    if let Some(path) = outputs.find(|path| input.is_some() && path.canonicalize().ok() == input) {
        return Err(
            format!("{} is the input: save under another name with --output or --blurred", path.display()).into()
        );
    }
    let grey = options.file.as_deref().map_or_else(|| Ok(shapes()), picture::load_grey)?;

    let process = options.device.open()?.jit(move |grey: Expr2<u8>| {
        let blurred = filters::blur(if median { filters::median(grey) } else { grey }.cast(), blur);
        let steepness = filters::steepness(blurred);
        (filters::histogram(grey), blurred.round().cast::<u8>(), steepness.mean(), filters::ink(steepness))
    });
    let (histogram, blurred, steepness, edges) = download(process.call(&grey)?).wait()?;
    println!("pixels   {} × {}, from black to white: {}", grey.ncols(), grey.nrows(), bars(&histogram));
    println!("slope    {:.4} on average, by Sobel's operator", steepness.into_scalar());
    if let Some(path) = &options.blurred {
        picture::save(path, blurred.insert_axis(Axis(2)).view())?;
    }
    picture::save(&options.output, edges.insert_axis(Axis(2)).view())
}

/// A histogram as one line of text.
fn bars(counts: &Array1<i32>) -> String {
    let heights: Vec<usize> = counts.exact_chunks(8).into_iter().map(|chunk| chunk.sum() as usize).collect();
    let tallest = heights.iter().copied().fold(1, usize::max);
    heights.iter().map(|height| ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][7 * height / tallest]).collect()
}

/// A disc and a diamond over a chequerboard.
fn shapes() -> Array2<u8> {
    let mut rng = fastrand::Rng::with_seed(2);
    Array2::from_shape_fn((480, 640), |(row, column)| {
        let (x, y) = (column as f64, row as f64);
        let (disc, diamond) = ((x - 240.0).hypot(y - 220.0) < 150.0, (x - 420.0).abs() + (y - 270.0).abs() < 170.0);
        let level = 40 + 25 * ((row / 80 + column / 80) % 2) + 90 * usize::from(disc) + 70 * usize::from(diamond);
        (level as f64 + 3.0 * normal(&mut rng)) as u8
    })
}
