//! Loops and branches around random closures. Their plain spelling is unrolled, and selects.

use arraze::prelude::*;
use arraze_compiler::graph::DType;

use super::{Family, pointwise::combine};
use crate::random::{
    array::{Untyped, either, pack, unpack},
    generator::{Generator, MAX_RANK, Rules, Value},
    program::Block,
};

/// The most steps of a loop that is unrolled with a `select` after each.
const MAX_MASKED_STEPS: i32 = 3;

pub fn dtypes(values: &[Value]) -> Vec<DType> {
    values.iter().map(|x| x.dtype).collect()
}

/// Half of all bodies keep to what a kernel can run in registers or on tiles.
fn body_rules(g: &mut Generator) -> Rules {
    let mut rules = g.rules.clone();
    if g.one_in(2) {
        rules.families = vec![Family::Pointwise, g.choose(&[Family::Shifts, Family::Shifts, Family::Control])];
    }
    rules
}

/// `x`, and perhaps a value of its shape and a scalar.
fn state_from(g: &mut Generator, x: Value) -> Vec<Value> {
    let (dtype, other) = (g.dtype(), g.dtype());
    let scalar = g.one_in(4).then(|| g.like(dtype, &[]));
    let twin = g.one_in(2).then(|| {
        let dtype = if g.one_in(3) { other } else { x.dtype };
        g.like(dtype, x.shape())
    });
    scalar.into_iter().chain(twin).chain([x]).collect()
}

/// For each of `targets` a value of its type and shape. The last is made from `latest`.
fn successors(g: &mut Generator, targets: &[Value], latest: Value) -> Vec<Value> {
    let successor = |(number, &target): (usize, &Value)| {
        let source = if number + 1 == targets.len() { latest } else { g.existing(|_| true).unwrap() };
        let update = g.conform(source, target.dtype, target.shape());
        if update.shape() == target.shape() && g.one_in(2) { update } else { combine(g, target, update) }
    };
    targets.iter().enumerate().map(successor).collect()
}

fn body(g: &mut Generator, state: &[Value]) -> Block {
    let rules = body_rules(g);
    g.closure(rules, state, successors).0
}

/// A count of at most [`MAX_MASKED_STEPS`] that depends on the data, and so may differ between the rows of a map.
fn computed_count(g: &mut Generator) -> Value {
    let source = g.existing(|x| x.rank() == 0 && x.dtype != DType::Bool).unwrap_or_else(|| g.input(DType::I32, &[]));
    step!(g, Number [source] () => (source * 7 as T).cast::<i32>().rem_euclid(MAX_MASKED_STEPS + 1))
}

pub fn repeat(g: &mut Generator, x: Value) -> Option<Value> {
    let state = state_from(g, x);
    let (body, types) = (body(g, &state), dtypes(&state));
    // Long loops take several launches, and their gradients have checkpoints.
    let is_simple = body.results.iter().all(|&result| result < body.arguments[0] + 12) && g.is_outermost();
    let steps = if is_simple && g.one_in(4) { g.choose(&[9, 35]) } else { g.random.usize(..4) };
    let count = g.one_in(3).then(|| computed_count(g));
    let text = if count.is_some() { "iterate(count)".into() } else { format!("iterate({steps})") };
    let operands: Vec<_> = state.iter().copied().chain(count).collect();
    g.apply_many(text, &operands, &[&body.clone()], move |frame, operands| {
        let (state, count) =
            (operands[..types.len()].to_vec(), operands.get(types.len()).map(|x| x.to_scalar::<i32>()));
        let step = |state| pack(&frame.run(&body, &unpack(state, &types)));
        match (frame.is_plain(), count) {
            (true, None) => (0..steps).fold(state, |state, _| frame.run(&body, &state)),
            (true, Some(count)) => (0..MAX_MASKED_STEPS)
                .fold(state, |state, done| either(count.gt(done), &frame.run(&body, &state), &state)),
            (false, None) => unpack(iterate(steps, pack(&state), step), &types),
            (false, Some(count)) => unpack(iterate(count, pack(&state), step), &types),
        }
    })
    .pop()
}

