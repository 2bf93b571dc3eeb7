//! MPI, Hadoop, and split arrays in files.

mod hadoop;
mod mpi;
mod shards;
#[cfg(unix)]
mod yarn;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use arraze::{Result, prelude::*};

use crate::support::{assert_close, noise, on_host};

/// How a test tells its child processes where its files are.
const FOLDER: &str = "ARRAZE_TEST_FOLDER";

/// The folder that the parent process made.
fn given_folder() -> PathBuf {
    env::var_os(FOLDER).expect("the parent names a folder").into()
}

/// The `.npy` files of a folder, in the order of their names.
fn shards_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut shards: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "npy")).collect();
    shards.sort();
    shards
}

/// Changes one bit of a shard's last element, and gives the shard's name.
fn damage(shard: &Path) -> String {
    let mut bytes = fs::read(shard).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(shard, bytes).unwrap();
    shard.file_name().unwrap().to_str().unwrap().into()
}

fn logistic_gradient(weights: Expr1<f32>, x: Expr2<f32>, y: Expr1<f32>) -> Expr1<f32> {
    grad(weights, |weights| {
        let p = 1.0 / (1.0 + (-x.dot(weights)).exp());
        -(y * p.ln() + (1.0 - y) * (1.0 - p).ln()).mean()
    })
}

/// A map, a gradient, a histogram, a scan, a filter and random numbers.
fn medley(weights: Expr1<f32>, x: Expr2<f32>, y: Expr1<f32>) -> (Expr2<f32>, [Expr1<f32>; 4], Expr1<i32>) {
    let (gradient, draws) = (logistic_gradient(weights, x, y), Key::new(scalar(7)).uniform(x.nrows()));
    (x * weights, [gradient, y.cumsum(Axis(0)), y.filter(y.gt(0.5)), draws], (y * 8.0).cast::<i32>().bincount(8))
}

/// Runs [`medley`] on `x`, which is on `device`, and compares it with the interpreter. It returns the map's result.
fn check_medley(device: &Device, x: &DeviceArray<f32, Ix2>) -> Result<DeviceArray<f32, Ix2>> {
    let (rows, columns) = x.dim()?;
    let (weights, y) = (noise(columns) - 0.5, noise(rows));
    let results = device.jit(medley).call((&weights, x, &y))?;
    let (found, expected) = (download(&results).wait()?, on_host(medley, (&weights, x.to_ndarray()?, &y)));
    assert_eq!((&found.0, &found.1[2..], &found.2), (&expected.0, &expected.1[2..], &expected.2));
    assert_close(&found.1[0], &expected.1[0], 1e-6, "the gradient");
    assert_close(&found.1[1], &expected.1[1], 1e-6, "the scan");
    Ok(results.0)
}
