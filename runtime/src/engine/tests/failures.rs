//! Whatever the driver refuses, a call recovers or returns an error, nothing leaks, and earlier arrays are intact.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use super::{ARRAY, adder, open, ramp};
use crate::{
    ErrorKind, Result, lock,
    opencl::{Adapter, Operation},
    prelude::*,
};

const NO_MEMORY: i32 = -4;
const BROKEN: i32 = -5;

/// Has the driver answer one request for `refused` with `status`, after so many others. The flag tells that it has.
fn refuse_once(adapter: &Adapter, refused: Operation, after: usize, status: i32) -> Arc<AtomicBool> {
    let (has_refused, mut seen) = (Arc::new(AtomicBool::new(false)), 0);
    let witness = has_refused.clone();
    adapter.refuse(move |operation| {
        seen += usize::from(operation == refused);
        (operation == refused && seen == after + 1).then(|| witness.store(true, SeqCst)).map(|()| status)
    });
    has_refused
}

/// Refuses each request of `program` in turn. Gives the operations whose refusal it survived, and those that ended it.
///
/// The program is given an array that has spilled, and must leave no other on the device. Each operation is counted
/// apart, since threads interleave them differently in every run.
fn refuse_each(
    device: &Device,
    status: i32,
    program: impl Fn(&DeviceArray<i32, Ix1>) -> Result<()>,
) -> Result<[HashSet<Operation>; 2]> {
    use Operation::*;
    let (adapter, budget) = (device.engine().unwrap().adapter(), device.memory_budget());
    let (earlier, mut outcomes) = (device.upload(ramp(1000))?, [HashSet::new(), HashSet::new()]);
    for refused in [Allocate, Launch, Upload, Download, Copy, Fill, Migrate, Mark, Build] {
        for after in 0.. {
            device.set_memory_budget(0)?;
            device.set_memory_budget(budget)?;
            device.reset_stats();
            let has_refused = refuse_once(adapter, refused, after, status);
            let outcome = program(&earlier);
            device.wait()?;
            adapter.refuse(|_| None);
            if !has_refused.load(SeqCst) {
                outcome?;
                break;
            }
            if let Err(error) = &outcome {
                assert!(error.to_string().contains(&format!("({status})")), "{refused:?} after {after}: {error}");
            }
            outcomes[usize::from(outcome.is_err())].insert(refused);
            assert!(earlier.to_ndarray()? == ramp(1000), "{refused:?} after {after}");
            let leases = device.engine().unwrap().pool.tenants().len();
            assert_eq!(leases, usize::from(earlier.is_on(device)), "{refused:?} after {after}");
            assert!(device.stats().peak_bytes <= budget);
        }
    }
    Ok(outcomes)
}

#[test]
fn any_request_of_a_busy_program_may_fail() -> Result<()> {
    use Operation::*;
    let adapter = &*Adapter::private(true);
    let (device, sibling) = (open(adapter), open(adapter));
    device.set_memory_budget(3 * ARRAY + 4096)?;
    let add = adder(&device);
    // Its second argument is read in place, on a CPU.
    let checked = device.jit(|x: Expr1<i32>, y: Expr1<i32>| check(x - y, y.ge(0), "negative"));
    let program = |earlier: &DeviceArray<i32, Ix1>| {
        let (lent, given, small) = (add.call((&ramp(0), 1))?, add.call((ramp(0), 2))?, add.call((array![1, 2], 3))?);
        let copy = download(add.call((earlier, 4))?);
        let difference = checked.call((checked.call((&given, &ramp(0)))?, &ramp(0)))?;
        let moved = sibling.upload(&difference)?;
        assert!(copy.wait()? == ramp(1004) && moved.to_ndarray()? == 2 - ramp(0));
        assert!(lent.to_ndarray()? == ramp(1) && small.to_ndarray()? == array![4, 5]);
        assert!(device.stats().spilled_bytes > 0);
        Ok(())
    };
    program(&device.upload(ramp(1000))?)?;

    let [survived, ended] = refuse_each(&device, BROKEN, program)?;
    assert!(ended.is_superset(&[Allocate, Launch, Upload, Download, Copy, Fill].into()), "{ended:?}");
    assert!(survived.is_empty(), "a failure was hidden: {survived:?}");
    let [survived, ended] = refuse_each(&device, NO_MEMORY, program)?;
    assert!(survived.is_superset(&[Allocate, Launch, Upload, Copy, Fill].into()), "{survived:?}");
    assert!(ended.is_subset(&[Allocate, Download, Mark].into()), "more room cures all but these: {ended:?}");
    Ok(())
}

