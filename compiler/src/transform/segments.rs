//! Cuts a loop into loops of loops, so that its gradient keeps few states.
//!
//! A gradient stacks one state for each step of a loop, and takes an inner loop's steps again when it comes back to
//! them. So 10,000 steps, cut into 100 of 100, cost 200 states and one more pass.
//!
//! A loop whose length is not known has no shape to stack into. It becomes three levels of at most 32 steps each, which
//! is 96 states. Past 32,768 steps each innermost step is itself a loop, which starts over for each of its own steps.

use super::function;
use crate::{
    error::Result,
    graph::{
        Axes, Body, Builder, DType, Graph, Id, Loop, LoopOperands, Op, OpenLoop, Pointwise, Range, Reducer, Scalar,
        Steps,
    },
};

/// States of this many bytes in all are simply stacked.
const MAX_STACKED_BYTES: usize = 64 << 20;
/// So are this many states of any size.
const FAN_OUT: usize = 32;
/// How many loops of [`FAN_OUT`] steps stand for one of unknown length.
const LEVELS: u32 = 3;

/// Adds the results of a loop on these operands, computed another way.
type Restructure = fn(&mut Builder, &Loop, &Body, &[Id]) -> Vec<Id>;

/// The same function of the loop's operands, in loops nearer to those that a gradient can stack, unless it is one.
pub fn cut(builder: &Builder, looping: &Loop, body: &Body, operands: &[Id]) -> Result<Option<Graph>> {
    let bytes = operands[..looping.carried].iter().map(|&id| builder.ty(id).bytes()).fold(0, usize::saturating_add);
    let restructure: Restructure = match looping {
        Loop { test: Some(_), .. } => counted_first,
        Loop { len: None, is_short: false, .. } => in_levels,
        &Loop { len: Some(len), counted: false, .. }
            if len > FAN_OUT && len.saturating_mul(bytes) > MAX_STACKED_BYTES =>
        {
            in_square
        }
        _ => return Ok(None),
    };
    let parameters = operands.iter().map(|&id| (builder.ty(id).clone(), builder.site));
    function(parameters, |graph, operands| Ok(restructure(&mut graph.at(builder.site), looping, body, operands)))
        .map(Some)
}

/// The state after `count` steps, of which there are few.
pub fn advanced(b: &mut Builder, body: &Body, state: &[Id], captures: &[Id], count: Id) -> Vec<Id> {
    let open = OpenLoop::new(b, state, &[]);
    let next = b.inline(body, &[open.state(), captures].concat());
    open.close(b, Steps { count: Some(count), is_short: true, ..Steps::default() }, None, &next)
}

/// Runs a loop with a test once to count its steps, and again for that count, with lanes that have stopped held still.
fn counted_first(b: &mut Builder, looping: &Loop, body: &Body, operands: &[Id]) -> Vec<Id> {
    let LoopOperands { state, captures, count, .. } = looping.operands(body, operands);
    let Some(test) = &looping.test else { return Vec::new() };
    let lanes = &test[test.results()[0]].ty.shape;

    let none = b.full(lanes, Scalar::zero(DType::I64));
    let open = OpenLoop::new(b, &[state, &[none]].concat(), &[]);
    let (arguments, so_far) = ([&open.state()[..state.len()], captures].concat(), open.state()[state.len()]);
    let (goes_on, mut next, one) =
        (b.inline(test, &arguments)[0], b.inline(body, &arguments), b.full_like(so_far, 1.0));
    next.push(b.apply(Pointwise::Add, &[so_far, one]));
    let counts = open.close(b, looping.steps(count.copied()), Some(goes_on), &next)[state.len()];
    let most =
        if lanes.is_empty() { counts } else { b.reduce(Reducer::Max, counts, &(0..lanes.len()).collect::<Axes>()) };

    let open = OpenLoop::new(b, state, &[]);
    let arguments = [open.state(), captures].concat();
    let mut next = b.inline(body, &arguments);
    if !lanes.is_empty() {
        let goes_on = b.inline(test, &arguments)[0];
        next = b.select_each(goes_on, &next, open.state());
    }
    open.close(b, Steps { count: Some(most), ..Steps::default() }, None, &next)
}

