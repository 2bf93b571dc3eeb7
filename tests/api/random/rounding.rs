//! Copies of a graph that round in other ways, each operation within the limit that docs/semantics.md allows it.
//!
//! How far such copies stray from the graph's own results is the bound on a device's. It is worked out on the few kinds
//! of node, so it serves every function of the library, loops and derivatives included. Integers that depend on no
//! rounding are the same in every copy, and so must match exactly.

use arraze_compiler::graph::{Builder, Combiner, DType, Graph, Id, Op, Pointwise, Reducer, Scalar};
use fastrand::Rng;

/// The roundings that each term of a sum or product may suffer, in any order of summation that a device uses.
const SUM_ULPS: f64 = 12.0;

pub struct Rounder {
    random: Rng,
    /// Whether arithmetic rounds as written, as at `Rewriting::Exact`.
    is_exact: bool,
    /// Whether all the elements of a node err alike, as equal elements do. Otherwise each errs in its own way.
    is_biased: bool,
    /// What a value that is about to overflow may become, since a rewrite may remove an overflow or move it.
    overflows: &'static [f64],
}

impl Rounder {
    /// The way of rounding that has this number.
    pub fn new(number: u64, is_exact: bool) -> Rounder {
        let overflows: &[f64] = match number % 8 {
            _ if is_exact => &[],
            1 | 3 | 5 => &[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, 1.0, -3.0, 1e17],
            // Where many in a row have all vanished.
            7 => &[0.5, 7.0, 1e17],
            _ => &[],
        };
        Rounder { random: Rng::with_seed(number), is_exact, is_biased: number % 3 == 2, overflows }
    }

    pub fn copy(&mut self, graph: &Graph) -> Graph {
        graph.rebuild(|b, id, operands| {
            let node = &graph[id];
            match &node.op {
                Op::Region(region) => b.add(Op::Region(region.map_bodies(|body| self.copy(body))), operands),
                op if !node.ty.dtype.is_float() || node.ty.is_empty() => b.add(op.clone(), operands),
                &Op::Pointwise(op) => self.pointwise(b, op, operands),
                op => self.joining(b, op, operands),
            }
        })
    }

    fn pointwise(&mut self, b: &mut Builder, op: Pointwise, operands: &[Id]) -> Id {
        use Pointwise::*;
        // OpenCL's limits, and one more for the interpreter's own rounding.
        let ulps = match op {
            Pow | Erf | Erfc => 17.0,
            _ if op.is_approximate() => 6.0,
            Div | Sqrt if !self.is_exact => 3.0,
            Add | Sub | Mul | MulOrZero | Fma if !self.is_exact => 1.5,
            // The two modes of a derivative narrow different numbers.
            Cast(DType::F32) if !self.is_exact && b.ty(operands[0]).dtype == DType::F64 => 1.5,
            _ => return b.apply(op, operands),
        };
        // A sum that is reassociated rounds in proportion to its terms.
        let is_sum = matches!(op, Add | Sub | Fma);
        let terms: Vec<_> = operands.iter().map(|&x| if is_sum { self.round(b, x, ulps) } else { x }).collect();
        let result = b.apply(op, &terms);
        let result = self.round(b, result, ulps);
        // The exponential of infinity is an overflow too.
        let causes = if matches!(op, Exp | Exp2 | ExpM1 | Sinh | Cosh) { &[] } else { operands };
        if self.overflows.is_empty() { result } else { self.scramble_overflow(b, result, causes) }
    }

