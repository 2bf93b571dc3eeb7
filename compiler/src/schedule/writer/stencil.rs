//! Several steps of a stencil on one tile, in local or private memory.
//!
//! The group fills a tile for each slot, steps it, and writes out its core. A CPU has two copies of the tile, computes
//! one from the other, and reads the state and its neighbours as any tiled term. A GPU steps it in [`super::blocks`].

use super::{
    Writer,
    axes::{Window, letter},
    bins::element,
    body::in_memory,
    passes::{Action, Sink},
    tiles::Tile,
};
use crate::{
    graph::Scalar,
    kernel::{Expr, ExprKind, Form, IndexOp, Overlap, Role, Statement, Steps, TermId, Var},
    schedule::layout::Spread,
    target::Processor,
};

/// The tiles of one work-group.
pub struct Tiles<'a> {
    pub overlap: &'a Overlap,
    /// The stretch of each side that they hold.
    pub windows: Vec<Window>,
    /// The memory of each slot.
    memories: Vec<Var>,
}

impl Tiles<'_> {
    /// The copy of a slot's tile that starts at `copy`, as a cell sees the neighbour that is `shift` away.
    pub fn view(&self, slot: usize, copy: &Expr, shift: &[i64]) -> Tile {
        let sides = self.overlap.sides.iter().zip(&self.windows).zip(shift.iter().chain(std::iter::repeat(&0)));
        let mut axes: Vec<_> =
            sides.map(|((side, window), &by)| (side.axis, &window.start + -by, side.stride)).collect();
        let (_, origin, _) = axes.last_mut().expect("a grid has an axis");
        *origin = &*origin - (copy + self.overlap.margin as i64);
        Tile { memory: self.memories[slot], axes }
    }
}

impl<'a> Writer<'a> {
    /// Writes the whole of a stencil's nest.
    pub(super) fn step_tiles(&mut self, overlap: &'a Overlap) {
        let nest = self.nest;
        let (_, steps) = nest.terms.loops().next().expect("a stencil's nest is its loop");
        let tiles = self.open_tiles(overlap, steps);
        if self.machine.processor == Processor::Gpu {
            self.clear(&tiles);
        }
        // What depends on no axis, such as the count, is computed here once.
        let scalars: Vec<_> = nest.terms.iter().filter(|(_, term)| term.axes.is_empty()).map(|(id, _)| id).collect();
        self.run(vec![Sink::new(Action::Evaluate, &scalars, &[])]);

        let blocks = self.schedule.layouts.clone();
        match self.machine.processor {
            Processor::Cpu => self.use_single_copies(),
            // A work-item loads as many cells as its block has, all at once, but each beside its neighbour's.
            Processor::Gpu => self.schedule.layouts.iter_mut().for_each(|layout| layout.adjacent = 1),
        }
        self.cover(&tiles, |writer, _| writer.body.integer(0));
        self.run(self.stashes(&tiles, steps.starts(), &self.body.integer(0)));

        let count = self.count_steps(steps).expect("a stencil's loop has a length");
        self.schedule.layouts = blocks;
        if self.machine.processor == Processor::Gpu {
            self.body.push(Statement::Barrier);
            self.step_blocks(&tiles, steps, count);
        } else {
            self.step_copies(&tiles, steps, count);
        }
        self.use_single_copies();

        self.cover(&tiles, |writer, side| writer.body.size("halo", overlap.sides[side].halo as i64));
        let stores = nest.outputs.iter().enumerate();
        self.run(stores.map(|(at, output)| Sink::new(Action::Store(at), &[output.value], &nest.parallel)).collect());
    }

