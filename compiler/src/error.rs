//! The one error type of the library.

use std::{fmt, sync::Arc};

/// `Result` with arraze's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any failure. `Debug` prints the same diagnostic as `Display`, so that `main` can return it.
#[derive(Clone)]
pub struct Error(Arc<Report>);

/// What went wrong, for programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A mistake found while tracing, such as extents that do not broadcast.
    Trace,
    /// A fault in the data.
    Fault,
    /// An array for which there is no room.
    OutOfMemory,
    /// A device or its driver is absent or has failed.
    Device,
    /// A file cannot be read or written, or does not hold what was asked for.
    Io,
}

/// The contents of an [`Error`], which `arraze` does not re-export.
#[derive(Clone, Debug)]
pub struct Report {
    kind: ErrorKind,
    message: String,
}

impl Report {
    /// A report that names the cause.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Report {
        Report { kind, message: message.into() }
    }
}

impl Error {
    /// What went wrong, for programs. The message is for people and may change.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

impl From<Report> for Error {
    fn from(report: Report) -> Error {
        Error(Arc::new(report))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Error {
        Report::new(ErrorKind::Io, error.to_string()).into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
