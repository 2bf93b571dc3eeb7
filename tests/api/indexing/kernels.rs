//! What gathers and scatters are compiled to.

use arraze::{Explanation, Result, prelude::*};

use crate::support::{assert_snapshot, device};

fn families(explanation: &Explanation) -> Vec<&str> {
    explanation.kernels().iter().map(|kernel| kernel.name().rsplit_once('_').unwrap().0).collect()
}

/// A kernel's text, without the functions and comments before it.
fn definition(explanation: &Explanation, kernel: usize) -> &str {
    let source = explanation.kernels()[kernel].source();
    &source[source.rfind("KERNEL(").unwrap()..]
}

fn zeros<T: Element>(len: usize) -> Array1<T> {
    Array1::default(len)
}

#[test]
fn a_gather_is_fused_with_its_check_its_positions_and_its_users() -> Result<()> {
    let lookup = |table: Expr2<f32>, words: Expr1<i32>| table.t().take(Axis(1), words - 1).exp();
    for target in [Target::cpu(), Target::gpu()] {
        let explanation =
            device().jit(lookup).with_target(target).explain((&Array2::zeros((1000, 64)), &zeros(5000)))?;
        assert_eq!(explanation.kernels().len(), 1, "{explanation}");
    }
    let read = device().jit(|x: Expr1<f32>, i: Expr1<i32>| x.at(i)).with_target(Target::cpu());
    assert_snapshot("gather_cpu", definition(&read.explain((&zeros(1000), &zeros(5000)))?, 0));
    Ok(())
}

#[test]
fn a_histogram_stores_only_its_tables() -> Result<()> {
    let histogram = |x: Expr1<f32>| ((x + 1.0) * 511.5).cast::<i32>().bincount(1024);
    for (name, target) in [("histogram_cpu", Target::cpu()), ("histogram_gpu", Target::gpu())] {
        let explanation = device().jit(histogram).with_target(target).explain(&zeros(1 << 22))?;
        assert_eq!(families(&explanation)[0], "tables", "{explanation}");
        assert!(explanation.peak_bytes() < 5 << 22, "{explanation}");
        assert_snapshot(name, definition(&explanation, 0));
    }
    Ok(())
}

#[test]
fn a_sparse_product_stores_only_its_carries() -> Result<()> {
    let product = |rows: Expr1<i32>, columns: Expr1<i32>, values: Expr1<f32>, x: Expr1<f32>| {
        (values * x.at(columns)).segment_sum(rows, x.len())
    };
    let arguments = (zeros(1 << 20), zeros(1 << 20), zeros(1 << 20), zeros(1 << 10));
    for (name, target) in [("segments_cpu", Target::cpu()), ("segments_gpu", Target::gpu())] {
        let explanation = device().jit(product).with_target(target).explain(&arguments)?;
        assert_eq!(families(&explanation), ["map", "runs", "runs"], "{explanation}");
        assert!(explanation.peak_bytes() < 13 << 20, "{explanation}");
        assert_snapshot(name, definition(&explanation, 1));
    }
    Ok(())
}

#[test]
fn the_gradient_of_one_read_a_row_needs_no_scatter() -> Result<()> {
    let gradient = |logits: Expr2<f32>, labels: Expr1<i32>| {
        grad(logits, |logits| {
            let chosen = logits.take_along_axis(Axis(1), labels.insert_axis(Axis(1)));
            logits.logsumexp_axis(Axis(1)).sum() - chosen.sum()
        })
    };
    for target in [Target::cpu(), Target::gpu()] {
        let explanation =
            device().jit(gradient).with_target(target).explain((&Array2::zeros((4096, 100)), &zeros(4096)))?;
        assert_eq!(families(&explanation), ["rows"], "{explanation}");
    }
    Ok(())
}
