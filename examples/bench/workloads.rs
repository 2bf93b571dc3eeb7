//! The workloads, each the plain program that a user would write. workloads.py has the same ones for the peers.

use arraze::prelude::*;

pub fn axpby(a: Expr1<f32>, b: Expr1<f32>) -> Expr1<f32> {
    2.0 * a + 3.0 * b
}

#[allow(clippy::excessive_precision, reason = "the coefficients as published")]
pub fn black_scholes(spot: Expr1<f32>, strike: Expr1<f32>, years: Expr1<f32>) -> (Expr1<f32>, Expr1<f32>) {
    let (rate, vol) = (0.02_f32, 0.30_f32);
    let cdf = |d: Expr1<f32>| {
        let k = 1.0 / (1.0 + 0.2316419 * d.abs());
        let poly = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))));
        let tail = 0.3989422804 * (-0.5 * d * d).exp() * poly;
        d.gt(0.0).select(1.0 - tail, tail)
    };
    let spread = vol * years.sqrt();
    let d1 = ((spot / strike).ln() + (rate + 0.5 * vol * vol) * years) / spread;
    let (n1, n2, discounted) = (cdf(d1), cdf(d1 - spread), strike * (-rate * years).exp());
    (spot * n1 - discounted * n2, discounted * (1.0 - n2) - spot * (1.0 - n1))
}

pub fn dot(a: Expr1<f32>, b: Expr1<f32>) -> Expr0<f32> {
    a.dot(b)
}

pub fn standardize(x: Expr2<f32>) -> Expr2<f32> {
    let centred = x - x.mean_axis(Axis(0));
    centred / (centred * centred).mean_axis(Axis(0)).sqrt()
}

pub fn softmax(x: Expr2<f32>) -> Expr2<f32> {
    let e = (x - x.max_axis(Axis(1)).insert_axis(Axis(1))).exp();
    e / e.sum_axis(Axis(1)).insert_axis(Axis(1))
}

pub fn transpose_add(a: Expr2<f32>, b: Expr2<f32>) -> Expr2<f32> {
    a + b.t()
}

pub fn nbody(position: Expr2<f32>, mass: Expr1<f32>) -> Expr2<f32> {
    let offset = position.insert_axis(Axis(0)) - position.insert_axis(Axis(1));
    let inverse = 1.0 / ((offset * offset).sum_axis(Axis(2)) + 0.01).sqrt();
    (offset * (mass * inverse * inverse * inverse).insert_axis(Axis(2))).sum_axis(Axis(1))
}

pub fn matmul(a: Expr2<f32>, b: Expr2<f32>) -> Expr2<f32> {
    a.dot(b)
}
