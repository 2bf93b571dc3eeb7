//! Each pattern rule, tested on its own left side. A rule that cannot be made to fire fails.

use egg::Symbol;
use rustc_hash::FxHashMap;

use super::{arguments, identical, parameter, rewritten, run};
use crate::{
    graph::{DType, Graph, HostArray, Id, Op, Pointwise, Scalar, Site},
    interpret::widened,
    rewrite::{
        pattern::Pattern,
        rules::{self, Body, Rule},
    },
    target::Rewriting,
    with_dtype,
};

const SHAPE: [usize; 2] = [250, 2];
const INF: f64 = f64::INFINITY;
/// Moderate enough for the formula as written, in `f64`, to be the reference. Infinities saturate in integers.
const VALUES: [f64; 15] = [f64::NAN, INF, -INF, 0.0, -0.0, 1.0, -1.0, 2.0, -2.0, 0.5, 0.3, -0.7, 1e-3, 4.5, -4.25];
/// How many ways of making a rule fire are checked, for each type.
const WITNESSES: usize = 5;

/// What a variable may stand for. Between them they satisfy every guard.
#[derive(Clone, Copy)]
enum Filler {
    Parameter,
    Constant,
    Magnitude,
    Exponential,
    Positive,
    OppositeOfFirst,
}

const FILLERS: [Filler; 6] = {
    use Filler::*;
    [Parameter, Constant, Magnitude, Exponential, Positive, OppositeOfFirst]
};

/// The graph of a pattern, whose variables are filled as the digits of `choice` say.
struct Instance {
    graph: Graph,
    choice: usize,
    variables: FxHashMap<Symbol, Id>,
    first: Option<Id>,
}

impl Instance {
    fn of(pattern: &Pattern, dtype: DType, choice: usize) -> Option<Graph> {
        let mut instance = Instance { graph: Graph::default(), choice, variables: FxHashMap::default(), first: None };
        let root = instance.build(pattern, dtype)?;
        instance.graph.set_results(vec![root]);
        Some(instance.graph)
    }

    fn apply(&mut self, op: Pointwise, operands: &[Id]) -> Option<Id> {
        self.graph.try_add(Op::Pointwise(op), operands, Site::caller()).ok()
    }

    fn number(&mut self, dtype: DType, value: f64) -> Id {
        self.graph.at(Site::caller()).full(&SHAPE, Scalar::from_f64(dtype, value))
    }

    fn build(&mut self, pattern: &Pattern, dtype: DType) -> Option<Id> {
        match pattern {
            Pattern::Number(value) => Some(self.number(dtype, *value)),
            Pattern::Variable(name) if self.variables.contains_key(name) => Some(self.variables[name]),
            Pattern::Variable(name) => {
                let id = self.fill(dtype)?;
                self.variables.insert(*name, id);
                self.first.get_or_insert(id);
                Some(id)
            }
            Pattern::Pointwise(op, patterns) => {
                let dtype = |position| if (*op, position) == (Pointwise::Select, 0) { DType::Bool } else { dtype };
                let operands = patterns.iter().enumerate().map(|(at, pattern)| self.build(pattern, dtype(at)));
                let operands: Vec<_> = operands.collect::<Option<_>>()?;
                self.apply(*op, &operands)
            }
            Pattern::Reduce(reducer, pattern) => {
                let x = self.build(pattern, dtype)?;
                let mut builder = self.graph.at(Site::caller());
                let reduced = builder.reduce(*reducer, x, &[1]);
                Some(builder.unreduce(reduced, &SHAPE, &[1]))
            }
        }
    }

