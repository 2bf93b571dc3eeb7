//! Writing and accumulating at positions that the data give.

use ndarray::{Axis, Dimension, Ix0, RemoveAxis};

use super::{
    broadcast::stretch_to_lengths,
    pad::{Outside, shift},
    position::{Positions, checked, listed, out_of_range},
    scan::Joining,
    shape::{Extent, axis_of, within_limits},
};
use crate::{
    graph::{
        Builder, Combiner, DType, Fault, Graph, Id, Node, Op, PadMode, Pointwise, Reducer, Scalar, Scatter, Sort,
        position_type,
    },
    trace::{Element, Expr, Expr0, Expr1, Float, Input, Integer, Length, Mistake, Number, Operand, Tracer, Value},
};

impl<T: Element, D: Dimension> Expr<T, D> {
    /// A copy with `value`, broadcast, at these positions. Of several writes to one place the last wins.
    #[track_caller]
    pub fn with_at<E: Dimension>(self, positions: impl Positions<D, E>, value: impl Operand<T>) -> Self {
        let (positions, value) = (Positions::places(positions), Operand::to_value(value));
        Expr::record("with_at", |t| {
            let x = t.input(self.value);
            let (indices, _) = listed(t, &x, &positions, true).map_err(|mistake| mistake.with_shape(&x.shape))?;
            let lengths = t.operand(indices[0]).lengths();
            let values = stretch_to_lengths(t, value, &lengths).map_err(|mistake| mistake.with_shape(&x.shape))?;
            let b = &mut t.builder();
            let (len, count) = (b.ty(x.id).len(), b.ty(values).len());
            let offsets = b.row_major(&indices, &x.shape, position_type(len));
            let (flat, offsets, values) =
                (b.reshape(x.id, &[len]), b.reshape(offsets, &[count]), b.reshape(values, &[count]));
            let written = b.overwrite(flat, offsets, values);
            Ok(b.reshape(written, &x.shape))
        })
    }
}

impl<T: Element, D: RemoveAxis> Expr<T, D> {
    /// A copy with `rows[k]`, broadcast, as row `indices[k]`. Of several writes to one row the last wins.
    #[track_caller]
    pub fn scatter<I: Integer>(self, indices: Expr1<I>, rows: impl Operand<T>) -> Self {
        let rows = Operand::to_value(rows);
        Expr::record("scatter", |t| {
            let [base, indices, rows] = operands(t, self.value, indices.value, rows)?;
            Ok(t.builder().overwrite(base, indices, rows))
        })
    }

    /// As `scatter`, joining old and new elements with an associative and commutative function.
    ///
    /// `a + b`, `a.maximum(b)` and `a.minimum(b)` run as `scatter_add` does. Any other function sorts the indices.
    #[track_caller]
    pub fn scatter_with<I: Integer>(
        self,
        indices: Expr1<I>,
        rows: impl Operand<T>,
        f: impl Fn(Expr0<T>, Expr0<T>) -> Expr0<T>,
    ) -> Self {
        let (rows, function) = (Operand::to_value(rows), Joining::of("scatter_with", &self, &T::default(), f));
        Expr::record("scatter_with", |t| {
            let operands = operands(t, self.value, indices.value, rows)?;
            let shape = t.input(self.value).shape;
            let (body, captured) = function.combiner(t, false).map_err(|mistake| mistake.with_shape(&shape))?;
            match reducer_of(&body) {
                Some(reducer) => t.add(Op::Scatter(Scatter { reducer, ..Scatter::sum(0) }), &operands),
                None => join_runs(t, &Combiner::Function(body), &captured, operands),
            }
        })
    }
}

impl<T: Number, D: RemoveAxis> Expr<T, D> {
    /// As `scatter`, adding to the old rows. The indices may come in any order.
    #[track_caller]
    pub fn scatter_add<I: Integer>(self, indices: Expr1<I>, rows: impl Operand<T>) -> Self {
        let rows = Operand::to_value(rows);
        Expr::record("scatter_add", |t| {
            let operands = operands(t, self.value, indices.value, rows)?;
            t.add(Op::Scatter(Scatter::sum(0)), &operands)
        })
    }

    /// Row `s` of `count` is the sum of the rows whose segment is `s`. Segment numbers that decrease are a fault.
    #[track_caller]
    pub fn segment_sum<I: Integer>(self, segments: Expr1<I>, count: impl Into<Extent>) -> Self {
        let count = count.into();
        Expr::record("segment_sum", |t| segment_sum(t, self.value, segments.value, count))
    }
}

