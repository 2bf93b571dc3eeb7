//! Reduces an array that interleaves a few columns without ever interleaving them.
//!
//! `sum(f(interleave(a, b)))` becomes `sum(f(a) + f(b))`.
//!
//! Columns tend to share their work: the four random numbers of a block come from one run of the generator. A kernel
//! that walks the interleaved array would do that work for every element, and then choose one column.
//!
//! Limits: `f` is pointwise, and its other operands are single numbers or interleaved alike; every axis is reduced.
//! It runs after `fma` is placed, so that an element has the same bits in both forms.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::graph::{Builder, Graph, Id, Node, Op, Operands, Pointwise, Reducer, View, position_type};

const MAX_COLUMNS: usize = 4;

/// Vectors of one length. Element `k` of the array, in row-major order, is element `k / n` of column `k % n`.
type Columns = SmallVec<[Id; MAX_COLUMNS]>;

pub fn reduce_by_columns(graph: Graph) -> Graph {
    if !graph.nodes().any(|(_, node)| is_table(&graph, node)) {
        return graph;
    }
    let mut interleaved: FxHashMap<Id, Columns> = FxHashMap::default();
    // For each array that repeats one number, that number.
    let mut numbers: FxHashMap<Id, Id> = FxHashMap::default();
    graph.rebuild(|b, old, operands| {
        let node = &graph[old];
        let known = |id: &Id| interleaved.get(id).cloned();
        let columns = match &node.op {
            Op::Concatenate(_) if is_table(&graph, node) => {
                Some(operands.iter().map(|&part| vector(b, part)).collect())
            }
            Op::View(View::Reshape(_)) => known(&operands[0]),
            Op::View(View::Slice(ranges)) if matches!(ranges[..], [range] if range.start == 0 && range.step == 1) => {
                // Only the last row may be cut short.
                known(&operands[0]).filter(|columns| node.ty.len().div_ceil(columns.len()) == b.ty(columns[0]).len())
            }
            Op::Pointwise(op) => by_column(b, operands, &interleaved, &numbers)
                .map(|rows| rows.iter().map(|row| b.apply(*op, row)).collect()),
            Op::Reduce(reducer, _) if node.ty.rank() == 0 && !reducer.gives_position() => {
                if let Some(columns) = by_column(b, operands, &interleaved, &numbers) {
                    return reduce(b, *reducer, &columns, graph[node.operands[0]].ty.len());
                }
                None
            }
            _ => None,
        };
        let id = b.add(node.op.clone(), operands);
        let number = match &node.op {
            Op::View(View::Broadcast { axes, .. }) if axes.is_empty() => Some(operands[0]),
            Op::Pointwise(op) => {
                let operands: Option<Operands> = operands.iter().map(|id| numbers.get(id).copied()).collect();
                operands.map(|operands| b.apply(*op, &operands))
            }
            _ => None,
        };
        numbers.extend(number.map(|number| (id, number)));
        interleaved.extend(columns.map(|columns| (id, columns)));
        id
    })
}

/// Whether a node sets a few long columns side by side.
fn is_table(graph: &Graph, node: &Node) -> bool {
    let is_column = |&part: &Id| matches!(graph[part].ty.shape[..], [(2..), 1]);
    node.op == Op::Concatenate(1) && node.operands.len() <= MAX_COLUMNS && node.operands.iter().all(is_column)
}

fn vector(b: &mut Builder, column: Id) -> Id {
    let Node { op, operands, ty, .. } = &b.graph[column];
    match op {
        Op::View(View::Broadcast { axes, .. }) if axes[..] == [0] => operands[0],
        _ => b.reshape(column, &[ty.len()]),
    }
}

/// For each column, that of every operand, if they are all interleaved alike or are single numbers.
fn by_column(
    b: &mut Builder,
    operands: &[Id],
    interleaved: &FxHashMap<Id, Columns>,
    numbers: &FxHashMap<Id, Id>,
) -> Option<Vec<Operands>> {
    let model = operands.iter().find_map(|id| interleaved.get(id))?;
    let shape = b.ty(model[0]).shape.clone();
    let columns = operands.iter().map(|id| match interleaved.get(id) {
        Some(columns) => (columns.len() == model.len()).then(|| columns.clone()),
        None => numbers.get(id).map(|&number| smallvec![b.lead(number, &shape); model.len()]),
    });
    let columns: Vec<Columns> = columns.collect::<Option<_>>()?;
    Some((0..model.len()).map(|column| columns.iter().map(|operand| operand[column]).collect()).collect())
}

/// Joins the columns to each other and then reduces what is left. Only the first `len` elements count.
fn reduce(b: &mut Builder, reducer: Reducer, columns: &[Operands], len: usize) -> Id {
    let (join, rest) = match reducer {
        Reducer::SumOfProducts => (Pointwise::Fma, Reducer::Sum),
        Reducer::Product => (Pointwise::Mul, reducer),
        Reducer::Max => (Pointwise::Maximum, reducer),
        Reducer::Min => (Pointwise::Minimum, reducer),
        Reducer::Sum => (Pointwise::Add, reducer),
        _ => unreachable!("no other reduction of a lowered graph gives an element"),
    };
    let first = if join == Pointwise::Fma { b.apply(Pointwise::Mul, &columns[0]) } else { columns[0][0] };
    let rows = b.ty(first).len();
    let joined = columns.iter().enumerate().skip(1).fold(first, |so_far, (column, operands)| {
        let joined = b.apply(join, &[operands, &[so_far][..]].concat());
        if len == rows * columns.len() {
            return joined;
        }
        let positions = b.positions(&[rows], 0, position_type(rows));
        let is_counted = b.in_range(positions, (len - column).div_ceil(columns.len()));
        b.apply(Pointwise::Select, &[is_counted, joined, so_far])
    });
    b.reduce(rest, joined, &[0])
}
