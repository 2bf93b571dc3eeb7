//! Decides who computes each node, in which stage, and whether it is stored for later ones.
//!
//! A node is split along the axis that its largest split source runs along. Stages take turns: an even one does the
//! work that is not split, and an odd one the work that is. Each node is in the first stage that can compute it.

use super::{
    combine::{Across, joined_operand},
    regions::{self, MAX_ROUND},
    views::{THIN, matching_axis},
};
use crate::{
    graph::{Graph, Id, Loop, MAX_RANK, Node, Op, Region, RegionKind, View},
    staged::{Collected, Layout, Team},
};

/// A node that is at most so many operations from stored arrays is computed again in a later stage.
const CHEAP: usize = 4;
/// An array that is not stored on one device may have this many elements, whatever the function's arguments.
const MODEST: usize = 1 << 16;
/// A piece of a stencil loop has at least so many rows for each that it computes in vain on one side.
const ROWS_PER_HALO: usize = 32;

/// How a node is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// It is an argument.
    Given,
    /// It is small and light, and whoever needs it computes it.
    Anywhere,
    /// In one place.
    Central,
    /// In pieces along this axis.
    Split(usize),
    /// From the partial results of the stage before its own.
    Combined(Across),
    /// In pieces, each from the totals of those before it, which are two stages before its own.
    Carried(Across),
    /// It is a loop with exchanges between rounds of so many steps, or a result of one.
    Driven(usize),
}

/// The decisions about one node.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub way: Way,
    /// The stage that stores it, if any does.
    pub stage: usize,
    pub is_stored: bool,
    /// The axis that it is split along, and the size of the largest argument that is split with it.
    source: Option<(usize, usize)>,
    /// The first stage in which a piece can have its own part, and the first in which anyone can have any part.
    near: usize,
    far: usize,
    /// The operations between it and stored arrays.
    cost: usize,
}

/// The place of each live node, and the operations that put split arrays together.
pub fn place(graph: &Graph, arguments: &[Layout], team: &Team) -> (Vec<Option<Place>>, Vec<Collected>) {
    let uses = graph.use_counts();
    let mut used_results = vec![Vec::new(); uses.len()];
    for (_, node) in graph.nodes().filter(|(id, _)| uses[id.index()] > 0) {
        if let Op::Output(number, _) = node.op {
            used_results[node.operands[0].index()].push(number);
        }
    }
    let mut placer = Placer { graph, team, places: vec![None; uses.len()], collected: Vec::new() };
    for (id, node) in graph.nodes().filter(|(id, _)| uses[id.index()] > 0) {
        let (way, source) = match &node.op {
            Op::Parameter(number) => match arguments[*number] {
                Layout::Split { axis, .. } if !node.ty.is_empty() => (Way::Given, Some((axis, node.ty.bytes()))),
                _ => (Way::Given, None),
            },
            Op::Region(region) => placer.region(node, region, &used_results[id.index()]),
            &Op::Output(number, _) => placer.result(node, number),
            _ => placer.operation(node),
        };
        placer.places[id.index()] = Some(placer.timed(node, way, source));
    }
    placer.choose_stored();
    (placer.places, placer.collected)
}

type Choice = (Way, Option<(usize, usize)>);

struct Placer<'a> {
    graph: &'a Graph,
    team: &'a Team,
    places: Vec<Option<Place>>,
    collected: Vec<Collected>,
}

