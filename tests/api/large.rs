//! Arrays and graphs that are too large for CI. `./dev large` runs these, one at a time. They need 14 GB of memory.

use std::time::Instant;

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{device, fresh_device, on_small_stack};

/// Each is made, used and read on the device, so that the host holds no copy and a GPU waits for no transfer.
#[test]
#[ignore = "./dev large"]
fn more_than_2_to_the_32_elements() -> Result<()> {
    const ROW: usize = 1 << 16;
    const ROWS: usize = ROW + 3;
    const LEN: usize = ROWS * ROW;
    // A position that has lost its high bits gives another element, since 2^32 is no multiple of 251.
    let element = |at: usize| ((at / ROW % 251) as u8).wrapping_add((at % ROW % 7) as u8);
    let places = [0, 1, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 32, (1 << 32) + ROW + 5, LEN - 1];
    let (device, positions) = (fresh_device(), Array1::from_iter(places.map(|at| at as u64)));
    let read = device.jit(|x: Expr1<u8>, positions: Expr1<u64>| x.at(positions));

    let make = device.jit(|| ((arange(ROWS) % 251).insert_axis(Axis(1)) + arange(ROW) % 7).cast::<u8>().flatten());
    let x = make.call(())?;
    assert_eq!(read.call((&x, &positions))?.to_ndarray()?, arr1(&places.map(element)), "a gather");

    let mapped = device.jit(|x: Expr1<u8>| x.slice(s![..;-1]) * 3 + 1).call(&x)?;
    let expected = places.map(|at| element(LEN - 1 - at).wrapping_mul(3).wrapping_add(1));
    assert_eq!(read.call((mapped, &positions))?.to_ndarray()?, arr1(&expected), "a map");

    let row_sums: Vec<u64> =
        (0..251).map(|row| (row * ROW..(row + 1) * ROW).map(|at| u64::from(element(at))).sum()).collect();
    let sum_before = |end: usize| -> u64 {
        let whole_rows: u64 = (0..end / ROW).map(|row| row_sums[row % 251]).sum();
        whole_rows + (end / ROW * ROW..end).map(|at| u64::from(element(at))).sum::<u64>()
    };
    assert_eq!(device.jit(|x: Expr1<u8>| x.cast::<u64>().sum()).call(&x)?.to_scalar()?, sum_before(LEN), "a sum");

    let running = device.jit(|x: Expr1<u8>| x.cumsum(Axis(0))).call(&x)?;
    let expected = places.map(|at| sum_before(at + 1) as u8);
    assert_eq!(read.call((&running, &positions))?.to_ndarray()?, arr1(&expected), "a scan");
    // Every element of the scan, by its differences.
    let differs =
        device.jit(|x: Expr1<u8>, y: Expr1<u8>| (y.slice(s![1..]) - y.slice(s![..-1])).ne(x.slice(s![1..])).any());
    assert!(!differs.call((&x, &running))?.to_scalar()?, "a scan");
    Ok(())
}

#[test]
#[ignore = "./dev large"]
fn a_chain_of_a_million_operations() -> Result<()> {
    const STEPS: usize = 500_000;
    on_small_stack(|| {
        let (device, x) = (fresh_device(), array![1_i32, -2]);
        let chain = device.jit(|x: Expr1<i32>| (0..STEPS).fold(x, |x, _| 3 * x + 1));
        let expected = x.mapv(|x| (0..STEPS).fold(x, |x, _| x.wrapping_mul(3).wrapping_add(1)));
        assert_eq!(chain.call(&x)?.to_ndarray()?, expected);
        Ok(())
    })
}

/// A step whose slope depends on its argument, so that the gradient needs every value of the chain.
fn decay<R: Real>(x: R) -> R {
    x / (x * R::lit(1e-5) + R::lit(1.0))
}

#[test]
#[ignore = "./dev large"]
fn the_gradient_of_a_chain_of_a_hundred_thousand() -> Result<()> {
    const STEPS: usize = 33_334;
    on_small_stack(|| {
        let slopes = fresh_device().jit(|x: Expr1<f64>| grad(x, |x| (0..STEPS).fold(x, |x, _| decay(x)).sum()));
        for (x, slope) in [1.0, 4.0].into_iter().zip(slopes.call(array![1.0, 4.0])?.to_ndarray()?) {
            // The chain is `x / (1 + STEPS * 1e-5 * x)`.
            let right = f64::powi(1.0 + STEPS as f64 * 1e-5 * x, -2);
            assert!((slope / right - 1.0).abs() < 1e-9, "{slope} should be {right}");
        }
        Ok(())
    })
}

/// The most memory that this process has held, and the time that this thread has run.
#[cfg(target_os = "linux")]
fn usage() -> Result<(f64, f64)> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kilobytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok());
    let nanoseconds = std::fs::read_to_string("/proc/thread-self/schedstat")?.split(' ').next().unwrap().parse::<f64>();
    Ok((1024.0 * kilobytes.unwrap(), 1e-9 * nanoseconds.unwrap()))
}

/// It prints how the time grows, and asserts how the memory does.
#[test]
#[cfg(target_os = "linux")]
#[ignore = "./dev large"]
fn compiling_ten_times_the_nodes_takes_about_ten_times_as_much() {
    let child = crate::support::in_child_process(&[], || {
        let offline = Device::offline(Target::cpu());
        let f = offline
            .jit(|x: Expr1<f32>, nodes: usize| value_and_grad(x, |x| (0..nodes / 3).fold(x, |x, _| decay(x)).sum()));
        f.explain((array![1.0, 2.0], 100))?;
        let mut marks = vec![usage()?];
        for nodes in [10_000, 100_000] {
            f.explain((array![1.0, 2.0], nodes))?;
            marks.push(usage()?);
        }
        let [small, large] = [1, 2].map(|run| (marks[run].0 - marks[0].0, marks[run].1 - marks[run - 1].1));
        eprintln!("10,000 nodes and their gradient: {:.0} MB, {:.2} s", small.0 / 1e6, small.1);
        eprintln!("100,000: {:.1} times the memory, {:.1} times the time", large.0 / small.0, large.1 / small.1);
        assert!(large.0 <= 15.0 * small.0);
        Ok(())
    });
    println!("{}", child.expect_success());
}

#[test]
#[ignore = "./dev large"]
fn a_graph_without_end_is_refused() {
    fn derivative(x: Expr0<f32>, order: usize) -> Expr0<f32> {
        if order == 0 { x.tan().sin().exp() } else { grad(x, |x| derivative(x, order - 1)) }
    }
    let endless = |x: Expr0<f32>| (0..u64::MAX).fold(x, |x, _| x.sin());
    let cases = [
        (device().jit(endless), ["more than 4,000,000 operations", "(0..u64::MAX).fold"]),
        (device().jit(|x| derivative(x, 40)), ["more than 500,000 operations", "order - 1"]),
    ];
    for (f, parts) in cases {
        let start = Instant::now();
        let error = f.call(1.0).unwrap_err();
        println!("refused after {:.1?}", start.elapsed());
        assert_eq!(error.kind(), ErrorKind::Trace);
        assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
    }
}
