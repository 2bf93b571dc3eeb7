//! Loops that run inside kernels.

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{assert_close, assert_identical, assert_snapshot, fresh_device, noise, schedules, schedules_on};

/// Asserts that a function is so many launches under both schedules, and has the interpreter's bits.
#[track_caller]
fn assert_runs<D: Dimension + 'static>(
    f: impl Fn(Expr<f32, D>) -> Vec<ExprD<f32>> + Copy + Send + Sync + 'static,
    x: &Array<f32, D>,
    launches: u64,
) -> Result<()> {
    let expected = Device::host().jit(f).with_rewriting(Rewriting::Exact).call(x)?;
    for backend in schedules_on(fresh_device()) {
        backend.device.reset_stats();
        for (actual, expected) in backend.jit(f).with_rewriting(Rewriting::Exact).call(x)?.iter().zip(&expected) {
            assert_identical(&actual.to_ndarray()?, &expected.to_ndarray()?, &backend);
        }
        assert_eq!(backend.device.stats().launches, launches, "{backend}");
    }
    Ok(())
}

fn escape_time(re: Expr0<f32>, im: Expr0<f32>) -> Expr0<i32> {
    let (_, _, count) = while_loop(
        (scalar(0.0_f32), scalar(0.0_f32), scalar(0_i32)),
        |(x, y, count)| (x * x + y * y).le(4.0) & count.lt(250),
        |(x, y, count)| (x * x - y * y + re, 2.0 * x * y + im, count + 1),
    );
    count
}

#[test]
fn a_loop_is_one_launch_with_its_producers_and_consumers() -> Result<()> {
    let orbit = |x: Expr1<f32>| {
        let (a, b, c) = iterate(37, (x * 0.5, 1.0 - x, x), |(a, b, c)| (b, a, c + 0.01 * (a * x - b)));
        vec![(a - b).into_dyn(), c.into_dyn()]
    };
    [1, 5, 1031].into_iter().try_for_each(|len| assert_runs(orbit, &noise(len), 1))
}

#[test]
fn each_lane_stops_alone() -> Result<()> {
    let counts = |z: Expr2<f32>| vec![z.mapv(|z| escape_time(2.0 * z - 1.5, z)).cast::<f32>().into_dyn()];
    [(1, 1), (37, 41)].into_iter().try_for_each(|shape| assert_runs(counts, &noise(shape), 1))
}

#[test]
fn many_passes_over_an_accumulator_are_one_launch_and_one_write() -> Result<()> {
    let passes = |weights: Expr1<f32>, x: Expr1<f32>| fold(weights, x * 0.0, |total, weight| total * 0.5 + weight * x);
    let (weights, x) = (noise(256), noise(4099));
    let expected = x.mapv(|x| weights.fold(0.0, |total, weight| total * 0.5 + weight * x));
    for backend in schedules_on(fresh_device()) {
        let passes = backend.jit(passes).with_rewriting(Rewriting::Exact);
        backend.device.reset_stats();
        assert_identical(&passes.call((&weights, &x))?.to_ndarray()?, &expected, &backend);
        assert_eq!(backend.device.stats().launches, 1, "{backend}");
        assert_eq!(passes.explain((&weights, &x))?.peak_bytes(), 4 * (256 + 2 * 4099), "{backend}");
    }
    Ok(())
}

#[test]
fn a_fold_reads_rows_and_stacks_outputs() -> Result<()> {
    let smooth = |rows: Expr2<f32>| {
        let start = rows.index_axis(Axis(0), 0);
        let (last, gaps) = fold_map(rows * rows, start, |mean, row| (0.75 * mean + 0.25 * row, row - mean));
        vec![last.into_dyn(), gaps.into_dyn()]
    };
    [(1, 9), (19, 1), (19, 531)].into_iter().try_for_each(|shape| assert_runs(smooth, &noise(shape), 1))
}

#[test]
fn short_axes_of_the_state_are_unrolled() -> Result<()> {
    let spin = |v: Expr2<f32>| {
        let turn =
            |v: Expr2<f32>| v.at_offset([0, 1], Boundary::Wrap) - 0.25 * v.max_axis(Axis(1)).insert_axis(Axis(1));
        vec![(2.0 * iterate(9, v, turn)).into_dyn()]
    };
    [(5, 3), (1501, 3), (67, 7)].into_iter().try_for_each(|shape| assert_runs(spin, &noise(shape), 1))
}

#[test]
fn a_clock_beside_the_lanes_runs_in_each() -> Result<()> {
    fn driven(x: Expr1<f32>) -> (Expr1<f32>, Expr0<f32>) {
        iterate(12, (x, scalar(0.0_f32)), |(x, t)| (0.5 * x + t, t + 0.125))
    }
    assert_runs(|x| vec![driven(x).0.into_dyn()], &noise(300), 1)?;
    assert_runs(|x| vec![driven(x).0.into_dyn(), driven(x).1.into_dyn()], &noise(300), 1)
}

#[test]
fn loops_and_branches_nest() -> Result<()> {
    let implicit = |x: Expr1<f32>| {
        let root = |y: Expr0<f32>| while_loop(y + 1.0, |r| (r * r - y).abs().gt(1e-3), |r| 0.5 * (r + y / r));
        let step = |(y, n): (Expr0<f32>, Expr0<i32>)| (cond(n.lt(3), || root(y + 2.0), || y * 1.5), n + 1);
        vec![x.mapv(|y| iterate(6, (y, scalar(0)), step).0).into_dyn()]
    };
    assert_runs(implicit, &noise(777), 1)
}

