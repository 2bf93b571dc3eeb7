//! Copies to the host. None needs room on the device: an array that has spilled is read where it is.

use std::ops::Range;

use arraze_compiler::{error::Result, graph::Native};

use super::{Coming, Engine, Resident, buffer::Place};
use crate::{
    layout::room_for,
    opencl::{Event, Queue, Source},
};

/// A read of fewer bytes is over so soon that it may stand in the kernels' queue.
const BRIEF_BYTES: usize = 256 << 10;

/// A queue to read on, and what to wait for first.
#[derive(Clone, Copy)]
pub struct Route<'a> {
    pub queue: &'a Queue,
    pub after: Option<&'a Event>,
}

impl Route<'_> {
    /// The first `len` elements of what is at `place`.
    pub fn read<T: Native>(self, place: &Place, len: usize) -> Result<Vec<T>> {
        self.source(place)?.read(0, room_for(len)?, len)
    }

    fn source<'p>(self, place: &'p Place) -> Result<Source<'p>>
    where
        Self: 'p,
    {
        match place {
            Place::Host(bytes) => Ok(Source::Host((**bytes).as_ref())),
            Place::Device(lease) => {
                self.after.into_iter().chain(&lease.upload()).try_for_each(Event::wait)?;
                Ok(Source::Device(self.queue, lease))
            }
            Place::Nowhere => unreachable!("only what has been written is read"),
        }
    }
}

impl Resident {
    /// The fault that spoiled it. This waits only if it may have one.
    pub(super) fn fault(&self, downloads: &Queue) -> Result<()> {
        self.fault_by(Route { queue: downloads, after: self.filled.as_ref() })
    }

    fn fault_by(&self, route: Route) -> Result<()> {
        self.status.iter().try_for_each(|status| status.check(route))
    }
}

impl Engine {
    /// Waits for `array`, and returns the fault that spoiled it.
    pub fn check(&self, array: &Resident) -> Result<()> {
        if array.status.is_some() {
            array.fault_by(self.route(array, 0))?;
        }
        array.filled.iter().try_for_each(Event::wait)
    }

    /// Copies the first `len` elements of `array` to the host, unless a fault has spoiled them.
    pub fn read<T: Native>(&self, array: &Resident, len: usize) -> Result<Vec<T>> {
        self.read_range(array, 0, len)
    }

    /// As `read`, from the byte `offset`.
    pub fn read_range<T: Native>(&self, array: &Resident, offset: usize, len: usize) -> Result<Vec<T>> {
        self.read_with(array, len * size_of::<T>(), |source| source.read(offset, room_for(len)?, len))
    }

    /// As `read`, for a range of bytes and into memory of its length.
    pub fn read_into(&self, array: &Resident, range: Range<usize>, into: &mut [u8]) -> Result<()> {
        self.read_with(array, range.len(), |source| source.read_into(range.start, &mut into[..range.len()]))
    }

    /// Has a courier `read`, and then `finish` the elements. Until then the array stays where it is.
    pub fn start_read<T: Native, R: Send + 'static>(
        &self,
        array: &Resident,
        len: usize,
        finish: impl FnOnce(Vec<T>) -> R + Send + 'static,
    ) -> Result<Coming<R>> {
        let (array, place, downloads) = (array.clone(), array.buffer.place(), self.downloads.clone());
        self.couriers.send(array.filled.clone().filter(|filled| !filled.is_over()), move || {
            let route = Route { queue: &downloads, after: array.filled.as_ref() };
            array.fault_by(route)?;
            route.read(&place, len).map(finish)
        })
    }

    fn read_with<R>(&self, array: &Resident, bytes: usize, read: impl FnOnce(Source) -> Result<R>) -> Result<R> {
        let route = self.route(array, bytes);
        array.fault_by(route)?;
        read(route.source(&array.buffer.place())?).inspect(|_| self.retire())
    }

    /// Directly behind its own kernel a read costs one wake-up, not two.
    fn route<'a>(&'a self, array: &'a Resident, bytes: usize) -> Route<'a> {
        match &array.filled {
            Some(filled) if bytes < BRIEF_BYTES && self.work_backlog.ends_with(filled) => self.behind_work(),
            filled => Route { queue: &self.downloads, after: filled.as_ref() },
        }
    }

    /// The route that follows all the kernels so far.
    pub(super) fn behind_work(&self) -> Route<'_> {
        Route { queue: &self.work, after: None }
    }
}
