//! Jobs on Hadoop's local runner. `./dev cluster test` also runs the tour on it.

use std::{env, fs};

use arraze::{ErrorKind, io, prelude::*};
use tempfile::tempdir;

use super::{FOLDER, check_medley, damage, given_folder, medley, shards_in};
use crate::support::{in_child_process, noise, on_host};

/// Tasks use the interpreter, which builds nothing, and 100 rows of 5 make three shards.
const SMALL_SHARDS: [(&str, &str); 3] =
    [("ARRAZE_DEVICE", "hadoop:host"), ("ARRAZE_SPLIT_BYTES", "200"), ("ARRAZE_SHARD_BYTES", "800")];

/// How many jobs a child's stderr reports.
pub fn jobs(stderr: &str) -> usize {
    stderr.matches(": submitting ").count()
}

#[test]
fn a_missing_hadoop_is_named() {
    let unset = ["PATH", "HADOOP_HOME", "HADOOP_COMMON_HOME", "HADOOP_MAPRED_HOME"].map(|variable| (variable, ""));
    let child = in_child_process(&unset, || {
        let error = Device::open("hadoop").unwrap_err();
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains("no `hadoop` command"), "{error}");
        let error = io::open_shards::<f32, Ix1>(&Device::host(), "hdfs://localhost/x").unwrap_err();
        assert!(error.to_string().contains("no `hadoop` command"), "{error}");
        Ok(())
    });
    child.expect_success();
}

#[test]
#[ignore = "it needs Hadoop: ./dev cluster test"]
fn shards_go_through_jobs_and_back_to_shards() {
    let (folder, scratch) = (tempdir().unwrap(), tempdir().unwrap());
    let awkward = scratch.path().join("it's $(here) & now");
    fs::create_dir(&awkward).unwrap();
    let paths = [(FOLDER, folder.path().to_str().unwrap()), ("ARRAZE_HADOOP_DIR", awkward.to_str().unwrap())];
    let child = in_child_process(&[&SMALL_SHARDS[..], &paths].concat(), || {
        let (device, from, to) = (Device::auto()?, given_folder().join("a; b"), given_folder().join("mapped"));
        io::save_shards(&from, &Device::host().upload(noise((100, 5)))?)?;
        let x = io::open_shards(&device, &from)?;
        let plan = device.jit(|x: Expr2<f32>| x.sum()).explain(&x)?.to_string();
        assert!(plan.contains("stage 2") && plan.contains("8 bytes"), "{plan}");
        let plan = device.jit(medley).explain((noise(5), &x, noise(100)))?.to_string();
        assert!(plan.contains("this filter kept") && !plan.contains("not split"), "{plan}");

        let mapped = check_medley(&device, &x)?;
        io::save_shards(&to, &mapped)?;
        assert_eq!(shards_in(&to).len(), 3);
        assert_eq!(io::open_shards::<f32, Ix2>(&Device::host(), &to)?.to_ndarray()?, mapped.to_ndarray()?);
        Ok(())
    });
    assert_eq!(jobs(&child.expect_success()), 4, "one for the filter, two for the scan, and one to save");
    assert_eq!(fs::read_dir(awkward).unwrap().count(), 0, "no temporary file is left");
}

#[test]
#[ignore = "it needs Hadoop: ./dev cluster test"]
fn a_damaged_shard_or_a_dead_worker_is_an_error_and_never_a_smaller_sum() {
    let child = in_child_process(&SMALL_SHARDS, || {
        let (device, folder) = (Device::auto()?, tempdir()?);
        io::save_shards(folder.path(), &Device::host().upload(noise((100, 5)))?)?;
        let (x, sum) = (io::open_shards(&device, folder.path())?, device.jit(|x: Expr2<f32>| x.sum()));
        let name = damage(&shards_in(folder.path())[1]);
        let error = sum.call(&x).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Io && error.to_string().contains(&format!("{name}: it is damaged")),
            "{error}"
        );

        // SAFETY: no other thread of this child reads the environment.
        unsafe { env::set_var("ARRAZE_WORKER", "/bin/false") };
        let error = sum.call(&x).unwrap_err().to_string();
        assert!(error.contains("subprocess failed with code 1"), "{error}");
        Ok(())
    });
    child.expect_success();
}

#[test]
#[ignore = "it needs Hadoop: ./dev cluster test"]
fn a_loop_takes_a_job_for_each_exchange_and_a_fault_in_a_task_quotes_its_line() {
    let child = in_child_process(&SMALL_SHARDS, || {
        let (device, grid) = (Device::auto()?, noise((100, 5)));
        let spread = |u: Expr2<f32>, steps: Expr0<i32>| iterate(steps, u, |u| u + u.at_offset([1, 0], Boundary::Wrap));
        assert_eq!(device.jit(spread).call((&grid, 2))?.to_ndarray()?, on_host(spread, (&grid, 2)));

        let pick = device.jit(|x: Expr1<f32>, i: Expr1<i32>| x.at(i));
        let error = pick.call((noise(4), Array1::from_iter((0..100).map(|i| i / 24))))?.wait().unwrap_err();
        assert!(error.kind() == ErrorKind::Fault && error.to_string().contains("x.at(i)"), "{error}");
        Ok(())
    });
    assert_eq!(jobs(&child.expect_success()), 3);
}

#[test]
#[ignore = "it needs Hadoop: ./dev cluster test"]
fn what_cannot_be_split_and_does_not_fit_is_refused_before_any_job() {
    let child = in_child_process(&SMALL_SHARDS, || {
        let device = Device::open("hadoop:cpu")?;
        device.set_memory_budget(1000)?;
        let error = device.jit(|x: Expr1<f32>| (x + 1.0).sort(Axis(0))).call(noise(500)).unwrap_err();
        assert!(error.kind() == ErrorKind::OutOfMemory && error.to_string().contains(".sort(Axis(0))"), "{error}");
        Ok(())
    });
    assert_eq!(jobs(&child.expect_success()), 0);
}
