//! Programs that live on gradients, against published answers: two of the examples, and ADBench's Gaussian mixture.

#[path = "../../../examples/fit/marquardt.rs"]
mod marquardt;
#[path = "../../../examples/classify/model.rs"]
mod model;
#[path = "../../../examples/fit/models.rs"]
mod models;
#[path = "../../../examples/classify/split.rs"]
mod split;

use std::{f64::consts::PI, fs, path::Path};

use arraze::prelude::*;
use clap::ValueEnum;
use example_support::{Precise, Result, Table};

use self::{model::Schedule, models::Model, split::Split};
use crate::support::{device, shared_data};

/// Every word of a file that is a number.
fn numbers(path: &Path) -> Result<Vec<f64>> {
    Ok(fs::read_to_string(path)?.split_whitespace().filter_map(|word| word.parse().ok()).collect())
}

#[track_caller]
fn assert_within(found: f64, right: f64, tolerance: f64, what: &str) {
    assert!((found - right).abs() <= tolerance, "{what}: {found} is not within {tolerance:e} of {right}");
}

#[test]
fn regression_reaches_the_reference_loss_and_accuracy() -> Result {
    // One of the digits is nearly a tie.
    for (name, loss, right) in
        [("breast-cancer", 0.0952186778468265, 109..=109), ("digits", 0.263137859149082, 343..=345)]
    {
        let Some(folder) = shared_data(name) else { return Ok(()) };
        let split = Split::new(&Table::load(&folder.join("data.csv"))?, 5)?;
        let double = model::train::<f64>(&device(), &split, &[], &Schedule::DEFAULT, &mut |_| ())?;
        let single = model::train::<f32>(&device(), &split, &[], &Schedule::DEFAULT, &mut |_| ())?;
        for (found, tolerance) in [(double, 1e-9), (single, 2e-6)] {
            assert_within(found.loss, loss, tolerance, name);
            assert!(right.contains(&found.right), "{name}: {} right", found.right);
        }
    }
    Ok(())
}

#[test]
fn a_hidden_layer_learns_what_no_line_can() -> Result {
    // The class, -1 or 1, is the product of the features' signs.
    let corners = [[-1.0, -1.0, 1.0], [-1.0, 1.0, -1.0], [1.0, -1.0, -1.0], [1.0, 1.0, 1.0]];
    let table = Table::new("xor", Vec::new(), Array2::from_shape_fn((40, 3), |(i, j)| corners[i % 4][j]))?;
    let schedule = Schedule { steps: 201, ..Schedule::DEFAULT };
    let found = model::train::<f32>(&device(), &Split::new(&table, 5)?, &[8], &schedule, &mut |_| ())?;
    assert_eq!((found.step, found.right), (201, 8));
    Ok(())
}

#[test]
fn a_last_column_that_holds_no_classes_is_refused() -> Result {
    for (last, cause) in [([0.0, 0.5, 1.0], "holds 0.5"), ([1.0; 3], "is the same"), ([1.0, 2.0, 3.0], "is different")]
    {
        let table = Table::new("data", Vec::new(), arr2(&last.map(|class| [1.0, class])))?;
        assert!(Split::new(&table, 5).err().unwrap().to_string().contains(cause));
    }
    Ok(())
}

#[test]
fn fits_reach_nists_certified_values_from_both_starts_and_from_a_guess() -> Result {
    let Some(folder) = shared_data("nist") else { return Ok(()) };
    for (name, model) in [("Misra1a", Model::Saturation), ("Chwirut2", Model::Chwirut)] {
        let table = Table::load(&folder.join(format!("{name}.data.txt")))?;
        let (x, y) = (table.values.column(1), table.values.column(0));
        // A row for each parameter holds its value, its deviation and two starts. The sum of squares comes last.
        let mut certified = numbers(&folder.join(format!("{name}.certified.txt")))?;
        let rss = certified.pop().unwrap();
        let certified = Array2::from_shape_vec((certified.len() / 4, 4), certified)?;

        for start in [certified.column(2).to_vec(), certified.column(3).to_vec(), model.guess(x, y)] {
            let double = marquardt::fit::<f64>(&device(), model, (x, y), &start, &mut |_| ())?;
            let single = marquardt::fit::<f32>(&device(), model, (x, y), &start, &mut |_| ())?;
            for (fit, tolerance) in [(double, 1e-7), (single, 1e-3)] {
                let what = &format!("{name} from {start:?}, after {} iterations", fit.iterations);
                assert_within(fit.rss / rss, 1.0, tolerance, what);
                for (i, row) in certified.rows().into_iter().enumerate() {
                    assert_within(fit.parameters[i] / row[0], 1.0, tolerance, what);
                    assert_within(fit.deviations[i] / row[1], 1.0, tolerance, what);
                }
            }
        }
    }
    Ok(())
}

#[test]
fn every_model_finds_its_own_curve_from_its_guess() -> Result {
    let x = Array1::linspace(0.0, 5.0, 30);
    for &model in Model::value_variants() {
        let truth = [3.0, 1.5, 0.5];
        let y = x.mapv(|x| model.curve(&truth, x));
        let start = model.guess(x.view(), y.view());
        let fit = marquardt::fit::<f64>(&Device::host(), model, (x.view(), y.view()), &start, &mut |_| ())?;
        fit.parameters.iter().zip(truth).for_each(|(&found, right)| assert_within(found, right, 1e-9, "a parameter"));
    }
    Ok(())
}

