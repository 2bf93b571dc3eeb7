//! Loops whose steps follow one another inside a kernel.

use super::{Form, Nest, TermId, Terms};
use crate::index::{Axis, Index};

/// A loop that carries some scalars, its *slots*, from each step to the next.
///
/// Its steps are the points of an axis that is never spread. Terms that depend on a slot depend on that axis, so they
/// sit inside the loop, and all others are hoisted out of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Steps {
    /// The axis of its steps. Without a limit, its extent is only a guess.
    pub time: Axis,
    /// Tells its runs apart: it depends on their lanes, and on the steps of the loops around it.
    pub run: Index,
    /// Whether the extent of `time` limits the steps.
    pub is_limited: bool,
    /// Whether it walks `time` backwards.
    pub is_reversed: bool,
    /// How many slots it has.
    pub slots: usize,
    /// Whether each lane asks a `bool` before each step.
    pub has_test: bool,
    /// Whether an `i64` limits the steps.
    pub has_count: bool,
    /// For each slot its [`Form::Carried`], then for each its start, then its next value; the test; the count; and what
    /// each step stores.
    pub operands: Vec<TermId>,
}

impl Steps {
    /// The value of each slot before a step.
    pub fn carried(&self) -> &[TermId] {
        &self.operands[..self.slots]
    }

    /// Its value before the first.
    pub fn starts(&self) -> &[TermId] {
        &self.operands[self.slots..2 * self.slots]
    }

    /// Its value after a step.
    pub fn next(&self) -> &[TermId] {
        &self.operands[2 * self.slots..3 * self.slots]
    }

    /// Whether a lane takes a step.
    pub fn test(&self) -> Option<TermId> {
        self.has_test.then(|| self.operands[3 * self.slots])
    }

    /// The most steps that it takes.
    pub fn count(&self) -> Option<TermId> {
        self.has_count.then(|| self.operands[3 * self.slots + usize::from(self.has_test)])
    }
}

impl Terms {
    /// Every loop of steps, inner ones first.
    pub fn loops(&self) -> impl Iterator<Item = (TermId, &Steps)> {
        self.iter()
            .filter_map(|(id, term)| if let Form::Steps(steps) = &term.form { Some((id, &**steps)) } else { None })
    }
}

impl Nest {
    /// The points of a parallel axis that are written: all but its halos.
    pub fn written_len(&self, axis: Axis) -> usize {
        let sides = self.overlap.iter().flat_map(|overlap| &overlap.sides);
        axis.extent - sides.filter(|side| side.axis == axis).map(|side| 2 * side.halo).sum::<usize>()
    }
}

/// How the grid of a stencil's loop is cut into tiles, each of which takes all the steps without the others.
///
/// A tile is a *core* inside a *halo*. Each step spoils the cells within the stencil's radius of the tile's edge, and
/// the halo is as wide as the steps spoil. The halo of an outermost tile holds the cells of the grid's other side,
/// whatever the boundary: the step's own indices decide which neighbours it reads.
#[derive(Clone, Debug)]
pub struct Overlap {
    /// One for each parallel axis, in their order.
    pub sides: Vec<TileSide>,
    /// The elements of one copy of a tile.
    pub len: usize,
    /// The spare elements around each copy, which spoiled cells and idle lanes read.
    pub margin: usize,
    /// The elements of all its copies and margins.
    pub footprint: usize,
}

/// A tile along one axis.
#[derive(Clone, Copy, Debug)]
pub struct TileSide {
    /// The axis, which runs over the grid with a halo at each end.
    pub axis: Axis,
    /// The most cells that a tile has along it.
    pub len: usize,
    /// The distance between them in its memory.
    pub stride: usize,
    /// How far one step reaches.
    pub radius: usize,
    /// How far all the steps reach.
    pub halo: usize,
    /// The cells that a tile writes.
    pub core: usize,
}
