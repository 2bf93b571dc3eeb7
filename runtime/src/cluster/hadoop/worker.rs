//! `arraze-worker`, the mapper of every job: it builds a task's graph for its node's device, and runs it.

use std::{
    env, fs,
    io::{self, Write},
    path::Path,
    process::ExitCode,
    thread,
    time::Duration,
};

use arraze_compiler::{
    error::{Error, ErrorKind, Result},
    graph::HostArray,
};

use super::job::{self, Answer, Job, Output};
use crate::{
    compiled::Compiled,
    io::shards::{Folder, Shard},
    select,
};

/// Hadoop kills a task that is silent for ten minutes, and a kernel may take longer.
const HEARTBEAT: Duration = Duration::from_secs(30);

/// Answers for each task whose number ends a line of stdin. If it fails instead, Hadoop runs the task again.
pub fn main() -> ExitCode {
    thread::spawn(|| {
        loop {
            thread::sleep(HEARTBEAT);
            eprintln!("reporter:status:computing");
        }
    });
    serve().map_or_else(|error| fail(&error), |()| ExitCode::SUCCESS)
}

fn fail(error: &Error) -> ExitCode {
    eprintln!("arraze-worker: {error}");
    ExitCode::FAILURE
}

fn serve() -> Result<()> {
    let bytes = fs::read(job::FILE).map_err(|cause| {
        io::Error::other(format!("cannot read {}: {cause}; only Hadoop starts this program, for arraze", job::FILE))
    })?;
    let job = Job::decode(&bytes).map_err(|cause| io::Error::other(format!("cannot read {}: {cause}", job::FILE)))?;
    for line in io::stdin().lines() {
        let task = line?.split_whitespace().next_back().and_then(|number| number.parse::<usize>().ok());
        let task =
            task.filter(|&task| task < job.orders.len()).ok_or_else(|| io::Error::other("there is no such task"))?;
        match carry_out(&job, task) {
            Err(error) if deserves_another_try(&error) => return Err(error),
            outcome => io::stdout().write_all(Answer(outcome).to_lines(task)?.as_bytes())?,
        }
    }
    Ok(())
}

fn carry_out(job: &Job, task: usize) -> Result<Vec<Output>> {
    let order = &job.orders[task];
    let compile = |graph| -> Result<_> {
        let device = select::of_node(job.device.as_deref(), task)?;
        Ok(Compiled::new(device.clone(), device.target().into(), graph, job.level))
    };
    let results = order.carry_out(order.graph.clone().map(compile).transpose()?.as_ref())?;
    let folder = Folder::at(Path::new(&job.folder))?;
    let deliver = |array: HostArray| match array.ty().bytes() >= job.least_filed_bytes {
        true => Shard::write(&folder, &job.prefix, &array).map(Output::Filed),
        false => Ok(Output::Sent(array)),
    };
    results.into_iter().map(deliver).collect()
}

/// A file or a device may fail on one node alone, so YARN gets one try elsewhere. The second attempt answers with its
/// error, which would otherwise reach only the node's log. The local runner never tries again.
fn deserves_another_try(error: &Error) -> bool {
    let setting = |name| env::var(name).unwrap_or_default();
    error.kind() != ErrorKind::Fault
        && setting("mapreduce_framework_name") == "yarn"
        && setting("mapreduce_task_attempt_id").ends_with("_0")
}
