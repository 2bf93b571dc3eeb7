//! A schedule as data.

use std::ops;

use crate::{
    index::{Axis, AxisSet},
    kernel::{Nest, TermId},
};

/// How many neighbours a GPU's work-item loads at once.
pub const PACK: usize = 4;

/// How one nest runs.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// A word for its shape, for the kernel's name.
    pub family: &'static str,
    /// The layout of each axis, by its id.
    pub layouts: Vec<Layout>,
    /// The work-items of a group.
    pub grid: Grid,
    /// The terms that are computed a tile at a time.
    pub stagings: Vec<Staging>,
    /// How many loads in each block come before everything else.
    pub early_loads: usize,
    /// Whether the terms of the next slab are computed into registers before this one is used.
    pub fetches_early: bool,
}

impl Schedule {
    /// A schedule to start from, in which each work-item is alone and takes one parallel point.
    pub fn serial(nest: &Nest) -> Schedule {
        let family = match nest.terms.folds().next() {
            _ if nest.split.is_some() => "partial",
            _ if !nest.serial.is_empty() => "loop",
            Some(_) if nest.outputs.iter().any(|output| !output.inner.is_empty()) => "rows",
            Some(_) => "reduce",
            None => "map",
        };
        let layouts = vec![Layout::looped(Spread::Serial, 1); nest.axes.len()];
        let mut schedule = Schedule {
            family,
            layouts,
            grid: Grid::fixed(1, 1),
            stagings: Vec::new(),
            early_loads: 0,
            fetches_early: false,
        };
        nest.parallel.iter().for_each(|&axis| schedule[axis] = Layout::resident(Spread::Serial, 1));
        schedule
    }

    /// How many statements compute the terms of a nest.
    pub fn statements(&self, nest: &Nest) -> usize {
        let copies = |axes: AxisSet| axes.among(&nest.axes).map(|axis| self[axis].copies).product::<usize>();
        nest.terms.iter().map(|(_, term)| copies(term.axes)).sum()
    }
}

impl ops::Index<Axis> for Schedule {
    type Output = Layout;

    fn index(&self, axis: Axis) -> &Layout {
        &self.layouts[axis.id]
    }
}

impl ops::IndexMut<Axis> for Schedule {
    fn index_mut(&mut self, axis: Axis) -> &mut Layout {
        &mut self.layouts[axis.id]
    }
}

/// How the points of an axis are dealt out. One *step* covers `copies` points for each lane or work-item.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// What takes neighbouring points.
    pub spread: Spread,
    /// How many points each lane or work-item holds at once.
    pub copies: usize,
    /// How many of those are neighbours, so that one instruction can read them from local memory.
    pub adjacent: usize,
    /// Whether those make whole packs, which are loaded from buffers and stored to them as vectors.
    pub is_packed: bool,
    /// Whether the steps whose lanes are all inside the window have a body of their own, with no masks.
    pub has_plain_body: bool,
    /// How many steps a work-group takes.
    pub walk: Walk,
    /// If the loop runs in blocks, for which tiles are staged or a scatter's entries wait, the points of one.
    pub slab: Option<usize>,
    /// How many steps the driver is asked to unroll.
    pub unroll: usize,
    /// How many points ahead a CPU fetches memory early, along at most one axis. With none, it fetches the next page.
    pub lookahead: usize,
}

impl Layout {
    /// An axis that a loop runs along, from end to end.
    pub fn looped(spread: Spread, copies: usize) -> Layout {
        Layout {
            spread,
            copies,
            adjacent: 1,
            is_packed: false,
            has_plain_body: false,
            walk: Walk::Whole,
            slab: None,
            unroll: 1,
            lookahead: 0,
        }
    }

    /// An axis that needs no loop.
    pub fn resident(spread: Spread, copies: usize) -> Layout {
        Layout { walk: Walk::Resident, ..Layout::looped(spread, copies) }
    }

    /// What takes neighbouring points within a step.
    pub fn neighbours(&self) -> Spread {
        if self.walk == Walk::Apart { Spread::Serial } else { self.spread }
    }

    /// The points of one step.
    pub fn step(&self) -> usize {
        self.spread.width() * self.copies
    }
}

/// How many steps a work-group takes along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    /// One, so that all its points stay in registers. Along a parallel axis, other groups take the rest.
    Resident,
    /// As many as cover this many points of a parallel axis.
    Span(usize),
    /// As many as cover an inner axis, or the group's part of the split one.
    Whole,
    /// As `Whole`, but each work-item walks a stretch of its own, with no ragged step. It must meet no barrier there.
    Apart,
}

/// What takes neighbouring points of an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// Nothing: they come one after another.
    Serial,
    /// So many lanes of a vector. No term depends on two such axes.
    Lanes(usize),
    /// One side of a work-group. No term depends on two axes along the same side.
    Threads(Grid, Side),
}

impl Spread {
    /// How many points it takes at once.
    pub fn width(self) -> usize {
        match self {
            Spread::Serial => 1,
            Spread::Lanes(lanes) => lanes,
            Spread::Threads(grid, Side::Across) => grid.across,
            Spread::Threads(grid, Side::Down) => grid.size / grid.across,
        }
    }
}

/// A work-group seen as a rectangle. Both sides are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    /// All its work-items.
    pub size: usize,
    /// Those of one row, which are consecutive.
    pub across: usize,
    /// Whether `across` is in the kernel's text. Otherwise it is an argument, and many lengths share a build.
    pub is_fixed: bool,
}

impl Grid {
    /// A rectangle whose sides are in the kernel's text.
    pub fn fixed(size: usize, across: usize) -> Grid {
        Grid { size, across, is_fixed: true }
    }

    /// Whether a side is one work-item long in every launch.
    pub fn lacks(self, side: Side) -> bool {
        self.is_fixed && Spread::Threads(self, side).width() == 1
    }
}

/// A side of a [`Grid`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// Along a row: consecutive work-items, whose accesses to neighbouring elements coalesce.
    Across,
    /// From row to row.
    Down,
}

/// A term that is computed for a tile of two axes at once: for each slab, if either has slabs, and else once.
#[derive(Clone, Copy, Debug)]
pub struct Staging {
    pub term: TermId,
    /// The axes of the tile's rows and columns. Its readers move along the columns.
    pub axes: [Axis; 2],
    /// How many rows and columns it has.
    pub shape: [usize; 2],
    /// The distance between its rows.
    pub pitch: usize,
    /// Whether the term's inputs are contiguous down the rows instead, so that filling the tile turns them.
    pub is_turned: bool,
    /// Whether a GPU loads those inputs in packs.
    pub is_packed: bool,
}
