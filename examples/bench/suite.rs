//! Each workload's sizes, its inputs, and its reference: the same result in `f64`, worked out without arraze.
//!
//! A new workload needs its program in workloads.rs and workloads.py, and here a function and a row of [`SUITE`].

use arraze::prelude::*;
use example_support::Result;

use super::{harness::Harness, workloads};

pub struct Workload {
    pub name: &'static str,
    pub run: fn(&mut Harness, &[usize]) -> Result,
    sizes: [&'static [usize]; 3],
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Size {
    Gpu,
    Cpu,
    Small,
}

impl Workload {
    pub fn size(&self, size: Size) -> &'static [usize] {
        self.sizes[size as usize]
    }
}

macro_rules! suite {
    ($($name:ident $($size:expr),*;)*) => { &[$(Workload { name: stringify!($name), run: $name, sizes: [$(&$size),*] }),*] };
}

pub const SUITE: &[Workload] = suite! {
    //             GPU               CPU               small
    axpby          [1 << 27],        [1 << 24],        [10_007];
    black_scholes  [1 << 26],        [1 << 22],        [10_007];
    dot            [1 << 27],        [1 << 24],        [10_007];
    standardize    [1 << 20, 128],   [1 << 17, 128],   [1009, 33];
    softmax        [32768, 4096],    [4096, 2048],     [67, 257];
    transpose_add  [8192, 8192],     [4096, 4096],     [131, 131];
    nbody          [32768],          [4096],           [131];
    matmul         [4096, 4096],     [1024, 1024],     [67, 67];
    logistic_grad  [1 << 20, 256],   [1 << 16, 256],   [1009, 33];
    layernorm_grad [32768, 2048],    [4096, 1024],     [67, 257];
    mlp_step       [60, 784, 500],   [60, 784, 500],   [7, 33, 17];
};

fn wide<D: Dimension>(array: &ArrayRef<f32, D>) -> Array<f64, D> {
    array.mapv(f64::from)
}

/// The sum of `term(i)` over `0..count`, for terms of `len` elements.
fn total(count: usize, len: usize, term: impl Fn(usize) -> Array1<f64>) -> Array1<f64> {
    (0..count).fold(Array1::zeros(len), |sum, i| sum + term(i))
}

fn axpby(h: &mut Harness, size: &[usize]) -> Result {
    let (a, b) = (h.uniform(size[0]), h.uniform(size[0]));
    let result = h.run(workloads::axpby, (&a, &b))?;
    h.check_elements(&result, a.len(), |i| 2.0 * f64::from(a[i]) + 3.0 * f64::from(b[i]))
}

fn black_scholes(h: &mut Harness, size: &[usize]) -> Result {
    let n = size[0];
    let (spot, strike, years) = (h.between(5.0, 30.0, n), h.between(1.0, 100.0, n), h.between(0.25, 10.0, n));
    let (call, put) = h.run(workloads::black_scholes, (&spot, &strike, &years))?;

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

fn dot(h: &mut Harness, size: &[usize]) -> Result {
    let (a, b) = (h.uniform(size[0]), h.uniform(size[0]));
    let result = h.run(workloads::dot, (&a, &b))?;
    h.check(&result, arr0(a.iter().zip(&b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()))
}

fn standardize(h: &mut Harness, size: &[usize]) -> Result {
    let [rows, cols] = size.try_into()?;
    let x = h.uniform((rows, cols));
    let result = h.run(workloads::standardize, &x)?;
    let mean = total(rows, cols, |i| wide(&x.row(i))) / rows as f64;
    let deviation = (total(rows, cols, |i| (wide(&x.row(i)) - &mean).pow2()) / rows as f64).sqrt();
    h.check_rows(&result, [rows, cols], |i| (wide(&x.row(i)) - &mean) / &deviation)
}

fn softmax(h: &mut Harness, size: &[usize]) -> Result {
    let shape: [usize; 2] = size.try_into()?;
    let x = h.uniform(shape);
    let result = h.run(workloads::softmax, &x)?;
    h.check_rows(&result, shape, |i| {
        let e = wide(&x.row(i)).exp();
        &e / e.sum()
    })
}

fn transpose_add(h: &mut Harness, size: &[usize]) -> Result {
    let shape: [usize; 2] = size.try_into()?;
    let (a, b) = (h.uniform(shape), h.uniform(shape));
    let result = h.run(workloads::transpose_add, (&a, &b))?;
    h.check_rows(&result, shape, |i| wide(&a.row(i)) + wide(&b.column(i)))
}

fn nbody(h: &mut Harness, size: &[usize]) -> Result {
    let n = size[0];
    let (position, mass) = (h.uniform((n, 3)), h.between(0.5, 1.0, n));
    let result = h.run(workloads::nbody, (&position, &mass))?;
    let (position, mass) = (wide(&position), wide(&mass));
    h.check_rows(&result, [n, 3], |i| {
        let offset = &position - &position.row(i);
        (&mass * (offset.pow2().sum_axis(Axis(1)) + 0.01).powf(-1.5)).dot(&offset)
    })
}

fn matmul(h: &mut Harness, size: &[usize]) -> Result {
    let shape: [usize; 2] = size.try_into()?;
    let (a, b) = (h.uniform(shape), h.uniform(shape));
    let result = h.run(workloads::matmul, (&a, &b))?;
    h.check_rows(&result, shape, |i| total(b.nrows(), b.ncols(), |k| f64::from(a[[i, k]]) * wide(&b.row(k))))
}

fn logistic_grad(h: &mut Harness, size: &[usize]) -> Result {
    let [rows, cols] = size.try_into()?;
    let (weights, x) = (h.uniform(cols) / 8.0, h.uniform((rows, cols)));
    let y = h.uniform(rows).mapv(|draw| f32::from(draw > 0.0));
    let result = h.run(workloads::logistic_grad, (&weights, &x, &y))?;
    let weights = wide(&weights);
    let term = |i| {
        let row = wide(&x.row(i));
        (1.0 / (1.0 + (-row.dot(&weights)).exp()) - f64::from(y[i])) * row
    };
    h.check(&result, total(rows, cols, term) / rows as f64)
}

fn layernorm_grad(h: &mut Harness, size: &[usize]) -> Result {
    let [rows, cols] = size.try_into()?;
    let (x, gain, bias, upstream) =
        (h.uniform((rows, cols)), h.uniform(cols), h.uniform(cols), h.uniform((rows, cols)));
    let (dx, dgain, dbias) = h.run(workloads::layernorm_grad, (&x, &gain, &bias, &upstream))?;

    let mean = |row: &Array1<f64>| row.sum() / cols as f64;
    let normalise = |i| {
        let row = wide(&x.row(i));
        let centred = &row - mean(&row);
        let scale = (mean(&centred.pow2()) + 1e-5).sqrt();
        (centred / scale, scale)
    };
    h.check_rows(&dx, [rows, cols], |i| {
        let ((normal, scale), pulled) = (normalise(i), wide(&upstream.row(i)) * wide(&gain));
        (&pulled - mean(&pulled) - &normal * mean(&(&pulled * &normal))) / scale
    })?;
    h.check(&dgain, total(rows, cols, |i| normalise(i).0 * wide(&upstream.row(i))))?;
    h.check(&dbias, total(rows, cols, |i| wide(&upstream.row(i))))
}

fn mlp_step(h: &mut Harness, size: &[usize]) -> Result {
    let [batch, inputs, hidden] = size.try_into()?;
    let (w1, b1) = (h.uniform((inputs, hidden)) / 20.0, h.uniform(hidden) / 20.0);
    let (w2, b2) = (h.uniform((hidden, 10)) / 20.0, h.uniform(10) / 20.0);
    let (x, classes) = (h.uniform((batch, inputs)), h.between(0.0, 10.0, batch));
    let onehot = Array2::from_shape_fn((batch, 10), |(i, class)| f32::from(classes[i] as usize == class));
    let net = workloads::Network { w1: &w1, b1: &b1, w2: &w2, b2: &b2 };
    let next = h.run(workloads::mlp_step, (net, &x, &onehot))?;

    let (w1, b1, w2, b2, x) = (wide(&w1), wide(&b1), wide(&w2), wide(&b2), wide(&x));
    let activation = (x.dot(&w1) + &b1).mapv(f64::tanh);
    let e = (activation.dot(&w2) + &b2).exp();
    let outer = 0.01 * (&e / &e.sum_axis(Axis(1)).insert_axis(Axis(1)) - wide(&onehot)) / batch as f64;
    let inner = outer.dot(&w2.t()) * (1.0 - activation.pow2());
    h.check(&next.w1, w1 - x.t().dot(&inner))?;
    h.check(&next.b1, b1 - inner.sum_axis(Axis(0)))?;
    h.check(&next.w2, w2 - activation.t().dot(&outer))?;
    h.check(&next.b2, b2 - outer.sum_axis(Axis(0)))
}
