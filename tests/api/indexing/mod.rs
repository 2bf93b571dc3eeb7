//! Gathers, scatters and checks.

mod derivatives;
mod faults;
mod gathers;
mod kernels;
mod scatters;

use arraze::prelude::*;

/// `len` positions below `end`, in no order.
fn positions(len: usize, end: usize) -> Array1<i32> {
    let mut random = fastrand::Rng::with_seed((len * end) as u64);
    Array1::from_shape_simple_fn(len, || random.i32(0..end as i32))
}

/// Small whole numbers, whose sums are exact in any order.
fn whole<D: Dimension>(shape: impl ndarray::IntoDimension<Dim = D>) -> Array<f32, D> {
    let mut random = fastrand::Rng::with_seed(7);
    Array::from_shape_simple_fn(shape.into_dimension(), || random.i32(-50..50) as f32)
}
