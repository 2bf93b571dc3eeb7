//! Loops of steps, with their state in registers.
//!
//! A work-item that holds one lane of a loop with a test leaves when that says so. One that holds several freezes those
//! that have stopped, and every few steps looks whether all have.

use rustc_hash::FxHashMap;

use super::{
    Writer,
    axes::{Point, Window, letter},
    passes::{Action, Sink},
};
use crate::{
    graph::{DType, Pointwise, Scalar},
    index::AxisSet,
    kernel::{Arithmetic, Expr, IndexOp, Output, Role, Statement, Steps, TermId, Var},
};

/// How many steps are taken between two looks at all the lanes: a power of two.
const STEPS_PER_LOOK: i64 = 4;

/// For each slot of a loop, its register at each point of its lanes.
pub type Registers = Vec<Vec<(Point, Var)>>;

impl<'a> Writer<'a> {
    /// Runs a loop at every point of its lanes that is bound here.
    pub(super) fn take_steps(&mut self, id: TermId, steps: &'a Steps) {
        let mut registers = Registers::new();
        for (&carried, &start) in steps.carried().iter().zip(steps.starts()) {
            let axes = self.nest.terms[carried].axes - steps.time;
            let lanes = self.lanes_among(axes).map_or(1, |(_, lanes)| lanes);
            let points = self.points(axes);
            let register = |point: Point| {
                let value = self.value(start, &point).splat(lanes);
                (point, self.body.variable("state", value))
            };
            registers.push(points.into_iter().map(register).collect());
        }
        let holds_lanes = |test: &TermId| {
            let axes = self.nest.terms[*test].axes - steps.time;
            self.lanes_among(axes).is_some() || self.points(axes).len() > 1
        };
        let taken = steps.test().filter(holds_lanes).map(|_| self.body.variable("taken", Expr::integer(DType::I32, 0)));

        let count = self.count_steps(steps);
        self.each_step(steps, count.clone(), |writer, _| writer.take_step(steps, &registers, taken));
        if let Some(count) = count.filter(|_| steps.has_count && self.stacks(steps).next().is_some()) {
            self.clear_rows(steps, count);
        }
        self.registers.insert(id, registers);
        // Nothing reads the loop itself, but it must be known to have run.
        for point in self.points(self.nest.terms[id].axes) {
            self.define(id, point, Expr::constant(Scalar::new(true)));
        }
    }

    /// What a slot of a loop that has run ended with.
    pub(super) fn final_state(&self, steps: TermId, slot: usize, point: &Point) -> Expr {
        let is_here = |(own, _): &&(Point, Var)| own.iter().all(|place| point.contains(place));
        self.body.read(self.registers[&steps][slot].iter().find(is_here).expect("a slot has no other lanes").1)
    }

    /// The most steps of a loop whose operands are computed, if they have a limit. Beside a length, it is an index.
    pub(super) fn count_steps(&mut self, steps: &Steps) -> Option<Expr> {
        let len = steps.is_limited.then(|| self.window(steps.time).end);
        // A count has no lanes, but it may depend on the steps of a loop around this one.
        let count = steps.count().map(|count| self.value(count, &self.points(self.nest.terms[count].axes)[0]));
        let (Some(len), Some(count)) = (&len, &count) else { return len.or(count) };
        let count =
            count.clone().index(IndexOp::Max, 0).index(IndexOp::Min, Expr::apply(Pointwise::Cast(DType::I64), &[len]));
        Some(self.body.named("steps", Expr::apply(Pointwise::Cast(len.ty.dtype), &[&count])))
    }

