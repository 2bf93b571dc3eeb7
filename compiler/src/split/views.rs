//! Recipes for the nodes that only move elements. They are where a part grows a halo, or lies somewhere else.

use std::ops::Range as Span;

use super::recipe::{Recipe, concatenate, overlap};
use crate::{
    graph::{Graph, Node, Op, PadMode, Range, Ranges, View},
    staged::Part,
};

/// A slice that keeps at most one in so many positions of an axis is *thin* along it.
pub const THIN: usize = 8;

/// The way to a part of a view that is not empty, unless it is from all of the operand.
pub fn recipe<'g>(graph: &'g Graph, node: &'g Node, view: &'g View, part: &Part) -> Option<Recipe<'g>> {
    let (x, shape) = (node.operands[0], part.of(&node.ty).shape);
    let from = &graph[x].ty.shape;
    match (view, part.clone()) {
        (View::Slice(ranges), _) => Some(sliced(node, from, ranges, part)),
        (_, Part::Whole) => None,
        (View::Broadcast { axes, .. }, Part::Rows(axis, rows)) => {
            let need = axes.iter().position(|&own| own == axis).map_or(Part::Whole, |own| Part::Rows(own, rows));
            Some(Recipe::new(vec![(x, need)], move |b, x| b.broadcast(x[0], &shape, axes)))
        }
        (View::Permute(axes), Part::Rows(axis, rows)) => Some(Recipe::on_rows(node, &rows, |_| Some(axes[axis]))),
        (View::Reshape(to), Part::Rows(axis, rows)) => {
            let own = matching_axis(to, axis, from)?;
            let (row, own_row) = (to[axis + 1..].iter().product::<usize>(), from[own + 1..].iter().product::<usize>());
            let own_rows = rows.start * row / own_row..(rows.end * row).div_ceil(own_row);
            let (outer, held) = (to[..axis].iter().product(), own_rows.len() * own_row);
            let wanted = Part::Rows(1, rows.start * row..rows.end * row);
            let start = own_rows.start * own_row;
            Some(Recipe::new(vec![(x, Part::Rows(own, own_rows))], move |b, x| {
                let flat = b.reshape(x[0], &[outer, held]);
                let flat = wanted.of_node(b, flat, &Part::Rows(1, start..start + held));
                b.reshape(flat, &shape)
            }))
        }
        (&View::Pad { axis: padded, before, mode, .. }, Part::Rows(axis, rows)) if padded == axis => {
            let inside = rows.start as isize - before as isize..rows.end as isize - before as isize;
            self::padded(node, axis, mode, inside, from[axis] as isize)
        }
        (View::Pad { .. }, Part::Rows(axis, rows)) => Some(Recipe::on_rows(node, &rows, |_| Some(axis))),
    }
}

/// The axis of the shape `other` that starts where `axis` of `shape` does, when they hold the same elements.
pub fn matching_axis(shape: &[usize], axis: usize, other: &[usize]) -> Option<usize> {
    let outer: usize = shape[..axis].iter().product();
    (0..other.len()).find(|&own| other[own] > 1 && other[..own].iter().product::<usize>() == outer)
}

fn sliced<'g>(node: &'g Node, from: &[usize], ranges: &Ranges, part: &Part) -> Recipe<'g> {
    let mut ranges = ranges.clone();
    let share = |ranges: &Ranges, axis: usize| span(ranges[axis]).len() as f64 / from[axis] as f64;
    let axis = match part {
        Part::Rows(axis, rows) => {
            ranges[*axis] = among(ranges[*axis], rows);
            // Arrays are split along their first axes, so a few of those rows are nearer than a part of all of them.
            (0..*axis).find(|&earlier| share(&ranges, earlier) * THIN as f64 <= 1.0).or(Some(*axis))
        }
        Part::Whole => (0..from.len()).min_by(|&a, &b| share(&ranges, a).total_cmp(&share(&ranges, b))),
    };
    let need = axis.map_or(Part::Whole, |axis| {
        let rows = span(ranges[axis]);
        ranges[axis].start -= rows.start;
        Part::Rows(axis, rows)
    });
    Recipe::new(vec![(node.operands[0], need)], move |b, x| {
        let is_all = ranges.iter().zip(&b.ty(x[0]).shape).all(|(&range, &extent)| range == Range::new(0, extent));
        if is_all { x[0] } else { b.add(Op::View(View::Slice(ranges)), x) }
    })
}

