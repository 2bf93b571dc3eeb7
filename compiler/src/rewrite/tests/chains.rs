//! The order of a chain of products.

use super::{arguments, parameter, run};
use crate::{
    graph::{Contraction, DType, Graph, Id, Op, Site},
    rewrite::rewrite,
    target::Rewriting,
};

fn product(graph: &mut Graph, a: Id, b: Id) -> Id {
    let labels = Contraction {
        left: [0, 2].into_iter().collect(),
        right: [2, 1].into_iter().collect(),
        result: (0..2).collect(),
    };
    graph.at(Site::caller()).add(Op::Contract(labels), &[a, b])
}

/// Matrices with these extents between them, multiplied from the left. The last product comes last.
fn chain(extents: &[usize]) -> (Graph, Vec<Id>) {
    let mut graph = Graph::default();
    let factors: Vec<_> = extents.windows(2).map(|shape| parameter(&mut graph, DType::I64, shape)).collect();
    let mut products = vec![factors[0]];
    for &factor in &factors[1..] {
        products.push(product(&mut graph, products[products.len() - 1], factor));
    }
    graph.set_results(vec![products[products.len() - 1]]);
    (graph, products)
}

fn multiplications(graph: &Graph) -> usize {
    let products = graph.nodes().filter(|(_, node)| matches!(node.op, Op::Contract(_)));
    let len = |id: Id| graph[id].ty.len();
    products.map(|(id, node)| (len(id) * len(node.operands[0]) * len(node.operands[1])).isqrt()).sum()
}

/// The cost after rewriting, having checked the value.
fn cost(graph: &Graph, level: Rewriting) -> usize {
    let (after, _) = rewrite(graph, level);
    let inputs = arguments(graph, &[-2.0, 1.0, 3.0]);
    assert_eq!(run(graph, &inputs), run(&after, &inputs));
    multiplications(&after)
}

/// The least cost over every bracketing.
fn optimum(extents: &[usize]) -> usize {
    let last = extents.len() - 1;
    let cost = |cut| optimum(&extents[..=cut]) + optimum(&extents[cut..]) + extents[0] * extents[cut] * extents[last];
    (1..last).map(cost).min().unwrap_or(0)
}

#[test]
fn a_chain_gets_its_best_bracketing() {
    for extents in [&[9, 9, 9, 1][..], &[1, 9, 9, 9], &[6, 7, 3, 1, 2, 4, 5], &[8, 2, 9, 2, 7, 3, 8, 2, 9], &[4; 5]] {
        assert_eq!(cost(&chain(extents).0, Rewriting::Stable), optimum(extents), "{extents:?}");
    }
}

#[test]
fn exact_keeps_the_order_as_written() {
    let (graph, _) = chain(&[9, 9, 9, 1]);
    assert_eq!(cost(&graph, Rewriting::Exact), multiplications(&graph));
}

#[test]
fn a_chain_runs_through_a_transpose() {
    let (mut graph, products) = chain(&[9, 9, 9, 9]);
    let (transposed, vector) =
        (graph.at(Site::caller()).permute(products[2], &[1, 0]), parameter(&mut graph, DType::I64, &[9, 1]));
    let result = product(&mut graph, transposed, vector);
    graph.set_results(vec![result]);
    assert_eq!(cost(&graph, Rewriting::Stable), 3 * 81);
}

#[test]
fn a_product_with_a_second_use_is_computed_once() {
    let (mut graph, products) = chain(&[9, 9, 9, 1]);
    let transposed = graph.at(Site::caller()).permute(products[1], &[1, 0]);
    graph.set_results(vec![transposed, products[2]]);
    assert_eq!(cost(&graph, Rewriting::Stable), 729 + 81);
}

#[test]
fn a_long_chain_is_ordered_in_pieces() {
    let extents: Vec<_> = (0..200).map(|position| if position % 10 == 5 { 1 } else { 6 }).collect();
    let (graph, _) = chain(&extents);
    assert!(cost(&graph, Rewriting::Stable) < multiplications(&graph) / 4);
}
