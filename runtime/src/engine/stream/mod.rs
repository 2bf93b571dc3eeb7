//! Runs a launch whose arrays do not fit on the device, a few work-groups at a time.
//!
//! The arrays are on the host, and each piece gets a window on them. While one piece runs, the results of the one before
//! it come back, and the windows of the next are uploaded.

mod cut;
mod host;
mod progress;

use std::sync::Arc;

use arraze_compiler::{
    error::{ErrorKind, Result},
    footprint::{Footprint, Window},
    plan::{Action, Launch, Plan},
};

pub(super) use self::cut::Cut;
use self::host::{Collector, part};
pub use self::progress::{Progress, Watcher};
use super::{
    Engine, Input,
    buffer::Place,
    call::{Call, Frame, Value},
    executable::commands,
};
use crate::{
    layout::{Bytes, room_for},
    opencl::{Event, Owner},
};

/// Where the pieces of a launch get one of its arrays.
enum Feed<'a> {
    /// They share it.
    Whole(Value),
    /// Each reads a window of these bytes.
    Read(Bytes<'a>),
    /// Each writes a window.
    Written(Collector),
}

/// A piece that has been launched.
struct Flight {
    done: Event,
    progress: Progress,
}

impl Engine {
    /// Whether each launch of a plan can have all its arrays on the device at once.
    pub fn has_room_for(&self, plan: &Plan) -> bool {
        plan.procedures().into_iter().all(|procedure| {
            commands(procedure)
                .map(Action::buffers)
                .all(|ids| self.can_hold_all(ids.iter().map(|id| procedure.buffers[id.0].ty.bytes())))
        })
    }

    /// Whether buffers of these sizes are sure to fit together.
    pub fn can_hold_all(&self, sizes: impl IntoIterator<Item = usize>) -> bool {
        let mut sizes = sizes.into_iter();
        let take =
            |left: usize, bytes| left.checked_sub(self.charge(bytes)).filter(|_| bytes <= self.max_buffer_bytes());
        sizes.try_fold(self.budget(), take).is_some()
    }
}

impl<'a> Call<'a> {
    /// Enqueues a launch: whole if it fits, and otherwise in pieces, which this waits for.
    pub(super) fn stream(&mut self, frame: &mut Frame, launch: &Launch, footprint: &Footprint) -> Result<()> {
        let arrays: Vec<_> = footprint.arrays.iter().map(|array| frame.provide(array.buffer).clone()).collect();
        let sizes: Vec<_> = arrays.iter().map(|array| self.bytes_of(array)).collect();
        if self.engine.can_hold_all(sizes.iter().copied()) {
            return self.launch(frame, launch, true);
        }
        let cut = match Cut::new(self.engine, footprint, launch.groups, &sizes, self.executable.reads_in_place) {
            Ok(cut) if cut.supplies.iter().any(|supply| supply.is_windowed || supply.is_in_place) => cut,
            // Two arrays may be one, and a driver may give larger buffers than it promises.
            cut => {
                let launched = self.launch(frame, launch, true);
                return launched
                    .map_err(|error| cut.err().filter(|_| error.kind() == ErrorKind::OutOfMemory).unwrap_or(error));
            }
        };

        // What is staged after these serves this launch alone.
        for (array, _) in
            arrays.iter().zip(&cut.supplies).filter(|(_, supply)| !supply.is_windowed && !supply.is_in_place)
        {
            self.within_reach(array)?;
        }
        let in_place = self.in_place.len();
        let feeds = arrays.iter().zip(&footprint.arrays).zip(&cut.supplies).map(|((array, reach), supply)| {
            Ok(match (supply.is_windowed, reach.is_written) {
                (true, true) => Feed::Written(self.collector(array, supply.bytes)?),
                (true, false) => Feed::Read(self.move_to_host(array)?),
                _ if supply.is_in_place => {
                    Feed::Whole(self.move_to_host(array).and_then(|bytes| self.stage(Input::Host(bytes)))?)
                }
                _ => Feed::Whole(self.within_reach(array)?),
            })
        });
        let mut feeds = feeds.collect::<Result<Vec<_>>>()?;
        self.run_pieces(frame, launch, footprint, &cut, &mut feeds)?;
        for ((array, reach), feed) in arrays.into_iter().zip(&footprint.arrays).zip(feeds) {
            if let (Value::Pooled(buffer), Feed::Written(result)) = (&array, feed) {
                buffer.settle_on_host(result.finish(buffer.bytes));
            }
            frame.buffers[reach.buffer.0] = array;
        }
        self.in_place.truncate(in_place);
        Ok(())
    }

