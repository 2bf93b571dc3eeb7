//! A second, plain body for the steps that are away from an array's edges.
//!
//! An index that clamps or wraps along the lanes takes vector arithmetic, and a test before each load. In the interior
//! it is a sum and its loads are plain, so a stencil runs as fast as a map there.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Writer, axes::Live, passes::Sink, values::all};
use crate::{
    graph::{DType, Pointwise},
    index::{Axis, Index, interior},
    kernel::Expr,
    schedule::layout::Spread,
    target::Processor,
};

/// A body with more terms takes too long to build twice.
const MAX_REPEATED_TERMS: usize = 512;

/// The stretch of an axis that the statements being written are known to run in.
pub type Interior = (Axis, Range<i64>);

impl Writer<'_> {
    /// An index, simplified by what is known of the axes here.
    pub(super) fn simplified(&self, index: &Index) -> Index {
        self.interiors.iter().fold(index.clone(), |index, (axis, range)| index.on(*axis, range))
    }

    /// Runs sinks at a step along `axis`, which was just bound.
    pub(super) fn run_step(&mut self, axis: Axis, sinks: Vec<Sink>) {
        let spread = self.schedule[axis].spread;
        // Only a tile that is stepped many times repays a further body for its inner rows.
        let pays = matches!(spread, Spread::Lanes(_))
            || self.machine.processor == Processor::Cpu && self.nest.overlap.is_some();
        let interior = (pays && !self.is_at_rim).then(|| self.interior_of(axis, &sinks)).flatten();
        let interior = interior.map(|range| (axis, range));
        if interior.is_none()
            && !(self.schedule[axis].has_plain_body && self.nest.terms.iter().len() <= MAX_REPEATED_TERMS)
        {
            return self.run(sinks);
        }
        let (places, step) = (self.bindings[axis.id].clone(), self.step(axis));
        let (first, end) = (self.places[places.start].at.clone(), self.places[places.start].end.clone());
        let is_whole = Expr::apply(Pointwise::Le, &[&(&first + &step), &end]);
        let is_inside = interior.as_ref().map(|interior| self.lies_in(interior, &first, &(&first + step)));
        let test = all([is_whole].into_iter().chain(is_inside)).expect("there is one at least");
        self.either(test, Vec::from_iter(interior), |writer, is_inside| {
            let saved = writer.places[places.clone()].to_vec();
            for place in writer.places[places.clone()].iter_mut().filter(|_| is_inside) {
                place.slot = &first + (place.copy * spread.width()) as i64;
                place.at = place.slot.clone();
                place.live = match spread {
                    Spread::Lanes(lanes) => Live::Lanes(Expr::integer(DType::I32, lanes as i64), lanes),
                    _ => Live::Always,
                };
            }
            writer.is_at_rim = !is_inside;
            writer.run(sinks.clone());
            writer.is_at_rim = false;
            writer.places[places.clone()].clone_from_slice(&saved);
        });
    }

    /// Whether the points from `start` to just before `end` are in an interior.
    pub(super) fn lies_in(&mut self, (_, range): &Interior, start: &Expr, end: &Expr) -> Expr {
        let (low, high) = (self.body.size("interior_start", range.start), self.body.size("interior_end", range.end));
        let tests = [Expr::apply(Pointwise::Le, &[&low, start]), Expr::apply(Pointwise::Le, &[end, &high])];
        all(tests).expect("there are two")
    }

    /// Writes `inside` twice: for where `test` holds, and so the axes are in their `interiors`, and for elsewhere.
    pub(super) fn either(&mut self, test: Expr, interiors: Vec<Interior>, inside: impl Fn(&mut Self, bool)) {
        let (test, known) = (self.body.named("is_interior", test), self.interiors.len());
        self.interiors.extend(interiors);
        for (test, is_inside) in [(test.clone(), true), (Expr::apply(Pointwise::Not, &[&test]), false)] {
            self.values.push(FxHashMap::default());
            self.guarded(Some(test), |writer| inside(writer, is_inside));
            self.values.pop();
            self.interiors.truncate(known);
        }
    }

    /// The interior of an axis, if some of the indices that these sinks need are plain only there.
    pub(super) fn interior_of(&self, axis: Axis, sinks: &[Sink]) -> Option<Range<i64>> {
        let terms = &self.nest.terms;
        let needed = terms.cone(sinks.iter().flat_map(|sink| sink.operands.iter().copied()), |id| self.is_given(id));
        let (len, edge) = (axis.extent as i64, axis.extent as i64 / 4);
        let core = edge..len - edge;
        let indices = needed.iter().filter_map(|&id| terms[id].form.index());
        let gaining: Vec<_> = indices
            .filter(|index| index.stride(axis).is_none() && index.on(axis, &core).stride(axis).is_some())
            .collect();
        interior(axis, &gaining, core).filter(|_| !gaining.is_empty() && needed.len() <= MAX_REPEATED_TERMS)
    }
}
