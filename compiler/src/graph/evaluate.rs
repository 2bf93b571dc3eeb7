//! What each [`Pointwise`] means on plain values. Constant folding and the interpreter share this one definition.
//!
//! Integers are computed in `i128` and cut to their width, which wraps them. Floats are computed in `f64`: rounding
//! that to `f32` gives the correctly rounded sum, product, quotient and square root. Elementary functions come from
//! `libm`, so a constant folds to the same bits on every machine.

use std::cmp::Ordering;

use super::{DType, Native, Pointwise, Scalar};
use crate::with_dtype;

impl Pointwise {
    /// The result on these operands, which must be well typed.
    pub fn evaluate(self, operands: &[Scalar]) -> Scalar {
        let dtype = operands[self.arity() - 1].dtype();
        let mut words = [0; 3];
        for (word, operand) in words.iter_mut().zip(operands) {
            *word = with_dtype!(operand.dtype(), T => operand.get::<T>().to_word());
        }
        let word = self.on_words(dtype, words);
        with_dtype!(self.result(dtype), T => Scalar::new(T::from_word(word)))
    }

    /// As [`evaluate`](Self::evaluate), on [words](Native::to_word). `dtype` is the last operand's type, and words
    /// beyond the arity are ignored.
    #[inline]
    pub fn on_words(self, dtype: DType, [a, b, c]: [u64; 3]) -> u64 {
        let order = || dtype.compare(a, b);
        let is_nan = || dtype.compare(a, a).is_none();
        let choose = |condition, then, otherwise| if condition { then } else { otherwise };
        match self {
            Pointwise::StopGradient | Pointwise::Barrier | Pointwise::WithSlopeOf => a,
            Pointwise::Select => choose(a != 0, b, c),
            Pointwise::Maximum => choose(order().is_some_and(Ordering::is_gt) || is_nan(), a, b),
            Pointwise::Minimum => choose(order().is_some_and(Ordering::is_lt) || is_nan(), a, b),
            Pointwise::Eq => order().is_some_and(Ordering::is_eq).into(),
            Pointwise::Ne => order().is_none_or(Ordering::is_ne).into(),
            Pointwise::Lt => order().is_some_and(Ordering::is_lt).into(),
            Pointwise::Le => order().is_some_and(Ordering::is_le).into(),
            Pointwise::Cast(to) => cast(dtype, to, a),
            // By way of `f64` it would be rounded twice.
            Pointwise::Fma if dtype == DType::F32 => {
                f32::from_word(a).mul_add(f32::from_word(b), f32::from_word(c)).to_word()
            }
            _ if dtype.is_float() => dtype.round(self.on_floats(dtype.float(a), dtype.float(b), dtype.float(c))),
            _ => dtype.wrap(self.on_integers(dtype.integer(a), dtype.integer(b), dtype.bits())),
        }
    }

    #[inline]
    fn on_integers(self, a: i128, b: i128, bits: u32) -> i128 {
        match self {
            Pointwise::Neg => -a,
            Pointwise::Abs => a.abs(),
            Pointwise::Signum => a.signum(),
            Pointwise::Not => !a,
            Pointwise::Add => a + b,
            Pointwise::Sub => a - b,
            Pointwise::Mul => a.wrapping_mul(b),
            Pointwise::Div => a.checked_div(b).unwrap_or(0),
            Pointwise::Rem => a.checked_rem(b).unwrap_or(0),
            Pointwise::And => a & b,
            Pointwise::Or => a | b,
            Pointwise::Xor => a ^ b,
            Pointwise::Shl => a << (b as u32 % bits),
            Pointwise::Shr => a >> (b as u32 % bits),
            _ => unreachable!("`{}` is no arithmetic on integers", self.name()),
        }
    }

