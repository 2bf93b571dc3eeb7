//! Decides how a nest runs on a device, and writes it out as statements.
//!
//! A schedule is a `Layout` for each axis: whether its points go to a vector's lanes or a group's
//! work-items, how many a work-item holds in registers, and how many a group takes. `cpu` and `gpu` choose them; the
//! one `writer` follows them. On a CPU a softmax has lanes along the row, which it walks three times. On a GPU the
//! row lies across a group, whole in registers, and the same three passes need no loop.
//!
//! A term that many points share, or that is read against the grain of memory, can be *staged*: computed for a whole
//! tile in its own best layout, and read back from local or private memory. That is all there is to a tiled matrix
//! product or transpose.
//!
//! A loop needs no second body for its ragged end. Points past the end repeat the last ones, and are kept out of sums
//! and stores, so every read is in bounds and every work-item meets every barrier.

mod bins;
mod cpu;
mod gpu;
mod layout;
mod order;
mod steps;
mod survey;
mod tiling;
mod unroll;
mod variant;
mod writer;

use crate::{
    kernel::{Kernel, Nest},
    plan::Buffer,
    target::{Machine, Processor},
};

pub use variant::Variant;

/// The kernel that computes `nest` on `machine`.
pub fn schedule(nest: &Nest, buffers: &[Buffer], machine: &Machine, variant: Variant) -> Kernel {
    let schedule = match (&nest.bins, &nest.overlap, machine.processor) {
        (Some(bins), ..) => bins::choose(nest, bins, machine),
        (_, Some(overlap), _) => steps::overlapping_tiles(nest, machine, overlap),
        (.., Processor::Cpu) => cpu::choose(nest, machine),
        (.., Processor::Gpu) => steps::unrolled(nest, gpu::choose(nest, machine)),
    };
    let mut kernel = writer::write(nest, buffers, machine, variant.of(schedule, nest, machine));
    if machine.processor == Processor::Cpu {
        order::relieve_registers(&mut kernel.body, machine);
    }
    kernel
}
