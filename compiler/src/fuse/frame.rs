//! The loop structure of a draft, which is small enough to copy and try changes on.

use smallvec::SmallVec;

use super::policy::Policy;
use crate::{
    graph::Id,
    index::{Axis, AxisSet, Coordinates, Index, MAX_AXES},
};

/// A draft's axes, and what is settled about their order.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// Every axis, by its id.
    pub axes: Vec<Axis>,
    /// The outermost axes, which every output runs over. They only ever become fewer.
    pub parallel: AxisSet,
    /// Whether a reduction is computed once for each parallel point, so that those must stay as they are.
    pub is_pinned: bool,
    /// The parallel axis that is cut into parts.
    pub split: Option<Axis>,
    /// The other axes of the reductions that are cut, both kept and reduced.
    pub partial_axes: AxisSet,
    /// The axis along which its first output is contiguous.
    pub memory_axis: Option<Axis>,
    /// The points of its largest loop nest.
    pub volume: f64,
    /// How many reductions loop in it.
    pub folds: usize,
    /// Whether it is kept to one reduction, for that to be tiled.
    pub is_product: bool,
    /// Whether it is a scatter, which shares its kernel with no other output and no reduction.
    pub is_scatter: bool,
    /// The axes of loops of steps, and of the reductions inside them. No other loop shares one.
    pub serial: AxisSet,
    /// Whether it is a loop over a stencil, which shares its kernel with nothing but cheap producers.
    pub is_tiled: bool,
    /// Whether it has unrolled a tiny axis.
    pub is_unrolled: bool,
    /// Whether it has unrolled a small array that a formula picks apart.
    pub is_straight_line: bool,
}

/// For each axis of one frame, by its id, the axis of another that it becomes.
pub struct Renaming(Vec<Axis>);

impl Renaming {
    pub fn axis(&self, axis: Axis) -> Axis {
        self.0[axis.id]
    }

    pub fn set(&self, set: AxisSet) -> AxisSet {
        let members = self.0.iter().enumerate().filter(|&(id, to)| set.contains(Axis { id, ..*to }));
        members.map(|(_, &to)| to).collect()
    }

    pub fn coordinates(&self, at: &mut [Index]) {
        at.iter_mut().for_each(|index| *index = index.substitute(&|axis| self.axis(axis).into()));
    }
}

impl Frame {
    /// An axis of this extent that is not among `taken`. Reusing one lets two loops share their terms.
    pub fn axis_outside(&mut self, taken: AxisSet, extent: usize) -> Axis {
        let is_free = |axis: &Axis| axis.extent == extent && !(taken | self.serial).contains(*axis);
        self.axes.iter().copied().find(is_free).unwrap_or_else(|| self.add_axis(extent))
    }

    /// A new axis that is walked a point at a time.
    pub fn add_serial_axis(&mut self, extent: usize) -> Axis {
        let axis = self.add_axis(extent);
        self.serial = self.serial | axis;
        axis
    }

    /// A new parallel axis for each extent, as coordinates. Where there is none, the coordinate is 0.
    pub fn add_lanes(&mut self, extents: impl IntoIterator<Item = Option<usize>>) -> Coordinates {
        let mut lane = |extent: usize| {
            let axis = self.add_axis(extent);
            (self.parallel, self.memory_axis) = (self.parallel | axis, Some(axis));
            axis.into()
        };
        extents.into_iter().map(|extent| extent.map_or(Index::from(0), &mut lane)).collect()
    }

    fn add_axis(&mut self, extent: usize) -> Axis {
        self.axes.push(Axis { id: self.axes.len(), extent });
        self.axes[self.axes.len() - 1]
    }

    /// Whether so many more axes, one for each reduction's parts and one for its own, would still have ids.
    pub fn has_room_for(&self, axes: usize) -> bool {
        self.axes.len() + axes + self.folds + 2 <= MAX_AXES
    }

    /// How many points a set of its axes spans.
    pub fn volume_of(&self, set: AxisSet) -> f64 {
        set.volume(&self.axes)
    }

    /// Whether only `rows`, which are parallel now, could be its parallel axes.
    pub fn can_narrow_to(&self, rows: AxisSet, policy: &Policy) -> bool {
        let are_contiguous = self.memory_axis.is_none_or(|axis| !rows.contains(axis));
        rows == self.parallel
            || !(self.is_pinned || self.is_product)
                && self.split.is_none_or(|axis| rows.contains(axis))
                && self.holds_partials_across(rows, policy)
                && policy.suits_rows(self.volume_of(rows), self.volume, are_contiguous)
    }

