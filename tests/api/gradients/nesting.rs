//! The transformations, over trees and inside one another.

use std::thread;

use arraze::{Result, prelude::*};

use super::{at, evaluate, sample};
use crate::support::assert_close;

tree! {
    #[derive(Clone)]
    struct Model {
        layers: Vec<Expr2<f64>>,
        bias: (Expr1<f64>, Expr0<f32>),
    }
}

fn slope(x: Expr0<f64>, f: impl Fn(Expr0<f64>) -> Expr0<f64>) -> Expr0<f64> {
    jvp(x, scalar(1.0), f).1
}

#[test]
fn both_modes_nest_in_any_order() {
    fn derivative(modes: u32, order: u32, x: Expr0<f64>) -> Expr0<f64> {
        match (order, modes % 2) {
            (0, _) => x.powi(7),
            (_, 0) => grad(x, |x| derivative(modes / 2, order - 1, x)),
            _ => slope(x, |x| derivative(modes / 2, order - 1, x)),
        }
    }
    for modes in 0..16 {
        assert_eq!(at(2.0, move |x| derivative(modes, 4, x)), 840.0 * 8.0, "{modes:04b}");
    }
}

#[test]
fn what_a_closure_captures_is_constant_to_it_alone() {
    assert_eq!(at(3.0, |x| grad(x, |y| x * y)), 3.0);
    assert_eq!(at(3.0, |x| grad(x, |_| x * x)), 0.0);
    assert_eq!(at(3.0, |x| grad(x, |x| x * grad(x, |y| x + y))), 1.0);
    assert_eq!(at(3.0, |x| slope(x, |x| x * slope(x, |y| x + y))), 1.0);
    assert_eq!(at(3.0, |x| grad(x, |x| slope(x, |y| x * x * y))), 6.0);
    assert_eq!(at(3.0, |x| grad(x, |x| value_and_grad(x, |y| x * y).0)), 6.0);
    // An operation that the closure repeats from outside it is still its own.
    assert_eq!(at(3.0, |x| x * x + grad(x, |y| x * x + y * y)), 15.0);
}

#[test]
fn each_argument_is_its_own_even_if_one_array_is_passed_twice() {
    assert_eq!(at(3.0, |x| grad((x, x), |(a, b)| a * a * b).0), 18.0);
}

#[test]
fn gradients_have_the_tree_of_the_argument() -> Result<()> {
    let f = Device::host().jit(|model: Model, x: Expr1<f64>| {
        value_and_grad(model, |model| {
            let y = model.layers[1].dot(model.layers[0].dot(x));
            (y.sum() * model.bias.1.cast::<f64>(), (y.argmax(), vec![y]))
        })
    });
    let model = Model { layers: vec![array![[1.0, 2.0]], array![[3.0], [4.0]]], bias: (array![9.0], 2.0_f32) };
    let ((loss, (best, y)), gradient) = download(f.call((model, array![5.0, 6.0]))?).wait()?;
    assert_eq!((loss, best, y), (arr0(238.0), arr0(1), vec![array![51.0, 68.0]]));
    assert_eq!(gradient.layers, [array![[70.0, 84.0]], array![[34.0], [34.0]]]);
    assert_eq!(gradient.bias, (array![0.0], arr0(119.0)));
    Ok(())
}

#[test]
fn a_pullback_can_be_used_many_times_and_under_vmap() {
    let rows = evaluate(&array![2.0, 3.0], |x| {
        let (y, pullback) = vjp(x, |x| x * x.sum());
        concatenate(Axis(0), [vmap(Expr2::eye(2), &pullback), stack(Axis(0), [pullback(y)])])
    });
    assert_eq!(rows, array![[7.0, 2.0], [3.0, 8.0], [115.0, 140.0]]);
}

#[test]
fn a_jacobian_has_the_axes_of_the_result_first_in_either_mode() {
    for rows in [0, 1, 5] {
        let (w, x) = (sample((rows, 2), 0.1), sample((2, 3), 0.1));
        let expected = Array::from_shape_fn((rows, 3, 2, 3), |(i, j, k, l)| if j == l { w[[i, k]] } else { 0.0 });
        assert_eq!(evaluate(&x, move |x| jacobian(x, |x| constant(&w).dot(x))), expected);
    }
    assert_eq!(at(3.0, |x| jacobian(x, |x| x * x)), 6.0);
}

#[test]
fn hessians_and_their_products_match_the_closed_form() {
    fn rosenbrock(x: Expr1<f64>) -> Expr0<f64> {
        let [a, b] = x.unstack();
        (1.0 - a).powi(2) + 100.0 * (b - a * a).powi(2)
    }
    let x = array![1.0, 1.0];
    assert_eq!(evaluate(&x, |x| hessian(x, rosenbrock)), array![[802.0, -400.0], [-400.0, 200.0]]);
    assert_eq!(evaluate(&x, |x| hvp(x, constant(&array![1.0, 2.0]), rosenbrock)), array![2.0, 0.0]);
    assert_eq!(evaluate(&x, |x| jacobian(x, |x| hessian(x, rosenbrock)))[[0, 0, 0]], 2400.0);
}

#[test]
fn gradients_for_each_row_sum_to_the_gradient_of_the_batch() {
    let loss = |w: Expr1<f64>, row: Expr1<f64>| w.dot(row).tanh();
    let rows = || constant(&sample((5, 3), -0.4));
    let w = sample(3, 0.1);
    let summed = evaluate(&w, move |w| vmap(rows(), |row| grad(w, |w| loss(w, row))).sum_axis(Axis(0)));
    assert_close(&summed, &evaluate(&w, move |w| grad(w, |w| vmap(rows(), |row| loss(w, row)).sum())), 1e-14, "w");
}

#[test]
fn nested_maps_capture_each_other_and_stack_what_ignores_the_row() -> Result<()> {
    let f = Device::host().jit(|a: Expr1<i32>, b: Expr1<i32>| vmap(a, |a| (vmap(b, |b| [10 * a + b, a]), b.sum())));
    let ([table, repeated], sums) = download(f.call((array![1, 2], array![3, 4, 5]))?).wait()?;
    assert_eq!(table, array![[13, 14, 15], [23, 24, 25]]);
    assert_eq!((repeated, sums), (array![[1, 1, 1], [2, 2, 2]], array![12, 12]));
    assert_eq!(f.call((Array1::zeros(0), array![3]))?.0[0].dim()?, (0, 1));
    Ok(())
}

#[test]
fn stop_gradient_stops_every_order() {
    assert_eq!(at(3.0, |x| grad(x, |x| x * stop_gradient(x * x))), 9.0);
    assert_eq!(at(3.0, |x| grad(x, |x| slope(x, |x| x * x * stop_gradient(x)))), 6.0);
}

#[test]
fn the_gradient_of_a_long_chain_needs_no_deep_stack() {
    let chain = |x: Expr0<f64>| (0..100_000).fold(x, |y, _| y + x);
    let run = move || at(1.0, move |x| grad(x, chain));
    assert_eq!(thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap(), 100_001.0);
}
