//! Memory levels off. Each test has a process to itself, so that its memory can be measured.
//!
//! Only the second half of a run is judged: a GPU's driver takes tens of megabytes, once, in steps that come late.

use arraze::{Result, prelude::*};

use crate::support::{device_name, fresh_device, in_child_process};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const SAMPLES: usize = 20;

/// The bytes that the C library has handed out, to Rust and to the driver. No system's accounting blurs this.
fn heap_bytes() -> u64 {
    /// `struct mallinfo2`, of which these two fields are in use: mapped blocks, and the others.
    #[repr(C)]
    struct Usage([usize; 10]);
    const IN_USE: [usize; 2] = [4, 7];
    unsafe extern "C" {
        safe fn mallinfo2() -> Usage;
    }
    let Usage(fields) = mallinfo2();
    IN_USE.iter().map(|&field| fields[field] as u64).sum()
}

/// The pages that the process holds, which tells of fragments and of the driver's own mappings too.
fn resident_bytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    KIB * field.unwrap_or_else(|| -> u64 { panic!("no resident size in {status}") })
}

/// Runs so many rounds, and asserts that no measure of memory passes its early peak by more than `allowance`.
fn levels_off(
    device: &Device,
    rounds: usize,
    allowance: u64,
    mut round: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    // A system may count pages 2 MiB at a time, for each thread's arena.
    let measures = [("the heap", allowance), ("the resident pages", allowance + 8 * MIB), ("the device", allowance)];
    let mut samples = Vec::with_capacity(SAMPLES);
    for number in 0..rounds {
        round(number)?;
        if (number + 1) % (rounds / SAMPLES) == 0 {
            samples.push([heap_bytes(), resident_bytes(), device.stats().live_bytes]);
        }
    }
    let kibibytes = |measure: usize| samples.iter().map(|sample| sample[measure] / KIB).collect::<Vec<_>>();
    (0..).zip(measures).for_each(|(measure, (name, _))| eprintln!("{name}, in KiB: {:?}", kibibytes(measure)));
    for (measure, (name, allowance)) in (0..).zip(measures) {
        let series = kibibytes(measure);
        let (early, all) = (series[..SAMPLES / 2].iter().max().unwrap(), series.iter().max().unwrap());
        assert!(all - early <= allowance / KIB, "{name} grew from {early} to {all} KiB");
    }
    Ok(())
}

fn in_own_process(body: impl FnOnce(&Device) -> Result<()>) {
    print!("{}", in_child_process(&[("ARRAZE_DEVICE", &device_name())], || body(&fresh_device())).expect_success());
}

/// The work in flight is at most 128 calls.
fn chain_of_calls(device: &Device, calls: usize) -> Result<()> {
    let step = device.jit(|x: Expr1<f32>| x + 1.0);
    let mut x = device.upload(Array1::zeros(1000))?;
    levels_off(device, calls, MIB, |_| step.call(&x).map(|next| x = next))?;
    assert_eq!(x.to_ndarray()?, Array1::from_elem(1000, calls as f32));
    assert!(device.stats().peak_bytes <= 2 * 4096);
    Ok(())
}

#[test]
fn calls_that_are_never_waited_for() {
    in_own_process(|device| chain_of_calls(device, 200_000));
}

#[test]
#[ignore = "slow: `./dev soak` runs it"]
fn a_million_calls() {
    in_own_process(|device| chain_of_calls(device, 1_000_000));
}

/// Each shape has a fault of its own, which quotes it. The total is never read, and so may hold any of them.
#[test]
#[ignore = "slow: `./dev soak` runs it"]
fn ten_thousand_shapes() {
    in_own_process(|device| {
        let add_last = device.jit(|total: Expr0<i32>, x: Expr1<i32>, at: Expr0<i32>| total + x.at(at));
        let (all, mut total, mut expected) = (Array1::from_iter(0..20_000), device.upload(0)?, 0);
        levels_off(device, 10_000, MIB, |round| {
            let last = 1000 + round as i32 * 7919 % 10_000;
            expected += last;
            add_last.call((&total, device.upload(all.slice(s![..=last]))?, last)).map(|next| total = next)
        })?;
        assert_eq!(total.to_scalar()?, expected);
        Ok(())
    });
}

#[test]
fn owned_arguments_and_abandoned_results() {
    in_own_process(|device| {
        let (step, ones) = (device.jit(|x: Expr1<f32>| x + 1.0), Array1::ones(1 << 20));
        // The calls in flight keep up to 256 MiB.
        levels_off(device, 400, 300 * MIB, |_| step.call(ones.clone()).map(drop))
    });
}

#[test]
fn downloads_that_are_finished_or_abandoned() {
    in_own_process(|device| {
        let x = Array1::<u8>::ones(1000);
        levels_off(device, 10_000, 256 * KIB, |_| {
            let there = device.upload(&x)?;
            drop(download(&there));
            download(there).wait().map(drop)
        })
    });
}

#[test]
fn functions_that_are_made_and_dropped() {
    in_own_process(|device| {
        let table = Array1::<f32>::ones(10_000).into_shared();
        levels_off(device, 1000, MIB, |_| {
            let table = table.clone();
            device.jit(move |k: Expr0<f32>| k * constant(&table)).call(2.0)?.wait()
        })
    });
}

#[test]
fn devices_that_are_opened_and_dropped() {
    in_own_process(|device| {
        let x = Array1::<u8>::ones(100_000);
        levels_off(device, 1000, MIB, |_| download(fresh_device().upload(x.clone())?).wait().map(drop))
    });
}
