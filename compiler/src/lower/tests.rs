use ndarray::ArrayD;

use super::*;
use crate::{
    graph::{ArrayType, Builder, Contraction, DType, HostArray, Id, Op, Pointwise::*, Range, Reducer, Site, View},
    interpret::interpret,
};

const EDGES: [f64; 12] =
    [f64::NEG_INFINITY, -800.0, -40.0, -1.0, -0.0, 0.0, 1e-20, 0.5, 40.0, 800.0, f64::INFINITY, f64::NAN];

/// A function of `f64` arrays of these shapes.
fn function<const N: usize>(shapes: [&[usize]; N], build: impl FnOnce(&mut Builder, [Id; N]) -> Vec<Id>) -> Graph {
    let mut graph = Graph::default();
    let parameters = shapes.map(|shape| graph.add_parameter(ArrayType::new(DType::F64, shape), Site::caller()));
    let results = build(&mut graph.at(Site::caller()), parameters);
    graph.set_results(results);
    graph
}

fn assert_is_lowered(graph: &Graph) {
    graph.verify().unwrap();
    for ((id, node), uses) in graph.nodes().zip(graph.use_counts()) {
        let is_lowered = match &node.op {
            Op::Parameter(_) => uses == 0 || !node.ty.is_empty(),
            op if node.ty.is_empty() => {
                let is_filled = matches!(op, Op::View(View::Broadcast { axes, .. }) if axes.is_empty());
                is_filled && graph.results().contains(&id)
            }
            _ if uses == 0 || node.operands.iter().any(|&operand| graph[operand].ty.is_empty()) => false,
            Op::Pointwise(Sigmoid | Softplus | StopGradient | MulOrZero) | Op::Contract(_) => false,
            Op::Reduce(reducer, axes) => *reducer != Reducer::LogSumExp && !axes.is_empty(),
            Op::Concatenate(_) => (2..=MAX_PARTS).contains(&node.operands.len()),
            _ => true,
        };
        assert!(is_lowered, "{id} is left in\n{graph}");
    }
}

/// Checks both kinds of lowering against the interpreter, on arguments that repeat `elements`.
#[track_caller]
fn assert_keeps_meaning(graph: &Graph, elements: &[f64]) {
    let mut elements = elements.iter().copied().cycle();
    let argument =
        |&id| HostArray::new(ArrayD::from_shape_simple_fn(&graph[id].ty.shape[..], || elements.next().unwrap()));
    let arguments: Vec<_> = graph.parameters().iter().map(argument).collect();
    let expected = interpret(graph, &arguments).unwrap();
    for level in [Rewriting::Exact, Rewriting::Stable] {
        let lowered = lower(graph, level);
        assert_is_lowered(&lowered);
        for (got, expected) in interpret(&lowered, &arguments).unwrap().iter().zip(&expected) {
            let same = |(a, b): (&f64, &f64)| a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
            let agree = match got.dtype() {
                DType::F64 => got.as_slice().iter().zip(expected.as_slice()).all(same),
                _ => got.as_bytes() == expected.as_bytes(),
            };
            assert!(got.ty() == expected.ty() && agree, "{got:?} is not {expected:?} in\n{lowered}");
        }
    }
}

#[test]
fn stable_functions_hold_in_both_tails_and_share_one_exponential() {
    let graph = function([&[12]], |b, [x]| [Sigmoid, Softplus, StopGradient].map(|op| b.apply(op, &[x])).into());
    assert_keeps_meaning(&graph, &EDGES);
    assert_eq!(lower(&graph, Rewriting::Stable).nodes().filter(|(_, node)| node.op == Op::Pointwise(Exp)).count(), 1);
}

#[test]
fn a_zero_factor_absorbs_anything() {
    let graph = function([&[12]], |b, [x]| {
        let pairs = [0, 1].map(|axis| b.broadcast(x, &[12, 12], &[axis]));
        vec![b.apply(MulOrZero, &pairs)]
    });
    assert_keeps_meaning(&graph, &EDGES);
}

#[test]
fn log_sum_exp_shifts_only_by_a_finite_maximum() {
    let graph = function([&[5, 3]], |b, [x]| vec![b.reduce(Reducer::LogSumExp, x, &[1])]);
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let rows = [[-inf; 3], [-inf, 3.0, -inf], [inf, 1.0, 2.0], [nan, 1.0, 2.0], [800.0, 800.0, 799.0]];
    assert_keeps_meaning(&graph, rows.as_flattened());
}

