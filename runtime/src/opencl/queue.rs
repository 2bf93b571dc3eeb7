//! Commands, which a queue runs in order, and the events that mark their ends.

use std::{ptr, sync::Arc};

use arraze_compiler::{
    error::Result,
    graph::{DType, Native},
};
use opencl3::{
    command_queue::{self, CommandQueue},
    error_codes::{CL_SUCCESS, ClError, DLOPEN_FUNCTION_NOT_AVAILABLE},
    event::CL_COMPLETE,
    types::{CL_BLOCKING, CL_NON_BLOCKING, cl_bool, cl_event, cl_int},
};

use super::{Adapter, Kernel, Memory, Owner, failed_to};

/// The end of a command. Clones share it.
#[derive(Clone)]
pub struct Event(Arc<opencl3::event::Event>);

impl Event {
    fn new(handle: cl_event) -> Event {
        Event(Arc::new(opencl3::event::Event::new(handle)))
    }

    /// Takes what the driver answered when it was given a command.
    fn of(command: Result<cl_event, cl_int>, action: &'static str) -> Result<Event> {
        command.map(Event::new).map_err(|status| failed_to(action)(ClError(status)))
    }

    /// Waits for it.
    pub fn wait(&self) -> Result<()> {
        self.0.wait().map_err(failed_to("complete its work"))
    }

    /// Whether `wait` would return at once, with success or not.
    pub fn is_over(&self) -> bool {
        self.0.command_execution_status().map_or(true, |status| status.0 <= CL_COMPLETE)
    }
}

impl PartialEq for Event {
    fn eq(&self, other: &Event) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// An in-order queue.
pub struct Queue {
    adapter: &'static Adapter,
    queue: CommandQueue,
}

impl Queue {
    /// A new queue on `adapter`.
    pub fn new(adapter: &'static Adapter) -> Result<Queue> {
        let queue = CommandQueue::create_default(adapter.context()?, 0).map_err(failed_to("create a queue"))?;
        Ok(Queue { adapter, queue })
    }

    /// The device that runs it.
    pub fn adapter(&self) -> &'static Adapter {
        self.adapter
    }

