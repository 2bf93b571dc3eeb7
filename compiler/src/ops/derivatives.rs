//! Derivatives of closures. Each call only records a region, which the compiler stabilises and then differentiates.

use ndarray::{DimAdd, Dimension};

use super::{
    closure::{Call, Closure, on_leaves},
    padded_closure::is_padded,
    shape::within_limits,
};
use crate::{
    graph::{ArrayType, Axes, DType, Op, Pointwise, RegionKind, Scalar, View},
    trace::{Expr, Expr0, Float, Lengths, Tracer, Value},
    tree::{Differentiable, Flat, Tree, disassemble, reassemble},
};

/// How many operations before a closure a formula may begin, and still be stabilised whole for its derivative.
const REACH: usize = 8;

/// A float scalar, alone or paired with a tree of by-products that are not differentiated.
#[diagnostic::on_unimplemented(
    message = "a gradient needs a function that returns one float, not `{Self}`",
    note = "reduce it with `.sum()` or `.mean()`, or use `jacobian` or `vjp`; by-products go in a pair: `(loss, extra)`"
)]
pub trait Loss: Tree {
    #[doc(hidden)]
    const DTYPE: DType;
}

#[diagnostic::do_not_recommend]
impl<T: Float> Loss for Expr0<T> {
    const DTYPE: DType = T::DTYPE;
}

#[diagnostic::do_not_recommend]
impl<T: Float, Extra: Tree> Loss for (Expr0<T>, Extra) {
    const DTYPE: DType = T::DTYPE;
}

/// The gradient of `f` at `x`. What `f` captures, even `x` itself, is constant here but not to an outer `grad`.
#[track_caller]
pub fn grad<X: Differentiable, Y: Loss>(x: X, f: impl Fn(X) -> Y) -> X {
    let x = disassemble(&x);
    let f = Differentiand::new(Call::of("grad"), &x.leaves, &on_leaves(&x.structure, f));
    reassemble(&x.structure, f.gradient(Y::DTYPE))
}

/// `f(x)` and its gradient, which share their work.
#[track_caller]
pub fn value_and_grad<X: Differentiable, Y: Loss>(x: X, f: impl Fn(X) -> Y) -> (Y, X) {
    let x = disassemble(&x);
    let f = Differentiand::new(Call::of("value_and_grad"), &x.leaves, &on_leaves(&x.structure, f));
    (f.closure.tree(f.value()), reassemble(&x.structure, f.gradient(Y::DTYPE)))
}

/// `f(x)` and its derivative in the direction `dx`: forward mode.
#[track_caller]
pub fn jvp<X: Differentiable, Y: Differentiable>(x: X, dx: X, f: impl Fn(X) -> Y) -> (Y, Y) {
    let (call, x, dx) = (Call::of("jvp"), disassemble(&x), disassemble(&dx));
    call.check_like("tangent", &dx, &x.structure, &call.types(&x.leaves));
    let f = Differentiand::new(call, &x.leaves, &on_leaves(&x.structure, f));
    (f.closure.tree(f.value()), f.closure.tree(f.forward(&dx.leaves)))
}

/// `f(x)`, and the function from a gradient of the result to the gradient of `x`: reverse mode.
#[track_caller]
pub fn vjp<X: Differentiable, Y: Differentiable>(x: X, f: impl Fn(X) -> Y) -> (Y, impl Fn(Y) -> X) {
    let x = disassemble(&x);
    let f = Differentiand::new(Call::of("vjp"), &x.leaves, &on_leaves(&x.structure, f));
    (f.closure.tree(f.value()), move |dy| {
        let dy = disassemble(&dy);
        f.call.check_like("gradient", &dy, &f.closure.structure, &f.closure.results);
        reassemble(&x.structure, f.reverse(&dy.leaves))
    })
}

/// All derivatives: the axes of the result, then those of `x`.
///
/// It uses forward mode unless the result is the smaller, or `f` holds a [`custom_vjp`](super::custom_vjp).
#[track_caller]
pub fn jacobian<T: Float, D: Dimension, E: Dimension + DimAdd<D>>(
    x: Expr<T, D>,
    f: impl Fn(Expr<T, D>) -> Expr<T, E>,
) -> Expr<T, <E as DimAdd<D>>::Output> {
    let x = disassemble(&x);
    Expr::from_value(Differentiand::new(Call::of("jacobian"), &x.leaves, &on_leaves(&x.structure, f)).jacobian())
}

/// All second derivatives: the axes of `x`, twice.
#[track_caller]
pub fn hessian<T: Float, D: Dimension>(
    x: Expr<T, D>,
    f: impl Fn(Expr<T, D>) -> Expr0<T>,
) -> Expr<T, <D as DimAdd<D>>::Output> {
    let x = disassemble(&x);
    let gradient = Differentiand::of_gradient(Call::of("hessian"), &x, T::DTYPE, &on_leaves(&x.structure, f));
    Expr::from_value(gradient.jacobian())
}

