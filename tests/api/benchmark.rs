//! The benchmark's workloads against their references, and the checks themselves. Nothing is timed.

#[path = "../../examples/bench/chart.rs"]
mod chart;
#[path = "../../examples/bench/harness/mod.rs"]
#[allow(dead_code, reason = "only the benchmark times and reports")]
mod harness;
#[path = "../../examples/bench/parallel.rs"]
mod parallel;
#[path = "../../examples/bench/report.rs"]
mod report;
#[path = "../../examples/bench/suite/mod.rs"]
mod suite;
#[path = "../../examples/bench/workloads.rs"]
pub mod workloads;

use std::{fs, path::Path};

use arraze::prelude::*;
use example_support::Result;

use self::{
    harness::{Harness, Mode},
    report::{Report, figure, times},
    suite::{SUITE, Size},
};
use crate::support::backends;

/// Runs each workload on small inputs, and compares the results with its reference.
pub fn check_workloads(device: &Device, target: Option<Target>) {
    workload_names().for_each(|name| check_workload(name, device, target.clone()));
}

/// The name of each workload.
pub fn workload_names() -> impl Iterator<Item = &'static str> {
    suite::all().map(|workload| workload.name)
}

/// As `check_workloads`, for one. Afterwards the device's counters are those of its call.
pub fn check_workload(name: &str, device: &Device, target: Option<Target>) {
    let workload = suite::all().find(|workload| workload.name == name).expect("there is such a workload");
    let outcome = (workload.run)(&mut Harness::new(device, target.clone(), Mode::Check), workload.size(Size::Small));
    outcome.unwrap_or_else(|error| panic!("{name} on {device} for {target:?}: {error}"));
}

#[test]
fn every_workload_matches_its_reference() {
    for backend in backends() {
        check_workloads(&backend.device, Some(backend.target));
    }
}

#[test]
fn every_twin_in_ndarray_matches_its_reference() {
    for workload in suite::all().filter(|workload| workload.is_in_suite()) {
        let outcome = (workload.run)(&mut Harness::for_ndarray(Mode::Check), workload.size(Size::Small));
        outcome.unwrap_or_else(|error| panic!("{}: {error}", workload.name));
    }
}

#[test]
fn every_workload_has_its_twin_for_the_peers() {
    let python = include_str!("../../examples/bench/workloads.py");
    for workload in SUITE {
        assert!(python.contains(&format!("\ndef {}(p: ", workload.name)), "{}", workload.name);
    }
}

#[test]
fn a_wrong_result_fails_its_check() -> Result {
    let host = Device::host();
    let passes = |result: Array1<f32>, expected: Array1<f64>| -> Result<bool> {
        Ok(Harness::new(&host, None, Mode::Check).check(&host.upload(&result)?, expected).is_ok())
    };
    assert!(passes(array![1.0, 2.0], array![1.0, 2.000001])?);
    assert!(!passes(array![1.0, 2.0], array![1.0, 2.0001])?);
    assert!(!passes(array![1.0, f32::NAN], array![1.0, 2.0])?);
    assert!(!passes(array![1.0, 2.0], array![1.0, f64::NAN])?);
    assert!(!passes(array![1.0], array![1.0, 2.0])?);

    let counts = host.upload(&array![1, 2, 3, 4])?;
    let equals = |expected, spare| Harness::new(&host, None, Mode::Check).check_equal(&counts, expected, spare).is_ok();
    assert!(equals(array![1, 2, 3, 4], 0.0) && !equals(array![1, 2, 3, 5], 0.0));
    assert!(equals(array![1, 2, 3, 5], 0.25) && !equals(array![1, 2, 4, 5], 0.25));
    Ok(())
}

#[test]
fn a_saved_report_is_published_between_its_marks() -> Result {
    let folder = tempfile::tempdir()?;
    let page = folder.path().join("page.md");
    fs::write(&page, "before\n<!-- gpu-suite -->\nold\n<!-- end -->\nafter\n<!-- end -->")?;
    let mut report = Report::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/report-v1.json"))?;
    report.table(&["name", "ms", "ratio"], [vec!["dot".into(), figure(0.012345), times(2.0)]]);
    report.publish(&page)?;
    let table = "| name |     ms | ratio |\n| ---- | -----: | ----: |\n| dot  | 0.0123 | 2.00× |";
    let section = format!("![The speed-up of each workload](gpu-suite.svg)\n\nA sample.\n\n{table}");
    let expected = format!("before\n<!-- gpu-suite -->\n\n{section}\n\n<!-- end -->\nafter\n<!-- end -->");
    assert_eq!(fs::read_to_string(&page)?, expected);
    let chart = fs::read_to_string(folder.path().join("gpu-suite.svg"))?;
    assert!([">dot<", ">2.00<", ">0.75<", "a &amp; b"].iter().all(|text| chart.contains(text)), "{chart}");

    let error = Report::new("cpu-suite".into()).publish(&page).unwrap_err().to_string();
    assert!(error.contains("lacks `<!-- cpu-suite -->`"), "{error}");
    report.save(&page)?;
    fs::write(&page, fs::read_to_string(&page)?.replace("\"version\": 1", "\"version\": 2"))?;
    assert!(Report::load(&page).is_err_and(|error| error.to_string().contains("its version is 2")));
    Ok(())
}
