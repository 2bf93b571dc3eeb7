//! The benchmark: checks and times each workload, then times the same programs in Python's array libraries.

mod harness;
mod peers;
mod suite;
mod workloads;

use std::{path::PathBuf, process::ExitCode};

use arraze::prelude::*;
use clap::{Parser, builder::PossibleValuesParser};
use example_support::{DeviceOption, Result, exit};

use crate::{
    harness::{Figures, Harness, Mode},
    peers::Peer,
    suite::{PASSES, SUITE, Size, Workload},
};

/// Times arraze beside JAX and NumPy on a CPU, or beside JAX and torch.compile on a GPU.
#[derive(Parser)]
struct Options {
    /// The workloads to run [default: all]
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(SUITE.iter().chain(PASSES).map(|workload| workload.name)))]
    names: Vec<String>,
    #[command(flatten)]
    device: DeviceOption,
    /// The size of the inputs [default: the device's own, or small on host]
    #[arg(long)]
    size: Option<Size>,
    /// A Python that has the peers installed
    #[arg(long, value_name = "PATH", default_value = "python3")]
    python: PathBuf,
    /// Times arraze alone
    #[arg(long)]
    no_peers: bool,
    /// Checks the results, and times nothing
    #[arg(long)]
    check: bool,
    /// As --check, also printing each workload's graphs, rewrites and kernels
    #[arg(long)]
    explain: bool,
    /// Runs the kernels that a GPU would get, on any device
    #[arg(long)]
    gpu_schedule: bool,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    let mode = match options {
        Options { explain: true, .. } => Mode::Explain,
        Options { check: true, .. } => Mode::Check,
        _ => Mode::Time,
    };
    let is_chosen = |workload: &&Workload| options.names.is_empty() || options.names.iter().any(|n| n == workload.name);
    let contested: Vec<&Workload> = SUITE.iter().filter(is_chosen).collect();

    let device = options.device.open()?;
    let on_gpu = device.kind() == DeviceKind::Gpu;
    let size = options.size.unwrap_or(match device.kind() {
        DeviceKind::Gpu => Size::Gpu,
        DeviceKind::Host => Size::Small,
        _ => Size::Cpu,
    });
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    for workload in SUITE.iter().chain(PASSES).filter(is_chosen) {
        eprintln!("running {} {:?}", workload.name, workload.size(size));
        let mut harness = Harness::new(&device, options.gpu_schedule.then(Target::gpu), mode);
        match (workload.run)(&mut harness, workload.size(size)) {
            Ok(()) => rows.push((workload.name, harness.figures)),
            Err(error) => failures.push(format!("{}: {error}", workload.name)),
        }
    }
    // The last handle: dropping it frees the device's memory for the peers.
    drop(device);

    let with_peers = mode == Mode::Time && !options.no_peers && !contested.is_empty();
    let peers = if with_peers { peers::time(&options.python, on_gpu, &contested, size) } else { Vec::new() };
    report(&rows, &peers);
    failures.extend(peers.into_iter().flat_map(|peer| peer.failures));
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\nerror: ").into()) }
}

fn report(rows: &[(&str, Figures)], peers: &[Peer]) {
    let time = |ms: Option<f64>| ms.map_or("-".into(), |ms| format!("{ms:.3}"));
    print!("\n{:16}{:>8}{:>10}{:>9}{:>11}", "workload", "kernels", "launches", "error", "arraze ms");
    peers.iter().for_each(|peer| print!("{:>8} ms", peer.name));
    println!("{}", if peers.is_empty() { "" } else { "  speed-up" });

    let mut speed_ups = Vec::new();
    for &(name, Figures { ms, kernels, launches, error }) in rows {
        print!("{name:16}{kernels:8}{launches:10}{error:9.0e}{:>11}", time(ms));
        let peer_times = peers.iter().map(|peer| peer.ms.get(name).copied());
        peer_times.clone().for_each(|ms| print!("{:>11}", time(ms)));
        if let Some((ours, best)) = ms.zip(peer_times.flatten().reduce(f64::min)) {
            print!("{:9.2}×", best / ours);
            speed_ups.push(best / ours);
        }
        println!();
    }
    if let count @ 1.. = speed_ups.len() {
        let mean = speed_ups.iter().product::<f64>().powf(1.0 / count as f64);
        println!("\ngeometric mean of {count} speed-ups over the better peer: {mean:.2}×");
    }
}
