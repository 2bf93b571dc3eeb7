//! Gathers and scatters as steps of random programs.

use arraze::prelude::*;

use super::{
    bounds::{SUM_ULPS, magnitude, rounding, settled},
    generator::{Generator, Value, volume},
    primitives::Typed,
};

/// Exact positions below `end` in an array of this shape, computed from a value of the program or a new input.
fn positions(g: &mut Generator, shape: &[usize], end: usize) -> Value<i32> {
    let seeds = Some(g.partner::<i32>(shape)).filter(|seeds| seeds.error.is_none()).unwrap_or_else(|| g.input(shape));
    let array = (seeds.array * 7919).rem_euclid(end as i32).broadcast(shape);
    g.define(format!("{seeds} as positions below {end}"), &[seeds.line], array, None)
}

pub fn gather<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let axis = g.axis_of(x).filter(|&axis| x.array.len_of(axis) > 0)?;
    let (mut shape, len, each_lane) = (x.shape(), x.array.len_of(axis), g.one_in(3));
    shape[axis.0] = g.extent_beside(volume(&shape) / len);
    let i = positions(g, if each_lane { &shape } else { &shape[axis.0..=axis.0] }, len);
    fn read<T: Element>(x: ExprD<T>, axis: Axis, i: ExprD<i32>, each_lane: bool) -> ExprD<T> {
        if each_lane { x.take_along_axis(axis, i) } else { x.take(axis, i.flatten()) }
    }
    let text = format!("{x}.{}({axis:?}, {i})", if each_lane { "take_along_axis" } else { "take" });
    let error = x.error.map(|error| read(error, axis, i.array, each_lane));
    g.define(text, &[x.line, i.line], read(x.array, axis, i.array, each_lane), error);
    Some(())
}

/// An array to scatter `rows` into, and a position in it for each.
fn destination<T: Typed>(g: &mut Generator, rows: Value<T>) -> Option<(Value<T>, Value<i32>)> {
    let mut shape = rows.shape();
    let len = *shape.first()?;
    shape[0] = g.extent_beside(volume(&shape[1..])).max(1);
    let base = g.partner::<T>(&shape);
    let base = g.define(format!("{base}.broadcast(..)"), &[base.line], base.array.broadcast(&shape[..]), base.error);
    Some((base, positions(g, &[len], shape[0])))
}

pub fn overwrite<T: Typed>(g: &mut Generator, rows: Value<T>) -> Option<()> {
    let (base, i) = destination(g, rows)?;
    let indices = i.array.flatten();
    let error = base.error.or(rows.error).map(|_| base.error_or_zero().scatter(indices, rows.error_or_zero()));
    let text = format!("{base}.scatter({i}, {rows})");
    g.define(text, &[base.line, i.line, rows.line], base.array.scatter(indices, rows.array), error);
    Some(())
}

pub fn accumulate<T: Typed + Number>(g: &mut Generator, rows: Value<T>) -> Option<()> {
    let ((base, i), is_sorted) = (destination(g, rows)?, g.one_in(3));
    fn add<T: Number>(base: ExprD<T>, indices: Expr1<i32>, rows: ExprD<T>, is_sorted: bool) -> ExprD<T> {
        let (len, bins) = (indices.len(), base.len_of(Axis(0)));
        let ascending = (arange(len).cast::<i64>() * bins as i64 / len as i64) / 2 * 2;
        if is_sorted { base + rows.segment_sum(ascending, bins) } else { base.scatter_add(indices, rows) }
    }
    let result = add(base.array, i.array.flatten(), rows.array, is_sorted);
    let own = |x: Value<T>| x.error_or_zero() + rounding::<T>(SUM_ULPS, magnitude(x.array));
    let error = (T::IS_FLOAT || base.error.or(rows.error).is_some())
        .then(|| settled(result, add(own(base), i.array.flatten(), own(rows), is_sorted)));
    let text =
        if is_sorted { format!("{base} + {rows}.segment_sum(..)") } else { format!("{base}.scatter_add({i}, {rows})") };
    g.define(text, &[base.line, i.line, rows.line], result, error);
    Some(())
}
