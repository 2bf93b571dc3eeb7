//! A scatter is a kernel of its own, in which only pointwise work on its indices and updates is fused.
//!
//! One that changes its base follows a kernel that writes the base into the scatter's buffer. One over runs is followed
//! by kernels that join its carries, each over a list that is far shorter than the last.

use super::{
    draft::{Draft, Root},
    frame::Frame,
};
use crate::{
    graph::{ArrayType, Graph, Id, Node, Op, Shape, View},
    index::{Axis, Coordinates, Index, through_view},
    kernel::{Bins, Form, Method, Nest, Output, Split, TermId, run_chunk},
    plan::{Buffer, BufferId, Origin},
    target::Machine,
};

/// The operands that give a scatter's indices and its updates.
fn entries(node: &Node) -> [Id; 2] {
    [node.operands[node.operands.len() - 2], node.operands[node.operands.len() - 1]]
}

/// The extents of a scatter's indices, then the number of elements in a row.
fn extents(graph: &Graph, node: &Node) -> Shape {
    let [indices, updates] = entries(node).map(|id| &graph[id].ty);
    indices.shape.iter().copied().chain([updates.len() / indices.len()]).collect()
}

/// The index and the update that make the entry `at`.
pub fn reads(graph: &Graph, node: &Node, at: &[Index]) -> [(Id, Coordinates); 2] {
    let [indices, updates] = entries(node);
    let update = through_view(&View::Reshape(extents(graph, node)), &graph[updates].ty.shape, at);
    [(indices, at[..at.len() - 1].to_vec()), (updates, update)]
}

/// A draft with axes for a scatter's batches, list and rows. Its root has their coordinates.
pub fn draft(graph: &Graph, id: Id) -> Draft {
    let shape = extents(graph, &graph[id]);
    let mut frame = Frame { is_pinned: true, is_scatter: true, ..Frame::default() };
    let coordinate = |&extent: &usize| {
        let axis = (extent > 1).then(|| frame.axis_outside(frame.parallel, extent));
        frame.parallel = axis.into_iter().fold(frame.parallel, |parallel, axis| parallel | axis);
        axis.map_or(Index::from(0), Index::from)
    };
    let at = shape.iter().map(coordinate).collect();
    frame.volume = frame.volume_of(frame.parallel);
    Draft { frame, roots: vec![Root { node: id, at, is_partial: false }], buffers: 3, ..Draft::default() }
}

/// Completes a nest that computes the bin and the value of the entry `at`, and adds those that must follow it.
pub fn nests(
    mut nest: Nest,
    node: &Node,
    (at, [bin, value]): (&Coordinates, [TermId; 2]),
    (buffers, buffer): (&mut Vec<Buffer>, BufferId),
    machine: &Machine,
) -> Vec<Nest> {
    let [batch @ .., list, column] = &at[..] else { unreachable!("updates are a list of rows") };
    let (list, columns) = (list.as_axis().expect("a short list is no scatter"), column.as_axis());
    let width = columns.map_or(1, |axis| axis.extent);
    let (reducer, count, chunk, method) = match node.op {
        Op::Tabulate(table) => (table.reducer, table.bins, table.chunk, Method::Tables),
        Op::Scatter(scatter) => {
            let method = if scatter.is_sorted { Method::Runs { carries: None } } else { Method::Atomic };
            (scatter.reducer, node.ty.shape[0], run_chunk(machine, width), method)
        }
        _ => unreachable!("it is a scatter"),
    };
    let mut part = cut(&mut nest, list, chunk, batch.iter().filter_map(Index::as_axis).chain(columns));
    let table = batch.first().map_or(0.into(), |batch| Index::from(part) * node.ty.shape[1] as i64 + batch.clone());
    nest.outputs =
        vec![Output { buffer, offset: table * (count * width) as i64 + column.clone(), value, inner: vec![list] }];
    let mut bins = Bins { reducer, count, bin, columns, method };

    let mut nests = Vec::new();
    while matches!(method, Method::Runs { .. }) && part.extent > 1 {
        let types = [(bins.bin, 1), (nest.outputs[0].value, width)]
            .map(|(term, width)| ArrayType::new(nest.terms[term].dtype, &[part.extent, width]));
        let carries = [buffers.len(), buffers.len() + 1].map(BufferId);
        buffers.extend(types.iter().map(|ty| Buffer { ty: ty.clone(), origin: Origin::Computed }));

        let (list, columns) = (Axis { id: 0, extent: part.extent }, columns.map(|axis| Axis { id: 1, ..axis }));
        let column = columns.map_or(0.into(), Index::from);
        let mut next =
            Nest { axes: [list].into_iter().chain(columns).collect(), sites: vec![node.site], ..Nest::default() };
        let bin = next.terms.add(Form::Load(carries[0], list.into()), types[0].dtype);
        let value =
            next.terms.add(Form::Load(carries[1], Index::from(list) * width as i64 + column.clone()), types[1].dtype);
        next.outputs = vec![Output { buffer, offset: column, value, inner: vec![list] }];
        part = cut(&mut next, list, chunk, columns);

        nests.push(Nest { bins: Some(Bins { method: Method::Runs { carries: Some(carries) }, ..bins }), ..nest });
        (nest, bins) = (next, Bins { bin, columns, ..bins });
    }
    nests.push(Nest { bins: Some(bins), ..nest });
    nests
}

/// Cuts the list into parts, which are parallel along with `others`, and returns the axis that numbers them.
fn cut(nest: &mut Nest, list: Axis, chunk: usize, others: impl IntoIterator<Item = Axis>) -> Axis {
    let part = Axis { id: nest.axes.len(), extent: list.extent.div_ceil(chunk) };
    nest.axes.push(part);
    nest.parallel = [part].into_iter().chain(others).collect();
    nest.split = Some(Split { axis: list, part, chunk });
    part
}
