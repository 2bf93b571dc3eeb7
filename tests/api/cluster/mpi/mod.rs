//! Jobs of several ranks, each of which is this binary running the calling test. `./dev test` also runs the tour so.

mod failures;
mod results;

use std::{
    env,
    process::{self, Command},
    thread,
};

use arraze::{Result, prelude::*};

use crate::support::Child;

/// Debian's names for the launchers, with the options that let ranks crowd onto one machine.
const OPEN_MPI: &[&str] = &["mpirun.openmpi", "--oversubscribe", "--bind-to", "none", "--mca", "btl", "self,vader"];
const MPICH: &[&str] = &["mpirun.mpich"];
/// Runs a command on a network of its own.
const ISOLATED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/isolated");
const IS_RANK: &str = "ARRAZE_TEST_RANK";
const FINISHED: &str = "a rank has finished its body";

/// A job that splits every array. Its ranks use the interpreter, which builds nothing, unless `variables` say otherwise.
struct Job<'a> {
    launcher: &'a [&'a str],
    ranks: usize,
    variables: &'a [(&'a str, &'a str)],
}

impl Job<'_> {
    fn of(ranks: usize) -> Job<'static> {
        Job { launcher: OPEN_MPI, ranks, variables: &[] }
    }

    /// How the job ended, and how many ranks finished `body`; or nothing, if there is no launcher.
    ///
    /// As with `in_child_process`, a test has one body, and comes to it early.
    fn run(&self, body: impl FnOnce(Device) -> Result<()>) -> Option<(Child, usize)> {
        if env::var_os(IS_RANK).is_some() {
            // As `main` would.
            if let Err(error) = Device::auto().and_then(body) {
                eprintln!("Error: {error}");
                process::exit(1);
            }
            println!("{FINISHED}");
            process::exit(0);
        }
        let test = thread::current().name().expect("a test's thread has its name").to_owned();
        let probe = Command::new(ISOLATED).args([self.launcher[0], "--version"]).output();
        if !probe.is_ok_and(|output| output.status.success()) {
            crate::support::say_skipped(format_args!(
                "it needs {}, and leave to make network namespaces",
                self.launcher[0]
            ));
            return None;
        }
        let mut command = Command::new(ISOLATED);
        command.args(self.launcher).args(["-n", &self.ranks.to_string()]);
        command.arg(env::current_exe().unwrap()).args([&test, "--exact", "--nocapture"]);
        command.envs([(IS_RANK, "1"), ("ARRAZE_DEVICE", "mpi:host"), ("ARRAZE_SPLIT_BYTES", "0")]);
        command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
        command.envs([("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_mpi_yield_when_idle", "1"), ("MPIEXEC_TIMEOUT", "900")]);
        let output = command.envs(self.variables.iter().copied()).output().unwrap();
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let log = format!("{stdout}{stderr}");
        assert!(!log.contains("time limit") && !log.contains("TIMED OUT"), "the job hung:\n{log}");
        Some((Child { status: output.status, stderr: stderr.into_owned() }, stdout.matches(FINISHED).count()))
    }

    #[track_caller]
    fn succeeds(&self, body: impl FnOnce(Device) -> Result<()>) {
        if let Some((child, finished)) = self.run(body) {
            let stderr = child.expect_success();
            assert_eq!(finished, self.ranks, "{stderr}");
        }
    }

    #[track_caller]
    fn fails_saying(&self, messages: &[&str], body: impl FnOnce(Device) -> Result<()>) {
        if let Some((Child { status, stderr }, _)) = self.run(body) {
            assert!(!status.success() && messages.iter().all(|message| stderr.contains(message)), "{status}: {stderr}");
        }
    }
}
