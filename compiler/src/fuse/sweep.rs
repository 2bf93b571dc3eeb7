//! The sweep from results to parameters that gives each node its place.

mod loops;

use std::mem;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{
    draft::{Draft, Request, Root},
    drafts::{DraftId, Drafts},
    frame::{Frame, Renaming},
    indexing::{Source, covers},
    policy::Policy,
    reads::{Instance, Treatment, points},
    routine, scatter,
};
use crate::{
    graph::{Id, Op},
    index::{Axis, AxisSet, Coordinates, Index},
    plan::Passing,
};

/// How many other drafts are tried as a partner for one, and how many of their requests.
const CANDIDATES: usize = 8;
/// The most places in one kernel at which a node is computed.
const MAX_PLACES: usize = 128;
/// The most divisions and clamps in the coordinates of one element.
const MAX_COMPLEXITY: usize = 24;

/// The kernels of a graph, in an order that they can run in.
pub fn draft_kernels(policy: &Policy, passing: &[Passing]) -> Vec<Draft> {
    let graph = policy.graph;
    let results: FxHashSet<Id> = graph.results().iter().copied().filter(|&id| !graph[id].ty.is_empty()).collect();
    let mut sweep = Sweep {
        policy,
        passing,
        drafts: Drafts::default(),
        wanted_by: vec![SmallVec::new(); graph.nodes().len()],
        routines: FxHashMap::default(),
        taken_by: FxHashMap::default(),
        endings: FxHashMap::default(),
    };
    graph.nodes().rev().for_each(|(id, _)| sweep.place(id, results.contains(&id)));
    sweep.drafts.into_order()
}

struct Sweep<'a> {
    policy: &'a Policy<'a>,
    passing: &'a [Passing],
    drafts: Drafts,
    wanted_by: Vec<SmallVec<[DraftId; 2]>>,
    /// The draft that stands for each routine.
    routines: FxHashMap<Id, DraftId>,
    /// For each node, the routines and gathers that take it whole from memory.
    taken_by: FxHashMap<Id, Vec<DraftId>>,
    /// For each loop that runs in a kernel, the results that the sweep has passed.
    endings: FxHashMap<Id, Vec<loops::Ending>>,
}

/// How one draft would compute a node.
struct Inlining {
    frame: Frame,
    requests: Vec<Request>,
}

