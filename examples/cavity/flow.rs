//! Steady flow in the unit square under a lid that slides to the right at speed 1, by stream function and vorticity.
//!
//! Row 0 of a grid is the floor, and column 0 the left wall. Differences are central, and so of second order.

use arraze::prelude::*;
use example_support::Result;

/// The stream function and the vorticity.
type Fields = (Expr2<f64>, Expr2<f64>);

/// The stream function need not be exact at each step, only once nothing changes.
const JACOBI_SWEEPS: usize = 6;
const STEPS_A_CALL: usize = 200;
/// The flow is steady when no vorticity changes faster than this.
pub const STEADY: f64 = 1e-4;

fn spacing(grid: Expr2<f64>) -> f64 {
    1.0 / (grid.nrows() - 1) as f64
}

/// The sum of the four neighbours.
fn around(grid: Expr2<f64>) -> Expr2<f64> {
    grid.stencil(Boundary::Constant(0.0), |w| w.at([-1, 0]) + w.at([1, 0]) + w.at([0, -1]) + w.at([0, 1]))
}

/// The derivatives by x and by y.
fn slopes(grid: Expr2<f64>) -> [Expr2<f64>; 2] {
    let difference = |[i, j]: [isize; 2]| grid.stencil(Boundary::Constant(0.0), |w| w.at([i, j]) - w.at([-i, -j]));
    [[0, 1], [1, 0]].map(|direction| difference(direction) * (0.5 / spacing(grid)))
}

/// Which points are on no wall, and which on the lid.
fn regions(n: usize) -> (Expr2<bool>, Expr2<bool>) {
    let (row, column, last) = (arange(n).insert_axis(Axis(1)), arange(n), n as i32 - 1);
    (row.gt(0) & row.lt(last) & column.gt(0) & column.lt(last), row.eq(last))
}

/// One explicit step in time, as long as stability allows, and the vorticity's rate of change.
fn step((stream, vorticity): Fields, reynolds: f64) -> (Fields, Expr2<f64>) {
    let (h, (inside, lid)) = (spacing(stream), regions(stream.nrows()));
    let relax = |stream| inside.select(0.25 * (around(stream) + h * h * vorticity), 0.0);
    let stream = iterate(JACOBI_SWEEPS, stream, relax);

    // Thom's condition for no slip. Of a wall point's neighbours, only the inner one has a stream function.
    let at_walls = -2.0 / (h * h) * around(stream) - 2.0 / h * lid.cast::<f64>();
    let vorticity = inside.select(vorticity, at_walls);
    let ([stream_x, stream_y], [vorticity_x, vorticity_y]) = (slopes(stream), slopes(vorticity));
    let diffusion = (around(vorticity) - 4.0 * vorticity) * (1.0 / (h * h * reynolds));
    let rate = inside.select(diffusion - stream_y * vorticity_x + stream_x * vorticity_y, 0.0);
    ((stream, vorticity + f64::min(0.2 * h * h * reynolds, 1.0 / reynolds) * rate), rate)
}

pub struct Flow {
    pub stream: Array2<f64>,
    /// The velocity to the right and upwards.
    pub velocity: [Array2<f64>; 2],
    pub steps: usize,
}

/// Steps from rest until the flow on `n` × `n` points is steady, telling `watch` how fast it still changes.
pub fn solve(device: &Device, n: usize, reynolds: f64, limit: usize, watch: &mut dyn FnMut(f64)) -> Result<Flow> {
    let advance = device.jit(move |fields: Fields| {
        let (fields, rate) = step(iterate(STEPS_A_CALL - 1, fields, |fields| step(fields, reynolds).0), reynolds);
        (fields, rate.abs().max())
    });
    let velocity = device.jit(|stream: Expr2<f64>| {
        let ((inside, lid), [stream_x, stream_y]) = (regions(stream.nrows()), slopes(stream));
        [inside.select(stream_y, lid.cast::<f64>()), inside.select(-stream_x, 0.0)]
    });

    let rest = Array2::<f64>::zeros((n, n));
    let mut fields = device.upload((&rest, &rest))?;
    for calls in 1..=limit.div_ceil(STEPS_A_CALL) {
        let change;
        (fields, change) = advance.call(fields)?;
        let change = change.to_scalar()?;
        if !change.is_finite() {
            return Err(format!("the flow blew up: {n} points are too few for a Reynolds number of {reynolds}").into());
        }
        watch(change);
        if change < STEADY {
            let (stream, velocity) = download((&fields.0, velocity.call(&fields.0)?)).wait()?;
            return Ok(Flow { stream, velocity, steps: calls * STEPS_A_CALL });
        }
    }
    Err(format!("the flow is not steady after {limit} steps: allow more --steps").into())
}

/// A grid's value at a point of the unit square, interpolated bilinearly.
pub fn value_at(grid: &Array2<f64>, x: f64, y: f64) -> f64 {
    let cells = (grid.nrows() - 1) as f64;
    let [(j, right), (i, up)] = [x, y].map(|coordinate| {
        let cell = (coordinate * cells).floor().clamp(0.0, cells - 1.0);
        (cell as usize, coordinate * cells - cell)
    });
    let along = |i: usize| (1.0 - right) * grid[[i, j]] + right * grid[[i, j + 1]];
    (1.0 - up) * along(i) + up * along(i + 1)
}
