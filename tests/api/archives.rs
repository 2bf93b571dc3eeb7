//! Archives, and their files: `.npz` and safetensors.

use std::{env, fs, path::Path, process::Command};

use arraze::{
    ErrorKind, Result,
    io::{self, Archive},
    prelude::*,
};

use crate::support::device;

tree! {
    #[derive(Clone, Debug, PartialEq)]
    struct Model { scale: Expr0<f64>, mask: Expr1<bool>, layers: Vec<(Expr2<f32>, Vec<Expr1<i16>>)> }
}

type Format = (&'static str, fn(&Path, &Archive) -> Result<()>, fn(&Path) -> Result<Archive>);
const FORMATS: [Format; 2] = [
    ("model.npz", |path, archive| io::save_npz(path, archive), |path| io::load_npz(path)),
    ("model.safetensors", |path, archive| io::save_safetensors(path, archive), |path| io::load_safetensors(path)),
];

fn model() -> OnHost<Model> {
    let turned = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]].reversed_axes();
    let layers = vec![(turned, vec![array![-7, 8]]), (Array2::zeros((0, 2)), vec![])];
    Model { scale: arr0(2.5), mask: array![true, false, true], layers }
}

fn archive() -> Result<Archive> {
    let mut archive = Archive::default();
    archive.insert("", device().upload::<Model>(&model())?)?;
    Ok(archive)
}

fn sample(name: &str, bytes: &[u8], load: fn(&Path) -> Result<Archive>) -> Result<Archive> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join(name), bytes)?;
    load(&folder.path().join(name))
}

#[test]
fn a_tree_comes_back_from_either_format() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (name, save, load) in FORMATS {
        let path = &folder.path().join(name);
        save(path, &archive()?)?;
        let read = load(path)?;
        assert_eq!(read.names(), ["layers.0.0", "layers.0.1.0", "layers.1.0", "layers.1.1", "mask", "scale"]);
        assert_eq!(read.get_tree::<Model>("")?, model());

        let mistake = read.get::<f32, Ix0>("scale").unwrap_err();
        let expected =
            format!("cannot read `scale` from {}: its elements are f64, but f32 was asked for", path.display());
        assert_eq!((mistake.kind(), mistake.to_string()), (ErrorKind::Io, expected));
        assert!(read.get::<bool, Ix2>("mask").unwrap_err().to_string().contains("its shape is [3]"));
        assert!(read.get::<f64, Ix0>("scales").unwrap_err().to_string().contains("the nearest are `scale`, "));

        save(path, &Archive::default())?;
        assert!(load(path)?.names().is_empty());
    }
    Ok(())
}

#[test]
fn a_vec_has_just_the_items_that_were_last_inserted() -> Result<()> {
    let mut archive = Archive::default();
    let get = |archive: &Archive, name| archive.get_tree::<Vec<Expr0<i32>>>(name);
    for len in [12, 3, 0, 1] {
        archive.insert("xs", (0..len).collect::<Vec<i32>>())?;
        assert_eq!(get(&archive, "xs")?, (0..len).map(arr0).collect::<Vec<_>>());
    }
    assert_eq!(archive.names(), ["xs.0"]);
    assert!(get(&archive, "ys").unwrap_err().to_string().starts_with("cannot read `ys.0`"));
    archive.insert("xs.99999999999", 1)?;
    assert!(get(&archive, "xs").unwrap_err().to_string().starts_with("cannot read `xs.1`"));
    Ok(())
}

/// `numpy.savez_compressed` and the safetensors library wrote these, of the arrays that this test expects.
#[test]
fn other_programs_files_are_read_and_a_foreign_type_is_not_lost() -> Result<()> {
    let files: [&[u8]; 2] = [include_bytes!("../samples/numpy.npz"), include_bytes!("../samples/python.safetensors")];
    let folder = tempfile::tempdir()?;
    for ((name, save, load), bytes) in FORMATS.into_iter().zip(files) {
        let archive = sample(name, bytes, load)?;
        assert_eq!(archive.get::<f32, Ix2>("ramp")?, array![[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]);
        assert_eq!(archive.get::<i64, Ix1>("ends")?, array![i64::MIN, i64::MAX]);
        assert_eq!(archive.get::<bool, Ix1>("flags")?, array![true, false]);
        assert!(archive.get::<f32, Ix1>("half").unwrap_err().to_string().contains("arraze has bool, integers"));
        assert!(save(&folder.path().join(name), &archive).unwrap_err().to_string().contains("`half` would be lost"));
    }
    assert_eq!(fs::read_dir(folder.path())?.count(), 0);
    Ok(())
}

#[test]
fn a_damaged_file_is_an_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (name, save, load) in FORMATS {
        let path = &folder.path().join(name);
        save(path, &archive()?)?;
        let sound = fs::read(path)?;
        for len in (0..sound.len()).step_by(3) {
            fs::write(path, &sound[..len])?;
            assert!(load(path).unwrap_err().to_string().starts_with(&format!("cannot read {}: ", path.display())));
        }
    }
    let (name, _, load) = FORMATS[0];
    io::save_npz(folder.path().join(name), &archive()?)?;
    let mut changed = fs::read(folder.path().join(name))?;
    let scale = changed.windows(8).position(|bytes| bytes == 2.5_f64.to_le_bytes()).unwrap();
    changed[scale] = 1;
    assert!(sample(name, &changed, load).unwrap_err().to_string().contains("in `scale.npy`: Invalid checksum"));

    let (name, _, load) = FORMATS[1];
    let header = r#"{"x":{"dtype":"U8","shape":[1000000000000],"data_offsets":[0,1000000000000]}}"#;
    let lying = [&(header.len() as u64).to_le_bytes(), header.as_bytes()].concat();
    assert!(sample(name, &lying, load).unwrap_err().to_string().contains("take 1000000000000 bytes, but 0 follow"));
    Ok(())
}

/// `ARRAZE_TEST_PYTHON` names a Python that has NumPy.
#[test]
fn numpy_reads_what_arraze_writes() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let python = env::var("ARRAZE_TEST_PYTHON").unwrap_or_else(|_| "python3".into());
    let run = |code: &str| Command::new(&python).args(["-c", code]).current_dir(folder.path()).output();
    if !run("import numpy").is_ok_and(|output| output.status.success()) {
        crate::support::say_skipped(format_args!("{python} has no NumPy"));
        return Ok(());
    }
    io::save_npz(folder.path().join("model.npz"), &archive()?)?;
    io::save_npy(folder.path().join("ends.npy"), array![[u64::MIN], [u64::MAX]])?;
    io::save_csv(folder.path().join("table.csv"), &["a", "b"], array![[0.1, -1e300]])?;
    let output = run("import numpy as np
arrays = [*np.load('model.npz').values(), np.load('ends.npy'), np.loadtxt('table.csv', delimiter=',', skiprows=1)]
for array in arrays: print(array.dtype, array.shape, array.tolist())")?;
    let expected = [
        "float32 (3, 2) [[1.0, 4.0], [2.0, 5.0], [3.0, 6.0]]",
        "int16 (2,) [-7, 8]",
        "float32 (0, 2) []",
        "uint8 (0,) []",
        "bool (3,) [True, False, True]",
        "float64 () 2.5",
        "uint64 (2, 1) [[0], [18446744073709551615]]",
        "float64 (2,) [0.1, -1e+300]",
    ];
    assert_eq!(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(), expected, "{output:?}");
    Ok(())
}
