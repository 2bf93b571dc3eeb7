//! Every operation: its derivatives against finite differences, and its `vmap` against a loop over the rows.

use arraze::prelude::*;

use super::sample;
use crate::support::assert_close;

/// A function of `a` in (0.1, 0.9) and `b` in (1.1, 1.9), which both have 3 rows and 4 columns.
pub type Operation = fn(Expr2<f64>, Expr2<f64>) -> ExprD<f64>;

macro_rules! operations {
    ($a:ident $b:ident: $($body:expr,)*) => {
        #[allow(unused_variables)]
        pub const OPERATIONS: &[(&str, Operation)] = &[$((stringify!($body), |$a, $b| ($body).into_dyn())),*];
    };
}

operations! { a b:
    -a, (a - 0.5).abs(), a.sqrt(), 1.0 / a.sqrt(), (a - 0.5).cbrt(), a.recip(), a.powi(5), a.powi(-3), a.powi(0),
    a.exp(), a.exp2(), a.exp_m1(), a.ln(), a.ln_1p(), a.log2(), a.log10(),
    a.sin(), a.cos(), a.tan(), a.asin(), a.acos(), a.atan(),
    a.sinh(), a.cosh(), (a - 0.5).tanh(), a.asinh(), b.acosh(), a.atanh(),
    a.erf(), a.erfc(), (a - 0.5).sigmoid(), (1.0 + (a - 0.5).exp()).ln(),
    a * (b.floor() + b.ceil() + b.trunc() + b.round() + b.round_ties_even() + b.signum()),
    a.cast::<f32>().sin().cast::<f64>(), a * (3.0 * b).cast::<i32>().cast::<f64>(),
    a + b, a - b, a * b, a * a, a / b, a / b.index_axis(Axis(0), 1), b.sum() / a, b % a, (-b).rem_euclid(a),
    a.maximum(b - 1.0), a.minimum(b - 1.0), a.clamp(0.3, b - 0.9), b.powf(a), a.powf(2.5), (-a).powf(3.0),
    (a - 0.5).atan2(b - 1.5), a.hypot(b), (a - 0.5).copysign(b - 1.5), a.mul_add(b, a),
    a.lt(0.5).select(a * b, b.sin()), a.lt(0.5).select(a.ln(), 2.0) / b,

    a.t(), a.reshape((2, 3, 2)).permuted_axes([1, 2, 0]), a.insert_axis(Axis(1)).broadcast((2, 3, 5, 4)),
    a.slice(s![1.., ..;-2]), a.index_axis(Axis(1), 2), a.diag(), a.slice(s![..0, ..]),
    a.slice(s![.., ..1]) * a.slice(s![.., 2..3]) * a.slice(s![.., 2..]) * a.slice(s![1.., ..]).sum(),
    a.with_slice(s![..;2, 1..3], b.slice(s![1.., ..2])), a.with_index_axis(Axis(0), 1, 5.0),
    concatenate(Axis(1), [a, b.full_like(1.0), a * b]), stack(Axis(1), [a, b]),
    a.pad([[1, 2], [0, 3]], Boundary::Constant(2.0)), a.pad([[2, 0], [1, 9]], Boundary::Edge),
    a.pad([[7, 1], [2, 13]], Boundary::Reflect), a.pad([[7, 1], [2, 13]], Boundary::Wrap),
    a.slice(s![..1, ..2]).pad([[2, 1], [3, 4]], Boundary::Reflect), a.at_offset([1, -2], Boundary::Wrap) * b,

    a.sum(), a.sum_axis(Axis(0)), a.mean_axis(Axis(1)), a.var(1), a.std_axis(Axis(1), 0),
    b.product(), b.product_axis(Axis(0)), a.slice(s![.., ..1]).product_axis(Axis(1)), a.slice(s![..0, ..]).product(),
    a.max(), a.max_axis(Axis(0)), a.min_axis(Axis(1)), a * b.argmax_axis(Axis(0)).cast::<f64>(),
    a.logsumexp(), a.logsumexp_axis(Axis(0)), a.softmax(Axis(1)), a.exp().sum_axis(Axis(1)).ln(),

    a.dot(b.t()), a.t().dot(a), a.dot(b.index_axis(Axis(0), 0)), a.flatten().dot(b.flatten()),
    a.reshape((2, 3, 2)).matmul(b.reshape((3, 1, 2, 2))), a.dot(b.t()).gt(2.9).select(a.dot(b.t()).sin(), 0.0),
    (a.dot(b.t()) - Expr2::eye(3)).solve(b), (a.dot(a.t()) + Expr2::eye(3)).cholesky(),

    checkpoint(a, |a| (a * b).sin()), checkpoint((a, b.gt(1.5)), |(a, mask)| (mask.select(a, a.exp()), mask)).0,
    custom_jvp((a, b), |(a, b)| a * b.sin(), |(a, b), _, (da, db)| da * b.sin() + db * a * b.cos()),
    custom_vjp((a, b), |(a, b)| a * b.exp(), |(_, b), y, dy| (dy * b.exp(), dy * y)),
    vmap(a, |row| b.dot(row).sin()), a.mapv(|x| x.exp() * b.sum()), grad(a, |a| (a * b).sin().sum()),
}

#[test]
fn derivatives_match_finite_differences_to_second_order() {
    let (a, b) = (sample((3, 4), 0.1), sample((3, 4), 1.1));
    let check = |&(name, operation): &(&str, Operation)| {
        // The sine gives even a linear operation a second derivative, and a cotangent that varies.
        let f = Device::host().jit(move |a: Expr2<f64>, b: Expr2<f64>| operation(a, b).sin());
        f.check_gradients((&a, &b), 2).err().map(|error| format!("{name}: {error}"))
    };
    let failures: Vec<String> = OPERATIONS.iter().filter_map(check).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn vmap_agrees_with_a_loop_whichever_operands_depend_on_the_row() {
    for &(name, operation) in OPERATIONS {
        let both_ways = |rows: Expr3<f64>, f: &dyn Fn(Expr2<f64>) -> ExprD<f64>| {
            let looped = |rows: Expr3<f64>| stack(Axis(0), rows.unstack::<2>().map(f));
            let gradient = |f: &dyn Fn(Expr3<f64>) -> ExprD<f64>| grad(rows, |rows| f(rows).sin().sum()).into_dyn();
            [[vmap(rows, f), looped(rows)], [gradient(&|rows| vmap(rows, f)), gradient(&looped)]]
        };
        let f = Device::host().jit(move |a: Expr3<f64>, b: Expr3<f64>| {
            let (first_a, first_b) = (a.index_axis(Axis(0), 0), b.index_axis(Axis(0), 0));
            let shared = |f: &dyn Fn(Expr2<f64>) -> ExprD<f64>| grad(first_b, |b| f(b).sin().sum()).into_dyn();
            let shared_gradients = [
                shared(&|b| vmap(a, |a| operation(a, b))),
                shared(&|b| stack(Axis(0), a.unstack::<2>().map(|a| operation(a, b)))),
            ];
            let pairs = [
                both_ways(a, &|a| operation(a, first_b)),
                both_ways(b, &|b| operation(first_a, b)),
                both_ways(a, &|a| operation(a, 2.0 - a)),
            ];
            [pairs.as_flattened(), &[shared_gradients]].concat()
        });
        let pairs = download(f.call((sample((2, 3, 4), 0.1), sample((2, 3, 4), 1.1))).unwrap()).wait().unwrap();
        for (way, [mapped, looped]) in pairs.iter().enumerate() {
            assert_close(mapped, looped, 1e-11, format_args!("{name}, way {way}"));
        }
    }
}
