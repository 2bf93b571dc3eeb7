//! Adaptive Simpson quadrature over [0, 1], by recursion on the device, for a family of integrands at once.

use arraze::prelude::*;

/// Wider intervals are always halved, lest a few samples miss a feature and agree by chance.
const WIDEST: f64 = 1.0 / 32.0;
/// Narrower ones never are, so that the recursion ends at a singularity too.
const NARROWEST: f64 = 1e-13;

/// Functions of `x` with a parameter `p` from 1 to 100.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Integrand {
    /// p² / (1 + (p² (x - 0.3))²): a peak that sharpens
    Peak,
    /// x^(1 / p): a cusp at 0
    Root,
    /// sin(p x): waves that crowd together
    Wave,
}

impl Integrand {
    fn at(self, x: Expr0<f64>, p: Expr0<f64>) -> Expr0<f64> {
        match self {
            Integrand::Peak => p * p / (1.0 + (p * p * (x - 0.3)).powi(2)),
            Integrand::Root => x.powf(1.0 / p),
            Integrand::Wave => (p * x).sin(),
        }
    }

    /// The integral in closed form.
    pub fn exact(self, p: f64) -> f64 {
        match self {
            Integrand::Peak => (0.7 * p * p).atan() + (0.3 * p * p).atan(),
            Integrand::Root => p / (p + 1.0),
            Integrand::Wave => (1.0 - p.cos()) / p,
        }
    }

    /// For each parameter, the integral and how many times the integrand was evaluated.
    pub fn integrate(self, parameters: Expr1<f64>, tolerance: Expr0<f64>) -> (Expr1<f64>, Expr1<i32>) {
        vmap(parameters, |p| simpson(|x| self.at(x, p), tolerance))
    }
}

/// An area, and the evaluations that it took.
type Sum = (Expr0<f64>, Expr0<i32>);

fn simpson(f: impl Fn(Expr0<f64>) -> Expr0<f64>, tolerance: Expr0<f64>) -> Sum {
    let rule = |width: Expr0<f64>, [left, middle, right]: [Expr0<f64>; 3]| width / 6.0 * (left + 4.0 * middle + right);
    // An interval is its start and width, and the integrand at its ends and middle.
    let whole = (scalar(0.0), scalar(1.0), [0.0, 0.5, 1.0].map(|x| f(scalar(x))));
    let (area, evaluations) = recurse(whole, |(start, width, [left, middle, right]), again: &dyn Fn(_) -> Sum| {
        let half = 0.5 * width;
        let (first, second) = ([left, f(start + 0.5 * half), middle], [middle, f(start + 1.5 * half), right]);
        let fine = rule(half, first) + rule(half, second);
        // Halving divides the rule's error by 16, so the change is 15 times what remains.
        let error = (fine - rule(width, [left, middle, right])) / 15.0;
        let is_done = (error.abs().le(tolerance * width) & width.le(WIDEST)) | width.lt(NARROWEST);
        let halves = || {
            let (a, b) = (again((start, half, first)), again((start + half, half, second)));
            (a.0 + b.0, a.1 + b.1 + 2)
        };
        cond(is_done, || (fine + error, scalar(2)), halves)
    });
    (area, evaluations + 3)
}
