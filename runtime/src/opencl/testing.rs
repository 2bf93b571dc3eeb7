//! A driver that fails or stalls when this crate's tests tell it to.

use opencl3::{event, types::cl_int};

use super::{Adapter, Event, Operation, Queue, installed, queue::Common};
use crate::lock;

/// Sees each request before the driver does, and may answer it with a status.
pub type Refusals = Box<dyn FnMut(Operation) -> Option<cl_int> + Send>;

impl Adapter {
    /// The first device, with a context that no other test shares. It may pretend to have a memory of its own.
    pub fn private(is_discrete: bool) -> &'static mut Adapter {
        let first = installed().adapters.first().expect("the tests need an OpenCL driver");
        let adapter = Box::leak(Box::new(Adapter::describe(first.device).unwrap().unwrap()));
        adapter.is_discrete = is_discrete;
        adapter
    }

    /// Replaces its refusals.
    pub fn refuse(&self, refusals: impl FnMut(Operation) -> Option<cl_int> + Send + 'static) {
        *lock(&self.refusals) = Some(Box::new(refusals));
    }
}

/// Holds up a queue until it is dropped.
pub struct Stall(Event);

impl Queue {
    /// Keeps every later command from starting.
    pub fn stall(&self) -> Stall {
        let gate = Event::new(event::create_user_event(self.adapter().context().unwrap().get()).unwrap(), self, 0);
        let after = std::slice::from_ref(&gate);
        let barrier =
            self.enqueue(Operation::Mark.of(0), after, false, |driver, Common { queue, waits, after, event }| {
                driver.clEnqueueBarrierWithWaitList(queue, waits, after, event)
            });
        barrier.map(|_| Stall(gate)).unwrap()
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        event::set_user_event_status(self.0.handle(), event::CL_COMPLETE).unwrap();
    }
}
