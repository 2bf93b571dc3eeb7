//! A profile counts every command, with its bytes and its lines.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arraze::{Profile, Result, prelude::*};
use serde_json::Value;

use crate::support::fresh_device;

/// The runs and the bytes of the one entry whose name or lines hold `text`.
#[track_caller]
fn counts(profile: &Profile, text: &str) -> (u64, u64) {
    let holds =
        |entry: &&arraze::ProfileEntry| entry.name == text || entry.lines.iter().any(|line| line.contains(text));
    let [entry] = profile.entries().iter().filter(holds).collect::<Vec<_>>()[..] else {
        panic!("{text} in\n{profile}")
    };
    (entry.runs, entry.bytes)
}

#[test]
fn kernels_and_copies_are_counted_in_the_table_and_the_trace() -> Result<()> {
    let device = fresh_device();
    let (square, line) = (device.jit(|x: Expr1<f32>| x * x), line!()); // "}, \ ✓ </script>
    let (same_program, other_line) = (device.jit(|x: Expr1<f32>| x * x), line!());
    let before = square.call(Array1::from_elem(1000, 2.0))?;
    let (results, profile) = device.profile(|| -> Result<_> {
        let x = device.upload(&Array1::from_elem(1000, -1.0))?;
        // More commands than the driver is left with at once.
        let ones = (0..1500).try_fold(x, |x, _| square.call(x))?;
        download((ones, same_program.call(&before)?)).wait()
    })?;
    assert_eq!(results?, (Array1::from_elem(1000, 1.0), Array1::from_elem(1000, 16.0)));
    assert_eq!(counts(&profile, &format!("profile.rs:{line}")), (1500, 1500 * 8000));
    assert_eq!(counts(&profile, &format!("profile.rs:{other_line}")), (1, 8000));
    assert_eq!([counts(&profile, "(upload)"), counts(&profile, "(download)")], [(1, 4000), (2, 8000)]);
    assert_eq!(profile.entries().len(), 4, "{profile}");
    let costliest = &profile.entries()[0];
    assert_eq!(costliest.bandwidth(), costliest.bytes as f64 / costliest.time.as_secs_f64());
    assert!(profile.to_string().contains(&format!("profile.rs:{line}")), "{profile}");

    let folder = tempfile::tempdir()?;
    profile.save_trace(folder.path().join("trace.json"))?;
    let trace: Value = serde_json::from_slice(&std::fs::read(folder.path().join("trace.json"))?).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let on = |queue: &str| {
        let track = events.iter().find(|event| event["args"]["name"] == queue).unwrap();
        events.iter().filter(|event| event["ph"] == "X" && event["tid"] == track["tid"]).collect::<Vec<_>>()
    };
    assert_eq!(["uploads", "kernels", "downloads"].map(|queue| on(queue).len()), [1, 1501, 2]);
    assert!(on("kernels").is_sorted_by_key(|event| event["ts"].as_f64()));
    let entry = profile.entries().iter().find(|entry| entry.runs == 1500).unwrap();
    assert_eq!(on("kernels")[0]["args"]["source"], entry.lines.join("\n"));
    // A copy of this program that is run elsewhere has no file to quote.
    assert_eq!(entry.lines[0].ends_with(r#""}, \ ✓ </script>"#), std::path::Path::new(file!()).exists());

    let error = profile.save_trace(folder.path().join("absent/trace.json")).unwrap_err();
    assert!(error.to_string().contains("absent/trace.json"), "{error}");
    assert_eq!(square.call(&before)?.to_ndarray()?[0], 16.0);
    Ok(())
}

#[test]
fn a_device_has_one_profile_at_a_time_and_a_panic_ends_it() -> Result<()> {
    let device = fresh_device();
    let (inner, outer) = device.profile(|| (device.profile(|| ()), device.upload(&array![1_u8, 2, 3])).0)?;
    assert!(inner.unwrap_err().to_string().contains("is being profiled already"));
    assert_eq!(counts(&outer, "(upload)"), (1, 3));

    assert!(catch_unwind(AssertUnwindSafe(|| device.profile(|| panic!("in a profile")))).is_err());
    assert_eq!(device.profile(|| ())?.1.entries().len(), 0);
    Ok(())
}

#[test]
fn a_profile_of_a_group_covers_its_members() -> Result<()> {
    let group = Device::group([fresh_device(), fresh_device(), Device::host()])?.with_least_split_bytes(0)?;
    let (square, line) = (group.jit(|x: Expr1<f32>| x * x), line!());
    let group_profile = group.profile(|| square.call(Array1::from_elem(3000, 3.0))?.to_ndarray())?;
    assert_eq!(group_profile.0?, Array1::from_elem(3000, 9.0));
    assert_eq!(counts(&group_profile.1, &format!("profile.rs:{line}")).0, 2);
    Ok(())
}
