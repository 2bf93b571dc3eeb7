//! Users' own derivative rules.

use arraze::prelude::*;

use super::{at, evaluate};

/// The identity, with the slope of `x³ / 3`: nothing but its rule can give these answers.
fn disguised<D: Dimension>(x: Expr<f64, D>) -> Expr<f64, D> {
    custom_jvp(x, |x| x, |x, _, dx| x * x * dx)
}

#[test]
fn a_forward_rule_serves_both_modes_and_every_order() {
    assert_eq!(at(3.0, disguised), 3.0);
    assert_eq!(at(3.0, |x| jvp(x, scalar(2.0), disguised).1), 18.0);
    assert_eq!(at(3.0, |x| grad(x, disguised)), 9.0);
    assert_eq!(at(3.0, |x| hessian(x, disguised)), 6.0);
}

#[test]
fn a_rule_outlives_the_transformations_inside_the_one_that_uses_it() {
    assert_eq!(evaluate(&array![2.0, 3.0], |x| grad(x, |x| x.mapv(disguised).sum())), array![4.0, 9.0]);
    assert_eq!(at(3.0, |x| grad(x, |x| value_and_grad(x, disguised).0)), 9.0);
    assert_eq!(at(3.0, |x| grad(x, |x| grad(x, |y| y * disguised(x)))), 9.0);
    assert_eq!(at(3.0, |x| grad(x, |x| checkpoint(x, disguised))), 9.0);
}

#[test]
fn a_rule_may_capture_and_may_use_derivatives() {
    assert_eq!(at(3.0, |x| grad(x, |x| custom_jvp(x, |y| y * stop_gradient(x), |_, _, dy| dy * x))), 3.0);
    assert_eq!(at(3.0, |x| grad(x, |y| custom_jvp(y, |y| y * x, |_, _, dy| dy * x * x))), 9.0);
    assert_eq!(at(3.0, |x| grad(x, |x| custom_jvp(x, Expr::round, |x, _, dx| jvp(x, dx, |x| x * x).1))), 6.0);
    assert_eq!(at(3.0, |x| grad(x, |x| custom_vjp(x, Expr::round, |x, _, dy| vjp(x, |x| x * x).1(dy)))), 6.0);
}

#[test]
fn a_rule_may_solve_for_its_tangent_or_borrow_that_of_another_function() -> arraze::Result<()> {
    let matrix = || constant(&array![[1.0, 2.0], [3.0, -4.0]]);
    let network = move |x: Expr1<f64>| matrix().dot(x.gt(0.0).select(x * x, 0.0));
    let f = Device::host().jit(move |x: Expr1<f64>| {
        let solved = custom_jvp(x, |x| matrix().solve(x), |_, _, dx| matrix().solve(dx));
        (solved.sin(), custom_jvp(x, network, |x, _, dx| jvp(x, dx, network).1))
    });
    f.check_gradients(array![0.5, -1.5], 2)
}

#[test]
fn a_rule_may_scan_its_tangent() -> arraze::Result<()> {
    let (sums, products) = (|x: Expr1<f64>| x.cumsum(Axis(0)), |x: Expr1<f64>| x.cumprod(Axis(0)));
    let f = Device::host().jit(move |x: Expr1<f64>| {
        (custom_jvp(x, sums, |_, _, dx| sums(dx)).sin(), custom_jvp(x, products, |x, _, dx| jvp(x, dx, products).1))
    });
    f.check_gradients(array![0.5, -1.5, 2.0], 2)
}

#[test]
fn a_rule_may_branch_to_a_tangent_of_zero() -> arraze::Result<()> {
    let f = Device::host().jit(|x: Expr0<f64>| {
        let rule = |x: Expr0<f64>, _, dx: Expr0<f64>| {
            let (zero, slope, same) = cond(x.gt(0.0), || (scalar(0.0), x.cos(), dx), || (scalar(0.0), (-x).cos(), dx));
            zero + slope * same
        };
        custom_jvp(x, |x| x.sin(), rule)
    });
    f.check_gradients(0.5, 2)
}

#[test]
fn an_argument_that_is_constant_adds_nothing_even_if_its_slope_is_infinite() {
    let f = |x| custom_jvp((x, scalar(0.0)), |(a, b)| a + b.sqrt(), |(_, b), _, (da, db)| da + db / (2.0 * b.sqrt()));
    assert_eq!(at(3.0, move |x| jvp(x, scalar(1.0), f).1), 1.0);
}

#[test]
fn rules_may_call_each_other() {
    fn sine(x: Expr0<f64>) -> Expr0<f64> {
        custom_jvp(x, Expr::sin, |x, _, dx| cosine(x) * dx)
    }
    fn cosine(x: Expr0<f64>) -> Expr0<f64> {
        custom_jvp(x, Expr::cos, |x, _, dx| -sine(x) * dx)
    }
    assert_eq!(at(0.0, |x| grad(x, |x| hessian(x, sine))), -1.0);
}

#[test]
fn a_pullback_may_clip() {
    let clipped = |x: Expr0<f64>| custom_vjp(x, |x| x, |_, _, dy| dy.clamp(-1.0, 1.0));
    let gradient = evaluate(&array![0.25, -4.0], move |x| grad(x, |x| x.mapv(clipped).powi(2).sum()));
    assert_eq!(gradient, array![0.5, -1.0]);
}

#[test]
fn jacobians_and_hessians_avoid_forward_mode_where_there_is_none() {
    let cube = |x: Expr1<f64>| custom_vjp(x, |x| x.powi(3), |x, _, dy| 3.0 * x * x * dy);
    let x = array![1.0, 2.0];
    assert_eq!(evaluate(&x, move |x| jacobian(x, cube)), array![[3.0, 0.0], [0.0, 12.0]]);
    assert_eq!(evaluate(&x, move |x| hessian(x, |x| cube(x).dot(x))), array![[12.0, 0.0], [0.0, 48.0]]);
    assert_eq!(evaluate(&x, move |x| hvp(x, x, |x| cube(x).dot(x))), array![12.0, 96.0]);
}
