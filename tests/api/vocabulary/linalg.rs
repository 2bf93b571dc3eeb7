//! Factorisations and solvers, at each of their three levels: straight-line code, one panel, and several.

use std::fs;

use arraze::{Result, prelude::*};

use super::random;
use crate::support::{Backend, assert_close, backends, on_host, schedules, shared_data};

const TRIANGLES: [Triangle; 4] = [Triangle::Lower, Triangle::Upper, Triangle::UnitLower, Triangle::UnitUpper];

/// A matrix with zeros on its diagonal, which cannot be solved without pivoting.
fn hollow(order: usize) -> Array2<f64> {
    let mut a = random((order, order), order as u64);
    a.diag_mut().fill(if order > 1 { 0.0 } else { 0.5 });
    a
}

fn is_upper(a: &ArrayRef2<f64>) -> bool {
    a.indexed_iter().all(|((i, j), &element)| i <= j || element == 0.0)
}

fn check_elimination(backend: &Backend, order: usize) -> Result<()> {
    let (a, b, context) = (hollow(order), random((order, 2), 1), format!("order {order} under {backend}"));
    let f = backend.jit(|a: Expr2<f64>, b: Expr2<f64>| (a.solve(b), a.lu()));
    let (x, (rows, l, u)) = download(f.call((&a, &b))?).wait()?;
    assert_close(&a.dot(&x), &b, 1e-11, &context);
    assert_close(&l.dot(&u), &a.select(Axis(0), &rows.mapv(|row| row as usize).to_vec()), 1e-13, &context);
    assert!(is_upper(&u) && is_upper(&l.t()) && l.diag().iter().all(|&one| one == 1.0), "{context}");
    assert!(l.iter().all(|multiple| multiple.abs() <= 1.0), "{context}");
    Ok(())
}

fn check_cholesky(backend: &Backend, order: usize) -> Result<()> {
    let a = hollow(order).dot(&hollow(order).t()) + Array2::<f64>::eye(order);
    let l = backend.jit(|a: Expr2<f64>| a.cholesky()).call(&a)?.to_ndarray()?;
    assert_close(&l.dot(&l.t()), &a, 1e-13, format!("order {order} under {backend}"));
    assert!(is_upper(&l.t()) && l.diag().iter().all(|&pivot| pivot > 0.0));
    Ok(())
}

fn check_qr(backend: &Backend, shape: (usize, usize)) -> Result<()> {
    let (a, context) = (random(shape, 2), format!("{shape:?} under {backend}"));
    let (q, r) = download(backend.jit(|a: Expr2<f64>| a.qr()).call(&a)?).wait()?;
    assert_close(&q.dot(&r), &a, 1e-13, &context);
    assert_close(&q.t().dot(&q), &Array2::<f64>::eye(shape.0.min(shape.1)), 1e-14, &context);
    assert!(is_upper(&r) && r.diag().iter().all(|&length| length > 0.0), "{context}");
    Ok(())
}

#[test]
fn factors_and_solutions_reproduce_their_inputs() -> Result<()> {
    for order in [0, 1, 2, 5, 8, 9, 19] {
        check_elimination(&Backend::host(), order)?;
        check_cholesky(&Backend::host(), order)?;
    }
    let shapes = [(0, 2), (2, 0), (1, 1), (7, 3), (3, 7), (12, 12)];
    shapes.into_iter().try_for_each(|shape| check_qr(&Backend::host(), shape))
}

#[test]
fn several_panels_reproduce_their_inputs() -> Result<()> {
    check_elimination(&Backend::host(), 67)?;
    check_cholesky(&Backend::host(), 137)?;
    check_qr(&Backend::host(), (69, 66))
}

#[test]
#[ignore = "it builds hundreds of kernels: `./dev library`"]
fn factors_and_solutions_reproduce_their_inputs_in_kernels() -> Result<()> {
    for backend in schedules() {
        for order in [8, 300] {
            check_elimination(&backend, order)?;
            check_cholesky(&backend, order)?;
        }
        check_qr(&backend, (300, 150))?;
    }
    Ok(())
}

#[test]
fn a_triangular_solve_reads_only_its_triangle() {
    for (order, triangle) in [3, 21, 139].into_iter().flat_map(|order| TRIANGLES.map(|triangle| (order, triangle))) {
        let is_unit = matches!(triangle, Triangle::UnitLower | Triangle::UnitUpper);
        let is_lower = matches!(triangle, Triangle::Lower | Triangle::UnitLower);
        let (mut meant, b) = (random((order, order), 3) / 8.0 + Array2::<f64>::eye(order), random(order, 4));
        let mut given = meant.clone();
        for ((i, j), element) in meant.indexed_iter_mut() {
            if if i == j { is_unit } else { (i < j) == is_lower } {
                (*element, given[[i, j]]) = (f64::from(i == j), f64::NAN);
            }
        }
        let x = on_host(move |a: Expr2<f64>, b: Expr1<f64>| a.solve_triangular(b, triangle), (&given, &b));
        assert_close(&meant.dot(&x), &b, 1e-14, format!("{triangle:?} of order {order}"));
    }
}

