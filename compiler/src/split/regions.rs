//! Recipes for loops, branches and recursions: the same region over a *window* of its arrays.
//!
//! A part of a region is some *lanes*: positions along an axis of its body's largest result. Results that do not have
//! that extent there are computed whole.
//!
//! A loop over a stencil gets a window that holds all that its steps can reach from the lanes. What a step reads from
//! beyond the window is made up, and spoils a margin that grows with each step, but never as far as the lanes.

use std::ops::Range;

use super::{
    piece::{Piece, Source},
    recipe::{Made, Recipe, hull},
};
use crate::{
    graph::{Body, Builder, Graph, Id, Loop, Node, Op, PadMode, Region, RegionKind, View},
    staged::Part,
};

/// The most steps of a stencil that are taken on one window.
pub const MAX_ROUND: usize = 128;

/// The extents that a region's lanes are counted along, if it has lanes.
pub fn lane_shape(region: &Region) -> Option<&[usize]> {
    let Region { kind, body } = region;
    match kind {
        RegionKind::Recurse(lanes) => Some(lanes),
        RegionKind::Loop(_) | RegionKind::Cond(_) => {
            body.results().iter().map(|&id| &body[id].ty).rev().max_by_key(|ty| ty.len()).map(|ty| &ty.shape[..])
        }
        _ => None,
    }
}

/// The axis of a region's result of this number that runs along the lanes of `axis`, if one does.
pub fn result_axis(region: &Region, number: usize, axis: usize) -> Option<usize> {
    let (extent, body) = (lane_shape(region)?.get(axis)?, &region.body);
    let is_along = body[body.results()[number]].ty.shape.get(axis) == Some(extent);
    match &region.kind {
        RegionKind::Recurse(_) => Some(axis),
        RegionKind::Loop(looping) if number >= looping.carried => is_along.then_some(axis + 1),
        _ => is_along.then_some(axis),
    }
}

/// The part of a region that gives this part of its result of this number.
pub fn lanes_for(token: &Node, number: usize, part: &Part) -> Part {
    let (Op::Region(region), Part::Rows(own, rows)) = (&token.op, part) else { return Part::Whole };
    let axis = (own.saturating_sub(1)..=*own).find(|&axis| result_axis(region, number, axis) == Some(*own));
    axis.map_or(Part::Whole, |axis| Part::Rows(axis, rows.clone()))
}

/// The way to some lanes of a region, unless they take all of its work.
pub fn recipe<'g>(
    graph: &Graph,
    node: &'g Node,
    region: &'g Region,
    axis: usize,
    rows: &Range<usize>,
) -> Option<Recipe<'g>> {
    let lanes = Lanes { region, axis, extent: lane_shape(region)?[axis] };
    if let RegionKind::Recurse(shape) = &region.kind {
        let is_along = |position: usize| graph[node.operands[position]].ty.shape[axis] == lanes.extent;
        let needs = Recipe::on_rows(node, rows, |position| is_along(position).then_some(axis)).needs;
        let mut shape = shape.clone();
        shape[axis] = rows.len();
        return Some(Recipe::several(needs, |b, operands| {
            b.region(RegionKind::Recurse(shape), &region.body, operands).into()
        }));
    }
    let window = lanes.window(rows)?;
    let mut given = lanes.needs(&window);
    for (part, &id) in given.iter_mut().zip(region.body.parameters()).take(lanes.carried()) {
        *part = Some(lanes.part(&region.body, id, &window));
    }
    let rows_read = lanes.carried()..region.body.arity();
    let needs = node.operands.iter().enumerate().map(|(position, &operand)| match given.get(position) {
        Some(Some(Part::Rows(own, rows))) => {
            (operand, Part::Rows(own + usize::from(rows_read.contains(&position)), rows.clone()))
        }
        _ => (operand, Part::Whole),
    });
    let (needs, rows) = (needs.collect(), rows.clone());
    Some(Recipe::several(needs, move |b, operands| {
        let Region { kind, body } = region.map_bodies(|body| lanes.windowed(body, &given, &window));
        let results = b.region(kind, &body, operands).into_iter().enumerate();
        let trim = |(number, result)| match result_axis(region, number, axis) {
            Some(own) => Part::Rows(own, rows.clone()).of_node(b, result, &Part::Rows(own, window.clone())),
            None => result,
        };
        results.map(trim).collect::<Made>()
    }))
}

/// How many lanes away one step of a region reads its state, judging by its first, middle and last lane.
pub fn reach(region: &Region, axis: usize) -> Option<usize> {
    let lanes = Lanes { region, axis, extent: lane_shape(region)?[axis] };
    let at = |lane: usize| lanes.earlier(&(lane..lane + 1)).map(|read| (lane - read.start).max(read.end - lane - 1));
    [0, lanes.extent / 2, lanes.extent - 1].into_iter().try_fold(0, |reach, lane| Some(at(lane)?.max(reach)))
}

/// The positions of a region's operands of which its first lane needs all.
pub fn needed_whole(region: &Region, axis: usize) -> Vec<usize> {
    let needs = lane_shape(region).map(|shape| Lanes { region, axis, extent: shape[axis] }.needs(&(0..1)));
    needs
        .iter()
        .flatten()
        .enumerate()
        .filter(|(_, part)| **part == Some(Part::Whole))
        .map(|(position, _)| position)
        .collect()
}

