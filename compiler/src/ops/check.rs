//! Assertions about the data.

use ndarray::Dimension;

use super::closure::Call;
use crate::{
    graph::Fault,
    trace::Expr,
    tree::{Flat, Tree, disassemble, reassemble},
};

/// The same tree, but a fault with this message unless all of `holds` is true: `assert!` for the device.
///
/// The check is made only if the tree that it returns is used.
#[track_caller]
#[must_use = "a check whose result is not used is never made"]
pub fn check<X: Tree, D: Dimension>(x: X, holds: Expr<bool, D>, message: &str) -> X {
    let (call, Flat { leaves, structure }) = (Call::of("check"), disassemble(&x));
    let fault = Fault::new(message, "this check failed");
    let checked = call.record(&call.types(&leaves), |t| {
        let (holds, leaves): (_, Vec<_>) = (t.input(holds.value), leaves.iter().map(|&leaf| t.input(leaf)).collect());
        Ok(leaves.iter().map(|leaf| t.builder().check(leaf.id, holds.id, fault.clone())).collect())
    });
    reassemble(&structure, checked)
}
