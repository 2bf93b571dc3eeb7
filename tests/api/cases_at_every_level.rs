//! The cases of stable forms, gradients, scans and indices, with rewrites on and off, on arguments and on constants.

use arraze::{Result, prelude::*};

use crate::{
    agreement::{EXACT, Inputs, LEVELS, Program, Tolerance::Relative, Trial},
    support::{Backend, schedules},
};

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

/// Every combination on the interpreter. Other tests give each case to both schedules at the default level, so each
/// schedule takes one other level here.
#[track_caller]
fn assert_holds(levels: &[Rewriting], build: fn(&mut Program)) {
    let trial = Trial::new(build);
    trial.assert_holds([Backend::host()].into_iter(), levels, &[Inputs::Arguments, Inputs::Constants]);
    let ways = [(levels[levels.len() - 1], Inputs::Arguments), (levels[0], Inputs::Constants)];
    for (backend, (level, inputs)) in schedules().zip(ways) {
        trial.assert_holds([backend].into_iter(), &[level], &[inputs]);
    }
}

fn close(p: &mut Program, name: &str, result: Expr1<f32>, expected: &[f32], tolerance: f64) {
    p.matches(name, result, constant(&aview1(expected)), Relative(tolerance));
}

#[test]
fn naive_formulas_are_stable_above_exact() {
    assert_holds(&LEVELS[1..], |p| {
        let x = p.input(array![[500.0_f32, 500.0, 499.0]]);
        close(p, "log-sum-exp", x.exp().sum_axis(Axis(1)).ln(), &[500.862], 2e-7);
        let (z, y) = (p.input(array![-120.0_f32, 90.0, 0.5]), p.input(array![1.0_f32, 0.0, 1.0]));
        let (loss, gradient) = value_and_grad(z, |z| {
            let p = 1.0 / (1.0 + (-z).exp());
            -(y * p.ln() + (1.0 - y) * (1.0 - p).ln()).mean()
        });
        close(p, "the logistic loss", loss.flatten(), &[70.158_03], 1e-5);
        close(p, "its gradient", gradient, &[-1.0 / 3.0, 1.0 / 3.0, -0.125_846_9], 1e-5);
    });
}

#[test]
fn special_values_zeros_and_early_stops_hold_at_every_level() {
    assert_holds(&LEVELS, |p| {
        let x = p.input(array![[-INF, -INF, -INF], [-INF, 3.0, -INF], [INF, 1.0, 2.0], [NAN, 1.0, 2.0]]);
        close(p, "log-sum-exp", x.exp().sum_axis(Axis(1)).ln(), &[-INF, 3.0, INF, NAN], 3e-7);
        p.gives(
            "running maxima",
            x.slice(s![2.., ..]).t().flatten().cummax(Axis(0)),
            array![INF, NAN, NAN, NAN, NAN, NAN],
        );

        // Adding zero makes either zero positive.
        let x = p.input(array![0.0_f32, -1.0, 2.0]);
        close(
            p,
            "an untaken branch",
            grad(x, |x| x.gt(0.0).select(x * x.ln(), 0.0).sum()) + 0.0,
            &[0.0, 0.0, 1.693_147_2],
            6e-7,
        );
        p.gives(
            "whole powers",
            grad(x, |x| (4.0 * x.powi(0) + 3.0 * x.powi(1) + x.powi(2)).sum()),
            array![3.0, 1.0, 7.0],
        );
        let x = p.input(array![[5.0_f32, 0.0, -2.0], [0.0, 7.0, 0.0]]);
        p.gives(
            "products",
            grad(x, |x| x.product_axis(Axis(1)).sum()) + 1.0,
            array![[1.0, -9.0, 1.0], [1.0, 1.0, 1.0]],
        );
        let x = p.input(array![[3.0_f32, 0.0, 5.0, 2.0], [3.0, 0.0, 5.0, 0.0]]);
        p.gives(
            "running products",
            grad(x, |x| x.cumprod(Axis(1)).sum()),
            array![[1.0, 48.0, 0.0, 0.0], [1.0, 18.0, 0.0, 0.0]],
        );

        let grow = |x: Expr0<f32>| while_loop(scalar(1.0_f32), |y| y.lt(10.0), |y| y * x);
        let x = p.input(array![1.5_f32, 3.0, 20.0]);
        p.gives("a loop that stops early", x.mapv(grow), array![11.390_625, 27.0, 20.0]);
        close(p, "its gradient", grad(x, |x| x.mapv(grow).sum()), &[45.5625, 27.0, 1.0], 1e-6);

        let (table, starts) = (p.input(array![10, 20, 30]), p.input(array![0, 2, 3]));
        let tail_sum = |start: Expr0<i32>| {
            while_loop((start, scalar(0)), |(i, _)| i.lt(3), |(i, sum)| (i + 1, sum + table.at(i))).1
        };
        p.gives("lanes that have finished", starts.mapv(tail_sum), array![60, 30, 0]);

        let empty = p.input(Array2::<f32>::zeros((0, 3)));
        for axis in [Axis(0), Axis(1)] {
            p.gives("an empty scan and sort", empty.cumsum(axis).sort(axis), Array2::zeros((0, 3)));
        }
    });
}

#[test]
#[allow(clippy::erasing_op, reason = "a rewrite may erase the gather, but not its fault")]
fn a_constant_index_out_of_range_is_an_error_at_every_level() {
    for (level, index) in LEVELS.into_iter().flat_map(|level| [(level, 3_i64), (level, (1 << 32) + 1)]) {
        let f = Device::host().jit(move || constant(&array![10, 20, 30]).at(constant(&array![0, index])) * 0);
        let error = f.with_rewriting(level).call(()).and_then(|picked| picked.wait()).unwrap_err();
        assert!(error.to_string().contains(".at(constant("), "{error}");
    }
}

#[test]
fn two_to_the_28_ones_sum_exactly() -> Result<()> {
    for backend in schedules().take(1) {
        let sum = backend.jit(|x: Expr1<f32>| (x.insert_axis(Axis(1)) * x).sum());
        assert_eq!(sum.call(Array1::ones(1 << 14))?.to_scalar()?, (1 << 28) as f32, "{backend}");
    }
    Ok(())
}

/// Drivers take a choice between `x` and a zero for a maximum, and then give whichever zero they like.
#[test]
fn a_choice_beside_a_spelled_zero_keeps_its_sign() {
    assert_holds(&LEVELS[..2], |p| {
        let x = p.input(array![0.0_f32, -0.0, 1.0, -1.0, NAN]);
        for zero in [0.0_f32, -0.0].map(|zero| Expr::from_elem(5, zero)) {
            let extremes = [x.maximum(zero), zero.maximum(x), x.minimum(zero), zero.minimum(x)];
            let choices =
                [x.lt(zero), x.le(zero), x.gt(zero), x.ge(zero)].map(|c| [c.select(x, zero), c.select(zero, x)]);
            for (number, result) in extremes.into_iter().chain(choices.concat()).enumerate() {
                p.agrees(&format!("choice {number}"), result, EXACT);
            }
        }
        let zeros = p.input(array![-0.0_f32, -0.0, 1.0]);
        p.agrees("in a scan", zeros.scan(Axis(0), 0.0, |a, b| (a + b).ge(0.0).select(a + b, 0.0)), EXACT);
    });
}
