//! Faults found on the device, such as an index out of range, which the host learns of only when it reads a result.
//!
//! A call whose kernels can fault has a status of two numbers. Its kernels lower the first to the least of their
//! plan's faults that occurs. The second is the fault that spoiled one of its arguments, copied there by a kernel, so
//! that a chain of calls need not wait. It is numbered among all the faults that the device has met.
//!
//! A call that cannot fault shares its argument's status, or has none.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use arraze_compiler::{
    error::{Report, Result},
    graph::Scalar,
};

use super::{Engine, buffer::Buffer, read::Route};
use crate::opencl::{Adapter, Program};

const NO_FAULT: u32 = u32::MAX;
const STATUS_BYTES: usize = size_of::<[u32; 2]>();
/// A status that has come through so many different plans is read, so that their reports can be forgotten.
const MAX_SUSPECTS: usize = 256;
const INHERIT: &str = "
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
    inherit: OnceLock<Program>,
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

    /// The program of [`INHERIT`]. A build that failed is tried again.
    fn inherit(&self, adapter: &Adapter) -> Result<&Program> {
        if let Some(known) = self.inherit.get() {
            return Ok(known);
        }
        let program = Program::build(adapter, INHERIT, "-cl-std=CL1.2", &["inherit"])?;
        Ok(self.inherit.get_or_init(|| program))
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
        let (numbers, mut suspects) = (Buffer::new(STATUS_BYTES), Vec::from_iter(own.cloned()));
        if inherited.is_empty() {
            engine.command(&[&numbers], |pins, after| engine.work.fill(&pins[0], u8::MAX, STATUS_BYTES, after))?;
        }
        for (position, status) in inherited.iter().enumerate() {
            if status.suspects.len() >= MAX_SUSPECTS {
                status.verdict(engine.behind_work())?;
            }
            suspects.extend(status.suspects.iter().filter(|faults| !status.acquits(faults)).cloned());
            let program = engine.ledger.inherit(engine.adapter())?;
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
