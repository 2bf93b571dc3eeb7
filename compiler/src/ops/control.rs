//! Loops and branches. Each closure is traced into a body of its own, however often it will run.

use super::{
    Extent,
    broadcast::{stretch_to_lengths, together},
    closure::{Call, Closure},
};
use crate::{
    graph::{ArrayType, Loop, RegionKind},
    trace::{Expr0, Lengths, Value},
    tree::{Arrays, Flat, Structure, Tree, disassemble, reassemble},
};

/// Applies `step` so many times.
///
/// In every loop, `state` is first broadcast to the shapes that `step` returns, so a sum may start from one zero.
#[track_caller]
pub fn iterate<S: Tree>(times: impl Into<Extent>, state: S, step: impl Fn(S) -> S) -> S {
    let (call, times, state) = (Call::of("iterate"), times.into(), disassemble(&state));
    let count = if times.known().is_none() { vec![times.cast::<i64>().value] } else { Vec::new() };
    let (initial, body, lengths) = call
        .trace_step(&state, &[], &|leaves| (disassemble(&step(reassemble(&state.structure, leaves))), Flat::default()));
    let looping = Loop { len: times.known(), counted: !count.is_empty(), ..Loop::carrying(initial.len()) };
    let last = call.region(RegionKind::Loop(looping), &body, [&initial, &count], &body.results);
    reassemble(&state.structure, call.padded(last, &lengths))
}

/// Applies `step` while `test` holds. Derivatives go through the steps that were taken.
///
/// Under [`vmap`](super::vmap) each row stops on its own, and then raises no fault.
#[track_caller]
pub fn while_loop<S: Tree>(state: S, test: impl Fn(S) -> Expr0<bool>, step: impl Fn(S) -> S) -> S {
    let (call, state) = (Call::of("while_loop"), disassemble(&state));
    let (initial, mut both, lengths) = call.trace_step(&state, &[], &|leaves| {
        let state: S = reassemble(&state.structure, leaves);
        let goes_on = disassemble(&test(state.clone()));
        (disassemble(&step(state)), goes_on)
    });
    let [body, test] = both.body.split_results(initial.len());
    both.body = body;
    let looping = Loop { test: Some(test), ..Loop::carrying(initial.len()) };
    let last = call.region(RegionKind::Loop(looping), &both, [&initial, &[]], &both.results[..initial.len()]);
    reassemble(&state.structure, call.padded(last, &lengths))
}

/// Applies `step` to the state and each row in turn. Fold over `arange(n)` for a loop with a counter.
#[track_caller]
pub fn fold<X: Arrays, S: Tree>(rows: X, state: S, step: impl Fn(S, X::Row) -> S) -> S {
    fold_rows(Call::of("fold"), rows, state, |state, row| (step(state, row), ())).0
}

/// As [`fold`], also stacking one output for each row.
#[track_caller]
pub fn fold_map<X: Arrays, S: Tree, Y: Tree>(rows: X, state: S, step: impl Fn(S, X::Row) -> (S, Y)) -> (S, Y::Stacked) {
    fold_rows(Call::of("fold_map"), rows, state, step)
}

fn fold_rows<X: Arrays, S: Tree, Y: Tree>(
    call: Call,
    rows: X,
    state: S,
    step: impl Fn(S, X::Row) -> (S, Y),
) -> (S, Y::Stacked) {
    let (rows, state) = (disassemble(&rows), disassemble(&state));
    let (last, stacks) = call.fold(&rows.leaves, &state, &|mut leaves| {
        let row = reassemble(&rows.structure, leaves.split_off(state.leaves.len()));
        let (next, output) = step(reassemble(&state.structure, leaves), row);
        (disassemble(&next), disassemble(&output))
    });
    (reassemble(&state.structure, last), reassemble(&stacks.structure, stacks.leaves))
}

/// Runs one branch, and only its faults count. Under [`vmap`](super::vmap) each row takes its own.
///
/// The two must return the same shapes.
#[track_caller]
pub fn cond<Y: Tree>(test: Expr0<bool>, then: impl Fn() -> Y, otherwise: impl Fn() -> Y) -> Y {
    let chosen = Call::of("cond").branch(test.value, [&|| disassemble(&then()), &|| disassemble(&otherwise())]);
    reassemble(&chosen.structure, chosen.leaves)
}

/// A function from the leaves of the state and of a row to the next state and whatever else a step gives.
type Step<'a> = &'a dyn Fn(Vec<Value>) -> (Flat<Value>, Flat<Value>);

