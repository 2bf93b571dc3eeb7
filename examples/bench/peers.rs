//! Runs peers.py, a process for each peer so that none finds another's memory or threads in its way.

use std::{
    collections::HashMap,
    path::Path,
    process::{Command, Stdio},
};

use example_support::Result;

use crate::suite::{Size, Workload};

const SCRIPT: &str = "examples/bench/peers.py";

/// What one peer achieved.
pub struct Peer {
    pub name: &'static str,
    /// The median time of each workload that it ran.
    pub ms: HashMap<String, f64>,
    pub failures: Vec<String>,
}

/// Times the two peers that are strongest on this kind of device.
pub fn time(python: &Path, on_gpu: bool, workloads: &[&Workload], size: Size) -> Vec<Peer> {
    let (device, names) = if on_gpu { ("gpu", ["jax", "torch"]) } else { ("cpu", ["jax", "numpy"]) };
    // A copy of this program on another machine finds the script in its working directory.
    let built_in = Path::new(env!("CARGO_MANIFEST_DIR")).join(SCRIPT);
    let script = if built_in.exists() { &built_in } else { Path::new(SCRIPT) };
    let request = |workload: &&Workload| {
        let extents: Vec<String> = workload.size(size).iter().map(usize::to_string).collect();
        format!("{}={}", workload.name, extents.join(","))
    };
    let time_one = |name| {
        eprintln!("timing {name}");
        let mut command = Command::new(python);
        command.arg(script).args([name, device]).args(workloads.iter().map(request));
        let mut peer = Peer { name, ms: HashMap::new(), failures: Vec::new() };
        if let Err(error) = peer.collect(&mut command) {
            peer.failures.push(format!("{name}: {}: {error}", python.display()));
        }
        peer
    };
    names.map(time_one).into()
}

impl Peer {
    fn collect(&mut self, command: &mut Command) -> Result {
        let output = command.stderr(Stdio::inherit()).output()?;
        // A library may print lines of its own.
        for line in String::from_utf8_lossy(&output.stdout).lines().filter(|line| line.starts_with("{\"workload\"")) {
            let row: serde_json::Value = serde_json::from_str(line)?;
            let workload = row["workload"].as_str().unwrap_or_default();
            if let Some(ms) = row["ms"].as_f64() {
                self.ms.insert(workload.into(), ms);
            } else {
                self.failures.push(format!("{workload} on {}: {}", self.name, row["error"]));
            }
        }
        if output.status.success() { Ok(()) } else { Err(output.status.to_string().into()) }
    }
}
