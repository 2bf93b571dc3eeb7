//! Places the loops that run inside kernels.
//!
//! A loop has several results, so their places are settled together, when the sweep reaches its token. It runs in a
//! draft that reads each of its lanes once, or else in a draft of its own. Results that other drafts read are stored.

use super::{CANDIDATES, Inlining, Sweep};
use crate::{
    fuse::{
        draft::{Draft, Request, Root},
        drafts::DraftId,
        frame::Frame,
        loops::{End, InnerLoop},
        reads::{Instance, Treatment},
        routine,
    },
    graph::{Id, Op},
    index::{AxisSet, Coordinates, Index},
};

/// A result of a loop that waits for its place.
pub struct Ending {
    node: Id,
    number: usize,
    /// The drafts that want its elements.
    readers: Vec<DraftId>,
    /// The drafts that take it whole from memory.
    takers: Vec<DraftId>,
    is_result: bool,
}

impl Sweep<'_> {
    /// Deals with a node if it is a loop that runs in a kernel, or a result of one, and says whether it is.
    pub(super) fn place_loop(&mut self, id: Id, readers: &[DraftId], takers: &[DraftId], is_result: bool) -> bool {
        let (policy, node) = (self.policy, &self.policy.graph[id]);
        if let Op::Output(number, _) = node.op
            && policy.loops.contains_key(&node.operands[0])
        {
            let ending = Ending { node: id, number, readers: readers.to_vec(), takers: takers.to_vec(), is_result };
            self.endings.entry(node.operands[0]).or_default().push(ending);
            return true;
        }
        let Some(inner) = policy.loops.get(&id) else { return false };
        // A result that lacks some lanes, as a clock beside many particles does, comes from a run of its own.
        let mut endings = self.endings.remove(&id).unwrap_or_default();
        endings.retain(|ending| ending.is_result || ending.readers.len() + ending.takers.len() > 0);
        endings.sort_by_key(|ending| (inner.lanes_of(ending.number), ending.number));
        for alike in endings.chunk_by_mut(|a, b| inner.lanes_of(a.number) == inner.lanes_of(b.number)) {
            self.place_run(id, inner, alike);
        }
        true
    }

    fn place_run(&mut self, token: Id, inner: &InnerLoop, endings: &mut [Ending]) {
        let host = self.find_host(token, inner, endings);
        let (writer, Inlining { mut frame, mut requests }) = host.unwrap_or_else(|| {
            let mut frame = Frame { is_tiled: inner.stencil.is_some(), ..Frame::default() };
            let request = Request { at: frame.add_lanes(inner.lanes_of(endings[0].number)), within: frame.parallel };
            (self.drafts.add(Draft::default()), Inlining { frame, requests: vec![request] })
        });
        let Request { at: lanes, within } = requests.swap_remove(0);

        let (mut ends, mut roots) = (Vec::new(), Vec::new());
        for &Ending { node, number, ref readers, ref takers, is_result } in &*endings {
            let loaders: Vec<_> = readers.iter().chain(takers).copied().filter(|&loader| loader != writer).collect();
            loaders.iter().for_each(|&loader| self.drafts.add_dependence(writer, loader));
            let stored = if is_result || !loaders.is_empty() { inner.elements(number, &lanes) } else { Vec::new() };
            let requests = self.drafts[writer].wanted.remove(&node).unwrap_or_default();
            self.drafts[writer].buffers += usize::from(!stored.is_empty());
            frame.is_unrolled |= stored.len() > 1;
            roots.extend(stored.iter().map(|at| End { node, number, at: at.clone() }));
            ends.extend(requests.into_iter().map(|request| request.at).chain(stored).map(|at| End {
                node,
                number,
                at,
            }));
        }
        let run = inner.unfold(self.policy.graph, token, &mut frame, &lanes, ends);
        let run = run.expect("a loop unfolds in a draft as it did by itself");
        let roots = roots.into_iter().map(|End { node, number, mut at }| {
            at.splice(..0, (number >= inner.kind.carried).then_some(run.time.into()));
            Root { node, at, is_partial: false }
        });

        frame.volume = frame.volume.max(frame.volume_of(within | run.time));
        (frame.folds, frame.is_pinned) = (frame.folds + 1, true);
        let draft = &mut self.drafts[writer];
        draft.roots.extend(roots);
        draft.operations += run.terms;
        draft.buffers += inner.step.nodes().filter(|(_, node)| matches!(node.op, Op::Size(_))).count();
        draft.frame = frame;
        for &table in &inner.tables {
            let source = routine::source(self.policy.graph, self.policy.graph[token].operands[table]);
            draft.gathered.insert(source);
            self.taken_by.entry(source).or_default().push(writer);
        }
        self.compute(writer, Instance { node: token, at: lanes, treatment: Treatment::Steps(run.into()) }, within);
    }

    /// A reader that can run the loop, after merging those that want the same lanes.
    fn find_host(&mut self, token: Id, inner: &InnerLoop, endings: &mut [Ending]) -> Option<(DraftId, Inlining)> {
        let can_move = inner.stencil.is_none() && endings.iter().all(|ending| ending.number < inner.kind.carried);
        for ending in endings.iter().filter(|_| can_move) {
            for &reader in &ending.readers {
                let reader = self.drafts.resolve(reader);
                for Request { at, within } in self.drafts[reader].wanted[&ending.node].clone() {
                    self.drafts[reader].want(token, Request { at: inner.holder(ending.number, &at), within });
                }
                self.wanted_by[token.index()].push(reader);
            }
        }
        let readers = self.merge_readers(token);
        let loaders = endings.iter_mut().flat_map(|ending| ending.readers.iter_mut().chain(&mut ending.takers));
        loaders.for_each(|loader| *loader = self.drafts.resolve(*loader));

        let lanes = inner.lanes_of(endings[0].number);
        let host = readers.iter().rev().take(CANDIDATES).find_map(|&host| {
            let draft = &self.drafts[host];
            let inlining = self.hoisted(token, draft.frame.clone(), &draft.wanted[&token]);
            let arguments = draft.arguments() + self.policy.graph[token].operands.len() + endings.len();
            let comes_first = |ending: &Ending| {
                let mut loaders = ending.readers.iter().chain(&ending.takers);
                !ending.takers.contains(&host) && loaders.all(|&loader| !self.drafts.may_precede(loader, host))
            };
            let can_host = self.policy.fits(token, &draft.frame, draft.operations + inner.size[0], arguments)
                && inlining.frame.has_room_for(inner.size[1])
                && visits_each_lane_once(&inlining, &lanes)
                && endings.iter().all(comes_first);
            can_host.then_some((host, inlining))
        });
        readers.iter().for_each(|&reader| drop(self.drafts[reader].wanted.remove(&token)));
        host
    }
}

