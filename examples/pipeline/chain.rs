//! The chain itself: data → kernel → data1 → kernel → data2 ..., with every intermediate brought back.

use arraze::{Result, prelude::*};

/// Each element is the state of a linear congruential generator, with these constants.
const MULTIPLIER: u32 = 1_664_525;
const INCREMENT: u32 = 1_013_904_223;

/// One step of the chain.
pub type Step = Jit<fn(Expr1<u32>) -> Expr1<u32>>;

/// The step that advances each generator by `rounds` draws.
pub fn step(device: &Device, rounds: usize) -> Step {
    device.jit(move |states: Expr1<u32>| iterate(rounds, states, |state| state * MULTIPLIER + INCREMENT))
}

/// Every intermediate of `steps` steps. No line counts bytes: `call` sleeps whenever the device's budget is full.
pub fn run(device: &Device, step: &Step, seeds: &Array1<u32>, steps: usize) -> Result<Vec<Array1<u32>>> {
    let (mut states, mut copies) = (device.upload(seeds)?, Vec::new());
    for _ in 0..steps {
        states = step.call(states)?;
        copies.push(download(&states));
    }
    copies.into_iter().map(|copy| copy.wait()).collect()
}

/// Whether `results` are right. Any number of draws is one multiplication and one addition, so this is quick.
pub fn is_right(seeds: &Array1<u32>, rounds: usize, results: &[Array1<u32>]) -> bool {
    let draw = |(a, c): (u32, u32), _| (a.wrapping_mul(MULTIPLIER), c.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT));
    let mut jump = (1, 0);
    results.iter().all(|states| {
        jump = (0..rounds).fold(jump, draw);
        states.iter().copied().eq(seeds.iter().map(|seed| seed.wrapping_mul(jump.0).wrapping_add(jump.1)))
    })
}
