//! Keeps an engine within its budget.
//!
//! A buffer must be on the device only while a command on it is being enqueued, and is pinned for just that long. So
//! whatever fits one kernel at a time will run.
//!
//! A thread that finds no room unpins all that it has, and waits for its turn. Only the thread whose turn it is waits
//! for memory while it holds any, so there is no deadlock; and others queue behind it, so it does not starve. It frees
//! idle blocks, then sleeps until the copies under way are done, then spills the buffers that were unused for longest.

use std::{
    cmp::Reverse,
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use arraze_compiler::error::{Error, ErrorKind, Report, Result};
use smallvec::{SmallVec, smallvec};

use super::{
    Engine, Resident,
    buffer::{Buffer, Place},
    pool::{LastUse, Lease, Purpose},
};
use crate::{
    layout::{Bytes, room_for},
    lock,
    opencl::{Event, Owner, Source},
};

/// How long the thread whose turn it is sleeps when other threads have pinned all that is left. They are about to
/// unpin it, and a signal from each of them would slow every launch.
const NAP: Duration = Duration::from_micros(200);

/// The threads that are short of memory.
#[derive(Default)]
pub struct Turns {
    waiting: AtomicUsize,
    /// Buffers to spill, the stalest last, with when each was wanted. The list outlasts a turn, as it costs a sort.
    victims: Mutex<Vec<(u64, Weak<Buffer>)>>,
}

/// The right to wait for memory.
struct Turn<'a> {
    waiting: &'a AtomicUsize,
    victims: MutexGuard<'a, Vec<(u64, Weak<Buffer>)>>,
    /// It waits only for copies that began before it, since there may be no end to others: those numbered below this,
    first_new_download: u64,
    /// of which so many were pending before the latest attempt,
    old_downloads: usize,
    /// and so many to other buffers.
    old_loans: usize,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.waiting.fetch_sub(1, Relaxed);
    }
}

/// Why an attempt did not succeed.
enum Setback {
    /// The budget has no room for a block of this size.
    Budget(usize),
    /// The driver has no room, whatever the budget says.
    Driver(Error),
    Failure(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Setback {
        if error.kind() == ErrorKind::OutOfMemory { Setback::Driver(error) } else { Setback::Failure(error) }
    }
}

/// The memory of a command's buffers, in their order.
pub struct Pins(SmallVec<[Option<Arc<Lease>>; 8]>);

impl Pins {
    pub fn iter(&self) -> impl Iterator<Item = &Lease> {
        self.0.iter().flatten().map(|lease| &**lease)
    }
}

impl std::ops::Index<usize> for Pins {
    type Output = Lease;

    fn index(&self, position: usize) -> &Lease {
        self.0[position].as_ref().expect("a command runs once all are pinned")
    }
}

impl Engine {
    /// The most bytes that it may hold.
    pub fn budget(&self) -> usize {
        self.pool.budget()
    }

    /// The largest buffer that the driver promises.
    pub fn max_buffer_bytes(&self) -> usize {
        self.adapter().max_buffer_bytes
    }

    /// What a buffer of so many bytes counts for: up to an eighth more.
    pub fn charge(&self, bytes: usize) -> usize {
        self.pool.charge(bytes)
    }

    /// Changes the budget, and returns once no more than that is held. After an error the old one stands.
    pub fn set_budget(&self, bytes: usize) -> Result<()> {
        let (mut turn, before) = (self.take_turn(), self.budget());
        self.pool.set_budget(bytes);
        while self.pool.committed_bytes() > bytes {
            if !self.free_some(&mut turn, bytes).inspect_err(|_| self.pool.set_budget(before))? {
                thread::sleep(NAP);
            }
        }
        Ok(())
    }

    /// Starts bringing `array` back, if it has spilled.
    pub fn restore(&self, array: &Resident) -> Result<()> {
        self.with_room(&[&array.buffer], Purpose::Work, |pins| {
            pins[0].note_wanted(self.work.position());
            Ok(())
        })
    }

    /// Has `enqueue` put a command on the kernels' queue, with the memory of `buffers` and the events to wait for.
    pub(super) fn command<R>(
        &self,
        buffers: &[&Arc<Buffer>],
        mut enqueue: impl FnMut(&Pins, &[Event]) -> Result<R>,
    ) -> Result<R> {
        self.with_room(buffers, Purpose::Work, |pins| {
            let arrivals: SmallVec<[_; 4]> = pins.iter().filter_map(Lease::arrival).collect();
            let outcome = enqueue(pins, &arrivals)?;
            let position = self.work.position();
            pins.iter().for_each(|lease| lease.note_work(position));
            Ok(outcome)
        })
    }

