//! Derivatives and `vmap`.

mod checks;
mod conventions;
mod kernels;
mod linalg;
mod mistakes;
mod nesting;
mod operations;
mod rules;

use arraze::{ErrorKind, Result, prelude::*};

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

/// Asserts an error at a line of these tests that makes each of `claims` in its own words, and gives what it quotes.
#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, claims: &[&str]) -> Quoted {
    let Err(error) = result else { panic!("there is no error that says {claims:?}") };
    let text = error.to_string();
    // The claims stand in the tests' source, which the error quotes.
    let (quoted, own): (Vec<_>, Vec<_>) =
        text.lines().partition(|line| line.trim_start().starts_with(char::is_numeric));
    for claim in claims.iter().chain(&["tests/api/gradients/"]) {
        assert!(own.iter().any(|line| line.contains(claim)), "`{claim}` is not in:\n{text}");
    }
    assert_eq!(error.kind(), kind, "{text}");
    Quoted(quoted.join("\n"))
}

/// The lines of source in an error.
struct Quoted(String);

impl Quoted {
    #[track_caller]
    fn quotes(self, code: &str) {
        assert!(self.0.contains(code), "`{code}` is not in:\n{}", self.0);
    }
}
