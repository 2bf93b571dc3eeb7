//! The one error type of the library.

mod render;
mod source;
mod wire;

use std::{fmt, sync::Arc};

pub use source::source_line;

use crate::graph::{Fault, Site};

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
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Report {
    kind: ErrorKind,
    message: String,
    labels: Vec<(Site, String)>,
    notes: Vec<String>,
}

impl Report {
    /// A report that names the cause.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Report {
        Report { kind, message: message.into(), labels: Vec::new(), notes: Vec::new() }
    }

    /// The report of a check at `site` that has failed.
    pub fn fault(Fault { message, label, note }: &Fault, site: Site) -> Report {
        let report = Report::new(ErrorKind::Fault, message).with_label(site, label);
        note.iter().fold(report, |report, &note| report.with_note(note))
    }

    /// Quotes the user's source at `site`. The first label is where the error is; the others give context.
    pub fn with_label(mut self, site: Site, text: impl Into<String>) -> Report {
        self.labels.push((site, text.into()));
        self
    }

    /// Adds a closing line: the rule that was broken, or what to do instead.
    pub fn with_note(mut self, text: impl Into<String>) -> Report {
        self.notes.push(text.into());
        self
    }
}

impl Error {
    /// What went wrong, for programs. The message is for people and may change.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Points a lack of memory at the user's line, unless it already quotes one.
    #[doc(hidden)]
    pub fn or_at(self, site: Site) -> Error {
        let is_unplaced = self.kind() == ErrorKind::OutOfMemory && self.0.labels.is_empty();
        if is_unplaced { Report::clone(&self.0).with_label(site, "needed here").into() } else { self }
    }
}

#[doc(hidden)]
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
        f.write_str(&render::render(&self.0))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