    /// Runs `command` with all of `buffers` on the device, and again with more room for as long as the driver has none:
    /// a GPU's may allocate only when a buffer is first used.
    pub(super) fn with_room<R>(
        &self,
        buffers: &[&Arc<Buffer>],
        purpose: Purpose,
        mut command: impl FnMut(&Pins) -> Result<R>,
    ) -> Result<R> {
        let mut turn = None;
        loop {
            let mut pins = Pins(smallvec![None; buffers.len()]);
            let setback = loop {
                let attempt = self.pin(buffers, &mut pins, purpose, turn.is_some());
                match (attempt.and_then(|()| Ok(command(&pins)?)), &mut turn) {
                    (Ok(outcome), _) => return Ok(outcome),
                    (Err(setback), None) => break setback,
                    (Err(setback), Some(turn)) => self.overcome(setback, turn, buffers, &pins)?,
                }
            };
            if let Setback::Failure(error) = setback {
                return Err(error);
            }
            drop(pins);
            turn = Some(self.take_turn());
        }
    }

    /// An error if blocks of these sizes can never be held together.
    pub(super) fn check_budget(&self, sizes: impl Iterator<Item = (usize, usize)> + Clone) -> Result<()> {
        let (total, budget) = (sizes.clone().map(|(_, charge)| charge).fold(0, usize::saturating_add), self.budget());
        if total <= budget {
            return Ok(());
        }
        let (arrays, name) = (describe(sizes.map(|(bytes, _)| bytes)), &self.adapter().name);
        let message = format!("no room on `{name}` for {arrays}");
        let sums = format!("{total} bytes of buffers are needed at once, and the budget is {budget}");
        Err(Report::new(ErrorKind::OutOfMemory, message).with_note(sums).with_note(self.advice()).into())
    }

    /// What a user can do about a lack of room.
    pub(super) fn advice(&self) -> &'static str {
        if self.budget() < self.adapter().memory_bytes {
            "`Device::set_memory_budget` or ARRAZE_MEMORY_LIMIT can raise the budget"
        } else {
            "the budget is all of the device's memory"
        }
    }

    /// The events that an upload to some memory must wait for.
    pub(super) fn after(&self, LastUse { work, upload }: LastUse) -> Result<SmallVec<[Event; 4]>> {
        Ok(self.work_up_to(work)?.into_iter().chain(upload).collect())
    }

    /// Those that are there come first, so that none is spilled to make room for another.
    fn pin(&self, buffers: &[&Arc<Buffer>], pins: &mut Pins, purpose: Purpose, has_turn: bool) -> Result<(), Setback> {
        for (pin, buffer) in pins.0.iter_mut().zip(buffers) {
            *pin = buffer.lease();
        }
        for (pin, buffer) in pins.0.iter_mut().zip(buffers).filter(|(pin, _)| pin.is_none()) {
            let short = || Setback::Budget(self.charge(buffer.bytes));
            let take = |purpose| self.pool.take(buffer, purpose)?.ok_or_else(short);
            *pin = Some(match buffer.place() {
                Place::Device(lease) => lease,
                Place::Nowhere if has_turn || self.turns.waiting.load(Relaxed) == 0 => buffer.settle_in(take(purpose)?),
                Place::Host(bytes) if has_turn => {
                    let lease = take(self.upload_purpose())?;
                    self.fill(&lease, &Bytes::Owned(bytes))?;
                    buffer.settle_in(lease)
                }
                Place::Nowhere | Place::Host(_) => return Err(short()),
            });
        }
        Ok(())
    }

