//! A CPU's work-item scans a chunk of a row a vector at a time: the lanes by doubling, then what precedes the vector.

use super::{
    Extents,
    writer::{Maybe, Tuple, Writer, less},
};
use crate::{
    graph::{DType, Pointwise},
    kernel::{Expr, ExprKind, IndexOp::Min, Kernel, Type},
    target::{Machine, Processor},
};

/// How many vectors are joined one after another.
const VECTORS: usize = 64;
/// About how many elements are worth a work-item.
const SHARE: usize = 1 << 16;

pub struct Vectors {
    lanes: usize,
}

impl Vectors {
    /// The vectors of a CPU, if it has rows to fill half of one.
    pub fn choose(Extents { len, columns, .. }: Extents, machine: &Machine) -> Option<Vectors> {
        let lanes = machine.vector_lanes;
        (machine.processor == Processor::Cpu && columns == 1 && 2 * len > lanes).then_some(Vectors { lanes })
    }

    pub fn chunk(&self) -> usize {
        VECTORS * self.lanes
    }

    pub fn write(&self, mut w: Writer) -> Kernel {
        let Extents { rows, len, .. } = w.extents();
        let (chunks, batch) = (len.div_ceil(self.chunk()), SHARE.div_ceil(len.min(self.chunk())));
        let sizes =
            [w.size("len", len), w.size("chunks", chunks), w.size("tasks", rows * chunks), w.size("batch", batch)];
        let [len, chunks_a_row, tasks, own_tasks] = sizes;
        let first = w.define("first", Expr::new(DType::I64, ExprKind::GroupId) * &own_tasks);
        w.repeat("task", [first.clone(), (first + own_tasks).index(Min, tasks)], 1, |w, task| {
            let chunk = w.define("chunk", &task % &chunks_a_row);
            let base = w.define("base", &task / &chunks_a_row * &len);
            let start = w.define("start", &base + &chunk * self.chunk() as i64);
            let end = w.define("end", (&start + self.chunk() as i64).index(Min, base + len));
            match !w.writes_prefixes && w.is_sum() {
                true => self.sum_chunk(w, [start, end], &task),
                false => self.scan_chunk(w, [start, end], &chunk, &task),
            }
        });
        w.finish((rows * chunks).div_ceil(batch), 1)
    }

    fn scan_chunk(&self, w: &mut Writer, [start, end]: [Expr; 2], chunk: &Expr, task: &Expr) {
        let spread = |values: Tuple| values.into_iter().map(|value| value.splat(self.lanes)).collect::<Tuple>();
        let carry = w.carry(chunk, task, &Expr::integer(DType::I64, 1));
        let carry = carry.map(|Maybe { value, exists }| Maybe { value: spread(value), exists });
        let any = spread(w.element(&start));
        let total = w.define_all("total", any);
        w.repeat("i", [start.clone(), end.clone()], self.lanes as i64, |w, at| {
            let (elements, live) = self.vector(w, &at, &end);
            let own = self.scan_lanes(w, elements, &live);
            let earlier = Maybe { value: total.clone(), exists: w.define("has_vectors", less(&start, &at)) };
            if w.writes_prefixes {
                let before = w.join(carry.as_ref(), &earlier);
                let prefixes = w.extend(&before, &own);
                w.output(&at, &prefixes);
            }
            let last = own.iter().map(|vector| vector.swizzle(vec![self.lanes - 1; self.lanes])).collect();
            let last = w.define_all("last", last);
            let joined = w.extend(&earlier, &last);
            w.assign(&total, joined);
            w.lanes = None;
        });
        if !w.writes_prefixes {
            w.output(task, &total.iter().map(|vector| vector.swizzle(vec![0])).collect());
        }
    }

    /// The total of a chunk, lane by lane, which spares the shuffles of all its vectors but one.
    fn sum_chunk(&self, w: &mut Writer, [start, end]: [Expr; 2], task: &Expr) {
        let (first, filled) = self.vector(w, &start, &end);
        let sums = w.define_all("sums", first);
        w.repeat("i", [&start + self.lanes as i64, end.clone()], self.lanes as i64, |w, at| {
            let (elements, live) = self.vector(w, &at, &end);
            let joined = w.combine(&sums, &elements);
            let joined = w.choose(&less(&self.lane_numbers(), &live), &joined, &sums);
            w.assign(&sums, joined);
        });
        let totals = self.scan_lanes(w, sums, &filled);
        w.lanes = None;
        w.output(task, &totals.iter().map(|vector| vector.swizzle(vec![self.lanes - 1])).collect());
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

    /// The prefixes of a vector. Where a total is wanted, the lanes past the `live` ones repeat it.
    fn scan_lanes(&self, w: &mut Writer, mut own: Tuple, live: &Expr) -> Tuple {
        let numbers = self.lane_numbers();
        for distance in (0..self.lanes.ilog2()).map(|round| 1 << round) {
            let behind = || (0..self.lanes).map(|lane| lane.saturating_sub(distance)).collect();
            let value = w.define_all("earlier", own.iter().map(|vector| vector.swizzle(behind())).collect());
            let earlier = Maybe { value, exists: less(&Expr::integer(DType::I32, distance as i64 - 1), &numbers) };
            own = w.extend(&earlier, &own);
            if !w.writes_prefixes {
                let holds_elements = less(&numbers, &(live + (distance as i64 - 1)));
                own = w.choose(&holds_elements, &own, &earlier.value);
            }
        }
        own
    }
}
