//! Maps, reductions and products.

use arraze::prelude::*;
use example_support::Result;

use super::{Harness, parallel, total, wide, workloads};

pub fn axpby(h: &mut Harness, size: &[usize]) -> Result {
    let (a, b) = (h.uniform(size[0]), h.uniform(size[0]));
    let result = h.contest(workloads::axpby, (&a, &b), || parallel::axpby(&a, &b))?;
    h.needs(3 * a.len(), 3 * a.len());
    h.check_elements(&result, a.len(), |i| 2.0 * f64::from(a[i]) + 3.0 * f64::from(b[i]))
}

pub fn black_scholes(h: &mut Harness, size: &[usize]) -> Result {
    let n = size[0];
    let (spot, strike, years) = (h.between(5.0, 30.0, n), h.between(1.0, 100.0, n), h.between(0.25, 10.0, n));
    let (call, put) = h.contest(workloads::black_scholes, (&spot, &strike, &years), || {
        parallel::black_scholes(&spot, &strike, &years)
    })?;
    h.needs(5 * n, 60 * n);

    let cdf = |d: f64| {
        let k = 1.0 / (1.0 + 0.2316419 * d.abs());
        let terms = [0.31938153, -0.356563782, 1.781477937, -1.821255978, 1.330274429].into_iter().zip(1..);
        let density = (-0.5 * d * d).exp() / std::f64::consts::TAU.sqrt();
        let tail = density * terms.map(|(coefficient, power)| coefficient * k.powi(power)).sum::<f64>();
        if d > 0.0 { 1.0 - tail } else { tail }
    };
    // The put is the call's formula with every sign turned.
    let price = |i: usize, sign: f64| {
        let [spot, strike, years] = [spot[i], strike[i], years[i]].map(f64::from);
        let (discounted, spread) = (strike * (-0.02 * years).exp(), 0.3 * years.sqrt());
        let d = (spot / discounted).ln() / spread;
        sign * (spot * cdf(sign * (d + spread / 2.0)) - discounted * cdf(sign * (d - spread / 2.0)))
    };
    h.check_elements(&call, n, |i| price(i, 1.0))?;
    h.check_elements(&put, n, |i| price(i, -1.0))
}

pub fn dot(h: &mut Harness, size: &[usize]) -> Result {
    let (a, b) = (h.uniform(size[0]), h.uniform(size[0]));
    let result = h.contest(workloads::dot, (&a, &b), || parallel::dot(&a, &b))?;
    h.needs(2 * a.len(), 2 * a.len());
    h.check(&result, arr0(a.iter().zip(&b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()))
}

pub fn standardize(h: &mut Harness, size: &[usize]) -> Result {
    let [rows, cols] = size.try_into()?;
    let x = h.uniform((rows, cols));
    let result = h.contest(workloads::standardize, &x, || parallel::standardize(&x))?;
    h.needs(2 * x.len(), 5 * x.len());
    let mean = total(rows, cols, |i| wide(&x.row(i))) / rows as f64;
    let deviation = (total(rows, cols, |i| (wide(&x.row(i)) - &mean).pow2()) / rows as f64).sqrt();
    h.check_rows(&result, [rows, cols], |i| (wide(&x.row(i)) - &mean) / &deviation)
}

pub fn softmax(h: &mut Harness, size: &[usize]) -> Result {
    let shape: [usize; 2] = size.try_into()?;
    let x = h.uniform(shape);
    let result = h.contest(workloads::softmax, &x, || parallel::softmax(&x))?;
    h.needs(2 * x.len(), 5 * x.len());
    h.check_rows(&result, shape, |i| {
        let e = wide(&x.row(i)).exp();
        &e / e.sum()
    })
}

pub fn transpose_add(h: &mut Harness, size: &[usize]) -> Result {
    let shape: [usize; 2] = size.try_into()?;
    let (a, b) = (h.uniform(shape), h.uniform(shape));
    let result = h.contest(workloads::transpose_add, (&a, &b), || parallel::transpose_add(&a, &b))?;
    h.needs(3 * a.len(), a.len());
    h.check_rows(&result, shape, |i| wide(&a.row(i)) + wide(&b.column(i)))
}

pub fn nbody(h: &mut Harness, size: &[usize]) -> Result {
    let n = size[0];
    let (position, mass) = (h.uniform((n, 3)), h.between(0.5, 1.0, n));
    let result = h.contest(workloads::nbody, (&position, &mass), || parallel::nbody(&position, &mass))?;
    h.needs(7 * n, 20 * n * n);
    let (position, mass) = (wide(&position), wide(&mass));
    h.check_rows(&result, [n, 3], |i| {
        let offset = &position - &position.row(i);
        (&mass * (offset.pow2().sum_axis(Axis(1)) + 0.01).powf(-1.5)).dot(&offset)
    })
}

pub fn matmul(h: &mut Harness, size: &[usize]) -> Result {
    let shape: [usize; 2] = size.try_into()?;
    let (a, b) = (h.uniform(shape), h.uniform(shape));
    let result = h.contest(workloads::matmul, (&a, &b), || parallel::matmul(&a, &b))?;
    h.needs(3 * a.len(), 2 * a.len() * b.ncols());
    h.check_rows(&result, shape, |i| total(b.nrows(), b.ncols(), |k| f64::from(a[[i, k]]) * wide(&b.row(k))))
}
