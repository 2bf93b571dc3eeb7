//! Computes terms and indices at a point, and reads and writes buffers there.

use super::{
    Writer,
    axes::{Live, Place, Point},
    body::{from_memory, in_memory},
};
use crate::{
    graph::{DType, Pointwise},
    index::{Atom, Axis, AxisSet, Index},
    kernel::{
        Access, Expr, ExprKind, Form, IndexOp, Output, PAGE_BYTES, Pattern, Pick, Role, Statement, TermId, Type, Var,
    },
    schedule::layout::{Side, Walk},
    target::Processor,
};

/// A prefetch's distance is an index, which may have 32 bits.
const FARTHEST_AHEAD: i64 = 1 << 30;

impl Writer<'_> {
    /// Whether a term has been computed for the places that its axes have now.
    pub(super) fn is_computed(&self, id: TermId) -> bool {
        let first = self.nest.terms[id].axes.among(&self.nest.axes).map(|axis| self.bindings[axis.id].clone().next());
        first.collect::<Option<Point>>().is_some_and(|point| self.lookup(id, point).is_some())
    }

    /// A term that has been computed, at a point that binds its axes.
    pub(super) fn value(&self, id: TermId, point: &Point) -> Expr {
        self.lookup(id, self.restricted(point, self.nest.terms[id].axes)).expect("operands are computed first").clone()
    }

    pub(super) fn define(&mut self, id: TermId, point: Point, value: Expr) {
        self.values.last_mut().expect("the kernel's own block stays open").insert((id, point), value);
    }

    /// Computes a term other than a reduction at every point of its axes.
    pub(super) fn compute(&mut self, id: TermId) {
        let term = &self.nest.terms[id];
        if let Form::Steps(steps) = &term.form {
            return self.take_steps(id, steps);
        }
        if !self.tiles.contains_key(&id) && self.load_packs(id) {
            return;
        }
        for point in self.points(term.axes) {
            let value = match &term.form {
                _ if self.tiles.contains_key(&id) => self.read_tile(id, &point),
                Form::Literal(value) => Expr::new(term.dtype, ExprKind::Literal(*value)),
                Form::Argument(argument) => {
                    let number = self.body.declare("number", in_memory(term.dtype), Role::Number(*argument));
                    from_memory(self.body.read(number), term.dtype)
                }
                Form::Position(index) => Expr::apply(Pointwise::Cast(term.dtype), &[&self.index(index, &point, true)]),
                Form::IsZero(index) => {
                    Expr::apply(Pointwise::Eq, &[&self.index(index, &point, true), &self.body.integer(0)])
                }
                Form::Load(buffer, index) => {
                    let (access, lanes) = self.access(self.body.memory(*buffer), index, &point);
                    self.load(access, Type { dtype: term.dtype, lanes })
                }
                Form::Gather(lookup) => self.look_up(lookup, term.dtype, &point),
                &Form::Check([value, holds], fault) => {
                    self.require(self.value(holds, &point), fault);
                    let lanes = self.lanes_among(term.axes).map_or(1, |(_, lanes)| lanes);
                    self.value(value, &point).splat(lanes)
                }
                Form::Apply(op, operands) => {
                    let operands: Vec<_> = operands.iter().map(|&operand| self.value(operand, &point)).collect();
                    Expr::apply(*op, &operands.iter().collect::<Vec<_>>())
                }
                Form::Whereabouts(fold) => self.final_position(*fold, &point),
                &Form::Final(steps, slot) => self
                    .final_state(steps, slot, &point)
                    .splat(self.lanes_among(term.axes).map_or(1, |(_, lanes)| lanes)),
                Form::Fold(_) | Form::Steps(_) => unreachable!("a loop is written as a whole"),
                Form::Carried(..) | Form::Neighbour(..) => unreachable!("the state is in registers or in a tile"),
            };
            let value = self.body.named("v", value);
            self.define(id, point, value);
        }
    }

    /// The lanes of a value, joined pairwise.
    pub(super) fn across_lanes(&mut self, op: Pointwise, mut value: Expr) -> Expr {
        while value.ty.lanes > 1 {
            value = self.body.named("v", Expr::apply(op, &[&value.pick(Pick::Lo), &value.pick(Pick::Hi)]));
        }
        value
    }

    pub(super) fn load(&self, access: Access, ty: Type) -> Expr {
        let stored = Type { dtype: self.body.element_type(access.memory), ..ty };
        from_memory(Expr::new(stored, ExprKind::Load(access)), ty.dtype)
    }

    pub(super) fn store(&mut self, access: Access, value: Expr) {
        let value = Expr::apply(Pointwise::Cast(self.body.element_type(access.memory)), &[&value]);
        self.body.push(Statement::Store(access, value));
    }

    /// The element of an output at a point, and its lanes.
    pub(super) fn output_access(&mut self, output: &Output, point: &Point) -> (Access, usize) {
        self.access(self.body.memory(output.buffer), &output.offset, point)
    }

    /// Stores an element of an output, from one work-item and only if it is inside the array.
    pub(super) fn store_output(&mut self, output: &Output, point: &Point, value: Expr) {
        let (test, (access, lanes)) = (self.stores_here(point), self.output_access(output, point));
        self.guarded(test, |writer| writer.store(access, value.splat(lanes)));
    }

    /// The test that a point is inside its array, and that this is the one work-item to store it.
    pub(super) fn stores_here(&mut self, point: &Point) -> Option<Expr> {
        let scalar_tests = self.places_of(point).filter(|place| !matches!(place.live, Live::Lanes(..)));
        let mut tests: Vec<_> = scalar_tests.filter_map(|place| place.live.test()).collect();
        let (grid, axes) = (self.schedule.grid, self.places_of(point).map(|place| place.axis).collect::<AxisSet>());
        for side in [Side::Across, Side::Down] {
            if !grid.lacks(side) && !self.occupies(axes, side) {
                tests.push(Expr::apply(Pointwise::Eq, &[&self.side(grid, side)[0], &self.body.integer(0)]));
            }
        }
        all(tests)
    }

    fn lookup(&self, id: TermId, point: Point) -> Option<&Expr> {
        let key = (id, point);
        self.values.iter().rev().find_map(|block| block.get(&key))
    }

    /// The elements of `memory` that an index names at a point, and their lanes.
    pub(super) fn access(&mut self, memory: Var, index: &Index, point: &Point) -> (Access, usize) {
        let index = &self.simplified(index);
        let vector = self.places_of(point).find_map(|place| match &place.live {
            Live::Lanes(live, lanes) if index.axes().contains(place.axis) => Some((place.axis, live.clone(), *lanes)),
            _ => None,
        });
        let Some((axis, live, lanes)) = vector else {
            return (Access { memory, at: self.index(index, point, false), pattern: Pattern::Whole }, 1);
        };
        let pattern = match index.stride(axis) {
            Some(1) => Pattern::Run { live, ahead: self.distance_ahead(memory, index) },
            Some(stride) => Pattern::Strided { stride: self.body.stride(stride), live },
            None if index.steps(axis).1 <= 1 => Pattern::Creeping,
            None => Pattern::Scattered,
        };
        (Access { memory, at: self.index(index, point, index.stride(axis).is_none()), pattern }, lanes)
    }

    /// An index for a busy loop. LLVM forgets that a 32-bit sum cannot overflow once it has regrouped its terms, and a CPU
    /// then adds them and widens the sum at every access.
    pub(super) fn address(&self, at: Expr) -> Expr {
        let is_sum = matches!(*at.kind, ExprKind::Index(..));
        if is_sum && self.machine.processor == Processor::Cpu { at.widened() } else { at }
    }

    /// How far from an access lie the elements that are worth fetching early, if any are.
    fn distance_ahead(&mut self, memory: Var, index: &Index) -> Option<Expr> {
        let page = (PAGE_BYTES / self.body.element_type(memory).bytes()) as i64;
        let Some(&axis) = self.nest.axes.iter().find(|&&axis| self.schedule[axis].lookahead > 0) else {
            let repeats = |axis: Axis| self.schedule[axis].walk != Walk::Resident;
            let is_reused = (self.bound() - index.axes()).among(&self.nest.axes).any(repeats);
            let walks_along_memory = self.schedule.stagings.is_empty() && self.nest.overlap.is_none();
            return (walks_along_memory && !is_reused).then(|| self.body.integer(page as usize));
        };
        let stride = index.stride(axis).filter(|&stride| stride != 0)?;
        let points = (self.schedule[axis].lookahead as i64).max(page / stride.abs());
        Some(self.body.size("ahead", stride.saturating_mul(points).clamp(-FARTHEST_AHEAD, FARTHEST_AHEAD)))
    }

    /// An index at a point: in every lane, or in the first.
    pub(super) fn index(&mut self, index: &Index, point: &Point, every_lane: bool) -> Expr {
        let (index, mut sum) = (self.simplified(index), self.body.integer(0));
        for (atom, factor) in index.terms() {
            let term = self.atom(atom, point, every_lane) * self.body.stride(factor.abs());
            sum = if *factor > 0 { sum + term } else { sum - term };
        }
        let constant = self.body.stride(index.constant().abs());
        if index.constant() < 0 { sum - constant } else { sum + constant }
    }

    fn atom(&mut self, atom: &Atom, point: &Point, every_lane: bool) -> Expr {
        let operand = |writer: &mut Self, x: &Index| {
            let value = writer.index(x, point, every_lane);
            writer.body.named("index", value)
        };
        match atom {
            Atom::Axis(axis) => {
                let Place { at, end, live, .. } =
                    self.places_of(point).find(|place| place.axis == *axis).expect("it is bound");
                let (Live::Lanes(_, lanes), true) = (live, every_lane) else { return at.clone() };
                let numbers = Expr::new(Type { dtype: DType::I32, lanes: *lanes }, ExprKind::LaneNumbers);
                (at + Expr::apply(Pointwise::Cast(at.ty.dtype), &[&numbers])).index(IndexOp::Min, end - 1)
            }
            Atom::Div(x, divisor) => operand(self, x) / self.body.divisor(*divisor),
            // An index that wraps at most twice needs no division.
            Atom::Mod(x, divisor) if x.bounds().1 < 3 * divisor => {
                let (wraps, x, divisor) = (x.bounds().1 / divisor, operand(self, x), self.body.divisor(*divisor));
                (0..wraps).fold(x, |x, _| {
                    let x = self.body.named("index", x);
                    let is_below = Expr::apply(Pointwise::Lt, &[&x, &divisor]);
                    Expr::apply(Pointwise::Select, &[&is_below, &x, &(&x - &divisor)])
                })
            }
            Atom::Mod(x, divisor) => operand(self, x) % self.body.divisor(*divisor),
            Atom::Clamp(x, last) => {
                operand(self, x).index(IndexOp::Max, 0).index(IndexOp::Min, self.body.stride(*last))
            }
            Atom::Abs(x) => {
                let x = operand(self, x);
                (self.body.integer(0) - &x).index(IndexOp::Max, x)
            }
        }
    }
}

/// The conjunction of some tests, unless there is none.
pub fn all(tests: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    tests.into_iter().reduce(|a, b| Expr::apply(Pointwise::And, &[&a, &b]))
}