impl<I: Integer, D: Dimension> Expr<I, D> {
    /// How often each of `0..bins` occurs. Any other value is a fault.
    #[track_caller]
    pub fn bincount(self, bins: impl Into<Extent>) -> Expr1<i32> {
        let bins = bins.into();
        Expr::record("bincount", |t| {
            let (x, bins) = (t.input(self.value), bins.length(t)?);
            let fault = out_of_range(t, format!("a value is not in `0..{bins}`"));
            let is_bin = bins.contains(&mut t.builder(), x.id);
            let indices = t.builder().check(x.id, is_bin, fault);
            let counts = count(t, &x, indices, bins.bound)?;
            Ok(t.with_lengths(counts, &[bins]))
        })
    }
}

impl<T: Float, D: Dimension> Expr<T, D> {
    /// How many elements fall in each of `bins` equal parts of the range from `low` to `high`.
    ///
    /// A part includes its lower end, and the last one `high` too. Elements outside the range and NaNs are not counted.
    /// It is a fault unless `low` is below `high` by a finite amount.
    #[track_caller]
    pub fn histogram(
        self,
        bins: usize,
        low: impl Operand<T, Dim = Ix0>,
        high: impl Operand<T, Dim = Ix0>,
    ) -> Expr1<i32> {
        let ends = [Operand::to_value(low), Operand::to_value(high)];
        Expr::record("histogram", |t| histogram(t, self.value, ends, bins))
    }
}

/// The array, the checked indices and one row for each index.
pub(super) fn operands(t: &mut Tracer, base: Value, indices: Value, rows: Value) -> Result<[Id; 3], Mistake> {
    let (base, indices) = (t.input(base), t.input(indices));
    let axis = axis_of(t, &base, Axis(0))?;
    let lengths = [&indices.lengths()[..], &base.lengths()[1..]].concat();
    let rows = stretch_to_lengths(t, rows, &lengths).map_err(|mistake| mistake.with_shape(&base.shape))?;
    Ok([base.id, checked(t, &base, axis, indices.id), rows])
}

/// The reducer that a function of two numbers is, if a scatter has it.
fn reducer_of(function: &Graph) -> Option<Reducer> {
    let (&[result], &[a, b]) = (function.results(), function.parameters()) else { return None };
    let Node { op, operands, ty, .. } = &function[result];
    let joins_both = ty.dtype != DType::Bool && (operands[..] == [a, b] || operands[..] == [b, a]);
    let is_it = |&reducer: &Reducer| *op == Op::Pointwise(Scatter { reducer, ..Scatter::sum(0) }.join());
    [Reducer::Sum, Reducer::Max, Reducer::Min].into_iter().find(is_it).filter(|_| joins_both)
}

/// Sorts the rows by their indices, scans each run of equal ones, and joins its last prefix into the base.
///
/// Derivatives and `vmap` follow from those of the scan. The numbers that `combiner` has `captured` go with every row.
fn join_runs(
    t: &mut Tracer,
    combiner: &Combiner,
    captured: &[Id],
    [base, indices, rows]: [Id; 3],
) -> Result<Id, Mistake> {
    let order = t.add(Op::Sort(Sort { axis: 0, gives_positions: true }), &[indices])?;
    let b = &mut t.builder();
    let (shape, len) = (b.ty(base).shape.clone(), b.ty(indices).len());
    if len == 0 {
        return Ok(base);
    }
    let tuple = |b: &mut Builder, x: Id| -> Vec<Id> {
        let shape = b.ty(x).shape.clone();
        [x].into_iter().chain(captured.iter().map(|&number| b.lead(number, &shape))).collect()
    };
    let [indices, rows] = [indices, rows].map(|x| b.take(x, 0, order));
    let previous = b.delay(indices, 0);
    let (starts, mut components) = (b.apply(Pointwise::Ne, &[previous, indices]), tuple(b, rows));
    components.push(b.lead(starts, &b.ty(rows).shape.clone()));
    let prefixes = b.scan(&Combiner::Segmented(combiner.clone().into()), &components, 0)[0];

    let (has_rows, ends) = b.last_entries(indices, shape[0], true);
    let totals = b.take(prefixes, 0, ends);
    let [old, new] = [base, totals].map(|x| tuple(b, x));
    let choice = [b.lead(has_rows, &shape), combiner.apply(b, &old, &new)[0], base];
    Ok(b.apply(Pointwise::Select, &choice))
}

