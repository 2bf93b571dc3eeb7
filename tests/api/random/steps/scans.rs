//! Scans, reductions by a function, and sorts.

use arraze::prelude::*;
use arraze_compiler::graph::DType;

use crate::random::{
    array::number,
    generator::{Generator, Value},
};

pub fn running(g: &mut Generator, x: Value) -> Option<Value> {
    let (axis, len) = g.axis_of(x)?;
    Some(match g.random.u8(..5) {
        0 if x.dtype.is_float() => step!(g, Float [x] (axis) => (1.0 + x.tanh() / len as T).cumprod(axis)),
        0 => step!(g, Integer [x] (axis) => (x | 1 as T).cumprod(axis)),
        1 | 2 => step!(g, Number [x] (axis) => x.cummax(axis), x.cummin(axis)),
        _ => step!(g, Number [x] (axis) => x.cumsum(axis)),
    })
}

/// `y = a * y + b`, which does not commute, in any form of a scan or as a reduction.
pub fn recurrence(g: &mut Generator, b: Value) -> Option<Value> {
    fn compose<T: Number>((a, b): (Expr0<T>, Expr0<T>), (c, d): (Expr0<T>, Expr0<T>)) -> (Expr0<T>, Expr0<T>) {
        (a * c, b * c + d)
    }
    fn identity<T: Number>() -> (T, T) {
        (number(1.0), number(0.0))
    }
    fn scan(axis: Axis, [is_exclusive, is_reversed, is_segmented]: [bool; 3], starts: ExprD<bool>) -> Scan {
        let scan = Scan::along(axis);
        let scan = if is_exclusive { scan.exclusive() } else { scan };
        let scan = if is_reversed { scan.reverse() } else { scan };
        if is_segmented { scan.segmented(starts.flatten()) } else { scan }
    }
    let ((axis, len), forms) = (g.axis_of(b)?, [(); 3].map(|()| g.one_in(2)));
    let (a, starts) = (g.like(b.dtype, b.shape()), g.like(DType::Bool, &[len]));
    // Floats that are not finite would make the result depend on the grouping.
    let (a, b) = (g.tamed(a), g.tamed(b));
    let a = if a.dtype.is_float() { step!(g, Float [a] () => a.sin()) } else { step!(g, Integer [a] () => a | 1 as T) };
    Some(match g.random.u8(..4) {
        0 => step!(g, Number [a, b] (axis) => (a, b).reduce(axis, identity::<T>(), compose).1),
        _ => step!(g, Number [a, b, starts: bool] (axis, forms) =>
            (a, b).scan_with(scan(axis, forms, starts), identity::<T>(), compose).1),
    })
}

pub fn sort(g: &mut Generator, x: Value) -> Option<Value> {
    let (axis, len) = g.axis_of(x)?;
    let k = g.random.usize(..=len);
    if axis == Axis(0) && g.one_in(3) {
        let keys = g.like(DType::I16, &[len]);
        return Some(step!(g, Any [x, keys: i16] () => x.sort_by_key(keys.flatten())));
    }
    Some(step!(g, Any [x] (axis) => x.sort(axis), x.argsort(axis), x.top_k(axis, k).0, x.top_k(axis, k).1))
}
