//! Scatters: the entries of a step, and the tables that they are joined into.

use super::{
    Writer,
    axes::{Live, Point, Window},
    batches::Batch,
    passes::{Action, Sink},
    values::all,
};
use crate::{
    graph::{DType, Pointwise, Scalar},
    index::{Axis, AxisSet},
    kernel::{Access, Bins, Expr, ExprKind, Method, Pattern, Role, Statement, Team, Type, Var, has_atomics, merge},
    schedule::layout::Side,
    target::Processor,
};

/// Where the entries of a step go.
#[derive(Clone)]
pub enum Destination {
    /// The output, which no other work-item touches.
    Own,
    /// The output, atomically.
    Shared,
    /// A local table whose bins are `pitch` apart, in this column.
    Local { table: Var, pitch: usize, column: Expr },
    /// The current run of a work-item that is alone: its bin, and its total.
    Run([Var; 2]),
    /// The runs of a whole work-group, which has only this step.
    GroupRuns,
    /// A batch, which is joined at the end of each slab of the list.
    Batch(Batch),
}

/// A value for a bin: one element, or some lanes of a row.
#[derive(Clone)]
pub struct Entry {
    /// The bin. That of an entry past the end of the list is negative.
    pub bin: Expr,
    pub value: Expr,
    pub point: Point,
}

impl<'a> Writer<'a> {
    /// Writes the whole of a scatter.
    pub(super) fn scatter(&mut self) {
        // What no loop changes is computed before them all.
        let (bins, value) = (self.bins(), self.nest.outputs[0].value);
        for id in self.nest.terms.cone([bins.bin, value], |_| false) {
            if self.nest.terms[id].axes.is_subset(self.bound()) {
                self.compute(id);
            }
        }
        match (bins.method, self.machine.processor) {
            (Method::Tables, Processor::Cpu) => self.fill_own_table(),
            (Method::Tables, Processor::Gpu) => self.fill_local_table(),
            (Method::Atomic, _) => self.run_entries(Destination::Shared),
            (Method::Runs { .. }, Processor::Cpu) => self.along_columns(Self::walk_runs),
            (Method::Runs { .. }, Processor::Gpu) => self.run_entries(Destination::GroupRuns),
        }
    }

    /// Sends every entry of the group's part to `destination`.
    pub(super) fn run_entries(&mut self, destination: Destination) {
        let destination = match self.schedule[self.nest.outputs[0].inner[0]].slab {
            Some(slab) => Destination::Batch(self.open_batch(destination, slab)),
            None => destination,
        };
        let operands = [self.bins().bin, self.nest.outputs[0].value];
        self.run(vec![Sink::new(Action::Scatter(destination), &operands, &self.entry_loops())]);
    }

    /// Sends the entries of this step to `destination`.
    pub(super) fn deliver(&mut self, destination: &Destination) {
        let entries: Vec<_> =
            self.points(AxisSet::of(&self.entry_loops())).into_iter().map(|at| self.entry(at)).collect();
        match destination {
            Destination::GroupRuns => self.join_group_runs(entries),
            Destination::Batch(batch) => entries.into_iter().for_each(|vector| self.extend_batch(batch, vector)),
            _ if entries[0].bin.ty.lanes == 1 => {
                entries.into_iter().for_each(|entry| self.join_entry(destination, entry))
            }
            // The columns of a short row take turns at each step, so their entries cannot wait.
            _ => {
                let batch = self.open_batch(destination.clone(), entries.len() * entries[0].bin.ty.lanes);
                entries.into_iter().for_each(|vector| self.extend_batch(&batch, vector));
                self.join_batch(&batch);
            }
        }
    }

    /// Sends one entry to `destination`.
    pub(super) fn join_entry(&mut self, destination: &Destination, entry: Entry) {
        match destination {
            Destination::Own => self.join_into_output(&entry, None),
            Destination::Shared => self.if_it_lands(&entry, None, |writer| {
                let (access, _) = writer.bin_access(&entry.bin, &entry.point);
                writer.body.push(Statement::Atomic(writer.bins().reducer, access, entry.value.clone()));
            }),
            Destination::Local { table, pitch, column } => self.if_it_lands(&entry, None, |writer| {
                let cell = element(*table, writer.as_index(&entry.bin) * *pitch as i64 + column);
                if has_atomics(entry.value.ty.dtype) {
                    writer.body.push(Statement::Atomic(writer.bins().reducer, cell, entry.value.clone()));
                } else {
                    writer.join_into(cell, &entry.value);
                }
            }),
            Destination::Run(run) => self.extend_run(*run, entry),
            Destination::GroupRuns | Destination::Batch(_) => {
                unreachable!("these take all of a step's entries at once")
            }
        }
    }

