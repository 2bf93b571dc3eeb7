//! The terms of a loop that runs inside a kernel.

use std::mem;

use rustc_hash::FxHashMap;

use super::NestBuilder;
use crate::{
    fuse::{
        collapse::rewrite_axes,
        indexing::Source,
        loops::{InnerLoop, Stencil, Unfolded, displacements, source_in_step},
        reads::Instance,
    },
    graph::{DType, Graph, Id, Op, Pointwise},
    index::{Axis, Coordinates, Index, offset, row_major_strides},
    kernel::{Arithmetic, Form, Nest, Steps, TermId},
    plan::BufferId,
};

/// A loop whose step is being built.
pub struct Scope<'a> {
    inner: &'a InnerLoop,
    /// The buffers that its gathers read, by the numbers of its parameters.
    tables: FxHashMap<usize, BufferId>,
    /// The sum of its axis of time and those of the loops around it.
    times: Index,
    time: Axis,
}

impl<'a> NestBuilder<'_, 'a> {
    /// The loop that a node of the graph being built is.
    pub(super) fn inner_loop(&self, instance: &Instance) -> &'a InnerLoop {
        &self.scope.as_ref().map_or(&self.memory.policy.loops, |scope| &scope.inner.nested)[&instance.node]
    }

    /// The graph whose nodes are being built.
    pub(super) fn graph(&self) -> &'a Graph {
        self.scope.as_ref().map_or(self.memory.policy.graph, |scope| &scope.inner.step)
    }

    /// What a gather reads, and the buffer that holds it.
    pub(super) fn source(&mut self, gather: Id) -> (Source, BufferId) {
        let graph = self.graph();
        let (source, is_table) = match self.scope {
            Some(_) => (source_in_step(graph, gather), true),
            None => (Source::of(graph, self.memory.passing, &graph[gather]), false),
        };
        let buffer = if is_table { self.table(source.node) } else { self.memory.holder(source.node) };
        (source, buffer)
    }

    /// The buffer of an array that a loop gathers from.
    fn table(&mut self, id: Id) -> BufferId {
        match (&self.scope, &self.graph()[id].op) {
            (Some(scope), Op::Parameter(number)) => scope.tables[number],
            _ => self.memory.dense(id),
        }
    }

    /// The condition of a check, as a term that stays inside the loop being built: one of no steps raises no fault.
    pub(super) fn in_step(&mut self, holds: TermId) -> TermId {
        let time = self.scope.as_ref().map(|scope| scope.time);
        let Some(time) = time.filter(|&time| !self.nest.terms[holds].axes.contains(time)) else { return holds };
        let never = self.nest.terms.add(Form::IsZero(Index::from(time) + 1), DType::Bool);
        self.nest.terms.apply(Pointwise::Or, &[&holds, &never])
    }

    /// Adds a loop that reads these `inputs`, and the elements of its results that are wanted.
    pub(super) fn steps(&mut self, instance: &Instance, run: &Unfolded, inputs: Vec<TermId>) -> TermId {
        let (inner, operands) = (self.inner_loop(instance), &self.graph()[instance.node].operands);
        let around = self.scope.as_ref().map_or(Index::from(0), |scope| scope.times.clone());
        let (times, strides) = (around.clone() + run.time, row_major_strides(&inner.lanes));

        // The slots of each array of the state, and their terms.
        let (mut slots, mut carried) = (FxHashMap::default(), Vec::new());
        for &number in &run.states {
            let (first, dtype) = (carried.len(), inner.step[inner.step.results()[number]].ty.dtype);
            for at in inner.elements(number, &run.lanes) {
                let place = offset(&inner.holder(number, &at), &strides) + times.clone();
                carried.push(self.nest.terms.add(Form::Carried(carried.len(), place), dtype));
            }
            slots.insert(number, first..carried.len());
        }

        let tables = inner.tables.iter().map(|&table| (table, self.table(operands[table]))).collect();
        let outside =
            (self.scope.replace(Scope { inner, tables, times, time: run.time }), mem::take(&mut self.computed));
        let (starts, mut others) = (&inputs[..carried.len()], inputs[carried.len()..].iter().copied());
        for instance in &run.instances {
            let term = match inner.step[instance.node].op {
                Op::Parameter(number) if number < inner.kind.carried => {
                    self.read_state(run, number, &instance.at, &carried[slots[&number].clone()])
                }
                Op::Parameter(_) => others.next().expect("each row and capture is an input"),
                _ => {
                    self.compute(instance.clone());
                    continue;
                }
            };
            self.computed.insert((instance.node, instance.at.clone()), term);
        }
        let step = mem::replace(&mut self.computed, outside.1);
        self.scope = outside.0;

        let result = |number: usize, at: &Coordinates| step[&(inner.step.results()[number], at.clone())];
        let results = |number: usize| inner.elements(number, &run.lanes).into_iter().map(move |at| result(number, &at));
        let (last, stacked): (Vec<_>, Vec<_>) = run.ends.iter().partition(|end| end.number < inner.kind.carried);
        let next_and_test = run.states.iter().copied().chain(inner.test()).flat_map(results);
        let rest = next_and_test.chain(others).chain(stacked.iter().map(|end| result(end.number, &end.at)));
        let steps = Steps {
            time: run.time,
            run: offset(&run.lanes, &strides) + around,
            is_limited: inner.kind.len.is_some(),
            is_reversed: inner.kind.reversed,
            slots: carried.len(),
            has_test: inner.test().is_some(),
            has_count: inner.kind.counted,
            operands: carried.iter().chain(starts).copied().chain(rest).collect(),
        };
        let steps = self.nest.terms.add(Form::Steps(steps.into()), DType::Bool);

        for end in stacked {
            self.computed.insert((end.node, [&[run.time.into()], &end.at[..]].concat()), result(end.number, &end.at));
        }
        for end in last {
            let slots = slots[&end.number].clone();
            let dtype = self.nest.terms[carried[slots.start]].dtype;
            let term =
                self.choose(&inner.position(end.number, &end.at), 0..slots.len() as i64, &|builder, position| {
                    builder.nest.terms.add(Form::Final(steps, slots.start + position as usize), dtype)
                });
            self.computed.insert((end.node, end.at.clone()), term);
        }
        steps
    }

    /// An element of an array of the state, of which a lane holds these slots.
    fn read_state(&mut self, run: &Unfolded, number: usize, at: &[Index], slots: &[TermId]) -> TermId {
        let inner = self.scope.as_ref().expect("a step is being built").inner;
        let axes = run.lanes.iter().filter_map(Index::as_axis).filter(|_| inner.stencil.is_some());
        let reads: Vec<_> = axes.zip(inner.holder(number, at)).collect();
        self.choose(&inner.position(number, at), 0..slots.len() as i64, &|builder, position| {
            builder.neighbour(slots[position as usize], &reads, &[])
        })
    }

    /// A slot of the cell that is `shift` away along the first lanes, and at `reads` along the others.
    fn neighbour(&mut self, slot: TermId, reads: &[(Axis, Index)], shift: &[i64]) -> TermId {
        let Some(((axis, index), rest)) = reads.split_first() else {
            let (form, dtype) = (Form::Neighbour(slot, shift.into()), self.nest.terms[slot].dtype);
            return if shift.iter().all(|&cells| cells == 0) { slot } else { self.nest.terms.add(form, dtype) };
        };
        let shifts = displacements(index, *axis).expect("the loop is a stencil");
        self.choose(&(index.clone() - *axis), shifts.iter().map(|&(distance, _)| distance), &|builder, distance| {
            let along = shifts.iter().filter(|(own, _)| *own == distance).map(|&(_, cells)| cells);
            builder.neighbour(slot, rest, &shift.iter().copied().chain(along).collect::<Vec<_>>())
        })
    }

    /// The term that `option` gives for the value of `index`, which is one of `values`.
    fn choose(
        &mut self,
        index: &Index,
        values: impl Iterator<Item = i64>,
        option: &dyn Fn(&mut Self, i64) -> TermId,
    ) -> TermId {
        let (low, high) = index.bounds();
        let mut values = values.filter(|value| (low..=high).contains(value));
        let first = option(self, values.next().expect("an index has a value"));
        values.fold(first, |otherwise, value| match option(self, value) {
            then if then == otherwise => then,
            then => {
                let test = self.nest.terms.add(Form::IsZero(index.clone() - value), DType::Bool);
                self.nest.terms.apply(Pointwise::Select, &[&test, &then, &otherwise])
            }
        })
    }
}

