//! The peers, each in processes of its own so that none finds another's memory or threads in its way.
//!
//! A process is asked to `prepare NAME SIZE...` and then to `time`, and answers each line with a [`Reply`]. Many can
//! prepare at once, which for some is slow; only one is timed at a time.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use example_support::Result;
use serde::{Deserialize, Serialize};

use crate::suite::{Size, Workload};

const SCRIPT: &str = "examples/bench/peers.py";
/// arraze pools its buffers, so the peers' allocator keeps what they free too.
const KEEP_FREED_MEMORY: &str =
    "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=8589934592:glibc.malloc.arena_max=1";

#[derive(Clone, Copy, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Peer {
    Jax,
    Torch,
    Numpy,
    Gcc,
    GccFast,
    Ndarray,
}

impl Peer {
    pub fn name(self) -> &'static str {
        ["jax", "torch", "numpy", "gcc", "gcc-fast", "ndarray"][self as usize]
    }

    /// The command that serves its requests.
    pub fn command(self, python: &Path, on_gpu: bool) -> Result<Command> {
        let mut command = Command::new(if self == Peer::Ndarray { env::current_exe()? } else { python.into() });
        if self == Peer::Ndarray {
            command.args(["--serve", "ndarray"]);
        } else {
            // A copy of this program on another machine finds the script in its working directory.
            let built_in = Path::new(env!("CARGO_MANIFEST_DIR")).join(SCRIPT);
            command.arg(if built_in.exists() { &built_in } else { Path::new(SCRIPT) });
            command.args([self.name(), if on_gpu { "gpu" } else { "cpu" }]);
        }
        if !on_gpu && env::var_os("GLIBC_TUNABLES").is_none() {
            command.env("GLIBC_TUNABLES", KEEP_FREED_MEMORY);
        }
        Ok(command)
    }
}

/// What a process says when it has started, and to each request.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub error: Option<String>,
    /// Whether it has no way to write the workload.
    pub unsupported: bool,
    pub version: String,
    /// The wall time of its start, or of a workload's first call.
    pub first_ms: f64,
    /// The median wall time of a call.
    pub ms: Option<f64>,
    /// The programs that arraze built from source.
    pub builds: u64,
    /// Some elements of each result, from inputs that all of Python's peers share.
    pub samples: Vec<Vec<f64>>,
    pub tolerance: f64,
}

impl Reply {
    /// Whether the results are the same. One element in 100 may not be, as where rounding decides a count.
    pub fn agrees_with(&self, other: &Reply) -> bool {
        let agree = |(ours, theirs): (&Vec<f64>, &Vec<f64>)| {
            let limit = self.tolerance * theirs.iter().fold(0.0, |scale: f64, value| scale.max(value.abs()));
            let differing = ours.iter().zip(theirs).filter(|&(ours, theirs)| (ours - theirs).abs() > limit);
            ours.len() == theirs.len() && differing.count() <= ours.len() / 100
        };
        self.samples.len() == other.samples.len() && self.samples.iter().zip(&other.samples).all(agree)
    }
}

/// A process that times workloads. Dropping it ends its input, and waits for it.
pub struct Worker {
    child: Child,
    replies: BufReader<ChildStdout>,
}

impl Worker {
    /// Its first reply says that it has started.
    pub fn start(mut command: Command) -> Result<Worker> {
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.map_err(|error| format!("{}: {error}", command.get_program().display()))?;
        let replies = BufReader::new(child.stdout.take().expect("it was piped"));
        Ok(Worker { child, replies })
    }

    /// Has it prepare a workload, without waiting for its reply.
    pub fn prepare(&mut self, workload: &Workload, size: Size) {
        let extents: String = workload.size(size).iter().map(|extent| format!(" {extent}")).collect();
        self.ask(&format!("prepare {}{extents}", workload.name));
    }

    /// Has it time what it has prepared.
    pub fn time(&mut self) -> Result<Reply> {
        self.ask("time");
        self.reply()
    }

    /// Waits for its next reply.
    pub fn reply(&mut self) -> Result<Reply> {
        let mut line = String::new();
        if self.replies.read_line(&mut line)? == 0 {
            return Err(format!("its process has ended ({})", self.child.wait()?).into());
        }
        let mut reply: Reply = serde_json::from_str(&line)?;
        reply.error.take().map_or(Ok(reply), |error| Err(error.into()))
    }

    fn ask(&mut self, request: &str) {
        // If the process has ended, the missing reply tells.
        let _ = self.child.stdin.as_mut().map(|input| writeln!(input, "{request}"));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}
