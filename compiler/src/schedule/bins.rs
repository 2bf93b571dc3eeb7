//! Schedules for scatters, on both kinds of processor.
//!
//! A CPU computes entries a vector at a time and joins them in batches, unless a row fills vectors by itself. A GPU's
//! work-items lie across a row's columns and down the entries.

use super::layout::{Grid, Layout, PACK, Schedule, Side, Spread, Walk};
use crate::{
    kernel::{Bins, Method, Nest, Team},
    target::{Machine, Processor},
};

/// The fewest columns that are worth a CPU's work-item of their own.
const MIN_COLUMNS: usize = 256;
/// How many entries a CPU computes before it joins them.
const BATCH: usize = 256;

pub fn choose(nest: &Nest, bins: &Bins, machine: &Machine) -> Schedule {
    let family = match bins.method {
        Method::Tables => "tables",
        Method::Atomic => "scatter",
        Method::Runs { .. } => "runs",
    };
    let (mut schedule, split) =
        (Schedule { family, ..Schedule::serial(nest) }, nest.split.expect("entries are cut into parts"));
    let (width, lanes) = (bins.width(), machine.vector_lanes);
    if machine.processor == Processor::Cpu {
        let along_rows = bins.columns.filter(|_| 2 * width >= lanes);
        // Several vectors of bins at once let the processor overlap computing them with counting them.
        let is_light = bins.method == Method::Tables && along_rows.is_none() && nest.terms.iter().len() <= 32;
        let copies = if is_light { 4 } else { 1 };
        schedule[along_rows.unwrap_or(split.axis)] = Layout::looped(Spread::Lanes(lanes), copies);
        // A run is walked for one column at a time, but a table takes a whole row at each step.
        if along_rows.is_none() && (bins.columns.is_none() || matches!(bins.method, Method::Runs { .. })) {
            schedule[split.axis].slab = Some(BATCH);
        }
        if let Some(columns) = bins.columns {
            let others: usize = nest.parallel.iter().filter(|&&axis| axis != columns).map(|axis| axis.extent).product();
            let span = width.div_ceil((4 * machine.compute_units).div_ceil(others)).max(MIN_COLUMNS);
            schedule[columns].walk = Walk::Span(span.next_multiple_of(lanes));
        }
        return schedule;
    }

    let dtype = nest.terms[nest.outputs[0].value].dtype;
    let team = match bins.method {
        Method::Tables => Team::for_tables(machine, dtype, bins.count, width).expect("tables are chosen if they fit"),
        _ => Team::whole(machine, width),
    };
    schedule.grid = Grid::fixed(team.size, team.across);
    let (down, copies) = (Spread::Threads(schedule.grid, Side::Down), split.chunk / team.down());
    schedule[split.axis] = match bins.method {
        // Several loads in flight hide the latency of memory.
        Method::Tables => match nest.terms.iter().len() {
            ..=16 => Layout::looped(down, 16),
            17..=64 => Layout::looped(down, 8),
            _ => Layout::looped(down, 2),
        },
        Method::Atomic => Layout::resident(down, copies),
        Method::Runs { .. } => Layout { adjacent: copies, ..Layout::resident(down, copies) },
    };
    let list = schedule[split.axis];
    if let Some(columns) = bins.columns {
        schedule[columns] = Layout::resident(Spread::Threads(schedule.grid, Side::Across), 1);
    } else if [list.copies, split.axis.extent].iter().all(|len| len.is_multiple_of(PACK)) {
        schedule[split.axis] = Layout { adjacent: PACK, is_packed: true, ..list };
    }
    schedule
}
