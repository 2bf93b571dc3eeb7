//! Sparse products and conjugate gradients.

use std::fs;

use arraze::{Result, io, prelude::*};

use super::random;
use crate::support::{assert_close, backends, on_host, shared_data};

type Entries = Coo<Array1<f64>, Array1<i32>>;

/// Out of order, with an empty first, middle and last row, and two entries at one place.
fn example() -> (Entries, Array2<f64>) {
    let coo = Coo::new((6, 4), array![4, 1, 2, 1, 4], array![0, 3, 2, 1, 0], array![1.0, 2.0, 3.0, 4.0, 5.0]);
    let mut dense = Array2::zeros((6, 4));
    (dense[[4, 0]], dense[[1, 3]], dense[[2, 2]], dense[[1, 1]]) = (6.0, 2.0, 3.0, 4.0);
    (coo, dense)
}

#[test]
fn both_forms_are_the_dense_matrix() {
    let ((coo, dense), x, y) = (example(), random((4, 3), 1), random(6, 2));
    let csr = on_host(|a: Coo<Expr1<f64>>| a.to_csr(), &coo);
    assert_eq!(
        csr,
        Csr::new((6, 4), array![0, 0, 2, 3, 3, 5, 5], array![3, 1, 2, 0, 0], array![2.0, 4.0, 3.0, 1.0, 5.0])
    );
    let f = |a: Coo<Expr1<f64>>, b: Csr<Expr1<f64>>, x: Expr2<f64>, y: Expr1<f64>| {
        ([a.dot(x), b.dot(x)], a.t().dot(y), [a.diag(), b.diag()], b.to_coo().to_dense())
    };
    let (products, transposed, diagonals, whole) = on_host(f, (&coo, csr, &x, &y));
    products.iter().for_each(|product| assert_close(product, &dense.dot(&x), 1e-15, "a product"));
    assert_close(&transposed, &dense.t().dot(&y), 1e-15, "the transposed product");
    assert_eq!((diagonals, whole), ([dense.diag().to_owned(), dense.diag().to_owned()], dense));
}

#[test]
fn a_matrix_may_have_no_entry() {
    let empty: Entries = Coo::new((2, 3), array![], array![], array![]);
    let f = |a: Coo<Expr1<f64>>| [a.dot(Expr1::ones(3)), a.to_csr().dot(Expr1::ones(3))];
    assert_eq!(on_host(f, empty), [array![0.0, 0.0], array![0.0, 0.0]]);
}

#[test]
fn derivatives_reach_the_values_and_pass_through_a_solution() -> Result<()> {
    let f = |a: Coo<Expr1<f64>>, b: Expr1<f64>| {
        let normal = |x: Expr1<f64>| a.t().dot(a.to_csr().dot(x)) + x;
        conjugate_gradients(b, 1e-13, 20, normal, |r| r).0
    };
    Device::host().jit(f).check_gradients((example().0, random(4, 3)), 1)
}

#[test]
fn an_unsolved_system_is_nan() {
    let solve =
        |diagonal: Expr1<f64>, b: Expr1<f64>, most: usize| conjugate_gradients(b, 1e-12, most, |x| diagonal * x, |r| r);
    let (definite, b) = (array![1.0, 2.0, 4.0], array![4e-200, 4e-200, 4e-200]);
    let (x, steps) = on_host(solve, (&definite, &b, 9));
    assert_close(&(x * 1e200), &array![4.0, 2.0, 1.0], 1e-14, "the solution");
    assert_eq!(steps[()], 3);
    assert_eq!(on_host(solve, (&definite, Array1::zeros(3), 9)), (Array1::zeros(3), arr0(0)));
    for (diagonal, most) in [(definite, 2), (array![1.0, -2.0, 4.0], 9)] {
        assert!(on_host(solve, (diagonal, &b, most)).0.iter().all(|x| x.is_nan()));
    }
}

#[test]
fn conjugate_gradients_solve_the_power_network() -> Result<()> {
    let Some(path) = shared_data("sparse/1138_bus.mtx") else { return Ok(()) };
    let a = io::load_mtx::<f64>(&path)?;
    let products = fs::read_to_string(path.with_extension("product.txt"))?;
    let b: Array1<f64> =
        products.lines().map(|line| line.split_whitespace().next().unwrap().parse().unwrap()).collect();
    let exact = Array1::from_shape_fn(1138, |j| (1 + j % 7) as f64);
    for backend in backends().filter(|backend| backend.device.kind() != DeviceKind::Host) {
        let solve = backend.jit(|a: Coo<Expr1<f64>>, b: Expr1<f64>| {
            let a = a.to_csr();
            let diagonal = a.diag();
            let (x, steps) = conjugate_gradients(b, 1e-10, 2000, |x| a.dot(x), |r| r / diagonal);
            (x, steps, (a.dot(x) - b).norm() / b.norm())
        });
        let (x, steps, residual) = download(solve.call((&a, &b))?).wait()?;
        let error = ((x - &exact).pow2().sum() / exact.pow2().sum()).sqrt();
        println!("under {backend}, {steps} steps leave a residual of {residual:e} and an error of {error:e}");
        assert!(steps[()] < 1200 && residual[()] < 2e-10 && error < 1e-6);
    }
    Ok(())
}
