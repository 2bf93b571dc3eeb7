//! The rules that are functions, on random graphs of views, reductions and contractions. Each must fire.

use std::cell::RefCell;

use proptest::{
    collection::vec,
    prelude::any,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

use super::{arguments, identical, parameter, rewritten, run};
use crate::{
    graph::{
        Axes, Contraction, DType, Graph, Id, Labels, Op, PadMode, Pointwise, Range, Ranges, Reducer, Scalar, Shape,
        Site, View,
    },
    rewrite::{
        rewrite,
        rules::{self, Body},
    },
    target::Rewriting,
};

/// Grows a graph as a list of numbers says, so that proptest can shrink it.
struct Generator<'a> {
    graph: Graph,
    choices: std::slice::Iter<'a, u16>,
}

impl Generator<'_> {
    fn below(&mut self, count: usize) -> usize {
        self.choices.next().map_or(0, |&choice| usize::from(choice) % count.max(1))
    }

    fn one_of<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    fn extent(&mut self) -> usize {
        self.one_of(&[2, 3, 1, 4, 2, 3, 1, 2, 3, 5, 1, 0])
    }

    fn some_axes(&mut self, rank: usize) -> Axes {
        (0..rank).filter(|_| self.below(2) == 1).collect()
    }

    fn shuffled<T: Copy, C: FromIterator<T>>(&mut self, items: &[T]) -> C {
        let mut items = items.to_vec();
        (0..items.len()).map(|_| items.remove(self.below(items.len()))).collect()
    }

    fn ranges(&mut self, shape: &[usize]) -> Ranges {
        let mut range = |&extent: &usize| {
            let range =
                Range { start: self.below(extent), len: self.below(extent + 1), step: self.one_of(&[1, -1, 2]) };
            if range.fits(extent) { range } else { Range::new(0, extent) }
        };
        shape.iter().map(&mut range).collect()
    }

    fn add(&mut self, op: Op, operands: &[Id]) -> Option<Id> {
        self.graph.try_add(op, operands, Site::caller()).ok()
    }

    /// A new array of this shape: a parameter, a literal, or a broadcast parameter.
    fn leaf(&mut self, dtype: DType, shape: &[usize]) -> Id {
        let axes = if self.below(2) == 0 { (0..shape.len()).collect() } else { self.some_axes(shape.len()) };
        let source = if axes.is_empty() && self.below(2) == 0 {
            let value = Scalar::from_f64(dtype, self.one_of(&[2.0, 1.0, 0.0, -1.0, -0.0]));
            self.graph.at(Site::caller()).add(Op::Literal(value), &[])
        } else {
            parameter(&mut self.graph, dtype, &axes.iter().map(|&axis| shape[axis]).collect::<Shape>())
        };
        self.graph.at(Site::caller()).broadcast(source, shape, &axes)
    }

    fn view(&mut self, shape: &Shape) -> View {
        let (rank, mut grown) = (shape.len(), shape.clone());
        match self.below(7) {
            0 | 1 => {
                let axis = self.below(rank + 1);
                grown.insert(axis, self.extent());
                View::Broadcast { shape: grown, axes: (0..=rank).filter(|&other| other != axis).collect() }
            }
            2 | 3 => View::Permute(self.shuffled(&Axes::from_iter(0..rank))),
            4 => {
                grown.retain(|&mut extent| extent != 1 || self.below(2) == 0);
                (0..self.below(3)).for_each(|_| grown.insert(self.below(grown.len() + 1), 1));
                View::Reshape(if self.below(3) == 0 { self.shuffled(&grown) } else { grown })
            }
            5 => View::Slice(self.ranges(shape)),
            _ => {
                let mode = self.one_of(&[PadMode::Edge, PadMode::Reflect, PadMode::Wrap]);
                View::Pad { axis: self.below(rank), before: self.below(2), after: self.below(3), mode }
            }
        }
    }

    fn contract(&mut self, x: Id, dtype: DType, shape: &Shape) -> Option<Id> {
        let mut extents = shape.clone();
        extents.push(self.extent());
        let (own, new) = (Labels::from_iter(0..shape.len() as u8), shape.len() as u8);
        let mut other: Labels = own.iter().copied().filter(|_| self.below(2) == 1).collect();
        let mut result: Labels = own.iter().copied().filter(|l| !other.contains(l) || self.below(4) == 3).collect();
        if self.below(3) > 0 {
            other.push(new);
            result.push(new);
        }
        let (other, result): (Labels, Labels) = (self.shuffled(&other), self.shuffled(&result));
        let y = self.leaf(dtype, &other.iter().map(|&label| extents[usize::from(label)]).collect::<Shape>());
        match self.below(2) {
            0 => self.add(Op::Contract(Contraction { left: own, right: other, result }), &[x, y]),
            _ => self.add(Op::Contract(Contraction { left: other, right: own, result }), &[y, x]),
        }
    }

    /// One more operation on `x`, unless the one drawn is ill typed.
    fn step(&mut self, x: Id) -> Option<Id> {
        use {Pointwise::*, Reducer::*};
        let (dtype, shape) = (self.graph[x].ty.dtype, self.graph[x].ty.shape.clone());
        match self.below(16) {
            0..6 => {
                let view = self.view(&shape);
                self.add(Op::View(view), &[x])
            }
            6 | 7 => {
                let (reducer, axes) = (self.one_of(&[Sum, Sum, Sum, Max, Min, ArgMax]), self.some_axes(shape.len()));
                self.add(Op::Reduce(reducer, axes), &[x])
            }
            8 => {
                let to = self.one_of(&[DType::F64, DType::I32, DType::I8, DType::U8, DType::I64, DType::U64]);
                let op = self.one_of(&[Cast(to), Cast(to), Neg, Abs, Barrier, Exp2]);
                let small = self.graph.at(Site::caller()).full_like(x, 3.0);
                let x = if op == Exp2 { self.add(Op::Pointwise(Minimum), &[x, small])? } else { x };
                self.add(Op::Pointwise(op), &[x])
            }
            9..12 => {
                let (op, y) = (self.one_of(&[Add, Mul, Mul, Sub, Maximum]), self.leaf(dtype, &shape));
                self.add(Op::Pointwise(op), &[x, y])
            }
            12 => {
                let (axis, count, y) = (self.below(shape.len()), 1 + self.below(3), self.leaf(dtype, &shape));
                self.add(Op::Concatenate(axis), &[x, y, x][..count])
            }
            13 => {
                let ranges = self.ranges(&shape);
                let part = self.leaf(dtype, &ranges.iter().map(|range| range.len).collect::<Shape>());
                let updated = self.add(Op::Update(ranges.clone()), &[x, part])?;
                if self.below(2) == 0 { Some(updated) } else { self.add(Op::View(View::Slice(ranges)), &[updated]) }
            }
            _ => self.contract(x, dtype, &shape),
        }
    }
}

