//! Several steps of a stencil on one tile, in local or private memory.
//!
//! Each slot has two copies of the tile. The group fills the first, each step computes one from the other, and the core
//! of the last is written out. The state and its neighbours are read as any tiled term is.

use super::{
    Writer,
    axes::{Window, letter},
    body::in_memory,
    passes::{Action, Sink},
    tiles::Tile,
    values::all,
};
use crate::{
    kernel::{Expr, Form, IndexOp, Overlap, Role, Statement, Steps, TermId, Var},
    schedule::layout::Spread,
    target::Processor,
};

/// The tiles of one work-group.
struct Tiles<'a> {
    overlap: &'a Overlap,
    /// The stretch of each side that they hold.
    windows: Vec<Window>,
    /// The memory of each slot.
    memories: Vec<Var>,
}

impl Tiles<'_> {
    /// The copy of a slot's tile that starts at `copy`, as a cell sees the neighbour that is `shift` away.
    fn view(&self, slot: usize, copy: &Expr, shift: &[i64]) -> Tile {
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
        // What depends on no axis, such as the count, is computed here once.
        let scalars: Vec<_> = nest.terms.iter().filter(|(_, term)| term.axes.is_empty()).map(|(id, _)| id).collect();
        self.run(vec![Sink::new(Action::Evaluate, &scalars, &[])]);

        self.cover(&tiles, |writer, _| writer.body.integer(0));
        self.run(self.stashes(&tiles, steps.starts(), &self.body.integer(0)));
        self.wait_for_group();

        let count = self.count_steps(steps).expect("a stencil's loop has a length");
        let copy_after = |steps: Expr| steps.index(IndexOp::And, 1) * (overlap.len + overlap.margin) as i64;
        self.each_step(steps, Some(count.clone()), |writer, before| {
            let from = writer.body.named("from", copy_after(before.clone()));
            let to = writer.body.named("to", copy_after(&before + 1));
            writer.read_from(&tiles, &from);
            // Cells that are spoiled already are left out where that leaves no lane idle.
            writer.cover(&tiles, |writer, side| match writer.schedule[overlap.sides[side].axis].spread {
                Spread::Serial => (&before + 1) * overlap.sides[side].radius as i64,
                _ => writer.body.integer(0),
            });
            writer.step_tile(&tiles, writer.stashes(&tiles, steps.next(), &to));
            writer.wait_for_group();
        });

        let last = self.body.named("from", copy_after(count));
        self.read_from(&tiles, &last);
        self.cover(&tiles, |writer, side| writer.body.size("halo", overlap.sides[side].halo as i64));
        self.use_single_copies();
        let stores = nest.outputs.iter().enumerate();
        self.run(stores.map(|(at, output)| Sink::new(Action::Store(at), &[output.value], &nest.parallel)).collect());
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
        let memory = |&slot: &TermId| {
            self.body.declare(
                "tile",
                in_memory(self.nest.terms[slot].dtype),
                role(2 * overlap.len + 3 * overlap.margin),
            )
        };
        Tiles { overlap, windows, memories: steps.carried().iter().map(memory).collect() }
    }

    /// Makes the group's windows those of the tile, without so many cells at both ends of each side.
    fn cover(&mut self, tiles: &Tiles, inset: impl Fn(&mut Self, usize) -> Expr) {
        for (side, Window { start, end }) in tiles.windows.iter().enumerate() {
            let inset = inset(self, side);
            self.windows[tiles.overlap.sides[side].axis.id] = Some(Window { start: start + &inset, end: end - inset });
        }
    }

    /// Has the loop's state, its neighbours and its results read from one copy of the tiles.
    fn read_from(&mut self, tiles: &Tiles, copy: &Expr) {
        let terms = &self.nest.terms;
        for (reader, term) in terms.iter() {
            let (slot, shift) = match &term.form {
                Form::Neighbour(slot, shift) => (&terms[*slot].form, &shift[..]),
                form => (form, &[][..]),
            };
            match *slot {
                Form::Carried(slot, _) | Form::Final(_, slot) => {
                    drop(self.tiles.insert(reader, tiles.view(slot, copy, shift)))
                }
                _ => {}
            }
        }
    }

    fn stashes(&self, tiles: &Tiles, values: &[TermId], copy: &Expr) -> Vec<Sink> {
        let stash =
            |(slot, &value)| Sink::new(Action::Stash(tiles.view(slot, copy, &[])), &[value], &self.nest.parallel);
        values.iter().enumerate().map(stash).collect()
    }

    /// Runs the sinks of a step. A GPU's group has a body without the boundary, for a tile that is away from it.
    fn step_tile(&mut self, tiles: &Tiles, sinks: Vec<Sink>) {
        let (mut interiors, mut tests) = (Vec::new(), Vec::new());
        for (side, Window { start, end }) in tiles.overlap.sides.iter().zip(&tiles.windows) {
            if let Some(range) =
                self.interior_of(side.axis, &sinks).filter(|_| self.machine.processor == Processor::Gpu)
            {
                interiors.push((side.axis, range));
                tests.push(self.lies_in(&interiors[interiors.len() - 1], start, end));
            }
        }
        let Some(test) = all(tests) else { return self.run(sinks) };
        self.either(test, interiors, |writer, is_inside| {
            if !is_inside {
                writer.use_single_copies();
            }
            writer.run(sinks.clone());
        });
    }

    fn use_single_copies(&mut self) {
        self.schedule.layouts.iter_mut().for_each(|layout| (layout.copies, layout.adjacent) = (1, 1));
    }

    fn wait_for_group(&mut self) {
        if self.machine.processor == Processor::Gpu {
            self.body.push(Statement::Barrier);
        }
    }
}
