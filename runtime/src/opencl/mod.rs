//! The only module that talks to an OpenCL driver, which it loads at the first use.
//!
//! Its interface is safe but for one trust: a kernel that the compiler wrote stays inside the buffers that its plan
//! gives it, and writes none that holds an argument. The author of any other kernel has promised the same.

mod adapter;
mod context;
mod event;
mod memory;
mod oclgrind;
mod operation;
mod partition;
mod program;
mod queue;
mod recorder;
mod staging;
mod system;
#[cfg(test)]
mod testing;
mod transfer;
#[cfg(target_os = "linux")]
mod workers;

use arraze_compiler::error::{Error, ErrorKind, Report};
use opencl3::error_codes::{self as codes, ClError};

pub use adapter::{Adapter, installed};
pub use event::Event;
pub use memory::{Loan, Memory, Owner};
pub use operation::Operation;
pub use program::{Kernel, Parameter, Program};
pub use queue::Queue;
pub use recorder::{Label, Subject, Timing};
pub use system::prefer_huge_pages;
pub use transfer::{Source, Writing};
#[cfg(target_os = "linux")]
pub use workers::pin_workers;

/// Calls one of the driver's functions where opencl3's wrapper will not do.
fn call_driver(function: impl FnOnce(&cl3::OpenCl) -> Option<i32>) -> Result<(), ClError> {
    let driver = cl3::load_library().as_ref().ok();
    match driver.and_then(|driver| function(driver)).unwrap_or(codes::DLOPEN_FUNCTION_NOT_AVAILABLE) {
        codes::CL_SUCCESS => Ok(()),
        status => Err(ClError(status)),
    }
}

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
