//! The ends of commands.

use std::sync::Arc;

use arraze_compiler::error::Result;
use opencl3::{event::CL_COMPLETE, types::cl_event};

use super::{Queue, failed_to};

/// The end of a command. Clones share it.
#[derive(Clone)]
pub struct Event {
    event: Arc<opencl3::event::Event>,
    /// The address of its queue's handle.
    queue: usize,
    position: u64,
}

impl Event {
    pub(super) fn new(handle: cl_event, queue: &Queue, position: u64) -> Event {
        Event { event: Arc::new(opencl3::event::Event::new(handle)), queue: queue.handle().addr(), position }
    }

    /// It follows all the commands up to this [position](Queue::position) of its queue.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Whether it is known to end no sooner than `other`. Positions in different queues say nothing of that.
    pub fn follows(&self, other: &Event) -> bool {
        self.queue == other.queue && self.position >= other.position
    }

    /// Waits for it.
    pub fn wait(&self) -> Result<()> {
        self.event.wait().map_err(failed_to("complete its work"))
    }

    /// Whether `wait` would return at once, with success or not.
    pub fn is_over(&self) -> bool {
        self.event.command_execution_status().map_or(true, |status| status.0 <= CL_COMPLETE)
    }

    /// When its command was queued, started and ended, if that is over and its queue takes times.
    pub(super) fn times(&self) -> Option<[u64; 3]> {
        let Event { event, .. } = self;
        Some([
            event.profiling_command_queued().ok()?,
            event.profiling_command_start().ok()?,
            event.profiling_command_end().ok()?,
        ])
    }

    pub(super) fn handle(&self) -> cl_event {
        self.event.get()
    }
}

impl PartialEq for Event {
    fn eq(&self, other: &Event) -> bool {
        Arc::ptr_eq(&self.event, &other.event)
    }
}
