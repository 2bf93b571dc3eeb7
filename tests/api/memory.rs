//! Buffers are reused, nothing grows without bound, and running out is an error.

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{backends, fresh_device, schedules_on};

const MIB: u64 = 1 << 20;

#[test]
fn a_chain_of_calls_lives_in_two_buffers() -> Result<()> {
    let device = fresh_device();
    let step = device.jit(|x: Expr1<f32>| x + 1.0);
    let mut x = device.upload(Array1::zeros(1 << 20))?;
    for _ in 0..50 {
        x = step.call(x)?;
    }
    assert!(x.to_ndarray()? == Array1::from_elem(1 << 20, 50.0));
    assert_eq!(device.stats().peak_bytes, 2 * 4 * MIB);
    Ok(())
}

#[test]
fn an_array_that_is_still_held_keeps_its_values() -> Result<()> {
    let x = Array2::from_shape_fn((1024, 1024), |(i, j)| (1024 * i + j) as i32);
    for backend in backends() {
        let symmetrise = backend.jit(|x: Expr2<i32>| x + x.t());
        let kept = backend.device.upload(&x)?;
        for sum in [symmetrise.call(kept.clone())?, symmetrise.call(backend.device.upload(&x)?)?] {
            assert!(sum.to_ndarray()? == &x + &x.t(), "{backend}");
        }
        assert!(kept.to_ndarray()? == x, "{backend}");
    }
    Ok(())
}

#[test]
fn an_empty_array_owns_no_buffer_and_needs_no_kernel() -> Result<()> {
    let device = fresh_device();
    let x = device.upload(Array2::<f32>::zeros((0, 3)))?;
    let y = device.jit(|x: Expr2<f32>, y: Expr2<f32>| x + y).call((&x, &Array2::zeros((0, 3))))?;
    y.wait()?;
    assert_eq!((y.to_ndarray()?.dim(), download(&x).wait()?.dim()), ((0, 3), (0, 3)));
    let stats = device.stats();
    assert_eq!((stats.peak_bytes, stats.launches, stats.builds), (0, 0, 0));
    Ok(())
}

#[test]
fn a_cpu_reads_a_large_view_where_it_is() -> Result<()> {
    let device = fresh_device();
    if device.kind() != DeviceKind::Cpu {
        println!("skipped: {device} has a memory of its own");
        return Ok(());
    }
    let x = Array2::<i32>::ones((1024, 1024));
    assert_eq!(device.jit(|x: Expr2<i32>| x.sum()).call(x.t())?.to_scalar()?, 1 << 20);
    let stats = device.stats();
    assert!(stats.peak_bytes < MIB && stats.uploaded_bytes == 4 * MIB, "{stats:?}");
    Ok(())
}

#[test]
fn an_array_past_the_devices_memory_is_an_error_with_its_size() -> Result<()> {
    let side = 1 << 24;
    let (one, bytes) = (array![[1.0_f32]], (4 * side * side).to_string());
    for backend in schedules_on(fresh_device()) {
        let outer = backend.jit(|x: Expr1<f32>| x.insert_axis(Axis(1)) * x);
        let too_large = outer.call(array![1.0].broadcast(side).unwrap()).unwrap_err();
        for error in [too_large, backend.device.upload(one.broadcast((side, side)).unwrap()).unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
            assert!(error.to_string().contains(&bytes), "{error}");
        }
        assert_eq!(outer.call(&array![1.0, 2.0])?.to_ndarray()?, array![[1.0, 2.0], [2.0, 4.0]]);
    }
    Ok(())
}

/// Each of these has a process to itself, so that its memory can be measured.
#[cfg(target_os = "linux")]
mod growth {
    use super::*;
    use crate::support::{device_name, in_child_process};

    fn resident_bytes() -> u64 {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
        1024 * field.trim_end_matches("kB").trim().parse::<u64>().unwrap()
    }

    /// Runs `round` this many times, and asserts that memory stays within `allowance` of where the first few left it.
    fn stays_level(rounds: usize, allowance: u64, mut round: impl FnMut() -> Result<()>) -> Result<()> {
        let stretch = rounds / 100;
        (0..stretch).try_for_each(|_| round())?;
        let level = resident_bytes();
        for _ in 1..100 {
            (0..stretch).try_for_each(|_| round())?;
            assert!(resident_bytes() <= level + allowance, "{} bytes, from {level}", resident_bytes());
        }
        Ok(())
    }

    fn in_own_process(body: impl FnOnce() -> Result<()>) {
        in_child_process(&[("ARRAZE_DEVICE", &device_name())], body).expect_success();
    }

    #[test]
    fn calls_that_are_never_waited_for() {
        in_own_process(|| {
            let device = fresh_device();
            let step = device.jit(|x: Expr1<f32>| x + 1.0);
            let mut x = device.upload(Array1::zeros(1000))?;
            stays_level(200_000, 4 * MIB, || step.call(&x).map(|next| x = next))?;
            assert_eq!(x.to_ndarray()?, Array1::from_elem(1000, 200_000.0));
            assert!(device.stats().peak_bytes <= 2 * 4096);
            Ok(())
        });
    }

    #[test]
    fn owned_arguments_and_abandoned_results() {
        in_own_process(|| {
            let step = fresh_device().jit(|x: Expr1<f32>| x + 1.0);
            let ones = Array1::ones(1 << 20);
            stays_level(400, 300 * MIB, || step.call(ones.clone()).map(drop))
        });
    }

    #[test]
    fn functions_that_are_made_and_dropped() {
        in_own_process(|| {
            let (device, table) = (fresh_device(), Array1::<f32>::ones(10_000).into_shared());
            stays_level(1000, 8 * MIB, || {
                let table = table.clone();
                device.jit(move |k: Expr0<f32>| k * constant(&table)).call(2.0)?.wait()
            })
        });
    }

    #[test]
    fn devices_that_are_opened_and_dropped() {
        in_own_process(|| stays_level(1000, 8 * MIB, || fresh_device().upload(Array1::<u8>::ones(100_000)).map(drop)));
    }
}
