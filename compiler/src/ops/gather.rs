//! Reading at positions that the data give.

use ndarray::{Axis, Dimension, RemoveAxis};

use super::{
    broadcast::stretch,
    position::{Positions, checked, listed, out_of_range},
    shape::{axis_of, within_limits},
};
use crate::{
    graph::{Builder, Id, Op, Pointwise, Range, Scalar, Shape, View},
    trace::{Element, Expr, Expr1, Input, Integer, Length, Mistake, Number, Tracer, Value},
};

impl<T: Element, D: Dimension> Expr<T, D> {
    /// The elements at these positions: NumPy's `x[i]` and `x[i, j]`. A position out of range is a fault.
    #[track_caller]
    pub fn at<E: Dimension>(self, positions: impl Positions<D, E>) -> Expr<T, E> {
        let positions = Positions::places(positions);
        Expr::record("at", |t| {
            let x = t.input(self.value);
            let (indices, shape) = listed(t, &x, &positions, true)?;
            Ok(or_zeros(&mut t.builder(), &x, &indices, &shape, |b| b.at(x.id, &indices)))
        })
    }

    /// As `at`, with `fill` where a position is out of range.
    #[track_caller]
    pub fn at_or<E: Dimension>(self, positions: impl Positions<D, E>, fill: T) -> Expr<T, E> {
        let positions = Positions::places(positions);
        Expr::record("at_or", |t| {
            let x = t.input(self.value);
            let (indices, shape) = listed(t, &x, &positions, false)?;
            let b = &mut t.builder();
            let found = or_zeros(b, &x, &[], &shape, |b| b.at(x.id, &indices));
            let fill = b.full(&shape, Scalar::new(fill));
            Ok(indices.iter().zip(x.lengths()).fold(found, |found, (&index, length)| {
                let is_inside = length.contains(b, index);
                b.apply(Pointwise::Select, &[is_inside, found, fill])
            }))
        })
    }
}

impl<T: Element, D: RemoveAxis> Expr<T, D> {
    /// The subarrays at these positions, in their order: ndarray's `select`. A position out of range is a fault.
    #[track_caller]
    pub fn take<I: Integer>(self, axis: Axis, indices: Expr1<I>) -> Self {
        Expr::record("take", |t| {
            let (x, indices) = (t.input(self.value), t.input(indices.value));
            let axis = axis_of(t, &x, axis)?;
            let indices = checked(t, &x, axis, indices.id);
            take(t, &x, axis, indices)
        })
    }

    /// As `take`, with `fill` where an index is out of range.
    #[track_caller]
    pub fn take_or<I: Integer>(self, axis: Axis, indices: Expr1<I>, fill: T) -> Self {
        Expr::record("take_or", |t| {
            let (x, indices) = (t.input(self.value), t.input(indices.value));
            let axis = axis_of(t, &x, axis)?;
            let shape = replaced(t, &x, axis, &indices.shape)?;
            let b = &mut t.builder();
            let found = or_zeros(b, &x, &[], &shape, |b| b.take(x.id, axis, indices.id));
            let found = with_other_lengths(t, found, &x, axis);
            let b = &mut t.builder();
            let is_inside = x.length(axis).contains(b, indices.id);
            let choice = [b.broadcast(is_inside, &shape, &[axis]), found, b.full(&shape, Scalar::new(fill))];
            Ok(b.apply(Pointwise::Select, &choice))
        })
    }

    /// NumPy's function of this name: each lane along `axis` has its own positions. The other axes broadcast.
    #[track_caller]
    pub fn take_along_axis<I: Integer>(self, axis: Axis, indices: Expr<I, D>) -> Self {
        Expr::record("take_along_axis", |t| take_along_axis(t, self.value, axis, indices.value))
    }

    /// Every run of `size` along `axis`, which shrinks by `size - 1`, laid along a new last axis. It copies nothing.
    #[track_caller]
    pub fn axis_windows(self, axis: Axis, size: usize) -> Expr<T, D::Larger> {
        Expr::record("axis_windows", |t| windows(t, self.value, axis, size))
    }
}

impl<T: Number> Expr1<T> {
    /// For each value, how many elements of this ascending vector are less than it. As in `sort`, NaN is the greatest.
    #[track_caller]
    pub fn searchsorted<D: Dimension>(self, values: Expr<T, D>) -> Expr<i32, D> {
        Expr::record("searchsorted", |t| {
            let (sorted, values) = (t.input(self.value), t.input(values.value));
            if i32::try_from(sorted.shape[0]).is_err() {
                let mistake =
                    t.mistake("`searchsorted` would overflow `i32`", format!("it searches {sorted}"), &[&sorted]);
                return Err(mistake
                    .with_hint("indices and counts that arraze makes are `i32`")
                    .with_shape(&values.shape));
            }
            let sorted = t.padded(sorted.id).filled(&mut t.builder(), [0], Scalar::sorts_last(T::DTYPE));
            let counts = t.builder().count_less(sorted, values.id);
            Ok(t.with_lengths(counts, &values.lengths()))
        })
    }
}

impl<I: Integer, D: Dimension> Expr<I, D> {
    /// A new last axis of `classes`, with 1 at each value and 0 elsewhere. Any other value is a fault.
    #[track_caller]
    pub fn one_hot<T: Number>(self, classes: usize) -> Expr<T, D::Larger> {
        Expr::record("one_hot", |t| {
            let labels = t.input(self.value);
            let shape = [&labels.shape[..], &[classes]].concat();
            within_limits(t, &shape)?;
            let fault = out_of_range(t, format!("a value is not in `0..{classes}`"));
            let b = &mut t.builder();
            let is_class = b.in_range(labels.id, classes);
            let checked = b.check(labels.id, is_class, fault);
            let is_hot = b.matches(checked, &shape, labels.rank());
            Ok(b.cast(is_hot, T::DTYPE))
        })
    }
}

