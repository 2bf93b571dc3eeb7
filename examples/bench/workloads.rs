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

pub fn logistic_grad(weights: Expr1<f32>, x: Expr2<f32>, y: Expr1<f32>) -> Expr1<f32> {
    grad(weights, |weights| {
        let p = 1.0 / (1.0 + (-x.dot(weights)).exp());
        -(y * p.ln() + (1.0 - y) * (1.0 - p).ln()).mean()
    })
}

pub fn layernorm_grad(
    x: Expr2<f32>,
    gain: Expr1<f32>,
    bias: Expr1<f32>,
    upstream: Expr2<f32>,
) -> (Expr2<f32>, Expr1<f32>, Expr1<f32>) {
    grad((x, gain, bias), |(x, gain, bias)| {
        let centred = x - x.mean_axis(Axis(1)).insert_axis(Axis(1));
        let scale = ((centred * centred).mean_axis(Axis(1)).insert_axis(Axis(1)) + 1e-5).sqrt();
        ((centred / scale * gain + bias) * upstream).sum()
    })
}

tree! {
    #[derive(Clone, Copy)]
    pub struct Network {
        pub w1: Expr2<f32>,
        pub b1: Expr1<f32>,
        pub w2: Expr2<f32>,
        pub b2: Expr1<f32>,
    }
}

/// One gradient step of a 784-500-10 network: small, so the cost of a call dominates.
pub fn mlp_step(net: Network, x: Expr2<f32>, onehot: Expr2<f32>) -> Network {
    let gradient = grad(net, |net| {
        let logits = (x.dot(net.w1) + net.b1).tanh().dot(net.w2) + net.b2;
        let shifted = logits - logits.max_axis(Axis(1)).insert_axis(Axis(1));
        (shifted.exp().sum_axis(Axis(1)).ln() - (shifted * onehot).sum_axis(Axis(1))).mean()
    });
    let [next] = map_leaves([net, gradient], |[w, g]| [w - 0.01 * g]);
    next
}
