//! A classifier written as the textbook has it, and Adam. The compiler makes the loss stable and differentiates it.

use arraze::prelude::*;
use example_support::{Precise, normal};

use super::split::Split;

/// Weights and biases, layer by layer. With one layer it is logistic or softmax regression.
type Network<T> = Vec<(Expr2<T>, Expr1<T>)>;
/// Features and classes, with a row for each observation.
type Data<T> = (Expr2<T>, Expr1<i32>);

/// A column for each class; of two classes, only the second's, as the first's score is fixed at 0.
fn scores<T: Float>(network: &Network<T>, features: Expr2<T>) -> Expr2<T> {
    let (weights, bias) = network[0];
    network[1..].iter().fold(features.dot(weights) + bias, |below, &(weights, bias)| below.tanh().dot(weights) + bias)
}

/// The mean cross-entropy, and a penalty on the squared weights.
fn loss<T: Float>(network: &Network<T>, (features, classes): Data<T>, penalty: Expr0<T>) -> Expr0<T> {
    let s = scores(network, features);
    let entropy = if s.ncols() == 1 {
        let s = s.flatten();
        (s.exp() + T::lit(1.0)).ln() - classes.cast::<T>() * s
    } else {
        let is_class = classes.insert_axis(Axis(1)).eq(arange(s.ncols()));
        s.exp().sum_axis(Axis(1)).ln() - (is_class.cast::<T>() * s).sum_axis(Axis(1))
    };
    entropy.mean() + penalty * network.iter().map(|&(weights, _)| (weights * weights).sum()).sum::<Expr0<T>>()
}

fn count_right<T: Float>(network: &Network<T>, (features, classes): Data<T>) -> Expr0<i32> {
    let s = scores(network, features);
    let guess = if s.ncols() == 1 { s.flatten().gt(T::lit(0.0)).cast::<i32>() } else { s.argmax_axis(Axis(1)) };
    guess.eq(classes).count()
}

/// How much of the running means of the gradient and of its square survives a step.
const MEMORY: [f64; 2] = [0.9, 0.999];

/// A step of Adam, on the network and those two means.
fn adam<T: Float>(state: [Network<T>; 3], data: Data<T>, penalty: Expr0<T>, rate: Expr0<T>) -> [Network<T>; 3] {
    let [network, mean, square] = state;
    let gradient = grad(network.clone(), |network| loss(&network, data, penalty));
    let blend = |old: ExprD<T>, new: ExprD<T>, memory: f64| old * T::lit(memory) + new * T::lit(1.0 - memory);
    map_leaves([network, mean, square, gradient], |[weight, mean, square, slope]| {
        let (mean, square) = (blend(mean, slope, MEMORY[0]), blend(square, slope * slope, MEMORY[1]));
        [weight - mean * rate / (square.sqrt() + T::lit(1e-8)), mean, square]
    })
}

#[derive(clap::Args)]
pub struct Schedule {
    /// How many steps of Adam to take, each on all the training rows
    #[arg(long, default_value_t = Schedule::DEFAULT.steps)]
    pub steps: usize,
    /// The first step's size, which then falls to 0 along a cosine
    #[arg(long, default_value_t = Schedule::DEFAULT.rate)]
    pub rate: f64,
    /// The factor of the squared weights in the loss
    #[arg(long, default_value_t = Schedule::DEFAULT.penalty)]
    pub penalty: f64,
}

impl Schedule {
    pub const DEFAULT: Schedule = Schedule { steps: 1000, rate: 0.05, penalty: 0.005 };

    /// The size of a step, counting from 0, corrected for the means' having started at zero.
    fn rate_at(&self, step: usize) -> f64 {
        let [mean, square] = MEMORY.map(|memory| 1.0 - memory.powf(step as f64 + 1.0));
        let decay = 0.5 + 0.5 * (std::f64::consts::PI * step as f64 / self.steps as f64).cos();
        self.rate * decay * square.sqrt() / mean
    }
}

/// How a network does after some steps.
#[derive(Clone, Copy)]
pub struct Progress {
    pub step: usize,
    /// On the training rows.
    pub loss: f64,
    /// How many test rows it classifies rightly.
    pub right: i32,
}

/// Trains a network with hidden layers of these widths, and reports to `watch` about a hundred times.
pub fn train<T: Precise>(
    device: &Device,
    split: &Split,
    hidden: &[usize],
    schedule: &Schedule,
    watch: &mut dyn FnMut(Progress),
) -> arraze::Result<Progress> {
    let upload = |(x, y): &(Array2<f64>, Array1<i32>)| device.upload::<Data<T>>((x.mapv(T::lit), y));
    let (training, test, penalty) = (upload(&split.training)?, upload(&split.test)?, T::lit(schedule.penalty));

    let outputs = if split.classes == 2 { 1 } else { split.classes };
    let widths = [&[split.training.0.ncols()], hidden, &[outputs]].concat();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut layers = |scale: f64| -> Vec<(Array2<T>, Array1<T>)> {
        let layer = |pair: &[usize]| {
            let draw = || T::lit(scale * normal(&mut rng) / (pair[0] as f64).sqrt());
            (Array2::from_shape_simple_fn((pair[0], pair[1]), draw), Array1::default(pair[1]))
        };
        widths.windows(2).map(layer).collect()
    };
    // Hidden units that start alike stay alike.
    let start = [if hidden.is_empty() { 0.0 } else { 1.0 }, 0.0, 0.0].map(&mut layers);
    let mut state = device.upload::<[Network<T>; 3]>(start)?;

    let adam = device.jit(adam::<T>);
    let assess = device.jit(|network: Network<T>, training: Data<T>, test: Data<T>, penalty: Expr0<T>| {
        (loss(&network, training, penalty), count_right(&network, test))
    });
    let mut step = 0;
    loop {
        let (loss, right) = assess.call((&state[0], &training, &test, penalty))?;
        let progress = Progress { step, loss: loss.to_scalar()?.into(), right: right.to_scalar()? };
        watch(progress);
        if step == schedule.steps || !progress.loss.is_finite() {
            return Ok(progress);
        }
        // Between reports nothing waits for the device.
        for _ in 0..schedule.steps.div_ceil(100).min(schedule.steps - step) {
            state = adam.call((state, &training, penalty, T::lit(schedule.rate_at(step))))?;
            step += 1;
        }
    }
}