#[test]
fn a_step_reduces_what_it_captures_and_a_sum_takes_the_results() -> Result<()> {
    let settle = |x: Expr1<f32>, wells: Expr1<f32>| {
        let pull = |x: Expr1<f32>| (wells.insert_axis(Axis(0)) - x.insert_axis(Axis(1))).tanh().mean_axis(Axis(1));
        iterate(3, x, |x| x + 0.5 * pull(x)).mean()
    };
    for (len, launches) in [(75, 2), (20_011, 2)] {
        let (x, wells) = (noise(len), noise(45));
        let expected = Device::host().jit(settle).call((&x, &wells))?.to_ndarray()?;
        for backend in schedules_on(fresh_device()) {
            backend.device.reset_stats();
            assert_close(&backend.jit(settle).call((&x, &wells))?.to_ndarray()?, &expected, 1e-6, &backend);
            assert_eq!(backend.device.stats().launches, launches, "{backend}");
        }
    }
    Ok(())
}

#[test]
fn only_the_steps_that_are_taken_raise_faults() -> Result<()> {
    let tails = |table: Expr1<i32>, starts: Expr1<i32>, end: Expr0<i32>| {
        let sum =
            |i| while_loop((i, scalar(0)), |(i, _): (Expr0<i32>, _)| i.lt(end), |(i, s)| (i + 1, s + table.at(i)));
        starts.mapv(|i| sum(i).1)
    };
    let repeated = |table: Expr1<i32>, at: Expr0<i32>, times: Expr0<i32>| iterate(times, at, |s| s + table.at(at));
    let (table, starts) = (array![10, 20, 30], array![0, 2, 3]);
    for backend in schedules() {
        let (tails, repeated) = (backend.jit(tails), backend.jit(repeated));
        assert_eq!(tails.call((&table, &starts, 3))?.to_ndarray()?, array![60, 30, 0], "{backend}");
        assert_eq!(tails.call((&table, &starts, 4))?.to_ndarray().unwrap_err().kind(), ErrorKind::Fault);
        assert_eq!(repeated.call((&table, 1, 3))?.to_scalar()?, 61, "{backend}");
        assert_eq!(repeated.call((&table, 7, 0))?.to_scalar()?, 7, "{backend}");
        assert_eq!(repeated.call((&table, 7, 1))?.to_scalar().unwrap_err().kind(), ErrorKind::Fault);
    }
    Ok(())
}

#[test]
fn a_gpu_takes_a_long_loop_in_several_launches_with_the_same_bits() -> Result<()> {
    const STEPS: usize = 9_000_001;
    let next = |x: Expr1<u32>| x * 1_664_525 + 1_013_904_223;
    let walks = move |x: Expr1<u32>, steps: Expr0<u32>| {
        let counted = (arange(STEPS).cast::<u32>(), arange(STEPS).cast::<u32>() * 3);
        let (folded, trail) = fold_map(counted, x.sum(), |x, (a, b)| (x * a + b, x));
        let (_, tested) = while_loop((scalar(0), x), |(n, _)| n.lt(steps), |(n, x)| (n + 1, next(x)));
        (vec![iterate(STEPS, x, next), iterate(steps, x, next), tested], vec![folded, trail.sum()])
    };
    let walk = |x: u32| (0..STEPS).fold(x, |x, _| x.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    let add = |(x, sum): (u32, u32), a: u32| (x.wrapping_mul(a).wrapping_add(3 * a), sum.wrapping_add(x));
    let (folded, trail) = (0..STEPS as u32).fold((12, 0), add);

    let (device, x) = (fresh_device(), array![5, 7]);
    if device.kind() == DeviceKind::Host {
        return Ok(());
    }
    let (walked, sums) = device.jit(walks).with_target(Target::gpu()).call((&x, STEPS as u32))?;
    for walked in walked {
        assert_eq!(walked.to_ndarray()?, x.mapv(walk));
    }
    assert_eq!([sums[0].to_scalar()?, sums[1].to_scalar()?], [folded, trail]);

    device.reset_stats();
    device.jit(move |x| iterate(4 * STEPS, x, next)).with_target(Target::gpu()).call(&x)?.to_ndarray()?;
    assert!((4..=6).contains(&device.stats().launches), "{:?}", device.stats());
    Ok(())
}

#[test]
fn the_number_of_steps_is_not_in_a_kernel() -> Result<()> {
    for (name, target) in [("loop_cpu", Target::cpu()), ("loop_gpu", Target::gpu())] {
        let (device, x) = (Device::offline(target), noise(1 << 16));
        let source = |steps: usize| -> Result<String> {
            let explanation = device.jit(move |x: Expr1<f32>| iterate(steps, x, |y| y * y + x)).explain(&x)?;
            assert_eq!(explanation.kernels().len(), 1);
            Ok(explanation.kernels()[0].source().split("\nKERNEL").last().unwrap().to_owned())
        };
        assert_eq!(source(100)?, source(257)?);
        assert_snapshot(name, source(100)?);
    }
    Ok(())
}
