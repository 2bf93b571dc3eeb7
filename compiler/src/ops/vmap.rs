//! Functions of one row, applied to all.

use ndarray::Dimension;

use super::{
    broadcast::stretch_to_lengths,
    closure::{Call, on_leaves},
};
use crate::{
    graph::{ArrayType, RegionKind},
    trace::{Element, Expr, Expr0, Input, Value},
    tree::{Arrays, Flat, Tree, disassemble, reassemble},
};

/// Applies `f` to each row, in parallel, and stacks the results.
///
/// The arrays of `rows` share their first axis. What `f` captures, and all that it computes from that alone, is shared
/// by the rows and computed once. Rows are not looped over: a `dot` for each row becomes one matrix product.
#[track_caller]
pub fn vmap<X: Arrays, Y: Tree>(rows: X, f: impl Fn(X::Row) -> Y) -> Y::Stacked {
    let rows = disassemble(&rows);
    let stacked = Call::of("vmap").map_rows(&rows.leaves, &on_leaves(&rows.structure, f));
    reassemble(&stacked.structure, stacked.leaves)
}

impl<T: Element, D: Dimension> Expr<T, D> {
    /// Applies a function of one element to each: a [`vmap`] along every axis.
    #[track_caller]
    pub fn mapv<U: Element>(self, f: impl Fn(Expr0<T>) -> Expr0<U>) -> Expr<U, D> {
        let element = disassemble(&self).structure;
        Expr::from_value(Call::of("mapv").map_elements(&[self.value], &on_leaves(&element, f)).leaves[0])
    }

    /// Applies a function of two elements to each matching pair. `other` broadcasts to this array's shape.
    #[track_caller]
    pub fn zip_with<U: Element, V: Element, E: Dimension>(
        self,
        other: Expr<U, E>,
        f: impl Fn(Expr0<T>, Expr0<U>) -> Expr0<V>,
    ) -> Expr<V, D> {
        let other = Expr::<U, D>::record("zip_with", |t| {
            let x = t.input(self.value);
            stretch_to_lengths(t, other.value, &x.lengths()).map_err(|mistake| mistake.with_shape(&x.shape))
        });
        let pair = disassemble(&(self, other));
        let f = on_leaves(&pair.structure, |(a, b)| f(a, b));
        Expr::from_value(Call::of("zip_with").map_elements(&pair.leaves, &f).leaves[0])
    }
}

impl Call {
    pub(super) fn map_rows(self, arrays: &[Value], f: &dyn Fn(Vec<Value>) -> Flat<Value>) -> Flat<Value> {
        let (mut rows, count) = self.stored_rows(arrays);
        let (mut closure, mut lengths) = self.trace_padded(&self.row_types(&rows.values), &rows.row_lengths(), 0, f);
        self.skip_padding(&mut closure, &mut rows.values, count);
        let mut stacked = closure.results.clone();
        stacked.iter_mut().for_each(|ty| ty.shape.insert(0, count.bound));
        lengths.iter_mut().for_each(|lengths| lengths.insert(0, count));
        let leaves =
            self.padded(self.region(RegionKind::Vmap, &closure, [&rows.values, &[]], &stacked), &lengths).into();
        Flat { leaves, structure: closure.structure }
    }

    pub(super) fn map_elements(self, arrays: &[Value], f: &dyn Fn(Vec<Value>) -> Flat<Value>) -> Flat<Value> {
        match self.types(arrays)[0].rank() {
            0 => f(arrays.to_vec()),
            _ => self.map_rows(arrays, &|rows| self.map_elements(&rows, f)),
        }
    }

    pub(super) fn row_types(self, arrays: &[Value]) -> Vec<ArrayType> {
        self.types(arrays).iter().map(|ty| ArrayType::new(ty.dtype, ty.shape.get(1..).unwrap_or_default())).collect()
    }

    pub(super) fn count_rows(self, arrays: &[Value]) -> Option<usize> {
        self.inspect(|t| {
            let arrays: Vec<Input> = arrays.iter().map(|&array| t.input(array)).collect();
            let hint = "let the closure capture what all rows share";
            let no_rows = format!("`{}` has no rows to run along", t.operation());
            let Some(first) = arrays.first() else { return Err(t.mistake(no_rows, "it was given no array", &[])) };
            if let Some(scalar) = arrays.iter().find(|array| array.rank() == 0) {
                return Err(t.mistake(no_rows, format!("{scalar} has no axis"), &[scalar]).with_hint(hint));
            }
            match arrays.iter().find(|array| array.shape[0] != first.shape[0]) {
                None => Ok(first.shape[0]),
                Some(other) => {
                    let message = format!("the arrays given to `{}` differ in their number of rows", t.operation());
                    let label = format!("{first} and {other}: {} against {}", first.shape[0], other.shape[0]);
                    Err(t.mistake(message, label, &[first, other]).with_hint(hint))
                }
            }
        })
    }
}
