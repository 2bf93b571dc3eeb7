//! Places in the user's program.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, BTreeSet},
    fmt,
    panic::Location,
    sync::{Mutex, PoisonError},
};

/// The file, line and column of a call, and whether a node belongs to that call or to its derivative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site(Origin);

/// Each variant holds the flag for a derivative, which keeps a site to two words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Origin {
    Here(&'static Location<'static>, bool),
    Elsewhere(&'static Place, bool),
}

type Place = (&'static str, u32, u32);

/// The places of this program that other processes have been told of.
static SENT: Mutex<BTreeMap<Place, &Location>> = Mutex::new(BTreeMap::new());

impl Site {
    /// The nearest caller that is not marked `#[track_caller]`.
    #[track_caller]
    pub fn caller() -> Site {
        Site(Origin::Here(Location::caller(), false))
    }

    /// A place in the program that saved a graph.
    pub fn elsewhere(file: &str, line: u32, column: u32) -> Site {
        static PLACES: Mutex<BTreeSet<&Place>> = Mutex::new(BTreeSet::new());
        Site(Origin::Elsewhere(keep(&PLACES, &(intern(file), line, column)), false))
    }

    /// Whether it is in this program. Another's `src/main.rs` is not the one that can be read here.
    pub fn is_here(self) -> bool {
        matches!(self.0, Origin::Here(..))
    }

    /// Notes that it goes to another process, so that [`Site::returned`] knows it again.
    pub fn note_sent(self) {
        if let Origin::Here(location, _) = self.0 {
            SENT.lock().unwrap_or_else(PoisonError::into_inner).insert(self.place(), location);
        }
    }

    /// A site that another process names, as one of this program if this program has sent it.
    pub fn returned(self) -> Site {
        let sent = SENT.lock().unwrap_or_else(PoisonError::into_inner).get(&self.place()).copied();
        sent.map_or(self, |location| Site(Origin::Here(location, self.is_derivative())))
    }

    /// Its file, as cargo named it.
    pub fn file(self) -> &'static str {
        self.place().0
    }

    /// Its line, from 1.
    pub fn line(self) -> u32 {
        self.place().1
    }

    /// Its column, from 1.
    pub fn column(self) -> u32 {
        self.place().2
    }

    /// The site of the nodes that differentiate this call.
    pub fn derivative(mut self) -> Site {
        let (Origin::Here(_, derivative) | Origin::Elsewhere(_, derivative)) = &mut self.0;
        *derivative = true;
        self
    }

    /// Whether it comes from [`Site::derivative`].
    pub fn is_derivative(self) -> bool {
        matches!(self.0, Origin::Here(_, true) | Origin::Elsewhere(_, true))
    }

    fn place(self) -> Place {
        match self.0 {
            Origin::Here(location, _) => (location.file(), location.line(), location.column()),
            Origin::Elsewhere(place, _) => *place,
        }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (file, line, column) = self.place();
        write!(f, "{file}:{line}:{column}")
    }
}

/// A text of another program, which lives as long as this one's own do.
pub fn intern(text: &str) -> &'static str {
    static TEXTS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    keep(&TEXTS, text)
}

/// Leaks one copy of each distinct value, so loading a file again costs nothing.
fn keep<T: ToOwned + Ord + ?Sized>(kept: &Mutex<BTreeSet<&'static T>>, value: &T) -> &'static T {
    let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
    kept.get(value).copied().unwrap_or_else(|| {
        let owned: &'static T::Owned = Box::leak(Box::new(value.to_owned()));
        kept.insert(owned.borrow());
        owned.borrow()
    })
}
