//! Operations on every array of a tree.

use std::array;

use super::{
    reshape::{flatten, join},
    shape::within_limits,
    slice::Part,
};
use crate::{
    graph::{Range, Scalar, Site},
    trace::{Element, Expr, Expr1, ExprD, Length, Mistake, Tracer, Value, inspect, record},
    tree::{Flat, Tree, TreeOf, disassemble, reassemble},
};

/// The same tree and shapes, all zero.
#[track_caller]
pub fn zeros_like<X: Tree>(tree: X) -> X {
    let site = Site::caller();
    let Flat { leaves, structure } = disassemble(&tree);
    let zeros = leaves.into_iter().map(|leaf| {
        record("zeros_like", site, leaf.kind(), &mut |t| {
            let like = t.input(leaf);
            let zeros = t.builder().full(&like.shape, Scalar::zero(like.dtype()));
            Ok(t.with_lengths(zeros, &like.lengths()))
        })
    });
    reassemble(&structure, zeros)
}

/// Applies `f` to the matching arrays of `N` trees to make `M` trees: a step of an optimiser.
///
/// The trees' `Vec`s must have matching lengths, and each result the rank of the first array that `f` was given.
#[track_caller]
pub fn map_leaves<T: Element, X: TreeOf<T>, const N: usize, const M: usize>(
    trees: [X; N],
    f: impl Fn([ExprD<T>; N]) -> [ExprD<T>; M],
) -> [X; M] {
    const { assert!(N > 0, "`map_leaves` needs a tree to take the structure from") };
    let site = Site::caller();
    let flats = trees.each_ref().map(disassemble);
    let Flat { leaves, structure } = &flats[0];
    if let Some(odd) = flats.iter().position(|flat| flat.structure != *structure) {
        inspect("map_leaves", site, |t| {
            let label = format!("a `Vec` in tree {odd} has another length than in tree 0");
            Err::<(), _>(t.mistake("the trees of `map_leaves` do not match", label, &[]))
        });
        return array::from_fn(|_| trees[0].clone());
    }

    let apply = |number: usize| {
        let results = f(flats.each_ref().map(|flat| Expr::from_value(flat.leaves[number])));
        results.map(|result| in_place_of(leaves[number], result.value, site))
    };
    let results: Vec<_> = (0..leaves.len()).map(apply).collect();
    array::from_fn(|tree| reassemble(structure, results.iter().map(|results| results[tree])))
}

/// `new`, checked to have the rank that the Rust type of `old` may fix.
fn in_place_of(old: Value, new: Value, site: Site) -> Value {
    record("map_leaves", site, old.kind(), &mut |t| {
        let (old, new) = (t.input(old), t.input(new));
        if old.rank() == new.rank() {
            return Ok(new.id);
        }
        let label = format!("its function turns {old} into {new}");
        Err(t.mistake("`map_leaves` cannot change an array's rank", label, &[&old, &new]))
    })
}

/// Every element of a tree in one vector, field after field, each array in row-major order.
#[track_caller]
pub fn ravel<T: Element>(tree: impl TreeOf<T>) -> Expr1<T> {
    let leaves = disassemble(&tree).leaves;
    Expr::record("ravel", |t| {
        if leaves.is_empty() {
            return Ok(t.builder().full(&[0], Scalar::zero(T::DTYPE)));
        }
        let vectors: Vec<_> = leaves.iter().map(|&leaf| flatten(t, leaf)).collect();
        join(t, 0, &vectors)
    })
}

/// Undoes `ravel`, into the structure and shapes of `like`.
#[track_caller]
pub fn unravel<T: Element, X: TreeOf<T>>(elements: Expr1<T>, like: X) -> X {
    let Flat { leaves, structure } = disassemble(&like);
    match inspect("unravel", Site::caller(), |t| cut(t, elements.value, &leaves)) {
        Some(pieces) => reassemble(&structure, pieces),
        None => like,
    }
}

fn cut(t: &mut Tracer, elements: Value, like: &[Value]) -> Result<Vec<Value>, Mistake> {
    let mut elements = t.input(elements);
    let shapes = like.iter().map(|&leaf| t.unpadded(leaf).map(|leaf| leaf.shape)).collect::<Result<Vec<_>, _>>()?;
    let total = shapes.iter().map(|shape| shape.iter().product()).fold(0, usize::saturating_add);
    if elements.is_padded() {
        within_limits(t, &[total])?;
        elements = t.fit(&elements, 0, Length::fixed(total));
    }
    if total != elements.shape[0] {
        let label = format!("{elements} for a tree of {total} elements");
        return Err(t.mistake("`unravel` needs one number for each element of the tree", label, &[&elements]));
    }
    let mut start = 0;
    let pieces = shapes.iter().map(|shape| {
        let range = Range::new(start, shape.iter().product());
        start += range.len;
        let vector = Part::new([range]).read(&mut t.builder(), elements.id);
        let piece = t.builder().reshape(vector, shape);
        t.value(piece)
    });
    Ok(pieces.collect())
}
