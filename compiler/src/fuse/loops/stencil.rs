//! Recognises a stencil from the indices at which a step reads its state, and chooses its tiles.
//!
//! It does not matter how the stencil was written. Along each lane, each read must be a fixed distance away, apart
//! from a few cells at the ends of the axis, where the boundary may bend it.

use super::{InnerLoop, Unfolded};
use crate::{
    index::{Axis, Index},
    kernel::{Overlap, TileSide},
    target::{Machine, Processor},
};

/// How far from the ends of an axis a boundary may act.
const RIM: i64 = 32;
/// The most steps that one launch takes.
const MAX_DEPTH: usize = 32;
/// The memory for a CPU's tiles, which stay in a core's second cache. That is larger where it has 16 lanes.
const CACHE_BYTES: [usize; 2] = [160 << 10, 600 << 10];
/// The work-items that a GPU's tiles are cut for.
const GROUP: usize = 256;
/// The bytes of state and other inputs that each of those keeps in registers.
const BLOCK_BYTES: usize = 136;
/// The most terms in a step of its block, by whether the grid is large enough to repay a longer build.
const BLOCK_TERMS: [usize; 2] = [384, 1536];
/// A last axis up to this long is better unrolled than given lanes.
const TINY_EXTENT: usize = 4;

/// The tiles of a loop over a stencil.
pub struct Stencil {
    /// The most steps that they are worth taking at once.
    pub depth: usize,
    /// For each lane, how far a step reaches.
    radii: Vec<usize>,
    /// For each lane, the cells of a tile.
    lens: Vec<usize>,
    /// What each row of a tile is longer by in memory, so that its rows do not contend for one part of a cache.
    padding: usize,
    /// How many tiles keep the device busy, if it pays to make them smaller for that.
    least_tiles: usize,
    /// How many copies of a tile there are in memory.
    copies: usize,
}

/// The values of `index - axis`, each with the shortest way to go as far around the axis, unless they are many.
pub fn displacements(index: &Index, axis: Axis) -> Option<Vec<(i64, i64)>> {
    let (distance, len) = (index.clone() - axis, axis.extent as i64);
    let is_even = len <= 2 * RIM || distance.on(axis, &(RIM..len - RIM)).as_constant().is_some();
    let ends = (0..len.min(RIM + 1)).chain((len - RIM).max(0)..len);
    let value =
        |at: i64| distance.substitute(&|other| if other == axis { at.into() } else { other.into() }).as_constant();
    let mut values = ends.map(value).collect::<Option<Vec<_>>>()?;
    values.sort_unstable();
    values.dedup();
    is_even.then(|| values.into_iter().map(|value| (value, (value + len / 2).rem_euclid(len) - len / 2)).collect())
}

impl Stencil {
    /// The tiles for a loop, if it is a stencil and they pay.
    pub fn of(inner: &InnerLoop, unfolded: &Unfolded, machine: &Machine) -> Option<Stencil> {
        let (lanes, carried) = (&inner.lanes, inner.kind.carried);
        let is_plain = inner.step.results().len() == carried && !inner.kind.reversed && !inner.step.may_fail();
        let are_grids = (0..carried).all(|number| inner.lanes_of(number).iter().all(Option::is_some));
        if !is_plain || !are_grids || *lanes.last()? <= TINY_EXTENT || !inner.nested.is_empty() {
            return None;
        }
        let mut radii = vec![0; lanes.len()];
        for (number, at) in unfolded.state_reads(inner) {
            for ((index, own), radius) in inner.holder(number, at).iter().zip(&unfolded.lanes).zip(&mut radii) {
                let reach = displacements(index, own.as_axis()?)?.iter().map(|(_, shift)| shift.abs()).max()?;
                *radius = (reach as usize).max(*radius);
            }
        }
        let state = inner.step.results().iter().map(|&id| inner.step[id].ty.bytes() as f64);
        let cell_bytes = (state.sum::<f64>() / inner.volume()).round() as usize;
        let mut stencil = match machine.processor {
            Processor::Cpu => Stencil::for_cache(radii, cell_bytes, machine),
            Processor::Gpu => {
                let grids =
                    unfolded.inputs.iter().filter(|(_, at)| at.iter().any(|index| index.as_constant().is_none()));
                let registers = BLOCK_BYTES / cell_bytes.max(4 * grids.count());
                let block = registers.min(BLOCK_TERMS[usize::from(inner.volume() >= 1e6)] / unfolded.terms.max(1));
                Stencil::for_registers(radii, cell_bytes, block, machine)
            }
        }?;

        // In units of one step's arithmetic over the grid: a trip to memory, and a launch.
        let launch = if machine.processor == Processor::Gpu { 1 << 26 } else { 1 << 18 };
        let traffic = (16.0 * cell_bytes as f64 + f64::from(launch) / inner.volume()) / inner.work;
        let cost = |depth: usize| Some(stencil.excess(lanes, depth)? * (1.0 + traffic / depth as f64));
        let costs = (2..=MAX_DEPTH).map_while(|depth| Some((depth, cost(depth)?)));
        let (depth, least) = costs.min_by(|a, b| a.1.total_cmp(&b.1))?;
        stencil.depth = depth;
        (least < 0.8 * (1.0 + traffic)).then_some(stencil)
    }

