//! The user's own `hadoop` command, whose configuration decides where files lie and jobs run. No shell is involved.

use std::{
    collections::VecDeque,
    env, fs,
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

use crate::cluster::on_path;

/// The environment variable that names Streaming's jar, if it is in none of the usual places.
const STREAMING: &str = "ARRAZE_HADOOP_STREAMING";
/// YARN hands these to a task, but not its `PATH`.
const HOMES: [&str; 3] = ["HADOOP_HOME", "HADOOP_COMMON_HOME", "HADOOP_MAPRED_HOME"];
/// How many of Hadoop's last complaints an error quotes.
const QUOTED_LINES: usize = 8;

/// Where the command is.
pub fn program() -> io::Result<PathBuf> {
    let at_home = || homes().map(|home| home.join("bin/hadoop")).find(|path| path.is_file());
    on_path("hadoop").or_else(at_home).ok_or_else(|| {
        io::Error::other("there is no `hadoop` command on PATH or in HADOOP_HOME/bin: install Hadoop's client")
    })
}

/// Where the jar of Hadoop Streaming is.
pub fn streaming_jar() -> io::Result<PathBuf> {
    if let Some(named) = env::var_os(STREAMING) {
        return fs::canonicalize(&named).map_err(|cause| {
            io::Error::other(format!("cannot find {}, which {STREAMING} names: {cause}", named.display()))
        });
    }
    let installation = fs::canonicalize(program()?)?.ancestors().nth(2).map(Path::to_owned);
    let places = ["share/hadoop/tools/lib", ".", "../hadoop-mapreduce"];
    let folders = installation.into_iter().chain(homes()).flat_map(|home| places.map(|place| home.join(place)));
    let mut files = folders.flat_map(fs::read_dir).flatten().flatten();
    let jar = files.find(|file| {
        file.file_name().to_str().is_some_and(|name| name.starts_with("hadoop-streaming") && name.ends_with(".jar"))
    });
    let absent = || io::Error::other(format!("there is no hadoop-streaming.jar beside `hadoop`: set {STREAMING}"));
    jar.ok_or_else(absent).and_then(|jar| fs::canonicalize(jar.path()))
}

fn homes() -> impl Iterator<Item = PathBuf> {
    HOMES.into_iter().filter_map(env::var_os).flat_map(std::path::absolute)
}

/// The root of the file system that Hadoop is set up for, such as `hdfs://node:8020`, unless that is this machine's.
pub fn default_file_system() -> io::Result<Option<String>> {
    let table = fs_output(&["-df", "/"])?;
    let url = table.split_whitespace().find(|word| word.contains(":/"));
    let url = url.ok_or_else(|| io::Error::other(format!("`hadoop fs -df` names no file system: {table}")))?;
    Ok((!url.starts_with("file:")).then(|| url.to_owned()))
}

/// Runs `hadoop fs` while `talk` feeds it or reads from it.
pub fn fs<T>(arguments: &[&str], talk: impl FnOnce(&mut dyn Write, &mut dyn Read) -> io::Result<T>) -> io::Result<T> {
    run(Command::new(program()?).arg("fs").args(arguments), &mut |_| (), talk)
}

/// What `hadoop fs` prints.
pub fn fs_output(arguments: &[&str]) -> io::Result<String> {
    fs(arguments, |_, output| io::read_to_string(output))
}

/// Runs a command while `watch` sees each line of its log. If it fails, its own words outrank `talk`'s error.
pub fn run<T>(
    command: &mut Command,
    watch: &mut (dyn FnMut(&str) + Send),
    talk: impl FnOnce(&mut dyn Write, &mut dyn Read) -> io::Result<T>,
) -> io::Result<T> {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|cause| io::Error::other(format!("cannot start `hadoop`: {cause}")))?;
    let (Some(mut input), Some(mut output), Some(log)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        unreachable!("all three are piped")
    };
    let (outcome, complaints) = thread::scope(|scope| {
        let complaints = scope.spawn(|| complaints(log, watch));
        let outcome = talk(&mut input, &mut output);
        drop(input);
        (io::copy(&mut output, &mut io::sink()).and(outcome), complaints.join().unwrap_or_default())
    });
    match child.wait()? {
        status if status.success() => outcome,
        status => Err(io::Error::other(format!("`hadoop` failed ({status}){complaints}"))),
    }
}

/// The last lines of a log that are neither chatter nor a part of a stack trace.
fn complaints(log: impl Read, watch: &mut dyn FnMut(&str)) -> String {
    let mut last = VecDeque::new();
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        watch(&line);
        if line.starts_with(|first: char| !first.is_whitespace()) && !line.contains(" INFO ") {
            last.push_back(format!("\n  {line}"));
            last.drain(..last.len().saturating_sub(QUOTED_LINES));
        }
    }
    last.into_iter().collect()
}
