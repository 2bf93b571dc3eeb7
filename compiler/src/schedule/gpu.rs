//! Schedules for a GPU: neighbouring work-items take neighbouring elements, and each holds a few of them.

use super::{
    layout::{Grid, Layout, PACK, Schedule, Side, Spread, Staging, Walk},
    steps,
    survey::{LaneCosts, Survey},
    tiling::{self, Product, Transpose},
    unroll,
};
use crate::{
    index::{Axis, AxisSet},
    kernel::{Form, Nest, TermId},
    target::Machine,
};

/// The group that tiles are cut for.
const TILING_GROUP: usize = 256;
/// The most elements of a row that a work-item keeps in registers.
const MAX_RESIDENT: usize = 16;
/// The work-items that keep one compute unit busy.
const ITEMS_PER_UNIT: usize = 1024;
/// How many arrays a work-item starts to load before it computes anything.
const EARLY_LOADS: usize = 8;
/// Packs need lengths that are multiples of four, and so a text of their own. It pays from so many points a unit.
const MIN_PACKED_POINTS: usize = 1 << 14;
/// From so many outputs a unit, a product has the work-items to spare for tiles of 64 outputs each, and of 128.
const LARGE_PRODUCT: usize = 6 << 10;
const HUGE_PRODUCT: usize = 96 << 10;
/// The steps of a product between two fillings of its tiles.
const SLAB: usize = 16;
/// The least extent along which a tile is worth filling.
const LEAST_TILED: usize = 5;
/// The work-items whose accesses coalesce.
const WARP: usize = 32;

pub fn choose(nest: &Nest, machine: &Machine) -> Schedule {
    let survey = Survey::new(nest, machine);
    let is_ample = |Transpose { rows, columns, .. }: &Transpose| rows.extent * columns.extent >= TILING_GROUP;
    let tiled = match tiling::product(nest, LEAST_TILED) {
        _ if machine.group_size() < TILING_GROUP || survey.is_small() => None,
        Some(product) => Some(slabs(nest, machine, product)),
        None => {
            tiling::transpose(nest, [LEAST_TILED; 2]).filter(is_ample).map(|transpose| turned_tiles(nest, transpose))
        }
    };
    let bytes = |staging: &Staging| staging.shape[0] * staging.pitch * nest.terms[staging.term].dtype.bytes();
    let fits = |schedule: &Schedule| schedule.stagings.iter().map(bytes).sum::<usize>() <= machine.local_bytes;
    tiled.filter(fits).unwrap_or_else(|| {
        let costs =
            LaneCosts { width: WARP, arithmetic: 0.05, access: 8.0, short_run: 16.0, short_rows: 4.0, joining: 30.0 };
        let across = survey.lane_axes(&costs, nest.crossing_axis(), None);
        let mut schedule = match across.iter().find(|axis| nest.parallel.contains(axis)) {
            Some(&axis) => across_points(nest, machine, &survey, axis),
            None => across_rows(nest, machine, &survey, &across),
        };
        let unrolled = unroll::short_axes(nest, machine, &mut schedule);
        if !unrolled.is_empty() {
            schedule.layouts.iter_mut().for_each(|layout| layout.unroll = layout.unroll.min(2));
        }
        let packs_pay = survey.points() >= (MIN_PACKED_POINTS * machine.compute_units) as f64;
        for axis in across.into_iter().chain(unrolled).filter(|_| packs_pay) {
            if schedule[axis].copies >= PACK && suits_packs(nest, axis) {
                schedule[axis] = Layout { adjacent: PACK, is_packed: true, ..schedule[axis] };
            }
        }
        Schedule { early_loads: EARLY_LOADS, ..schedule }
    })
}

/// Whether every access along an axis can be by packs. One that is not would no longer coalesce.
fn suits_packs(nest: &Nest, axis: Axis) -> bool {
    let mut stores = nest.outputs.iter().map(|output| &output.offset).filter(|index| index.axes().contains(axis));
    let terms: Vec<_> = nest.terms.iter().map(|(id, _)| id).collect();
    nest.bins.is_none() && are_packs(nest, axis, &terms) && stores.all(|index| index.runs_in_packs(axis, PACK))
}

/// Whether every load among these terms can be by packs along an axis.
fn are_packs(nest: &Nest, axis: Axis, terms: &[TermId]) -> bool {
    let is_packed = |&id: &TermId| match &nest.terms[id].form {
        Form::Load(_, index) => !index.axes().contains(axis) || index.runs_in_packs(axis, PACK),
        _ => true,
    };
    [axis.extent, nest.span_of(axis)].iter().all(|len| len.is_multiple_of(PACK)) && terms.iter().all(is_packed)
}

