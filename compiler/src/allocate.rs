//! Finds when each buffer is last needed, and from that the most memory that a plan holds.
//!
//! The runtime takes a buffer from its pool at the first launch that names it, and gives it back after the last, so a
//! long chain of kernels runs in two or three buffers.

use crate::plan::{Argument, BufferId, Launch, Origin, Plan};

/// Fills in each launch's `last_uses`, and the plan's `peak_bytes`. The caller holds `given_bytes` throughout.
pub fn allocate(plan: &mut Plan, given_bytes: u128) {
    let mut is_needed_later = vec![false; plan.buffers.len()];
    plan.results.iter().for_each(|result| is_needed_later[result.0] = true);
    for launch in plan.launches.iter_mut().rev() {
        launch.last_uses = buffers(launch).filter(|id| !std::mem::replace(&mut is_needed_later[id.0], true)).collect();
    }

    let bytes = |id: BufferId, origin: fn(&Origin) -> bool| {
        Some(&plan.buffers[id.0]).filter(|buffer| origin(&buffer.origin)).map_or(0, |buffer| buffer.ty.bytes() as u128)
    };
    let computed = |id| bytes(id, |origin| *origin == Origin::Computed);
    let constants =
        (0..plan.buffers.len()).map(|id| bytes(BufferId(id), |origin| matches!(origin, Origin::Constant(_))));
    let mut held = given_bytes + constants.sum::<u128>();
    let (mut peak, mut is_taken) = (held, vec![false; plan.buffers.len()]);
    for launch in &plan.launches {
        held += buffers(launch).filter(|id| !std::mem::replace(&mut is_taken[id.0], true)).map(computed).sum::<u128>();
        peak = peak.max(held);
        held -= launch.last_uses.iter().copied().map(computed).sum::<u128>();
    }
    plan.peak_bytes = peak.try_into().unwrap_or(u64::MAX);
}

fn buffers(launch: &Launch) -> impl Iterator<Item = BufferId> {
    launch.arguments.iter().filter_map(|argument| if let Argument::Buffer(id) = argument { Some(*id) } else { None })
}
