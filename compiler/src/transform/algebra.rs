//! The notation in which derivative rules are written: `dx * x.apply(Cos)`.
//!
//! A [`Term`] is any array. A [`Linear`] is a tangent or a cotangent, and allows only what can be transposed. It knows
//! when it is zero, and then adds no node. It also knows when a `select` has put zeros in it, and then multiplies so that
//! they stay zero: the untaken branch may well have an infinite derivative.

use std::{
    cell::RefCell,
    ops::{Add, Div, Mul, Neg, Sub},
};

use crate::graph::{
    ArrayType, Axes, Builder, Contraction, DType, Graph, Id, Labels, Op, Operands, Pointwise, Range, Ranges, Reducer,
    Scalar, Shape, Site, View, along,
};

/// A tangent or cotangent that is not known to be zero.
#[derive(Clone, Copy, Debug)]
pub struct Flow {
    pub id: Id,
    /// Whether it has passed through a `select`.
    pub masked: bool,
}

impl From<Id> for Flow {
    fn from(id: Id) -> Flow {
        Flow { id, masked: false }
    }
}

/// The node for a tangent or cotangent of this type, zero or not.
pub fn instantiate(builder: &mut Builder, flow: Option<Flow>, ty: &ArrayType) -> Id {
    flow.map_or_else(|| builder.full(&ty.shape, Scalar::zero(ty.dtype)), |flow| flow.id)
}

/// A builder that the terms of a formula share.
pub struct Sheet<'a>(RefCell<Builder<'a>>);

impl<'a> Sheet<'a> {
    pub fn new(graph: &'a mut Graph, site: Site) -> Sheet<'a> {
        Sheet(RefCell::new(graph.at(site)))
    }

    pub fn term(&'a self, id: Id) -> Term<'a> {
        Term { sheet: self, id }
    }

    pub fn linear(&'a self, flow: Option<Flow>) -> Linear<'a> {
        Linear { sheet: self, flow }
    }

    /// An operation that is linear in all its operands together, which have these types.
    pub fn join(&'a self, op: Op, parts: impl IntoIterator<Item = (Linear<'a>, ArrayType)>) -> Linear<'a> {
        let parts: Vec<_> = parts.into_iter().collect();
        let masked = parts.iter().filter_map(|(part, _)| Some(part.flow?.masked)).max();
        self.linear(masked.map(|masked| {
            let operands: Vec<Id> = parts.iter().map(|(part, ty)| part.instantiate(ty).id).collect();
            Flow { id: self.build(|builder| builder.add(op, &operands)).id, masked }
        }))
    }

    fn build(&'a self, build: impl FnOnce(&mut Builder) -> Id) -> Term<'a> {
        self.term(build(&mut self.0.borrow_mut()))
    }
}

/// An array in a formula.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    sheet: &'a Sheet<'a>,
    pub id: Id,
}

impl<'a> Term<'a> {
    pub fn ty(self) -> ArrayType {
        self.sheet.0.borrow().ty(self.id).clone()
    }

    pub fn shape(self) -> Shape {
        self.ty().shape
    }

    pub fn is_broadcast(self) -> bool {
        matches!(self.sheet.0.borrow().graph[self.id].op, Op::View(View::Broadcast { .. }))
    }

    /// `value`, in this term's type and shape.
    pub fn number(self, value: f64) -> Term<'a> {
        self.map(|builder, id| builder.full_like(id, value))
    }

