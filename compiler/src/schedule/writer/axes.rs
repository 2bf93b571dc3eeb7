//! Gives axes their values: from the number of the work-group, from the work-item's place in it, and by loops.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Writer;
use crate::{
    graph::{DType, Pointwise},
    index::{Axis, AxisSet},
    kernel::{Expr, ExprKind, IndexOp, Role, Statement, Type},
    schedule::layout::{Grid, Layout, PACK, Side, Spread, Walk},
};

/// A stretch of an axis.
#[derive(Clone)]
pub struct Window {
    pub start: Expr,
    pub end: Expr,
}

/// The value of an axis in one copy of a step.
#[derive(Clone)]
pub struct Place {
    pub axis: Axis,
    /// Which copy it is.
    pub copy: usize,
    /// The point, or that of the first lane. One past the window's end is moved back to its last.
    pub at: Expr,
    /// The point by which tiles know it.
    pub slot: Expr,
    /// The end of the window.
    pub end: Expr,
    pub live: Live,
}

/// Whether a [`Place`] is inside its window.
#[derive(Clone)]
pub enum Live {
    Always,
    If(Expr),
    /// So many of so many lanes are: perhaps none, or more than there are.
    Lanes(Expr, usize),
}

impl Live {
    /// The condition, unless it always holds.
    pub fn test(&self) -> Option<Expr> {
        match self {
            Live::Always => None,
            Live::If(test) => Some(test.clone()),
            Live::Lanes(live, lanes) => {
                let numbers = Expr::new(Type { dtype: DType::I32, lanes: *lanes }, ExprKind::LaneNumbers);
                Some(Expr::apply(Pointwise::Lt, &[&numbers, live]))
            }
        }
    }
}

/// One [`Place`] for each of some axes, as positions in [`Writer::places`].
pub type Point = SmallVec<[usize; 4]>;

/// The letter of an axis in the kernel's text.
pub fn letter(axis: Axis) -> String {
    let letter = char::from(b"ijklmnpqrs"[axis.id % 10]);
    std::iter::repeat_n(letter, 1 + axis.id / 10).collect()
}

