//! Reading past the edges of an array.

use ndarray::{Dim, Dimension};

use super::{padded, shape::within_limits, slice::Part};
use crate::{
    graph::{Id, Op, PadMode, Range, Scalar, Shape, View},
    trace::{Element, Expr, Input, Mistake, Tracer},
};

/// What lies outside an array `a b c`, to any distance.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Boundary<T> {
    /// `v v | a b c | v v`
    Constant(T),
    /// `a a | a b c | c c`
    Edge,
    /// `c b | a b c | b a`
    Reflect,
    /// `b c | a b c | a b`
    Wrap,
}

/// A [`Boundary`] in the graph's terms.
#[derive(Clone, Copy)]
pub(super) enum Outside {
    Number(Scalar),
    Elements(PadMode),
}

impl Outside {
    pub fn new<T: Element>(boundary: Boundary<T>) -> Outside {
        match boundary {
            Boundary::Constant(value) => Outside::Number(Scalar::new(value)),
            Boundary::Edge => Outside::Elements(PadMode::Edge),
            Boundary::Reflect => Outside::Elements(PadMode::Reflect),
            Boundary::Wrap => Outside::Elements(PadMode::Wrap),
        }
    }

    /// An offset that reads the same elements of an axis, and is small enough to pad by. The axis is not empty.
    fn equivalent(self, offset: isize, extent: usize) -> isize {
        let extent = extent as isize;
        match self {
            Outside::Number(_) | Outside::Elements(PadMode::Edge) => offset.clamp(-extent, extent),
            Outside::Elements(PadMode::Reflect) => offset % (2 * extent - 2).max(1),
            Outside::Elements(PadMode::Wrap) => offset % extent,
        }
    }
}

impl<T: Element, const N: usize> Expr<T, Dim<[usize; N]>>
where
    Dim<[usize; N]>: Dimension,
{
    /// Grows each axis by `[before, after]` elements.
    #[track_caller]
    pub fn pad(self, widths: [[usize; 2]; N], boundary: Boundary<T>) -> Self {
        Expr::record("pad", |t| {
            let x = t.input(self.value);
            pad(t, &x, &widths, Outside::new(boundary))
        })
    }

    /// The array whose element `i` is this one's `i + offset`: for stencils.
    #[track_caller]
    pub fn at_offset(self, offset: [isize; N], boundary: Boundary<T>) -> Self {
        Expr::record("at_offset", |t| {
            let x = t.input(self.value);
            shift(t, &x, &offset, Outside::new(boundary))
        })
    }
}

fn pad(t: &mut Tracer, x: &Input, widths: &[[usize; 2]], outside: Outside) -> Result<Id, Mistake> {
    let mut x = x.clone();
    let mut widths = widths.to_vec();
    for (axis, width) in widths.iter_mut().enumerate().filter(|(_, width)| **width != [0, 0]) {
        if x.length(axis).actual.is_some() {
            let [before, after] = std::mem::take(width);
            let grown =
                padded::shifted(t, &x, axis, (before as isize).wrapping_neg(), before.saturating_add(after), outside)?;
            x = t.instead_of(&x, grown);
        }
    }
    pad_fixed_axes(t, &x, &widths, outside)
}

fn pad_fixed_axes(t: &mut Tracer, x: &Input, widths: &[[usize; 2]], outside: Outside) -> Result<Id, Mistake> {
    let axes = || x.shape.iter().copied().zip(widths.iter().copied());
    let shape: Shape = axes().map(|(len, [before, after])| len.saturating_add(before).saturating_add(after)).collect();
    within_limits(t, &shape)?;
    match outside {
        Outside::Number(value) => {
            let mut builder = t.builder();
            let frame = builder.full(&shape, value);
            Ok(Part::new(axes().map(|(len, [before, _])| Range::new(before, len))).replace(&mut builder, frame, x.id))
        }
        Outside::Elements(mode) => axes().enumerate().try_fold(x.id, |grown, (axis, (len, [before, after]))| {
            if shape[axis] == len {
                return Ok(grown);
            }
            if len == 0 {
                let mistake = t.mistake("`pad` has no element to repeat", format!("axis {axis} of {x} is empty"), &[x]);
                return Err(mistake.with_hint("only `Boundary::Constant` can grow an empty axis").with_shape(&shape));
            }
            t.add(Op::View(View::Pad { axis, before, after, mode }), &[grown])
        }),
    }
}

/// Pads on the side that the offset points to, and cuts as much from the other.
pub(super) fn shift(t: &mut Tracer, x: &Input, offsets: &[isize], outside: Outside) -> Result<Id, Mistake> {
    if x.shape.contains(&0) {
        return Ok(x.id);
    }
    let (mut x, mut offsets) = (x.clone(), offsets.to_vec());
    for (axis, offset) in offsets.iter_mut().enumerate().filter(|(_, offset)| **offset != 0) {
        if x.length(axis).actual.is_some() {
            let moved = padded::shifted(t, &x, axis, std::mem::take(offset), 0, outside)?;
            x = t.instead_of(&x, moved);
        }
    }
    let offsets = offsets.iter().zip(&x.shape).map(|(&offset, &len)| outside.equivalent(offset, len));
    let widths: Vec<_> = offsets.map(|offset| [offset.min(0), offset.max(0)].map(isize::unsigned_abs)).collect();
    let padded = pad_fixed_axes(t, &x, &widths, outside)?;
    let window = Part::new(widths.iter().zip(&x.shape).map(|(&[_, after], &len)| Range::new(after, len)));
    Ok(window.read(&mut t.builder(), padded))
}