    pub fn map(self, build: impl FnOnce(&mut Builder, Id) -> Id) -> Term<'a> {
        self.sheet.build(|builder| build(builder, self.id))
    }

    pub fn apply(self, op: Pointwise) -> Term<'a> {
        self.with(op, [])
    }

    /// `op` on this term and others. Where all are broadcast alike, it is applied before they are.
    pub fn with<const N: usize>(self, op: Pointwise, others: [Term<'a>; N]) -> Term<'a> {
        let operands: Operands = [self].iter().chain(&others).map(|term| term.id).collect();
        self.map(|builder, first| {
            let view = builder.graph[first].op.clone();
            if matches!(view, Op::View(View::Broadcast { .. })) && operands.iter().all(|&x| builder.graph[x].op == view)
            {
                let small: Operands = operands.iter().map(|&x| builder.graph[x].operands[0]).collect();
                let result = builder.apply(op, &small);
                builder.add(view, &[result])
            } else {
                builder.apply(op, &operands)
            }
        })
    }

    pub fn equals(self, other: Term<'a>) -> Term<'a> {
        self.with(Pointwise::Eq, [other])
    }

    pub fn select(self, then: Term<'a>, otherwise: Term<'a>) -> Term<'a> {
        self.with(Pointwise::Select, [then, otherwise])
    }

    /// Neither NaN nor infinite.
    pub fn is_finite(self) -> Term<'a> {
        self.apply(Pointwise::Abs).with(Pointwise::Lt, [self.number(f64::INFINITY)])
    }

    /// One where this term is zero, and otherwise itself.
    pub fn or_one(self) -> Term<'a> {
        self.equals(self.number(0.0)).select(self.number(1.0), self)
    }

    pub fn reduce(self, reducer: Reducer, axes: &[usize]) -> Term<'a> {
        self.map(|builder, x| if axes.is_empty() { x } else { builder.reduce(reducer, x, axes) })
    }

    pub fn unreduce(self, shape: &[usize], axes: &[usize]) -> Term<'a> {
        self.map(|builder, x| builder.unreduce(x, shape, axes))
    }

    pub fn slice_axis(self, axis: usize, range: Range) -> Term<'a> {
        let ranges = along(&self.shape(), axis, range);
        self.map(|builder, x| builder.add(Op::View(View::Slice(ranges)), &[x]))
    }
}

macro_rules! arithmetic {
    ($($op:ident $method:ident)*) => {$(
        impl<'a> $op for Term<'a> {
            type Output = Term<'a>;
            fn $method(self, other: Term<'a>) -> Term<'a> {
                self.with(Pointwise::$op, [other])
            }
        }
        impl<'a> $op<f64> for Term<'a> {
            type Output = Term<'a>;
            fn $method(self, other: f64) -> Term<'a> {
                self.$method(self.number(other))
            }
        }
    )*};
}
arithmetic! { Add add  Sub sub  Mul mul  Div div }

impl Neg for Term<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.apply(Pointwise::Neg)
    }
}

/// A tangent or cotangent in a formula.
#[derive(Clone, Copy)]
pub struct Linear<'a> {
    sheet: &'a Sheet<'a>,
    pub flow: Option<Flow>,
}