    fn take_turn(&self) -> Turn<'_> {
        let Turns { waiting, victims } = &self.turns;
        waiting.fetch_add(1, Relaxed);
        let victims = lock(victims);
        let first_new_download = self.couriers.next_number();
        let old_downloads = self.couriers.pending_before(first_new_download);
        Turn { waiting, victims, first_new_download, old_downloads, old_loans: self.lent.len() }
    }

    /// Makes another attempt worthwhile, or says why none is.
    fn overcome(&self, setback: Setback, turn: &mut Turn, buffers: &[&Arc<Buffer>], pins: &Pins) -> Result<()> {
        let mut distinct: Vec<_> = buffers.iter().zip(&pins.0).collect();
        distinct.sort_by_key(|(buffer, _)| Arc::as_ptr(buffer));
        distinct.dedup_by_key(|(buffer, _)| Arc::as_ptr(buffer));
        let sizes = distinct.iter().map(|(buffer, pin)| {
            (buffer.bytes, pin.as_ref().map_or_else(|| self.charge(buffer.bytes), |lease| lease.bytes()))
        });
        let freed = match setback {
            Setback::Failure(error) => return Err(error),
            Setback::Budget(size) => {
                self.check_budget(sizes)?;
                self.free_some(turn, self.budget() - size)?
            }
            Setback::Driver(cause) => {
                let pinned: usize = distinct.iter().filter_map(|(_, pin)| Some(pin.as_ref()?.bytes())).sum();
                let is_hopeless = |(buffer, pin): &(&&Arc<Buffer>, &Option<_>)| {
                    pin.is_none() && buffer.bytes > self.max_buffer_bytes()
                };
                if self.pool.committed_bytes() == pinned || distinct.iter().any(is_hopeless) {
                    return Err(self.refusal(sizes.map(|(bytes, _)| bytes), cause));
                }
                self.free_some(turn, 0)?
            }
        };
        if !freed {
            thread::sleep(NAP);
        }
        Ok(())
    }

    /// Takes one step towards holding at most `limit` bytes, the cheapest that there is. Says whether there was any.
    fn free_some(&self, turn: &mut Turn, limit: usize) -> Result<bool> {
        self.lent.retire();
        let lingering = self.pool.shrink_to(limit);
        if lingering.bytes > 0 {
            // Work that failed uses nothing more.
            self.after(lingering.last_use.clone())?.iter().for_each(|event| drop(event.wait()));
            self.pool.forget(lingering);
        } else if turn.old_downloads > 0 {
            turn.old_downloads = self.couriers.wait_for_fewer(turn.first_new_download, turn.old_downloads);
        } else if turn.old_loans > 0 {
            turn.old_loans -= 1;
            self.lent.finish_oldest();
        } else if self.pool.committed_bytes() > limit {
            return self.spill_one(&mut turn.victims);
        }
        Ok(true)
    }

    fn spill_one(&self, victims: &mut Vec<(u64, Weak<Buffer>)>) -> Result<bool> {
        for is_fresh in [false, true] {
            if is_fresh {
                let date = |tenant: Weak<Buffer>| Some((tenant.upgrade()?.lease()?.wanted_at(), tenant));
                victims.extend(self.pool.tenants().into_iter().filter_map(date));
                victims.sort_by_key(|&(wanted_at, _)| Reverse(wanted_at));
            }
            while let Some((wanted_at, victim)) = victims.pop() {
                if let Some(victim) = victim.upgrade()
                    && victim.vacate(wanted_at, |lease, bytes| self.save(lease, bytes))?
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn save(&self, lease: &Lease, bytes: usize) -> Result<Owner> {
        self.after(LastUse { work: lease.used_at(), upload: lease.upload() })?.iter().try_for_each(Event::wait)?;
        let saved = Source::Device(&self.downloads, lease).read::<u8>(0, room_for(bytes)?, bytes)?;
        self.counters.spilled_bytes.add(bytes);
        Ok(Arc::new(saved))
    }

    /// Adds the sizes to the driver's error, if that is about memory.
    pub(super) fn refusal(&self, sizes: impl Iterator<Item = usize>, cause: Error) -> Error {
        if cause.kind() != ErrorKind::OutOfMemory {
            return cause;
        }
        let adapter = self.adapter();
        let (name, memory, largest) = (&adapter.name, adapter.memory_bytes, adapter.max_buffer_bytes);
        Report::new(ErrorKind::OutOfMemory, format!("no room on `{name}` for {}: {cause}", describe(sizes)))
            .with_note(format!("it has {memory} bytes for all programs, and promises buffers of up to {largest}"))
            .into()
    }
}

/// "an array of 8 bytes", or "arrays of 8 + 4 bytes".
fn describe(sizes: impl Iterator<Item = usize>) -> String {
    let mut sizes: Vec<_> = sizes.collect();
    sizes.sort_by_key(|&bytes| Reverse(bytes));
    let sum = sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(" + ");
    format!("{} of {sum} bytes", if sizes.len() == 1 { "an array" } else { "arrays" })
}
