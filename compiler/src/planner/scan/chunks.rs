//! The chunks of a scanned axis, and how each learns what precedes it.
//!
//! That is either in a buffer of scanned totals, or kept by a task that walks all the chunks of its row. A walk joins
//! the totals in the order of [`Runs`](super::runs::Runs), so a streamed plan can get the same bits the other way.

use super::{
    Extents,
    runs::RUN,
    writer::{Arrays, Maybe, Tuple, Writer, is_positive, less},
};
use crate::{
    graph::DType,
    kernel::{Expr, IndexOp::Min},
};

/// The most chunks that one task walks: a run of runs.
pub const MAX_WALKED: usize = RUN * RUN;

pub struct Chunks {
    /// How many tasks share the length of a row.
    pub tasks_a_row: usize,
    /// The length of the axis, and the elements at each of its positions.
    pub len: Expr,
    pub columns: Expr,
    count: Expr,
    /// The length of every chunk but the last.
    size: usize,
    walk: Option<Walk>,
}

/// What a walk keeps of each line.
struct Walk {
    /// The total of the chunks so far.
    all: Arrays,
    /// Its two parts: that of the finished runs of chunks, and that of the run under way.
    finished: Arrays,
    recent: Arrays,
}

/// A stretch of positions in one row.
pub struct Chunk<'c> {
    chunks: &'c Chunks,
    number: Expr,
    pub row: Expr,
    pub start: Expr,
    pub end: Expr,
}

/// The elements that one scan runs through, or a vector of such lines.
pub struct Line {
    pub row: Expr,
    pub column: Expr,
    /// Its position among the lines that a work-item has under way.
    pub slot: Expr,
}

impl Chunks {
    /// Chunks of `size` positions, for work-items that have so many `lines` under way.
    pub fn new(w: &mut Writer, size: usize, lines: usize) -> Chunks {
        let Extents { len, columns, .. } = w.extents();
        let count = len.div_ceil(size);
        let is_walked = count > 1 && w.writes_prefixes && !w.has_carries();
        let walk = is_walked.then(|| {
            let [all, finished, recent] = ["all", "finished", "recent"].map(|stem| w.private(stem, lines));
            Walk { all, finished, recent }
        });
        let (len, columns) = (w.size("len", len), w.size_or_one("columns", columns));
        let tasks_a_row = if is_walked { 1 } else { count };
        Chunks { tasks_a_row, len, columns, count: w.size_or_one("chunks", count), size, walk }
    }

    /// Writes the work on each chunk of a task.
    pub fn each(&self, w: &mut Writer, task: &Expr, write: impl FnOnce(&mut Writer, &Chunk)) {
        let zero = Expr::integer(DType::I64, 0);
        let visit = |w: &mut Writer, row: Expr, number: Expr| {
            let size = w.size("chunk_len", self.size);
            let start = w.named("start", &number * &size);
            let end = w.define("end", (&start + size).index(Min, &self.len));
            write(w, &Chunk { chunks: self, number, row, start, end });
        };
        if self.walk.is_some() {
            w.repeat("chunk", [zero, self.count.clone()], 1, |w, number| visit(w, task.clone(), number));
        } else {
            let [row, number] = w.divide(["row", "chunk"], task, &self.count);
            visit(w, row, number);
        }
    }
}

impl Chunk<'_> {
    /// Where the position `at` of a row starts in the scanned arrays.
    pub fn offset(&self, row: &Expr, at: &Expr) -> Expr {
        (row * &self.chunks.len + at) * &self.chunks.columns
    }

    /// What precedes it, if the axis has several chunks and prefixes are written.
    pub fn carry(&self, w: &mut Writer, line: &Line) -> Option<Maybe> {
        let value = match &self.chunks.walk {
            Some(walk) => w.load("carry", &walk.all, &line.slot),
            None => w.load_carry(&self.total_at(line, &self.number - self.number.clone().index(Min, 1)))?,
        };
        Some(Maybe { value, exists: is_positive(&self.number) })
    }

    /// Whether [`pass_on`](Self::pass_on) does anything.
    pub fn has_use_for_total(&self, w: &Writer) -> bool {
        self.is_walked() || !w.writes_prefixes
    }

    /// Whether its task goes on to the next chunk.
    pub fn is_walked(&self) -> bool {
        self.chunks.walk.is_some()
    }

    /// Writes its total out, or keeps it for the next chunk of a walk.
    pub fn pass_on(&self, w: &mut Writer, line: &Line, total: &Tuple) {
        let Some(Walk { all, finished, recent }) = &self.chunks.walk else {
            return w.output(&self.total_at(line, self.number.clone()), total);
        };
        let [so_far, earlier, run] = [all, finished, recent].map(|arrays| w.load("kept", arrays, &line.slot));
        let continues = w.define("continues", is_positive(&(&self.number % RUN as i64)));
        let earlier = w.choose(&continues, &earlier, &so_far);
        let run = w.extend(&Maybe { value: run, exists: continues }, total);
        let has_finished = less(&Expr::integer(DType::I64, RUN as i64 - 1), &self.number);
        let so_far = w.extend(&Maybe { value: earlier.clone(), exists: has_finished }, &run);
        for (arrays, value) in [(all, so_far), (finished, earlier), (recent, run)] {
            w.store(arrays, &line.slot, &value);
        }
    }

    fn total_at(&self, line: &Line, number: Expr) -> Expr {
        (&line.row * &self.chunks.count + number) * &self.chunks.columns + &line.column
    }
}
