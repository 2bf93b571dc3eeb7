//! Terms that wait in local or private memory: staged tiles, and rows that a CPU keeps between its passes.

use std::mem;

use super::{
    Writer,
    axes::{Point, Window},
    body::in_memory,
    passes::{Action, Pass, Sink},
};
use crate::{
    graph::Pointwise,
    index::{Axis, AxisSet},
    kernel::{Access, Expr, Form, Pattern, Role, Statement, TermId, Type, Var, effort},
    schedule::layout::{Grid, Layout, PACK, Side, Spread, Staging, Walk},
    target::Processor,
};

/// The longest row that a work-item keeps, and how many.
const MAX_KEPT_LEN: usize = 1 << 14;
const MAX_KEPT_ROWS: usize = 8;
/// A term that takes less work than this, in additions, is as quickly computed again.
const WORTH_KEEPING: f64 = 8.0;
/// A tile's rows are too short for a CPU's own prefetching, so those this far ahead are asked for.
const FILLED_ROWS_AHEAD: usize = 16;

/// An array that holds a term along some of its axes.
#[derive(Clone)]
pub struct Tile {
    pub memory: Var,
    /// Each axis, outermost first, with its point that the array starts at and its stride.
    pub axes: Vec<(Axis, Expr, usize)>,
}

/// A term that one pass stashes for the later ones.
pub struct KeptRow {
    pub term: TermId,
    pub pass: usize,
    pub tile: Tile,
}

