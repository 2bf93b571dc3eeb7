//! The graph's operations as a language for egg.

use std::{cmp::Ordering, hash, ops::Deref, rc::Rc};

use egg::{DidMerge, Id};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::facts::Facts;
use crate::graph::{ArrayType, Op, Pointwise};

/// Classes of [`Term`]s that compute one array, each with its [`Facts`].
pub type EGraph = egg::EGraph<Term, Context>;

/// The operands of a term.
pub type Classes = SmallVec<[Id; 4]>;

/// A search looks at this many terms of a class, so that a crowded class cannot make the pass quadratic.
const SEARCHED_TERMS: usize = 8;

/// An operation on classes: egg's e-node.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term {
    pub op: Operator,
    pub operands: Classes,
}

impl Term {
    /// Its operation, if that is pointwise.
    pub fn pointwise(&self) -> Option<Pointwise> {
        if let Op::Pointwise(op) = *self.op { Some(op) } else { None }
    }

    /// The same value with the operands exchanged, if the operation commutes. `maximum` does not, at signed zeros.
    pub fn mirrored(&self) -> Option<Term> {
        use Pointwise::*;
        match (self.pointwise()?, &self.operands[..]) {
            (Add | Mul | MulOrZero | And | Or | Xor | Eq | Ne, &[a, b]) if a != b => {
                Some(Term { op: self.op.clone(), operands: Classes::from_slice(&[b, a]) })
            }
            _ => None,
        }
    }
}

impl egg::Language for Term {
    type Discriminant = usize;

    fn discriminant(&self) -> usize {
        self.op.number
    }

    fn matches(&self, other: &Term) -> bool {
        self.op == other.op && self.operands.len() == other.operands.len()
    }

    fn children(&self) -> &[Id] {
        &self.operands
    }

    fn children_mut(&mut self) -> &mut [Id] {
        &mut self.operands
    }
}

/// The terms of a class that rules may match.
pub fn terms(egraph: &EGraph, class: Id) -> impl Iterator<Item = &Term> {
    egraph[class].iter().take(SEARCHED_TERMS)
}

/// An interned [`Op`]: small, quick to hash, and ordered by first appearance, which every run repeats.
#[derive(Clone, Debug)]
pub struct Operator {
    number: usize,
    op: Rc<Op>,
}

impl Deref for Operator {
    type Target = Op;

    fn deref(&self) -> &Op {
        &self.op
    }
}

impl PartialEq for Operator {
    fn eq(&self, other: &Operator) -> bool {
        self.number == other.number
    }
}

impl Eq for Operator {}

impl hash::Hash for Operator {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}

impl PartialOrd for Operator {
    fn partial_cmp(&self, other: &Operator) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Operator {
    fn cmp(&self, other: &Operator) -> Ordering {
        self.number.cmp(&other.number)
    }
}

/// What the terms of one e-graph share: egg's analysis.
pub struct Context {
    parameters: Vec<ArrayType>,
    operators: FxHashMap<Rc<Op>, Operator>,
}

impl Context {
    /// The context of a function with parameters of these types.
    pub fn new(parameters: Vec<ArrayType>) -> Context {
        Context { parameters, operators: FxHashMap::default() }
    }

    /// `op` on these classes.
    pub fn term(&mut self, op: Op, operands: &[Id]) -> Term {
        let op = self.operators.get(&op).cloned().unwrap_or_else(|| {
            let operator = Operator { number: self.operators.len(), op: Rc::new(op) };
            self.operators.insert(operator.op.clone(), operator.clone());
            operator
        });
        Term { op, operands: Classes::from_slice(operands) }
    }
}

impl egg::Analysis<Term> for Context {
    type Data = Facts;

    fn make(egraph: &mut EGraph, term: &Term, _: Id) -> Facts {
        if let Op::Parameter(number) = *term.op {
            return Facts::unknown(egraph.analysis.parameters[number].clone());
        }
        let operands: SmallVec<[_; 4]> = term.operands.iter().map(|&class| &egraph[class].data).collect();
        Facts::of(&term.op, &operands)
    }

    /// Alternatives agree up to rounding, so the facts of either serve. Narrowing them would send a wave of updates
    /// through users that rules will not look at again.
    fn merge(&mut self, kept: &mut Facts, other: Facts) -> DidMerge {
        assert_eq!(kept.ty, other.ty, "bug in arraze: a rule changed an array's type");
        DidMerge(false, false)
    }
}
