//! Which elements of its operands one element of a node is computed from.

use smallvec::SmallVec;

use super::{frame::Renaming, loops::Unfolded, scatter};
use crate::{
    graph::{Graph, Id, Op, Range},
    index::{Axis, Coordinates, Index, Placed, locate, through_view},
};

/// One element of a node, computed inside a kernel.
#[derive(Clone, Debug)]
pub struct Instance {
    pub node: Id,
    pub at: Coordinates,
    pub treatment: Treatment,
}

/// How an instance is computed.
#[derive(Clone, Debug)]
pub enum Treatment {
    /// Straight from its operands. A reduction is unrolled.
    Direct,
    /// As a loop over these axes: one for each reduced axis that is longer than 1.
    Loop(SmallVec<[Axis; 2]>),
    /// By joining the partial results that another kernel stored.
    Finish,
    /// As the entries of a scatter, whose coordinates are those of its updates.
    Entries,
    /// As a loop of steps, whose coordinates are those of its lanes.
    Steps(Box<Unfolded>),
}

/// An element of an operand.
pub struct Read {
    pub node: Id,
    pub at: Coordinates,
    /// Of the reads of a concatenation or an update, the first whose gaps are all zero is the result.
    pub gaps: Vec<Index>,
}

impl Instance {
    /// Moves it to another frame.
    pub fn rename(&mut self, renaming: &Renaming) {
        renaming.coordinates(&mut self.at);
        match &mut self.treatment {
            Treatment::Loop(axes) => axes.iter_mut().for_each(|axis| *axis = renaming.axis(*axis)),
            Treatment::Steps(run) => run.rename(renaming),
            _ => {}
        }
    }

    /// What it reads, in order. An unrolled reduction reads its operands at one position after another.
    pub fn reads(&self, graph: &Graph) -> Vec<Read> {
        let node = &graph[self.node];
        let shape_of = |operand: usize| &graph[node.operands[operand]].ty.shape;
        let each_operand = |at: Coordinates| {
            node.operands.iter().map(move |&operand| Read { node: operand, at: at.clone(), gaps: Vec::new() })
        };
        match (&node.op, &self.treatment) {
            (_, Treatment::Finish) => Vec::new(),
            (_, Treatment::Steps(run)) => {
                run.inputs.iter().map(|(node, at)| Read { node: *node, at: at.clone(), gaps: Vec::new() }).collect()
            }
            (_, Treatment::Entries) => {
                scatter::reads(graph, node, &self.at).map(|(node, at)| Read { node, at, gaps: Vec::new() }).into()
            }
            // A scatter starts as its base, and a gather's source is not read by coordinates.
            (Op::Scatter(_), _) => each_operand(self.at.clone()).take(1).collect(),
            (Op::Gather(_), _) => each_operand(self.at.clone()).skip(1).collect(),
            (Op::View(view), _) => each_operand(through_view(view, shape_of(0), &self.at)).collect(),
            (Op::Reduce(_, reduced), Treatment::Loop(axes)) => {
                let mut axes = axes.iter();
                let along = |&axis: &usize| if shape_of(0)[axis] > 1 { axes.next().copied() } else { None };
                let inner = reduced.iter().map(along).map(|axis| axis.map_or(Index::from(0), Index::from));
                each_operand(inserted(&self.at, reduced, inner)).collect()
            }
            (Op::Reduce(_, reduced), Treatment::Direct) => {
                let points = points(reduced.iter().map(|&axis| shape_of(0)[axis]));
                points.into_iter().flat_map(|point| each_operand(inserted(&self.at, reduced, point))).collect()
            }
            (Op::Concatenate(axis), _) => {
                let mut start = 0;
                self.pieces(node.operands.iter().map(|&part| {
                    let mut ranges = whole(&graph[part].ty.shape);
                    ranges[*axis].start = start;
                    start += ranges[*axis].len;
                    (part, ranges)
                }))
            }
            (Op::Update(ranges), _) => {
                self.pieces([(node.operands[1], ranges.to_vec()), (node.operands[0], whole(shape_of(0)))])
            }
            _ => each_operand(self.at.clone()).collect(),
        }
    }

    /// The pieces that may hold this element, up to the first that surely does.
    fn pieces(&self, pieces: impl IntoIterator<Item = (Id, Vec<Range>)>) -> Vec<Read> {
        let located = pieces.into_iter().filter_map(|(node, ranges)| Some((node, locate(&ranges, &self.at)?)));
        let mut reads: Vec<_> = located.map(|(node, Placed { at, gaps })| Read { node, at, gaps }).collect();
        reads.truncate(reads.iter().position(|read| read.gaps.is_empty()).map_or(usize::MAX, |sure| sure + 1));
        reads
    }
}

/// Every point of a box with these extents, in row-major order.
pub fn points(extents: impl Iterator<Item = usize>) -> Vec<Coordinates> {
    extents.fold(vec![Coordinates::new()], |starts, extent| {
        let continued = |start: Coordinates| (0..extent as i64).map(move |last| [&start[..], &[last.into()]].concat());
        starts.into_iter().flat_map(continued).collect()
    })
}

fn whole(shape: &[usize]) -> Vec<Range> {
    shape.iter().map(|&extent| Range::new(0, extent)).collect()
}

fn inserted(kept: &[Index], axes: &[usize], indices: impl IntoIterator<Item = Index>) -> Coordinates {
    let mut at = kept.to_vec();
    axes.iter().zip(indices).for_each(|(&axis, index)| at.insert(axis, index));
    at
}
