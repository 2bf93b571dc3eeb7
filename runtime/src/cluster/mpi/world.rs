//! The ranks of a job, which take the same steps in the same order or else find out that they do not.

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    fmt::{Display, Write},
    sync::{Mutex, OnceLock, TryLockError},
};

use arraze_compiler::{
    error::{Error, ErrorKind, Report, Result},
    file::{self, Field},
    graph::{ArrayType, HostArray},
};

use super::{
    launcher,
    library::{self, Transport},
};
use crate::{group::Link, layout, lock};

/// The fingerprint of the step that ends a program.
const END: u64 = 0;
/// How many ranks' steps a disagreement lists.
const MAX_LISTED: usize = 8;

static WORLD: OnceLock<Result<World>> = OnceLock::new();

thread_local! {
    /// Whether this thread is in a step and, if so, whether all ranks are failing it together.
    static STEP: Cell<Option<bool>> = const { Cell::new(None) };
}

/// This process's part in its job. MPI starts once, so there is one.
pub struct World {
    pub rank: usize,
    pub ranks: usize,
    /// Held for a whole step, so that two threads' messages do not mix.
    turn: Mutex<()>,
    transport: Mutex<Box<dyn Transport>>,
}

impl World {
    pub fn get() -> Result<&'static World> {
        let world = WORLD.get_or_init(|| {
            let transport = launcher::join()?;
            library::on_exit(farewell);
            let (rank, ranks) = transport.position();
            Ok(World { rank, ranks, turn: Mutex::new(()), transport: Mutex::new(transport) })
        });
        world.as_ref().map_err(Error::clone)
    }

    /// Every rank's value or, on every rank, the first error.
    pub fn pool<T: Field>(&self, outcome: Result<T>) -> Result<Vec<T>> {
        let outcomes = self.share(&outcome)?;
        outcomes.into_iter().collect::<Result<_>>().inspect_err(|_| STEP.set(STEP.get().map(|_| true)))
    }

    /// Every rank's value, in the order of the ranks.
    fn share<T: Field>(&self, value: &T) -> Result<Vec<T>> {
        let (mine, mut transport) = (file::encode("message", value)?, lock(&self.transport));
        let lengths = transport.gather(mine.len() as u64).into_iter().enumerate();
        let mut receives: Vec<_> = lengths.map(|(rank, len)| (rank, vec![0; len as usize])).collect();
        let sends: Vec<_> = (0..self.ranks).map(|rank| (rank, &mine[..])).collect();
        transport.exchange(&sends, &mut receives, &mut || ());
        receives.iter().map(|(_, bytes)| Ok(file::decode("message", bytes)?)).collect()
    }

    /// An error on every rank, unless all are about to take the same step.
    fn compare(&self, step: &dyn Display, fingerprint: u64) -> Result<()> {
        let fingerprints = lock(&self.transport).gather(fingerprint);
        if fingerprints.iter().all(|&other| other == fingerprint) {
            return Ok(());
        }
        let (steps, mut message) = (self.share(&step.to_string())?, "the ranks disagree on what comes next".to_owned());
        let is_first_of_its_kind = |&rank: &usize| !fingerprints[..rank].contains(&fingerprints[rank]);
        for rank in (0..self.ranks).filter(is_first_of_its_kind).take(MAX_LISTED) {
            let _ = write!(message, "\n  rank {rank}: {}", steps[rank]);
        }
        let rule =
            "all ranks make the same calls in the same order, with the same functions, shapes and small arguments";
        Err(Report::new(ErrorKind::Device, message).with_note(rule).into())
    }

    /// The others may be waiting for this rank, and nothing but the end of the job reaches them.
    fn desert(&self, cause: &dyn Display) -> ! {
        eprintln!("arraze: rank {} of {} ends the job: {cause}", self.rank, self.ranks);
        library::desert()
    }
}

impl Link for &'static World {
    fn together(&self, step: &dyn Display, fingerprint: u64, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        if STEP.get().is_some() {
            return work();
        }
        let _turn = lock(&self.turn);
        self.compare(step, fingerprint.max(END + 1))?;
        STEP.set(Some(false));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        match (outcome, STEP.take()) {
            (Err(_), _) => self.desert(&"it panicked"),
            (Ok(Err(error)), Some(false)) if self.ranks > 1 => self.desert(&error),
            (Ok(outcome), _) => outcome,
        }
    }

    fn exchange(
        &self,
        sends: Vec<(usize, HostArray)>,
        receives: &[(usize, ArrayType)],
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Vec<HostArray>> {
        let outgoing: Vec<_> = sends.iter().map(|(_, array)| array.le_bytes()).collect();
        let outgoing: Vec<_> = sends.iter().zip(&outgoing).map(|((to, _), bytes)| (*to, &**bytes)).collect();
        let room = |(from, ty): &(usize, ArrayType)| {
            let mut bytes = layout::room_for::<u8>(ty.bytes())?;
            bytes.resize(ty.bytes(), 0);
            Ok((*from, bytes))
        };
        let (mut incoming, mut outcome) = (receives.iter().map(room).collect::<Result<Vec<_>>>()?, Ok(()));
        lock(&self.transport).exchange(&outgoing, &mut incoming, &mut || outcome = meanwhile());
        outcome?;
        receives.iter().zip(incoming).map(|((_, ty), (_, bytes))| Ok(HostArray::from_le_bytes(ty, &bytes)?)).collect()
    }

    fn agree(&self, outcome: Result<()>) -> Result<()> {
        if lock(&self.transport).gather(outcome.is_err().into()).iter().all(|&failed| failed == 0) {
            return Ok(());
        }
        self.pool(outcome).map(drop)
    }
}

/// Only a rank that succeeded may leave the job. One that fails just exits, at which the launcher ends the others.
extern "C" fn farewell(status: c_int, _: *mut c_void) {
    let Some(Ok(world)) = WORLD.get() else { return };
    if status != 0 {
        return eprintln!("arraze: rank {} of {} ends the job: its exit status is {status}", world.rank, world.ranks);
    }
    let turn = world.turn.try_lock();
    if matches!(turn, Err(TryLockError::WouldBlock)) {
        world.desert(&"it exits while another of its threads is in a call");
    }
    match world.compare(&"the end of the program", END) {
        Ok(()) => lock(&world.transport).finish(),
        Err(error) => world.desert(&error),
    }
}
