//! What a cluster gains on three workloads, and what its exchanges and jobs cost. `./dev cluster bench` runs it.

#[path = "bench/workloads.rs"]
#[allow(dead_code, reason = "the benchmark runs the rest")]
mod workloads;

use std::{process::ExitCode, time::Instant};

use arraze::prelude::*;
use clap::Parser;
use example_support::{Result, exit};

/// The rows of 256 `f32` that fill a shard.
const SHARD_ROWS: usize = 1 << 17;

/// Times `heat`, `nbody` and `logistic_grad` on the device that ARRAZE_DEVICE names, and counts the bytes that the first
/// rank sends. Run it as `ARRAZE_DEVICE=mpi mpirun -n RANKS scaling`.
#[derive(Parser)]
struct Options {
    /// How often to run each. Every rank must make the same calls, so this is a count and not a time
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Time only `logistic_grad`, on so many shards of 128 MiB, as suits Hadoop
    #[arg(long, value_delimiter = ',')]
    shards: Vec<u16>,
    /// Show the first rank's kernels too
    #[arg(long)]
    profile: bool,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    let device = Device::auto()?;
    let say = |line: String| (device.rank() == 0).then(|| println!("{line}"));
    say(format!("{device}\n{:16}{:>12}{:>14}", "", "best ms", "bytes sent"));

    // No rank leaves a call before all have entered it.
    let barrier = device.jit(|| ());
    let time = |name: &str, work: &dyn Fn() -> arraze::Result<()>| -> Result {
        let mut best = f64::INFINITY;
        for _ in 0..options.runs {
            device.reset_stats();
            let start = Instant::now();
            work().and_then(|()| barrier.call(()))?;
            best = best.min(1e3 * start.elapsed().as_secs_f64());
        }
        say(format!("{name:16}{best:12.3}{:14}", device.stats().exchanged_bytes));
        if options.profile {
            let (outcome, profile) = device.profile(work)?;
            say(outcome.map(|()| profile.to_string())?);
        }
        Ok(())
    };
    let (gradient, weights) = (device.jit(workloads::logistic_grad), device.upload(Array1::from_elem(256, 0.01))?);
    for &shards in &options.shards {
        let rows = usize::from(shards) * SHARD_ROWS;
        let (x, y) = (device.upload(Array2::from_elem((rows, 256), 0.5))?, device.upload(Array1::ones(rows))?);
        time(&format!("{shards}_shards"), &|| gradient.call((&weights, &x, &y))?.wait())?;
    }
    if !options.shards.is_empty() {
        return Ok(());
    }

    let draw = device.jit(|rows: usize, columns: usize| -> (Expr2<f32>, Expr1<f32>) {
        (Key::new(scalar(1)).uniform((rows, columns)), Key::new(scalar(2)).uniform(rows))
    });
    let (heat, (grid, _)) = (device.jit(workloads::heat), draw.call((2048, 2048))?);
    time("heat", &|| heat.call(&grid)?.wait())?;
    let (nbody, bodies) = (device.jit(workloads::nbody), draw.call((8192, 3))?);
    time("nbody", &|| nbody.call(&bodies)?.wait())?;
    let (x, y) = draw.call((2 * SHARD_ROWS, 256))?;
    time("logistic_grad", &|| gradient.call((&weights, &x, &y))?.wait())?;

    time("empty_call", &|| Ok(()))?;
    let corners = device.jit(|grid: Expr2<f32>| grid.slice(s![..;256, 0]).sum());
    time("small_sum", &|| corners.call(&grid)?.wait())?;
    time("read_16_MiB", &|| grid.to_ndarray().map(drop))
}
