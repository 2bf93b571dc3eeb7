//! Chooses one term for each class, and writes the choice out as a graph.
//!
//! egg's extractor prices trees: it would pay for `x` twice in `x + x`, and is quadratic in depth. This one starts from
//! the terms as written, counts each class's users, and tries each alternative in turn. An alternative costs the terms
//! that it brings to life and saves those that only its rival kept alive. So `1 / sqrt(x)` becomes `rsqrt(x)`, unless
//! the root is needed anyway. The search is greedy: it misses a saving that takes two choices, each a loss alone.
//!
//! A term is a candidate only if it entered before anything used its class. Every class has such a term, and it follows
//! its operands' candidates. So no choice makes a cycle, and the order of entry is a topological order.

use egg::Id;

use super::{
    egraph::EGraph,
    rules::{Effect, Rule},
    saturate::{Firing, Saturated},
};
use crate::graph::{ArrayType, Graph, Op, Operands, Pointwise, Site};

/// How many counts of users one trial may change. It keeps the search linear.
const MAX_TRIAL: usize = 256;
/// One choice can make another worth while.
const SWEEPS: usize = 2;
/// The length that every axis longer than 1 is taken to have, so that no choice depends on a length.
const NOMINAL_EXTENT: f64 = 64.0;

/// The cheapest graph found in the e-graph of `source`, and the rules that shaped it.
pub fn extract(source: &Graph, saturated: Saturated) -> (Graph, Vec<(&'static Rule, Site)>) {
    let mut choice = Choice::as_written(&saturated.egraph, &saturated.results);
    for _ in 0..SWEEPS {
        for term in 0..saturated.sites.len() {
            choice.consider(term);
        }
    }
    (choice.write(source, &saturated), choice.credit(&saturated.firings))
}

/// A term for each class. Both go by egg's numbers.
struct Choice<'e> {
    egraph: &'e EGraph,
    is_candidate: Vec<bool>,
    chosen: Vec<usize>,
    /// How often the results and the live terms name each class.
    users: Vec<i64>,
}

impl<'e> Choice<'e> {
    fn as_written(egraph: &'e EGraph, results: &[Id]) -> Choice<'e> {
        let count = egraph.nodes().len();
        let mut choice =
            Choice { egraph, is_candidate: vec![false; count], chosen: vec![0; count], users: vec![0; count] };
        let mut is_used = vec![false; count];
        for term in 0..count {
            choice.operands(term).for_each(|operand| is_used[operand] = true);
            let class = choice.class(term);
            // A term enters after its alternatives, so the last candidate is the one that was written.
            if !is_used[class] {
                (choice.is_candidate[term], choice.chosen[class]) = (true, term);
            }
        }
        results.iter().for_each(|&result| choice.users[usize::from(egraph.find(result))] += 1);
        for term in (0..count).rev() {
            if choice.is_live(term) {
                choice.operands(term).for_each(|operand| choice.users[operand] += 1);
            }
        }
        choice
    }

    fn class(&self, term: impl Into<Id>) -> usize {
        self.egraph.find(term.into()).into()
    }

    fn operands(&self, term: usize) -> impl Iterator<Item = usize> + use<'e> {
        let egraph = self.egraph;
        egraph.nodes()[term].operands.iter().map(move |&operand| egraph.find(operand).into())
    }

    fn is_live(&self, term: usize) -> bool {
        let class = self.class(term);
        self.users[class] > 0 && self.chosen[class] == term
    }

    /// Chooses `term` if that lowers the cost of the whole graph.
    fn consider(&mut self, term: usize) {
        let class = self.class(term);
        let rival = self.chosen[class];
        if term == rival || !self.is_candidate[term] || self.users[class] == 0 {
            return;
        }
        let mut changes = Vec::new();
        let costs =
            self.count(term, 1, &mut changes).and_then(|paid| Some((paid, self.count(rival, -1, &mut changes)?)));
        if costs.is_some_and(|(paid, saved)| paid < saved) {
            self.chosen[class] = term;
        } else {
            changes.into_iter().for_each(|(class, step)| self.users[class] -= step);
        }
    }

