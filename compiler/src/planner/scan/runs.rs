//! A work-item scans a chunk by itself: on a CPU, for a vector of columns.
//!
//! It starts afresh for each block of the chunk, and joins what precedes the block to each result. That keeps sums as
//! accurate as pairwise ones, and lets a CPU overlap one block's chain of dependent operations with the next one's.

use super::{
    Extents,
    writer::{Maybe, Tuple, Writer, less},
};
use crate::{
    graph::{DType, Pointwise},
    kernel::{Expr, ExprKind, IndexOp::Min, Kernel},
    target::{Machine, Processor},
};

/// How many elements are joined one after another.
const BLOCK: usize = 32;
/// About how many elements are worth a work-item of a CPU.
const CPU_SHARE: usize = 1 << 17;
/// How many work-items fill a GPU.
const GPU_ITEMS: usize = 1 << 19;
/// How many loads each of those has in flight.
const GPU_LOADS: usize = 8;
const GPU_GROUP: usize = 128;

pub struct Runs {
    /// The length of every chunk but the last.
    pub chunk: usize,
    lanes: usize,
    /// How many chunks a work-item takes, one after another.
    batch: usize,
    group_size: usize,
}

impl Runs {
    pub fn choose(Extents { rows, len, columns }: Extents, machine: &Machine) -> Runs {
        let long = BLOCK * BLOCK;
        match machine.processor {
            Processor::Cpu => {
                let lanes = if columns > 1 { machine.vector_lanes } else { 1 };
                // Each walk down a column crosses so few rows that they are still in the cache for the next column.
                let chunk = if columns > 4 * lanes { BLOCK } else { long };
                Runs { chunk, lanes, batch: CPU_SHARE.div_ceil(len.min(chunk) * lanes), group_size: 1 }
            }
            Processor::Gpu => {
                let chunk = (rows * columns * len / GPU_ITEMS).clamp(BLOCK, long).next_multiple_of(BLOCK);
                Runs { chunk, lanes: 1, batch: 1, group_size: GPU_GROUP.min(machine.max_group_size) }
            }
        }
    }

    pub fn write(&self, mut w: Writer) -> Kernel {
        let Extents { rows, len, columns } = w.extents();
        let (chunks, vectors) = (len.div_ceil(self.chunk), columns.div_ceil(self.lanes));
        let count = rows * chunks * vectors;
        // An extent of 1 is spelled, which spares the divisions by it.
        let mut size =
            |name, size, is_spelled| if is_spelled { Expr::integer(DType::I64, 1) } else { w.size(name, size) };
        let sizes = Sizes {
            len: size("len", len, false),
            columns: size("columns", columns, columns == 1),
            vectors: size("vectors", vectors, columns == 1),
            chunks: size("chunks", chunks, chunks == 1),
            chunk: size("chunk_len", self.chunk, false),
        };
        let (tasks, batch) = (size("tasks", count, false), size("batch", self.batch, self.group_size > 1));

        let mut item = Expr::new(DType::I64, ExprKind::GroupId) * self.group_size as i64;
        if self.group_size > 1 {
            item = item + Expr::new(DType::I64, ExprKind::LocalId);
        }
        let first = w.define("first", item * &batch);
        w.repeat("task", [first.clone(), (first + batch).index(Min, tasks)], 1, |w, task| self.chunk(w, &task, &sizes));
        w.finish(count.div_ceil(self.batch * self.group_size), self.group_size)
    }

    fn chunk(&self, w: &mut Writer, task: &Expr, sizes: &Sizes) {
        let Sizes { len, columns, vectors, chunks, .. } = sizes;
        let mut within = |name, number: Expr, count: &Expr, scale: usize| match count.as_integer() {
            Some(_) => Expr::integer(DType::I64, 0),
            None => w.define(name, number % count * scale as i64),
        };
        let (column, chunk) =
            (within("column", task.clone(), vectors, self.lanes), within("chunk", task / vectors, chunks, 1));
        let base = w.define("base", task / vectors / chunks * len * columns + &column);
        let start = w.define("start", &chunk * &sizes.chunk);
        let end = w.define("end", (&start + &sizes.chunk).index(Min, len));
        if self.lanes > 1 {
            let live = Expr::apply(Pointwise::Cast(DType::I32), &[&(columns - &column).index(Min, self.lanes as i64)]);
            w.lanes = Some((self.lanes, w.define("live", live)));
        }
        let (own, at) = (task / vectors * columns + column, |position: &Expr| &base + position * columns);

        let carry = w.carry(&chunk, &own, columns);
        let any = w.element(&at(&start));
        let blocks = w.define_all("blocks", any);
        w.repeat("block", [start.clone(), end.clone()], BLOCK as i64, |w, block| {
            let earlier = Maybe { value: blocks.clone(), exists: w.define("has_blocks", less(&start, &block)) };
            let before = w.writes_prefixes.then(|| w.join(carry.as_ref(), &earlier));
            let output = |w: &mut Writer, position: &Expr, running: &Tuple| {
                if let Some(before) = &before {
                    let prefix = w.extend(before, running);
                    w.output(&at(position), &prefix);
                }
            };
            let first = w.element(&at(&block));
            let running = w.define_all("running", first);
            output(w, &block, &running);
            let unroll = if self.group_size > 1 { GPU_LOADS } else { 1 };
            w.unrolled("i", [&block + 1, (&block + BLOCK as i64).index(Min, &end)], 1, unroll, |w, position| {
                let next = w.element(&at(&position));
                let joined = w.combine(&running, &next);
                w.assign(&running, joined);
                output(w, &position, &running);
            });
            let joined = w.extend(&earlier, &running);
            w.assign(&blocks, joined);
        });
        if !w.writes_prefixes {
            w.output(&own, &blocks);
        }
    }
}

/// The sizes as the kernel knows them.
struct Sizes {
    len: Expr,
    columns: Expr,
    /// How many vectors span the columns.
    vectors: Expr,
    chunks: Expr,
    chunk: Expr,
}
