//! Finds the rows that a member can compute while its halo is on the way.
//!
//! They are its block's *interior*. The *rim* around them is computed once the halo has come.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Draft, Work, Writer};
use crate::{
    graph::{Graph, Id, Op, View},
    split::{
        piece::{Piece, Source},
        placement::Way,
        recipe::{Recipe, concatenate, overlap},
    },
    staged::{Layout, Part, Spread},
};

/// A rim is worth a task of its own if the block has at least so many rows for each row of the halo.
const ROWS_PER_RIM: usize = 4;

impl<'g> Writer<'g> {
    /// Adds an early task for the rows that need no halo, if that pays. It gives the way on for the `late` task.
    pub(super) fn interior(
        &mut self,
        work: &Work,
        arrays: &[(Id, Spread)],
        late_graph: &mut Graph,
        late: &mut Draft,
    ) -> Option<FxHashMap<Id, Recipe<'g>>> {
        let is_map = work.partials.is_empty() && arrays.iter().all(|&(id, _)| matches!(self.way(id), Way::Split(_)));
        // Only a cluster's members wait for a network.
        let (interior, piece) =
            (is_map && self.team.replicates).then(|| Interior::of(self.graph, &self.stored, arrays, late.member))??;
        let (mut into, mut early, mut rims) = (Graph::default(), Draft::new(late.member), FxHashMap::default());
        let built =
            piece.build(&mut into, &mut |b, id, part| self.load(b, &mut early, &self.stored[&id].clone(), part));
        for &(id, _) in arrays {
            let (site, slot) = (self.graph[id].site, self.slot());
            let made = built.get(&mut into.at(site), &(id, interior.part()));
            // A last slice is left to the late task, which copies the rows anyway.
            let is_slice = matches!(into[made].op, Op::View(View::Slice(_)));
            let stored = if is_slice { into[made].operands[0] } else { made };
            early.outputs.push((slot, stored));
            let b = &mut late_graph.at(site);
            let given = late.parameter(b, slot, into[stored].ty.clone());
            rims.insert(
                id,
                interior.with_rim(id, if is_slice { b.add(into[made].op.clone(), &[given]) } else { given }),
            );
        }
        self.end_task(into, early);
        self.stage.tasks[self.stage.early..].rotate_right(1);
        self.stage.early += 1;
        Some(rims)
    }
}

/// Some rows of a member's blocks, which need nothing of another member.
struct Interior {
    axis: usize,
    rows: Range<usize>,
    block: Range<usize>,
}

impl Interior {
    /// That of `arrays`, and the way to it from what is `stored`, if they are split alike and need a thin halo.
    fn of<'g>(
        graph: &'g Graph,
        stored: &FxHashMap<Id, Spread>,
        arrays: &[(Id, Spread)],
        member: usize,
    ) -> Option<(Interior, Piece<'g>)> {
        let layout = &arrays.first()?.1.layout;
        let Part::Rows(axis, block) = layout.part_of(member)? else { return None };
        let piece = |rows: &Range<usize>| {
            let wanted: Vec<_> = arrays.iter().map(|&(id, _)| (id, Part::Rows(axis, rows.clone()))).collect();
            Piece::new(graph, &wanted, &|id| if stored.contains_key(&id) { Source::Stored } else { Source::Computed })
        };
        let halo = |piece: &Piece| piece.loads().map(|(id, part)| foreign_rows(&stored[&id], part, member)).max();

        let depth = arrays.iter().all(|(_, array)| array.layout == *layout).then(|| halo(&piece(&block)))??;
        if depth == 0 || depth > block.len() / ROWS_PER_RIM {
            return None;
        }
        [(0, depth), (depth, 0), (depth, depth)].into_iter().find_map(|(before, after)| {
            let rows = block.start + before..block.end - after;
            let piece = Some(piece(&rows)).filter(|piece| halo(piece) == Some(0))?;
            Some((Interior { axis, rows, block: block.clone() }, piece))
        })
    }

    /// Its part of each array.
    fn part(&self) -> Part {
        Part::Rows(self.axis, self.rows.clone())
    }

    /// The way to the member's whole block of the node `id`, given the node for its interior.
    fn with_rim(&self, id: Id, interior: Id) -> Recipe<'static> {
        let (axis, rim) = (self.axis, [self.block.start..self.rows.start, self.rows.end..self.block.end]);
        let position = usize::from(!rim[0].is_empty());
        let needs = rim.into_iter().filter(|rows| !rows.is_empty()).map(|rows| (id, Part::Rows(axis, rows)));
        Recipe::new(needs.collect(), move |b, rim| {
            concatenate(b, axis, &[&rim[..position], &[interior], &rim[position..]].concat())
        })
    }
}

/// The most rows of this part of an array that any one other member would have to send.
fn foreign_rows(array: &Spread, part: &Part, member: usize) -> usize {
    let Layout::Split { axis, bounds } = &array.layout else {
        return if array.slots[member].is_some() { 0 } else { usize::MAX };
    };
    let wanted = match part {
        Part::Rows(own, rows) if own == axis => rows.clone(),
        _ => 0..array.ty.shape[*axis],
    };
    let others = bounds.windows(2).enumerate().filter(|&(other, _)| other != member);
    others.filter_map(|(_, held)| overlap(&wanted, &(held[0]..held[1]))).map(|rows| rows.len()).max().unwrap_or(0)
}