#[test]
fn contractions_keep_their_meaning() {
    let cases: [[&[u8]; 3]; 6] = [
        [&[2, 3], &[3, 4], &[2, 4]],
        [&[3, 5, 2], &[4, 3, 5], &[4, 5, 2]],
        [&[2, 3], &[3, 2], &[]],
        [&[2], &[3], &[3, 2]],
        [&[2, 0], &[0, 3], &[2, 3]],
        [&[0, 2], &[2], &[0]],
    ];
    for [left, right, result] in cases {
        // Each label is also its extent.
        let shapes = [left, right].map(|labels| labels.iter().map(|&label| label.into()).collect::<Vec<_>>());
        let labels = Contraction { left: left.into(), right: right.into(), result: result.into() };
        let graph = function([&shapes[0], &shapes[1]], |b, operands| vec![b.add(Op::Contract(labels), &operands)]);
        assert_keeps_meaning(&graph, &[1.0, -2.0, 3.0, 0.0, 7.0, -11.0, 13.0]);
    }
}

#[test]
fn empty_arrays_vanish() {
    let graph = function([&[0, 3], &[2, 3]], |b, [empty, x]| {
        let computed = b.apply(Exp, &[empty]);
        let reducers = [Reducer::Sum, Reducer::Product, Reducer::LogSumExp];
        let mut results = Vec::from(reducers.map(|reducer| b.reduce(reducer, computed, &[0])));
        results.extend([empty, computed, b.reduce(Reducer::Max, empty, &[1])]);
        results.push(b.add(Op::Concatenate(0), &[computed, x, empty]));
        results.push(b.add(Op::Update([Range::new(1, 0), Range::new(0, 3)].into()), &[x, computed]));
        results
    });
    assert_keeps_meaning(&graph, &EDGES);
}

#[test]
fn a_reduction_along_no_axis_is_pointwise() {
    use Reducer::*;
    let reducers = [Sum, Product, Max, Min, ArgMax, ArgMin, LogSumExp];
    assert_keeps_meaning(&function([&[12]], |b, [x]| reducers.map(|reducer| b.reduce(reducer, x, &[])).into()), &EDGES);
}

#[test]
fn a_long_concatenation_becomes_a_tree() {
    for count in [1, 2, 8, 9, 65, 200] {
        let graph = function([&[2, 1], &[2, 2], &[2, 3]], |b, parts| {
            vec![b.add(Op::Concatenate(1), &parts.into_iter().cycle().take(count).collect::<Vec<_>>())]
        });
        assert_keeps_meaning(&graph, &EDGES);
    }
}

/// How many products are fused in a formula over the vectors `a` to `d`, written with operators after operands.
fn fusions(formula: &str, level: Rewriting) -> usize {
    let graph = function([&[3]; 4], |b, parameters| {
        let mut stack = Vec::new();
        for word in formula.split(' ') {
            let (op, arity) = match word {
                "+" => (Op::Pointwise(Add), 2),
                "-" => (Op::Pointwise(Sub), 2),
                "*" => (Op::Pointwise(Mul), 2),
                "neg" => (Op::Pointwise(Neg), 1),
                "sum" => (Op::Reduce(Reducer::Sum, [0][..].into()), 1),
                "max" => (Op::Reduce(Reducer::Max, [0][..].into()), 1),
                "repeat" => (Op::View(View::Broadcast { shape: [3][..].into(), axes: [][..].into() }), 1),
                _ => {
                    let parameter = "abcd".find(word).map(|number| parameters[number]);
                    stack.push(parameter.unwrap_or_else(|| b.full_like(parameters[0], word.parse().unwrap())));
                    continue;
                }
            };
            let operands = stack.split_off(stack.len() - arity);
            stack.push(b.add(op, &operands));
        }
        stack
    });
    assert_keeps_meaning(&graph, &[1.0, -2.0, 3.0, 5.0, 7.0, -11.0, 13.0]);
    let is_fused = |op: &Op| matches!(op, Op::Pointwise(Fma) | Op::Reduce(Reducer::SumOfProducts, _));
    lower(&graph, level).nodes().filter(|(_, node)| is_fused(&node.op)).count()
}

#[test]
fn a_product_with_one_use_fuses_above_exact() {
    for formula in [
        "a b * c +",
        "c a b * +",
        "a b * c -",
        "c a b * -",
        "a b * neg c +",
        "c a b * neg -",
        "a a * c +",
        "2 a * 3 b * +",
        "a b * c d * neg -",
        "a b * sum",
        "a b * neg sum",
    ] {
        assert_eq!(fusions(formula, Rewriting::Stable), 1, "{formula}");
        assert_eq!(fusions(formula, Rewriting::Exact), 0, "{formula}");
    }
}

#[test]
fn a_product_stays_rounded_where_fusing_would_show() {
    let used_twice = ["a b * c + a b *", "a b * sum a b *", "a b * neg c + a b * neg", "a b * a b * +"];
    let differences = [
        "a b * c d * -",
        "a b * c d * neg +",
        "a b * c neg d * +",
        "2 a * -2 b * +",
        "2 a * a 2 * max repeat -",
        "a b * c d * - c d *",
    ];
    let squares = ["c a a * -", "a a * c -", "a a * neg c +", "a neg a * c +"];
    for formula in [&used_twice[..], &differences, &squares].concat() {
        assert_eq!(fusions(formula, Rewriting::Fast), 0, "{formula}");
    }
}
