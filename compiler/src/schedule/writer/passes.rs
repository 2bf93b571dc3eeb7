//! Orders the work inside one set of open loops, and opens the next.

use std::ops::Range;

use super::{
    Writer,
    axes::{Window, letter},
    bins::Destination,
    tiles::Tile,
};
use crate::{
    index::{Axis, AxisSet},
    kernel::{Form, TermId},
    plan::BufferId,
};

/// Something that consumes terms at every point of some loops.
#[derive(Clone)]
pub struct Sink {
    pub action: Action,
    pub operands: Vec<TermId>,
    /// The loops, outermost first.
    pub loops: Vec<Axis>,
}

#[derive(Clone)]
pub enum Action {
    /// Writes the nest's output at this position.
    Store(usize),
    /// Writes all the outputs to this buffer, which has a record for each point of this axis.
    StoreRecords(BufferId, Axis),
    /// Adds an element to the registers of this reduction.
    Accumulate(TermId),
    /// Writes the initial state of the reduction that these outputs hold.
    Reset(Range<usize>),
    /// Adds an element to the reduction that these outputs hold.
    AccumulateInMemory(Range<usize>),
    /// Nothing more than having the operands computed.
    Evaluate,
    /// Writes the operand into a tile.
    Stash(Tile),
    /// Joins the second operand into the bin that the first names.
    Scatter(Destination),
}

impl Sink {
    pub fn new(action: Action, operands: &[TermId], loops: &[Axis]) -> Sink {
        Sink { action, operands: operands.to_vec(), loops: loops.to_vec() }
    }

    /// The first of its loops that is not open.
    pub fn next_loop(&self, bound: AxisSet) -> Option<Axis> {
        self.loops.iter().copied().find(|&axis| !bound.contains(axis))
    }
}

/// One trip through the inner loops. Each needs the reductions of the one before.
#[derive(Default)]
pub struct Pass {
    /// What is computed first.
    values: Vec<TermId>,
    /// The reductions that it completes.
    folds: Vec<TermId>,
    pub sinks: Vec<Sink>,
}

