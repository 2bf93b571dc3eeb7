//! Derivatives of random closures, which may hold loops, maps and other derivatives.

use arraze::prelude::*;

use super::Family;
use crate::random::{
    array::Untyped,
    generator::{Generator, Rules, Value},
    program::{Block, Frame},
};

/// More would multiply the size of a program, and find little more.
const MAX_ORDER: usize = 2;

/// A closure of two floats that returns one, its arguments, and its result.
fn differentiable(g: &mut Generator, x: Value, is_forward: bool) -> Option<(Block, [Value; 2], Value)> {
    let y = (g.rules.derivatives < MAX_ORDER).then(|| g.partner(x.dtype, x.shape()))?;
    let mut rules = g.rules.clone();
    let point = if g.is_tame() { [y, x] } else { [y, x].map(|x| g.tamed(x)) };
    if !g.is_tame() {
        rules.visible = g.existing(|_| true).map(|captured| g.tamed(captured)).into_iter().collect();
    }
    rules.derivatives += 1;
    rules.needs_forward_mode |= is_forward;
    g.program.has_derivative = true;
    let (body, results) = g.closure(rules, &point, |g, _, latest| vec![g.convert(latest, x.dtype)]);
    Some((body, point, results[0]))
}

fn call<T: Float>(frame: &Frame, body: &Block, arguments: &[ExprD<T>]) -> ExprD<T>
where
    Untyped: From<ExprD<T>>,
{
    frame.run(body, &Vec::from_iter(arguments.iter().map(|&x| x.into())))[0].get()
}

/// A finite array like `x`.
fn direction(g: &mut Generator, x: Value) -> Value {
    let any = g.input(x.dtype, x.shape());
    let small = g.tamed(any);
    // It takes on the computed lengths of `x`.
    step!(g, Float [x, small] () => x.full_like::<T>(small))
}

/// The value, the gradients, and their sum along a direction. The plain spelling gets that from forward mode.
pub fn reverse(g: &mut Generator, x: Value) -> Option<Value> {
    let (body, point, result) = differentiable(g, x, false)?;
    let weights = g.input(result.dtype, result.shape());
    let operands = [point[0], point[1], direction(g, point[0]), direction(g, point[1]), g.tamed(weights)];
    let is_grad = g.one_in(2);
    let text = if is_grad { "value_and_grad" } else { "vjp" };
    g.apply_many(text.into(), &operands, &[&body.clone()], move |frame, operands| {
        typed!(Float, x.dtype => {
            let [a, b, da, db, weights] = [0, 1, 2, 3, 4].map(|operand| operands[operand].get::<T>());
            let f = |point: [ExprD<T>; 2]| call(frame, &body, &point);
            let (value, [ga, gb]) = if is_grad {
                let ((_, value), gradients) = value_and_grad([a, b], |point| ((f(point) * weights).sum(), f(point)));
                (value, gradients)
            } else {
                let (value, pull_back) = vjp([a, b], f);
                (value, pull_back(value.full_like(weights)))
            };
            let slope = match frame.is_plain() {
                true => (jvp([a, b], [da, db], f).1 * weights).sum(),
                false => (ga * da).sum() + (gb * db).sum(),
            };
            vec![slope.into(), value.into(), ga.into(), gb.into()]
        })
    })
    .pop()
}

pub fn forward(g: &mut Generator, x: Value) -> Option<Value> {
    let (body, point, _) = differentiable(g, x, true)?;
    let operands = [point[0], point[1], direction(g, point[0]), direction(g, point[1])];
    g.apply_many("jvp".into(), &operands, &[&body.clone()], move |frame, operands| {
        typed!(Float, x.dtype => {
            let [a, b, da, db] = [0, 1, 2, 3].map(|operand| operands[operand].get::<T>());
            let (value, tangent) = jvp([a, b], [da, db], |point| call(frame, &body, &point));
            vec![value.into(), tangent.into()]
        })
    })
    .pop()
}

/// A closure under a checkpoint, or with its own derivative as the user's rule. The plain spelling just calls it.
pub fn with_rule(g: &mut Generator, x: Value) -> Option<Value> {
    let allows_reverse_rule = g.rules.derivatives == 1 && !g.rules.needs_forward_mode;
    let kind = g.choose(&["checkpoint", "custom_jvp", "custom_vjp"][..2 + usize::from(allows_reverse_rule)]);
    let mut rules = g.is_tame().then(|| Rules { needs_forward_mode: true, ..g.rules.clone() })?;
    if kind != "checkpoint" {
        // A rule says nothing of what the closure captures.
        rules.visible.clear();
        rules.families.retain(|&family| family != Family::Derivatives);
    }
    let (body, _) = g.closure(rules, &[x], |g, _, latest| vec![g.convert(latest, x.dtype)]);
    g.apply_many(kind.into(), &[x], &[&body.clone()], move |frame, operands| {
        typed!(Float, x.dtype => {
            let (x, f) = (operands[0].get::<T>(), |x| call(frame, &body, &[x]));
            vec![Untyped::from(match kind {
                _ if frame.is_plain() => f(x),
                "checkpoint" => checkpoint(x, f),
                "custom_jvp" => custom_jvp(x, f, |x, _, dx| jvp(x, dx, f).1),
                _ => custom_vjp(x, f, |x, _, dy| vjp(x, f).1(dy)),
            })]
        })
    })
    .pop()
}