pub fn repeat_while(g: &mut Generator, x: Value) -> Option<Value> {
    let (state, limit) = (state_from(g, x), computed_count(g));
    let (body, types, rules) = (body(g, &state), dtypes(&state), body_rules(g));
    let (test, _) = g.closure(rules, &state, |g, _, latest| vec![g.conform(latest, DType::Bool, &[])]);
    let operands = [&state[..], &[limit]].concat();
    g.apply_many("while_loop".into(), &operands, &[&body.clone(), &test.clone()], move |frame, operands| {
        let (state, limit) = (operands[..types.len()].to_vec(), operands[types.len()].to_scalar::<i32>());
        let goes_on = |state: &[Untyped], done: Expr0<i32>| {
            done.lt(limit) & (frame.run(&test, state)[0].to_scalar() | done.eq(0))
        };
        if frame.is_plain() {
            let step = |(state, is_running): (Vec<Untyped>, Expr0<bool>), done| {
                let is_running = is_running & goes_on(&state, scalar(done));
                (either(is_running, &frame.run(&body, &state), &state), is_running)
            };
            return (0..MAX_MASKED_STEPS).fold((state, scalar(true)), step).0;
        }
        let (last, _) = while_loop(
            (pack(&state), scalar(0)),
            |(state, done)| goes_on(&unpack(state, &types), done),
            |(state, done)| {
                let done = check(done, done.lt(limit), "a loop that has ended took a step");
                (pack(&frame.run(&body, &unpack(state, &types))), done + 1)
            },
        );
        unpack(last, &types)
    })
    .pop()
}

pub fn fold_rows(g: &mut Generator, x: Value) -> Option<Value> {
    let longest = if g.is_outermost() { 35 } else { 4 };
    // The value is either the rows, or the state beside a vector of them.
    let (rows, start) = match x.shape().first() {
        Some(&len) if len <= longest && g.one_in(2) => (x, g.like(x.dtype, &x.shape()[1..])),
        _ => {
            let len = g.random.usize(..5);
            (g.like(x.dtype, &[len]), x)
        }
    };
    let (state, len, mut rules) = (state_from(g, start), rows.shape()[0], body_rules(g));
    rules.max_elements = (rules.max_elements / len.max(1)).max(start.len());
    rules.families.retain(|family| len <= 4 || !family.has_closures());
    let (body, results) = g.closure(rules, &[&state[..], &[rows.row()]].concat(), |g, arguments, latest| {
        let output = g.existing(|x| x.rank() < MAX_RANK && x.len() * len <= 4 * start.len().max(rows.len()));
        let output = output.filter(|_| len > 0 && g.one_in(2));
        successors(g, &arguments[..state.len()], latest).into_iter().chain(output).collect()
    });
    let (types, carried, operands) = (dtypes(&results), state.len(), [&state[..], &[rows]].concat());
    g.apply_many("fold_map".into(), &operands, &[&body.clone()], move |frame, operands| {
        let (mut state, rows) = (operands[..carried].to_vec(), operands[carried]);
        if frame.is_plain() {
            let mut outputs = Vec::new();
            for row in 0..len {
                state = frame.run(&body, &[&state[..], &[rows.row(row)]].concat());
                outputs.extend(state.drain(carried..));
            }
            return state.into_iter().chain((!outputs.is_empty()).then(|| Untyped::stack(outputs))).collect();
        }
        let (last, stacks) = fold_map(pack(&[rows]), pack(&state), |state, row| {
            let next = frame.run(&body, &[unpack(state, &types[..carried]), unpack(row, &[rows.dtype()])].concat());
            (pack(&next[..carried]), pack(&next[carried..]))
        });
        [unpack(last, &types[..carried]), unpack(stacks, &types[carried..])].concat()
    })
    .pop()
}

pub fn branch(g: &mut Generator, x: Value) -> Option<Value> {
    let (state, source) = (state_from(g, x), g.existing(|x| x.rank() == 0).unwrap_or(x));
    let test = g.conform(source, DType::Bool, &[]);
    let (sides, types) = ([body(g, &state), body(g, &state)], dtypes(&state));
    let operands = [&state[..], &[test]].concat();
    g.apply_many("cond".into(), &operands, &sides.clone().each_ref(), move |frame, operands| {
        let (state, test) = (&operands[..types.len()], operands[types.len()].to_scalar::<bool>());
        if frame.is_plain() {
            return either(test, &frame.run(&sides[0], state), &frame.run(&sides[1], state));
        }
        let side = |side, is_taken| check(pack(&frame.run(side, state)), is_taken, "a branch that is not taken ran");
        unpack(cond(test, || side(&sides[0], test), || side(&sides[1], !test)), &types)
    })
    .pop()
}
