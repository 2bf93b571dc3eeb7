//! Tuning is opt-in, changes no bit, and is done once. The engine's own tests try every variant.

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{assert_identical, device_name, fresh_device, in_child_process, noise};

type Scaled = fn(Expr1<f32>, Expr0<i32>) -> Expr1<f32>;

fn scaled(x: Expr1<f32>, at: Expr0<i32>) -> Expr1<f32> {
    x * x.at(at)
}

#[test]
fn the_first_call_with_a_shape_is_tuned_and_faults_stay_its_own() -> Result<()> {
    let (device, x) = (fresh_device(), noise(1 << 21));
    let launches_of = |f: &Jit<Scaled>, at: i32| -> Result<_> {
        device.reset_stats();
        let result = f.call((x.clone(), at))?.to_ndarray();
        Ok((device.stats().launches, result))
    };
    let (launches, expected) = launches_of(&device.jit(scaled), 5)?;
    device.set_tuning(true);
    let tuned = device.jit(scaled);
    let (trials, fault) = launches_of(&tuned, -1)?;
    assert!(trials > 10, "{trials} launches");
    assert_eq!(fault.unwrap_err().kind(), ErrorKind::Fault);
    let (again, result) = launches_of(&tuned, 5)?;
    assert_eq!(again, launches);
    assert_identical(&result?, &expected?, "tuned");

    device.reset_stats();
    assert_eq!(tuned.call((array![2.0, 3.0], 1))?.to_ndarray()?, array![6.0, 9.0]);
    assert!(device.stats().launches <= launches, "a small kernel has nothing to tune");
    Ok(())
}

#[test]
fn a_second_process_remembers() {
    let is_parent = std::env::var_os("ARRAZE_TEST_CHILD").is_none();
    let (folder, device) = (is_parent.then(|| tempfile::tempdir().unwrap()), device_name());
    let cache = folder.as_ref().map_or("", |folder| folder.path().to_str().unwrap());
    let launches_and_builds = || {
        let variables = [("ARRAZE_TUNE", "1"), ("ARRAZE_CACHE_DIR", cache), ("ARRAZE_DEVICE", &device)];
        let child = in_child_process(&variables, || {
            let (device, x) = (fresh_device(), noise(1 << 21));
            assert_identical(&device.jit(|x: Expr1<f32>| -x).call(&x)?.to_ndarray()?, &-&x, "tuned");
            eprintln!("\n{} {}", device.stats().launches, device.stats().builds);
            Ok(())
        });
        child.expect_success().lines().last().unwrap().to_owned()
    };
    assert!(!launches_and_builds().starts_with("1 "));
    assert_eq!(launches_and_builds(), "1 0");
}
