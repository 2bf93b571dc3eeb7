//! The steps of a stencil on a GPU, where each work-item keeps a block of the tile in registers.
//!
//! Only the rims of the blocks pass through local memory between steps. A block's width is odd, so that neighbouring
//! work-items use different banks.

use rustc_hash::FxHashMap;

use super::{
    Writer,
    axes::{Point, Window},
    passes::{Action, Sink},
    stencil::Tiles,
    values::all,
};
use crate::{
    index::AxisSet,
    kernel::{Expr, Statement, Steps, TileSide, Var},
};

/// A cell's position in its block, along each side.
type Cell = Vec<i64>;

/// The register of each slot at each cell.
type Block = FxHashMap<(usize, Cell), Var>;

impl Writer<'_> {
    /// Takes `count` steps on tiles that are filled, and leaves the last state in them.
    pub(super) fn step_blocks(&mut self, tiles: &Tiles, steps: &Steps, count: Expr) {
        let (sides, origin) = (&tiles.overlap.sides, self.body.integer(0));
        for (side, Window { start, end }) in sides.iter().zip(&tiles.windows) {
            self.bind(side.axis, start.clone(), end.clone());
        }
        let (points, mut block) = (self.points(AxisSet::of(&self.nest.parallel)), Block::default());
        let cells: Vec<_> = (0..steps.slots).flat_map(|slot| points.iter().map(move |point| (slot, point))).collect();
        for &(slot, point) in &cells {
            let access = self.tile_access(&tiles.view(slot, &origin, &[]), point);
            let start = self.load(access, self.nest.terms[steps.carried()[slot]].dtype.into());
            block.insert((slot, self.cell(sides, point)), self.body.variable("state", start));
        }
        let (rim, inside): (Vec<_>, Vec<_>) = cells.into_iter().partition(|(_, point)| self.is_on_rim(sides, point));
        let publish = |writer: &mut Self, cells: &[(usize, &Point)]| {
            for &(slot, point) in cells {
                let value = writer.body.read(block[&(slot, writer.cell(sides, point))]);
                writer.store(writer.tile_access(&tiles.view(slot, &origin, &[]), point), value);
            }
            writer.body.push(Statement::Barrier);
        };

        self.read_from(tiles, &origin);
        self.each_step(steps, Some(count), |writer, _| {
            writer.step_block(tiles, steps, &block);
            writer.body.push(Statement::Barrier);
            publish(writer, &rim);
        });
        publish(self, &inside);
        sides.iter().for_each(|side| self.bindings[side.axis.id] = 0..0);
    }

    /// Takes one step. A tile that is away from the boundary has a body without it.
    fn step_block(&mut self, tiles: &Tiles, steps: &Steps, block: &Block) {
        let (sides, sinks) = (&tiles.overlap.sides, vec![Sink::new(Action::Evaluate, steps.next(), &[])]);
        let (mut interiors, mut tests) = (Vec::new(), Vec::new());
        for (side, Window { start, end }) in sides.iter().zip(&tiles.windows) {
            if let Some(range) = self.interior_of(side.axis, &sinks) {
                interiors.push((side.axis, range));
                tests.push(self.lies_in(&interiors[interiors.len() - 1], start, end));
            }
        }
        self.read_state(sides, block);
        let advance = |writer: &mut Self, _| {
            writer.run(sinks.clone());
            for (slot, (&carried, &next)) in steps.carried().iter().zip(steps.next()).enumerate() {
                for point in writer.points(writer.nest.terms[carried].axes) {
                    let register = block[&(slot, writer.cell(sides, &point))];
                    writer.body.push(Statement::Assign(register, writer.value(next, &point)));
                }
            }
        };
        match all(tests) {
            Some(test) => self.either(test, interiors, advance),
            None => advance(self, true),
        }
    }

    /// Defines the state and its neighbours: from registers inside the block, and from the tile outside it.
    fn read_state(&mut self, sides: &[TileSide], block: &Block) {
        // Each is copied once, since registers change before all their readers have run.
        let mut copies = FxHashMap::<(usize, Cell), Expr>::default();
        for (reader, slot, shift) in self.nest.terms.state_reads() {
            for point in self.points(self.nest.terms[reader].axes) {
                let mut cell = self.cell(sides, &point);
                cell.iter_mut().zip(shift).for_each(|(at, by)| *at += by);
                let copy = copies.entry((slot, cell)).or_insert_with_key(|key| {
                    let held = block.get(key).map(|&register| self.body.read(register));
                    let copy = self.body.variable("v", held.unwrap_or_else(|| self.read_tile(reader, &point)));
                    self.body.read(copy)
                });
                self.define(reader, point, copy.clone());
            }
        }
    }

    fn cell(&self, sides: &[TileSide], point: &Point) -> Cell {
        let copy = |side: &TileSide| self.places_of(point).find(|place| place.axis == side.axis);
        sides.iter().map(|side| copy(side).map_or(0, |place| place.copy as i64)).collect()
    }

    /// Whether another work-item reads the cell at a point.
    fn is_on_rim(&self, sides: &[TileSide], point: &Point) -> bool {
        sides.iter().zip(self.cell(sides, point)).any(|(side, at)| {
            let (len, radius) = (self.schedule[side.axis].copies, side.radius as i64);
            len < side.len && (at < radius || at + radius >= len as i64)
        })
    }
}
