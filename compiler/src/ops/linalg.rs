//! Dense linear systems.
//!
//! Each is a loop with one whole-array step a row, in which masks pick the rows and columns that change. Derivatives come
//! from the defining equations, not from the steps.

use ndarray::{Axis, Dimension, Ix2, s};

use super::{DotRank, arange, custom_jvp, fold};
use crate::{
    graph::Site,
    trace::{Element, Expr, Expr0, Expr1, Expr2, Float, Input, Mistake, Tracer, inspect, on_behalf_of},
};

impl<T: Float> Expr2<T> {
    /// The vector or matrix `x` with `self.dot(x) == b`, by pivoted elimination; not finite if `self` is singular.
    ///
    /// It launches a few kernels for each row, and each step passes over the whole matrix.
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
    /// It factors the mean of `self` and its transpose, so the gradient is symmetric.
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
    Ok(rows)
}

/// The inverse of `a`, by `solver`. Its derivative needs only itself, so one rule serves every order.
fn inverse<T: Float>(a: Expr2<T>, solver: fn(Expr2<T>, Expr2<T>) -> Expr2<T>) -> Expr2<T> {
    custom_jvp(a, |a| solver(a, Expr2::eye(a.nrows())), |_, inverse, da| -inverse.dot(da).dot(inverse))
}

/// Solves by LU factors. They depend on `a` alone, so every system with that matrix shares them.
fn eliminate<T: Float>(a: Expr2<T>, b: Expr2<T>) -> Expr2<T> {
    let (factors, origins) = factor_pivoted(a);
    substitute(factors, substitute(factors, take(b, 0, origins), Triangle::UnitLower), Triangle::Upper)
}

/// The LU factors of `a` in one matrix, and for each of its rows the row of `a` that it came from.
fn factor_pivoted<T: Float>(a: Expr2<T>) -> (Expr2<T>, Expr1<i32>) {
    let (numbers, rows) = (arange(a.nrows()), row_numbers(a.nrows()));
    fold(arange(a.nrows() - 1), (a, numbers), |(m, origins), k| {
        let best = numbers.ge(k).select(column(m, k).abs(), T::lit(-1.0)).argmax();
        let swap = numbers.eq(k).select(best, numbers.eq(best).select(k, numbers));
        let (swapped, pivot): (Expr2<T>, _) = (take(m, 0, swap), row(m, best));
        let multiples = (entry(m, [swap, swap.full_like(k)]) / entry(m, [best, k])).insert_axis(Axis(1));
        let reduced = numbers.eq(k).select(multiples, swapped - multiples * pivot);
        ((rows.gt(k) & numbers.ge(k)).select(reduced, swapped), take(origins, 0, swap))
    })
}

fn factor_symmetric<T: Float>(a: Expr2<T>) -> Expr2<T> {
    let numbers = arange(a.nrows());
    let factored = fold(numbers, a, |m, k| {
        let l = column(m, k) / entry(m, [k, k]).sqrt();
        let rest = numbers.gt(k).select(m - l.insert_axis(Axis(1)) * l, m);
        numbers.eq(k).select(l.insert_axis(Axis(1)), rest)
    });
    row_numbers(a.nrows()).ge(numbers).select(factored, T::lit(0.0))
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
    let (numbers, rows) = (arange(a.nrows()), row_numbers(a.nrows()));
    let order = if triangle == Triangle::Upper { numbers.slice(s![..;-1]) } else { numbers };
    fold(order, b, |x, k| {
        let solved = if triangle == Triangle::UnitLower { row(x, k) } else { row(x, k) / entry(a, [k, k]) };
        let unsolved = if triangle == Triangle::Upper { rows.lt(k) } else { rows.gt(k) };
        unsolved.select(x - column(a, k).insert_axis(Axis(1)) * solved, rows.eq(k).select(solved, x))
    })
}

/// `0, 1, .., n - 1` as a column.
fn row_numbers(n: usize) -> Expr2<i32> {
    arange(n).insert_axis(Axis(1))
}

// Every position here is in range, so these gathers need no check.

fn row<T: Float>(m: Expr2<T>, k: Expr0<i32>) -> Expr1<T> {
    take(m, 0, k)
}

fn column<T: Float>(m: Expr2<T>, k: Expr0<i32>) -> Expr1<T> {
    take(m, 1, k)
}

fn take<T: Element, E: Dimension>(
    x: Expr<T, impl Dimension>,
    axis: usize,
    at: Expr<i32, impl Dimension>,
) -> Expr<T, E> {
    Expr::record("take", |t| {
        let (x, at) = (t.input(x.value).id, t.input(at.value).id);
        Ok(t.builder().take(x, axis, at))
    })
}

fn entry<T: Float, D: Dimension>(m: Expr2<T>, at: [Expr<i32, D>; 2]) -> Expr<T, D> {
    Expr::record("at", |t| {
        let (m, at) = (t.input(m.value).id, at.map(|position| t.input(position.value).id));
        Ok(t.builder().at(m, &at))
    })
}
