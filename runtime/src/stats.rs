//! What a device counts.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

/// Counts of what was enqueued since a device was opened or its counters were reset. Bytes are arrays' alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Stats {
    /// Bytes held on the device now, the idle part of the pool included.
    pub live_bytes: u64,
    /// The most that `live_bytes` has been.
    pub peak_bytes: u64,
    /// Bytes from the host (used in place too) or another device, spilled ones included; not plain numbers.
    pub uploaded_bytes: u64,
    /// Bytes that the program read back.
    pub downloaded_bytes: u64,
    /// Bytes moved to the host to keep within the budget.
    pub spilled_bytes: u64,
    /// Bytes that the members of a group in this process sent to other members.
    pub exchanged_bytes: u64,
    /// Programs built from source by the driver; one found in a cache does not count.
    pub builds: u64,
    /// Kernels launched.
    pub launches: u64,
}

impl Stats {
    /// The counts of two devices together.
    pub(crate) fn plus(self, other: Stats) -> Stats {
        Stats {
            live_bytes: self.live_bytes + other.live_bytes,
            peak_bytes: self.peak_bytes + other.peak_bytes,
            uploaded_bytes: self.uploaded_bytes + other.uploaded_bytes,
            downloaded_bytes: self.downloaded_bytes + other.downloaded_bytes,
            spilled_bytes: self.spilled_bytes + other.spilled_bytes,
            exchanged_bytes: self.exchanged_bytes + other.exchanged_bytes,
            builds: self.builds + other.builds,
            launches: self.launches + other.launches,
        }
    }
}

/// A number that any thread may add to.
#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Counts `amount` more.
    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// The running form of [`Stats`].
#[derive(Default)]
pub struct Counters {
    live_bytes: Counter,
    peak_bytes: Counter,
    pub uploaded_bytes: Counter,
    pub downloaded_bytes: Counter,
    pub spilled_bytes: Counter,
    pub exchanged_bytes: Counter,
    pub builds: Counter,
    pub launches: Counter,
}

impl Counters {
    /// Counts `bytes` as live until the result is dropped.
    pub fn hold(self: &Arc<Self>, bytes: usize) -> Held {
        let before = self.live_bytes.0.fetch_add(bytes as u64, Relaxed);
        self.peak_bytes.0.fetch_max(before + bytes as u64, Relaxed);
        Held { counters: self.clone(), bytes }
    }

    /// The counts as they are now.
    pub fn read(&self) -> Stats {
        Stats {
            live_bytes: self.live_bytes.get(),
            peak_bytes: self.peak_bytes.get(),
            uploaded_bytes: self.uploaded_bytes.get(),
            downloaded_bytes: self.downloaded_bytes.get(),
            spilled_bytes: self.spilled_bytes.get(),
            exchanged_bytes: self.exchanged_bytes.get(),
            builds: self.builds.get(),
            launches: self.launches.get(),
        }
    }

    /// Starts again from what is held now.
    pub fn reset(&self) {
        self.peak_bytes.0.store(self.live_bytes.get(), Relaxed);
        for counter in [
            &self.uploaded_bytes,
            &self.downloaded_bytes,
            &self.spilled_bytes,
            &self.exchanged_bytes,
            &self.builds,
            &self.launches,
        ] {
            counter.0.store(0, Relaxed);
        }
    }
}

/// A part of [`Stats::live_bytes`].
pub struct Held {
    counters: Arc<Counters>,
    bytes: usize,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.counters.live_bytes.0.fetch_sub(self.bytes as u64, Relaxed);
    }
}
