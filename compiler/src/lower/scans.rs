//! Turns scans and sorts into the routines that the planner knows.
//!
//! The components of a scan become the [`Op::Output`]s of one [`Op::Scanner`], which also takes over the pointwise work
//! that only it needs: `cumsum(mask.cast())` reads the mask, and the cast is never stored. A sort gets its axis last.

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{
    ArrayType, Axes, Body, Builder, Combiner, DType, Graph, Id, Node, Op, Operands, Pointwise, Scalar, Scan, Scanner,
    Sort, View,
};

/// The most components of a scanner, whose kernels take three buffers for each. A wider scan is a tree of slices.
const MAX_COMPONENTS: usize = 32;
/// The most operations that a scanner takes over. It computes them twice.
const MAX_TAKEN: usize = 10;

/// Whether a scan is too wide for a scanner.
pub fn is_too_wide(scan: &Scan) -> bool {
    scan.combiner.components() > MAX_COMPONENTS
}

/// `graph`, otherwise lowered, with no [`Op::Scan`] and only sorts of the last axis. `lower` serves for combiners.
pub fn place(graph: Graph, lower: &dyn Fn(&Graph) -> Graph) -> Graph {
    if !graph.nodes().any(|(_, node)| matches!(node.op, Op::Scan(_) | Op::Sort(_))) {
        return graph;
    }
    let graph = along_memory(graph);
    let uses = graph.use_counts();
    let (mut siblings, mut ordered) = (FxHashMap::<_, u32>::default(), FxHashSet::default());
    for (_, node) in graph.nodes().filter(|(id, _)| uses[id.index()] > 0) {
        match &node.op {
            Op::Scan(scan) => {
                *siblings.entry((Scan { component: 0, ..scan.clone() }, &node.operands)).or_default() += 1
            }
            Op::Sort(sort) if sort.gives_positions => drop(ordered.insert((node.operands[0], sort.axis))),
            _ => {}
        }
    }

    let (mut tokens, mut copies) = (FxHashMap::default(), vec![None; uses.len()]);
    graph.rebuild(|b, id, operands| {
        let node = &graph[id];
        node.operands.iter().zip(operands).for_each(|(old, &new)| copies[old.index()] = Some(new));
        match &node.op {
            Op::Scan(scan) => {
                let key = (Scan { component: 0, ..scan.clone() }, &node.operands);
                let token = *tokens.entry(key).or_insert_with_key(|key| {
                    let (elements, sources) = producers(&graph, &uses, &node.operands, siblings[key]);
                    let combine = Body::new(lower(&scalar_function(b, &scan.combiner, operands)), 2 * operands.len());
                    let (shape, axis, is_total) = (b.ty(operands[0]).shape.clone(), scan.axis, scan.is_total);
                    let sources: Operands = sources.iter().filter_map(|id| copies[id.index()]).collect();
                    b.add(Op::Scanner(Arc::new(Scanner { elements, combine, shape, axis, is_total })), &sources)
                });
                b.add(Op::Output(scan.component, node.ty.clone()), &[token])
            }
            &Op::Sort(Sort { axis, gives_positions: false }) if ordered.contains(&(node.operands[0], axis)) => {
                let order = sort_last(b, operands[0], Sort { axis, gives_positions: true });
                b.take_along(operands[0], axis, order)
            }
            Op::Sort(sort) => sort_last(b, operands[0], *sort),
            op => b.add(op.clone(), operands),
        }
    })
}

/// Scans a transposed array before it is transposed, if the scan then runs along memory. Its users take the transpose.
fn along_memory(graph: Graph) -> Graph {
    let order_of = |x: &Id| if let Op::View(View::Permute(order)) = &graph[*x].op { Some(order) } else { None };
    let turned = |node: &Node| {
        let (Op::Scan(scan), Some(order)) = (&node.op, node.operands.first().and_then(order_of)) else { return None };
        let is_alike = node.operands.iter().all(|x| order_of(x) == Some(order));
        (is_alike && !scan.is_total && order[scan.axis] == order.len() - 1).then(|| (scan.clone(), order))
    };
    if graph.nodes().all(|(_, node)| turned(node).is_none()) {
        return graph;
    }
    let moved = graph.rebuild(|b, id, operands| {
        let Some((scan, order)) = turned(&graph[id]) else { return b.add(graph[id].op.clone(), operands) };
        let sources: Operands = operands.iter().map(|&x| b.graph[x].operands[0]).collect();
        let scanned = b.add(Op::Scan(Scan { axis: order.len() - 1, ..scan }), &sources);
        b.permute(scanned, order)
    });
    moved.pruned()
}

