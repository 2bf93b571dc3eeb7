//! Copies between the host and a device. Large ones go through [staging](super::staging) if that is faster.

use std::{mem::MaybeUninit, ptr};

use arraze_compiler::{
    error::Result,
    graph::{DType, Native},
};
use opencl3::types::cl_bool;

use super::{Event, Memory, Operation, Owner, Queue, queue::Common, staging::Staging};

impl Queue {
    /// Copies `bytes` to `offset` in `memory`, and returns once they have been taken.
    pub fn write(&self, memory: &Memory, offset: usize, bytes: &[u8], after: &[Event]) -> Result<Event> {
        if Staging::suits(self, bytes.len()) {
            // Other threads may use the staging memory while this one waits.
            after.iter().try_for_each(Event::wait)?;
            if let Some(done) = self.adapter().upload_staging.write(self, memory, offset, bytes) {
                return done;
            }
        }
        // SAFETY: the write blocks, so the driver is done with `bytes` before the borrow ends.
        unsafe { self.enqueue_write(memory, offset, bytes, after, true) }
    }

    /// Starts a copy of the owner's bytes to the start of `memory`.
    pub fn start_write(&self, memory: &Memory, owner: Owner, after: &[Event]) -> Result<Writing> {
        let bytes = (*owner).as_ref();
        if Staging::suits(self, bytes.len()) {
            return Ok(Writing { event: self.write(memory, 0, bytes, after)?, owner: None });
        }
        // SAFETY: the bytes are immutable, and the `Writing` keeps their owner until the copy is over.
        let event = unsafe { self.enqueue_write(memory, 0, bytes, after, false) }?;
        Ok(Writing { event, owner: Some(owner) })
    }

    /// # Safety
    /// `from` stays valid and unchanged until the driver has taken it. The driver checks the range of `memory`.
    pub(super) unsafe fn enqueue_write(
        &self,
        memory: &Memory,
        offset: usize,
        from: *const [u8],
        after: &[Event],
        blocks: bool,
    ) -> Result<Event> {
        let (to, blocks) = (memory.handle(), cl_bool::from(blocks));
        self.enqueue_watched(
            Operation::Upload.of(from.len()),
            after,
            |driver, Common { queue, waits, after, event }| {
                driver.clEnqueueWriteBuffer(queue, to, blocks, offset, from.len(), from.cast(), waits, after, event)
            },
        )
        .and_then(|end| self.written(memory, from.len(), end))
    }

    /// Gives the end of the copy, unless it `blocks`.
    ///
    /// # Safety
    /// `to` stays valid, and nothing else uses it, until the copy is over. The driver checks the range of `memory`.
    pub(super) unsafe fn enqueue_read(
        &self,
        memory: &Memory,
        offset: usize,
        to: *mut [u8],
        blocks: bool,
    ) -> Result<Option<Event>> {
        self.enqueue(Operation::Download.of(to.len()), &[], !blocks, |driver, Common { queue, waits, after, event }| {
            let (from, blocks) = (memory.handle(), cl_bool::from(blocks));
            driver.clEnqueueReadBuffer(queue, from, blocks, offset, to.len(), to.cast(), waits, after, event)
        })
    }
}

/// A copy to the device that is under way. If it has an owner to keep, dropping it waits for the copy.
pub struct Writing {
    event: Event,
    owner: Option<Owner>,
}

impl Writing {
    /// The end of the copy.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// The memory of the host that it keeps alive.
    pub fn kept_bytes(&self) -> usize {
        self.owner.as_ref().map_or(0, |owner| (**owner).as_ref().len())
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        if self.owner.is_some() {
            let _ = self.event.wait();
        }
    }
}

/// Where bytes are read from.
pub enum Source<'a> {
    Host(&'a [u8]),
    /// A buffer, as it is once the queue has done its earlier commands.
    Device(&'a Queue, &'a Memory),
}

impl Source<'_> {
    /// Copies `len` elements, from the byte `offset`, into an empty vector with room for them.
    pub fn read<T: Native>(&self, offset: usize, mut into: Vec<T>, len: usize) -> Result<Vec<T>> {
        into.clear();
        let room: &mut [MaybeUninit<T>] = &mut into.spare_capacity_mut()[..len];
        let bytes = ptr::slice_from_raw_parts_mut(room.as_mut_ptr().cast::<u8>(), size_of_val(room));
        // SAFETY: these are the bytes of `room`, which nothing else refers to.
        unsafe { self.read_raw(offset, bytes) }?;
        if T::DTYPE == DType::Bool {
            // SAFETY: they have all been written.
            unsafe { &mut *bytes }.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        // SAFETY: `len` elements have been written. Any bits are a number, and each `bool` is now 0 or 1.
        unsafe { into.set_len(len) };
        Ok(into)
    }

    /// Fills `into` from the byte `offset`.
    pub fn read_into(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        // SAFETY: the borrow is exclusive.
        unsafe { self.read_raw(offset, into) }
    }

    /// # Safety
    /// `to` may be written, and nothing else uses it, until this returns.
    unsafe fn read_raw(&self, offset: usize, to: *mut [u8]) -> Result<()> {
        match *self {
            _ if to.is_empty() => Ok(()),
            Source::Host(bytes) => {
                let from = &bytes[offset..][..to.len()];
                // SAFETY: both have this length, and the caller answers for `to`.
                unsafe { ptr::copy_nonoverlapping(from.as_ptr(), to.cast(), from.len()) };
                Ok(())
            }
            Source::Device(queue, memory) => {
                // SAFETY: the caller answers for `to`, and the staged read is over when it returns.
                let staged = || unsafe { queue.adapter().download_staging.read(queue, memory, offset, to) };
                // SAFETY: likewise, as this one blocks.
                let plain = || unsafe { queue.enqueue_read(memory, offset, to, true) }.map(drop);
                Staging::suits(queue, to.len()).then(staged).flatten().unwrap_or_else(plain)
            }
        }
    }
}