impl Placer<'_> {
    fn of(&self, id: Id) -> Place {
        self.places[id.index()].expect("operands of live nodes are placed first")
    }

    /// Each split operand's position, axis and weight.
    fn split_operands(&self, node: &Node) -> impl Iterator<Item = (usize, usize, usize)> {
        let split = |(position, &id): (usize, &Id)| self.of(id).source.map(|(axis, weight)| (position, axis, weight));
        node.operands.iter().enumerate().filter_map(split)
    }

    fn operation(&mut self, node: &Node) -> Choice {
        let ways = self
            .split_operands(node)
            .filter_map(|(position, axis, weight)| Some((self.way_along(node, Across { position, axis })?, weight)));
        let preference =
            |&(way, weight): &(Way, usize)| (weight, if let Way::Split(axis) = way { MAX_RANK - axis } else { 0 });
        match ways.max_by_key(preference) {
            Some((way @ (Way::Split(axis) | Way::Carried(Across { axis, .. })), weight)) => (way, Some((axis, weight))),
            Some((way, _)) => (way, None),
            None => {
                let is_ordered = matches!(node.op, Op::Scan(_) | Op::Sort(_));
                let may_start = is_light(node) || !is_ordered && self.split_operands(node).next().is_none();
                match self.team.axis_for(&node.ty).filter(|_| may_start) {
                    Some(axis) => (Way::Split(axis), Some((axis, 0))),
                    None if is_light(node) => (Way::Anywhere, None),
                    None => self.central(node),
                }
            }
        }
    }

    /// How a node is computed if it follows a split axis of an operand, unless it cannot or would gain nothing.
    fn way_along(&self, node: &Node, across: Across) -> Option<Way> {
        let (Across { position, axis }, from) = (across, &self.graph[node.operands[across.position]].ty);
        if node.ty.is_empty() || node.ty.rank() == MAX_RANK {
            return None;
        }
        // Each member sends a partial result, which had better be smaller than the operand that it stands for.
        let combined = |operand: Id| (node.ty.len() < self.graph[operand].ty.len()).then_some(Way::Combined(across));
        let own = match &node.op {
            Op::View(View::Broadcast { axes, .. }) => axes[axis],
            Op::View(View::Permute(axes)) => axes.iter().position(|&own| own == axis)?,
            Op::View(View::Reshape(shape)) => matching_axis(&from.shape, axis, shape)?,
            Op::View(View::Slice(ranges)) => {
                let is_thin = ranges[axis].len * THIN <= from.shape[axis] && node.ty.bytes() < self.team.least_bytes;
                (ranges[axis].len > 1 && !is_thin).then_some(axis)?
            }
            Op::Gather(gather) if position == 0 => {
                return gather.0[axis].map(Way::Split).or(combined(node.operands[0]));
            }
            Op::Scatter(scatter) if axis == scatter.axis && position > 0 => return combined(node.operands[2]),
            Op::Scatter(scatter) if axis == scatter.axis => {
                (node.ty.len() > self.graph[node.operands[2]].ty.len()).then_some(axis)?
            }
            Op::Reduce(reducer, axes) if axes.contains(&axis) => {
                return (!reducer.gives_position() || axes[0] == axis).then_some(Way::Combined(across));
            }
            Op::Reduce(_, axes) => axis - axes.iter().filter(|&&reduced| reduced < axis).count(),
            Op::Scan(scan) if scan.axis == axis => {
                return Some(if scan.is_total { Way::Combined(across) } else { Way::Carried(across) });
            }
            Op::Scan(scan) => axis - usize::from(scan.is_total && axis > scan.axis),
            Op::Sort(sort) => (sort.axis != axis).then_some(axis)?,
            Op::Contract(labels) => {
                let label = [&labels.left, &labels.right][position][axis];
                let kept = labels.result.iter().position(|&own| own == label);
                return kept.map(Way::Split).or(combined(node.operands[position]));
            }
            _ => axis,
        };
        Some(Way::Split(own))
    }

    fn region(&mut self, node: &Node, region: &Region, used_results: &[usize]) -> Choice {
        let (body, weight) = (&region.body, self.split_operands(node).map(|(.., weight)| weight).max());
        let has_large_result = body.results().iter().any(|&id| self.team.axis_for(&body[id].ty).is_some());
        let shape = regions::lane_shape(region).filter(|shape| !shape.contains(&0));
        let is_like_lanes = |position: usize| Some(&self.graph[node.operands[position]].ty.shape[..]) == shape;
        let followed =
            self.split_operands(node).filter(|&(position, ..)| is_like_lanes(position)).max_by_key(|split| split.2);
        let first = shape.and_then(|shape| shape.iter().position(|&extent| extent > 1)).filter(|_| has_large_result);
        let axis = followed.map(|(_, axis, _)| axis).or(first);
        let axis = axis
            .filter(|&axis| used_results.iter().all(|&number| regions::result_axis(region, number, axis).is_some()));

        let mut round = 1;
        if let Some((axis, shape)) = axis.zip(shape) {
            let is_local = match &region.kind {
                RegionKind::Loop(looping) => regions::reach(region, axis).is_some_and(|reach| {
                    if reach > 0 && looping.len.is_some() && !looping.counted && !region.may_fail() {
                        round = (shape[axis] / self.team.weights.len() / ROWS_PER_HALO / reach).clamp(1, MAX_ROUND);
                    }
                    reach == 0 || round > 1 && looping.test.is_none() && looping.len <= Some(round)
                }),
                RegionKind::Cond(_) => {
                    let whole = regions::needed_whole(region, axis);
                    self.split_operands(node).all(|(position, ..)| !whole.contains(&position))
                }
                _ => true,
            };
            if is_local {
                return (Way::Split(axis), Some((axis, weight.unwrap_or(0))));
            }
        }
        match &region.kind {
            RegionKind::Loop(looping) if (weight.is_some() || has_large_result) && can_be_driven(looping, region) => {
                (Way::Driven(if looping.test.is_some() { 1 } else { round }), None)
            }
            _ => self.central(node),
        }
    }

    fn result(&self, node: &Node, number: usize) -> Choice {
        let (Place { way, source, .. }, Op::Region(region)) =
            (self.of(node.operands[0]), &self.graph[node.operands[0]].op)
        else {
            unreachable!("only `lower` makes other tokens")
        };
        match (way, source) {
            (Way::Driven(_), _) => (way, self.team.axis_for(&node.ty).map(|axis| (axis, node.ty.bytes()))),
            (_, Some((axis, weight))) => {
                let own = regions::result_axis(region, number, axis).expect("every result that is used has lanes");
                (Way::Split(own), Some((own, weight)))
            }
            _ => (way, None),
        }
    }

    fn central(&mut self, node: &Node) -> Choice {
        let bytes = self.split_operands(node).map(|(position, ..)| self.graph[node.operands[position]].ty.bytes());
        let bytes = bytes.fold(0, usize::saturating_add);
        let what = match &node.op {
            Op::Sort(_) => "a sort along the split axis",
            Op::Gather(_) => "a read at computed positions",
            Op::Scatter(_) => "a write at computed positions",
            Op::Region(Region { kind: RegionKind::Loop(_), .. }) => "a loop whose rows depend on each other",
            Op::Region(Region { kind: RegionKind::Kernel(_), .. }) => "a kernel in OpenCL C",
            Op::Region(_) => "a branch whose rows depend on each other",
            _ => "an operation across the split axis",
        };
        if bytes > 0 {
            self.collected.push(Collected { site: node.site, what, bytes });
        }
        (Way::Central, None)
    }

    /// Finds the stage for a node.
    fn timed(&self, node: &Node, way: Way, source: Option<(usize, usize)>) -> Place {
        let operands = || node.operands.iter().map(|&id| self.of(id));
        let follows = |position: usize, axis: usize| match (&node.op, self.way_along(node, Across { position, axis })) {
            (Op::Region(_) | Op::Output(..), _) => matches!(node.op, Op::Output(..)) || way == Way::Split(axis),
            (_, Some(Way::Combined(_) | Way::Carried(_))) => !matches!(way, Way::Split(_)),
            (_, followed) => followed == Some(way),
        };
        let start = |(position, operand): (usize, Place)| match operand.source {
            Some((axis, _)) if way != Way::Anywhere && !follows(position, axis) => operand.far,
            _ => operand.near,
        };
        let (first, all) =
            (operands().enumerate().map(start).max().unwrap_or(0), operands().map(|x| x.far).max().unwrap_or(0));
        let work = usize::from(!matches!(node.op, Op::View(_)) && !node.operands.is_empty());
        let light_cost = operands().map(|operand| operand.cost).fold(work, usize::saturating_add);
        let cost = if is_light(node) { light_cost } else { usize::MAX };
        let is_recomputed = cost <= CHEAP || matches!(node.op, Op::View(_));
        let (stage, near, far, cost) = match way {
            Way::Given => (0, 0, 0, 0),
            Way::Anywhere => (even(first), first, if is_recomputed { all } else { even(first) }, cost),
            Way::Split(_) => (first | 1, first | 1, if is_recomputed { all } else { (first | 1) + 1 }, cost),
            Way::Central => (even(all), even(all), even(all), 0),
            Way::Combined(_) => ((first | 1) + 1, (first | 1) + 1, (first | 1) + 1, 0),
            Way::Carried(_) => ((first | 1) + 2, (first | 1) + 3, (first | 1) + 3, 0),
            Way::Driven(_) => {
                let after = usize::from(matches!(node.op, Op::Region(_)));
                let stage = operands().map(|operand| operand.stage + after).max().unwrap_or(0) | 1;
                (stage, stage + 1, stage + 1, 0)
            }
        };
        Place { way, stage, is_stored: false, source, near, far, cost }
    }

    /// Stores the results, what a later stage needs and would not compute again, and checks that no piece sees whole.
    fn choose_stored(&mut self) {
        let graph = self.graph;
        let given = graph.parameters().iter().chain(graph.results()).map(|&id| graph[id].ty.len()).max().unwrap_or(0);
        let (mut last_use, mut is_seen) = (vec![0; self.places.len()], vec![false; self.places.len()]);
        let mut is_demanded = vec![false; self.places.len()];
        graph.results().iter().for_each(|result| is_demanded[result.index()] = true);
        for (id, node) in graph.nodes().rev() {
            let Some(place) = &mut self.places[id.index()] else { continue };
            let (at, is_result_of_region) = (id.index(), matches!(node.op, Op::Output(..)));
            let is_outsized = node.ty.len() > MODEST.max(4 * given) && !is_result_of_region;
            let is_recomputed = matches!(place.way, Way::Anywhere | Way::Split(_))
                && (place.cost <= CHEAP || matches!(node.op, Op::View(_)) || is_outsized);
            let may_fail = if is_result_of_region { &graph[node.operands[0]] } else { node }.op.may_fail();
            place.is_stored = match place.way {
                Way::Given | Way::Carried(_) | Way::Driven(_) => true,
                _ if matches!(node.op, Op::Region(_)) => false,
                _ => is_demanded[at] || may_fail && !is_seen[at] || last_use[at] > place.stage && !is_recomputed,
            };
            for (position, &operand) in node.operands.iter().enumerate() {
                let used = match place.way {
                    Way::Combined(across) => place.stage - usize::from(joined_operand(node, across) != Some(operand)),
                    _ if place.is_stored => place.stage,
                    _ => last_use[at],
                };
                last_use[operand.index()] = last_use[operand.index()].max(used);
                is_demanded[operand.index()] |= matches!(place.way, Way::Driven(_));
                is_seen[operand.index()] |= (place.is_stored || is_seen[at]) && reads_all(node, position);
            }
        }
    }
}

fn even(stage: usize) -> usize {
    stage.next_multiple_of(2)
}

/// Whether each element of a node costs at most one operation.
fn is_light(node: &Node) -> bool {
    matches!(node.op, Op::Pointwise(_) | Op::View(_) | Op::Concatenate(_) | Op::Update(_) | Op::Check(_))
        || node.operands.is_empty()
}

/// Whether the pieces of a node, between them, need all of an operand.
fn reads_all(node: &Node, position: usize) -> bool {
    !node.ty.is_empty()
        && !matches!((&node.op, position), (Op::View(View::Slice(_)) | Op::Gather(_) | Op::Update(_), 0))
}

/// Whether a loop has only a state, and stops all of it at once.
fn can_be_driven(looping: &Loop, Region { body, .. }: &Region) -> bool {
    let has_rows = body.arity().max(body.results().len()) > looping.carried;
    !has_rows && looping.test.as_ref().is_none_or(|test| test[test.results()[0]].ty.rank() == 0)
}
