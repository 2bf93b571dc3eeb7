//! Gives each thread of a CPU's driver a core of its own.
//!
//! A launch wakes them while the caller still holds a core. Linux then often queues two on one core, and leaves them
//! there for milliseconds after the caller has gone to sleep, so that a kernel on two cores takes twice as long.

use std::{env, fs, mem};

/// A thread is born with the name of the one that starts it, which tells the drivers' threads from the program's.
const NAME: &str = "arraze-opencl";
const OWN_NAME: &str = "/proc/thread-self/comm";

/// Runs `start_drivers` under the name that its threads are to bear.
pub fn naming_threads<R>(start_drivers: impl FnOnce() -> R) -> R {
    let Ok(mut own_name) = fs::read(OWN_NAME) else { return start_drivers() };
    // A refusal costs only time, here and below.
    let _ = fs::write(OWN_NAME, NAME);
    let result = start_drivers();
    // In place of the line's end, so that even an empty name is written.
    own_name.pop();
    own_name.push(0);
    let _ = fs::write(OWN_NAME, own_name);
    result
}

/// Pins the drivers' threads, if a CPU device with so many `compute_units` has just the cores that they may use.
///
/// A smaller device is a share of the machine, whose other cores may be meant for other processes.
pub fn pin_workers(compute_units: usize) {
    let workers = workers();
    let cores = workers.first().map_or(Vec::new(), |&worker| allowed_cores(worker));
    let is_left_to_pocl = env::var_os("POCL_AFFINITY").is_some_and(|value| !value.is_empty());
    if !is_left_to_pocl && compute_units > 1 && compute_units == cores.len() && workers.len() >= compute_units {
        // A driver may have other threads too, but it starts its workers in a row, so they get different cores.
        workers.into_iter().zip(cores.into_iter().cycle()).for_each(|(worker, core)| pin(worker, core));
    }
}

/// The threads that bear [`NAME`], oldest first.
fn workers() -> Vec<libc::pid_t> {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let bears_name = |thread: &fs::DirEntry| {
        fs::read_to_string(thread.path().join("comm")).is_ok_and(|name| name.trim_end() == NAME)
    };
    threads.filter(bears_name).filter_map(|thread| thread.file_name().to_str()?.parse().ok()).collect()
}

fn no_cores() -> libc::cpu_set_t {
    // SAFETY: the set is an array of integers.
    unsafe { mem::zeroed() }
}

fn allowed_cores(thread: libc::pid_t) -> Vec<usize> {
    let mut cores = no_cores();
    // SAFETY: the size is that of the set, which a failure leaves empty.
    unsafe { libc::sched_getaffinity(thread, size_of_val(&cores), &mut cores) };
    // SAFETY: each number is inside the set.
    (0..8 * size_of_val(&cores)).filter(|&core| unsafe { libc::CPU_ISSET(core, &cores) }).collect()
}

fn pin(thread: libc::pid_t, core: usize) {
    let mut cores = no_cores();
    // SAFETY: the number came from such a set.
    unsafe { libc::CPU_SET(core, &mut cores) };
    // SAFETY: the size is that of the set.
    unsafe { libc::sched_setaffinity(thread, size_of_val(&cores), &cores) };
}