    /// As `can_narrow_to`, for the sake of computing a node once a row. Its reductions may not suit those rows.
    pub fn can_narrow_for(&self, id: Id, rows: AxisSet, policy: &Policy) -> bool {
        let reads_well =
            !policy.profile(id).follows_column_fold || self.memory_axis.is_some_and(|axis| rows.contains(axis));
        rows == self.parallel || reads_well && self.can_narrow_to(rows, policy)
    }

    /// One frame for two drafts, in which `ours` and `theirs` are the same coordinates, if their loops allow it.
    pub fn merged(
        &self,
        other: &Frame,
        ours: &[Index],
        theirs: &[Index],
        policy: &Policy,
    ) -> Option<(Frame, Renaming)> {
        let is_closed = |frame: &Frame| frame.is_scatter || frame.is_tiled;
        if is_closed(self) || is_closed(other) || !self.has_room_for(other.axes.len() + other.folds) {
            return None;
        }
        let mut merged = self.clone();
        let renaming = merged.adopt_axes(other, ours, theirs)?;
        let renamed = Frame {
            axes: merged.axes.clone(),
            parallel: renaming.set(other.parallel),
            split: other.split.map(|axis| renaming.axis(axis)),
            partial_axes: renaming.set(other.partial_axes),
            memory_axis: other.memory_axis.map(|axis| renaming.axis(axis)),
            ..*other
        };
        merged.parallel = self.parallel & renamed.parallel;
        merged.split = self.split.or(renamed.split);
        merged.partial_axes = self.partial_axes | renamed.partial_axes;
        merged.volume = self.volume.max(other.volume);
        merged.folds += other.folds;
        merged.is_pinned |= other.is_pinned;
        merged.is_product |= other.is_product;
        merged.is_unrolled |= other.is_unrolled;
        merged.is_straight_line |= other.is_straight_line;

        let agrees = |frame: &Frame| {
            let is_epilogue = frame.folds == 0 && frame.volume == frame.volume_of(merged.parallel);
            frame.can_narrow_to(merged.parallel, policy)
                && frame.split.is_none_or(|axis| Some(axis) == merged.split)
                && (!merged.is_product
                    || merged.split.is_none() && merged.folds == 1 && (frame.is_product || is_epilogue))
        };
        (agrees(self) && agrees(&renamed) && merged.holds_partials_across(merged.parallel, policy))
            .then_some((merged, renaming))
    }

    /// Pairs the axes of `other` with its own, first so that `theirs` become `ours` and then by their extents.
    fn adopt_axes(&mut self, other: &Frame, ours: &[Index], theirs: &[Index]) -> Option<Renaming> {
        let mut paired: SmallVec<[Option<Axis>; 8]> = other.axes.iter().map(|_| None).collect();
        let mut taken = self.serial;
        for (ours, theirs) in ours.iter().zip(theirs) {
            if let (Some(to), Some(from)) = (ours.axes().only(&self.axes), theirs.axes().only(&other.axes))
                && to.extent == from.extent
                && paired[from.id].is_none()
                && !other.serial.contains(from)
                && !taken.contains(to)
            {
                paired[from.id] = Some(to);
                taken = taken | to;
            }
        }
        let rest = other.axes.iter().zip(paired).map(|(from, to)| {
            let to = match to {
                None if other.serial.contains(*from) => self.add_serial_axis(from.extent),
                _ => to.unwrap_or_else(|| self.axis_outside(taken, from.extent)),
            };
            taken = taken | to;
            to
        });
        let renaming = Renaming(rest.collect());
        let mut renamed = theirs.to_vec();
        renaming.coordinates(&mut renamed);
        (renamed == ours).then_some(renaming)
    }

    /// Whether a work-group can keep its partial results while it walks `rows`.
    fn holds_partials_across(&self, rows: AxisSet, policy: &Policy) -> bool {
        let crossing = self.partial_axes - rows;
        crossing.is_empty() || crossing.only(&self.axes).is_some_and(|axis| axis.extent <= policy.max_crossing_extent())
    }
}
