//! Tells the program how far a streamed kernel has come.

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use arraze_compiler::graph::Site;

use crate::{Device, lock};

/// How far a kernel has come that runs in pieces. `Display` gives a percentage and the line that it computes.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    done: usize,
    total: usize,
    site: Site,
}

impl Progress {
    pub(super) fn new(done: usize, total: usize, site: Site) -> Progress {
        Progress { done, total, site }
    }

    /// The share of its work that is done: above 0, and exactly 1 after its last piece.
    pub fn fraction(&self) -> f64 {
        self.done as f64 / self.total as f64
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}% of {}", (100.0 * self.fraction()).floor(), self.site)
    }
}

type Show = Arc<dyn Fn(&Progress) + Send + Sync>;

/// Whoever wants to know.
#[derive(Default)]
pub struct Watcher(Mutex<Option<Show>>);

impl Watcher {
    /// No lock is held while the user's function runs.
    pub(super) fn tell(&self, progress: &Progress) {
        let show = lock(&self.0).clone();
        show.inspect(|show| show(progress));
    }
}

impl Device {
    /// Has `show` called after each piece of a kernel whose arrays do not fit on this device, or on its member.
    ///
    /// It runs on the thread that enqueues the pieces, and replaces any earlier function.
    ///
    /// ```
    /// use arraze::prelude::*;
    ///
    /// let device = Device::auto()?;
    /// device.set_memory_budget(4 << 20)?;
    /// device.on_progress(|progress| eprint!("\r{progress}"));
    /// let doubled = device.jit(|x: Expr1<f32>| 2.0 * x).call(Array1::ones(1 << 22))?;
    /// assert_eq!(doubled.to_ndarray()?[12345], 2.0);
    /// # Ok::<(), arraze::Error>(())
    /// ```
    pub fn on_progress(&self, show: impl Fn(&Progress) + Send + Sync + 'static) {
        let show: Show = Arc::new(show);
        for engine in self.parts().chain([self]).filter_map(Device::engine) {
            *lock(&engine.watcher.0) = Some(show.clone());
        }
    }
}
