//! The left side of a rule, such as `(div 1 (add 1 (exp ?x)))`, and the search for it.
//!
//! It matches more than egg's own patterns would, so that one rule serves for many spellings:
//!
//! - the operands of a commutative operation match in either order;
//! - a number matches an array of any type and shape that holds it everywhere;
//! - views and gathers are transparent: `ln(reshape(sigmoid(z)))` matches `(ln (sigmoid ?x))`, with `reshape(z)`.
//!
//! `(sum ?x)` and `(max ?x)` match a reduction of a non-empty array along any axes. A pattern has at most one.

use egg::{Id, RecExpr, Symbol, SymbolLang};
use smallvec::SmallVec;

use super::{
    egraph::{Classes, EGraph, Term, terms},
    saturate::Rewriter,
};
use crate::graph::{Axes, Op, Pointwise, Reducer};

/// How many views in a row a search looks through. The rules for views leave few.
const MAX_VIEWS: usize = 8;

/// A tree to search for.
#[derive(Debug)]
pub enum Pattern {
    Variable(Symbol),
    Number(f64),
    Pointwise(Pointwise, Vec<Pattern>),
    Reduce(Reducer, Box<Pattern>),
}

/// Reads one side of a rule, bottom up: `node` builds from a name and its operands.
pub fn parse<T>(text: &str, node: fn(Symbol, Vec<T>) -> Option<T>) -> T {
    fn read<T>(tree: &RecExpr<SymbolLang>, id: Id, node: fn(Symbol, Vec<T>) -> Option<T>) -> Option<T> {
        let operands = tree[id].children.iter().map(|&child| read(tree, child, node)).collect::<Option<_>>()?;
        node(tree[id].op, operands)
    }
    let read = text.parse().ok().and_then(|tree: RecExpr<SymbolLang>| read(&tree, tree.root(), node));
    read.unwrap_or_else(|| panic!("bug in arraze: a rule holds the malformed `{text}`"))
}

/// The pointwise operation with this name and arity.
pub fn pointwise_named(name: &str, arity: usize) -> Option<Pointwise> {
    Pointwise::ALL.iter().copied().find(|op| op.name() == name && op.arity() == arity)
}

/// An array that a search has reached: a class, seen through the views on the way to it, outermost first.
#[derive(Clone, Debug)]
pub struct Place {
    pub class: Id,
    pub views: Vec<Term>,
}

impl Place {
    /// The class of the array.
    pub fn resolve(&self, rewriter: &mut Rewriter) -> Id {
        Place::seen_through(&self.views, self.class, rewriter)
    }

    /// `class` through `views`, which were met on the way to another class of its shape.
    pub fn seen_through(views: &[Term], class: Id, rewriter: &mut Rewriter) -> Id {
        views.iter().rev().fold(class, |inner, view| {
            let mut view = view.clone();
            view.operands[0] = inner;
            rewriter.add_term(view)
        })
    }
}

/// The reduction in a match: its axes, and the views that its result is seen through.
#[derive(Clone, Debug)]
pub struct Reduction {
    pub axes: Axes,
    pub views: Vec<Term>,
}

/// One way in which a pattern fits, if the places of each variable turn out to be one array.
#[derive(Clone, Debug, Default)]
pub struct Match {
    pub places: SmallVec<[(Symbol, Place); 2]>,
    pub reduction: Option<Reduction>,
    /// The classes whose form or value mattered.
    pub matched: Classes,
}

/// The class that each variable stands for.
#[derive(Default)]
pub struct Bindings(SmallVec<[(Symbol, Id); 4]>);

impl Bindings {
    /// Binds a variable, and tells whether that agrees with what it stood for before.
    pub fn bind(&mut self, variable: Symbol, class: Id) -> bool {
        self.0.push((variable, class));
        self.get(variable) == class
    }

    /// What a variable stands for.
    pub fn get(&self, variable: Symbol) -> Id {
        let binding = self.0.iter().find(|(name, _)| *name == variable);
        binding.unwrap_or_else(|| panic!("bug in arraze: a rule uses `{variable}` without binding it")).1
    }
}

impl Match {
    /// The classes of the variables, unless one stands for two arrays.
    pub fn resolve(&self, rewriter: &mut Rewriter) -> Option<Bindings> {
        let mut bindings = Bindings::default();
        self.places.iter().all(|(name, place)| bindings.bind(*name, place.resolve(rewriter))).then_some(bindings)
    }
}

