//! Special functions in `f32`, their derivatives, and the neighbours of a float.

use std::f64::consts::PI;

use arraze::{Result, prelude::*};

use crate::support::{assert_close, assert_identical, backends, on_host};

fn special<T: Float>(x: Expr1<T>) -> [Expr1<T>; 4] {
    [x.erfc(), (x / T::lit(16.0)).erfinv(), x.ln_gamma(), x.digamma()]
}

#[test]
fn single_precision_is_within_a_few_roundings() -> Result<()> {
    let x = Array1::from_shape_fn(500, |k| (k as f32 - 249.7) / 16.0);
    let exact = on_host(special::<f64>, x.mapv(f64::from));
    for backend in backends() {
        let found = download(backend.jit(special::<f32>).call(&x)?).wait()?;
        found.iter().zip(&exact).for_each(|(found, exact)| assert_close(found, exact, 2e-6, &backend));
    }
    Ok(())
}

#[test]
fn poles_and_ends_have_their_limits() {
    let (infinity, nan) = (f64::INFINITY, f64::NAN);
    let x = array![0.0, -0.0, -3.0, 16.0, -16.0, infinity, -infinity, nan];
    let [_, erfinv, ln_gamma, digamma] = on_host(special::<f64>, &x);
    let ends = |y: Array1<f64>| y.select(Axis(0), &[0, 1, 4, 5, 6, 7]);
    assert_identical(&ends(erfinv), &array![0.0, -0.0, -infinity, nan, nan, nan], "erfinv");
    assert_identical(&ends(ln_gamma), &array![infinity, infinity, infinity, infinity, infinity, nan], "ln_gamma");
    assert_identical(&ends(digamma), &array![-infinity, infinity, nan, infinity, nan, nan], "digamma");
    assert_eq!(on_host(|x: Expr1<f64>| x.ln_gamma(), array![1.0, 2.0]), array![0.0, 0.0]);
}

#[test]
fn derivatives_hold_at_third_order() -> Result<()> {
    let x = array![-7.3, -0.4, 0.2, 1.0, 2.0, 2.5, 9.9, 12.0];
    Device::host().jit(special::<f64>).check_gradients(&x, 3)?;
    let trigamma = on_host(|x: Expr1<f64>| grad(x, |x| x.digamma().sum()), array![1.0, 0.5]);
    assert_close(&trigamma, &array![PI * PI / 6.0, PI * PI / 2.0], 1e-15, "trigamma");

    let pairs = |x: Expr1<f64>, y: Expr1<f64>| [x.ln_add_exp(y), x.rem_floor(y), x.next_up()];
    Device::host().jit(pairs).check_gradients((array![1.0, -2.5, 700.0], array![1.7, 0.7, -3.0]), 2)?;
    let tie = on_host(|x: Expr1<f64>| grad(x, |x| x.at(0).ln_add_exp(x.at(1))), array![3.0, 3.0]);
    assert_eq!(tie, array![0.5, 0.5]);
    Ok(())
}

#[test]
fn neighbours_are_those_of_the_standard_library() -> Result<()> {
    let exponents = (0..=255_u32).flat_map(|exponent| [0, 1, 0x40_0001, 0x7f_ffff].map(|low| exponent << 23 | low));
    let x: Array1<f32> = exponents.map(f32::from_bits).flat_map(|x| [x, -x]).collect();
    for backend in backends() {
        let (up, down) = download(backend.jit(|x: Expr1<f32>| (x.next_up(), x.next_down())).call(&x)?).wait()?;
        assert_identical(&up, &x.mapv(f32::next_up), &backend);
        assert_identical(&down, &x.mapv(f32::next_down), &backend);
    }
    Ok(())
}

#[test]
fn a_norm_neither_overflows_nor_vanishes() {
    let scales = array![0.0, f32::from_bits(512), 1e-25, 1.0, 1e25, 6e37];
    let rows = scales.clone().insert_axis(Axis(1)) * array![3.0, -4.0];
    let both = |x: Expr2<f32>| (x.vector_norm(Axis(1), 2.0), grad(x, |x| x.vector_norm(Axis(1), 2.0).sum()));
    let (norms, slopes) = on_host(both, rows);
    assert_eq!((norms[0], slopes.row(0).to_vec()), (0.0, vec![0.0, 0.0]));
    assert_close(&(norms / scales).slice(s![1..]), &Array1::from_elem(5, 5.0), 2e-7, "the norms");
    assert_close(&slopes.slice(s![2.., ..]), &array![0.6, -0.8].broadcast((4, 2)).unwrap(), 2e-7, "the gradients");
}
