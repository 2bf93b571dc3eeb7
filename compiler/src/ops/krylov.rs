//! Linear systems whose matrix is known only by its products.

use ndarray::{Dimension, Ix0};

use super::{Extent, closure::Call, scalar, while_loop, zeros_like};
use crate::{
    trace::{Expr, Expr0, Float, Operand},
    tree::{Structure, disassemble},
};

/// Solves `multiply(x) == b` by conjugate gradients from zero, for a symmetric, positive definite `multiply`.
///
/// It returns `x` and the number of steps that brought the norm of the residual down to `tolerance` times that of `b`.
/// `x` is all NaN if `max_steps` do not, or if a step finds that `multiply` is not positive definite.
///
/// `precondition` approximates the inverse of `multiply`, as `|r| r / diagonal` does; `|r| r` is none.
/// Derivatives go through the steps that were taken.
#[track_caller]
pub fn conjugate_gradients<T: Float, D: Dimension>(
    b: Expr<T, D>,
    tolerance: impl Operand<T, Dim = Ix0>,
    max_steps: impl Into<Extent>,
    multiply: impl Fn(Expr<T, D>) -> Expr<T, D>,
    precondition: impl Fn(Expr<T, D>) -> Expr<T, D>,
) -> (Expr<T, D>, Expr0<i32>) {
    let call = Call::of("conjugate_gradients");
    let (tolerance, max_steps) = (Expr0::<T>::from_value(Operand::to_value(tolerance)), max_steps.into().cast::<i64>());
    let (zero, nan) = (T::lit(0.0), T::lit(f64::NAN));
    let shaped = |role: &str, y: Expr<T, D>| {
        call.check_like(role, &disassemble(&y), &Structure::default(), &call.types(&[b.value]));
        y
    };

    // At length 1 no square overflows or vanishes, whatever the units.
    let length = b.norm();
    let scale = length.eq(zero).select(T::lit(1.0), length);
    let (r, limit) = (b / scale, tolerance * tolerance);
    let p = shaped("preconditioned residual", precondition(r));
    let (x, _, _, _, excess, steps) = while_loop(
        (zeros_like(b), r, p, (r * p).sum(), (r * r).sum(), scalar(0)),
        |(_, _, _, _, excess, steps)| excess.gt(limit) & steps.cast::<i64>().lt(max_steps.minimum(i64::from(i32::MAX))),
        |(x, r, p, energy, _, steps)| {
            let product = shaped("product", multiply(p));
            let curvature = (p * product).sum();
            let stride = curvature.gt(zero).select(energy / curvature, nan);
            let r = r - product * stride;
            let z = precondition(r);
            let next_energy = (r * z).sum();
            (x + p * stride, r, z + p * (next_energy / energy), next_energy, (r * r).sum(), steps + 1)
        },
    );
    (x * excess.le(limit).select(scale, nan), steps)
}
