//! Finds the loops that can run inside a kernel.
//!
//! The axes of a loop's state are *lanes*, but for a few short ones that are unrolled. The body is unfolded at one
//! point of the lanes, to see which elements of the state it reads:
//!
//! - only its own, as in `x = x * x + c`: each lane runs the whole loop by itself, with its state in registers;
//! - those of near neighbours too, as in `u[i] = u[i - 1] + u[i + 1]`: it is a stencil, and overlapping tiles each
//!   take several steps (`stencil`);
//! - any other, as in `x = x / x.sum()`: the host drives it, and launches each step.
//!
//! A loop that is too long for one launch is first `cut` into a loop of shorter ones.

mod cut;
mod stencil;
mod step;
mod unfold;

use rustc_hash::FxHashMap;

pub use self::{
    cut::cut_loops,
    stencil::{Stencil, displacements},
    step::source_in_step,
    unfold::{End, Unfolded},
};
use super::{frame::Frame, reads::points};
use crate::{
    graph::{Graph, Id, Loop, Op, Region, RegionKind},
    index::{Coordinates, Index, offset, row_major_strides},
    target::{Machine, Processor},
};

/// The most elements of one array that a lane holds in registers.
const MAX_UNROLLED: usize = 32;
/// The most axes that the state may have.
const MAX_RANK: usize = 6;
/// A work-item does about so many additions in the time of a launch.
const LAUNCH_WORK: f64 = 4096.0;
/// The most additions that one launch asks of one of a GPU's cores: a few hundred milliseconds on a slow one.
const WORK_PER_LAUNCH: f64 = (1 << 24) as f64;
/// The steps that a loop is taken to have when nothing limits them.
const GUESSED_STEPS: usize = 64;

/// A loop that a kernel can run.
pub struct InnerLoop {
    pub kind: Loop,
    /// From the body's parameters to its results and then the test, with selects for branches.
    pub step: Graph,
    /// How many of those parameters are the state and the rows.
    pub arity: usize,
    /// The extent of each lane axis.
    pub lanes: Vec<usize>,
    /// For each result of `step`, the lane that each of its axes runs along, or `None` where it is unrolled.
    placements: Vec<Vec<Option<usize>>>,
    /// The loops in `step`.
    pub nested: FxHashMap<Id, InnerLoop>,
    /// The operands that gathers read, which must be in memory.
    pub tables: Vec<usize>,
    /// The most steps that it takes, if that is known.
    steps: Option<usize>,
    /// The additions of one step in one lane.
    work: f64,
    /// The terms and the axes that it adds to a kernel.
    pub size: [usize; 2],
    /// Its tiles, if it reads its neighbours.
    pub stencil: Option<Stencil>,
}

/// The loops of a graph that run inside one launch, by their tokens.
pub fn inner_loops(graph: &Graph, machine: &Machine) -> FxHashMap<Id, InnerLoop> {
    let loops = graph.nodes().filter_map(|(id, _)| Some((id, InnerLoop::of(graph, id, machine)?)));
    loops.filter(|(_, inner)| inner.is_one_launch(machine)).collect()
}

impl InnerLoop {
    /// The loop that a node is, if a kernel can take some of its steps and gains by that.
    fn of(graph: &Graph, token: Id, machine: &Machine) -> Option<InnerLoop> {
        let inner = InnerLoop::unfoldable(graph, token, machine)?;
        let fills_device = inner.volume() >= inner.cores(machine);
        (fills_device || inner.work <= LAUNCH_WORK).then_some(inner)
    }

    fn unfoldable(graph: &Graph, token: Id, machine: &Machine) -> Option<InnerLoop> {
        let Op::Region(Region { kind: RegionKind::Loop(kind), body }) = &graph[token].op else { return None };
        let step = step::flatten(body, kind, machine)?;
        let regions = step.nodes().filter(|(_, node)| matches!(node.op, Op::Region(_)));
        let nested = regions.map(|(id, _)| {
            Some((id, InnerLoop::unfoldable(&step, id, machine).filter(|inner| inner.stencil.is_none())?))
        });
        let nested = nested.collect::<Option<_>>()?;
        let mut inner = InnerLoop {
            kind: kind.clone(),
            arity: body.arity(),
            lanes: Vec::new(),
            placements: Vec::new(),
            tables: step::tables(&step, body.arity(), &nested)?,
            steps: step::most_steps(graph, token, &step, kind),
            nested,
            step,
            work: 0.0,
            size: [0; 2],
            stencil: None,
        };
        let choices = inner.choices_of_lanes();
        let is_placed = choices.iter().any(|lanes| inner.try_lanes(graph, token, lanes, None))
            || choices.iter().any(|lanes| inner.try_lanes(graph, token, lanes, Some(machine)));
        is_placed.then_some(inner)
    }

    /// The axes of its largest result without some of the short ones, those that unroll least first.
    fn choices_of_lanes(&self) -> Vec<Vec<usize>> {
        let largest = self.step.results().iter().map(|&id| &self.step[id].ty).max_by_key(|ty| ty.len());
        let extents: Vec<_> = largest.iter().flat_map(|ty| &ty.shape).copied().filter(|&extent| extent > 1).collect();
        let subsets = (0..1_usize << extents.len().min(MAX_RANK)).filter(|_| extents.len() <= MAX_RANK);
        let without = |unrolled: usize| -> Vec<usize> {
            (0..extents.len())
                .filter(|axis| unrolled >> (extents.len() - 1 - axis) & 1 == 0)
                .map(|a| extents[a])
                .collect()
        };
        let copies = |lanes: &Vec<usize>| extents.iter().product::<usize>() / lanes.iter().product::<usize>();
        let mut choices: Vec<_> = subsets.map(without).filter(|lanes| copies(lanes) <= MAX_UNROLLED).collect();
        choices.sort_by_key(copies);
        choices
    }

