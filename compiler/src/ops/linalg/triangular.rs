//! Triangular systems, by substitution.

use ndarray::{Axis, s};

use super::blocks::{self, BLOCK, WIDE_PANEL, blocks, framed, in_whole_blocks, panels, solution};
use crate::{
    ops::{concatenate, fold_map, stack},
    trace::{Expr2, Float},
};

/// The part of a matrix that [`solve_triangular`](crate::trace::Expr::solve_triangular) reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Triangle {
    /// The diagonal and what is below it.
    Lower,
    /// The diagonal and what is above it.
    Upper,
    /// What is below the diagonal, which is taken to be ones.
    UnitLower,
    /// What is above the diagonal, which is taken to be ones.
    UnitUpper,
}

impl Triangle {
    /// The matrix that this part of `a` stands for.
    pub(super) fn of<T: Float>(self, a: Expr2<T>) -> Expr2<T> {
        match self {
            Triangle::Lower => a.tril(0),
            Triangle::Upper => a.triu(0),
            Triangle::UnitLower => a.tril(-1) + Expr2::<T>::eye(a.nrows()),
            Triangle::UnitUpper => a.triu(1) + Expr2::<T>::eye(a.nrows()),
        }
    }
}

pub fn solve<T: Float>(a: Expr2<T>, b: Expr2<T>, triangle: Triangle) -> Expr2<T> {
    solution(triangle.of(a), b, &|a, b| substitute(a, b, triangle))
}

/// The inverse of a matrix that is zero outside `triangle`.
pub fn inverse<T: Float>(a: Expr2<T>, triangle: Triangle) -> Expr2<T> {
    blocks::inverse(a, &|a, b| substitute(a, b, triangle))
}

/// As [`solve`], with no rule for its derivative.
pub fn substitute<T: Float>(a: Expr2<T>, b: Expr2<T>, triangle: Triangle) -> Expr2<T> {
    let backwards = |is_unit| forwards(a.slice(s![..;-1, ..;-1]), b.flip(Axis(0)), is_unit).flip(Axis(0));
    match triangle {
        Triangle::Lower | Triangle::UnitLower => forwards(a, b, triangle == Triangle::UnitLower),
        Triangle::Upper | Triangle::UnitUpper => backwards(triangle == Triangle::UnitUpper),
    }
}

fn forwards<T: Float>(l: Expr2<T>, b: Expr2<T>, is_unit: bool) -> Expr2<T> {
    let order = l.nrows();
    if order <= BLOCK {
        return unrolled(l, b, is_unit);
    }
    let l = in_whole_blocks(l);
    let mut rest = framed(b, [0, l.nrows() - order], [0, 0]);
    let solved = panels(l.nrows(), WIDE_PANEL).map(|(start, width)| {
        let panel = l.slice(s![start.., start..start + width]);
        let x = by_blocks(panel.slice(s![..width, ..]), rest.slice(s![..width, ..]), is_unit);
        rest = rest.slice(s![width.., ..]) - panel.slice(s![width.., ..]).dot(x);
        x
    });
    concatenate(Axis(0), solved).slice(s![..order, ..])
}

/// A step updates every row. What the other triangle holds reaches only those that are finished, and never read again.
fn by_blocks<T: Float>(l: Expr2<T>, b: Expr2<T>, is_unit: bool) -> Expr2<T> {
    let (_, solved) = fold_map(blocks(l.nrows()), b, |rest, block| {
        let columns: Expr2<T> = l.take_nearest(1, block);
        let x = unrolled(columns.take_nearest(0, block), rest.take_nearest(0, block), is_unit);
        (rest - columns.dot(x), x)
    });
    solved.reshape(b.dim())
}

fn unrolled<T: Float>(l: Expr2<T>, b: Expr2<T>, is_unit: bool) -> Expr2<T> {
    if l.nrows() == 0 {
        return b;
    }
    let mut rest = b;
    let solved = (0..l.nrows()).map(|k| {
        let first = rest.index_axis(Axis(0), 0);
        let x = if is_unit { first } else { first / l.slice(s![k, k]) };
        rest = rest.slice(s![1.., ..]) - l.slice(s![k + 1.., k..=k]) * x;
        x
    });
    stack(Axis(0), solved)
}
