//! The program that Hadoop runs in each task of arraze's jobs.

use std::{env, fs, path::PathBuf, process::ExitCode};

fn main() -> ExitCode {
    // YARN gives a task no `PATH` and a home that it cannot write to. PoCL needs a linker, and a place for its cache.
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let is_writable = |folder: PathBuf| {
        let trial = folder.join(format!("arraze-{}", std::process::id()));
        fs::create_dir_all(&trial).and_then(|()| fs::remove_dir(trial)).is_ok()
    };
    // SAFETY: there is no other thread yet.
    unsafe {
        if env::var_os("PATH").is_none() {
            env::set_var("PATH", "/usr/local/bin:/usr/bin:/bin");
        }
        // Without Kerberos, `hadoop fs` would reach HDFS as the account that runs YARN, and not as the job's owner.
        if let (None, Some(owner)) = (env::var_os("HADOOP_USER_NAME"), env::var_os("mapreduce_job_user_name")) {
            env::set_var("HADOOP_USER_NAME", owner);
        }
        if let (false, Ok(own_folder)) = (cache.is_some_and(is_writable), env::current_dir()) {
            env::set_var("XDG_CACHE_HOME", own_folder);
        }
    }
    arraze::hadoop_worker()
}
