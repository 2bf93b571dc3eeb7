//! Arrays' bytes, which move between the device and the host as room is needed.

use std::sync::{Arc, Mutex};

use arraze_compiler::error::Result;

use super::{pool::Lease, status::Status};
use crate::{
    lock,
    opencl::{Event, Owner},
};

/// A row-major array that is not empty, in a buffer that may still be being filled. Clones share it.
#[derive(Clone)]
pub struct Resident {
    pub(super) buffer: Arc<Buffer>,
    /// Absent if it began on the host.
    pub(super) filled: Option<Event>,
    /// Absent if no fault can have spoiled it.
    pub(super) status: Option<Arc<Status>>,
}

impl Resident {
    /// An array of any size that is on the host until a command needs it.
    pub fn spilled(bytes: Owner) -> Resident {
        Resident { buffer: Buffer::at((*bytes).as_ref().len(), Place::Host(bytes)), filled: None, status: None }
    }

    /// The size of its buffer.
    pub fn bytes(&self) -> usize {
        self.buffer.bytes
    }

    /// Whether it is in the device's memory, or will be once the work so far is done.
    pub fn is_on_device(&self) -> bool {
        matches!(lock(&self.buffer.state).place, Place::Device(_))
    }

    /// While it is spare and has no clone, it is discarded rather than spilled.
    pub fn set_spare(&self, is_spare: bool) {
        lock(&self.buffer.state).is_spare = is_spare;
    }

    /// Whether it has lost its contents, for being spare.
    pub fn is_discarded(&self) -> bool {
        matches!(lock(&self.buffer.state).place, Place::Nowhere)
    }
}

/// So many bytes, wherever they are.
pub struct Buffer {
    pub bytes: usize,
    state: Mutex<State>,
}

struct State {
    place: Place,
    is_spare: bool,
}

/// Where a buffer's bytes are. A clone pins them: they stay there until it is dropped.
#[derive(Clone)]
pub enum Place {
    /// No command has written them yet.
    Nowhere,
    Device(Arc<Lease>),
    Host(Owner),
}

impl Buffer {
    /// A buffer that takes no memory before its first command.
    pub fn new(bytes: usize) -> Arc<Buffer> {
        Buffer::at(bytes, Place::Nowhere)
    }

    fn at(bytes: usize, place: Place) -> Arc<Buffer> {
        Arc::new(Buffer { bytes, state: Mutex::new(State { place, is_spare: false }) })
    }

    /// Pins it where it is.
    pub fn place(&self) -> Place {
        lock(&self.state).place.clone()
    }

    /// Pins it if it is on the device.
    pub fn lease(&self) -> Option<Arc<Lease>> {
        if let Place::Device(lease) = &lock(&self.state).place { Some(lease.clone()) } else { None }
    }

    /// Gives it memory on the device, which has or is about to have its bytes.
    pub fn settle_in(&self, lease: Lease) -> Arc<Lease> {
        let lease = Arc::new(lease);
        lock(&self.state).place = Place::Device(lease.clone());
        lease
    }

    /// Gives it bytes on the host, in place of any that it has. A pin on those keeps them.
    pub fn settle_on_host(&self, bytes: Owner) {
        lock(&self.state).place = Place::Host(bytes);
    }

    /// Gives its memory back to the pool, unless it is pinned or has been wanted since `wanted_at`. Says whether it did.
    ///
    /// `save` copies its bytes, if they matter. The caller's `Arc` is one of its own, and not a user's.
    pub fn vacate(self: Arc<Self>, wanted_at: u64, save: impl FnOnce(&Lease, usize) -> Result<Owner>) -> Result<bool> {
        let mut state = lock(&self.state);
        let is_unwanted = state.is_spare && Arc::strong_count(&self) == 2;
        let Place::Device(lease) = &mut state.place else { return Ok(false) };
        let Some(lease) = Arc::get_mut(lease).filter(|lease| lease.wanted_at() == wanted_at) else { return Ok(false) };
        let is_worth_saving = lease.is_written() && !is_unwanted;
        state.place = if is_worth_saving { Place::Host(save(lease, self.bytes)?) } else { Place::Nowhere };
        Ok(true)
    }
}
