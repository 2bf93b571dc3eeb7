//! Scans, sorts, gathers, scatters and random numbers.

use std::iter::repeat_n;

use arraze::{ndarray::aview_mut1, prelude::*};
use example_support::Result;
use rayon::prelude::*;

use super::{Harness, parallel, wide, workloads};

pub fn cumsum(h: &mut Harness, size: &[usize]) -> Result {
    let x = h.uniform(size[0]);
    let result = h.contest(workloads::cumsum, &x, || parallel::cumsum(&x))?;
    h.needs(2 * x.len(), x.len());
    let mut sums = wide(&x);
    sums.accumulate_axis_inplace(Axis(0), |before, sum| *sum += before);
    h.check(&result, sums)
}

pub fn histogram(h: &mut Harness, size: &[usize]) -> Result {
    let x = h.uniform(size[0]);
    let result = h.contest(workloads::histogram, &x, || parallel::histogram(&x))?;
    h.needs(x.len(), 2 * x.len());
    let mut counts = Array1::zeros(1024);
    // In f32, since the rounding is part of what a bin is.
    x.for_each(|x| counts[((x + 1.0) * 511.5) as usize] += 1);
    h.check_equal(&result, counts, 0.0)
}

pub fn sort(h: &mut Harness, size: &[usize]) -> Result {
    let x = h.uniform(size[0]);
    let result = h.contest(workloads::sort, &x, || parallel::sort(&x))?;
    h.needs(2 * x.len(), 0);
    let mut sorted = x.to_vec();
    sorted.par_sort_unstable_by(f32::total_cmp);
    h.check_equal(&result, sorted.into(), 0.0)
}

pub fn spmv(h: &mut Harness, size: &[usize]) -> Result {
    let n = size[0];
    let lengths = h.integers(1..64, n);
    let rows: Array1<i32> = (0..).zip(lengths).flat_map(|(row, length)| repeat_n(row, length as usize)).collect();
    let (cols, values, x) = (h.integers(0..n as i32, rows.len()), h.uniform(rows.len()), h.uniform(n));
    let result =
        h.contest(workloads::spmv, (&rows, &cols, &values, &x), || parallel::spmv(&rows, &cols, &values, &x))?;
    h.needs(3 * rows.len() + 2 * n, 2 * rows.len());
    let mut product = Array1::zeros(n);
    for ((&row, &col), &value) in rows.iter().zip(&cols).zip(&values) {
        product[row as usize] += f64::from(value) * f64::from(x[col as usize]);
    }
    h.check(&result, product)
}

pub fn kmeans(h: &mut Harness, size: &[usize]) -> Result {
    let (mut points, centres) = (h.uniform((size[0], 16)), h.uniform((64, 16)));
    let wide_centres: Vec<[f64; 16]> = centres.outer_iter().map(|row| std::array::from_fn(|k| row[k].into())).collect();
    let assign = |point: &mut [f32]| {
        let squared = |j: usize| point.iter().zip(wide_centres[j]).map(|(&x, c)| (f64::from(x) - c).powi(2)).sum();
        let mut distances: [(f64, usize); 64] = std::array::from_fn(|j| (squared(j), j));
        distances.select_nth_unstable_by(1, |a, b| a.0.total_cmp(&b.0));
        let [(least, nearest), (second, _), ..] = distances;
        // Rounding could give a near tie to either centre, so that one point in 10,000 moves onto the nearer.
        if second - least < 1e-4 {
            aview_mut1(point).assign(&centres.row(nearest));
        }
        nearest
    };
    let nearest: Vec<_> = points.as_slice_mut().ok_or("not row-major")?.par_chunks_mut(16).map(assign).collect();
    let (mut sums, mut counts) = (Array2::<f64>::zeros((64, 16)), Array2::<f64>::zeros((64, 1)));
    for (point, nearest) in points.outer_iter().zip(nearest) {
        sums.row_mut(nearest).zip_mut_with(&point, |sum, &x| *sum += f64::from(x));
        counts[[nearest, 0]] += 1.0;
    }
    let result = h.contest(workloads::kmeans, (&points, &centres), || parallel::kmeans(&points, &centres))?;
    h.needs(points.len(), 3 * 64 * points.len());
    h.check(&result, sums / counts)
}

pub fn monte_carlo(h: &mut Harness, size: &[usize]) -> Result {
    let paths = size[0];
    let program = move |spot| workloads::monte_carlo(spot, paths);
    let result = h.contest(program, 100.0_f32, || parallel::monte_carlo(100.0, paths))?;
    h.needs(2, 12 * paths);
    // The payoff's moments, by the midpoint rule over the normal density.
    let moment = |power: i32| -> f64 {
        let term = |z: f64| (100.0 * (-0.025 + 0.3 * z).exp() - 100.0).max(0.0).powi(power) * (-0.5 * z * z).exp();
        (0..100_000).map(|i| term((f64::from(i) + 0.5) * 1e-4)).sum::<f64>() * 1e-4 / std::f64::consts::TAU.sqrt()
    };
    let mean = moment(1);
    let standard_error = ((moment(2) - mean * mean) / paths as f64).sqrt();
    h.tolerance = 5.0 * standard_error / mean;
    h.check(&result, arr0(mean))
}
