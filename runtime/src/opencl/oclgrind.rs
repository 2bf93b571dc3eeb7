//! Keeps Oclgrind's search for uninitialised reads free of false alarms.
//!
//! It takes the length of the host's last write for that of the buffer, and calls all past it uninitialised for good.
//! A fill is to it one write for each byte. So each is followed by a write of the whole buffer.

use std::{env, sync::LazyLock};

use arraze_compiler::error::Result;

use super::{Event, Memory, Queue};

static SEEKS_UNINITIALISED: LazyLock<bool> = LazyLock::new(|| env::var_os("OCLGRIND_UNINITIALIZED").is_some());

impl Queue {
    /// Hands on the end of a write of so many bytes to `memory` that is not a kernel's.
    pub(super) fn written(&self, memory: &Memory, bytes: usize, end: Event) -> Result<Event> {
        if *SEEKS_UNINITIALISED && bytes < memory.bytes() && self.adapter().name.starts_with("Oclgrind") {
            let mut whole = vec![0_u8; memory.bytes()];
            // SAFETY: the read blocks, so the driver is done with `whole` before it is used.
            unsafe { self.enqueue_read(memory, 0, &mut whole[..], true) }?;
            // SAFETY: so does the write, before it is dropped.
            return unsafe { self.enqueue_write(memory, 0, &whole[..], &[], true) };
        }
        Ok(end)
    }
}
