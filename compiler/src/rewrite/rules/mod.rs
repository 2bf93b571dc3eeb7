//! The rules, by family, and what a rule is.
//!
//! Most are one line: a name, a [pattern](super::pattern), an arrow, a [template](super::template) and
//! [guards]. With `=>` the rule replaces what it matched. With `~` it offers an alternative, which is right when the
//! gain depends on what else uses the operands. Rules that compute with axes are functions.
//!
//! The rules for rules:
//!
//! - No rule undoes another, and no template holds its own pattern. So there is no general associativity.
//! - A pattern sees its operands as the rules left them: `exp(x) - 1` is `(exp_m1 ?x)` by then.
//! - The first replacement that fits wins, so a special case comes before the general one.
//! - Spellings of one idea share a name, which is what `explain` shows.

/// A table of rules that one level allows, on operands of one [`Domain`].
macro_rules! patterns {
    ($level:ident, $domain:ident:
        $($name:literal: $from:literal $arrow:tt $to:literal $(if $($guard:ident $variables:tt)&&+)?;)*
    ) => {
        vec![$($crate::rewrite::rules::Rule {
            name: $name,
            level: $crate::target::Rewriting::$level,
            effect: effect!($arrow),
            body: $crate::rewrite::rules::Body::Pattern($crate::rewrite::rules::PatternRule {
                domain: $crate::graph::Domain::$domain,
                from: $crate::rewrite::pattern::Pattern::new($from),
                to: $crate::rewrite::template::Template::new($to),
                guard: |_found| true $($(&& guard!(_found.$guard $variables))+)?,
            }),
        }),*]
    };
}

/// A table of rules that are functions.
macro_rules! functions {
    ($($level:ident $name:literal $arrow:tt $function:ident;)*) => {
        vec![$($crate::rewrite::rules::Rule {
            name: $name,
            level: $crate::target::Rewriting::$level,
            effect: effect!($arrow),
            body: $crate::rewrite::rules::Body::Function($function),
        }),*]
    };
}

macro_rules! effect {
    (=>) => {
        $crate::rewrite::rules::Effect::Replace
    };
    (~) => {
        $crate::rewrite::rules::Effect::Offer
    };
}

macro_rules! guard {
    ($found:ident.$guard:ident($($variable:literal),*)) => {
        $found.$guard($($found.class($variable)),*)
    };
}

mod algebra;
mod contractions;
mod fast;
mod guards;
mod pointwise;
mod reductions;
mod stabilise;
mod views;

use std::sync::LazyLock;

use egg::Id;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    egraph::{Classes, EGraph, Term},
    pattern::{Outline, Pattern},
    saturate::Rewriter,
    template::Template,
};
use crate::{
    graph::{Domain, Pointwise},
    target::Rewriting,
};
use guards::Found;

/// Every rule, in the order in which they are tried.
pub static ALL: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let families = [
        pointwise::rules(),
        views::rules(),
        reductions::rules(),
        contractions::rules(),
        algebra::exact(),
        algebra::integer(),
        algebra::bits(),
        stabilise::sigmoid(),
        stabilise::softmax(),
        stabilise::mixtures(),
        stabilise::logarithms(),
        stabilise::hyperbolic(),
        stabilise::cancellation(),
        algebra::stable(),
        fast::rules(),
    ];
    families.into_iter().flatten().collect()
});

/// A way to rewrite one term.
pub struct Rule {
    /// What `explain` calls it.
    pub name: &'static str,
    /// The lowest level that allows it.
    pub level: Rewriting,
    pub effect: Effect,
    pub body: Body,
}

/// What becomes of the term that a rule matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It is dropped, whatever the result costs.
    Replace,
    /// It shares a class with the result, and extraction chooses.
    Offer,
}

/// How a rule finds its result.
pub enum Body {
    Pattern(PatternRule),
    /// Gives the class of the result, if the rule applies.
    Function(fn(&mut Rewriter, &Term) -> Option<Id>),
}

/// A rule that is data.
pub struct PatternRule {
    /// The types that it holds for: those of the root's last operand.
    pub domain: Domain,
    /// Its root is pointwise.
    pub from: Pattern,
    pub to: Template,
    pub guard: fn(&Found) -> bool,
}

impl Rule {
    /// The class that the rule makes of `term`, and the classes whose form that depended on.
    pub fn apply(&self, rewriter: &mut Rewriter, term: &Term) -> Option<(Id, Classes)> {
        match &self.body {
            Body::Function(function) => Some((function(rewriter, term)?, term.operands.clone())),
            Body::Pattern(rule) => rule.from.search_term(&rewriter.egraph, term).into_iter().find_map(|found| {
                let (bindings, reduction) = (found.resolve(rewriter)?, found.reduction.as_ref());
                (rule.guard)(&Found { egraph: &rewriter.egraph, bindings: &bindings, reduction }).then(|| {
                    let ty = rewriter.type_of(term);
                    (rule.to.build(rewriter, &ty, &bindings, reduction), found.matched.clone())
                })
            }),
        }
    }
}

/// The rules of one level, indexed by what they can match.
#[derive(Default)]
pub struct RuleSet {
    /// For a pointwise term, by its operation.
    patterns: FxHashMap<Pointwise, Vec<(&'static Rule, &'static PatternRule)>>,
    functions: Vec<&'static Rule>,
}

/// The rules that `level` allows.
pub fn at(level: Rewriting) -> &'static RuleSet {
    static SETS: LazyLock<[RuleSet; 3]> =
        LazyLock::new(|| [Rewriting::Exact, Rewriting::Stable, Rewriting::Fast].map(RuleSet::new));
    &SETS[level as usize]
}

impl RuleSet {
    fn new(level: Rewriting) -> RuleSet {
        let mut set = RuleSet::default();
        for rule in ALL.iter().filter(|rule| rule.level <= level) {
            match &rule.body {
                Body::Function(_) => set.functions.push(rule),
                Body::Pattern(body @ PatternRule { from: Pattern::Pointwise(root, _), .. }) => {
                    set.patterns.entry(*root).or_default().push((rule, body));
                }
                Body::Pattern(_) => panic!("bug in arraze: the root of `{}` is not pointwise", rule.name),
            }
        }
        set
    }

    /// The rules that may apply to `term`, in order.
    pub fn candidates(&'static self, egraph: &EGraph, term: &Term) -> impl Iterator<Item = &'static Rule> + use<> {
        let mut patterns = SmallVec::<[_; 8]>::new();
        if let Some(rules) = term.pointwise().and_then(|op| self.patterns.get(&op)) {
            let dtype = egraph[term.operands[term.operands.len() - 1]].data.ty.dtype;
            let outlines: SmallVec<[_; 3]> = term.operands.iter().map(|&class| Outline::of(egraph, class)).collect();
            let fitting = rules.iter().filter(|(_, body)| body.domain.contains(dtype) && body.from.may_fit(&outlines));
            patterns.extend(fitting.map(|&(rule, _)| rule));
        }
        self.functions.iter().copied().chain(patterns)
    }
}
