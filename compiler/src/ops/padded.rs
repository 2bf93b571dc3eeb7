//! Slices and borders along an axis whose length is known only on the device. There they are gathers.

use ndarray::Slice;

use super::{gather::take, pad::Outside, position::Place, shape::within_limits};
use crate::{
    graph::{Builder, DType, Fault, Id, Op, PadMode, Pointwise, Scalar},
    trace::{Input, Length, Mistake, Tracer},
};

/// What `slice` names along an axis. As for any array, a bound outside the axis is an error.
pub(super) fn slice(t: &mut Tracer, x: &Input, axis: usize, Slice { start, end, step }: Slice) -> Result<Id, Mistake> {
    // Every number past the bound has one effect, and a small one cannot overflow.
    let limit = x.shape[axis] as isize + 1;
    let [start, step] = [start, step].map(|number| number.clamp(-limit, limit));
    let end = end.map(|end| end.clamp(-limit, limit));

    let fault = outside(t, x, axis);
    let b = &mut t.builder();
    let len = x.length(axis).number(b, DType::I64);
    let [from, to] = [Some(start), end].map(|bound| match bound {
        Some(bound @ 0..) => number(b, bound),
        Some(bound) => offset(b, len, bound),
        None => len,
    });
    let sides = [from, to].map(|bound| is_at_most(b, bound, len));
    let are_inside = b.apply(Pointwise::And, &sides);
    let [from, to] = [from, to].map(|bound| b.check(bound, are_inside, fault.clone()));

    // Between two bounds that count from the same end, the number of elements is known.
    let length = if (start < 0) == end.is_none_or(|end| end < 0) {
        Length::fixed(((end.unwrap_or(0) - start).max(0) as usize).div_ceil(step.unsigned_abs()))
    } else {
        let bound = x.shape[axis].div_ceil(step.unsigned_abs());
        let span = b.apply(Pointwise::Sub, &[to, from]);
        let division = [offset(b, span, step.abs() - 1), number(b, step.abs())];
        let count = b.apply(Pointwise::Div, &division);
        Length::padded(clamped(b, count, bound), bound)
    };
    let first = if step > 0 { from } else { offset(b, to, -1) };
    let indices = sequence(b, first, step, length.bound);
    let indices = t.with_lengths(indices, &[length]);
    take(t, x, axis, indices)
}

/// `length` consecutive subarrays from `start`.
pub(super) fn run(t: &mut Tracer, x: &Input, axis: usize, start: Place, length: Length) -> Result<Id, Mistake> {
    let start = match start {
        Place::Fixed(start) => t.builder().size(&[], DType::I64, start),
        Place::Computed(start) => t.input(start).id,
    };
    within_limits(t, &[length.bound])?;
    let fault = outside(t, x, axis);
    let b = &mut t.builder();
    let (start, len, count) =
        (b.cast(start, DType::I64), x.length(axis).number(b, DType::I64), length.number(b, DType::I64));
    let end = b.apply(Pointwise::Add, &[start, count]);
    let sides = [start, end].map(|bound| is_at_most(b, bound, len));
    let fits = b.apply(Pointwise::And, &sides);
    let start = b.check(start, fits, fault);
    let indices = sequence(b, start, 1, length.bound);
    let indices = t.with_lengths(indices, &[length]);
    take(t, x, axis, indices)
}

/// The array that is `extra` elements longer along an axis, and whose element `i` is that of `x` at `i + shift`.
pub(super) fn shifted(
    t: &mut Tracer,
    x: &Input,
    axis: usize,
    shift: isize,
    extra: usize,
    outside: Outside,
) -> Result<Id, Mistake> {
    let (own, bound) = (x.length(axis), x.shape[axis].saturating_add(extra));
    within_limits(t, &[bound])?;
    let b = &mut t.builder();
    let len = own.number(b, DType::I64);
    let (last, mut grown) = (offset(b, len, -1), offset(b, len, extra as isize));
    if matches!(outside, Outside::Elements(_)) && extra > 0 {
        let is_inhabited = is_at_most(b, last, len);
        grown = b.check(grown, is_inhabited, Fault::new("`pad` has no element to repeat", "an axis turned out empty"));
    }
    let indices = match outside {
        Outside::Elements(PadMode::Wrap) => wrapped(b, shift, len, bound),
        Outside::Elements(PadMode::Reflect) => {
            let period = b.apply(Pointwise::Add, &[last, last]);
            let sides = [wrapped(b, shift, period, bound), b.lead(period, &[bound])];
            let mirrored = b.apply(Pointwise::Sub, &[sides[1], sides[0]]);
            b.apply(Pointwise::Minimum, &[sides[0], mirrored])
        }
        _ => {
            let first = number(b, shift.clamp(-(bound as isize), bound as isize));
            sequence(b, first, 1, bound)
        }
    };
    let last = b.lead(last, &[bound]);
    let (nearest, is_inside) = (b.apply(Pointwise::Minimum, &[indices, last]), own.contains(b, indices));
    let nearest = t.with_lengths(nearest, &[Length::padded(grown, bound)]);
    let found = take(t, x, axis, nearest)?;
    let Outside::Number(value) = outside else { return Ok(found) };
    let b = &mut t.builder();
    let shape = b.ty(found).shape.clone();
    let choice = [b.broadcast(is_inside, &shape, &[axis]), found, b.full(&shape, value)];
    Ok(b.apply(Pointwise::Select, &choice))
}

fn outside(t: &Tracer, x: &Input, axis: usize) -> Fault {
    Fault::new(format!("`{}` reaches outside the array", t.operation()), format!("along axis {axis} of {x}"))
}

fn number(b: &mut Builder, value: isize) -> Id {
    b.add(Op::Size(Scalar::new(value as i64)), &[])
}

fn offset(b: &mut Builder, x: Id, by: isize) -> Id {
    let by = number(b, by);
    b.apply(Pointwise::Add, &[x, by])
}

/// Whether `x` is from 0 to `limit`.
fn is_at_most(b: &mut Builder, x: Id, limit: Id) -> Id {
    let sides = [x, limit].map(|side| b.cast(side, DType::U64));
    b.apply(Pointwise::Le, &sides)
}

/// The nearest number from 0 to `limit`.
fn clamped(b: &mut Builder, x: Id, limit: usize) -> Id {
    let (zero, limit) = (b.full_like(x, 0.0), b.size(&[], DType::I64, limit));
    let raised = b.apply(Pointwise::Maximum, &[x, zero]);
    b.apply(Pointwise::Minimum, &[raised, limit])
}

/// `first + k * step` for each `k` below `count`.
fn sequence(b: &mut Builder, first: Id, step: isize, count: usize) -> Id {
    let factors = [b.positions(&[count], 0, DType::I64), b.full(&[count], Scalar::new(step as i64))];
    let terms = [b.lead(first, &[count]), b.apply(Pointwise::Mul, &factors)];
    b.apply(Pointwise::Add, &terms)
}

/// `k + shift` modulo `period`, for each `k` below `count`.
fn wrapped(b: &mut Builder, shift: isize, period: Id, count: usize) -> Id {
    let shift = number(b, shift);
    let remainder = b.apply(Pointwise::Rem, &[shift, period]);
    let first = b.apply(Pointwise::Add, &[remainder, period]);
    let division = [sequence(b, first, 1, count), b.lead(period, &[count])];
    b.apply(Pointwise::Rem, &division)
}
