//! Numbers of about 31 digits, each the sum of two `f64`s, and enough functions of them to judge an `f64` by.

use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy, Debug)]
pub struct Wide(pub f64, pub f64);

pub const ONE: Wide = Wide(1.0, 0.0);
pub const LN_2: Wide = Wide(std::f64::consts::LN_2, 2.319_046_813_846_299_6e-17);
const PI: Wide = Wide(std::f64::consts::PI, 1.224_646_799_147_353_2e-16);

impl From<f64> for Wide {
    fn from(x: f64) -> Wide {
        Wide(x, 0.0)
    }
}

/// The rounded sum, and what rounding lost.
fn exact_sum(a: f64, b: f64) -> Wide {
    let sum = a + b;
    let of_b = sum - a;
    Wide(sum, (a - (sum - of_b)) + (b - of_b))
}

impl<X: Into<Wide>> Add<X> for Wide {
    type Output = Wide;

    fn add(self, other: X) -> Wide {
        let other = other.into();
        let (high, low) = (exact_sum(self.0, other.0), exact_sum(self.1, other.1));
        let partial = exact_sum(high.0, high.1 + low.0);
        exact_sum(partial.0, partial.1 + low.1)
    }
}

impl<X: Into<Wide>> Mul<X> for Wide {
    type Output = Wide;

    fn mul(self, other: X) -> Wide {
        let other = other.into();
        let product = self.0 * other.0;
        exact_sum(product, self.0.mul_add(other.0, -product) + (self.0 * other.1 + self.1 * other.0))
    }
}

impl<X: Into<Wide>> Div<X> for Wide {
    type Output = Wide;

    fn div(self, other: X) -> Wide {
        let other = other.into();
        let first = self.0 / other.0;
        exact_sum(first, (self - other * first).0 / other.0)
    }
}

impl<X: Into<Wide>> Sub<X> for Wide {
    type Output = Wide;

    fn sub(self, other: X) -> Wide {
        self + -other.into()
    }
}

impl Neg for Wide {
    type Output = Wide;

    fn neg(self) -> Wide {
        Wide(-self.0, -self.1)
    }
}

/// The sum of a series, in which `ratio(k)` takes term `k - 1` to term `k`.
fn series(first: Wide, ratio: impl Fn(f64) -> Wide) -> Wide {
    let (mut term, mut sum, mut k) = (first, first, 0.0);
    while term.0.abs() > 1e-33 * sum.0.abs() {
        k += 1.0;
        term = term * ratio(k);
        sum = sum + term;
    }
    sum
}

impl Wide {
    pub fn sqrt(self) -> Wide {
        let guess = Wide::from(self.0.sqrt());
        guess + (self - guess * guess) / (guess * 2.0)
    }

    pub fn exp(self) -> Wide {
        let twos = (self.0 / LN_2.0).round();
        ((self - LN_2 * twos).exp_m1() + 1.0) * 2_f64.powi(twos as i32)
    }

    pub fn exp_m1(self) -> Wide {
        if self.0.abs() < 0.5 { series(self, |k| self / (k + 1.0)) } else { self.exp() - 1.0 }
    }

    pub fn ln(self) -> Wide {
        let guess = Wide::from(self.0.ln());
        if guess.0.abs() < 0.5 { (self - 1.0).ln_1p() } else { guess + (self / guess.exp() - 1.0) }
    }

    pub fn ln_1p(self) -> Wide {
        let guess = Wide::from(self.0.ln_1p());
        if guess.0.abs() < 0.6 { guess + (self - guess.exp_m1()) / guess.exp() } else { (self + 1.0).ln() }
    }

    pub fn sin(self) -> Wide {
        let turns = (self.0 / PI.0).round();
        let rest = (self - PI * turns) * if turns % 2.0 == 0.0 { 1.0 } else { -1.0 };
        series(rest, |k| -rest * rest / (2.0 * k * (2.0 * k + 1.0)))
    }

    pub fn cos(self) -> Wide {
        (self + PI * 0.5).sin()
    }

    /// The angle of the point `(x, self)`.
    pub fn atan2(self, x: Wide) -> Wide {
        let guess = Wide::from(self.0.atan2(x.0));
        let (sin, cos) = (guess.sin(), guess.cos());
        guess + (self * cos - x * sin) / (x * cos + self * sin)
    }

    pub fn erf(self) -> Wide {
        let sum = series(self, |k| self * self / (k + 0.5));
        sum * (-self * self).exp() * 2.0 / PI.sqrt()
    }

    pub fn erfc(self) -> Wide {
        if self.0 < 4.0 {
            return ONE - self.erf();
        }
        let fraction = (1..80).rev().fold(self, |rest, k| self + Wide::from(0.5 * f64::from(k)) / rest);
        (-self * self).exp() / PI.sqrt() / fraction
    }
}

#[test]
fn wide_functions_agree_with_known_constants_and_with_each_other() {
    let (x, four) = (Wide::from(0.7), Wide::from(4.0));
    let pairs = [
        (Wide::from(2.0).ln(), LN_2),
        (ONE.atan2(ONE) * 4.0, PI),
        (ONE.exp(), Wide(std::f64::consts::E, 1.445_646_891_729_250_2e-16)),
        ((x * 100.0).exp().ln(), x * 100.0),
        (x.exp_m1().ln_1p(), x),
        ((PI * 601.0 / 6.0).sin(), Wide::from(0.5)),
        (four.erf() + four.erfc(), ONE),
    ];
    for (found, right) in pairs {
        assert!(((found - right) / right).0.abs() < 1e-28, "{found:?} should be {right:?}");
    }
}
