//! Chooses how each scatter runs on a device. No choice lets timing decide the order of a sum of floats.
//!
//! | the scatter | what it becomes |
//! | --- | --- |
//! | has few entries | no scatter: every bin looks at every entry |
//! | has sorted indices | one pass over runs of equal indices |
//! | is on a CPU, or its bins fit in local memory | an [`Op::Tabulate`], and a reduction of its tables |
//! | is of 32-bit integers | atomic operations |
//! | any other | a stable sort, and one pass over runs |
//!
//! A scatter that remains has one list of `i32` or `i64` indices, and no batch axis.

use std::borrow::Cow;

use crate::{
    graph::{
        ArrayType, Builder, DType, Graph, Id, Op, Pointwise, Range, Reducer, Scalar, Scatter, Tabulate, check_limits,
        position_type,
    },
    kernel::{Team, has_atomics},
    target::{Machine, Processor},
};

/// Up to this many entries, a scatter is pointwise work.
const FEW_ENTRIES: usize = 8;
/// The most floats that are added one after another into a bin that is no wider than they are, where that is cheap.
const BLOCK: usize = 256;

/// The scatter as other operations, if it has few entries. That needs no knowledge of the device.
pub fn expand_short(b: &mut Builder, scatter: Scatter, [base, indices, updates]: [Id; 3]) -> Option<Id> {
    let (Scatter { reducer, axis, .. }, ArrayType { dtype, mut shape }) = (scatter, b.ty(base).clone());
    let count = b.ty(indices).shape[axis];
    if count == 0 {
        return Some(base);
    }
    shape.insert(axis, count);
    (count <= FEW_ENTRIES && check_limits(&shape).is_ok()).then(|| {
        let lands = b.matches(indices, &shape, axis + 1);
        let choice = [lands, b.unreduce(updates, &shape, &[axis + 1]), b.full(&shape, reducer.identity(dtype))];
        let spread = b.apply(Pointwise::Select, &choice);
        let totals = without_axis(b, reducer, spread, axis);
        b.apply(scatter.join(), &[base, totals])
    })
}

/// A lowered graph with its scatters as `machine` runs them.
pub fn choose_methods<'g>(graph: &'g Graph, machine: &Machine) -> Cow<'g, Graph> {
    if !graph.nodes().any(|(_, node)| matches!(node.op, Op::Scatter(_))) {
        return Cow::Borrowed(graph);
    }
    let chosen = graph.rebuild(|b, id, operands| match (&graph[id].op, operands) {
        (&Op::Scatter(scatter), &[base, indices, updates]) => choose(b, machine, scatter, [base, indices, updates]),
        (op, _) => b.add(op.clone(), operands),
    });
    Cow::Owned(chosen.pruned())
}

/// A scatter's extents, with its batch axes and the axes of its rows each run together.
#[derive(Clone, Copy)]
struct Sizes {
    batches: usize,
    bins: usize,
    entries: usize,
    width: usize,
}

fn choose(b: &mut Builder, machine: &Machine, scatter: Scatter, [base, indices, updates]: [Id; 3]) -> Id {
    let (ty, Scatter { reducer, axis, is_sorted }) = (b.ty(base).clone(), scatter);
    let sizes @ Sizes { batches, bins, entries, width } = Sizes {
        batches: ty.shape[..axis].iter().product(),
        bins: ty.shape[axis],
        entries: b.ty(indices).shape[axis],
        width: ty.shape[axis + 1..].iter().product(),
    };
    // An unsigned index that these conversions wrap was out of range, and still is.
    let indices = b.cast(indices, if b.ty(indices).dtype.bytes() <= 4 { position_type(bins) } else { DType::I64 });
    let dtype = if ty.dtype.bytes() < 4 { DType::I32 } else { ty.dtype };
    let updates = b.cast(updates, dtype);

    if let Some((chunk, dtype)) = tables(machine, reducer, dtype, sizes).filter(|_| !is_sorted) {
        let updates = b.cast(updates, dtype);
        let operands = [b.reshape(indices, &[batches, entries]), b.reshape(updates, &[batches, entries, width])];
        let tables = b.add(Op::Tabulate(Tabulate { reducer, bins, chunk }), &operands);
        let tables = b.reshape(tables, &[&[entries.div_ceil(chunk)], &ty.shape[..]].concat());
        let operands = [b.cast(base, dtype), without_axis(b, reducer, tables, 0)];
        let joined = b.apply(scatter.join(), &operands);
        return b.cast(joined, ty.dtype);
    }
    let with_rows = |rows: usize| [&[rows], &ty.shape[axis + 1..]].concat();
    let (base, indices) = (b.cast(base, dtype), across_batches(b, indices, sizes));
    let (base, updates) =
        (b.reshape(base, &with_rows(batches * bins)), b.reshape(updates, &with_rows(batches * entries)));
    let joined = if is_sorted || has_atomics(dtype) {
        b.add(Op::Scatter(Scatter { axis: 0, ..scatter }), &[base, indices, updates])
    } else {
        sort_first(b, reducer, [base, indices, updates])
    };
    let joined = b.reshape(joined, &ty.shape);
    b.cast(joined, ty.dtype)
}

