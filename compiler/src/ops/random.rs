//! Random numbers from Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (SC 2011).
//!
//! A block of four words is a function of a key and a counter, written here in ordinary integer operations. So draws
//! need no state, fuse into their consumer, and have the same bits however a kernel is scheduled.

use ndarray::{Axis, Dimension, Ix0};

use super::{Extent, IntoShape, Position, position::Place, reshape::reshape, scalar, slice::Part};
use crate::{
    graph::{DType, Fault, Op, Range, Site},
    trace::{Element, Expr, Expr0, Expr1, Float, Length, Lengths, Operand, Rank, bounds, inspect},
};

/// A counter-based random stream. A key gives the same bits each time, on every device: draw from it once.
///
/// An array is filled in row-major order, so a longer draw begins with a shorter one.
#[derive(Clone, Copy, Debug)]
pub struct Key {
    key: [Expr0<u32>; 2],
    /// The upper half of every counter. With it a derived key has 128 bits, so that streams do not collide.
    stream: [Expr0<u32>; 2],
}

/// Flipped in the stream when a key is derived, to keep the result apart from draws and from the other way to derive.
const SPLIT: u32 = 1 << 31;
const FOLD: u32 = 1 << 30;

impl Key {
    /// The stream of a seed.
    #[track_caller]
    pub fn new(seed: impl Operand<u64, Dim = Ix0>) -> Key {
        Key { key: halves(Expr0::from_value(Operand::to_value(seed))), stream: [scalar(0); 2] }
    }

    /// Independent streams: `let [a, b] = key.split()`.
    #[track_caller]
    pub fn split<const N: usize>(self) -> [Key; N] {
        let mut keys = [self; N];
        for (index, key) in (0..).zip(&mut keys) {
            *key = self.derive(SPLIT, scalar(index));
        }
        keys
    }

    /// An independent stream for each index: of a step, a path or a layer.
    #[track_caller]
    pub fn fold_in(self, index: impl Position<Dim = Ix0>) -> Key {
        let index = Expr::record("fold_in", |t| {
            let index = match Position::place(index) {
                Place::Fixed(index) => t.builder().size(&[], DType::U64, index),
                Place::Computed(index) => t.input(index).id,
            };
            Ok(t.builder().cast(index, DType::U64))
        });
        self.derive(FOLD, index)
    }

    /// Draws whose 32 bits are all random.
    #[track_caller]
    pub fn bits<D: Dimension>(self, shape: impl IntoShape<D>) -> Expr<u32, D> {
        let draw = Draw::<4>::new("bits", shape);
        draw.fill(self.blocks(draw.blocks))
    }

    /// Draws from `[0, 1)`, on a grid as fine as the type's significand.
    #[track_caller]
    pub fn uniform<T: Float, D: Dimension>(self, shape: impl IntoShape<D>) -> Expr<T, D> {
        if T::DTYPE == DType::F32 {
            let draw = Draw::<4>::new("uniform", shape);
            let [a, b, c, d] = self.blocks(draw.blocks);
            draw.fill([fraction24(a), fraction24(b), fraction24(c), fraction24(d)]).cast()
        } else {
            let draw = Draw::<2>::new("uniform", shape);
            let [a, b, c, d] = self.blocks(draw.blocks);
            draw.fill([fraction53(a, b), fraction53(c, d)]).cast()
        }
    }

    /// Draws with mean 0 and variance 1, by the Box-Muller transform. Devices differ as their logarithms do.
    #[track_caller]
    pub fn normal<T: Float, D: Dimension>(self, shape: impl IntoShape<D>) -> Expr<T, D> {
        if T::DTYPE == DType::F32 {
            let draw = Draw::<4>::new("normal", shape);
            let [a, b, c, d] = self.blocks(draw.blocks);
            let ([w, x], [y, z]) = (normal_pair(a, b), normal_pair(c, d));
            draw.fill([w, x, y, z]).cast()
        } else {
            let draw = Draw::<2>::new("normal", shape);
            let [a, b, c, d] = self.blocks(draw.blocks);
            let radius = (-2.0 * (1.0 - fraction53(a, b)).ln()).sqrt();
            let angle = std::f64::consts::TAU * fraction53(c, d);
            draw.fill([radius * angle.cos(), radius * angle.sin()]).cast()
        }
    }

