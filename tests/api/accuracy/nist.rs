//! NIST's Statistical Reference Datasets. Those of nonlinear regression are with the `fit` example's tests.

use std::{fs, path::Path};

use arraze::{Result, prelude::*};

use crate::support::{Backend, device, shared_data};

/// For each line of a file that has numbers, those.
fn table(folder: &Path, name: &str) -> Result<Vec<Vec<f64>>> {
    let numbers = |line: &str| line.split_whitespace().filter_map(|word| word.parse().ok()).collect::<Vec<_>>();
    Ok(fs::read_to_string(folder.join(name))?.lines().map(numbers).filter(|row| !row.is_empty()).collect())
}

/// The observations, and the first certified value of each line.
fn problem<T: Float>(folder: &Path, name: &str) -> Result<(Array2<T>, Vec<f64>)> {
    let (data, certified) =
        (table(folder, &format!("{name}.data.txt"))?, table(folder, &format!("{name}.certified.txt"))?);
    let data = Array::from_shape_fn((data.len(), data[0].len()), |(row, column)| T::lit(data[row][column]));
    Ok((data, certified.iter().map(|row| row[0]).collect()))
}

/// Each problem has a relative tolerance for each of the first results of `f`.
fn check<T: Float + Into<f64>>(f: fn(Expr2<T>) -> Expr1<T>, problems: &[(&str, &[f64])]) -> Result<()> {
    let Some(folder) = shared_data("nist") else { return Ok(()) };
    for backend in [Backend::host(), Backend::new(device(), device().target(), "the device")] {
        let f = backend.jit(f);
        for &(name, tolerances) in problems {
            let (data, certified) = problem::<T>(&folder, name)?;
            let found = f.call(&data)?.to_ndarray()?.mapv(Into::into);
            for (number, tolerance) in tolerances.iter().enumerate() {
                let (found, right) = (found[number], certified[number]);
                assert!((found / right - 1.0).abs() <= *tolerance, "{name} on {backend}: {found} should be {right}");
            }
        }
    }
    Ok(())
}

/// The mean, the standard deviation, and the autocorrelation at a lag of 1.
fn summary<T: Float>(data: Expr2<T>) -> Expr1<T> {
    let (y, z) = (data.flatten(), data.flatten() - data.mean());
    stack(Axis(0), [y.mean(), y.std(1), z.slice(s![1..]).dot(z.slice(s![..-1])) / z.dot(z)])
}

/// The intercept and the slopes, by the normal equations of the centred columns.
fn regression<T: Float>(data: Expr2<T>) -> Expr1<T> {
    let means = data.mean_axis(Axis(0));
    let (y, x) = ((data - means).index_axis(Axis(1), 0), (data - means).slice(s![.., 1..]));
    let slopes = x.t().dot(x).solve(x.t().dot(y));
    concatenate(Axis(0), [means.slice(s![..1]) - means.slice(s![1..]).dot(slopes), slopes])
}

#[test]
fn summary_statistics_are_the_certified_ones() -> Result<()> {
    let (close, loose) = (&[1e-12; 3][..], &[1e-4; 3][..]);
    let hard = [("NumAcc1", &[1e-15; 3][..]), ("NumAcc3", &[1e-13, 1e-9, 1e-9])];
    check::<f64>(summary, &[&hard[..], &[("NumAcc2", close), ("Lew", close), ("Lottery", close)]].concat())?;
    // Rounding the data to `f32` loses all but the mean of the hardest two.
    let hard = [("NumAcc1", &[1e-6][..]), ("NumAcc3", &[1e-6])];
    check::<f32>(summary, &[&hard[..], &[("NumAcc2", loose), ("Lew", loose), ("Lottery", loose)]].concat())
}

#[test]
fn linear_regressions_are_the_certified_ones() -> Result<()> {
    check::<f64>(regression, &[("Norris", &[1e-10; 2]), ("Longley", &[1e-9; 7])])
}
