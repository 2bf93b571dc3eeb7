//! Scatters whose equal indices are neighbours: a segmented reduction, shared out by entries and not by bins.
//!
//! The part in which a run ends joins it into the output. A part cannot tell whether its last run ends there, so it
//! leaves that one as a *carry*. The carries are a shorter list of the same kind, for the next kernel.

use super::{
    Writer,
    axes::Window,
    batches::Batch,
    bins::{Destination, Entry, element, nowhere},
    values::all,
};
use crate::{
    graph::{DType, Pointwise::*, Scalar},
    index::{AxisSet, Index},
    kernel::{Arithmetic, Expr, ExprKind, IndexOp, Method, Pick, Role, Statement, Type, Var},
    schedule::layout::Side,
};

/// From this mean length on, a CPU joins a run's entries a vector at a time. Shorter ones do not repay joining the lanes.
const LONG_RUN: usize = 8;
/// It then looks at so many entries at once, since each further turn is a branch that it cannot predict.
const GLANCE: usize = 32;

impl Writer<'_> {
    /// A work-item that is alone walks its part, with the total of the current run in a register.
    pub(super) fn walk_runs(&mut self) {
        let (bins, dtype) = (self.bins(), self.nest.terms[self.nest.outputs[0].value].dtype);
        let list = self.nest.outputs[0].inner[0];
        let has_long_runs = list.extent / LONG_RUN >= bins.count;
        let side_by_side: AxisSet = bins.columns.into_iter().chain(has_long_runs.then_some(list)).collect();
        let lanes = self.lanes_among(side_by_side).map_or(1, |(_, lanes)| lanes);
        // A part is too long for a plain sum of `f32`.
        let wide = if dtype == DType::F32 && self.machine.has_f64 { DType::F64 } else { dtype };
        let run = [
            self.body.variable("run", nowhere(self.nest.terms[bins.bin].dtype)),
            self.body.variable("total", self.identity(wide).splat(lanes)),
        ];
        self.run_entries(Destination::Run(run));
        let last = self.current_run(run);
        self.leave_last_run(&last, None);
    }

    /// Adds an entry to the current run, after ending that if the entry is of another bin.
    pub(super) fn extend_run(&mut self, [bin, total]: [Var; 2], entry: Entry) {
        let sum = self.body.read(total);
        self.guarded(Some(Expr::apply(Ne, &[&entry.bin, &self.body.read(bin)])), |writer| {
            let ended = writer.current_run([bin, total]);
            writer.join_into_output(&ended, None);
            writer.body.push(Statement::Assign(bin, entry.bin));
            writer.body.push(Statement::Assign(total, writer.identity(sum.ty.dtype).splat(sum.ty.lanes)));
        });
        let longer = self.joined(&sum, &Expr::apply(Cast(sum.ty.dtype), &[&entry.value]));
        self.body.assign(total, longer);
    }

    /// As `extend_run` for a batch, with a total in each lane. It takes a turn for each run of a glance.
    pub(super) fn extend_runs(&mut self, run @ [_, total]: [Var; 2], batch: &Batch, waiting: &Window) {
        let lanes = self.body.read(total).ty.lanes;
        self.repeat("entry", waiting, self.body.integer(GLANCE), 1, |writer, start| {
            let vectors = (0..GLANCE).step_by(lanes).map(|first| &start + first as i64);
            let vectors: Vec<_> = vectors.map(|at| writer.waiting_entries(batch, &at, lanes)).collect();
            let ends = writer.ends_of_runs(batch, &vectors, &start, &waiting.end);
            let (ends, from) =
                (writer.body.variable("ends", ends), writer.body.variable("from", Expr::integer(DType::I32, 0)));

            writer.body.open_block();
            let (bits, first) = (writer.body.read(ends), writer.body.read(from));
            let end = writer.body.named("to", Expr::new(DType::I32, ExprKind::LowestBit(bits.clone())) + 1);
            let value = writer.joined_between(&vectors, &first, &end);
            let bin = writer.waiting_bins(batch, &(&start + Expr::apply(Cast(start.ty.dtype), &[&first])), 1);
            writer.extend_run(run, Entry { bin, value, point: writer.row_point() });
            writer.body.push(Statement::Assign(from, end));
            writer.body.push(Statement::Assign(ends, bits.clone().index(IndexOp::And, &bits - word(1))));
            writer.body.push(Statement::If(Expr::apply(Eq, &[&bits, &word(0)]), vec![Statement::Break]));
            let turn = writer.body.close_block();
            writer.body.push(Statement::Forever(turn));
        });
    }

    /// A bit for each entry of a glance that the next one differs from, and for the last. The batch has `len` entries.
    fn ends_of_runs(&mut self, batch: &Batch, vectors: &[Entry], start: &Expr, len: &Expr) -> Expr {
        let (lanes, mut changes) = (vectors[0].bin.ty.lanes, word(0));
        for (first, entries) in (0..).step_by(lanes).zip(vectors) {
            let next = self.waiting_bins(batch, &(start + i64::from(first + 1)), lanes);
            let bits = Expr::apply(Ne, &[&entries.bin, &next]).lane_bits() << word(first);
            changes = self.body.apply(Or, &[&changes, &bits]);
        }
        let last = (len - start).index(IndexOp::Min, GLANCE as i64) - 1;
        let last = self.body.named("last_bit", word(1) << unsigned(&last));
        Expr::apply(Or, &[&changes.index(IndexOp::And, &last - word(1)), &last])
    }

    /// The values of a glance from `first` to just before `end`, joined into one vector.
    fn joined_between(&mut self, vectors: &[Entry], first: &Expr, end: &Expr) -> Expr {
        let lanes = vectors[0].bin.ty.lanes;
        let (numbers, mut parts) = (Expr::new(Type { dtype: DType::I32, lanes }, ExprKind::LaneNumbers), Vec::new());
        for (offset, Entry { value, .. }) in (0_i64..).step_by(lanes).zip(vectors) {
            let is_between = Expr::apply(Lt, &[&unsigned(&(&numbers + offset - first)), &unsigned(&(end - first))]);
            parts.push(self.body.apply(Select, &[&is_between, value, &self.identity(value.ty.dtype)]));
        }
        parts.into_iter().reduce(|earlier, later| self.joined(&earlier, &later)).expect("a glance has a vector")
    }

    /// A group scans its runs: in each work-item's registers, then down the group in local memory.
    pub(super) fn join_group_runs(&mut self, mut entries: Vec<Entry>) {
        for next in 1..entries.len() {
            let continues = self.body.apply(Eq, &[&entries[next].bin, &entries[next - 1].bin]);
            entries[next].value = self.joined_if(&continues, &entries[next - 1].value, &entries[next].value);
        }
        let (grid, first, last) = (self.schedule.grid, entries[0].clone(), entries[entries.len() - 1].clone());
        let (own, [y, down]) = (Expr::new(self.body.index_type(), ExprKind::LocalId), self.side(grid, Side::Down));
        let [firsts, lasts, tails] =
            [("firsts", &first.bin), ("lasts", &last.bin), ("tails", &last.value)].map(|(stem, x)| {
                let array = self.body.declare(stem, x.ty, Role::Local(grid.size));
                self.store(element(array, own.clone()), x.clone());
                array
            });
        self.body.push(Statement::Barrier);

        // What the work-item `rows` further down has in an array, if `is_there`, and otherwise this one's own.
        let beside = |writer: &mut Self, array: Var, rows: &Expr, is_there: &Expr| {
            let at = Expr::apply(Select, &[is_there, &(&own + rows * grid.across as i64), &own]);
            writer.body.named("v", writer.load(element(array, at), writer.body.element_type(array).into()))
        };
        // Whether the run of the work-item `rows` further up is that of `bin`, and its total.
        let above = |writer: &mut Self, rows: Expr, bin: &Expr| {
            let (is_there, up) = (writer.body.apply(Le, &[&rows, &y]), writer.body.integer(0) - rows);
            let theirs = beside(writer, lasts, &up, &is_there);
            (
                writer.body.apply(And, &[&is_there, &Expr::apply(Eq, &[&theirs, bin])]),
                beside(writer, tails, &up, &is_there),
            )
        };
        let tail = self.body.variable("tail", last.value.clone());
        let levels = (grid.size / grid.across).ilog2() as usize;
        let each = Window { start: self.body.integer(0), end: self.body.integer(levels) };
        self.repeat("level", &each, self.body.integer(1), levels, |writer, level| {
            let (continues, earlier) = above(writer, writer.body.integer(1) << level, &last.bin);
            let longer = writer.joined_if(&continues, &earlier, &writer.body.read(tail));
            writer.body.assign(tail, longer);
            writer.body.push(Statement::Barrier);
            writer.store(element(tails, own.clone()), writer.body.read(tail));
            writer.body.push(Statement::Barrier);
        });

        let (continues, earlier) = above(self, self.body.integer(1), &first.bin);
        let has_next = self.body.apply(Lt, &[&y, &(down - 1)]);
        let following = beside(self, firsts, &self.body.integer(1), &has_next);
        for (position, entry) in entries.iter().enumerate() {
            let is_first_run = self.body.apply(And, &[&continues, &Expr::apply(Eq, &[&entry.bin, &first.bin])]);
            let entry = Entry { value: self.joined_if(&is_first_run, &earlier, &entry.value), ..entry.clone() };
            let differs = |next: &Expr| Expr::apply(Ne, &[&entry.bin, next]);
            if let Some(next) = entries.get(position + 1) {
                self.join_into_output(&entry, Some(differs(&next.bin)));
            } else {
                self.join_into_output(&entry, all([has_next.clone(), differs(&following)]));
                self.leave_last_run(&entry, Some(Expr::apply(Not, &[&has_next])));
            }
        }
    }

    /// The lanes of its total are joined, unless they are columns.
    fn current_run(&mut self, [bin, total]: [Var; 2]) -> Entry {
        let mut value = self.body.read(total);
        while value.ty.lanes > 1 && self.lanes_among(AxisSet::of(&self.nest.parallel)).is_none() {
            value = self.joined(&value.pick(Pick::Lo), &value.pick(Pick::Hi));
        }
        Entry { bin: self.body.read(bin), value, point: self.row_point() }
    }

    fn joined_if(&mut self, test: &Expr, earlier: &Expr, later: &Expr) -> Expr {
        let joined = self.joined(earlier, later);
        self.body.apply(Select, &[test, &joined, later])
    }

    /// Leaves the last run of a part as its carry, where `test` holds. The only part of a list needs none.
    fn leave_last_run(&mut self, run: &Entry, test: Option<Expr>) {
        let (bins, part) = (self.bins(), Index::from(self.nest.split.expect("entries are cut into parts").part));
        let Method::Runs { carries: Some([bin_carries, total_carries]) } = bins.method else {
            return self.join_into_output(run, test);
        };
        let column = bins.columns.map_or(Index::from(0), Index::from);
        self.guarded(all(test.into_iter().chain(self.is_in_row(&run.point))), |writer| {
            let (total, _) = writer.access(
                writer.body.memory(total_carries),
                &(part.clone() * bins.width() as i64 + column.clone()),
                &run.point,
            );
            writer.store(total, run.value.clone());
            let is_first = bins
                .columns
                .map(|_| Expr::apply(Eq, &[&writer.index(&column, &run.point, false), &writer.body.integer(0)]));
            writer.guarded(is_first, |writer| {
                let (bin, _) = writer.access(writer.body.memory(bin_carries), &part, &run.point);
                writer.store(bin, run.bin.clone());
            });
        });
    }
}

fn word(value: u32) -> Expr {
    Expr::constant(Scalar::new(value))
}

fn unsigned(x: &Expr) -> Expr {
    Expr::apply(Cast(DType::U32), &[x])
}
