//! Places in the user's program.

use std::{fmt, panic::Location};

/// The file, line and column of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site(&'static Location<'static>);

impl Site {
    /// The nearest caller that is not marked `#[track_caller]`.
    #[track_caller]
    pub fn caller() -> Site {
        Site(Location::caller())
    }

    /// Its file, line and column.
    pub fn location(self) -> &'static Location<'static> {
        self.0
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
