//! The device's memory: its budget, and blocks for reuse. A fresh block costs a GPU's driver as much as dozens of
//! launches, and a CPU a fault for each page.
//!
//! A block returns as soon as its lease is dropped, perhaps with work on it still queued. Its next user inherits the
//! [`LastUse`], and so waits for that work if it is on another queue. Nothing here waits: see [`room`](super::room).

use std::{
    collections::VecDeque,
    ops::Deref,
    sync::{
        Arc, Mutex, Weak,
        atomic::{
            AtomicBool, AtomicU64, AtomicUsize,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

use arraze_compiler::error::Result;
use rustc_hash::FxHashMap;

use super::buffer::Buffer;
use crate::{
    lock,
    opencl::{Adapter, Event, Memory},
    stats::{Counters, Held},
};

const SMALLEST_CLASS: usize = 256;
/// Sizes are rounded up to one of so many between powers of two, which wastes at most an eighth.
const CLASSES_PER_DOUBLING: usize = 8;
/// Idle blocks may fill one part in so many of the device's memory.
pub const IDLE_SHARE: usize = 8;
/// An upload takes a fresh block rather than wait for a kernel, until so many of its size have kernels queued.
const UPLOADS_AHEAD: usize = 2;

/// The blocks of one engine.
pub struct Pool {
    adapter: &'static Adapter,
    counters: Arc<Counters>,
    budget: AtomicUsize,
    idle_limit: usize,
    stock: Mutex<Stock>,
}

/// What a block is wanted for first.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// A command on the kernels' queue.
    Work,
    /// An upload, while the kernels' queue has `passed` this position.
    Upload { passed: u64 },
}

/// The commands that may still use some memory.
#[derive(Clone, Default)]
pub struct LastUse {
    /// A position in the kernels' queue.
    pub work: u64,
    /// An upload that no command of that queue follows.
    pub upload: Option<Event>,
}

/// Memory that was handed back to the driver, which keeps it until its last use is over.
#[derive(Clone, Default)]
pub struct Lingering {
    pub bytes: usize,
    pub last_use: LastUse,
}

struct Block {
    memory: Memory,
    _held: Held,
}

#[derive(Default)]
struct Stock {
    /// For each size, its idle blocks in the order of their return, and when the last came.
    idle: FxHashMap<usize, (VecDeque<(Block, LastUse)>, u64)>,
    idle_bytes: usize,
    /// Leased, idle and lingering: all that counts against the budget.
    committed_bytes: usize,
    lingering: Lingering,
    /// The buffer of each lease.
    tenants: FxHashMap<u64, Weak<Buffer>>,
    clock: u64,
}

impl Pool {
    pub fn new(adapter: &'static Adapter, counters: Arc<Counters>, budget: usize) -> Arc<Pool> {
        let idle_limit = adapter.memory_bytes / IDLE_SHARE;
        Arc::new(Pool { adapter, counters, budget: budget.into(), idle_limit, stock: Mutex::default() })
    }

    pub fn budget(&self) -> usize {
        self.budget.load(Relaxed)
    }

    pub fn set_budget(&self, bytes: usize) {
        // Under the lock, so that no block is granted by the old budget afterwards.
        let _stock = lock(&self.stock);
        self.budget.store(bytes, Relaxed);
    }

    /// The size of the block for so many bytes.
    pub fn charge(&self, bytes: usize) -> usize {
        let size = size_class(bytes);
        // Rounding must not push an array that fits over a limit.
        if size > self.adapter.max_buffer_bytes.min(self.budget()) { bytes } else { size }
    }

    /// All that counts against the budget.
    pub fn committed_bytes(&self) -> usize {
        lock(&self.stock).committed_bytes
    }

    /// A block for `buffer`, or `None` if the budget has no room for one.
    pub fn take(self: &Arc<Self>, buffer: &Arc<Buffer>, purpose: Purpose) -> Result<Option<Lease>> {
        let size = self.charge(buffer.bytes);
        let mut stock = lock(&self.stock);
        let has_room = size <= self.budget().saturating_sub(stock.committed_bytes);
        let (block, last_use) = match stock.reuse(size, purpose, has_room) {
            Some(idle) => idle,
            None if has_room => {
                stock.committed_bytes += size;
                drop(stock);
                let memory = Memory::allocate(self.adapter, size);
                stock = lock(&self.stock);
                let memory = memory.inspect_err(|_| stock.committed_bytes -= size)?;
                (Block { memory, _held: self.counters.hold(size) }, LastUse::default())
            }
            None => return Ok(None),
        };
        let number = stock.tick();
        stock.tenants.insert(number, Arc::downgrade(buffer));
        Ok(Some(Lease {
            block: Some(block),
            pool: self.clone(),
            number,
            used_at: last_use.work.into(),
            wanted_at: 0.into(),
            is_arriving: last_use.upload.is_some().into(),
            upload: Mutex::new(last_use.upload),
            is_written: false.into(),
        }))
    }

    /// Hands idle blocks back to the driver until at most `limit` bytes are leased or idle. Gives all that lingers.
    pub fn shrink_to(&self, limit: usize) -> Lingering {
        let mut stock = lock(&self.stock);
        while stock.committed_bytes - stock.lingering.bytes > limit && stock.idle_bytes > 0 {
            stock.release_stalest();
        }
        stock.lingering.clone()
    }

    /// Notes that the last use of what `shrink_to` gave is over.
    pub fn forget(&self, lingering: Lingering) {
        let mut stock = lock(&self.stock);
        stock.committed_bytes -= lingering.bytes;
        stock.lingering.bytes -= lingering.bytes;
    }

    /// The buffers that have blocks.
    pub fn tenants(&self) -> Vec<Weak<Buffer>> {
        lock(&self.stock).tenants.values().cloned().collect()
    }
}

/// The most that a pool charges for so many bytes.
pub fn size_class(bytes: usize) -> usize {
    let bytes = bytes.max(SMALLEST_CLASS);
    bytes.checked_next_multiple_of((1 << bytes.ilog2()) / CLASSES_PER_DOUBLING).unwrap_or(bytes)
}

impl Stock {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// A kernel gets the block that is likeliest to be in a cache, and an upload the one that is soonest free.
    fn reuse(&mut self, size: usize, purpose: Purpose, has_room: bool) -> Option<(Block, LastUse)> {
        let blocks = &mut self.idle.get_mut(&size)?.0;
        let block = match purpose {
            Purpose::Work => blocks.pop_back(),
            Purpose::Upload { passed } => {
                let (at, (_, soonest)) = blocks.iter().enumerate().take(8).min_by_key(|(_, (_, last))| last.work)?;
                let prefers_fresh = soonest.work > passed && blocks.len() < UPLOADS_AHEAD && has_room;
                if prefers_fresh { None } else { blocks.remove(at) }
            }
        };
        block.inspect(|_| self.idle_bytes -= size)
    }

    /// Keeps `block`, and releases blocks of the sizes unused for longest until at most `limit` bytes are idle.
    fn put(&mut self, block: Block, last_use: LastUse, limit: usize) {
        let size = block.memory.bytes();
        if size > limit {
            return self.release(block, last_use);
        }
        let now = self.tick();
        let (blocks, last_return) = self.idle.entry(size).or_default();
        blocks.push_back((block, last_use));
        *last_return = now;
        self.idle_bytes += size;
        while self.idle_bytes > limit {
            self.release_stalest();
        }
    }

    fn release_stalest(&mut self) {
        self.idle.retain(|_, (blocks, _)| !blocks.is_empty());
        let stalest = self.idle.values_mut().min_by_key(|(_, last_return)| *last_return);
        let (block, last_use) = stalest.and_then(|(blocks, _)| blocks.pop_front()).expect("some bytes are idle");
        self.idle_bytes -= block.memory.bytes();
        self.release(block, last_use);
    }

    fn release(&mut self, block: Block, last_use: LastUse) {
        let Lingering { bytes, last_use: LastUse { work, upload } } = &mut self.lingering;
        *bytes += block.memory.bytes();
        *work = last_use.work.max(*work);
        *upload = upload.take().into_iter().chain(last_use.upload).max_by_key(Event::position);
    }
}

/// A block that returns to its pool when it is dropped.
pub struct Lease {
    block: Option<Block>,
    pool: Arc<Pool>,
    number: u64,
    used_at: AtomicU64,
    wanted_at: AtomicU64,
    /// The latest upload to the block.
    upload: Mutex<Option<Event>>,
    /// Whether the kernels' queue has yet to wait for that upload.
    is_arriving: AtomicBool,
    is_written: AtomicBool,
}

impl Lease {
    /// A position in the kernels' queue that no command on the block is beyond.
    pub fn used_at(&self) -> u64 {
        self.used_at.load(Relaxed)
    }

    /// Where the kernels' queue was when it was last used, uploaded or asked for.
    pub fn wanted_at(&self) -> u64 {
        self.wanted_at.load(Relaxed).max(self.used_at())
    }

    /// Notes that it is no candidate for spilling, at this position of the kernels' queue.
    pub fn note_wanted(&self, position: u64) {
        self.wanted_at.store(position, Relaxed);
    }

    /// The latest upload to the block, which whatever is not on the kernels' queue must wait for.
    pub fn upload(&self) -> Option<Event> {
        lock(&self.upload).clone()
    }

    /// That upload, if the kernels' queue must wait for it too.
    pub fn arrival(&self) -> Option<Event> {
        self.is_arriving.load(Acquire).then(|| self.upload()).flatten()
    }

    /// Whether any command has been given it.
    pub fn is_written(&self) -> bool {
        self.is_written.load(Relaxed)
    }

    /// Notes a command of the kernels' queue, at or before `position`, that waited for its arrival.
    pub fn note_work(&self, position: u64) {
        self.used_at.fetch_max(position, Relaxed);
        self.is_arriving.store(false, Release);
        self.is_written.store(true, Relaxed);
    }

    /// Notes that it has its contents at `done`.
    pub fn note_upload(&self, done: Event) {
        *lock(&self.upload) = Some(done);
        self.is_arriving.store(true, Release);
        self.is_written.store(true, Relaxed);
    }
}

impl Deref for Lease {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.block.as_ref().expect("only `drop` takes it").memory
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let last_use = LastUse { work: self.used_at(), upload: self.arrival() };
        let (block, mut stock) = (self.block.take().expect("it is dropped once"), lock(&self.pool.stock));
        stock.tenants.remove(&self.number);
        stock.put(block, last_use, self.pool.idle_limit);
    }
}
