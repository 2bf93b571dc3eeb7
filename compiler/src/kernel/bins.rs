//! Nests whose one output goes where the data say: scatters.
//!
//! Such a nest walks a list of entries, each with the number of a bin and a row of values. The list is cut into parts,
//! and the [`Method`] keeps them from disturbing each other, in an order that no timing changes.

use super::TermId;
use crate::{
    graph::{DType, Reducer},
    index::Axis,
    plan::BufferId,
    target::{Machine, Processor},
};

/// The fewest work-items that make a group worth its local memory.
const MIN_GROUP: usize = 64;

/// How the value of a nest's output is joined into its buffer.
#[derive(Clone, Debug)]
pub struct Bins {
    /// How values are joined.
    pub reducer: Reducer,
    /// How many bins there are. The output's offset is that of the first.
    pub count: usize,
    /// The bin of an entry, as `i32` or `i64`. The entry is dropped if there is no such bin.
    pub bin: TermId,
    /// The axis along a row, unless that has one element. Rows are side by side.
    pub columns: Option<Axis>,
    /// How the parts share the bins.
    pub method: Method,
}

/// How the parts of a list share the bins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Each fills a table of its own, which it clears first.
    Tables,
    /// All change one table atomically. Only for 32-bit integers, whose order does not matter.
    Atomic,
    /// The entries of a bin are neighbours, and the part in which they end joins them into the one table.
    Runs {
        /// Where each part leaves the bin and the total of its last run instead, unless it is the only part.
        carries: Option<[BufferId; 2]>,
    },
}

impl Bins {
    /// The elements of a row.
    pub fn width(&self) -> usize {
        self.columns.map_or(1, |axis| axis.extent)
    }
}

/// Whether OpenCL C 1.2 has atomic operations on a type.
pub fn has_atomics(dtype: DType) -> bool {
    matches!(dtype, DType::I32 | DType::U32)
}

/// A GPU's work-group at a scatter: `across` columns of each of `size / across` entries at a time.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    /// Its work-items.
    pub size: usize,
    /// The columns that it takes.
    pub across: usize,
}

impl Team {
    /// A whole work-group, on rows of this width.
    pub fn whole(machine: &Machine, width: usize) -> Team {
        let size = machine.group_size();
        Team { size, across: width.next_power_of_two().min(32).min(size) }
    }

    /// The largest group whose table fits in local memory: one for all if `dtype` has atomics, else one a work-item.
    pub fn for_tables(machine: &Machine, dtype: DType, bins: usize, width: usize) -> Option<Team> {
        let (whole, column_bytes) = (Team::whole(machine, width), Team::table_len(bins) * dtype.bytes());
        let columns = 1 << (machine.local_bytes / column_bytes).checked_ilog2()?;
        if has_atomics(dtype) {
            (columns >= whole.across).then_some(whole)
        } else {
            (columns >= MIN_GROUP.min(whole.size)).then_some(Team { size: whole.size.min(columns), ..whole })
        }
    }

    /// The bins of a local table. It is in the kernel's text, so it is one of a few sizes.
    pub fn table_len(bins: usize) -> usize {
        bins.next_power_of_two().max(16)
    }

    /// How many entries it takes at once.
    pub fn down(self) -> usize {
        self.size / self.across
    }
}

/// The entries of a part, for [`Method::Runs`] and [`Method::Atomic`]. On a GPU they are all in registers at once.
pub fn run_chunk(machine: &Machine, width: usize) -> usize {
    match machine.processor {
        Processor::Cpu => ((1 << 16) / width).clamp(64, 4096),
        Processor::Gpu => 4 * Team::whole(machine, width).down(),
    }
}
