//! What the factorisations and solvers share.

use ndarray::{Axis, RemoveAxis, s};

use super::Solver;
use crate::{
    graph::DType,
    ops::{Boundary, arange, custom_jvp},
    trace::{Expr, Expr0, Expr1, Expr2, Float},
};

/// The most rows that straight-line code works on.
pub const BLOCK: usize = 8;
/// The width of a panel whose loop takes a block a step. It is the depth of the products that do most of the work.
pub const WIDE_PANEL: usize = 128;
/// The width of a panel whose loop takes a column a step.
pub const NARROW_PANEL: usize = 64;

/// The distance from 1 to the next number.
pub fn epsilon<T: Float>() -> f64 {
    if T::DTYPE == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON }
}

/// The first position and the width of each panel of `len` columns.
pub fn panels(len: usize, width: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..len).step_by(width).map(move |start| (start, width.min(len - start)))
}

/// For each block of `len` rows, their positions.
pub fn blocks(len: usize) -> Expr2<i32> {
    arange(len).reshape((len / BLOCK, BLOCK))
}

/// A square matrix, with as much of the identity after it as makes whole blocks.
pub fn in_whole_blocks<T: Float>(a: Expr2<T>) -> Expr2<T> {
    Expr2::eye(a.nrows().next_multiple_of(BLOCK)).with_slice(s![..a.nrows(), ..a.nrows()], a)
}

/// `a`, with `[before, after]` rows and columns of zeros.
pub fn framed<T: Float>(a: Expr2<T>, rows: [usize; 2], columns: [usize; 2]) -> Expr2<T> {
    a.pad([rows, columns], Boundary::Constant(T::lit(0.0)))
}

/// The sum along the first axis. A short one is written out, so that it stays in the kernel of a small matrix.
pub fn total<T: Float, D: RemoveAxis>(x: Expr<T, D>) -> Expr<T, D::Smaller> {
    match x.len_of(Axis(0)) {
        len @ 1..=BLOCK => (0..len).map(|k| x.index_axis(Axis(0), k)).sum(),
        _ => x.sum_axis(Axis(0)),
    }
}

/// `x`, or NaN throughout if any of `flaws` is true.
pub fn nan_if_any<T: Float>(flaws: Expr1<bool>, x: Expr2<T>) -> Expr2<T> {
    // As a factor, it spoils the derivative too.
    let factor: Expr0<T> = total(flaws.cast::<T>()).gt(T::lit(0.0)).select(T::lit(f64::NAN), T::lit(1.0));
    x * factor
}

/// What `solver` gives for a square system, with the derivative of `a.dot(x) == b`.
pub fn solution<T: Float>(a: Expr2<T>, b: Expr2<T>, solver: Solver<T>) -> Expr2<T> {
    custom_jvp((a, b), |(a, b)| solver(a, b), |(a, _), x, (da, db)| inverse(a, solver).dot(db - da.dot(x)))
}

/// The inverse of `a`, by `solver`. Its derivative needs only itself, so one rule serves every order.
pub fn inverse<T: Float>(a: Expr2<T>, solver: Solver<T>) -> Expr2<T> {
    custom_jvp(a, |a| solver(a, Expr2::eye(a.nrows())), |_, inverse, da| -inverse.dot(da).dot(inverse))
}
