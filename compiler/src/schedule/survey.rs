//! How often each term of a nest runs, and from that, which axes gain most from lanes.

use smallvec::SmallVec;

use super::unroll;
use crate::{
    index::{Axis, AxisSet, Index},
    kernel::{Form, Nest, TermId, effort},
    target::Machine,
};

/// A nest with fewer points is bound by its launch. It is judged by its structure alone, so that its lengths share a
/// build.
const SMALL: f64 = 4096.0;

/// What lanes do for one kind of processor, in additions.
pub struct LaneCosts {
    /// How many lanes work together.
    pub width: usize,
    /// An addition that lanes would share.
    pub arithmetic: f64,
    /// A load or a store.
    pub access: f64,
    /// How many accesses it takes to move neighbours along an axis that is too short to fill the lanes.
    pub short_run: f64,
    /// The same along a parallel axis, where the lanes that are left over may take further rows.
    pub short_rows: f64,
    /// Joining the lanes at the end of a reduction.
    pub joining: f64,
}

/// A nest with the loops around each of its terms.
pub struct Survey<'a> {
    nest: &'a Nest,
    loops: Vec<AxisSet>,
    /// The nest's axes, with the parts of a split one left out of every count.
    extents: Vec<Axis>,
}

impl<'a> Survey<'a> {
    pub fn new(nest: &'a Nest, machine: &Machine) -> Survey<'a> {
        let mut extents = nest.axes.clone();
        nest.split.inspect(|split| extents[split.part.id].extent = 1);
        let volume = |loops: &[Axis]| AxisSet::of(loops).volume(&extents);
        let unrolled = unroll::candidates(nest, machine);

        let mut around = nest.terms.table(SmallVec::<[Axis; 4]>::new());
        let offer = |around: &mut [SmallVec<[Axis; 4]>], id: TermId, loops: &[Axis]| {
            // An axis that will be unrolled holds nothing inside the loops around it.
            let is_needed = |axis: &Axis| nest.terms[id].axes.contains(*axis);
            let innermost = loops.iter().rposition(|axis| is_needed(axis) && !unrolled.contains(*axis));
            let (outer, inner) = loops.split_at(innermost.map_or(0, |last| last + 1));
            let loops: SmallVec<_> = outer.iter().copied().chain(inner.iter().copied().filter(is_needed)).collect();
            if volume(&loops) >= volume(&around[id.0]) {
                around[id.0] = loops;
            }
        };
        for output in &nest.outputs {
            offer(&mut around, output.value, &[&nest.parallel[..], &output.inner].concat());
        }
        for (id, term) in nest.terms.iter().rev() {
            let mut loops = around[id.0].clone();
            if let Form::Fold(reduction) = &term.form {
                loops.extend(reduction.axes.iter().copied());
                loops.sort_by_key(|axis| !nest.parallel.contains(axis) && nest.split.is_none_or(|s| s.axis != *axis));
            }
            if let Form::Steps(steps) = &term.form {
                loops.push(steps.time);
            }
            term.form.operands().iter().for_each(|&operand| offer(&mut around, operand, &loops));
        }
        Survey { nest, loops: around.iter().map(|loops| AxisSet::of(loops)).collect(), extents }
    }

    /// The arithmetic and accesses of the whole nest, in additions.
    pub fn work(&self) -> f64 {
        self.steps().map(|step| step.loops.volume(&self.extents) * step.effort).sum()
    }

    /// How often its innermost term runs.
    pub fn points(&self) -> f64 {
        self.steps().map(|step| step.loops.volume(&self.extents)).fold(0.0, f64::max)
    }

    /// Whether the launch takes longer than the work.
    pub fn is_small(&self) -> bool {
        self.points() < SMALL
    }

    /// How many statements each copy of an axis adds.
    pub fn body(&self, axis: Axis) -> usize {
        self.nest.terms.iter().filter(|(_, term)| term.axes.contains(axis)).count()
    }

    /// The axes that gain most from lanes, none inside another. They include `required` and leave out `barred`.
    pub fn lane_axes(&self, costs: &LaneCosts, required: Option<Axis>, barred: Option<Axis>) -> Vec<Axis> {
        let mut extents = self.extents.clone();
        if self.is_small() {
            extents.iter_mut().filter(|axis| axis.extent > 1).for_each(|axis| axis.extent = 4 * costs.width);
        }
        let mut candidates: Vec<_> = (self.nest.axes.iter().copied())
            .filter(|&axis| extents[axis.id].extent > 1 && Some(axis) != barred && !self.nest.serial.contains(axis))
            .map(|axis| (axis, self.gain(axis, costs, &extents), self.nested_with(axis)))
            .filter(|(_, _, nested)| !nested.is_empty())
            .collect();
        candidates.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.0.id.cmp(&a.0.id)));