    /// Writes the loop of so many steps, or of steps without end. `inside` is given how many came before.
    pub(super) fn each_step(&mut self, steps: &Steps, count: Option<Expr>, inside: impl FnOnce(&mut Self, Expr)) {
        let counter = count.as_ref().map(|count| self.body.declare(&letter(steps.time), count.ty, Role::Value));
        let before = counter.map_or(self.body.integer(0), |counter| self.body.read(counter));
        self.body.open_block();
        self.values.push(FxHashMap::default());
        let row = match &count {
            Some(count) if steps.is_reversed => self.body.named("row", count - 1 - &before),
            _ => before.clone(),
        };
        self.bind(steps.time, row.clone(), row + 1);
        inside(self, before);
        self.bindings[steps.time.id] = 0..0;
        self.values.pop();
        let (body, unroll) = (self.body.close_block(), self.schedule[steps.time].unroll);
        self.body.push(match counter.zip(count) {
            Some((counter, end)) => {
                let [start, step] = [0, 1].map(|number| Expr::integer(end.ty.dtype, number));
                Statement::For { counter, start, end, step, unroll, body }
            }
            None => Statement::Forever(body),
        });
    }

    /// Takes one step. `taken` counts them, if the work-item holds several lanes that stop apart.
    fn take_step(&mut self, steps: &Steps, registers: &Registers, taken: Option<Var>) {
        let nest = self.nest;
        for (&carried, registers) in steps.carried().iter().zip(registers) {
            for (point, &(_, register)) in self.points(nest.terms[carried].axes).into_iter().zip(registers) {
                // A copy, since another slot may take this value after the register has changed.
                let copy = self.body.variable("v", self.body.read(register));
                self.define(carried, point, self.body.read(copy));
            }
        }
        let mut tests = Vec::new();
        if let Some(test) = steps.test() {
            self.run(vec![Sink::new(Action::Evaluate, &[test], &[])]);
            tests = self.points(nest.terms[test].axes).iter().map(|point| self.value(test, point)).collect();
        }
        if taken.is_none() {
            self.leave_unless_any(&tests);
        }

        let store = |(position, output): (usize, &Output)| {
            Sink::new(Action::Store(position), &[output.value], &[&nest.parallel[..], &output.inner].concat())
        };
        self.run(self.stacks(steps).map(store).chain([Sink::new(Action::Evaluate, steps.next(), &[])]).collect());
        for ((&carried, &next), registers) in steps.carried().iter().zip(steps.next()).zip(registers) {
            for (point, &(_, register)) in self.points(nest.terms[carried].axes).iter().zip(registers) {
                let (old, new) = (self.value(carried, point), self.value(next, point));
                let value = match steps.test().filter(|_| taken.is_some()) {
                    Some(test) => Expr::apply(Pointwise::Select, &[&self.value(test, point), &new, &old]),
                    None => new.splat(old.ty.lanes),
                };
                self.body.push(Statement::Assign(register, value));
            }
        }
        if let Some(taken) = taken {
            let since_look = self.body.read(taken);
            self.body.push(Statement::Assign(taken, (&since_look + 1).index(IndexOp::And, STEPS_PER_LOOK - 1)));
            let is_due = Expr::apply(Pointwise::Eq, &[&since_look, &Expr::integer(DType::I32, 0)]);
            self.guarded(Some(is_due), |writer| writer.leave_unless_any(&tests));
        }
    }

    /// Ends the loop if it has tests, and no lane of any is true.
    fn leave_unless_any(&mut self, tests: &[Expr]) {
        if let Some(any) = tests.iter().cloned().reduce(|a, b| self.body.apply(Pointwise::Or, &[&a, &b])) {
            self.body.push(Statement::If(any.is_all_false(), vec![Statement::Break]));
        }
    }

    /// The outputs that each step of a loop writes a row of, with their positions.
    fn stacks(&self, steps: &Steps) -> impl Iterator<Item = (usize, &'a Output)> + use<'a> {
        let time = steps.time;
        self.nest.outputs.iter().enumerate().filter(move |(_, output)| output.inner.contains(&time))
    }

    /// Writes zeros in the rows that no step reached.
    fn clear_rows(&mut self, steps: &Steps, start: Expr) {
        let rest = Window { start, ..self.window(steps.time) };
        self.walk(steps.time, &rest, |writer| {
            for (_, output) in writer.stacks(steps) {
                let zero = Expr::constant(Scalar::zero(writer.nest.terms[output.value].dtype));
                for point in writer.points(AxisSet::of(&writer.nest.parallel) | AxisSet::of(&output.inner)) {
                    writer.store_output(output, &point, zero.clone());
                }
            }
        });
    }
}
