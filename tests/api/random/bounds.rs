//! Running error analysis: how far each element of a value may be from the interpreter's.
//!
//! Each step allows for its operands' errors and its own rounding, so the interval about the interpreter's value holds
//! the real number as well as every permitted rounding of it. That covers `fma`, other orders of summation, and
//! rewrites that are at least as accurate. Bounds are `f64` expressions, which only the interpreter computes.
//!
//! An infinite bound means that nothing is known: a comparison too close to call, a pole, or an overflow that a rewrite
//! may remove. An integer is exact or unknown.

use arraze::prelude::*;

use super::primitives::Typed;

pub type Bound = ExprD<f64>;

pub const UNKNOWN: f64 = f64::INFINITY;

/// The roundings that a sum may suffer, relative to the sum of its terms' magnitudes: those of a blocked pairwise one.
pub const SUM_ULPS: f64 = 16.0;

/// Beyond this a product of two `f32`s may overflow, in an order that a rewrite chose.
const HUGE: f64 = 1e18;

pub fn magnitude<T: Typed>(x: ExprD<T>) -> Bound {
    x.cast::<f64>().abs()
}

/// What so many roundings add to a value of this magnitude. An underflow may lose its sign too.
pub fn rounding<T: Typed>(ulps: f64, magnitude: Bound) -> Bound {
    ulps * T::EPSILON * magnitude.is_finite().select(magnitude, 0.0) + T::MIN_POSITIVE
}

/// The distance between two values: none between two NaNs, and NaN between a NaN and a number.
pub fn distance(a: Bound, b: Bound) -> Bound {
    (a.eq(b) | a.is_nan() & b.is_nan()).select(0.0, (a - b).abs())
}

/// `error`, or unknown where it is NaN or so large that a pole or a turning point may lie inside it.
pub fn settled<T: Typed>(result: ExprD<T>, error: Bound) -> Bound {
    if !T::IS_FLOAT {
        return error.eq(0.0).select(0.0, UNKNOWN);
    }
    let size = magnitude(result);
    let size = size.is_finite().select(size, 0.0);
    (error.le(0.05 * size.maximum(1.0)) & size.le(HUGE)).select(error, UNKNOWN)
}
