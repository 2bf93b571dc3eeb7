//! The device `hadoop`: a driver that runs each split stage as a MapReduce job, and all else on its own machine.
//!
//! Its arrays are [`Mosaic`]s: descriptions of which rows lie in which files. So an exchange moves nothing. It only
//! changes what the next job's tasks are told to read.

pub mod command;
mod function;
pub mod job;
mod submit;
mod worker;

use std::{
    env,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use arraze_compiler::{
    error::{ErrorKind, Report, Result},
    graph::{ArrayType, HostArray},
    staged::Part,
    target::Rewriting,
    tree::Leaf,
};

use self::job::{Answer, Job, Order, Output};
pub use self::{function::Submitted, worker::main as worker};
use crate::{
    Device,
    array::{Contents, Stored, to_host_array},
    group::least_split_bytes,
    io::shards::{self, Folder, Mosaic, Shard},
    select,
};

/// The environment variable that names the folder for arrays between jobs.
const FOLDER: &str = "ARRAZE_HADOOP_DIR";
/// A result comes back with its task's answer, and not in a file, if so many of it are less than a shard.
const SENT_PER_SHARD: usize = 1024;

/// What stands behind the device.
pub struct Driver {
    /// Where the work runs that is not split.
    pub local: Device,
    /// The kind of device that tasks run on, if not each node's best.
    node: Option<String>,
    least_split_bytes: usize,
    shard_bytes: usize,
    /// Where temporary folders go. Finding out starts a JVM, so it waits until one is needed.
    scratch: OnceLock<Folder>,
}

/// Opens the device, if there is a `hadoop` command.
pub fn open(address: &str, node: Option<&str>) -> Result<Device> {
    command::program().map_err(|cause| Report::new(ErrorKind::Device, cause.to_string()))?;
    // The nodes may have GPUs though this machine has none.
    let local = select::of_node(node.filter(|kind| !["gpu", "accelerator"].contains(kind)), 0)?;
    let shard_bytes = shards::shard_bytes()?;
    let least_split_bytes = least_split_bytes(shard_bytes)?;
    let driver = Driver { local, node: node.map(Into::into), least_split_bytes, shard_bytes, scratch: OnceLock::new() };
    Ok(Device::of_hadoop(address.into(), driver))
}

impl Driver {
    /// An array of `device`, which this is the driver of. It goes to files if it fills more than one shard.
    pub fn upload(&self, device: &Device, leaf: Leaf) -> Result<Arc<Stored>> {
        Ok(filed(device, self.keep(to_host_array(leaf)?)?))
    }

    /// Has a job write the parts of an array to `folder` as shards, whose names start with `prefix`.
    pub fn save(&self, array: &Mosaic, parts: &[Part], folder: &Folder, prefix: &str) -> Result<Vec<Shard>> {
        let orders =
            parts.iter().map(|part| Order { graph: None, inputs: vec![array.cut(part)], filtered: 0 }).collect();
        let job = Job { prefix: prefix.into(), least_filed_bytes: 0, ..self.job(orders, Rewriting::default(), folder) };
        let outputs = outputs_of(&job, &self.temporary()?)?.into_iter().flatten();
        Ok(outputs.filter_map(|output| if let Output::Filed(shard) = output { Some(shard) } else { None }).collect())
    }

    /// Carries out orders as the tasks of one job.
    fn run(&self, orders: Vec<Order>, level: Rewriting) -> Result<Vec<Vec<Mosaic>>> {
        let folder = Arc::new(self.temporary()?);
        let array = |output| match output {
            Output::Sent(array) => Mosaic::in_memory(array),
            Output::Filed(shard) => Mosaic::in_file(&folder, shard),
        };
        let outputs = outputs_of(&self.job(orders, level, &folder), &folder)?;
        Ok(outputs.into_iter().map(|outputs| outputs.into_iter().map(array).collect()).collect())
    }

    fn job(&self, orders: Vec<Order>, level: Rewriting, folder: &Folder) -> Job {
        let (device, least_filed_bytes) = (self.node.clone(), self.shard_bytes.div_ceil(SENT_PER_SHARD));
        Job { device, level, folder: folder.path().into(), prefix: "result".into(), least_filed_bytes, orders }
    }

    /// An array in memory travels to every task that reads any of it, so a large one is written out.
    fn keep(&self, array: HostArray) -> Result<Mosaic> {
        let (whole, ty) = (Mosaic::in_memory(array.clone()), array.ty());
        if ty.bytes() <= self.shard_bytes.max(self.least_split_bytes) {
            return Ok(whole);
        }
        let (folder, axis) = (Arc::new(self.temporary()?), shards::first_axis(&ty));
        let shards = shards::write(&whole, axis, &folder, "array")?;
        Ok(Mosaic::of_shards(&ty, axis, &folder, shards))
    }

    fn is_large(&self, ty: &ArrayType) -> bool {
        ty.len() > 1 && ty.bytes() >= self.least_split_bytes
    }

    /// A new folder that every node reaches.
    fn temporary(&self) -> Result<Folder> {
        let find = || match env::var_os(FOLDER).filter(|named| !named.is_empty()) {
            Some(named) => Folder::at(Path::new(&named)),
            None => Folder::at(
                &command::default_file_system()?
                    .map_or_else(env::temp_dir, |root| PathBuf::from(format!("{}/tmp", root.trim_end_matches('/')))),
            ),
        };
        let made = match self.scratch.get() {
            Some(scratch) => scratch.temporary(),
            None => find().and_then(|found| self.scratch.get_or_init(|| found).temporary()),
        };
        made.map_err(|cause| {
            let report = Report::new(ErrorKind::Io, format!("cannot make a folder for Hadoop's jobs: {cause}"));
            report.with_note(format!("{FOLDER} names the folder to make it in")).into()
        })
    }
}

/// An array of the Hadoop device `device`.
pub fn filed(device: &Device, array: Mosaic) -> Arc<Stored> {
    Stored::new(device, array.ty.clone(), Contents::Filed(Arc::new(array)))
}

/// Runs a job, and gives what each task made or else the error of the first that failed.
fn outputs_of(job: &Job, scratch: &Folder) -> Result<Vec<Vec<Output>>> {
    let answers = submit::submit(job, scratch);
    let answers = answers.map_err(|cause| Report::new(ErrorKind::Device, format!("a Hadoop job failed: {cause}")))?;
    answers.into_iter().map(|Answer(outputs)| outputs).collect()
}
