//! Operations across the split axis: each piece gives a *partial* result, and those are joined in the pieces' order.
//!
//! Partial results have a first axis over the pieces. So they are a split array like any other, and a scan's carry is
//! its first few rows.

use std::ops::Range;

use smallvec::smallvec;

use super::recipe::{Made, Recipe, offset};
use crate::{
    graph::{Builder, DType, Graph, Id, Node, Op, Pointwise, Reducer, Scan},
    staged::Part,
};

/// The axis of an operand that an operation joins across.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Across {
    pub position: usize,
    pub axis: usize,
}

impl Across {
    /// The length of that axis.
    pub fn extent(self, graph: &Graph, node: &Node) -> usize {
        graph[node.operands[self.position]].ty.shape[self.axis]
    }
}

/// The partial results of a node for some rows.
pub fn partial<'g>(graph: &'g Graph, node: &'g Node, across: Across, rows: Range<usize>) -> Recipe<'g> {
    let axis = across.axis;
    let of_all = Recipe::on_rows(node, &rows, |_| Some(axis));
    let recipe = match &node.op {
        Op::Reduce(reducer, axes) if reducer.gives_position() => {
            let extreme = if *reducer == Reducer::ArgMax { Reducer::Max } else { Reducer::Min };
            let row: usize = axes[1..].iter().map(|&inner| graph[node.operands[0]].ty.shape[inner]).product();
            Recipe::several(of_all.needs, move |b, x| {
                let position = b.reduce(*reducer, x[0], axes);
                smallvec![b.reduce(extreme, x[0], axes), offset(b, Pointwise::Add, position, rows.start * row)]
            })
        }
        Op::Scan(scan) => Recipe::several(of_all.needs, move |b, arrays| b.total(&scan.combiner, arrays, axis).into()),
        Op::Contract(labels) => {
            let lists = [&labels.left, &labels.right];
            Recipe::on_rows(node, &rows, |position| {
                lists[position].iter().position(|&l| l == lists[across.position][axis])
            })
        }
        Op::Scatter(scatter) => Recipe::new(of_all.needs[1..].to_vec(), |b, entries| {
            let empty = b.full(&node.ty.shape, scatter.reducer.identity(node.ty.dtype));
            b.add(node.op.clone(), &[empty, entries[0], entries[1]])
        }),
        Op::Gather(_) => {
            let needs = Recipe::on_rows(node, &rows, |position| (position == 0).then_some(axis)).needs;
            Recipe::new(needs, move |b, operands| {
                let (mut operands, position) = (operands.to_vec(), index_position(node, across));
                let indices = nearest(b, operands[position], across.extent(graph, node));
                operands[position] = offset(b, Pointwise::Sub, indices, rows.start);
                b.add(node.op.clone(), &operands)
            })
        }
        _ => of_all,
    };
    recipe.then(|b, made| made.into_iter().map(|x| b.reshape(x, &[&[1], &b.ty(x).shape[..]].concat())).collect())
}

/// The operand that [`join`] needs, if any.
pub fn joined_operand(node: &Node, across: Across) -> Option<Id> {
    match node.op {
        Op::Scatter(_) => Some(node.operands[0]),
        Op::Gather(_) => Some(node.operands[index_position(node, across)]),
        _ => None,
    }
}

/// The whole of a node, from the `partials` of the pieces that lie between these bounds.
pub fn join<'g>(node: &'g Node, across: Across, partials: Vec<Id>, bounds: &[usize]) -> Recipe<'g> {
    let mut bounds = bounds.to_vec();
    bounds.dedup();
    let needs = joined_operand(node, across).map(|operand| (operand, Part::Whole));
    Recipe::new(needs.into_iter().collect(), move |b, operands| match &node.op {
        &Op::Reduce(reducer, _) if reducer.gives_position() => {
            let winner = b.reduce(reducer, partials[0], &[0]);
            choose(b, partials[1], winner)
        }
        &Op::Reduce(reducer, _) => b.reduce(reducer, partials[0], &[0]),
        Op::Scan(scan) => b.add(Op::Scan(Scan { axis: 0, ..scan.clone() }), &partials),
        Op::Scatter(scatter) => {
            let entries = b.reduce(scatter.reducer, partials[0], &[0]);
            b.apply(scatter.join(), &[operands[0], entries])
        }
        Op::Gather(_) => {
            let (&extent, starts) = bounds[1..].split_last().expect("there is a piece");
            let indices = nearest(b, operands[0], extent);
            let owner = starts.iter().fold(b.full_like(indices, 0.0), |owner, &start| {
                let start = b.size(&node.ty.shape, DType::I64, start);
                let is_later = b.apply(Pointwise::Le, &[start, indices]);
                let is_later = b.cast(is_later, DType::I64);
                b.apply(Pointwise::Add, &[owner, is_later])
            });
            choose(b, partials[0], owner)
        }
        _ => b.reduce(Reducer::Sum, partials[0], &[0]),
    })
}

/// Some rows of a scan along the split axis, given the totals of the `earlier` pieces if there are any.
pub fn carried<'g>(node: &'g Node, scan: &'g Scan, rows: &Range<usize>, earlier: Option<Vec<Id>>) -> Recipe<'g> {
    Recipe::new(Recipe::on_rows(node, rows, |_| Some(scan.axis)).needs, move |b, arrays| {
        let own = b.scan(&scan.combiner, arrays, scan.axis);
        let Some(earlier) = earlier else { return own[scan.component] };
        let (shape, totals) = (b.ty(own[0]).shape.clone(), b.total(&scan.combiner, &earlier, 0));
        let carry: Made = totals.into_iter().map(|total| b.unreduce(total, &shape, &[scan.axis])).collect();
        scan.combiner.apply(b, &carry, &own)[scan.component]
    })
}

/// Where the positions along the split axis of a gather's source are among its operands.
fn index_position(node: &Node, across: Across) -> usize {
    let Op::Gather(gather) = &node.op else { unreachable!("only a gather has an operand for each axis") };
    1 + gather.indexed_axes().take_while(|&axis| axis < across.axis).count()
}

/// The positions that a gather reads for `indices`, as `i64`.
fn nearest(b: &mut Builder, indices: Id, extent: usize) -> Id {
    let nearest = b.nearest(indices, extent);
    b.cast(nearest, DType::I64)
}

/// For each element, that of the piece which `pieces` names.
fn choose(b: &mut Builder, partials: Id, pieces: Id) -> Id {
    let shape = b.ty(pieces).shape.clone();
    let pieces = b.reshape(pieces, &[&[1], &shape[..]].concat());
    let chosen = b.take_along(partials, 0, pieces);
    b.reshape(chosen, &shape)
}