/// The loops around an instance's read `at`, if the instance is `within` these.
///
/// A loop reads before its first step what no step changes, unless it is a stencil, which holds only its state.
pub fn around(instance: &Instance, at: &[Index], within: AxisSet, frame: &Frame) -> AxisSet {
    let own = at.iter().map(Index::axes).collect::<AxisSet>() & frame.serial;
    match &instance.treatment {
        Treatment::Steps(run) if frame.is_tiled || !own.is_empty() => within | own | run.time,
        _ => within,
    }
}

/// Whether a draft asks for all the lanes, each once, along axes that the device works on side by side.
fn visits_each_lane_once(Inlining { frame, requests }: &Inlining, lanes: &[Option<usize>]) -> bool {
    let [request] = &requests[..] else { return false };
    let extents: Vec<_> = request.at.iter().map(|index| index.as_axis().map(|axis| axis.extent)).collect();
    let axes: Coordinates = request.axes().among(&frame.axes).map(Index::from).collect();
    let is_parallel = request.within == frame.parallel
        || frame.split.is_some() && request.within == frame.parallel | frame.partial_axes;
    extents == lanes
        && axes.len() == lanes.iter().flatten().count()
        && request.axes() == request.within
        && is_parallel
        && request.within & frame.serial == AxisSet::EMPTY
        && !(frame.is_product || frame.is_scatter || frame.is_tiled)
}
