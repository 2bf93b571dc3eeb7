//! Each kind of kernel on extents of 0, 1, primes and one past each tile, in small arrays and in large ones.
//!
//! Floats hold small whole numbers, so that a sum is exact in any order and a single lost element shows.

use arraze::prelude::*;

use crate::{
    agreement::{EXACT, Inputs, Program, Tolerance::Relative, Trial},
    support::schedules,
};

const LENGTHS: [usize; 21] =
    [65537, 0, 1, 2, 3, 5, 17, 33, 65, 129, 193, 257, 513, 1025, 2049, 4097, 8193, 16385, 32769, 131_071, 262_147];

/// Every tile is overrun along each axis, in a matrix large enough for the schedules of large arrays.
const MATRICES: [[usize; 2]; 22] = [
    [257, 193],
    [0, 5],
    [5, 0],
    [1, 1],
    [1, 33],
    [33, 1],
    [5, 17],
    [65, 33],
    [2, 32769],
    [3, 16385],
    [5, 8193],
    [17, 4097],
    [33, 2049],
    [65, 1025],
    [129, 513],
    [193, 257],
    [513, 129],
    [1025, 65],
    [2049, 33],
    [4097, 17],
    [8193, 5],
    [16385, 3],
];

const BLOCKS: [[usize; 3]; 7] =
    [[17, 65, 33], [3, 0, 2], [1, 1, 1], [3, 5, 7], [3, 4097, 5], [2049, 3, 7], [2, 17, 1025]];

fn assert_agrees(build: fn(&mut Program)) {
    Trial::new(build).assert_holds(schedules(), &[Rewriting::Stable], &[Inputs::Arguments]);
}

/// Whole numbers from `-limit` to `limit`, the same for the same shape and limit.
fn whole_numbers(p: &mut Program, shape: &[usize], limit: i32) -> ExprD<f32> {
    let mut random = fastrand::Rng::with_seed(shape.iter().fold(limit as u64, |seed, &len| 31 * seed + len as u64));
    p.input_with(|| ArrayD::from_shape_simple_fn(shape, || random.i32(-limit..=limit) as f32))
}

/// Reduces arrays of these shapes along `axis`. The extremes are rare, so each lies anywhere, yet long lanes hold ties.
///
/// A sum shows an element that is lost or repeated, and a position one that is misplaced. The other reducers differ only
/// in their arithmetic, and each costs build time, so they get the first shape alone.
fn reduce<const N: usize>(p: &mut Program, shapes: &[[usize; N]], axis: Axis) {
    for (number, shape) in shapes.iter().enumerate() {
        let (x, name) = (whole_numbers(p, shape, 99), |reducer| format!("{reducer} of {shape:?} along {axis:?}"));
        p.agrees(&name("sum"), x.sum_axis(axis), EXACT);
        if x.len_of(axis) > 0 {
            p.agrees(&name("argmax"), x.argmax_axis(axis), EXACT);
        }
        if number == 0 {
            let x = whole_numbers(p, shape, 9999);
            p.agrees(&name("product"), (x.cast::<i32>() | 1).product_axis(axis), EXACT);
            p.agrees(&name("any"), x.gt(9990.0).any_axis(axis), EXACT);
            p.agrees(&name("all"), x.lt(9980.0).all_axis(axis), EXACT);
            p.agrees(&name("max"), x.max_axis(axis), EXACT);
            p.agrees(&name("min"), x.min_axis(axis), EXACT);
            p.agrees(&name("argmin"), x.argmin_axis(axis), EXACT);
        }
    }
}

#[test]
fn maps() {
    assert_agrees(|p| {
        for len in LENGTHS {
            let x = whole_numbers(p, &[len], 99);
            p.agrees("a map", 3.0 * x + arange(len).cast::<f32>(), EXACT);
            p.agrees("a mask", x.gt(0.0), EXACT);
        }
        for [rows, columns] in MATRICES {
            let [x, row, column] =
                [&[rows, columns][..], &[columns], &[rows, 1]].map(|shape| whole_numbers(p, shape, 99));
            p.agrees("a map with broadcasts", x * row + column, EXACT);
        }
    });
}

