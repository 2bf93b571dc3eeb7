//! The chain of generators against its closed form.

#[path = "../../../examples/pipeline/chain.rs"]
mod chain;

use arraze::{Result, prelude::*};

use crate::support::fresh_device;

#[test]
fn every_intermediate_comes_back_within_the_budget() -> Result<()> {
    let (device, seeds) = (fresh_device(), Array1::from_iter(0..4096));
    device.set_memory_budget(64 << 10)?;
    let mut results = chain::run(&device, &chain::step(&device, 2), &seeds, 64)?;
    // The second and the fourth draw from 0.
    assert_eq!((results.len(), results[0][0], results[1][0]), (64, 0x4750_2932, 0xAAF9_5334));
    assert!(chain::is_right(&seeds, 2, &results) && device.stats().peak_bytes <= 64 << 10);
    results[63][4095] ^= 1;
    assert!(!chain::is_right(&seeds, 2, &results));
    Ok(())
}
