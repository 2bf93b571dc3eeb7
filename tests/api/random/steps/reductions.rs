//! Reductions and products.

use arraze::prelude::*;
use arraze_compiler::graph::DType;

use super::pointwise::combine;
use crate::random::{
    generator::{Generator, Value},
    operands::volume,
};

/// `$x.$one(axis)`, or `$x.$all()` if there is no axis.
macro_rules! along {
    ($axis:ident, $x:expr, $all:ident, $one:ident $(, $extra:expr)?) => {
        match $axis {
            Some(axis) => $x.$one(axis $(, $extra)?),
            None => $x.$all($($extra)?).into_dyn(),
        }
    };
}

/// The axis of a reduction, or `None` for all of them, and how many elements it joins.
fn reduced_axis(g: &mut Generator, x: Value) -> Option<(Option<Axis>, usize)> {
    g.axis_of(x).map(|(axis, len)| if g.one_in(5) { (None, x.len()) } else { (Some(axis), len) })
}

/// Often combines a reduction with the array that it came from, so that later reductions depend on it.
fn feed_back(g: &mut Generator, x: Value, axis: Option<Axis>, y: Value) -> Option<Value> {
    if g.one_in(3) {
        return Some(y);
    }
    let y = axis.map_or(y, |axis| step!(g, Any [y] (axis) => y.insert_axis(axis)));
    let y = g.convert(y, x.dtype);
    Some(combine(g, x, y))
}

pub fn of_numbers(g: &mut Generator, x: Value) -> Option<Value> {
    let (axis, count) = reduced_axis(g, x)?;
    let y = match count == 0 || g.one_in(2) {
        true => step!(g, Number [x] (axis) => along!(axis, x, sum, sum_axis)),
        false => step!(g, Number [x] (axis) => along!(axis, x, max, max_axis), along!(axis, x, min, min_axis)),
    };
    feed_back(g, x, axis, y)
}

pub fn along_two_axes(g: &mut Generator, x: Value) -> Option<Value> {
    let axes = Some([g.filled_axis_of(x)?.0, g.filled_axis_of(x)?.0]).filter(|[a, b]| a != b)?;
    Some(step!(g, Number [x] (axes) => x.sum_axes(axes), x.max_axes(axes)))
}

pub fn position(g: &mut Generator, x: Value) -> Option<Value> {
    let (axis, _) = reduced_axis(g, x).filter(|&(_, count)| count > 0)?;
    let y = step!(g, Number [x] (axis) => along!(axis, x, argmax, argmax_axis), along!(axis, x, argmin, argmin_axis));
    feed_back(g, x, axis, y)
}

pub fn of_integers(g: &mut Generator, x: Value) -> Option<Value> {
    let (axis, _) = reduced_axis(g, x)?;
    // A few even factors would make it zero.
    Some(step!(g, Integer [x] (axis) => along!(axis, (x | 1 as T), product, product_axis)))
}

pub fn of_floats(g: &mut Generator, x: Value) -> Option<Value> {
    let (axis, count) = reduced_axis(g, x).filter(|&(_, count)| count > 0 || !g.is_tame())?;
    if let Some(axis) = axis.filter(|_| count > 0 && g.one_in(4)) {
        return Some(step!(g, Float [x] (axis) =>
            x.softmax(axis), x.softmax(axis).ln(), x.exp() / x.exp().sum_axis(axis).insert_axis(axis)));
    }
    // Factors are brought so near to 1 that no product overflows, in any order.
    let y = step!(g, Float [x] (axis) =>
        along!(axis, x, mean, mean_axis),
        along!(axis, x, var, var_axis, 0),
        along!(axis, x, logsumexp, logsumexp_axis),
        along!(axis, x.exp(), sum, sum_axis).ln(),
        along!(axis, (x * x), sum, sum_axis),
        along!(axis, (1.0 + x.tanh() / count as T), product, product_axis),
    );
    feed_back(g, x, axis, y)
}

pub fn of_mask(g: &mut Generator, x: Value) -> Option<Value> {
    let (axis, _) = reduced_axis(g, x).filter(|_| x.dtype == DType::Bool)?;
    let y = step!(g, Mask [x] (axis) =>
        along!(axis, x, any, any_axis), along!(axis, x, all, all_axis), along!(axis, x, count, count_axis));
    feed_back(g, x, axis, y)
}

/// `dot` for a vector, and otherwise `matmul`.
fn product<T: Number>(a: ExprD<T>, b: ExprD<T>) -> ExprD<T> {
    let vector = |x: ExprD<T>| x.into_dimensionality::<Ix1>();
    let matrix = |x: ExprD<T>| x.into_dimensionality::<Ix2>();
    match (a.ndim(), b.ndim()) {
        (1, 1) => vector(a).dot(vector(b)).into_dyn(),
        (1, _) => vector(a).dot(matrix(b)).into_dyn(),
        (_, 1) => matrix(a).dot(vector(b)).into_dyn(),
        _ => a.matmul(b),
    }
}

pub fn contract(g: &mut Generator, x: Value) -> Option<Value> {
    let (&inner, outer) = x.shape().split_last()?;
    let mut shape = vec![inner];
    if x.rank() > 2 || !g.one_in(3) {
        let stacked = if g.one_in(2) { &outer[..outer.len().saturating_sub(1)] } else { &[] };
        shape = [stacked, &shape].concat();
        // The products may number 40 times the elements of an array, which is enough for a tiled kernel.
        let widest = volume(outer).max(volume(&shape)).max(volume(x.shape()) / 40);
        shape.push(g.extent_beside(widest).max(g.extent_beside(widest)));
    }
    let y = g.like(x.dtype, &shape);
    if shape.len() == 2 && g.one_in(5) {
        return Some(step!(g, Number [x, y] () =>
            einsum::<T, IxDyn>("...i,ij->j...", (x, y)), einsum::<T, IxDyn>("...i,ij,...i->...", (x, y, x))));
    }
    Some(step!(g, Number [x, y] () => product(x, y)))
}

/// A convolution or a pooling along the last of three axes.
pub fn slide(g: &mut Generator, x: Value) -> Option<Value> {
    let &[_, channels @ 1..=33, len @ (1..)] = x.shape() else { return None };
    let [size, stride, outputs] = [3, 2, 2 * channels].map(|most| g.random.usize(1..=most));
    let padding = [size.saturating_sub(len), g.random.usize(..size)];
    let filters = g.like(x.dtype, &[outputs, channels, size]);
    let sliding = Sliding::new().stride([stride]).padding([padding]);
    Some(step!(g, Number [x, filters] (sliding) =>
        x.into_dimensionality::<Ix3>().conv(filters.into_dimensionality(), sliding),
        x.into_dimensionality::<Ix3>().max_pool([size], sliding),
    ))
}

pub fn solve(g: &mut Generator, x: Value) -> Option<Value> {
    /// A well-conditioned positive definite matrix.
    fn gram<T: Float>(x: ExprD<T>) -> Expr2<T> {
        let x = x.tanh().into_dimensionality::<Ix2>();
        x.dot(x.t()) / x.extent(Axis(1)).cast::<T>() + Expr2::eye(x.nrows())
    }
    (x.rank() == 2 && x.len() > 0 && x.shape()[0] <= 5)
        .then(|| step!(g, Float [x] () => gram(x).solve(x.into_dimensionality::<Ix2>()), gram(x).cholesky()))
}
