//! A CPU's work-item scans along memory a vector at a time: the lanes by doubling, then what precedes the vector.
//!
//! A step takes as many whole positions as fit the lanes, or whole rows if those do. What it writes from its other
//! lanes, a later step overwrites, so a work-item that has whole rows masks only its last store.

use super::{
    Extents, Method,
    chunks::{Chunk, Chunks, Line},
    writer::{Maybe, Tuple, Writer, less},
};
use crate::{
    graph::{DType, Pointwise},
    kernel::{Expr, ExprKind, Kernel, Type},
    target::{Machine, Processor},
};

/// How many vectors are joined one after another.
const VECTORS: usize = 64;
/// About how many elements are worth a work-item.
const SHARE: usize = 1 << 16;

pub struct Vectors {
    lanes: usize,
    columns: usize,
}

impl Vectors {
    /// The vectors of a CPU, if a position fits one. Totals alone are not worth it for rows that fill only half.
    pub fn choose(Extents { len, columns, .. }: Extents, is_total: bool, machine: &Machine) -> Option<Vectors> {
        let lanes = machine.vector_lanes;
        let suits = columns <= lanes && (!is_total || 2 * len * columns > lanes);
        (machine.processor == Processor::Cpu && suits).then_some(Vectors { lanes, columns })
    }

    /// The elements of a step along a row.
    fn step(&self) -> usize {
        self.lanes / self.columns * self.columns
    }

    /// Scans the elements from `start` to `end`, which are rows that each fit a vector.
    fn scan_short_rows(&self, w: &mut Writer, [start, end]: [Expr; 2], row_len: &Expr) {
        let places = w.define("places", self.lane_numbers() % Expr::apply(Pointwise::Cast(DType::I32), &[row_len]));
        let step = w.define("step", Expr::integer(DType::I64, self.lanes as i64) / row_len * row_len);
        w.repeat("i", [start, end.clone()], step, |w, at| {
            let (elements, _) = self.vector(w, &at, &end);
            let prefixes = self.scan_lanes(w, elements, &places, None);
            w.output(&at, &prefixes);
        });
    }

    /// Scans a chunk, and gives its total. It may touch the elements up to `limit`.
    fn scan_chunk(&self, w: &mut Writer, [start, end]: [Expr; 2], limit: &Expr, carry: Option<Maybe>) -> Tuple {
        let total = w.define_all("total", w.zeros());
        w.repeat("i", [start.clone(), end], self.step() as i64, |w, at| {
            let (elements, live) = self.vector(w, &at, limit);
            let own = self.scan_lanes(w, elements, &self.lane_numbers(), (!w.writes_prefixes).then_some(&live));
            let earlier = Maybe { value: total.clone(), exists: w.define("has_vectors", less(&start, &at)) };
            if w.writes_prefixes {
                let before = w.join(carry.as_ref(), &earlier);
                let prefixes = w.extend(&before, &own);
                w.output(&at, &prefixes);
            }
            let last = self.repeated(w, &own, self.step() - self.columns);
            let joined = w.extend(&earlier, &last);
            w.assign(&total, joined);
        });
        total
    }

    /// The total of a chunk, lane by lane, which spares the shuffles of all its vectors but one.
    fn sum_chunk(&self, w: &mut Writer, [start, end]: [Expr; 2]) -> Tuple {
        let ((first, filled), step) = (self.vector(w, &start, &end), self.step() as i64);
        let sums = w.define_all("sums", first);
        w.repeat("i", [&start + step, end.clone()], step, |w, at| {
            let (elements, live) = self.vector(w, &at, &end);
            let joined = w.combine(&sums, &elements);
            let joined = w.choose(&less(&self.lane_numbers(), &live), &joined, &sums);
            w.assign(&sums, joined);
        });
        let totals = self.scan_lanes(w, sums, &self.lane_numbers(), Some(&filled));
        self.repeated(w, &totals, self.step() - self.columns)
    }

