//! Devices that reach beyond one machine, on engines that people already run.
//!
//! Both run the stages of the compiler's `split` pass. Under `mpi` every rank runs the user's program and holds its own
//! rows. Under `hadoop` one program drives jobs, and the rows lie in files.

pub mod hadoop;
pub mod mpi;

use std::{env, path::PathBuf};

use arraze_compiler::{
    error::{ErrorKind, Report, Result},
    staged::{Collected, Staged},
};

use crate::Device;

impl Device {
    /// This process's number among the [`ranks`](Device::ranks), from 0. Every rank runs `main`, so let one print.
    pub fn rank(&self) -> usize {
        mpi::world_of(self).map_or(0, |world| world.rank)
    }

    /// How many processes share it: the ranks of the job for `mpi`, and 1 for any other device.
    pub fn ranks(&self) -> usize {
        mpi::world_of(self).map_or(1, |world| world.ranks)
    }
}

/// Opens `mpi` or `hadoop`, after which a colon may name each node's own device. It gives nothing for any other name.
pub fn open(name: &str) -> Option<Result<Device>> {
    let (engine, node) = name.split_once(':').map_or((name, None), |(engine, node)| (engine, Some(node)));
    match engine {
        "mpi" => Some(mpi::open(name, node)),
        "hadoop" => Some(hadoop::open(name, node)),
        _ => None,
    }
}

/// Refuses a function that would put more of a split array together on `node` than that can hold.
pub fn check_collected(staged: &Staged, node: &Device) -> Result<()> {
    let budget = node.memory_budget();
    let Some(Collected { site, what, bytes }) = staged.collected.iter().find(|array| array.bytes as u64 > budget)
    else {
        return Ok(());
    };
    let report =
        Report::new(ErrorKind::OutOfMemory, format!("a cluster cannot split {what}, and one node cannot hold it"));
    Err(report.with_label(*site, format!("this needs {bytes} bytes on {node}, whose budget is {budget}")).into())
}

/// Where a shell would find this command.
fn on_path(command: &str) -> Option<PathBuf> {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH")?).flat_map(std::path::absolute).collect();
    folders.into_iter().map(|folder| folder.join(command)).find(|path| path.is_file())
}
