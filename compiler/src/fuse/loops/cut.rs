//! Cuts a loop that is too long for one launch into a loop of loops that are not.
//!
//! 100 steps, of which a launch takes 8, become 12 rounds of 8 steps, which the host drives, and then 4 more. The
//! steps themselves are the same, so no bit changes.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::InnerLoop;
use crate::{
    graph::{
        Body, Builder, DType, Graph, Id, Loop, LoopOperands, Op, OpenLoop, Pointwise, Range, Region, RegionKind,
        Scalar, Steps, View,
    },
    target::Machine,
};

/// The same function, in which each loop that a kernel can run is short enough for one launch.
pub fn cut_loops<'g>(graph: &'g Graph, machine: &Machine) -> Cow<'g, Graph> {
    let rounds: FxHashMap<Id, usize> =
        graph.nodes().filter_map(|(id, _)| Some((id, InnerLoop::of(graph, id, machine)?.round(machine)?))).collect();
    if rounds.is_empty() {
        return Cow::Borrowed(graph);
    }
    let mut results: FxHashMap<Id, Vec<Id>> = FxHashMap::default();
    let cut = graph.rebuild(|b, id, operands| match &graph[id].op {
        Op::Region(Region { kind: RegionKind::Loop(kind), body }) if rounds.contains_key(&id) => {
            let cutting = Cutting { kind, body, operands: kind.operands(body, operands), round: rounds[&id] };
            results.entry(id).or_insert(cutting.cut(b))[0]
        }
        &Op::Output(number, _) if rounds.contains_key(&graph[id].operands[0]) => {
            results[&graph[id].operands[0]][number]
        }
        op => b.add(op.clone(), operands),
    });
    Cow::Owned(cut.pruned())
}

impl InnerLoop {
    /// How many steps each launch is to take, if the loop needs several and can be cut.
    fn round(&self, machine: &Machine) -> Option<usize> {
        let most = self.steps_per_launch(machine).filter(|&most| most > 1 && !self.is_one_launch(machine))?;
        let has_rows = self.arity.max(self.outputs()) > self.kind.carried;
        // A round is over half of the most, so that a loop of rounds is not cut again.
        let even =
            (most - most / 4..=most).rev().take(8).find(|round| self.kind.len.is_some_and(|len| len % round == 0));
        (!has_rows || !self.kind.counted).then_some(even.unwrap_or(most))
    }
}

struct Cutting<'a> {
    kind: &'a Loop,
    body: &'a Body,
    operands: LoopOperands<'a, Id>,
    round: usize,
}

impl Cutting<'_> {
    fn cut(&self, b: &mut Builder) -> Vec<Id> {
        match (self.kind.len, self.operands.count) {
            (_, Some(&count)) => self.counted(b, count),
            (Some(len), None) => self.of_length(b, len),
            (None, None) => self.rounds(b, self.operands.state, &[], Steps::default()),
        }
    }

    /// Whole rounds, and the steps that are left over.
    fn of_length(&self, b: &mut Builder, len: usize) -> Vec<Id> {
        let (carried, whole) = (self.kind.carried, len - len % self.round);
        let mut spans = vec![0..whole, whole..len];
        spans.retain(|span| !span.is_empty());
        if self.kind.reversed {
            spans.reverse();
        }
        let (mut state, mut stacks) = (self.operands.state.to_vec(), Vec::<Vec<Id>>::new());
        for span in spans {
            let rows: Vec<_> = self.operands.rows.iter().map(|&rows| slice_rows(b, rows, &span)).collect();
            state = if span.len() <= self.round {
                self.steps(b, &state, &rows, span.len(), None)
            } else {
                let count = span.len() / self.round;
                let rows: Vec<_> = rows.into_iter().map(|rows| regroup(b, rows, 1, &[count, self.round])).collect();
                let mut results = self.rounds(b, &state, &rows, Steps::exactly(count));
                results[carried..].iter_mut().for_each(|stack| *stack = regroup(b, *stack, 2, &[span.len()]));
                results
            };
            stacks.insert(if span.start == 0 { 0 } else { stacks.len() }, state.split_off(carried));
        }
        let joined = (0..stacks[0].len()).map(|number| match &stacks[..] {
            [first, second] => b.add(Op::Concatenate(0), &[first[number], second[number]]),
            _ => stacks[0][number],
        });
        state.into_iter().chain(joined).collect()
    }

    fn rounds(&self, b: &mut Builder, state: &[Id], rows: &[Id], rounds: Steps) -> Vec<Id> {
        let open = OpenLoop::new(b, state, rows);
        let (test, results) = (self.test(b, open.state()), self.steps(b, open.state(), open.row(), self.round, None));
        open.close(b, Steps { reversed: self.kind.reversed, ..rounds }, test, &results)
    }

    /// Rounds that carry the number of steps that are left.
    fn counted(&self, b: &mut Builder, count: Id) -> Vec<Id> {
        let (round, one) = (b.size(&[], DType::I64, self.round), b.full(&[], Scalar::one(DType::I64)));
        let limit = b.size(&[], DType::I64, self.kind.len.unwrap_or(usize::MAX >> 2));
        let count = b.apply(Pointwise::Minimum, &[count, limit]);
        let spare = b.apply(Pointwise::Sub, &[round, one]);
        let padded = b.apply(Pointwise::Add, &[count, spare]);
        let rounds = Steps { count: Some(b.apply(Pointwise::Div, &[padded, round])), ..Steps::default() };

        let open = OpenLoop::new(b, &[self.operands.state, &[count]].concat(), &[]);
        let (&left, state) = open.state().split_last().expect("the count is carried");
        let mut results = self.steps(b, state, &[], self.round, Some(left));
        results.push(b.apply(Pointwise::Sub, &[left, round]));
        open.close(b, rounds, None, &results)
    }

    /// The loop itself, for at most `len` steps.
    fn steps(&self, b: &mut Builder, state: &[Id], rows: &[Id], len: usize, count: Option<Id>) -> Vec<Id> {
        let kind = Loop { len: Some(len), counted: count.is_some(), ..self.kind.clone() };
        b.region(RegionKind::Loop(kind), self.body, &[state, rows, self.operands.captures, count.as_slice()].concat())
    }

    fn test(&self, b: &mut Builder, state: &[Id]) -> Option<Id> {
        self.kind.test.as_ref().map(|test| b.inline(test, &[state, self.operands.captures].concat())[0])
    }
}

fn slice_rows(b: &mut Builder, rows: Id, span: &std::ops::Range<usize>) -> Id {
    let mut ranges: Vec<_> = b.ty(rows).shape.iter().map(|&extent| Range::new(0, extent)).collect();
    if ranges[0].len == span.len() {
        return rows;
    }
    ranges[0] = Range::new(span.start, span.len());
    b.add(Op::View(View::Slice(ranges.into())), &[rows])
}

/// `x` with `extents` in place of its first `axes`.
fn regroup(b: &mut Builder, x: Id, axes: usize, extents: &[usize]) -> Id {
    b.reshape(x, &[extents, &b.ty(x).shape[axes..]].concat())
}