    pub(super) fn bins(&self) -> &'a Bins {
        self.nest.bins.as_ref().expect("the nest is a scatter")
    }

    pub(super) fn identity(&self, dtype: DType) -> Expr {
        Expr::constant(self.bins().reducer.identity(dtype))
    }

    /// Two values joined, the earlier first.
    pub(super) fn joined(&mut self, earlier: &Expr, later: &Expr) -> Expr {
        let reducer = self.bins().reducer;
        merge(&mut self.body, reducer, std::slice::from_ref(earlier), std::slice::from_ref(later)).swap_remove(0)
    }

    /// Joins an entry into its bin of the output, if it has one and `test` holds.
    pub(super) fn join_into_output(&mut self, entry: &Entry, test: Option<Expr>) {
        self.if_it_lands(entry, test, |writer| {
            let (access, _) = writer.bin_access(&entry.bin, &entry.point);
            writer.join_into(access, &entry.value);
        });
    }

    /// The parallel axes at the place that they have now.
    pub(super) fn row_point(&self) -> Point {
        self.points(AxisSet::of(&self.nest.parallel)).swap_remove(0)
    }

    /// The test that a work-item's column is inside a row, if it may not be.
    pub(super) fn is_in_row(&self, point: &Point) -> Option<Expr> {
        let column = self.places_of(point).find(|place| Some(place.axis) == self.bins().columns)?;
        if let Live::If(test) = &column.live { Some(test.clone()) } else { None }
    }

    fn entry_loops(&self) -> Vec<Axis> {
        [&self.nest.outputs[0].inner[..], &self.nest.parallel].concat()
    }

    fn entry(&mut self, point: Point) -> Entry {
        let (bins, output) = (self.bins(), &self.nest.outputs[0]);
        let mut bin = self.value(bins.bin, &point);
        let is_listed =
            self.places_of(&point).find(|place| place.axis == output.inner[0]).and_then(|place| place.live.test());
        if let Some(is_listed) = is_listed {
            let nowhere = nowhere(bin.ty.dtype);
            bin = self.body.named("bin", Expr::apply(Pointwise::Select, &[&is_listed, &bin, &nowhere]));
        }
        let lanes = bins.columns.and_then(|columns| self.lanes_among(columns.into())).map_or(1, |(_, lanes)| lanes);
        Entry { bin, value: self.value(output.value, &point).splat(lanes), point }
    }

    /// Runs `inside` if `test` holds, the entry has a bin, and its work-item a column.
    fn if_it_lands(&mut self, entry: &Entry, test: Option<Expr>, inside: impl FnOnce(&mut Self)) {
        // A negative bin becomes larger than any count.
        let is_narrow = entry.bin.ty.dtype == DType::I32 && self.body.index_type() == DType::I32;
        let unsigned = |x: &Expr| Expr::apply(Pointwise::Cast(if is_narrow { DType::U32 } else { DType::U64 }), &[x]);
        let count = &self.bin_count();
        let has_bin = Expr::apply(Pointwise::Lt, &[&unsigned(&entry.bin), &unsigned(count)]);
        self.guarded(all(test.into_iter().chain([has_bin]).chain(self.is_in_row(&entry.point))), inside);
    }

    fn bin_count(&mut self) -> Expr {
        self.body.size("bin_count", self.bins().count as i64)
    }

    fn as_index(&self, bin: &Expr) -> Expr {
        Expr::apply(Pointwise::Cast(self.body.index_type()), &[bin])
    }

    /// The elements of the output that are in a bin, at a point of the parallel axes, and their lanes.
    fn bin_access(&mut self, bin: &Expr, point: &Point) -> (Access, usize) {
        let (mut access, lanes) = self.output_access(&self.nest.outputs[0], point);
        let width = self.body.stride(self.bins().width() as i64);
        access.at = if self.machine.processor == Processor::Cpu && bin.ty.dtype == DType::I32 {
            // It is in range by now, and a CPU widens an unsigned number for free.
            access.at.widened() + Expr::apply(Pointwise::Cast(DType::U32), &[bin]).widened() * width.widened()
        } else {
            self.address(access.at + self.as_index(bin) * width)
        };
        (access, lanes)
    }

    fn join_into(&mut self, access: Access, value: &Expr) {
        let stored = Type { dtype: self.body.element_type(access.memory), ..value.ty };
        let old = Expr::apply(Pointwise::Cast(value.ty.dtype), &[&self.load(access.clone(), stored)]);
        let old = self.body.named("v", old);
        let new = self.joined(&old, value);
        self.store(access, new);
    }

    /// Runs `inside` at each step along the columns.
    fn along_columns(&mut self, inside: impl FnOnce(&mut Self)) {
        let Some(columns) = self.bins().columns else { return inside(self) };
        let window = self.window(columns);
        self.walk(columns, &window, inside);
    }

    /// Runs `inside` for the bins from `first`, `step` apart.
    fn for_bins(&mut self, first: Expr, step: Expr, inside: impl FnOnce(&mut Self, Expr)) {
        let end = self.bin_count();
        self.repeat("bin", &Window { start: first, end }, step, 1, inside);
    }

    fn fill_own_table(&mut self) {
        let identity = self.identity(self.nest.terms[self.nest.outputs[0].value].dtype);
        self.for_bins(self.body.integer(0), self.body.integer(1), |writer, bin| {
            writer.along_columns(|writer| {
                let (access, lanes) = writer.bin_access(&bin, &writer.row_point());
                writer.store(access, identity.splat(lanes));
            });
        });
        self.run_entries(Destination::Own);
    }

    /// A group's table has a column for each column of the rows. Without atomics, it has one for each work-item.
    fn fill_local_table(&mut self) {
        let (grid, dtype) = (self.schedule.grid, self.nest.terms[self.nest.outputs[0].value].dtype);
        let ([x, _], [y, down]) = (self.side(grid, Side::Across), self.side(grid, Side::Down));
        let own = Expr::new(self.body.index_type(), ExprKind::LocalId);
        let (pitch, column) = if has_atomics(dtype) { (grid.across, x.clone()) } else { (grid.size, own.clone()) };
        let table = self.body.declare("table", dtype, Role::Local(Team::table_len(self.bins().count) * pitch));
        let cell = |bin: &Expr, column: &Expr| element(table, bin * pitch as i64 + column);

        let cells = Window { start: own.clone(), end: self.bin_count() * pitch as i64 };
        self.repeat("cell", &cells, self.body.integer(grid.size), 1, |writer, at| {
            writer.store(element(table, at), writer.identity(dtype));
        });
        self.body.push(Statement::Barrier);
        self.run_entries(Destination::Local { table, pitch, column });
        self.body.push(Statement::Barrier);

        // The tables of the work-items are joined pairwise.
        let levels =
            Window { start: self.body.integer(0), end: self.body.integer((pitch / grid.across).ilog2() as usize) };
        if pitch > grid.across {
            self.repeat("level", &levels, self.body.integer(1), 1, |writer, level| {
                let distance = writer.body.named("distance", writer.body.integer(pitch) >> (level + 1));
                writer.guarded(Some(Expr::apply(Pointwise::Lt, &[&own, &distance])), |writer| {
                    writer.for_bins(writer.body.integer(0), writer.body.integer(1), |writer, bin| {
                        let far = writer.body.named("v", writer.load(cell(&bin, &(&own + distance)), dtype.into()));
                        writer.join_into(cell(&bin, &own), &far);
                    });
                });
                writer.body.push(Statement::Barrier);
            });
        }
        let point = self.row_point();
        self.guarded(self.is_in_row(&point), |writer| {
            writer.for_bins(y, down, |writer, bin| {
                let (access, _) = writer.bin_access(&bin, &point);
                writer.store(access, writer.load(cell(&bin, &x), dtype.into()));
            });
        });
    }
}

/// One element of an array, or the lanes that start there.
pub fn element(memory: Var, at: Expr) -> Access {
    Access { memory, at, pattern: Pattern::Whole }
}

/// The bin of no entry.
pub fn nowhere(dtype: DType) -> Expr {
    Expr::constant(Scalar::from_f64(dtype, -1.0))
}
