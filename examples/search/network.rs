//! A sentence encoder of BERT's kind: attention layers, then the mean over the tokens, scaled to length 1.

use arraze::prelude::*;

/// Added to a variance, so that a constant row is not divided by zero.
pub const EPSILON: f32 = 1e-12;

tree! {
    /// `weight` has a row for each output.
    #[derive(Clone, Copy)]
    pub struct Linear {
        pub weight: Expr2<f32>,
        pub bias: Expr1<f32>,
    }
}

tree! {
    #[derive(Clone, Copy)]
    pub struct Norm {
        pub weight: Expr1<f32>,
        pub bias: Expr1<f32>,
    }
}

tree! {
    #[derive(Clone, Copy)]
    pub struct Layer {
        pub query: Linear,
        pub key: Linear,
        pub value: Linear,
        pub mix: Linear,
        pub mix_norm: Norm,
        pub widen: Linear,
        pub narrow: Linear,
        pub narrow_norm: Norm,
    }
}

tree! {
    #[derive(Clone)]
    pub struct Network {
        /// A row for each token of the vocabulary, and one for each place in a sentence.
        pub words: Expr2<f32>,
        pub places: Expr2<f32>,
        pub norm: Norm,
        pub layers: Vec<Layer>,
    }
}

/// A unit vector for each row of `tokens`, of which only the first `lengths` count.
pub fn embed(network: Network, heads: usize, tokens: Expr2<i32>, lengths: Expr1<i32>) -> Expr2<f32> {
    let ((sentences, len), (_, width)) = (tokens.dim(), network.words.dim());
    let is_real = arange(len).lt(lengths.insert_axis(Axis(1)));
    let words = network.words.take(Axis(0), tokens.flatten()).reshape((sentences, len, width));

    // A row for each token of each sentence.
    let mut x = network.norm.apply((words + network.places.slice(s![..len, ..])).reshape((sentences * len, width)));
    for layer in network.layers {
        x = layer.mix_norm.apply(x + layer.mix.apply(layer.attend(x, heads, is_real)));
        x = layer.narrow_norm.apply(x + layer.narrow.apply(gelu(layer.widen.apply(x))));
    }
    let sum = is_real.insert_axis(Axis(2)).select(x.reshape((sentences, len, width)), 0.0).sum_axis(Axis(1));
    sum / (sum * sum).sum_axis(Axis(1)).sqrt().insert_axis(Axis(1))
}

impl Layer {
    /// For each token and head, the mean of its sentence's values, weighted by how well their keys match its query.
    fn attend(self, x: Expr2<f32>, heads: usize, is_real: Expr2<bool>) -> Expr2<f32> {
        let ((sentences, len), depth) = (is_real.dim(), x.dim().1 / heads);
        let [query, key, value] = [self.query, self.key, self.value]
            .map(|linear| linear.apply(x).reshape((sentences, len, heads, depth)).permuted_axes([0, 2, 1, 3]));
        let scores = query.matmul(key.permuted_axes([0, 1, 3, 2])) * (depth as f32).sqrt().recip();
        let weights = is_real.reshape((sentences, 1, 1, len)).select(scores, f32::NEG_INFINITY).softmax(Axis(3));
        weights.matmul(value).permuted_axes([0, 2, 1, 3]).reshape(x.dim())
    }
}

impl Linear {
    fn apply(self, x: Expr2<f32>) -> Expr2<f32> {
        x.dot(self.weight.t()) + self.bias
    }
}

impl Norm {
    fn apply(self, x: Expr2<f32>) -> Expr2<f32> {
        let centred = x - x.mean_axis(Axis(1)).insert_axis(Axis(1));
        let variance = (centred * centred).mean_axis(Axis(1)).insert_axis(Axis(1));
        centred * (variance + EPSILON).sqrt().recip() * self.weight + self.bias
    }
}

fn gelu(x: Expr2<f32>) -> Expr2<f32> {
    0.5 * x * (1.0 + (x * std::f32::consts::FRAC_1_SQRT_2).erf())
}
