//! The derivative of each pointwise operation and each reduction.
//!
//! A formula keeps its relative accuracy in the tails, overflows only where the derivative does, and is written in
//! primitives that are themselves right to differentiate, so that it serves every order.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E};

use super::algebra::{Linear, Sheet, Term};
use crate::graph::{
    Axes, Op,
    Pointwise::{self, *},
    Range, Reducer, Shape,
};

/// Whether the derivative of `op` is zero wherever it has one.
pub fn is_flat(op: Pointwise) -> bool {
    matches!(op, Signum | Floor | Ceil | Trunc | Round | RoundTiesEven | StopGradient)
}

/// The tangent of the floats `y = op(operands)`, unless `op` is flat.
pub fn pointwise<'a>(op: Pointwise, y: Term<'a>, operands: &[(Term<'a>, Linear<'a>)]) -> Linear<'a> {
    match (op, operands) {
        (_, &[(x, dx)]) => unary(op, y, x, dx),
        (_, &[(a, da), (b, db)]) => binary(op, y, a, b, da, db),
        (Select, &[(condition, _), (_, da), (_, db)]) => da.select(condition, db),
        (Fma, &[(a, da), (b, db), (_, dc)]) => binary(Mul, y, a, b, da, db) + dc,
        _ => unreachable!("`{}` has no derivative", op.name()),
    }
}

fn unary<'a>(op: Pointwise, y: Term<'a>, x: Term<'a>, dx: Linear<'a>) -> Linear<'a> {
    let one_minus_square = || (-x).with(Fma, [x, x.number(1.0)]);
    match op {
        Barrier => dx,
        Cast(dtype) => dx.cast(dtype),
        Neg => -dx,
        Abs => dx * sign(x),
        Sqrt => dx / (y + y),
        Rsqrt => dx * (y * -0.5 * y * y),
        Cbrt => dx / (y * y * 3.0),
        Exp => dx * y,
        Exp2 => dx * (y * LN_2),
        // `y + 1` is 0 in the left tail.
        ExpM1 => dx * x.apply(Exp),
        Ln => dx / x,
        Ln1p => dx / (x + 1.0),
        Log2 => dx * x.number(LOG2_E) / x,
        Log10 => dx * x.number(LOG10_E) / x,
        Sin => dx * x.apply(Cos),
        Cos => -dx * x.apply(Sin),
        Tan => dx * (y * y + 1.0),
        Asin => dx * one_minus_square().apply(Rsqrt),
        Acos => -dx * one_minus_square().apply(Rsqrt),
        Atan => dx / (x * x + 1.0),
        Sinh => dx * x.apply(Cosh),
        Cosh => dx * x.apply(Sinh),
        // `1 - y²` is 0 in both tails. The slope is even, so either side of the fold gives its derivatives at 0.
        Tanh => {
            let tail = (x.with(Lt, [x.number(0.0)]).select(x, -x) * 2.0).apply(Sigmoid);
            dx * ((-tail).with(Fma, [tail, tail]) * 4.0)
        }
        Asinh => dx / x.with(Hypot, [x.number(1.0)]),
        Acosh => dx * ((x - 1.0).apply(Rsqrt) * (x + 1.0).apply(Rsqrt)),
        Atanh => dx / one_minus_square(),
        Erf => dx * ((-(x * x)).apply(Exp) * FRAC_2_SQRT_PI),
        Erfc => dx * ((-(x * x)).apply(Exp) * -FRAC_2_SQRT_PI),
        Sigmoid => dx * (y * (-x).apply(Sigmoid)),
        Softplus => dx * x.apply(Sigmoid),
        _ => unreachable!("`{}` has no derivative", op.name()),
    }
}

