//! Jobs on real HDFS and YARN, which `./dev cluster test` starts.

use std::{env, fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use arraze::{ErrorKind, io, prelude::*};

use super::{hadoop::jobs, logistic_gradient};
use crate::support::{assert_close, in_child_process};

/// Of `f32`, 1 GiB: eight shards of the default size.
const SHAPE: (usize, usize) = (1 << 20, 256);

/// A worker whose first attempt at the fourth task is killed once it has begun to read its shard.
const DOOMED_WORKER: &str = r#"#!/bin/bash
[[ $mapreduce_task_attempt_id == *_m_000003_0 ]] || exec "WORKER"
"WORKER" <&0 &
until (($(sed -n 's/^rchar: //p' /proc/$!/io) > 10000000)); do sleep 0.02; done
kill -KILL $!
wait $!
"#;

fn hadoop_fs(arguments: &[&str]) -> String {
    let output = Command::new("hadoop").arg("fs").args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "it needs YARN, and minutes: ./dev cluster test"]
fn a_gradient_over_a_gibibyte_survives_a_killed_task() {
    let child = in_child_process(&[], || {
        let local = Device::open("cpu")?;
        let data = local.jit(|| {
            let x: Expr2<f32> = Key::new(scalar(1)).normal(SHAPE);
            (Key::new(scalar(2)).normal(SHAPE.1) * 0.1, x, x.sum_axis(Axis(1)).gt(0.0).cast::<f32>())
        });
        let (weights, x, y) = data.call(())?;
        let expected = local.jit(logistic_gradient).call((&weights, &x, &y))?.to_ndarray()?;
        io::save_shards("hdfs:///tmp/gradient/the x", &x)?;
        io::save_shards("hdfs:///tmp/gradient/the y", &y)?;
        drop((x, data));

        let cluster = Device::open("hadoop")?;
        let x = io::open_shards(&cluster, "hdfs:///tmp/gradient/the x")?;
        let y = io::open_shards(&cluster, "hdfs:///tmp/gradient/the y")?;
        let gradient = cluster.jit(logistic_gradient);
        let found = gradient.call((&weights, &x, &y))?.to_ndarray()?;
        assert_close(&found, &expected, 1e-7, "the gradient");
        assert!(cluster.stats().peak_bytes < 1 << 20, "the driver holds no shard");

        let (folder, worker) = (tempfile::tempdir()?, env::current_exe()?.with_file_name("../arraze-worker"));
        let doomed = folder.path().join("worker");
        fs::write(&doomed, DOOMED_WORKER.replace("WORKER", worker.to_str().unwrap()))?;
        fs::set_permissions(&doomed, PermissionsExt::from_mode(0o755))?;
        // SAFETY: the driver's threads are idle, and nothing else in this child reads the environment.
        unsafe { env::set_var("ARRAZE_WORKER", doomed) };
        assert_eq!(gradient.call((&weights, &x, &y))?.to_ndarray()?, found, "a retry changes no bit");
        assert_eq!(hadoop_fs(&["-ls", "-C", "/tmp"]).matches("arraze").count(), 0, "no temporary file is left");
        Ok(())
    });
    let stderr = child.expect_success();
    println!("{stderr}");
    assert_eq!((jobs(&stderr), stderr.matches("submitting 8 tasks").count()), (2, 2));
    assert!(stderr.contains("_m_000003_0 failed"));
}

#[test]
#[ignore = "it needs YARN, and minutes: ./dev cluster test"]
fn a_checkpoint_in_hdfs_is_replaced_and_a_lost_or_damaged_shard_is_named() {
    let variables = [("ARRAZE_DEVICE", "hadoop:host"), ("ARRAZE_SPLIT_BYTES", "0"), ("ARRAZE_SHARD_BYTES", "32")];
    let child = in_child_process(&variables, || {
        let (device, folder) = (Device::auto()?, "hdfs:///tmp/checkpoint");
        io::save_shards(folder, &Device::host().upload(Array1::from_iter(0..16))?)?;
        io::save_shards(folder, &io::open_shards::<i32, Ix1>(&device, folder)?)?;
        let x = io::open_shards(&device, folder)?;
        assert_eq!(x.to_ndarray()?, Array1::from_iter(0..16));
        let files = hadoop_fs(&["-ls", "-C", folder]);
        let [_manifest, first, second] = files.lines().collect::<Vec<_>>()[..] else { panic!("{files}") };
        let name = Path::new(second).file_name().unwrap().to_str().unwrap();

        hadoop_fs(&["-cp", "-f", first, second]);
        let error = device.jit(|x: Expr1<i32>| x.sum()).call(&x).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Io && error.to_string().contains(&format!("{name}: it is damaged")),
            "{error}"
        );
        hadoop_fs(&["-rm", second]);
        for error in [x.to_ndarray().unwrap_err(), io::open_shards::<i32, Ix1>(&device, folder).unwrap_err()] {
            assert!(error.to_string().contains(name), "{error}");
        }
        Ok(())
    });
    child.expect_success();
}
