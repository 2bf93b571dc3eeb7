//! The library that is written over the primitives: NumPy's functions, linear algebra, convolution and sparse matrices.

mod linalg;
mod mistakes;
mod sliding;
mod sparse;
mod special;
mod standard;

use arraze::prelude::*;

/// Numbers from -1 to 1.
fn random<D: Dimension>(shape: impl ShapeBuilder<Dim = D>, seed: u64) -> Array<f64, D> {
    let mut random = fastrand::Rng::with_seed(seed);
    Array::from_shape_simple_fn(shape, || 2.0 * random.f64() - 1.0)
}