/// Scatters a list in the order of its indices: in several pieces, if it is too long for one sort.
fn sort_first(b: &mut Builder, reducer: Reducer, [base, indices, updates]: [Id; 3]) -> Id {
    let (len, longest) = (b.ty(indices).len(), i32::MAX as usize);
    let piece_len = len.div_ceil(len.div_ceil(longest));
    (0..len).step_by(piece_len).fold(base, |base, start| {
        let piece = Range::new(start, piece_len.min(len - start));
        let [indices, updates] =
            [indices, updates].map(|x| if piece.len == len { x } else { b.slice_axis(x, 0, piece) });
        let order = b.argsort(indices, 0);
        let operands = [base, b.take(indices, 0, order), b.take(updates, 0, order)];
        b.add(Op::Scatter(Scatter { reducer, axis: 0, is_sorted: true }), &operands)
    })
}

/// How many entries share a table, and the type of its bins, unless it has no room where it would be kept.
fn tables(machine: &Machine, reducer: Reducer, dtype: DType, sizes: Sizes) -> Option<(usize, DType)> {
    let Sizes { batches, bins, entries, width } = sizes;
    let rounds = reducer == Reducer::Sum && dtype.is_float();
    let even = |groups: usize| entries.div_ceil(groups.div_ceil(batches));
    Some(match machine.processor {
        Processor::Cpu => {
            // Clearing and joining a table is a small part of filling it.
            let least = (4 * bins).max((1 << 15) / width);
            let chunk = even(4 * machine.compute_units).max(least).min(if rounds { 16 * least } else { usize::MAX });
            let is_widened = rounds && machine.has_f64 && (bins <= entries || entries > 4 * BLOCK);
            (chunk.next_multiple_of(64), if is_widened { DType::F64 } else { dtype })
        }
        Processor::Gpu => {
            let team = Team::for_tables(machine, dtype, bins, width)?;
            let chunk = even((8 * machine.compute_units).div_ceil(width.div_ceil(team.across)));
            let (least, most) =
                if has_atomics(dtype) { (4 * bins, usize::MAX) } else { (bins * team.down(), BLOCK * team.down()) };
            (chunk.max(least).min(most).next_multiple_of(8 * team.down()), dtype)
        }
    })
}

/// One list of indices into the bins of all the batches. One that was out of its own batch's range is negative.
fn across_batches(b: &mut Builder, indices: Id, Sizes { batches, bins, entries, .. }: Sizes) -> Id {
    if batches == 1 {
        return b.reshape(indices, &[entries]);
    }
    let (shape, dtype) = ([batches, entries], position_type(batches * bins));
    let indices = b.reshape(indices, &shape);
    let coordinates = [b.positions(&shape, 0, dtype), indices];
    let offsets = b.row_major(&coordinates, &[batches, bins], dtype);
    let choice = [b.in_range(indices, bins), offsets, b.full(&shape, Scalar::from_f64(dtype, -1.0))];
    let offsets = b.apply(Pointwise::Select, &choice);
    b.reshape(offsets, &[batches * entries])
}

fn without_axis(b: &mut Builder, reducer: Reducer, x: Id, axis: usize) -> Id {
    let mut shape = b.ty(x).shape.clone();
    if shape.remove(axis) == 1 { b.reshape(x, &shape) } else { b.reduce(reducer, x, &[axis]) }
}
