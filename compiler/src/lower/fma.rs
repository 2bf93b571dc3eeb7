//! Fuses float products with the sums that use them: `a * b + c` becomes `fma a b c`.
//!
//! A fused product is not rounded. That is more accurate, except where a program counts on two roundings being alike.
//! So a product stays as it is:
//!
//! - if anything else uses it, which would see another value;
//! - in a difference of two products: `a * b - b * a` must be 0, and so must `0.7 * x - 0.7 * max(x)` at the maximum;
//! - if it is a square in a difference: `sqrt(c - x * x)` must not be NaN where `c` is that square, rounded.
//!
//! A difference counts however its sign is spelled, and a product also when it is seen through views and choices.

use crate::graph::{Builder, Graph, Id, Node, Op, Pointwise::*, Reducer};

/// Places every `fma` and `SumOfProducts`. The products that they absorb are left dead.
pub fn place(graph: Graph) -> Graph {
    let analysis = Analysis::of(&graph);
    if graph.nodes().all(|(id, node)| analysis.uses[id.index()] == 0 || analysis.fusible_operand(node).is_none()) {
        return graph;
    }
    graph.rebuild(|b, id, operands| {
        let node = &graph[id];
        match analysis.fusible_operand(node) {
            Some(position) => fuse(b, &node.op, operands, position),
            None => b.add(node.op.clone(), operands),
        }
    })
}

/// `op` on `operands`, of which the one at `position` is a product, perhaps negated.
fn fuse(b: &mut Builder, op: &Op, operands: &[Id], position: usize) -> Id {
    let is_subtracted = |operand| *op == Op::Pointwise(Sub) && operand == 1;
    let negated_if = |b: &mut Builder, negate: bool, x| if negate { b.apply(Neg, &[x]) } else { x };
    let (mut product, mut negate) = (operands[position], is_subtracted(position));
    while b.graph[product].op == Op::Pointwise(Neg) {
        (product, negate) = (b.graph[product].operands[0], !negate);
    }
    let (x, y) = (b.graph[product].operands[0], b.graph[product].operands[1]);
    let x = negated_if(b, negate, x);
    if let Op::Reduce(_, axes) = op {
        return b.add(Op::Reduce(Reducer::SumOfProducts, axes.clone()), &[x, y]);
    }
    let addend = negated_if(b, is_subtracted(1 - position), operands[1 - position]);
    b.apply(Fma, &[x, y, addend])
}

/// How a node would look as a term of a sum.
#[derive(Clone, Copy)]
struct Term {
    /// The node that it is, but for negation.
    magnitude: Id,
    /// Whether it is written with an odd number of minus signs, its factors' included.
    has_minus: bool,
    /// Whether some of its elements are rounded products.
    holds_products: bool,
    /// Whether it is a product of a value with itself, but for negation.
    is_square: bool,
    /// Whether it is a float product, perhaps negated, that has one user.
    is_absorbable: bool,
}

struct Analysis {
    uses: Vec<u32>,
    terms: Vec<Term>,
}

impl Analysis {
    fn of(graph: &Graph) -> Analysis {
        let mut analysis = Analysis { uses: graph.use_counts(), terms: Vec::new() };
        for (id, node) in graph.nodes() {
            let term = analysis.term(id, node);
            analysis.terms.push(term);
        }
        analysis
    }

    fn term(&self, id: Id, node: &Node) -> Term {
        let operand = |position: usize| self.terms[node.operands[position].index()];
        let has_one_user = self.uses[id.index()] == 1;
        let plain =
            Term { magnitude: id, has_minus: false, holds_products: false, is_square: false, is_absorbable: false };
        match &node.op {
            _ if !node.ty.dtype.is_float() => plain,
            Op::Literal(value) => Term { has_minus: value.to_f64() < 0.0, ..plain },
            Op::Pointwise(Neg) => {
                let x = operand(0);
                Term { has_minus: !x.has_minus, is_absorbable: x.is_absorbable && has_one_user, ..x }
            }
            Op::Pointwise(Mul) => Term {
                magnitude: id,
                has_minus: operand(0).has_minus != operand(1).has_minus,
                holds_products: true,
                is_square: operand(0).magnitude == operand(1).magnitude,
                is_absorbable: has_one_user,
            },
            // These pass on some of their operands' elements unchanged, but for the sign.
            Op::View(_)
            | Op::Concatenate(_)
            | Op::Update(_)
            | Op::Gather(_)
            | Op::Check(_)
            | Op::Reduce(Reducer::Max | Reducer::Min, _)
            | Op::Pointwise(Select | Maximum | Minimum | Abs) => {
                let sources = || (0..node.operands.len()).map(operand);
                let product = sources().find(|source| source.holds_products);
                Term { has_minus: product.unwrap_or(operand(0)).has_minus, holds_products: product.is_some(), ..plain }
            }
            _ => plain,
        }
    }

    /// The position of the operand that `node` may absorb.
    fn fusible_operand(&self, node: &Node) -> Option<usize> {
        let term = |position: usize| self.terms[node.operands[position].index()];
        match node.op {
            Op::Reduce(Reducer::Sum, _) => term(0).is_absorbable.then_some(0),
            Op::Pointwise(op @ (Add | Sub)) => {
                let minus = [term(0).has_minus, term(1).has_minus != (op == Sub)];
                if minus[0] != minus[1] && term(0).holds_products && term(1).holds_products {
                    return None;
                }
                (0..2).find(|&position| {
                    term(position).is_absorbable && !(term(position).is_square && minus != [false; 2])
                })
            }
            _ => None,
        }
    }
}