    /// Counts `term` in or out, and gives the cost of what comes to life or dies with it, unless that is too much.
    fn count(&mut self, term: usize, step: i64, changes: &mut Vec<(usize, i64)>) -> Option<f64> {
        let (mut total, mut pending) = (0.0, vec![term]);
        while let Some(term) = pending.pop() {
            total += self.cost(term);
            for operand in self.operands(term) {
                if changes.len() == MAX_TRIAL {
                    return None;
                }
                let before = self.users[operand];
                self.users[operand] += step;
                changes.push((operand, step));
                if before == 0 || self.users[operand] == 0 {
                    pending.push(self.chosen[operand]);
                }
            }
        }
        Some(total)
    }

    /// Roughly the additions that a term is worth, its operands apart.
    fn cost(&self, number: usize) -> f64 {
        let term = &self.egraph.nodes()[number];
        let elements = |class: Id| nominal_len(&self.egraph[class].data.ty);
        let results = elements(number.into());
        match *term.op {
            Op::Pointwise(op) => weight(op) * results,
            // A view does no work, but fewer are easier to fuse and to read.
            Op::View(_) => 0.25,
            // Between them, the three lists name each label about twice.
            Op::Contract(_) => 2.0 * (results * elements(term.operands[0]) * elements(term.operands[1])).sqrt(),
            Op::Reduce(..) => results + elements(term.operands[0]),
            Op::Literal(_) => 0.0,
            _ => results,
        }
    }

    fn write(&self, source: &Graph, saturated: &Saturated) -> Graph {
        let mut graph = Graph::default();
        for &parameter in source.parameters() {
            graph.add_parameter(source[parameter].ty.clone(), source[parameter].site);
        }
        let mut nodes = vec![None; self.chosen.len()];
        let node = |nodes: &[Option<_>], class: usize| nodes[class].expect("a candidate follows its operands");
        for (number, term) in self.egraph.nodes().iter().enumerate().filter(|&(number, _)| self.is_live(number)) {
            let operands: Operands = self.operands(number).map(|class| node(&nodes, class)).collect();
            nodes[self.class(number)] = Some(match *term.op {
                Op::Parameter(position) => graph.parameters()[position],
                ref op => graph.at(saturated.sites[number]).add(op.clone(), &operands),
            });
        }
        graph.set_results(saturated.results.iter().map(|&result| node(&nodes, self.class(result))).collect());
        graph
    }

    /// The firings whose result is in the graph, or was matched by one that counts.
    fn credit(&self, mut firings: &[Firing]) -> Vec<(&'static Rule, Site)> {
        let mut matters: Vec<_> = self.users.iter().map(|&users| users > 0).collect();
        let mut credited = Vec::new();
        while let Some((firing, earlier)) = firings.split_last() {
            let class = self.class(firing.result);
            let chosen = self.chosen[class];
            let was_taken = firing.rule.effect == Effect::Replace
                || firing.terms.contains(&chosen)
                || chosen == usize::from(firing.result);
            if matters[class] && was_taken {
                credited.push((firing.rule, firing.site));
                firing.matched.iter().for_each(|&matched| matters[self.class(matched)] = true);
                firings = earlier;
            } else {
                firings = &earlier[..earlier.len() - firing.caused];
            }
        }
        credited.reverse();
        credited
    }
}

fn nominal_len(ty: &ArrayType) -> f64 {
    ty.shape.iter().filter(|&&extent| extent != 1).map(|_| NOMINAL_EXTENT).product()
}

fn weight(op: Pointwise) -> f64 {
    match op {
        Pointwise::Neg | Pointwise::Abs | Pointwise::Not => 0.5,
        Pointwise::Div | Pointwise::Rem | Pointwise::Sqrt => 4.0,
        Pointwise::Rsqrt => 5.0,
        _ if op.is_approximate() => 16.0,
        _ => 1.0,
    }
}
