//! Elimination with partial pivoting, and what follows from it: solutions, inverses and determinants.

use ndarray::{Axis, NewAxis, s};

use super::{
    Triangle,
    blocks::{self, BLOCK, NARROW_PANEL, epsilon, framed, nan_if_any, panels, solution, total},
    triangular::{self, substitute},
};
use crate::{
    ops::{arange, concatenate, custom_jvp, fold, scalar, stack, zeros_like},
    trace::{Expr0, Expr1, Expr2, ExprD, Float},
};

/// A pivot counts as zero if it is within so many roundings of the terms that were subtracted to leave it.
const LOST_WITHIN: f64 = 4.0;

pub fn solve<T: Float>(a: Expr2<T>, b: Expr2<T>) -> Expr2<T> {
    solution(a, b, &eliminate)
}

pub fn inverse<T: Float>(a: Expr2<T>) -> Expr2<T> {
    blocks::inverse(a, &eliminate)
}

pub fn det<T: Float>(a: Expr2<T>) -> Expr0<T> {
    let det = |a| {
        let factors = Factors::of(a);
        // Adding zero turns -0 into 0.
        factors.pivots().product() * factors.sign_of_rows() + T::lit(0.0)
    };
    custom_jvp(a, det, |a, det, da| det * (inverse(a).t() * da).sum())
}

pub fn sln_det<T: Float>(a: Expr2<T>) -> [Expr0<T>; 2] {
    let sln_det = |a| {
        let factors = Factors::of(a);
        let (pivots, zero) = (factors.pivots(), T::lit(0.0));
        let sign = pivots.eq(zero).select(zero, pivots.signum()).product() * factors.sign_of_rows();
        [sign + zero, pivots.abs().ln().sum()]
    };
    custom_jvp(a, sln_det, |a, [sign, _], da| [zeros_like(sign), (inverse(a).t() * da).sum()])
}

/// The order of the rows, as floats so that it can pass through a rule, then `l` and `u`.
pub fn factor<T: Float>(a: Expr2<T>) -> [ExprD<T>; 3] {
    let factor = |a| {
        let factors @ Factors { both, rows } = Factors::of(a);
        (rows.cast::<T>(), Triangle::UnitLower.of(both), both.triu(1) + Expr2::from_diag(factors.pivots()))
    };
    let (rows, l, u) = custom_jvp(a, factor, |_, (rows, l, u), da| {
        let [left, right] = [triangular::inverse(l, Triangle::UnitLower), triangular::inverse(u, Triangle::Upper)];
        let permuted: Expr2<T> = da.take_nearest(0, rows.cast::<i32>());
        let change = left.dot(permuted).dot(right);
        (zeros_like(rows), l.dot(change.tril(-1)).tril(-1), change.triu(0).dot(u).triu(0))
    });
    [rows.into_dyn(), l.into_dyn(), u.into_dyn()]
}

/// The factors depend on `a` alone, so every system with that matrix shares them.
fn eliminate<T: Float>(a: Expr2<T>, b: Expr2<T>) -> Expr2<T> {
    let factors @ Factors { both, rows } = Factors::of(a);
    let x = substitute(both, substitute(both, b.take_nearest(0, rows), Triangle::UnitLower), Triangle::Upper);
    nan_if_any(factors.lost_pivots(), x)
}

#[derive(Clone, Copy)]
struct Factors<T> {
    /// `u`, with `l` below its diagonal.
    both: Expr2<T>,
    /// For each row of that, the row of the matrix that it came from.
    rows: Expr1<i32>,
}

impl<T: Float> Factors<T> {
    fn of(a: Expr2<T>) -> Self {
        match a.nrows() {
            0 => Factors { both: a, rows: arange(0) },
            1..=BLOCK => unrolled(a),
            _ => by_panels(a),
        }
    }

    /// No scaling of rows or columns changes this test, so a matrix is not singular merely for its units.
    fn lost_pivots(self) -> Expr1<bool> {
        let subtracted = total((self.both * self.both.t()).abs().triu(1));
        self.both.diag().abs().le(subtracted * T::lit(LOST_WITHIN * epsilon::<T>()))
    }

    fn pivots(self) -> Expr1<T> {
        self.lost_pivots().select(T::lit(0.0), self.both.diag())
    }

    /// -1 if an odd number of pairs of rows have changed their order, and else 1.
    fn sign_of_rows(self) -> Expr0<T> {
        let are_inverted = self.rows.insert_axis(Axis(1)).gt(self.rows).triu(1);
        (are_inverted.cast::<i32>().sum() & 1).eq(1).select(T::lit(-1.0), T::lit(1.0))
    }
}

