//! What only the graph shows: that no primitive lacks a rule, and that gradients are lean.

use super::expand;
use crate::{
    graph::{
        ArrayType, Body, Builder, DType, Graph, HostArray, Id, Op, Pointwise, Range, Reducer, RegionKind, Scalar, Site,
        View,
    },
    interpret::interpret,
};

fn function(shapes: &[&[usize]], build: impl FnOnce(&mut Builder, &[Id]) -> Vec<Id>) -> Graph {
    let parameters = shapes.iter().map(|shape| (ArrayType::new(DType::F64, shape), Site::caller()));
    super::function(parameters, |graph, parameters| Ok(build(&mut graph.at(Site::caller()), parameters))).unwrap()
}

/// The gradient of the sum of the result of `f`.
fn gradient(f: &Graph) -> Graph {
    let shapes: Vec<_> = f.parameters().iter().map(|&id| &f[id].ty.shape[..]).collect();
    let traced = function(&shapes, |b, parameters| {
        let seed = b.full(&f[f.results()[0]].ty.shape, Scalar::new(1.0));
        b.region(RegionKind::Vjp, &Body::new(f.clone(), shapes.len()), &[parameters, &[seed]].concat())
    });
    let expanded = expand(&traced, &mut Graph::pruned).unwrap().into_owned();
    expanded.verify().unwrap();
    expanded
}

/// How often `graph` applies `op` to arrays of this rank.
fn count(graph: &Graph, op: Pointwise, rank: usize) -> usize {
    graph.nodes().filter(|(_, node)| node.op == Op::Pointwise(op) && node.ty.rank() == rank).count()
}

#[test]
fn every_operation_on_floats_has_a_rule() {
    let run = |graph: &Graph, x: f64| {
        let results = interpret(graph, &[HostArray::from(Scalar::new(x))]).unwrap();
        results[0].as_slice::<f64>()[0]
    };
    let is_smooth = |op: &&Pointwise| {
        op.domain().contains(DType::F64)
            && !op.is_comparison()
            && !matches!(op, Pointwise::Select | Pointwise::StopGradient)
    };
    for &op in Pointwise::ALL.iter().filter(is_smooth) {
        let f = function(&[&[]], |b, x| {
            let operands = [x[0], b.apply(Pointwise::Cos, x), b.apply(Pointwise::Exp, x)];
            vec![b.apply(op, &operands[..op.arity()])]
        });
        let x = if op == Pointwise::Acosh { 1.3 } else { 0.9 };
        let value = |x: f64| if op == Pointwise::WithSlopeOf { x.cos() } else { run(&f, x) };
        let (found, estimate) = (run(&gradient(&f), x), (value(x + 1e-6) - value(x - 1e-6)) / 2e-6);
        assert!((found - estimate).abs() < 1e-8, "{}: {found} against {estimate}", op.name());
    }
}

#[test]
fn a_quotient_divides_its_cotangent_once() {
    let f = function(&[&[8], &[8]], |b, x| vec![b.apply(Pointwise::Div, x)]);
    assert_eq!(count(&gradient(&f), Pointwise::Div, 1), 2, "the quotient itself, and its cotangent");
}

#[test]
fn the_share_of_a_broadcast_divisor_is_divided_after_it_is_summed() {
    let f = function(&[&[8, 8], &[8]], |b, x| {
        let divisor = b.broadcast(x[1], &[8, 8], &[0]);
        vec![b.apply(Pointwise::Div, &[x[0], divisor])]
    });
    let gradient = gradient(&f);
    assert_eq!([2, 1].map(|rank| count(&gradient, Pointwise::Div, rank)), [2, 1], "{gradient}");
    assert_eq!(count(&gradient, Pointwise::Neg, 2), 0, "{gradient}");
}

#[test]
fn only_what_lies_behind_a_select_pays_for_it() {
    let f = function(&[&[8]], |b, x| {
        let (inner, zero) = (b.apply(Pointwise::Sin, x), b.full_like(x[0], 0.0));
        let choice = [b.apply(Pointwise::Lt, &[zero, x[0]]), inner, zero];
        let chosen = b.apply(Pointwise::Select, &choice);
        vec![b.apply(Pointwise::Exp, &[chosen])]
    });
    let gradient = gradient(&f);
    assert_eq!([Pointwise::Mul, Pointwise::MulOrZero].map(|op| count(&gradient, op, 1)), [1, 1], "{gradient}");
}

#[test]
fn the_cotangents_of_adjacent_slices_are_joined_rather_than_summed() {
    let f = function(&[&[100]], |b, x| {
        let element = |b: &mut Builder, k| {
            let ranges = [Range::new(k, 1)].into();
            b.add(Op::View(View::Slice(ranges)), x)
        };
        let reversed: Vec<Id> = (0..100).rev().map(|k| element(b, k)).collect();
        let joined = b.add(Op::Concatenate(0), &reversed);
        vec![b.reduce(Reducer::Sum, joined, &[0])]
    });
    let gradient = gradient(&f);
    assert_eq!(gradient.nodes().filter(|(_, node)| matches!(node.op, Op::Update(_))).count(), 0);
    assert_eq!(count(&gradient, Pointwise::Add, 1), 0);
}

#[test]
fn shared_work_has_a_gradient_of_linear_size() {
    let squarings = |b: &mut Builder, x: &[Id]| vec![(0..1000).fold(x[0], |x, _| b.apply(Pointwise::Mul, &[x, x]))];
    assert!(gradient(&function(&[&[]], squarings)).nodes().len() <= 3003);
}
