//! The Mandelbrot set, from coordinates to colours in one function. Each pixel runs its own loop.

use arraze::prelude::*;

/// The squared radius past which an orbit has escaped. Any above 4 would do; a large one makes the colours smooth.
const ESCAPED: f64 = 256.0;

/// How many steps of `z² + c` the orbit of 0 takes to escape, up to `limit`, and its last squared radius.
pub fn escape<T: Float>((re, im): (Expr0<T>, Expr0<T>), limit: Expr0<i32>) -> (Expr0<i32>, Expr0<T>) {
    let (x, y, steps) = while_loop(
        (zeros_like(re), zeros_like(im), scalar(0)),
        |(x, y, steps)| (x * x + y * y).le(T::lit(ESCAPED)) & steps.lt(limit),
        |(x, y, steps)| (x * x - y * y + re, (x + x) * y + im, steps + 1),
    );
    (steps, x * x + y * y)
}

/// Rows × columns × red, green and blue, for square pixels of size `pixel`; and how many of them never escape.
pub fn render<T: Float>(
    [re, im, pixel]: [Expr0<T>; 3],
    limit: Expr0<i32>,
    rows: usize,
    columns: usize,
) -> (Expr3<u8>, Expr0<i32>) {
    let offsets = |len: usize| (arange(len).cast::<T>() - T::lit((len as f64 - 1.0) / 2.0)) * pixel;
    let (across, down) = (re + offsets(columns), im - offsets(rows));
    let (steps, squared) = vmap(down, |im| vmap(across, |re| escape((re, im), limit)));
    let inside = squared.le(T::lit(ESCAPED));

    // An orbit that overshoots escaped a fraction of a step earlier, and subtracting that removes the bands.
    let smooth = steps.cast::<f32>() + 1.0 - (squared.cast::<f32>().ln() / ESCAPED.ln() as f32).log2();
    let phase = 0.7 * smooth.maximum(0.0).sqrt().insert_axis(Axis(2)) + constant(&array![1.6_f32, 2.1, 2.7]);
    let colour = (127.5 + 127.5 * phase.cos()).cast::<u8>();
    (inside.insert_axis(Axis(2)).select(0, colour), inside.count())
}
