//! The elements that one lane of a loop computes in one step.
//!
//! This is the sweep in small: from the step's results to its parameters, but with nothing to decide, since what
//! depends on the state cannot be stored.

use std::collections::BTreeMap;

use super::InnerLoop;
use crate::{
    fuse::{
        draft::{Draft, Request},
        frame::{Frame, Renaming},
        indexing::covers,
        reads::{Instance, Treatment},
    },
    graph::{Graph, Id, Op},
    index::{Axis, AxisSet, Coordinates, Index},
    kernel::effort,
};

/// A reduction up to this long is unrolled, so that it can run over the state.
const MAX_UNROLLED_FOLD: usize = 32;
/// The most terms in a step.
const MAX_TERMS: usize = 2048;
/// The most axes that a loop adds to a kernel.
const MAX_AXES: usize = 24;
/// The most divisions and clamps in the coordinates of one element.
const MAX_COMPLEXITY: usize = 24;

/// A loop at one point of its lanes.
#[derive(Clone, Debug)]
pub struct Unfolded {
    /// The axis of its steps.
    pub time: Axis,
    /// The point.
    pub lanes: Coordinates,
    /// The elements of its results that are wanted.
    pub ends: Vec<End>,
    /// The arrays of the state that those need.
    pub states: Vec<usize>,
    /// What a step computes, and the elements of its parameters that it reads, in the order of its nodes.
    pub instances: Vec<Instance>,
    /// What it reads of its operands: the elements of `states`, then rows and captures as `instances` do, then the count.
    pub inputs: Vec<(Id, Coordinates)>,
    /// The additions of one step.
    pub work: f64,
    /// How many terms a step has.
    pub terms: usize,
    /// Whether the lanes between them test every element of each check that they need.
    pub sees_checks_whole: bool,
}

/// An element of a loop's result: of its last state, or of the row that each step stacks.
#[derive(Clone, Debug)]
pub struct End {
    pub node: Id,
    pub number: usize,
    pub at: Coordinates,
}

impl Unfolded {
    /// The elements of the state that a step reads, each with the number of its array.
    pub fn state_reads<'a>(&'a self, inner: &'a InnerLoop) -> impl Iterator<Item = (usize, &'a Coordinates)> {
        self.instances.iter().filter_map(|instance| match inner.step[instance.node].op {
            Op::Parameter(number) if number < inner.kind.carried => Some((number, &instance.at)),
            _ => None,
        })
    }

    /// Whether a step reads no state of another lane.
    pub fn keeps_to_its_lane(&self, inner: &InnerLoop) -> bool {
        let own = |number: usize| inner.holder(number, &inner.elements(number, &self.lanes)[0]);
        self.state_reads(inner).all(|(number, at)| inner.holder(number, at) == own(number))
    }

    pub fn rename(&mut self, renaming: &Renaming) {
        self.time = renaming.axis(self.time);
        renaming.coordinates(&mut self.lanes);
        self.ends.iter_mut().for_each(|end| renaming.coordinates(&mut end.at));
        self.instances.iter_mut().for_each(|instance| instance.rename(renaming));
        self.inputs.iter_mut().for_each(|(_, at)| renaming.coordinates(at));
    }
}

