//! Which parts of its arrays a kernel's work-groups touch, so that a launch can be run a few groups at a time.
//!
//! A footprint is the kernel's index arithmetic and nothing else. Run on intervals of numbers, it bounds every position.

mod spans;

use std::ops::Range;

use self::spans::Spans;
pub use self::spans::{ANY, Span};
use crate::{
    graph::{Scalar, Site},
    kernel::IndexOp,
    plan::{Argument, BufferId, Launch},
};

/// What a launch touches. Its last arguments say which piece of it runs, and are all zero for the whole.
#[derive(Clone, Debug)]
pub struct Footprint {
    /// The integers that positions are computed from, operands first.
    pub values: Vec<Value>,
    /// The launch's arrays, each once.
    pub arrays: Vec<Reach>,
    /// The last of the user's lines that it computes.
    pub site: Site,
    /// The line that reads or writes the largest array at computed positions, and the bytes of that array.
    pub indexed: Option<(Site, usize)>,
}

/// A position in [`Footprint::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ValueId(pub usize);

/// What is known of an integer in a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// It is in this span.
    Within(Span),
    /// It is the number of the work-group.
    Group,
    /// It is the result of arithmetic.
    Apply(IndexOp, ValueId, ValueId),
    /// It is one of two others.
    Either(ValueId, ValueId),
    /// It counts from the first to below the second.
    Counter(ValueId, ValueId),
    /// It is the first, which here is below the second.
    Below(ValueId, ValueId),
    /// It is the first, which here is not below the second.
    NotBelow(ValueId, ValueId),
    /// It is another, converted to a type that has this span.
    Cast(ValueId, Span),
}

/// How a kernel uses one array.
#[derive(Clone, Debug)]
pub struct Reach {
    /// The array.
    pub buffer: BufferId,
    /// The size of its elements.
    pub element_bytes: usize,
    /// Whether the kernel may write it.
    pub is_written: bool,
    /// For each access, the element of its first lane, and how far from that the last lane's is.
    pub accesses: Vec<[ValueId; 2]>,
    /// A stretch of it starts and ends at a multiple of so many elements, which keeps vectors aligned.
    pub granule: usize,
    /// Whether a window on it may have a second stretch.
    pub has_seam: bool,
}

/// The bytes of an array that a piece is given, end to end: a stretch, and a later one that may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window(pub Range<usize>, pub Range<usize>);

impl Window {
    /// All of an array of so many bytes.
    pub fn whole(bytes: usize) -> Window {
        Window(0..bytes, bytes..bytes)
    }

    /// Its size, which is never 0.
    pub fn bytes(&self) -> usize {
        self.0.len() + self.1.len()
    }
}

impl Footprint {
    /// That of a launch of which nothing is known, so that every group needs all of every array.
    pub fn opaque(arguments: &[Argument], site: Site) -> Footprint {
        let mut buffers: Vec<_> = arguments.iter().filter_map(Argument::buffer).collect();
        buffers.sort_unstable();
        buffers.dedup();
        let accesses = vec![[ValueId(0); 2]];
        let reach = |buffer| Reach {
            buffer,
            element_bytes: 1,
            is_written: true,
            accesses: accesses.clone(),
            granule: 1,
            has_seam: false,
        };
        Footprint {
            values: vec![Value::Within(ANY)],
            arrays: buffers.into_iter().map(reach).collect(),
            site,
            indexed: None,
        }
    }

    /// A window on each array, given the bytes of each, that holds all that some work-groups touch.
    pub fn windows(&self, groups: Range<usize>, sizes: &[usize]) -> Vec<Window> {
        let values = self.evaluate(groups);
        self.arrays.iter().zip(sizes).map(|(array, &bytes)| array.window(&values, bytes)).collect()
    }

    /// The launch of some of the work-groups of `whole`, on these windows.
    pub fn piece(&self, whole: &Launch, groups: Range<usize>, windows: &[Window]) -> Launch {
        let mut numbers = vec![groups.start];
        for (array, Window(first, second)) in self.arrays.iter().zip(windows) {
            let bytes = [first.start, first.end, second.start - first.end];
            numbers.extend(bytes.map(|bytes| bytes / array.element_bytes).iter().take(array.arguments()));
        }
        let own = whole.arguments[..whole.arguments.len() - numbers.len()].iter().copied();
        let arguments = own.chain(numbers.into_iter().map(|number| Argument::Scalar(Scalar::new(number as i64))));
        Launch { arguments: arguments.collect(), groups: groups.len(), footprint: None, ..*whole }
    }

    fn evaluate(&self, groups: Range<usize>) -> Vec<Spans> {
        let mut known: Vec<Spans> = Vec::with_capacity(self.values.len());
        for value in &self.values {
            let of = |id: ValueId| &known[id.0];
            // An empty set is of code that does not run.
            let (least, most) = (|id| of(id).hull().map_or(ANY.1, |x| x.0), |id| of(id).hull().map_or(ANY.0, |x| x.1));
            known.push(match *value {
                Value::Within(span) => span.into(),
                Value::Group => (groups.start as i64, groups.end as i64 - 1).into(),
                Value::Apply(op, a, b) => of(a).apply(op, of(b)),
                Value::Either(a, b) => of(a).iter().chain(of(b).iter()).collect(),
                Value::Counter(start, end) => (least(start), most(end).saturating_sub(1)).into(),
                Value::Below(x, limit) => of(x).within((ANY.0, most(limit).saturating_sub(1))),
                Value::NotBelow(x, limit) => of(x).within((least(limit), ANY.1)),
                Value::Cast(x, span) if of(x).within(span) == *of(x) => of(x).clone(),
                Value::Cast(_, span) => span.into(),
            });
        }
        known
    }
}

impl Reach {
    /// How many of these the kernel is told, in elements: where the window starts, where its first stretch ends, and
    /// the gap to its second.
    pub fn arguments(&self) -> usize {
        if self.has_seam { 3 } else { 1 }
    }

    fn window(&self, values: &[Spans], bytes: usize) -> Window {
        let (len, granule) = ((bytes / self.element_bytes) as i64, self.granule as i64);
        let touched = self.accesses.iter().flat_map(|&[first, width]| {
            let (back, ahead) = values[width.0].hull().unwrap_or_default();
            let lanes = values[first.0].apply(IndexOp::Add, &(back.min(0), ahead.max(0)).into());
            lanes.within((0, len - 1)).iter().collect::<Vec<_>>()
        });
        let rounded =
            touched.map(|(least, most)| (least - least % granule, (most - most % granule + granule).min(len) - 1));
        let spans = rounded.collect::<Spans>().at_most(1 + usize::from(self.has_seam));
        let mut stretches = spans
            .iter()
            .map(|(least, most)| least as usize * self.element_bytes..(most as usize + 1) * self.element_bytes);
        // OpenCL has no buffer of size zero.
        let first = stretches.next().unwrap_or(0..self.element_bytes);
        let second = stretches.next().unwrap_or(first.end..first.end);
        Window(first, second)
    }
}
