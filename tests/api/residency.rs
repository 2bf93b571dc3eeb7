//! Arrays know where they are, and move between devices.

use std::thread;

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{fresh_device, in_child_process};

const LEN: usize = 1 << 16;
const ARRAY: u64 = 4 * LEN as u64;

fn add(x: Expr1<i32>, k: Expr0<i32>) -> Expr1<i32> {
    x + k
}

fn ramp(start: i32) -> Array1<i32> {
    (start..).take(LEN).collect()
}

/// The two halves of the CPU. If it has one core, this says that the test is skipped.
fn halves() -> Result<Option<[Device; 2]>> {
    match Device::open("cpu") {
        Ok(cpu) if cpu.compute_units() >= 2 => Ok(cpu.split(2)?.try_into().ok()),
        _ => {
            crate::support::say_skipped("there is no CPU driver with two cores");
            Ok(None)
        }
    }
}

/// Bounces an array between two devices, with no wait, while its buffers are recycled.
fn bounce(devices: &[Device; 2]) -> Result<()> {
    let steps = devices.each_ref().map(|device| device.jit(add));
    devices.iter().for_each(Device::reset_stats);
    let mut x = devices[1].upload(ramp(0))?;
    for k in 0..100 {
        x = steps[k as usize % 2].call((x, k))?;
    }
    assert!(x.to_ndarray()? == ramp(4950));
    let counts = devices.each_ref().map(|device| (device.stats().launches, device.stats().uploaded_bytes));
    assert_eq!(counts, [(50, 50 * ARRAY), (50, 51 * ARRAY)]);
    Ok(())
}

#[test]
fn devices_of_one_context_pass_arrays_without_the_host() -> Result<()> {
    for pair in halves()?.into_iter().chain([[fresh_device(), fresh_device()]]) {
        bounce(&pair)?;
        assert_eq!(pair[0].stats().downloaded_bytes, 0);
    }
    Ok(())
}

#[test]
fn devices_of_separate_contexts_pass_them_too() {
    let child = in_child_process(&[("ARRAZE_SEPARATE_CONTEXTS", "1")], || {
        let Some([left, right]) = halves()? else { return Ok(()) };
        bounce(&[left.clone(), right])?;
        bounce(&[left, Device::auto()?])
    });
    child.expect_success();
}

#[test]
fn a_cpu_splits_into_equal_parts_or_says_why_not() -> Result<()> {
    let Some(halves) = halves()? else { return Ok(()) };
    let cpu = Device::open("cpu")?;
    let cores = cpu.compute_units();
    assert_eq!(halves.map(|half| (half.kind(), half.compute_units())), [(DeviceKind::Cpu, cores / 2); 2]);
    for (device, parts, reason) in [(&cpu, 0, "1 to"), (&cpu, cores + 1, "1 to"), (&Device::host(), 1, "only a CPU")] {
        let error = device.split(parts).unwrap_err();
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains(reason), "{error}");
    }
    Ok(())
}

#[test]
fn a_copy_is_kept_until_its_array_is_dropped() -> Result<()> {
    for (home, away) in
        [(fresh_device(), fresh_device()), (Device::host(), fresh_device()), (fresh_device(), Device::host())]
    {
        let x = home.upload(ramp(0))?;
        assert!(x.is_on(&home) && !x.is_on(&away));
        x.prefetch(&away)?;
        assert!(x.is_on(&home) && x.is_on(&away) && x.device() == &home);
        assert!(away.upload(&x)?.to_ndarray()? == ramp(0));
        assert_eq!((away.stats().uploaded_bytes, away.stats().live_bytes), (ARRAY, ARRAY));
        drop(x);
        away.set_memory_budget(0)?;
        assert_eq!((away.stats().live_bytes, away.stats().spilled_bytes), (0, 0));
    }
    Ok(())
}

#[test]
fn a_copy_gives_up_its_room_unless_it_is_all_that_is_left() -> Result<()> {
    let (home, away) = (fresh_device(), fresh_device());
    let (x, y) = (home.upload(ramp(1))?, home.upload(ramp(2))?);
    x.prefetch(&away)?;
    let orphan = away.upload(y)?;
    away.set_memory_budget(0)?;
    assert!(!x.is_on(&away) && orphan.to_ndarray()? == ramp(2));
    assert_eq!(away.stats().spilled_bytes, ARRAY, "only the orphan was saved");

    away.set_memory_budget(ARRAY)?;
    home.set_memory_budget(0)?;
    assert!(away.upload(&x)?.to_ndarray()? == ramp(1));
    assert!(x.is_on(&away) && !x.is_on(&home), "it came straight from the host");
    Ok(())
}

#[test]
fn an_array_of_unknown_length_or_with_a_fault_moves_as_it_is_read() -> Result<()> {
    let (home, away) = (fresh_device(), fresh_device());
    let small = home.jit(|x: Expr1<i32>| check(x.filter(x.lt(3)), x.ge(0), "negative"));
    let few = small.call(array![5, 1, 2, 7])?;
    few.prefetch(&away)?;
    assert!(few.is_on(&away));
    assert_eq!((away.upload(&few)?.to_ndarray()?, away.stats().uploaded_bytes), (array![1, 2], 8));
    assert_eq!(small.call(array![5, -1, 2, 7])?.prefetch(&away).unwrap_err().kind(), ErrorKind::Fault);
    Ok(())
}

#[test]
fn threads_that_cross_between_two_full_devices_do_not_deadlock() -> Result<()> {
    let devices = [fresh_device(), fresh_device()];
    devices.iter().try_for_each(|device| device.set_memory_budget(2 * ARRAY))?;
    let steps = devices.each_ref().map(|device| device.jit(add));
    let cross = |thread: usize| -> Result<()> {
        let start = steps[thread % 2].call((ramp(thread as i32), 0))?;
        let end = (1..=40).try_fold(start, |x, hop| steps[(thread + hop) % 2].call((x, 1)))?;
        assert!(end.to_ndarray()? == ramp(thread as i32 + 40));
        Ok(())
    };
    thread::scope(|scope| (0..4).for_each(|thread| drop(scope.spawn(move || cross(thread).unwrap()))));
    assert!(devices.iter().all(|device| device.stats().peak_bytes <= 2 * ARRAY));
    Ok(())
}