fn random_graph(choices: &[u16]) -> Graph {
    let mut generator = Generator { graph: Graph::default(), choices: choices.iter() };
    let shape: Shape = (0..generator.below(4)).map(|_| generator.extent()).collect();
    let dtype = generator.one_of(&[DType::F64, DType::F64, DType::I8]);
    let (mut x, mut results) = (generator.leaf(dtype, &shape), Vec::new());
    while generator.choices.len() > 0 {
        x = generator.step(x).filter(|&next| generator.graph[next].ty.len() <= 400).unwrap_or(x);
        if generator.below(8) == 7 {
            results.push(x);
        }
    }
    results.push(x);
    generator.graph.set_results(results);
    generator.graph
}

fn assert_equivalent(before: &Graph, level: Rewriting) {
    let (after, _) = rewrite(before, level);
    after.verify().unwrap();
    let types = |graph: &Graph| graph.results().iter().map(|&id| graph[id].ty.clone()).collect::<Vec<_>>();
    assert_eq!(types(before), types(&after), "from\n{before}\nto\n{after}");

    // Small whole numbers sum exactly, in any order. Only `Exact` keeps where an infinity meets a zero.
    let values = [-0.0, 0.0, 1.0, -1.0, 2.0, -3.0, 1.0, 2.0, f64::INFINITY, -f64::INFINITY, f64::NAN];
    let may_reorder = before.nodes().any(|(_, node)| matches!(node.op, Op::Reduce(..) | Op::Contract(_)));
    for values in if level == Rewriting::Exact { vec![&values[..], &values[..8]] } else { vec![&values[..8]] } {
        let inputs = arguments(before, values);
        for (expected, got) in run(before, &inputs).into_iter().zip(run(&after, &inputs)) {
            let are_zeros = expected.to_f64() == 0.0 && got.to_f64() == 0.0;
            assert!(
                identical(expected, got) || may_reorder && are_zeros,
                "{expected} became {got}, from\n{before}\nto\n{after}"
            );
        }
    }
}

#[test]
fn random_graphs_keep_their_values_and_exercise_every_function() {
    let is_function = |rule: &&rules::Rule| matches!(rule.body, Body::Function(_));
    let idle = RefCell::new(rules::ALL.iter().filter(is_function).collect::<Vec<_>>());
    let config = Config { cases: 2000, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::default()));
    let outcome = runner.run(&vec(any::<u16>(), 8..64), |choices| {
        let graph = random_graph(&choices);
        assert_equivalent(&graph, Rewriting::Exact);
        assert_equivalent(&graph, Rewriting::Fast);
        let (_, fired) = rewritten(&graph, Rewriting::Fast);
        idle.borrow_mut().retain(|&rule| !fired.iter().any(|&fired| std::ptr::eq(fired, rule)));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    let idle: Vec<_> = idle.into_inner().iter().map(|rule| rule.name).collect();
    assert!(idle.is_empty(), "no graph exercises {idle:?}");
}
