//! Commands, which a queue runs in order. Each also waits for the events that it is given as `after`.

use std::{
    mem::ManuallyDrop,
    ops::Range,
    ptr,
    sync::{
        PoisonError, RwLock, RwLockWriteGuard,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Instant,
};

use arraze_compiler::error::Result;
use cl3::OpenCl;
use opencl3::{
    command_queue::CommandQueue,
    memory::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED,
    types::{cl_command_queue, cl_event, cl_int},
};
use smallvec::SmallVec;

use super::{Adapter, Event, Kernel, Memory, Operation, Subject, Timing, call_driver, failed_to, recorder::Recorder};
use crate::lock;

/// An in-order queue.
pub struct Queue {
    adapter: &'static Adapter,
    queue: ManuallyDrop<CommandQueue>,
    /// During a profile, what takes the commands instead. The one is empty before the other is given any.
    recorder: RwLock<Option<Recorder>>,
    position: AtomicU64,
}

/// The arguments that every command has.
pub(super) struct Common {
    pub queue: cl_command_queue,
    pub waits: u32,
    pub after: *const cl_event,
    pub event: *mut cl_event,
}

impl Queue {
    /// An empty queue on `adapter`. It is one that was dropped if there is any, as they are costly to a GPU's driver.
    pub fn new(adapter: &'static Adapter) -> Result<Queue> {
        let spare = lock(&adapter.spare_queues).pop();
        let queue = match spare {
            Some(queue) => queue,
            // SAFETY: the device is one of its own context's.
            None => unsafe { CommandQueue::create(adapter.context()?, adapter.device.id(), 0) }
                .map_err(failed_to("create a queue"))?,
        };
        Ok(Queue { adapter, queue: ManuallyDrop::new(queue), recorder: RwLock::default(), position: AtomicU64::new(0) })
    }

    /// The device that runs it.
    pub fn adapter(&self) -> &'static Adapter {
        self.adapter
    }

    /// How many commands it has been given. This dates a command without the cost of an event.
    pub fn position(&self) -> u64 {
        self.position.load(SeqCst)
    }

    /// Enqueues a kernel whose arguments are all set. An event costs time, so there is one only if it is `watched`.
    pub fn launch(
        &self,
        kernel: &Kernel,
        grid: &[usize],
        group: Option<&[usize]>,
        after: &[Event],
        watched: bool,
    ) -> Result<Option<Event>> {
        assert!(group.is_none_or(|group| group.len() == grid.len()), "a work-group has the rank of its grid");
        let (rank, grid, group) = (grid.len() as u32, grid.as_ptr(), group.map_or(ptr::null(), <[usize]>::as_ptr));
        self.enqueue(kernel.take_subject(), after, watched, |driver, Common { queue, waits, after, event }| {
            driver.clEnqueueNDRangeKernel(queue, kernel.handle(), rank, ptr::null(), grid, group, waits, after, event)
        })
    }

    /// Enqueues a copy of a range of one buffer to `offset` in another.
    pub fn copy(
        &self,
        from: &Memory,
        range: Range<usize>,
        to: &Memory,
        offset: usize,
        after: &[Event],
    ) -> Result<Event> {
        let len = range.len();
        self.enqueue_watched(Operation::Copy.of(len), after, |driver, Common { queue, waits, after, event }| {
            driver.clEnqueueCopyBuffer(queue, from.handle(), to.handle(), range.start, offset, len, waits, after, event)
        })
        .and_then(|end| self.written(to, len, end))
    }

    /// Enqueues the setting of the first `bytes` of `memory` to `value`.
    pub fn fill(&self, memory: &Memory, value: u8, bytes: usize, after: &[Event]) -> Result<Event> {
        // The driver copies the pattern before it returns.
        let (to, pattern) = (memory.handle(), (&raw const value).cast());
        self.enqueue_watched(Operation::Fill.of(bytes), after, |driver, Common { queue, waits, after, event }| {
            driver.clEnqueueFillBuffer(queue, to, pattern, 1, 0, bytes, waits, after, event)
        })
        .and_then(|end| self.written(memory, 1, end))
    }

    /// Enqueues the move of a buffer that is about to be overwritten to this queue's device.
    pub fn claim(&self, memory: &Memory, after: &[Event]) -> Result<()> {
        let (buffer, flags) = (memory.handle(), CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED);
        let migration =
            self.enqueue(Operation::Migrate.of(0), after, false, |driver, Common { queue, waits, after, event }| {
                driver.clEnqueueMigrateMemObjects(queue, 1, &raw const buffer, flags, waits, after, event)
            });
        migration.map(drop)
    }

    /// An event that follows all that was enqueued.
    pub fn mark(&self) -> Result<Event> {
        self.enqueue_watched(Operation::Mark.of(0), &[], |driver, Common { queue, waits, after, event }| {
            driver.clEnqueueMarkerWithWaitList(queue, waits, after, event)
        })
    }

    /// Has the device start on what was enqueued. No other queue may wait for a command before this.
    pub fn flush(&self) -> Result<()> {
        self.with_current(|queue, _| queue.flush()).map_err(failed_to("start its work"))
    }

    /// Waits for all that was enqueued.
    pub fn finish(&self) -> Result<()> {
        self.with_current(|queue, _| queue.finish()).map_err(failed_to("complete its work"))
    }

    /// Has it take the times of its commands from now on, unless it does so already.
    pub fn start_recording(&self) -> Result<bool> {
        let mut recorder = self.lock_recorder();
        if recorder.is_some() {
            return Ok(false);
        }
        self.queue.finish().map_err(failed_to("complete its work"))?;
        *recorder = Some(Recorder::new(self.adapter)?);
        Ok(true)
    }

    /// Waits for the commands since `start_recording`, and gives their times.
    pub fn stop_recording(&self) -> Result<Vec<Timing>> {
        self.lock_recorder().take().map_or(Ok(Vec::new()), Recorder::finish)
    }

    /// Whether it takes the times of its commands.
    pub fn is_recording(&self) -> bool {
        self.with_current(|_, recorder| recorder.is_some())
    }

    fn lock_recorder(&self) -> RwLockWriteGuard<'_, Option<Recorder>> {
        self.recorder.write().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_current<R>(&self, action: impl FnOnce(&CommandQueue, Option<&Recorder>) -> R) -> R {
        let recorder = self.recorder.read().unwrap_or_else(PoisonError::into_inner);
        action(recorder.as_ref().map_or(&self.queue, |recorder| &recorder.queue), recorder.as_ref())
    }

    pub(super) fn handle(&self) -> cl_command_queue {
        self.queue.get()
    }

    pub(super) fn enqueue_watched(
        &self,
        subject: Subject,
        after: &[Event],
        command: impl FnOnce(&OpenCl, Common) -> Option<cl_int>,
    ) -> Result<Event> {
        self.enqueue(subject, after, true, command).map(|event| event.expect("it is watched"))
    }

    /// The way of every command to the driver. opencl3's own methods always ask for an event.
    pub(super) fn enqueue(
        &self,
        subject: Subject,
        after: &[Event],
        watched: bool,
        command: impl FnOnce(&OpenCl, Common) -> Option<cl_int>,
    ) -> Result<Option<Event>> {
        let (after, mut event): (SmallVec<[_; 4]>, _) = (after.iter().map(Event::handle).collect(), ptr::null_mut());
        self.with_current(|queue, recorder| {
            let timed =
                recorder.filter(|_| subject.operation != Operation::Mark).map(|recorder| (recorder, Instant::now()));
            let common = Common {
                queue: queue.get(),
                waits: after.len() as u32,
                after: if after.is_empty() { ptr::null() } else { after.as_ptr() },
                event: if watched || timed.is_some() { &raw mut event } else { ptr::null_mut() },
            };
            let before = self.position();
            self.adapter.attempt(subject.operation, || call_driver(|driver| command(driver, common)))?;
            // A command that another thread counted meanwhile may be behind this one in the queue.
            let was_alone = self.position.fetch_add(1, SeqCst) == before;
            let event = (watched || timed.is_some()).then(|| Event::new(event, self, before + u64::from(was_alone)));
            if let (Some((recorder, given)), Some(event)) = (timed, &event) {
                recorder.add(subject, given, event.clone());
            }
            Ok(event.filter(|_| watched))
        })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // A driver that is still compiling when the process exits can crash it.
        let is_sound = self.finish().is_ok();
        // SAFETY: nothing uses the field after this.
        let queue = unsafe { ManuallyDrop::take(&mut self.queue) };
        if is_sound {
            lock(&self.adapter.spare_queues).push(queue);
        }
    }
}
