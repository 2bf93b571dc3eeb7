//! What is known of each array: the analyses that guards consult.

use smallvec::SmallVec;

use super::interval::Interval;
use crate::graph::{ArrayType, Op, Pointwise, Reducer, Scalar, View, infer};

/// What is known of the array that a class computes.
#[derive(Clone, Debug)]
pub struct Facts {
    /// Its type.
    pub ty: ArrayType,
    /// The literal that every element is. An [`Op::Size`] is never one.
    pub constant: Option<Scalar>,
    /// Bounds on its elements.
    pub range: Interval,
    /// If it is a sum of exponentials with positive weights, how many the formula spells. Otherwise 0.
    pub exponentials: u8,
    /// Whether it has more elements than the data that it is made from.
    pub spread: Spread,
}

/// How the elements of an array relate to those in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    /// One value, everywhere.
    Uniform,
    /// About one for each that is read.
    Plain,
    /// A smaller array, repeated.
    Repeated,
    /// A function of every pair of elements of smaller arrays. Its kernel is bound by arithmetic, not by memory.
    AllPairs,
}

impl Facts {
    /// An array of which only the type is known.
    pub fn unknown(ty: ArrayType) -> Facts {
        let spread = if ty.rank() == 0 { Spread::Uniform } else { Spread::Plain };
        Facts { range: Interval::of_type(ty.dtype), ty, constant: None, exponentials: 0, spread }
    }

    /// What follows for the result of `op`.
    pub fn of(op: &Op, operands: &[&Facts]) -> Facts {
        let types: SmallVec<[_; 4]> = operands.iter().map(|facts| &facts.ty).collect();
        let ty = infer(op, &types).unwrap_or_else(|rule| panic!("bug in arraze: `{op}` on {types:?} breaks: {rule}"));
        let mut facts = Facts::unknown(ty);
        match (op, operands) {
            (&Op::Literal(value), _) => (facts.constant, facts.range) = (Some(value), Interval::point(value)),
            (Op::View(view), &[x]) => {
                let repeats = matches!(view, View::Broadcast { .. }) && facts.ty.len() > x.ty.len();
                let spread = if repeats && x.spread == Spread::Plain { Spread::Repeated } else { x.spread };
                facts = Facts { ty: facts.ty, spread, ..*x };
            }
            (Op::Gather(_), &[x, ..]) => (facts.range, facts.exponentials) = (x.range, x.exponentials),
            (&Op::Pointwise(op), _) if op != Pointwise::Barrier && facts.ty.dtype.is_float() => {
                let ranges: SmallVec<[_; 4]> = operands.iter().map(|facts| facts.range).collect();
                let is_square = op == Pointwise::Mul && std::ptr::eq(operands[0], operands[1]);
                let range = if is_square { ranges[0].square() } else { Interval::of(op, &ranges) };
                facts.range = range.rounded_to(facts.ty.dtype);
                facts.exponentials = exponentials(op, operands);
                facts.spread = spread(operands);
            }
            (Op::Reduce(Reducer::Max | Reducer::Min, _), &[x]) if !x.ty.is_empty() => facts.range = x.range,
            (Op::Reduce(Reducer::Sum, _), &[x]) if x.ty.dtype.is_float() => {
                (facts.range, facts.exponentials) = (x.range.sum_of_many(), x.exponentials.min(1));
            }
            _ => {}
        }
        facts
    }
}

fn exponentials(op: Pointwise, operands: &[&Facts]) -> u8 {
    match (op, operands) {
        (Pointwise::Exp, _) => 1,
        (Pointwise::Add, [a, b]) if a.exponentials > 0 && b.exponentials > 0 => {
            a.exponentials.saturating_add(b.exponentials)
        }
        (Pointwise::Mul | Pointwise::Div, [terms, weight]) if weight.range.is_positive() => terms.exponentials,
        (Pointwise::Mul, [weight, terms]) if weight.range.is_positive() => terms.exponentials,
        _ => 0,
    }
}

fn spread(operands: &[&Facts]) -> Spread {
    let count = |spread| operands.iter().filter(|facts| facts.spread == spread).count();
    if count(Spread::AllPairs) > 0 || count(Spread::Repeated) > 1 {
        Spread::AllPairs
    } else if count(Spread::Uniform) == operands.len() {
        Spread::Uniform
    } else {
        Spread::Plain
    }
}
