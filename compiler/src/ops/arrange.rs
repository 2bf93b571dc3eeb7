//! Arrays cut, turned and repeated along an axis that the program chooses.

use ndarray::{Axis, Dimension, IntoDimension, IxDyn, RemoveAxis, Slice, SliceInfoElem};

use super::{
    closure::Call,
    pad::{Outside, shift},
    reshape::permute,
    shape::{axis_of, within_limits},
    slice::slice,
};
use crate::{
    graph::{Axes, Id, PadMode, Shape},
    trace::{Element, Expr, Expr1, Expr2, Input, Mistake, Number, Tracer},
};

impl<T: Element, D: Dimension> Expr<T, D> {
    /// As [`slice`](Self::slice), along one axis.
    #[track_caller]
    pub fn slice_axis(self, axis: Axis, part: Slice) -> Self {
        self.along("slice_axis", axis, |t, x, axis| slice_axis(t, x, axis, part))
    }

    /// Each lane along `axis`, backwards.
    #[track_caller]
    pub fn flip(self, axis: Axis) -> Self {
        self.along("flip", axis, |t, x, axis| slice_axis(t, x, axis, Slice::from(..).step_by(-1)))
    }

    /// Each lane with its elements moved `by` places towards its end. Those that leave it come in at the other.
    #[track_caller]
    pub fn roll(self, axis: Axis, by: isize) -> Self {
        self.along("roll", axis, |t, x, axis| {
            let mut offsets = vec![0; x.rank()];
            // `isize::MIN` has no negation.
            offsets[axis] = by.checked_neg().unwrap_or((by.unsigned_abs() % x.shape[axis].max(1)) as isize);
            shift(t, x, &offsets, Outside::Elements(PadMode::Wrap))
        })
    }

    /// Exchanges two axes.
    #[track_caller]
    pub fn swap_axes(self, first: usize, second: usize) -> Self {
        self.along("swap_axes", Axis(first), |t, x, first| {
            let mut order: Axes = (0..x.rank()).collect();
            order.swap(first, axis_of(t, x, Axis(second))?);
            permute(t, x.value(), &order)
        })
    }

    /// Makes axis `from` axis `to`. The others keep their order.
    #[track_caller]
    pub fn move_axis(self, from: Axis, to: Axis) -> Self {
        self.along("move_axis", from, |t, x, from| {
            let mut order: Axes = (0..x.rank()).filter(|&axis| axis != from).collect();
            order.insert(axis_of(t, x, to)?, from);
            permute(t, x.value(), &order)
        })
    }

    /// Removes an axis of length 1.
    #[track_caller]
    pub fn remove_axis(self, axis: Axis) -> Expr<T, D::Smaller>
    where
        D: RemoveAxis,
    {
        self.along("remove_axis", axis, |t, x, axis| {
            if x.shape[axis] != 1 || x.length(axis).actual.is_some() {
                let mistake = t.mistake("`remove_axis` needs an axis of length 1", format!("axis {axis} of {x}"), &[x]);
                return Err(mistake.with_hint("`index_axis` picks one subarray of a longer axis"));
            }
            let mut shape = x.shape.clone();
            shape.remove(axis);
            Ok(t.builder().reshape(x.id, &shape))
        })
    }

    /// Each subarray along `axis` so many times in a row: `a a b b`. For a count of its own each, see `expand`.
    #[track_caller]
    pub fn repeat(self, axis: Axis, times: usize) -> Self {
        self.along("repeat", axis, |t, x, axis| copies(t, x, axis, axis + 1, times))
    }

    /// The whole array `times[k]` times along each axis `k`: `a b a b`.
    #[track_caller]
    pub fn tile(self, times: impl IntoDimension<Dim = D>) -> Self {
        let times: IxDyn = times.into_dimension().into_dyn();
        Expr::record("tile", |t| {
            let x = t.input(self.value);
            if times.ndim() != x.rank() {
                let label = format!("{} counts for {x}", times.ndim());
                return Err(t.mistake("`tile` needs one count for each axis", label, &[&x]));
            }
            (0..x.rank()).filter(|&axis| times[axis] != 1).try_fold(x.id, |tiled, axis| {
                let tiled = t.instead_of(&x, tiled);
                copies(t, &tiled, axis, axis, times[axis])
            })
        })
    }

    /// Records an operation along an axis that this array must have.
    #[track_caller]
    fn along<E: Dimension>(
        self,
        operation: &'static str,
        axis: Axis,
        build: impl Fn(&mut Tracer, &Input, usize) -> Result<Id, Mistake>,
    ) -> Expr<T, E> {
        Expr::record(operation, |t| {
            let x = t.input(self.value);
            let axis = axis_of(t, &x, axis)?;
            build(t, &x, axis)
        })
    }
}

impl<T: Number, D: Dimension> Expr<T, D> {
    /// Each element less the one before it along `axis`, `n` times over. The axis shrinks by `n`, or to nothing.
    #[track_caller]
    pub fn diff(self, n: usize, axis: Axis) -> Self {
        let check = |t: &Tracer, [x]: &[Input; 1]| axis_of(t, x, axis).map(|axis| x.shape[axis]);
        Call::of("diff").checked([self.value], check, |len| match n {
            _ if n >= len => self.slice_axis(axis, Slice::from(..0)),
            _ => (0..n).fold(self, |x, _| x.slice_axis(axis, Slice::from(1..)) - x.slice_axis(axis, Slice::from(..-1))),
        })
    }
}

/// The two coordinates of each point of a grid with a column for each of `x` and a row for each of `y`.
#[track_caller]
pub fn meshgrid<T: Element>(x: Expr1<T>, y: Expr1<T>) -> (Expr2<T>, Expr2<T>) {
    let shape = (y.extent(Axis(0)), x.extent(Axis(0)));
    (x.broadcast(shape), y.insert_axis(Axis(1)).broadcast(shape))
}

fn slice_axis(t: &mut Tracer, x: &Input, axis: usize, part: Slice) -> Result<Id, Mistake> {
    let mut entries = vec![SliceInfoElem::from(..); x.rank()];
    entries[axis] = part.into();
    slice(t, x.value(), &entries)
}

/// Repeats `x` along a new axis at `place`, and runs that together with `axis`, which is beside it.
fn copies(t: &mut Tracer, x: &Input, axis: usize, place: usize, times: usize) -> Result<Id, Mistake> {
    if x.length(axis).actual.is_some() {
        return Err(t.refuse_padding(Some(x)));
    }
    let (mut apart, mut joined): (Shape, Shape) = (x.shape.clone(), x.shape.clone());
    apart.insert(place, times);
    within_limits(t, &apart)?;
    joined[axis] *= times;
    let b = &mut t.builder();
    let repeated = b.unreduce(x.id, &apart, &[place]);
    Ok(b.reshape(repeated, &joined))
}
