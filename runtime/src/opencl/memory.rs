//! Buffers: the driver's own, and those that stand for memory of the host.

use std::{
    cell::Cell,
    ffi::c_void,
    marker::PhantomData,
    ptr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use arraze_compiler::error::{ErrorKind, Report, Result};
use opencl3::{
    error_codes::ClError,
    memory::{self, Buffer, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_ONLY, CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR, ClMem},
    types::{cl_mem, cl_mem_flags},
};

use super::{
    Adapter, Event, Operation, Queue, failed_to,
    system::{HUGE_ALLOCATION, prefer_huge_pages},
};
use crate::DeviceKind;

/// Immutable bytes of the host, which stay where they are for as long as it lives.
pub type Owner = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// What kernels may assume of the address of a buffer that [`Memory::allocate`] made.
const ALIGNMENT: usize = 128;

/// A buffer, which is never empty. The driver keeps it for work that was enqueued before it was dropped.
pub struct Memory {
    buffer: Buffer<u8>,
    bytes: usize,
    /// No other buffer ever has it, as one may have its handle.
    pub(super) serial: u64,
}

impl Memory {
    /// A buffer with no particular contents.
    pub fn allocate(adapter: &Adapter, bytes: usize) -> Result<Memory> {
        if adapter.kinds != [DeviceKind::Cpu] || bytes < HUGE_ALLOCATION {
            // SAFETY: no memory of the host is involved.
            return unsafe { Memory::create(adapter, CL_MEM_READ_WRITE, ptr::null_mut(), bytes) };
        }
        // A CPU's driver would take small pages.
        let mut pages = Vec::<u8>::new();
        let refused = |_| Report::new(ErrorKind::OutOfMemory, "the system refused the allocation");
        pages.try_reserve_exact(bytes + ALIGNMENT).map_err(refused)?;
        prefer_huge_pages(pages.spare_capacity_mut());
        let start = pages.as_mut_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT));
        // SAFETY: `pages` has `bytes` bytes from `start`, which nothing else uses, and it outlives the buffer.
        unsafe { Memory::create(adapter, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, start, bytes) }?.keeping(pages)
    }

    /// A buffer in memory of the host that the device can reach by itself.
    pub(super) fn pinned(adapter: &Adapter, bytes: usize) -> Result<Memory> {
        // SAFETY: the memory is the driver's own.
        unsafe { Memory::create(adapter, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, ptr::null_mut(), bytes) }
    }

    /// A buffer through which kernels read the owner's bytes where they are.
    pub fn adopt(adapter: &Adapter, owner: Owner) -> Result<Memory> {
        // SAFETY: the bytes are immutable, and their owner outlives the buffer.
        unsafe { Memory::over(adapter, (*owner).as_ref()) }?.keeping(owner)
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn handle(&self) -> cl_mem {
        self.buffer.get()
    }

    /// # Safety
    /// `bytes` stay valid and unchanged until all work on the buffer is done.
    unsafe fn over(adapter: &Adapter, bytes: &[u8]) -> Result<Memory> {
        let flags = CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR;
        // SAFETY: the caller keeps the bytes, and nothing writes to a read-only buffer.
        unsafe { Memory::create(adapter, flags, bytes.as_ptr().cast_mut(), bytes.len()) }
    }

    /// # Safety
    /// `start` is null, or valid for `bytes` bytes in the way that `flags` say until all work on the buffer is done.
    unsafe fn create(adapter: &Adapter, flags: cl_mem_flags, start: *mut u8, bytes: usize) -> Result<Memory> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let context = adapter.context()?;
        // SAFETY: the caller answers for `start`.
        let create = || unsafe { Buffer::create(context, flags, bytes, start.cast()) };
        Ok(Memory {
            buffer: adapter.attempt(Operation::Allocate, create)?,
            bytes,
            serial: SERIALS.fetch_add(1, Relaxed),
        })
    }

    /// Has the driver drop `owner` when it destroys the buffer.
    fn keeping<O: Send + 'static>(self, owner: O) -> Result<Memory> {
        extern "C" fn drop_owner<O>(_: cl_mem, owner: *mut c_void) {
            // SAFETY: this is the box that was leaked below, and the driver calls once.
            drop(unsafe { Box::from_raw(owner.cast::<O>()) });
        }
        let owner = Box::into_raw(Box::new(owner)).cast();
        // SAFETY: `owner` is what `drop_owner` expects, and may be dropped on any thread at any later time.
        unsafe { memory::set_mem_object_destructor_callback(self.handle(), drop_owner::<O>, owner) }
            .map_err(|status| failed_to("watch a buffer")(ClError(status)))?;
        Ok(self)
    }
}

/// Borrowed bytes that the kernels of one queue read where they are. Dropping it waits until they have.
pub struct Loan<'a> {
    memory: Memory,
    queue: &'a Queue,
    last_reader: Cell<Option<Event>>,
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> Loan<'a> {
    /// Lends `bytes` to `queue`. The loan must not be leaked.
    pub fn new(queue: &'a Queue, bytes: &'a [u8]) -> Result<Loan<'a>> {
        // SAFETY: the loan holds the borrow, and its `drop` waits for the work.
        let memory = unsafe { Memory::over(queue.adapter(), bytes) }?;
        Ok(Loan { memory, queue, last_reader: Cell::new(None), bytes: PhantomData })
    }

    /// The buffer, for one more command.
    pub fn memory(&self) -> &Memory {
        self.last_reader.set(None);
        &self.memory
    }

    /// Names the latest launch that was given the buffer, so that `drop` need not wait for the whole queue.
    pub fn ends_with(&mut self, last_reader: Event) {
        self.last_reader.set(Some(last_reader));
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        // Work that failed reads nothing more, and whoever waits for its results is told.
        let _ = self.last_reader.get_mut().as_ref().map_or_else(|| self.queue.finish(), Event::wait);
    }
}