    /// Draws from `0..end`, whose chances differ by less than 2^-64. `end` is from 1 to 2^31.
    #[track_caller]
    pub fn integers<D: Dimension>(self, end: impl Into<Extent>, shape: impl IntoShape<D>) -> Expr<i32, D> {
        let end = range_end(end.into());
        let draw = Draw::<2>::new("integers", shape);
        let [a, b, c, d] = self.blocks(draw.blocks);
        draw.fill([below(end, a, b), below(end, c, d)])
    }

    /// Draws that are true with the chance `p`, which broadcasts to the shape.
    #[track_caller]
    pub fn bernoulli<T: Float, D: Dimension>(self, p: impl Operand<T>, shape: impl IntoShape<D>) -> Expr<bool, D> {
        let draws: Expr<T, D> = self.uniform(shape);
        draws.lt(draws.full_like(p))
    }

    /// The numbers `0..len` in a random order: that of a 64-bit draw for each.
    #[track_caller]
    pub fn permutation(self, len: impl Into<Extent>) -> Expr1<i32> {
        let draw = Draw::<2>::new("permutation", len.into());
        let [a, b, c, d] = self.blocks(draw.blocks);
        let keys: Expr1<u64> =
            draw.fill([a.cast::<u64>() << 32 | b.cast::<u64>(), c.cast::<u64>() << 32 | d.cast::<u64>()]);
        keys.argsort(Axis(0))
    }

    #[track_caller]
    fn derive(self, purpose: u32, index: Expr0<u64>) -> Key {
        let [low, high] = halves(index);
        let [a, b, c, d] = philox([low, high, self.stream[0], self.stream[1] ^ purpose], self.key);
        Key { key: [a, b], stream: [c, d] }
    }

    /// The four words of each of the first blocks.
    #[track_caller]
    fn blocks(self, count: usize) -> [Expr1<u32>; 4] {
        let numbers: Expr1<i64> = Expr::record("Key", |t| t.add(Op::Iota(count), &[]));
        let [low, high] = halves(numbers.cast());
        philox([low, high, low.full_like(self.stream[0]), low.full_like(self.stream[1])], self.key)
    }
}

/// An array that is filled with `N` elements from each block.
struct Draw<const N: usize> {
    operation: &'static str,
    lengths: Lengths,
    blocks: usize,
}

impl<const N: usize> Draw<N> {
    #[track_caller]
    fn new<D: Dimension>(operation: &'static str, shape: impl IntoShape<D>) -> Self {
        let shape = IntoShape::extents(shape);
        let lengths = inspect(operation, Site::caller(), |t| shape.lengths(t));
        let lengths = lengths.unwrap_or_else(|| Lengths::from_elem(Length::fixed(1), D::NDIM.unwrap_or(0)));
        Draw { operation, blocks: bounds(&lengths).iter().product::<usize>().div_ceil(N), lengths }
    }

    /// Element `k` is element `k / N` of column `k % N`.
    #[track_caller]
    fn fill<T: Element, D: Dimension>(&self, columns: [Expr1<T>; N]) -> Expr<T, D> {
        Expr::record(self.operation, |t| {
            let columns = columns.map(|column| t.input(column.value).id);
            let columns = columns.map(|column| t.builder().reshape(column, &[self.blocks, 1]));
            let table = t.add(Op::Concatenate(1), &columns)?;
            let b = &mut t.builder();
            let (all, total) = (b.reshape(table, &[self.blocks * N]), Length::product(b, &self.lengths));
            let wanted = Part::new([Range::new(0, total.bound)]).read(b, all);
            let wanted = t.with_lengths(wanted, &[total]);
            let wanted = t.operand(wanted);
            reshape(t, &wanted, &self.lengths)
        })
    }
}

