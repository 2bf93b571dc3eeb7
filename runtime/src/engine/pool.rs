//! Buffers for reuse: a fresh one costs a GPU's driver as much as dozens of launches, and a CPU a fault for each page.
//!
//! A buffer returns as soon as its lease is dropped, perhaps with work on it still queued. That is safe because the
//! next user's work joins the same in-order queue.

use std::{
    ops::Deref,
    sync::{Arc, Mutex},
};

use arraze_compiler::error::{Error, ErrorKind, Report, Result};
use rustc_hash::FxHashMap;

use crate::{
    lock,
    opencl::{Memory, Queue},
    stats::{Counters, Held},
};

const SMALLEST_CLASS: usize = 256;
/// Sizes are rounded up to one of so many between powers of two, which wastes at most an eighth.
const CLASSES_PER_DOUBLING: usize = 8;
/// Idle buffers may fill one part in so many of the device's memory.
const IDLE_SHARE: usize = 8;

/// The buffers of one queue.
pub struct Pool {
    queue: Arc<Queue>,
    counters: Arc<Counters>,
    capacity: usize,
    idle: Mutex<Idle>,
}

struct Block {
    memory: Memory,
    _held: Held,
}

#[derive(Default)]
struct Idle {
    /// For each size, its buffers and when one last came back.
    classes: FxHashMap<usize, (Vec<Block>, u64)>,
    bytes: usize,
    clock: u64,
    /// Bytes handed back to the driver, which it keeps until the queue has run past their last use.
    lingering_bytes: usize,
}

impl Pool {
    /// A pool that holds at most `capacity` bytes, in use and idle together.
    pub fn new(queue: Arc<Queue>, counters: Arc<Counters>, capacity: usize) -> Arc<Pool> {
        Arc::new(Pool { queue, counters, capacity, idle: Mutex::default() })
    }

    /// A buffer of at least `bytes` bytes, which is not zero.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<Lease> {
        let size = size_class(bytes);
        // Rounding must not push an array that fits over a limit.
        let size = if size > self.queue.adapter().max_buffer_bytes.min(self.capacity) { bytes } else { size };
        let reused = lock(&self.idle).take(size);
        let block = match reused {
            Some(block) => block,
            None => self.allocate(size).map_err(|cause| self.no_room(bytes, cause))?,
        };
        Ok(Lease { block: Some(block), pool: self.clone() })
    }

    /// Runs `attempt`, and if memory is short, again without the idle buffers. A GPU's driver may allocate only
    /// when a buffer is first used, so this goes around commands too.
    pub fn with_room<R>(&self, mut attempt: impl FnMut() -> Result<R>) -> Result<R> {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => self.free_idle().and_then(|()| attempt()),
            outcome => outcome,
        }
    }

    /// Adds the sizes to an error that is about memory.
    pub fn no_room(&self, bytes: usize, cause: Error) -> Error {
        if cause.kind() != ErrorKind::OutOfMemory {
            return cause;
        }
        let adapter = self.queue.adapter();
        let message = format!(
            "no room for an array of {bytes} bytes on `{}`: {cause}\n\
             note: {} of its {} bytes are in use, and it promises buffers of up to {} bytes",
            adapter.name,
            self.counters.read().live_bytes,
            self.capacity,
            adapter.max_buffer_bytes,
        );
        Report::new(ErrorKind::OutOfMemory, message).into()
    }

    fn allocate(&self, size: usize) -> Result<Block> {
        self.with_room(|| {
            // Drivers promise more than they have, and fail later, so the sum is ours to check.
            let held = self.counters.read().live_bytes as usize + lock(&self.idle).lingering_bytes;
            if size > self.capacity.saturating_sub(held) {
                return Err(Report::new(ErrorKind::OutOfMemory, "it is more than is free").into());
            }
            Ok(Block { memory: Memory::allocate(self.queue.adapter(), size)?, _held: self.counters.hold(size) })
        })
    }

    fn free_idle(&self) -> Result<()> {
        drop(std::mem::take(&mut *lock(&self.idle)));
        self.queue.finish()
    }
}

fn size_class(bytes: usize) -> usize {
    let bytes = bytes.max(SMALLEST_CLASS);
    bytes.next_multiple_of((1 << bytes.ilog2()) / CLASSES_PER_DOUBLING)
}

impl Idle {
    fn take(&mut self, size: usize) -> Option<Block> {
        let block = self.classes.get_mut(&size)?.0.pop()?;
        self.bytes -= size;
        Some(block)
    }

    /// Keeps `block`, and frees buffers of the sizes unused for longest until at most `limit` bytes are idle.
    fn put(&mut self, block: Block, limit: usize) {
        let size = block.memory.bytes();
        if size > limit {
            self.lingering_bytes += size;
            return;
        }
        self.clock += 1;
        self.bytes += size;
        let (blocks, last_use) = self.classes.entry(size).or_default();
        blocks.push(block);
        *last_use = self.clock;
        while self.bytes > limit {
            let stocked = self.classes.iter().filter(|(_, (blocks, _))| !blocks.is_empty());
            let (&stalest, _) = stocked.min_by_key(|(_, (_, last_use))| last_use).expect("some bytes are idle");
            self.take(stalest);
            self.lingering_bytes += stalest;
        }
    }
}

/// A buffer that returns to its pool when it is dropped.
pub struct Lease {
    block: Option<Block>,
    pool: Arc<Pool>,
}

impl Deref for Lease {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.block.as_ref().expect("only `drop` takes it").memory
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            lock(&self.pool.idle).put(block, self.pool.capacity / IDLE_SHARE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KIB: usize = 1 << 10;

    fn pool_of(capacity: usize) -> Arc<Pool> {
        let adapter = crate::opencl::installed().adapters.first().expect("the tests need an OpenCL driver");
        Pool::new(Arc::new(Queue::new(adapter).unwrap()), Arc::default(), capacity)
    }

    fn live(pool: &Pool) -> usize {
        pool.counters.read().live_bytes as usize
    }

    #[test]
    fn a_class_wastes_at_most_an_eighth() {
        for bytes in (SMALLEST_CLASS..1 << 20).step_by(97) {
            assert!((bytes..=bytes + bytes / 8).contains(&size_class(bytes)), "{bytes}");
        }
        assert_eq!([1, 1024, 1025].map(size_class), [256, 1024, 1152]);
    }

    #[test]
    fn idle_bytes_are_bounded_and_the_stalest_go_first() -> Result<()> {
        let pool = pool_of(IDLE_SHARE * 10 * KIB);
        for size in [4, 2, 3, 5, 11] {
            pool.take(size * KIB)?;
        }
        assert_eq!(live(&pool), (2 + 3 + 5) * KIB);
        Ok(())
    }

    #[test]
    fn idle_buffers_make_room_and_leased_ones_do_not() -> Result<()> {
        let pool = pool_of(64 * KIB);
        pool.take(8 * KIB)?;
        let _most = pool.take(60 * KIB)?;
        assert_eq!(live(&pool), 60 * KIB);
        let error = pool.take(5000).err().expect("4 KiB are free");
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        assert!(error.to_string().contains("5000 bytes"), "{error}");
        pool.take(4 * KIB).map(drop)
    }
}
