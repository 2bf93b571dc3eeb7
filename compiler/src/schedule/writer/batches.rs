//! A CPU computes a scatter's entries as vectors, and leaves them in private memory to be joined later.
//!
//! Joining branches on the data, and loads what it has just stored. Apart from it, the loads of many vectors overlap.

use super::{
    Writer,
    axes::Window,
    bins::{Destination, Entry, element},
};
use crate::kernel::{Expr, Role, Statement, Type, Var};

/// Entries that wait to go to a destination.
#[derive(Clone)]
pub struct Batch {
    destination: Box<Destination>,
    bins: Var,
    /// There are none if all entries have the same value.
    values: Option<Var>,
    len: Var,
}

impl Writer<'_> {
    /// An empty batch with room for `capacity` entries.
    pub(super) fn open_batch(&mut self, destination: Destination, capacity: usize) -> Batch {
        let (bin, value) = (&self.nest.terms[self.bins().bin], &self.nest.terms[self.nest.outputs[0].value]);
        let varies = value.axes.contains(self.nest.outputs[0].inner[0]);
        Batch {
            destination: Box::new(destination),
            bins: self.body.declare("bins", bin.dtype, Role::Private(capacity + 1)),
            values: varies.then(|| self.body.declare("values", value.dtype, Role::Private(capacity))),
            len: self.body.variable("waiting", self.body.integer(0)),
        }
    }

    /// Adds a vector of entries.
    pub(super) fn extend_batch(&mut self, batch: &Batch, entries: Entry) {
        let (len, lanes) = (self.body.read(batch.len), entries.bin.ty.lanes);
        self.store(element(batch.bins, len.clone()), entries.bin);
        if let Some(values) = batch.values {
            self.store(element(values, len.clone()), entries.value.splat(lanes));
        }
        self.body.push(Statement::Assign(batch.len, len + lanes as i64));
    }

    /// Sends on the entries of a batch, which is then empty.
    pub(super) fn join_batch(&mut self, batch: &Batch) {
        let waiting = Window { start: self.body.integer(0), end: self.body.read(batch.len) };
        match *batch.destination {
            Destination::Run(run @ [_, total]) if self.body.read(total).ty.lanes > 1 => {
                self.extend_runs(run, batch, &waiting)
            }
            ref destination => self.repeat("entry", &waiting, self.body.integer(1), 8, |writer, at| {
                let entry = writer.waiting_entries(batch, &at, 1);
                writer.join_entry(destination, entry);
            }),
        }
        self.body.push(Statement::Assign(batch.len, waiting.start));
    }

    /// So many entries of a batch, from the one `at`. Those past its length are stale, and the caller masks them.
    pub(super) fn waiting_entries(&mut self, batch: &Batch, at: &Expr, lanes: usize) -> Entry {
        let (bin, point) = (self.waiting_bins(batch, at, lanes), self.row_point());
        let value = match batch.values {
            Some(values) => self.read_lanes(values, at, lanes),
            None => self.value(self.nest.outputs[0].value, &point),
        };
        Entry { bin, value, point }
    }

    /// Their bins alone. One more than the batch's capacity may be read.
    pub(super) fn waiting_bins(&mut self, batch: &Batch, at: &Expr, lanes: usize) -> Expr {
        self.read_lanes(batch.bins, at, lanes)
    }

    fn read_lanes(&mut self, array: Var, at: &Expr, lanes: usize) -> Expr {
        let ty = Type { dtype: self.body.element_type(array), lanes };
        self.body.named("v", self.load(element(array, at.clone()), ty))
    }
}
