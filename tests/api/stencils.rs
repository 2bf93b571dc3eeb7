//! Stencils, a step at a time and in loops.

use arraze::{Result, prelude::*};

use crate::support::{assert_identical, backends, on_host, schedules};

const BOUNDARIES: [Boundary<f32>; 4] = [Boundary::Constant(0.5), Boundary::Edge, Boundary::Reflect, Boundary::Wrap];

/// Numbers from 0 to 1 with no pattern that a misplaced read could hide in.
fn noise<D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<f32, D> {
    let mut state = 1_u32;
    Array::from_shape_simple_fn(shape, || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 8) as f32 / (1 << 24) as f32
    })
}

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
