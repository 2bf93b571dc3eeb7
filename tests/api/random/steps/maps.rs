//! `vmap` and `recurse` around random closures.

use arraze::prelude::*;
use arraze_compiler::graph::DType;

use super::{Family, control::dtypes};
use crate::random::{
    array::{Untyped, either, pack, unpack},
    generator::{Generator, MAX_RANK, Rules, Value},
    program::{Block, Frame},
};

/// The plain spelling of a map over so few rows is a stack. Over more, only its body is plain.
const MAX_UNROLLED_ROWS: usize = 4;

/// Maps `f`, whose results have these types, along the first `axes` axes.
fn mapped(arrays: &[Untyped], axes: usize, results: &[DType], f: &dyn Fn(&[Untyped]) -> Vec<Untyped>) -> Vec<Untyped> {
    if axes == 0 {
        return f(arrays);
    }
    let types: Vec<_> = arrays.iter().map(|x| x.dtype()).collect();
    unpack(vmap(pack(arrays), |rows| pack(&mapped(&unpack(rows, &types), axes - 1, results, f))), results)
}

pub fn rows(g: &mut Generator, x: Value) -> Option<Value> {
    let len = *x.shape().first()?;
    let (dtype, shape) = (g.dtype(), &x.shape()[..g.random.usize(1..=x.rank())]);
    let arrays: Vec<_> = g.one_in(2).then(|| g.like(dtype, shape)).into_iter().chain([x]).collect();
    let mut rules = Rules { max_elements: (g.rules.max_elements / len.max(1)).max(2), ..g.rules.clone() };
    rules.visible.retain(|x| x.len() <= 4 * rules.max_elements);
    let arguments: Vec<_> = arrays.iter().map(|x| x.row()).collect();
    let (body, results) = g.closure(rules, &arguments, |g, _, latest| {
        let other = g.existing(|x| x.rank() < MAX_RANK).filter(|_| g.one_in(3));
        let latest = if latest.rank() < MAX_RANK { latest } else { g.conform(latest, latest.dtype, &[]) };
        other.into_iter().chain([latest]).collect()
    });
    let types = dtypes(&results);
    g.apply_many("vmap".into(), &arrays, &[&body.clone()], move |frame, arrays| {
        if !frame.is_plain() || !(1..=MAX_UNROLLED_ROWS).contains(&len) {
            return mapped(arrays, 1, &types, &|rows| frame.run(&body, rows));
        }
        let each: Vec<_> =
            (0..len).map(|row| frame.run(&body, &Vec::from_iter(arrays.iter().map(|x| x.row(row))))).collect();
        (0..types.len()).map(|result| Untyped::stack(each.iter().map(|results| results[result]).collect())).collect()
    })
    .pop()
}

/// A closure of scalars from these families, which returns one of this type.
fn scalar_closure(g: &mut Generator, families: &[Family], arguments: &[Value], dtype: DType) -> Block {
    let mut rules = Rules { families: families.to_vec(), max_elements: 6, ..g.rules.clone() };
    rules.visible.retain(|x| x.rank() == 0);
    let arguments: Vec<_> = arguments.iter().map(|x| x.element()).collect();
    g.closure(rules, &arguments, |g, _, latest| vec![g.conform(latest, dtype, &[])]).0
}

/// Each element is a lane, with its own loops and branches.
pub fn elements(g: &mut Generator, x: Value) -> Option<Value> {
    let (y, other) = (g.like(x.dtype, x.shape()), g.choose(&[Family::Views, Family::Derivatives, Family::Control]));
    let body = scalar_closure(g, &[Family::Pointwise, Family::Control, Family::Control, other], &[y, x], x.dtype);
    g.apply_many("vmap over every axis".into(), &[y, x], &[&body.clone()], move |frame, arrays| {
        mapped(arrays, x.rank(), &[x.dtype], &|elements| frame.run(&body, elements))
    })
    .pop()
}

/// A tree of calls for each element, `f(x, depth) = join(f(x, depth - 2), f(next(x), depth - 1))`.
struct Recursion {
    next: Block,
    join: Block,
}

type Again<'a> = &'a dyn Fn(Untyped, Expr0<i32>) -> Untyped;

impl Recursion {
    const MAX_DEPTH: i32 = 2;

    fn inner_call(&self, frame: &Frame, x: Untyped, depth: Expr0<i32>, again: Again) -> Untyped {
        let next = frame.run(&self.next, &[x])[0];
        frame.run(&self.join, &[again(x, depth - 2), again(next, depth - 1)])[0]
    }

    fn unrolled(&self, frame: &Frame, x: Untyped, depth: Expr0<i32>, levels: i32) -> Untyped {
        if levels == 0 {
            return x;
        }
        let inner = self.inner_call(frame, x, depth, &|x, depth| self.unrolled(frame, x, depth, levels - 1));
        either(depth.le(0), &[x], &[inner])[0]
    }

    fn written(&self, frame: &Frame, x: Untyped, depth: Expr0<i32>) -> Untyped {
        typed!(Number, x.dtype() => {
            let result = recurse((x.to_scalar::<T>(), depth), |(x, depth), again: &dyn Fn(_) -> Expr0<T>| {
                let again: Again = &|x, depth| again((x.to_scalar(), depth)).into();
                cond(depth.le(0), || x, || self.inner_call(frame, x.into(), depth, again).to_scalar())
            });
            result.into()
        })
    }
}

pub fn recursion(g: &mut Generator, x: Value) -> Option<Value> {
    // It has no reverse mode.
    let depths = (!g.is_tame()).then(|| g.positions(x.shape(), Recursion::MAX_DEPTH as usize + 1))?;
    let families = [Family::Pointwise];
    let (next, join) = (scalar_closure(g, &families, &[x], x.dtype), scalar_closure(g, &families, &[x, x], x.dtype));
    let recursion = Recursion { next: next.clone(), join: join.clone() };
    g.apply_many("recurse".into(), &[x, depths], &[&next, &join], move |frame, arrays| {
        mapped(arrays, x.rank(), &[x.dtype], &|lane| match frame.is_plain() {
            true => vec![recursion.unrolled(frame, lane[0], lane[1].to_scalar(), Recursion::MAX_DEPTH)],
            false => vec![recursion.written(frame, lane[0], lane[1].to_scalar())],
        })
    })
    .pop()
}
