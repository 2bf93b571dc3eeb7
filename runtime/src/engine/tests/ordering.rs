//! Commands wait for what they need and for nothing else. Each test stalls one queue, and sees what still happens.

use std::{
    thread,
    time::{Duration, Instant},
};

use super::{ARRAY, adder, open, ramp};
use crate::{
    Download, Result,
    opencl::{Adapter, Queue},
    prelude::*,
};

/// Long enough for a command that should be waiting to run, were it not. A shorter time could only hide a fault.
const WHILE: Duration = Duration::from_millis(50);

/// The array, if its download ends by itself. A stalled one would hang `wait`.
fn soon<H>(copy: Download<H>) -> Result<H> {
    let start = Instant::now();
    while !copy.is_ready() {
        assert!(start.elapsed().as_secs() < 120, "it waits for a command that it does not need");
        thread::sleep(Duration::from_millis(1));
    }
    copy.wait()
}

#[test]
fn transfers_wait_for_no_later_kernel() -> Result<()> {
    let device = open(Adapter::private(true));
    let (add, work) = (adder(&device), &device.engine().unwrap().work);
    let first_stall = work.stall();
    let early = add.call((ramp(0), 1))?;
    let second_stall = work.stall();
    let late_copy = download(add.call((&early, 1))?);
    let early_copy = download(&early);
    assert!(soon(download(device.upload(ramp(7))?))? == ramp(7), "an upload passes both kernels");
    assert!(!early_copy.is_ready());
    drop(first_stall);
    assert!(soon(early_copy)? == ramp(1) && early.to_ndarray()? == ramp(1));
    assert!(!late_copy.is_ready());
    drop(second_stall);
    assert!(late_copy.wait()? == ramp(2));
    Ok(())
}

/// The queue that goes on first has had more commands, so its array is the later by position alone.
#[test]
fn downloads_of_uploads_and_of_results_pass_each_other() -> Result<()> {
    let device = open(Adapter::private(true));
    let (add, engine, here) = (adder(&device), device.engine().unwrap(), device.upload(ramp(0))?);
    let ahead = |queue: &Queue| (0..100).try_for_each(|_| queue.mark().map(drop));
    for is_upload_first in [false, true] {
        let (sooner, later) =
            if is_upload_first { (&engine.uploads, &engine.work) } else { (&engine.work, &engine.uploads) };
        (0..2).try_for_each(|_| ahead(sooner))?;
        let (brief_stall, long_stall) = (sooner.stall(), later.stall());
        let (mut early, mut late) = (add.call((&here, 1))?, device.upload(ramp(1))?);
        if is_upload_first {
            (early, late) = (late, early);
        }
        let (late_copy, early_copy) = (download(&late), download(&early));
        drop(brief_stall);
        assert!(soon(early_copy)? == ramp(1) && !late_copy.is_ready());
        drop(long_stall);
        assert!(late_copy.wait()? == ramp(1));
        ahead(later)?;
    }
    Ok(())
}

#[test]
fn no_kernel_waits_for_a_download_but_a_caller_sleeps_at_the_budget() -> Result<()> {
    let device = open(Adapter::private(true));
    device.set_memory_budget(3 * ARRAY)?;
    let add = adder(&device);
    let x = device.upload(ramp(0))?;
    let stall = device.engine().unwrap().downloads.stall();
    let copies = [download(add.call((&x, 1))?), download(add.call((&x, 2))?)];
    device.engine().unwrap().work.finish()?;
    thread::scope(|scope| {
        let sleeper = scope.spawn(|| add.call((&x, 3)));
        thread::sleep(WHILE);
        assert!(!sleeper.is_finished() && !copies.iter().any(Download::is_ready));
        drop(stall);
        assert!(sleeper.join().unwrap().unwrap().to_ndarray().unwrap() == ramp(3));
    });
    assert!(copies.map(|copy| copy.wait().unwrap()) == [ramp(1), ramp(2)]);
    assert_eq!((device.stats().peak_bytes, device.stats().spilled_bytes), (3 * ARRAY, 0));
    Ok(())
}

#[test]
fn a_kernel_waits_for_the_uploads_to_its_own_memory_alone() -> Result<()> {
    let device = open(Adapter::private(true));
    let (add, here) = (adder(&device), device.upload(ramp(0))?);
    let stall = device.engine().unwrap().uploads.stall();
    let (coming, abandoned) = (device.upload(ramp(100))?, device.upload(ramp(-1))?);
    let independent = add.call((&here, 1))?;
    assert!(soon(download(&independent))? == ramp(1));
    drop(abandoned);
    let (overwriter, reader) = (add.call((&here, 2))?, add.call((&coming, 3))?);
    assert_eq!(device.stats().peak_bytes, 5 * ARRAY, "the abandoned block was reused");
    thread::sleep(WHILE);
    drop(stall);
    device.wait()?;
    assert!(overwriter.to_ndarray()? == ramp(2) && reader.to_ndarray()? == ramp(103));
    Ok(())
}

#[test]
fn an_upload_waits_for_the_last_reader_of_its_memory() -> Result<()> {
    let device = open(Adapter::private(true));
    device.set_memory_budget(2 * ARRAY)?;
    let (add, x) = (adder(&device), device.upload(ramp(0))?);
    let stall = device.engine().unwrap().work.stall();
    let (y, next) = (add.call((x, 1))?, device.upload(ramp(500))?);
    thread::sleep(WHILE);
    drop(stall);
    assert!(y.to_ndarray()? == ramp(1) && next.to_ndarray()? == ramp(500));
    Ok(())
}

#[test]
fn a_move_within_a_context_waits_on_the_device_and_keeps_its_source() -> Result<()> {
    let adapter = &*Adapter::private(true);
    let (home, away) = (open(adapter), open(adapter));
    let (add, x) = (adder(&home), home.upload(ramp(0))?);
    let (kernel_stall, copy_stall) = (home.engine().unwrap().work.stall(), away.engine().unwrap().uploads.stall());
    let moved = away.upload(add.call((&x, 1))?)?;
    let other = add.call((&x, 2))?;
    drop(kernel_stall);
    assert!(other.to_ndarray()? == ramp(2));
    drop(copy_stall);
    assert!(moved.to_ndarray()? == ramp(1));

    let kernel_stall = home.engine().unwrap().work.stall();
    let moved = away.upload(add.call((&x, 3))?)?;
    thread::sleep(WHILE);
    drop(kernel_stall);
    assert!(moved.to_ndarray()? == ramp(3));
    Ok(())
}

#[test]
fn a_device_is_not_idle_while_another_copies_from_it() -> Result<()> {
    let adapter = &*Adapter::private(true);
    let (home, away) = (open(adapter), open(adapter));
    let stall = away.engine().unwrap().uploads.stall();
    let moved = away.upload(home.upload(ramp(0))?)?;
    thread::scope(|scope| {
        let waiter = scope.spawn(|| home.wait());
        thread::sleep(WHILE);
        assert!(!waiter.is_finished());
        drop(stall);
        waiter.join().unwrap()
    })?;
    assert!(home.engine().unwrap().pool.tenants().is_empty());
    assert!(moved.to_ndarray()? == ramp(0));
    Ok(())
}
