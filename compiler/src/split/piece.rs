//! Follows recipes back from some parts of nodes to what is stored, and then forwards to build a graph.
//!
//! Parts of one node that touch are computed together, so the neighbours in a stencil cost a halo and no more.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::{
    recipe::{Made, Recipe, hull, recipe},
    regions,
};
use crate::{
    graph::{Builder, Graph, Id, Op},
    staged::Part,
};

/// The most separate parts of one node. More are computed with the gaps between them.
const MAX_PARTS: usize = 8;

/// Where a piece gets a node from.
pub enum Source<'g> {
    /// It is stored.
    Stored,
    /// Its own recipe.
    Computed,
    /// This recipe for the whole of it.
    Other(Recipe<'g>),
}

/// The parts of nodes that some others depend on.
pub struct Piece<'g> {
    graph: &'g Graph,
    /// Users first. One without a recipe is stored, or is a result of a region.
    parts: Vec<(Id, Part, Option<Recipe<'g>>)>,
}

impl<'g> Piece<'g> {
    /// All that the `wanted` parts depend on.
    pub fn new(graph: &'g Graph, wanted: &[(Id, Part)], source: &dyn Fn(Id) -> Source<'g>) -> Piece<'g> {
        let mut pending = BTreeMap::<Id, Vec<Part>>::new();
        let want = |pending: &mut BTreeMap<Id, Vec<Part>>, (id, part): &(Id, Part)| {
            pending.entry(*id).or_default().push(normal(graph, *id, part))
        };
        wanted.iter().for_each(|wanted| want(&mut pending, wanted));
        let mut parts = Vec::new();
        while let Some((id, wanted)) = pending.pop_last() {
            let (node, wanted) = (&graph[id], merged(wanted));
            let mut recipes: Vec<_> = match (source(id), &node.op) {
                (Source::Stored, _) => wanted.into_iter().map(|part| (part, None)).collect(),
                (Source::Other(recipe), _) => vec![(Part::Whole, Some(recipe))],
                (Source::Computed, &Op::Output(number, _)) => {
                    let result = |part: Part| {
                        let lanes = regions::lanes_for(&graph[node.operands[0]], number, &part);
                        (part, Some(Recipe::new(vec![(node.operands[0], lanes)], |_, result| result[0])))
                    };
                    wanted.into_iter().map(result).collect()
                }
                (Source::Computed, _) => {
                    let recipes = wanted.into_iter().map(|part| recipe(graph, node, part));
                    recipes.map(|(part, recipe)| (part, Some(recipe))).collect()
                }
            };
            if let Some(whole) = recipes.iter().position(|(part, _)| *part == Part::Whole) {
                recipes = vec![recipes.swap_remove(whole)];
            }
            for (part, recipe) in recipes {
                recipe.iter().flat_map(|recipe| &recipe.needs).for_each(|need| want(&mut pending, need));
                parts.push((id, part, recipe));
            }
        }
        Piece { graph, parts }
    }

    /// The parts that it takes from storage.
    pub fn loads(&self) -> impl Iterator<Item = (Id, &Part)> {
        self.parts.iter().filter(|(.., recipe)| recipe.is_none()).map(|(id, part, _)| (*id, part))
    }

    /// Adds its nodes to a graph, with those that `load` gives for what is stored.
    pub fn build(self, into: &mut Graph, load: &mut dyn FnMut(&mut Builder, Id, &Part) -> Id) -> Built<'g> {
        let mut built = Built { graph: self.graph, made: FxHashMap::default() };
        for (id, part, recipe) in self.parts.into_iter().rev() {
            let (node, b) = (&self.graph[id], &mut into.at(self.graph[id].site));
            let made = match (recipe, &node.op) {
                (None, _) => smallvec![load(b, id, &part)],
                (Some(recipe), &Op::Output(number, _)) => {
                    let (token, lanes) = &recipe.needs[0];
                    let (lanes, results) = built.containing(*token, lanes);
                    smallvec![part.of_node(b, results[number], lanes)]
                }
                (Some(recipe), _) => built.make(b, recipe),
            };
            built.made.entry(id).or_default().push((part, made));
        }
        built
    }
}

/// The nodes that stand for a piece's parts in a new graph.
pub struct Built<'g> {
    graph: &'g Graph,
    made: FxHashMap<Id, Vec<(Part, Made)>>,
}

impl Built<'_> {
    /// The node for a part that was wanted.
    pub fn get(&self, b: &mut Builder, (id, part): &(Id, Part)) -> Id {
        let (held, made) = self.containing(*id, part);
        part.of_node(b, made[0], held)
    }

    /// Carries out a recipe whose needs were wanted.
    pub fn make(&self, b: &mut Builder, Recipe { needs, make }: Recipe) -> Made {
        let operands: Vec<_> = needs.iter().map(|need| self.get(b, need)).collect();
        make(b, &operands)
    }

    fn containing(&self, id: Id, part: &Part) -> &(Part, Made) {
        let part = normal(self.graph, id, part);
        let contains = |held: &Part| match (held, &part) {
            (Part::Rows(own, held), Part::Rows(axis, rows)) => own == axis && hull(held, rows) == *held,
            _ => *held == Part::Whole,
        };
        self.made[&id].iter().find(|(held, _)| contains(held)).expect("the part was wanted")
    }
}

/// A part as `Whole`, if it is. A region's parts count lanes, which its own type does not show.
fn normal(graph: &Graph, id: Id, part: &Part) -> Part {
    if matches!(graph[id].op, Op::Region(_)) { part.clone() } else { part.clone().within(&graph[id].ty.shape) }
}

/// Few parts, of which one contains each of these.
fn merged(parts: Vec<Part>) -> Vec<Part> {
    let rows = |part| if let Part::Rows(axis, rows) = part { Some((axis, rows)) } else { None };
    let Some(mut parts) = parts.into_iter().map(rows).collect::<Option<Vec<_>>>() else { return vec![Part::Whole] };
    parts.sort_by_key(|(axis, rows)| (*axis, rows.start));
    for gap in [0, usize::MAX] {
        parts.dedup_by(|(axis, rows), (earlier_axis, earlier)| {
            let joins = axis == earlier_axis && rows.start.saturating_sub(earlier.end) <= gap;
            if joins {
                *earlier = hull(earlier, rows);
            }
            joins
        });
        if parts.len() <= MAX_PARTS {
            break;
        }
    }
    parts.into_iter().map(|(axis, rows)| Part::Rows(axis, rows)).collect()
}