#[derive(Clone, Copy)]
struct Lanes<'g> {
    region: &'g Region,
    axis: usize,
    extent: usize,
}

impl Lanes<'_> {
    fn carried(self) -> usize {
        if let RegionKind::Loop(looping) = &self.region.kind { looping.carried } else { 0 }
    }

    /// The part of a node of a body that belongs to some lanes.
    fn part(self, body: &Body, id: Id, rows: &Range<usize>) -> Part {
        let is_along = body[id].ty.shape.get(self.axis) == Some(&self.extent);
        if is_along { Part::Rows(self.axis, rows.clone()) } else { Part::Whole }
    }

    fn piece<'b>(self, body: &'b Body, rows: &Range<usize>) -> (Vec<(Id, Part)>, Piece<'b>) {
        let wanted: Vec<_> = body.results().iter().map(|&id| (id, self.part(body, id, rows))).collect();
        let source = |id| if matches!(body[id].op, Op::Parameter(_)) { Source::Stored } else { Source::Computed };
        let piece = Piece::new(body, &wanted, &source);
        (wanted, piece)
    }

    /// For each parameter that some lanes of a step read, one part that holds all that they read.
    fn needs(self, rows: &Range<usize>) -> Vec<Option<Part>> {
        let mut needs = vec![None; self.region.body.parameters().len()];
        for body in self.region.bodies() {
            for (id, part) in self.piece(body, rows).1.loads() {
                let Op::Parameter(number) = body[id].op else { unreachable!("a body stores nothing else") };
                needs[number] = Some(match (needs[number].take(), part) {
                    (None, _) => part.clone(),
                    (Some(Part::Rows(own, held)), Part::Rows(axis, rows)) if own == *axis => {
                        Part::Rows(own, hull(&held, rows))
                    }
                    _ => Part::Whole,
                });
            }
        }
        needs
    }

    /// The lanes that must be right before a step for these to be right after it, unless that is all of them.
    fn earlier(self, rows: &Range<usize>) -> Option<Range<usize>> {
        let body = &self.region.body;
        let mut state = self.needs(rows).into_iter().zip(body.parameters()).take(self.carried());
        state.try_fold(rows.clone(), |earlier, (need, &id)| match need {
            _ if self.part(body, id, rows) == Part::Whole => Some(earlier),
            Some(Part::Rows(axis, read)) if axis == self.axis => Some(hull(&earlier, &read)),
            need => need.is_none().then_some(earlier),
        })
    }

    /// The lanes that must be right at the start for these to be right at the end.
    fn window(self, rows: &Range<usize>) -> Option<Range<usize>> {
        let mut window = self.earlier(rows)?;
        if let RegionKind::Loop(Loop { len, test, .. }) = &self.region.kind
            && window != *rows
        {
            // Made-up elements must neither raise a fault nor keep the loop going.
            let steps = len.filter(|&len| len <= MAX_ROUND && test.is_none() && !self.region.may_fail())?;
            for _ in 1..steps {
                window = self.earlier(&window)?;
            }
        }
        Some(window).filter(|window| window.len() < self.extent)
    }

    /// A body on the lanes of a window, from these parts of its parameters.
    fn windowed(self, body: &Body, given: &[Option<Part>], window: &Range<usize>) -> Graph {
        let mut windowed = Graph::default();
        let given: Vec<_> = given.iter().map(|part| part.clone().unwrap_or(Part::Whole)).collect();
        let declare = |(&id, part): (&Id, &Part)| windowed.add_parameter(part.of(&body[id].ty), body[id].site);
        let parameters: Vec<_> = body.parameters().iter().zip(&given).map(declare).collect();
        let (wanted, piece) = self.piece(body, window);
        let built = piece.build(&mut windowed, &mut |b, id, part| {
            let Op::Parameter(number) = body[id].op else { unreachable!("a body stores nothing else") };
            extended(b, parameters[number], &given[number], part, &body[id].ty.shape)
        });
        let results = wanted.iter().map(|wanted| built.get(&mut windowed.at(body[wanted.0].site), wanted)).collect();
        windowed.set_results(results);
        windowed.pruned()
    }
}

/// A part of an array of this shape, from the node for the part that is `held`. Its edges stand in for the rest.
fn extended(b: &mut Builder, x: Id, held: &Part, part: &Part, shape: &[usize]) -> Id {
    let &Part::Rows(axis, ref rows) = held else { return part.of_node(b, x, held) };
    let (wide, is_along) = match part {
        Part::Rows(own, wanted) if *own == axis => (hull(rows, wanted), true),
        _ => (0..shape[axis], false),
    };
    let (before, after) = (rows.start - wide.start, wide.end - rows.end);
    let grown = Op::View(View::Pad { axis, before, after, mode: PadMode::Edge });
    let x = if wide == *rows { x } else { b.add(grown, &[x]) };
    part.of_node(b, x, &if is_along { Part::Rows(axis, wide) } else { Part::Whole })
}