impl<'a> Linear<'a> {
    pub fn zero(self) -> Linear<'a> {
        self.sheet.linear(None)
    }

    /// The same value, which from here on keeps its zeros if `masked`.
    pub fn mask_if(self, masked: bool) -> Linear<'a> {
        self.sheet.linear(self.flow.map(|flow| Flow { masked: flow.masked || masked, ..flow }))
    }

    /// The image under a linear function.
    pub fn map(self, linear: impl FnOnce(Term<'a>) -> Term<'a>) -> Linear<'a> {
        self.sheet.linear(self.flow.map(|flow| Flow { id: linear(self.sheet.term(flow.id)).id, ..flow }))
    }

    pub fn view(self, view: View) -> Linear<'a> {
        self.map(|x| x.map(|builder, x| builder.add(Op::View(view), &[x])))
    }

    pub fn cast(self, dtype: DType) -> Linear<'a> {
        self.map(|x| x.apply(Pointwise::Cast(dtype)))
    }

    pub fn sum(self, axes: &[usize]) -> Linear<'a> {
        self.map(|x| x.reduce(Reducer::Sum, axes))
    }

    pub fn slice_axis(self, axis: usize, range: Range) -> Linear<'a> {
        self.map(|x| x.slice_axis(axis, range))
    }

    /// An array of zeros of this shape, with this value as the part that `ranges` name.
    pub fn embed(self, shape: &[usize], ranges: Ranges) -> Linear<'a> {
        self.map(|part| {
            part.map(|builder, part| {
                let zeros = builder.full(shape, Scalar::zero(builder.ty(part).dtype));
                builder.add(Op::Update(ranges), &[zeros, part])
            })
        })
    }

    /// The product with `factor`, in which a zero beats an infinity or a NaN.
    pub fn mul_or_zero(self, factor: Term<'a>) -> Linear<'a> {
        self.map(|x| x.with(Pointwise::MulOrZero, [factor]))
    }

    /// This where `condition` holds, and `otherwise` elsewhere.
    pub fn select(self, condition: Term<'a>, otherwise: Linear<'a>) -> Linear<'a> {
        let Some(some) = self.flow.or(otherwise.flow) else { return self };
        let ty = self.sheet.term(some.id).ty();
        let id = condition.select(self.instantiate(&ty), otherwise.instantiate(&ty)).id;
        self.sheet.linear(Some(Flow { id, masked: self.is_masked() || otherwise.is_masked() }))
    }

    /// The contraction of this, whose axes are `own`, with `factor`, whose axes are `other`.
    ///
    /// A masked contraction must stay a contraction to be fast. So it drops the infinities and NaNs of `factor` that
    /// meet only zeros. Any other would leave the exact result not finite either.
    pub fn contract(self, own: &Labels, factor: Term<'a>, other: &Labels, result: &Labels) -> Linear<'a> {
        self.map(|x| {
            let mut factor = factor;
            if self.is_masked() {
                let free: Axes = (0..own.len()).filter(|&axis| !other.contains(&own[axis])).collect();
                let shared: Labels = own.iter().copied().filter(|label| other.contains(label)).collect();
                let needed = x.with(Pointwise::Ne, [x.number(0.0)]).reduce(Reducer::Max, &free);
                let shape = factor.shape();
                let needed = needed.map(|builder, needed| align(builder, needed, &shared, other, &shape));
                factor = needed.with(Pointwise::Or, [factor.is_finite()]).select(factor, factor.number(0.0));
            }
            let labels = Contraction { left: own.clone(), right: other.clone(), result: result.clone() };
            x.map(|builder, x| builder.add(Op::Contract(labels), &[x, factor.id]))
        })
    }

    pub fn is_masked(self) -> bool {
        self.flow.is_some_and(|flow| flow.masked)
    }

    pub fn instantiate(self, ty: &ArrayType) -> Term<'a> {
        self.sheet.build(|builder| instantiate(builder, self.flow, ty))
    }
}

/// `x`, whose axes have the labels `from`, permuted and repeated to an array of `shape` with the labels `to`.
pub fn align(builder: &mut Builder, x: Id, from: &[u8], to: &[u8], shape: &[usize]) -> Id {
    let order: Axes = to.iter().filter_map(|label| from.iter().position(|other| other == label)).collect();
    let places: Axes = (0..to.len()).filter(|&axis| from.contains(&to[axis])).collect();
    let permuted = builder.permute(x, &order);
    builder.broadcast(permuted, shape, &places)
}

impl Neg for Linear<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.map(|x| -x)
    }
}

impl Add for Linear<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        match (self.flow, other.flow) {
            (None, _) => other,
            (_, None) => self,
            (_, Some(b)) => self.map(|a| a + self.sheet.term(b.id)).mask_if(b.masked),
        }
    }
}

impl Sub for Linear<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        match (self.flow, other.flow) {
            (None, _) => -other,
            (_, None) => self,
            (_, Some(b)) => self.map(|a| a - self.sheet.term(b.id)).mask_if(b.masked),
        }
    }
}

impl<'a> Mul<Term<'a>> for Linear<'a> {
    type Output = Self;
    fn mul(self, factor: Term<'a>) -> Self {
        if self.is_masked() { self.mul_or_zero(factor) } else { self.map(|x| x * factor) }
    }
}

impl<'a> Div<Term<'a>> for Linear<'a> {
    type Output = Self;
    fn div(self, divisor: Term<'a>) -> Self {
        if self.is_masked() { self.mul_or_zero(divisor.number(1.0) / divisor) } else { self.map(|x| x / divisor) }
    }
}
