//! Small dense linear systems.
//!
//! Each is unrolled into one whole-array step a row, in which masks pick the rows and columns. The step's number is a
//! size, so the steps share their kernels. Derivatives come from the defining equations, not from the steps.

use ndarray::{Axis, Ix2};

use super::{DotRank, Extent, arange, concatenate, custom_jvp};
use crate::{
    graph::Site,
    trace::{Expr, Expr0, Expr1, Expr2, Float, Input, Mistake, Tracer, inspect, on_behalf_of},
};

/// The most rows that are unrolled.
const MAX_ORDER: usize = 8192;

impl<T: Float> Expr2<T> {
    /// The vector or matrix `x` with `self.dot(x) == b`, by pivoted elimination; not finite if `self` is singular.
    ///
    /// It launches a few kernels for each row, which suits up to a few hundred rows, and many systems under `vmap`.
    #[track_caller]
    pub fn solve<E: DotRank<Ix2>>(self, b: Expr<T, E>) -> Expr<T, E> {
        let site = Site::caller();
        let columns = inspect("solve", site, |t| {
            let (a, b) = (t.input(self.value), t.input(b.value));
            let order = order(t, &a)?;
            if b.shape[0] != order {
                let label = format!("{a} and {b}: {order} rows against {}", b.shape[0]);
                return Err(t.mistake("the two sides of `solve` differ in their number of rows", label, &[&a, &b]));
            }
            Ok((order, b.shape.get(1).copied().unwrap_or(1)))
        });
        let Some(shape) = columns.filter(|&(order, _)| order > 0) else { return b };
        on_behalf_of(site, || {
            let x = custom_jvp(
                (self, b.reshape(shape)),
                |(a, b)| eliminate(a, b),
                |(a, _), x, (da, db)| inverse(a, eliminate).dot(db - da.dot(x)),
            );
            x.reshape(b.value.ty().shape.as_slice()).into_dimensionality()
        })
    }

    /// The lower triangular `l` with `l.dot(l.t()) == self`; it holds NaN unless `self` is positive definite.
    ///
    /// It factors the mean of `self` and its transpose, so the gradient is symmetric. It suits the sizes that `solve` does.
    #[track_caller]
    pub fn cholesky(self) -> Self {
        let site = Site::caller();
        let order = inspect("cholesky", site, |t| {
            let a = t.input(self.value);
            order(t, &a)
        });
        let Some(order) = order.filter(|&order| order > 0) else { return self };
        on_behalf_of(site, || {
            let half = T::lit(0.5);
            custom_jvp(self * half + self.t() * half, factor_symmetric, |_, l, da| {
                let inverse = inverse(l, |l, b| substitute(l, b, Triangle::Lower));
                let (rows, columns) = (row_numbers(order), arange(order));
                let weights = rows.gt(columns).cast::<T>() + rows.eq(columns).cast::<T>() * half;
                l.dot(inverse.dot(da).dot(inverse.t()) * weights)
            })
        })
    }
}

/// The number of rows of a square matrix.
fn order(t: &Tracer, a: &Input) -> Result<usize, Mistake> {
    let (operation, rows, columns) = (t.operation(), a.shape[0], a.shape[1]);
    if rows != columns {
        return Err(t.mistake(format!("`{operation}` needs a square matrix"), format!("on {a}"), &[a]));
    }
    if rows > MAX_ORDER {
        let mistake = t.mistake(format!("this matrix is too large for `{operation}`"), format!("on {a}"), &[a]);
        return Err(mistake.with_hint(format!("it is unrolled, for at most {MAX_ORDER} rows")));
    }
    Ok(rows)
}

/// The inverse of `a`, by `solver`. Its derivative needs only itself, so one rule serves every order.
fn inverse<T: Float>(a: Expr2<T>, solver: fn(Expr2<T>, Expr2<T>) -> Expr2<T>) -> Expr2<T> {
    custom_jvp(a, |a| solver(a, Expr2::eye(a.nrows())), |_, inverse, da| -inverse.dot(da).dot(inverse))
}

