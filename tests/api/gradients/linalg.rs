//! `solve` and `cholesky`. Their derivatives are in the table of operations.

use arraze::{Result, prelude::*};

use super::{evaluate, sample};
use crate::support::{assert_close, backends};

/// A matrix with zeros on its diagonal, which cannot be solved without pivoting.
fn hollow(order: usize) -> Array2<f64> {
    let mut random = fastrand::Rng::with_seed(order as u64);
    Array2::from_shape_fn((order, order), |(i, j)| if i == j && order > 1 { 0.0 } else { random.f64() - 0.5 })
}

#[test]
fn solutions_and_factors_reproduce_their_inputs() -> Result<()> {
    for backend in backends() {
        let f = backend.jit(|a: Expr2<f64>, b: Expr2<f64>, symmetric: Expr2<f64>| (a.solve(b), symmetric.cholesky()));
        let orders: &[usize] = if backend.device.kind() == DeviceKind::Host { &[0, 1, 2, 3, 24] } else { &[24] };
        for &order in orders {
            let (a, b) = (hollow(order), sample((order, 2), -0.4));
            let symmetric = a.dot(&a.t()) + Array2::<f64>::eye(order);
            let (x, l) = download(f.call((&a, &b, &symmetric))?).wait()?;
            assert_close(&a.dot(&x), &b, 1e-12, &backend);
            assert_close(&l.dot(&l.t()), &symmetric, 1e-14, &backend);
            assert!(l.indexed_iter().all(|((i, j), &l)| if i == j { l > 0.0 } else { i > j || l == 0.0 }));
        }
    }
    Ok(())
}

#[test]
fn the_pivot_is_the_largest_candidate() {
    let x = evaluate(&array![[1e-20, 1.0], [-1.0, 1.0]], |a| a.solve(constant(&array![1.0, 0.0])));
    assert_eq!(x, array![1.0, 1.0]);
}

#[test]
fn a_matrix_with_no_answer_gives_no_finite_one() {
    for singular in [array![[1.0, 2.0], [2.0, 4.0]], array![[0.0, 1.0], [0.0, 1.0]]] {
        assert!(!evaluate(&singular, |a| a.solve(Expr1::ones(2))).iter().all(|x: &f64| x.is_finite()));
    }
    for indefinite in [array![[1.0, 2.0], [2.0, 1.0]], array![[1.0, 1.0], [1.0, 1.0]]] {
        assert!(evaluate(&indefinite, Expr2::<f64>::cholesky)[[1, 1]].is_nan());
    }
}

#[test]
fn derivatives_hold_at_third_order() -> Result<()> {
    let f = Device::host().jit(|a: Expr2<f64>, b: Expr1<f64>| (a.solve(b), (a + 3.0 * Expr2::eye(2)).cholesky()));
    f.check_gradients((array![[0.1, 1.0], [2.0, 0.5]], array![1.0, 2.0]), 3)
}

#[test]
fn the_gradient_of_a_log_determinant_is_the_inverse() {
    let gradient = evaluate(&array![[4.0, 2.0], [2.0, 2.0]], |a| grad(a, |a| 2.0 * a.cholesky().diag().ln().sum()));
    assert_close(&gradient, &array![[0.5, -0.5], [-0.5, 1.0]], 1e-15, "the gradient");
}