impl Writer<'_> {
    pub(super) fn declare_tiles(&mut self) {
        for Staging { term, shape, pitch, .. } in self.schedule.stagings.clone() {
            let role = if self.machine.processor == Processor::Gpu { Role::Local } else { Role::Private };
            let memory = self.body.declare("tile", in_memory(self.nest.terms[term].dtype), role(shape[0] * pitch));
            self.tiles.insert(term, Tile { memory, axes: Vec::new() });
        }
    }

    /// Fills the tiles that follow the slabs of an axis, for one of those; or else the tiles that are filled once.
    pub(super) fn fill_tiles(&mut self, slab: Option<(Axis, &Window)>) {
        let stores = self.fetch_tiles(slab);
        self.publish_tiles(stores);
    }

    /// Computes what [`fill_tiles`](Self::fill_tiles) stores. On a GPU the stores wait, and are returned.
    pub(super) fn fetch_tiles(&mut self, slab: Option<(Axis, &Window)>) -> Vec<Statement> {
        let follows = |staging: &Staging| staging.axes.into_iter().find(|&axis| self.schedule[axis].slab.is_some());
        let due = self.schedule.stagings.iter().filter(|staging| follows(staging) == slab.map(|(axis, _)| axis));
        let due: Vec<_> = due.copied().collect();
        self.body.open_block();
        due.into_iter().for_each(|staging| self.fill(staging, slab));
        let is_shared = self.machine.processor == Processor::Gpu;
        let waits = |statement: &Statement| is_shared && matches!(statement, Statement::Store(..));
        let (stores, others) = self.body.close_block().into_iter().partition::<Vec<_>, _>(waits);
        others.into_iter().for_each(|statement| self.body.push(statement));
        stores
    }

    /// Runs the stores that wait, between the barriers that keep them from the tiles' readers.
    pub(super) fn publish_tiles(&mut self, stores: Vec<Statement>) {
        if !stores.is_empty() {
            let fenced = [Statement::Barrier].into_iter().chain(stores).chain([Statement::Barrier]);
            fenced.for_each(|statement| self.body.push(statement));
        }
    }

    /// Has the tiles that follow the slabs of an axis read as holding the slab at `start`.
    pub(super) fn view_slab(&mut self, axis: Axis, start: &Expr) {
        let sides = self.tiles.values_mut().flat_map(|tile| &mut tile.axes);
        sides.filter(|side| side.0 == axis).for_each(|(_, origin, _)| *origin = start.clone());
    }

    /// Runs a term over its tile, with its two axes laid out afresh to suit its inputs.
    fn fill(&mut self, staging: Staging, slab: Option<(Axis, &Window)>) {
        let saved = (self.schedule.layouts.clone(), self.bindings.clone(), self.windows.clone());
        let mut tiles = mem::take(&mut self.tiles);
        if let Some((axis, window)) = slab {
            self.windows[axis.id] = Some(window.clone());
        }
        let tile = tiles.get_mut(&staging.term).expect("tiles are declared first");
        tile.axes = staging
            .axes
            .iter()
            .zip([staging.pitch, 1])
            .map(|(&axis, stride)| (axis, self.window(axis).start, stride))
            .collect();

        let [outer, inner] = if staging.is_turned { [1, 0] } else { [0, 1] };
        let (loops, shape) = ([staging.axes[outer], staging.axes[inner]], [staging.shape[outer], staging.shape[inner]]);
        let layouts = match self.machine.processor {
            Processor::Cpu => {
                let (lanes, reader) = (self.machine.vector_lanes, self.schedule[loops[1]]);
                let copies = if staging.is_turned { [lanes, 1] } else { [1, reader.copies] };
                let mut layouts =
                    [Layout::looped(Spread::Serial, copies[0]), Layout::looped(Spread::Lanes(lanes), copies[1])];
                // With few rows, what comes next lies further along each.
                layouts[usize::from(shape[0] <= 2 * FILLED_ROWS_AHEAD)].lookahead = FILLED_ROWS_AHEAD;
                layouts
            }
            Processor::Gpu => {
                let pack = if staging.is_packed { PACK } else { 1 };
                let grid = Grid::fixed(self.schedule.grid.size, (shape[1] / pack).min(32));
                let covering = |side, len: usize| {
                    Layout::resident(Spread::Threads(grid, side), len / Spread::Threads(grid, side).width())
                };
                [
                    covering(Side::Down, shape[0]),
                    Layout { adjacent: pack, is_packed: staging.is_packed, ..covering(Side::Across, shape[1]) },
                ]
            }
        };
        for (axis, layout) in loops.into_iter().zip(layouts) {
            (self.schedule[axis], self.bindings[axis.id]) = (layout, 0..0);
        }
        self.run(vec![Sink::new(Action::Stash(tile.clone()), &[staging.term], &loops)]);
        (self.schedule.layouts, self.bindings, self.windows) = saved;
        self.tiles = tiles;
    }

    pub(super) fn read_tile(&self, term: TermId, point: &Point) -> Expr {
        let (tile, term) = (&self.tiles[&term], &self.nest.terms[term]);
        let lanes = self.lanes_among(term.axes).map_or(1, |(_, lanes)| lanes);
        self.load(self.tile_access(tile, point), Type { dtype: term.dtype, lanes })
    }

    /// Writes this step's values of a term into a tile.
    pub(super) fn stash(&mut self, term: TermId, tile: &Tile) {
        let axes = self.nest.terms[term].axes | tile.axes.iter().map(|(axis, ..)| *axis).collect::<AxisSet>();
        let points = self.points(axes);
        let lanes = self.lanes_among(axes).map_or(1, |(_, lanes)| lanes);
        let mut values: Vec<_> = points.iter().map(|point| self.value(term, point).splat(lanes)).collect();
        match (self.lanes_among(axes), &tile.axes[..]) {
            // The lanes run down the tile and the copies along it, so the square that they make is turned first.
            (Some((lane_axis, _)), [(rows, _, pitch), _]) if lane_axis == *rows => {
                let stored = Pointwise::Cast(self.body.element_type(tile.memory));
                values.iter_mut().for_each(|value| *value = Expr::apply(stored, &[value]));
                let first = self.tile_access(tile, &points[0]);
                for (row, value) in self.transposed(values).into_iter().enumerate() {
                    self.store(Access { at: &first.at + (row * pitch) as i64, ..first.clone() }, value);
                }
            }
            _ => points.iter().zip(values).for_each(|(point, value)| self.store(self.tile_access(tile, point), value)),
        }
    }

    /// The columns of a square whose rows are these vectors.
    ///
    /// Each round takes the lowest bit of a unit's place in its span to the row's number, and brings one back.
    fn transposed(&mut self, mut rows: Vec<Expr>) -> Vec<Expr> {
        // The lanes that move as one, and the lanes that they stay among. AVX2 shuffles quickly only within halves.
        let rounds = match rows.len() {
            8 => vec![(1, 4), (1, 4), (4, 8)],
            lanes => vec![(1, lanes); lanes.ilog2() as usize],
        };
        for (unit, span) in rounds {
            let dealt =
                (0..2).flat_map(|parity| rows.chunks(2).map(move |pair| alternate_units(pair, unit, span, parity)));
            rows = dealt.map(|row| self.body.named("v", row)).collect();
        }
        rows
    }

    pub(super) fn tile_access(&self, tile: &Tile, point: &Point) -> Access {
        let at = tile.axes.iter().fold(self.body.integer(0), |sum, (axis, origin, stride)| {
            let place = self.places_of(point).find(|place| place.axis == *axis).expect("a tile's axes are its term's");
            sum + (&place.slot - origin) * *stride as i64
        });
        Access { memory: tile.memory, at: self.address(at), pattern: Pattern::Whole }
    }

    /// Finds the costly terms that several passes need along one row, and has the first of those stash them.
    pub(super) fn keep_rows(&mut self, passes: &mut [Pass]) -> Vec<KeptRow> {
        let (terms, bound, mut kept) = (&self.nest.terms, self.bound(), Vec::new());
        if passes.len() < 2 || self.machine.processor != Processor::Cpu {
            return kept;
        }
        let mut work = terms.table(0.0);
        for (id, term) in terms.iter().filter(|(id, term)| !term.axes.is_subset(bound) && !self.is_given(*id)) {
            work[id.0] = match &term.form {
                Form::Apply(op, operands) => {
                    effort(*op, term.dtype) + operands.iter().map(|id| work[id.0]).sum::<f64>()
                }
                Form::Fold(_) | Form::Whereabouts(_) | Form::Final(..) => WORTH_KEEPING,
                _ => 1.0,
            };
        }
        // The first and the last pass that need each term.
        let mut spans = terms.table(None);
        let need = |spans: &mut [Option<(usize, usize)>], operands: &[TermId], (first, last): (usize, usize)| {
            for id in operands {
                spans[id.0] = Some(spans[id.0].map_or((first, last), |(a, b)| (a.min(first), b.max(last))));
            }
        };
        for (number, pass) in passes.iter().enumerate() {
            pass.sinks.iter().for_each(|sink| need(&mut spans, &sink.operands, (number, number)));
        }
        for (id, term) in terms.iter().rev().filter(|(id, _)| work[id.0] > 0.0) {
            let Some((first, mut last)) = spans[id.0] else { continue };
            let has_position = matches!(&term.form, Form::Fold(reduction) if reduction.reducer.gives_position());
            if let Some(axis) = self.row_of(term.axes, bound)
                && first < last
                && work[id.0] >= WORTH_KEEPING
                && !has_position
                && self.kept_rows < MAX_KEPT_ROWS
            {
                let memory = self.body.declare("row", in_memory(term.dtype), Role::Private(MAX_KEPT_LEN));
                let tile = Tile { memory, axes: vec![(axis, self.body.integer(0), 1)] };
                passes[first].sinks.push(Sink::new(Action::Stash(tile.clone()), &[id], &[axis]));
                kept.push(KeptRow { term: id, pass: first, tile });
                (self.kept_rows, last) = (self.kept_rows + 1, first);
            }
            need(&mut spans, term.form.operands(), (first, last));
        }
        kept
    }

    /// Copies, once, each strided row that a CPU's work-item would otherwise gather again for every row of its own.
    pub(super) fn gather_shared_rows(&mut self) {
        let nest = self.nest;
        for (id, term) in nest.terms.iter() {
            let (Form::Load(_, index), Some((axis, _))) = (&term.form, self.lanes_among(term.axes)) else { continue };
            let mut outer = nest.parallel.iter().take_while(|&&outer| outer != axis);
            let is_shared = term.axes == axis.into() && outer.any(|&outer| self.schedule[outer].walk != Walk::Resident);
            let len = match self.schedule[axis].walk {
                Walk::Span(len) => len,
                Walk::Resident => continue,
                _ => nest.span_of(axis),
            };
            if is_shared
                && index.stride(axis).is_some_and(|stride| stride != 1)
                && len <= MAX_KEPT_LEN
                && self.kept_rows < MAX_KEPT_ROWS
            {
                let memory = self.body.declare("row", in_memory(term.dtype), Role::Private(MAX_KEPT_LEN));
                let tile = Tile { memory, axes: vec![(axis, self.window(axis).start, 1)] };
                self.run(vec![Sink::new(Action::Stash(tile.clone()), &[id], &[axis])]);
                self.tiles.insert(id, tile);
                self.kept_rows += 1;
            }
        }
    }

    /// The axis along which a term with these axes is one row of vectors, if it is, and that is short enough to keep.
    fn row_of(&self, axes: AxisSet, bound: AxisSet) -> Option<Axis> {
        let axis = (axes - bound).only(&self.nest.axes)?;
        let is_whole_row = self.windows[axis.id].is_none() && self.points(axes & bound).len() == 1;
        (is_whole_row && axis.extent <= MAX_KEPT_LEN && self.lanes_among(axis.into()).is_some()).then_some(axis)
    }
}

/// In each span of lanes, the even or the odd units of the first of two vectors, and then those of the second.
fn alternate_units(pair: &[Expr], unit: usize, span: usize, parity: usize) -> Expr {
    let chosen = |start: usize| (start..start + span).filter(|lane| lane / unit % 2 == parity).collect();
    let starts = (0..pair[0].ty.lanes).step_by(span);
    Expr::join(starts.flat_map(|start| pair.iter().map(move |vector| vector.swizzle(chosen(start)))).collect())
}
