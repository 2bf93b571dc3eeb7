//! The network of the `search` example, with seeded weights.

#[path = "../../search/network.rs"]
mod network;

use arraze::prelude::*;
use example_support::Result;

use self::network::{EPSILON, Layer, Linear, Network, Norm, embed};
use super::{Harness, wide};

/// The width of a head.
const DEPTH: usize = 32;

pub fn minilm(h: &mut Harness, size: &[usize]) -> Result {
    let [sentences, len, layers, heads, vocabulary] = size.try_into()?;
    let width = heads * DEPTH;
    let network = Network {
        words: h.uniform((vocabulary, width)),
        places: h.uniform((len, width)),
        norm: norm(h, width),
        layers: (0..layers).map(|_| layer(h, width)).collect::<Vec<_>>(),
    };
    let tokens = h.integers(0..vocabulary as i32, sentences * len).into_shape_with_order((sentences, len))?;
    let lengths = h.integers(len as i32 / 2..len as i32 + 1, sentences);
    let (rows, weights) = (sentences * len, 12 * width * width * layers);
    h.needs(weights + rows * (width + 1), 2 * rows * (weights + 2 * len * width * layers));
    let program = move |network: Network, tokens, lengths| embed(network, heads, tokens, lengths);
    let result = h.run(program, (&network, &tokens, &lengths))?.to_ndarray()?;

    // The reference is slow, so it checks a few sentences.
    let checked = [0, sentences / 2, sentences - 1];
    let mut expected = Array2::zeros((0, width));
    for row in checked {
        expected.push_row(reference(&network, tokens.slice(s![row, ..lengths[row]])).view())?;
    }
    h.check(&Device::host().upload(result.select(Axis(0), &checked))?, expected)
}

fn layer(h: &mut Harness, width: usize) -> OnHost<Layer> {
    let mut linear = |outputs: usize, inputs: usize| {
        let limit = (3.0 / inputs as f32).sqrt();
        Linear { weight: h.between(-limit, limit, (outputs, inputs)), bias: h.between(-0.1, 0.1, outputs) }
    };
    let [query, key, value, mix] = [(); 4].map(|()| linear(width, width));
    let (widen, narrow) = (linear(4 * width, width), linear(width, 4 * width));
    Layer { query, key, value, mix, widen, narrow, mix_norm: norm(h, width), narrow_norm: norm(h, width) }
}

fn norm(h: &mut Harness, width: usize) -> OnHost<Norm> {
    Norm { weight: h.between(0.5, 1.5, width), bias: h.between(-0.1, 0.1, width) }
}

/// The vector of one sentence, which needs no padding and no mask.
fn reference(network: &OnHost<Network>, tokens: ArrayView1<i32>) -> Array1<f64> {
    let linear = |x: &Array2<f64>, linear: &OnHost<Linear>| x.dot(&wide(&linear.weight).t()) + wide(&linear.bias);
    let normalised = |mut x: Array2<f64>, norm: &OnHost<Norm>| {
        for mut row in x.rows_mut() {
            row -= row.sum() / row.len() as f64;
            row /= (row.var(0.0) + f64::from(EPSILON)).sqrt();
        }
        x * wide(&norm.weight) + wide(&norm.bias)
    };
    let words = network.words.select(Axis(0), &tokens.iter().map(|&token| token as usize).collect::<Vec<_>>());
    let mut x = normalised(wide(&words) + wide(&network.places.slice(s![..tokens.len(), ..])), &network.norm);
    for layer in &network.layers {
        let [query, key, mut value] = [&layer.query, &layer.key, &layer.value].map(|part| linear(&x, part));
        for first in (0..x.ncols()).step_by(DEPTH) {
            let head = s![.., first..first + DEPTH];
            let weights = (query.slice(head).dot(&key.slice(head).t()) / (DEPTH as f64).sqrt()).exp();
            let mean = weights.dot(&value.slice(head)) / weights.sum_axis(Axis(1)).insert_axis(Axis(1));
            value.slice_mut(head).assign(&mean);
        }
        x = normalised(linear(&value, &layer.mix) + x, &layer.mix_norm);
        let hidden = linear(&x, &layer.widen).mapv(|x| 0.5 * x * (1.0 + libm::erf(x / 2_f64.sqrt())));
        x = normalised(linear(&hidden, &layer.narrow) + x, &layer.narrow_norm);
    }
    let sum = x.sum_axis(Axis(0));
    &sum / sum.dot(&sum).sqrt()
}
