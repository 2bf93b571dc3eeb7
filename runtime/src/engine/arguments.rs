//! How a call's arguments come within reach of its kernels: uploaded, read in place, or left for a stream.

use arraze_compiler::error::Result;

use super::{
    Input,
    buffer::Buffer,
    call::{Call, Value},
    room::Pins,
};
use crate::{
    layout::{Bytes, SMALL_BYTES},
    opencl::{Loan, Memory},
};

/// Memory of the host that kernels read where it is.
pub enum InPlace<'a> {
    Owned(Memory),
    Borrowed(Loan<'a>),
}

impl InPlace<'_> {
    /// Its buffer, for one more command.
    pub fn memory(&self) -> &Memory {
        match self {
            InPlace::Owned(memory) => memory,
            InPlace::Borrowed(loan) => loan.memory(),
        }
    }
}

/// An argument that may be streamed, and so stays on the host until a command needs all of it.
pub struct Lent<'a> {
    pub bytes: Bytes<'a>,
    whole: Value,
}

impl<'a> Call<'a> {
    /// Puts an argument where kernels can read it.
    pub fn stage(&mut self, input: Input<'a>) -> Result<Value> {
        let bytes = match input {
            Input::Nothing => return Ok(Value::Vacant),
            Input::Number(value) => return Ok(Value::Number(value)),
            Input::Resident(array) => return Ok(Value::Pooled(array.buffer)),
            Input::Host(bytes) => bytes,
        };
        let (engine, size) = (self.engine, bytes.as_slice().len());
        if !self.executable.reads_in_place {
            return match bytes {
                // It is no delay to the kernel that reads it, and saves an event between two queues.
                Bytes::Owned(owner) if size < SMALL_BYTES => {
                    let buffer = Buffer::new(size);
                    let write = |pins: &Pins, after: &_| engine.work.start_write(&pins[0], owner.clone(), after);
                    self.writings.push(engine.command(&[&buffer], write)?);
                    self.host_bytes += size;
                    engine.counters.uploaded_bytes.add(size);
                    Ok(Value::Pooled(buffer))
                }
                bytes => Ok(Value::Pooled(engine.upload(bytes)?.buffer)),
            };
        }
        let memory = match bytes {
            Bytes::Borrowed(bytes) => Loan::new(&engine.work, bytes).map(InPlace::Borrowed),
            Bytes::Owned(owner) => {
                self.host_bytes += size;
                Memory::adopt(engine.adapter(), owner).map(InPlace::Owned)
            }
        };
        self.in_place.push(memory.map_err(|cause| engine.refusal([size].into_iter(), cause))?);
        engine.counters.uploaded_bytes.add(size);
        Ok(Value::InPlace(self.in_place.len() - 1))
    }

    /// Takes an argument that may be too large for the device.
    pub fn borrow(&mut self, bytes: Bytes<'a>) -> Value {
        self.lent.push(Lent { bytes, whole: Value::Vacant });
        Value::Lent(self.lent.len() - 1)
    }

    /// The same array, where kernels can read it. One that was lent is staged once, however many steps read it.
    pub fn within_reach(&mut self, array: &Value) -> Result<Value> {
        let &Value::Lent(at) = array else { return Ok(array.clone()) };
        if let Value::Vacant = self.lent[at].whole {
            self.lent[at].whole = self.stage(Input::Host(self.lent[at].bytes.clone()))?;
        }
        Ok(self.lent[at].whole.clone())
    }

    /// The size of an array's memory.
    pub fn bytes_of(&self, array: &Value) -> usize {
        match array {
            Value::Pooled(buffer) => buffer.bytes,
            Value::InPlace(at) => self.in_place[*at].memory().bytes(),
            Value::Lent(at) => self.lent[*at].bytes.as_slice().len(),
            Value::Vacant | Value::Number(_) => 0,
        }
    }
}
