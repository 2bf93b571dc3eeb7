//! Loops and their gradients as compiled code.

use arraze::{Result, prelude::*};

use super::{grow, tail_sum};
use crate::support::{assert_close, backends};

#[test]
fn a_loop_that_stops_early_has_the_gradient_of_the_steps_it_took() -> Result<()> {
    for backend in backends() {
        let f = backend.jit(|x: Expr1<f32>| [x.mapv(grow), grad(x, |x| x.mapv(grow).sum())]);
        let [y, gradient] = download(f.call(array![1.5, 3.0, 20.0])?).wait()?;
        assert_eq!(y, array![11.390625, 27.0, 20.0], "{backend}");
        assert_close(&gradient, &array![45.5625, 27.0, 1.0], 1e-6, &backend);
    }
    Ok(())
}

#[test]
fn a_lane_that_has_finished_reads_nothing() -> Result<()> {
    for backend in backends() {
        let f = backend.jit(|table: Expr1<i32>, start: Expr1<i32>| vmap(start, |i| tail_sum(table, i)));
        assert_eq!(f.call((array![10, 20, 30], array![0, 2, 3]))?.to_ndarray()?, array![60, 30, 0], "{backend}");
        let error = f.call((array![10, 20, 30], array![0, -1, 3])).and_then(|sums| sums.wait()).unwrap_err();
        assert!(error.to_string().contains("table.at(i)"), "{backend}: {error}");
    }
    Ok(())
}

#[test]
fn the_memory_of_a_gradient_grows_with_the_root_of_the_length_or_less() -> Result<()> {
    let step = |x: Expr1<f32>| (x + x.at_offset([1], Boundary::Wrap)).sin();
    let known = move |x: Expr1<f32>, steps: usize| grad(x, |x| iterate(steps, x, step).sum());
    let unknown = move |x: Expr1<f32>| grad(x, |x| while_loop(x, |x| x.sum().gt(1.0), step).sum());
    let (device, x) = (Device::offline(Target::gpu()), Array1::zeros(1 << 20));
    let states = |bytes: u64| bytes / (4 << 20);
    for steps in [400, 10_000] {
        let held = states(device.jit(known).explain((&x, steps))?.peak_bytes());
        assert!(held <= 2 * steps.isqrt() as u64 + 20, "{held} states for {steps} steps");
    }
    let held = states(device.jit(unknown).explain(&x)?.peak_bytes());
    assert!(held <= 96 + 30, "{held} states");
    Ok(())
}

#[test]
fn work_that_no_step_changes_is_done_once() -> Result<()> {
    let f = Device::offline(Target::cpu()).jit(|a: Expr2<f32>, x: Expr1<f32>| iterate(9, x, |x| a.exp().dot(x)));
    let text = f.explain((Array2::zeros((64, 64)), Array1::zeros(64)))?.to_string();
    // Bodies are indented in a printed graph. The traced one comes first.
    let depths: Vec<_> = text.lines().filter(|line| line.contains("= exp v")).map(|line| line.find('v')).collect();
    assert!(depths.len() == 2 && depths[1] < depths[0], "{text}");
    Ok(())
}
