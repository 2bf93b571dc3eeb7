//! The rules of gathers, scatters and checks.
//!
//! A gather and a scatter-add are each other's transposes. A check passes tangents through the same check, so that a
//! derivative faults where its function does.

use smallvec::{SmallVec, smallvec};

use super::algebra::{Linear, Sheet, Term};
use crate::graph::{
    ArrayType, Axes, Builder, Gather, Id, Op, Operands, Pointwise, Reducer, Scalar, Scatter, Shape, View, position_type,
};

/// The operands of `op` that are positions or conditions, and never have a tangent.
pub fn controls<'o, T>(op: &Op, operands: &'o [T]) -> &'o [T] {
    if matches!(op, Op::Gather(_)) { &operands[1..] } else { &operands[1..2] }
}

/// The tangent of `y`, which is `op` on `operands`.
pub fn tangent<'a>(sheet: &'a Sheet<'a>, op: &Op, y: Term<'a>, operands: &[(Term<'a>, Linear<'a>)]) -> Linear<'a> {
    let (Op::Scatter(scatter), &[(base, d_base), (indices, _), (updates, d_updates)]) = (op, operands) else {
        let controls = controls(op, operands).iter().map(|(control, _)| control.id);
        return operands[0]
            .1
            .map(|dx| dx.map(|b, dx| b.add(op.clone(), &[dx].into_iter().chain(controls).collect::<Operands>())));
    };
    let add = |base: Term<'a>, updates: Term<'a>| {
        base.map(|b, base| {
            b.add(Op::Scatter(Scatter { reducer: Reducer::Sum, ..*scatter }), &[base, indices.id, updates.id])
        })
    };
    let add_tangents = |d_base: Linear<'a>, d_updates: Linear<'a>| match d_updates.flow {
        None => d_base,
        Some(_) => d_updates.map(|d| add(d_base.instantiate(&base.ty()), d)).mask_if(d_base.is_masked()),
    };
    if scatter.reducer == Reducer::Sum {
        return add_tangents(d_base, d_updates);
    }
    // The elements that tie for an extreme share its tangent equally.
    let (base_wins, update_wins) =
        (base.equals(y), updates.equals(y.map(|b, y| b.take_along(y, scatter.axis, indices.id))));
    let one = |wins: Term<'a>| wins.apply(Pointwise::Cast(y.ty().dtype));
    let zero = sheet.linear(None);
    add_tangents(d_base.select(base_wins, zero), d_updates.select(update_wins, zero))
        / add(one(base_wins), one(update_wins)).or_one()
}

/// The share of `dy` that each operand of `op` gets, given their types and its [`controls`].
pub fn transposed<'a>(
    op: &Op,
    types: &[&ArrayType],
    controls: &[Term<'a>],
    dy: Linear<'a>,
) -> SmallVec<[Linear<'a>; 3]> {
    match op {
        Op::Gather(gather) => {
            let indices: Operands = controls.iter().map(|index| index.id).collect();
            smallvec![dy.map(|dy| dy.map(|b, dy| ungather(b, gather, types[0], &indices, dy)))]
        }
        &Op::Scatter(Scatter { axis, .. }) => {
            let lands = controls[0].map(|b, indices| {
                let is_inside = b.in_range(indices, types[0].shape[axis]);
                b.lead(is_inside, &types[2].shape)
            });
            let rows = dy.map(|dy| dy.map(|b, dy| b.take_along(dy, axis, controls[0].id)));
            smallvec![dy, dy.zero(), rows.select(lands, dy.zero()).mask_if(true)]
        }
        _ => smallvec![dy.map(|dy| dy.map(|b, dy| b.add(op.clone(), &[dy, controls[0].id])))],
    }
}

/// Adds each element of `dy` to the element of an array of zeros that `gather` read it from.
///
/// A kept axis is a batch axis of the scatter if the indices vary along it, and otherwise a part of its rows.
fn ungather(b: &mut Builder, gather: &Gather, source: &ArrayType, indices: &[Id], dy: Id) -> Id {
    let shape = b.ty(dy).shape.clone();
    let indices: Vec<(Id, Axes)> = indices.iter().map(|&index| b.unbroadcast(index)).collect();
    let varies = |axis: &usize| indices.iter().any(|(_, axes)| axes.contains(axis));
    let (batch, row): (Axes, Axes) = gather.0.iter().flatten().copied().partition(varies);
    let listed: Axes = (0..shape.len()).filter(|axis| !gather.0.contains(&Some(*axis))).collect();
    let extents = |axes: &[usize]| -> Shape { axes.iter().map(|&axis| shape[axis]).collect() };
    let joined = |middle: &[usize], last: &[usize]| [&extents(&batch)[..], middle, &extents(last)].concat();

    let (outer, indexed): (Axes, Axes) = ([&batch[..], &listed].concat().into(), gather.indexed_axes().collect());
    let bins: Shape = indexed.iter().map(|&axis| source.shape[axis]).collect();
    let (bin_count, count) = (bins.iter().product(), extents(&listed).iter().product());
    let place = |axis: &usize| outer.iter().position(|other| other == axis).expect("an index varies along no row");
    let nearest = indices.iter().zip(&bins).map(|((index, axes), &len)| {
        let mut order: Axes = (0..axes.len()).collect();
        order.sort_by_key(|&own| place(&axes[own]));
        let places: Axes = order.iter().map(|&own| place(&axes[own])).collect();
        let nearest = b.nearest(*index, len);
        let nearest = b.permute(nearest, &order);
        b.broadcast(nearest, &extents(&outer), &places)
    });
    let nearest: Vec<Id> = nearest.collect();
    let offsets = b.row_major(&nearest, &bins, position_type(bin_count));
    let rows = b.permute(dy, &[&outer[..], &row].concat());
    let operands = [
        b.full(&joined(&[bin_count], &row), Scalar::zero(source.dtype)),
        b.reshape(offsets, &joined(&[count], &[])),
        b.reshape(rows, &joined(&[count], &row)),
    ];
    let sums = b.add(Op::Scatter(Scatter::sum(batch.len())), &operands);
    let sums = b.reshape(sums, &joined(&bins, &row));

    let origin = |axis: &usize| gather.0.iter().position(|along| *along == Some(*axis)).expect("it is kept");
    let order: Axes = batch.iter().map(origin).chain(indexed).chain(row.iter().map(origin)).collect();
    let mut inverse = order.clone();
    order.iter().enumerate().for_each(|(from, &to)| inverse[to] = from);
    b.permute(sums, &inverse)
}

/// A gather whose indices have gained a first axis, and its source too if `is_batched`.
pub fn batched_gather(Gather(axes): &Gather, is_batched: bool) -> Op {
    let shifted = axes.iter().map(|along| along.map(|axis| axis + 1));
    Op::Gather(Gather(is_batched.then_some(Some(0)).into_iter().chain(shifted).collect()))
}

/// A scatter whose base and updates have gained a first axis. It joins their rows, so the indices are handled once.
pub fn scatter_with_shared_indices(b: &mut Builder, scatter: Scatter, [base, indices, updates]: [Id; 3]) -> Id {
    let rank = b.ty(base).rank();
    let [base, updates] = [base, updates].map(|x| b.permute(x, &(1..rank).chain([0]).collect::<Axes>()));
    let joined = b.add(Op::Scatter(scatter), &[base, indices, updates]);
    b.add(Op::View(View::Permute([rank - 1].into_iter().chain(0..rank - 1).collect())), &[joined])
}
