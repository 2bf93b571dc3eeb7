//! Derivatives and `vmap`.

mod checks;
mod conventions;
mod kernels;
mod linalg;
mod mistakes;
mod nesting;
mod operations;
mod rules;

use arraze::{Result, prelude::*};

/// `f` on the interpreter.
#[track_caller]
fn evaluate<T: Float, D: Dimension, E: Dimension>(
    x: &Array<T, D>,
    f: impl Fn(Expr<T, D>) -> Expr<T, E> + Send + Sync + 'static,
) -> Array<T, E> {
    Device::host().jit(f).call(x).unwrap().to_ndarray().unwrap()
}

/// `f` at one number.
#[track_caller]
fn at(x: f64, f: impl Fn(Expr0<f64>) -> Expr0<f64> + Send + Sync + 'static) -> f64 {
    evaluate(&arr0(x), f).into_scalar()
}

/// Numbers in no order between `low` and `low + 0.8`, no two of them close.
fn sample<D: Dimension>(shape: impl ndarray::IntoDimension<Dim = D>, low: f64) -> Array<f64, D> {
    let mut count = 7.0 * low;
    Array::from_shape_simple_fn(shape.into_dimension(), || {
        count += 1.0;
        low + 0.8 * (count * 0.618_033_988_749_895).rem_euclid(1.0)
    })
}

/// Asserts an error whose message holds each of `parts`. A piece of the user's line may be one.
#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: arraze::ErrorKind, parts: &[&str]) {
    let Err(error) = result else { panic!("there is no error that says {parts:?}") };
    let message = error.to_string();
    assert!(error.kind() == kind && parts.iter().all(|part| message.contains(part)), "no {parts:?} in:\n{message}");
}