    fn joining(&mut self, b: &mut Builder, op: &Op, operands: &[Id]) -> Id {
        let reducer = match op {
            Op::Reduce(reducer, _) => *reducer,
            Op::Scatter(scatter) => scatter.reducer,
            Op::Scan(scan) if matches!(scan.combiner, Combiner::Pointwise(Pointwise::Maximum | Pointwise::Minimum)) => {
                Reducer::Max
            }
            Op::Scan(_) | Op::Contract(_) => Reducer::Sum,
            _ => return b.add(op.clone(), operands),
        };
        if matches!(reducer, Reducer::Max | Reducer::Min) {
            // Which of two zeros wins is not specified.
            let result = b.add(op.clone(), operands);
            let [zero, sign] = [b.full_like(result, 0.0), self.noise(b, result)];
            let choice = [b.apply(Pointwise::Eq, &[result, zero]), b.apply(Pointwise::Mul, &[zero, sign]), result];
            return b.apply(Pointwise::Select, &choice);
        }
        let terms: Vec<_> = operands.iter().map(|&x| self.round(b, x, SUM_ULPS)).collect();
        let result = b.add(op.clone(), &terms);
        let result = self.round(b, result, SUM_ULPS);
        if matches!(op, Op::Contract(_)) && !self.overflows.is_empty() {
            // In another order of a chain of products, infinities meet other terms.
            let sides = [b.apply(Pointwise::Abs, &[result]), b.full_like(result, f64::INFINITY)];
            let other = b.full_like(result, [f64::NAN, f64::INFINITY][self.random.usize(..2)]);
            let choice = [b.apply(Pointwise::Lt, &sides), result, other];
            return b.apply(Pointwise::Select, &choice);
        }
        if reducer != Reducer::LogSumExp {
            return result;
        }
        // The relative error of a sum is an absolute one in its logarithm.
        let one = b.full_like(result, 1.0);
        let error = [self.round(b, one, SUM_ULPS), one];
        let error = b.apply(Pointwise::Sub, &error);
        b.apply(Pointwise::Add, &[result, error])
    }

    /// `x`, off by up to so many units in the last place, and by what an underflow loses.
    fn round(&mut self, b: &mut Builder, x: Id, ulps: f64) -> Id {
        let (epsilon, tiny) = match b.ty(x).dtype {
            DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
            DType::F64 => (f64::EPSILON, f64::MIN_POSITIVE),
            _ => return x,
        };
        let [noise, relative, one, tiny] =
            [self.noise(b, x), b.full_like(x, ulps * epsilon), b.full_like(x, 1.0), b.full_like(x, tiny)];
        let factor = b.apply(Pointwise::Fma, &[noise, relative, one]);
        let scaled = b.apply(Pointwise::Mul, &[x, factor]);
        // Where overflows vanish so do underflows, as that of a softmax does under a logarithm.
        let vanishes = self.overflows.first().is_some_and(|value| value.is_finite());
        let lost = if vanishes { b.apply(Pointwise::Copysign, &[noise, x]) } else { noise };
        b.apply(Pointwise::Fma, &[lost, tiny, scaled])
    }

    /// Anything at all where `result` is huge though `operands` are finite.
    fn scramble_overflow(&mut self, b: &mut Builder, result: Id, operands: &[Id]) -> Id {
        let mut is_below = |x: Id, limit: f64| {
            let sides = [b.apply(Pointwise::Abs, &[x]), b.full_like(x, limit)];
            b.apply(Pointwise::Lt, &sides)
        };
        let finite: Vec<_> = operands.iter().map(|&x| is_below(x, f64::INFINITY)).collect();
        // Beyond this a product of two may overflow.
        let huge = if b.ty(result).dtype == DType::F32 { 1e18 } else { 1e150 };
        let sides = [b.full_like(result, huge), b.apply(Pointwise::Abs, &[result])];
        let is_huge = b.apply(Pointwise::Lt, &sides);
        let overflows = finite.into_iter().fold(is_huge, |all, one| b.apply(Pointwise::And, &[all, one]));
        let anything = self.overflows[self.random.usize(..self.overflows.len())];
        let choice = [overflows, b.full_like(result, anything), result];
        b.apply(Pointwise::Select, &choice)
    }

    /// Numbers between -1 and 1, in an array like `x`.
    fn noise(&mut self, b: &mut Builder, x: Id) -> Id {
        let ty = b.ty(x).clone();
        if self.is_biased {
            return b.full_like(x, 2.0 * self.random.f64() - 1.0);
        }
        // A polynomial of the position, with random coefficients, in wrapping integers.
        let positions = b.add(Op::Iota(ty.len()), &[]);
        let [p, q, r] = [(); 3].map(|()| b.full(&[ty.len()], Scalar::new(self.random.i64(..))));
        let steps =
            [(Pointwise::Mul, positions), (Pointwise::Add, q), (Pointwise::Mul, positions), (Pointwise::Add, r)];
        let word = steps.into_iter().fold(p, |word, (op, operand)| b.apply(op, &[word, operand]));
        let float = b.apply(Pointwise::Cast(ty.dtype), &[word]);
        let scale = b.full_like(float, 0.5_f64.powi(63));
        let noise = b.apply(Pointwise::Mul, &[float, scale]);
        b.reshape(noise, &ty.shape)
    }
}
