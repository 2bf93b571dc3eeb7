//! PageRank on a sparse matrix: a sort, then gathers and segmented sums in a `while_loop`.

mod links;
mod rank;

use std::{path::PathBuf, process::ExitCode};

use arraze::{io, prelude::*};
use clap::Parser;
use example_support::{DeviceOption, Precise, Precision, Result, exit, is_npy, positive};

use crate::links::Links;

/// Ranks the pages of a graph, and lists the best, numbered from 1.
#[derive(Parser)]
struct Options {
    /// A Matrix Market file, in which an entry links its row to its column [default: a built-in web of 100,000 pages]
    file: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceOption,
    /// The chance of following a link, below 1
    #[arg(long, default_value_t = 0.85, value_parser = positive)]
    damping: f64,
    /// How many pages to list
    #[arg(long, default_value_t = 10)]
    top: usize,
    /// The floats to compute with
    #[arg(long, default_value = "f64")]
    precision: Precision,
    /// Saves every page's rank in a CSV or .npy file
    #[arg(long, value_name = "FILE")]
    ranks: Option<PathBuf>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    exit(match options.precision {
        Precision::F32 => run::<f32>(&options),
        Precision::F64 => run::<f64>(&options),
    })
}

fn run<T: Precise>(options: &Options) -> Result {
    let &Options { damping, top, .. } = options;
    if damping >= 1.0 {
        return Err(format!("--damping is {damping}, but must be below 1").into());
    }
    let links = options.file.as_deref().map_or_else(|| Ok(web(100_000, 8)), Links::load)?;
    let device = options.device.open()?;
    println!("graph    {} pages, {} links", links.pages, links.sources.len());

    // Rounding keeps the ranks stirring, the more so the slower they settle.
    let tolerance = f64::max(1e-12, 2.0 * T::EPSILON / (1.0 - damping));
    let arguments = ((&links.sources, &links.targets), links.pages, T::lit(damping), T::lit(tolerance));
    let (ranks, iterations) = device.jit(rank::pagerank::<T>).call(arguments)?;
    let iterations = iterations.to_scalar()?;
    if iterations == rank::MAX_ITERATIONS {
        return Err(format!("the ranks have not settled after {iterations} iterations: lower --damping").into());
    }
    println!("ranks    settled to {tolerance:.0e} in {iterations} iterations\n\n    page  rank");

    let best_first = device.jit(|ranks: Expr1<T>| (-ranks).argsort(Axis(0)));
    let (order, ranks) = download((best_first.call(&ranks)?, ranks)).wait()?;
    for &page in order.iter().take(top) {
        println!("{:8}  {:.6e}", page + 1, ranks[page as usize].into());
    }
    match &options.ranks {
        Some(path) if is_npy(path) => io::save_npy(path, ranks)?,
        Some(path) => io::save_csv(path, &["rank"], ranks.insert_axis(Axis(1)))?,
        None => {}
    }
    Ok(())
}

/// Each new page links to older ones, half of the time by copying a link, so that the popular grow more popular.
fn web(pages: i32, links_each: usize) -> Links {
    let (mut rng, mut links) = (fastrand::Rng::with_seed(4), vec![(0, 1)]);
    for page in (1..pages).flat_map(|page| std::iter::repeat_n(page, links_each)) {
        let target = if rng.bool() { links[rng.usize(..links.len())].1 } else { rng.i32(0..page) };
        links.push((page, target));
    }
    Links::new(pages as usize, links)
}
