//! Where an array is, and its copies on other devices.

use std::sync::{Arc, Mutex};

use arraze_compiler::{error::Result, graph::Site, trace::Element, tree::Leaf};
use ndarray::Dimension;

use crate::{
    Device, DeviceArray,
    array::{Contents, Stored},
    engine::{Engine, Piece, Resident},
    lock,
};

impl<T: Element, D: Dimension> DeviceArray<T, D> {
    /// Whether `device` holds all of it, or will once work already enqueued is done. False once it has spilled.
    pub fn is_on(&self, device: &Device) -> bool {
        self.stored().is_on(device)
    }

    /// Starts a copy to `device`, which keeps it until this array is dropped or the room is needed.
    ///
    /// For the array's own device, this brings it back if it has spilled. It waits for the array only if that has an
    /// extent or a fault that is not yet known, or if the copy must go through the host.
    #[track_caller]
    pub fn prefetch(&self, device: &Device) -> Result<()> {
        let site = Site::caller();
        let prefetch = || self.stored().trimmed()?.on(device)?.restore();
        prefetch().map_err(|error| error.or_at(site))
    }
}

/// The copies of one array, at most one to a device.
#[derive(Default)]
pub struct Replicas(Mutex<Vec<Replica>>);

/// A copy that its device may discard, as long as nothing else uses it.
struct Replica {
    device: Device,
    contents: Contents,
}

impl Replica {
    fn new(copy: &Stored) -> Replica {
        let contents = copy.contents.clone();
        contents.resident().inspect(|array| array.set_spare(true));
        Replica { device: copy.device.clone(), contents }
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        // Whoever still has the copy has no original to fall back on.
        self.contents.resident().inspect(|array| array.set_spare(false));
    }
}

impl Replicas {
    /// The clone comes first, as it is what stops the device from discarding the copy.
    fn get(&self, device: &Device) -> Option<Contents> {
        let contents = lock(&self.0).iter().find(|replica| replica.device == *device)?.contents.clone();
        (!contents.resident().is_some_and(Resident::is_discarded)).then_some(contents)
    }

    fn insert(&self, copy: &Stored) {
        let mut replicas = lock(&self.0);
        replicas.retain(|replica| replica.device != copy.device);
        replicas.push(Replica::new(copy));
    }
}

impl Stored {
    /// See [`DeviceArray::is_on`].
    pub(crate) fn is_on(&self, device: &Device) -> bool {
        let is_whole = |contents: &Contents| match contents {
            Contents::Spread(shards) => shards.here().all(|block| block.is_on(&block.device)),
            _ => contents.resident().is_none_or(Resident::is_on_device),
        };
        match &self.padding {
            _ if matches!(&self.contents, Contents::Spread(shards) if shards.copy_on(device).is_some()) => {
                is_whole(&self.contents)
            }
            _ if self.device == *device => is_whole(&self.contents),
            Some(padding) => padding.trimmed.get().is_some_and(|trimmed| trimmed.is_on(device)),
            None => self.replicas.get(device).as_ref().is_some_and(is_whole),
        }
    }

    /// Starts bringing back whatever of it has spilled.
    fn restore(&self) -> Result<()> {
        match (&self.contents, self.device.engine()) {
            (Contents::Spread(shards), _) => shards.here().try_for_each(|block| block.restore()),
            (Contents::Resident(array), Some(engine)) => engine.restore(array),
            _ => Ok(()),
        }
    }

    /// It as an array of `device`: itself, a copy that was kept, or a new one.
    pub(crate) fn on(self: Arc<Self>, device: &Device) -> Result<Arc<Stored>> {
        if self.device == *device {
            return Ok(self);
        }
        if let Contents::Spread(shards) = &self.contents
            && let Some(whole) = shards.copy_on(device)
        {
            return Ok(whole.clone());
        }
        if let Some(contents) = self.replicas.get(device) {
            return Ok(Stored::new(device, self.ty.clone(), contents));
        }
        let copy = match (self.device.engine().zip(self.resident()), device.engine()) {
            (Some((owner, array)), Some(engine)) if can_hold(engine, self.ty.bytes()) => {
                let copy = engine.assemble(&[Piece::Device(owner, array, 0..self.ty.bytes())])?;
                Stored::in_buffer(device, self.ty.clone(), Some(copy))
            }
            _ => Stored::through_host(device, Leaf::Device(self.clone()))?,
        };
        self.replicas.insert(&copy);
        Ok(copy)
    }
}

/// Whether one buffer of the engine is sure to have room for so many bytes.
pub fn can_hold(engine: &Engine, bytes: usize) -> bool {
    bytes <= engine.budget().min(engine.max_buffer_bytes())
}
