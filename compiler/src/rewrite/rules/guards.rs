//! The conditions that rules put on their variables.

use std::sync::LazyLock;

use egg::Id;

use crate::{
    graph::{Op, Pointwise},
    rewrite::{
        egraph::{EGraph, terms},
        facts::{Facts, Spread},
        pattern::{Bindings, Pattern, Reduction},
    },
};

/// The exponential of anything smaller, and sums and ratios of those, are far from the limits of `f32`.
const TAME_EXPONENT: f64 = 20.0;
/// The product or quotient of two numbers between this and its reciprocal is a normal `f32`.
const MODERATE: f64 = 1e18;
/// The longest sum of exponentials, written term by term, that a logarithm is moved into.
const MAX_EXPONENTIALS: u8 = 16;

/// A match, for guards to examine.
pub struct Found<'a> {
    pub egraph: &'a EGraph,
    pub bindings: &'a Bindings,
    pub reduction: Option<&'a Reduction>,
}

impl Found<'_> {
    /// What a variable stands for.
    pub fn class(&self, variable: &str) -> Id {
        self.bindings.get(variable.into())
    }

    fn facts(&self, x: Id) -> &Facts {
        &self.egraph[x].data
    }

    fn value(&self, x: Id) -> Option<f64> {
        self.facts(x).constant.map(|value| value.to_f64())
    }

    fn operands(&self, x: Id, op: Pointwise) -> impl Iterator<Item = &[Id]> {
        terms(self.egraph, x).filter(move |term| *term.op == Op::Pointwise(op)).map(|term| &term.operands[..])
    }

    fn same(&self, x: Id, y: Id) -> bool {
        self.egraph.find(x) == self.egraph.find(y)
    }

    /// Whether the type of `x` has negative numbers.
    pub fn signed(&self, x: Id) -> bool {
        let dtype = self.facts(x).ty.dtype;
        dtype.is_float() || dtype.is_signed()
    }

    /// Whether `x` is a literal.
    pub fn constant(&self, x: Id) -> bool {
        self.value(x).is_some()
    }

    /// Whether `x` is a literal that is far from zero and from infinity.
    pub fn moderate(&self, x: Id) -> bool {
        self.value(x).is_some_and(|value| (MODERATE.recip()..MODERATE).contains(&value.abs()))
    }

    /// Whether `x` is 0 or more, where it is not NaN.
    pub fn non_negative(&self, x: Id) -> bool {
        self.facts(x).range.is_non_negative()
    }

    /// Whether `x` is more than 0, where it is not NaN.
    pub fn positive(&self, x: Id) -> bool {
        self.facts(x).range.is_positive()
    }

    /// Whether `x` is spelled as minus `y`: `-a` and `a`, `a - b` and `b - a`, `-2 * a` and `2 * a`.
    pub fn opposite(&self, x: Id, y: Id) -> bool {
        let negates = |x, y| self.operands(x, Pointwise::Neg).any(|operands| self.same(operands[0], y));
        let plainly = |x, y| negates(x, y) || negates(y, x) || self.value(x).is_some_and(|x| Some(-x) == self.value(y));
        let both_are = |op, fit: &dyn Fn(&[Id], &[Id]) -> bool| {
            self.operands(x, op).any(|x| self.operands(y, op).any(|y| fit(x, y)))
        };
        let one_sign = |a, b, c, d| self.same(a, c) && plainly(b, d) || plainly(a, c) && self.same(b, d);
        plainly(x, y)
            || both_are(Pointwise::Sub, &|x, y| self.same(x[0], y[1]) && self.same(x[1], y[0]))
            || both_are(Pointwise::Mul, &|x, y| one_sign(x[0], x[1], y[0], y[1]) || one_sign(x[0], x[1], y[1], y[0]))
            || both_are(Pointwise::Div, &|x, y| one_sign(x[0], x[1], y[0], y[1]))
    }

    /// Whether `x` is `y` or its opposite.
    pub fn same_magnitude(&self, x: Id, y: Id) -> bool {
        self.same(x, y) || self.opposite(x, y)
    }

    /// Whether `x` is a short sum of exponentials.
    pub fn exponentials(&self, x: Id) -> bool {
        (1..=MAX_EXPONENTIALS).contains(&self.facts(x).exponentials)
    }

    /// Whether the matched sum of `exp(x)` may overflow or vanish: `x` is not small, and has not been shifted by its
    /// maximum along the same axes.
    pub fn unshifted(&self, x: Id) -> bool {
        static SHIFTS: LazyLock<[Pattern; 2]> =
            LazyLock::new(|| ["(sub ?x (max ?x))", "(sub ?x (stop_gradient ?shift))"].map(Pattern::new));
        let axes = self.reduction.map(|reduction| &reduction.axes);
        let mut shifts = SHIFTS.iter().flat_map(|pattern| pattern.search_class(self.egraph, x));
        let is_shifted = shifts.any(|shift| match &shift.reduction {
            Some(max) => Some(&max.axes) == axes && shift.places[0].1.class == shift.places[1].1.class,
            None => true,
        });
        !is_shifted && self.facts(x).range.magnitude().high > TAME_EXPONENT
    }

    /// Whether squaring `x` may overflow or vanish, in a kernel with time to spare. Over all pairs of points,
    /// arithmetic is the whole cost.
    pub fn worth_scaling(&self, x: Id) -> bool {
        self.facts(x).spread != Spread::AllPairs
    }

    /// Whether one reciprocal of `x` would serve many divisions. Drivers see to powers of two themselves.
    pub fn worth_inverting(&self, x: Id) -> bool {
        match self.value(x) {
            Some(value) => self.moderate(x) && libm::frexp(value.abs()).0 != 0.5,
            None => matches!(self.facts(x).spread, Spread::Uniform | Spread::Repeated) && self.facts(x).ty.len() > 1,
        }
    }
}