fn by_panels<T: Float>(a: Expr2<T>) -> Factors<T> {
    let (order, mut rest) = (a.nrows(), a);
    let finished = panels(order, NARROW_PANEL).map(|(start, width)| {
        let panel = by_columns(rest.slice(s![.., ..width]));
        let (corner, below) = (panel.both.slice(s![..width, ..]), panel.both.slice(s![width.., ..]));
        if start + width == order {
            return (start, panel, corner);
        }
        let right: Expr2<T> = rest.slice(s![.., width..]).take_nearest(0, panel.rows);
        let u = substitute(corner, right.slice(s![..width, ..]), Triangle::UnitLower);
        rest = right.slice(s![width.., ..]) - below.dot(u);
        (start, panel, concatenate(Axis(1), [corner, u]))
    });
    let finished: Vec<_> = finished.collect();

    // The rows of a panel of `l` are exchanged again by every later panel.
    let (mut rows, mut l, mut u) = (arange(0), Vec::new(), Vec::new());
    for &(start, panel, top) in finished.iter().rev() {
        let width = top.nrows();
        let moves = concatenate(Axis(0), [arange(width), rows + width as i32]);
        rows = panel.rows.take_nearest(0, moves);
        l.push(framed(panel.both.take_nearest(0, moves), [start, 0], [0, 0]));
        u.push(framed(top, [0, 0], [start, 0]));
    }
    let (l, u) = (concatenate(Axis(1), l.into_iter().rev()), concatenate(Axis(0), u.into_iter().rev()));
    Factors { both: arange(order).insert_axis(Axis(1)).gt(arange(order)).select(l, u), rows }
}

/// Factors a tall matrix, with masks to pick the rows and columns that a step changes.
fn by_columns<T: Float>(panel: Expr2<T>) -> Factors<T> {
    let (numbers, columns) = (arange(panel.nrows()), arange(panel.ncols()));
    let (both, rows) = fold(columns, (panel, numbers), |(m, rows), k| {
        let column: Expr1<T> = m.take_nearest(1, k);
        let best = numbers.ge(k).select(column.abs(), T::lit(-1.0)).argmax();
        let swap = numbers.eq(k).select(best, numbers.eq(best).select(k, numbers));
        let (swapped, pivot_row): (Expr2<T>, Expr1<T>) = (m.take_nearest(0, swap), m.take_nearest(0, best));
        let multiples = multiples(column.take_nearest(0, swap), column.take_nearest(0, best));
        let reduced = columns.eq(k).select(multiples, swapped - multiples * pivot_row);
        let changes = numbers.insert_axis(Axis(1)).gt(k) & columns.ge(k);
        (changes.select(reduced, swapped), rows.take_nearest(0, swap))
    });
    Factors { both, rows }
}

/// Rows are exchanged by `select`, since registers cannot be indexed.
fn unrolled<T: Float>(a: Expr2<T>) -> Factors<T> {
    let (mut rest, mut rows) = (a, arange(a.nrows()));
    let finished = (0..a.nrows()).map(|k| {
        let candidate = |i: usize| (scalar(i as i32), rest.index_axis(Axis(0), i), rows.index_axis(Axis(0), i));
        let first = candidate(0);
        let (best, pivot_row, origin) = (1..rest.nrows()).map(candidate).fold(first, |best, next| {
            let wins = next.1.slice(s![k]).abs().gt(best.1.slice(s![k]).abs());
            (wins.select(next.0, best.0), wins.select(next.1, best.1), wins.select(next.2, best.2))
        });
        let is_vacated = arange(rest.nrows()).slice(s![1..]).eq(best);
        let swapped = is_vacated.slice(s![.., NewAxis]).select(first.1, rest.slice(s![1.., ..]));
        let multiples = multiples(swapped.slice(s![.., k]), pivot_row.slice(s![k]));
        let reduced = swapped.slice(s![.., k + 1..]) - multiples * pivot_row.slice(s![k + 1..]);
        rest = concatenate(Axis(1), [swapped.slice(s![.., ..k]), multiples, reduced]);
        rows = is_vacated.select(first.2, rows.slice(s![1..]));
        (pivot_row, origin)
    });
    let (both, rows): (Vec<_>, Vec<_>) = finished.unzip();
    Factors { both: stack(Axis(0), both), rows: stack(Axis(0), rows) }
}

/// A column of `l`. Under a pivot of zero there are only zeros, and nothing to eliminate.
fn multiples<T: Float>(column: Expr1<T>, pivot: Expr0<T>) -> Expr2<T> {
    (column / pivot.eq(T::lit(0.0)).select(T::lit(1.0), pivot)).insert_axis(Axis(1))
}
