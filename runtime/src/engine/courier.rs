//! Threads that wait for arrays and carry them to the host, while the program goes on.
//!
//! A driver's own background copy would not do: it cannot use our staging, some block all the same when the memory is
//! not pinned, and some run their callbacks late.
//!
//! A courier does its errands in order. So that no errand waits for a command that it does not need, one whose array
//! may be ready before those that are queued goes to another courier.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Condvar, Mutex, MutexGuard, PoisonError,
        mpsc::{self, Sender},
    },
    task::Waker,
    thread::{self, JoinHandle},
};

use arraze_compiler::error::{ErrorKind, Report, Result};

use crate::{lock, opencl::Event};

const MAX_COURIERS: usize = 4;
/// A caller that is so far ahead waits for half of them.
const MAX_PENDING: usize = 1024;

/// The couriers of one engine, hired as they are needed. Dropping it waits for them.
#[derive(Default)]
pub struct Couriers {
    hired: Mutex<Vec<Courier>>,
    errands: Arc<Watched<Errands>>,
}

/// It gives the waker of the task that awaits it.
type Errand = Box<dyn FnOnce() -> Option<Waker> + Send>;

struct Courier {
    inbox: Sender<(u64, Errand)>,
    thread: JoinHandle<()>,
    /// The last command that its errands wait for.
    awaited: Option<Event>,
}

impl Courier {
    /// Whether an errand that waits for `ready` would wait for nothing more behind this courier's.
    fn is_on_the_way(&self, ready: Option<&Event>) -> bool {
        self.awaited.iter().all(|awaited| ready.is_some_and(|ready| ready.follows(awaited)) || awaited.is_over())
    }
}

#[derive(Default)]
struct Errands {
    next_number: u64,
    pending: BTreeSet<u64>,
}

impl Couriers {
    /// Has `errand` done, unless the result is dropped first. It will wait for `ready`.
    pub fn send<R: Send + 'static>(
        &self,
        ready: Option<Event>,
        errand: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> Result<Coming<R>> {
        let parcel = Arc::new(Watched::new(Parcel { contents: None, waker: None }));
        let address = Arc::downgrade(&parcel);
        let deliver = move || address.upgrade()?.deliver(errand());

        if lock(&self.errands.value).pending.len() >= MAX_PENDING {
            drop(self.errands.wait_until(|errands| errands.pending.len() <= MAX_PENDING / 2));
        }
        let mut hired = lock(&self.hired);
        if hired.len() < MAX_COURIERS && !hired.iter().any(|courier| courier.is_on_the_way(ready.as_ref())) {
            hired.push(self.hire()?);
        }
        let courier = match hired.iter().position(|courier| courier.is_on_the_way(ready.as_ref())) {
            Some(free) => {
                hired[free].awaited = ready;
                &hired[free]
            }
            // With none to spare, it may wait for more than it needs.
            None => &hired[MAX_COURIERS - 1],
        };
        let mut errands = lock(&self.errands.value);
        let number = errands.next_number;
        errands.next_number += 1;
        errands.pending.insert(number);
        courier.inbox.send((number, Box::new(deliver))).expect("a courier outlives its inbox");
        Ok(Coming(parcel))
    }

    /// The number that the next errand will have.
    pub fn next_number(&self) -> u64 {
        lock(&self.errands.value).next_number
    }

    /// How many errands before `number` are not done.
    pub fn pending_before(&self, number: u64) -> usize {
        lock(&self.errands.value).pending_before(number)
    }

    /// Waits until fewer than `count` errands before `number` are not done, and says how many.
    pub fn wait_for_fewer(&self, number: u64, count: usize) -> usize {
        self.errands.wait_until(|errands| errands.pending_before(number) < count).pending_before(number)
    }

    /// Waits for all errands so far.
    pub fn finish(&self) {
        self.wait_for_fewer(self.next_number(), 1);
    }

    fn hire(&self) -> Result<Courier> {
        let ((inbox, orders), errands) = (mpsc::channel::<(u64, Errand)>(), self.errands.clone());
        let work = move || {
            for (number, errand) in orders {
                let waker = catch_unwind(AssertUnwindSafe(errand)).unwrap_or_default();
                lock(&errands.value).pending.remove(&number);
                errands.changed.notify_all();
                // A waker is the user's code, which may panic, or wait for the errand that woke it.
                let _ = catch_unwind(AssertUnwindSafe(|| waker.map(Waker::wake)));
            }
        };
        let thread = thread::Builder::new().name("arraze-download".into()).spawn(work);
        let thread =
            thread.map_err(|cause| Report::new(ErrorKind::Device, format!("cannot start a download: {cause}")))?;
        Ok(Courier { inbox, thread, awaited: None })
    }
}

impl Drop for Couriers {
    fn drop(&mut self) {
        for Courier { inbox, thread, .. } in lock(&self.hired).drain(..) {
            drop(inbox);
            // A task that a courier wakes may be dropped there and then, and the device with it.
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

impl Errands {
    fn pending_before(&self, number: u64) -> usize {
        self.pending.range(..number).count()
    }
}

/// What a courier is fetching. Dropping it does not wait.
pub struct Coming<R>(Arc<Watched<Parcel<R>>>);

struct Parcel<R> {
    contents: Option<Result<R>>,
    waker: Option<Waker>,
}

impl<R> Coming<R> {
    /// Whether `wait` would return at once. If not, `waker` is woken when it would.
    pub fn is_here(&self, waker: Option<&Waker>) -> bool {
        let mut parcel = lock(&self.0.value);
        if parcel.contents.is_none() && waker.is_some() {
            parcel.waker = waker.cloned();
        }
        parcel.contents.is_some()
    }

    /// Waits for it.
    pub fn wait(self) -> Result<R> {
        self.0.wait_until(|parcel| parcel.contents.is_some()).contents.take().expect("it has come")
    }
}

impl<R> Watched<Parcel<R>> {
    fn deliver(&self, contents: Result<R>) -> Option<Waker> {
        let mut parcel = lock(&self.value);
        parcel.contents = Some(contents);
        let waker = parcel.waker.take();
        drop(parcel);
        self.changed.notify_all();
        waker
    }
}

/// A value whose changes threads can wait for.
#[derive(Default)]
struct Watched<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T> Watched<T> {
    fn new(value: T) -> Self {
        Watched { value: Mutex::new(value), changed: Condvar::new() }
    }

    fn wait_until(&self, holds: impl Fn(&T) -> bool) -> MutexGuard<'_, T> {
        self.changed.wait_while(lock(&self.value), |value| !holds(value)).unwrap_or_else(PoisonError::into_inner)
    }
}