#[test]
fn full_reductions() {
    assert_agrees(|p| {
        reduce(p, &LENGTHS.map(|len| [len]), Axis(0));
        for shape in [[5, 17], [193, 257], [16385, 3]] {
            let x = whole_numbers(p, &shape, 99).t();
            p.agrees(&format!("sum of a transposed {shape:?}"), x.sum(), EXACT);
            p.agrees(&format!("argmax of a transposed {shape:?}"), x.argmax(), EXACT);
        }
    });
}

#[test]
fn row_reductions() {
    assert_agrees(|p| reduce(p, &MATRICES, Axis(1)));
}

#[test]
fn column_reductions() {
    assert_agrees(|p| reduce(p, &MATRICES, Axis(0)));
}

#[test]
fn reductions_along_a_middle_axis() {
    assert_agrees(|p| reduce(p, &BLOCKS, Axis(1)));
}

#[test]
fn softmax_of_rows_and_of_columns() {
    assert_agrees(|p| {
        let rows = MATRICES.map(|shape| (shape, Axis(1)));
        for (shape, axis) in rows.into_iter().chain([[5, 17], [257, 193], [8193, 5]].map(|shape| (shape, Axis(0)))) {
            if shape[axis.index()] > 0 {
                // The terms are so alike that losing any from the longest sum exceeds the tolerance.
                let softmax = (whole_numbers(p, &shape, 8) / 8.0).softmax(axis);
                p.agrees(&format!("softmax along {axis:?}"), softmax, Relative(2e-6));
            }
        }
    });
}

#[test]
fn transposes() {
    assert_agrees(|p| {
        for [rows, columns] in MATRICES {
            let (x, y) = (whole_numbers(p, &[rows, columns], 999), whole_numbers(p, &[columns, rows], 998));
            p.agrees("a sum with a transpose", x + y.t(), EXACT);
        }
        for shape in BLOCKS {
            let x = whole_numbers(p, &shape, 999);
            p.agrees("reversed axes", x.t(), EXACT);
            p.agrees("a stack of transposes", x.permuted_axes(&[0, 2, 1][..]), EXACT);
        }
    });
}

#[test]
fn pads() {
    assert_agrees(|p| {
        for shape in [[0, 5], [1, 1], [5, 17], [3, 16385], [193, 257], [8193, 5]] {
            let x = whole_numbers(p, &shape, 999).into_dimensionality::<Ix2>();
            let repeating = [Boundary::Edge, Boundary::Reflect, Boundary::Wrap].into_iter().filter(|_| shape[0] > 0);
            for boundary in repeating.chain([Boundary::Constant(0.5)]) {
                p.agrees(&format!("{shape:?} padded by {boundary:?}"), x.pad([[1, 4], [7, 2]], boundary), EXACT);
            }
        }
    });
}

#[test]
fn matrix_products() {
    assert_agrees(|p| {
        let degenerate = [[0, 3, 2], [2, 0, 3], [1, 1, 1], [1, 513, 129], [129, 513, 1], [193, 1, 257]];
        let tiled = [[5, 3, 17], [17, 33, 5], [65, 17, 129], [129, 33, 65], [257, 5, 193], [33, 257, 33], [3, 4097, 5]];
        for [rows, inner, columns] in degenerate.into_iter().chain(tiled) {
            let (a, b) = (whole_numbers(p, &[rows, inner], 9), whole_numbers(p, &[inner, columns], 8));
            p.agrees(&format!("a product over {inner}"), a.matmul(b), EXACT);
        }
        let (a, b) = (whole_numbers(p, &[17, 65], 9), whole_numbers(p, &[129, 17], 8));
        p.agrees("a product of transposes, with work on both sides", (a.t() + 1.0).matmul(b.t()).maximum(1.0), EXACT);
        let (a, b) = (whole_numbers(p, &[3, 33, 17], 9), whole_numbers(p, &[3, 17, 65], 8));
        p.agrees("a stack of products", a.matmul(b), EXACT);
        p.agrees("a stack of integer products", a.cast::<i8>().matmul(b.cast::<i8>()), EXACT);
    });
}