    /// Writes the work on a chunk. A work-item with whole rows knows the `limit` of its elements.
    fn visit(&self, w: &mut Writer, chunk: &Chunk, limit: Option<Expr>) {
        let range =
            [("from", &chunk.start), ("to", &chunk.end)].map(|(stem, at)| w.define(stem, chunk.offset(&chunk.row, at)));
        let zero = Expr::integer(DType::I64, 0);
        let line = Line { row: chunk.row.clone(), column: zero.clone(), slot: zero };
        let one_position = Some((self.lanes, Expr::integer(DType::I32, self.columns as i64)));

        w.lanes = one_position.clone();
        let total = if !w.writes_prefixes && w.may_reorder() {
            self.sum_chunk(w, range)
        } else {
            let carry = chunk.carry(w, &line).map(|carry| Maybe { value: self.repeated(w, &carry.value, 0), ..carry });
            let limit = limit.unwrap_or_else(|| range[1].clone());
            self.scan_chunk(w, range, &limit, carry)
        };
        if chunk.has_use_for_total(w) {
            w.lanes = one_position;
            chunk.pass_on(w, &line, &total);
        }
    }

    /// The elements from `at`, and how many of them are before `end`. Later accesses are of as many.
    fn vector(&self, w: &mut Writer, at: &Expr, end: &Expr) -> (Tuple, Expr) {
        let live = w.define("live", Expr::apply(Pointwise::Cast(DType::I32), &[&(end - at)]));
        w.lanes = Some((self.lanes, live.clone()));
        (w.element(at), live)
    }

    fn lane_numbers(&self) -> Expr {
        Expr::new(Type { dtype: DType::I32, lanes: self.lanes }, ExprKind::LaneNumbers)
    }

    /// The position that starts at the lane `first`, over and over.
    fn repeated(&self, w: &mut Writer, vectors: &Tuple, first: usize) -> Tuple {
        let lanes = || (0..self.lanes).map(|lane| first + lane % self.columns).collect();
        w.define_all("spread", vectors.iter().map(|vector| vector.swizzle(lanes())).collect())
    }

    /// The prefixes of a vector whose lanes have these `places` in their rows. Those past the `live` ones repeat the total.
    fn scan_lanes(&self, w: &mut Writer, mut own: Tuple, places: &Expr, live: Option<&Expr>) -> Tuple {
        for distance in (0..).map(|round| self.columns << round).take_while(|&distance| distance < self.step()) {
            let behind = || (0..self.lanes).map(|lane| lane.saturating_sub(distance)).collect();
            let value = w.define_all("earlier", own.iter().map(|vector| vector.swizzle(behind())).collect());
            let earlier = Maybe { value, exists: less(&Expr::integer(DType::I32, distance as i64 - 1), places) };
            own = w.extend(&earlier, &own);
            if let Some(live) = live {
                let holds_elements = less(places, &(live + (distance - self.columns) as i64));
                own = w.choose(&holds_elements, &own, &earlier.value);
            }
        }
        own
    }
}

impl Method for Vectors {
    fn chunk(&self) -> usize {
        VECTORS * (self.lanes / self.columns)
    }

    fn can_walk(&self, Extents { rows, len, columns }: Extents, machine: &Machine) -> bool {
        rows >= machine.compute_units || len * columns <= SHARE
    }

    fn write(&self, mut w: Writer) -> Kernel {
        let Extents { rows, len, columns } = w.extents();
        let chunks = Chunks::new(&mut w, self.chunk(), self.lanes);
        let (count, batch) = (rows * chunks.tasks_a_row, SHARE.div_ceil(len.div_ceil(chunks.tasks_a_row) * columns));
        let own = w.size("batch", batch);
        let tasks = w.tasks(Expr::new(DType::I64, ExprKind::GroupId), own, count);

        let row_len = &chunks.len * &chunks.columns;
        let whole_rows =
            (w.writes_prefixes && chunks.tasks_a_row == 1).then(|| tasks.clone().map(|row| row * &row_len));
        match whole_rows {
            Some(range) if len * columns <= self.lanes => self.scan_short_rows(&mut w, range, &row_len),
            _ => w.repeat("task", tasks, 1, |w, task| {
                chunks.each(w, &task, |w, chunk| self.visit(w, chunk, whole_rows.map(|[_, end]| end)));
            }),
        }
        w.finish(count.div_ceil(batch), 1)
    }
}
