//! Split arrays in files, on one machine.

use std::{fs, path::Path};

use arraze::{ErrorKind, Result, io, prelude::*};
use tempfile::tempdir;

use super::{damage, shards_in};
use crate::support::{in_child_process, noise};

fn save<T: Element, D: Dimension>(folder: &Path, array: &Array<T, D>) -> Result<()> {
    io::save_shards(folder, &Device::host().upload(array)?)
}

fn open<T: Element, D: Dimension>(folder: &Path) -> Result<Array<T, D>> {
    io::open_shards(&Device::host(), folder)?.to_ndarray()
}

#[track_caller]
fn assert_refused(folder: &Path, cause: &str) {
    let error = open::<i16, Ix2>(folder).unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains(cause), "{error} lacks `{cause}`");
}

/// A copy of the committed sample, whose shards NumPy wrote: `i16[5, 2]` in shards of 3 and 2 rows.
fn sample() -> tempfile::TempDir {
    let copy = tempdir().unwrap();
    for file in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/shards-1")).unwrap().flatten() {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

#[test]
fn version_1_opens_on_one_device_and_on_a_group() -> Result<()> {
    let (folder, expected) = (sample(), Array2::from_shape_fn((5, 2), |(i, j)| (2 * i + j) as i16 - 3));
    assert_eq!(open::<i16, Ix2>(folder.path())?, expected);
    let group = Device::group(vec![Device::host(); 3])?.with_least_split_bytes(0)?;
    assert_eq!(io::open_shards::<i16, Ix2>(&group, folder.path())?.to_ndarray()?, expected);
    Ok(())
}

#[test]
fn every_shape_comes_back_from_shards_of_the_size_asked_for() {
    let child = in_child_process(&[("ARRAZE_SHARD_BYTES", "40")], || {
        let folder = tempdir()?;
        let cases: [(&[usize], usize); 6] =
            [(&[], 1), (&[0, 3], 0), (&[3, 0], 1), (&[25], 3), (&[1, 7, 5], 4), (&[3, 20], 3)];
        for (shape, shards) in cases {
            save(folder.path(), &noise(shape))?;
            assert_eq!((open::<f32, IxDyn>(folder.path())?, shards_in(folder.path()).len()), (noise(shape), shards));
        }
        Ok(())
    });
    child.expect_success();
}

#[test]
fn a_missing_or_damaged_shard_is_named() -> Result<()> {
    let folder = sample();
    let second = folder.path().join("second.npy");
    let whole = fs::read(&second)?;
    assert_refused(folder.path(), &format!("{}: it is damaged", damage(&second)));
    for wrong in [&whole[..whole.len() - 1], &[&whole[..], b"\0"].concat(), &fs::read(folder.path().join("first.npy"))?]
    {
        fs::write(&second, wrong)?;
        assert_refused(folder.path(), "second.npy: it is damaged");
    }
    fs::remove_file(second)?;
    assert_refused(folder.path(), "second.npy is missing");
    Ok(())
}

#[test]
fn a_manifest_is_only_a_claim() -> Result<()> {
    let folder = sample();
    let path = folder.path().join("manifest-1.txt");
    let text = fs::read_to_string(&path)?;
    for (old, new, cause) in [
        ("shards 1", "shards 2", "version 2, and this release of arraze reads up to 1"),
        ("i16", "u16", "its elements are u16, but i16 was asked for"),
        ("shape 5 2", "shape 6 2", "a last `shard` line is missing"),
        ("shape 5 2", "shape 3 2", "line 6 is not"),
        ("shape 5 2", "shape 5 3", "first.npy: it holds i16[3, 2], but the manifest says i16[3, 3]"),
        ("shape 5 2", "shape 5 18446744073709551615", "line 3 is not"),
        ("axis 0", "axis 2", "line 4 is not"),
        ("first.npy", "../first.npy", "line 5 is not"),
    ] {
        fs::write(&path, text.replace(old, new))?;
        assert_refused(folder.path(), cause);
    }
    fs::remove_file(path)?;
    assert_refused(folder.path(), "no manifest");
    assert_refused(Path::new("hdfs://localhost/data[1]"), "for a pattern");
    Ok(())
}

#[test]
fn a_save_is_all_or_nothing() -> Result<()> {
    let (folder, old) = (tempdir()?, array![1, 2, 3]);
    let folder = folder.path();
    save(folder, &old)?;

    let spoiled = Device::host().jit(|x: Expr1<i32>| x.at(x)).call(&old)?;
    assert_eq!(io::save_shards(folder, &spoiled).unwrap_err().kind(), ErrorKind::Fault);
    // What a save leaves if it is killed just before its last step.
    fs::write(folder.join("shard-0123456789abcdef-0.npy"), "half")?;
    fs::write(folder.join("shard-0123456789abcdef-manifest.part"), "arraze shards 1")?;
    assert_eq!(open::<i32, Ix1>(folder)?, old);

    fs::write(folder.join("shard-notes.txt"), "the user's")?;
    save(folder, &array![true])?;
    assert_eq!(open::<bool, Ix1>(folder)?, array![true]);
    assert_eq!(fs::read_dir(folder)?.count(), 3, "a manifest, its shard and the user's file");
    assert!(folder.join("shard-notes.txt").exists());
    Ok(())
}
