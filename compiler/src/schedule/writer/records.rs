//! Records: the few neighbouring results that each work-item of a GPU has, such as a row of three or a small matrix.
//!
//! Stored one by one, they would each write a fraction of every line of memory. So a group lays its records out in
//! local memory, and stores that side by side.

use super::{Writer, axes::Place, bins::element};
use crate::{
    graph::Pointwise,
    index::{Axis, AxisSet},
    kernel::{Arithmetic, Output, Role, Statement},
    plan::BufferId,
    schedule::layout::{Layout, Side, Spread, Walk},
};

/// The most local memory that a group's records take, with their padding.
const MAX_BYTES: usize = 24 << 10;

impl<'a> Writer<'a> {
    /// The axis along which a buffer holds one record after another, if it does and they are worth laying out.
    pub(super) fn record_axis(&self, buffer: BufferId) -> Option<Axis> {
        let (nest, grid, len) = (self.nest, self.schedule.grid, self.body.len_of(buffer));
        let is_across = |&axis: &Axis| {
            matches!(self.schedule[axis], Layout { spread: Spread::Threads(..), walk: Walk::Resident, adjacent: 1, .. })
        };
        let axis = nest.parallel.iter().copied().find(is_across).filter(|_| grid.lacks(Side::Down))?;
        let is_unrolled = |&other: &Axis| {
            let Layout { spread, walk, copies, .. } = self.schedule[other];
            other == axis || (spread, walk, copies) == (Spread::Serial, Walk::Resident, other.extent)
        };
        let is_field = |output: &Output| {
            output.offset.stride(axis) == Some((len / axis.extent) as i64)
                && nest.parallel.iter().chain(&output.inner).all(is_unrolled)
        };
        // The other outputs may be records too, and padding adds at most a half.
        let bytes =
            |output: &Output| self.loops_of(output).volume(&nest.axes) * nest.terms[output.value].dtype.bytes() as f64;
        let padded_bytes = 1.5 * grid.size as f64 * nest.outputs.iter().map(bytes).sum::<f64>() / axis.extent as f64;
        let fits = padded_bytes <= MAX_BYTES.min(self.machine.local_bytes) as f64;
        (fits && len > axis.extent && len >= self.machine.long_points && self.fields(buffer).all(is_field))
            .then_some(axis)
    }

    /// The outputs that fill a buffer.
    pub(super) fn fields(&self, buffer: BufferId) -> impl Iterator<Item = &'a Output> + use<'a> {
        self.nest.outputs.iter().filter(move |output| output.buffer == buffer)
    }

    fn loops_of(&self, output: &Output) -> AxisSet {
        AxisSet::of(&self.nest.parallel) | AxisSet::of(&output.inner)
    }

    /// Stores the records of this group, one copy along `axis` after another.
    pub(super) fn store_records(&mut self, buffer: BufferId, axis: Axis) {
        let (grid, memory) = (self.schedule.grid, self.body.memory(buffer));
        let (size, len) = (grid.size as i64, (self.body.len_of(buffer) / axis.extent) as i64);
        // An odd pitch spreads a field over the banks of local memory.
        let (pitch, dtype) = (len | 1, self.body.element_type(memory));
        let tile = self.body.declare("records", dtype, Role::Local((size * pitch) as usize));
        let ([own, _], window) = (self.side(grid, Side::Across), self.window(axis));
        let end = self.body.named("records_end", &window.end * len);
        for copy in 0..self.schedule[axis].copies as i64 {
            if copy > 0 {
                self.body.push(Statement::Barrier);
            }
            for output in self.fields(buffer) {
                for point in self.points(self.loops_of(output)) {
                    let step = |place: &Place| {
                        output.offset.stride(place.axis).expect("outputs are affine") * place.copy as i64
                    };
                    let field = output.offset.constant() + self.places_of(&point).map(step).sum::<i64>() - copy * len;
                    if (0..len).contains(&field) {
                        self.store(element(tile, &own * pitch + field), self.value(output.value, &point));
                    }
                }
            }
            self.body.push(Statement::Barrier);
            for step in 0..len {
                let number = self.body.named("index", &own + step * size);
                let slot = if pitch == len { number.clone() } else { &number + &number / len };
                let at = self.body.named("index", (&window.start + copy * size) * len + number);
                let is_inside = self.body.apply(Pointwise::Lt, &[&at, &end]);
                self.guarded(Some(is_inside), |writer| {
                    writer.store(element(memory, at), writer.load(element(tile, slot), dtype.into()));
                });
            }
        }
    }
}