    /// Enqueues a kernel whose arguments are all set. An event costs time, so there is one only if it is `watched`.
    pub fn launch(
        &self,
        kernel: &Kernel,
        grid: &[usize],
        group: Option<&[usize]>,
        watched: bool,
    ) -> Result<Option<Event>> {
        assert!(group.is_none_or(|group| group.len() == grid.len()), "a work-group has the rank of its grid");
        let (rank, grid, group) = (grid.len() as u32, grid.as_ptr(), group.map_or(ptr::null(), <[usize]>::as_ptr));
        let (queue, kernel, mut event) = (self.queue.get(), kernel.handle(), ptr::null_mut());
        let out = if watched { &raw mut event } else { ptr::null_mut() };
        // opencl3's own method always asks for an event.
        let status = cl3::load_library().as_ref().ok().and_then(|driver| {
            driver.clEnqueueNDRangeKernel(queue, kernel, rank, ptr::null(), grid, group, 0, ptr::null(), out)
        });
        match status.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE) {
            CL_SUCCESS => Ok(watched.then(|| Event::new(event))),
            status => Err(failed_to("launch a kernel")(ClError(status))),
        }
    }

    /// Copies `bytes` to the start of `memory`, and returns once they have been taken.
    pub fn write(&self, memory: &Memory, bytes: &[u8]) -> Result<Event> {
        // SAFETY: the write blocks, so the driver is done with `bytes` before the borrow ends.
        unsafe { self.enqueue_write(memory, bytes, CL_BLOCKING) }
    }

    /// Enqueues a copy of the owner's bytes to the start of `memory`.
    pub fn start_write(&self, memory: &Memory, owner: Owner) -> Result<Writing> {
        // SAFETY: the bytes are immutable, and the `Writing` keeps their owner until the copy is over.
        let event = unsafe { self.enqueue_write(memory, (*owner).as_ref(), CL_NON_BLOCKING) }?;
        Ok(Writing { event, _owner: owner })
    }

    /// # Safety
    /// `bytes` stay valid and unchanged until the driver has taken them.
    unsafe fn enqueue_write(&self, memory: &Memory, bytes: &[u8], blocking: cl_bool) -> Result<Event> {
        let (queue, to, from) = (self.queue.get(), memory.handle(), bytes.as_ptr().cast());
        // SAFETY: the caller keeps the bytes, and the driver checks that the buffer has room for them.
        let command =
            unsafe { command_queue::enqueue_write_buffer(queue, to, blocking, 0, bytes.len(), from, 0, ptr::null()) };
        Event::of(command, "copy an array to the device")
    }

    /// Copies `len` elements from the start of `memory`, once `after` is over, into an empty vector with room for them.
    pub fn read<T: Native>(&self, memory: &Memory, after: &Event, into: Vec<T>, len: usize) -> Result<Vec<T>> {
        self.enqueue_read(memory, after, into, len, CL_BLOCKING)?.wait()
    }

    /// As `read`, without waiting.
    pub fn start_read<T: Native>(
        &self,
        memory: &Memory,
        after: &Event,
        into: Vec<T>,
        len: usize,
    ) -> Result<Reading<T>> {
        self.enqueue_read(memory, after, into, len, CL_NON_BLOCKING)
    }

    fn enqueue_read<T: Native>(
        &self,
        memory: &Memory,
        after: &Event,
        mut into: Vec<T>,
        len: usize,
        blocking: cl_bool,
    ) -> Result<Reading<T>> {
        into.clear();
        let to = into.spare_capacity_mut()[..len].as_mut_ptr().cast();
        let (queue, from, bytes, after) = (self.queue.get(), memory.handle(), len * size_of::<T>(), after.0.get());
        // SAFETY: `into` has room for the bytes, and the `Reading` keeps it untouched until the copy is over.
        let command = unsafe { command_queue::enqueue_read_buffer(queue, from, blocking, 0, bytes, to, 1, &after) };
        Ok(Reading { event: Event::of(command, "copy an array from the device")?, elements: into, len })
    }

    /// Enqueues a copy of the first `bytes` of one buffer to another.
    pub fn copy(&self, from: &Memory, to: &Memory, bytes: usize) -> Result<Event> {
        let (queue, from, to) = (self.queue.get(), from.handle(), to.handle());
        // SAFETY: both are live buffers, and the driver checks the ranges.
        let command = unsafe { command_queue::enqueue_copy_buffer(queue, from, to, 0, 0, bytes, 0, ptr::null()) };
        Event::of(command, "copy an array")
    }

    /// Enqueues the setting of the first `bytes` of `memory` to `value`.
    pub fn fill(&self, memory: &Memory, value: u8, bytes: usize) -> Result<Event> {
        let (queue, to, pattern) = (self.queue.get(), memory.handle(), (&raw const value).cast());
        // SAFETY: the driver copies the one byte of the pattern before it returns, and checks the range.
        let command = unsafe { command_queue::enqueue_fill_buffer(queue, to, pattern, 1, 0, bytes, 0, ptr::null()) };
        Event::of(command, "fill an array")
    }

    /// An event that follows all that was enqueued.
    pub fn mark(&self) -> Result<Event> {
        // SAFETY: the list of events is empty.
        let command = unsafe { command_queue::enqueue_marker_with_wait_list(self.queue.get(), 0, ptr::null()) };
        Event::of(command, "mark its work")
    }

    /// Has the device start on what was enqueued.
    pub fn flush(&self) -> Result<()> {
        self.queue.flush().map_err(failed_to("start its work"))
    }

    /// Waits for all that was enqueued.
    pub fn finish(&self) -> Result<()> {
        self.queue.finish().map_err(failed_to("complete its work"))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // A driver that is still compiling when the process exits can crash it.
        let _ = self.finish();
    }
}

/// A copy to the device that is under way. Dropping it waits for the copy.
pub struct Writing {
    event: Event,
    _owner: Owner,
}

impl Writing {
    /// The end of the copy.
    pub fn event(&self) -> &Event {
        &self.event
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        let _ = self.event.wait();
    }
}

/// A copy to the host that is under way. Dropping it waits for the copy.
pub struct Reading<T> {
    event: Event,
    elements: Vec<T>,
    len: usize,
}

impl<T: Native> Reading<T> {
    /// The end of the copy.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Waits for the elements.
    pub fn wait(mut self) -> Result<Vec<T>> {
        self.event.wait()?;
        let mut elements = std::mem::take(&mut self.elements);
        if T::DTYPE == DType::Bool {
            // SAFETY: the driver has written `len` bytes there, and nothing else refers to them.
            let bytes = unsafe { std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast::<u8>(), self.len) };
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        // SAFETY: the driver has written `len` elements. Any bits are a number, and each `bool` is now 0 or 1.
        unsafe { elements.set_len(self.len) };
        Ok(elements)
    }
}

impl<T> Drop for Reading<T> {
    fn drop(&mut self) {
        if self.elements.capacity() > 0 {
            let _ = self.event.wait();
        }
    }
}
