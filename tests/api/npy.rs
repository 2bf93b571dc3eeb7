//! `.npy` files: NumPy's own, ours, and damaged ones.

use std::{fs, path::Path};

use arraze::{ErrorKind, Result, io, prelude::*};
use example_support::Table;

use crate::support::{device, shared_data};

/// A version 1 file with this header and these bytes after it.
fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16 + 1).to_le_bytes()[..], header.as_bytes(), b"\n", data].concat()
}

fn claiming(shape: &str) -> Vec<u8> {
    npy(&format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}"), &[0; 8])
}

fn message<T: Element, D: Dimension>(path: &Path) -> String {
    let error = io::load_npy::<T, D>(path).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Io);
    assert!(error.to_string().contains(&path.display().to_string()), "{error}");
    error.to_string()
}

#[test]
fn numpys_files_are_read_in_every_type_order_and_version() -> Result<()> {
    fn load<T: Element>(path: &Path, widen: fn(T) -> f64) -> Result<ArrayD<f64>> {
        Ok(io::load_npy(path)?.mapv(widen))
    }
    let Some(folder) = shared_data("npy") else { return Ok(()) };
    let expected = fs::read_to_string(folder.join("expected.txt"))?;
    assert!(!expected.is_empty());
    for line in expected.lines() {
        let [name, _, descriptor, _, shape, sum, weighted] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
        let path = &folder.join(name);
        let array = match &descriptor[1..] {
            "b1" => load::<bool>(path, f64::from),
            "i1" => load::<i8>(path, f64::from),
            "i2" => load::<i16>(path, f64::from),
            "i4" => load::<i32>(path, f64::from),
            "i8" => load::<i64>(path, |x| x as f64),
            "u1" => load::<u8>(path, f64::from),
            "u2" => load::<u16>(path, f64::from),
            "u4" => load::<u32>(path, f64::from),
            "u8" => load::<u64>(path, |x| x as f64),
            "f4" => load::<f32>(path, f64::from),
            _ => load::<f64>(path, f64::from),
        }?;
        let shape: Vec<usize> = shape.split(['(', ',', ')']).filter_map(|extent| extent.parse().ok()).collect();
        let sums = [array.sum(), array.iter().zip(1..).map(|(value, i)| value * f64::from(i)).sum()];
        assert_eq!((array.shape(), sums), (&shape[..], [sum, weighted].map(|sum| sum.parse().unwrap())), "{name}");
        // The examples take any type, and flatten all axes but the first.
        assert!(array.is_empty() || Table::load(path).unwrap().values.iter().eq(&array), "{name}");
    }
    assert!(message::<f32, IxDyn>(&folder.join("other-f2.npy")).contains("'<f2'"));
    assert!(message::<f32, IxDyn>(&folder.join("other-c8.npy")).contains("'<c8'"));
    assert!(message::<f32, IxDyn>(&folder.join("other-record.npy")).contains("records"));
    Ok(())
}

#[test]
fn host_and_device_arrays_read_back_as_they_were_saved() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = &folder.path().join("array.npy");
    let large = Array2::from_shape_fn((300, 301), |(i, j)| (i as i64 - 150) << (j % 50));
    let view = large.slice(s![..;-1, ..]).reversed_axes();
    io::save_npy(path, view)?;
    assert_eq!(io::load_npy::<i64, Ix2>(path)?, view);

    io::save_npy(path, device().upload(&array![true, false, true])?)?;
    assert_eq!(io::load_npy::<bool, Ix1>(path)?, array![true, false, true]);
    assert!(message::<u8, Ix1>(path).contains("its elements are bool, but u8 was asked for"));
    assert!(message::<bool, Ix2>(path).contains("its shape is [3], but an array of rank 2"));
    assert_eq!(fs::read_dir(folder.path())?.count(), 1);

    let error = io::save_npy(folder.path().join("absent/array.npy"), 1.0_f32).unwrap_err();
    assert!(error.to_string().contains("absent/array.npy"), "{error}");
    Ok(())
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_and_permissions() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir()?;
    let [file, link] = ["file.npy", "link.npy"].map(|name| folder.path().join(name));
    fs::write(&file, "old")?;
    fs::set_permissions(&file, fs::Permissions::from_mode(0o600))?;
    symlink(&file, &link)?;
    io::save_npy(&link, 2.5_f64)?;
    assert_eq!(io::load_npy::<f64, Ix0>(&file)?, arr0(2.5));
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(&file)?.permissions().mode() & 0o777, 0o600);
    Ok(())
}

#[test]
fn a_damaged_or_lying_file_is_an_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = &folder.path().join("damaged.npy");
    let sound = claiming("(2,)");
    fs::write(path, &sound)?;
    assert_eq!(io::load_npy::<f32, Ix1>(path)?, array![0.0, 0.0]);

    for (bytes, cause) in [
        (b"1,2,3\n4,5,6\n7,8,9\n".to_vec(), "not a .npy file"),
        (claiming("(1,)"), "take 4 bytes, but 8 follow"),
        (claiming("(1000000000000000,)"), "take 4000000000000000 bytes, but 8 follow"),
        (claiming("(4294967296, 4294967296, 2)"), "no array has the shape"),
        (claiming("(-2,)"), "header is damaged"),
        (claiming(&"(".repeat(5000)), "header is damaged"),
        (npy("{'descr': '<f4', 'fortran_order': False, 'shape': (0, 4294967296, 4294967296)}", &[]), "no array has"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "claims to be 4294967295 bytes long"),
    ] {
        fs::write(path, bytes)?;
        let message = message::<f32, IxDyn>(path);
        assert!(message.contains(cause), "{message}");
    }
    for len in 0..sound.len() {
        fs::write(path, &sound[..len])?;
        message::<f32, Ix1>(path);
    }
    Ok(())
}
