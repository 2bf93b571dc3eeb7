//! Schedules for a CPU: each work-item is alone in its group, and loops over vectors along a stretch of memory.

use super::{
    layout::{Layout, Schedule, Spread, Staging, Walk},
    steps,
    survey::{LaneCosts, Survey},
    tiling::{self, Product, Transpose},
    unroll,
};
use crate::{
    index::{Axis, AxisSet},
    kernel::{Form, Nest, is_elementary, is_inlined_on_cpu},
    target::Machine,
};

/// Less work than this, in additions, is not worth waking another core for.
const WORK_PER_ITEM: f64 = (1 << 17) as f64;
/// Enough work-items a core to even out their times.
const ITEMS_PER_CORE: usize = 16;
/// Independent vectors in flight hide the latency of an accumulation.
const VECTORS_IN_FLIGHT: usize = 4;
/// The longest vector of OpenCL C.
const MAX_LANES: usize = 16;
/// The rows of a product's register tile.
const TILE_ROWS: usize = 6;
/// Those of a tile that is half as wide.
const THIN_TILE_ROWS: usize = 8;
/// The rows of a left operand that are turned at once: whole vectors, and whole tiles.
const TURNED_ROWS: usize = 48;
/// The least width of a panel that repays staging the left operand.
const SHARING_BYTES: usize = 256;
/// The least extent along which a tile is worth filling. Without one, each row would walk all of an input again.
const LEAST_TILED: usize = 5;
/// The fewest columns of a transpose that are worth a tile.
const LEAST_TURNED_COLUMNS: usize = 16;
/// How many rows are added to a sum in memory between its load and its store.
const ROWS_AT_ONCE: usize = 4;
/// How far ahead a walk across rows fetches them.
pub const ROWS_AHEAD: usize = 4;
/// The deepest panel of a product that stays in a core's second cache.
const PANEL_DEPTH: usize = 2048;

pub fn choose(nest: &Nest, machine: &Machine) -> Schedule {
    let survey = Survey::new(nest, machine);
    if let Some(product) =
        tiling::product(nest, LEAST_TILED).filter(|product| nest.span_of(product.depth) <= PANEL_DEPTH)
    {
        panels(nest, machine, product)
    } else if let Some(transpose) =
        tiling::transpose(nest, [LEAST_TILED, LEAST_TURNED_COLUMNS]).filter(|_| !survey.is_small())
    {
        turned_tiles(nest, machine, transpose)
    } else {
        vectors(nest, machine, &survey)
    }
}

fn vectors(nest: &Nest, machine: &Machine, survey: &Survey) -> Schedule {
    let (mut schedule, width) = (Schedule::serial(nest), machine.vector_lanes);
    let short_run = (width as f64 / 2.0).min(3.0);
    let costs = LaneCosts { width, arithmetic: 1.0, access: 2.0, short_run, short_rows: short_run, joining: 10.0 };
    // Lanes along the split axis would all add into one place in memory.
    let barred = nest.crossing_axis().and(nest.split).map(|split| split.axis);
    for axis in survey.lane_axes(&costs, None, barred) {
        let accumulations = (nest.terms.folds())
            .filter(|&(id, reduction)| reduction.axes.contains(&axis) || nest.terms[id].axes.contains(axis));
        let is_long = axis.extent >= 4 * VECTORS_IN_FLIGHT * width && !survey.is_small();
        let copies = match (accumulations.count(), survey.body(axis)) {
            (1..=4, ..=24) if is_long => VECTORS_IN_FLIGHT,
            (1..=8, ..=64) | (1, ..=256) if is_long => VECTORS_IN_FLIGHT / 2,
            _ => 1,
        };
        let lanes = if is_long && waits_on_functions(nest) { (2 * width).min(MAX_LANES) } else { width };
        schedule[axis] =
            Layout::looped(Spread::Lanes(lanes), steps::copies(nest, machine, survey, axis).unwrap_or(copies));
        // A mask costs as much as the work on a row that is in the cache already.
        schedule[axis].has_plain_body = !nest.parallel.contains(&axis) && unroll::is_long(nest, machine);
        unroll::short_row(nest, machine, &mut schedule, axis);
    }

    let only_adds_rows = |&rows: &Axis| nest.terms.folds().all(|(_, reduction)| reduction.axes[..] == [rows]);
    if let Some(rows) = barred.filter(|rows| only_adds_rows(rows) && survey.body(*rows) <= 16) {
        schedule[rows] = Layout { lookahead: ROWS_AHEAD, ..Layout::looped(Spread::Serial, ROWS_AT_ONCE) };
    }
    unroll::short_axes(nest, machine, &mut schedule);

    let items = (survey.work() / WORK_PER_ITEM).clamp(1.0, (ITEMS_PER_CORE * machine.compute_units) as f64);
    let mut points = AxisSet::of(&nest.parallel).volume(&nest.axes) / items.floor();
    for &axis in nest.parallel.iter().rev().filter(|&&axis| nest.split.is_none_or(|split| split.part != axis)) {
        let span = (points.ceil() as usize).clamp(1, axis.extent).next_multiple_of(schedule[axis].step());
        if schedule[axis].spread == Spread::Serial || schedule[axis].walk != Walk::Resident {
            schedule[axis].walk = Walk::Span(span);
        }
        points /= axis.extent as f64;
    }
    schedule
}