impl InnerLoop {
    /// What gives these `ends` of the loop `token` at the point `lanes`, unless that is too much for a kernel.
    pub fn unfold(
        &self,
        graph: &Graph,
        token: Id,
        frame: &mut Frame,
        lanes: &[Index],
        ends: Vec<End>,
    ) -> Option<Unfolded> {
        let (states, room) = (self.states_for(&ends), frame.axes.len() + MAX_AXES);
        let time = frame.add_serial_axis(self.duration());
        let unfolded = Unfolded {
            time,
            lanes: lanes.to_vec(),
            ends,
            states,
            instances: Vec::new(),
            inputs: Vec::new(),
            work: 0.0,
            terms: 0,
            sees_checks_whole: true,
        };
        let mut unfolding =
            Unfolding { inner: self, frame, room, unfolded, wants: Draft::default(), folded: Vec::new() };
        unfolding.sweep()?;

        let (mut unfolded, operands) = (unfolding.unfolded, &graph[token].operands);
        let elements = |&number: &usize| self.elements(number, lanes).into_iter().map(move |at| (operands[number], at));
        let read = |Instance { node, at, .. }: &Instance| match self.step[*node].op {
            Op::Parameter(number) if number >= self.arity => Some((operands[number], at.clone())),
            Op::Parameter(number) if number >= self.kind.carried => {
                Some((operands[number], [&[time.into()], &at[..]].concat()))
            }
            _ => None,
        };
        let count = operands.last().filter(|_| self.kind.counted).map(|&count| (count, Coordinates::new()));
        unfolded.inputs = unfolded
            .states
            .iter()
            .flat_map(elements)
            .chain(unfolded.instances.iter().filter_map(read))
            .chain(count)
            .collect();
        Some(unfolded)
    }

    /// The arrays of the state that some step needs for these ends.
    fn states_for(&self, ends: &[End]) -> Vec<usize> {
        let (step, carried) = (&self.step, self.kind.carried);
        let (mut is_needed, mut states) = (vec![false; step.nodes().len()], Vec::new());
        let root = |number: usize| if number < carried { step.parameters()[number] } else { step.results()[number] };
        let mut pending: Vec<_> = ends.iter().map(|end| end.number).chain(self.test()).map(root).collect();
        while let Some(id) = pending.pop() {
            match step[id].op {
                _ if std::mem::replace(&mut is_needed[id.index()], true) => {}
                Op::Parameter(number) if number < carried => {
                    states.push(number);
                    pending.push(step.results()[number]);
                }
                _ => pending.extend(&step[id].operands),
            }
        }
        states.sort_unstable();
        states
    }
}

struct Unfolding<'a> {
    inner: &'a InnerLoop,
    frame: &'a mut Frame,
    /// The most axes that the frame may come to have.
    room: usize,
    unfolded: Unfolded,
    /// The requests for nodes that are still to come. They are `within` the axes of the step's own reductions.
    wants: Draft,
    /// The axes that its reductions run along, which those that are side by side share.
    folded: Vec<Axis>,
}

