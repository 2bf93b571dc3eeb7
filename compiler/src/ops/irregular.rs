//! Arrays whose length the data decide: see `trace::padding` for how they are stored.

use ndarray::{Axis, Dimension};

use super::{
    closure::{Call, on_leaves},
    gather::take,
    pad::{Outside, shift},
    reshape::flatten,
    scan::along_axis,
    shape::{axis_of, within_limits},
};
use crate::{
    graph::{ArrayType, DType, Fault, Id, PadMode, Pointwise, Scalar, position_type},
    trace::{Expr, Expr0, Expr1, Input, Integer, Length, Mistake, Number, Tracer, Value},
    tree::{Arrays, Tree, disassemble, reassemble},
};

impl<D: Dimension> Expr<bool, D> {
    /// The row-major positions of the true elements, ascending. Their number is known only on the device.
    #[track_caller]
    pub fn nonzero(self) -> Expr1<i32> {
        Expr::record("nonzero", |t| {
            let mask = flatten(t, self.value);
            let mask = t.operand(mask);
            if position_type(mask.shape[0]) != DType::I32 {
                let mistake = t.mistake("`nonzero` could overflow `i32`", format!("it searches {mask}"), &[]);
                return Err(mistake.with_hint("indices and counts that arraze makes are `i32`"));
            }
            Ok(true_positions(t, &mask))
        })
    }
}

impl<T: Number> Expr1<T> {
    /// The distinct elements, ascending. The two zeros count as one element, and so do all NaNs, which come last.
    #[track_caller]
    pub fn unique(self) -> Self {
        let sorted = self.sort(Axis(0)).value;
        Expr::record("unique", |t| {
            let sorted = t.input(sorted);
            let previous = shift(t, &sorted, &[-1], Outside::Elements(PadMode::Edge))?;
            let b = &mut t.builder();
            let positions = [b.positions(&sorted.shape, 0, DType::I32), b.full(&sorted.shape, Scalar::new(0))];
            let grows = [b.apply(Pointwise::Ne, &[previous, sorted.id]), b.apply(Pointwise::Eq, &[previous, previous])];
            let either = [b.apply(Pointwise::Eq, &positions), b.apply(Pointwise::And, &grows)];
            let is_first = b.apply(Pointwise::Or, &either);
            let is_first = t.operand(is_first);
            let firsts = true_positions(t, &is_first);
            take(t, &sorted, 0, firsts)
        })
    }
}

/// The rows of `arrays` where `keep` is true.
#[track_caller]
pub(crate) fn filter<X: Arrays>(operation: &'static str, arrays: &X, keep: Value) -> X {
    let (call, arrays) = (Call::of(operation), disassemble(arrays));
    let kept = call.record(&call.types(&arrays.leaves), |t| {
        let (rows, keep) = rows_along(t, &arrays.leaves, keep)?;
        let positions = true_positions(t, &keep);
        rows.iter().map(|x| take(t, x, 0, positions)).collect()
    });
    reassemble(&arrays.structure, kept)
}

/// Stacks `f(row, k)` for each row and each `k` below its count, in order. A count outside `0..=i32::MAX` is a fault.
///
/// All results are computed in parallel, however uneven the counts. No bound on their number is known, so a call waits
/// for that number, and runs again when it has crossed a power of two since the last call.
#[track_caller]
pub fn expand<X: Arrays, I: Integer, Y: Tree>(
    rows: X,
    counts: Expr1<I>,
    f: impl Fn(X::Row, Expr0<I>) -> Y,
) -> Y::Stacked {
    let (call, rows) = (Call::of("expand"), disassemble(&rows));
    let types = [call.types(&rows.leaves), vec![ArrayType::new(I::DTYPE, &[1])]].concat();
    let repeated = call.record(&types, |t| repeat(t, &rows.leaves, counts.value));
    let stacked = call.map_rows(&repeated, &on_leaves(&rows.structure, |(row, k)| f(row, k)));
    reassemble(&stacked.structure, stacked.leaves)
}

/// Arrays, and a vector with one element for each of their rows.
fn rows_along(t: &mut Tracer, arrays: &[Value], vector: Value) -> Result<(Vec<Input>, Input), Mistake> {
    let (mut arrays, mut vector): (Vec<_>, _) = (arrays.iter().map(|&x| t.input(x)).collect(), t.input(vector));
    arrays.iter().try_for_each(|x| axis_of(t, x, Axis(0)).map(drop))?;
    if let Some(rows) = t.unify(&mut [&mut vector].into_iter().chain(&mut arrays).map(|x| (x, 0)).collect::<Vec<_>>()) {
        // Only the vector's length is read, so it must carry every check.
        let mut padded = t.padded(vector.id);
        padded.lengths[0] = rows;
        let checked = t.enter(padded);
        vector = t.instead_of(&vector, checked);
    }
    arrays.iter().try_for_each(|x| along_axis(t, vector.value(), x, 0).map(drop))?;
    Ok((arrays, vector))
}

/// Where a vector is true: each such element writes its position to the place that a running count gives it.
fn true_positions(t: &mut Tracer, mask: &Input) -> Id {
    let (len, dtype) = (mask.shape[0], position_type(mask.shape[0]));
    if len == 0 {
        return t.builder().full(&[0], Scalar::zero(dtype));
    }
    let mask = t.padded(mask.id);
    let b = &mut t.builder();
    let mask = mask.filled(b, [0], Scalar::new(false));
    // A padded axis has at least two positions, so that it never stretches.
    let (positions, counts) = b.true_positions(mask, len.max(2));
    let total = b.last(counts, 0);
    let length = Length::padded(b.cast(total, DType::I64), len);
    t.with_lengths(positions, &[length])
}

/// Each row as often as its count says, and last the number of each copy. Each searches the running counts for its row.
fn repeat(t: &mut Tracer, arrays: &[Value], counts: Value) -> Result<Vec<Id>, Mistake> {
    let (rows, counts) = rows_along(t, arrays, counts)?;
    if counts.shape[0] == 0 {
        return Ok(rows.iter().chain([&counts]).map(|x| x.id).collect());
    }
    let (dtype, counts) = (counts.dtype(), t.padded(counts.id));
    let b = &mut t.builder();
    let counts = counts.filled(b, [0], Scalar::zero(dtype));
    let (counts, is_count) = (b.cast(counts, DType::I64), b.in_range(counts, 1 << 31));
    let checked =
        b.check(counts, is_count, Fault::new("a count in `expand` is out of range", "one is not in `0..=i32::MAX`"));
    let choice = [is_count, checked, b.full_like(counts, 0.0)];
    let counts = b.apply(Pointwise::Select, &choice);
    let ends = b.cumsum(counts, 0);
    let (starts, total) = (b.apply(Pointwise::Sub, &[ends, counts]), b.last(ends, 0));

    let length = t.demand(total)?;
    within_limits(t, &[length.bound])?;
    let b = &mut t.builder();
    let terms = [b.positions(&[length.bound], 0, DType::I64), b.full(&[length.bound], Scalar::new(1_i64))];
    let ordinals = b.apply(Pointwise::Add, &terms);
    let sources = b.count_less(ends, ordinals);
    let start = b.at(starts, &[sources]);
    let numbers = b.apply(Pointwise::Sub, &[terms[0], start]);
    let numbers = b.cast(numbers, dtype);
    let [sources, numbers] = [sources, numbers].map(|x| t.with_lengths(x, &[length]));
    rows.iter().map(|x| take(t, x, 0, sources)).chain([Ok(numbers)]).collect()
}