/// The end of a range of `i32`s that is not empty.
#[track_caller]
fn range_end(end: Extent) -> Expr0<u64> {
    const MESSAGE: &str = "`integers` needs an end from 1 to 2^31";
    let number = end.cast::<u64>();
    let is_valid = number.ge(1) & number.le(1 << 31);
    Expr::record("integers", |t| {
        let (number, is_valid) = (t.input(number.value).id, t.input(is_valid.value).id);
        match end.known() {
            Some(1..=0x8000_0000) => Ok(number),
            Some(end) => Err(t.mistake(MESSAGE, format!("the end is {end}"), &[])),
            None => Ok(t.builder().check(number, is_valid, Fault::new(MESSAGE, "the end is computed"))),
        }
    })
}

#[track_caller]
fn philox<D: Rank>(mut counter: [Expr<u32, D>; 4], mut key: [Expr0<u32>; 2]) -> [Expr<u32, D>; 4] {
    for _ in 0..10 {
        let [low0, high0] = halves(counter[0].cast::<u64>() * 0xD251_1F53);
        let [low1, high1] = halves(counter[2].cast::<u64>() * 0xCD9E_8D57);
        counter = [high1 ^ counter[1] ^ key[0], low1, high0 ^ counter[3] ^ key[1], low0];
        key = [key[0] + 0x9E37_79B9, key[1] + 0xBB67_AE85];
    }
    counter
}

/// The low word, then the high one.
#[track_caller]
fn halves<D: Rank>(x: Expr<u64, D>) -> [Expr<u32, D>; 2] {
    [x.cast(), (x >> 32).cast()]
}

// Conversions go through signed integers, for which CPUs have instructions.

#[track_caller]
fn fraction24(word: Expr1<u32>) -> Expr1<f32> {
    (word >> 8).cast::<i32>().cast::<f32>() * 0.5_f32.powi(24)
}

#[track_caller]
fn fraction53(high: Expr1<u32>, low: Expr1<u32>) -> Expr1<f64> {
    (high.cast::<i64>() << 21 | (low >> 11).cast::<i64>()).cast::<f64>() * 0.5_f64.powi(53)
}

/// The whole part of `end` times the fraction that two words spell.
#[track_caller]
fn below(end: Expr0<u64>, high: Expr1<u32>, low: Expr1<u32>) -> Expr1<i32> {
    ((high.cast::<u64>() * end + ((low.cast::<u64>() * end) >> 32)) >> 32).cast()
}

/// The angle lies in a half turn, where two short polynomials give its sine and cosine. A spare bit picks the half.
#[track_caller]
fn normal_pair(first: Expr1<u32>, second: Expr1<u32>) -> [Expr1<f32>; 2] {
    const SINE: [f64; 5] = [3.14159264, -5.16771008, 2.55007739, -0.598290411, 0.0776559123];
    const COSINE: [f64; 5] = [0.999999953, -4.93479286, 4.05841191, -1.33188017, 0.219696794];

    // With 31 bits, the tail reaches 6.6 standard deviations.
    let fraction = ((first >> 1).cast::<i32>().cast::<f32>() + 0.5) * 0.5_f32.powi(31);
    let radius = (-2.0 * fraction.ln()).sqrt();
    let radius = (second & 1).eq(0).select(radius, -radius);
    let angle = fraction24(second) - 0.5;
    [radius * polynomial(&COSINE, angle * angle), radius * (angle * polynomial(&SINE, angle * angle))]
}

#[track_caller]
fn polynomial(coefficients: &[f64; 5], x: Expr1<f32>) -> Expr1<f32> {
    let mut value = x.full_like(coefficients[4] as f32);
    for &coefficient in coefficients[..4].iter().rev() {
        value = value * x + coefficient as f32;
    }
    value
}