fn binary<'a>(op: Pointwise, y: Term<'a>, a: Term<'a>, b: Term<'a>, da: Linear<'a>, db: Linear<'a>) -> Linear<'a> {
    match op {
        WithSlopeOf => db,
        Add => da + db,
        Sub => da - db,
        // In a square, whose two terms are one node, transposition doubles the cotangent and multiplies once.
        Mul => da * b + db * a,
        MulOrZero => da.mul_or_zero(b) + db.mul_or_zero(a),
        // The divisor's share is divided before it is broadcast, which in reverse is after it is summed.
        Div if b.is_broadcast() => da / b + -db / b * y,
        Div => (da - db * y) / b,
        Rem => da - db * ((a - y) / b).apply(Round),
        Maximum => da * share(a, b) + db * share(b, a),
        Minimum => da * share(b, a) + db * share(a, b),
        // `x.powf(0)` is 1 everywhere, and `0.powf(p)` does not change with `p`.
        Pow => da * b.with(MulOrZero, [a.with(Pow, [b - 1.0])]) + db * (y * a.or_one().apply(Ln)),
        Atan2 => {
            let radius = a.with(Hypot, [b]);
            (da * (b / radius) - db * (a / radius)) / radius
        }
        // At the origin it is 0, as that of `abs` is.
        Hypot => da * (a / y.or_one()) + db * (b / y.or_one()),
        Copysign => da * (sign(a) * b.number(1.0).with(Copysign, [b])),
        _ => unreachable!("`{}` has no derivative", op.name()),
    }
}

/// The sign of `x`, and 0 at 0.
fn sign(x: Term) -> Term {
    let zero = x.number(0.0);
    x.equals(zero).select(zero, x.apply(Signum))
}

/// 1 where `a` is the greater, 0 where `b` is, and a half at a tie.
fn share<'a>(a: Term<'a>, b: Term<'a>) -> Term<'a> {
    b.with(Lt, [a]).select(a.number(1.0), a.equals(b).select(a.number(0.5), a.number(0.0)))
}

/// The tangent of the floats `y`, which reduce `axes` of `x`. There is at least one element.
pub fn reduction<'a>(
    sheet: &'a Sheet<'a>,
    reducer: Reducer,
    axes: &[usize],
    y: Term<'a>,
    (x, dx): (Term<'a>, Linear<'a>),
) -> Linear<'a> {
    let shape = x.shape();
    match reducer {
        Reducer::Sum => dx.sum(axes),
        Reducer::Product => product(sheet, axes, x, dx),
        Reducer::Max | Reducer::Min => {
            let ties = x.equals(y.unreduce(&shape, axes)).apply(Cast(x.ty().dtype));
            (dx * ties).sum(axes) / ties.reduce(Reducer::Sum, axes)
        }
        // `exp(x - y)` would carry the rounding of a large `y`. A row of minus infinities has no gradient.
        Reducer::LogSumExp => {
            let greatest = x.reduce(Reducer::Max, axes).apply(StopGradient);
            let shift = greatest.is_finite().select(greatest, greatest.number(0.0));
            let weights = (x - shift.unreduce(&shape, axes)).apply(Exp);
            (dx * weights).sum(axes) / weights.reduce(Reducer::Sum, axes).or_one()
        }
        Reducer::SumOfProducts | Reducer::ArgMax | Reducer::ArgMin => unreachable!("{reducer:?} has no derivative"),
    }
}

/// Differentiates a product as a balanced tree of multiplications. Nothing is divided, so zeros need no care.
fn product<'a>(sheet: &'a Sheet<'a>, axes: &[usize], x: Term<'a>, dx: Linear<'a>) -> Linear<'a> {
    let shape = x.shape();
    let kept: Axes = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
    let order: Axes = kept.iter().chain(axes).copied().collect();
    let mut len: usize = axes.iter().map(|&axis| shape[axis]).product();
    let rows: Shape = kept.iter().map(|&axis| shape[axis]).chain([len]).collect();
    let as_rows = |x: Term<'a>| {
        x.map(|builder, x| {
            let permuted = builder.permute(x, &order);
            builder.reshape(permuted, &rows)
        })
    };

    let (mut x, mut dx, last) = (as_rows(x), dx.map(as_rows), kept.len());
    while len > 1 {
        let part =
            |start, len| (x.slice_axis(last, Range::new(start, len)), dx.slice_axis(last, Range::new(start, len)));
        let half = len / 2;
        let ((a, da), (b, db), (odd, d_odd)) = (part(0, half), part(half, half), part(2 * half, len % 2));
        (x, dx) = (a * b, da * b + db * a);
        if len % 2 == 1 {
            dx = sheet.join(Op::Concatenate(last), [(dx, x.ty()), (d_odd, odd.ty())]);
            x = x.map(|builder, x| builder.add(Op::Concatenate(last), &[x, odd.id]));
        }
        len -= half;
    }
    dx.map(|dx| dx.map(|builder, dx| builder.reshape(dx, &rows[..last])))
}
