//! Rust's operators on expressions.

use std::{cmp::Ordering, iter, ops};

use ndarray::{DimMax, Dimension};

use super::{broadcast::together, seal::Sealed};
use crate::{
    graph::{Pointwise, Scalar, Shape},
    trace::{Bits, Element, Expr, Integer, Max, Number, Operand},
};

macro_rules! operators {
    ($bound:ident $types:tt $($op:ident $symbol:literal: $trait:ident $method:ident, $assigning:ident $assign:ident;)*) => {$(
        impl<T: $bound, D: Dimension + DimMax<R::Dim>, R: Operand<T>> ops::$trait<R> for Expr<T, D> {
            type Output = Expr<T, Max<D, R::Dim>>;

            #[track_caller]
            fn $method(self, other: R) -> Self::Output {
                Expr::pointwise($symbol, Pointwise::$op, [self.value, R::to_value(other)])
            }
        }

        /// Rebinds the variable to the result, whose shape is that of both sides broadcast together.
        impl<T: $bound, D: Dimension + DimMax<R::Dim, Output = D>, R: Operand<T>> ops::$assigning<R> for Expr<T, D> {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                *self = Expr::pointwise(concat!($symbol, "="), Pointwise::$op, [self.value, R::to_value(other)]);
            }
        }

        operators!(@left $op $symbol $trait $method $types);
    )*};
    (@left $op:ident $symbol:literal $trait:ident $method:ident [$($type:ty)*]) => {$(
        impl<D: Dimension> ops::$trait<Expr<$type, D>> for $type {
            type Output = Expr<$type, D>;

            #[track_caller]
            fn $method(self, other: Self::Output) -> Self::Output {
                Expr::pointwise($symbol, Pointwise::$op, [Operand::<$type>::to_value(self), other.value])
            }
        }
    )*};
}

operators! {
    Number [i8 i16 i32 i64 u8 u16 u32 u64 f32 f64]
    Add "+": Add add, AddAssign add_assign;
    Sub "-": Sub sub, SubAssign sub_assign;
    Mul "*": Mul mul, MulAssign mul_assign;
    Div "/": Div div, DivAssign div_assign;
    Rem "%": Rem rem, RemAssign rem_assign;
}
operators! {
    Bits [bool i8 i16 i32 i64 u8 u16 u32 u64]
    And "&": BitAnd bitand, BitAndAssign bitand_assign;
    Or "|": BitOr bitor, BitOrAssign bitor_assign;
    Xor "^": BitXor bitxor, BitXorAssign bitxor_assign;
}
operators! {
    Integer [i8 i16 i32 i64 u8 u16 u32 u64]
    Shl "<<": Shl shl, ShlAssign shl_assign;
    Shr ">>": Shr shr, ShrAssign shr_assign;
}

impl<T: Number, D: Dimension> ops::Neg for Expr<T, D> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        Expr::pointwise("-", Pointwise::Neg, [self.value])
    }
}

impl<T: Bits, D: Dimension> ops::Not for Expr<T, D> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        Expr::pointwise("!", Pointwise::Not, [self.value])
    }
}

/// Adds from left to right. With no term it is a zero whose extents are all 1.
impl<T: Number, D: Dimension> iter::Sum for Expr<T, D> {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        // The caller is the standard library, so each addition belongs to the place where its term was made.
        let add = |total: Self, term: Self| {
            Expr::record_at("sum", term.value.site(), |t| {
                let operands = together(t, [total.value, term.value])?;
                Ok(t.builder().apply(Pointwise::Add, &operands))
            })
        };
        terms.reduce(add).unwrap_or_else(|| Expr::unit(Scalar::zero(T::DTYPE)))
    }
}

impl<T: Element, D: Dimension> Expr<T, D> {
    /// A literal of this rank whose extents are all 1.
    #[track_caller]
    pub(super) fn unit(value: Scalar) -> Self {
        Expr::record("lit", |t| Ok(t.builder().full(&Shape::from_elem(1, D::NDIM.unwrap_or(0)), value)))
    }
}

/// Implemented by nothing: it turns `x > 0.0` into advice.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "an `Expr` has no value while it is traced, so it cannot be compared to give a `bool`",
    label = "use `.lt(..)`, `.le(..)`, `.gt(..)`, `.ge(..)`, `.eq(..)` or `.ne(..)`, on an `Expr` by value",
    note = "in place of `if`, use `mask.select(a, b)` or `cond`; in place of `while`, use `while_loop`"
)]
pub trait Comparable: Sealed {}

/// Moves the bound off the right operand itself, where rustc drops the advice if both sides have one type.
pub trait RightSide {
    type Wrapped;
}

impl<R> RightSide for R {
    type Wrapped = (R,);
}

impl<T, D, R: RightSide<Wrapped: Comparable>> PartialEq<R> for Expr<T, D> {
    fn eq(&self, _: &R) -> bool {
        unreachable!("no type is `Comparable`")
    }
}

impl<T, D, R: RightSide<Wrapped: Comparable>> PartialOrd<R> for Expr<T, D> {
    fn partial_cmp(&self, _: &R) -> Option<Ordering> {
        unreachable!("no type is `Comparable`")
    }
}