    fn run_pieces(
        &mut self,
        frame: &mut Frame,
        launch: &Launch,
        footprint: &Footprint,
        cut: &Cut,
        feeds: &mut [Feed<'a>],
    ) -> Result<()> {
        let (engine, mut flight, mut first) = (self.engine, None, 0);
        let shared = self.in_place.len();
        while first < launch.groups {
            let groups = cut.piece_from(first)?;
            let (windows, mut written) = (cut.windows(groups.clone()), Vec::new());
            for ((feed, window), reach) in feeds.iter().zip(&windows).zip(&footprint.arrays) {
                frame.buffers[reach.buffer.0] = match feed {
                    Feed::Whole(array) => array.clone(),
                    Feed::Read(bytes) => self.stage(Input::Host(part(bytes, window)?))?,
                    Feed::Written(_) => Value::Vacant,
                };
            }
            let overlaps =
                |(feed, window): (&Feed, &Window)| matches!(feed, Feed::Written(result) if result.overlaps(window));
            if feeds.iter().zip(&windows).any(overlaps) {
                land(engine, flight.take(), feeds)?;
            }
            for ((feed, window), reach) in feeds.iter().zip(&windows).zip(&footprint.arrays) {
                if let Feed::Written(result) = feed {
                    let buffer = result.open(engine, window)?;
                    frame.buffers[reach.buffer.0] = Value::Pooled(buffer.clone());
                    written.push((window.clone(), buffer));
                }
            }
            self.launch(frame, &footprint.piece(launch, groups.clone(), &windows), true)?;
            footprint.arrays.iter().for_each(|reach| frame.buffers[reach.buffer.0] = Value::Vacant);

            let progress = Progress::new(groups.end, launch.groups, footprint.site);
            land(engine, flight.replace(Flight { done: self.submit()?, progress }), feeds)?;
            collectors(feeds).zip(written).for_each(|(result, (window, buffer))| result.expect(window, buffer));
            // A window in the host's memory may be a copy.
            self.in_place.truncate(shared);
            first = groups.end;
        }
        land(engine, flight, feeds)
    }

    /// The bytes of an array that kernels only read. If it was on the device, it has spilled.
    fn move_to_host(&self, array: &Value) -> Result<Bytes<'a>> {
        let buffer = match array {
            Value::Lent(at) => return Ok(self.lent[*at].bytes.clone()),
            Value::Pooled(buffer) => buffer,
            _ => return self.read::<u8>(array, self.bytes_of(array)).map(Bytes::from),
        };
        if let Place::Host(bytes) = buffer.place() {
            return Ok(Bytes::Owned(bytes));
        }
        let bytes: Owner = Arc::new(self.read::<u8>(array, buffer.bytes)?);
        buffer.settle_on_host(bytes.clone());
        self.engine.counters.spilled_bytes.add(buffer.bytes);
        Ok(Bytes::Owned(bytes))
    }

    /// The host's memory for an array that kernels write. A scatter's has contents already.
    fn collector(&self, array: &Value, size: usize) -> Result<Collector> {
        let mut bytes = room_for(size)?;
        if !matches!(array, Value::Pooled(buffer) if matches!(buffer.place(), Place::Nowhere)) {
            bytes.extend_from_slice(self.move_to_host(array)?.as_slice());
        }
        Ok(Collector::new(bytes))
    }
}

/// Waits for a piece, and fetches what it wrote.
fn land(engine: &Engine, flight: Option<Flight>, feeds: &mut [Feed]) -> Result<()> {
    let Some(Flight { done, progress }) = flight else { return Ok(()) };
    done.wait()?;
    collectors(feeds).try_for_each(|result| result.fetch(engine))?;
    engine.watcher.tell(&progress);
    Ok(())
}

fn collectors<'f>(feeds: &'f mut [Feed]) -> impl Iterator<Item = &'f mut Collector> {
    feeds.iter_mut().filter_map(|feed| if let Feed::Written(result) = feed { Some(result) } else { None })
}
