//! Element types, and single values of them.

use std::fmt;

/// The type of an array's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs, reason = "each is the Rust type of that name")]
pub enum DType {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
}

/// Evaluates `$body` with `$T` naming the Rust type of a [`DType`].
#[macro_export]
#[doc(hidden)]
macro_rules! with_dtype {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_dtype!(@arms $dtype, $T, $body,
            Bool bool I8 i8 I16 i16 I32 i32 I64 i64 U8 u8 U16 u16 U32 u32 U64 u64 F32 f32 F64 f64)
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($variant:ident $type:ident)*) => {
        match $dtype {
            $($crate::graph::DType::$variant => {
                type $T = $type;
                $body
            })*
        }
    };
}

impl DType {
    /// Every element type.
    pub const ALL: [DType; 11] = {
        use DType::*;
        [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64]
    };

    /// The size of one element in memory.
    pub fn bytes(self) -> usize {
        with_dtype!(self, T => size_of::<T>())
    }

    /// Whether it is `f32` or `f64`.
    pub fn is_float(self) -> bool {
        matches!(self, DType::F32 | DType::F64)
    }

    /// Whether it is an integer type of either sign.
    pub fn is_integer(self) -> bool {
        !self.is_float() && self != DType::Bool
    }

    /// Whether it is a signed integer type.
    pub fn is_signed(self) -> bool {
        matches!(self, DType::I8 | DType::I16 | DType::I32 | DType::I64)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(with_dtype!(self, T => std::any::type_name::<T>()))
    }
}

/// A Rust type that has a [`DType`].
#[doc(hidden)]
pub trait Native: Copy + 'static + Default + PartialOrd + fmt::Debug + Send + Sync {
    /// Its tag.
    const DTYPE: DType;
    /// Its bits, extended with zeros.
    fn to_word(self) -> u64;
    /// The value that the low bits of `word` spell.
    fn from_word(word: u64) -> Self;
    /// The bytes of some values. A bound on bytemuck's traits instead would make that crate a public dependency.
    fn as_bytes(values: &[Self]) -> &[u8];
    /// Appends the values that `bytes` spell in this machine's byte order.
    fn extend_from_bytes(values: &mut Vec<Self>, bytes: &[u8]);
}

macro_rules! native {
    ($($type:ident $variant:ident $unsigned:ident)*) => {$(
        impl Native for $type {
            const DTYPE: DType = DType::$variant;
            fn to_word(self) -> u64 {
                bytemuck::cast::<$type, $unsigned>(self).into()
            }
            fn from_word(word: u64) -> Self {
                bytemuck::cast(word as $unsigned)
            }
            fn as_bytes(values: &[Self]) -> &[u8] {
                bytemuck::cast_slice(values)
            }
            fn extend_from_bytes(values: &mut Vec<Self>, bytes: &[u8]) {
                match bytemuck::try_cast_slice(bytes) {
                    Ok(aligned) => values.extend_from_slice(aligned),
                    Err(_) => values.extend(bytes.as_chunks().0.iter().map(|&bytes| Self::from_ne_bytes(bytes))),
                }
            }
        }
    )*};
}
native! { i8 I8 u8  i16 I16 u16  i32 I32 u32  i64 I64 u64  u8 U8 u8  u16 U16 u16  u32 U32 u32  u64 U64 u64 }
native! { f32 F32 u32  f64 F64 u64 }

impl Native for bool {
    const DTYPE: DType = DType::Bool;
    fn as_bytes(values: &[Self]) -> &[u8] {
        bytemuck::cast_slice(values)
    }
    fn to_word(self) -> u64 {
        self.into()
    }
    fn from_word(word: u64) -> Self {
        word != 0
    }
    fn extend_from_bytes(values: &mut Vec<Self>, bytes: &[u8]) {
        values.extend(bytes.iter().map(|&byte| byte != 0));
    }
}

/// One value of any element type. Equality is by bits, so `0.0` is not `-0.0` and a NaN is itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scalar {
    dtype: DType,
    word: u64,
}

impl Scalar {
    /// Wraps a Rust value.
    pub fn new<T: Native>(value: T) -> Scalar {
        Scalar { dtype: T::DTYPE, word: value.to_word() }
    }

    /// `value` converted as by `as`; any nonzero number is `true`.
    pub fn from_f64(dtype: DType, value: f64) -> Scalar {
        match dtype {
            DType::Bool => Scalar::new(value != 0.0),
            DType::I8 => Scalar::new(value as i8),
            DType::I16 => Scalar::new(value as i16),
            DType::I32 => Scalar::new(value as i32),
            DType::I64 => Scalar::new(value as i64),
            DType::U8 => Scalar::new(value as u8),
            DType::U16 => Scalar::new(value as u16),
            DType::U32 => Scalar::new(value as u32),
            DType::U64 => Scalar::new(value as u64),
            DType::F32 => Scalar::new(value as f32),
            DType::F64 => Scalar::new(value),
        }
    }

    /// Zero, or `false`.
    pub fn zero(dtype: DType) -> Scalar {
        Scalar::from_f64(dtype, 0.0)
    }

    /// One, or `true`.
    pub fn one(dtype: DType) -> Scalar {
        Scalar::from_f64(dtype, 1.0)
    }

    /// The value that no other is below: for floats, minus infinity.
    pub fn lowest(dtype: DType) -> Scalar {
        if dtype == DType::Bool { Scalar::new(false) } else { Scalar::from_f64(dtype, f64::NEG_INFINITY) }
    }

    /// The value that no other is above: for floats, infinity.
    pub fn highest(dtype: DType) -> Scalar {
        Scalar::from_f64(dtype, f64::INFINITY)
    }

    /// The value that no other is sorted after: for floats, NaN.
    pub fn sorts_last(dtype: DType) -> Scalar {
        if dtype.is_float() { Scalar::from_f64(dtype, f64::NAN) } else { Scalar::highest(dtype) }
    }

    /// Its type.
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// The Rust value. `T` must be its type.
    pub fn get<T: Native>(self) -> T {
        assert_eq!(self.dtype, T::DTYPE, "a scalar was read as another type");
        T::from_word(self.word)
    }

    /// The nearest `f64`; `true` is 1.
    pub fn to_f64(self) -> f64 {
        match self.dtype {
            DType::F32 => self.get::<f32>().into(),
            DType::F64 => self.get(),
            signed if signed.is_signed() => {
                let spare_bits = 64 - 8 * signed.bytes();
                ((self.word << spare_bits) as i64 >> spare_bits) as f64
            }
            _ => self.word as f64,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        with_dtype!(self.dtype, T => write!(f, "{:?}", self.get::<T>()))
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self}:{}", self.dtype)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalars_are_equal_by_bits() {
        assert_ne!(Scalar::new(0.0_f32), Scalar::new(-0.0_f32));
        assert_ne!(Scalar::new(0_i32), Scalar::new(0_u32));
        assert_eq!(Scalar::new(f64::NAN), Scalar::new(f64::NAN));
    }

    #[test]
    fn extremes_keep_their_sign() {
        assert_eq!(Scalar::lowest(DType::I8).to_f64(), -128.0);
        assert_eq!(Scalar::highest(DType::U64).get::<u64>(), u64::MAX);
        assert!(!Scalar::lowest(DType::Bool).get::<bool>());
    }
}
