//! Fast copies between ordinary memory and a device that has its own.
//!
//! Such a device reads and writes only pinned memory, at about 45 GB/s. Given any other, the driver copies it through
//! pinned memory on one thread, at about 7. So we do that ourselves, in chunks, on a ring of lanes that each have a
//! pinned slot and a thread. While some lanes' threads copy, the device works on the slots of the others.
//!
//! Only the caller's thread talks to the driver.

use std::{
    ops::Range,
    ptr,
    sync::{
        Mutex,
        mpsc::{self, Receiver, Sender},
    },
    thread,
};

use arraze_compiler::error::Result;
use opencl3::{command_queue, error_codes::ClError, memory::CL_MAP_READ, memory::CL_MAP_WRITE, types::CL_BLOCKING};

use super::{Adapter, Event, Memory, Queue, failed_to};
use crate::lock;

const LANES: usize = 16;
/// So many lanes are with the device at a time, which is enough that it never waits for the next command.
const DEVICE_LANES: usize = 4;
const SLOT_BYTES: usize = 4 << 20;
/// A smaller chunk takes less time than its command and its thread's waking.
const LEAST_CHUNK: usize = 512 << 10;
/// Below this the driver's own copy is as fast.
const LEAST_BYTES: usize = 4 << 20;

/// The ring of one direction, made at its first use. One copy at a time fills the bus, so copies take turns.
#[derive(Default)]
pub struct Staging(Mutex<Option<Ring>>);

impl Staging {
    /// Whether a copy of this size is best staged.
    pub fn suits(queue: &Queue, bytes: usize) -> bool {
        queue.adapter().is_discrete && bytes >= LEAST_BYTES
    }

    /// Gives the end of the copy, once `bytes` have been taken. `None` if no memory can be pinned.
    pub fn write(&self, queue: &Queue, memory: &Memory, offset: usize, bytes: &[u8]) -> Option<Result<Event>> {
        let mut last = None;
        // SAFETY: the ring's threads are idle again before `run` returns, and so before the borrow ends.
        let stage = |lane: &mut Lane, chunk: Range<usize>| Ok(unsafe { lane.copy(&bytes[chunk], lane.slot.0) });
        let send = |lane: &mut Lane, chunk: Range<usize>| {
            // SAFETY: a slot is never freed, and the lane's next use waits for this command.
            let done = unsafe { queue.enqueue_write(memory, offset + chunk.start, lane.bytes(&chunk), &[], false) }?;
            Ok(Task::Device(last.insert(done).clone()))
        };
        let outcome = self.run(queue, bytes.len(), LANES - DEVICE_LANES, stage, send)?;
        Some(outcome.map(|()| last.expect("a staged copy is not empty")))
    }

    /// Copies to `to`, and waits. `None` if no memory can be pinned.
    ///
    /// # Safety
    /// `to` may be written, and nothing else uses it, until this returns.
    pub unsafe fn read(&self, queue: &Queue, memory: &Memory, offset: usize, to: *mut [u8]) -> Option<Result<()>> {
        let fetch = |lane: &mut Lane, chunk: Range<usize>| {
            // SAFETY: a slot is never freed, and the lane's next use waits for this command.
            let done = unsafe { queue.enqueue_read(memory, offset + chunk.start, lane.bytes(&chunk), false) }?;
            Ok(Task::Device(done.expect("it does not block")))
        };
        let deliver = |lane: &mut Lane, chunk: Range<usize>| {
            // SAFETY: the chunks are disjoint parts of `to`, and the threads are idle again before `run` returns.
            Ok(unsafe { lane.copy(lane.bytes(&chunk), to.cast::<u8>().wrapping_add(chunk.start)) })
        };
        self.run(queue, to.len(), DEVICE_LANES, fetch, deliver)
    }

