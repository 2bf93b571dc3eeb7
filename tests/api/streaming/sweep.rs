//! Many more programs in pieces, for `./dev streams`. Each builds four programs, which is too slow for every run.

use std::thread;

use arraze::{Result, prelude::*};

use super::{MIB, assert_streams};
use crate::{
    benchmark::workloads,
    support::{fresh_device, noise, schedules_on},
};

#[test]
#[ignore = "slow"]
fn views_of_a_long_array() {
    let x = noise(1_000_008);
    let views: [fn(Expr1<f32>) -> Expr1<f32>; 8] = [
        |x| x.flip(Axis(0)) - x,
        |x| x.roll(Axis(0), 333_333) * x,
        |x| x.slice(s![1..;3]) + x.slice(s![..-1;3]),
        |x| concatenate(Axis(0), [x.slice(s![500_001..]), x.slice(s![..7]), -x]),
        |x| x.pad([[40, 300]], Boundary::Reflect),
        |x| x.axis_windows(Axis(0), 37).max_axis(Axis(1)),
        |x| x.reshape([125_001, 8]).t().flatten(),
        |x| x.tile(2) + 1.0,
    ];
    views.into_iter().for_each(|view| assert_streams(3 * MIB, view, &x));
}

#[test]
#[ignore = "slow"]
fn views_of_a_matrix() {
    let x = noise((1201, 1003));
    let views: [fn(Expr2<f32>) -> Expr2<f32>; 7] = [
        |x| x.t(),
        |x| x.flip(Axis(1)) - x.flip(Axis(0)),
        |x| x.slice(s![3..;2, 5..-7]).exp(),
        |x| x.pad([[2, 1], [1, 3]], Boundary::Edge),
        |x| x.roll(Axis(1), 5) + x.roll(Axis(0), -1),
        |x| x - x.index_axis(Axis(0), 600),
        |x| x.cumsum(Axis(1)),
    ];
    views.into_iter().for_each(|view| assert_streams(4 * MIB, view, &x));
}

#[test]
#[ignore = "slow"]
fn elements_of_every_width() {
    let x = noise(1_500_007);
    assert_streams(2 * MIB, |x: Expr1<f32>| (x * 255.0).cast::<u8>(), &x);
    assert_streams(2 * MIB, |x: Expr1<f32>| x.cast::<f64>().cumsum(Axis(0)), &x);
    assert_streams(
        2 * MIB,
        |test: Expr1<bool>, x: Expr1<i16>| test.select(x, 7),
        (&x.mapv(|x| x > 0.5), &x.mapv(|x| (x * 9e3) as i16)),
    );
    assert_streams(2 * MIB, |x: Expr1<f32>| x.argmax(), &x);
    assert_streams(2 * MIB, |seed: Expr0<u64>| Key::new(seed).normal::<f32, Ix1>(1_000_001), 7_u64);
}

#[test]
#[ignore = "slow"]
fn columns_and_products() {
    let (wide, square) = (noise((24, 70_001)), noise((1028, 1028)));
    assert_streams(2 * MIB, workloads::softmax, wide.t());
    assert_streams(MIB, workloads::matmul, (square.slice(s![..300, ..]), square.view()));
    assert_streams(MIB, |x: Expr2<f32>| x.t().dot(x), &noise((20_011, 48)));
    assert_streams(3 * MIB, workloads::standardize, &noise((32_771, 33)));
    assert_streams(2 * MIB, workloads::kmeans, (&noise((100_003, 16)), &noise((8, 16))));
    let (x, gain) = (noise((4099, 257)), noise(257));
    let slope = |x: Expr2<f32>, gain: Expr1<f32>| {
        let (dx, dgain, _) = workloads::layernorm_grad(x, gain, gain, x.sin());
        dx + dgain
    };
    assert_streams(3 * MIB, slope, (&x, &gain));
}

#[test]
#[ignore = "slow"]
fn loops_and_branches() {
    let (x, grid) = (noise(1_000_003), noise((1030, 515)));
    assert_streams(2 * MIB, workloads::passes, (&x, &noise(9)));
    assert_streams(2 * MIB, workloads::mandelbrot, (&grid, &grid));
    assert_streams(2 * MIB, |x: Expr1<f32>| iterate(3, x, |x| x / x.mean() - 0.5), &x);
    assert_streams(2 * MIB, |x: Expr1<f32>| cond(x.sum().gt(0.0), || x.cumsum(Axis(0)), || x), &x);
    let torus = |u: Expr2<f32>| iterate(9, u, |u| 0.5 * u.roll(Axis(0), 1) + 0.5 * u.roll(Axis(1), -1));
    assert_streams(3 * MIB, torus, &grid);
    let cube = |u: Expr3<f32>| iterate(3, u, |u| u.stencil(Boundary::Edge, |w| w.at([1, 0, 0]) - w.at([0, -1, 1])));
    assert_streams(4 * MIB, cube, &noise((400, 50, 60)));
}

#[test]
#[ignore = "slow"]
fn scatters_into_a_small_array() {
    let (len, x) = (1_000_003, noise(1000));
    let rows = Array1::from_shape_fn(len, |entry| (entry / 1001) as i32);
    let columns = Array1::from_shape_fn(len, |entry| (entry * 7 % 1000) as i32);
    assert_streams(2 * MIB, workloads::spmv, (&rows, &columns, &noise(len), &x));
    let weighted = |x: Expr1<f32>| zeros_like(x.slice(s![..100])).scatter_add((x * 99.0).cast::<i32>(), x);
    assert_streams(MIB, weighted, &noise(len));
    assert_streams(3 * MIB, |x: Expr1<f32>| (x * 99_999.0).cast::<i32>().bincount(100_000), &noise(len));
}

#[test]
#[ignore = "slow"]
fn eight_threads_stream_one_array_within_one_budget() -> Result<()> {
    for backend in schedules_on(fresh_device()) {
        let x = backend.device.upload(Array1::from_iter(0..1 << 20))?;
        backend.device.set_memory_budget(5 * MIB)?;
        backend.device.reset_stats();
        let add = backend.jit(|x: Expr1<i32>, k: Expr0<i32>| x + k);
        let work = |k: i32| {
            let sum = (0..4).fold(x.clone(), |x, _| add.call((x, k)).unwrap());
            assert!(sum.to_ndarray().unwrap() == Array1::from_iter(4 * k..4 * k + (1 << 20)));
        };
        thread::scope(|scope| (0..8).for_each(|k| drop(scope.spawn(move || work(k)))));
        assert!(backend.device.stats().peak_bytes <= 5 * MIB);
        backend.device.set_memory_budget(u64::MAX)?;
    }
    Ok(())
}
