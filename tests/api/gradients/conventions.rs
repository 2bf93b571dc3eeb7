//! Derivatives where formulas go wrong: kinks, ties, zeros, untaken branches and tails.

use arraze::{Result, prelude::*};

use super::{at, evaluate};
use crate::support::{assert_close, backends};

type Function<T> = fn(Expr1<T>) -> Expr0<T>;

/// Asserts the gradient of `f` in both modes.
#[track_caller]
fn assert_gradient(f: Function<f64>, x: &[f64], expected: &[f64]) {
    let forward = move |x: Expr1<f64>| vmap(Expr2::eye(x.len()), |dx| jvp(x, dx, f).1);
    assert_close(&evaluate(&arr1(x), move |x| grad(x, f)), &arr1(expected), 1e-15, "reverse mode");
    assert_close(&evaluate(&arr1(x), forward), &arr1(expected), 1e-15, "forward mode");
}

/// Asserts the Hessian of `f` by forward and by reverse mode over its gradient.
#[track_caller]
fn assert_hessian(f: Function<f64>, x: &[f64], expected: Array2<f64>) {
    let reverse = move |x: Expr1<f64>| vmap(Expr2::eye(x.len()), vjp(x, |x| grad(x, f)).1);
    assert_close(&evaluate(&arr1(x), move |x| hessian(x, f)), &expected, 1e-15, "forward over reverse");
    assert_close(&evaluate(&arr1(x), reverse), &expected, 1e-15, "reverse over reverse");
}

#[test]
fn kinks_have_the_stated_slopes() {
    assert_gradient(|x| x.abs().sum(), &[-2.0, -0.0, 0.0, 3.0], &[-1.0, 0.0, 0.0, 1.0]);
    assert_gradient(|x| x.maximum(1.0).sum(), &[0.0, 1.0, 2.0], &[0.0, 0.5, 1.0]);
    assert_gradient(|x| x.minimum(x).sum(), &[4.0], &[1.0]);
    assert_gradient(|x| x.clamp(1.0, 3.0).sum(), &[0.0, 1.0, 2.0, 3.0, 4.0], &[0.0, 0.5, 1.0, 0.5, 0.0]);
    assert_gradient(|x| x.hypot(0.0).sum(), &[0.0, -2.0], &[0.0, -1.0]);
    assert_gradient(|x| (x.floor() + x.signum()).sum(), &[0.0, 1.0], &[0.0, 0.0]);
}

#[test]
fn ties_share_the_gradient_equally() {
    assert_gradient(|x| 3.0 * x.max(), &[7.0, 1.0, 7.0, 7.0], &[1.0, 0.0, 1.0, 1.0]);
    assert_gradient(|x| x.min(), &[0.0, 1.0, -0.0], &[0.5, 0.0, 0.5]);
}

#[test]
fn powers_of_zero_have_finite_slopes() {
    let power: Function<f64> = |x| x.index_axis(Axis(0), 0).powf(x.index_axis(Axis(0), 1));
    assert_gradient(power, &[0.0, 0.0], &[0.0, 0.0]);
    assert_gradient(power, &[0.0, 1.0], &[1.0, 0.0]);
    assert_gradient(power, &[0.0, 2.5], &[0.0, 0.0]);
    assert_hessian(power, &[0.0, 2.0], array![[2.0, 0.0], [0.0, 0.0]]);
    assert_hessian(|x| (x.powf(0.0) + x.powf(1.0)).sum(), &[0.0], array![[0.0]]);
    assert_gradient(|x| (4.0 * x.powi(0) + 3.0 * x.powi(1) + x.powi(2)).sum(), &[0.0], &[3.0]);
}

#[test]
fn products_are_right_at_zeros() {
    assert_gradient(Expr::product, &[5.0, 0.0, -2.0], &[0.0, -10.0, 0.0]);
    assert_gradient(Expr::product, &[0.0, 7.0, 0.0], &[0.0, 0.0, 0.0]);
    assert_hessian(Expr::product, &[0.0, 7.0, 0.0], array![[0.0, 0.0, 7.0], [0.0, 0.0, 0.0], [7.0, 0.0, 0.0]]);
    assert_hessian(Expr::product, &[5.0, 0.0, -2.0], array![[0.0, -2.0, 0.0], [-2.0, 0.0, 5.0], [0.0, 5.0, 0.0]]);
    assert_gradient(|x| x.cumprod(Axis(0)).sum(), &[3.0, 0.0, 5.0, 2.0], &[1.0, 48.0, 0.0, 0.0]);
    assert_gradient(|x| x.cumprod(Axis(0)).sum(), &[3.0, 0.0, 5.0, 0.0], &[1.0, 18.0, 0.0, 0.0]);
    // The product itself underflows.
    assert_eq!(evaluate(&array![1e-200, 1e-200], |x| grad(x, Expr::product)), array![1e-200, 1e-200]);
}

