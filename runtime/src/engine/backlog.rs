//! The work that a queue has been given and may not have done, which is bounded so that memory is.

use std::{collections::VecDeque, sync::Mutex};

use crate::{lock, opencl::Event};

/// A caller that is this many entries ahead of the device waits for half of them: one wake-up, and no idle device.
const MAX_ENTRIES: usize = 128;
/// The most memory that entries other than the newest may keep alive.
const MAX_BYTES: usize = 256 << 20;

/// A call or a copy.
pub struct Entry {
    /// Its end.
    pub done: Event,
    /// The memory that stays alive only for its sake.
    pub bytes: usize,
    /// What must not be dropped before its end.
    pub _keeps: Option<Box<dyn Send>>,
}

/// Entries, oldest first. Their positions mean something only if they are all of one queue.
#[derive(Default)]
pub struct Backlog(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    queue: VecDeque<Entry>,
    bytes: usize,
    /// The queue is known to have done its commands up to this position.
    passed: u64,
}

impl Entries {
    fn pop(&mut self) -> Option<Entry> {
        self.queue.pop_front().inspect(|entry| self.bytes -= entry.bytes)
    }

    fn pop_if_over(&mut self) -> bool {
        let is_over = self.queue.front().is_some_and(|oldest| oldest.done.is_over());
        is_over && self.pop().inspect(|entry| self.pass(entry)).is_some()
    }

    fn pass(&mut self, entry: &Entry) {
        self.passed = self.passed.max(entry.done.position());
    }
}

impl Backlog {
    /// Adds an entry, and waits for older ones if there is too much.
    pub fn push(&self, entry: Entry) {
        let mut entries = lock(&self.0);
        let max_bytes = MAX_BYTES + entry.bytes;
        entries.bytes += entry.bytes;
        entries.queue.push_back(entry);
        let max_entries = if entries.queue.len() > MAX_ENTRIES { MAX_ENTRIES / 2 } else { MAX_ENTRIES };
        let mut excess = Vec::new();
        while entries.queue.len() > max_entries || entries.bytes > max_bytes {
            excess.extend(entries.pop());
        }
        drop(entries);
        // Newest first, so that only one wait sleeps.
        excess.into_iter().rev().for_each(|entry| self.finish(entry));
    }

    /// How many entries there are.
    pub fn len(&self) -> usize {
        lock(&self.0).queue.len()
    }

    /// Waits for the oldest entry, if there is any, and lets go of it.
    pub fn finish_oldest(&self) {
        let oldest = lock(&self.0).pop();
        oldest.into_iter().for_each(|entry| self.finish(entry));
    }

    fn finish(&self, entry: Entry) {
        // A failure is told to whoever reads the results.
        let _ = entry.done.wait();
        lock(&self.0).pass(&entry);
    }

    /// Lets go of the memory that finished work kept alive, without waiting.
    pub fn retire(&self) {
        let mut entries = lock(&self.0);
        while entries.bytes > 0 && entries.pop_if_over() {}
    }

    /// The position that the queue has reached by now. This asks the driver, so it is for work that is large anyway.
    pub fn passed(&self) -> u64 {
        let mut entries = lock(&self.0);
        while entries.pop_if_over() {}
        entries.passed
    }

    /// The earliest entry's end that follows `position`.
    pub fn first_after(&self, position: u64) -> Option<Event> {
        lock(&self.0).queue.iter().map(|entry| &entry.done).find(|done| done.position() >= position).cloned()
    }

    /// Whether `event` ends the newest entry.
    pub fn ends_with(&self, event: &Event) -> bool {
        lock(&self.0).queue.back().is_some_and(|newest| newest.done == *event)
    }
}
