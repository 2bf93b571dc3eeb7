//! The right side of a rule, such as `(neg (softplus (neg ?x)))`, and how it is built.
//!
//! A number takes the type and shape of the operand beside it. `(sum ?x)`, `(max ?x)` and `(logsumexp ?x)` reduce
//! along the axes of the reduction that was matched, and are seen through the same views. `(lane_max ?x)` instead
//! repeats the maximum along those axes again. Any other name is a pointwise operation or one of [`SHORTHANDS`].

use egg::{Id, Symbol};

use super::{
    egraph::Classes,
    pattern::{Bindings, Place, Reduction, parse, pointwise_named},
    saturate::Rewriter,
};
use crate::graph::{ArrayType, Axes, Op, Pointwise, Reducer, Scalar};

/// Functions of `?a`, `?b` and so on that templates may call. Each operand is built once.
const SHORTHANDS: &[(&str, &str)] = &[
    ("square", "(mul ?a ?a)"),
    ("finite_or_0", "(select (lt (abs ?a) inf) ?a 0)"),
    // A shift cancels, so it has no derivative. An infinite one would turn `[-inf, -inf]` into NaN.
    ("as_shift", "(stop_gradient (finite_or_0 ?a))"),
    ("peak", "(as_shift (max ?a))"),
    ("lane_peak", "(as_shift (lane_max ?a))"),
    ("minus_peak", "(sub ?a (lane_peak ?a))"),
    ("if_weighted", "(select (eq ?b 0) -inf ?a)"),
    // `b * exp(a - c)`. Where the weight `b` is zero, `a` may be far above the shift, and must not make `0 * inf`.
    ("shifted_term", "(mul ?b (exp (sub (select (and (eq ?b 0) (overflows (sub ?a ?c))) ?c ?a) ?c)))"),
    ("overflows", "(and (lt 88 ?a) (lt ?a inf))"),
    ("ln_mixture", "(add (peak (if_weighted ?a ?b)) (ln (sum (shifted_term ?a ?b (lane_peak (if_weighted ?a ?b))))))"),
    ("ln_two_terms", "(add ?e (ln (add (shifted_term ?a ?b ?e) (shifted_term ?c ?d ?e))))"),
    // `ln(exp(a) + exp(b))`. Each branch is smooth, which `maximum` and `abs` are not at a tie.
    ("ln_add_exp", "(ln_add_exp_descending (select (lt ?a ?b) ?b ?a) (select (lt ?a ?b) ?a ?b))"),
    ("ln_add_exp_descending", "(add ?a (softplus (sub ?b (finite_or_0 ?a))))"),
    // The first cancels near one half, and the second near 0.
    ("logit_by_logs", "(sub (ln ?a) (ln_1p (neg ?a)))"),
    ("logit_by_ln_1p", "(ln_1p (div (sub (mul 2 ?a) 1) (sub 1 ?a)))"),
];

/// A tree to build.
#[derive(Debug)]
pub enum Template {
    Variable(Symbol),
    Number(f64),
    Pointwise(Pointwise, Vec<Template>),
    Reduce(Reducer, Box<Template>),
    LaneMax(Box<Template>),
    Call(Box<Template>, Vec<Template>),
}

impl Template {
    /// Reads an s-expression.
    pub fn new(text: &str) -> Template {
        parse(text, |name, mut operands| match (name.as_str(), operands.len()) {
            (variable, 0) if variable.starts_with('?') => Some(Template::Variable(name)),
            (number, 0) => number.parse().ok().map(Template::Number),
            ("sum", 1) => Some(Template::Reduce(Reducer::Sum, operands.pop()?.into())),
            ("max", 1) => Some(Template::Reduce(Reducer::Max, operands.pop()?.into())),
            ("logsumexp", 1) => Some(Template::Reduce(Reducer::LogSumExp, operands.pop()?.into())),
            ("lane_max", 1) => Some(Template::LaneMax(operands.pop()?.into())),
            (op, arity) => match SHORTHANDS.iter().find(|(shorthand, _)| *shorthand == op) {
                Some((_, body)) => Some(Template::Call(Template::new(body).into(), operands)),
                None => Some(Template::Pointwise(pointwise_named(op, arity)?, operands)),
            },
        })
    }

    /// Builds the tree. If it is a bare number, it has the type `ty`.
    pub fn build(&self, rewriter: &mut Rewriter, ty: &ArrayType, bound: &Bindings, frame: Option<&Reduction>) -> Id {
        let reduction = || frame.expect("a template reduces only where its pattern does");
        match self {
            Template::Variable(name) => bound.get(*name),
            Template::Number(number) => rewriter.full(&ty.shape, Scalar::from_f64(ty.dtype, *number)),
            Template::Pointwise(op, templates) => {
                let mut operands: Classes = templates.iter().map(|_| Id::default()).collect();
                let mut ty = ty.clone();
                let is_number = |&position: &usize| matches!(templates[position], Template::Number(_));
                let positions = 0..templates.len();
                for position in positions.clone().filter(|p| !is_number(p)).chain(positions.filter(is_number)) {
                    operands[position] = templates[position].build(rewriter, &ty, bound, frame);
                    ty = rewriter.facts(operands[position]).ty.clone();
                }
                rewriter.apply(*op, &operands)
            }
            Template::Reduce(reducer, template) => {
                let x = template.build(rewriter, ty, bound, frame);
                let reduced = rewriter.add(Op::Reduce(*reducer, reduction().axes.clone()), &[x]);
                Place::seen_through(&reduction().views, reduced, rewriter)
            }
            Template::LaneMax(template) => {
                let x = template.build(rewriter, ty, bound, frame);
                let (shape, axes) = (rewriter.shape(x), &reduction().axes);
                let kept: Axes = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
                let maximum = rewriter.add(Op::Reduce(Reducer::Max, axes.clone()), &[x]);
                rewriter.broadcast(maximum, &shape, &kept)
            }
            Template::Call(body, templates) => {
                let mut arguments = Bindings::default();
                for (name, template) in ["?a", "?b", "?c", "?d", "?e"].into_iter().zip(templates) {
                    arguments.bind(name.into(), template.build(rewriter, ty, bound, frame));
                }
                body.build(rewriter, ty, &arguments, frame)
            }
        }
    }
}
