//! Sets of integers as a few intervals, and arithmetic that gives every possible result and perhaps some more.

use smallvec::{SmallVec, smallvec};

use crate::kernel::IndexOp;

/// An index that wraps around needs two, and a tile that wraps on both sides three.
const MAX_SPANS: usize = 4;

/// The least and the greatest of some consecutive integers.
pub type Span = (i64, i64);

/// Every integer.
pub const ANY: Span = (i64::MIN, i64::MAX);

/// Spans in ascending order, none of which is empty or touches another.
#[derive(Clone, Debug, PartialEq)]
pub struct Spans(SmallVec<[Span; MAX_SPANS]>);

impl FromIterator<Span> for Spans {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Spans {
        let mut spans: SmallVec<[Span; MAX_SPANS]> = spans.into_iter().filter(|(least, most)| least <= most).collect();
        spans.sort_unstable();
        spans.dedup_by(|later, earlier| {
            let touches = later.0 <= earlier.1.saturating_add(1);
            if touches {
                earlier.1 = earlier.1.max(later.1);
            }
            touches
        });
        Spans(spans).at_most(MAX_SPANS)
    }
}

impl From<Span> for Spans {
    fn from(span: Span) -> Spans {
        Spans::from_iter([span])
    }
}

impl Spans {
    pub fn iter(&self) -> impl Iterator<Item = Span> + Clone {
        self.0.iter().copied()
    }

    /// The least span that contains them all, unless there is none.
    pub fn hull(&self) -> Option<Span> {
        Some((self.0.first()?.0, self.0.last()?.1))
    }

    /// The same, with the narrowest gaps filled in until there are no more than `count` spans.
    pub fn at_most(self, count: usize) -> Spans {
        let mut spans = self.0;
        while let Some(at) = (1..spans.len()).min_by_key(|&at| spans[at].0.abs_diff(spans[at - 1].1))
            && spans.len() > count
        {
            spans[at - 1].1 = spans.remove(at).1;
        }
        Spans(spans)
    }

    /// Those of its integers that are in a span.
    pub fn within(&self, (least, most): Span) -> Spans {
        self.iter().map(|span| (span.0.max(least), span.1.min(most))).collect()
    }

    /// The results of `op` on one of its integers and one of `other`.
    pub fn apply(&self, op: IndexOp, other: &Spans) -> Spans {
        self.iter().flat_map(|a| other.iter().flat_map(move |b| apply(op, a, b))).collect()
    }
}

/// No index overflows, so a bound that would may saturate.
fn apply(op: IndexOp, a: Span, b: Span) -> SmallVec<[Span; 2]> {
    let at_corners = |f: fn(i64, i64) -> i64| {
        let corners = [f(a.0, b.0), f(a.0, b.1), f(a.1, b.0), f(a.1, b.1)];
        corners.into_iter().fold((i64::MAX, i64::MIN), |(least, most), x| (least.min(x), most.max(x)))
    };
    let is_shift = b.0 >= 0 && b.1 < 63;
    smallvec![match op {
        IndexOp::Add => at_corners(i64::saturating_add),
        IndexOp::Sub => at_corners(i64::saturating_sub),
        // Two neighbouring rows are far apart, and `x - x / n * n` is a remainder too.
        IndexOp::Mul if a.1.abs_diff(a.0) == 1 && b.0 == b.1 => {
            return [a.0, a.1].map(|x| x.saturating_mul(b.0)).map(|product| (product, product)).into();
        }
        IndexOp::Mul => at_corners(i64::saturating_mul),
        IndexOp::Min => at_corners(i64::min),
        IndexOp::Max => at_corners(i64::max),
        IndexOp::Div if b.0 > 0 => at_corners(|x, y| x / y),
        IndexOp::Shl if is_shift => at_corners(|x, y| x.saturating_mul(1 << y)),
        IndexOp::Shr if is_shift => at_corners(|x, y| x >> y),
        IndexOp::Rem if b.0 > 0 && b.0 == b.1 && a.0 >= 0 && a.1 - a.0 < b.0 => match (a.0 % b.0, a.1 % b.0) {
            (first, last) if first > last => return smallvec![(0, last), (first, b.0 - 1)],
            span => span,
        },
        IndexOp::Rem if b.0 > 0 => (a.0.clamp(1 - b.1, 0), a.1.clamp(0, b.1 - 1)),
        IndexOp::And if b.0 >= 0 => (0, b.1),
        IndexOp::Div | IndexOp::Rem | IndexOp::Shl | IndexOp::Shr | IndexOp::And => ANY,
    }]
}

#[cfg(test)]
mod tests {
    use super::{IndexOp::*, *};

    #[test]
    fn every_result_of_every_operation_is_in_its_spans() {
        type Exact = fn(i64, i64) -> Option<i64>;
        let operations: [(IndexOp, Exact); 10] = [
            (Add, i64::checked_add),
            (Sub, i64::checked_sub),
            (Mul, i64::checked_mul),
            (Div, i64::checked_div),
            (Rem, i64::checked_rem),
            (Shl, |x, y| x.checked_shl(y.try_into().ok()?)),
            (Shr, |x, y| x.checked_shr(y.try_into().ok()?)),
            (And, |x, y| Some(x & y)),
            (Min, |x, y| Some(x.min(y))),
            (Max, |x, y| Some(x.max(y))),
        ];
        let spans = || (-3..7).flat_map(|least| [0, 1, 4].map(|more| (least, least + more)));
        for ((op, exact), (a, b)) in
            operations.into_iter().flat_map(|op| spans().flat_map(move |a| spans().map(move |b| (op, (a, b)))))
        {
            let results = Spans::from(a).apply(op, &b.into());
            for result in (a.0..=a.1).flat_map(|x| (b.0..=b.1).filter_map(move |y| exact(x, y))) {
                assert!(results.within((result, result)).hull().is_some(), "{op:?} of {a:?} and {b:?} lacks {result}");
            }
        }
    }

    #[test]
    fn a_remainder_that_wraps_is_two_spans_and_narrow_gaps_close_first() {
        assert_eq!(Spans::from((98, 103)).apply(Rem, &(100, 100).into()), Spans::from_iter([(98, 99), (0, 3)]));
        let three = Spans::from_iter([(0, 1), (50, 60), (65, 70), (55, 56), (9, 8)]);
        assert_eq!(three.at_most(2), Spans::from_iter([(0, 1), (50, 70)]));
    }
}
