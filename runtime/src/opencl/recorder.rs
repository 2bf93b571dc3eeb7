//! The times of a queue's commands, by the device's own clock.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Instant,
};

use arraze_compiler::error::Result;
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};

use super::{Adapter, Event, Operation, failed_to};
use crate::lock;

/// The driver is asked for times only once it holds so many events.
const MAX_PENDING: usize = 1024;

/// A kernel as its user knows it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Label {
    pub name: String,
    /// The user's lines that it computes.
    pub lines: Vec<String>,
}

/// What a command does.
#[derive(Clone, Debug)]
pub struct Subject {
    pub operation: Operation,
    /// What it copies, or the size of a kernel's arrays.
    pub bytes: usize,
    pub label: Option<Arc<Label>>,
}

impl Operation {
    /// This operation on so many bytes.
    pub(super) fn of(self, bytes: usize) -> Subject {
        Subject { operation: self, bytes, label: None }
    }
}

/// A command that has run.
pub struct Timing {
    pub subject: Subject,
    /// Just before the driver was given it.
    pub given: Instant,
    /// When it was queued, started and ended, in nanoseconds from a moment that only the device knows.
    pub nanoseconds: [u64; 3],
}

/// A driver's queue that takes times, which may slow its commands, and those that it was given.
pub struct Recorder {
    pub(super) queue: CommandQueue,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    timings: Vec<Timing>,
    pending: VecDeque<(Subject, Instant, Event)>,
}

impl Recorder {
    pub(super) fn new(adapter: &Adapter) -> Result<Recorder> {
        // SAFETY: the device is one of its own context's.
        let queue = unsafe { CommandQueue::create(adapter.context()?, adapter.device.id(), CL_QUEUE_PROFILING_ENABLE) };
        Ok(Recorder { queue: queue.map_err(failed_to("create a queue that takes times"))?, log: Mutex::default() })
    }

    pub(super) fn add(&self, subject: Subject, given: Instant, event: Event) {
        let mut log = lock(&self.log);
        log.pending.push_back((subject, given, event));
        if log.pending.len() > MAX_PENDING {
            log.collect();
        }
    }

    /// Waits for its commands. Those that failed have no times.
    pub(super) fn finish(self) -> Result<Vec<Timing>> {
        self.queue.finish().map_err(failed_to("complete its work"))?;
        let mut log = lock(&self.log);
        log.collect();
        Ok(std::mem::take(&mut log.timings))
    }
}

impl Log {
    fn collect(&mut self) {
        let over = self.pending.iter().take_while(|(.., event)| event.is_over()).count();
        let timing =
            |(subject, given, event): (_, _, Event)| Some(Timing { subject, given, nanoseconds: event.times()? });
        self.timings.extend(self.pending.drain(..over).filter_map(timing));
    }
}
