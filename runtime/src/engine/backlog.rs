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

/// The entries of one in-order queue, oldest first.
#[derive(Default)]
pub struct Backlog(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    queue: VecDeque<Entry>,
    bytes: usize,
}

impl Entries {
    fn pop(&mut self) -> Option<Entry> {
        self.queue.pop_front().inspect(|entry| self.bytes -= entry.bytes)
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
        // Newest first, so that only one wait sleeps. A failure is told to whoever reads the results.
        for entry in excess.into_iter().rev() {
            let _ = entry.done.wait();
        }
    }

    /// Lets go of the memory that finished work kept alive, without waiting.
    pub fn retire(&self) {
        let mut entries = lock(&self.0);
        while entries.bytes > 0 && entries.queue.front().is_some_and(|oldest| oldest.done.is_over()) {
            entries.pop();
        }
    }

    /// Whether nothing was added after `event`.
    pub fn ends_with(&self, event: &Event) -> bool {
        lock(&self.0).queue.back().is_none_or(|newest| newest.done == *event)
    }
}