impl Call {
    fn fold(self, rows: &[Value], state: &Flat<Value>, step: Step) -> (Vec<Value>, Flat<Value>) {
        let (rows, length) = self.stored_rows(rows);
        let row: Vec<_> = self.row_types(&rows.values).into_iter().zip(rows.row_lengths()).collect();
        let (initial, body, mut lengths) = self.trace_step(state, &row, step);
        let mut outputs = body.results.clone();
        outputs[initial.len()..].iter_mut().for_each(|ty| ty.shape.insert(0, length.bound));
        lengths[initial.len()..].iter_mut().for_each(|lengths| lengths.insert(0, length));
        let count = self.record(&[], |_| Ok(length.actual.into_iter().collect()));
        let looping = Loop { len: Some(length.bound), counted: !count.is_empty(), ..Loop::carrying(initial.len()) };
        let last =
            self.region(RegionKind::Loop(looping), &body, [&[initial.clone(), rows.values].concat(), &count], &outputs);
        let mut last = self.padded(last, &lengths);
        let stacks = last.split_off(initial.len());
        (last, Flat { leaves: stacks.into(), structure: body.structure })
    }

    /// The first state and the body, traced again with a wider state for as long as the step widens it.
    ///
    /// The closure's structure is that of the step's second tree. The lengths are those of all its results.
    fn trace_step(
        self,
        state: &Flat<Value>,
        row: &[(ArrayType, Lengths)],
        step: Step,
    ) -> (Vec<Value>, Closure, Vec<Lengths>) {
        let carried = state.leaves.len();
        let given = self.types(&state.leaves).into_iter().zip(self.stored(&state.leaves).lengths);
        let (mut types, mut lengths): (Vec<_>, Vec<_>) = given.chain(row.iter().cloned()).unzip();
        let padding =
            |lengths: &[Lengths]| -> Vec<_> { lengths.iter().flatten().map(|one| one.actual.is_some()).collect() };
        loop {
            let (body, next) = self.trace_padded(&types, &lengths, 0, &|leaves| {
                let before = leaves[..carried].to_vec();
                let (next, more) = step(leaves);
                let next = self.widen(&before, &state.structure, &next).unwrap_or(before);
                Flat { leaves: next.into_iter().chain(more.leaves).collect(), structure: more.structure }
            });
            if body.results[..carried] == types[..carried] && padding(&next[..carried]) == padding(&lengths[..carried])
            {
                let first = self.stretch_each(&state.leaves, &types[..carried], &next);
                return (self.stored_like(&first, &next), body, next);
            }
            types[..carried].clone_from_slice(&body.results[..carried]);
            lengths[..carried].clone_from_slice(&next[..carried]);
        }
    }

    /// `next`, broadcast to the shapes that it has in common with the state `before`.
    fn widen(self, before: &[Value], structure: &Structure, next: &Flat<Value>) -> Option<Vec<Value>> {
        self.inspect(|t| {
            let message = format!("the step of `{}` changes the shape of its state", t.operation());
            if next.structure != *structure {
                return Err(t.mistake(message, "a `Vec` in it changes its length", &[]));
            }
            let widened = |(&before, &after): (&Value, &Value)| {
                let both = together(t, [before, after]).map_err(|_| {
                    let (before, after) = (t.input(before), t.input(after));
                    let hint = "the state may only grow by broadcasting; `fold_map` collects a row at each step";
                    t.mistake(&message, format!("{before} becomes {after}"), &[&after]).with_hint(hint)
                })?;
                let lengths = t.operand(both[0]).lengths();
                let next = t.with_lengths(both[1], &lengths);
                Ok(t.value(next))
            };
            before.iter().zip(&next.leaves).map(widened).collect()
        })
    }

    fn stretch_each(self, values: &[Value], types: &[ArrayType], lengths: &[Lengths]) -> Vec<Value> {
        self.record(types, |t| {
            values.iter().zip(lengths).map(|(&value, to)| stretch_to_lengths(t, value, to)).collect()
        })
    }

    /// Both sides are traced in one scope, so that they have the same captures.
    fn branch(self, test: Value, [then, otherwise]: [&dyn Fn() -> Flat<Value>; 2]) -> Flat<Value> {
        let mut both = self.trace(&[], 0, &|_| {
            let (mut then, otherwise) = (then(), otherwise());
            let agree = self.inspect(|t| {
                let message = "the branches of `cond` return different shapes";
                if then.structure != otherwise.structure {
                    return Err(t.mistake(message, "their `Vec`s differ in length", &[]));
                }
                then.leaves.iter().zip(&otherwise.leaves).try_for_each(|(&a, &b)| match (t.input(a), t.input(b)) {
                    (a, b) if a.shape == b.shape => Ok(()),
                    (a, b) => Err(t.mistake(message, format!("{a} and {b}"), &[&a, &b])),
                })
            });
            then.leaves.extend(if agree.is_some() { otherwise.leaves } else { then.leaves.clone() });
            then
        });
        let count = both.results.len() / 2;
        let [then, otherwise] = both.body.split_results(count);
        both.body = then;
        let leaves = self.region(RegionKind::Cond(otherwise), &both, [&[], &[test]], &both.results[..count]);
        Flat { leaves: leaves.into(), structure: both.structure }
    }
}
