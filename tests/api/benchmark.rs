//! The benchmark's workloads against their references, and the checks themselves. Nothing is timed.

#[path = "../../examples/bench/harness.rs"]
#[allow(dead_code, reason = "only the benchmark times and reports")]
mod harness;
#[path = "../../examples/bench/suite/mod.rs"]
mod suite;
#[path = "../../examples/bench/workloads.rs"]
pub mod workloads;

use arraze::prelude::*;
use example_support::Result;

use self::{
    harness::{Harness, Mode},
    suite::{PASSES, SUITE, Size},
};
use crate::support::backends;

#[test]
fn every_workload_matches_its_reference() {
    for workload in SUITE.iter().chain(PASSES) {
        for backend in backends() {
            let mut harness = Harness::new(&backend.device, Some(backend.target.clone()), Mode::Check);
            let outcome = (workload.run)(&mut harness, workload.size(Size::Small));
            outcome.unwrap_or_else(|error| panic!("{} under {backend}: {error}", workload.name));
        }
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
