//! Image filters as stencils. Beyond its border, a picture repeats its outermost pixels.

use arraze::prelude::*;

/// How many pixels have each brightness.
pub fn histogram(picture: Expr2<u8>) -> Expr1<i32> {
    picture.bincount(256)
}

/// The median of each 3 × 3 neighbourhood, which removes specks and keeps edges sharp.
pub fn median(picture: Expr2<u8>) -> Expr2<u8> {
    let sorted = |[a, b, c]: [Expr0<u8>; 3]| {
        let (low, high) = (a.minimum(b), a.maximum(b));
        [low.minimum(c), c.clamp(low, high), high.maximum(c)]
    };
    picture.stencil(Boundary::Edge, |w| {
        // Once the rows are sorted, the median is the middle one of the greatest low, middle middle and least high.
        let rows = [-1, 0, 1].map(|i| sorted([-1, 0, 1].map(|j| w.at([i, j]))));
        sorted([0, 1, 2].map(|rank| sorted(rows.map(|row| row[rank]))[2 - rank]))[1]
    })
}

/// A Gaussian blur of standard deviation `sigma` pixels: down the columns, then along the rows.
pub fn blur(picture: Expr2<f32>, sigma: f32) -> Expr2<f32> {
    let radius = (3.0 * sigma).round() as isize;
    let bell = |k: isize| if k == 0 { 1.0 } else { (-0.5 * (k as f32 / sigma).powi(2)).exp() };
    let total: f32 = (-radius..=radius).map(bell).sum();
    [[1, 0], [0, 1]].into_iter().fold(picture, |picture, [i, j]| {
        picture.stencil(Boundary::Edge, |w| (-radius..=radius).map(|k| bell(k) / total * w.at([k * i, k * j])).sum())
    })
}

/// Sobel's estimates of the slope to the right and downwards.
pub fn sobel<T: Number>(picture: Expr2<T>) -> [Expr2<T>; 2] {
    [[0, 1], [1, 0]].map(|[i, j]| {
        picture.stencil(Boundary::Edge, |w| {
            let slope = |aside: isize| w.at([i + aside * j, j + aside * i]) - w.at([aside * j - i, aside * i - j]);
            slope(-1) + slope(0) + slope(0) + slope(1)
        })
    })
}

/// The steepness at each pixel.
pub fn steepness<T: Float>(picture: Expr2<T>) -> Expr2<T> {
    let [right, down] = sobel(picture);
    right.hypot(down)
}

/// Dark lines on white, scaled so that about the steepest fiftieth of the pixels are black.
pub fn ink(steepness: Expr2<f32>) -> Expr2<u8> {
    // No slope of a picture of bytes reaches 2048.
    let counts = steepness.histogram(2048, 0.0, 2048.0);
    let gentle = counts.cumsum(Axis(0)).lt((0.98 * steepness.len() as f64) as i32).count();
    (255.5 - 255.0 * steepness / (gentle + 1).cast::<f32>()).cast()
}
