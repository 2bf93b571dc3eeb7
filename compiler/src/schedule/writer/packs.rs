//! Packs: neighbouring elements that a GPU's work-item holds as scalars, but loads and stores as one aligned vector.
//!
//! That is a quarter of the instructions and of the index arithmetic. It also keeps a driver from moving each load down
//! to its use, behind the branches of a division, where the work-item would wait for memory once for each.

use super::{Writer, axes::Point, body::from_memory};
use crate::{
    graph::Pointwise,
    index::{Axis, AxisSet, Index},
    kernel::{Access, Expr, ExprKind, Form, Output, Pattern, TermId, Type},
    plan::BufferId,
    schedule::layout::PACK,
};

impl Writer<'_> {
    /// Computes a load a pack at a time, if it can be, and says whether it did.
    pub(super) fn load_packs(&mut self, id: TermId) -> bool {
        let term = &self.nest.terms[id];
        let Form::Load(buffer, index) = &term.form else { return false };
        let Some(axis) = self.packed_axis(*buffer, index) else { return false };
        for points in self.packs(term.axes, axis) {
            let access = self.pack_access(*buffer, index, &points[0]);
            let dtype = self.body.element_type(access.memory);
            let pack = self.body.named("v", Expr::new(Type { dtype, lanes: PACK }, ExprKind::Load(access)));
            for (lane, point) in points.into_iter().enumerate() {
                self.define(id, point, from_memory(pack.swizzle(vec![lane]), term.dtype));
            }
        }
        true
    }

    /// Stores an output a pack at a time, if it can be, and says whether it did.
    pub(super) fn store_packs(&mut self, output: &Output, loops: AxisSet) -> bool {
        let Some(axis) = self.packed_axis(output.buffer, &output.offset) else { return false };
        for points in self.packs(loops, axis) {
            let access = self.pack_access(output.buffer, &output.offset, &points[0]);
            let stored = Pointwise::Cast(self.body.element_type(access.memory));
            let lanes = points.each_ref().map(|point| Expr::apply(stored, &[&self.value(output.value, point)]));
            let (pack, test) = (Expr::join(lanes.into()), self.stores_here(&points[0]));
            self.guarded(test, |writer| writer.store(access, pack));
        }
        true
    }

    /// The axis along which an index runs through whole, aligned packs of a buffer.
    fn packed_axis(&self, buffer: BufferId, index: &Index) -> Option<Axis> {
        let mut packed = index.axes().among(&self.nest.axes).filter(|&axis| self.schedule[axis].is_packed);
        // A buffer may be one row of a larger one, and then starts at a multiple of its own length.
        packed.find(|&axis| index.runs_in_packs(axis, PACK) && self.body.len_of(buffer).is_multiple_of(PACK))
    }

    /// The points of some axes, grouped by the pack along `axis` that they are in.
    fn packs(&self, axes: AxisSet, axis: Axis) -> Vec<[Point; PACK]> {
        let position = axes.among(&self.nest.axes).position(|other| other == axis).expect("it is one of them");
        let firsts =
            self.points(axes).into_iter().filter(|point| self.places[point[position]].copy.is_multiple_of(PACK));
        let neighbour = |first: &Point, lane: usize| {
            let mut point = first.clone();
            point[position] += lane;
            point
        };
        firsts.map(|first| std::array::from_fn(|lane| neighbour(&first, lane))).collect()
    }

    fn pack_access(&mut self, buffer: BufferId, index: &Index, first: &Point) -> Access {
        Access { memory: self.body.memory(buffer), at: self.index(index, first, false), pattern: Pattern::Aligned }
    }
}