/// Solves by LU factors. They depend on `a` alone, so every system with that matrix shares them.
fn eliminate<T: Float>(a: Expr2<T>, b: Expr2<T>) -> Expr2<T> {
    let (factors, origins) = factor_pivoted(a);
    let chosen = origins.insert_axis(Axis(1)).eq(arange(a.nrows())).insert_axis(Axis(2));
    let permuted = chosen.select(b, T::lit(0.0)).sum_axis(Axis(1));
    substitute(factors, substitute(factors, permuted, Triangle::UnitLower), Triangle::Upper)
}

/// The LU factors of `a` in one matrix, and for each of its rows the row of `a` that it came from.
fn factor_pivoted<T: Float>(a: Expr2<T>) -> (Expr2<T>, Expr1<i32>) {
    let n = a.nrows();
    let (rows, columns) = (row_numbers(n), arange(n + 1));
    // Row numbers ride in a last column, and are swapped with the rest.
    let mut m = concatenate(Axis(1), [a, rows.cast()]);
    for k in 0..n - 1 {
        let step = number(k);
        let candidates = arange(n).ge(step).select(m.index_axis(Axis(1), k).abs(), T::lit(-1.0));
        let is_pivot = rows.eq(candidates.argmax());
        let pivot = is_pivot.select(m, T::lit(0.0)).sum_axis(Axis(0));
        let swapped = is_pivot.select(m.index_axis(Axis(0), k), m);
        let multiples = swapped.narrow(Axis(1), k, 1) / pivot.index_axis(Axis(0), k);
        let reduced = (columns.gt(step) & columns.lt(number(n))).select(swapped - multiples * pivot, swapped);
        m = rows.gt(step).select(columns.eq(step).select(multiples, reduced), rows.eq(step).select(pivot, m));
    }
    (m.narrow(Axis(1), 0, n), m.index_axis(Axis(1), n).cast())
}

fn factor_symmetric<T: Float>(a: Expr2<T>) -> Expr2<T> {
    let n = a.nrows();
    let (rows, columns) = (row_numbers(n), arange(n));
    let factored = (0..n).fold(a, |m, k| {
        let (step, column) = (number(k), m.index_axis(Axis(1), k));
        let l = column / column.index_axis(Axis(0), k).sqrt();
        let rest = columns.gt(step).select(m - l.insert_axis(Axis(1)) * l, m);
        columns.eq(step).select(l.insert_axis(Axis(1)), rest)
    });
    rows.ge(columns).select(factored, T::lit(0.0))
}

/// The part of a matrix that a substitution reads.
#[derive(Clone, Copy, PartialEq)]
enum Triangle {
    Lower,
    /// Below the diagonal, which is taken to be ones.
    UnitLower,
    Upper,
}

/// Solves a triangular system, one unknown a step.
fn substitute<T: Float>(a: Expr2<T>, b: Expr2<T>, triangle: Triangle) -> Expr2<T> {
    let n = a.nrows();
    let rows = row_numbers(n);
    (0..n).fold(b, |x, count| {
        let k = if triangle == Triangle::Upper { n - 1 - count } else { count };
        let (step, column, row) = (number(k), a.narrow(Axis(1), k, 1), x.index_axis(Axis(0), k));
        let solved = if triangle == Triangle::UnitLower { row } else { row / column.index_axis(Axis(0), k) };
        let unsolved = if triangle == Triangle::Upper { rows.lt(step) } else { rows.gt(step) };
        unsolved.select(x - column * solved, rows.eq(step).select(solved, x))
    })
}

/// `0, 1, .., n - 1` as a column.
fn row_numbers(n: usize) -> Expr2<i32> {
    arange(n).insert_axis(Axis(1))
}

/// A number that kernels take as an argument.
fn number(k: usize) -> Expr0<i32> {
    Extent::from(k).cast()
}