impl Pattern {
    /// Reads an s-expression.
    pub fn new(text: &str) -> Pattern {
        parse(text, |name, mut operands| match (name.as_str(), operands.len()) {
            (variable, 0) if variable.starts_with('?') => Some(Pattern::Variable(name)),
            (number, 0) => number.parse().ok().map(Pattern::Number),
            ("sum", 1) => Some(Pattern::Reduce(Reducer::Sum, operands.pop()?.into())),
            ("max", 1) => Some(Pattern::Reduce(Reducer::Max, operands.pop()?.into())),
            (op, arity) => Some(Pattern::Pointwise(pointwise_named(op, arity)?, operands)),
        })
    }

    /// The ways in which it fits `term`, which need not be in the e-graph.
    pub fn search_term(&self, egraph: &EGraph, term: &Term) -> Vec<Match> {
        self.extend_at_term(egraph, term, &[], &Match::default())
    }

    /// The ways in which it fits `class`.
    pub fn search_class(&self, egraph: &EGraph, class: Id) -> Vec<Match> {
        self.extend(egraph, class, &[], &Match::default())
    }

    /// The ways to extend `partial` so that this pattern fits `class` seen through `views`.
    fn extend(&self, egraph: &EGraph, class: Id, views: &[Term], partial: &Match) -> Vec<Match> {
        let mut found = match *self {
            Pattern::Variable(name) => {
                let mut found = partial.clone();
                found.places.push((name, Place { class: egraph.find(class), views: views.to_vec() }));
                return vec![found];
            }
            Pattern::Number(number) => {
                let holds_it = egraph[class].data.constant.is_some_and(|x| x.to_f64().to_bits() == number.to_bits());
                if holds_it { vec![partial.clone()] } else { Vec::new() }
            }
            _ => terms(egraph, class).flat_map(|term| self.extend_at_term(egraph, term, views, partial)).collect(),
        };
        found.iter_mut().for_each(|found| found.matched.push(class));
        found
    }

    fn extend_at_term(&self, egraph: &EGraph, term: &Term, views: &[Term], partial: &Match) -> Vec<Match> {
        match (self, &*term.op) {
            (Pattern::Pointwise(wanted, patterns), Op::Pointwise(op)) if wanted == op => {
                let fit = |term: &Term| {
                    patterns.iter().zip(&term.operands).fold(vec![partial.clone()], |partials, (pattern, &class)| {
                        partials.iter().flat_map(|partial| pattern.extend(egraph, class, views, partial)).collect()
                    })
                };
                let mut found = fit(term);
                found.extend(term.mirrored().iter().flat_map(fit));
                found
            }
            (Pattern::Reduce(wanted, pattern), Op::Reduce(reducer, axes))
                if wanted == reducer && !egraph[term.operands[0]].data.ty.is_empty() =>
            {
                let reduction = Some(Reduction { axes: axes.clone(), views: views.to_vec() });
                pattern.extend(egraph, term.operands[0], &[], &Match { reduction, ..partial.clone() })
            }
            (_, Op::View(_) | Op::Gather(_)) if views.len() < MAX_VIEWS => {
                self.extend(egraph, term.operands[0], &[views, std::slice::from_ref(term)].concat(), partial)
            }
            _ => Vec::new(),
        }
    }

    /// A quick test that every match passes, on what lies directly below the root.
    pub fn may_fit(&self, operands: &[Outline]) -> bool {
        let Pattern::Pointwise(_, patterns) = self else { return true };
        patterns.iter().all(|pattern| match *pattern {
            Pattern::Number(number) => operands.iter().any(|outline| outline.constant == Some(number)),
            Pattern::Pointwise(op, _) => operands.iter().any(|outline| outline.operations.contains(&op)),
            Pattern::Variable(_) | Pattern::Reduce(..) => true,
        })
    }
}

/// The top of a class, found once for all the patterns that are tried on its user.
pub struct Outline {
    constant: Option<f64>,
    operations: SmallVec<[Pointwise; 8]>,
}

impl Outline {
    /// The outline of `class`.
    pub fn of(egraph: &EGraph, class: Id) -> Outline {
        let constant = egraph[class].data.constant.map(|value| value.to_f64());
        let mut outline = Outline { constant, operations: SmallVec::new() };
        if constant.is_none() {
            outline.add_operations(egraph, class, MAX_VIEWS);
        }
        outline
    }

    fn add_operations(&mut self, egraph: &EGraph, class: Id, views_left: usize) {
        for term in terms(egraph, class) {
            match *term.op {
                Op::Pointwise(op) => self.operations.push(op),
                Op::View(_) | Op::Gather(_) if views_left > 0 => {
                    self.add_operations(egraph, term.operands[0], views_left - 1)
                }
                _ => {}
            }
        }
    }
}
