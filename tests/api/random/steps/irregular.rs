//! Computed lengths.
//!
//! The generator knows the inputs that decide a length, so the plain spelling has no computed one. Every later step on
//! such an array thus compares the padded form of an operation with the ordinary one.

use arraze::prelude::*;
use arraze_compiler::graph::HostArray;

use crate::random::generator::{Generator, Value};

fn known<T: Element, D: Dimension>(g: &mut Generator, array: Array<T, D>) -> Value {
    g.known(HostArray::new(array.into_dyn()))
}

fn irregular(g: &mut Generator, x: Value) -> Option<Value> {
    g.mark_irregular();
    Some(x)
}

pub fn filter(g: &mut Generator, x: Value) -> Option<Value> {
    let (len, share) = (*x.shape().first()?, g.choose(&[0.0, 0.2, 0.5, 0.5, 0.8, 0.8, 0.9, 1.0]));
    let keeps = Array1::from_shape_simple_fn(len, || g.random.f64() < share);
    let kept = Array1::from_iter((0..len as i32).filter(|&row| keeps[row as usize]));
    let keep = known(g, keeps);
    let y = match g.random.u8(..6) {
        0 => step!(g, Mask [keep] () => keep.nonzero(); constant(&kept)),
        1 => step!(g, Any [x, keep: bool] () => x.partition(!keep.flatten()).1; x.take(Axis(0), constant(&kept))),
        _ => step!(g, Any [x, keep: bool] () => x.filter(keep.flatten()); x.take(Axis(0), constant(&kept))),
    };
    irregular(g, y)
}

pub fn repeat(g: &mut Generator, x: Value) -> Option<Value> {
    let len = *x.shape().first().filter(|_| x.len() <= g.rules.max_elements)?;
    let counts = Array1::from_shape_simple_fn(len, || g.choose(&[0_u8, 0, 1, 1, 2, 3]));
    let rows = Array1::from_iter((0..len).flat_map(|row| vec![row as i32; counts[row].into()]));
    let numbers = Array1::from_iter(counts.iter().flat_map(|&count| 0..count));
    let counts = known(g, counts);
    let y = match g.one_in(4) {
        true => step!(g, Any [x, counts: u8] () => expand(x, counts.flatten(), |_, k| k); constant(&numbers)),
        false => {
            step!(g, Any [x, counts: u8] () => expand(x, counts.flatten(), |row, _| row); x.take(Axis(0), constant(&rows)))
        }
    };
    irregular(g, y)
}

/// The start of any axis, with a length that is an input.
pub fn prefix(g: &mut Generator, x: Value) -> Option<Value> {
    let (axis, len) = g.axis_of(x).filter(|&(_, len)| 64 * x.len() <= 16 * len * g.rules.max_elements)?;
    let taken = g.random.usize(len / 2..=len);
    let count = known(g, arr0(taken as i32));
    let y = step!(g, Any [x, count: i32] (axis) =>
        x.narrow(axis, 0, count.into_dimensionality::<Ix0>()); x.narrow(axis, 0, taken));
    irregular(g, y)
}

/// Lengths that even the generator does not know, brought back to one that it does.
pub fn distinct(g: &mut Generator, x: Value) -> Option<Value> {
    let len = x.len();
    Some(step!(g, Number [x] () =>
        x.flatten().unique().at_or(arange(len), 5 as T),
        x.flatten().filter(x.flatten().gt(1 as T)).cumsum(Axis(0)).at_or(arange(len), 5 as T),
    ))
}
