//! A device keeps within its budget by sleeping and spilling, and refuses what can never fit.

use std::{collections::VecDeque, thread};

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{device_name, fresh_device, in_child_process};

const KIB: u64 = 1 << 10;
/// The length of an array of `i32` that takes 256 KiB.
const LEN: usize = 1 << 16;
const ARRAY: u64 = 4 * LEN as u64;

fn with_budget(bytes: u64) -> Result<Device> {
    let device = fresh_device();
    device.set_memory_budget(bytes).map(|()| device)
}

fn add(x: Expr1<i32>, k: Expr0<i32>) -> Expr1<i32> {
    x + k
}

fn ramp(start: i32) -> Array1<i32> {
    (start..).take(LEN).collect()
}

type Step = Jit<fn(Expr1<i32>, Expr0<i32>) -> Expr1<i32>>;

/// Enqueues 64 steps, and then checks every intermediate.
fn chain(device: &Device, step: &Step, start: i32) -> Result<()> {
    let (mut data, mut copies) = (device.upload(ramp(start))?, Vec::new());
    for k in 1..=64 {
        data = step.call((data, k))?;
        copies.push(download(&data));
    }
    for (k, copy) in (1..=64).zip(copies) {
        assert!(copy.wait()? == ramp(start + k * (k + 1) / 2), "step {k} from {start}");
    }
    Ok(())
}

#[test]
fn a_chain_of_sixteen_budgets_sleeps_and_spills_nothing() -> Result<()> {
    let device = with_budget(4 * ARRAY)?;
    chain(&device, &device.jit(add), 0)?;
    let stats = device.stats();
    assert!(stats.peak_bytes <= 4 * ARRAY, "{stats:?}");
    assert_eq!((stats.uploaded_bytes, stats.downloaded_bytes, stats.spilled_bytes), (ARRAY, 64 * ARRAY, 0));
    Ok(())
}

#[test]
fn eight_threads_share_a_budget_that_holds_one_step() -> Result<()> {
    let device = with_budget(2 * ARRAY)?;
    let step = device.jit(add);
    thread::scope(|scope| {
        for thread in 0..8 {
            let (device, step) = (&device, &step);
            scope.spawn(move || chain(device, step, 1_000_000 * thread).unwrap());
        }
    });
    assert!(device.stats().peak_bytes <= 2 * ARRAY, "{:?}", device.stats());
    Ok(())
}

#[test]
fn sixteen_threads_with_changing_shapes_share_a_device() -> Result<()> {
    let device = with_budget(400 * KIB)?;
    let step = device.jit(add);
    let work = |thread: i32| -> Result<()> {
        let mut kept = VecDeque::new();
        for round in 0..24 {
            let x: Array1<i32> = (thread..).take(20_000 + 1031 * ((thread + round) % 12) as usize).collect();
            let y = if round % 2 == 0 { step.call((&x, round))? } else { step.call((device.upload(&x)?, round))? };
            kept.push_back((y, x + round));
            if kept.len() > 2 {
                let (y, expected) = kept.pop_front().unwrap();
                assert!(step.call((y, 0))?.to_ndarray()? == expected, "round {round} of thread {thread}");
            }
        }
        Ok(())
    };
    thread::scope(|scope| (0..16).for_each(|thread| drop(scope.spawn(move || work(thread).unwrap()))));
    let stats = device.stats();
    assert!(stats.peak_bytes <= 400 * KIB && stats.spilled_bytes > 0, "{stats:?}");
    Ok(())
}

#[test]
fn the_array_unused_for_longest_spills_and_comes_back() -> Result<()> {
    let device = with_budget(3 * ARRAY)?;
    let step = device.jit(add);
    let (a, b) = (device.upload(ramp(1))?, device.upload(ramp(2))?);
    let c = step.call((&a, 10))?;
    let d = step.call((&c, 10))?;
    let places = || [&a, &b, &c, &d].map(|array| array.is_on(&device));
    assert_eq!((places(), device.stats().spilled_bytes), ([true, false, true, true], ARRAY));

    assert!(b.to_ndarray()? == ramp(2) && download(&b).wait()? == ramp(2));
    assert!(!b.is_on(&device), "a read needs no room");
    b.prefetch(&device)?;
    assert_eq!((places(), device.stats().uploaded_bytes), ([false, true, true, true], 3 * ARRAY));
    assert!(step.call((&a, 100))?.to_ndarray()? == ramp(101) && download(&a).wait()? == ramp(1));
    assert_eq!(device.stats().peak_bytes, 3 * ARRAY);
    Ok(())
}