    /// Takes each chunk through two steps on one lane, with up to `lead` chunks in the first.
    fn run(
        &self,
        queue: &Queue,
        bytes: usize,
        lead: usize,
        mut first: impl FnMut(&mut Lane, Range<usize>) -> Result<Task>,
        mut second: impl FnMut(&mut Lane, Range<usize>) -> Result<Task>,
    ) -> Option<Result<()>> {
        let mut ring = lock(&self.0);
        if ring.is_none() {
            *ring = Ring::new(queue.adapter()).ok();
        }
        let lanes = &mut ring.as_mut()?.lanes;
        let size = (bytes / LANES).next_power_of_two().clamp(LEAST_CHUNK, SLOT_BYTES);
        let count = bytes.div_ceil(size);
        let mut take = |number: usize, step: &mut dyn FnMut(&mut Lane, Range<usize>) -> Result<Task>| {
            let lane = &mut lanes[number % LANES];
            lane.finish()?;
            lane.task = Some(step(lane, number * size..bytes.min((number + 1) * size))?);
            if matches!(lane.task, Some(Task::Device(_))) { queue.flush() } else { Ok(()) }
        };
        let outcome = (0..count + lead).try_for_each(|tick| {
            tick.checked_sub(lead).map_or(Ok(()), |number| take(number, &mut second))?;
            if tick < count { take(tick, &mut first) } else { Ok(()) }
        });
        let copying = lanes.iter_mut().filter(|lane| matches!(lane.task, Some(Task::Thread)));
        Some(copying.map(Lane::finish).fold(outcome, Result::and))
    }
}

struct Ring {
    lanes: Vec<Lane>,
    _pinned: Memory,
    _mapped_by: Queue,
}

impl Ring {
    fn new(adapter: &'static Adapter) -> Result<Ring> {
        let (queue, pinned) = (Queue::new(adapter)?, Memory::pinned(adapter, LANES * SLOT_BYTES)?);
        let (handle, buffer, bytes) = (queue.handle(), pinned.handle(), pinned.bytes());
        let (access, mut start) = (CL_MAP_READ | CL_MAP_WRITE, ptr::null_mut());
        // SAFETY: the range is the whole of a live buffer, which no command uses.
        let mapped = unsafe {
            command_queue::enqueue_map_buffer(handle, buffer, CL_BLOCKING, access, 0, bytes, &mut start, 0, ptr::null())
        };
        Event::new(mapped.map_err(|status| failed_to("pin memory")(ClError(status)))?, &queue, 0).wait()?;
        let lanes = (0..LANES).map(|lane| Lane::new(Address(start.cast::<u8>().wrapping_add(lane * SLOT_BYTES))));
        Ok(Ring { lanes: lanes.collect::<Result<_>>()?, _pinned: pinned, _mapped_by: queue })
    }
}

struct Address(*mut u8);

// SAFETY: an address alone does nothing. Whoever has a thread use one answers for the memory there.
unsafe impl Send for Address {}

/// Who has a lane's slot.
enum Task {
    Thread,
    Device(Event),
}

struct Lane {
    slot: Address,
    task: Option<Task>,
    /// From where to where the thread is to copy how many bytes.
    orders: Sender<(Address, Address, usize)>,
    receipts: Receiver<()>,
}

impl Lane {
    fn new(slot: Address) -> Result<Lane> {
        let ((orders, inbox), (outbox, receipts)) = (mpsc::channel::<(Address, Address, usize)>(), mpsc::channel());
        thread::Builder::new().name("arraze-staging".into()).spawn(move || {
            for (from, to, bytes) in inbox {
                // SAFETY: the caller of `Lane::copy` answers for both ranges until the receipt.
                unsafe { ptr::copy_nonoverlapping(from.0, to.0, bytes) };
                let _ = outbox.send(());
            }
        })?;
        Ok(Lane { slot, task: None, orders, receipts })
    }

    /// The part of its slot that holds `chunk`.
    fn bytes(&self, chunk: &Range<usize>) -> *mut [u8] {
        ptr::slice_from_raw_parts_mut(self.slot.0, chunk.len())
    }

    /// Has its thread start a copy.
    ///
    /// # Safety
    /// `from`, and as many bytes at `to`, are valid and left alone until the task is finished.
    unsafe fn copy(&self, from: *const [u8], to: *mut u8) -> Task {
        let order = (Address(from.cast_mut().cast()), Address(to), from.len());
        self.orders.send(order).expect("the thread lives as long as its lane");
        Task::Thread
    }

    /// Waits until its slot is free.
    fn finish(&mut self) -> Result<()> {
        match self.task.take() {
            Some(Task::Thread) => self.receipts.recv().expect("the thread lives as long as its lane"),
            Some(Task::Device(done)) => done.wait()?,
            None => {}
        }
        Ok(())
    }
}
