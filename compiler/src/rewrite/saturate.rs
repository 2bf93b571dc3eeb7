//! Fills the e-graph, trying the rules on each term as it enters.
//!
//! The terms that a rule builds enter the same way, so rules compose, depth first. egg's `Runner` would instead search
//! the whole e-graph once an iteration, and needs an iteration for each link that a constant or a broadcast passes.
//!
//! A term that is replaced never enters. That is how a stabilising rule outranks cost, and why the naive form cannot
//! come back.

use std::ops::Range;

use egg::Id;

use super::{
    egraph::{Classes, Context, EGraph, Term, terms},
    facts::Facts,
    rules::{self, Effect, Rule, RuleSet},
};
use crate::{
    graph::{ArrayType, Graph, Op, Pointwise, Scalar, Shape, Site, View},
    target::Rewriting,
};

/// How deeply rules may build on each other's output. It also bounds the stack.
const MAX_ROUNDS: usize = 32;
/// How many terms rules may build for one node of the input. Beyond either limit, terms enter as they are.
const MAX_TERMS: usize = 1024;

/// A full e-graph. egg numbers terms as they enter, and the number of a term also names its class.
pub struct Saturated {
    pub egraph: EGraph,
    /// The classes that the function returns.
    pub results: Vec<Id>,
    /// The site of each term.
    pub sites: Vec<Site>,
    /// What the rules did, each firing after those that it caused.
    pub firings: Vec<Firing>,
}

/// One application of a rule.
pub struct Firing {
    pub rule: &'static Rule,
    pub site: Site,
    /// The class that it built.
    pub result: Id,
    /// The classes whose form it depended on.
    pub matched: Classes,
    /// The numbers of the terms that entered meanwhile.
    pub terms: Range<usize>,
    /// How many firings it caused.
    pub caused: usize,
}

/// The e-graph of the live nodes of `graph`, under the rules of `level`.
pub fn saturate(graph: &Graph, level: Rewriting) -> Saturated {
    let parameters = graph.parameters().iter().map(|&id| graph[id].ty.clone()).collect();
    let mut rewriter = Rewriter {
        egraph: EGraph::new(Context::new(parameters)),
        rules: rules::at(level),
        sites: Vec::new(),
        firings: Vec::new(),
        site: Site::caller(),
        rounds: 0,
        terms_built: 0,
    };
    let mut classes = vec![None; graph.nodes().len()];
    let class = |classes: &[Option<Id>], id: &crate::graph::Id| classes[id.index()].expect("operands come first");
    for ((id, node), uses) in graph.nodes().zip(graph.use_counts()) {
        if uses > 0 {
            let operands: Classes = node.operands.iter().map(|id| class(&classes, id)).collect();
            (rewriter.site, rewriter.terms_built) = (node.site, 0);
            classes[id.index()] = Some(rewriter.add(node.op.clone(), &operands));
        }
    }
    let Rewriter { mut egraph, sites, firings, .. } = rewriter;
    // Once is enough: a class is merged before it has users, unless the input spells one value in two ways.
    if egraph.number_of_classes() < sites.len() {
        egraph.rebuild();
    }
    Saturated { egraph, results: graph.results().iter().map(|id| class(&classes, id)).collect(), sites, firings }
}

/// The e-graph while it grows: what a rule reads, and builds its result with.
pub struct Rewriter {
    pub egraph: EGraph,
    rules: &'static RuleSet,
    sites: Vec<Site>,
    firings: Vec<Firing>,
    site: Site,
    rounds: usize,
    terms_built: usize,
}

impl Rewriter {
    /// The class of `op` on `operands`, rewritten.
    pub fn add(&mut self, op: Op, operands: &[Id]) -> Id {
        let term = self.egraph.analysis.term(op, operands);
        self.add_term(term)
    }

