//! `recurse`, as a step of random programs.

use arraze::prelude::*;

use super::{
    generator::{Generator, Value},
    primitives::Typed,
};

/// Stirs each element in a tree of calls whose depth depends on it, and which reads the matching element of a partner.
pub fn stir<T: Typed + Integer>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let y = g.partner::<T>(&x.shape());
    let error = x.error.or(y.error).map(|_| x.error_or_zero() + y.error_or_zero());
    let result = stirred(x.array.cast(), y.array.broadcast(x.array.raw_dim()).cast()).cast::<T>();
    g.define(format!("{x} stirred with {y} by a recursion"), &[x.line, y.line], result, error);
    Some(())
}

fn stirred(x: ExprD<i32>, y: ExprD<i32>) -> ExprD<i32> {
    let stir = |(x, y): (Expr0<i32>, Expr0<i32>)| {
        recurse((x, x % 3), |(x, depth), again: &dyn Fn(_) -> Expr0<i32>| {
            cond(depth.le(0), || x + y, || again((x / 2, depth - 1)) * 3 - again((x ^ y, depth - 2)))
        })
    };
    vmap((x.flatten(), y.flatten()), stir).reshape(x.raw_dim())
}
