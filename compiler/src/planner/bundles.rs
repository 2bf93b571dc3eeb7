//! Finds the small kernels that can share a launch.
//!
//! An optimiser that updates six small arrays would take six launches, each far longer than its work and each leaving
//! most of the device idle. They become one.
//!
//! A kernel joins the earliest launch that it can reach without passing one that it depends on. It looks back only a
//! few launches, so the pass is linear, and no array lives much longer than it would have.

use crate::{
    kernel::{Kernel, Nest, Role},
    plan::{Argument, Buffer, BufferId},
    target::Machine,
};

/// How many launches a kernel may move ahead of.
const REACH: usize = 8;
const MAX_MEMBERS: usize = 8;
/// A small kernel has at most so many work-groups for each compute unit, so its neighbours cost it no occupancy.
const GROUPS_PER_UNIT: usize = 2;
/// The most bytes in a small kernel's arrays. Those of a whole bundle must be on the device at once.
const MAX_BYTES: usize = 4 << 20;
/// A driver's build time grows faster than the kernel.
const MAX_VARIABLES: usize = 2048;
/// A CPU's private arrays are on a thread's stack.
const MAX_PRIVATE_BYTES: usize = 2 << 20;

/// Nests with their kernels, in order, for one launch.
#[derive(Default)]
pub struct Bundle<'a> {
    pub nests: Vec<&'a Nest>,
    pub kernels: Vec<Kernel>,
}

/// Whether a kernel's time is mostly its launch, or the latency of a few work-groups.
pub fn is_small(kernel: &Kernel, buffers: &[Buffer], machine: &Machine) -> bool {
    let bytes = accesses(kernel).map(|(id, _)| buffers[id.0].ty.bytes()).fold(0, usize::saturating_add);
    kernel.groups <= GROUPS_PER_UNIT * machine.compute_units && bytes <= MAX_BYTES
}

/// The launches of `nests`, each of which follows those that it reads from.
pub fn bundle<'a>(
    nests: impl Iterator<Item = (&'a Nest, Kernel)>,
    buffers: &[Buffer],
    machine: &Machine,
) -> Vec<Bundle<'a>> {
    let mut bundles: Vec<Bundle> = Vec::new();
    for (nest, kernel) in nests {
        let is_free = |&at: &usize| bundles[at].kernels.iter().all(|earlier| are_independent(earlier, &kernel));
        let reachable = (0..bundles.len()).rev().take(REACH).take_while(is_free);
        let host = reachable.filter(|&at| can_share(&bundles[at].kernels, &kernel, buffers, machine)).last();
        let at = host.unwrap_or_else(|| {
            bundles.push(Bundle::default());
            bundles.len() - 1
        });
        bundles[at].nests.push(nest);
        bundles[at].kernels.push(kernel);
    }
    bundles
}

/// Its buffers, and whether it writes each.
fn accesses(kernel: &Kernel) -> impl Iterator<Item = (BufferId, bool)> {
    kernel.variables.iter().filter_map(|variable| match variable.role {
        Role::Input(Argument::Buffer(id)) => Some((id, false)),
        Role::Output(Argument::Buffer(id)) => Some((id, true)),
        _ => None,
    })
}

fn are_independent(a: &Kernel, b: &Kernel) -> bool {
    let theirs: Vec<_> = accesses(b).collect();
    accesses(a).all(|(id, writes)| theirs.iter().all(|&(other, also_writes)| id != other || !writes && !also_writes))
}

fn can_share(members: &[Kernel], newcomer: &Kernel, buffers: &[Buffer], machine: &Machine) -> bool {
    let all = || members.iter().chain([newcomer]);
    let group_size = all().map(|kernel| kernel.group_size).fold(1, usize::max);
    let (mut values, mut parameters, mut local_bytes, mut private_bytes) = (0, members.len(), 0, 0);
    for variable in all().flat_map(|kernel| &kernel.variables) {
        // Each array is aligned.
        let bytes = |len: usize| (len * variable.ty.lanes * variable.ty.dtype.bytes()).next_multiple_of(64);
        match variable.role {
            Role::Value => values += 1,
            Role::Input(_) | Role::Output(_) | Role::Number(_) => parameters += 1,
            Role::Local(len) => local_bytes += bytes(len),
            Role::Private(len) => private_bytes += bytes(len),
        }
    }
    members.len() < MAX_MEMBERS
        && all().all(|kernel| kernel.suits_groups_of(group_size) && is_small(kernel, buffers, machine))
        && all().filter(|kernel| kernel.has_local_memory()).count() <= machine.max_bundled_barriers
        && values <= MAX_VARIABLES
        // The rest are for literals that come to vary, and for the starts of rows.
        && parameters <= machine.max_argument_bytes.min(2040) / 8 * 3 / 4
        && local_bytes <= machine.local_bytes
        && private_bytes <= MAX_PRIVATE_BYTES
}