fn in_levels(b: &mut Builder, looping: &Loop, body: &Body, operands: &[Id]) -> Vec<Id> {
    let LoopOperands { state, captures, .. } = looping.operands(body, operands);
    let count = operands[operands.len() - 1];
    let (capacity, one) = (b.full_like(count, FAN_OUT.pow(LEVELS) as f64), b.full_like(count, 1.0));
    let innermost = [div_ceil(b, count, capacity), one];
    let innermost = b.apply(Pointwise::Maximum, &innermost);
    Levels { body, captures, innermost }.run(b, LEVELS, state, count)
}

struct Levels<'a> {
    body: &'a Body,
    captures: &'a [Id],
    /// How many steps each loop below the last level takes.
    innermost: Id,
}

impl Levels<'_> {
    /// The state after `count` steps, which `levels` can hold.
    fn run(&self, b: &mut Builder, levels: u32, state: &[Id], count: Id) -> Vec<Id> {
        let Some(below) = levels.checked_sub(1) else { return advanced(b, self.body, state, self.captures, count) };
        let factor = b.full_like(count, FAN_OUT.pow(below) as f64);
        let span = b.apply(Pointwise::Mul, &[self.innermost, factor]);
        let (segments, numbers) = (div_ceil(b, count, span), b.add(Op::Iota(FAN_OUT), &[]));

        let open = OpenLoop::new(b, state, &[numbers]);
        let done = b.apply(Pointwise::Mul, &[open.row()[0], span]);
        let left = b.apply(Pointwise::Sub, &[count, done]);
        let own = b.apply(Pointwise::Minimum, &[left, span]);
        let next = self.run(b, below, open.state(), own);
        open.close(b, Steps { count: Some(segments), ..Steps::exactly(FAN_OUT) }, None, &next)
    }
}

fn div_ceil(b: &mut Builder, count: Id, divisor: Id) -> Id {
    let one = b.full_like(count, 1.0);
    let slack = b.apply(Pointwise::Sub, &[divisor, one]);
    let padded = b.apply(Pointwise::Add, &[count, slack]);
    b.apply(Pointwise::Div, &[padded, divisor])
}

/// About `√len` loops of as many steps, and one for the rest.
fn in_square(b: &mut Builder, looping: &Loop, body: &Body, operands: &[Id]) -> Vec<Id> {
    let LoopOperands { state, rows, captures, .. } = looping.operands(body, operands);
    let len = looping.len.unwrap_or(0);
    let (inner, outer) = (len.isqrt(), len / len.isqrt());
    let steps = |len| Steps { len: Some(len), ..looping.steps(None) };
    let plain = |b: &mut Builder, state: &[Id], rows: &[Id], len| {
        let open = OpenLoop::new(b, state, rows);
        let results = b.inline(body, &[open.state(), open.row(), captures].concat());
        open.close(b, steps(len), None, &results)
    };
    let square = |b: &mut Builder, state: &[Id]| {
        let blocks: Vec<Id> = rows.iter().map(|&array| rows_of(b, array, 0, &[outer, inner])).collect();
        let open = OpenLoop::new(b, state, &blocks);
        let results = plain(b, open.state(), open.row(), inner);
        let mut outputs = open.close(b, steps(outer), None, &results);
        for stack in &mut outputs[state.len()..] {
            *stack = b.reshape(*stack, &[&[outer * inner], &b.ty(*stack).shape[2..]].concat());
        }
        outputs
    };
    let rest = |b: &mut Builder, state: &[Id]| {
        let last: Vec<Id> = rows.iter().map(|&array| rows_of(b, array, outer * inner, &[len % inner])).collect();
        plain(b, state, &last, len % inner)
    };

    let [first_rows, last_rows] = if looping.reversed {
        let last_rows = rest(b, state);
        [square(b, &last_rows[..state.len()]), last_rows]
    } else {
        let first_rows = square(b, state);
        let last_rows = rest(b, &first_rows[..state.len()]);
        [first_rows, last_rows]
    };
    let mut outputs = (if looping.reversed { &first_rows } else { &last_rows })[..state.len()].to_vec();
    let stacks = first_rows.iter().zip(&last_rows).skip(state.len());
    outputs.extend(stacks.map(|(&first, &last)| b.add(Op::Concatenate(0), &[first, last])));
    outputs
}