#[test]
fn any_request_of_a_stream_may_fail() -> Result<()> {
    use Operation::*;
    let device = open(Adapter::private(true));
    device.set_memory_budget(3 * ARRAY / 2)?;
    let subtract = device.jit(|x: Expr1<i32>, y: Expr1<i32>| x - y).with_target(Target::gpu());
    let program = |earlier: &DeviceArray<i32, Ix1>| {
        assert!(subtract.call((earlier, &ramp(0)))?.to_ndarray()?.iter().all(|&difference| difference == 1000));
        assert!(device.stats().launches > 1);
        Ok(())
    };
    program(&device.upload(ramp(1000))?)?;
    let [survived, ended] = refuse_each(&device, BROKEN, program)?;
    assert!(survived.is_empty() && ended.is_superset(&[Allocate, Launch, Upload, Download].into()), "{ended:?}");
    Ok(())
}

#[test]
fn any_chunk_of_a_staged_transfer_may_fail() -> Result<()> {
    let device = open(Adapter::private(true));
    let x = Array1::from(ramp(0).to_vec().repeat(37)).slice_move(s![5..]);
    let round_trip = |_: &_| {
        assert!(download(device.upload(&x)?).wait()?.as_slice() == x.as_slice());
        Ok(())
    };
    let [survived, ended] = refuse_each(&device, BROKEN, round_trip)?;
    assert_eq!(survived, [Operation::Allocate].into(), "with no pinned memory, the driver's own copy serves");
    assert_eq!(ended, [Operation::Allocate, Operation::Upload, Operation::Download].into());
    Ok(())
}

#[test]
fn staged_transfers_go_round_the_ring_in_chunks() -> Result<()> {
    let device = open(Adapter::private(true));
    let requests = Arc::new(Mutex::new(Vec::new()));
    let log = requests.clone();
    device.engine().unwrap().adapter().refuse(move |operation| {
        lock(&log).push(operation);
        None
    });
    // A period that no chunk's size is a multiple of.
    let all = (0..=250).collect::<Vec<u8>>().repeat(400_000);
    for (bytes, chunks) in [((4 << 20) - 1, 1), (4 << 20, 8), ((16 << 20) + 1, 17), (100_000_001, 24)] {
        let x = aview1(&all[1..=bytes]);
        assert!(device.upload(x)?.to_ndarray()?.as_slice() == x.as_slice(), "{bytes} bytes");
        let requests = std::mem::take(&mut *lock(&requests));
        let count = |wanted| requests.iter().filter(|&&operation| operation == wanted).count();
        assert_eq!([Operation::Upload, Operation::Download].map(count), [chunks; 2], "{bytes} bytes");
    }
    Ok(())
}

#[test]
fn a_build_that_failed_is_tried_again() -> Result<()> {
    let device = open(Adapter::private(true));
    let (add, x) = (adder(&device), device.upload(ramp(0))?);
    let has_refused = refuse_once(device.engine().unwrap().adapter(), Operation::Build, 0, BROKEN);
    assert_eq!(add.call((&x, 1)).unwrap_err().kind(), ErrorKind::Device);
    assert_eq!((has_refused.load(SeqCst), device.stats().live_bytes), (true, ARRAY));
    assert!(add.call((&x, 1))?.to_ndarray()? == ramp(1));
    Ok(())
}

#[test]
fn a_driver_with_less_room_than_the_budget_is_spilled_for() -> Result<()> {
    // One driver refuses the allocation, and another only the first use.
    for (refused, room) in [(Operation::Allocate, 2 * ARRAY), (Operation::Launch, 3 * ARRAY)] {
        let device = open(Adapter::private(true));
        let (adapter, counters) = (device.engine().unwrap().adapter(), device.counters().clone());
        let (add, x) = (adder(&device), device.upload(ramp(0))?);
        adapter
            .refuse(move |operation| (operation == refused && counters.read().live_bytes > room).then_some(NO_MEMORY));
        let kept = (0..8).map(|k| add.call((&x, k))).collect::<Result<Vec<_>>>()?;
        assert_eq!(device.stats().spilled_bytes, 6 * ARRAY);

        // With a block left to reuse, no allocation would be needed.
        let budget = device.memory_budget();
        device.set_memory_budget(0)?;
        device.set_memory_budget(budget)?;
        adapter.refuse(move |operation| (operation == refused).then_some(NO_MEMORY));
        let error = add.call((&x, 8)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        for part in [&format!("{ARRAY} + {ARRAY} bytes"), "failures.rs:"] {
            assert!(error.to_string().contains(part), "no `{part}` in {error}");
        }
        for (k, array) in (0..).zip(kept) {
            assert!(array.to_ndarray()? == ramp(k));
        }
    }
    Ok(())
}
