//! Finds when each buffer is last needed, and from that the most memory that a plan holds.
//!
//! The runtime takes a buffer from its pool at the first step that names it, and gives it back after the last, so a
//! long chain of kernels runs in two or three buffers.

use std::mem;

use crate::plan::{BufferId, Origin, Procedure};

/// Fills in each step's `last_uses`, and returns the most bytes that the procedure holds besides its arguments.
pub fn allocate(procedure: &mut Procedure) -> u128 {
    let Procedure { buffers, steps, results } = procedure;
    let mut is_needed_later = vec![false; buffers.len()];
    results.iter().for_each(|result| is_needed_later[result.0] = true);
    for step in steps.iter_mut().rev() {
        step.last_uses = step.action.buffers();
        step.last_uses.retain(|id| !mem::replace(&mut is_needed_later[id.0], true));
    }

    let computed =
        |id: BufferId| if buffers[id.0].origin == Origin::Computed { buffers[id.0].ty.bytes() as u128 } else { 0 };
    let constants = buffers.iter().filter(|buffer| matches!(buffer.origin, Origin::Constant(_)));
    let mut held: u128 = constants.map(|buffer| buffer.ty.bytes() as u128).sum();
    let (mut peak, mut is_taken) = (held, vec![false; buffers.len()]);
    for step in steps {
        let fresh = step.action.buffers().into_iter().filter(|id| !mem::replace(&mut is_taken[id.0], true));
        held += fresh.map(computed).sum::<u128>();
        peak = peak.max(held + step.action.procedures_mut().into_iter().map(allocate).max().unwrap_or(0));
        held -= step.last_uses.iter().copied().map(computed).sum::<u128>();
    }
    peak
}