/// Rows of `array` from `start` on, arranged along axes with these extents.
fn rows_of(b: &mut Builder, array: Id, start: usize, extents: &[usize]) -> Id {
    let shape = b.ty(array).shape.clone();
    let rows = b.slice_axis(array, 0, Range::new(start, extents.iter().product()));
    b.reshape(rows, &[extents, &shape[1..]].concat())
}

#[cfg(test)]
mod tests {
    use ndarray::ArrayD;

    use super::*;
    use crate::{
        graph::{ArrayType, HostArray, Region, RegionKind, Site},
        interpret::interpret,
        transform::transpose::reverse,
    };

    fn unchanged(b: &mut Builder, looping: &Loop, body: &Body, operands: &[Id]) -> Vec<Id> {
        b.region(RegionKind::Loop(looping.clone()), body, operands)
    }

    /// The function that `build` makes of one `f64`.
    fn of_one(build: impl FnOnce(&mut Builder, Id) -> Vec<Id>) -> Graph {
        let x = (ArrayType::new(DType::F64, &[]), Site::caller());
        function([x], |graph, x| Ok(build(&mut graph.at(Site::caller()), x[0]))).unwrap().pruned()
    }

    fn at(x: f64, f: &Graph) -> Vec<ArrayD<f64>> {
        interpret(f, &[HostArray::from(Scalar::new(x))]).unwrap().iter().map(|y| y.get().clone()).collect()
    }

    /// The results of the loop that `build` makes, once restructured.
    fn restructured(restructure: Restructure, build: impl FnOnce(&mut Builder, Id) -> Vec<Id>) -> Vec<ArrayD<f64>> {
        let f = of_one(|b, x| {
            let output = build(b, x)[0];
            let token = b.graph[b.graph[output].operands[0]].clone();
            let Op::Region(Region { kind: RegionKind::Loop(looping), body }) = token.op else { unreachable!() };
            restructure(b, &looping, &body, &token.operands)
        });
        at(0.5, &f)
    }

    #[test]
    fn a_square_of_loops_visits_the_same_rows_in_the_same_order() {
        for (len, reversed) in [(36, false), (41, false), (41, true)] {
            let fold = |b: &mut Builder, x| {
                let rows = b.positions(&[len], 0, DType::F64);
                let open = OpenLoop::new(b, &[x], &[rows]);
                let (state, row) = (open.state()[0], open.row()[0]);
                let next = b.apply(Pointwise::Sub, &[row, state]);
                open.close(b, Steps { reversed, ..Steps::exactly(len) }, None, &[next, state])
            };
            assert_eq!(restructured(in_square, fold), restructured(unchanged, fold), "{len} {reversed}");
        }
    }

    #[test]
    fn levels_take_every_step_even_of_more_than_they_hold() {
        for count in [-1_i64, 0, 33, 32_771] {
            let add_ones = |b: &mut Builder, x| {
                let (count, open) = (b.full(&[], Scalar::new(count)), OpenLoop::new(b, &[x], &[]));
                let terms = [open.state()[0], b.full_like(x, 1.0)];
                let next = b.apply(Pointwise::Add, &terms);
                open.close(b, Steps { count: Some(count), ..Steps::default() }, None, &[next])
            };
            assert_eq!(restructured(in_levels, add_ones)[0].sum(), 0.5 + count.max(0) as f64);
        }
    }

    #[test]
    fn the_gradient_of_a_short_loop_finds_each_state_again() {
        let square = Body::new(of_one(|b, x| vec![b.apply(Pointwise::Mul, &[x, x])]), 1);
        let eighth_power = of_one(|b, x| {
            let count = b.full(&[], Scalar::new(3_i64));
            advanced(b, &square, &[x], &[], count)
        });
        let gradient = of_one(|b, x| {
            let one = b.full_like(x, 1.0);
            reverse(b, &Body::new(eighth_power, 1), &[x], &[one]).unwrap()
        });
        assert_eq!(at(2.0, &gradient)[0].sum(), 8.0 * 128.0);
    }
}