    /// Takes these lanes, and says whether they are independent; or, given a machine, whether they make a stencil.
    fn try_lanes(&mut self, graph: &Graph, token: Id, lanes: &[usize], tiled_for: Option<&Machine>) -> bool {
        let place = |&result: &Id| {
            let mut next = 0;
            let lane_of = |extent: &usize| {
                next += lanes[next..].iter().position(|lane| lane == extent)? + 1;
                Some(next - 1)
            };
            self.step[result].ty.shape.iter().map(lane_of).collect()
        };
        (self.placements, self.lanes) = (self.step.results().iter().map(place).collect(), lanes.to_vec());
        let copies = |number: usize| self.unrolled_extents(number).product::<usize>();
        if (0..self.placements.len()).any(|number| copies(number) > MAX_UNROLLED)
            || self.test().is_some_and(|test| copies(test) > 1)
        {
            return false;
        }

        let mut frame = Frame::default();
        let at = frame.add_lanes(lanes.iter().map(|&extent| Some(extent)));
        let ends =
            (0..self.outputs()).map(|number| End { node: token, number, at: self.elements(number, &at).remove(0) });
        let Some(unfolded) = self.unfold(graph, token, &mut frame, &at, ends.collect()) else { return false };
        (self.work, self.size) = (unfolded.work.max(1.0), [unfolded.terms, frame.axes.len()]);
        self.stencil = tiled_for.and_then(|machine| Stencil::of(self, &unfolded, machine));
        unfolded.sees_checks_whole && (self.stencil.is_some() || unfolded.keeps_to_its_lane(self))
    }

    /// How many results the loop has.
    fn outputs(&self) -> usize {
        self.step.results().len() - usize::from(self.kind.test.is_some())
    }

    /// Which result of `step` is the test.
    pub fn test(&self) -> Option<usize> {
        self.kind.test.as_ref().map(|_| self.outputs())
    }

    /// The elements of a result of `step` that the point `lanes` holds, in row-major order.
    pub fn elements(&self, number: usize, lanes: &[Index]) -> Vec<Coordinates> {
        let element = |point: Coordinates| {
            let mut point = point.into_iter();
            let index = |lane: &Option<usize>| lane.map_or_else(|| point.next(), |lane| Some(lanes[lane].clone()));
            self.placements[number].iter().filter_map(index).collect()
        };
        points(self.unrolled_extents(number)).into_iter().map(element).collect()
    }

    /// The point of the lanes that holds an element of a result. Along a lane that the result lacks, it is the first.
    pub fn holder(&self, number: usize, at: &[Index]) -> Coordinates {
        let position = |lane: usize| self.placements[number].iter().position(|&own| own == Some(lane));
        (0..self.lanes.len()).map(|lane| position(lane).map_or(0.into(), |axis| at[axis].clone())).collect()
    }

    /// Where an element of a result is among the `elements` of its holder.
    pub fn position(&self, number: usize, at: &[Index]) -> Index {
        let unrolled = at.iter().zip(&self.placements[number]).filter(|(_, lane)| lane.is_none());
        let unrolled: Coordinates = unrolled.map(|(index, _)| index.clone()).collect();
        offset(&unrolled, &row_major_strides(&self.unrolled_extents(number).collect::<Vec<_>>()))
    }

    /// The extent of each lane that a result has.
    pub fn lanes_of(&self, number: usize) -> Vec<Option<usize>> {
        let has = |lane: usize| self.placements[number].contains(&Some(lane));
        self.lanes.iter().enumerate().map(|(lane, &extent)| has(lane).then_some(extent)).collect()
    }

    fn unrolled_extents(&self, number: usize) -> impl Iterator<Item = usize> {
        let shape = &self.step[self.step.results()[number]].ty.shape;
        shape.iter().zip(&self.placements[number]).filter(|(_, lane)| lane.is_none()).map(|(&extent, _)| extent)
    }

    /// The extent of its axis of time.
    fn duration(&self) -> usize {
        self.kind.len.or(self.steps.map(|steps| steps.clamp(1, 1 << 20))).unwrap_or(GUESSED_STEPS)
    }

    fn volume(&self) -> f64 {
        self.lanes.iter().map(|&extent| extent as f64).product()
    }

    /// How many lanes a machine runs at once.
    fn cores(&self, machine: &Machine) -> f64 {
        (machine.compute_units * if machine.processor == Processor::Gpu { 64 } else { machine.vector_lanes }) as f64
    }

    /// The most steps that one launch may take. A GPU that drives a display is reset if a kernel runs for seconds.
    fn steps_per_launch(&self, machine: &Machine) -> Option<usize> {
        let per_core = self.work * (self.volume() / self.cores(machine)).max(1.0);
        let watched = (machine.processor == Processor::Gpu).then_some((WORK_PER_LAUNCH / per_core) as usize);
        self.stencil.as_ref().map(|stencil| stencil.depth).into_iter().chain(watched).min()
    }

    fn is_one_launch(&self, machine: &Machine) -> bool {
        self.steps_per_launch(machine).is_none_or(|most| self.steps.is_some_and(|steps| steps <= most))
    }
}