/// Work-items lie across a parallel axis. A group's rows take another one, or share a reduction if points are few.
fn across_points(nest: &Nest, machine: &Machine, survey: &Survey, axis: Axis) -> Schedule {
    let (mut schedule, size, units) = (Schedule::serial(nest), machine.group_size(), machine.compute_units);
    let points = AxisSet::of(&nest.parallel).volume(&nest.axes) as usize;
    // The last reduction is an outermost one.
    let reduced = nest.terms.folds().map(|(_, reduction)| reduction.axes[0]).rfind(|&axis| !nest.serial.contains(axis));
    let reduced = nest.split.map(|split| split.axis).or(reduced);
    let has_few_points = reduced.is_some() && (points < 128 * units || axis.extent < 128);
    let copies = if has_few_points { 1 } else { copies_within(survey.body(axis), 4) };
    let copies = steps::copies(nest, machine, survey, axis).unwrap_or(copies);

    // Copies along a short row would leave gaps between the accesses of a warp, unless they make packs.
    let rows = longest_parallel(nest, axis.into());
    let is_short = axis.extent < WARP && reduced.is_none() && nest.serial.is_empty() && !survey.is_small();
    let copies_down = if is_short && rows.is_some() && !suits_packs(nest, axis) { copies } else { 1 };
    let (items, copies) = (points / copies, copies / copies_down);

    let mut across = axis.extent.div_ceil(copies).next_power_of_two().min(size);
    let down = if reduced.is_some() && items < ITEMS_PER_UNIT * units {
        across = across.min((items / (8 * units)).next_power_of_two().max(8));
        reduced
    } else {
        rows.or(reduced.filter(|_| across < size))
    };
    schedule.grid = if down.is_some() { Grid { size, across, is_fixed: false } } else { Grid::fixed(size, size) };
    schedule[axis] = Layout::resident(Spread::Threads(schedule.grid, Side::Across), copies);
    if let Some(down) = down {
        schedule[down] =
            Layout { spread: Spread::Threads(schedule.grid, Side::Down), copies: copies_down, ..schedule[down] };
    }
    if let Some(reduced) = reduced {
        // Unrolling a short body puts several loads in flight. A long one is left to the driver.
        schedule[reduced].unroll = match survey.body(reduced) {
            ..=8 if !survey.is_small() => 8,
            9..=32 if !survey.is_small() => 4,
            _ => 1,
        };
        schedule[reduced].walk = if down == Some(reduced) { Walk::Apart } else { Walk::Whole };
    }
    schedule
}

/// Work-items lie across inner axes, and the rows of a group take different rows of the array.
fn across_rows(nest: &Nest, machine: &Machine, survey: &Survey, axes: &[Axis]) -> Schedule {
    let (mut schedule, size) = (Schedule::serial(nest), machine.group_size());
    let Some(&longest) = axes.iter().max_by_key(|axis| axis.extent) else { return schedule };
    let split = nest.split.map(|split| split.axis);
    let down = longest_parallel(nest, AxisSet::EMPTY).or(split).filter(|_| split.is_none_or(|s| !axes.contains(&s)));

    // Fewer work-items to a row repeat less of the row's own work, if their registers can hold the rest.
    let copies = match (longest.extent, survey.body(longest)) {
        (..=128, body) | (..256, body @ ..=6) => copies_within(body, 4),
        (extent, body @ 7..) if extent <= 8 * size => copies_within(body, 8),
        (_, body) => copies_within(body, MAX_RESIDENT),
    };
    let across = longest.extent.div_ceil(copies).next_power_of_two();
    let has_rows = down.is_some() && across < size;
    // If that would leave few work-items, the rows share a reduction that each would otherwise walk alone.
    let items = AxisSet::of(&nest.parallel).volume(&nest.axes) as usize * across;
    let walked = nest.terms.folds().flat_map(|(_, reduction)| reduction.axes.iter().copied());
    let walked = walked.filter(|axis| !axes.contains(axis) && !nest.serial.contains(*axis) && axis.extent >= 32);
    let shared = walked.max_by_key(|axis| axis.extent).filter(|_| items < ITEMS_PER_UNIT / 4 * machine.compute_units);
    let down = down.map(|rows| shared.unwrap_or(rows));
    schedule.grid = if has_rows { Grid { size, across, is_fixed: false } } else { Grid::fixed(size, size) };
    if let Some(down) = down.filter(|_| has_rows) {
        schedule[down].spread = Spread::Threads(schedule.grid, Side::Down);
    }
    let spread = Spread::Threads(schedule.grid, Side::Across);
    for &axis in axes {
        let needed = axis.extent.div_ceil(spread.width()).next_power_of_two();
        let needed = if axis == longest { needed.max(copies) } else { needed };
        let fits_registers = down.is_some() && needed <= copies_within(survey.body(axis), MAX_RESIDENT);
        schedule[axis] = if fits_registers || Some(axis) == nest.crossing_axis() {
            Layout::resident(spread, needed)
        } else {
            Layout::looped(spread, copies_within(survey.body(axis), if Some(axis) == split { 8 } else { 4 }))
        };
    }
    schedule
}

