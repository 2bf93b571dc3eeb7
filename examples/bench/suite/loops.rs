//! Loops: over a stencil, in each element, and over an accumulator.

use arraze::prelude::*;
use example_support::Result;
use rayon::prelude::*;

use super::{Harness, parallel, wide, workloads};

pub fn heat(h: &mut Harness, size: &[usize]) -> Result {
    const STEPS: usize = 100;
    let [rows, cols] = size.try_into()?;
    let u = h.uniform((rows, cols));
    let result = h.contest(workloads::heat, &u, || parallel::heat(&u))?;
    h.needs(2 * u.len(), 7 * STEPS * u.len());
    h.check_bands(&result, [rows, cols], |band| {
        // Heat moves one row a step, so rows further off cannot reach the band.
        let (top, bottom) = (band.start.saturating_sub(STEPS), rows.min(band.end + STEPS));
        let mut grid = Array2::zeros((bottom - top + 2, cols + 2));
        grid.slice_mut(s![1..-1, 1..-1]).assign(&wide(&u.slice(s![top..bottom, ..])));
        for _ in 0..STEPS {
            let mean = |w: ArrayView2<f64>| 0.2 * (w[[1, 1]] + w[[0, 1]] + w[[2, 1]] + w[[1, 0]] + w[[1, 2]]);
            let next = ndarray::Zip::from(grid.windows((3, 3))).map_collect(mean);
            grid.slice_mut(s![1..-1, 1..-1]).assign(&next);
        }
        grid.slice_move(s![band.start - top + 1..band.end - top + 1, 1..-1])
    })
}

pub fn lorenz(h: &mut Harness, size: &[usize]) -> Result {
    let n = size[0];
    let (x, y, z) = (h.uniform(n), h.uniform(n), h.uniform(n));
    let result = h.contest(workloads::lorenz, (&x, &y, &z), || parallel::lorenz(&x, &y, &z))?;
    h.needs(6 * n, 250 * 28 * n);
    let ahead = |from: [f64; 3], [x, y, z]: [f64; 3], dt: f64| {
        [from[0] + dt * 10.0 * (y - x), from[1] + dt * (x * (28.0 - z) - y), from[2] + dt * (x * y - 8.0 / 3.0 * z)]
    };
    let end =
        |i: usize| (0..250).fold([x[i], y[i], z[i]].map(f64::from), |at, _| ahead(at, ahead(at, at, 0.001), 0.002));
    result.iter().enumerate().try_for_each(|(axis, result)| h.check_elements(result, n, |i| end(i)[axis]))
}

pub fn mandelbrot(h: &mut Harness, size: &[usize]) -> Result {
    let n = size[0];
    let (across, down) = (Array1::linspace(-2.0_f64, 1.0, n), Array1::linspace(-1.5_f64, 1.5, n));
    let re = Array2::from_shape_fn((n, n), |(_, j)| across[j] as f32);
    let im = Array2::from_shape_fn((n, n), |(i, _)| down[i] as f32);
    let result = h.contest(workloads::mandelbrot, (&re, &im), || parallel::mandelbrot(&re, &im))?;
    let count = |at: usize| {
        let [re, im] = [&re, &im].map(|part| f64::from(part[[at / n, at % n]]));
        let next = |&(x, y): &(f64, f64)| Some((x * x - y * y + re, 2.0 * x * y + im));
        std::iter::successors(Some((0.0, 0.0)), next).take(250).take_while(|(x, y)| x * x + y * y <= 4.0).count() as i32
    };
    let counts = Array2::from_shape_vec((n, n), (0..n * n).into_par_iter().map(count).collect())?;
    h.needs(3 * n * n, 8 * counts.fold(0, |steps, &count| steps + count as usize));
    // At the very edge of the set, rounding decides the count.
    h.check_equal(&result, counts, 0.005)
}

fn polynomial(coefficients: &Array1<f32>, x: f32) -> f64 {
    coefficients.fold(0.0, |total, &coefficient| total * f64::from(x) + f64::from(coefficient))
}

pub fn fold_256(h: &mut Harness, size: &[usize]) -> Result {
    let (x, coefficients) = (h.uniform(size[0]), h.uniform(256));
    let result = h.run(workloads::passes, (&x, &coefficients))?;
    h.check_elements(&result, x.len(), |i| polynomial(&coefficients, x[i]))
}

pub fn launches_256(h: &mut Harness, size: &[usize]) -> Result {
    let (x, coefficients) = (h.uniform(size[0]), h.uniform(256));
    let (zeros, points) = h.device.upload((Array1::<f32>::zeros(x.len()), &x))?;
    let pass = h.compile(workloads::pass, (&zeros, &points, 0.0))?;
    let result =
        h.measure(|| coefficients.iter().try_fold(zeros.clone(), |total, &c| pass.call((total, &points, c))))?;
    h.check_elements(&result, x.len(), |i| polynomial(&coefficients, x[i]))
}
