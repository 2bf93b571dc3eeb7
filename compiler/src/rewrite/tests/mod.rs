//! Every rule against the interpreter, and examples of what must and must not change.

mod chains;
mod examples;
mod functions;
mod patterns;

use ndarray::ArrayD;

use super::{extract::extract, rules::Rule, saturate::saturate};
use crate::{
    graph::{ArrayType, DType, Graph, HostArray, Id, Scalar, Site},
    interpret::interpret,
    target::Rewriting,
    with_dtype,
};

/// The graph after the rules alone, checked, and the rules that shaped it.
fn rewritten(graph: &Graph, level: Rewriting) -> (Graph, Vec<&'static Rule>) {
    let (result, firings) = extract(graph, saturate(graph, level));
    result.verify().unwrap_or_else(|broken| panic!("{broken}, in\n{result}\nfrom\n{graph}"));
    (result, firings.into_iter().map(|(rule, _)| rule).collect())
}

fn parameter(graph: &mut Graph, dtype: DType, shape: &[usize]) -> Id {
    graph.add_parameter(ArrayType::new(dtype, shape), Site::caller())
}

/// Arguments for `graph`, drawn from `values` in a scattered order that every run repeats.
fn arguments(graph: &Graph, values: &[f64]) -> Vec<HostArray> {
    let mut state = 1_u64;
    let mut draw = |dtype| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        Scalar::from_f64(dtype, values[(state >> 33) as usize % values.len()])
    };
    let array = |ty: &ArrayType| {
        let values = ArrayD::from_shape_simple_fn(&ty.shape[..], || draw(ty.dtype));
        with_dtype!(ty.dtype, T => HostArray::new(values.mapv(Scalar::get::<T>)))
    };
    graph.parameters().iter().map(|&id| &graph[id].ty).map(array).collect()
}

/// The elements of all the results, one after another.
fn run(graph: &Graph, arguments: &[HostArray]) -> Vec<Scalar> {
    let results = interpret(graph, arguments).unwrap();
    let elements = |array: &HostArray| -> Vec<_> {
        with_dtype!(array.dtype(), T => array.as_slice::<T>().iter().map(|&x| Scalar::new(x)).collect())
    };
    results.iter().flat_map(elements).collect()
}

/// Whether the bits are equal, or both are NaN.
fn identical(a: Scalar, b: Scalar) -> bool {
    a == b || a.to_f64().is_nan() && b.to_f64().is_nan()
}
