//! Runs a [`Recursion`]: launches its kernel until every lane is finished, and finds room for its frames.

use arraze_compiler::{
    error::Result,
    plan::{BufferId, Recursion},
};

use super::{
    buffer::Buffer,
    call::{Call, Frame, Value},
};

/// Past this size fewer workers share the arena, unless one lane alone may need more. So a recursion that never ends
/// reaches its limit of depth before it exhausts the device.
const AMPLE_BYTES: usize = 256 << 20;
const GROWTH: usize = 4;

impl Call<'_> {
    pub(super) fn recurse(&mut self, frame: &mut Frame, recursion: &Recursion) -> Result<()> {
        let &Recursion { arena, chunk_bytes, mut workers, .. } = recursion;
        let mut chunks = frame.procedure.buffers[arena.0].ty.bytes() / chunk_bytes;
        let most_chunks = recursion.deepest.max(AMPLE_BYTES / chunk_bytes);
        self.zero(frame, recursion.finished, usize::MAX)?;
        while !self.finishes(frame, recursion, chunks, workers)? {
            if chunks < most_chunks {
                chunks = (chunks * GROWTH).min(most_chunks);
                frame.buffers[arena.0] = Value::Pooled(Buffer::new(chunks * chunk_bytes));
            } else {
                workers = workers.div_ceil(GROWTH * GROWTH);
            }
        }
        Ok(())
    }

    /// Starts every unfinished lane afresh, and says whether the arena was enough for them.
    fn finishes(&mut self, frame: &mut Frame, recursion: &Recursion, chunks: usize, workers: usize) -> Result<bool> {
        self.zero(frame, recursion.parked, usize::MAX)?;
        let (work, control) = (&self.engine.work, frame.provide(recursion.control).clone());
        let words = Recursion::control(chunks, workers);
        self.command(&[&control], |memories, after| {
            work.write(memories[0], 0, bytemuck::cast_slice(&words), after).map(Some)
        })?;
        loop {
            self.launch(frame, &recursion.launch, true)?;
            self.submit()?;
            match self.read::<u32>(&control, 2)?[..] {
                [0, 0] => return Ok(true),
                [_, 0] => self.zero(frame, recursion.control, size_of::<u32>())?,
                _ => return Ok(false),
            }
        }
    }

    /// Zeroes the start of a buffer, up to so many bytes.
    fn zero(&mut self, frame: &mut Frame, id: BufferId, bytes: usize) -> Result<()> {
        let bytes = bytes.min(frame.procedure.buffers[id.0].ty.bytes());
        self.clear(frame.provide(id), bytes)
    }
}