/// The Hessian of `f` at `x`, times `v`. It costs a few gradients, and the Hessian is never formed.
#[track_caller]
pub fn hvp<X: Differentiable, Y: Loss>(x: X, v: X, f: impl Fn(X) -> Y) -> X {
    let (call, x, v) = (Call::of("hvp"), disassemble(&x), disassemble(&v));
    call.check_like("direction", &v, &x.structure, &call.types(&x.leaves));
    let gradient = Differentiand::of_gradient(call, &x, Y::DTYPE, &on_leaves(&x.structure, f));
    // A Hessian is symmetric, so either mode gives the product.
    let has_forward_mode = gradient.closure.body.has_forward_mode();
    reassemble(&x.structure, if has_forward_mode { gradient.forward(&v.leaves) } else { gradient.reverse(&v.leaves) })
}

/// The same values, whose derivative is zero.
#[track_caller]
pub fn stop_gradient<X: Tree>(x: X) -> X {
    let (call, x) = (Call::of("stop_gradient"), disassemble(&x));
    let stopped = call.record(&call.types(&x.leaves), |t| {
        let leaves: Vec<_> = x.leaves.iter().map(|&leaf| t.input(leaf).id).collect();
        leaves.into_iter().map(|leaf| t.add(Op::Pointwise(Pointwise::StopGradient), &[leaf])).collect()
    });
    reassemble(&x.structure, stopped)
}

/// A closure, and the point at which it is differentiated.
struct Differentiand {
    call: Call,
    closure: Closure,
    point: Vec<Value>,
    types: Vec<ArrayType>,
    /// Those of the point's axes, and of the value's.
    lengths: [Vec<Lengths>; 2],
}

impl Differentiand {
    fn new(call: Call, point: &[Value], f: &dyn Fn(Vec<Value>) -> Flat<Value>) -> Differentiand {
        let (types, point) = (call.types(point), call.stored(point));
        let (closure, results) = call.trace_padded(&types, &point.lengths, REACH, f);
        Differentiand { call, closure, point: point.values, types, lengths: [point.lengths, results] }
    }

    /// The gradient of `f`, as a function to differentiate again.
    fn of_gradient(call: Call, x: &Flat<Value>, loss: DType, f: &dyn Fn(Vec<Value>) -> Flat<Value>) -> Differentiand {
        Differentiand::new(call, &x.leaves, &|point| Flat {
            leaves: Differentiand::new(call, &point, f).gradient(loss).into(),
            structure: x.structure.clone(),
        })
    }

    fn value(&self) -> Vec<Value> {
        let value = self.call.region(RegionKind::Call, &self.closure, [&self.point, &[]], &self.closure.results);
        self.call.padded(value, &self.lengths[1])
    }

    fn forward(&self, tangents: &[Value]) -> Vec<Value> {
        let tangents = self.call.stored_like(tangents, &self.lengths[0]);
        let tangents =
            self.call.region(RegionKind::Jvp, &self.closure, [&self.point, &tangents], &self.closure.results);
        self.call.padded(tangents, &self.lengths[1])
    }

    fn reverse(&self, cotangents: &[Value]) -> Vec<Value> {
        let cotangents = self.call.stored_like(cotangents, &self.lengths[1]);
        let cotangents = self.call.region(RegionKind::Vjp, &self.closure, [&self.point, &cotangents], &self.types);
        self.call.padded(cotangents, &self.lengths[0])
    }

    fn gradient(&self, loss: DType) -> Vec<Value> {
        let one = |t: &mut Tracer| Ok(vec![t.builder().full(&[], Scalar::one(loss))]);
        self.reverse(&self.call.record(&[ArrayType::new(loss, &[])], one))
    }

    /// Maps one mode over a basis. There is one array on each side.
    fn jacobian(&self) -> Value {
        let (x, y) = (&self.types[0], &self.closure.results[0]);
        let forward = x.len() <= y.len() && self.closure.body.has_forward_mode();
        let basis = self.basis(if forward { x } else { y });
        let rows = self.call.map_rows(&basis, &|seed| {
            let leaves = if forward { self.forward(&seed) } else { self.reverse(&seed) };
            Flat { leaves: leaves.into(), ..Flat::default() }
        });
        let jacobian = [ArrayType::new(x.dtype, &[&y.shape[..], &x.shape].concat())];
        let arranged = self.call.record(&jacobian, |t| {
            if self.lengths.iter().any(|side| is_padded(side)) {
                return Err(t.refuse_padding(None));
            }
            let rows = t.input(rows.leaves[0]);
            let order: Axes = if forward { (1..rows.rank()).chain([0]).collect() } else { (0..rows.rank()).collect() };
            let rows = t.builder().permute(rows.id, &order);
            Ok(vec![t.add(Op::View(View::Reshape(jacobian[0].shape.clone())), &[rows])?])
        });
        arranged[0]
    }

    /// The stack of all arrays of this type that hold a single one.
    fn basis(&self, ty: &ArrayType) -> Vec<Value> {
        let shape = [&[ty.len()], &ty.shape[..]].concat();
        self.call.record(&[ArrayType::new(ty.dtype, &shape)], |t| {
            within_limits(t, &shape)?;
            let b = &mut t.builder();
            let count = b.add(Op::Iota(ty.len()), &[]);
            let positions = b.reshape(count, &ty.shape);
            let sides = [b.broadcast(count, &shape, &[0]), b.unreduce(positions, &shape, &[0])];
            let diagonal = b.apply(Pointwise::Eq, &sides);
            Ok(vec![b.apply(Pointwise::Cast(ty.dtype), &[diagonal])])
        })
    }
}