/// Whether a nest is a map through our own elementary functions. Each is one long chain, which a core overlaps with
/// another only if their instructions alternate, as they do for a vector of two registers.
fn waits_on_functions(nest: &Nest) -> bool {
    let terms = || nest.terms.iter().map(|(_, term)| term);
    let mut functions = terms().filter_map(|term| match term.form {
        Form::Apply(op, _) if is_elementary(op) => Some(is_inlined_on_cpu(op, term.dtype)),
        _ => None,
    });
    let is_map = nest.terms.folds().next().is_none() && nest.serial.is_empty();
    is_map && terms().all(|term| term.dtype.bytes() <= 4) && functions.next() == Some(true) && functions.all(|own| own)
}

/// A work-item packs a panel of the right operand, then sweeps a register tile down the left one.
fn panels(nest: &Nest, machine: &Machine, Product { rows, columns, depth, left, right }: Product) -> Schedule {
    let (mut schedule, width) = (Schedule { family: "product", ..Schedule::serial(nest) }, machine.vector_lanes);
    // Those of one row of the tile. A vector of 8-byte elements takes two.
    let registers = machine.vector_registers() / 8;
    let is_wide = right.iter().any(|&term| nest.terms[term].dtype.bytes() > 4);
    let is_thin = !is_wide && columns.extent <= registers / 2 * width;
    let vectors = if is_wide || is_thin { registers / 2 } else { registers };
    let tile_rows = if is_thin { THIN_TILE_ROWS } else { TILE_ROWS };
    schedule[columns] = Layout::resident(Spread::Lanes(width), vectors);
    // The left operand is read a scalar at a time, which is free only for a plain load along its rows.
    let staged =
        left.into_iter().filter(|&term| nest.terms[term].form.index().is_none_or(|at| at.stride(depth) != Some(1)));
    let staged: Vec<_> = staged.map(|term| (term, tiling::runs_along(nest, term, rows, depth))).collect();
    // It is staged again for each panel.
    let shared = SHARING_BYTES / if is_wide { 8 } else { 4 };
    let is_shared = !staged.is_empty() && columns.extent >= shared && schedule[columns].step() < shared;
    let panel = if is_shared { shared } else { schedule[columns].step() };
    if is_shared {
        schedule[columns].walk = Walk::Span(panel);
    }

    let panels = AxisSet::of(&nest.parallel).volume(&nest.axes) as usize / rows.extent / panel.min(columns.extent);
    let pieces = (4 * machine.compute_units).div_ceil(panels);
    let span = rows.extent.div_ceil(pieces).max(2 * TURNED_ROWS).next_multiple_of(tile_rows);
    schedule[rows] = Layout { walk: Walk::Span(span), ..Layout::looped(Spread::Serial, tile_rows) };

    for term in right {
        let is_turned = tiling::runs_along(nest, term, depth, columns);
        schedule.stagings.push(Staging {
            term,
            axes: [depth, columns],
            shape: [PANEL_DEPTH, panel],
            pitch: panel,
            is_turned,
            is_packed: false,
        });
    }
    let slab = if staged.iter().any(|&(_, is_turned)| is_turned) { TURNED_ROWS } else { tile_rows };
    for (term, is_turned) in staged {
        let (axes, shape, pitch) = ([rows, depth], [slab, PANEL_DEPTH], PANEL_DEPTH + width);
        schedule.stagings.push(Staging { term, axes, shape, pitch, is_turned, is_packed: false });
        schedule[rows].slab = Some(slab);
    }
    schedule
}

/// A work-item turns a tile in its own memory, so that every access to a buffer walks along a row.
fn turned_tiles(nest: &Nest, machine: &Machine, Transpose { rows, columns, loads }: Transpose) -> Schedule {
    let (mut schedule, width) = (Schedule { family: "transpose", ..Schedule::serial(nest) }, machine.vector_lanes);
    let bytes: usize = loads.iter().map(|&load| nest.terms[load].dtype.bytes()).sum();
    let side = if bytes <= 4 { 256 } else { 128 };
    let spanned = |side, spread| Layout { walk: Walk::Span(side), ..Layout::looped(spread, 1) };
    schedule[columns] = spanned(side, Spread::Lanes(width));
    unroll::short_row(nest, machine, &mut schedule, columns);
    let (shape, pitch) = match schedule[columns] {
        whole @ Layout { walk: Walk::Resident, .. } => ([4 * side, whole.step()], whole.step()),
        _ => ([side; 2], side + width),
    };
    schedule[rows] = Layout { lookahead: ROWS_AHEAD, ..spanned(shape[0], Spread::Serial) };
    let staged = |term| Staging { term, axes: [rows, columns], shape, pitch, is_turned: true, is_packed: false };
    Schedule { stagings: loads.into_iter().map(staged).collect(), ..schedule }
}