/// A group stages a slab of both operands, and each work-item multiplies them into a register tile.
fn slabs(nest: &Nest, machine: &Machine, Product { rows, columns, depth, left, right }: Product) -> Schedule {
    let outputs = AxisSet::of(&nest.parallel).volume(&nest.axes) as usize / machine.compute_units;
    let is_large = outputs >= LARGE_PRODUCT && rows.extent.min(columns.extent) > 32;
    let is_plain = |&term: &TermId| nest.terms[term].dtype.bytes() <= 4 && nest.terms[term].form.index().is_some();
    // For rows and for columns: the work-items along that side of a group, and the outputs of each.
    let [down, across] = match (rows.extent, columns.extent) {
        (128.., 128..) if outputs >= HUGE_PRODUCT && left.iter().chain(&right).all(is_plain) => [(16, 8), (8, 16)],
        (_, ..=64) if is_large => [(16, 4), (8, 8)],
        _ if is_large => [(8, 8), (16, 8)],
        (rows, columns) => [rows, columns].map(|extent| (if extent <= 32 { 8 } else { 16 }, 4)),
    };
    let grid = Grid::fixed(down.0 * across.0, across.0);
    let mut schedule = Schedule { family: "product", grid, fetches_early: true, ..Schedule::serial(nest) };
    for (side, axis, terms, copies) in [(Side::Down, rows, left, down.1), (Side::Across, columns, right, across.1)] {
        let is_packed = is_large && side == Side::Across && axis.extent.is_multiple_of(PACK);
        schedule[axis] = Layout { adjacent: PACK, is_packed, ..Layout::resident(Spread::Threads(grid, side), copies) };
        let width = schedule[axis].step();
        schedule.stagings.extend(terms.into_iter().map(|term| {
            let is_turned = tiling::runs_along(nest, term, depth, axis);
            let along = if is_turned { depth } else { axis };
            let is_packed = is_large && are_packs(nest, along, &nest.terms.cone([term], |_| false));
            // The padding spreads a column over the banks of local memory, and keeps rows aligned.
            Staging { term, axes: [depth, axis], shape: [SLAB, width], pitch: width + 4, is_turned, is_packed }
        }));
    }
    schedule[depth] = Layout { slab: Some(SLAB), unroll: SLAB, ..Layout::looped(Spread::Serial, 1) };
    schedule
}

/// A group turns a tile in local memory, so that every access to a buffer coalesces.
fn turned_tiles(nest: &Nest, Transpose { rows, columns, loads }: Transpose) -> Schedule {
    let side = |axis: Axis| axis.extent.next_power_of_two().min(WARP);
    let shape = if side(rows) < WARP {
        [side(rows), WARP * WARP / side(rows)]
    } else {
        [WARP * WARP / side(columns), side(columns)]
    };
    // The padding spreads what a warp writes over the banks of local memory.
    let (grid, pitch) = (Grid::fixed(TILING_GROUP, shape[1].min(WARP)), shape[1] + WARP.div_ceil(shape[0]));
    let staged = |term| Staging { term, axes: [rows, columns], shape, pitch, is_turned: true, is_packed: false };
    let stagings = loads.into_iter().map(staged).collect();
    let mut schedule = Schedule { family: "transpose", grid, stagings, ..Schedule::serial(nest) };
    for (axis, side, len) in [(rows, Side::Down, shape[0]), (columns, Side::Across, shape[1])] {
        let spread = Spread::Threads(grid, side);
        schedule[axis] = Layout::resident(spread, len / spread.width());
    }
    schedule
}

/// The most copies, up to `wanted`, that keep a body of so many statements quick to build.
fn copies_within(body: usize, wanted: usize) -> usize {
    (768 / body.max(1) + 1).next_power_of_two().div_ceil(2).min(wanted)
}

fn longest_parallel(nest: &Nest, taken: AxisSet) -> Option<Axis> {
    let is_free = |axis: &Axis| !taken.contains(*axis) && nest.split.is_none_or(|split| split.part != *axis);
    nest.parallel.iter().copied().filter(is_free).max_by_key(|axis| axis.extent)
}
