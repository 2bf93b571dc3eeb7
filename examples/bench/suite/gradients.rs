//! Gradients, whose references are derived by hand.

use arraze::prelude::*;
use example_support::Result;

use super::{Harness, parallel, total, wide, workloads};

pub fn logistic_grad(h: &mut Harness, size: &[usize]) -> Result {
    let [rows, cols] = size.try_into()?;
    let (weights, x) = (h.uniform(cols) / 8.0, h.uniform((rows, cols)));
    let y = h.uniform(rows).mapv(|draw| f32::from(draw > 0.0));
    let result =
        h.contest(workloads::logistic_grad, (&weights, &x, &y), || parallel::logistic_grad(&weights, &x, &y))?;
    h.needs(x.len() + rows, 4 * x.len());
    let weights = wide(&weights);
    let term = |i| {
        let row = wide(&x.row(i));
        (1.0 / (1.0 + (-row.dot(&weights)).exp()) - f64::from(y[i])) * row
    };
    h.check(&result, total(rows, cols, term) / rows as f64)
}

pub fn layernorm_grad(h: &mut Harness, size: &[usize]) -> Result {
    let [rows, cols] = size.try_into()?;
    let (x, gain, bias, upstream) =
        (h.uniform((rows, cols)), h.uniform(cols), h.uniform(cols), h.uniform((rows, cols)));
    let (dx, dgain, dbias) = h.contest(workloads::layernorm_grad, (&x, &gain, &bias, &upstream), || {
        parallel::layernorm_grad(&x, &gain, &upstream)
    })?;
    h.needs(3 * x.len(), 16 * x.len());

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

pub fn mlp_step(h: &mut Harness, size: &[usize]) -> Result {
    let [batch, inputs, hidden] = size.try_into()?;
    let (w1, b1) = (h.uniform((inputs, hidden)) / 20.0, h.uniform(hidden) / 20.0);
    let (w2, b2) = (h.uniform((hidden, 10)) / 20.0, h.uniform(10) / 20.0);
    let (x, classes) = (h.uniform((batch, inputs)), h.between(0.0, 10.0, batch));
    let onehot = Array2::from_shape_fn((batch, 10), |(i, class)| f32::from(classes[i] as usize == class));
    let net = workloads::Network { w1: &w1, b1: &b1, w2: &w2, b2: &b2 };
    let next = h.contest(workloads::mlp_step, (net, &x, &onehot), || {
        let (w1, b1, w2, b2) = parallel::mlp_step((&w1, &b1, &w2, &b2), &x, &onehot);
        workloads::Network { w1, b1, w2, b2 }
    })?;
    h.needs(2 * (w1.len() + w2.len()) + x.len(), batch * (4 * w1.len() + 6 * w2.len()));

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
