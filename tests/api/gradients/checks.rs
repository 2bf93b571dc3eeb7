//! The gradient checker, and the check for NaN and infinity.

use arraze::{
    ErrorKind::{Fault, Trace},
    Result,
    prelude::*,
};

use super::assert_fails;
use crate::support::{backends, in_child_process};

fn check(f: fn(Expr1<f32>) -> Expr1<f32>, order: usize) -> Result<()> {
    Device::host()
        .jit(move |count: Expr0<i32>, x: Expr1<f32>| (count, f(x)))
        .check_gradients((2, array![0.3, 0.7]), order)
}

#[test]
fn the_checker_catches_a_slope_that_is_slightly_wrong() -> Result<()> {
    check(|x| custom_jvp(x, Expr::sin, |x, _, dx| x.cos() * dx), 3)?;
    let forward = check(|x| custom_jvp(x, Expr::sin, |x, _, dx| 1.0001 * x.cos() * dx), 1);
    assert_fails(forward, Fault, &["argument 2", "order 1, in forward mode"]).quotes("1.0001 * x.cos()");
    let reverse = check(|x| custom_vjp(x, |x| x.slice(s![..;-1]), |_, _, dy| dy), 1);
    assert_fails(reverse, Fault, &["order 1, in reverse mode"]);
    Ok(())
}

#[test]
fn the_checker_catches_a_rule_that_is_wrong_only_at_second_order() -> Result<()> {
    let frozen = |x| custom_jvp(x, Expr::exp, |_, y, dx| stop_gradient(y) * dx);
    check(frozen, 1)?;
    assert_fails(check(frozen, 2), Fault, &["order 2, in forward over forward mode"]);
    Ok(())
}

#[test]
fn the_checker_passes_nothing_that_it_could_not_check() {
    assert_fails(check(|x| (-x).ln(), 1), Fault, &["cannot be checked"]);
    assert_fails(check(|x| custom_jvp(x, |x| x, |_, _, dx| dx * f32::NAN), 1), Fault, &["is wrong", "NaN"]);
    assert_fails(check(|x| x, 0), Trace, &["no derivative to check"]);
    assert_fails(Device::host().jit(|x: Expr0<f32>| x.gt(0.0)).check_gradients(1.0, 1), Trace, &["no derivative"]);
}

#[test]
fn the_checker_suits_any_scale() -> Result<()> {
    check(|x| (x + 1.0) - 1.0 - x, 2)?;
    check(|x| 1e30 * (50.0 * x).sin(), 2)?;
    assert_fails(check(|x| custom_jvp(x, |x| 1e-30 * x, |_, _, dx| 2e-30 * dx), 1), Fault, &["is wrong"]);
    Ok(())
}

fn checked<Y: Tree + 'static>(x: &[f32], f: fn(Expr1<f32>) -> Y) -> Result<OnDevice<Y>> {
    Device::host().jit(f).with_finite_check(true).call(arr1(x))
}

#[test]
fn the_first_nan_or_infinity_is_traced_to_its_line() -> Result<()> {
    let f = |x: Expr1<f32>| {
        let large = (x - 1.0).exp();
        let root = x.sqrt();
        let all = (large - large).dot(root);
        all.broadcast(2).pad([[1, 1]], Boundary::Wrap)
    };
    for backend in backends() {
        let f = backend.jit(f).with_finite_check(true);
        assert_eq!(f.call(array![1.0, 4.0])?.to_ndarray()?, Array1::<f32>::zeros(4));
        assert_fails(f.call(array![1.0, 100.0]), Fault, &["an infinity arose"]).quotes("let large =");
        assert_fails(f.call(array![-1.0, 1.0]), Fault, &["a NaN arose"]).quotes("let root =");
        assert_fails(f.call(array![-1.0, f32::NAN]), Fault, &["argument 1 holds a NaN"]);
    }
    Ok(())
}

#[test]
fn a_gradient_is_blamed_on_the_line_that_it_differentiates() {
    let gradient = |x| {
        grad(x, |x: Expr1<f32>| {
            let norm = x.dot(x).sqrt();
            2.0 * norm
        })
    };
    assert_fails(checked(&[0.0, 0.0], gradient), Fault, &["in the gradient of this"]).quotes("let norm =");
}

#[test]
fn the_library_blames_its_caller() {
    assert_fails(checked(&[1.0, 2.0], |x| x.broadcast((2, 2)).solve(x)), Fault, &["arose"])
        .quotes("x.broadcast((2, 2)).solve(x)");
}

#[test]
fn an_integer_made_from_a_nan_is_reported() {
    assert_fails(checked(&[-1.0, 1.0], |x| x.ln().argmax() + 1), Fault, &["a NaN arose", "`ln`"]);
    assert_fails(checked(&[-1.0, 1.0], |x| x.ln().cast::<i32>()), Fault, &["a NaN arose", "`ln`"]);
}

#[test]
fn values_that_reach_no_result_and_spelled_infinities_are_no_alarm() -> Result<()> {
    checked(&[-1.0, 0.0, 2.0], |x| value_and_grad(x, |x| x.gt(0.0).select(x * x.ln(), 0.0).sum()))?;
    checked(&[-1.0, 2.0], |x| (x.ln().slice(s![1..]), x.ln().is_nan()))?;
    checked(&[100.0], |x| 1.0 / (2.0 + x.exp()))?;
    checked(&[f32::NEG_INFINITY, 1.0], |x| x.softmax(Axis(0)))?;
    checked(&[-1.0, 2.0], |x| x.gt(0.0).select(x, f32::NEG_INFINITY) * 2.0)?;
    checked(&[-1.0, 2.0], |x| x.gt(0.0).select(x, f32::NAN).sum() + constant(&array![f32::INFINITY]))?;
    checked(&[], |x| (x.sum(), x.ln()))?;

    let spoiled = |x: Expr1<f32>| {
        let masked = x.gt(0.0).select(x, f32::NEG_INFINITY);
        masked * (x + 1.0)
    };
    assert_fails(checked(&[-1.0], spoiled), Fault, &["a NaN arose"]).quotes("masked * (x + 1.0)");
    Ok(())
}

#[test]
fn the_environment_turns_the_check_on() {
    let child = in_child_process(&[("ARRAZE_CHECK_FINITE", "1")], || {
        let f = Device::host().jit(|x: Expr0<f32>| x.ln());
        assert_fails(f.call(0.0), Fault, &["an infinity arose"]);
        assert_eq!(f.with_finite_check(false).call(0.0)?.to_scalar()?, f32::NEG_INFINITY);
        Ok(())
    });
    child.expect_success();
}
