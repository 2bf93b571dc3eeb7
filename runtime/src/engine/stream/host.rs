//! The host's side of a stream: windows are cut from its inputs, and its results are put together from windows.

use std::sync::Arc;

use arraze_compiler::{error::Result, footprint::Window};

use crate::{
    engine::{Engine, Resident, buffer::Buffer, room::Pins},
    layout::{Bytes, room_for},
    opencl::Owner,
};

/// As much of a window as there is, copied only if it has gaps.
pub fn part<'a>(whole: &Bytes<'a>, window: &Window) -> Result<Bytes<'a>> {
    let len = whole.as_slice().len();
    let stretches = window.stretches().map(|stretch| stretch.start.min(len)..stretch.end.min(len));
    if window.is_plain() {
        return Ok(whole.slice(window.range.start.min(len)..window.range.end.min(len)));
    }
    let mut joined = room_for::<u8>(window.bytes())?;
    stretches.for_each(|stretch| joined.extend_from_slice(&whole.as_slice()[stretch]));
    Ok(joined.into())
}

/// A result in the making.
pub struct Collector {
    /// Its bytes, as far as any piece has come.
    bytes: Vec<u8>,
    /// The window of the latest piece, until it is fetched.
    awaited: Option<(Window, Arc<Buffer>)>,
}

impl Collector {
    /// One that starts with these bytes, and has their room to grow in.
    pub fn new(bytes: Vec<u8>) -> Collector {
        Collector { bytes, awaited: None }
    }

    /// Whether a window may share bytes with the one that is awaited.
    pub fn overlaps(&self, window: &Window) -> bool {
        let meets =
            |(other, _): &(Window, _)| window.range.start < other.range.end && other.range.start < window.range.end;
        self.awaited.as_ref().is_some_and(meets)
    }

    /// A buffer for a window. That may be more than its piece writes, so it starts with what is there already.
    pub fn open(&self, engine: &Engine, window: &Window) -> Result<Arc<Buffer>> {
        let (buffer, known) = (Buffer::new(window.bytes()), part(&Bytes::Borrowed(&self.bytes), window)?);
        if !known.as_slice().is_empty() {
            engine.command(&[&buffer], |pins: &Pins, after| engine.work.write(&pins[0], 0, known.as_slice(), after))?;
            engine.counters.uploaded_bytes.add(known.as_slice().len());
        }
        Ok(buffer)
    }

    /// Notes that a piece is writing a window.
    pub fn expect(&mut self, window: Window, buffer: Arc<Buffer>) {
        self.awaited = Some((window, buffer));
    }

    /// Fetches the awaited window, whose piece is done.
    pub fn fetch(&mut self, engine: &Engine) -> Result<()> {
        let Some((window, buffer)) = self.awaited.take() else { return Ok(()) };
        let written = Resident { buffer, filled: None, status: None };
        self.bytes.resize(window.range.end.max(self.bytes.len()), 0);
        engine.counters.spilled_bytes.add(window.bytes());
        if window.is_plain() {
            return engine.read_into(&written, 0..window.bytes(), &mut self.bytes[window.range]);
        }
        let joined = engine.read::<u8>(&written, window.bytes())?;
        for (stretch, start) in window.stretches().zip((0..).step_by(window.width)) {
            self.bytes[stretch.clone()].copy_from_slice(&joined[start..][..stretch.len()]);
        }
        Ok(())
    }

    /// The whole result, which has so many bytes.
    pub fn finish(mut self, size: usize) -> Owner {
        self.bytes.resize(size, 0);
        Arc::new(self.bytes)
    }
}
