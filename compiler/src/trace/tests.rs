//! The form of traced graphs, which later passes rely on. Their values are tested through the public API.

use std::cell::Cell;

use ndarray::{Axis, Dimension};

use super::*;
use crate::{
    graph::{DType, Op},
    ops::{Boundary, arange},
};

fn traced<S: Signature>(function: impl Traceable<S>, shapes: &[&[usize]]) -> Result<Graph> {
    let types: Vec<_> = shapes.iter().map(|shape| ArrayType::new(DType::F32, shape)).collect();
    let graph = trace(&function, &Structure::default(), &types, &[], Site::caller())?.graph;
    assert_eq!(graph.verify(), Ok(()));
    Ok(graph)
}

fn operations(graph: &Graph) -> Vec<String> {
    graph.pruned().nodes().map(|(_, node)| node.op.to_string()).collect()
}

#[test]
fn a_stretched_axis_is_a_broadcast_and_no_reshape() -> Result<()> {
    let graph = traced(|x: Expr2<f32>, v: Expr1<f32>| x * v.insert_axis(Axis(1)), &[&[2, 3], &[2]])?;
    assert_eq!(operations(&graph), ["parameter 0", "parameter 1", "broadcast[0]", "mul"]);
    Ok(())
}

#[test]
fn an_operation_that_changes_nothing_adds_no_node() -> Result<()> {
    let idle = |x: Expr2<f32>| {
        let x = x.narrow(Axis(0), 0, 2).reshape(x.raw_dim()).broadcast(x.raw_dim()).cast::<f32>().powi(1);
        x.pad([[0, 0]; 2], Boundary::Constant(1.0)).at_offset([0, 3], Boundary::Wrap)
    };
    assert_eq!(operations(&traced(idle, &[&[2, 3]])?), ["parameter 0"]);
    Ok(())
}

#[test]
fn matmul_shares_an_operand_along_a_batch_axis_without_repeating_it() -> Result<()> {
    let graph = traced(|a: Expr4<f32>, b: Expr3<f32>| a.matmul(b), &[&[7, 1, 2, 3], &[5, 3, 4]])?;
    let product = &graph[graph.results()[0]];
    assert!(matches!(product.op, Op::Contract(_)));
    assert_eq!(
        product.operands.iter().map(|&id| graph[id].ty.to_string()).collect::<Vec<_>>(),
        ["f32[7, 2, 3]", "f32[5, 3, 4]"]
    );
    Ok(())
}

#[test]
fn no_literal_depends_on_an_extent() -> Result<()> {
    fn statistics<D: Dimension>(x: Expr<f32, D>) -> Expr0<f32> {
        x.mean() + x.std(1) + Expr::linspace(0.0, 1.0, x.len()).sum() + x.extent(Axis(0)).cast::<f32>()
    }
    let literals = |len| -> Result<Vec<_>> {
        let graph = traced(statistics::<ndarray::Ix1>, &[&[len]])?;
        Ok(graph
            .nodes()
            .filter(|(_, node)| matches!(node.op, Op::Literal(_)))
            .map(|(_, node)| node.op.clone())
            .collect())
    };
    assert_eq!(literals(100)?, literals(37)?);
    Ok(())
}

#[test]
fn a_closure_can_use_the_values_around_it_but_its_own_end_with_it() {
    let returned = |x: Expr1<f32>| scoped(|| x + 1.0);
    let error = traced(returned, &[&[3]]).unwrap_err();
    assert!(error.to_string().starts_with("error: an `Expr` is used outside the function or closure"));

    let sibling = |x: Expr1<f32>| {
        let kept = Cell::new(x);
        (0..2).for_each(|_| scoped(|| kept.set(-kept.get())));
        x
    };
    assert!(traced(sibling, &[&[3]]).is_err());
    let contained = |x: Expr1<f32>| x + arange(scoped(|| scoped(|| (-x).len()))).cast::<f32>();
    assert!(traced(contained, &[&[3]]).is_ok());
}

#[test]
fn a_long_chain_costs_one_node_a_step() -> Result<()> {
    let graph = traced(|x: Expr1<f32>| (0..100_000).fold(x, |x, _| x + 1.0), &[&[2]])?;
    assert_eq!(graph.nodes().len(), 100_003);
    Ok(())
}
