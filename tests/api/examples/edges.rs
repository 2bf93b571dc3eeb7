//! Image filters on a photograph, and pictures in files.

#[path = "../../../examples/edges/filters.rs"]
mod filters;

use std::fs;

use arraze::{io, prelude::*};
use example_support::{Result, picture};

use crate::support::{assert_close, backends, device, shared_data};

#[test]
fn the_photograph_has_its_exact_histogram_and_sums() -> Result {
    let Some(folder) = shared_data("photo") else { return Ok(()) };
    let photograph = picture::load_grey(&folder.join("camera.pgm"))?;
    let (_, counts) = io::load_csv::<i32>(folder.join("camera.histogram.txt"))?;
    for backend in backends() {
        let measure = backend.jit(|grey: Expr2<u8>| {
            let [right, down] = filters::sobel(grey.cast::<i32>());
            let sums = [grey.cast(), right.abs(), down.abs(), filters::median(grey).cast()].map(Expr::sum);
            let (double, single) = (filters::steepness(grey.cast::<f64>()), filters::steepness(grey.cast::<f32>()));
            (filters::histogram(grey), stack(Axis(0), sums), double.mean(), single.mean())
        });
        let (histogram, sums, double, single) = download(measure.call(&photograph)?).wait()?;
        assert_eq!(histogram, counts.column(0), "{backend}");
        assert_eq!(sums, array![33832495, 8558388, 7556360, 33796852], "{backend}");
        assert_close(&double, &arr0(49.35843572619813), 1e-12, &backend);
        assert_close(&single, &arr0(49.35843572619813), 1e-5, &backend);
    }
    Ok(())
}

#[test]
fn a_blurred_point_is_a_bell_and_a_step_is_inked() -> Result {
    let process = device().jit(|point: Expr2<f32>, step: Expr2<f32>| {
        (filters::blur(point, 1.0), filters::blur(point, 0.0), filters::ink(filters::steepness(step)))
    });
    let point = Array2::from_shape_fn((7, 7), |at| f32::from(at == (3, 3)));
    let step = Array2::from_shape_fn((3, 6), |(_, column)| if column < 3 { 10.0 } else { 200.0 });
    let (blurred, untouched, inked) = download(process.call((&point, &step))?).wait()?;

    let bell = (Array1::linspace(-3.0_f64, 3.0, 7).pow2() / -2.0).exp().insert_axis(Axis(1));
    assert_close(&blurred, &(bell.dot(&bell.t()) / bell.sum().powi(2)), 1e-6, "the bell");
    assert_eq!(untouched, point);
    assert_eq!(inked.row(1), array![255, 255, 0, 0, 255, 255]);
    Ok(())
}

#[test]
fn a_picture_reads_back_whatever_its_name_and_a_damaged_one_is_refused() -> Result {
    let folder = tempfile::tempdir()?;
    let path = &folder.path().join("really-a-png.jpg");
    let grey = array![[0, 100, 200], [50, 150, 255]];
    picture::save(path, grey.view().insert_axis(Axis(2)))?;
    assert_eq!(picture::load_grey(path)?, grey);

    fs::write(path, &fs::read(path)?[..40])?;
    assert!(picture::load_grey(path).unwrap_err().to_string().contains("really-a-png.jpg"));
    Ok(())
}
