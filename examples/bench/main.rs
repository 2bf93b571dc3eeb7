//! The benchmark: arraze beside its peers, over awkward shapes, at other sizes, and for the costs of a call.

mod chart;
mod driver;
mod harness;
mod parallel;
mod peers;
mod report;
mod serve;
mod studies;
mod suite;
mod workloads;

use std::{
    num::NonZero,
    path::{Path, PathBuf},
    process::ExitCode,
};

use arraze::prelude::*;
use clap::{Parser, builder::PossibleValuesParser};
use example_support::{Result, exit};

use crate::{
    harness::{BUDGET_MS, Mode},
    peers::Peer,
    report::Report,
    studies::{Setting, Study},
    suite::{Size, Workload},
};

/// Times arraze beside JAX, NumPy, gcc and ndarray on a CPU, or beside JAX and torch.compile on a GPU.
#[derive(Parser)]
struct Options {
    /// The workloads to run [default: the twenty of the suite]
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(suite::all().map(|workload| workload.name)))]
    names: Vec<String>,
    /// Also runs the workloads that are outside the means
    #[arg(long)]
    extras: bool,
    /// What to measure
    #[arg(long, default_value = "suite")]
    study: Study,
    /// Where to run: auto, cpu, gpu, gpu:1 or host; auto is $ARRAZE_DEVICE if that is set
    #[arg(long, default_value = "auto")]
    device: String,
    /// The size of the inputs [default: the device's own, or small on host and for overheads]
    #[arg(long)]
    size: Option<Size>,
    /// The peers to time, with commas between them [default: all for the device]
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Peer>,
    /// Times arraze alone
    #[arg(long, conflicts_with = "peers")]
    no_peers: bool,
    /// A Python that has the peers installed
    #[arg(long, value_name = "PATH", default_value = "python3")]
    python: PathBuf,
    /// How many workloads each peer compiles at once, and holds in the device's memory
    #[arg(long, default_value = "1")]
    jobs: NonZero<usize>,
    /// How often the suite, the sweep or the scaling is timed in turn; the least time of each counts
    #[arg(long, default_value = "1")]
    rounds: NonZero<usize>,
    /// Checks the results, and times nothing
    #[arg(long, conflicts_with_all = ["study", "publish"])]
    check: bool,
    /// As --check, also printing each workload's graphs, rewrites and kernels
    #[arg(long, conflicts_with_all = ["study", "publish"])]
    explain: bool,
    /// As --check, also printing the time of each kernel
    #[arg(long, conflicts_with_all = ["study", "publish"])]
    profile: bool,
    /// Runs the kernels that a GPU would get, on any device
    #[arg(long)]
    gpu_schedule: bool,
    /// Saves the report as JSON
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Takes a saved report, and runs nothing
    #[arg(long, value_name = "FILE")]
    load: Option<PathBuf>,
    /// Writes the report and its chart into docs/performance.md
    #[arg(long)]
    publish: bool,
    /// Answers another run of this program
    #[arg(long, hide = true)]
    serve: Option<String>,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    if let Some(contestant) = &options.serve {
        return serve::serve(contestant);
    }
    let report = options.load.as_deref().map_or_else(|| measure(options), Report::load)?;
    println!("\n{}", report.text());
    options.save.iter().try_for_each(|path| report.save(path))?;
    if options.publish {
        report.publish(&Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/performance.md"))?;
    }
    if report.failures.is_empty() { Ok(()) } else { Err(report.failures.join("\nerror: ").into()) }
}

fn measure(options: &Options) -> Result<Report> {
    let device = Device::open(&options.device)?;
    let on_gpu = device.kind() == DeviceKind::Gpu;
    let mut report = Report::new(format!("{}-{}", if on_gpu { "gpu" } else { "cpu" }, options.study.name()));
    report.say(format!("Measured on {device}, with {} compute units.", device.compute_units()));

    let is_small = device.kind() == DeviceKind::Host || options.study == Study::Overheads;
    let own_size = if on_gpu { Size::Gpu } else { Size::Cpu };
    let is_chosen = |workload: &&Workload| {
        let is_default = if workload.is_in_suite() { options.names.is_empty() } else { options.extras };
        is_default || options.names.iter().any(|name| name == workload.name)
    };
    let setting = Setting {
        device: options.device.clone(),
        on_gpu,
        target: options.gpu_schedule.then(Target::gpu),
        size: options.size.unwrap_or(if is_small { Size::Small } else { own_size }),
        workloads: suite::all().filter(is_chosen).collect(),
        peers: match &options.peers[..] {
            _ if options.no_peers => vec![],
            [] if on_gpu => vec![Peer::Jax, Peer::Torch],
            [] => vec![Peer::Jax, Peer::Numpy, Peer::Gcc, Peer::GccFast, Peer::Ndarray],
            chosen => chosen.to_vec(),
        },
        python: options.python.clone(),
        jobs: options.jobs.get(),
        rounds: options.rounds.get(),
    };
    drop(device);

    let mode = match options {
        Options { explain: true, .. } => Mode::Explain,
        Options { profile: true, .. } => Mode::Profile,
        Options { check: true, .. } => Mode::Check,
        _ => Mode::Time(BUDGET_MS),
    };
    let outcome = match options.study {
        Study::Suite => studies::suite::run(&setting, mode, &mut report),
        Study::Sweep => studies::sweep::run(&setting, &mut report),
        Study::Overheads => studies::overheads::run(&setting, &mut report),
        Study::Scaling => studies::scaling::run(&setting, &mut report),
    };
    report.failures.extend(outcome.err().map(|error| error.to_string()));
    Ok(report)
}