#[test]
fn a_singular_matrix_spoils_its_own_results_and_no_others() {
    let counting = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]];
    let badly_scaled = array![[1.0, 1.0, 0.0], [1e-200, 2e-200, 0.0], [0.0, 0.0, -1e150]];
    let a = ndarray::stack![Axis(0), counting, Array2::zeros((3, 3)), badly_scaled];
    let f = |a: Expr3<f64>| (a.solve(Expr2::ones((1, 3))), a.inv(), a.det(), a.sln_det(), a.lu().2.diagonal(0));
    let (x, inverse, det, (sign, logarithm), pivots) = on_host(f, &a);
    assert!(x.slice(s![..2, ..]).iter().chain(inverse.slice(s![..2, .., ..])).all(|x| x.is_nan()));
    assert_close(&x.row(2), &array![-1e200, 1e200, 0.0], 1e-15, "the last solution");
    assert_close(&(det * 1e50), &array![0.0, 0.0, -1.0], 1e-15, "the determinants");
    assert_eq!((sign, logarithm[0], pivots[[0, 2]]), (array![0.0, 0.0, -1.0], f64::NEG_INFINITY, 0.0));

    let mut large = hollow(12);
    large.column_mut(7).fill(0.0);
    assert!(on_host(|a: Expr2<f64>| a.solve(Expr1::ones(12)), large).iter().all(|x| x.is_nan()));
}

#[test]
fn dependent_columns_have_factors_and_no_least_squares() {
    let mut a = random((9, 4), 5);
    let combination = &a.column(0) * 0.3 - a.column(1);
    a.column_mut(2).assign(&combination);
    a.column_mut(3).fill(0.0);
    let f = |a: Expr2<f64>| (a.qr(), a.slice(s![.., ..3]).least_squares(Expr1::ones(9)));
    let ((q, r), x) = on_host(f, &a);
    assert_close(&q.dot(&r), &a, 1e-15, "the product");
    assert_close(&q.t().dot(&q), &Array2::<f64>::eye(4), 1e-15, "the columns");
    assert!(x.iter().all(|x| x.is_nan()));
}

#[test]
fn an_indefinite_matrix_has_no_pivot_from_the_first_that_fails() {
    for order in [6, 20] {
        let mut a = Array2::<f64>::eye(order);
        a[[3, 3]] = -1.0;
        let pivots = on_host(|a: Expr2<f64>| a.cholesky().diag(), a);
        assert!(pivots.indexed_iter().all(|(k, pivot)| if k < 3 { *pivot == 1.0 } else { pivot.is_nan() }));
    }
}

#[test]
fn derivatives_match_differences() -> Result<()> {
    let all = |a: Expr3<f64>, b: Expr2<f64>| {
        let ((_, l, u), (q, r)) = (a.lu(), a.slice(s![.., .., 1..]).qr());
        let dominant = a + 9.0 * Expr2::eye(a.dim().1);
        let solutions = TRIANGLES.map(|triangle| dominant.solve_triangular(b, triangle));
        let fits =
            (a.slice(s![.., .., 1..]).least_squares(b), a.slice(s![.., 1.., ..]).least_squares(b.slice(s![.., 1..])));
        (a.solve(b), a.inv(), a.det(), a.sln_det().1, dominant.cholesky(), [l, u, q, r], solutions, fits, a.norm())
    };
    Device::host().jit(all).check_gradients((random((2, 3, 3), 6), random((2, 3), 7)), 1)?;
    let factors = |a: Expr2<f64>| (a.lu().2, a.slice(s![1.., ..]).qr(), a.det());
    Device::host().jit(factors).check_gradients(random((3, 3), 8), 2)
}

#[test]
fn longley_has_the_certified_coefficients() -> Result<()> {
    let Some(data) = shared_data("nist/Longley.data.txt") else { return Ok(()) };
    let numbers = fs::read_to_string(&data)?.split_whitespace().map(|number| number.parse().unwrap()).collect();
    let table: Array2<f64> = Array2::from_shape_vec((16, 7), numbers).unwrap();
    let certified = fs::read_to_string(data.with_file_name("Longley.certified.txt"))?;
    let certified: Array1<f64> =
        certified.lines().take(7).map(|line| line.split_whitespace().nth(1).unwrap().parse().unwrap()).collect();
    for backend in backends() {
        let fit = |table: Expr2<f64>| table.with_slice(s![.., 0], 1.0).least_squares(table.slice(s![.., 0]));
        let ratios = backend.jit(fit).call(&table)?.to_ndarray()? / &certified;
        println!(
            "under {backend} the worst relative error is {:e}",
            ratios.fold(0.0, |e: f64, r| e.max((r - 1.0).abs()))
        );
        assert_close(&ratios, &Array1::<f64>::ones(7), 1e-9, &backend);
    }
    Ok(())
}

#[test]
fn a_batch_of_small_systems_is_one_kernel_that_stores_nothing_else() -> Result<()> {
    for target in [Target::cpu(), Target::gpu()] {
        for (batch, order) in [(100_000, 8), (100_000, 5), (100_000, 3), (1, 8)] {
            let device = Device::offline(target.clone());
            let (a, b) = (Array3::<f32>::zeros((batch, order, order)), Array2::<f32>::zeros((batch, order)));
            let solve = device.jit(|a: Expr3<f32>, b: Expr2<f32>| a.solve(b)).explain((&a, &b))?;
            let cholesky = device.jit(|a: Expr3<f32>| a.cholesky()).explain(&a)?;
            assert_eq!([solve.kernels().len(), cholesky.kernels().len()], [1, 1], "{batch} of order {order}");
        }
    }
    Ok(())
}

/// The panels share their kernels. Only joining the factors, and a new class of sizes, add any.
#[test]
fn the_kernels_do_not_multiply_with_the_panels() -> Result<()> {
    let f = Device::offline(Target::gpu()).jit(|a: Expr2<f32>, b: Expr1<f32>| (a.solve(b), a.cholesky()));
    let kernels = |order| f.explain((Array2::zeros((order, order)), Array1::zeros(order))).map(|e| e.kernels().len());
    // Below these orders, bundles hide a part of the kernels from the count.
    let (few, many) = (kernels(1024)?, kernels(2048)?);
    assert!(many <= few + few / 4, "{few} and {many} kernels");
    Ok(())
}
