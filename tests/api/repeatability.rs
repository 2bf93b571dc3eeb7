//! What races would disturb gives the same bits in every run.

use std::{
    env,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use arraze::{Result, prelude::*};

use crate::support::{assert_identical, device, device_name, fresh_device, in_child_process, schedules};

#[test]
fn float_scatters_scans_and_histograms_repeat() -> Result<()> {
    // Terms of very different sizes, so that any other order of addition shows.
    let x = Array1::from_shape_fn(1_000_000, |i| (i as f32).sin() * 10_f32.powi(i as i32 % 7));
    let sums = |x: Expr1<f32>| {
        let position = arange(x.len());
        let into = |bins: usize| Expr1::zeros(bins).scatter_add((position * 7919).rem_euclid(bins as i32), x);
        let counts = x.histogram(1024, -1e3, 1e3).cast::<f32>();
        [into(3), into(1000), into(100_000), x.segment_sum(position / 333, 3004), x.cumsum(Axis(0)), counts]
    };
    for backend in schedules() {
        // Only a real GPU runs work-items in orders that vary, and it is quick.
        let runs = if backend.device.kind() == DeviceKind::Gpu { 100 } else { 20 };
        let (sums, x) = (backend.jit(sums), backend.device.upload(&x)?);
        let first = download(sums.call(&x)?).wait()?;
        assert!(first.iter().all(|sums| sums.iter().all(|sum| sum.is_finite()) && sums.iter().any(|&sum| sum != 0.0)));
        for run in 1..runs {
            for (which, again) in download(sums.call(&x)?).wait()?.iter().enumerate() {
                assert_identical(again, &first[which], format_args!("result {which} of run {run} under {backend}"));
            }
        }
    }
    Ok(())
}

/// A sum, a running sum, a scatter and the gradient of a gather, as a digest of their bits.
fn digest(device: &Device) -> Result<String> {
    let x = Array1::from_shape_fn(1_000_000, |i| (i as f32).sin() * 10_f32.powi(i as i32 % 7));
    let sums = device.jit(|x: Expr1<f32>| {
        let (bins, zeros) = (arange(x.len()) % 3, Expr1::zeros(3));
        ravel((x.sum(), x.cumsum(Axis(0)), zeros.scatter_add(bins, x), grad(zeros, |table| table.at(bins).dot(x))))
    });
    let bits = sums.call(&x)?.to_ndarray()?.mapv(f32::to_bits);
    Ok(format!("digest {:x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(bits)))
}

#[test]
fn a_new_process_gives_the_same_bits_with_a_cold_cache_or_a_warm_one() -> Result<()> {
    // A child exits without dropping anything.
    let folder = env::var_os("ARRAZE_TEST_CHILD").is_none().then(tempfile::tempdir).transpose()?;
    let cache = folder.as_ref().map_or("", |folder| folder.path().to_str().unwrap());
    let variables = [("ARRAZE_DEVICE", &*device_name()), ("ARRAZE_CACHE_DIR", cache)];
    let run = || {
        let device = fresh_device();
        digest(&device).map(|digest| eprintln!("{digest}, built: {}", device.stats().builds > 0))
    };
    let [cold, warm] = [(); 2].map(|()| in_child_process(&variables, run).expect_success());
    let digest = digest(&device())?;
    assert_eq!([cold, warm], [true, false].map(|has_built| format!("{digest}, built: {has_built}\n")));
    Ok(())
}
