//! The forces on a group against those on one device.

#[path = "../../../examples/devices/trial.rs"]
#[allow(dead_code, reason = "nothing is timed")]
mod trial;

use arraze::{Result, prelude::*};

#[test]
fn a_group_sends_each_body_once_and_agrees_with_one_device() -> Result<()> {
    let bodies = trial::Bodies::scattered(40);
    let group = Device::open("host=3,host=1")?.with_least_split_bytes(0)?;
    let (alone, mut together) = (bodies.time_on(&Device::host())?, bodies.time_on(&group)?);
    assert!(together.difference_from(&alone) <= trial::TOLERANCE);
    assert_eq!((alone.exchanged_bytes, together.exchanged_bytes), (0, 40 * 4 * 4));
    together.accelerations[[39, 2]] = f32::NAN;
    assert!(together.difference_from(&alone) > trial::TOLERANCE);
    Ok(())
}
