//! Faults found on the device, such as an index out of range, which the host learns of only when it reads a result.
//!
//! A call whose kernels can fault has a status of two numbers. Its kernels lower the first to the least of their
//! plan's faults that occurs. The second is the fault that spoiled one of its arguments, copied there by a kernel, so
//! that a chain of calls never waits and never grows. It is numbered among all the faults that the device has met.
//!
//! A call that cannot fault shares its argument's status, or has none.

use std::sync::{Arc, Mutex, OnceLock};

use arraze_compiler::{
    error::{Report, Result},
    graph::Scalar,
};
use rustc_hash::FxHashMap;

use super::{Engine, buffer::Buffer, read::Route};
use crate::{
    lock,
    opencl::{Adapter, Program},
};

const NO_FAULT: u32 = u32::MAX;
const STATUS_BYTES: usize = size_of::<[u32; 2]>();
const INHERIT: &str = "
kernel void inherit(global uint *heir, uint is_first, global const uint *status, uint first_fault)
{
    if (is_first) heir[0] = heir[1] = UINT_MAX;
    if (heir[1] == UINT_MAX) heir[1] = status[1];
    if (heir[1] == UINT_MAX && status[0] != UINT_MAX) heir[1] = first_fault + status[0];
}
";

/// The faults of all a device's plans. Plans with the same faults share their numbers.
#[derive(Default)]
pub struct Ledger {
    reports: Mutex<Reports>,
    inherit: OnceLock<Program>,
}

#[derive(Default)]
struct Reports {
    all: Vec<Report>,
    starts: FxHashMap<Vec<Report>, u32>,
}

impl Ledger {
    /// The number of the first of a plan's faults, which the others follow.
    pub fn register(&self, faults: &[Report]) -> u32 {
        let Reports { all, starts } = &mut *lock(&self.reports);
        *starts.entry(faults.to_vec()).or_insert_with(|| {
            all.extend_from_slice(faults);
            (all.len() - faults.len()) as u32
        })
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
    ledger: Arc<Ledger>,
    /// What the host has read.
    verdict: OnceLock<Result<()>>,
}

impl Status {
    /// The status for a call with these spoilable arguments, and whose own faults, if any, start at `first_fault`.
    pub fn of_call(
        engine: &Engine,
        inherited: &[Arc<Status>],
        first_fault: Option<u32>,
    ) -> Result<Option<Arc<Status>>> {
        if first_fault.is_none() && inherited.len() <= 1 {
            return Ok(inherited.first().cloned());
        }
        let numbers = Buffer::new(STATUS_BYTES);
        if inherited.is_empty() {
            engine.command(&[&numbers], |pins, after| engine.work.fill(&pins[0], u8::MAX, STATUS_BYTES, after))?;
        }
        for (position, status) in inherited.iter().enumerate() {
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
        let (first_fault, ledger) = (first_fault.unwrap_or(0), engine.ledger.clone());
        Ok(Some(Arc::new(Status { numbers, first_fault, ledger, verdict: OnceLock::new() })))
    }

    /// The buffer whose first number kernels lower.
    pub fn buffer(&self) -> &Arc<Buffer> {
        &self.numbers
    }

    /// Whether the host has seen that there is no fault.
    pub fn is_clean(&self) -> bool {
        matches!(self.verdict.get(), Some(Ok(())))
    }

    /// Returns the call's fault, by a route that follows all its kernels. A read that failed is tried again.
    pub fn check(&self, route: Route) -> Result<()> {
        let verdict = self.verdict.get().cloned().map_or_else(|| self.look(route), Ok)?;
        self.verdict.get_or_init(|| verdict).clone()
    }

    /// Waits for the fault so far.
    pub fn look(&self, route: Route) -> Result<Result<()>> {
        Ok(self.judge(&route.read(&self.numbers.place(), 2)?))
    }

    /// The fault that a copy of the two numbers tells of. One that was inherited came first.
    fn judge(&self, numbers: &[u32]) -> Result<()> {
        let number = match *numbers {
            [NO_FAULT, NO_FAULT] => return Ok(()),
            [own, NO_FAULT] => self.first_fault + own,
            [_, inherited] => inherited,
            _ => unreachable!("a status has two numbers"),
        };
        Err(lock(&self.ledger.reports).all[number as usize].clone().into())
    }
}