/// Lengthens the parallel axes of a stencil's nest by a halo at each end, in which the grid's other side repeats.
pub fn add_halos(nest: &mut Nest, stencil: &Stencil) {
    let (_, steps) = nest.terms.loops().next().expect("a stencil's nest is its loop");
    let overlap = stencil.overlap(&nest.parallel, steps.time.extent);
    let side_of = |axis: Axis| overlap.sides.iter().find(|side| side.axis.id == axis.id);
    let cell = |axis: Axis| side_of(axis).map_or(axis.into(), |side| Index::from(side.axis) - side.halo as i64);
    let wrapped = |axis: Axis| if side_of(axis).is_some() { cell(axis) % axis.extent as i64 } else { axis.into() };
    let lengthened = |axes: &[Axis]| axes.iter().map(|&axis| side_of(axis).map_or(axis, |side| side.axis)).collect();

    // Only the cores are written, and they lie inside the grid.
    let offsets: Vec<_> = nest.outputs.iter().map(|output| output.offset.substitute(&cell)).collect();
    rewrite_axes(nest, &wrapped, &lengthened);
    nest.outputs.iter_mut().zip(offsets).for_each(|(output, offset)| output.offset = offset);
    nest.axes = lengthened(&nest.axes);
    nest.overlap = Some(overlap);
}