impl Sweep<'_> {
    fn place(&mut self, id: Id, is_result: bool) {
        let readers = self.merge_readers(id);
        let op = &self.policy.graph[id].op;
        let mut takers = self.taken_by.remove(&id).unwrap_or_default();
        takers.iter_mut().for_each(|taker| *taker = self.drafts.resolve(*taker));
        if matches!(op, Op::Parameter(_) | Op::Constant(_)) {
            let takers = if routine::is_given(op, self.passing) { Vec::new() } else { takers };
            if is_result || !takers.is_empty() {
                let copy = self.start_draft(id);
                takers.into_iter().for_each(|taker| self.drafts.add_dependence(copy, taker));
            }
            return;
        }
        if self.place_loop(id, &readers, &takers, is_result) || self.place_routine(id, readers.iter().chain(&takers)) {
            return;
        }
        if matches!(op, Op::Scatter(_) | Op::Tabulate(_)) {
            return self.place_scatter(id, readers.iter().chain(&takers));
        }
        let is_result = is_result || !takers.is_empty();
        let inlinings: Vec<_> = (readers.iter())
            .map(|&reader| self.hoisted(id, self.drafts[reader].frame.clone(), &self.drafts[reader].wanted[&id]))
            .collect();
        let is_free = matches!(op, Op::View(_) | Op::Literal(_) | Op::Size(_) | Op::Iota(_));
        let all_fit = readers.iter().zip(&inlinings).all(|(&reader, inlining)| self.fits(id, reader, inlining));
        let is_whole = |inlining: &Inlining| covers(self.policy.graph, &self.policy.graph[id], &inlining.requests);
        let is_seen_whole = !matches!(op, Op::Check(_)) || inlinings.iter().any(is_whole);
        if all_fit && is_seen_whole && (is_free || !is_result && self.pays(id, &inlinings)) {
            readers.into_iter().zip(inlinings).for_each(|(reader, inlining)| self.inline(id, reader, inlining));
            if is_result {
                self.store(id, &[], &takers);
            }
        } else {
            self.store(id, &readers, &takers);
        }
    }

    /// Orders a routine before the `readers` of a result of it, and has its operands stored. Is the node either?
    fn place_routine<'r>(&mut self, id: Id, readers: impl Iterator<Item = &'r DraftId>) -> bool {
        let (graph, result_of) = (self.policy.graph, routine::as_result(self.policy, id));
        if let Some((node, _)) = result_of {
            let start = || self.drafts.add(Draft { routine: Some((node, Vec::new())), ..Draft::default() });
            let writer = *self.routines.entry(node).or_insert_with(start);
            self.drafts[writer].routine.iter_mut().for_each(|(_, results)| results.push(id));
            readers.for_each(|&reader| self.drafts.add_dependence(writer, reader));
        }
        if let Some(taker) = self.routines.remove(&id) {
            for &operand in graph[id].operands.iter().filter(|&&operand| !graph[operand].ty.is_empty()) {
                self.taken_by.entry(routine::source(graph, operand)).or_default().push(taker);
            }
        }
        result_of.is_some() || routine::is_routine(self.policy, id)
    }

    /// Gives a scatter a draft of its own, after one that writes its base if it has one.
    fn place_scatter<'r>(&mut self, id: Id, readers: impl Iterator<Item = &'r DraftId>) {
        let draft = scatter::draft(self.policy.graph, id);
        let (at, within) = (draft.roots[0].at.clone(), draft.frame.parallel);
        let writer = self.drafts.add(draft);
        self.compute(writer, Instance { node: id, at, treatment: Treatment::Entries }, within);
        readers.for_each(|&reader| self.drafts.add_dependence(writer, reader));
        if matches!(self.policy.graph[id].op, Op::Scatter(_)) {
            self.store(id, &[], &[writer]);
        }
    }

    /// The drafts that want a node, after merging those that can share its elements.
    fn merge_readers(&mut self, id: Id) -> Vec<DraftId> {
        let mut readers: Vec<_> = mem::take(&mut self.wanted_by[id.index()]).into_vec();
        readers.iter_mut().for_each(|reader| *reader = self.drafts.resolve(*reader));
        readers.sort_unstable();
        readers.dedup();

        let mut apart: Vec<DraftId> = Vec::new();
        for reader in readers {
            let merge = apart.iter().rev().take(CANDIDATES).find_map(|&host| {
                let (frame, renaming) = self.common_frame(id, host, reader)?;
                let are_ordered = || self.drafts.may_precede(host, reader) || self.drafts.may_precede(reader, host);
                (self.is_worth_sharing(id, [host, reader], &frame) && !are_ordered()).then_some((host, frame, renaming))
            });
            match merge {
                Some((host, frame, renaming)) => self.drafts.merge(host, reader, frame, &renaming),
                None => apart.push(reader),
            }
        }
        apart
    }

    /// A frame in which two drafts want some of a node's elements at the same time.
    fn common_frame(&self, id: Id, host: DraftId, other: DraftId) -> Option<(Frame, Renaming)> {
        let (host, other) = (&self.drafts[host], &self.drafts[other]);
        if !self.policy.fits(id, &host.frame, host.operations + other.operations, host.arguments() + other.arguments())
        {
            return None;
        }
        host.wanted[&id].iter().take(CANDIDATES).find_map(|ours| {
            let mut theirs = other.wanted[&id].iter().take(CANDIDATES);
            theirs.find_map(|theirs| host.frame.merged(&other.frame, &ours.at, &theirs.at, self.policy))
        })
    }

    /// Drafts give up parallel axes only to share a reduction, or an array that is a fair part of their work.
    fn is_worth_sharing(&self, id: Id, drafts: [DraftId; 2], merged: &Frame) -> bool {
        let keeps_its_axes = |draft: DraftId| {
            let frame = &self.drafts[draft].frame;
            frame.volume_of(frame.parallel) == merged.volume_of(merged.parallel)
        };
        drafts.into_iter().all(keeps_its_axes)
            || self.policy.profile(id).follows_fold
            || 4.0 * self.policy.graph[id].ty.len() as f64 >= merged.volume
    }

    /// Moves requests for what follows a reduction out to the parallel axes, and narrows those to them if it can.
    fn hoisted(&self, id: Id, mut frame: Frame, requests: &[Request]) -> Inlining {
        let mut requests = requests.to_vec();
        if self.policy.profile(id).follows_fold && !frame.is_product && !frame.is_tiled {
            for request in requests.iter_mut().filter(|request| request.axes() != request.within) {
                let rows = request.axes();
                if rows.is_subset(frame.parallel) && frame.can_narrow_for(id, rows, self.policy) {
                    (frame.parallel, frame.is_pinned, request.within) = (rows, true, rows);
                }
            }
        }
        Inlining { frame, requests }
    }

    /// Whether a draft has room for a node, and a place for it if it is a reduction.
    fn fits(&self, id: Id, reader: DraftId, Inlining { frame, requests }: &Inlining) -> bool {
        let (draft, node) = (&self.drafts[reader], &self.policy.graph[id]);
        let is_simple = |request: &Request| request.at.iter().map(Index::complexity).sum::<usize>() <= MAX_COMPLEXITY;
        let has_room = match node.op {
            Op::Literal(_) | Op::Size(_) | Op::Iota(_) => return true,
            Op::View(_) => true,
            _ => self.policy.fits(
                id,
                frame,
                draft.operations + requests.len(),
                draft.arguments() + node.operands.len() + 1,
            ),
        };
        has_room
            && requests.len() <= MAX_PLACES
            && requests.iter().all(is_simple)
            && (!self.policy.is_loop(node) || self.fold_fits(id, frame, requests))
    }

    fn fold_fits(&self, id: Id, frame: &Frame, requests: &[Request]) -> bool {
        let (policy, first) = (self.policy, &requests[0]);
        let whole = &policy.graph[policy.graph[id].operands[0]].ty;
        // Requests that differ only in constants never name one element twice.
        let is_apart = |(a, b): (&Index, &Index)| a == b || a.as_constant().is_some() && b.as_constant().is_some();
        let are_apart = requests.iter().all(|request| request.at.iter().zip(&first.at).all(is_apart));
        let is_outermost = requests.iter().all(|request| request.within == frame.parallel);
        let rows = frame.volume_of(frame.parallel);
        let has_place = if policy.splits(id) {
            is_outermost
        } else if policy.is_product(id) {
            let is_alone = frame.folds == 0 && frame.split.is_none() && frame.volume == rows && requests.len() == 1;
            is_alone && is_outermost && first.at.iter().all(|at| at.as_axis().is_some() || at.as_constant().is_some())
        } else {
            let has_all_rows = is_outermost && first.axes() == frame.parallel;
            has_all_rows || policy.suits_rows(rows, whole.len() as f64, true)
        };
        let is_in_steps = requests.iter().any(|request| !(request.within & frame.serial).is_empty());
        are_apart
            && has_place
            && !is_in_steps
            && !frame.is_product
            && !frame.is_scatter
            && frame.has_room_for(whole.rank())
    }

    /// Whether computing a node in all these places costs less than storing it.
    fn pays(&self, id: Id, inlinings: &[Inlining]) -> bool {
        let places =
            || inlinings.iter().flat_map(|Inlining { frame, requests }| requests.iter().map(move |r| (frame, r)));
        if self.policy.is_loop(&self.policy.graph[id]) {
            let evaluations = places().map(|(frame, request)| frame.volume_of(request.within)).sum();
            return inlinings.len() <= 1 && self.policy.prefers_refolding(id, evaluations);
        }
        // No reduction runs in two kernels, so something is stored: better what follows it, which then stays with it.
        if inlinings.len() > 1 && self.policy.profile(id).owns_fold {
            return false;
        }
        let evaluations = places().map(|(frame, request)| {
            let (needed, around) = (frame.volume_of(request.axes()), frame.volume_of(request.within));
            // What reads nothing is a constant at each unrolled position, as a small mask is.
            if frame.is_unrolled && request.axes().is_empty() && self.policy.profile(id).bytes == 0.0 {
                return 0.0;
            }
            // A scalar is computed once a work-item, and an operand of a product once a tile.
            let reuse = if request.axes().is_empty() || frame.is_product { 64.0 } else { 1.0 };
            let is_outside_loops = request.axes().is_subset(frame.parallel) && !frame.is_tiled;
            (if is_outside_loops { frame.volume_of(frame.parallel) } else { around } / reuse).max(needed)
        });
        self.policy.prefers_recomputing(id, evaluations.sum(), places().count())
    }

    /// Has a node written by one of its readers, or by a draft of its own, and loaded by the others and the `takers`.
    fn store(&mut self, id: Id, readers: &[DraftId], takers: &[DraftId]) {
        let loaders = || readers.iter().chain(takers);
        let own = self.start_draft(id);
        let hosting = readers.iter().rev().take(CANDIDATES).find_map(|&host| {
            let (frame, renaming) = self.common_frame(id, host, own)?;
            let inlining = self.hoisted(id, frame.clone(), &self.drafts[host].wanted[&id]);
            let can_host = !takers.contains(&host)
                && self.drafts[host].frame.can_narrow_for(id, frame.parallel, self.policy)
                && self.fits(id, host, &inlining)
                && self.pays(id, std::slice::from_ref(&inlining))
                && loaders().all(|&reader| reader == host || !self.drafts.may_precede(reader, host));
            can_host.then_some((host, frame, renaming))
        });
        let writer = hosting.map_or(own, |(host, frame, renaming)| {
            self.drafts.merge(host, own, frame, &renaming);
            host
        });
        let draft = &self.drafts[writer];
        self.inline(id, writer, self.hoisted(id, draft.frame.clone(), &draft.wanted[&id]));
        loaders().filter(|&&reader| reader != writer).for_each(|&reader| self.drafts.add_dependence(writer, reader));
    }

    /// A draft that writes a node, and so far only wants it.
    fn start_draft(&mut self, id: Id) -> DraftId {
        let (frame, copies) = self.spanning(id);
        let mut draft = Draft { frame, buffers: 1, ..Draft::default() };
        for at in copies {
            draft.want(id, Request { at: at.clone(), within: draft.frame.parallel });
            draft.roots.push(Root { node: id, at, is_partial: false });
        }
        self.drafts.add(draft)
    }

    /// A frame with a parallel axis for each axis of a node, and the node's coordinates in each unrolled copy.
    fn spanning(&self, id: Id) -> (Frame, Vec<Coordinates>) {
        let (shape, unrolled) = (&self.policy.graph[id].ty.shape, self.policy.unrolled_axes(id));
        let is_straight_line = self.policy.is_straight_line(id);
        let mut frame = Frame { is_unrolled: !unrolled.is_empty(), is_straight_line, ..Frame::default() };
        let mut rolled = vec![Index::from(0); shape.len()];
        for (position, &extent) in shape.iter().enumerate() {
            if extent > 1 && !unrolled.contains(&position) {
                let axis = frame.axis_outside(frame.parallel, extent);
                (frame.parallel, frame.memory_axis, rolled[position]) =
                    (frame.parallel | axis, Some(axis), axis.into());
            }
        }
        frame.volume = frame.volume_of(frame.parallel);
        let copies = points(unrolled.iter().map(|&position| shape[position])).into_iter().map(|point| {
            let mut at = rolled.clone();
            unrolled.iter().zip(point).for_each(|(&position, index)| at[position] = index);
            at
        });
        (frame, copies.collect())
    }

    /// Makes a draft compute a node, and want its operands instead.
    fn inline(&mut self, id: Id, reader: DraftId, Inlining { mut frame, requests }: Inlining) {
        let (policy, node) = (self.policy, &self.policy.graph[id]);
        let mut around: AxisSet = requests.iter().map(|request| request.within).collect();
        let treatment = if !policy.is_loop(node) {
            frame.is_unrolled |=
                matches!(node.op, Op::Reduce(..)) && policy.graph[node.operands[0]].ty.len() > node.ty.len();
            Treatment::Direct
        } else if policy.splits(id) {
            let writer = self.start_partial_draft(id);
            self.drafts.add_dependence(writer, reader);
            self.drafts[reader].buffers += 2;
            frame.folds += 1;
            Treatment::Finish
        } else {
            Treatment::Loop(self.open_loops(id, &mut frame, &mut around))
        };
        self.drafts[reader].frame = frame;
        self.drafts[reader].wanted.remove(&id);
        for Request { at, within } in requests {
            let within = if matches!(treatment, Treatment::Loop(_)) { around } else { within };
            self.compute(reader, Instance { node: id, at, treatment: treatment.clone() }, within);
        }
    }

    /// Finds axes for a reduction that is inside the loops of `around`, and adds them to those.
    fn open_loops(&self, id: Id, frame: &mut Frame, around: &mut AxisSet) -> SmallVec<[Axis; 2]> {
        let node = &self.policy.graph[id];
        let Op::Reduce(_, reduced) = &node.op else { unreachable!("only reductions loop") };
        let extents = reduced.iter().map(|&axis| self.policy.graph[node.operands[0]].ty.shape[axis]);
        let axes = extents.filter(|&extent| extent > 1).map(|extent| {
            let axis = frame.axis_outside(*around, extent);
            *around = *around | axis;
            axis
        });
        let axes = axes.collect();
        frame.volume = frame.volume.max(frame.volume_of(*around));
        frame.folds += 1;
        frame.is_product |= self.policy.is_product(id);
        axes
    }

    /// A draft that writes the partial results of a reduction.
    fn start_partial_draft(&mut self, id: Id) -> DraftId {
        let (mut frame, copies) = self.spanning(id);
        let mut around = frame.parallel;
        let axes = self.open_loops(id, &mut frame, &mut around);
        // The outermost axis is the one that a kernel over rows can share, if it is long enough to cut.
        let longest = axes.iter().max_by_key(|axis| axis.extent);
        let split = *axes.iter().find(|axis| axis.extent >= 256).or(longest).expect("a loop has an axis");
        (frame.split, frame.partial_axes) = (Some(split), around - split);
        frame.is_pinned = self.policy.sums_whole_rows(id);
        frame.parallel = if frame.is_pinned { split.into() } else { frame.parallel | split };

        let roots = copies.iter().map(|at| Root { node: id, at: at.clone(), is_partial: true }).collect();
        let writer = self.drafts.add(Draft { frame, roots, buffers: 2, ..Draft::default() });
        for at in copies {
            self.compute(writer, Instance { node: id, at, treatment: Treatment::Loop(axes.clone()) }, around);
        }
        writer
    }

    fn compute(&mut self, reader: DraftId, instance: Instance, within: AxisSet) {
        let draft = &mut self.drafts[reader];
        // Literals are left out, so that they do not count as arguments while the sweep has yet to reach them.
        for read in instance.reads(self.policy.graph) {
            if self.policy.profile(read.node).literal.is_none() {
                let within = loops::around(&instance, &read.at, within, &draft.frame);
                draft.want(read.node, Request { at: read.at, within });
                self.wanted_by[read.node.index()].push(reader);
            }
        }
        match self.policy.graph[instance.node].op {
            Op::View(_) => {}
            Op::Size(_) => draft.buffers += 1,
            Op::Gather(_) => {
                let source = Source::of(self.policy.graph, self.passing, &self.policy.graph[instance.node]).node;
                if !matches!(self.policy.graph[source].op, Op::Parameter(_) | Op::Constant(_)) {
                    self.taken_by.entry(source).or_default().push(reader);
                }
                draft.gathered.insert(source);
                draft.operations += 1;
            }
            _ => draft.operations += 1,
        }
        draft.instances.push(instance);
    }
}