        let starting_from = |&(first, mut total, mut taken): &(Axis, f64, AxisSet)| {
            let mut chosen = vec![first];
            for &(axis, gain, nested) in &candidates {
                if !taken.contains(axis) {
                    (total, taken) = (total + gain, taken | nested);
                    chosen.push(axis);
                }
            }
            (chosen, total)
        };
        let choices = candidates.iter().filter(|first| required.is_none_or(|axis| axis == first.0)).map(starting_from);
        choices.reduce(|best, other| if other.1 > best.1 { other } else { best }).map_or(Vec::new(), |best| best.0)
    }

    /// The axes whose loops hold, or lie inside, a loop over `axis`; itself too, if it is used.
    fn nested_with(&self, axis: Axis) -> AxisSet {
        self.steps().map(|step| step.loops).filter(|loops| loops.contains(axis)).collect()
    }

    /// The additions saved by lanes along `axis`.
    fn gain(&self, axis: Axis, costs: &LaneCosts, extents: &[Axis]) -> f64 {
        let (extent, width) = (extents[axis.id].extent, costs.width as f64);
        let used_lanes = extent as f64 / extent.div_ceil(costs.width) as f64;
        let saved = self.steps().filter(|step| step.loops.contains(axis)).map(|step| {
            let Some(index) = step.access else {
                let joins = if step.reduces.contains(axis) { (step.loops - step.reduces).volume(extents) } else { 0.0 };
                return step.loops.volume(extents) * step.effort * costs.arithmetic * (1.0 - 1.0 / used_lanes)
                    - joins * costs.joining;
            };
            let accesses = match index.steps(axis) {
                _ if step.scattered.contains(axis) => used_lanes,
                (0, 0) => 1.0,
                (_, 1) | (-1, -1) if extent >= costs.width => 1.0,
                (1, 1) if self.nest.parallel.contains(&axis) => costs.short_rows,
                (1, 1) => costs.short_run,
                (low, high) if low.abs().max(high.abs()) <= 4 => width / 2.0,
                // Each lane has a cache line to itself.
                _ => 2.0 * used_lanes,
            };
            step.loops.volume(extents) * costs.access * (1.0 - accesses / used_lanes)
        });
        saved.sum()
    }

    /// Everything that the kernel does.
    fn steps(&self) -> impl Iterator<Item = Step<'a>> {
        let nest = self.nest;
        let terms = nest.terms.iter().map(move |(id, term)| {
            let step = Step {
                loops: self.loops[id.0] | term.axes,
                effort: 1.0,
                access: None,
                reduces: AxisSet::EMPTY,
                scattered: AxisSet::EMPTY,
            };
            match &term.form {
                Form::Load(_, index) => Step { access: Some(index), ..step },
                Form::Gather(lookup) => {
                    let scattered = lookup.positions.iter().map(|&position| nest.terms[position].axes).collect();
                    Step { access: Some(&lookup.start), scattered, ..step }
                }
                Form::Apply(op, operands) => Step { effort: effort(*op, nest.terms[operands[0]].dtype), ..step },
                Form::Fold(reduction) => {
                    let reduces = AxisSet::of(&reduction.axes);
                    Step { loops: step.loops | reduces, reduces, ..step }
                }
                _ => step,
            }
        });
        terms.chain(nest.outputs.iter().map(|output| Step {
            loops: AxisSet::of(&nest.parallel) | AxisSet::of(&output.inner),
            effort: 1.0,
            access: Some(&output.offset),
            reduces: AxisSet::EMPTY,
            scattered: AxisSet::EMPTY,
        }))
    }
}

/// A term, or a store.
struct Step<'a> {
    loops: AxisSet,
    effort: f64,
    access: Option<&'a Index>,
    reduces: AxisSet,
    /// The axes along which a gather's positions vary.
    scattered: AxisSet,
}
