//! The elementary functions, and the trait that lets one formula run on plain numbers and on expressions.

use std::{iter, ops};

use ndarray::Dimension;

use super::seal::Sealed;
use crate::{
    graph::{Pointwise, Scalar},
    trace::{Expr, Float},
};

macro_rules! real {
    (
        primitives: $($primitive:ident $op:ident)*;
        unary: $($unary:ident)*;
        binary: $($binary:ident)*;
        extremes: $($extreme:ident $beats:tt)*;
        comparisons: $($comparison:ident $holds:tt)*;
    ) => {
        impl<T: Float, D: Dimension> Expr<T, D> {$(
            #[doc = concat!("[`f64::", stringify!($primitive), "`] of each element.")]
            #[track_caller]
            pub fn $primitive(self) -> Self {
                Expr::pointwise(stringify!($primitive), Pointwise::$op, [self.value])
            }
        )*}

        real!(@trait [$($primitive)* $($unary)*] [$($binary)* $($extreme)*] [$($comparison)*]);
        real!(@plain f32 [$($primitive)* $($unary)*] [$($binary)*] [$($extreme $beats)*] [$($comparison $holds)*]);
        real!(@plain f64 [$($primitive)* $($unary)*] [$($binary)*] [$($extreme $beats)*] [$($comparison $holds)*]);
    };

    (@doc $name:ident) => { concat!("As [`Expr::", stringify!($name), "`].") };

    (@trait [$($unary:ident)*] [$($binary:ident)*] [$($comparison:ident)*]) => {
        /// `f32`, `f64`, or an `Expr` of either. Each function means what `Expr`'s of that name does.
        pub trait Real:
            Copy
            + ops::Neg<Output = Self>
            + ops::Add<Output = Self>
            + ops::Sub<Output = Self>
            + ops::Mul<Output = Self>
            + ops::Div<Output = Self>
            + ops::AddAssign
            + ops::SubAssign
            + ops::MulAssign
            + ops::DivAssign
            + iter::Sum
            + Sealed
        {
            /// `bool`, or an `Expr` of them.
            type Mask: Copy
                + ops::Not<Output = Self::Mask>
                + ops::BitAnd<Output = Self::Mask>
                + ops::BitOr<Output = Self::Mask>;

            /// The nearest number of this type. As an `Expr` its extents are all 1, so it broadcasts.
            fn lit(value: f64) -> Self;
            /// `then` where `mask` holds, else `otherwise`.
            fn select(mask: Self::Mask, then: Self, otherwise: Self) -> Self;
            #[doc = real!(@doc powi)]
            fn powi(self, n: i32) -> Self;
            $(#[doc = real!(@doc $unary)] fn $unary(self) -> Self;)*
            $(#[doc = real!(@doc $binary)] fn $binary(self, other: Self) -> Self;)*
            $(#[doc = real!(@doc $comparison)] fn $comparison(self, other: Self) -> Self::Mask;)*
        }

        impl<T, D> Sealed for Expr<T, D> {}

        impl<T: Float, D: Dimension> Real for Expr<T, D> {
            type Mask = Expr<bool, D>;

            #[track_caller]
            fn lit(value: f64) -> Self {
                Expr::unit(Scalar::from_f64(T::DTYPE, value))
            }

            #[track_caller]
            fn select(mask: Self::Mask, then: Self, otherwise: Self) -> Self {
                mask.select(then, otherwise)
            }

            #[track_caller]
            fn powi(self, n: i32) -> Self {
                self.powi(n)
            }

            $(#[track_caller] fn $unary(self) -> Self { self.$unary() })*
            $(#[track_caller] fn $binary(self, other: Self) -> Self { self.$binary(other) })*
            $(#[track_caller] fn $comparison(self, other: Self) -> Self::Mask { self.$comparison(other) })*
        }
    };

    (@plain $type:ident [$($unary:ident)*] [$($binary:ident)*] [$($extreme:ident $beats:tt)*]
        [$($comparison:ident $holds:tt)*]
    ) => {
        impl Sealed for $type {}

        impl Real for $type {
            type Mask = bool;

            #[inline]
            fn lit(value: f64) -> Self {
                value as $type
            }

            #[inline]
            fn select(mask: bool, then: Self, otherwise: Self) -> Self {
                if mask { then } else { otherwise }
            }

            #[inline]
            fn powi(self, n: i32) -> Self {
                self.powi(n)
            }

            $(#[inline] fn $unary(self) -> Self { self.$unary() })*
            $(#[inline] fn $binary(self, other: Self) -> Self { self.$binary(other) })*
            $(#[inline] fn $comparison(self, other: Self) -> bool { self $holds other })*
            $(
                #[inline]
                fn $extreme(self, other: Self) -> Self {
                    if self $beats other || self.is_nan() { self } else { other }
                }
            )*
        }
    };
}

real! {
    primitives:
        sqrt Sqrt  cbrt Cbrt  exp Exp  exp2 Exp2  exp_m1 ExpM1  ln Ln  ln_1p Ln1p  log2 Log2  log10 Log10
        sin Sin  cos Cos  tan Tan  asin Asin  acos Acos  atan Atan
        sinh Sinh  cosh Cosh  tanh Tanh  asinh Asinh  acosh Acosh  atanh Atanh
        floor Floor  ceil Ceil  trunc Trunc  round Round  round_ties_even RoundTiesEven;
    unary: abs recip;
    binary: powf atan2 hypot copysign;
    extremes: maximum >  minimum <;
    comparisons: lt <  le <=  gt >  ge >=;
}