impl Writer<'_> {
    /// Writes everything that these sinks need, and the sinks.
    pub(super) fn run(&mut self, sinks: Vec<Sink>) {
        let mut passes = self.passes(sinks);
        let kept = self.keep_rows(&mut passes);
        for (number, Pass { values, folds, sinks }) in passes.into_iter().enumerate() {
            values.into_iter().for_each(|id| self.compute(id));
            folds.iter().for_each(|&fold| self.open_accumulator(fold));
            self.descend(sinks);
            self.close_accumulators(&folds);
            self.tiles.extend(kept.iter().filter(|row| row.pass == number).map(|row| (row.term, row.tile.clone())));
        }
        kept.iter().for_each(|row| drop(self.tiles.remove(&row.term)));
    }

    /// Whether a term needs none of its operands here.
    pub(super) fn is_given(&self, id: TermId) -> bool {
        self.tiles.contains_key(&id) || self.is_computed(id)
    }

    fn passes(&self, sinks: Vec<Sink>) -> Vec<Pass> {
        let (terms, bound) = (&self.nest.terms, self.bound());
        let mut passes = vec![Pass::default()];
        // For each term, the first pass that has all the reductions which it needs.
        let mut earliest = terms.table(0);
        let after =
            |earliest: &[usize], operands: &[TermId]| operands.iter().map(|id| earliest[id.0]).max().unwrap_or(0);

        let needed = terms.cone(sinks.iter().flat_map(|sink| sink.operands.iter().copied()), |id| self.is_given(id));
        for id in needed.into_iter().filter(|&id| !self.is_computed(id)) {
            let (term, is_tiled) = (&terms[id], self.tiles.contains_key(&id));
            let pass = if is_tiled { 0 } else { after(&earliest, term.form.operands()) };
            earliest[id.0] = pass;
            match &term.form {
                _ if !term.axes.is_subset(bound) => {}
                Form::Fold(reduction) if !is_tiled => {
                    let mut loops = reduction.axes.to_vec();
                    loops.sort_by_key(|&axis| self.nest.split.is_none_or(|split| split.axis != axis));
                    passes[pass].folds.push(id);
                    passes[pass].sinks.push(Sink::new(Action::Accumulate(id), &reduction.operands, &loops));
                    earliest[id.0] = pass + 1;
                    passes.resize_with(passes.len().max(pass + 2), Pass::default);
                }
                _ => passes[pass].values.push(id),
            }
        }
        for sink in sinks {
            // A sink rides along with a reduction over the same loop if it can, and else waits for the last pass.
            let (pass, next) = (after(&earliest, &sink.operands), sink.next_loop(bound));
            let has_company = passes[pass].sinks.iter().any(|other| other.next_loop(bound) == next);
            let pass = if has_company { pass } else { passes.len() - 1 };
            passes[pass].sinks.push(sink);
        }
        self.postpone_values(&mut passes);
        passes
    }

    /// Moves each value to the first pass that uses it, so that it holds no register until then.
    ///
    /// A GPU instead issues its first loads before all else, so that it waits for memory once.
    fn postpone_values(&self, passes: &mut [Pass]) {
        let terms = &self.nest.terms;
        let mut first_use = terms.table(usize::MAX);
        for (number, pass) in passes.iter().enumerate().rev() {
            pass.sinks.iter().flat_map(|sink| &sink.operands).for_each(|id| first_use[id.0] = number);
        }
        for (id, term) in terms.iter().rev() {
            if first_use[id.0] < usize::MAX && !self.is_given(id) {
                term.form
                    .operands()
                    .iter()
                    .for_each(|operand| first_use[operand.0] = first_use[operand.0].min(first_use[id.0]));
            }
        }
        let mut values: Vec<_> = passes.iter_mut().flat_map(|pass| pass.values.drain(..)).collect();
        values.sort_unstable();
        let loads = values.extract_if(.., |id| matches!(terms[*id].form, Form::Load(..)));
        passes[0].values.extend(loads.take(self.schedule.early_loads));
        values.into_iter().for_each(|id| passes[first_use[id.0]].values.push(id));
    }

    /// Writes the sinks whose loops are all open, and one loop for each axis that others need next.
    fn descend(&mut self, mut sinks: Vec<Sink>) {
        let bound = self.bound();
        while let Some(next) = sinks.first().map(|sink| sink.next_loop(bound)) {
            let together: Vec<_> = sinks.extract_if(.., |sink| sink.next_loop(bound) == next).collect();
            match next {
                Some(axis) => self.run_along(axis, together),
                None => together.iter().for_each(|sink| self.drain(sink)),
            }
        }
    }

    /// Runs sinks inside a loop: in blocks, if tiles are staged, sums flushed or entries batched along it.
    fn run_along(&mut self, axis: Axis, sinks: Vec<Sink>) {
        let (window, flushed) = (self.window(axis), self.blocked_sums(&sinks, axis));
        if let Some(slab) = self.schedule[axis].slab.filter(|_| self.schedule.fetches_early) {
            return self.run_slabs(axis, &window, slab, sinks);
        }
        let block_len = match (self.schedule[axis].slab, flushed.iter().map(|&(_, steps)| steps).min()) {
            (Some(slab), _) => self.body.integer(slab),
            (None, Some(steps)) => self.step(axis) * steps as i64,
            (None, None) => return self.walk(axis, &window, |writer| writer.run_step(axis, sinks)),
        };
        self.repeat(&format!("{}_block", letter(axis)), &window, block_len.clone(), 1, |writer, start| {
            let block = writer.within(axis, &window, start, &block_len);
            writer.fill_tiles(Some((axis, &block)));
            writer.walk(axis, &block, |writer| writer.run_step(axis, sinks.clone()));
            flushed.iter().for_each(|&(fold, _)| writer.flush(fold));
            if let [Sink { action: Action::Scatter(Destination::Batch(batch)), .. }] = &sinks[..] {
                writer.join_batch(batch);
            }
        });
    }

    /// Runs sinks a slab at a time. The next slab is on its way from memory while the tiles hold this one.
    fn run_slabs(&mut self, axis: Axis, window: &Window, slab: usize, sinks: Vec<Sink>) {
        let (stem, len) = (format!("{}_block", letter(axis)), self.body.integer(slab));
        let first = self.within(axis, window, window.start.clone(), &len);
        self.fill_tiles(Some((axis, &first)));
        self.repeat(&stem, window, len.clone(), 1, |writer, start| {
            // A slab past the end repeats the last point, and is never read.
            let next = writer.body.named(&stem, &start + &len);
            let next = writer.within(axis, window, next, &len);
            let stores = writer.fetch_tiles(Some((axis, &next)));
            writer.view_slab(axis, &start);
            let block = writer.within(axis, window, start, &len);
            writer.walk(axis, &block, |writer| writer.run_step(axis, sinks));
            writer.publish_tiles(stores);
        });
    }

    fn drain(&mut self, sink: &Sink) {
        let (nest, loops) = (self.nest, AxisSet::of(&sink.loops));
        match &sink.action {
            Action::Store(output) if self.store_packs(&nest.outputs[*output], loops) => {}
            Action::Store(output) => {
                for point in self.points(loops) {
                    self.store_output(&nest.outputs[*output], &point, self.value(sink.operands[0], &point));
                }
            }
            &Action::StoreRecords(buffer, axis) => self.store_records(buffer, axis),
            Action::Accumulate(fold) => self.accumulate(*fold),
            Action::Reset(outputs) => self.reset(&nest.outputs[outputs.clone()], loops),
            Action::AccumulateInMemory(outputs) => self.accumulate_in_memory(&nest.outputs[outputs.clone()], loops),
            Action::Scatter(destination) => self.deliver(destination),
            Action::Evaluate => {}
            Action::Stash(tile) => self.stash(sink.operands[0], tile),
        }
    }
}
