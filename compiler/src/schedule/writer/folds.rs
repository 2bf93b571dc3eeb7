//! Reductions: their running state, and joining it across copies, lanes and work-items.
//!
//! A long sum of floats runs in short blocks, whose results are added with Kahan's compensation. So its error does not
//! grow with its length, and its inner loop is still one addition.

use std::collections::BTreeMap;

use super::{
    Writer,
    axes::{Point, Window},
    body::in_memory,
    passes::{Action, Sink},
    values::all,
};
use crate::{
    graph::{DType, Pointwise, Reducer, Scalar},
    index::{Axis, AxisSet},
    kernel::{
        Access, Arithmetic, Expr, ExprKind, Form, Output, Pattern, Pick, Reduction, Role, State, Statement, TermId,
        Type, Var, absorb, initial_state, merge,
    },
    schedule::layout::{Side, Walk},
};

/// The most additions that one register takes before it is flushed.
const BLOCK: usize = 64;
/// How many sums of floats share one round of barriers.
const SCRATCH_SLOTS: usize = 4;

/// The registers of one reduction.
pub struct Accumulator {
    /// For each point of its own axes, one register for each copy of the axis that has lanes.
    registers: BTreeMap<Point, Vec<Register>>,
    /// How many steps of a loop make a block, if it is summed in blocks.
    block_steps: Option<usize>,
    /// The position that it ended with at each point.
    positions: BTreeMap<Point, Expr>,
}

#[derive(Clone)]
struct Register {
    state: State<Var>,
    /// The sum of the finished blocks, and what rounding has left out of it.
    total: Option<[Var; 2]>,
}

/// A reduction at one point of its own axes, on its way to its result.
struct Ending {
    fold: TermId,
    point: Point,
    state: State<Expr>,
}

