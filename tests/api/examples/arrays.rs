//! k-means, the planets, and the tables that the examples read.

#[path = "../../../examples/kmeans/lloyd.rs"]
mod lloyd;
#[path = "../../../examples/nbody/planets.rs"]
mod planets;

use arraze::prelude::*;
use example_support::{Result, Sheet, Table};

use crate::support::{device, shared_data};

#[test]
fn the_planets_have_the_published_energies() -> Result {
    let published = [-0.169075164, -0.169087605];
    let double = planets::energies::<f64>(&device(), 1000, 0.01)?;
    let single = planets::energies::<f32>(&device(), 1000, 0.01)?;
    for (energies, tolerance) in [(double, 1e-9), (single, 2e-6)] {
        assert!(
            energies.iter().zip(published).all(|(found, right)| (found - right).abs() <= tolerance),
            "{energies:?}"
        );
    }
    Ok(())
}

fn cluster(device: &Device, points: &Array2<f64>, start: &Array2<f64>) -> Result<lloyd::Clustering> {
    Ok(lloyd::cluster(device, &device.jit(lloyd::step::<f64>), points, start, 100)?)
}

#[test]
fn the_digits_get_the_same_labels_everywhere() -> Result {
    let Some(path) = shared_data("digits/data.csv") else { return Ok(()) };
    let sheet = Sheet::open(&path)?;
    let points = sheet.read(&sheet.without(&["65".into()])?)?.values;
    assert_eq!(points.dim(), (1797, 64));
    let start = lloyd::start(&points, 10);
    let expected = lloyd::cluster_in_ndarray(&points, &start, 100);
    assert!(expected.converged && expected.iterations > 2);
    for device in [device(), Device::host()] {
        let found = cluster(&device, &points, &start)?;
        assert_eq!((&found.labels, found.iterations), (&expected.labels, expected.iterations), "on {device}");
        assert!((found.inertia / expected.inertia - 1.0).abs() < 1e-12, "on {device}");
    }
    Ok(())
}

#[test]
fn an_empty_cluster_spoils_nothing() -> Result {
    let points = array![[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]];
    let found = cluster(&device(), &points, &array![[100.0, 100.0], [0.0, 0.0], [8.0, 0.0]])?;
    assert_eq!((found.labels, found.inertia, found.converged), (array![1, 1, 2, 2], 4.0, true));

    // There are more clusters than distinct points.
    let points = Array2::ones((4, 2));
    let found = cluster(&device(), &points, &lloyd::start(&points, 3))?;
    assert_eq!((found.labels, found.inertia, found.converged), (array![0, 0, 0, 0], 0.0, true));
    Ok(())
}

#[test]
fn tables_that_no_example_can_use_are_refused() {
    let table = |values| Table::new("data.csv", vec!["a".into(), "b".into()], values);
    let message = |table: Result<Table>| table.err().unwrap().to_string();
    assert!(message(table(array![[1.0, 2.0], [f64::NAN, 4.0]])).contains("row 2 of the data, `a` is NaN"));
    assert!(message(table(Array2::zeros((0, 2)))).contains("holds no numbers"));

    let sheet = Sheet::from(table(array![[1.0, 2.0]]).unwrap());
    let without = |columns: &[&str]| sheet.read(&sheet.without(&Vec::from_iter(columns.iter().map(|&c| c.into())))?);
    assert_eq!(without(&["A"]).unwrap().values, array![[2.0]]);
    assert!(message(without(&["3"])).contains("has no column `3`"));
    assert!(message(without(&["a", "2"])).contains("no column of data.csv is left"));
}

#[test]
fn text_may_be_skipped_or_name_the_classes() -> Result {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, "id,length,kind\nA1,1.5,oak\nA2,2.5,ash\nA3,3.5,oak\n")?;
    let sheet = Sheet::open(file.path())?;
    let table = sheet.read_with_classes(&sheet.without(&["id".into()])?)?;
    assert_eq!(table.values, array![[1.5, 1.0], [2.5, 0.0], [3.5, 1.0]]);
    assert!(sheet.read(&[1, 2]).is_err_and(|error| error.to_string().contains("line 2, column 3: `oak` is not")));
    Ok(())
}
