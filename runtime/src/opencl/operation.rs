//! What the driver is asked to do, and a way for this crate's tests to have it refuse.

use arraze_compiler::error::Error;
use opencl3::error_codes::ClError;

use super::{Adapter, failed_to};

/// A request that a driver may refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Allocate,
    Build,
    Launch,
    Upload,
    Download,
    Copy,
    Fill,
    Migrate,
    Mark,
}

impl Operation {
    /// The error for a driver that answered with `status`.
    pub(super) fn failure(self, status: ClError) -> Error {
        let action = match self {
            Operation::Allocate => "allocate a buffer",
            Operation::Build => "read a program",
            Operation::Launch => "launch a kernel",
            Operation::Upload => "copy an array to the device",
            Operation::Download => "copy an array from the device",
            Operation::Copy => "copy an array",
            Operation::Fill => "fill an array",
            Operation::Migrate => "move a buffer to the device",
            Operation::Mark => "mark its work",
        };
        failed_to(action)(status)
    }
}

impl Adapter {
    /// Makes a request of the driver.
    pub(super) fn attempt<R>(
        &self,
        operation: Operation,
        request: impl FnOnce() -> Result<R, ClError>,
    ) -> Result<R, Error> {
        #[cfg(test)]
        if let Some(status) = crate::lock(&self.refusals).as_mut().and_then(|refuse| refuse(operation)) {
            return Err(operation.failure(ClError(status)));
        }
        request().map_err(|status| operation.failure(status))
    }
}
