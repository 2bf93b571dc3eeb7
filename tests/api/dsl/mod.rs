//! Each operation of the language, on the `host` device, against ndarray, the standard library or literal values.

mod pointwise;
mod reductions;
mod shapes;

use arraze::prelude::*;

/// Whole numbers that differ from their neighbours along every axis, so that a misplaced element shows.
fn sample<D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<f64, D> {
    let mut count = 0;
    Array::from_shape_simple_fn(shape, || {
        count += 1;
        f64::from(count * 37 % 101 - 50)
    })
}