    #[inline]
    fn on_floats(self, a: f64, b: f64, c: f64) -> f64 {
        match self {
            Pointwise::Neg => -a,
            Pointwise::Abs => a.abs(),
            Pointwise::Signum => a.signum(),
            Pointwise::Floor => a.floor(),
            Pointwise::Ceil => a.ceil(),
            Pointwise::Trunc => a.trunc(),
            Pointwise::Round => a.round(),
            Pointwise::RoundTiesEven => a.round_ties_even(),
            Pointwise::Sqrt => a.sqrt(),
            Pointwise::Rsqrt => a.sqrt().recip(),
            Pointwise::Cbrt => libm::cbrt(a),
            Pointwise::Exp => libm::exp(a),
            Pointwise::Exp2 => libm::exp2(a),
            Pointwise::ExpM1 => libm::expm1(a),
            Pointwise::Ln => libm::log(a),
            Pointwise::Ln1p => libm::log1p(a),
            Pointwise::Log2 => libm::log2(a),
            Pointwise::Log10 => libm::log10(a),
            Pointwise::Sin => libm::sin(a),
            Pointwise::Cos => libm::cos(a),
            Pointwise::Tan => libm::tan(a),
            Pointwise::Asin => libm::asin(a),
            Pointwise::Acos => libm::acos(a),
            Pointwise::Atan => libm::atan(a),
            Pointwise::Sinh => libm::sinh(a),
            Pointwise::Cosh => libm::cosh(a),
            Pointwise::Tanh => libm::tanh(a),
            Pointwise::Asinh => libm::asinh(a),
            // `libm` misses this domain error for some large negative numbers.
            Pointwise::Acosh if a < 1.0 => f64::NAN,
            Pointwise::Acosh => libm::acosh(a),
            Pointwise::Atanh => libm::atanh(a),
            Pointwise::Erf => libm::erf(a),
            Pointwise::Erfc => libm::erfc(a),
            Pointwise::Sigmoid => {
                let tail = libm::exp(-a.abs());
                (if a < 0.0 { tail } else { 1.0 }) / (1.0 + tail)
            }
            Pointwise::Softplus => a.max(0.0) + libm::log1p(libm::exp(-a.abs())),
            Pointwise::Add => a + b,
            Pointwise::Sub => a - b,
            Pointwise::MulOrZero if a == 0.0 || b == 0.0 => 0.0,
            Pointwise::Mul | Pointwise::MulOrZero => a * b,
            Pointwise::Div => a / b,
            Pointwise::Rem => a % b,
            Pointwise::Pow => libm::pow(a, b),
            Pointwise::Atan2 => libm::atan2(a, b),
            Pointwise::Hypot => libm::hypot(a, b),
            Pointwise::Copysign => a.copysign(b),
            Pointwise::Fma => a.mul_add(b, c),
            _ => unreachable!("`{}` is no arithmetic on floats", self.name()),
        }
    }
}

fn cast(from: DType, to: DType, word: u64) -> u64 {
    match to {
        _ if from.is_float() && to.is_float() => to.round(from.float(word)),
        _ if from.is_float() => with_dtype!(to, T => Scalar::from_f64(to, from.float(word)).get::<T>().to_word()),
        DType::F32 => (from.integer(word) as f32).to_word(),
        DType::F64 => (from.integer(word) as f64).to_word(),
        _ => to.wrap(from.integer(word)),
    }
}

/// Reading and writing the [words](Native::to_word) of a type.
impl DType {
    /// The order of two values, unless one is NaN.
    #[inline]
    pub fn compare(self, a: u64, b: u64) -> Option<Ordering> {
        if self.is_float() {
            self.float(a).partial_cmp(&self.float(b))
        } else {
            Some(self.integer(a).cmp(&self.integer(b)))
        }
    }

    /// The value of a word of this float type.
    #[inline]
    pub fn float(self, word: u64) -> f64 {
        if matches!(self, DType::F32) { f32::from_bits(word as u32).into() } else { f64::from_bits(word) }
    }

    /// The word of this float type that is nearest to `value`.
    #[inline]
    pub fn round(self, value: f64) -> u64 {
        if matches!(self, DType::F32) { (value as f32).to_bits().into() } else { value.to_bits() }
    }

