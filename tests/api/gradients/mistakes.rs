//! Misuse is an error that quotes the user's line.

use std::cell::Cell;

use arraze::{ErrorKind, prelude::*};

use super::{Quoted, assert_fails};

#[track_caller]
fn assert_refused<Y: Tree>(f: impl Fn(Expr1<f64>) -> Y + Send + Sync + 'static, claims: &[&str]) -> Quoted {
    assert_fails(Device::host().jit(f).call(array![1.0, 2.0, 3.0]), ErrorKind::Trace, claims)
}

#[test]
fn a_tangent_or_gradient_must_be_shaped_like_its_value() {
    let short = |x: Expr1<f64>| x.slice(s![1..]);
    assert_refused(move |x| jvp(x, short(x), |x| x), &["a tangent in `jvp`", "f64[3]", "f64[2]"])
        .quotes("jvp(x, short(x)");
    assert_refused(|x| jvp(vec![x], vec![], |x| x), &["differ in length"]).quotes("jvp(vec![x]");
    assert_refused(move |x| hvp(x, short(x), Expr::sum), &["a direction in `hvp`"]);
    assert_refused(move |x| vjp(x, short).1(x), &["a gradient in `vjp`"]).quotes("vjp(x, short)");
    assert_refused(move |x| custom_jvp(x, short, |_, _, dx| dx), &["a tangent in `custom_jvp`"]);
    assert_refused(move |x| custom_vjp(x, short, |_, _, dy| dy), &["a gradient in `custom_vjp`"]);
    assert_refused(|x| custom_jvp(x, |x| vec![x], |_, _, dx| vec![dx; 2]), &["differ in length"]);
}

#[test]
fn a_rule_that_cannot_be_applied_is_an_error_where_it_is_needed() {
    let rule = |tangent: fn(Expr1<f64>) -> Expr1<f64>| {
        move |x| grad(x, |x| custom_jvp(x, |x| x, |_, _, dx| tangent(dx)).sum())
    };
    assert_refused(rule(|dx| dx * dx), &["not linear"]).quotes("|dx| dx * dx");
    assert_refused(rule(|dx| dx + 1.0), &["not linear"]).quotes("|dx| dx + 1.0");
    assert_refused(rule(|dx| 1.0 / dx), &["not linear"]);
    assert_refused(rule(|dx| dx.gt(0.0).select(dx, 0.0)), &["not linear"]);
    assert_refused(rule(|dx| dx.full_like(1.0)), &["not linear"]);

    let scaled = |x: Expr1<f64>, scale: Expr1<f64>| custom_jvp(x, |x| x * scale, |_, _, dx| dx * scale);
    assert_refused(move |x| grad(x, |w| scaled(x, w).sum()), &["captures"]).quotes("let scaled =");
    let reverse_only = |x: Expr1<f64>| custom_vjp(x, |x| x, |_, _, dy| dy);
    assert_refused(move |x| jvp(x, x, reverse_only), &["no forward mode"]).quotes("let reverse_only =");

    let unneeded = Device::host().jit(move |x: Expr1<f64>| {
        let by_product = grad(x, |w| (w.sum(), scaled(x, w)));
        (by_product, jvp(x, x, |x| x * stop_gradient(reverse_only(x))).1)
    });
    assert_eq!(unneeded.call(array![3.0]).unwrap().1.to_ndarray().unwrap(), array![9.0]);
}

#[test]
fn a_rule_that_calls_itself_has_a_highest_order() {
    fn growth(x: Expr0<f64>) -> Expr0<f64> {
        custom_jvp(x, Expr::exp, |x, _, dx| growth(x) * dx)
    }
    fn derivative(order: usize, x: Expr0<f64>) -> Expr0<f64> {
        if order == 0 { growth(x) } else { grad(x, |x| derivative(order - 1, x)) }
    }
    assert_eq!(super::at(0.0, |x| derivative(6, x)), 1.0);
    assert_refused(|x| derivative(7, x.sum()), &["too high an order"]).quotes("growth(x) * dx");
}

#[test]
fn vmap_needs_rows_that_agree() {
    assert_refused(|x| vmap((x, x.slice(s![1..])), |(a, b)| a + b), &["number of rows", "3 against 2"])
        .quotes("vmap((x, x");
    assert_refused(|x| vmap(x.sum().into_dyn(), |row| row), &["no rows", "has no axis"]);
    assert_refused(|x| vmap(Vec::<Expr1<f64>>::new(), |_| x), &["no rows", "no array"]);
}

#[test]
fn an_array_that_outgrows_the_limits_is_an_error() {
    let huge = |x: Expr1<f64>| x.sum().broadcast(1 << 40);
    assert_refused(move |x| vmap(huge(x), |x| x.broadcast(1 << 40)), &["`vmap`", "2^59"]);
    assert_refused(move |x| vmap(huge(x), |x| x.broadcast(1 << 40).sum()), &["too large"])
        .quotes("x.broadcast(1 << 40)");
    assert_refused(move |x| vmap(huge(x), |y| (y + huge(x)).sum()), &["too large"]);
    assert_refused(move |x| hessian(huge(x), Expr::sum), &["`hessian`", "too large"]);
    assert_refused(|x| vmap(x, |x| x.broadcast(&[1; 32][..])), &["32 axes"]);
}

#[test]
fn an_argument_cannot_escape_its_closure() {
    let leak = |x: Expr1<f64>| {
        let kept = Cell::new(x);
        let _ = grad(x, |x| kept.replace(x).sum());
        kept.get() * 2.0
    };
    assert_refused(leak, &["outside the function or closure"]).quotes("kept.get() * 2.0");
    assert_refused(|x| grad(x, |x| (x + x.slice(s![1..])).sum()), &["cannot broadcast"]);
}

#[test]
fn nothing_panics_outside_a_trace() {
    let x = Expr2::<f64>::eye(2);
    let (cube, same) = (|x: Expr2<f64>| x.powi(3).sum(), |x: Expr2<f64>| x);
    let all = (hessian(x, cube), hvp(x, x, cube), vjp(x, same).1(x), vmap(x, |row| row), x.mapv(|x| x));
    let more = (checkpoint(x, same), custom_jvp(x, same, |_, _, dx| dx), x.cholesky().solve(stop_gradient(x)));
    assert_eq!(format!("{:?}", (all.0, more.2)), "(Expr(f64, outside its function), Expr(f64, outside its function))");
}

#[test]
fn linear_algebra_needs_shapes_that_fit() {
    assert_refused(|x| x.broadcast((2, 3)).solve(x), &["`solve` needs a square matrix", "f64[2, 3]"]);
    assert_refused(|x| Expr2::eye(2).solve(x), &["2 rows against 3"]).quotes("Expr2::eye(2).solve(x)");
    assert_refused(|x| x.broadcast((2, 3)).cholesky(), &["`cholesky` needs a square matrix"]);
}
