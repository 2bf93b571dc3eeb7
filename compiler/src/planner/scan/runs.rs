//! A work-item scans a chunk by itself, one position after another: on a GPU in one column, and on a CPU in a strip of
//! them, so that it reads along memory.

use super::{
    Extents, Method,
    chunks::{Chunk, Chunks, Line},
    writer::{Arrays, Maybe, Writer, less},
};
use crate::{
    graph::{DType, Pointwise},
    kernel::{
        Expr, ExprKind,
        IndexOp::{Max, Min},
        Kernel, PAGE_BYTES,
    },
    target::{Machine, Processor},
};

/// How many elements are joined one after another. With no more, sums are about as accurate as pairwise ones.
pub const RUN: usize = 64;
/// About how many elements are worth a work-item of a CPU.
const CPU_SHARE: usize = 1 << 17;
/// The most of a position that a CPU's work-item takes, so that its running totals stay in the nearest cache.
const STRIP_BYTES: usize = 8 << 10;
/// The fewest columns that are worth a core of their own.
const MIN_STRIP: usize = 256;
/// How many positions ahead a CPU fetches its strip.
const POSITIONS_AHEAD: usize = 2;
/// How many work-items fill a compute unit of a GPU.
const GPU_ITEMS: usize = 1024;
/// How many loads each of those has in flight.
const GPU_LOADS: usize = 8;
const GPU_GROUP: usize = 128;

pub struct Runs {
    processor: Processor,
    lanes: usize,
    /// The columns of a task, and the most that tuples of this size may have.
    strip: usize,
    widest_strip: usize,
    group_size: usize,
}

impl Runs {
    /// The runs for tuples of so many bytes.
    pub fn choose(
        Extents { rows, columns, .. }: Extents,
        bytes: usize,
        imitates_walk: bool,
        machine: &Machine,
    ) -> Runs {
        let alone = Runs { processor: machine.processor, lanes: 1, strip: 1, widest_strip: 1, group_size: 1 };
        match machine.processor {
            Processor::Gpu => Runs { group_size: GPU_GROUP.min(machine.max_group_size), ..alone },
            // A walk joins totals in vectors, whose elementary functions may round otherwise.
            Processor::Cpu if columns == 1 && !imitates_walk => alone,
            Processor::Cpu => {
                let lanes = machine.vector_lanes;
                let widest_strip = (STRIP_BYTES / bytes).next_multiple_of(lanes);
                let for_cores = machine.compute_units.div_ceil(rows).min(columns / MIN_STRIP);
                let strip = columns.div_ceil(columns.div_ceil(widest_strip).max(for_cores)).next_multiple_of(lanes);
                Runs { lanes, strip, widest_strip, ..alone }
            }
        }
    }

    fn scan(&self, w: &mut Writer, chunk: &Chunk, strip: &[Expr; 2], running: &Arrays) {
        let unroll = if self.processor == Processor::Gpu { GPU_LOADS } else { 1 };
        w.unrolled("i", [chunk.start.clone(), chunk.end.clone()], 1, unroll, |w, position| {
            let offset = w.define("offset", chunk.offset(&chunk.row, &position));
            self.across(w, chunk, strip, |w, line| {
                let (at, exists) = (&offset + &line.column, less(&chunk.start, &position));
                let (next, value) = (w.element(&at), w.load("earlier", running, &line.slot));
                let own = w.extend(&Maybe { value, exists }, &next);
                w.store(running, &line.slot, &own);
                if w.writes_prefixes {
                    let carry = chunk.carry(w, line);
                    let prefix = w.extend_if_any(carry.as_ref(), &own);
                    w.output(&at, &prefix);
                }
            });
        });
        if chunk.has_use_for_total(w) {
            self.across(w, chunk, strip, |w, line| {
                let total = w.load("total", running, &line.slot);
                chunk.pass_on(w, line, &total);
            });
        }
    }

    /// Writes the work on each vector of a strip. The last overlaps the one before, which spares it a mask.
    fn across(&self, w: &mut Writer, chunk: &Chunk, strip: &[Expr; 2], write: impl FnOnce(&mut Writer, &Line)) {
        let ([left, right], row, lanes) = (strip, chunk.row.clone(), self.lanes as i64);
        if self.lanes == 1 {
            return write(w, &Line { row, column: left.clone(), slot: Expr::integer(DType::I32, 0) });
        }
        let live = w.define("live", Expr::apply(Pointwise::Cast(DType::I32), &[&(right - left)]));
        w.lanes = Some((self.lanes, live));
        w.repeat("j", strip.clone(), lanes, |w, step| {
            let column = w.define("column", step.clone().index(Min, (right - lanes).index(Max, left)));
            write(w, &Line { row, column, slot: step - left });
        });
    }
}

impl Method for Runs {
    fn chunk(&self) -> usize {
        RUN
    }

    fn can_walk(&self, Extents { rows, len, columns }: Extents, machine: &Machine) -> bool {
        let tasks = rows * columns.div_ceil(self.strip);
        match self.processor {
            Processor::Cpu => tasks >= machine.compute_units || rows * len * columns <= CPU_SHARE,
            Processor::Gpu => tasks >= GPU_ITEMS * machine.compute_units,
        }
    }

    fn write(&self, mut w: Writer) -> Kernel {
        let Extents { rows, len, columns } = w.extents();
        let (chunks, running) = (Chunks::new(&mut w, RUN, self.widest_strip), w.private("running", self.widest_strip));
        let strips = columns.div_ceil(self.strip);
        let count = rows * chunks.tasks_a_row * strips;
        let batch = match self.processor {
            Processor::Cpu => CPU_SHARE.div_ceil(len.div_ceil(chunks.tasks_a_row) * self.strip),
            Processor::Gpu => 1,
        };
        let mut width = Expr::integer(DType::I64, 1);
        let mut strips_a_row = chunks.columns.clone();
        if self.lanes > 1 {
            (width, strips_a_row) = (w.size("strip", self.strip), w.size("strips", strips));
            w.ahead = Some(w.size("ahead", columns * POSITIONS_AHEAD.max(PAGE_BYTES / 4 / columns)));
        }

        let mut item = Expr::new(DType::I64, ExprKind::GroupId);
        item = match self.processor {
            Processor::Cpu => item,
            Processor::Gpu => item * self.group_size as i64 + Expr::new(DType::I64, ExprKind::LocalId),
        };
        let own = if self.processor == Processor::Cpu { w.size("batch", batch) } else { Expr::integer(DType::I64, 1) };
        let tasks = w.tasks(item, own, count);
        w.repeat("task", tasks, 1, |w, task| {
            let [rest, strip] = w.divide(["rest", "strip"], &task, &strips_a_row);
            let left = w.named("left", strip * &width);
            let right = (&left + &width).index(Min, &chunks.columns);
            chunks.each(w, &rest, |w, chunk| self.scan(w, chunk, &[left, right], &running));
        });
        w.finish(count.div_ceil(batch * self.group_size), self.group_size)
    }
}
