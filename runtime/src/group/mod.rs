//! Several devices as one.
//!
//! The compiler's `split` pass makes stages of a function, and its executor runs them on a `crew`. A rank of a cluster is
//! a group too: one whose other members are in other processes, and are reached through a [`Link`].

mod crew;
mod function;
mod open;
mod spread;
mod weights;

use std::{fmt, thread};

use arraze_compiler::{
    error::{ErrorKind, Report, Result},
    graph::{ArrayType, HostArray},
    staged::Team,
};

pub use self::{
    function::{Divided, layout_of},
    spread::{Shards, lend},
};
use crate::{Device, budget::size_setting};

/// The environment variable that sets the size from which arrays are split.
const VARIABLE: &str = "ARRAZE_SPLIT_BYTES";
/// A smaller array takes less time to compute than an exchange does.
const LEAST_SPLIT_BYTES: usize = 1 << 20;

/// What stands behind a device that has members.
pub struct Group {
    /// Each member that is in this process.
    pub members: Vec<Option<Device>>,
    pub team: Team,
    link: Option<Box<dyn Link>>,
}

/// The way to the members in other processes, which all take the same steps in the same order.
pub trait Link: Send + Sync {
    /// Sends arrays to members and receives one from each member named. It calls `meanwhile` once, after starting.
    ///
    /// Two processes list the messages between them in the same order.
    fn exchange(
        &self,
        sends: Vec<(usize, HostArray)>,
        receives: &[(usize, ArrayType)],
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Vec<HostArray>>;

    /// The fault of the first process that has one, in every process.
    fn agree(&self, fault: Result<()>) -> Result<()>;

    /// Does `work`, which may exchange and agree, unless the processes differ in its fingerprint.
    fn together(&self, what: &dyn fmt::Display, fingerprint: u64, work: &mut dyn FnMut() -> Result<()>) -> Result<()>;
}

impl Group {
    /// A group with these shares. With a link, every process does the work that is not split, and so has its results.
    pub fn new(members: Vec<Option<Device>>, weights: Vec<f64>, link: Option<Box<dyn Link>>) -> Result<Group> {
        let team = Team { weights, least_bytes: least_split_bytes(LEAST_SPLIT_BYTES)?, replicates: link.is_some() };
        Ok(Group { members, team, link })
    }

    /// The members in this process, each once.
    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        let members = self.members.iter().enumerate();
        members.filter(|&(at, member)| !self.members[..at].contains(member)).filter_map(|(_, member)| member.as_ref())
    }

    fn device(&self, member: usize) -> &Device {
        self.members[member].as_ref().expect("the member is in this process")
    }

    /// Does `work` at the same time as every other process does.
    pub fn together<R>(
        &self,
        what: &dyn fmt::Display,
        fingerprint: u64,
        work: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let Some(link) = &self.link else { return work() };
        let (mut work, mut outcome) = (Some(work), None);
        link.together(what, fingerprint, &mut || {
            outcome = work.take().map(|work| work()).transpose()?;
            Ok(())
        })?;
        Ok(outcome.expect("a link does the work or fails"))
    }

    /// An array from each of some members, which is `read` in that member's process and sent to all the others.
    fn gather(
        &self,
        arrays: &[(usize, ArrayType)],
        mut read: impl FnMut(usize) -> Result<HostArray>,
    ) -> Result<Vec<HostArray>> {
        let is_here = |member: usize| self.members[member].is_some();
        let own = arrays.iter().map(|&(member, _)| is_here(member).then(|| read(member)).transpose());
        let (own, mut received) = (own.collect::<Result<Vec<_>>>()?, Vec::new().into_iter());
        if let Some(link) = &self.link {
            let others = (0..self.members.len()).filter(|&member| !is_here(member));
            let sends = others.flat_map(|to| own.iter().flatten().map(move |array| (to, array.clone())));
            let receives: Vec<_> = arrays.iter().filter(|(member, _)| !is_here(*member)).cloned().collect();
            received = link.exchange(sends.collect(), &receives, &mut || Ok(()))?.into_iter();
        }
        Ok(own.into_iter().filter_map(|array| array.or_else(|| received.next())).collect())
    }
}

/// The size from which arrays are split: what the environment says, or else `usual`.
pub fn least_split_bytes(usual: usize) -> Result<usize> {
    Ok(size_setting(VARIABLE)?.unwrap_or(usual))
}

/// Does a job for each of several members at once, since a device may keep its caller waiting. Gives the first error.
fn at_once<J: Send, R: Send>(jobs: Vec<J>, work: impl Fn(J) -> Result<R> + Sync) -> Result<Vec<R>> {
    let (mut jobs, work) = (jobs.into_iter(), &work);
    thread::scope(|scope| {
        let first = jobs.next();
        let others = jobs.map(|job| thread::Builder::new().spawn_scoped(scope, move || work(job)));
        let others = others.collect::<Result<Vec<_>, _>>().map_err(|cause| {
            Report::new(ErrorKind::Device, format!("cannot start a thread for a member of a group: {cause}"))
        })?;
        let joined = others.into_iter().map(|job| job.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        first.map(work).into_iter().chain(joined).collect()
    })
}
