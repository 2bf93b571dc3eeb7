//! Buffers are reused, and running out is an error.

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
        crate::support::say_skipped(format_args!("{device} has a memory of its own"));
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
