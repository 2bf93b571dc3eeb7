//! Places in the user's program.

use std::{fmt, panic::Location};

/// The file, line and column of a call, and whether a node belongs to that call or to its derivative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    location: &'static Location<'static>,
    derivative: bool,
}

impl Site {
    /// The nearest caller that is not marked `#[track_caller]`.
    #[track_caller]
    pub fn caller() -> Site {
        Site { location: Location::caller(), derivative: false }
    }

    /// Its file, line and column.
    pub fn location(self) -> &'static Location<'static> {
        self.location
    }

    /// The site of the nodes that differentiate this call.
    pub fn derivative(self) -> Site {
        Site { derivative: true, ..self }
    }

    /// Whether it comes from [`Site::derivative`].
    pub fn is_derivative(self) -> bool {
        self.derivative
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.location.fmt(f)
    }
}
