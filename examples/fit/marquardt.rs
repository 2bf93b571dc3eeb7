//! Nonlinear least squares by the Levenberg-Marquardt method, on a Jacobian that arraze derives.

use arraze::prelude::*;
use example_support::{Precise, Result};

use super::models::Model;

pub const MAX_ITERATIONS: usize = 300;
/// The sum of squares stops changing while the parameters have only half their digits. These steps find more.
const POLISHING_STEPS: usize = 5;

pub struct Fit {
    pub parameters: Array1<f64>,
    /// The parameters' standard deviations.
    pub deviations: Array1<f64>,
    /// The residual sum of squares.
    pub rss: f64,
    pub iterations: usize,
}

/// Looks about the parameters `b`. It gives a damped step from them, their standard deviations, and four sums of squares:
/// at `b`, after that step, what an undamped step promises to save, and what rounding may hide.
fn explore<T: Precise>(
    model: Model,
    b: Expr1<T>,
    (x, y): (Expr1<T>, Expr1<T>),
    damping: Expr0<T>,
) -> (Expr1<T>, Expr1<T>, Expr1<T>) {
    let curve = |b: Expr1<T>| model.curve(&(0..b.len()).map(|i| b.slice(s![i..=i])).collect::<Vec<_>>(), x);
    let (residual, slopes) = (y - curve(b), jacobian(b, curve));
    let rss = residual.dot(residual);

    // Columns of length 1 make the damping fair to parameters of any size, and the equations well scaled.
    let length = (slopes * slopes).sum_axis(Axis(0)).sqrt();
    let length = length.gt(T::lit(0.0)).select(length, T::lit(1.0));
    let unit = slopes / length;
    let (normal, descent, identity) = (unit.t().dot(unit), residual.dot(unit), Expr2::eye(b.len()));
    let next = b + (normal + identity * damping).solve(descent) / length;
    let next_rss = (y - curve(next)).powi(2).sum();

    let inverse = normal.solve(identity);
    let deviations = (inverse.diag() * rss / T::lit((x.len() - b.len()) as f64)).sqrt() / length;
    let rounding = y.abs() * T::lit(4.0 * T::EPSILON);
    let noise = rounding.dot(residual.abs() + rounding) + rss * T::lit(4.0 * T::EPSILON);
    (next, deviations, stack(Axis(0), [rss, next_rss, descent.dot(inverse.dot(descent)), noise]))
}

/// Fits the model to the points from `start`, telling `watch` each iteration's residual sum of squares.
pub fn fit<T: Precise>(
    device: &Device,
    model: Model,
    (x, y): (ArrayView1<f64>, ArrayView1<f64>),
    start: &[f64],
    watch: &mut dyn FnMut(f64),
) -> Result<Fit> {
    if x.len() <= start.len() {
        return Err(format!("{} parameters need more than {} points", start.len(), x.len()).into());
    }
    let explore = device.jit(move |b, points, damping| explore::<T>(model, b, points, damping));
    let points = (device.upload(&x.mapv(T::lit))?, device.upload(&y.mapv(T::lit))?);
    let mut b = device.upload(&aview1(start).mapv(T::lit))?;
    let wide = |vector: &DeviceArray<T, Ix1>| vector.to_ndarray().map(|vector| vector.mapv(Into::<f64>::into));

    let (mut damping, mut polished) = (1e-3, 0);
    for iterations in 1..=MAX_ITERATIONS {
        let (next, deviations, sums) = explore.call((&b, &points, T::lit(damping)))?;
        let [rss, next_rss, promise, noise] = wide(&sums)?.as_slice().unwrap_or_default().try_into()?;
        if !rss.is_finite() {
            return Err(format!("the curve is not finite at the start, {start:?}: choose another with --start").into());
        }
        watch(rss);
        polished += usize::from(promise.abs() <= noise);
        if polished > POLISHING_STEPS {
            let deviations = wide(&deviations)?;
            if deviations.iter().all(|deviation| deviation.is_finite()) {
                return Ok(Fit { parameters: wide(&b)?, deviations, rss, iterations });
            }
            break;
        }
        // A step to a NaN fails this test too.
        if next_rss <= rss + noise {
            (b, damping) = (next, T::EPSILON.max(damping / 10.0));
        } else {
            damping = T::EPSILON.recip().min(damping * 10.0);
        }
    }
    let advice = "the points may not determine every parameter; check -x and -y, or try another --model or --start";
    Err(format!("the fit did not settle, and stopped at {:?}: {advice}", wide(&b)?.to_vec()).into())
}