#[test]
fn the_untaken_branch_adds_nothing() {
    let entropy: Function<f64> = |x| x.gt(0.0).select(x * x.ln(), 0.0).sum();
    assert_gradient(entropy, &[0.0, -1.0, 2.0], &[0.0, 0.0, 1.0 + 2.0_f64.ln()]);
    assert_hessian(entropy, &[0.0, -1.0, 2.0], Array2::from_diag(&array![0.0, 0.0, 0.5]));
    assert_gradient(|x| x.gt(0.0).select(x, 0.0).sqrt().sum(), &[-1.0, 4.0], &[0.0, 0.25]);
    assert_gradient(|x| x.ne(0.0).select(1.0 / x.exp_m1().sum(), 0.0).sum(), &[0.0], &[0.0]);
    assert_gradient(|x| x.gt(0.0).select(checkpoint(x, Expr::sqrt), x).sum(), &[-1.0, 4.0], &[1.0, 0.25]);
    let root: Function<f64> = |x| x.gt(0.0).select(custom_jvp(x, Expr::sqrt, |_, y, dx| dx / (2.0 * y)), x).sum();
    assert_gradient(root, &[-1.0, 4.0], &[1.0, 0.25]);
    let root: Function<f64> = |x| x.gt(0.0).select(custom_vjp(x, Expr::sqrt, |_, y, dy| dy / (2.0 * y)), x).sum();
    assert_eq!(evaluate(&array![-1.0, 4.0], move |x| grad(x, root)), array![1.0, 0.25]);
}

#[test]
fn rows_that_select_leaves_out_of_a_product_may_hold_anything() {
    let loss: Function<f64> = |w| {
        let x = constant(&array![[1.0, 2.0], [f64::NAN, f64::INFINITY]]);
        x.is_finite().all_axis(Axis(1)).select((x.dot(w) - 3.0).powi(2), 0.0).sum()
    };
    assert_gradient(loss, &[2.0, 1.0], &[2.0, 4.0]);
    // At the minimum the cotangent of the row that is kept is zero too.
    assert_hessian(loss, &[1.0, 1.0], array![[2.0, 4.0], [4.0, 8.0]]);
}

#[test]
fn the_taken_branch_still_shows_its_nan() {
    let gradient = evaluate(&array![1.0], |w| {
        let x = constant(&array![[1.0], [f64::NAN]]);
        grad(w, |w| w.gt(0.0).select(x.dot(w), 0.0).sum())
    });
    assert!(gradient[0].is_nan());
}