    /// The class of `term`, rewritten.
    pub fn add_term(&mut self, mut term: Term) -> Id {
        if let Some(class) = self.egraph.lookup(&mut term).or_else(|| self.egraph.lookup(term.mirrored()?)) {
            return class;
        }
        self.terms_built += 1;
        let mut alternatives = Classes::new();
        if self.rounds < MAX_ROUNDS && self.terms_built < MAX_TERMS {
            for rule in self.rules.candidates(&self.egraph, &term) {
                match (self.fire(rule, &term), rule.effect) {
                    (Some(class), Effect::Replace) => return class,
                    (Some(class), Effect::Offer) => alternatives.push(class),
                    (None, _) => {}
                }
            }
        }
        let class = self.egraph.add(term);
        self.sites.resize(self.egraph.nodes().len(), self.site);
        for alternative in alternatives {
            self.egraph.union(alternative, class);
        }
        self.egraph.find(class)
    }

    fn fire(&mut self, rule: &'static Rule, term: &Term) -> Option<Id> {
        let (first_term, first_firing) = (self.sites.len(), self.firings.len());
        self.rounds += 1;
        let outcome = rule.apply(self, term);
        self.rounds -= 1;
        let Some((result, matched)) = outcome else {
            self.firings.truncate(first_firing);
            return None;
        };
        let (terms, caused) = (first_term..self.sites.len(), self.firings.len() - first_firing);
        self.firings.push(Firing { rule, site: self.site, result, matched, terms, caused });
        Some(result)
    }

    /// What is known of a class.
    pub fn facts(&self, class: Id) -> &Facts {
        &self.egraph[class].data
    }

    /// The extents of a class.
    pub fn shape(&self, class: Id) -> Shape {
        self.facts(class).ty.shape.clone()
    }

    /// What `pick` makes of the first term of `class` that it accepts.
    pub fn find<T>(&self, class: Id, mut pick: impl FnMut(&Op, &[Id]) -> Option<T>) -> Option<T> {
        terms(&self.egraph, class).find_map(|term| pick(&term.op, &term.operands))
    }

    /// The view that `class` is, and its operand.
    pub fn as_view(&self, class: Id) -> Option<(View, Id)> {
        self.find(class, |op, operands| if let Op::View(view) = op { Some((view.clone(), operands[0])) } else { None })
    }

    /// A pointwise operation.
    pub fn apply(&mut self, op: Pointwise, operands: &[Id]) -> Id {
        self.add(Op::Pointwise(op), operands)
    }

    /// `x` through a view.
    pub fn view(&mut self, view: View, x: Id) -> Id {
        self.add(Op::View(view), &[x])
    }

    /// `x` repeated to `shape`, in which its own axes are `axes`.
    pub fn broadcast(&mut self, x: Id, shape: &[usize], axes: &[usize]) -> Id {
        let view = View::Broadcast { shape: shape.into(), axes: axes.into() };
        if axes.len() == shape.len() { x } else { self.view(view, x) }
    }

    /// `x` with other extents.
    pub fn reshape(&mut self, x: Id, shape: &[usize]) -> Id {
        if self.facts(x).ty.shape[..] == *shape { x } else { self.view(View::Reshape(shape.into()), x) }
    }

    /// The array whose axis `k` is axis `axes[k]` of `x`.
    pub fn permute(&mut self, x: Id, axes: &[usize]) -> Id {
        if axes.is_sorted() { x } else { self.view(View::Permute(axes.into()), x) }
    }

    /// An array that holds `value` everywhere.
    pub fn full(&mut self, shape: &[usize], value: Scalar) -> Id {
        let literal = self.add(Op::Literal(value), &[]);
        self.broadcast(literal, shape, &[])
    }

    /// The type that a term would have. It is no parameter.
    pub fn type_of(&self, term: &Term) -> ArrayType {
        let operands: Vec<_> = term.operands.iter().map(|&class| self.facts(class)).collect();
        Facts::of(&term.op, &operands).ty
    }
}
