//! What loops of steps ask of a schedule.

use super::{
    cpu::ROWS_AHEAD,
    layout::{Grid, Layout, Schedule, Side, Spread, Walk},
    survey::Survey,
};
use crate::{
    index::Axis,
    kernel::{Nest, Overlap, Term},
    target::{Machine, Processor},
};

/// How many points of an axis a lane or a work-item should hold at once, if it holds the lanes of a loop.
pub fn copies(nest: &Nest, machine: &Machine, survey: &Survey, axis: Axis) -> Option<usize> {
    let loops = nest.terms.loops().filter(|&(id, _)| nest.terms[id].axes.contains(axis));
    let (slots, has_test, body) =
        loops.map(|(_, steps)| (steps.slots, steps.has_test, survey.body(steps.time))).max()?;
    let is_cramped = machine.vector_registers() < 32;
    // A step waits for the one before. A GPU has other work-items to run meanwhile, and a CPU needs other vectors.
    let wanted = match (machine.processor, slots, body) {
        (Processor::Cpu, ..=1, ..=8) => 8,
        // Registers run out sooner without AVX-512, and a test takes one for each vector.
        (Processor::Cpu, ..=4, ..=96) if is_cramped && slots + usize::from(has_test) >= 4 => 3,
        (Processor::Cpu, ..=4, ..=96) => 4,
        (Processor::Cpu, ..=8, ..=192) => 2,
        // Counting such a step, and loading what all its lanes share, takes as long as the step itself.
        (Processor::Gpu, ..=1, ..=8) if axis.extent >= 4096 * machine.compute_units => 4,
        _ => 1,
    };
    Some(if survey.is_small() || axis.extent < wanted * machine.vector_lanes { 1 } else { wanted })
}

/// Unrolls short steps on a GPU, where counting them takes a fair part of their time and their loads can overlap.
pub fn unrolled(nest: &Nest, mut schedule: Schedule) -> Schedule {
    for (_, steps) in nest.terms.loops() {
        let body = || nest.terms.iter().filter(|(_, term)| term.axes.contains(steps.time));
        let holds_loop = |term: &Term| !((term.axes & nest.serial) - steps.time).is_empty();
        let is_innermost = !body().any(|(_, term)| holds_loop(term));
        schedule[steps.time].unroll = if is_innermost && body().count() <= 48 { 8 } else { 1 };
    }
    schedule
}

/// A work-group takes a tile of a stencil's grid, with its lanes or the rows of its work-items along the last axis.
pub fn overlapping_tiles(nest: &Nest, machine: &Machine, overlap: &Overlap) -> Schedule {
    let mut schedule = Schedule { family: "stencil", ..Schedule::serial(nest) };
    for side in &overlap.sides {
        schedule[side.axis] = Layout { walk: Walk::Span(side.core), ..Layout::looped(Spread::Serial, 1) };
    }
    let (last, others) = overlap.sides.split_last().expect("a grid has an axis");
    if machine.processor == Processor::Cpu {
        schedule[last.axis].spread = Spread::Lanes(machine.vector_lanes);
        if let Some(rows) = others.last() {
            schedule[rows.axis].lookahead = ROWS_AHEAD;
        }
        // Neighbouring rows share their loads.
        if let Some(rows) = others.last().filter(|rows| rows.radius > 0 && nest.terms.iter().len() <= 64) {
            schedule[rows.axis].copies = 4;
        }
        return schedule;
    }
    let (size, rows) = (machine.group_size(), others.iter().rfind(|side| side.len > 1));
    schedule.grid = Grid::fixed(size, if rows.is_some() { 32 } else { size });
    schedule[last.axis].spread = Spread::Threads(schedule.grid, Side::Across);
    if let Some(rows) = rows {
        schedule[rows.axis].spread = Spread::Threads(schedule.grid, Side::Down);
    }
    for side in &overlap.sides {
        let copies = side.len / schedule[side.axis].spread.width();
        schedule[side.axis] = Layout { copies, adjacent: copies, ..schedule[side.axis] };
    }
    schedule
}