    fn fill(&mut self, dtype: DType) -> Option<Id> {
        let filler = FILLERS[self.choice % FILLERS.len()];
        self.choice /= FILLERS.len();
        let x = parameter(&mut self.graph, dtype, &SHAPE);
        match filler {
            Filler::Parameter => Some(x),
            Filler::Constant => Some(self.number(dtype, 3.0 + self.variables.len() as f64 * 2.0)),
            Filler::Magnitude => self.apply(Pointwise::Abs, &[x]),
            Filler::Exponential => {
                let operands = [x, self.number(dtype, 1.5)];
                let exponent = self.apply(Pointwise::Minimum, &operands)?;
                self.apply(Pointwise::Exp, &[exponent])
            }
            Filler::Positive => {
                let operands = [self.apply(Pointwise::Abs, &[x])?, self.number(dtype, 0.25)];
                self.apply(Pointwise::Add, &operands)
            }
            Filler::OppositeOfFirst => self.apply(Pointwise::Neg, &[self.first?]),
        }
    }
}

/// Checks what `level` promises of each element.
fn assert_allowed(before: &Graph, after: &Graph, level: Rewriting) {
    let inputs = arguments(before, &VALUES);
    let (written, got, exact) = (run(before, &inputs), run(after, &inputs), run(&widened(before), &inputs));
    // A NaN that is still there without the infinities comes from a NaN input or a domain error, not from overflow.
    let tamed =
        run(&widened(before), &arguments(before, &VALUES.map(|x| if x.is_infinite() { x.signum() * 2.5 } else { x })));
    for (at, (&written, &got)) in written.iter().zip(&got).enumerate() {
        let (value, exact) = (got.to_f64(), exact[at].to_f64());
        let allowed = match level {
            _ if identical(written, got) => true,
            Rewriting::Exact => false,
            _ if exact.is_nan() => value.is_nan() || !tamed[at].to_f64().is_nan(),
            _ if exact.is_infinite() => value == exact,
            // Where the formula is ill conditioned, each form is off by its own share of the same bound.
            _ => (value - exact).abs() <= 2e-6 * (1.0 + exact.abs()) + 2.0 * (written.to_f64() - exact).abs(),
        };
        let inputs = || inputs.iter().map(|array| element(array, at)).collect::<Vec<_>>();
        assert!(allowed, "at {:?}, {written} (exactly {exact}) became {got}, from\n{before}\nto\n{after}", inputs());
    }
}

fn element(array: &HostArray, at: usize) -> Scalar {
    with_dtype!(array.dtype(), T => Scalar::new(array.as_slice::<T>()[at]))
}

/// How many instances of its pattern `rule` fires on, having checked them.
fn check(rule: &Rule, pattern: &Pattern, dtype: DType) -> usize {
    let Some(plain) = Instance::of(pattern, dtype, 0) else { return 0 };
    let choices = 0..FILLERS.len().pow(plain.parameters().len() as u32);
    let witnesses = choices.filter_map(|choice| Instance::of(pattern, dtype, choice)).filter_map(|before| {
        let (after, fired) = rewritten(&before, rule.level);
        fired.iter().any(|&fired| std::ptr::eq(fired, rule)).then(|| assert_allowed(&before, &after, rule.level))
    });
    witnesses.take(WITNESSES).count()
}

fn check_rules_of(level: Rewriting) {
    for rule in rules::ALL.iter().filter(|rule| rule.level == level) {
        let Body::Pattern(body) = &rule.body else { continue };
        let types = [DType::F32, DType::F64, DType::I32, DType::U8, DType::Bool];
        let firings: usize =
            types.into_iter().filter(|&t| body.domain.contains(t)).map(|t| check(rule, &body.from, t)).sum();
        assert!(firings > 0, "`{}` never fires on {:?}", rule.name, body.from);
    }
}

#[test]
fn each_exact_rule_keeps_every_bit() {
    check_rules_of(Rewriting::Exact);
}

#[test]
fn each_stable_rule_keeps_its_accuracy_and_its_nans() {
    check_rules_of(Rewriting::Stable);
}

#[test]
fn each_fast_rule_stays_close_and_keeps_its_nans() {
    check_rules_of(Rewriting::Fast);
}
