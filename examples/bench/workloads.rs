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

pub fn cumsum(x: Expr1<f32>) -> Expr1<f32> {
    x.cumsum(Axis(0))
}

pub fn histogram(x: Expr1<f32>) -> Expr1<i32> {
    ((x + 1.0) * 511.5).cast::<i32>().bincount(1024)
}

pub fn sort(x: Expr1<f32>) -> Expr1<f32> {
    x.sort(Axis(0))
}

pub fn spmv(rows: Expr1<i32>, cols: Expr1<i32>, values: Expr1<f32>, x: Expr1<f32>) -> Expr1<f32> {
    (values * x.at(cols)).segment_sum(rows, x.len())
}

pub fn kmeans(points: Expr2<f32>, centres: Expr2<f32>) -> Expr2<f32> {
    let offset = points.insert_axis(Axis(1)) - centres.insert_axis(Axis(0));
    let nearest = (offset * offset).sum_axis(Axis(2)).argmin_axis(Axis(1));
    let counts = nearest.bincount(centres.nrows()).cast::<f32>();
    zeros_like(centres).scatter_add(nearest, points) / counts.insert_axis(Axis(1))
}

/// A European call from `paths` normal draws. The key depends on an input, as the peers' does.
pub fn monte_carlo(spot: Expr0<f32>, paths: usize) -> Expr0<f32> {
    let z: Expr1<f32> = Key::new(spot.cast::<u64>()).normal(paths);
    let payoff = spot * (-0.025 + 0.3 * z).exp() - 100.0;
    payoff.gt(0.0).select(payoff, 0.0).mean()
}

/// 100 steps of the five-point stencil, with zeros outside the grid.
pub fn heat(u: Expr2<f32>) -> Expr2<f32> {
    iterate(100, u, |u| {
        let g = u.pad([[1, 1], [1, 1]], Boundary::Constant(0.0));
        let (up, down) = (g.slice(s![..-2, 1..-1]), g.slice(s![2.., 1..-1]));
        let (left, right) = (g.slice(s![1..-1, ..-2]), g.slice(s![1..-1, 2..]));
        u + 0.2 * (up + down + left + right - 4.0 * u)
    })
}

/// An ensemble of independent trajectories, 250 midpoint steps each.
pub fn lorenz(x: Expr1<f32>, y: Expr1<f32>, z: Expr1<f32>) -> [Expr1<f32>; 3] {
    let slope = |[x, y, z]: [Expr1<f32>; 3]| [10.0 * (y - x), x * (28.0 - z) - y, x * y - 8.0 / 3.0 * z];
    iterate(250, [x, y, z], |[x, y, z]| {
        let [dx, dy, dz] = slope([x, y, z]);
        let [dx, dy, dz] = slope([x + 0.001 * dx, y + 0.001 * dy, z + 0.001 * dz]);
        [x + 0.002 * dx, y + 0.002 * dy, z + 0.002 * dz]
    })
}

/// Escape counts up to 250, with a loop for each point.
pub fn mandelbrot(re: Expr2<f32>, im: Expr2<f32>) -> Expr2<i32> {
    let escape = |(re, im): (Expr0<f32>, Expr0<f32>)| {
        let (_, _, count) = while_loop(
            (scalar(0.0_f32), scalar(0.0_f32), scalar(0_i32)),
            |(x, y, count)| (x * x + y * y).le(4.0) & count.lt(250),
            |(x, y, count)| (x * x - y * y + re, 2.0 * x * y + im, count + 1),
        );
        count
    };
    vmap((re, im), |row| vmap(row, escape))
}

/// One pass of Horner's rule for a polynomial at each `x`.
pub fn pass(total: Expr1<f32>, x: Expr1<f32>, coefficient: Expr0<f32>) -> Expr1<f32> {
    total * x + coefficient
}

/// A pass for each coefficient, with the accumulator in registers.
pub fn passes(x: Expr1<f32>, coefficients: Expr1<f32>) -> Expr1<f32> {
    fold(coefficients, zeros_like(x), |total, coefficient| pass(total, x, coefficient))
}
