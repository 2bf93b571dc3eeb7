//! What `mpirun` or `srun` tells a process, and which library goes with it.

use std::{env, ffi::OsString};

use arraze_compiler::error::{ErrorKind, Report, Result};

use super::library::{self, Transport};

/// The environment variable that names the library, if the usual names do not find it.
const LIBRARY: &str = "ARRAZE_MPI_LIBRARY";
const OPEN_MPI: &[&str] = &["libmpi.so.40", "libmpi.40.dylib"];
/// Intel MPI, MVAPICH and Cray's MPI have MPICH's interface.
const MPICH: &[&str] = &["libmpich.so.12", "libmpi.so.12", "libmpi_cray.so.12", "libmpi.12.dylib"];
/// A variable that a launcher sets, and the libraries that speak to that launcher.
const LAUNCHERS: [(&str, &[&str]); 3] =
    [("OMPI_COMM_WORLD_RANK", OPEN_MPI), ("PMI_RANK", MPICH), ("PMIX_RANK", OPEN_MPI)];

/// Joins the job that this process was started in.
pub fn join() -> Result<Box<dyn Transport>> {
    let failure = |message: String, note: String| Report::new(ErrorKind::Device, message).with_note(note).into();
    let Some((_, usual)) = LAUNCHERS.iter().find(|(variable, _)| env::var_os(variable).is_some()) else {
        let mut advice = "start it as `ARRAZE_DEVICE=mpi mpirun -n 8 PROGRAM`".to_owned();
        if crate::cluster::on_path("mpirun").is_none() {
            advice += "; there is no `mpirun` on PATH, so first install Open MPI or MPICH (Debian's `openmpi-bin`)";
        }
        return Err(failure("the device `mpi` needs a program that `mpirun` started".into(), advice));
    };
    let names = env::var_os(LIBRARY).map_or_else(|| usual.iter().map(OsString::from).collect(), |name| vec![name]);
    let mut problems = String::new();
    let joined = names.iter().find_map(|name| {
        library::join(name).inspect_err(|error| problems += &format!("\n  {}: {error}", name.display())).ok()
    });
    let advice = format!("install the library of this `mpirun` on every node, or set {LIBRARY} to its path");
    let Some(transport) = joined else { return Err(failure(format!("cannot load an MPI library{problems}"), advice)) };

    // A library that cannot speak to the launcher makes each process a job of its own, and says nothing.
    let (_, ranks) = transport.position();
    match number(&["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"]) {
        Some(started) if started != ranks => {
            Err(failure(format!("`mpirun` started {started} ranks, but the MPI library finds {ranks}"), advice))
        }
        _ => Ok(transport),
    }
}

/// This process's place among the ranks on its machine.
pub fn local_rank() -> Option<usize> {
    number(&["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"])
}

fn number(variables: &[&str]) -> Option<usize> {
    variables.iter().find_map(|variable| env::var(variable).ok()?.parse().ok())
}
