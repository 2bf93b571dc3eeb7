//! From the positions that some work-groups may touch in one array, to the least window that holds them.

use super::{Value, ValueId, Window, spans::Spans};
use crate::{kernel::IndexOp, plan::BufferId};

/// How a kernel uses one array.
#[derive(Clone, Debug)]
pub struct Reach {
    /// The array.
    pub buffer: BufferId,
    /// The size of its elements.
    pub element_bytes: usize,
    /// Whether the kernel may write it.
    pub is_written: bool,
    /// For each access, the element of its first lane, and how far from that the other lanes' are.
    pub accesses: Vec<[ValueId; 2]>,
    /// A stretch of it starts at a multiple of so many elements, which keeps vectors aligned.
    pub granule: usize,
    /// Whether a window on it may have gaps, which costs each access a division.
    pub has_gaps: bool,
    /// If such a window may be some of its columns, the elements in a row.
    pub row_len: Option<usize>,
}

impl Reach {
    /// An array that nothing touches yet.
    pub fn new(buffer: BufferId, element_bytes: usize) -> Reach {
        Reach {
            buffer,
            element_bytes,
            is_written: false,
            accesses: Vec::new(),
            granule: 1,
            has_gaps: false,
            row_len: None,
        }
    }

    /// What the kernel is told, in elements: where the window starts and, if it may have gaps, their pitch and size.
    pub fn arguments(&self, window: &Window) -> impl Iterator<Item = usize> + use<> {
        let (pitch, gap) =
            if window.is_plain() { (self.element_bytes, 0) } else { (window.pitch, window.pitch - window.width) };
        [window.range.start, pitch, gap].map(|bytes| bytes / self.element_bytes).into_iter().take(if self.has_gaps {
            3
        } else {
            1
        })
    }

    /// The least window on an array of so many bytes, given what is `known` of each of the footprint's values.
    pub(super) fn window(&self, values: &[Value], known: &[Spans], bytes: usize) -> Window {
        let len = bytes / self.element_bytes;
        let touched = self.positions(known).within((0, len as i64 - 1));
        let stretches = |count: usize| -> Vec<_> {
            let spans = touched.clone().at_most(count);
            spans.iter().map(|(first, last)| first as usize..len.min(last as usize + 1)).collect()
        };
        // OpenCL has no buffer of size zero.
        let hull = stretches(1).pop().unwrap_or(0..1);
        let mut windows = vec![Window::plain(hull.clone())];
        if let [first, second] = &stretches(2)[..]
            && self.has_gaps
            && second.len() <= second.start - first.start
        {
            windows.push(Window { range: hull.clone(), pitch: second.start - first.start, width: first.len() });
        }
        windows.extend(self.row_len.and_then(|row_len| {
            let (first, last) = self.positions(&without_rows(values, known, row_len as i64)).hull()?;
            let width = usize::try_from(last.checked_sub(first)?).ok().filter(|&width| width < row_len)? + 1;
            // Where the stretch starts that a position is in or follows.
            let column = first.rem_euclid(row_len as i64) as usize;
            let stretch = |position: usize| position.checked_sub((position + row_len - column) % row_len);
            let range = stretch(hull.start)?..hull.end.min(stretch(hull.end - 1)? + width);
            row_len.is_multiple_of(self.granule).then_some(Window { range, pitch: row_len, width })
        }));
        let Window { range, pitch, width } = windows.into_iter().min_by_key(Window::bytes).expect("the hull is one");
        let [start, end, pitch, width] =
            [range.start, range.end, pitch, width].map(|elements| elements * self.element_bytes);
        Window { range: start..end, pitch, width }
    }

    /// The positions of every lane of every access, in whole granules.
    fn positions(&self, known: &[Spans]) -> Spans {
        let (granule, mut positions) = (self.granule as i64, Vec::new());
        for &[first, lanes] in &self.accesses {
            positions.extend(known[first.0].apply(IndexOp::Add, &known[lanes.0]).iter());
        }
        let down = |position: i64| position.saturating_sub(position.rem_euclid(granule));
        positions.into_iter().map(|(first, last)| (down(first), down(last).saturating_add(granule - 1))).collect()
    }
}

/// What is known of each value, apart from a multiple of `row_len`.
fn without_rows(values: &[Value], known: &[Spans], row_len: i64) -> Vec<Spans> {
    let is_rows = |id: ValueId| values[id.0].constant().is_some_and(|factor| factor % row_len == 0);
    let mut rests: Vec<Spans> = Vec::with_capacity(values.len());
    for (value, whole) in values.iter().zip(known) {
        rests.push(match *value {
            Value::Apply(IndexOp::Mul, a, b) if is_rows(a) || is_rows(b) => (0, 0).into(),
            Value::Apply(op @ (IndexOp::Add | IndexOp::Sub), a, b) => rests[a.0].apply(op, &rests[b.0]),
            _ => whole.clone(),
        });
    }
    rests
}
