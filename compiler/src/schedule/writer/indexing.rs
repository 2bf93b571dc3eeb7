//! Gathers and checks.
//!
//! A check costs no branch: a work-item keeps a flag for each fault, and reports once, when it ends.

use super::{Writer, axes::Point};
use crate::{
    graph::{DType, Pointwise, Reducer, Scalar, holding},
    kernel::{Access, Expr, Lookup, Pattern, Role, Statement, Type},
    plan::Argument,
};

impl Writer<'_> {
    /// The element that a gather reads at a point.
    pub(super) fn look_up(&mut self, lookup: &Lookup, dtype: DType, point: &Point) -> Expr {
        let mut distance = self.body.integer(0);
        for (&position, &(extent, stride)) in lookup.positions.iter().zip(&lookup.axes) {
            distance = distance + self.nearest(self.value(position, point), extent) * self.body.stride(stride);
        }
        let (distance, memory) = (self.body.named("index", distance), self.body.memory(lookup.buffer));
        let (mut access, lanes) = match distance.ty.lanes {
            1 => self.access(memory, &lookup.start, point),
            lanes => {
                (Access { memory, at: self.index(&lookup.start, point, true), pattern: Pattern::Scattered }, lanes)
            }
        };
        access.at = access.at + distance;
        self.load(access, Type { dtype, lanes })
    }

    /// The index below `extent` that is nearest to `position`. It is narrowed only once it is in range.
    fn nearest(&mut self, position: Expr, extent: usize) -> Expr {
        let cast = |x: &Expr, dtype| Expr::apply(Pointwise::Cast(dtype), &[x]);
        let wide = holding(position.ty.dtype, self.body.index_type());
        let last = cast(&self.body.size("last", extent as i64 - 1), wide);
        let positive = Expr::apply(Pointwise::Maximum, &[&cast(&position, wide), &Expr::constant(Scalar::zero(wide))]);
        cast(&Expr::apply(Pointwise::Minimum, &[&positive, &last]), self.body.index_type())
    }

    /// Notes whether the condition of a check holds.
    pub(super) fn require(&mut self, holds: Expr, fault: u32) {
        let flag = *self.flags.entry((fault, holds.ty.lanes)).or_insert_with(|| {
            self.body.outermost_variable("holds", Expr::constant(Scalar::new(true)).splat(holds.ty.lanes))
        });
        self.body.push(Statement::Assign(flag, Expr::apply(Pointwise::And, &[&self.body.read(flag), &holds])));
    }

    /// Lowers the call's status word to each fault that this work-item has met.
    pub(super) fn report_faults(&mut self) {
        let mut status = None;
        for ((fault, _), flag) in std::mem::take(&mut self.flags) {
            let holds = self.across_lanes(Pointwise::And, self.body.read(flag));
            let memory =
                *status.get_or_insert_with(|| self.body.declare("status", DType::U32, Role::Output(Argument::Status)));
            let word = Access { memory, at: self.body.integer(0), pattern: Pattern::Whole };
            self.guarded(Some(Expr::apply(Pointwise::Not, &[&holds])), |writer| {
                writer.body.push(Statement::Atomic(Reducer::Min, word, Expr::constant(Scalar::new(fault))));
            });
        }
    }
}
