//! How a part of a node is computed from parts of its operands.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::{regions, views};
use crate::{
    graph::{Builder, DType, Graph, Id, Node, Op, Pointwise},
    staged::Part,
};

/// The nodes that a recipe ends with: one, or a region's results.
pub type Made = SmallVec<[Id; 1]>;

type Make<'g> = Box<dyn FnOnce(&mut Builder, &[Id]) -> Made + 'g>;

/// The way to some elements.
pub struct Recipe<'g> {
    /// The parts of nodes that it is computed from.
    pub needs: Vec<(Id, Part)>,
    /// Adds the computation to a new graph, given a node there for each need.
    pub make: Make<'g>,
}

impl<'g> Recipe<'g> {
    /// A recipe for one array.
    pub fn new(needs: Vec<(Id, Part)>, make: impl FnOnce(&mut Builder, &[Id]) -> Id + 'g) -> Recipe<'g> {
        Recipe::several(needs, |b, operands| smallvec![make(b, operands)])
    }

    /// A recipe for several arrays at once.
    pub fn several(needs: Vec<(Id, Part)>, make: impl FnOnce(&mut Builder, &[Id]) -> Made + 'g) -> Recipe<'g> {
        Recipe { needs, make: Box::new(make) }
    }

    /// A node's own operation, on `rows` of each operand for which `axis_of` its position gives an axis.
    pub fn on_rows(node: &'g Node, rows: &Range<usize>, axis_of: impl Fn(usize) -> Option<usize>) -> Recipe<'g> {
        let part = |position| axis_of(position).map_or(Part::Whole, |axis| Part::Rows(axis, rows.clone()));
        let needs = node.operands.iter().enumerate().map(|(position, &operand)| (operand, part(position)));
        Recipe::several(needs.collect(), |b, operands| match &node.op {
            Op::Region(region) => b.region(region.kind.clone(), &region.body, operands).into(),
            op => smallvec![b.add(op.clone(), operands)],
        })
    }

    /// The same recipe, followed by `finish`.
    pub fn then(self, finish: impl FnOnce(&mut Builder, Made) -> Made + 'g) -> Recipe<'g> {
        let make = self.make;
        Recipe::several(self.needs, |b, operands| {
            let made = make(b, operands);
            finish(b, made)
        })
    }
}

/// The way to a part of a node, and the part that it gives: the whole, if the operation cannot do less.
pub fn recipe<'g>(graph: &'g Graph, node: &'g Node, part: Part) -> (Part, Recipe<'g>) {
    let narrow = match (&node.op, &part) {
        (Op::Region(region), Part::Rows(axis, rows)) => regions::recipe(graph, node, region, *axis, rows),
        _ if node.ty.is_empty() => None,
        (Op::View(view), _) => views::recipe(graph, node, view, &part),
        (_, Part::Rows(axis, rows)) => for_rows(graph, node, *axis, rows.clone()),
        (_, Part::Whole) => None,
    };
    narrow.map_or_else(|| (Part::Whole, Recipe::on_rows(node, &(0..0), |_| None)), |recipe| (part, recipe))
}

fn for_rows<'g>(graph: &'g Graph, node: &'g Node, axis: usize, rows: Range<usize>) -> Option<Recipe<'g>> {
    let along = |axis_of: &dyn Fn(usize) -> Option<usize>| Recipe::on_rows(node, &rows, axis_of);
    Some(match &node.op {
        Op::Iota(_) => Recipe::new(Vec::new(), move |b, _| {
            let count = b.add(Op::Iota(rows.len()), &[]);
            offset(b, Pointwise::Add, count, rows.start)
        }),
        Op::Pointwise(_) | Op::Check(_) => along(&|_| Some(axis)),
        Op::Concatenate(joined) if *joined == axis => views::concatenated(graph, node, axis, &rows),
        Op::Concatenate(_) => along(&|_| Some(axis)),
        Op::Update(ranges) => views::updated(node, ranges, axis, rows),
        Op::Gather(gather) => {
            let kept = gather.0.iter().position(|&along| along == Some(axis));
            along(&|position| if position == 0 { kept } else { Some(axis) })
        }
        Op::Scatter(scatter) if axis == scatter.axis => {
            // Entries for other rows fall out of range, and are dropped.
            let needs = along(&|position| (position == 0).then_some(axis)).needs;
            Recipe::new(needs, move |b, operands| {
                let indices = b.cast(operands[1], DType::I64);
                let indices = offset(b, Pointwise::Sub, indices, rows.start);
                b.add(node.op.clone(), &[operands[0], indices, operands[2]])
            })
        }
        Op::Scatter(scatter) => along(&|position| (position != 1 || axis < scatter.axis).then_some(axis)),
        Op::Reduce(_, reduced) => along(&|_| (0..).filter(|own| !reduced.contains(own)).nth(axis)),
        Op::Scan(scan) if scan.is_total => along(&|_| Some(axis + usize::from(axis >= scan.axis))),
        Op::Scan(scan) if scan.axis != axis => along(&|_| Some(axis)),
        Op::Sort(sort) if sort.axis != axis => along(&|_| Some(axis)),
        Op::Contract(labels) => {
            along(&|position| [&labels.left, &labels.right][position].iter().position(|&l| l == labels.result[axis]))
        }
        _ => return None,
    })
}

/// `op` on integers and a position, which kernels take as an argument, so that all pieces share their text.
pub fn offset(b: &mut Builder, op: Pointwise, x: Id, position: usize) -> Id {
    let ty = b.ty(x).clone();
    let position = b.size(&ty.shape, ty.dtype, position);
    b.apply(op, &[x, position])
}

/// `parts`, which are at least one, joined along an axis.
pub fn concatenate(b: &mut Builder, axis: usize, parts: &[Id]) -> Id {
    if let [only] = parts { *only } else { b.add(Op::Concatenate(axis), parts) }
}

/// The positions that two ranges share, if there are any.
pub fn overlap(a: &Range<usize>, b: &Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|shared| !shared.is_empty())
}

/// The least range that contains two others.
pub fn hull(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    a.start.min(b.start)..a.end.max(b.end)
}
