//! Stable sorts. The two zeros tie, and every NaN is last.

use ndarray::{Axis, RemoveAxis};

use super::{closure::Call, scan::along_axis, shape::axis_of};
use crate::{
    graph::{ArrayType, DType, Fault, Id, Pointwise, Range, Scalar},
    trace::{Element, Expr, Input, Length, Mistake, Tracer, Value},
    tree::{Arrays, disassemble, reassemble},
};

impl<T: Element, D: RemoveAxis> Expr<T, D> {
    /// Sorts each lane, ascending. It is stable; `-0.0` ties with `0.0`, and every NaN is last.
    #[track_caller]
    pub fn sort(self, axis: Axis) -> Self {
        Expr::record("sort", |t| lanes(t, self.value, axis).map(|(x, axis)| t.builder().sort(x.id, axis)))
    }

    /// The positions that [`sort`](Self::sort) each lane.
    #[track_caller]
    pub fn argsort(self, axis: Axis) -> Expr<i32, D> {
        Expr::record("argsort", |t| lanes(t, self.value, axis).map(|(x, axis)| t.builder().argsort(x.id, axis)))
    }

    /// The `k` greatest elements of each lane, descending, and their positions.
    ///
    /// NaN is the greatest, and of equal elements the first comes first. A `k` above the lane's length is an error.
    #[track_caller]
    pub fn top_k(self, axis: Axis, k: usize) -> (Self, Expr<i32, D>) {
        let call = Call::of("top_k");
        let mut shape = call.types(&[self.value]).remove(0).shape;
        shape.get_mut(axis.0).into_iter().for_each(|len| *len = k.min(*len));
        let types = [T::DTYPE, DType::I32].map(|dtype| ArrayType::new(dtype, &shape));
        let values = call.record(&types, |t| top_k(t, self.value, axis, k));
        (Expr::from_value(values[0]), Expr::from_value(values[1]))
    }
}

/// The rows of `arrays` in the ascending order of their keys.
#[track_caller]
pub(crate) fn sort_by_key<X: Arrays>(arrays: &X, keys: Value) -> X {
    let (call, arrays) = (Call::of("sort_by_key"), disassemble(arrays));
    let values = call.record(&call.types(&arrays.leaves), |t| {
        let sort = |&x: &Value| {
            let x = t.input(x);
            let keys = along_axis(t, keys, &x, axis_of(t, &x, Axis(0))?)?;
            let (keys, _) = lanes(t, keys.value(), Axis(0))?;
            let order = t.builder().argsort(keys.id, 0);
            Ok(t.builder().take(x.id, 0, order))
        };
        arrays.leaves.iter().map(sort).collect()
    });
    reassemble(&arrays.structure, values)
}

fn lanes(t: &mut Tracer, x: Value, axis: Axis) -> Result<(Input, usize), Mistake> {
    let x = t.input(x);
    let axis = axis_of(t, &x, axis)?;
    if i32::try_from(x.shape[axis]).is_err() {
        let mistake =
            t.mistake(format!("`{}` could overflow `i32`", t.operation()), format!("axis {axis} of {x}"), &[&x]);
        return Err(mistake.with_hint("indices and counts that arraze makes are `i32`"));
    }
    Ok((x, axis))
}

fn top_k(t: &mut Tracer, x: Value, axis: Axis, k: usize) -> Result<Vec<Id>, Mistake> {
    const TOO_FEW: &str = "`top_k` asks for more elements than there are";
    let (x, axis) = lanes(t, x, axis)?;
    let len = x.shape[axis];
    if k > len {
        let label = format!("{k} of the {len} along axis {axis} of {x}");
        return Err(t.mistake(TOO_FEW, label, &[&x]));
    }
    let (mut x, dtype) = (t.padded(x.id), x.dtype());
    let b = &mut t.builder();
    let mut elements = x.filled(b, [axis], Scalar::lowest(dtype));
    if let Some(actual) = std::mem::replace(&mut x.lengths[axis], Length::fixed(k)).actual {
        let sides = [b.size(&[], DType::I64, k), actual];
        let are_enough = b.apply(Pointwise::Le, &sides);
        elements = b.check(elements, are_enough, Fault::new(TOO_FEW, format!("an axis turned out shorter than {k}")));
    }
    // Sorting the lane backwards leaves the first of equal elements nearest the end.
    let backwards = b.flip(elements, axis);
    let ascending = b.argsort(backwards, axis);
    let descending = b.flip(ascending, axis);
    let from_end = b.slice_axis(descending, axis, Range::new(0, k));
    let shape = b.ty(from_end).shape.clone();
    let last = b.size(&shape, DType::I32, len.saturating_sub(1));
    let positions = b.apply(Pointwise::Sub, &[last, from_end]);
    Ok([b.take_along(elements, axis, positions), positions].map(|y| t.with_lengths(y, &x.lengths)).into())
}