    /// Two copies of a tile that stay in a core's cache. A CPU reads memory faster in longer rows.
    fn for_cache(radii: Vec<usize>, cell_bytes: usize, machine: &Machine) -> Option<Stencil> {
        let (last, mut lens) = (radii.len() - 1, vec![1; radii.len()]);
        let has_rows = radii[..last].iter().any(|&radius| radius > 0);
        lens[last] = 64;
        let (padding, least_tiles) = (machine.vector_lanes, machine.compute_units);
        let cache_bytes = CACHE_BYTES[usize::from(machine.vector_lanes == 16)];
        let fits =
            |tile: &Stencil| tile.footprint() * cell_bytes <= cache_bytes && (has_rows || tile.lens[last] <= 4096);
        Stencil { depth: 0, radii, lens, padding, least_tiles, copies: 2 }.grown(4, |_, len| 2 * len, fits)
    }

    /// A tile in which each work-item of a group has a block of odd width, and of at most `block` cells.
    fn for_registers(radii: Vec<usize>, cell_bytes: usize, block: usize, machine: &Machine) -> Option<Stencil> {
        let (last, mut items) = (radii.len() - 1, vec![1; radii.len()]);
        match radii[..last].iter().rposition(|&radius| radius > 0) {
            Some(rows) => (items[rows], items[last]) = (GROUP / 32, 32),
            None => items[last] = GROUP,
        }
        let longer = |axis: usize, len: usize| len + items[axis] * if axis == last { 2 } else { 1 };
        let fits = |tile: &Stencil| {
            let has_room = machine.group_size() == GROUP && tile.footprint() * cell_bytes < machine.local_bytes;
            has_room && tile.strides()[0] <= GROUP * block
        };
        Stencil { depth: 0, radii, lens: items.clone(), padding: 0, least_tiles: 1, copies: 1 }.grown(1, longer, fits)
    }

    /// The largest tile that fits, longest where the stencil reaches furthest. The last axis counts `preference` times.
    fn grown(
        mut self,
        preference: usize,
        longer: impl Fn(usize, usize) -> usize,
        fits: impl Fn(&Stencil) -> bool,
    ) -> Option<Stencil> {
        let reach = |axis: usize| self.radii[axis] * if axis + 1 == self.radii.len() { preference } else { 1 };
        let mut growing: Vec<_> =
            (0..self.radii.len()).map(|axis| (axis, reach(axis))).filter(|&(_, by)| by > 0).collect();
        let is_stencil = !growing.is_empty();
        while let Some(&(axis, _)) = growing.iter().max_by(|a, b| (a.1 * self.lens[b.0]).cmp(&(b.1 * self.lens[a.0]))) {
            let before = self.lens[axis];
            self.lens[axis] = longer(axis, before);
            if !fits(&self) {
                self.lens[axis] = before;
                growing.retain(|&(other, _)| other != axis);
            }
        }
        (is_stencil && fits(&self)).then_some(self)
    }

    /// The elements of a tile's copies, and of the margins around them.
    fn footprint(&self) -> usize {
        self.copies * (self.strides()[0] + self.margin()) + self.margin()
    }

    /// The elements of a tile's memory, and then the distance between its cells along each lane.
    fn strides(&self) -> Vec<usize> {
        let (last, rest) = self.lens.split_last().expect("a grid has an axis");
        let outer = rest.iter().rev().scan(last + self.padding, |stride, len| {
            *stride *= len;
            Some(*stride)
        });
        let mut strides: Vec<_> = [1, last + self.padding].into_iter().chain(outer).collect();
        strides.reverse();
        strides
    }

    /// Spoiled cells read a radius beyond the tile, and idle work-items up to a group's rows.
    fn margin(&self) -> usize {
        let reach: usize = self.radii.iter().zip(&self.strides()[1..]).map(|(radius, stride)| radius * stride).sum();
        let rows =
            self.lens.iter().zip(&self.strides()[1..]).rev().skip(1).find(|(len, _)| **len > 1).map(|(_, at)| *at);
        let idle = if self.copies == 1 { rows.map_or(GROUP, |stride| GROUP / 32 * stride) } else { 16 };
        (reach + idle).next_multiple_of(16)
    }

    /// How many cells the tiles compute in a step for each of the grid, unless their halos leave them no core.
    fn excess(&self, lanes: &[usize], depth: usize) -> Option<f64> {
        let along = |((&extent, &len), &radius): ((&usize, &usize), &usize)| {
            let core = len.checked_sub(2 * radius * depth).filter(|&core| core > 0)?.min(extent);
            Some((core + 2 * radius * depth) as f64 / core as f64)
        };
        lanes.iter().zip(&self.lens).zip(&self.radii).map(along).product()
    }

    /// The tiles that take `steps` over a grid with these axes.
    pub fn overlap(&self, axes: &[Axis], steps: usize) -> Overlap {
        let (strides, mut wanted) = (self.strides(), self.least_tiles);
        let sides = axes.iter().enumerate().map(|(lane, &axis)| {
            let (len, radius) = (self.lens[lane], self.radii[lane]);
            let halo = radius * steps;
            let needed = axis.extent.div_ceil(len - 2 * halo);
            let affordable = axis.extent / (8 * halo).max(if lane + 1 == axes.len() { 256 } else { 1 });
            let tiles = needed.next_multiple_of(wanted).min(affordable).max(needed);
            wanted = if tiles >= wanted { 1 } else { wanted.div_ceil(tiles) };
            // Rows of whole vectors have no ragged step.
            let unit = if lane + 1 == axes.len() { self.padding.max(1) } else { 1 };
            let core = (axis.extent.div_ceil(tiles) + 2 * halo).next_multiple_of(unit) - 2 * halo;
            let axis = Axis { extent: axis.extent + 2 * halo, ..axis };
            TileSide { axis, len, stride: strides[lane + 1], radius, halo, core }
        });
        Overlap { sides: sides.collect(), len: strides[0], margin: self.margin(), footprint: self.footprint() }
    }
}
