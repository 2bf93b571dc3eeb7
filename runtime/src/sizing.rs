//! Results whose lengths the data decide, and the capacities that a function was traced with.
//!
//! See [`Sizing`] for the results that tell of them.

use std::sync::{Arc, OnceLock};

use arraze_compiler::{
    error::Result,
    graph::{Axes, Shape},
    trace::{Sizing, capacity_for},
};
use smallvec::SmallVec;

use crate::array::Stored;

/// The results of one run.
pub type Results = SmallVec<[Arc<Stored>; 8]>;

/// The axes of an array that are stored at a bound, with the real length of each, which is read when it is needed.
pub struct Padding {
    lengths: Vec<(usize, Arc<Stored>)>,
    shape: OnceLock<Shape>,
    /// The array without its padding, which is what other devices copy.
    pub trimmed: OnceLock<Arc<Stored>>,
}

impl Padding {
    /// The real extents of an array that is stored with these. It waits for them the first time.
    pub fn shape(&self, bounds: &Shape) -> Result<&Shape> {
        if let Some(shape) = self.shape.get() {
            return Ok(shape);
        }
        let mut shape = bounds.clone();
        for (axis, len) in &self.lengths {
            // A function from a file is not trusted to keep its lengths within their bounds.
            shape[*axis] = read_length(len)?.min(bounds[*axis]);
        }
        Ok(self.shape.get_or_init(|| shape))
    }
}

fn read_length(len: &Stored) -> Result<usize> {
    Ok(usize::try_from(len.read::<i64>()?[[]]).unwrap_or(usize::MAX))
}

/// The capacity that a demand calls for. It waits for the demand.
pub fn capacity(demand: &Stored) -> Result<usize> {
    read_length(demand).map(capacity_for)
}

/// Where the demands are among the results.
pub fn demands(sizing: &Sizing) -> std::ops::Range<usize> {
    let first = sizing.padded_axes.len() + sizing.padded_axes.iter().map(Axes::len).sum::<usize>();
    first..first + sizing.capacities.len()
}

/// Takes the lengths and the demands out of `results`, and gives each array its own lengths.
pub fn attach_lengths(results: &mut Results, sizing: &Sizing) {
    let mut lengths = results.drain(sizing.padded_axes.len()..demands(sizing).end).collect::<Vec<_>>().into_iter();
    for (result, axes) in results.iter_mut().zip(&sizing.padded_axes).filter(|(_, axes)| !axes.is_empty()) {
        let padding = Padding {
            lengths: axes.iter().copied().zip(&mut lengths).collect(),
            shape: OnceLock::new(),
            trimmed: OnceLock::new(),
        };
        Arc::get_mut(result).expect("a new result is not shared").padding = Some(Box::new(padding));
    }
}
