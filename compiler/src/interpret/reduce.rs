//! Reductions and contractions. The joined axes are moved last, so each result consumes the next run of elements.
//!
//! Floats accumulate in `f64`, and sum pairwise.

use std::cmp::Ordering;

use super::value::{Reader, Value, generate};
use crate::{
    error::Result,
    graph::{ArrayType, Axes, Contraction, DType, HostArray, Labels, Native, Pointwise, Reducer, Shape},
    with_dtype,
};

/// How many terms are added in a row, at the leaves of a pairwise sum.
const LEAF_TERMS: usize = 8;

pub fn reduce(reducer: Reducer, axes: &[usize], operands: &[&Value], ty: &ArrayType) -> Result<HostArray> {
    let (dtype, shape) = (operands[0].dtype(), &operands[0].layout.shape);
    let count = axes.iter().map(|&axis| shape[axis]).product();
    let order: Axes = (0..shape.len()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
    let rows = [operands[0], operands[operands.len() - 1]].map(|x| x.viewed(x.layout.select(&order)));
    // The second reader is the second factor, or else a second pass.
    let [mut x, mut y] = rows.each_ref().map(Value::reader);
    let identity = with_dtype!(dtype, T => reducer.identity(dtype).get::<T>().to_word());
    let fold = |op: Pointwise, x: &mut Reader| (0..count).fold(identity, |a, _| op.on_words(dtype, [a, x.read(), 0]));
    let float = |x: &mut Reader| dtype.float(x.read());
    generate(ty, &mut || match reducer {
        Reducer::Sum if dtype.is_float() => dtype.round(pairwise_sum(count, &mut || float(&mut x))),
        Reducer::Sum => fold(Pointwise::Add, &mut x),
        Reducer::SumOfProducts => dtype.round(pairwise_sum(count, &mut || float(&mut x) * float(&mut y))),
        Reducer::Product if dtype.is_float() => dtype.round((0..count).map(|_| float(&mut x)).product()),
        Reducer::Product => fold(Pointwise::Mul, &mut x),
        Reducer::Max => fold(Pointwise::Maximum, &mut x),
        Reducer::Min => fold(Pointwise::Minimum, &mut x),
        Reducer::ArgMax => position_of_extreme(Ordering::Greater, dtype, count, &mut x),
        Reducer::ArgMin => position_of_extreme(Ordering::Less, dtype, count, &mut x),
        Reducer::LogSumExp => {
            let greatest = dtype.float(fold(Pointwise::Maximum, &mut y));
            let shift = if greatest.is_finite() { greatest } else { 0.0 };
            dtype.round(shift + libm::log(pairwise_sum(count, &mut || libm::exp(float(&mut x) - shift))))
        }
    })
}

pub fn contract(labels: &Contraction, left: &Value, right: &Value, ty: &ArrayType) -> Result<HostArray> {
    let summed = labels.left.iter().zip(&left.layout.shape).filter(|(label, _)| !labels.result.contains(label));
    let (all, shape): (Labels, Shape) =
        labels.result.iter().zip(&ty.shape).chain(summed).map(|(&label, &extent)| (label, extent)).unzip();
    let count = shape[ty.rank()..].iter().product();
    let factors = [(left, &labels.left), (right, &labels.right)].map(|(factor, own)| {
        let axes: Axes = own.iter().filter_map(|label| all.iter().position(|other| other == label)).collect();
        factor.viewed(factor.layout.broadcast(&shape, &axes))
    });
    let [mut x, mut y] = factors.each_ref().map(Value::reader);
    let dtype = ty.dtype;
    let mut product = || Pointwise::Mul.on_words(dtype, [x.read(), y.read(), 0]);
    generate(ty, &mut || match dtype {
        // With nothing to sum there is no `+0` to start from, so `-0` survives.
        _ if all.len() == ty.rank() => product(),
        DType::F32 | DType::F64 => dtype.round(pairwise_sum(count, &mut || dtype.float(product()))),
        _ => (0..count).fold(0, |sum, _| Pointwise::Add.on_words(dtype, [sum, product(), 0])),
    })
}

/// The sum of the next `count` terms. It recurses only to the logarithm of that.
fn pairwise_sum(count: usize, term: &mut dyn FnMut() -> f64) -> f64 {
    if count <= LEAF_TERMS {
        (0..count).fold(0.0, |sum, _| sum + term())
    } else {
        pairwise_sum(count / 2, term) + pairwise_sum(count - count / 2, term)
    }
}

fn position_of_extreme(wanted: Ordering, dtype: DType, count: usize, x: &mut Reader) -> u64 {
    let (mut best_position, mut best) = (0, x.read());
    for position in 1..count {
        let element = x.read();
        let best_is_nan = dtype.compare(best, best).is_none();
        if !best_is_nan && dtype.compare(element, best).is_none_or(|order| order == wanted) {
            (best_position, best) = (position, element);
        }
    }
    best_position as u64
}
