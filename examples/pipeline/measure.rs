//! How well transfers overlap kernels, and how fast they are.

use std::time::Instant;

use arraze::prelude::*;
use example_support::Result;

use crate::{MIB, chain, plain::Plain};

const TRIALS: usize = 3;
const TRANSFER_BYTES: usize = 256 * MIB;

/// The least time of a few runs, in seconds, and what the last gave. Freeing a result is not timed.
fn time<R>(mut run: impl FnMut() -> Result<R>) -> Result<(f64, R)> {
    let (mut least, mut last) = (f64::INFINITY, None);
    for _ in 0..TRIALS {
        drop(last);
        let start = Instant::now();
        last = Some(run()?);
        least = least.min(start.elapsed().as_secs_f64());
    }
    Ok((least, last.ok_or("there was no trial")?))
}

/// Times the chain as it is, and again with kernels about as long as the transfers, where overlap matters most.
pub fn overlap(device: &Device, seeds: &Array1<u32>, steps: usize, rounds: usize) -> Result {
    let (transfers, _) = time(|| {
        let there = device.upload(seeds)?;
        let copies: Vec<_> = (0..steps).map(|_| download(&there)).collect();
        Ok(copies.into_iter().map(|copy| copy.wait()).collect::<arraze::Result<Vec<_>>>()?)
    })?;
    let kernels_alone = |step: &chain::Step, steps: usize| -> Result<f64> {
        let there = device.upload(seeds)?;
        Ok(time(|| Ok((0..steps).try_fold(there.clone(), |states, _| step.call(states))?.wait()?))?.0)
    };
    // The first guess is low, as a short kernel's time is mostly its memory's.
    let balanced = (0..3).try_fold(rounds, |guess, _| -> Result<usize> {
        let one_step = kernels_alone(&chain::step(device, guess), 1)?;
        Ok((guess as f64 * transfers / steps as f64 / one_step).ceil() as usize)
    })?;
    for rounds in [rounds, balanced] {
        let step = chain::step(device, rounds);
        let kernels = kernels_alone(&step, steps)?;
        let (both, results) = time(|| Ok(chain::run(device, &step, seeds, steps)?))?;
        if !chain::is_right(seeds, rounds, &results) {
            return Err(format!("the results of {rounds} rounds differ from the closed form").into());
        }
        let (ratio, [both, transfers, kernels]) =
            (both / transfers.max(kernels), [both, transfers, kernels].map(|s| s * 1e3));
        println!(
            "chain    {rounds} rounds: {both:.0} ms, {ratio:.2}x the longer of transfers ({transfers:.0}) and kernels ({kernels:.0})"
        );
    }
    Ok(())
}

/// Times one large array's way up and down, beside `clEnqueueWriteBuffer` and `clEnqueueReadBuffer`.
pub fn transfers(device: &Device) -> Result {
    let mut plain = Plain::open(device.name(), TRANSFER_BYTES)?;
    device.set_memory_budget(2 * TRANSFER_BYTES as u64)?;
    let elements: Vec<u32> = (0..(TRANSFER_BYTES / size_of::<u32>()) as u32).collect();

    let (plain_up, ()) = time(|| plain.write(&elements))?;
    let (up, there) = time(|| Ok(device.upload(aview1(&elements)).and_then(|there| there.wait().map(|()| there))?))?;
    let (plain_down, mut old) = time(|| {
        let mut new = vec![0; elements.len()];
        plain.read(&mut new).map(|()| new)
    })?;
    let (plain_refill, ()) = time(|| plain.read(&mut old))?;
    let (down, back) = time(|| Ok(there.to_ndarray()?))?;
    if old != elements || back.as_slice() != Some(&elements) {
        return Err("an array changed on its way".into());
    }

    let [up, plain_up, down, plain_down, plain_refill] =
        [up, plain_up, down, plain_down, plain_refill].map(|seconds| TRANSFER_BYTES as f64 / seconds / 1e9);
    println!("upload   {up:.1} GB/s, {:.2}x clEnqueueWriteBuffer ({plain_up:.1})", up / plain_up);
    println!(
        "download {down:.1} GB/s, {:.2}x clEnqueueReadBuffer ({plain_down:.1}), each into a new array",
        down / plain_down
    );
    println!("         clEnqueueReadBuffer into memory that was used before takes {plain_refill:.1} GB/s");
    Ok(())
}
