//! Built programs outlive their process, and no state of the cache's folder changes a result.

use std::{
    env, fs,
    path::{Path, PathBuf},
    thread,
};

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{device_name, fresh_device, in_child_process};

fn double_and_add_one(device: &Device) -> Result<u64> {
    let result = device.jit(|x: Expr1<f32>| 2.0 * x + 1.0).call(&array![1.0, 2.0])?.to_ndarray()?;
    assert_eq!(result, array![3.0, 5.0]);
    Ok(device.stats().builds)
}

/// Runs `body` in a new process with its cache in `folder`, and gives the number that it returns.
fn in_process(folder: &Path, variables: &[(&str, &str)], body: impl FnOnce() -> Result<u64>) -> u64 {
    let (folder, device) = (folder.to_str().unwrap(), device_name());
    let variables = [&[("ARRAZE_CACHE_DIR", folder), ("ARRAZE_DEVICE", &device)], variables].concat();
    let child = in_child_process(&variables, || body().map(|count| eprintln!("\ncount {count}")));
    child.expect_success().rsplit_once("count ").unwrap().1.trim().parse().unwrap()
}

/// A folder that a child, which exits without dropping anything, does not make again.
fn folder() -> Option<tempfile::TempDir> {
    env::var_os("ARRAZE_TEST_CHILD").is_none().then(|| tempfile::tempdir().unwrap())
}

fn path(folder: &Option<tempfile::TempDir>) -> &Path {
    folder.as_ref().map_or(Path::new(""), |folder| folder.path())
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_second_process_builds_nothing_unless_the_entry_is_damaged() {
    let folder = folder();
    let builds = || in_process(path(&folder), &[], || double_and_add_one(&fresh_device()));
    assert_eq!([builds(), builds()], [1, 0]);

    let [entry] = &files(path(&folder))[..] else { panic!("one program makes one file") };
    let whole = fs::read(entry).unwrap();
    let name = fresh_device().name().to_owned();
    assert!(whole.windows(name.len()).any(|text| text == name.as_bytes()), "the key does not name the device");
    let mut changed = whole.clone();
    changed[whole.len() - 100] ^= 1;
    for damaged in [&[], &whole[..whole.len() / 2], &changed] {
        fs::write(entry, damaged).unwrap();
        assert_eq!(builds(), 1);
    }
    assert_eq!(builds(), 0);
}

#[test]
fn processes_that_start_together_leave_one_whole_entry() {
    let (folder, test) = (folder(), thread::current().name().unwrap().to_owned());
    let builds = || in_process(path(&folder), &[], || double_and_add_one(&fresh_device()));
    thread::scope(|scope| {
        for _ in 0..if folder.is_some() { 8 } else { 1 } {
            thread::Builder::new().name(test.clone()).spawn_scoped(scope, builds).unwrap();
        }
    });
    assert_eq!((files(path(&folder)).len(), builds()), (1, 0));
}

#[test]
fn other_options_and_other_literals_are_other_entries() {
    let folder = folder();
    let builds = || {
        in_process(path(&folder), &[], || {
            let (device, x) = (fresh_device(), array![3.0_f32, 6.0]);
            for (level, k) in [(Rewriting::Exact, 3.0), (Rewriting::Exact, 12.0), (Rewriting::Fast, 3.0)] {
                let f = device.jit(move |x: Expr1<f32>| x.maximum(k)).with_rewriting(level);
                assert_eq!(f.call(&x)?.to_ndarray()?, x.mapv(|x| x.max(k)));
            }
            Ok(device.stats().builds)
        })
    };
    let first = builds();
    // A device that cannot round correctly has the same options at every level.
    assert!(first >= 2);
    assert_eq!((files(path(&folder)).len() as u64, builds()), (first, 0));
}

#[test]
fn parts_of_a_device_share_their_entries() {
    let folder = folder();
    let builds = || {
        in_process(path(&folder), &[], || {
            let device = fresh_device();
            let parts = device.split(2).unwrap_or_else(|_| vec![device]);
            parts.iter().rev().map(double_and_add_one).sum()
        })
    };
    assert_eq!([builds().min(1), builds()], [1, 0]);
}

#[test]
fn a_cache_that_is_off_or_too_small_stays_empty() {
    let folder = folder();
    let cache = path(&folder).to_str().unwrap();
    for variables in [&[("ARRAZE_CACHE_LIMIT", "100")][..], &[("ARRAZE_CACHE_DIR", "off"), ("XDG_CACHE_HOME", cache)]] {
        assert_eq!(in_process(path(&folder), variables, || double_and_add_one(&fresh_device())), 1);
        // A driver may keep a cache of its own there.
        let is_ours = |file: &PathBuf| file.file_name().unwrap().to_string_lossy().contains("arraze");
        assert!(!files(path(&folder)).iter().any(is_ours) && !Path::new("off").exists());
    }
}

#[test]
fn a_folder_that_cannot_be_made_costs_only_a_build() {
    let under_a_file = Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml/cache");
    assert_eq!(in_process(&under_a_file, &[], || double_and_add_one(&fresh_device())), 1);
}

#[test]
fn a_limit_that_is_no_size_is_an_error() {
    let child = in_child_process(&[("ARRAZE_CACHE_LIMIT", "plenty"), ("ARRAZE_DEVICE", &device_name())], || {
        let error = Device::auto().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Device);
        assert!(error.to_string().contains("ARRAZE_CACHE_LIMIT is `plenty`"), "{error}");
        Ok(())
    });
    child.expect_success();
}
