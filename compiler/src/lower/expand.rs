//! Replaces each node that kernels lack with its definition, and removes the cases with nothing to compute.

use super::{MAX_PARTS, scatters::expand_short};
use crate::graph::{
    ArrayType, Axes, Builder, Contraction, Graph, Id, Labels, Node, Op, Operands, Pointwise, Pointwise::*, Reducer,
    Scalar, Shape, View,
};

/// Expands every node. If `may_fuse`, a contraction of floats does not round its products.
pub fn expand(graph: &Graph, may_fuse: bool, lower_body: &dyn Fn(&Graph) -> Graph) -> Graph {
    let mut expanded = graph.rebuild(|b, id, operands| match &graph[id].op {
        Op::Region(region) => b.add(Op::Region(region.map_bodies(|body| lower_body(body))), operands),
        // A token is empty, but its outputs are not. The planner lowers a body again after adding to it.
        op @ Op::Scanner(_) => b.add(op.clone(), operands),
        _ => expand_node(b, &graph[id], operands, may_fuse),
    });
    // `rebuild` keeps parameters as they are, and an empty one may be returned.
    let results = graph.results().iter().zip(expanded.results().to_vec()).map(|(&old, new)| {
        let Node { ty, site, .. } = &graph[old];
        if ty.is_empty() { zeros(&mut expanded.at(*site), ty) } else { new }
    });
    let results = results.collect();
    expanded.set_results(results);
    expanded
}

fn expand_node(b: &mut Builder, node: &Node, operands: &[Id], may_fuse: bool) -> Id {
    match (&node.op, operands) {
        _ if node.ty.is_empty() => zeros(b, &node.ty),
        (Op::Pointwise(StopGradient | WithSlopeOf), &[x, ..]) => x,
        (Op::Pointwise(Sigmoid), &[x]) => sigmoid(b, x),
        (Op::Pointwise(Softplus), &[x]) => softplus(b, x),
        (Op::Pointwise(MulOrZero), &[x, y]) => mul_or_zero(b, x, y),
        (&Op::Pointwise(op @ (Maximum | Minimum | Select)), _) => {
            let hides_both = op == Select && chooses_what_it_compares(b.graph, operands);
            let choices: Operands = operands.iter().map(|&x| with_zero_hidden(b, x, hides_both)).collect();
            b.apply(op, &choices)
        }
        (Op::Concatenate(axis), parts) => concatenate(b, *axis, parts),
        (&Op::Scatter(scatter), &[base, indices, updates]) => {
            expand_short(b, scatter, [base, indices, updates]).unwrap_or_else(|| b.add(node.op.clone(), operands))
        }
        (Op::Update(_), &[base, part]) if b.ty(part).is_empty() => base,
        (Op::Reduce(reducer, _), &[x, ..]) if b.ty(x).is_empty() => {
            b.full(&node.ty.shape, reducer.identity(node.ty.dtype))
        }
        (Op::Reduce(reducer, axes), &[x]) if axes.is_empty() => reduce_one_element(b, *reducer, x, &node.ty),
        (Op::Reduce(Reducer::LogSumExp, axes), &[x]) => log_sum_exp(b, x, axes),
        (Op::Scan(scan), arrays) if super::scans::is_too_wide(scan) => {
            let prefixes = b.pairwise_scan(&scan.combiner, arrays, scan.axis)[scan.component];
            if scan.is_total { b.last(prefixes, scan.axis) } else { prefixes }
        }
        (Op::Contract(_), &[left, _]) if b.ty(left).is_empty() => zeros(b, &node.ty),
        (Op::Contract(labels), &[left, right]) => contract(b, labels, [left, right], &node.ty, may_fuse),
        (op, _) => b.add(op.clone(), operands),
    }
}

fn zeros(b: &mut Builder, ty: &ArrayType) -> Id {
    b.full(&ty.shape, Scalar::zero(ty.dtype))
}

/// Whether a `select` looks like a minimum or a maximum.
fn chooses_what_it_compares(graph: &Graph, operands: &[Id]) -> bool {
    let test = &graph[operands[0]];
    matches!(test.op, Op::Pointwise(op) if op.is_comparison())
        && operands[1..].iter().any(|x| test.operands.contains(x))
}

/// `x`, but as a kernel's argument if it is `-0.0`, or either zero if `hides_both`.
///
/// A driver that sees a choice against a zero takes it for an extreme, and loses the sign of the other operand's zero:
/// LLVM 15 against `-0.0`, and NVIDIA's against `0.0` too.
fn with_zero_hidden(b: &mut Builder, x: Id, hides_both: bool) -> Id {
    let Node { op, operands, ty, .. } = &b.graph[x];
    let number = if let Op::View(View::Broadcast { .. }) = op { &b.graph[operands[0]].op } else { op };
    match *number {
        Op::Literal(zero)
            if ty.dtype.is_float() && zero.to_f64() == 0.0 && (hides_both || zero.to_f64().is_sign_negative()) =>
        {
            let shape = ty.shape.clone();
            let argument = b.add(Op::Size(zero), &[]);
            b.broadcast(argument, &shape, &[])
        }
        _ => x,
    }
}

