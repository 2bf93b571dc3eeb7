//! Applies users' own derivative rules.
//!
//! A linear function is its own derivative, so a linear rule is applied by differentiating it at zero. That way it gains
//! symbolic zeros and the guard against untaken branches, and whatever it is written with, it can be transposed.

use rustc_hash::FxHashMap;

use super::{
    algebra::{Flow, instantiate},
    has_regions,
    jvp::{Dual, Mode, influences, pullback, push},
    scan::linear_operands,
};
use crate::{
    error::{Error, ErrorKind, Report, Result},
    graph::{Body, Builder, Combiner, Graph, Id, Op, Pointwise, Reducer, Region, RegionKind, Rule, Site},
};

/// The tangents of `outputs`, the results of `body` on `operands`, by `rule`.
pub fn tangents(
    builder: &mut Builder,
    body: &Body,
    rule: &Rule,
    operands: &[Dual],
    outputs: &[Id],
    mode: Mode,
) -> Result<Vec<Option<Flow>>> {
    let (inputs, captures) = operands.split_at(body.parameters().len());
    let (arguments, captured) = inputs.split_at(body.arity());
    let matters = influences(body, body.results());
    let is_used = body.parameters()[body.arity()..].iter().map(|id| matters[id.index()]);
    if captured.iter().zip(is_used).any(|(value, is_used)| is_used && value.tangent.is_some()) {
        return Err(refusal(
            "a function with its own derivative rule captures a value that is being differentiated",
            (builder.site, "the rule says nothing of that value"),
            "pass the value as part of the argument, or through `stop_gradient`",
        ));
    }
    if arguments.iter().all(|value| value.tangent.is_none()) {
        return Ok(Vec::new());
    }
    match (rule, mode) {
        (Rule::Forward(rule), _) => {
            let point = [&Dual::values(arguments), outputs].concat();
            if let Some(site) = nonlinearity(rule, point.len()) {
                return Err(refusal(
                    "the rule given to `custom_jvp` is not linear in its tangent",
                    (site, "doubling the tangent does not double this"),
                    "a tangent may be added to another, rearranged, summed, and scaled by what does not depend on it",
                ));
            }
            let seeds: Vec<_> = arguments.iter().map(|x| x.tangent).collect();
            apply_linear(builder, rule, &point, &seeds, &Dual::values(captures), mode)
        }
        (Rule::Reverse(_), Mode::Reverse) => {
            let region = Region { kind: RegionKind::Custom(rule.clone()), body: body.clone() };
            Ok(pullback(builder, region, operands, outputs))
        }
        (Rule::Reverse(_), Mode::Forward) => Err(refusal(
            "`custom_vjp` has no forward mode",
            (builder.site, "a `jvp` passes through this"),
            "`custom_jvp` serves both modes",
        )),
        (Rule::TooDeep, _) => Err(refusal(
            "this derivative is of too high an order for rules that call each other",
            (builder.site, "its rule lies too deep inside other rules"),
            "a rule that uses the function's result, which it is given, serves every order",
        )),
    }
}

/// The cotangents of a function's arguments, by its `rule`. `point` is the arguments, then the results.
pub fn cotangents(
    builder: &mut Builder,
    rule: &Body,
    point: &[Id],
    seeds: &[Option<Flow>],
    captures: &[Id],
) -> Result<Vec<Option<Flow>>> {
    if !has_regions(rule) && nonlinearity(rule, point.len()).is_none() {
        return apply_linear(builder, rule, point, seeds, captures, Mode::Forward);
    }
    // A pullback need not be linear: it may clip a gradient.
    let masked = seeds.iter().flatten().any(|seed| seed.masked);
    let types = rule.parameters()[point.len()..].iter().map(|&id| &rule[id].ty);
    let seeds: Vec<Id> = seeds.iter().zip(types).map(|(&seed, ty)| instantiate(builder, seed, ty)).collect();
    let results = builder.inline(rule, &[point, &seeds, captures].concat());
    Ok(results.into_iter().map(|id| Some(Flow { id, masked })).collect())
}

fn apply_linear(
    builder: &mut Builder,
    rule: &Body,
    point: &[Id],
    seeds: &[Option<Flow>],
    captures: &[Id],
    mode: Mode,
) -> Result<Vec<Option<Flow>>> {
    let linear = &rule.parameters()[point.len()..rule.arity()];
    let zeros: Vec<Id> = linear.iter().map(|&id| instantiate(builder, None, &rule[id].ty)).collect();
    let tangents = point.iter().map(|_| None).chain(seeds.iter().copied());
    let arguments = Dual::seed(&[point, &zeros, captures].concat(), tangents);
    Ok(push(builder.graph, rule, &arguments, mode)?.iter().map(|y| y.tangent).collect())
}

