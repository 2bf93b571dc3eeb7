//! Loops and branches whose steps mix a whole long array, so that no kernel can hold them and the host drives.

use arraze::{Result, prelude::*};

use crate::support::{fresh_device, schedules, schedules_on};

/// Long enough to be read in place, and for a sum to take two kernels.
const LEN: usize = 20_011;

fn mix(x: Expr1<i32>) -> Expr1<i32> {
    (3 * x + x.sum()) & 0xff
}

fn mixed(x: &Array1<i32>, times: usize) -> Array1<i32> {
    (0..times).fold(x.clone(), |x, _| (3 * &x + x.sum()) & 0xff)
}

fn start() -> Array1<i32> {
    Array::from_shape_fn(LEN, |i| (i * i % 251) as i32)
}

#[test]
fn a_loop_costs_the_same_builds_and_memory_for_any_number_of_steps() -> Result<()> {
    for backend in schedules_on(fresh_device()) {
        let (f, device) = (backend.jit(|x: Expr1<i32>, times: usize| iterate(times, x, mix)), &backend.device);
        let x = device.upload(start())?;
        assert!(f.call((&x, 5))?.to_ndarray()? == mixed(&start(), 5), "{backend}");
        let short = device.stats();
        assert!(f.call((&x, 300))?.to_ndarray()? == mixed(&start(), 300), "{backend}");
        let long = device.stats();
        assert_eq!((long.builds, long.peak_bytes), (short.builds, short.peak_bytes), "{backend}");
        assert!(long.launches >= short.launches + 300, "the host did not drive this loop");
    }
    Ok(())
}

#[test]
fn rows_are_read_and_stacked_where_they_lie() -> Result<()> {
    let rows = Array2::from_shape_fn((7, LEN), |(i, j)| (i * j % 13) as i32);
    let (mut x, mut states, mut totals) = (start(), Array2::zeros(rows.dim()), Array1::zeros(7));
    for (i, row) in rows.outer_iter().enumerate() {
        x = mixed(&(&x + &row), 1);
        states.row_mut(i).assign(&x);
        totals[i] = x.sum();
    }
    for backend in schedules() {
        // The state is stacked twice, and a row goes straight to a stack.
        let f = backend.jit(|rows: Expr2<i32>, x: Expr1<i32>| {
            fold_map(rows, x, |x, row| {
                let next = mix(x + row);
                (next, ([next, next, row], next.sum()))
            })
        });
        let (last, ([first, second, copied], sums)) = download(f.call((&rows, &start()))?).wait()?;
        assert!(last == x && sums == totals, "{backend}");
        assert!(first == states && second == states && copied == rows, "{backend}");
    }
    Ok(())
}

#[test]
fn a_loop_of_no_steps_gives_a_copy_of_a_borrowed_state() -> Result<()> {
    for backend in schedules() {
        let f = backend.jit(|x: Expr1<i32>, times: Expr0<i32>| {
            while_loop((x, times), |(_, left)| left.gt(0), |(x, left)| (mix(x), left - 1)).0
        });
        for times in [0, 1, 70] {
            let mut x = start();
            let result = f.call((&x, times))?;
            x.fill(-1);
            assert!(result.to_ndarray()? == mixed(&start(), times as usize), "{times} steps on {backend}");
        }
    }
    Ok(())
}

#[test]
fn lanes_stop_alone_and_loops_and_branches_nest() -> Result<()> {
    let xs = &start() ^ &array![[0], [1], [2]];
    for backend in schedules() {
        let f = backend.jit(|xs: Expr2<i32>, times: Expr1<i32>| {
            let twice = |(x, left): (Expr1<i32>, Expr0<i32>)| (iterate(2, x, mix), left - 1);
            let lanes = vmap((xs, times), |lane| while_loop(lane, |(_, left)| left.gt(0), twice).0);
            let step = |x, times: Expr0<i32>| cond(times.gt(1), || iterate(3, x, mix), || x);
            (lanes, fold(times, xs.index_axis(Axis(0), 0), step))
        });
        let (lanes, branched) = download(f.call((&xs, array![4, 0, 2]))?).wait()?;
        for (lane, times) in [8, 0, 4].into_iter().enumerate() {
            assert!(lanes.row(lane) == mixed(&xs.row(lane).to_owned(), times), "lane {lane} on {backend}");
        }
        assert!(branched == mixed(&start(), 6), "{backend}");
    }
    Ok(())
}

#[test]
fn a_step_a_test_and_a_branch_may_scan() -> Result<()> {
    for backend in schedules().take(1) {
        let f = backend.jit(|x: Expr1<i32>| {
            let sums = |x: Expr1<i32>| x.cumsum(Axis(0));
            let last = while_loop(x, |x| sums(x).max().lt(20), sums);
            cond(last.sum().gt(0), || sums(last), || last)
        });
        assert_eq!(f.call(array![1, 1, 1])?.to_ndarray()?, array![1, 6, 21], "{backend}");
    }
    Ok(())
}
