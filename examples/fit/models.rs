//! The curves that can be fitted. Each is written once, for arrays on the device and for plain numbers in the plot.

use arraze::prelude::*;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Model {
    /// y = b1 (1 - exp(-b2 x)), as in NIST's Misra1a
    #[value(alias = "misra1a")]
    Saturation,
    /// y = exp(-b1 x) / (b2 + b3 x), as in NIST's Chwirut2
    #[value(alias = "chwirut2")]
    Chwirut,
    /// y = b1 exp(-b2 x) + b3
    Decay,
    /// y = b1 exp(-((x - b2) / b3)² / 2)
    Gaussian,
    /// y = b1 / (1 + exp((b2 - x) / b3))
    Logistic,
    /// y = b1 x / (b2 + x)
    MichaelisMenten,
}

impl Model {
    /// The curve with parameters `b`, at `x`.
    pub fn curve<R: Real>(self, b: &[R], x: R) -> R {
        let one = R::lit(1.0);
        match self {
            Model::Saturation => b[0] * (one - (-b[1] * x).exp()),
            Model::Chwirut => (-b[0] * x).exp() / (b[1] + b[2] * x),
            Model::Decay => b[0] * (-b[1] * x).exp() + b[2],
            Model::Gaussian => b[0] * (((x - b[1]) / b[2]).powi(2) * R::lit(-0.5)).exp(),
            Model::Logistic => b[0] / (one + ((b[1] - x) / b[2]).exp()),
            Model::MichaelisMenten => b[0] * x / (b[1] + x),
        }
    }

    /// Parameters of about the right size for these points, of which there is at least one.
    pub fn guess(self, x: ArrayView1<f64>, y: ArrayView1<f64>) -> Vec<f64> {
        let least = |key: &dyn Fn(usize) -> f64| (0..x.len()).min_by(|&i, &j| key(i).total_cmp(&key(j))).unwrap_or(0);
        let (left, right, peak) = (least(&|i| x[i]), least(&|i| -x[i]), least(&|i| -y[i].abs()));
        let (width, height) = (x[right] - x[left], y[peak]);
        let halfway = x[least(&|i| (y[i] - height / 2.0).abs())];
        match self {
            Model::Saturation => vec![height, 1.0 / width],
            Model::Chwirut => vec![1.0 / width, 1.0 / height, 1.0 / (height * width)],
            Model::Decay => vec![y[left] - y[right], 1.0 / width, y[right]],
            Model::Gaussian => vec![height, x[peak], (halfway - x[peak]).abs().max(width / x.len() as f64)],
            Model::Logistic => vec![height, halfway, (0.1 * width).copysign(y[right].abs() - y[left].abs())],
            Model::MichaelisMenten => vec![height, halfway],
        }
    }
}
