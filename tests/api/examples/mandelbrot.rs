//! The Mandelbrot set: known orbits, and its symmetry and area.

#[path = "../../../examples/mandelbrot/fractal.rs"]
mod fractal;

use arraze::{Result, prelude::*};

use crate::support::device;

#[test]
fn orbits_escape_when_they_should() -> Result<()> {
    let escape = device().jit(|c: (Expr1<f64>, Expr1<f64>)| vmap(c, |c| fractal::escape(c, scalar(50))));
    // The orbit of 1 is 1, 2, 5, 26. That of -2 stays at 2, and that of i alternates between i - 1 and -i.
    let (steps, squared) = download(escape.call((array![1.0, -2.0, 0.0, 0.0], array![0.0, 0.0, 1.0, 20.0]))?).wait()?;
    assert_eq!((steps, squared), (array![4, 50, 50, 1], array![676.0, 4.0, 2.0, 400.0]));
    Ok(())
}

#[test]
fn the_picture_is_symmetric_and_black_over_the_sets_area() -> Result<()> {
    let pixel = 1.0 / 64.0;
    let render = device().jit(fractal::render::<f32>);
    let (picture, inside) = download(render.call(([-0.75, 0.0, pixel], 1000, 160, 192))?).wait()?;
    assert_eq!(picture, picture.slice(s![..;-1, .., ..]));
    let black = picture.rows().into_iter().filter(|colour| colour.iter().all(|&level| level == 0)).count();
    assert_eq!(black, inside.into_scalar() as usize);
    let area = black as f32 * pixel * pixel;
    assert!((area - 1.507).abs() < 0.02, "{area}");
    Ok(())
}
