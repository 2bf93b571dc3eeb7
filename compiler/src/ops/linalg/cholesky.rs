//! The Cholesky factor. It is worked out as its transpose `u`, whose long rows are contiguous.

use ndarray::{Axis, s};

use super::{
    Triangle,
    blocks::{BLOCK, WIDE_PANEL, blocks, framed, in_whole_blocks, panels},
    triangular::{inverse, substitute},
};
use crate::{
    ops::{concatenate, custom_jvp, fold_map, stack},
    trace::{Expr2, Float},
};

pub fn factor<T: Float>(a: Expr2<T>) -> Expr2<T> {
    if a.nrows() == 0 {
        return a;
    }
    let half = T::lit(0.5);
    custom_jvp(
        a * half + a.t() * half,
        |a| if a.nrows() <= BLOCK { unrolled(a) } else { by_panels(a) }.t().tril(0),
        |_, l, da| {
            let inverse = inverse(l, Triangle::Lower);
            let change = inverse.dot(da).dot(inverse.t());
            l.dot((change.tril(0) + change.tril(-1)) * half).tril(0)
        },
    )
}

// Each of these leaves anything at all below the diagonal.

fn by_panels<T: Float>(a: Expr2<T>) -> Expr2<T> {
    let mut rest = in_whole_blocks(a);
    let rows = panels(rest.nrows(), WIDE_PANEL).map(|(start, width)| {
        let u = by_blocks(rest.slice(s![..width, ..]));
        let right = u.slice(s![.., width..]);
        rest = rest.slice(s![width.., width..]) - right.t().dot(right);
        framed(u, [0, 0], [start, 0])
    });
    concatenate(Axis(0), rows).slice(s![..a.nrows(), ..a.nrows()])
}

/// The first rows of `u`, from those of the matrix.
fn by_blocks<T: Float>(panel: Expr2<T>) -> Expr2<T> {
    let width = panel.nrows();
    let (_, rows) = fold_map(blocks(width), panel, |rest, block| {
        let rows: Expr2<T> = rest.take_nearest(0, block);
        let u = substitute(unrolled(rows.take_nearest(1, block)).t(), rows, Triangle::Lower);
        (rest - u.slice(s![.., ..width]).t().dot(u), u)
    });
    rows.reshape(panel.dim())
}

fn unrolled<T: Float>(a: Expr2<T>) -> Expr2<T> {
    let mut rest = a;
    let rows = (0..a.nrows()).map(|k| {
        // A pivot of zero over its own root is NaN, as the root of a negative one is.
        let u = rest.index_axis(Axis(0), 0) / rest.slice(s![0, k]).sqrt();
        rest = rest.slice(s![1.., ..]) - u.slice(s![k + 1..]).outer(u);
        u
    });
    stack(Axis(0), rows)
}
