//! Writes the statements of a nest, following a schedule.
//!
//! The unit of work is a [`passes::Sink`]: something that consumes terms at every point of some loops, such as a store
//! or an accumulation. [`Writer::run`] computes all that its sinks need and that the open loops determine, then opens
//! the next loop and runs again inside it. A reduction is a sink of its own making. So recursion follows the depth of
//! the loops, never that of the terms.

mod axes;
mod batches;
mod bins;
mod blocks;
mod body;
mod folds;
mod indexing;
mod interior;
mod packs;
mod passes;
mod records;
mod runs;
mod stencil;
mod steps;
mod tiles;
mod values;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use self::{
    axes::{Place, Point, Window},
    body::Body,
    folds::Accumulator,
    interior::Interior,
    passes::{Action, Sink},
    tiles::Tile,
};
use super::layout::{Grid, Schedule, Side};
use crate::{
    graph::DType,
    index::AxisSet,
    kernel::{Expr, Form, Kernel, Nest, TermId, Var},
    plan::Buffer,
    target::Machine,
};

/// Indices below this are `i32`, with room for a loop's last step to pass its end.
const NARROW_INDICES: i64 = 1 << 30;

struct Writer<'a> {
    nest: &'a Nest,
    machine: &'a Machine,
    schedule: Schedule,
    body: Body<'a>,
    /// The points that this work-group covers, of each axis that it does not cover whole.
    windows: Vec<Option<Window>>,
    /// Every point that an axis has been bound to.
    places: Vec<Place>,
    /// For each axis, those that it is bound to now, as positions in `places`.
    bindings: Vec<std::ops::Range<usize>>,
    /// What the branches around this place tell of the axes.
    interiors: Vec<Interior>,
    /// Whether one of those is the branch for the rim, which is too seldom taken to branch again.
    is_at_rim: bool,
    /// A work-item's position along a side of its group, and the length of that side.
    sides: FxHashMap<(Grid, Side), [Expr; 2]>,
    /// The terms computed so far, for each open block.
    values: Vec<FxHashMap<(TermId, Point), Expr>>,
    accumulators: FxHashMap<TermId, Accumulator>,
    /// The state of each loop of steps that has run.
    registers: FxHashMap<TermId, steps::Registers>,
    /// The terms that are read from a tile and not computed.
    tiles: FxHashMap<TermId, Tile>,
    /// The local arrays through which work-items join their results.
    scratch: FxHashMap<(DType, usize), Var>,
    /// For each fault and number of lanes, whether its checks have held so far.
    flags: BTreeMap<(u32, usize), Var>,
    /// How many rows are kept in private memory.
    kept_rows: usize,
}

pub fn write(nest: &Nest, buffers: &[Buffer], machine: &Machine, schedule: Schedule) -> Kernel {
    let index_type = if nest.magnitude() < NARROW_INDICES { DType::I32 } else { DType::I64 };
    let mut writer = Writer {
        nest,
        machine,
        body: Body::new(nest, buffers, machine, index_type),
        windows: vec![None; nest.axes.len()],
        places: Vec::new(),
        bindings: vec![0..0; nest.axes.len()],
        interiors: Vec::new(),
        is_at_rim: false,
        sides: FxHashMap::default(),
        values: vec![FxHashMap::default()],
        accumulators: FxHashMap::default(),
        registers: FxHashMap::default(),
        tiles: FxHashMap::default(),
        scratch: FxHashMap::default(),
        flags: BTreeMap::new(),
        kept_rows: 0,
        schedule,
    };
    let groups = writer.enter_group();
    writer.declare_tiles();
    writer.fill_tiles(None);
    if nest.bins.is_some() {
        writer.scatter();
    } else if let Some(overlap) = &nest.overlap {
        writer.step_tiles(overlap);
    } else {
        writer.gather_shared_rows();
        let (resets, sinks) = writer.output_sinks();
        writer.run(resets);
        writer.run(sinks);
    }
    writer.report_faults();
    let Schedule { family, grid, .. } = writer.schedule;
    Kernel { family, groups, group_size: grid.size, ..writer.body.finish() }
}

impl Writer<'_> {
    /// The sinks that clear the partial results which accumulate in memory, and those of the outputs.
    fn output_sinks(&self) -> (Vec<Sink>, Vec<Sink>) {
        let (nest, mut resets, mut sinks) = (self.nest, Vec::new(), Vec::new());
        let crossing = nest.crossing_axis().filter(|&axis| !self.bound().contains(axis));
        for (position, output) in nest.outputs.iter().enumerate() {
            if let Some(axis) = self.record_axis(output.buffer) {
                let values: Vec<_> = self.fields(output.buffer).map(|field| field.value).collect();
                let is_first = output.offset.constant() == 0;
                sinks.extend(is_first.then(|| Sink::new(Action::StoreRecords(output.buffer, axis), &values, &[])));
                continue;
            }
            let loops = [&nest.parallel[..], &output.inner].concat();
            // A stack is written by the loop whose steps give its rows.
            if let Some((id, steps)) = nest.terms.loops().find(|(_, steps)| loops.contains(&steps.time)) {
                let lanes: Vec<_> = loops.into_iter().filter(|&axis| axis != steps.time).collect();
                sinks.push(Sink::new(Action::Evaluate, &[id], &lanes));
                continue;
            }
            match (&nest.terms[output.value].form, nest.split) {
                (form, Some(split)) if crossing.is_some() && output.inner.first() == crossing.as_ref() => {
                    // The `Whereabouts` of a reduction is the next output, and accumulates with it.
                    if let Form::Fold(reduction) = form {
                        let outputs = position..position + 1 + usize::from(reduction.reducer.gives_position());
                        resets.push(Sink::new(Action::Reset(outputs.clone()), &[], &loops));
                        let loops = [&nest.parallel[..], &[split.axis], &output.inner].concat();
                        sinks.push(Sink::new(Action::AccumulateInMemory(outputs), &reduction.operands, &loops));
                    }
                }
                _ => sinks.push(Sink::new(Action::Store(position), &[output.value], &loops)),
            }
        }
        (resets, sinks)
    }

    /// The axes that have a value here.
    fn bound(&self) -> AxisSet {
        self.nest.axes.iter().copied().filter(|axis| !self.bindings[axis.id].is_empty()).collect()
    }
}
