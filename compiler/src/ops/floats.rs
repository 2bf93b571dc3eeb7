//! What kind of number a float is, and which ones lie next to it.

use ndarray::Dimension;

use super::{Real, custom_jvp};
use crate::{
    graph::{DType, Pointwise},
    trace::{Expr, ExprD, Float},
};

impl<T: Float, D: Dimension> Expr<T, D> {
    /// Which elements are NaN.
    #[track_caller]
    pub fn is_nan(self) -> Expr<bool, D> {
        Expr::pointwise("is_nan", Pointwise::Ne, [self.value, self.value])
    }

    /// Which elements are neither NaN nor infinite.
    #[track_caller]
    pub fn is_finite(self) -> Expr<bool, D> {
        self.abs().lt(T::lit(f64::INFINITY))
    }

    /// Which elements are infinite, with either sign.
    #[track_caller]
    pub fn is_infinite(self) -> Expr<bool, D> {
        self.abs().eq(T::lit(f64::INFINITY))
    }

    /// Which elements have their sign bit set, as `-0.0` has.
    #[track_caller]
    pub fn is_sign_negative(self) -> Expr<bool, D> {
        self.formula(|x| ExprD::<T>::lit(1.0).copysign(x).lt(T::lit(0.0)))
    }

    /// The least number above each element. Infinity and NaN stay. Its derivative is 1.
    #[track_caller]
    pub fn next_up(self) -> Self {
        self.formula(|x| custom_jvp(x, next_up, |_, _, dx| dx))
    }

    /// The greatest number below each element: the mirror of [`next_up`](Self::next_up).
    #[track_caller]
    pub fn next_down(self) -> Self {
        -(-self).next_up()
    }
}

/// Adds a little over half of the gap to the next number, and lets rounding do the rest.
fn next_up<T: Float>(x: ExprD<T>) -> ExprD<T> {
    let (epsilon, least_normal, greatest) = match T::DTYPE {
        DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into(), f32::MAX.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE, f64::MAX),
    };
    // With one rounding, the step need not be a number of this type itself.
    let normal = x.abs().mul_add(T::lit(0.5 * epsilon * (1.0 + epsilon)), x);
    let subnormal = x + T::lit(least_normal * epsilon);
    let next = x.abs().lt(T::lit(2.0 * least_normal)).select(subnormal, normal);
    let signed = next.eq(T::lit(0.0)).select(T::lit(-0.0), next);
    x.eq(T::lit(f64::NEG_INFINITY)).select(T::lit(-greatest), signed)
}
