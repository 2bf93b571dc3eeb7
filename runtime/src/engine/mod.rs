//! An open OpenCL device: its queues, its buffers and its programs.
//!
//! Uploads, kernels and downloads each have an in-order queue. A kernel waits for the uploads of its own arguments, an
//! upload for the last kernel that used its memory, and a download for its own array. Nothing waits for a download:
//! that keeps its memory out of the pool instead.

mod arguments;
mod backlog;
mod binaries;
mod buffer;
mod call;
mod control;
mod courier;
mod executable;
mod pool;
mod programs;
mod read;
mod recursion;
mod room;
mod status;
mod stream;
#[cfg(test)]
mod tests;
mod tuning;
mod upload;
mod user_kernel;

use std::sync::{Arc, atomic::AtomicBool};

use arraze_compiler::error::Result;

use crate::{
    opencl::{Adapter, Event, Queue, Writing},
    stats::Counters,
};
use backlog::{Backlog, Entry};
pub use buffer::Resident;
pub use courier::Coming;
use courier::Couriers;
pub use executable::{Executable, Input};
use pool::Pool;
use programs::Programs;
pub use programs::Settings;
use room::Turns;
use status::Ledger;
pub use stream::Progress;
use stream::Watcher;
pub use upload::Piece;

/// See the module's documentation.
pub struct Engine {
    couriers: Couriers,
    work: Queue,
    work_backlog: Backlog,
    uploads: Queue,
    upload_backlog: Backlog,
    /// It is given a command only once the array is there, so none holds up another for long.
    downloads: Arc<Queue>,
    /// Copies from this engine's buffers on any engine's upload queue.
    lent: Backlog,
    pool: Arc<Pool>,
    turns: Turns,
    /// It saves programs as it is dropped, by when the queues have run them.
    programs: Programs,
    tunes: AtomicBool,
    ledger: Ledger,
    counters: Arc<Counters>,
    watcher: Watcher,
}

impl Engine {
    /// New queues, pool and cache on `adapter`.
    pub fn new(adapter: &'static Adapter, counters: Arc<Counters>, budget: usize) -> Result<Engine> {
        Ok(Engine {
            couriers: Couriers::default(),
            work: Queue::new(adapter)?,
            work_backlog: Backlog::default(),
            uploads: Queue::new(adapter)?,
            upload_backlog: Backlog::default(),
            downloads: Arc::new(Queue::new(adapter)?),
            lent: Backlog::default(),
            pool: Pool::new(adapter, counters.clone(), budget),
            turns: Turns::default(),
            programs: Programs::new()?,
            tunes: tuning::is_requested().into(),
            ledger: Ledger::default(),
            counters,
            watcher: Watcher::default(),
        })
    }

    /// The device that it drives.
    pub fn adapter(&self) -> &'static Adapter {
        self.work.adapter()
    }

    /// The names of its queues.
    pub const QUEUES: [&str; 3] = ["uploads", "kernels", "downloads"];

    /// Those queues.
    pub fn queues(&self) -> [&Queue; 3] {
        [&self.uploads, &self.work, &self.downloads]
    }

    /// Waits for all that was enqueued.
    pub fn wait(&self) -> Result<()> {
        let outcome = self.uploads.finish().and(self.work.finish());
        self.couriers.finish();
        // Another device's copy holds its source here until it ends.
        (0..self.lent.len()).for_each(|_| self.lent.finish_oldest());
        self.retire();
        outcome
    }

    /// Lets go of what finished work kept alive.
    pub fn retire(&self) {
        [&self.work_backlog, &self.upload_backlog, &self.lent].into_iter().for_each(Backlog::retire);
    }

    /// Starts the work that ends with `done` and keeps `host_bytes` alive, and waits if the device is far behind.
    fn submit(&self, done: Event, host_bytes: usize, writings: Vec<Writing>) -> Result<()> {
        self.work.flush()?;
        let keeps = (!writings.is_empty()).then(|| Box::new(writings) as Box<dyn Send>);
        self.work_backlog.push(Entry { done, bytes: host_bytes, _keeps: keeps });
        Ok(())
    }

    /// The earliest event that follows the kernels' queue up to `position`, unless that is known to be passed.
    fn work_up_to(&self, position: u64) -> Result<Option<Event>> {
        if position <= self.work_backlog.passed() {
            return Ok(None);
        }
        let mark = || self.work.mark().and_then(|mark| self.work.flush().map(|()| mark));
        self.work_backlog.first_after(position).map_or_else(mark, Ok).map(Some)
    }
}
