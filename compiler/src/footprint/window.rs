//! The part of an array that a piece of a launch is given.

use std::ops::Range;

/// Stretches of an array's bytes that start at even distances, to be laid end to end.
///
/// Some rows are one stretch, some columns are a stretch in each row, and the two ends of a ring are two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// From the start of the first stretch to the end of the last. It is not empty.
    pub range: Range<usize>,
    /// The distance from the start of one stretch to that of the next.
    pub pitch: usize,
    /// The length of every stretch but the last.
    pub width: usize,
}

impl Window {
    /// One stretch.
    pub fn plain(range: Range<usize>) -> Window {
        Window { pitch: range.len(), width: range.len(), range }
    }

    /// Whether it is one stretch.
    pub fn is_plain(&self) -> bool {
        self.bytes() == self.range.len()
    }

    /// The size of its stretches together.
    pub fn bytes(&self) -> usize {
        self.range.len() - (self.range.len() - 1) / self.pitch * (self.pitch - self.width)
    }

    /// Its stretches, in order.
    pub fn stretches(&self) -> impl Iterator<Item = Range<usize>> {
        let end = |start: usize| if start + self.pitch < self.range.end { start + self.width } else { self.range.end };
        self.range.clone().step_by(self.pitch).map(move |start| start..end(start))
    }
}
