//! Draws the Mandelbrot set with a `while_loop` for each pixel.

mod fractal;

use std::{num::NonZeroU16, path::PathBuf, process::ExitCode};

use clap::Parser;
use example_support::{DeviceOption, Precise, Precision, Result, exit, picture, positive};

/// Draws a part of the Mandelbrot set. Try --re -0.7436 --im 0.1318 --span 0.003.
#[derive(Parser)]
#[command(allow_negative_numbers = true)]
struct Options {
    #[command(flatten)]
    device: DeviceOption,
    /// The real part of the picture's centre
    #[arg(long, default_value_t = -0.65)]
    re: f64,
    /// Its imaginary part
    #[arg(long, default_value_t = 0.0)]
    im: f64,
    /// The distance from the left edge to the right
    #[arg(long, default_value_t = 3.4, value_parser = positive)]
    span: f64,
    /// The width in pixels
    #[arg(long, default_value = "1200")]
    width: NonZeroU16,
    /// The height in pixels
    #[arg(long, default_value = "900")]
    height: NonZeroU16,
    /// After how many steps a point counts as inside the set
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(i32).range(1..))]
    steps: i32,
    /// The floats to compute with
    #[arg(long, default_value = "f32")]
    precision: Precision,
    /// Where to save the picture
    #[arg(long, value_name = "PNG", default_value = "mandelbrot.png")]
    output: PathBuf,
}

fn main() -> ExitCode {
    let options = Options::parse();
    exit(match options.precision {
        Precision::F32 => run::<f32>(&options),
        Precision::F64 => run::<f64>(&options),
    })
}

fn run<T: Precise>(options: &Options) -> Result {
    let [rows, columns] = [options.height, options.width].map(|len| usize::from(len.get()));
    let pixel = options.span / columns as f64;
    if pixel < T::EPSILON * options.re.abs().max(options.im.abs()) {
        let float = std::any::type_name::<T>();
        return Err(format!("pixels {pixel:.1e} apart are alike in {float}: raise --precision or --span").into());
    }
    let render = options.device.open()?.jit(fractal::render::<T>);
    let (pixels, inside) = render.call(([options.re, options.im, pixel].map(T::lit), options.steps, rows, columns))?;
    let inside = inside.to_scalar()?;
    println!("inside   {inside} of {} pixels, an area of {:.4e}", rows * columns, f64::from(inside) * pixel * pixel);
    picture::save(&options.output, pixels.to_ndarray()?.view())
}
