//! Scans and sorts in random programs.

use arraze::prelude::*;

use super::{
    bounds::{SUM_ULPS, magnitude, rounding, settled},
    generator::{Generator, Value},
    primitives::Typed,
};

pub fn running_sum<T: Typed + Number>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let axis = g.axis_of(x)?;
    let sums = x.array.cumsum(axis);
    let error = (T::IS_FLOAT || x.error.is_some()).then(|| {
        let own = if T::IS_FLOAT {
            rounding::<T>(SUM_ULPS, magnitude(x.array).cumsum(axis))
        } else {
            zeros_like(x.error_or_zero())
        };
        settled(sums, x.error_or_zero().cumsum(axis) + own)
    });
    g.define(format!("{x}.cumsum({axis:?})"), &[x.line], sums, error);
    Some(())
}

/// A recurrence that is exact in wrapping integers and does not commute, in any of the forms of a scan.
pub fn recurrence<T: Typed + Integer>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let axis = g.axis_of(x).filter(|_| x.error.is_none())?;
    let forms @ [is_exclusive, is_reversed, is_segmented] = [(); 3].map(|()| g.one_in(2));
    let scan = Scan::along(axis);
    let scan = if is_exclusive { scan.exclusive() } else { scan };
    let scan = if is_reversed { scan.reverse() } else { scan };
    let scan = if is_segmented { scan.segmented((arange(x.array.len_of(axis)) % 11).eq(4)) } else { scan };
    let (maps, identity) = ((x.array | T::simple(1.0), x.array), (T::simple(1.0), T::simple(0.0)));
    let (_, result) = maps.scan_with(scan, identity, |(a, b), (c, d)| (a * c, b * c + d));
    g.define(
        format!("a recurrence on {x} along {axis:?}, exclusive, reversed, segmented: {forms:?}"),
        &[x.line],
        result,
        None,
    );
    Some(())
}

/// Elements that are off may change places, so only exact values are sorted.
pub fn sort<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let axis = g.axis_of(x).filter(|_| x.error.is_none())?;
    if g.one_in(2) {
        g.define(format!("{x}.sort({axis:?})"), &[x.line], x.array.sort(axis), None);
    } else {
        g.define(format!("{x}.argsort({axis:?})"), &[x.line], x.array.argsort(axis), None);
    }
    Some(())
}
