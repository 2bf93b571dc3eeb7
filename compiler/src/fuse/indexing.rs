//! What gathers and checks ask of fusion.
//!
//! A gather reads its source at positions that no index map describes, so the source is in memory. A check must see
//! every element, even if its users want only some.

use super::draft::Request;
use crate::{
    graph::{Gather, Graph, Id, Node, Op, View},
    index::{Atom, Axis, Coordinates, Index, offset, row_major_strides, through_view},
    kernel::{Lookup, TermId},
    plan::{BufferId, Passing},
};

/// How many views are looked through, and how many requests are tried as the pattern of the others.
const SEARCH_LIMIT: usize = 8;

/// The source of a gather, as evenly spaced elements of an array in memory.
pub struct Source {
    /// The array.
    pub node: Id,
    first: i64,
    strides: Vec<i64>,
}

impl Source {
    /// The source of `gather`: the array behind as many views as strides can describe.
    pub fn of(graph: &Graph, passing: &[Passing], gather: &Node) -> Source {
        let mut id = gather.operands[0];
        let axes: Vec<_> = graph[id].ty.shape.iter().enumerate().map(|(id, &extent)| Axis { id, extent }).collect();
        let mut at: Coordinates =
            axes.iter().map(|&axis| if axis.extent > 1 { axis.into() } else { 0.into() }).collect();
        let mut found = None;
        for _ in 0..SEARCH_LIMIT {
            let Node { op, operands, .. } = &graph[id];
            if let Some(element) = element(&graph[id], passing, &at)
                && let Some(strides) = axes.iter().map(|&axis| element.stride(axis)).collect()
            {
                found = Some(Source { node: id, first: element.constant(), strides });
            }
            let Op::View(view) = op else { break };
            (id, at) = (operands[0], through_view(view, &graph[operands[0]].ty.shape, &at));
        }
        found.expect("a source has an axis, so it is no plain number, and its own layout is even")
    }

    /// The read that gives the gather's element `at`, whose positions are these terms.
    pub fn lookup(
        &self,
        gather: &Gather,
        shape: &[usize],
        buffer: BufferId,
        at: &[Index],
        positions: &[TermId],
    ) -> Lookup {
        let kept: Coordinates = gather.0.iter().map(|along| along.map_or(0.into(), |axis| at[axis].clone())).collect();
        let axes = gather.indexed_axes().map(|axis| (shape[axis], self.strides[axis])).collect();
        Lookup { buffer, start: offset(&kept, &self.strides) + self.first, positions: positions.into(), axes }
    }
}

/// Where the element `at` of a node is in its buffer. A plain number has none.
pub fn element(node: &Node, passing: &[Passing], at: &[Index]) -> Option<Index> {
    match if let Op::Parameter(number) = node.op { &passing[number] } else { &Passing::Dense } {
        Passing::Number => None,
        Passing::Dense | Passing::Row => Some(offset(at, &row_major_strides(&node.ty.shape))),
        Passing::Strided { offset: first, strides } => {
            Some(offset(at, &strides.iter().map(|&stride| stride as i64).collect::<Vec<_>>()) + *first as i64)
        }
    }
}

/// Whether a kernel that makes these requests of a check evaluates all of its condition.
pub fn covers(graph: &Graph, check: &Node, requests: &[Request]) -> bool {
    let holds = &graph[check.operands[1]];
    let (shape, mut places): (_, Vec<Coordinates>) = match &holds.op {
        Op::View(view @ View::Broadcast { .. }) => {
            let shape = &graph[holds.operands[0]].ty.shape;
            (shape, requests.iter().map(|request| through_view(view, shape, &request.at)).collect())
        }
        _ => (&holds.ty.shape, requests.iter().map(|request| request.at.clone()).collect()),
    };
    places.sort_unstable();
    places.dedup();
    // Places that differ only in constants never name one element twice.
    let is_apart = |(a, b): (&Index, &Index)| a == b || a.as_constant().is_some() && b.as_constant().is_some();
    places.iter().take(SEARCH_LIMIT).any(|pattern| {
        let copies = places.iter().filter(|at| at.iter().zip(pattern).all(is_apart)).count();
        copies * distinct_values(&offset(pattern, &row_major_strides(shape))) == shape.iter().product()
    })
}

/// How many values an index is sure to take.
fn distinct_values(index: &Index) -> usize {
    let mut digits = Vec::new();
    for (atom, factor) in index.terms() {
        let Atom::Axis(axis) = atom else { return 1 };
        digits.push((factor.unsigned_abs() as usize, axis.extent));
    }
    digits.sort_unstable();
    let (mut count, mut span) = (1, 0);
    for (factor, extent) in digits {
        if factor > span {
            (count, span) = (count * extent, span + factor * (extent - 1));
        }
    }
    count
}
