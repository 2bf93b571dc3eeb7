use ndarray::{Array, Dimension, arr0, array};

use super::*;
use crate::{
    error::ErrorKind,
    graph::{Contraction, Native, Reducer, Scalar},
};

fn graph(build: impl FnOnce(&mut Builder) -> Id) -> Graph {
    let mut graph = Graph::default();
    let result = build(&mut graph.at(Site::caller()));
    graph.set_results(vec![result]);
    graph
}

fn constant<T: Native, D: Dimension>(builder: &mut Builder, array: Array<T, D>) -> Id {
    builder.add(Op::Constant(HostArray::new(array.into_dyn())), &[])
}

fn matrix(builder: &mut Builder) -> Id {
    constant(builder, array![[1, 2, 3], [4, 5, 6]])
}

#[track_caller]
fn assert_gives<T: Native, D: Dimension>(expected: Array<T, D>, build: impl FnOnce(&mut Builder) -> Id) {
    assert_eq!(interpret(&graph(build), &[]).unwrap()[0].get::<T>(), expected.into_dyn());
}

#[test]
fn views_compose() {
    assert_gives(array![3, 6, 1, 4], |b| {
        let x = matrix(b);
        let x = b.permute(x, &[1, 0]);
        let x = b.add(Op::View(View::Slice([Range { start: 2, len: 2, step: -2 }, Range::new(0, 2)].into())), &[x]);
        b.reshape(x, &[4])
    });
}

#[test]
fn padding_reaches_any_distance() {
    for (mode, expected) in [
        (PadMode::Edge, array![1, 1, 1, 1, 1, 1, 2, 3, 3, 3]),
        (PadMode::Reflect, array![2, 1, 2, 3, 2, 1, 2, 3, 2, 1]),
        (PadMode::Wrap, array![2, 3, 1, 2, 3, 1, 2, 3, 1, 2]),
    ] {
        assert_gives(expected, |b| {
            let x = constant(b, array![1, 2, 3]);
            b.add(Op::View(View::Pad { axis: 0, before: 5, after: 2, mode }), &[x])
        });
    }
}

#[test]
fn parts_are_joined_and_replaced() {
    assert_gives(array![[1, 2, 3, 1, 2, 3], [4, 6, 5, 4, 5, 6]], |b| {
        let x = matrix(b);
        let joined = b.add(Op::Concatenate(1), &[x, x]);
        let part = constant(b, array![[5, 6]]);
        b.add(Op::Update([Range::new(1, 1), Range { start: 2, len: 2, step: -1 }].into()), &[joined, part])
    });
}

#[test]
fn the_first_nan_or_extreme_is_found() {
    assert_gives(array![1, 2, 0], |b| {
        let x = constant(b, array![[1.0, 9.0, f32::NAN], [5.0, 1.0, 9.0], [5.0, f32::NAN, f32::NAN]]);
        b.reduce(Reducer::ArgMax, x, &[0])
    });
}

#[test]
fn long_sums_are_pairwise_along_any_axis() {
    let columns = graph(|b| {
        let tenths = b.full(&[65536, 2], Scalar::new(0.1));
        b.reduce(Reducer::Sum, tenths, &[0])
    });
    // A plain loop is off by 6e-9.
    let sums = interpret(&columns, &[]).unwrap().remove(0);
    assert!(sums.as_slice::<f64>().iter().all(|sum| (sum - 6553.6).abs() < 2e-12), "{sums:?}");
}

#[test]
fn a_contraction_follows_its_labels() {
    assert_gives(array![[14, 32], [32, 77]], |b| {
        let x = matrix(b);
        let (left, right, result) = ([0, 2][..].into(), [1, 2][..].into(), [1, 0][..].into());
        b.add(Op::Contract(Contraction { left, right, result }), &[x, x])
    });
}

#[test]
fn a_broadcast_is_stored_only_when_it_is_returned() {
    let huge = |b: &mut Builder| {
        let ones = b.full(&[1 << 28, 1 << 28], Scalar::new(1));
        let twos = b.apply(Pointwise::Add, &[ones, ones]);
        b.reshape(twos, &[1 << 56])
    };
    assert_gives(array![2, 2], |b| {
        let twos = huge(b);
        b.add(Op::View(View::Slice([Range::new(1 << 40, 2)].into())), &[twos])
    });
    assert_eq!(interpret(&graph(huge), &[]).unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn a_watcher_sees_each_value_and_widening_keeps_what_f32_loses() {
    let narrow = graph(|b| {
        let (large, one) = (b.full(&[], Scalar::new(1e10_f32)), b.full(&[], Scalar::new(1_f32)));
        let sum = b.apply(Pointwise::Add, &[large, one]);
        b.apply(Pointwise::Sub, &[sum, large])
    });
    let mut seen: Vec<f32> = Vec::new();
    let mut watch = |_, value: &Value| value.to_array().map(|array| seen.extend(array.as_slice::<f32>()));
    interpret_watched(&narrow, &[], &mut watch).unwrap();
    assert_eq!(seen, [1e10, 1.0, 1e10, 0.0]);
    assert_eq!(interpret(&widened(&narrow), &[]).unwrap()[0].get::<f64>(), arr0(1.0).into_dyn());
}
