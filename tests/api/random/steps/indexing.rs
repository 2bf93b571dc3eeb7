//! Gathers and scatters. No position is out of range, except in a guarded read.

use arraze::prelude::*;

use crate::random::{
    array::number,
    generator::{Generator, MAX_RANK, Value},
    operands::volume,
};

pub fn gather(g: &mut Generator, x: Value) -> Option<Value> {
    let ((axis, len), mut shape) = (g.filled_axis_of(x)?, x.shape().to_vec());
    shape[axis.0] = g.other_extent(x, axis);
    if g.one_in(3) {
        let i = g.positions(&shape, len);
        return Some(step!(g, Any [x, i: i32] (axis) => x.take_along_axis(axis, i)));
    }
    let i = g.positions(&[shape[axis.0]], len);
    Some(step!(g, Any [x, i: i32] (axis) =>
        x.take(axis, i.flatten()),
        x.take(axis, i.flatten().cast::<u64>()),
        x.take_or(axis, (2 * i.flatten() - 1).cast::<i8>(), number::<T>(5.0)),
    ))
}

/// Reads or writes single elements of a matrix.
pub fn elements(g: &mut Generator, x: Value) -> Option<Value> {
    let &[rows @ (1..), columns @ (1..)] = x.shape() else { return None };
    let shape = g.shape();
    let (i, j, y) = (g.positions(&shape, rows), g.positions(&shape, columns), g.partner(x.dtype, &shape));
    Some(step!(g, Any [x, y, i: i32, j: i32] () =>
        x.into_dimensionality::<Ix2>().at([i, j]),
        x.into_dimensionality::<Ix2>().at_or([i - 1, j + 1], number::<T>(5.0)),
        x.into_dimensionality::<Ix2>().with_at([i, j], y),
    ))
}

/// Reads or writes at a computed offset.
pub fn subarray(g: &mut Generator, x: Value) -> Option<Value> {
    let ((axis, len), mut shape) = (g.filled_axis_of(x)?, x.shape().to_vec());
    shape.remove(axis.0);
    let taken = g.random.usize(1..=len);
    let (i, y) = (g.positions(&[], len - taken + 1), g.partner(x.dtype, &shape));
    Some(step!(g, Any [x, y, i: i32] (axis) =>
        x.index_axis(axis, i.into_dimensionality::<Ix0>()),
        x.with_index_axis(axis, i.into_dimensionality::<Ix0>(), y),
        x.narrow(axis, i.into_dimensionality::<Ix0>(), taken),
    ))
}

/// An array to scatter `rows` into, its length, and a position in it for each.
fn destination(g: &mut Generator, rows: Value) -> Option<(Value, usize, Value)> {
    let mut shape = rows.shape().to_vec();
    let len = *shape.first()?;
    shape[0] = g.extent_beside(volume(&shape[1..])).max(1);
    Some((g.like(rows.dtype, &shape), shape[0], g.positions(&[len], shape[0])))
}

pub fn overwrite(g: &mut Generator, rows: Value) -> Option<Value> {
    let (base, _, i) = destination(g, rows)?;
    Some(step!(g, Any [base, rows, i: i32] () => base.scatter(i.flatten(), rows)))
}

pub fn accumulate(g: &mut Generator, rows: Value) -> Option<Value> {
    let (base, bins, i) = destination(g, rows)?;
    let (i, len) = (step!(g, Integer [i] () => i.flatten(), i.flatten().sort(Axis(0))), rows.shape()[0].max(1));
    let segments =
        step!(g, Integer [i] (bins) => (arange(i.extent(Axis(0))).cast::<i64>() * bins as i64 / len as i64) / 2 * 2);
    Some(match g.random.u8(..6) {
        0 => step!(g, Number [rows, segments: i64] () => rows.segment_sum(segments.flatten(), bins);
            ExprD::zeros(&[&[bins], &rows.raw_dim().slice()[1..]].concat()[..]).scatter_add(segments.flatten(), rows)),
        1 if !g.is_tame() => step!(g, Number [rows, segments: i64] () =>
            rows.reduce_segments(segments.flatten(), bins, T::MIN, |a, b| a.maximum(b))),
        2 => step!(g, Number [base, rows, i: i32] () =>
            base.scatter_with(i.flatten(), rows, |a, b| a.maximum(b)),
            base.scatter_with(i.flatten(), rows, |a, b| a.minimum(b))),
        3 if rows.dtype.is_integer() => step!(g, Integer [base, rows, i: i32] () =>
            base.scatter_with(i.flatten(), rows, |a, b| a ^ b)),
        _ => step!(g, Number [base, rows, i: i32] () => base.scatter_add(i.flatten(), rows)),
    })
}

pub fn count(g: &mut Generator, x: Value) -> Option<Value> {
    let bins = g.extent_beside(1).clamp(1, 127);
    if x.rank() < MAX_RANK && x.len() * bins <= 2 * g.rules.max_elements {
        return Some(step!(g, Integer [x] () => x.rem_euclid(bins as T).one_hot::<f32>(bins)));
    }
    Some(step!(g, Integer [x] () => x.rem_euclid(bins as T).bincount(bins)))
}

pub fn histogram(g: &mut Generator, x: Value) -> Option<Value> {
    let bins = g.extent_beside(1).max(1);
    Some(step!(g, Float [x] () => x.histogram(bins, -1.7, 1.9)))
}

pub fn search(g: &mut Generator, x: Value) -> Option<Value> {
    let len = g.extent_beside(1);
    let table = g.like(x.dtype, &[len]);
    Some(step!(g, Number [x, table] () => table.flatten().sort(Axis(0)).searchsorted(x)))
}