/// The subarrays of `x` at `indices`, which are checked already.
pub(super) fn take(t: &mut Tracer, x: &Input, axis: usize, indices: Id) -> Result<Id, Mistake> {
    let own = t.builder().ty(indices).shape.clone();
    let shape = replaced(t, x, axis, &own)?;
    let b = &mut t.builder();
    let spread = b.broadcast(indices, &shape, &(axis..axis + own.len()).collect::<Vec<_>>());
    let found = or_zeros(b, x, &[spread], &shape, |b| b.take(x.id, axis, indices));
    Ok(with_other_lengths(t, found, x, axis))
}

/// What was gathered along an axis of `x`, padded as its other axes are. The zeros of [`or_zeros`] know nothing of them.
fn with_other_lengths(t: &mut Tracer, found: Id, x: &Input, axis: usize) -> Id {
    if !x.shape.contains(&0) {
        return found;
    }
    let mut lengths = x.lengths();
    let own = t.builder().ty(found).rank() + 1 - x.rank();
    lengths.remove(axis);
    lengths.insert_many(axis, vec![Length::fixed(0); own]);
    t.with_lengths(found, &lengths)
}

/// The shape of `x` with `extents` in place of an axis.
fn replaced(t: &Tracer, x: &Input, axis: usize, extents: &[usize]) -> Result<Shape, Mistake> {
    let shape = [&x.shape[..axis], extents, &x.shape[axis + 1..]].concat();
    within_limits(t, &shape).map(|()| shape.into())
}

/// What `read` gathers from `x`, unless that has no element. Then it is zeros that wait for the checks of `indices`.
fn or_zeros(b: &mut Builder, x: &Input, indices: &[Id], shape: &[usize], read: impl FnOnce(&mut Builder) -> Id) -> Id {
    if !x.shape.contains(&0) {
        return read(b);
    }
    let zero = b.full(&vec![1; indices.len()], Scalar::zero(x.dtype()));
    if indices.is_empty() { b.broadcast(zero, shape, &[]) } else { b.at(zero, indices) }
}

fn take_along_axis(t: &mut Tracer, x: Value, axis: Axis, indices: Value) -> Result<Id, Mistake> {
    let (mut x, mut indices) = (t.input(x), t.input(indices));
    let axis = axis_of(t, &x, axis)?;
    for other in (0..x.rank().min(indices.rank())).filter(|&other| other != axis) {
        if x.shape[other] != 1 && indices.shape[other] != 1 {
            t.unify(&mut [(&mut x, other), (&mut indices, other)]);
        }
    }
    let agree = |other: usize| {
        other == axis || x.shape[other] == indices.shape[other] || x.shape[other] == 1 || indices.shape[other] == 1
    };
    if x.rank() != indices.rank() || !(0..x.rank()).all(agree) {
        let label = format!("{x} and {indices}, along axis {axis}");
        let mistake = t.mistake("the positions of `take_along_axis` do not fit the array", label, &[&x, &indices]);
        return Err(mistake.with_hint("they have one rank, and their other axes broadcast together"));
    }
    let extent =
        |other: usize| if other == axis || x.shape[other] == 1 { indices.shape[other] } else { x.shape[other] };
    let shape: Shape = (0..x.rank()).map(extent).collect();
    let mut lanes = shape.clone();
    lanes[axis] = x.shape[axis];
    within_limits(t, &shape).and_then(|()| within_limits(t, &lanes))?;
    let indices = checked(t, &x, axis, indices.id);
    let b = &mut t.builder();
    let (source, indices) = (stretch(b, x.id, &lanes), stretch(b, indices, &shape));
    let found = or_zeros(b, &x, &[indices], &shape, |b| b.take_along(source, axis, indices));
    Ok(with_other_lengths(t, found, &x, axis))
}

/// Copies of an axis of `len`, laid end to end and cut into rows of `len + 1`, are each shifted by one more.
fn windows(t: &mut Tracer, x: Value, axis: Axis, size: usize) -> Result<Id, Mistake> {
    let x = t.unpadded(x)?;
    let axis = axis_of(t, &x, axis)?;
    let len = x.shape[axis];
    if !(1..=len).contains(&size) {
        let label = format!("a window of {size} along axis {axis} of {x}");
        let mistake = t.mistake("the windows of `axis_windows` do not fit the array", label, &[&x]);
        return Err(mistake
            .with_hint("a window holds from one element to the whole axis")
            .with_shape(&[&x.shape[..], &[1]].concat()));
    }
    let copies = replaced(t, &x, axis, &[size + 1, len])?;
    let with = |extents: &[usize]| [&x.shape[..axis], extents, &x.shape[axis + 1..]].concat();
    let b = &mut t.builder();
    let first = |b: &mut Builder, x: Id, axis: usize, count: usize| {
        let ranges = b
            .ty(x)
            .shape
            .iter()
            .enumerate()
            .map(|(other, &len)| Range::new(0, if other == axis { count } else { len }));
        b.add(Op::View(View::Slice(ranges.collect())), &[x])
    };
    let copies = b.unreduce(x.id, &copies, &[axis]);
    let joined = b.reshape(copies, &with(&[(size + 1) * len]));
    let joined = first(b, joined, axis, size * (len + 1));
    let shifted = b.reshape(joined, &with(&[size, len + 1]));
    let runs = first(b, shifted, axis + 1, len - size + 1);
    Ok(b.permute(runs, &(0..=x.rank()).filter(|&other| other != axis).chain([axis]).collect::<Vec<_>>()))
}
