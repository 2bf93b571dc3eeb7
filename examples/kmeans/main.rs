//! The demo: k-means as plain array code, timed beside the same algorithm in ndarray.

mod lloyd;

use std::{num::NonZeroUsize, path::PathBuf, process::ExitCode, time::Instant};

use arraze::{io, prelude::*};
use clap::Parser;
use example_support::{DeviceOption, Precise, Precision, Result, Sheet, Table, exit, is_npy, normal};

/// Clusters the rows of a table by k-means, with arraze and then with ndarray.
#[derive(Parser)]
struct Options {
    /// A CSV or .npy file with a point in each row [default: 250,000 built-in points]
    file: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceOption,
    /// How many clusters to find [default: up to 10 in a file, 32 in the built-in points]
    #[arg(short = 'k', long)]
    clusters: Option<NonZeroUsize>,
    /// Columns to leave out, by name or by number from 1
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    skip: Vec<String>,
    /// The floats to compute with [default: f64 for a file, f32 for the built-in points]
    #[arg(long)]
    precision: Option<Precision>,
    /// The most iterations to run
    #[arg(long, default_value = "100")]
    iterations: NonZeroUsize,
    /// Saves each row's cluster, numbered from 0, in a CSV or .npy file
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Also prints the graphs, the rewrites and the kernels' OpenCL C
    #[arg(long)]
    explain: bool,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    let (sheet, clusters, precision) = match &options.file {
        Some(file) => (Sheet::open(file)?, 10, Precision::F64),
        None => (blobs(250_000, 16, 32)?.into(), 32, Precision::F32),
    };
    let table = sheet.read(&sheet.without(&options.skip)?)?;
    let rows = table.values.nrows();
    let clusters = options.clusters.map_or(rows.div_ceil(2).min(clusters), NonZeroUsize::get);
    if clusters > rows {
        return Err(format!("{} has too few rows, {rows}, for {clusters} clusters: lower -k", table.source).into());
    }
    let labels = match options.precision.unwrap_or(precision) {
        Precision::F32 => compare::<f32>(options, &table, clusters)?,
        Precision::F64 => compare::<f64>(options, &table, clusters)?,
    };
    if let Some(path) = &options.labels {
        if is_npy(path) {
            io::save_npy(path, &labels)?;
        } else {
            io::save_csv(path, &["cluster"], &labels.insert_axis(Axis(1)))?;
        }
        println!("labels   {}", path.display());
    }
    Ok(())
}

/// Clusters the table both ways, reports, and returns arraze's labels.
fn compare<T: Precise + NdFloat>(options: &Options, table: &Table, clusters: usize) -> Result<Array1<i32>> {
    let device = options.device.open()?;
    let (points, start) = (table.values.mapv(T::lit), lloyd::start(&table.values, clusters).mapv(T::lit));
    let ((rows, columns), float) = (points.dim(), std::any::type_name::<T>());
    println!("data     {}: {rows} points × {columns} dimensions, in {float}", table.source);

    let step = device.jit(lloyd::step::<T>);
    let (first, compiling) = timed(|| lloyd::cluster(&device, &step, &points, &start, 1));
    if !first?.inertia.is_finite() {
        return Err(format!("the squared distances overflow {float}: scale the data down").into());
    }
    let explain = || step.explain((&points, &start, Array1::zeros(rows)));
    if options.explain {
        println!("{}", explain()?);
    } else if device.kind() == DeviceKind::Host {
        println!("kernels  none: `host` interprets the graph");
    } else {
        let names: Vec<String> = explain()?.kernels().iter().map(|kernel| kernel.name().into()).collect();
        println!("kernels  {} an iteration: {} (--explain prints them)", names.len(), names.join(", "));
    }

    let limit = options.iterations.get();
    let (found, time) = timed(|| lloyd::cluster(&device, &step, &points, &start, limit));
    let found = found?;
    let ending = if found.converged { "converged in" } else { "still moving after" };
    println!("result   {clusters} clusters, {ending} {} iterations; inertia {:.6e}", found.iterations, found.inertia);
    let mut sizes = vec![0; clusters];
    found.labels.for_each(|&label| sizes[label as usize] += 1);
    println!("sizes    {sizes:?}");
    if sizes.contains(&0) {
        println!("         some clusters are empty: try a lower -k");
    }

    let (plain, plain_time) = timed(|| lloyd::cluster_in_ndarray(&points, &start, limit));
    let (each, plain_each) = (time / found.iterations as f64, plain_time / plain.iterations as f64);
    let agreeing = found.labels.iter().zip(&plain.labels).filter(|(a, b)| a == b).count();
    println!("arraze   {each:.3} ms an iteration, {time:.1} ms in all, after {compiling:.0} ms to compile");
    println!("ndarray  {plain_each:.3} ms an iteration, {plain_time:.1} ms in all, on one thread");
    println!("         arraze runs at {:.2}× its speed; {agreeing} of {rows} labels agree", plain_each / each);
    Ok(found.labels)
}

/// The result of `work`, and its wall time in milliseconds.
fn timed<R>(work: impl FnOnce() -> R) -> (R, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64() * 1e3)
}

/// Points scattered about random centres.
fn blobs(points: usize, dimensions: usize, count: usize) -> Result<Table> {
    let mut rng = fastrand::Rng::with_seed(7);
    let centres = Array2::from_shape_simple_fn((count, dimensions), || 2.0 * normal(&mut rng));
    let values = Array2::from_shape_fn((points, dimensions), |(i, j)| centres[[i % count, j]] + normal(&mut rng));
    Table::new("built-in blobs", Vec::new(), values)
}
