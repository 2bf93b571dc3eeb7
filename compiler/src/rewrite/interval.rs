//! Range and sign analysis, by interval arithmetic.
//!
//! Rounding is monotonic, so bounds that are rounded as the elements are stay bounds. An elementary function differs
//! between devices, so it gets little more than its codomain.

use crate::graph::{DType, Pointwise, Scalar};

const INFINITY: f64 = f64::INFINITY;

/// Inclusive bounds on those elements of an array that are not NaN. The two zeros are not told apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    const ALL: Interval = Interval { low: -INFINITY, high: INFINITY };
    const NON_NEGATIVE: Interval = Interval { low: 0.0, high: INFINITY };

    /// The smallest interval around these values. A NaN among them comes from infinite bounds, and leaves none.
    fn around<const N: usize>(values: [f64; N]) -> Interval {
        if values.iter().any(|value| value.is_nan()) {
            return Interval::ALL;
        }
        Interval {
            low: values.into_iter().fold(INFINITY, f64::min),
            high: values.into_iter().fold(-INFINITY, f64::max),
        }
    }

    /// Every value of a type.
    pub fn of_type(dtype: DType) -> Interval {
        Interval { low: Scalar::lowest(dtype).to_f64(), high: Scalar::highest(dtype).to_f64() }
    }

    /// One value.
    pub fn point(value: Scalar) -> Interval {
        Interval::around([value.to_f64()])
    }

    /// Bounds on a result of `op` that is a float, before rounding.
    pub fn of(op: Pointwise, operands: &[Interval]) -> Interval {
        use Pointwise::*;
        let between = |low, high| Interval { low, high };
        match (op, operands) {
            (StopGradient | WithSlopeOf | Cast(_), &[x, ..]) => x,
            (Neg, [x]) => between(-x.high, -x.low),
            (Abs, [x]) => x.magnitude(),
            (Sqrt, [x]) => between(x.low.max(0.0).sqrt(), x.high.max(0.0).sqrt()),
            (Exp | Exp2, [x]) => between(0.0, if x.high <= 0.0 { 1.0 } else { INFINITY }),
            (Cosh | Softplus | Acos | Acosh | Hypot, _) => Interval::NON_NEGATIVE,
            (Sigmoid, _) => between(0.0, 1.0),
            (Sin | Cos | Tanh | Erf | Signum, _) => between(-1.0, 1.0),
            (Add, [a, b]) => Interval::around([a.low + b.low, a.high + b.high]),
            (Sub, [a, b]) => Interval::around([a.low - b.high, a.high - b.low]),
            (Mul, [a, b]) => {
                // Zero times infinity is NaN, which has no bounds; its neighbours are zeros.
                let times = |a: f64, b: f64| if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
                let corners = [(a.low, b.low), (a.low, b.high), (a.high, b.low), (a.high, b.high)];
                Interval::around(corners.map(|(a, b)| times(a, b)))
            }
            // A divisor that may be zero may be `-0`, so the quotient may have either sign.
            (Div, [a, b]) if b.is_positive() && a.is_non_negative() => between(0.0, (a.high / b.low).min(INFINITY)),
            (Div, [a, b]) if b.is_positive() => {
                Interval::around([a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high])
            }
            (Maximum, [a, b]) => between(a.low.max(b.low), a.high.max(b.high)),
            (Minimum, [a, b]) => between(a.low.min(b.low), a.high.min(b.high)),
            (Select, [_, a, b]) => between(a.low.min(b.low), a.high.max(b.high)),
            _ => Interval::ALL,
        }
    }

    /// Bounds on an element times itself.
    pub fn square(self) -> Interval {
        let Interval { low, high } = self.magnitude();
        Interval { low: low * low, high: high * high }
    }

    /// Bounds on the sum of any number of elements.
    pub fn sum_of_many(self) -> Interval {
        Interval {
            low: if self.low >= 0.0 { 0.0 } else { -INFINITY },
            high: if self.high <= 0.0 { 0.0 } else { INFINITY },
        }
    }

    /// Bounds on the absolute values.
    pub fn magnitude(self) -> Interval {
        Interval { low: self.low.max(-self.high).max(0.0), high: self.high.max(-self.low) }
    }

    /// The bounds after rounding to a float type.
    pub fn rounded_to(self, dtype: DType) -> Interval {
        let round = |bound| dtype.float(dtype.round(bound));
        Interval { low: round(self.low), high: round(self.high) }
    }

    /// Whether no element is below zero.
    pub fn is_non_negative(self) -> bool {
        self.low >= 0.0
    }

    /// Whether no element is zero or below.
    pub fn is_positive(self) -> bool {
        self.low > 0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POINTS: [f32; 9] = [-f32::INFINITY, -3e38, -0.7, -0.0, 0.0, 1e-40, 0.3, 3e38, f32::INFINITY];

    /// Every interval between two of the points, with each point that lies in it.
    fn samples() -> Vec<(Interval, Scalar)> {
        let pairs = POINTS.into_iter().flat_map(|low| POINTS.map(|high| (low, high)));
        let inside = pairs.flat_map(|(low, high)| {
            let interval = Interval { low: low.into(), high: high.into() };
            POINTS.into_iter().filter(move |x| (low..=high).contains(x)).map(move |x| (interval, Scalar::new(x)))
        });
        inside.collect()
    }

    #[track_caller]
    fn assert_holds(bounds: Interval, op: Pointwise, operands: &[Scalar]) {
        let (bounds, result) = (bounds.rounded_to(DType::F32), op.evaluate(operands).to_f64());
        let holds = result.is_nan() || (bounds.low..=bounds.high).contains(&result);
        assert!(holds, "{op:?} of {operands:?} is {result}, outside {bounds:?}");
    }

    #[test]
    fn every_result_lies_within_its_bounds() {
        let samples = samples();
        let on_floats = Pointwise::ALL.iter().filter(|op| op.domain().contains(DType::F32) && !op.is_comparison());
        for &op in on_floats {
            for &(a, x) in &samples {
                match op.arity() {
                    1 => assert_holds(Interval::of(op, &[a]), op, &[x]),
                    2 => samples.iter().for_each(|&(b, y)| assert_holds(Interval::of(op, &[a, b]), op, &[x, y])),
                    _ => assert_holds(a.square(), Pointwise::Mul, &[x, x]),
                }
            }
        }
    }
}