    /// Takes `count` steps from each copy of the tiles to the other, and has the results read from the last.
    fn step_copies(&mut self, tiles: &Tiles, steps: &Steps, count: Expr) {
        let Overlap { sides, len, margin, .. } = tiles.overlap;
        let copy_after = |steps: Expr| steps.index(IndexOp::And, 1) * (len + margin) as i64;
        self.each_step(steps, Some(count.clone()), |writer, before| {
            let from = writer.body.named("from", copy_after(before.clone()));
            let to = writer.body.named("to", copy_after(&before + 1));
            writer.read_from(tiles, &from);
            // Cells that are spoiled already are left out where that leaves no lane idle.
            writer.cover(tiles, |writer, side| match writer.schedule[sides[side].axis].spread {
                Spread::Serial => (&before + 1) * sides[side].radius as i64,
                _ => writer.body.integer(0),
            });
            writer.run(writer.stashes(tiles, steps.next(), &to));
        });
        let last = self.body.named("from", copy_after(count));
        self.read_from(tiles, &last);
    }

    fn open_tiles(&mut self, overlap: &'a Overlap, steps: &Steps) -> Tiles<'a> {
        let windows = overlap.sides.iter().map(|side| {
            // The group's window is as long as the core, but starts where the tile does.
            let Window { start, end } = self.windows[side.axis.id].take().expect("the group has entered");
            let (whole, halo) = (self.window(side.axis), self.body.size("halo", side.halo as i64));
            let end = (end + halo * 2).index(IndexOp::Min, whole.end);
            Window { start, end: self.body.named(&format!("{}_tile_end", letter(side.axis)), end) }
        });
        let windows = windows.collect();
        let role = if self.machine.processor == Processor::Gpu { Role::Local } else { Role::Private };
        let memory =
            |&slot: &TermId| self.body.declare("tile", in_memory(self.nest.terms[slot].dtype), role(overlap.footprint));
        Tiles { overlap, windows, memories: steps.carried().iter().map(memory).collect() }
    }

    /// Blocks are stepped whole, so they read the margins and the cells past the grid, though no result depends on those.
    fn clear(&mut self, tiles: &Tiles) {
        let own = Expr::new(self.body.index_type(), ExprKind::LocalId);
        let cells = Window { start: own, end: self.body.integer(tiles.overlap.footprint) };
        self.repeat("cell", &cells, self.body.integer(self.schedule.grid.size), 1, |writer, at| {
            for &memory in &tiles.memories {
                let zero = Expr::constant(Scalar::zero(writer.body.element_type(memory)));
                writer.body.push(Statement::Store(element(memory, at.clone()), zero));
            }
        });
        self.body.push(Statement::Barrier);
    }

    /// Makes the group's windows those of the tile, without so many cells at both ends of each side.
    fn cover(&mut self, tiles: &Tiles, inset: impl Fn(&mut Self, usize) -> Expr) {
        for (side, Window { start, end }) in tiles.windows.iter().enumerate() {
            let inset = inset(self, side);
            self.windows[tiles.overlap.sides[side].axis.id] = Some(Window { start: start + &inset, end: end - inset });
        }
    }

    /// Has the loop's state, its neighbours and its results read from one copy of the tiles.
    pub(super) fn read_from(&mut self, tiles: &Tiles, copy: &Expr) {
        let terms = &self.nest.terms;
        let results = terms.iter().filter_map(|(reader, term)| match term.form {
            Form::Final(_, slot) => Some((reader, slot, &[][..])),
            _ => None,
        });
        let views = terms.state_reads().chain(results).map(|(reader, slot, by)| (reader, tiles.view(slot, copy, by)));
        self.tiles.extend(views);
    }

    fn stashes(&self, tiles: &Tiles, values: &[TermId], copy: &Expr) -> Vec<Sink> {
        let stash =
            |(slot, &value)| Sink::new(Action::Stash(tiles.view(slot, copy, &[])), &[value], &self.nest.parallel);
        values.iter().enumerate().map(stash).collect()
    }

    fn use_single_copies(&mut self) {
        self.schedule.layouts.iter_mut().for_each(|layout| (layout.copies, layout.adjacent) = (1, 1));
    }
}
