//! Ways to tell the compiler how to differentiate a function.

use std::cell::Cell;

use super::closure::{Call, Closure, on_leaves};
use crate::{
    graph::{ArrayType, Body, RegionKind, Rule},
    trace::Value,
    tree::{Differentiable, Flat, Structure, Tree, disassemble, reassemble},
};

/// How many rules may be traced one inside another. It bounds the order of derivatives through rules that call each other.
const MAX_RULE_DEPTH: usize = 6;

/// `f(x)`, whose intermediates a gradient computes again and does not store.
#[track_caller]
pub fn checkpoint<X: Tree, Y: Tree>(x: X, f: impl Fn(X) -> Y) -> Y {
    let (call, x) = (Call::of("checkpoint"), disassemble(&x));
    let f = call.trace(&call.types(&x.leaves), 0, &on_leaves(&x.structure, f));
    f.tree(call.region(RegionKind::Checkpoint, &f, [&x.leaves, &[]], &f.results))
}

/// `y = f(x)` with the derivative `tangent(x, y, dx)`, which serves both modes and every order.
///
/// A `tangent` that is not linear in `dx` is an error, and so is a derivative through a value that `f` captures.
#[track_caller]
pub fn custom_jvp<X: Differentiable, Y: Differentiable>(x: X, f: impl Fn(X) -> Y, tangent: impl Fn(X, Y, X) -> Y) -> Y {
    let (call, x) = (Call::of("custom_jvp"), disassemble(&x));
    let f = call.trace(&call.types(&x.leaves), 0, &on_leaves(&x.structure, f));
    let (input, output) = (Side::of_arguments(call, &x), Side::of_results(&f));
    let rule = call.trace_rule("tangent", [&input, &output, &input], &output, &|[x, y, dx]| {
        disassemble(&tangent(input.tree(x), output.tree(y), input.tree(dx)))
    });
    f.tree(call.custom(&f, &x.leaves, rule, Rule::Forward))
}

/// As [`custom_jvp`], with the gradient `pullback(x, y, dy)`, which need not be linear. It has no forward mode.
#[track_caller]
pub fn custom_vjp<X: Differentiable, Y: Differentiable>(
    x: X,
    f: impl Fn(X) -> Y,
    pullback: impl Fn(X, Y, Y) -> X,
) -> Y {
    let (call, x) = (Call::of("custom_vjp"), disassemble(&x));
    let f = call.trace(&call.types(&x.leaves), 0, &on_leaves(&x.structure, f));
    let (input, output) = (Side::of_arguments(call, &x), Side::of_results(&f));
    let rule = call.trace_rule("gradient", [&input, &output, &output], &input, &|[x, y, dy]| {
        disassemble(&pullback(input.tree(x), output.tree(y), output.tree(dy)))
    });
    f.tree(call.custom(&f, &x.leaves, rule, Rule::Reverse))
}

/// The form of a function's argument or of its result.
struct Side {
    structure: Structure,
    types: Vec<ArrayType>,
}

impl Side {
    fn of_arguments(call: Call, x: &Flat<Value>) -> Side {
        Side { structure: x.structure.clone(), types: call.types(&x.leaves) }
    }

    fn of_results(f: &Closure) -> Side {
        Side { structure: f.structure.clone(), types: f.results.clone() }
    }

    fn tree<X: Tree>(&self, leaves: Vec<Value>) -> X {
        reassemble(&self.structure, leaves)
    }
}

impl Call {
    /// Traces a rule, unless it lies too deep inside others. It returns a `role`, which must have the form `result`.
    fn trace_rule(
        self,
        role: &str,
        parameters: [&Side; 3],
        result: &Side,
        rule: &dyn Fn([Vec<Value>; 3]) -> Flat<Value>,
    ) -> Option<Closure> {
        let _level = RuleLevel::enter()?;
        let types: Vec<_> = parameters.iter().flat_map(|side| side.types.clone()).collect();
        Some(self.trace(&types, 0, &|leaves| {
            let mut leaves = leaves.into_iter();
            let returned = rule(parameters.map(|side| leaves.by_ref().take(side.types.len()).collect()));
            self.check_like(role, &returned, &result.structure, &result.types);
            returned
        }))
    }

    fn custom(self, f: &Closure, x: &[Value], rule: Option<Closure>, kind: fn(Body) -> Rule) -> Vec<Value> {
        let (rule, captures) = rule.map_or((Rule::TooDeep, Vec::new()), |rule| (kind(rule.body), rule.captures));
        self.region(RegionKind::Custom(rule), f, [x, &captures], &f.results)
    }
}

thread_local! {
    static RULE_DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Counts one rule as being traced, until it is dropped.
struct RuleLevel;

impl RuleLevel {
    fn enter() -> Option<RuleLevel> {
        (RULE_DEPTH.get() < MAX_RULE_DEPTH).then(|| {
            RULE_DEPTH.set(RULE_DEPTH.get() + 1);
            RuleLevel
        })
    }
}

impl Drop for RuleLevel {
    fn drop(&mut self) {
        RULE_DEPTH.set(RULE_DEPTH.get() - 1);
    }
}