impl Writer<'_> {
    /// Finds the group's window on each parallel axis, binds the resident axes, and returns the number of groups.
    pub(super) fn enter_group(&mut self) -> usize {
        let (nest, grid) = (self.nest, self.schedule.grid);
        for side in [Side::Across, Side::Down].into_iter().filter(|&side| !grid.lacks(side)) {
            let ([position, len], name) = (self.side(grid, side), if side == Side::Across { "x" } else { "y" });
            let named = [self.body.named(name, position), self.body.named(&format!("{name}_len"), len)];
            self.sides.insert((grid, side), named);
        }

        let (mut groups, mut number) = (1, Expr::new(self.body.index_type(), ExprKind::GroupId));
        for (position, &axis) in nest.parallel.iter().enumerate().rev() {
            let (layout, name) = (self.schedule[axis], letter(axis));
            let (points, span) = match layout.walk {
                Walk::Span(points) => (points, self.body.size(&format!("{name}_span"), points as i64)),
                _ => (layout.step(), self.step(axis)),
            };
            let (count, mut own) = (nest.written_len(axis).div_ceil(points), number.clone());
            groups *= count;
            if position > 0 {
                let count = self.body.size(&format!("{name}_groups"), count as i64);
                (own, number) = (&number % &count, number / count);
            }
            let start = self.body.named(&format!("{name}_start"), own * &span);
            let whole = self.window(axis);
            let is_one_step = layout.walk == Walk::Resident && !matches!(layout.spread, Spread::Lanes(_));
            let window = if is_one_step { Window { start, ..whole } } else { self.within(axis, &whole, start, &span) };
            self.windows[axis.id] = Some(window);
        }
        if let Some(split) = nest.split {
            let (chunk, whole) = (self.body.size("chunk", split.chunk as i64), self.window(split.axis));
            let start = self.window(split.part).start * &chunk;
            let start = self.body.named(&format!("{}_start", letter(split.axis)), start);
            self.windows[split.axis.id] = Some(self.within(split.axis, &whole, start, &chunk));
        }
        for &axis in &nest.axes {
            match (self.schedule[axis].walk, self.schedule[axis].spread) {
                (Walk::Resident, _) => {
                    let window = self.window(axis);
                    self.bind(axis, window.start, window.end);
                }
                (Walk::Apart, Spread::Threads(grid, side)) => self.share_out(axis, grid, side),
                _ => {}
            }
        }
        groups
    }

    /// Narrows the group's window on an axis to one work-item's share, which may be empty.
    fn share_out(&mut self, axis: Axis, grid: Grid, side: Side) {
        let (whole, name) = (self.window(axis), letter(axis));
        let share = self.nest.span_of(axis).div_ceil(Spread::Threads(grid, side).width());
        let share = self.body.size(&format!("{name}_share"), share as i64);
        let start = &whole.start + &self.side(grid, side)[0] * &share;
        let start = self.body.named(&format!("{name}_start"), start);
        self.windows[axis.id] = Some(self.within(axis, &whole, start, &share));
    }

    /// The stretch of an axis that this group covers.
    pub(super) fn window(&mut self, axis: Axis) -> Window {
        self.windows[axis.id].clone().unwrap_or_else(|| Window {
            start: self.body.integer(0),
            end: match self.schedule[axis] {
                Layout { spread: Spread::Serial, walk: Walk::Resident, copies, .. } if copies > 1 => {
                    self.body.integer(axis.extent)
                }
                _ => self.body.size(&format!("{}_len", letter(axis)), axis.extent as i64),
            },
        })
    }

    /// The first `len` points from `start` that are inside `outer`.
    pub(super) fn within(&mut self, axis: Axis, outer: &Window, start: Expr, len: &Expr) -> Window {
        let end = (&start + len).index(IndexOp::Min, &outer.end);
        Window { end: self.body.named(&format!("{}_end", letter(axis)), end), start }
    }

    /// A work-item's position along a side of its group, and the length of that side.
    pub(super) fn side(&mut self, grid: Grid, side: Side) -> [Expr; 2] {
        if let Some(known) = self.sides.get(&(grid, side)) {
            return known.clone();
        }
        let (id, bits) = (Expr::new(self.body.index_type(), ExprKind::LocalId), self.row_bits(grid));
        let across = self.body.integer(1) << &bits;
        match side {
            Side::Across if grid.lacks(Side::Down) => [id, across],
            Side::Across => [id.index(IndexOp::And, &across - 1), across],
            Side::Down => [id >> &bits, self.body.integer(grid.size) >> bits],
        }
    }

    /// The base-2 logarithm of the work-items across a group.
    pub(super) fn row_bits(&mut self, grid: Grid) -> Expr {
        let bits = grid.across.ilog2();
        if grid.is_fixed { self.body.integer(bits as usize) } else { self.body.size("row_bits", bits.into()) }
    }

    /// The points of one step along an axis.
    pub(super) fn step(&mut self, axis: Axis) -> Expr {
        let layout = self.schedule[axis];
        match layout.neighbours() {
            Spread::Threads(grid, side) => &self.side(grid, side)[1] * layout.copies as i64,
            spread => self.body.integer(spread.width() * layout.copies),
        }
    }

    /// Writes a loop. What `inside` computes is forgotten after it.
    pub(super) fn repeat(
        &mut self,
        stem: &str,
        window: &Window,
        step: Expr,
        unroll: usize,
        inside: impl FnOnce(&mut Self, Expr),
    ) {
        let counter = self.body.declare(stem, self.body.index_type(), Role::Value);
        self.body.open_block();
        self.values.push(FxHashMap::default());
        inside(self, self.body.read(counter));
        self.values.pop();
        let (body, Window { start, end }) = (self.body.close_block(), window.clone());
        self.body.push(Statement::For { counter, start, end, step, unroll, body });
    }

    /// Writes statements that run only if `test`, when there is one, holds.
    pub(super) fn guarded(&mut self, test: Option<Expr>, inside: impl FnOnce(&mut Self)) {
        let Some(test) = test else { return inside(self) };
        self.body.open_block();
        inside(self);
        let body = self.body.close_block();
        self.body.push(Statement::If(test, body));
    }

    /// Binds an axis to each step of a window in turn.
    pub(super) fn walk(&mut self, axis: Axis, window: &Window, inside: impl FnOnce(&mut Self)) {
        let visit = |writer: &mut Self, first: Expr| {
            writer.bind(axis, first, window.end.clone());
            inside(writer);
            writer.bindings[axis.id] = 0..0;
        };
        if self.schedule[axis].walk == Walk::Resident {
            visit(self, window.start.clone());
        } else {
            let (step, unroll) = (self.step(axis), self.schedule[axis].unroll);
            self.repeat(&letter(axis), window, step, unroll, visit);
        }
    }

    /// Binds an axis to the step that starts at `first`, which is before `end`.
    pub(super) fn bind(&mut self, axis: Axis, first: Expr, end: Expr) {
        let (layout, name, known) = (self.schedule[axis], letter(axis), self.places.len());
        let pack = if layout.is_packed { PACK } else { 1 };
        for copy in 0..layout.copies {
            // A pack is inside or outside as a whole, and one that is outside repeats the last.
            if copy % pack > 0 {
                let before = self.places[self.places.len() - 1].clone();
                let Place { at, slot, .. } = &self.places[self.places.len() - copy % pack];
                let (at, slot) = (at + (copy % pack) as i64, slot + (copy % pack) as i64);
                self.places.push(Place { copy, at, slot, ..before });
                continue;
            }
            let slot = match layout.neighbours() {
                Spread::Threads(grid, side) => {
                    let ([position, count], adjacent) = (self.side(grid, side), layout.adjacent as i64);
                    let (run, within_run) = (copy as i64 / adjacent, copy as i64 % adjacent);
                    self.body.named(&format!("{name}_raw"), &first + (position + count * run) * adjacent + within_run)
                }
                spread => &first + (copy * spread.width()) as i64,
            };
            let is_unrolled = slot.as_integer().zip(end.as_integer()).is_some_and(|(slot, end)| slot < end);
            let is_inside = is_unrolled || copy == 0 && !matches!(layout.neighbours(), Spread::Threads(..));
            let at = if is_inside {
                slot.clone()
            } else {
                self.body.named(&name, slot.clone().index(IndexOp::Min, &end - pack as i64))
            };
            let live = match layout.neighbours() {
                Spread::Lanes(lanes) => Live::Lanes(self.count_lanes(&name, &end - &slot, lanes), lanes),
                _ if is_inside => Live::Always,
                _ => Live::If(Expr::apply(Pointwise::Lt, &[&slot, &end])),
            };
            // A tile is filled for every lane and work-item, but for serial points only as far as the window goes.
            let slot = if layout.neighbours() == Spread::Serial { at.clone() } else { slot };
            self.places.push(Place { axis, copy, at, slot, end: end.clone(), live });
        }
        self.bindings[axis.id] = known..self.places.len();
    }

    fn count_lanes(&mut self, name: &str, left: Expr, lanes: usize) -> Expr {
        let left = if left.ty.dtype == DType::I32 { left } else { left.index(IndexOp::Min, lanes as i64) };
        self.body.named(&format!("{name}_live"), Expr::apply(Pointwise::Cast(DType::I32), &[&left]))
    }

    /// Every combination of the places that these axes are bound to.
    pub(super) fn points(&self, axes: AxisSet) -> Vec<Point> {
        axes.among(&self.nest.axes).fold(vec![Point::new()], |starts, axis| {
            let continued = |start: Point| {
                self.bindings[axis.id].clone().map(move |place| start.iter().copied().chain([place]).collect())
            };
            starts.into_iter().flat_map(continued).collect()
        })
    }

    /// The places of a point.
    pub(super) fn places_of<'p>(&'p self, point: &'p Point) -> impl Iterator<Item = &'p Place> {
        point.iter().map(|&place| &self.places[place])
    }

    /// The part of a point that is on these axes.
    pub(super) fn restricted(&self, point: &Point, axes: AxisSet) -> Point {
        point.iter().copied().filter(|&place| axes.contains(self.places[place].axis)).collect()
    }

    /// The one of these axes that has lanes, and how many.
    pub(super) fn lanes_among(&self, axes: AxisSet) -> Option<(Axis, usize)> {
        axes.among(&self.nest.axes).find_map(|axis| match self.schedule[axis].spread {
            Spread::Lanes(lanes) => Some((axis, lanes)),
            _ => None,
        })
    }

    /// Whether one of these axes lies along a side of the group.
    pub(super) fn occupies(&self, axes: AxisSet, side: Side) -> bool {
        axes.among(&self.nest.axes)
            .any(|axis| matches!(self.schedule[axis].spread, Spread::Threads(_, own) if own == side))
    }
}
