//! Products of vectors and matrices.

use ndarray::{DimMax, Dimension, Ix0, Ix1, Ix2};

use super::broadcast::common_shape;
use crate::{
    graph::{Contraction, Id, Labels, Op, Shape},
    trace::{Expr, Input, Max, Mistake, Number, Tracer, Value},
    tree::Seal,
};

/// The ranks that `dot` accepts on the right of rank `D`.
// Stated from this side, rustc shows the advice.
#[diagnostic::on_unimplemented(
    message = "`dot` takes vectors and matrices, not ranks `{D}` and `{Self}`",
    note = "scale with `*`; for stacks of matrices use `matmul`; for anything else, `einsum`"
)]
pub trait DotRank<D>: Dimension {
    /// The rank of the product.
    type Output: Dimension;
    #[doc(hidden)]
    const SEAL: Seal;
}

macro_rules! dots {
    ($($left:ident $right:ident $out:ident)*) => {$(impl DotRank<$left> for $right { type Output = $out; const SEAL: Seal = Seal; })*};
}
dots! { Ix1 Ix1 Ix0  Ix1 Ix2 Ix1  Ix2 Ix1 Ix1  Ix2 Ix2 Ix2 }

impl<T: Number, D: Dimension> Expr<T, D> {
    /// ndarray's `dot`, for vectors and matrices.
    #[track_caller]
    pub fn dot<E: DotRank<D>>(self, other: Expr<T, E>) -> Expr<T, <E as DotRank<D>>::Output> {
        Expr::record("dot", |t| dot(t, self.value, other.value))
    }

    /// Matrix products over the last two axes. The other axes broadcast.
    #[track_caller]
    pub fn matmul<E: Dimension>(self, other: Expr<T, E>) -> Expr<T, Max<D, E>>
    where
        D: DimMax<E>,
    {
        Expr::record("matmul", |t| matmul(t, self.value, other.value))
    }
}

// The labels of a matrix product. Those of the batch axes follow.
const ROW: u8 = 0;
const COLUMN: u8 = 1;
const INNER: u8 = 2;

fn dot(t: &mut Tracer, left: Value, right: Value) -> Result<Id, Mistake> {
    let (mut left, mut right) = (t.input(left), t.input(right));
    let (rows, columns) = (left.rank() - 1, right.rank() - 1);
    t.unify(&mut [(&mut left, rows), (&mut right, 0)]);
    require_inner_match(t, &left, &right, 0)
        .map_err(|mistake| mistake.with_shape(&[&left.shape[..rows], &right.shape[1..]].concat()))?;
    let labels = Contraction {
        left: [ROW, INNER][1 - rows..].into(),
        right: [INNER, COLUMN][..=columns].into(),
        result: [ROW, COLUMN][1 - rows..=columns].into(),
    };
    t.add(Op::Contract(labels), &[left.id, right.id])
}

fn matmul(t: &mut Tracer, left: Value, right: Value) -> Result<Id, Mistake> {
    let mut operands = [t.input(left), t.input(right)];
    let [left, right] = &operands;
    if left.rank() < 2 || right.rank() < 2 {
        let mistake = t.mistake("`matmul` takes matrices", format!("{left} times {right}"), &[left, right]);
        return Err(mistake.with_hint("use `dot` for a vector, or give it a second axis with `insert_axis`"));
    }
    let batch = common_shape(t, &mut operands, 2)?;
    let [left, right] = &mut operands;
    let inner = [left.rank() - 1, right.rank() - 2];
    t.unify(&mut [(left, inner[0]), (right, inner[1])]);
    let shape = [&batch[..], &[left.shape[left.rank() - 2], right.shape[right.rank() - 1]]].concat();
    require_inner_match(t, left, right, inner[1]).map_err(|mistake| mistake.with_shape(&shape))?;

    let (left_id, left) = labelled(t, left, &batch, [ROW, INNER]);
    let (right_id, right) = labelled(t, right, &batch, [INNER, COLUMN]);
    let result = (0..batch.len()).map(batch_label).chain([ROW, COLUMN]).collect();
    t.add(Op::Contract(Contraction { left, right, result }), &[left_id, right_id])
}

fn batch_label(axis: usize) -> u8 {
    INNER + 1 + axis as u8
}

/// Drops the batch axes that would be stretched. A contraction shares an operand along an axis that it lacks.
fn labelled(t: &mut Tracer, x: &Input, batch: &[usize], matrix: [u8; 2]) -> (Id, Labels) {
    let (own_batch, matrix_shape) = x.shape.split_at(x.rank() - 2);
    let aligned = (batch.len() - own_batch.len()..).zip(own_batch.iter().copied());
    let kept =
        aligned.filter(|&(axis, extent)| extent == batch[axis]).map(|(axis, extent)| (batch_label(axis), extent));
    let (labels, shape): (Labels, Shape) = kept.chain(matrix.into_iter().zip(matrix_shape.iter().copied())).unzip();
    (t.builder().reshape(x.id, &shape), labels)
}

/// Checks the last axis of `left` against `axis` of `right`.
fn require_inner_match(t: &Tracer, left: &Input, right: &Input, axis: usize) -> Result<(), Mistake> {
    let (first, second) = (left.shape[left.rank() - 1], right.shape[axis]);
    if first == second {
        return Ok(());
    }
    let message = format!("the inner extents of `{}` differ", t.operation());
    let mistake = t.mistake(message, format!("{left} times {right}: {first} against {second}"), &[left, right]);
    let rule = format!("the last axis on the left is multiplied with axis {axis} on the right");
    Err(match right.shape[..] {
        [_, columns] if columns == first => mistake.with_hint(rule).with_hint("the right operand would fit as `.t()`"),
        _ => mistake.with_hint(rule),
    })
}
