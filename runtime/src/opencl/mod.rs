//! The only module that talks to an OpenCL driver, which it loads at the first use.
//!
//! Its interface is safe but for one trust: a kernel that the compiler wrote stays inside the buffers that its plan
//! gives it, and writes none that holds an argument. The author of any other kernel has promised the same.

mod adapter;
mod memory;
mod program;
mod queue;
mod system;

use arraze_compiler::error::{Error, ErrorKind, Report};
use opencl3::error_codes::{self as codes, ClError};

pub use adapter::{Adapter, installed};
pub use memory::{Loan, Memory, Owner};
pub use program::{Kernel, Parameter, Program};
pub use queue::{Event, Queue, Reading, Writing};
pub use system::prefer_huge_pages;

/// Turns a driver's status into an error that says what was being done.
fn failed_to(action: &'static str) -> impl Fn(ClError) -> Error {
    move |status| {
        let kind = match status.0 {
            codes::CL_MEM_OBJECT_ALLOCATION_FAILURE | codes::CL_OUT_OF_HOST_MEMORY | codes::CL_INVALID_BUFFER_SIZE => {
                ErrorKind::OutOfMemory
            }
            _ => ErrorKind::Device,
        };
        Report::new(kind, format!("the OpenCL driver failed to {action}: {status} ({})", status.0)).into()
    }
}
