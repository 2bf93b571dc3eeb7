//! Reductions and products of matrices.

use arraze::prelude::*;

use super::sample;
use crate::support::{assert_close, assert_identical, on_host};

/// `f` of the elements along `axes`, which ascend, in row-major order.
fn reference<T: Copy, U>(x: &Array3<T>, axes: &[usize], f: impl Fn(Array1<T>) -> U) -> ArrayD<U> {
    let kept: Vec<_> = (0..3).filter(|axis| !axes.contains(axis)).collect();
    let moved = x.view().into_dyn().permuted_axes([&kept[..], axes].concat());
    let mut shape = moved.shape()[..kept.len()].to_vec();
    shape.push(axes.iter().map(|&axis| x.shape()[axis]).product());
    moved.to_shape(shape).unwrap().map_axis(Axis(kept.len()), |lane| f(lane.to_owned()))
}

/// Checks the three forms of a reduction against a function of one lane.
macro_rules! check {
    ($x:ident: $T:ty, $all:ident $one:ident $some:ident ($($extra:expr)?), $lane:expr) => {
        let forms = |x: Expr3<$T>| {
            let [first, second, third] = [0, 1, 2].map(|axis| x.$one(Axis(axis) $(, $extra)?).into_dyn());
            let outer = x.$some([Axis(2), Axis(0)] $(, $extra)?).into_dyn();
            [x.$all($($extra)?).into_dyn(), first, second, third, outer]
        };
        let axes: [&[usize]; 5] = [&[0, 1, 2], &[0], &[1], &[2], &[0, 2]];
        for (actual, axes) in on_host(forms, &$x).iter().zip(axes) {
            assert_close(actual, &reference(&$x, axes, $lane), 1e-13, format!("{} over {axes:?}", stringify!($all)));
        }
    };
}

fn first_position(lane: &Array1<f64>, value: f64) -> i32 {
    lane.iter().position(|&element| element == value).unwrap() as i32
}

#[test]
fn reductions_of_numbers() {
    // The remainder makes ties.
    let x = sample((3, 4, 5)).mapv(|x| x % 9.0 + 0.5);
    let (max, min) = (
        |lane: &Array1<f64>| lane.fold(-99.0, |a, &b| b.max(a)),
        |lane: &Array1<f64>| lane.fold(99.0, |a, &b| b.min(a)),
    );
    check!(x: f64, sum sum_axis sum_axes (), |lane| lane.sum());
    check!(x: f64, product product_axis product_axes (), |lane| lane.product());
    check!(x: f64, max max_axis max_axes (), |lane| max(&lane));
    check!(x: f64, min min_axis min_axes (), |lane| min(&lane));
    check!(x: f64, argmax argmax_axis argmax_axes (), |lane| first_position(&lane, max(&lane)));
    check!(x: f64, argmin argmin_axis argmin_axes (), |lane| first_position(&lane, min(&lane)));
    check!(x: f64, mean mean_axis mean_axes (), |lane| lane.mean().unwrap());
    check!(x: f64, var var_axis var_axes (0), |lane| lane.var(0.0));
    check!(x: f64, std std_axis std_axes (1), |lane| lane.std(1.0));
    check!(x: f64, logsumexp logsumexp_axis logsumexp_axes (), |lane| lane.exp().sum().ln());
}

#[test]
fn reductions_of_masks() {
    let x = sample((3, 4, 2)).mapv(|x| x > -10.0);
    check!(x: bool, any any_axis any_axes (), |lane| lane.iter().any(|&x| x));
    check!(x: bool, all all_axis all_axes (), |lane| lane.iter().all(|&x| x));
    check!(x: bool, count count_axis count_axes (), |lane| lane.iter().filter(|&&x| x).count() as i32);
}

#[test]
fn reductions_of_nothing() {
    let reduce = |x: Expr2<f32>| {
        let numbers = [x.sum(), x.product(), x.mean(), x.var(0), x.logsumexp()];
        let mask = x.gt(0.0);
        (stack(Axis(0), numbers), mask.any(), mask.all(), mask.count(), x.max_axis(Axis(1)), x.softmax(Axis(0)))
    };
    let (numbers, any, all, count, maxima, softmax) = on_host(reduce, Array2::zeros((0, 3)));
    assert_identical(&numbers, &array![0.0, 1.0, f32::NAN, f32::NAN, f32::NEG_INFINITY], "no element");
    assert_eq!((any, all, count, maxima.dim(), softmax.dim()), (arr0(false), arr0(true), arr0(0), 0, (0, 3)));
}

#[test]
fn reductions_of_one_number() {
    let reduce =
        |x: Expr0<f64>| (stack(Axis(0), [x.sum(), x.max(), x.mean(), x.var(0), x.var(2), x.logsumexp()]), x.argmin());
    let (numbers, position) = on_host(reduce, 3.0);
    assert_identical(&numbers, &array![3.0, 3.0, 3.0, 0.0, f64::NAN, 3.0], "one element");
    assert_eq!(position, arr0(0));
}

#[test]
fn a_large_mean_does_not_swamp_the_variance() {
    assert_eq!(on_host(|x: Expr1<f32>| x.var(1), array![1e6 - 1.0, 1e6, 1e6 + 1.0]), arr0(1.0));
}

#[test]
fn softmax_and_logsumexp_do_not_overflow() {
    let x = array![[1000.0, -1000.0], [1000.0, 0.0], [1000.0 + 2_f64.ln(), f64::NEG_INFINITY]];
    let (weights, totals) = on_host(|x: Expr2<f64>| (x.softmax(Axis(0)), x.logsumexp_axis(Axis(0))), x);
    assert_close(&weights, &array![[0.25, 0.0], [0.25, 1.0], [0.5, 0.0]], 1e-12, "softmax");
    assert_close(&totals, &array![1000.0 + 4_f64.ln(), 0.0], 1e-15, "logsumexp");
}

#[test]
fn dots_are_ndarrays() {
    for (m, k, n) in [(2, 3, 4), (1, 1, 1), (2, 0, 2), (0, 3, 1)] {
        let (a, b, v) = (sample((m, k)), sample((k, n)), sample(k));
        let dots = |a: Expr2<f64>, b: Expr2<f64>, v: Expr1<f64>| (a.dot(b), a.dot(v), v.dot(b), v.dot(v));
        assert_eq!(on_host(dots, (&a, &b, &v)), (a.dot(&b), a.dot(&v), v.dot(&b), arr0(v.dot(&v))));
    }
}

#[test]
fn matmul_broadcasts_its_batch_axes() {
    let batches: [(&[usize], &[usize], &[usize]); 7] = [
        (&[], &[], &[]),
        (&[5], &[5], &[5]),
        (&[5], &[], &[5]),
        (&[1], &[1, 1], &[1, 1]),
        (&[2, 1], &[5], &[2, 5]),
        (&[1, 5], &[2, 1, 1], &[2, 1, 5]),
        (&[0], &[1], &[0]),
    ];
    for (left, right, batch) in batches {
        let (a, b) = (sample([left, &[2, 3]].concat()), sample([right, &[3, 4]].concat()));
        let rank = batch.len();
        let terms = &a.view().insert_axis(Axis(left.len() + 2)) * &b.view().insert_axis(Axis(right.len()));
        let product = on_host(|a: ExprD<f64>, b: ExprD<f64>| a.matmul(b), (&a, &b));
        assert_eq!(product.shape()[..rank], *batch);
        assert_eq!(product, terms.sum_axis(Axis(rank + 1)));
    }
}
