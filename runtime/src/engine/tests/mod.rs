//! Tests that need a driver which can be made to fail, to stall, or to seem to have a memory of its own.

mod failures;
mod ordering;
mod pool;
mod variants;

use crate::{opencl::Adapter, prelude::*};

/// The length of an array of `i32` that takes 128 KiB, and so is no small argument.
const LEN: usize = 1 << 15;
const ARRAY: u64 = 4 * LEN as u64;

type Add = Jit<fn(Expr1<i32>, Expr0<i32>) -> Expr1<i32>>;

fn open(adapter: &'static Adapter) -> Device {
    Device::on(adapter, adapter.kinds[0], "test".into()).unwrap()
}

/// With a GPU's schedules, whose arguments are uploaded.
fn adder(device: &Device) -> Add {
    device.jit(|x: Expr1<i32>, k: Expr0<i32>| x + k).with_target(Target::gpu())
}

fn ramp(start: i32) -> Array1<i32> {
    (start..).take(LEN).collect()
}
