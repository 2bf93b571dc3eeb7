//! Faults found on the device, such as an index out of range, which the host learns of only when it reads a result.
//!
//! A call whose kernels can fault has a status of two numbers. Its kernels lower the first to the least of their
//! plan's faults that occurs. The second is the fault that spoiled one of its arguments, copied there by a kernel, so
//! that a chain of calls need not wait. It is numbered among all the faults that the device has met.
//!
//! A call that cannot fault shares its argument's status, or has none.

use std::sync::{
    Arc, Mutex, OnceLock,
    atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed},
};

use arraze_compiler::{
    error::{Report, Result},
    graph::Scalar,
};

use super::{Engine, buffer::Buffer, read::Route};
use crate::{
    lock,
    opencl::{Adapter, Program},
};

const NO_FAULT: u32 = u32::MAX;
const STATUS_BYTES: usize = size_of::<[u32; 2]>();
/// A status that has come through so many different plans is read, so that their reports can be forgotten.
const MAX_SUSPECTS: usize = 256;
/// A device's first statuses are cleared by a command each, which needs no build. Later ones are cleared so many at once.
const BATCH: usize = 16;
/// A smaller budget has no room to spare for a batch.
const BATCHING_BUDGET: usize = 4 << 20;
const KERNELS: &str = "
#define EACH(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#define PARAMETER(n) global uint *status##n
#define CLEAR(n) status##n[0] = status##n[1] = UINT_MAX
kernel void clear(EACH(PARAMETER)) { EACH(CLEAR); }

kernel void inherit(global uint *heir, uint is_first, global const uint *status, uint first_fault)
{
    if (is_first) heir[0] = heir[1] = UINT_MAX;
    if (heir[1] == UINT_MAX) heir[1] = status[1];
    if (heir[1] == UINT_MAX && status[0] != UINT_MAX) heir[1] = first_fault + status[0];
}
";

/// Numbers the faults of a device's plans. It keeps no report: they quote shapes, of which there may be no end.
#[derive(Default)]
pub struct Ledger {
    next_number: AtomicU32,
    /// How many blank statuses have been asked for, and those that are ready.
    blanks_wanted: AtomicUsize,
    blanks: Mutex<Vec<Arc<Buffer>>>,
    program: OnceLock<Program>,
}

/// The faults of one plan, numbered from `first`.
#[derive(Clone)]
pub struct Faults {
    first: u32,
    reports: Arc<[Report]>,
}

impl Faults {
    fn get(&self, number: u32) -> Option<&Report> {
        self.reports.get(number.wrapping_sub(self.first) as usize)
    }
}

impl Ledger {
    /// Gives a plan's faults their numbers.
    pub fn register(&self, reports: &[Report]) -> Faults {
        Faults { first: self.next_number.fetch_add(reports.len() as u32, Relaxed), reports: reports.into() }
    }

    /// The numbers of a status with no fault. A command for each would cost a short call a tenth of its time.
    fn blank(&self, engine: &Engine) -> Result<Arc<Buffer>> {
        if let Some(blank) = lock(&self.blanks).pop() {
            return Ok(blank);
        }
        let blank = Buffer::new(STATUS_BYTES);
        if self.blanks_wanted.fetch_add(1, Relaxed) < BATCH || engine.budget() < BATCHING_BUDGET {
            engine.command(&[&blank], |pins, after| engine.work.fill(&pins[0], u8::MAX, STATUS_BYTES, after))?;
            return Ok(blank);
        }
        let (program, spares) = (self.program(engine.adapter())?, [(); BATCH - 1].map(|()| Buffer::new(STATUS_BYTES)));
        engine.command(&spares.iter().chain([&blank]).collect::<Vec<_>>(), |pins, after| {
            let kernel = &mut program.kernels()[1];
            pins.iter().enumerate().try_for_each(|(position, memory)| kernel.set_buffer(position, memory))?;
            engine.work.launch(kernel, &[1], Some(&[1]), after, false)
        })?;
        lock(&self.blanks).extend(spares);
        Ok(blank)
    }