#[test]
fn a_fit_that_cannot_succeed_says_why() {
    let message = |x: &[f64], start: &[f64]| {
        let fit = marquardt::fit::<f64>(&Device::host(), Model::Saturation, (aview1(x), aview1(x)), start, &mut |_| ());
        fit.err().unwrap().to_string()
    };
    assert!(message(&[1.0, 2.0], &[1.0, 1.0]).contains("need more than 2 points"));
    assert!(message(&[1.0, 2.0, 3.0], &[1.0, -1e3]).contains("not finite at the start"));
    assert!(message(&[0.0; 3], &[1.0, 1.0]).contains("may not determine every parameter"));
}

/// Log-weights, means, and for each component the logarithms of its factor's diagonal, then the entries below that.
type Mixture<T> = (Expr1<T>, Expr2<T>, Expr2<T>);

/// The log-likelihood of `points` under a Wishart prior of parameters `gamma` and `m`.
fn mixture_objective<T: Float>((alpha, means, rows): Mixture<T>, points: Expr2<T>, gamma: f64, m: f64) -> Expr0<T> {
    let ((n, d), k) = (points.dim(), alpha.len());
    let (logs, below) = (rows.slice(s![.., ..d]), rows.slice(s![.., d..]));
    // A product with this matrix of ones and zeros puts each entry in its place, column by column.
    let mut places = Array2::default((below.ncols(), d * d));
    for (entry, (i, j)) in (0..d).flat_map(|j| (j + 1..d).map(move |i| (i, j))).enumerate() {
        places[[entry, i * d + j]] = T::lit(1.0);
    }
    let q = below.dot(constant(&places)).reshape((k, d, d)) + logs.exp().insert_axis(Axis(1)) * Expr2::eye(d);

    let scaled = q.matmul(points.t() - means.insert_axis(Axis(2)));
    let log_determinant = logs.sum_axis(Axis(1));
    let exponent = (alpha + log_determinant).insert_axis(Axis(1)) - scaled.powi(2).sum_axis(Axis(1)) * T::lit(0.5);
    // Both logarithms of sums of exponentials are written naively, and left for the compiler to stabilise.
    let likelihood = exponent.exp().sum_axis(Axis(0)).ln().sum() - alpha.exp().sum().ln() * T::lit(n as f64);
    let prior = q.powi(2).sum() * T::lit(0.5 * gamma * gamma) - log_determinant.sum() * T::lit(m);

    let (n, d, k) = (n as f64, d as f64, k as f64);
    let freedom = d + m + 1.0;
    let ln_gammas: f64 = (0..d as u32).map(|j| ln_gamma((freedom - f64::from(j)) / 2.0)).sum();
    let normaliser = freedom * d * (gamma / 2.0_f64.sqrt()).ln() - d * (d - 1.0) / 4.0 * PI.ln() - ln_gammas;
    likelihood + prior - T::lit(0.5 * n * d * (2.0 * PI).ln() + k * normaliser)
}

/// For a positive multiple of a half.
fn ln_gamma(a: f64) -> f64 {
    match a {
        0.5 => 0.5 * PI.ln(),
        1.0 => 0.0,
        _ => (a - 1.0).ln() + ln_gamma(a - 1.0),
    }
}

fn check_mixture<T: Precise>(name: &str, tolerance: f64) -> Result {
    let Some(folder) = shared_data("gmm") else { return Ok(()) };
    let input = numbers(&folder.join(format!("{name}.txt")))?;
    let &[d, k, n, ref arrays @ .., gamma, m] = &input[..] else { panic!("{name} is cut short") };
    let [d, k, n] = [d, k, n].map(|count| count as usize);
    let mut arrays = arrays.iter();
    let mut next = || T::lit(*arrays.next().unwrap());
    let alpha = Array1::from_shape_simple_fn(k, &mut next);
    let [means, rows, points] =
        [(k, d), (k, d * (d + 1) / 2), (n, d)].map(|s| Array2::from_shape_simple_fn(s, &mut next));

    let objective = device().jit(move |mixture: Mixture<T>, points: Expr2<T>| {
        let (value, gradient) = value_and_grad(mixture, |mixture| mixture_objective(mixture, points, gamma, m));
        (value, ravel(gradient))
    });
    let (value, gradient) = download(objective.call(((alpha, means, rows), points))?).wait()?;

    let expected = numbers(&folder.join(format!("{name}.expected.txt")))?;
    assert_within(value.into_scalar().into() / expected[0], 1.0, tolerance, name);
    assert_eq!(gradient.len(), expected.len() - 1);
    let largest = expected[1..].iter().fold(0.0, |largest, entry| entry.abs().max(largest));
    for (&found, &right) in gradient.iter().zip(&expected[1..]) {
        assert_within(found.into(), right, tolerance * largest, name);
    }
    Ok(())
}

#[test]
fn the_gaussian_mixture_matches_adbench() -> Result {
    for name in ["test", "gmm_d2_K5", "gmm_d10_K25"] {
        check_mixture::<f64>(name, 1e-11)?;
        check_mixture::<f32>(name, 2e-5)?;
    }
    Ok(())
}