fn sort_last(b: &mut Builder, x: Id, sort: Sort) -> Id {
    let shape = b.ty(x).shape.clone();
    if sort.gives_positions && shape[sort.axis] == 1 {
        return b.full(&shape, Scalar::zero(DType::I32));
    }
    let last = shape.len() - 1;
    let mut exchange: Axes = (0..shape.len()).collect();
    exchange.swap(sort.axis, last);
    let rows = b.permute(x, &exchange);
    let sorted = b.add(Op::Sort(Sort { axis: last, ..sort }), &[rows]);
    b.permute(sorted, &exchange)
}

/// `combiner` on two tuples of single elements of `arrays`.
fn scalar_function(b: &Builder, combiner: &Combiner, arrays: &[Id]) -> Graph {
    let mut function = Graph::default();
    let mut tuple = || -> Vec<Id> {
        arrays.iter().map(|&x| function.add_parameter(ArrayType::new(b.ty(x).dtype, &[]), b.site)).collect()
    };
    let (earlier, later) = (tuple(), tuple());
    let results = combiner.apply(&mut function.at(b.site), &earlier, &later);
    function.set_results(results);
    function
}

/// The number that a node repeats.
fn repeated(graph: &Graph, id: Id) -> Option<Id> {
    matches!(&graph[id].op, Op::View(View::Broadcast { axes, .. }) if axes.is_empty()).then(|| graph[id].operands[0])
}

/// The function that gives one element of each of `arrays`, which `siblings` nodes scan, and the nodes that it reads.
fn producers(graph: &Graph, uses: &[u32], arrays: &[Id], siblings: u32) -> (Body, Vec<Id>) {
    // How many of each node's uses are inside the scanner. Users come first, so a count is final when it is taken.
    let mut wanted = BTreeMap::<Id, u32>::new();
    arrays.iter().for_each(|&x| *wanted.entry(x).or_default() += siblings);
    let (mut members, mut taken) = (Vec::new(), 0);
    while let Some((id, count)) = wanted.pop_last() {
        let is_taken = count == uses[id.index()] && taken < MAX_TAKEN && is_worth_taking(graph, id, &wanted);
        if is_taken {
            graph[id].operands.iter().for_each(|&x| *wanted.entry(x).or_default() += 1);
            taken += 1;
        }
        members.push((id, is_taken));
    }

    let (mut function, mut copies, mut sources) = (Graph::default(), FxHashMap::<Id, Id>::default(), Vec::new());
    for (id, is_taken) in members.into_iter().rev() {
        let source = repeated(graph, id).unwrap_or(id);
        let node = &graph[source];
        let copy = if is_taken || matches!(node.op, Op::Literal(_) | Op::Size(_)) {
            function.at(node.site).add(node.op.clone(), &node.operands.iter().map(|x| copies[x]).collect::<Operands>())
        } else {
            sources.push(source);
            function.add_parameter(ArrayType::new(node.ty.dtype, &[]), node.site)
        };
        copies.insert(id, copy);
    }
    function.set_results(arrays.iter().map(|x| copies[x]).collect());
    (Body::new(function, sources.len()), sources)
}

/// Whether reading a node's operands instead moves no more bytes. Arguments are in memory already.
fn is_worth_taking(graph: &Graph, id: Id, wanted: &BTreeMap<Id, u32>) -> bool {
    let node = &graph[id];
    let mut new: Operands = node.operands.clone();
    new.retain(|x| repeated(graph, *x).is_none() && !wanted.contains_key(x));
    new.dedup();
    let transfers = |x: &Id| graph[*x].ty.dtype.bytes() * if matches!(graph[*x].op, Op::Parameter(_)) { 1 } else { 2 };
    matches!(node.op, Op::Pointwise(op) if op != Pointwise::Barrier && !op.is_approximate())
        && new.iter().map(transfers).sum::<usize>() <= transfers(&id)
}
