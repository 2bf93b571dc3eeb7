//! Trees as tables, and the combinators over their elements and rows.

use ndarray::Axis;

use super::{Flat, Tree};
use crate::{
    graph::Scalar,
    ops::{Extent, Joining, Scan, filter, sort_by_key},
    trace::{Element, Expr1, Integer},
};

/// A tree whose arrays share their first axis: a table, whose rows are trees too.
///
/// The function that [`reduce`](Self::reduce) and the scans take must be associative, since elements are joined in a
/// tree. It need not commute: its first argument is always the earlier. It works on single elements, with operators,
/// comparisons, `select` and elementary functions, and may capture scalars. The arrays must have one shape.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no first axis to run along",
    note = "let the closure capture it"
)]
pub trait Arrays: Tree {
    /// The tree with one axis less.
    type Row: Tree;
    /// The tree of single elements.
    type Item: Tree;
    /// The tree of plain numbers.
    type Plain;
    #[doc(hidden)]
    fn disassemble_plain(plain: &Self::Plain, flat: &mut Flat<Scalar>);

    /// Joins the elements along `axis`. With no element the result is `identity`.
    #[track_caller]
    fn reduce(self, axis: Axis, identity: Self::Plain, f: impl Fn(Self::Item, Self::Item) -> Self::Item) -> Self::Row {
        Joining::of("reduce", &self, &identity, f).reduce::<Self>(axis)
    }

    /// Row `s` of `count` joins the rows whose segment is `s`, or is `identity` if there is none.
    ///
    /// Segment numbers that decrease, or are not in `0..count`, are a fault.
    #[track_caller]
    fn reduce_segments<I: Integer>(
        self,
        segments: Expr1<I>,
        count: impl Into<Extent>,
        identity: Self::Plain,
        f: impl Fn(Self::Item, Self::Item) -> Self::Item,
    ) -> Self {
        Joining::of("reduce_segments", &self, &identity, f).reduce_segments(segments.value, count.into())
    }

    /// The [`reduce`](Self::reduce) of each prefix, its last element included.
    #[track_caller]
    fn scan(self, axis: Axis, identity: Self::Plain, f: impl Fn(Self::Item, Self::Item) -> Self::Item) -> Self {
        Joining::of("scan", &self, &identity, f).scan(Scan::along(axis))
    }

    /// A [`scan`](Self::scan) that may be exclusive, reversed or segmented: `Scan::along(Axis(0)).exclusive()`.
    #[track_caller]
    fn scan_with(self, scan: Scan, identity: Self::Plain, f: impl Fn(Self::Item, Self::Item) -> Self::Item) -> Self {
        Joining::of("scan_with", &self, &identity, f).scan(scan)
    }

    /// The rows where `keep` is true, in order. Their number is known only on the device.
    #[track_caller]
    fn filter(self, keep: Expr1<bool>) -> Self {
        filter("filter", &self, keep.value)
    }

    /// The rows where `test` is true, and those where it is false, each in order.
    #[track_caller]
    fn partition(self, test: Expr1<bool>) -> (Self, Self) {
        (filter("partition", &self, test.value), filter("partition", &self, (!test).value))
    }

    /// The rows in the ascending order of their keys, which is that of [`sort`](crate::trace::Expr::sort).
    #[track_caller]
    fn sort_by_key<K: Element>(self, keys: Expr1<K>) -> Self {
        sort_by_key(&self, keys.value)
    }
}
