//! Householder's QR factors, and least squares by them.

use ndarray::{Axis, s};

use super::{
    Triangle,
    blocks::{NARROW_PANEL, epsilon, framed, nan_if_any, panels},
    triangular::{self, substitute},
};
use crate::{
    ops::{arange, concatenate, custom_jvp, fold_map},
    trace::{Expr0, Expr1, Expr2, Float},
};

/// A column depends on those before it if they leave no more of it than so many roundings, for each one's root.
const DEPENDENT_WITHIN: f64 = 8.0;

pub fn factor<T: Float>(a: Expr2<T>) -> [Expr2<T>; 2] {
    let (rows, columns) = a.dim();
    if rows == 0 || columns == 0 {
        return [Expr2::zeros((rows, 0)), Expr2::zeros((0, columns))];
    }
    if rows < columns {
        let [q, r] = factor(a.slice(s![.., ..rows]));
        return [q, concatenate(Axis(1), [r, q.t().dot(a.slice(s![.., rows..]))])];
    }
    custom_jvp(a, by_panels, |_, [q, r], da| {
        let scaled = da.dot(triangular::inverse(r, Triangle::Upper));
        let within = q.t().dot(scaled);
        // What is not a rotation of `q` in its own span is a change of `r`.
        let stretch = within.triu(0) + within.tril(-1).t();
        [scaled - q.dot(stretch), stretch.dot(r).triu(0)]
    })
}

pub fn least_squares<T: Float>(a: Expr2<T>, b: Expr2<T>) -> Expr2<T> {
    let is_tall = a.nrows() >= a.ncols();
    let [q, r] = factor(if is_tall { a } else { a.t() });
    let x = match is_tall {
        true => triangular::solve(r, q.t().dot(b), Triangle::Upper),
        false => q.dot(triangular::solve(r.t(), b, Triangle::Lower)),
    };
    let tolerance = DEPENDENT_WITHIN * epsilon::<T>() * (r.nrows() as f64).sqrt();
    nan_if_any(r.diag().le(r.vector_norm(Axis(0), 2.0) * T::lit(tolerance)), x)
}

fn by_panels<T: Float>(a: Expr2<T>) -> [Expr2<T>; 2] {
    let (mut rest, mut reflections) = (a, Vec::new());
    let rows = panels(a.ncols(), NARROW_PANEL).map(|(start, width)| {
        let (corner, normals) = by_columns(rest.slice(s![.., ..width]));
        let right = reflect(normals, rest.slice(s![.., width..]), Triangle::UnitLower);
        rest = right.slice(s![width.., ..]);
        reflections.push(normals);
        framed(concatenate(Axis(1), [corner, right.slice(s![..width, ..])]), [0, 0], [start, 0])
    });
    let r = concatenate(Axis(0), rows);

    let q = reflections.iter().rev().fold(Expr2::zeros((a.nrows() - a.ncols(), 0)), |inner: Expr2<T>, &normals| {
        let (width, height) = normals.dim();
        let identity = framed(Expr2::eye(width), [0, height - width], [0, 0]);
        reflect(normals, concatenate(Axis(1), [identity, framed(inner, [width, 0], [0, 0])]), Triangle::UnitUpper)
    });
    let signs = r.diag().signum();
    [q * signs, (r * signs.insert_axis(Axis(1))).triu(0)]
}

/// The `r` of a tall matrix, above its diagonal, and as rows the `v` of each reflection `1 - v vᵀ` that leads there.
fn by_columns<T: Float>(panel: Expr2<T>) -> (Expr2<T>, Expr2<T>) {
    let (numbers, width, zero) = (arange(panel.nrows()), panel.ncols(), T::lit(0.0));
    let (columns, normals) = fold_map(arange(width), panel.t(), |columns, k| {
        let column: Expr1<T> = columns.take_nearest(0, k);
        let (first, tail): (Expr0<T>, _) = (column.take_nearest(0, k), numbers.ge(k).select(column, zero));
        // A column of zeros is reflected as if it lay along its own axis.
        let length = tail.norm();
        let cosine = length.eq(zero).select(T::lit(1.0), first / length);
        let direction = length.eq(zero).select(zero, tail / length);
        let normal = numbers.eq(k).select(cosine + cosine.signum(), direction) / (cosine.abs() + T::lit(1.0)).sqrt();
        (columns - columns.dot(normal).outer(normal), normal)
    });
    (columns.slice(s![.., ..width]).t(), normals)
}

/// `x` after all the reflections, as matrix products: first to last for `UnitLower`, and last to first for `UnitUpper`.
fn reflect<T: Float>(normals: Expr2<T>, x: Expr2<T>, order: Triangle) -> Expr2<T> {
    x - normals.t().dot(substitute(normals.dot(normals.t()), normals.dot(x), order))
}
