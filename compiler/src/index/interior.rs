//! The stretch of an axis on which indices are plain sums, away from the edges at which they clamp or wrap.

use std::ops::Range;

use super::{Axis, Index};

impl Index {
    /// An index with the same values wherever `axis` is in `range`, which is not empty.
    pub fn on(&self, axis: Axis, range: &Range<i64>) -> Index {
        let part = Axis { extent: (range.end - range.start) as usize, ..axis };
        let replaced = |index: &Index, by: Index| {
            index.substitute(&|other| if other.id == axis.id { by.clone() } else { other.into() })
        };
        replaced(&replaced(self, Index::from(part) + range.start), Index::from(axis) - range.start)
    }
}

/// The longest stretch around `core` on which all these indices have a stride along `axis`, if they have on `core`.
pub fn interior(axis: Axis, indices: &[&Index], core: Range<i64>) -> Option<Range<i64>> {
    let is_plain = |range: Range<i64>| indices.iter().all(|index| index.on(axis, &range).stride(axis).is_some());
    is_plain(core.clone()).then(|| {
        let start = core.start - greatest(core.start, |more| is_plain(core.start - more..core.end));
        start..core.end + greatest(axis.extent as i64 - core.end, |more| is_plain(start..core.end + more))
    })
}

/// The greatest number up to `limit` for which `holds`, which it does for 0.
fn greatest(limit: i64, holds: impl Fn(i64) -> bool) -> i64 {
    let (mut good, mut bad) = (0, limit + 1);
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        *if holds(middle) { &mut good } else { &mut bad } = middle;
    }
    good
}
