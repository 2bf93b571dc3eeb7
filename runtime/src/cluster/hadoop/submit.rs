//! Runs a job on stock Hadoop Streaming, as map tasks alone.

use std::{
    env, fs,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use super::{
    command,
    job::{self, Answer, Job},
};
use crate::{cluster::on_path, io::shards::Folder};

const WORKER: &str = "arraze-worker";
/// The environment variable that names the worker, if it is neither beside the program nor on `PATH`.
const WORKER_VARIABLE: &str = "ARRAZE_WORKER";
/// What a task needs beside its arrays: Streaming's JVM, that of `hadoop fs`, and the OpenCL compiler.
const BASE_MEGABYTES: usize = 1024;

/// Each task's answer. Hadoop's own input and output lie in `scratch`.
pub fn submit(job: &Job, scratch: &Folder) -> io::Result<Vec<Answer>> {
    let (jar, worker, tasks) = (command::streaming_jar()?, worker()?, job.orders.len());
    if scratch.path().contains(',') {
        return Err(io::Error::other(format!("Hadoop takes {} for a list of folders", scratch.path())));
    }
    let numbers: String = (0..tasks).map(|task| format!("{task}\n")).collect();
    scratch.write("tasks", |file| file.write_all(numbers.as_bytes()))?;

    // The local runner links a job's files into the working directory, which must therefore be an empty one.
    let desk = Folder::at(&env::temp_dir())?.temporary()?;
    fs::write(desk.join(job::FILE), job.encode()?)?;
    fs::copy(worker, desk.join(WORKER))?;
    fs::create_dir(desk.join("run"))?;

    let input_bytes = job.orders.iter().map(|order| order.inputs.iter().map(|input| input.ty.bytes()).sum::<usize>());
    let settings = [
        ("mapreduce.job.name", "arraze".into()),
        ("mapreduce.job.reduces", "0".into()),
        ("mapreduce.input.lineinputformat.linespermap", "1".into()),
        ("mapreduce.client.progressmonitor.pollinterval", "200".into()),
        // A task's arrays are on the host and on the device, and so are its results.
        ("mapreduce.map.memory.mb", (BASE_MEGABYTES + 4 * (input_bytes.max().unwrap_or(0) >> 20)).to_string()),
    ];
    let mut hadoop = Command::new(command::program()?);
    hadoop.current_dir(desk.join("run")).arg("jar").arg(jar);
    hadoop.args(settings.iter().flat_map(|(name, value)| ["-D".into(), format!("{name}={value}")]));
    hadoop.args(["-files", &format!("../{WORKER},../{}", job::FILE), "-mapper", &format!("./{WORKER}")]);
    hadoop.args(["-inputformat", "org.apache.hadoop.mapred.lib.NLineInputFormat"]);
    hadoop.args(["-input", &scratch.url("tasks"), "-output", &scratch.url("answers")]);

    let mut progress = Progress::new(tasks);
    command::run(&mut hadoop, &mut |line| progress.follow(line), |_, _| Ok(()))?;
    Answer::from_lines(&Folder::at(Path::new(&scratch.join("answers")))?.read_all("part-")?, tasks)
}

/// Cargo puts the worker one folder above tests and examples.
fn worker() -> io::Result<PathBuf> {
    if let Some(named) = env::var_os(WORKER_VARIABLE) {
        return fs::canonicalize(&named).map_err(|cause| {
            io::Error::other(format!("cannot find {}, which {WORKER_VARIABLE} names: {cause}", named.display()))
        });
    }
    let program = env::current_exe()?;
    let beside = program.ancestors().skip(1).take(2).map(|folder| folder.join(WORKER)).find(|path| path.is_file());
    beside.or_else(|| on_path(WORKER)).ok_or_else(|| {
        io::Error::other(format!(
            "there is no `{WORKER}` beside this program or on PATH: \
             run `cargo install --path runtime` in arraze's repository, or set {WORKER_VARIABLE}"
        ))
    })
}

/// Tells on stderr how a job is doing, from Hadoop's log.
struct Progress {
    /// How many jobs this process has started.
    number: usize,
    /// Whether the last line is open, to be overwritten.
    is_open: bool,
}

impl Progress {
    fn new(tasks: usize) -> Progress {
        static JOBS: AtomicUsize = AtomicUsize::new(0);
        let mut progress = Progress { number: JOBS.fetch_add(1, Ordering::Relaxed) + 1, is_open: false };
        progress.say(&format!("submitting {tasks} tasks"));
        progress
    }

    fn follow(&mut self, line: &str) {
        if let Some((_, id)) = line.split_once("Running job: ") {
            self.say(&format!("running as {id}"));
        } else if let Some((attempt, _)) = after(line, "Task Id : ").split_once(", Status : FAILED") {
            self.say(&format!("{attempt} failed"));
        } else if let Some((percent, _)) = after(line, " map ").split_once("% reduce") {
            self.is_open = io::stderr().is_terminal();
            eprint!("arraze: Hadoop job {}: {percent}%{}", self.number, if self.is_open { '\r' } else { '\n' });
        }
    }

    fn say(&mut self, news: &str) {
        self.is_open = false;
        eprintln!("arraze: Hadoop job {}: {news}", self.number);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_open {
            eprintln!();
        }
    }
}

fn after<'a>(line: &'a str, mark: &str) -> &'a str {
    line.split_once(mark).map_or("", |(_, rest)| rest)
}
