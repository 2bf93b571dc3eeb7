//! Derivatives through loops and branches, on the interpreter.

use arraze::{Result, prelude::*};

use super::grow;
use crate::support::{assert_close, on_host};

type Function = fn(Expr1<f64>, Expr2<f64>) -> ExprD<f64>;

/// Functions of a vector of 2 and a matrix of 3 by 2.
const FUNCTIONS: [Function; 9] = [
    |x, m| iterate(3, x, |x| (x * m.sum_axis(Axis(0))).sin()).into_dyn(),
    |x, m| iterate(3, [x * 0.0, x * 0.0, x], |[a, b, c]| [a + b.sin(), b + c * c, c + m.mean()])[0].into_dyn(),
    |x, m| fold(m, x, |x, row| (x * row + x.dot(row)).tanh()).into_dyn(),
    |x, m| fold_map((m, arange(3)), x, |x, (row, k)| (x.cos() + row, x * row * k.cast::<f64>())).1.into_dyn(),
    |x, m| fold(m, x, |x, row| iterate(2, x, |x| checkpoint(x, |x| (x + row).sin()))).into_dyn(),
    |x, m| cond(x.sum().gt(1.0), || x.exp() * m.sum(), || x.sin()).into_dyn(),
    |x, m| m.mapv(|e| cond(e.gt(0.0), || e.sqrt() * x.sum(), || e * e)).into_dyn(),
    |x, m| while_loop(x, |x| x.sum().lt(4.0), |x| x * 1.5 + (m * m).mean()).into_dyn(),
    |x, m| (m * m + x + 1.5).mapv(grow).into_dyn(),
];

fn arguments() -> (Array1<f64>, Array2<f64>) {
    (array![0.4, 0.9], array![[0.3, -0.5], [0.8, 0.1], [-0.7, 0.6]])
}

#[test]
fn derivatives_match_finite_differences_to_second_order() {
    for (number, f) in FUNCTIONS.into_iter().enumerate() {
        let checked = Device::host().jit(f).check_gradients(arguments(), 2);
        checked.unwrap_or_else(|error| panic!("function {number}: {error}"));
    }
}

#[test]
fn a_gradient_for_each_row_agrees_with_a_loop_over_the_rows() {
    for (number, f) in FUNCTIONS.into_iter().enumerate() {
        let both = move |x: Expr1<f64>, m: Expr2<f64>| {
            let gradient = |scale: Expr0<f64>| ravel(grad((x * scale, m), |(x, m)| f(x, m).sin().sum()));
            let scales = constant(&array![1.0, 0.1, 4.0]);
            [vmap(scales, gradient), stack(Axis(0), scales.unstack::<3>().map(gradient))]
        };
        let [mapped, looped] = on_host(both, arguments());
        assert_close(&mapped, &looped, 1e-12, format_args!("function {number}"));
    }
}

#[test]
fn a_gradient_counts_every_step_of_a_long_loop_of_unknown_length() -> Result<()> {
    // States are kept in levels of 32.
    for steps in [0, 1, 32, 33, 1025] {
        let f = |x: Expr0<f64>, steps: Expr0<i32>| {
            let squares =
                |x| while_loop((scalar(0), x, x), |(k, ..)| k.lt(steps), |(k, y, sum)| (k + 1, y + x, sum + y * y));
            grad(x, |x| squares(x).2)
        };
        let n = f64::from(steps);
        let expected = 1.0 + n * (n + 1.0) * (2.0 * n + 1.0) / 3.0;
        assert_eq!(Device::host().jit(f).call((1.0, steps))?.to_scalar()?, expected, "{steps} steps");
    }
    Ok(())
}

#[test]
fn steps_and_branches_that_are_not_taken_add_nothing() {
    let f = |x: Expr1<f64>| {
        let root = |x: Expr0<f64>| cond(x.gt(0.0), || x.sqrt(), || x);
        let outer_root = |x: Expr0<f64>| {
            let root = x.sqrt();
            cond(x.gt(0.0), || root, || x)
        };
        let roots = |x: Expr0<f64>| while_loop(x, |x| x.gt(3.0), Expr::sqrt);
        let guarded = |x: Expr0<f64>| iterate(2, x, |x| x.gt(3.0).select(x.sqrt(), x));
        [&root as &dyn Fn(_) -> _, &outer_root, &roots, &guarded].map(|f| {
            let each = stack(Axis(0), x.unstack::<2>().map(|x| grad(x, f)));
            stack(Axis(0), [each, grad(x, |x| x.mapv(f).sum()), x.mapv(|x| grad(x, f)), jvp(x, x / x, |x| x.mapv(f)).1])
        })
    };
    for gradients in on_host(f, array![-1.0, 4.0]) {
        assert_eq!(gradients, array![1.0, 0.25].broadcast((4, 2)).unwrap());
    }
}

#[test]
fn a_rule_is_used_inside_a_loop() {
    let halved = |x: Expr0<f64>| custom_vjp(x, |x| x, |_, _, dy| 0.5 * dy);
    assert_eq!(on_host(move |x: Expr0<f64>| grad(x, |x| iterate(3, x, halved)), 1.0), arr0(0.125));
}