    /// The program of [`KERNELS`]. A build that failed is tried again.
    fn program(&self, adapter: &Adapter) -> Result<&Program> {
        if let Some(known) = self.program.get() {
            return Ok(known);
        }
        let program = Program::build(adapter, KERNELS, "-cl-std=CL1.2", &["inherit", "clear"])?;
        Ok(self.program.get_or_init(|| program))
    }
}

/// Whether the results of one call are spoiled.
pub struct Status {
    numbers: Arc<Buffer>,
    first_fault: u32,
    /// The plans whose faults it may hold, in the order of their numbers.
    suspects: Vec<Faults>,
    /// The number of its fault, if it has one, once the host has read it.
    verdict: OnceLock<Option<u32>>,
}

impl Status {
    /// The status for a call with these spoilable arguments, and these faults of its own.
    pub fn of_call(engine: &Engine, inherited: &[Arc<Status>], own: Option<&Faults>) -> Result<Option<Arc<Status>>> {
        if own.is_none() && inherited.len() <= 1 {
            return Ok(inherited.first().cloned());
        }
        let numbers = if inherited.is_empty() { engine.ledger.blank(engine)? } else { Buffer::new(STATUS_BYTES) };
        let mut suspects = Vec::from_iter(own.cloned());
        for (position, status) in inherited.iter().enumerate() {
            if status.suspects.len() >= MAX_SUSPECTS {
                status.verdict(engine.behind_work())?;
            }
            suspects.extend(status.suspects.iter().filter(|faults| !status.acquits(faults)).cloned());
            let program = engine.ledger.program(engine.adapter())?;
            engine.command(&[&numbers, &status.numbers], |pins, after| {
                let kernel = &mut program.kernels()[0];
                kernel.set_buffer(0, &pins[0])?;
                kernel.set_number(1, Scalar::new(u32::from(position == 0)))?;
                kernel.set_buffer(2, &pins[1])?;
                kernel.set_number(3, Scalar::new(status.first_fault))?;
                engine.work.launch(kernel, &[1], Some(&[1]), after, false)
            })?;
        }
        suspects.sort_by_key(|faults| faults.first);
        suspects.dedup_by_key(|faults| faults.first);
        let first_fault = own.map_or(0, |faults| faults.first);
        Ok(Some(Arc::new(Status { numbers, first_fault, suspects, verdict: OnceLock::new() })))
    }

    /// The buffer whose first number kernels lower.
    pub fn buffer(&self) -> &Arc<Buffer> {
        &self.numbers
    }

    /// Whether the host has seen that there is no fault.
    pub fn is_clean(&self) -> bool {
        self.verdict.get() == Some(&None)
    }

    /// Returns the call's fault, by a route that follows all its kernels.
    pub fn check(&self, route: Route) -> Result<()> {
        let Some(number) = self.verdict(route)? else { return Ok(()) };
        let report = self.suspects.iter().find_map(|faults| faults.get(number));
        Err(report.expect("a fault is one of its suspects'").clone().into())
    }

    /// Waits for the number of the fault so far. One that was inherited came first.
    pub fn look(&self, route: Route) -> Result<Option<u32>> {
        Ok(match route.read(&self.numbers.place(), 2)?[..] {
            [NO_FAULT, NO_FAULT] => None,
            [own, NO_FAULT] => Some(self.first_fault.wrapping_add(own)),
            [_, inherited] => Some(inherited),
            _ => unreachable!("a status has two numbers"),
        })
    }

    /// A read that failed is tried again.
    fn verdict(&self, route: Route) -> Result<Option<u32>> {
        let verdict = self.verdict.get().copied().map_or_else(|| self.look(route), Ok)?;
        Ok(*self.verdict.get_or_init(|| verdict))
    }

    /// Whether the host has seen that it holds none of `faults`.
    fn acquits(&self, faults: &Faults) -> bool {
        self.verdict.get().is_some_and(|verdict| verdict.and_then(|number| faults.get(number)).is_none())
    }
}
