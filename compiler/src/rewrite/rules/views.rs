//! The algebra of views: those that do nothing go, and neighbours compose.
//!
//! What is left has a broadcast outermost, then a permutation, then a slice. A new axis of length 1 is a broadcast
//! too, so that it moves outward with the others.

use egg::Id;

use super::Rule;
use crate::{
    graph::{Axes, Op, Range, Ranges, Shape, View},
    rewrite::{egraph::Term, saturate::Rewriter},
};

/// The most parts of a concatenation that are searched for a slice: each of many parts may have one.
const MAX_PARTS: usize = 64;

pub fn rules() -> Vec<Rule> {
    functions! {
        Exact "drop-view" => drop_view;
        Exact "compose-views" => compose_views;
        Exact "broadcast-outward" => view_of_broadcast;
        Exact "unit-axes" => unit_axes;
        Exact "slice-part" => slice_part;
    }
}

/// The array that `class` repeats, and where that one's axes are in it.
pub fn as_broadcast(rewriter: &Rewriter, class: Id) -> Option<(Id, Axes)> {
    rewriter.find(class, |op, operands| match op {
        Op::View(View::Broadcast { axes, .. }) => Some((operands[0], axes.clone())),
        _ => None,
    })
}

/// The array that `class` permutes, and how.
pub fn as_permute(rewriter: &Rewriter, class: Id) -> Option<(Id, Axes)> {
    rewriter.find(class, |op, operands| match op {
        Op::View(View::Permute(axes)) => Some((operands[0], axes.clone())),
        _ => None,
    })
}

/// Where in `list` those of `items` are that it has.
pub fn positions<T: PartialEq>(items: &[T], list: &[T]) -> Axes {
    items.iter().filter_map(|item| list.iter().position(|other| other == item)).collect()
}

/// The axes below `rank` that are not among `axes`.
pub fn other_axes(axes: &[usize], rank: usize) -> Axes {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

/// `axes` in ascending order.
pub fn sorted(mut axes: Axes) -> Axes {
    axes.sort_unstable();
    axes
}

/// The items at these positions.
pub fn pick<T: Copy, C: FromIterator<T>>(items: &[T], positions: &[usize]) -> C {
    positions.iter().map(|&position| items[position]).collect()
}

fn long_axes(shape: &[usize]) -> Axes {
    (0..shape.len()).filter(|&axis| shape[axis] != 1).collect()
}

/// The extents other than 1.
fn squeezed(shape: &[usize]) -> Shape {
    pick(shape, &long_axes(shape))
}

fn is_whole(ranges: &[Range], shape: &[usize]) -> bool {
    ranges.iter().zip(shape).all(|(range, &extent)| range.len == extent && (range.step == 1 || extent <= 1))
}

fn drop_view(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let shape = || &rewriter.facts(term.operands[0]).ty.shape;
    let is_last_operand = match &*term.op {
        Op::View(View::Broadcast { shape: to, .. } | View::Reshape(to)) => to == shape(),
        Op::View(View::Permute(axes)) => axes.is_sorted(),
        Op::View(View::Slice(ranges)) | Op::Update(ranges) => is_whole(ranges, shape()),
        Op::View(View::Pad { before, after, .. }) => (*before, *after) == (0, 0),
        Op::Concatenate(_) => term.operands.len() == 1,
        _ => false,
    };
    term.operands.last().copied().filter(|_| is_last_operand)
}

fn compose_views(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let Op::View(outer) = &*term.op else { return None };
    let (inner, x) = rewriter.as_view(term.operands[0])?;
    Some(match (outer, inner) {
        (View::Reshape(shape), View::Reshape(_)) => rewriter.reshape(x, shape),
        (View::Permute(outer), View::Permute(inner)) => rewriter.permute(x, &pick::<_, Axes>(&inner, outer)),
        (View::Broadcast { shape, axes: outer }, View::Broadcast { axes: inner, .. }) => {
            rewriter.broadcast(x, shape, &pick::<_, Axes>(outer, &inner))
        }
        (View::Slice(outer), View::Slice(inner)) => {
            rewriter.view(View::Slice(outer.iter().zip(inner).map(|(&outer, inner)| within(outer, inner)).collect()), x)
        }
        (View::Slice(ranges), View::Permute(axes)) => {
            let inverse = positions(&sorted(axes.clone()), &axes);
            let part = rewriter.view(View::Slice(pick(ranges, &inverse)), x);
            rewriter.permute(part, &axes)
        }
        _ => return None,
    })
}

/// The positions that `outer` names among those of `inner`.
fn within(outer: Range, inner: Range) -> Range {
    let start = || inner.start.wrapping_add_signed(outer.start as isize * inner.step);
    // The step of a range with one position, and the start of one with none, may be anything.
    match outer.len {
        0 => Range::new(0, 0),
        1 => Range::new(start(), 1),
        len => Range { start: start(), len, step: outer.step * inner.step },
    }
}

/// A view of a broadcast is a broadcast of a view of the small array.
fn view_of_broadcast(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let Op::View(view) = &*term.op else { return None };
    let (x, axes) = as_broadcast(rewriter, term.operands[0])?;
    let (from, to) = (rewriter.shape(term.operands[0]), rewriter.type_of(term).shape);
    let (small, axes) = match view {
        _ if axes.is_empty() => (x, axes),
        View::Slice(ranges) => (rewriter.view(View::Slice(pick(ranges, &axes)), x), axes),
        View::Permute(order) => (rewriter.permute(x, &positions(order, &axes)), sorted(positions(&axes, order))),
        View::Pad { axis, .. } if !axes.contains(axis) => (x, axes),
        View::Reshape(_) if squeezed(&from) == squeezed(&to) => {
            let small = rewriter.reshape(x, &squeezed(&rewriter.shape(x)));
            (small, pick(&long_axes(&to), &positions(&axes, &long_axes(&from))))
        }
        _ => return None,
    };
    Some(rewriter.broadcast(small, &to, &axes))
}

/// A reshape that only adds axes of length 1 is a broadcast.
fn unit_axes(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let Op::View(View::Reshape(to)) = &*term.op else { return None };
    let (x, from) = (term.operands[0], rewriter.shape(term.operands[0]));
    let mut places = 0..to.len();
    let axes: Axes = from.iter().map(|&extent| places.find(|&axis| to[axis] == extent)).collect::<Option<_>>()?;
    (squeezed(&from) == squeezed(to)).then(|| rewriter.broadcast(x, to, &axes))
}

/// A slice of what was just written, or inside one part of a concatenation, reads that part.
fn slice_part(rewriter: &mut Rewriter, term: &Term) -> Option<Id> {
    let Op::View(View::Slice(ranges)) = &*term.op else { return None };
    let (part, ranges) = rewriter.find(term.operands[0], |op, parts| match *op {
        Op::Update(ref written) if written == ranges => {
            Some((parts[1], ranges.iter().map(|range| Range::new(0, range.len)).collect()))
        }
        Op::Concatenate(axis) if parts.len() <= MAX_PARTS => {
            let mut ranges: Ranges = ranges.clone();
            for &part in parts {
                let extent = rewriter.facts(part).ty.shape[axis];
                if ranges[axis].fits(extent) {
                    return Some((part, ranges));
                }
                ranges[axis].start = ranges[axis].start.checked_sub(extent)?;
            }
            None
        }
        _ => None,
    })?;
    Some(rewriter.view(View::Slice(ranges), part))
}