impl Unfolding<'_> {
    fn sweep(&mut self) -> Option<()> {
        let (inner, step) = (self.inner, &self.inner.step);
        let stacked = self.unfolded.ends.iter().map(|end| end.number).filter(|&number| number >= inner.kind.carried);
        for number in self.unfolded.states.iter().copied().chain(stacked).chain(inner.test()) {
            for at in inner.elements(number, &self.unfolded.lanes) {
                self.wants.want(step.results()[number], Request { at, within: AxisSet::EMPTY });
            }
        }

        let mut runs: BTreeMap<(Id, Coordinates), (Vec<End>, AxisSet)> = BTreeMap::new();
        for (id, node) in step.nodes().rev() {
            let requests = self.wants.wanted.remove(&id).unwrap_or_default();
            let is_simple =
                |request: &Request| request.at.iter().map(Index::complexity).sum::<usize>() <= MAX_COMPLEXITY;
            if requests.len().max(self.unfolded.terms) > MAX_TERMS || !requests.iter().all(is_simple) {
                return None;
            }
            let is_check = matches!(node.op, Op::Check(_)) && !requests.is_empty();
            self.unfolded.sees_checks_whole &= !is_check || covers(step, node, &requests);
            match node.op {
                Op::Output(number, _) => {
                    let (token, nested) = (node.operands[0], &inner.nested[&node.operands[0]]);
                    for Request { at, within } in requests {
                        if number >= nested.kind.carried {
                            return None;
                        }
                        let (ends, around) = runs.entry((token, nested.holder(number, &at))).or_default();
                        ends.push(End { node: id, number, at });
                        *around = *around | within;
                    }
                }
                Op::Region(_) => {
                    for ((_, lanes), (ends, within)) in runs.split_off(&(id, Coordinates::new())) {
                        self.add_loop(id, lanes, ends, within)?;
                    }
                }
                _ => self.add_node(id, requests)?,
            }
        }
        self.unfolded.instances.reverse();
        (self.unfolded.terms <= MAX_TERMS).then_some(())
    }

    fn add_node(&mut self, id: Id, requests: Vec<Request>) -> Option<()> {
        let step = &self.inner.step;
        let (node, mut treatment) = (&step[id], Treatment::Direct);
        let mut around: AxisSet = requests.iter().map(|request| request.within).collect();
        let (work, terms) = match &node.op {
            _ if requests.is_empty() => return Some(()),
            Op::Parameter(_) | Op::Literal(_) | Op::Size(_) | Op::View(_) => (0.0, 0),
            Op::Pointwise(op) => (effort(*op, step[node.operands[0]].ty.dtype), 1),
            Op::Reduce(_, reduced) => {
                let whole = &step[node.operands[0]].ty;
                let len = whole.len() / node.ty.len();
                if len > MAX_UNROLLED_FOLD {
                    let extents = reduced.iter().map(|&axis| whole.shape[axis]).filter(|&extent| extent > 1);
                    let axes = extents.map(|extent| self.folded_axis(&mut around, extent));
                    treatment = Treatment::Loop(axes.collect::<Option<_>>()?);
                }
                (len as f64, if len > MAX_UNROLLED_FOLD { 1 } else { len })
            }
            Op::Gather(_) => (4.0, 1),
            _ => (1.0, 1),
        };
        for Request { at, within } in requests {
            self.unfolded.work += work * self.frame.volume_of(within);
            self.unfolded.terms += terms;
            let within = if matches!(treatment, Treatment::Loop(_)) { around } else { within };
            self.add(Instance { node: id, at, treatment: treatment.clone() }, within);
            if self.unfolded.terms > MAX_TERMS {
                return None;
            }
        }
        Some(())
    }

    fn add_loop(&mut self, token: Id, lanes: Coordinates, ends: Vec<End>, within: AxisSet) -> Option<()> {
        let nested = &self.inner.nested[&token];
        if self.frame.axes.len() + nested.size[1] > self.room {
            return None;
        }
        let run = nested.unfold(&self.inner.step, token, self.frame, &lanes, ends)?;
        self.unfolded.work += run.work * nested.duration() as f64 * self.frame.volume_of(within);
        self.unfolded.terms += run.terms;
        self.unfolded.sees_checks_whole &= run.sees_checks_whole;
        let is_apart = run.keeps_to_its_lane(nested);
        self.add(Instance { node: token, at: lanes, treatment: Treatment::Steps(run.into()) }, within);
        is_apart.then_some(())
    }

    fn add(&mut self, instance: Instance, within: AxisSet) {
        for read in instance.reads(&self.inner.step) {
            // A nested loop reads its rows and its tables inside loops of its own.
            let own = read.at.iter().map(Index::axes).collect::<AxisSet>() & self.frame.serial;
            self.wants.want(read.node, Request { at: read.at, within: within | own });
        }
        self.unfolded.instances.push(instance);
    }

    /// An axis for a reduction inside the loops of `around`, which it joins.
    fn folded_axis(&mut self, around: &mut AxisSet, extent: usize) -> Option<Axis> {
        let axis = match self.folded.iter().find(|&&axis| axis.extent == extent && !around.contains(axis)) {
            Some(&axis) => axis,
            None if self.frame.axes.len() >= self.room => return None,
            None => {
                self.folded.push(self.frame.add_serial_axis(extent));
                self.folded[self.folded.len() - 1]
            }
        };
        *around = *around | axis;
        Some(axis)
    }
}