    #[inline]
    pub(crate) fn integer(self, word: u64) -> i128 {
        let spare_bits = 64 - self.bits();
        if self.is_signed() { ((word << spare_bits) as i64 >> spare_bits).into() } else { word.into() }
    }

    #[inline]
    fn wrap(self, value: i128) -> u64 {
        value as u64 & u64::MAX >> (64 - self.bits())
    }

    #[inline]
    fn bits(self) -> u32 {
        if matches!(self, DType::Bool) { 1 } else { 8 * self.bytes() as u32 }
    }
}

#[cfg(test)]
mod tests {
    use super::{Pointwise::*, *};

    #[track_caller]
    fn assert_gives<T: Native, R: Native>(op: Pointwise, operands: &[T], expected: R) {
        let operands: Vec<_> = operands.iter().map(|&x| Scalar::new(x)).collect();
        assert_eq!(op.evaluate(&operands), Scalar::new(expected), "{op:?} of {operands:?}");
    }

    #[test]
    fn every_operation_has_a_meaning_on_every_type_that_it_accepts() {
        for &op in Pointwise::ALL {
            for dtype in DType::ALL.into_iter().filter(|&dtype| op.domain().contains(dtype)) {
                assert_eq!(op.evaluate(&[Scalar::one(dtype); 3][..op.arity()]).dtype(), op.result(dtype));
            }
        }
    }

    #[test]
    fn integers_wrap_and_never_trap() {
        assert_gives(Add, &[200_u8, 200], 144_u8);
        assert_gives(Mul, &[u64::MAX, u64::MAX], 1_u64);
        assert_gives(Abs, &[i8::MIN], i8::MIN);
        assert_gives(Neg, &[1_u16], u16::MAX);
        assert_gives(Div, &[i64::MIN, -1], i64::MIN);
        assert_gives(Rem, &[i64::MIN, -1], 0_i64);
        assert_gives(Div, &[-9, 2], -4);
        assert_gives(Div, &[9, 0], 0);
        assert_gives(Rem, &[9, 0], 0);
        assert_gives(Shl, &[1_i8, -1], i8::MIN);
        assert_gives(Shr, &[-8_i16, 17], -4_i16);
        assert_gives(Shr, &[u32::MAX, 63], 1_u32);
        assert_gives(Lt, &[1, u64::MAX], true);
        assert_gives(Not, &[true], false);
    }

    #[test]
    fn casts_are_those_of_rust() {
        assert_gives(Cast(DType::I32), &[f32::NAN], 0);
        assert_gives(Cast(DType::I32), &[3e9_f32], i32::MAX);
        assert_gives(Cast(DType::U8), &[-1.5], 0_u8);
        assert_gives(Cast(DType::U64), &[-1_i8], u64::MAX);
        assert_gives(Cast(DType::F64), &[true], 1.0);
        let just_above_a_tie = (1_i64 << 60) + (1 << 36) + 1;
        assert_gives(Cast(DType::F32), &[just_above_a_tie], just_above_a_tie as f32);
    }

    #[test]
    fn nan_wins_an_extreme_and_loses_a_comparison() {
        for operands in [[f32::NAN, 1.0], [1.0, f32::NAN]] {
            assert_gives(Maximum, &operands, f32::NAN);
            assert_gives(Minimum, &operands, f32::NAN);
            assert_gives(Le, &operands, false);
            assert_gives(Ne, &operands, true);
        }
        assert_gives(MulOrZero, &[f32::NAN, 0.0], 0.0_f32);
    }

    #[test]
    fn functions_hold_at_the_extremes() {
        assert_gives(Asinh, &[f32::MAX], 89.415_985_f32);
        assert_gives(Acosh, &[-5001.0], f64::NAN);
        assert_gives(Sigmoid, &[-80.0_f32], 1.804_851_3e-35_f32);
        assert_gives(Softplus, &[-80.0_f32], 1.804_851_3e-35_f32);
        assert_gives(Softplus, &[1e300], 1e300);
    }
}