/// The positions `inside` of an axis of `len`, some of which may lie outside it.
fn padded(node: &Node, axis: usize, mode: PadMode, inside: Span<isize>, len: isize) -> Option<Recipe<'static>> {
    let need = |rows: Span<isize>| (node.operands[0], Part::Rows(axis, rows.start as usize..rows.end as usize));
    if mode == PadMode::Edge {
        let held = inside.start.clamp(0, len - 1)..inside.end.clamp(1, len);
        let before = (held.start - inside.start).clamp(0, inside.len() as isize - 1) as usize;
        let after = inside.len() - before - held.len();
        let grow = Op::View(View::Pad { axis, before, after, mode });
        return Some(Recipe::new(
            vec![need(held)],
            move |b, x| if before + after == 0 { x[0] } else { b.add(grow, x) },
        ));
    }
    if inside.start <= -len || inside.end >= 2 * len - 1 {
        return None;
    }
    // What lies before the axis, in it and after it: where each is read from, and whether backwards.
    let runs = [-len..0, 0..len, len..2 * len].into_iter().filter_map(|side| {
        let run = Some(inside.start.max(side.start)..inside.end.min(side.end)).filter(|run| !run.is_empty())?;
        let mirror = if side.start < 0 { 0 } else { 2 * len - 2 };
        Some(match mode {
            PadMode::Reflect if side.start != 0 => (need(mirror + 1 - run.end..mirror + 1 - run.start), true),
            _ => (need(run.start - side.start..run.end - side.start), false),
        })
    });
    let (needs, are_backwards): (Vec<_>, Vec<_>) = runs.unzip();
    Some(Recipe::new(needs, move |b, runs| {
        let turn = |(&run, is_backwards)| if is_backwards { b.flip(run, axis) } else { run };
        let runs: Vec<_> = runs.iter().zip(are_backwards).map(turn).collect();
        concatenate(b, axis, &runs)
    }))
}

/// Some rows of a concatenation along the same axis.
pub fn concatenated<'g>(graph: &Graph, node: &Node, axis: usize, rows: &Span<usize>) -> Recipe<'g> {
    let mut end = 0;
    let needs = node.operands.iter().filter_map(|&operand| {
        let start = end;
        end += graph[operand].ty.shape[axis];
        overlap(rows, &(start..end)).map(|shared| (operand, Part::Rows(axis, shared.start - start..shared.end - start)))
    });
    Recipe::new(needs.collect(), move |b, parts| concatenate(b, axis, parts))
}

/// Some rows of an update.
pub fn updated<'g>(node: &Node, ranges: &Ranges, axis: usize, rows: Span<usize>) -> Recipe<'g> {
    let (range, base) = (ranges[axis], (node.operands[0], Part::Rows(axis, rows.clone())));
    // How many positions of the range come before it crosses from one side of `edge` to the other.
    let before = |edge: usize| {
        let distance =
            if range.step > 0 { edge.saturating_sub(range.start) } else { (range.start + 1).saturating_sub(edge) };
        distance.div_ceil(range.step.unsigned_abs()).min(range.len)
    };
    let ends = [before(rows.start), before(rows.end)];
    let landing = ends[0].min(ends[1])..ends[0].max(ends[1]);
    if landing.is_empty() {
        return Recipe::new(vec![base], |_, base| base[0]);
    }
    let mut ranges = ranges.clone();
    ranges[axis] = among(range, &landing);
    ranges[axis].start -= rows.start;
    Recipe::new(vec![base, (node.operands[1], Part::Rows(axis, landing))], |b, operands| {
        b.add(Op::Update(ranges), operands)
    })
}

/// The positions of `range` that have these numbers.
fn among(range: Range, numbers: &Span<usize>) -> Range {
    Range { start: range.start.wrapping_add_signed(numbers.start as isize * range.step), len: numbers.len(), ..range }
}

/// From the least position of a range that is not empty to the greatest.
fn span(range: Range) -> Span<usize> {
    let last = among(range, &(range.len - 1..range.len)).start;
    range.start.min(last)..range.start.max(last) + 1
}
