//! Which parts of its arrays a kernel's work-groups touch, so that a launch can be run a few groups at a time.
//!
//! A footprint is the kernel's index arithmetic and nothing else. Run on intervals of numbers, it bounds every position.

mod reach;
mod spans;
mod window;

use std::ops::Range;

use self::spans::Spans;
pub use self::{
    reach::Reach,
    spans::{ANY, Span},
    window::Window,
};
use crate::{
    graph::{Scalar, Site},
    kernel::IndexOp,
    plan::{Argument, Launch},
};

/// What a launch touches. Its last arguments say which piece of it runs: as planned, the whole.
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

impl Value {
    /// Its one number, if it is always the same.
    pub fn constant(self) -> Option<i64> {
        if let Value::Within((least, most)) = self { (least == most).then_some(least) } else { None }
    }
}

impl Footprint {
    /// That of a launch of which nothing is known, so that every group needs all of every array.
    pub fn opaque(arguments: &[Argument], site: Site) -> Footprint {
        let mut buffers: Vec<_> = arguments.iter().filter_map(Argument::buffer).collect();
        buffers.sort_unstable();
        buffers.dedup();
        let reach = |buffer| Reach { is_written: true, accesses: vec![[ValueId(0); 2]], ..Reach::new(buffer, 1) };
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
        self.arrays.iter().zip(sizes).map(|(array, &bytes)| array.window(&self.values, &values, bytes)).collect()
    }

    /// The launch of some of the work-groups of `whole`, on these windows.
    pub fn piece(&self, whole: &Launch, groups: Range<usize>, windows: &[Window]) -> Launch {
        let mut numbers = vec![groups.start];
        numbers.extend(self.arrays.iter().zip(windows).flat_map(|(array, window)| array.arguments(window)));
        let own = whole.arguments[..whole.arguments.len() - numbers.len()].iter().copied();
        let arguments = own.chain(numbers.into_iter().map(|number| Argument::Scalar(Scalar::new(number as i64))));
        Launch { arguments: arguments.collect(), groups: groups.len(), footprint: None, ..*whole }
    }

    /// The constants that it multiplies by, among which are the lengths of its arrays' rows.
    pub fn factors(&self) -> Vec<usize> {
        let operands = self.values.iter().filter_map(|value| match value {
            Value::Apply(IndexOp::Mul, a, b) => Some([a, b]),
            _ => None,
        });
        let constants = operands.flatten().filter_map(|id| self.values[id.0].constant());
        let mut factors: Vec<_> =
            constants.map(|factor| factor.unsigned_abs() as usize).filter(|&factor| factor > 1).collect();
        factors.sort_unstable();
        factors.dedup();
        factors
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