/// How a value in a rule depends on the tangents.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Degree {
    Zero,
    Constant,
    Linear,
}

/// The first place where `rule` is not linear in its arguments from `first` on.
fn nonlinearity(rule: &Body, first: usize) -> Option<Site> {
    let of_parameter = |number| if (first..rule.arity()).contains(&number) { Degree::Linear } else { Degree::Constant };
    match degrees(rule, &of_parameter) {
        Ok(results) => {
            results.iter().position(|&degree| degree == Degree::Constant).map(|k| rule[rule.results()[k]].site)
        }
        Err(site) => Some(site),
    }
}

/// The degrees of the results of `graph`, or where it is not linear.
///
/// A branch is looked into, since a result may be zero or constant on both sides. Beyond that, regions are trusted.
fn degrees(graph: &Graph, of_parameter: &dyn Fn(usize) -> Degree) -> Result<Vec<Degree>, Site> {
    let (mut found, mut branches) = (Vec::<Degree>::new(), FxHashMap::default());
    for (id, node) in graph.nodes() {
        let operands: Vec<Degree> = node.operands.iter().map(|id| found[id.index()]).collect();
        if let Op::Region(Region { kind: RegionKind::Cond(otherwise), body }) = &node.op
            && let [Ok(then), Ok(otherwise)] = [body, otherwise].map(|side| degrees(side, &|number| operands[number]))
        {
            branches.insert(id, [then, otherwise]);
        }
        let degree = match node.op {
            Op::Parameter(number) => Some(of_parameter(number)),
            Op::Output(number, _) => branches
                .get(&node.operands[0])
                .and_then(|sides| sum(&sides.each_ref().map(|side| side[number])))
                .or_else(|| degree(&node.op, &operands)),
            // The guard of a masked contraction, from a derivative within the rule. It changes no finite result.
            Op::Pointwise(Pointwise::Ne) if node.site.is_derivative() => Some(Degree::Constant),
            _ => degree(&node.op, &operands),
        };
        found.push(degree.ok_or(node.site)?);
    }
    Ok(graph.results().iter().map(|id| found[id.index()]).collect())
}

fn sum(terms: &[Degree]) -> Option<Degree> {
    terms.iter().copied().max().filter(|&most| most != Degree::Linear || !terms.contains(&Degree::Constant))
}

fn degree(op: &Op, operands: &[Degree]) -> Option<Degree> {
    use {Degree::*, Pointwise::*};
    let product = |a: Degree, b: Degree| match a.min(b) {
        Zero => Some(Zero),
        Constant => Some(a.max(b)),
        Linear => None,
    };
    match (op, operands) {
        (Op::Literal(value), _) if value.to_f64() == 0.0 => Some(Zero),
        (Op::Pointwise(Neg | Add | Sub | Barrier) | Op::Reduce(Reducer::Sum, _), _) => sum(operands),
        (Op::View(_) | Op::Concatenate(_) | Op::Update(_), _) => sum(operands),
        (Op::Gather(_) | Op::Check(_), &[x, ref controls @ ..]) if !controls.contains(&Linear) => Some(x),
        (Op::Scatter(scatter), &[base, Zero | Constant, updates]) if scatter.reducer == Reducer::Sum => {
            sum(&[base, updates])
        }
        (Op::Scan(scan), _) if is_linear(&scan.combiner) => {
            let (terms, coefficients) = operands.split_at(linear_operands(scan));
            sum(terms).filter(|_| !coefficients.contains(&Linear))
        }
        (Op::Pointwise(Cast(dtype)), _) if dtype.is_float() => sum(operands),
        (Op::Pointwise(Select), [_, branches @ ..]) => sum(branches),
        (Op::Pointwise(Mul | MulOrZero) | Op::Contract(_), &[a, b]) | (Op::Pointwise(Div), &[a, b @ Constant]) => {
            product(a, b)
        }
        (Op::Pointwise(Fma), &[a, b, c]) => sum(&[product(a, b)?, c]),
        _ if !operands.contains(&Linear) => Some(Constant),
        (Op::Region(_) | Op::Output(..), _) => Some(Linear),
        _ => None,
    }
}

/// Whether a scan is linear in its first operands: a running sum, perhaps in segments, or the derivative of any scan.
fn is_linear(combiner: &Combiner) -> bool {
    match combiner {
        Combiner::Segmented(inner) => **inner == Combiner::ADD,
        _ => *combiner == Combiner::ADD || matches!(combiner, Combiner::Affine(_)),
    }
}

pub fn refusal(message: &str, (site, label): (Site, &str), note: &str) -> Error {
    Report::new(ErrorKind::Trace, message).with_label(site, label).with_note(note).into()
}
