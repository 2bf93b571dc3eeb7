//! Work on single elements.

use arraze::prelude::*;
use arraze_compiler::graph::DType;

use crate::random::generator::{Generator, Value};

/// `x` and a partner, in either order.
fn pair(g: &mut Generator, x: Value) -> [Value; 2] {
    let y = g.partner(x.dtype, x.shape());
    if g.one_in(2) { [x, y] } else { [y, x] }
}

pub fn cast(g: &mut Generator, x: Value) -> Option<Value> {
    let dtype = g.dtype();
    (dtype != x.dtype).then(|| g.convert(x, dtype))
}

pub fn compare(g: &mut Generator, x: Value) -> Option<Value> {
    if x.dtype.is_float() && g.one_in(5) {
        return Some(step!(g, Float [x] () => x.is_nan(), x.is_finite()));
    }
    let [x, y] = pair(g, x);
    Some(step!(g, Any [x, y] () => x.lt(y), x.le(y), x.gt(y), x.ge(y), x.eq(y), x.ne(y)))
}

pub fn select(g: &mut Generator, x: Value) -> Option<Value> {
    let mask = if g.one_in(2) { compare(g, x)? } else { g.partner(DType::Bool, x.shape()) };
    let [x, y] = pair(g, x);
    Some(step!(g, Any [x, y, mask: bool] () => mask.select(x, y)))
}

/// Joins two values of one type that broadcast together.
pub fn combine(g: &mut Generator, x: Value, y: Value) -> Value {
    match g.random.u8(..5) {
        _ if x.dtype == DType::Bool => step!(g, Mask [x, y] () => x ^ y, x | y),
        0 => step!(g, Number [x, y] () => x.maximum(y), x.minimum(y)),
        _ => step!(g, Number [x, y] () => x + y, x - y, x * y),
    }
}

pub fn arithmetic(g: &mut Generator, x: Value) -> Option<Value> {
    let [x, y] = pair(g, x);
    Some(match g.random.u8(..12) {
        0 if !g.is_tame() => step!(g, Number [x, y] () => x / y),
        1 if !g.is_tame() => {
            step!(g, Number [x, y] () => x / y, x % y, x.div_euclid(y), x.rem_euclid(y), x.div_floor(y), x.rem_floor(y))
        }
        _ => combine(g, x, y),
    })
}

pub fn unary(g: &mut Generator, x: Value) -> Option<Value> {
    Some(step!(g, Number [x] () => -x, x.abs(), x.signum(), x.clamp(0 as T, 2 as T), x * x, stop_gradient(x)))
}

pub fn bits(g: &mut Generator, x: Value) -> Option<Value> {
    let [x, y] = pair(g, x);
    Some(step!(g, Bits [x, y] () => x & y, x | y, x ^ y, !x))
}

pub fn shift(g: &mut Generator, x: Value) -> Option<Value> {
    let [x, y] = pair(g, x);
    Some(step!(g, Integer [x, y] () => x << y, x >> y))
}

pub fn function(g: &mut Generator, x: Value) -> Option<Value> {
    if g.is_tame() || g.one_in(3) {
        return Some(step!(g, Float [x] () =>
            x.sin(), x.cos(), x.atan(), x.tanh(), x.asinh(), x.erf(), x.sigmoid(), x.powi(2), x.powi(3), x.floor(),
            (-x * x).exp(), (1.0 + x * x).sqrt(), (1.0 + x * x).ln(), x.sin().exp_m1(), (0.9 * x.cos()).asin(),
        ));
    }
    Some(step!(g, Float [x] () =>
        x.ceil(), x.trunc(), x.round(), x.round_ties_even(), x.recip(), x.powi(-2), x.sqrt(), x.abs().sqrt(), x.cbrt(),
        x.exp(), x.exp2(), x.exp_m1(), x.ln(), x.abs().ln(), x.abs().ln_1p(), x.abs().log2(), x.abs().log10(), x.tan(),
        x.sin().asin(), x.cos().acos(), x.sinh(), x.cosh(), x.cosh().acosh(), x.tanh().atanh(), x.erfc(),
    ))
}

/// Functions of two values, and the spellings that rewrite rules look for.
pub fn formula(g: &mut Generator, x: Value) -> Option<Value> {
    let y = g.partner(x.dtype, x.shape());
    if g.is_tame() || g.one_in(2) {
        return Some(step!(g, Float [x, y] () =>
            x.mul_add(y, x), x / (1.0 + y * y), x.hypot(1.0 + y * y), x.atan2(1.0 + y * y), (1.0 + x * x).powf(y.sin()),
            (1.0 + x.exp()).ln(), 1.0 / (1.0 + (-x).exp()), x.sigmoid().ln(), (1.0 - x.sigmoid()).ln(), x.exp() - 1.0,
            (x.exp() + y.exp()).ln(), x.exp() / (x.exp() + y.exp()), (x.exp() - (-x).exp()) / (x.exp() + (-x).exp()),
            y / (1.0 + x * x).sqrt(), x.exp() * y.exp(), (1.0 + x.abs()).ln(), x.ln_add_exp(y),
        ));
    }
    Some(step!(g, Float [x, y] () =>
        x.hypot(y), x.atan2(y), x.powf(y), x.abs().powf(y), x.copysign(y), (x * x + y * y).sqrt(), 1.0 / x.sqrt(),
        x.ln().exp(), x.exp().ln(), (1.0 + x).ln(), (1.0 - x).ln(), 1.0 - x.exp(), 1.0 - x.cos(), (x / y).ln(),
        x.sqrt() * x.sqrt(), (x * x).sqrt(), x.gt(0.0).select(x * x.ln(), y),
    ))
}
