//! Stencils, a step at a time and in loops.

use arraze::{Result, prelude::*};

use crate::support::{
    assert_identical, assert_snapshot, backends, fresh_device, noise, on_host, schedules, schedules_on,
};

const BOUNDARIES: [Boundary<f32>; 4] = [Boundary::Constant(0.5), Boundary::Edge, Boundary::Reflect, Boundary::Wrap];

/// Reaches further on some sides than on others, and into a corner.
fn lopsided(u: Expr2<f32>, boundary: Boundary<f32>) -> Expr2<f32> {
    u.stencil(boundary, |w| 0.5 * w.at([0, 0]) + 0.25 * w.at([-1, 0]) + 0.125 * (w.at([0, 2]) + w.at([1, -1])))
}

#[test]
fn a_window_reads_past_the_edges() -> Result<()> {
    let ends = |x: Expr1<f32>| BOUNDARIES.map(|boundary| x.stencil(boundary, |w| 10.0 * w.at([-1]) + w.at([2])));
    let expected = [[8.0, 10.5, 20.5], [13.0, 13.0, 23.0], [23.0, 12.0, 21.0], [33.0, 11.0, 22.0]];
    for backend in backends() {
        for (actual, expected) in backend.jit(ends).call(&array![1.0, 2.0, 3.0])?.iter().zip(expected) {
            assert_eq!(actual.to_ndarray()?, arr1(&expected), "{backend}");
        }
    }
    Ok(())
}

#[test]
fn nested_windows_over_one_array_are_apart() {
    let above = |x: Expr1<f32>| {
        let count = |w: arraze::Window<f32, 1>| x.stencil(Boundary::Wrap, |v| v.at([1]).gt(w.at([1])).cast::<i32>());
        x.stencil(Boundary::Wrap, |w| count(w).sum())
    };
    assert_eq!(on_host(above, &array![1.0, 3.0, 2.0]), array![0, 1, 2]);
}

#[test]
fn the_interior_and_the_rim_of_a_step_agree_with_the_interpreter() -> Result<()> {
    let step = |u: Expr2<f32>| BOUNDARIES.map(|boundary| lopsided(u, boundary));
    for grid in [noise((5, 67)), noise((3, 9))] {
        let expected = on_host(step, &grid);
        for backend in schedules() {
            let step = backend.jit(step).with_rewriting(Rewriting::Exact);
            assert_eq!(step.explain(&grid)?.kernels().len(), 1, "{backend}");
            for (actual, expected) in step.call(&grid)?.iter().zip(&expected) {
                assert_identical(&actual.to_ndarray()?, expected, &backend);
            }
        }
    }
    Ok(())
}

/// Asserts that a loop over a stencil has the interpreter's bits, in at most so many launches.
#[track_caller]
fn assert_tiled<D: Dimension + 'static>(
    f: impl Fn(Expr<f32, D>) -> Vec<Expr<f32, D>> + Copy + Send + Sync + 'static,
    grid: &Array<f32, D>,
    launches: u64,
) -> Result<()> {
    let expected = Device::host().jit(f).with_rewriting(Rewriting::Exact).call(grid)?;
    for backend in schedules_on(fresh_device()) {
        backend.device.reset_stats();
        for (actual, expected) in backend.jit(f).with_rewriting(Rewriting::Exact).call(grid)?.iter().zip(&expected) {
            assert_identical(&actual.to_ndarray()?, &expected.to_ndarray()?, &backend);
        }
        assert!(backend.device.stats().launches <= launches, "{backend}: {:?}", backend.device.stats());
    }
    Ok(())
}

fn heat(u: Expr2<f32>) -> Expr2<f32> {
    let g = u.pad([[1, 1], [1, 1]], Boundary::Constant(0.0));
    let (up, down) = (g.slice(s![..-2, 1..-1]), g.slice(s![2.., 1..-1]));
    let (left, right) = (g.slice(s![1..-1, ..-2]), g.slice(s![1..-1, 2..]));
    u + 0.2 * (up + down + left + right - 4.0 * u)
}

#[test]
fn a_launch_takes_several_steps() -> Result<()> {
    [(67, 517), (7, 40)]
        .into_iter()
        .try_for_each(|shape| assert_tiled(|u| vec![iterate(23, u, heat)], &noise(shape), 4))
}

#[test]
fn every_boundary_holds_at_every_step() -> Result<()> {
    let relax = |u: Expr2<f32>| BOUNDARIES.map(|boundary| iterate(4, u, |u| lopsided(u, boundary))).to_vec();
    assert_tiled(relax, &noise((75, 203)), 4)
}

#[test]
fn fields_step_together_with_what_they_capture() -> Result<()> {
    let wave = |speed: Expr1<f32>| {
        let step = |(u, v): (Expr1<f32>, Expr1<f32>), push: Expr0<f32>| {
            let v = v + 0.25 * speed * (u.at_offset([3], Boundary::Wrap) - u.at_offset([-1], Boundary::Reflect));
            ((u + 0.5 * v.at_offset([-1], Boundary::Edge)).with_slice(s![..1], push), v)
        };
        let (u, v) = fold(speed.slice(s![..8]), (speed * speed, zeros_like(speed)), step);
        vec![u, v]
    };
    assert_tiled(wave, &noise(9001), 2)
}

#[test]
fn a_grid_may_have_batches_and_channels() -> Result<()> {
    let mix = |u: Expr3<f32>| {
        let step =
            |u: Expr3<f32>| 0.5 * (u.at_offset([0, 1, 0], Boundary::Edge) + u.at_offset([0, -1, 1], Boundary::Wrap));
        vec![iterate(6, u, step)]
    };
    [(5, 301, 3), (2, 45, 70)].into_iter().try_for_each(|shape| assert_tiled(mix, &noise(shape), 1))?;
    let spread = |u: Expr3<f32>| u.stencil(Boundary::Reflect, |w| 0.5 * (w.at([1, 0, -1]) + w.at([0, -1, 0])));
    assert_tiled(move |u| vec![iterate(2, u, spread)], &noise((19, 35, 41)), 2)
}

#[test]
fn the_number_of_steps_may_come_with_the_call() -> Result<()> {
    let (cool, grid) = (|u: Expr2<f32>, steps: Expr0<i32>| iterate(steps, u, heat), noise((40, 50)));
    for backend in schedules_on(fresh_device()) {
        for steps in [0, 3, 70] {
            let actual = backend.jit(cool).with_rewriting(Rewriting::Exact).call((&grid, steps))?;
            let expected = Device::host().jit(cool).with_rewriting(Rewriting::Exact).call((&grid, steps))?;
            assert_identical(&actual.to_ndarray()?, &expected.to_ndarray()?, &backend);
        }
        assert!(backend.device.stats().launches < 40, "{backend}: {:?}", backend.device.stats());
        backend.device.reset_stats();
    }
    Ok(())
}

#[test]
fn a_stencils_loop_is_one_kernel() -> Result<()> {
    let smooth = |x: Expr1<f32>| iterate(8, x, |x| x.stencil(Boundary::Edge, |w| 0.5 * (w.at([-1]) + w.at([1]))));
    for (name, target) in [("stencil_cpu", Target::cpu()), ("stencil_gpu", Target::gpu())] {
        let explanation = Device::offline(target).jit(smooth).explain(&noise(1 << 16))?;
        assert_eq!(explanation.kernels().iter().map(|kernel| kernel.name()).collect::<Vec<_>>(), ["stencil_0"]);
        assert_snapshot(name, explanation.kernels()[0].source().split("\nKERNEL").last().unwrap());
    }
    Ok(())
}