#[test]
fn slopes_keep_their_relative_accuracy_in_the_tails() {
    type Case = (fn(Expr0<f32>) -> Expr0<f32>, fn(f64) -> f64, &'static [f32]);
    let cases: &[Case] = &[
        (Expr::sigmoid, |x| 0.25 / (x / 2.0).cosh().powi(2), &[-80.0, -20.0, 0.0, 20.0, 80.0]),
        (|x| (1.0 + x.exp()).ln(), |x| 1.0 / (1.0 + (-x).exp()), &[-80.0, 100.0, 1e30]),
        (Expr::tanh, |x| x.cosh().powi(-2), &[-40.0, 0.0, 1e-5, 10.0, 1e30]),
        (Expr::exp_m1, f64::exp, &[-80.0]),
        (Expr::asinh, |x| 1.0 / x.hypot(1.0), &[-1e30, 1e30]),
        (Expr::acosh, |x| (x * x - 1.0).powf(-0.5), &[1.0000001, 1e30]),
        (Expr::asin, |x| (1.0 - x * x).powf(-0.5), &[-0.9999, 0.9999999]),
        (Expr::atanh, |x| 1.0 / (1.0 - x * x), &[0.9999]),
        (Expr::log10, |x| 1.0 / (x * 10.0_f64.ln()), &[1e-37, 1e37]),
        (|x| x.hypot(3.0 * x), |_| 10.0_f64.sqrt(), &[1e-30, 1e30]),
        (|x| x.atan2(1e30), |x| 1e30 / (x * x + 1e60), &[1.0, 2e30]),
        (|x| x.atan2(1e-30), |x| 1e-30 / (x * x + 1e-60), &[2e-30]),
        (|x| 1e30 / x, |x| -1e30 / (x * x), &[1e25]),
        (|x| (1e-30 / x.broadcast(2)).sum(), |x| -2e-30 / (x * x), &[1e-25]),
        (|x| stack(Axis(0), [x, stop_gradient(x)]).logsumexp(), |_| 0.5, &[-3e10, 1e4, 3e10]),
    ];
    for (number, &(f, slope, points)) in cases.iter().enumerate() {
        let both = move |x: Expr1<f32>| stack(Axis(0), vmap(x, |x| [grad(x, f), jvp(x, scalar(1.0), f).1]));
        for ((_, point), &found) in evaluate(&arr1(points), both).indexed_iter() {
            let expected = slope(points[point].into());
            let error = (f64::from(found) - expected).abs();
            assert!(error <= 1e-6 * expected.abs(), "case {number} at {}: {found} for {expected}", points[point]);
        }
    }
}

#[test]
fn higher_derivatives_hold_where_a_formula_is_folded() {
    assert_eq!(at(0.0, |x| grad(x, |x| grad(x, |x| grad(x, Expr::tanh)))), -2.0);
    assert_eq!(at(1e3, |x| grad(x, |x| grad(x, Expr::tanh))), 0.0);
}

#[test]
fn minus_infinity_has_no_share_in_a_log_sum_exp() {
    let none = f64::NEG_INFINITY;
    assert_gradient(Expr::logsumexp, &[none, 3.0], &[0.0, 1.0]);
    assert_gradient(Expr::logsumexp, &[none, none], &[0.0, 0.0]);
}

#[test]
fn the_naive_logistic_loss_has_a_stable_gradient_in_every_spelling() -> Result<()> {
    fn probability<D: Dimension>(z: Expr<f32, D>) -> Expr<f32, D> {
        1.0 / (1.0 + (-z).exp())
    }
    fn surprise<D: Dimension>(p: Expr<f32, D>, y: Expr<f32, D>) -> Expr<f32, D> {
        -(y * p.ln() + (1.0 - y) * (1.0 - p).ln())
    }
    let spellings = |z: Expr1<f32>, y: Expr1<f32>| {
        let plain = |z| surprise(probability(z), y).mean();
        let ((loss, p), with_p) = value_and_grad(z, |z| (plain(z), probability(z)));
        let one = y.full_like(1.0);
        let results = vec![
            value_and_grad(z, plain),
            (loss, with_p),
            value_and_grad(z, |z| surprise(probability(z).reshape((3, 1)), y.reshape((3, 1))).mean()),
            value_and_grad(z, |z| surprise(one / (one + (-z).exp()), y).mean()),
            value_and_grad(z, |z| surprise(vmap(z, probability), y).mean()),
            value_and_grad(z, |z| vmap((probability(z), y), |(p, y)| surprise(p, y)).mean()),
            value_and_grad(z, |z| checkpoint(z, plain)),
            (plain(z), jacobian(z, plain)),
            (plain(z), vmap((z, y), |(z, y)| jvp(z, scalar(1.0 / 3.0), |z| surprise(probability(z), y)).1)),
        ];
        (results, p)
    };
    let (z, y, expected) =
        (array![-120.0, 90.0, 0.5], array![1.0, 0.0, 1.0], array![-1.0 / 3.0, 1.0 / 3.0, -0.12584689]);
    for backend in backends() {
        let (results, _) = download(backend.jit(spellings).call((&z, &y))?).wait()?;
        for (number, (loss, gradient)) in results.iter().enumerate() {
            assert_close(loss, &arr0(70.158026), 1e-6, format_args!("spelling {number} on {backend}"));
            assert_close(gradient, &expected, 1e-6, format_args!("spelling {number} on {backend}"));
        }
        let alone = backend.jit(|z: Expr1<f32>, y: Expr1<f32>| grad(z, |z| surprise(probability(z), y).mean()));
        assert_close(&alone.call((&z, &y))?.to_ndarray()?, &expected, 1e-6, &backend);
    }
    Ok(())
}

#[test]
fn a_formula_begun_outside_the_closure_is_stabilised_whole() {
    let gradient = at(1000.0, |x| {
        let outside = x.exp();
        grad(x, |x| (outside + x.exp()).ln())
    });
    assert_eq!(gradient, 0.5);
}
