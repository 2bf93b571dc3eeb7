//! New arrays, from the host's memory and from ranges of arrays on any device.

use std::{ops::Range, ptr};

use arraze_compiler::error::Result;
use smallvec::SmallVec;

use super::{
    Engine, Entry, Resident,
    buffer::{Buffer, Place},
    pool::{LastUse, Lease, Purpose},
};
use crate::{layout::Bytes, opencl::Event};

/// A part of a new array. It is not empty.
pub enum Piece<'a> {
    Host(&'a [u8]),
    /// A range of the bytes of an engine's array.
    Device(&'a Engine, &'a Resident, Range<usize>),
}

impl Piece<'_> {
    fn len(&self) -> usize {
        match self {
            Piece::Host(bytes) => bytes.len(),
            Piece::Device(_, _, range) => range.len(),
        }
    }
}

impl Engine {
    /// Starts a copy of some bytes to the device, beside the kernels so far. It is done with borrowed ones on return.
    pub fn upload(&self, bytes: Bytes) -> Result<Resident> {
        self.create(bytes.as_slice().len(), |lease| self.fill(lease, &bytes))
    }

    /// Starts making an array of `pieces`, end to end. It is done with those of the host on return.
    ///
    /// It waits for a piece only if that is in another context, or may have a fault, which is then the error.
    pub fn assemble(&self, pieces: &[Piece]) -> Result<Resident> {
        let fetched = pieces.iter().map(|piece| self.fetch_if_foreign(piece)).collect::<Result<SmallVec<[_; 4]>>>()?;
        self.create(pieces.iter().map(Piece::len).sum(), |lease| {
            self.overwrite(lease, |after| {
                let (mut offset, mut done) = (0, None);
                for (piece, fetched) in pieces.iter().zip(&fetched) {
                    let through_host = fetched.as_deref().map(Piece::Host);
                    done = Some(self.place_piece(through_host.as_ref().unwrap_or(piece), lease, offset, after)?);
                    offset += piece.len();
                }
                Ok(done.expect("an array has a piece"))
            })
        })
    }

    pub(super) fn upload_purpose(&self) -> Purpose {
        Purpose::Upload { passed: self.work_backlog.passed() }
    }

    /// Starts a copy of some bytes to a new lease, and gives its end.
    pub(super) fn fill(&self, lease: &Lease, bytes: &Bytes) -> Result<Event> {
        let mut writing = None;
        let done = self.overwrite(lease, |after| match bytes {
            Bytes::Borrowed(bytes) => self.uploads.write(lease, 0, bytes, after),
            Bytes::Owned(owner) => {
                Ok(writing.insert(self.uploads.start_write(lease, owner.clone(), after)?).event().clone())
            }
        })?;
        if let Some(writing) = writing.filter(|writing| writing.kept_bytes() > 0) {
            let (done, bytes) = (done.clone(), writing.kept_bytes());
            self.upload_backlog.push(Entry { done, bytes, _keeps: Some(Box::new(writing)) });
        }
        self.counters.uploaded_bytes.add(bytes.as_slice().len());
        Ok(done)
    }

    fn create(&self, bytes: usize, mut fill: impl FnMut(&Lease) -> Result<Event>) -> Result<Resident> {
        self.retire();
        let buffer = Buffer::new(bytes);
        let filled = self.with_room(&[&buffer], self.upload_purpose(), |pins| fill(&pins[0]))?;
        Ok(Resident { buffer, filled: Some(filled), status: None })
    }

    /// Has `enqueue` write a new lease on the upload queue, after the events that it is given, and name its last command.
    fn overwrite(&self, lease: &Lease, enqueue: impl FnOnce(&[Event]) -> Result<Event>) -> Result<Event> {
        // An earlier upload to the block is on the same queue.
        let after = self.after(LastUse { work: lease.used_at(), upload: None })?;
        let done = enqueue(&after).and_then(|done| self.uploads.flush().map(|()| done));
        // Commands that came before a failure have no event that the block's next user could wait for.
        let done = done.inspect_err(|_| drop(self.uploads.finish()))?;
        lease.note_upload(done.clone());
        lease.note_wanted(self.work.position());
        Ok(done)
    }

    /// The bytes of a piece that no command of ours can reach.
    fn fetch_if_foreign(&self, piece: &Piece) -> Result<Option<Vec<u8>>> {
        let Piece::Device(owner, array, range) = piece else { return Ok(None) };
        if self.adapter().shares_context_with(owner.adapter()) {
            return array.fault(&owner.downloads).map(|()| None);
        }
        owner.read_range(array, range.start, range.len()).map(Some)
    }

    /// The source is pinned only now, because a thread that waits for room on one device must hold none on another.
    fn place_piece(&self, piece: &Piece, to: &Lease, offset: usize, after: &[Event]) -> Result<Event> {
        let write = |bytes: &[u8]| {
            self.uploads.write(to, offset, bytes, after).inspect(|_| self.counters.uploaded_bytes.add(bytes.len()))
        };
        let (owner, array, range) = match piece {
            Piece::Host(bytes) => return write(bytes),
            Piece::Device(owner, array, range) => (owner, array, range.clone()),
        };
        let from = match array.buffer.place() {
            Place::Device(from) => from,
            Place::Host(bytes) => return write(&(*bytes).as_ref()[range]),
            Place::Nowhere => unreachable!("an array has been written"),
        };
        if offset == 0 && !ptr::eq(owner.adapter(), self.adapter()) {
            self.uploads.claim(to, after)?;
        }
        let after: SmallVec<[_; 4]> = after.iter().chain(&array.filled).cloned().chain(from.upload()).collect();
        let done = self.uploads.copy(&from, range.clone(), to, offset, &after)?;
        if !ptr::eq(*owner, self) {
            self.counters.uploaded_bytes.add(range.len());
        }
        // Its owner may wait for the copy at once.
        let flushed = self.uploads.flush();
        owner.lent.push(Entry { done: done.clone(), bytes: range.len(), _keeps: Some(Box::new(from)) });
        flushed.map(|()| done)
    }
}
