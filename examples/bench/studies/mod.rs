//! What the benchmark can measure. Each study adds to a report.

pub mod overheads;
pub mod scaling;
pub mod suite;
pub mod sweep;

use std::path::PathBuf;

use arraze::prelude::*;
use example_support::Result;

use crate::{
    harness::{Figures, Harness, Mode},
    peers::Peer,
    suite::{Size, Workload},
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Study {
    /// Each workload beside its peers
    Suite,
    /// Simple functions over awkward shapes, each against its own floor
    Sweep,
    /// The costs of a warm call, a new shape and a second process
    Overheads,
    /// Time and memory from a third of each workload's size to three times it
    Scaling,
}

impl Study {
    pub fn name(self) -> &'static str {
        ["suite", "sweep", "overheads", "scaling"][self as usize]
    }
}

/// What the options chose.
pub struct Setting {
    /// The name that opens the device.
    pub device: String,
    pub on_gpu: bool,
    pub target: Option<Target>,
    pub size: Size,
    pub workloads: Vec<&'static Workload>,
    pub peers: Vec<Peer>,
    pub python: PathBuf,
    /// The processes of each peer.
    pub jobs: usize,
    /// How often everything is timed in turn.
    pub rounds: usize,
}

impl Setting {
    /// The device, with an empty pool and no programs.
    fn open(&self) -> Result<Device> {
        Ok(Device::open(&self.device)?)
    }

    /// Runs a workload and checks its results.
    fn run(&self, device: &Device, workload: &Workload, size: &[usize], mode: Mode) -> Result<Figures> {
        let mut harness = Harness::new(device, self.target.clone(), mode);
        let outcome = (workload.run)(&mut harness, size);
        eprintln!(
            "{} {size:?}{}",
            workload.name,
            harness.figures.ms.map_or(String::new(), |ms| format!(": {ms:.3} ms"))
        );
        outcome.map_err(|error| format!("{} {size:?}: {error}", workload.name))?;
        Ok(harness.figures)
    }
}