/// `op` on `x` and a number.
fn with_number(b: &mut Builder, op: Pointwise, x: Id, number: f64) -> Id {
    let number = b.full_like(x, number);
    b.apply(op, &[x, number])
}

/// `exp(-|x|)`, which cannot overflow. The sigmoid and softplus of one array share it.
fn tail(b: &mut Builder, x: Id) -> Id {
    let magnitude = b.apply(Abs, &[x]);
    let negated = b.apply(Neg, &[magnitude]);
    b.apply(Exp, &[negated])
}

/// `1 / (1 + exp(-x))` from zero up, and `exp(x) / (1 + exp(x))` below.
fn sigmoid(b: &mut Builder, x: Id) -> Id {
    let (tail, is_negative, one) = (tail(b, x), with_number(b, Lt, x, 0.0), b.full_like(x, 1.0));
    let (numerator, denominator) = (b.apply(Select, &[is_negative, tail, one]), b.apply(Add, &[tail, one]));
    b.apply(Div, &[numerator, denominator])
}

/// `max(x, 0) + ln(1 + exp(-|x|))`.
fn softplus(b: &mut Builder, x: Id) -> Id {
    let (ramp, tail) = (with_number(b, Maximum, x, 0.0), tail(b, x));
    let correction = b.apply(Ln1p, &[tail]);
    b.apply(Add, &[ramp, correction])
}

fn mul_or_zero(b: &mut Builder, x: Id, y: Id) -> Id {
    let are_zero = [x, y].map(|factor| with_number(b, Eq, factor, 0.0));
    let choice = [b.apply(Or, &are_zero), b.full_like(x, 0.0), b.apply(Mul, &[x, y])];
    b.apply(Select, &choice)
}

/// Joins the parts that are not empty, as a balanced tree.
fn concatenate(b: &mut Builder, axis: usize, parts: &[Id]) -> Id {
    let mut level: Vec<Id> = parts.iter().copied().filter(|&part| !b.ty(part).is_empty()).collect();
    while level.len() > 1 {
        let join = |group: &[Id]| if let [only] = group { *only } else { b.add(Op::Concatenate(axis), group) };
        level = level.chunks(MAX_PARTS).map(join).collect();
    }
    level[0]
}

fn reduce_one_element(b: &mut Builder, reducer: Reducer, x: Id, ty: &ArrayType) -> Id {
    match reducer {
        Reducer::ArgMax | Reducer::ArgMin => zeros(b, ty),
        // A sum starts from `+0`, so that of `-0` is `+0`.
        Reducer::Sum | Reducer::LogSumExp if ty.dtype.is_float() => with_number(b, Add, x, 0.0),
        _ => x,
    }
}

/// `shift + ln(sum(exp(x - shift)))`. The shift is the maximum, unless subtracting that from itself would give NaN.
fn log_sum_exp(b: &mut Builder, x: Id, axes: &[usize]) -> Id {
    let greatest = b.reduce(Reducer::Max, x, axes);
    let magnitude = b.apply(Abs, &[greatest]);
    let choice = [with_number(b, Lt, magnitude, f64::INFINITY), greatest, b.full_like(greatest, 0.0)];
    let shift = b.apply(Select, &choice);
    let shifts = b.unreduce(shift, &b.ty(x).shape.clone(), axes);
    let shifted = b.apply(Sub, &[x, shifts]);
    let terms = b.apply(Exp, &[shifted]);
    let sum = b.reduce(Reducer::Sum, terms, axes);
    let logarithm = b.apply(Ln, &[sum]);
    b.apply(Add, &[shift, logarithm])
}

/// Broadcasts both operands to the result's axes followed by the summed ones, and sums their products.
fn contract(b: &mut Builder, labels: &Contraction, [left, right]: [Id; 2], ty: &ArrayType, may_fuse: bool) -> Id {
    let summed = labels.left.iter().zip(&b.ty(left).shape).filter(|(label, _)| !labels.result.contains(label));
    let (all, shape): (Labels, Shape) =
        labels.result.iter().zip(&ty.shape).chain(summed).map(|(&label, &extent)| (label, extent)).unzip();
    let factors = [(left, &labels.left), (right, &labels.right)].map(|(x, own)| {
        let own_axis = |(place, label)| Some((place, own.iter().position(|other| other == label)?));
        let (places, order): (Axes, Axes) = all.iter().enumerate().filter_map(own_axis).unzip();
        let ordered = b.permute(x, &order);
        b.broadcast(ordered, &shape, &places)
    });
    let summed_axes: Axes = (ty.rank()..all.len()).collect();
    if summed_axes.is_empty() {
        b.apply(Mul, &factors)
    } else if may_fuse && ty.dtype.is_float() {
        b.add(Op::Reduce(Reducer::SumOfProducts, summed_axes), &factors)
    } else {
        let products = b.apply(Mul, &factors);
        b.reduce(Reducer::Sum, products, &summed_axes)
    }
}
