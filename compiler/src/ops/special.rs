//! Special functions, as formulas in the elementary ones.

use std::f64::consts::{FRAC_2_SQRT_PI, PI, TAU};

use ndarray::Dimension;

use super::{Real, custom_jvp};
use crate::{
    graph::{DType, Pointwise},
    trace::{Expr, ExprD, Float},
};

/// The Bernoulli numbers of even index, from the second.
const BERNOULLI: [f64; 8] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];
/// From here on, the series in those numbers are exact to the last bit.
const ASYMPTOTIC_FROM: u8 = 10;
const EULER_GAMMA: f64 = 0.577_215_664_901_532_9;

impl<T: Float, D: Dimension> Expr<T, D> {
    /// `1 - erf(x)`, accurate in the tail.
    #[track_caller]
    pub fn erfc(self) -> Self {
        Expr::pointwise("erfc", Pointwise::Erfc, [self.value])
    }

    /// The inverse of [`erf`](Self::erf): infinite at -1 and 1, and NaN beyond them.
    #[track_caller]
    pub fn erfinv(self) -> Self {
        self.formula(|x| custom_jvp(x, erfinv, |_, y, dx| dx * ((y * y).exp() * T::lit(FRAC_2_SQRT_PI.recip()))))
    }

    /// The logarithm of the magnitude of the gamma function: infinite at 0 and at the negative integers.
    #[track_caller]
    pub fn ln_gamma(self) -> Self {
        self.formula(|x| custom_jvp(x, ln_gamma, |x, _, dx| dx * digamma(x)))
    }

    /// The derivative of [`ln_gamma`](Self::ln_gamma): NaN at the negative integers.
    ///
    /// Its error is a few roundings of 1 or of the result, whichever is greater.
    #[track_caller]
    pub fn digamma(self) -> Self {
        self.formula(digamma)
    }
}

/// Winitzki's approximation, which has two or three digits, and steps of Halley's method, which each triple them.
fn erfinv<T: Float>(x: ExprD<T>) -> ExprD<T> {
    const SHAPE: f64 = 0.147;
    let (lit, a) = (ExprD::<T>::lit, x.abs());
    let logarithm = -((lit(1.0) - a) * (lit(1.0) + a)).ln();
    let (middle, scaled) = (lit(2.0 / (PI * SHAPE)) - logarithm * lit(0.5), logarithm * lit(SHAPE.recip()));
    let guess = (scaled / ((middle * middle + scaled).sqrt() + middle)).sqrt();
    // Near 0 the logarithm is all rounding error, and the function is all but a line.
    let guess = a.lt(lit(0.1)).select(a * lit(FRAC_2_SQRT_PI.recip()), guess);

    let y = (0..if T::DTYPE == DType::F32 { 2 } else { 3 }).fold(guess, |y, _| {
        let excess = a.lt(lit(0.5)).select(y.erf() - a, (lit(1.0) - a) - y.erfc());
        y - excess / ((-(y * y)).exp() * lit(FRAC_2_SQRT_PI) + y * excess)
    });
    a.eq(lit(1.0)).select(lit(f64::INFINITY), y).copysign(x)
}

fn ln_gamma<T: Float>(x: ExprD<T>) -> ExprD<T> {
    let lit = ExprD::<T>::lit;
    let is_reflected = x.le(lit(0.0));
    let a = is_reflected.select(lit(1.0) - x, x);

    // Whole steps lead to a point near 2, where a series keeps the zeros at 1 and 2 exact.
    let (whole, z) = (a.round(), a - a.round());
    let rising = (2..ASYMPTOTIC_FROM).map(|k| lit(k.into())).map(|k| k.lt(whole).select(z + k, lit(1.0)));
    let rising = rising.reduce(|product, factor| product * factor).expect("there are steps");
    let falling = whole.eq(lit(0.0)).select(a.mul_add(a, a), a);
    let is_below = whole.lt(lit(2.0));
    let steps = is_below.select(falling, rising).ln();
    let terms =
        (2..if T::DTYPE == DType::F32 { 14 } else { 29 }).map(|k| (-1_f64).powi(k) * zeta_less_one(k) / f64::from(k));
    let near = z * polynomial(z, [1.0 - EULER_GAMMA].into_iter().chain(terms)) + is_below.select(-steps, steps);

    let tail = polynomial(a.recip() * a.recip(), bernoulli().map(|(n, number)| number / (n * (n - 1.0)))) / a;
    let stirling = (a - lit(0.5)) * (a.ln() - lit(1.0)) + (tail + lit(0.5 * libm::log(TAU) - 0.5));
    let y = a.lt(lit(ASYMPTOTIC_FROM.into())).select(near, stirling);

    let reflected = lit(libm::log(PI)) - half_turns(x).sin().abs().ln() - y;
    x.is_infinite().select(lit(f64::INFINITY), is_reflected.select(reflected, y))
}

/// Its own derivatives are those of this formula.
fn digamma<T: Float>(x: ExprD<T>) -> ExprD<T> {
    let lit = ExprD::<T>::lit;
    let is_reflected = x.lt(lit(0.0));
    let a = is_reflected.select(lit(1.0) - x, x);
    let far = a + lit(ASYMPTOTIC_FROM.into());
    let square = far.recip() * far.recip();
    let tail = square * polynomial(square, bernoulli().map(|(n, number)| number / n)) + far.recip() * lit(0.5);
    let steps = (1..ASYMPTOTIC_FROM).rev().map(|k| a + lit(k.into())).chain([a]);
    let y = far.ln() - steps.fold(tail, |sum, step| sum + step.recip());
    let reflected = x.eq(x.round()).select(lit(f64::NAN), y - lit(PI) / half_turns(x).tan());
    is_reflected.select(reflected, y)
}

/// `πx`, less the nearest multiple of `π`, which is taken off before any rounding.
fn half_turns<T: Float>(x: ExprD<T>) -> ExprD<T> {
    (x - x.round()) * T::lit(PI)
}

/// Horner's rule. The constant comes first.
fn polynomial<T: Float>(x: ExprD<T>, coefficients: impl DoubleEndedIterator<Item = f64>) -> ExprD<T> {
    let terms = coefficients.rev().map(ExprD::<T>::lit);
    terms.reduce(|sum, coefficient| sum * x + coefficient).expect("there is a coefficient")
}

/// Each index with its number.
fn bernoulli() -> impl DoubleEndedIterator<Item = (f64, f64)> {
    BERNOULLI.into_iter().enumerate().map(|(k, number)| (2.0 * (k + 1) as f64, number))
}

/// The sum of `n^-k` from `n = 2` on, with Euler and Maclaurin's formula for all but the first terms.
fn zeta_less_one(k: i32) -> f64 {
    const FIRST_LEFT: u8 = 200;
    let (s, n) = (f64::from(k), f64::from(FIRST_LEFT));
    let power = |n: f64| libm::pow(n, -s);
    let rest = power(n) * (n / (s - 1.0) + 0.5 + s / (12.0 * n) - s * (s + 1.0) * (s + 2.0) / (720.0 * n * n * n));
    (2..FIRST_LEFT).rev().fold(rest, |sum, n| sum + power(n.into()))
}