fn segment_sum(t: &mut Tracer, rows: Value, segments: Value, count: Extent) -> Result<Id, Mistake> {
    let (mut rows, mut segments, count) = (t.input(rows), t.input(segments), count.length(t)?);
    axis_of(t, &rows, Axis(0))?;
    t.unify(&mut [(&mut rows, 0), (&mut segments, 0)]);
    let (len, shape) = (rows.shape[0], [&[count.bound], &rows.shape[1..]].concat());
    within_limits(t, &shape)?;
    if segments.shape[0] != len {
        let label = format!("{rows} and {segments}: {len} against {}", segments.shape[0]);
        return Err(t
            .mistake("`segment_sum` needs one segment number a row", label, &[&rows, &segments])
            .with_shape(&shape));
    }
    let checked = checked_segments(t, &segments, count)?;
    let b = &mut t.builder();
    let zeros = b.full(&shape, Scalar::zero(rows.dtype()));
    let sums = b.add(Op::Scatter(Scatter { is_sorted: true, ..Scatter::sum(0) }), &[zeros, checked, rows.id]);
    Ok(t.with_lengths(sums, &[count]))
}

/// `segments`, but a fault unless they ascend within `0..count`.
pub(super) fn checked_segments(t: &mut Tracer, segments: &Input, count: Length) -> Result<Id, Mistake> {
    let message = format!("the segment numbers of `{}` decrease", t.operation());
    let fault = out_of_range(t, format!("a segment number is not in `0..{count}`"));
    let previous = shift(t, segments, &[-1], Outside::Elements(PadMode::Edge))?;
    let b = &mut t.builder();
    let is_segment = count.contains(b, segments.id);
    let mut checked = b.check(segments.id, is_segment, fault);
    if segments.shape[0] > 1 {
        let ascends = b.apply(Pointwise::Le, &[previous, segments.id]);
        let fault = Fault::new(message, "one is less than the one before it");
        checked =
            b.check(checked, ascends, Fault { note: Some("`scatter_add` takes its indices in any order"), ..fault });
    }
    Ok(checked)
}

fn histogram(t: &mut Tracer, x: Value, ends: [Value; 2], bins: usize) -> Result<Id, Mistake> {
    let (x, [low, high]) = (t.input(x), ends.map(|end| t.input(end).id));
    let (b, dtype) = (&mut t.builder(), position_type(bins));
    let width = b.apply(Pointwise::Sub, &[high, low]);
    let (zero, infinity) = (b.full_like(width, 0.0), b.full_like(width, f64::INFINITY));
    let limits = [b.apply(Pointwise::Lt, &[zero, width]), b.apply(Pointwise::Lt, &[width, infinity])];
    let is_range = b.apply(Pointwise::And, &limits);
    let fault = Fault::new("`histogram` has no range to divide", "`high - low` is not a positive, finite number");
    let ratio = [b.size(&[], x.dtype(), bins), b.check(width, is_range, fault)];
    let scale = b.apply(Pointwise::Div, &ratio);

    let [low, high, scale] = [low, high, scale].map(|number| b.lead(number, &x.shape));
    let distance = b.apply(Pointwise::Sub, &[x.id, low]);
    let scaled = b.apply(Pointwise::Mul, &[distance, scale]);
    let nearest = [b.cast(scaled, dtype), b.size(&x.shape, dtype, bins.saturating_sub(1))];
    let sides = [b.apply(Pointwise::Le, &[low, x.id]), b.apply(Pointwise::Le, &[x.id, high])];
    let nowhere = b.full(&x.shape, Scalar::from_f64(dtype, -1.0));
    let choice = [b.apply(Pointwise::And, &sides), b.apply(Pointwise::Minimum, &nearest), nowhere];
    let indices = b.apply(Pointwise::Select, &choice);
    count(t, &x, indices, bins)
}

/// How many of `indices`, one for each element of `x`, name each bin.
fn count(t: &mut Tracer, x: &Input, indices: Id, bins: usize) -> Result<Id, Mistake> {
    within_limits(t, &[bins])?;
    let len = x.shape.iter().product();
    if i32::try_from(len).is_err() {
        let mistake = t.mistake(format!("`{}` could overflow `i32`", t.operation()), format!("it counts {x}"), &[x]);
        return Err(mistake.with_hint("`scatter_add` of ones into `i64` zeros counts further").with_shape(&[bins]));
    }
    let mut b = t.builder();
    let operands = [
        b.full(&[bins], Scalar::zero(DType::I32)),
        b.reshape(indices, &[len]),
        b.full(&[len], Scalar::one(DType::I32)),
    ];
    Ok(b.add(Op::Scatter(Scatter::sum(0)), &operands))
}