#[test]
fn a_lower_budget_takes_effect_at_once() -> Result<()> {
    let device = fresh_device();
    let most = device.memory_budget();
    let arrays = (0..4).map(|start| device.upload(ramp(start))).collect::<Result<Vec<_>>>()?;
    for (budget, spilled) in [(3 * ARRAY, ARRAY), (ARRAY + 1, 3 * ARRAY), (0, 4 * ARRAY)] {
        device.set_memory_budget(budget)?;
        let stats = device.stats();
        assert_eq!((device.memory_budget(), stats.spilled_bytes), (budget, spilled));
        assert_eq!(stats.live_bytes, 4 * ARRAY - spilled);
    }
    for (start, array) in (0..).zip(arrays) {
        assert!(array.to_ndarray()? == ramp(start));
    }
    device.set_memory_budget(u64::MAX)?;
    assert!((most..2 * most).contains(&device.memory_budget()), "it stops at the device's memory");
    Ok(())
}

#[test]
fn the_intermediates_constants_and_faults_of_one_call_spill_too() -> Result<()> {
    let table = ramp(7).into_shared();
    let f = move |x: Expr1<i32>, at: Expr0<i32>| {
        let a = x.cumsum(Axis(0));
        let b = (a ^ constant(&table)).cumsum(Axis(0));
        let c = (b >> 3).cumsum(Axis(0));
        (a, b, c + check(at, at.lt(5), "too far"))
    };
    let expected = download(Device::host().jit(f.clone()).call((ramp(0), 1))?).wait()?;
    let device = with_budget(3 * ARRAY + 64 * KIB)?;
    let (f, x) = (device.jit(f), device.upload(ramp(0))?);
    let (spoiled, sound) = (f.call((&x, 9))?, f.call((&x, 1))?);
    device.set_memory_budget(0)?;
    assert!(download(sound).wait()? == expected);
    assert!(spoiled.2.wait().unwrap_err().to_string().contains("too far"));
    assert!(device.stats().peak_bytes <= 3 * ARRAY + 64 * KIB, "{:?}", device.stats());
    Ok(())
}

#[test]
fn what_can_never_fit_is_refused_before_anything_spills() -> Result<()> {
    let device = with_budget(ARRAY)?;
    let small = device.upload(array![1, 2, 3])?;
    let large = device.upload(Array1::<i32>::ones(2 * LEN))?;
    assert!(!large.is_on(&device) && large.to_ndarray()?.sum() == 2 * LEN as i32, "it stays on the host");

    let error = large.prefetch(&device).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    for part in [&(2 * ARRAY).to_string(), &ARRAY.to_string(), "tests/api/budget.rs:", "ARRAZE_MEMORY_LIMIT"] {
        assert!(error.to_string().contains(part), "no `{part}` in {error}");
    }
    let error = device.jit(|x: Expr1<i32>| x.sort(Axis(0))).call(&large).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    for part in [&(2 * ARRAY).to_string(), &ARRAY.to_string(), "tests/api/budget.rs:"] {
        assert!(error.to_string().contains(part), "no `{part}` in {error}");
    }
    assert!(small.is_on(&device));
    assert_eq!((device.stats().spilled_bytes, device.stats().launches), (0, 0));
    Ok(())
}

#[test]
fn the_environment_sets_the_budget() {
    let variables = [("ARRAZE_DEVICE", &*device_name()), ("ARRAZE_MEMORY_LIMIT", "1.5MiB")];
    let child = in_child_process(&variables, || {
        assert_eq!((fresh_device().memory_budget(), Device::host().memory_budget()), (1536 * KIB, u64::MAX));
        Ok(())
    });
    child.expect_success();
}

#[test]
fn a_limit_that_is_no_size_is_an_error() {
    let child = in_child_process(&[("ARRAZE_MEMORY_LIMIT", "plenty")], || {
        let message = Device::auto().unwrap_err().to_string();
        assert!(message.contains("ARRAZE_MEMORY_LIMIT is `plenty`") && message.contains("512MiB"), "{message}");
        Ok(())
    });
    child.expect_success();
}