impl<'a> Writer<'a> {
    fn reduction(&self, fold: TermId) -> &'a Reduction {
        match &self.nest.terms[fold].form {
            Form::Fold(reduction) => reduction,
            _ => unreachable!("only a reduction accumulates"),
        }
    }

    pub(super) fn open_accumulator(&mut self, fold: TermId) {
        let (term, reduction) = (&self.nest.terms[fold], self.reduction(fold));
        let (reduced, looped) = (AxisSet::of(&reduction.axes), self.looped_axes(reduction));
        assert!((looped & self.bound()).is_empty(), "bug in arraze: a reduction is inside a loop over its own axis");
        let lanes = self.lanes_among(term.axes | reduced).map_or(1, |(_, lanes)| lanes);
        let copies = self.lanes_among(reduced).map_or(1, |(axis, _)| self.schedule[axis].copies);
        let block_steps = self.block_steps(fold, copies);

        let mut registers = BTreeMap::new();
        for point in self.points(term.axes) {
            let mut start = |stem, value: Scalar| self.body.variable(stem, Expr::constant(value).splat(lanes));
            let register = |_| Register {
                state: initial_state(reduction.reducer, term.dtype)
                    .into_iter()
                    .map(|value| start("acc", value))
                    .collect(),
                total: block_steps.map(|_| ["total", "lost"].map(|stem| start(stem, Scalar::zero(term.dtype)))),
            };
            registers.insert(point, (0..copies).map(register).collect());
        }
        self.accumulators.insert(fold, Accumulator { registers, block_steps, positions: BTreeMap::new() });
    }

    fn looped_axes(&self, reduction: &Reduction) -> AxisSet {
        reduction.axes.iter().copied().filter(|&axis| self.schedule[axis].walk != Walk::Resident).collect()
    }

    fn block_steps(&self, fold: TermId, registers: usize) -> Option<usize> {
        let reduction = self.reduction(fold);
        let is_sum = matches!(reduction.reducer, Reducer::Sum | Reducer::SumOfProducts);
        let steps: usize =
            reduction.axes.iter().map(|&axis| self.nest.span_of(axis).div_ceil(self.schedule[axis].step())).product();
        let per_step = reduction.axes.iter().map(|&axis| self.schedule[axis].copies).product::<usize>() / registers;
        // A tiled product has no registers to spare, and is cut into parts when it is long.
        let is_tiled = !self.schedule.stagings.is_empty();
        // The parts of a plain sum are blocked at any length, so that all lengths share their text.
        let is_plain_part = self.nest.crossing_axis().is_none()
            && self.nest.split.is_some_and(|split| reduction.axes.contains(&split.axis));
        let is_long = is_plain_part || steps > 1 && steps * per_step > BLOCK;
        (is_sum && self.nest.terms[fold].dtype.is_float() && !is_tiled && is_long).then_some((BLOCK / per_step).max(2))
    }

    /// The sums among these sinks that run in blocks along an axis, and the steps of a block for each.
    pub(super) fn blocked_sums(&self, sinks: &[Sink], axis: Axis) -> Vec<(TermId, usize)> {
        let blocked = |sink: &Sink| match sink.action {
            Action::Accumulate(fold) if sink.loops.contains(&axis) => {
                Some((fold, self.accumulators[&fold].block_steps?))
            }
            _ => None,
        };
        sinks.iter().filter_map(blocked).collect()
    }

    /// Adds the elements of this step to a reduction.
    pub(super) fn accumulate(&mut self, fold: TermId) {
        let (own, reduction) = (self.nest.terms[fold].axes, self.reduction(fold));
        let reduced = AxisSet::of(&reduction.axes);
        let lane_axis = self.lanes_among(reduced).map(|(axis, _)| axis);
        for point in self.points(own | reduced) {
            let copy = self.places_of(&point).find(|place| Some(place.axis) == lane_axis).map_or(0, |place| place.copy);
            let register = self.accumulators[&fold].registers[&self.restricted(&point, own)][copy].state.clone();
            let state: State<_> = register.iter().map(|&var| self.body.read(var)).collect();
            let next = self.absorbed(reduction, &state, &point);
            register.into_iter().zip(next).for_each(|(var, value)| self.body.assign(var, value));
        }
    }

    /// A state after the element at a point, unless that is past the end of a reduced axis.
    fn absorbed(&mut self, reduction: &Reduction, state: &[Expr], point: &Point) -> State<Expr> {
        let Reduction { reducer, axes, operands } = reduction;
        let element: State<_> = operands.iter().map(|&operand| self.value(operand, point)).collect();
        let is_counted =
            |position: TermId| axes.len() == 1 && matches!(self.nest.terms[position].form, Form::Position(_));
        let may_go_back = reducer.gives_position() && !is_counted(operands[1]);
        let next = if may_go_back { merge } else { absorb }(&mut self.body, *reducer, state, &element);
        // Points past the end repeat the last one, which changes no extreme.
        let repeats_matter = matches!(reducer, Reducer::Sum | Reducer::SumOfProducts | Reducer::Product);
        let places = self.places_of(point).filter(|place| repeats_matter && axes.contains(&place.axis));
        let Some(live) = all(places.filter_map(|place| place.live.test())) else { return next };
        next.iter().zip(state).map(|(new, old)| self.body.apply(Pointwise::Select, &[&live, new, old])).collect()
    }

    /// Moves a block's sum into the total.
    pub(super) fn flush(&mut self, fold: TermId) {
        use Pointwise::{Add, Eq, Select, Sub};
        let zero = Expr::constant(Scalar::zero(self.nest.terms[fold].dtype));
        for Register { state, total } in
            self.accumulators[&fold].registers.values().flatten().cloned().collect::<Vec<_>>()
        {
            let [total, lost] = total.expect("only blocked sums are flushed");
            let [block, before, owed] = [state[0], total, lost].map(|var| self.body.read(var));
            let addend = self.body.apply(Add, &[&block, &owed]);
            let after = self.body.apply(Add, &[&before, &addend]);
            let left_out = self.body.apply(Sub, &[&addend, &Expr::apply(Sub, &[&after, &before])]);
            // Compensation would turn an infinite total into NaN.
            let is_finite = Expr::apply(Eq, &[&Expr::apply(Sub, &[&after, &after]), &zero]);
            self.body.push(Statement::Assign(lost, Expr::apply(Select, &[&is_finite, &left_out, &zero])));
            self.body.push(Statement::Assign(total, after));
            self.body.push(Statement::Assign(state[0], zero.clone().splat(block.ty.lanes)));
        }
    }

    /// Joins the registers of these reductions, and defines their terms.
    pub(super) fn close_accumulators(&mut self, folds: &[TermId]) {
        let mut endings = Vec::new();
        for &fold in folds {
            for (point, registers) in self.accumulators[&fold].registers.clone() {
                endings.push(Ending { fold, point, state: self.join_registers(fold, &registers) });
            }
        }
        for side in [Side::Across, Side::Down] {
            let is_spread = |ending: &&mut Ending| self.occupies(AxisSet::of(&self.reduction(ending.fold).axes), side);
            let mut spread: Vec<_> = endings.iter_mut().filter(is_spread).collect();
            let is_one_float = |ending: &Ending| ending.state.len() == 1 && ending.state[0].ty.dtype.is_float();
            for alike in spread.chunk_by_mut(|a, b| is_one_float(a) && is_one_float(b)) {
                alike.chunks_mut(SCRATCH_SLOTS).for_each(|batch| self.join_work_items(batch, side));
            }
        }
        for Ending { fold, point, state } in endings {
            let positions = &mut self.accumulators.get_mut(&fold).expect("it was opened").positions;
            positions.extend(state.get(1).map(|position| (point.clone(), position.clone())));
            self.define(fold, point, state[0].clone());
        }
    }

    /// The position that a closed reduction ended with.
    pub(super) fn final_position(&self, fold: TermId, point: &Point) -> Expr {
        self.accumulators[&fold].positions[point].clone()
    }

    /// Joins a work-item's registers, and then their lanes if those are along a reduced axis, pairwise.
    fn join_registers(&mut self, fold: TermId, registers: &[Register]) -> State<Expr> {
        let reduction = self.reduction(fold);
        let read = |Register { state, total }: &Register| match total {
            Some([total, _]) => State::from_iter([self.body.read(*total)]),
            None => state.iter().map(|&var| self.body.read(var)).collect(),
        };
        let mut states: Vec<_> = registers.iter().map(read).collect();
        while states.len() > 1 {
            let join = |pair: &[State<Expr>]| match pair {
                [a, b] => merge(&mut self.body, reduction.reducer, a, b),
                _ => pair[0].clone(),
            };
            states = states.chunks(2).map(join).collect();
        }
        let mut state = states.swap_remove(0);
        while state[0].ty.lanes > 1 && self.lanes_among(AxisSet::of(&reduction.axes)).is_some() {
            let [low, high] =
                [Pick::Lo, Pick::Hi].map(|half| state.iter().map(|part| part.pick(half)).collect::<State<_>>());
            state = merge(&mut self.body, reduction.reducer, &low, &high);
        }
        state
    }

    /// Joins states along a side of the group, through local memory. Every work-item gets the results.
    ///
    /// The square root of them each join as many states, and then every one joins theirs.
    fn join_work_items(&mut self, batch: &mut [&mut Ending], side: Side) {
        let grid = self.schedule.grid;
        let [position, count] = self.side(grid, side);
        let apart = if side == Side::Across { self.body.integer(1) } else { self.side(grid, Side::Across)[1].clone() };
        let own = Expr::new(self.body.index_type(), ExprKind::LocalId);
        let mut slots = 0..;
        let arrays: Vec<State<Var>> = (batch.iter())
            .map(|ending| {
                ending.state.iter().zip(&mut slots).map(|(part, slot)| self.scratch(part.ty.dtype, slot)).collect()
            })
            .collect();
        let load = |writer: &mut Self, ending: &Ending, arrays: &State<Var>, at: &Expr| -> State<Expr> {
            let load = |(part, &memory): (&Expr, &Var)| {
                let value = writer.load(Access { memory, at: at.clone(), pattern: Pattern::Whole }, part.ty);
                writer.body.named("v", value)
            };
            ending.state.iter().zip(arrays).map(load).collect()
        };
        let store = |writer: &mut Self, state: &State<Expr>, arrays: &State<Var>| {
            for (part, &memory) in state.iter().zip(arrays) {
                writer.store(Access { memory, at: own.clone(), pattern: Pattern::Whole }, part.clone());
            }
        };

        let running: Vec<State<Var>> = (batch.iter())
            .map(|ending| ending.state.iter().map(|part| self.body.variable("joined", part.clone())).collect())
            .collect();
        let read = |writer: &Self, state: &State<Var>| state.iter().map(|&var| writer.body.read(var)).collect();
        let assign = |writer: &mut Self, state: &State<Var>, values: State<Expr>| {
            state.iter().zip(values).for_each(|(&var, value)| writer.body.push(Statement::Assign(var, value)));
        };
        let members = || batch.iter().zip(&arrays).zip(&running);
        let publish =
            |writer: &mut Self| members().for_each(|((_, to), state)| store(writer, &read(writer, state), to));
        // Joins the states of the work-items that are `step`, twice that, and so on short of `end` away from `base`.
        let gather = |writer: &mut Self, base: &Expr, step: &Expr, end: &Expr, origin: &Expr| {
            let (counts, unroll) =
                (Window { start: origin + step, end: origin + end }, if grid.is_fixed { 16 } else { 4 });
            writer.repeat("distance", &counts, step.clone(), unroll, |writer, count| {
                let distance = count - origin;
                for ((ending, arrays), state) in members() {
                    let (near, far) = (read(writer, state), load(writer, ending, arrays, &(base + &distance * &apart)));
                    let reducer = writer.reduction(ending.fold).reducer;
                    let joined = merge(&mut writer.body, reducer, &near, &far);
                    assign(writer, state, joined);
                }
            });
        };

        let (zero, one, bits) = (self.body.integer(0), self.body.integer(1), self.side_bits(side));
        let (joiners, first) = (self.body.named("joiners", &one << (bits >> 1)), &own - &position * &apart);
        publish(self);
        self.body.push(Statement::Barrier);
        self.guarded(Some(Expr::apply(Pointwise::Lt, &[&position, &joiners])), |writer| {
            gather(writer, &own, &joiners, &count, &zero);
            publish(writer);
        });
        self.body.push(Statement::Barrier);
        for ((ending, arrays), state) in members() {
            let firsts = load(self, ending, arrays, &first);
            assign(self, state, firsts);
        }
        // PoCL 7 adds barriers to a loop that all work-items count alike, and each such loop doubles the time of a build.
        gather(self, &first, &one, &joiners, if grid.is_fixed { &zero } else { &own });
        self.body.push(Statement::Barrier);
        batch.iter_mut().zip(&running).for_each(|(ending, state)| ending.state = read(self, state));
    }

    /// The base-2 logarithm of a side of the group.
    fn side_bits(&mut self, side: Side) -> Expr {
        let across = self.row_bits(self.schedule.grid);
        if side == Side::Across { across } else { self.body.integer(self.schedule.grid.size.ilog2() as usize) - across }
    }

    fn scratch(&mut self, dtype: DType, slot: usize) -> Var {
        let (dtype, len) = (in_memory(dtype), self.schedule.grid.size);
        *self.scratch.entry((dtype, slot)).or_insert_with(|| self.body.declare("scratch", dtype, Role::Local(len)))
    }

    /// Writes the initial state of a reduction that accumulates in its outputs.
    pub(super) fn reset(&mut self, outputs: &[Output], loops: AxisSet) {
        let fold = outputs[0].value;
        let initial = initial_state(self.reduction(fold).reducer, self.nest.terms[fold].dtype);
        for point in self.points(loops) {
            outputs
                .iter()
                .zip(&initial)
                .for_each(|(output, &value)| self.store_output(output, &point, Expr::constant(value)));
        }
    }

    /// Adds the elements of this step to a reduction that accumulates in its outputs.
    pub(super) fn accumulate_in_memory(&mut self, outputs: &[Output], loops: AxisSet) {
        let (reduction, points) = (self.reduction(outputs[0].value), self.points(loops));
        let own = loops - AxisSet::of(&reduction.axes);
        for point in self.points(own) {
            let load = |output: &Output| {
                let (access, lanes) = self.output_access(output, &point);
                let value = self.load(access, Type { dtype: self.nest.terms[output.value].dtype, lanes });
                self.body.named("acc", value)
            };
            let mut state: State<_> = outputs.iter().map(load).collect();
            for element in points.iter().filter(|element| point.iter().all(|place| element.contains(place))) {
                state = self.absorbed(reduction, &state, element);
            }
            outputs.iter().zip(state).for_each(|(output, value)| self.store_output(output, &point, value));
        }
    }
}
