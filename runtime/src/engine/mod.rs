//! An open OpenCL device: its queues, its buffers and its programs.
//!
//! Kernels and uploads share one in-order queue, which is all the ordering that they need. Downloads have a second, so
//! that a copy waits for its own array alone and no kernel waits for a copy.

mod backlog;
mod call;
mod control;
mod executable;
mod pool;
mod programs;
mod recursion;
mod status;
mod user_kernel;

use std::sync::Arc;

use arraze_compiler::{error::Result, graph::Native};

use crate::{
    layout::{Bytes, room_for},
    opencl::{Adapter, Event, Memory, Queue, Reading, Writing},
    stats::Counters,
};
use backlog::{Backlog, Entry};
pub use executable::{Executable, Input};
use pool::{Lease, Pool};
use programs::Programs;
pub use programs::Settings;
use status::{Checking, Ledger, Status};

/// See the module's documentation.
pub struct Engine {
    work: Arc<Queue>,
    work_backlog: Backlog,
    downloads: Queue,
    download_backlog: Backlog,
    pool: Arc<Pool>,
    programs: Programs,
    ledger: Arc<Ledger>,
    counters: Arc<Counters>,
}

/// A row-major array that is not empty, in a buffer that may still be being filled. Clones share it.
#[derive(Clone)]
pub struct Resident {
    buffer: Arc<Lease>,
    filled: Event,
    /// Absent if no fault can have spoiled it.
    status: Option<Arc<Status>>,
}

impl Engine {
    /// New queues, pool and cache on `adapter`.
    pub fn new(adapter: &'static Adapter, counters: Arc<Counters>) -> Result<Engine> {
        let work = Arc::new(Queue::new(adapter)?);
        Ok(Engine {
            pool: Pool::new(work.clone(), counters.clone(), adapter.memory_bytes),
            work,
            work_backlog: Backlog::default(),
            downloads: Queue::new(adapter)?,
            download_backlog: Backlog::default(),
            programs: Programs::new(),
            ledger: Arc::default(),
            counters,
        })
    }

    /// Copies bytes into a buffer of the pool. It waits for borrowed ones to be taken, and keeps owned ones till then.
    pub fn upload(&self, bytes: Bytes) -> Result<Resident> {
        self.retire();
        let size = bytes.as_slice().len();
        let (resident, writing) = self.copy_in(bytes)?;
        self.submit(resident.filled.clone(), if writing.is_some() { size } else { 0 }, Vec::from_iter(writing))?;
        Ok(resident)
    }

    /// Waits for `array`, and returns the fault that spoiled it.
    pub fn check(&self, array: &Resident) -> Result<()> {
        array.status.as_ref().map_or_else(
            || array.filled.wait(),
            |status| status.check(self, &array.filled).and_then(|()| array.filled.wait()),
        )
    }

    /// Copies the first `len` elements of `array` to the host, unless a fault has spoiled them.
    pub fn read<T: Native>(&self, array: &Resident, len: usize) -> Result<Vec<T>> {
        array.status.iter().try_for_each(|status| status.check(self, &array.filled))?;
        self.read_unchecked(array, len)
    }

    /// As `read`, whatever faults there were.
    pub fn read_unchecked<T: Native>(&self, array: &Resident, len: usize) -> Result<Vec<T>> {
        self.read_after(&array.buffer, &array.filled, len).inspect(|_| self.retire())
    }

    /// Starts a copy of the first `len` elements of `array` to the host, after one of its status if it has any.
    pub fn start_read<T: Native>(&self, array: &Resident, len: usize) -> Result<(Option<Checking>, Reading<T>)> {
        let check = |status: Arc<Status>| {
            let reading = self.downloads.start_read(status.memory(), &array.filled, room_for(2)?, 2);
            reading.map(|reading| Checking(status, reading))
        };
        let checking = array.status.clone().filter(|status| !status.is_clean()).map(check).transpose()?;
        let reading = self.downloads.start_read(&array.buffer, &array.filled, room_for(len)?, len)?;
        self.downloads.flush()?;
        let (done, bytes) = (reading.event().clone(), array.buffer.bytes());
        self.download_backlog.push(Entry { done, bytes, _keeps: Some(Box::new(array.clone())) });
        Ok((checking, reading))
    }

    fn read_after<T: Native>(&self, memory: &Memory, filled: &Event, len: usize) -> Result<Vec<T>> {
        // Directly behind its own kernel a read costs one wake-up, not two.
        let queue = if self.work_backlog.ends_with(filled) { &self.work } else { &self.downloads };
        queue.read(memory, filled, room_for(len)?, len)
    }

    /// Waits for all that was enqueued.
    pub fn wait(&self) -> Result<()> {
        let outcome = self.work.finish().and(self.downloads.finish());
        self.retire();
        outcome
    }

    /// Lets go of what finished work kept alive.
    pub fn retire(&self) {
        self.work_backlog.retire();
        self.download_backlog.retire();
    }

    fn copy_in(&self, bytes: Bytes) -> Result<(Resident, Option<Writing>)> {
        let size = bytes.as_slice().len();
        let buffer = self.pool.take(size)?;
        let copy = || match &bytes {
            Bytes::Borrowed(bytes) => self.work.write(&buffer, bytes).map(|filled| (filled, None)),
            Bytes::Owned(owner) => {
                self.work.start_write(&buffer, owner.clone()).map(|writing| (writing.event().clone(), Some(writing)))
            }
        };
        let (filled, writing) = self.pool.with_room(copy).map_err(|cause| self.pool.no_room(size, cause))?;
        self.counters.uploaded_bytes.add(size);
        Ok((Resident { buffer: Arc::new(buffer), filled, status: None }, writing))
    }

    /// Starts the work that ends with `done` and keeps `host_bytes` alive, and waits if the device is far behind.
    fn submit(&self, done: Event, host_bytes: usize, writings: Vec<Writing>) -> Result<()> {
        self.work.flush()?;
        let keeps = (!writings.is_empty()).then(|| Box::new(writings) as Box<dyn Send>);
        self.work_backlog.push(Entry { done, bytes: host_bytes, _keeps: keeps });
        Ok(())
    }
}
