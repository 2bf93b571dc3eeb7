//! Expressions whose element type is chosen at run time.

use std::any::Any;

use arraze::prelude::*;
use arraze_compiler::{
    graph::{DType, HostArray, Scalar},
    with_dtype,
};

use crate::agreement::{Bundle, Bundled};

macro_rules! untyped {
    ($($variant:ident $type:ident)*) => {
        /// An expression of any element type.
        #[derive(Clone, Copy)]
        pub enum Untyped {
            $($variant(ExprD<$type>)),*
        }

        $(impl<D: Dimension> From<Expr<$type, D>> for Untyped {
            fn from(x: Expr<$type, D>) -> Untyped {
                Untyped::$variant(x.into_dyn())
            }
        })*

        impl Untyped {
            pub fn dtype(self) -> DType {
                match self {
                    $(Untyped::$variant(_) => DType::$variant),*
                }
            }

            /// The expression, whose elements must be `T`.
            pub fn get<T: Element>(self) -> ExprD<T> {
                let typed: &dyn Any = match &self {
                    $(Untyped::$variant(x) => x),*
                };
                *typed.downcast_ref().expect("a step knows its operands' types")
            }
        }
    };
}
untyped! { Bool bool I8 i8 I16 i16 I32 i32 I64 i64 U8 u8 U16 u16 U32 u32 U64 u64 F32 f32 F64 f64 }

/// Evaluates the body with `T` naming the type of a `DType`, which is in the `Domain` of this name.
macro_rules! typed {
    (Any $($rest:tt)*) => {
        typed!([Bool bool I8 i8 I16 i16 I32 i32 I64 i64 U8 u8 U16 u16 U32 u32 U64 u64 F32 f32 F64 f64] $($rest)*)
    };
    (Number $($rest:tt)*) => {
        typed!([I8 i8 I16 i16 I32 i32 I64 i64 U8 u8 U16 u16 U32 u32 U64 u64 F32 f32 F64 f64] $($rest)*)
    };
    (Bits $($rest:tt)*) => { typed!([Bool bool I8 i8 I16 i16 I32 i32 I64 i64 U8 u8 U16 u16 U32 u32 U64 u64] $($rest)*) };
    (Integer $($rest:tt)*) => { typed!([I8 i8 I16 i16 I32 i32 I64 i64 U8 u8 U16 u16 U32 u32 U64 u64] $($rest)*) };
    (Float $($rest:tt)*) => { typed!([F32 f32 F64 f64] $($rest)*) };
    (Mask $($rest:tt)*) => { typed!([Bool bool] $($rest)*) };
    ([$($variant:ident $type:ident)*], $dtype:expr => $body:expr) => {
        match $dtype {
            $(arraze_compiler::graph::DType::$variant => {
                #[allow(dead_code, reason = "not every body names it")]
                type T = $type;
                $body
            })*
            #[allow(unreachable_patterns, reason = "`Any` lists every type")]
            other => unreachable!("a step was given {other}"),
        }
    };
}

/// The number as `as` would convert it. Any but zero is `true`.
pub fn number<T: Element>(value: f64) -> T {
    Scalar::from_f64(T::DTYPE, value).get()
}

impl Untyped {
    pub fn constant(array: &HostArray) -> Untyped {
        with_dtype!(array.dtype(), T => constant(array.get::<T>()).into())
    }

    pub fn shape(self) -> Vec<usize> {
        typed!(Any, self.dtype() => self.get::<T>().raw_dim().slice().to_vec())
    }

    pub fn row(self, row: usize) -> Untyped {
        typed!(Any, self.dtype() => self.get::<T>().index_axis(Axis(0), row).into())
    }

    /// Stacks at least one row.
    pub fn stack(rows: Vec<Untyped>) -> Untyped {
        typed!(Any, rows[0].dtype() => stack(Axis(0), rows.iter().map(|row| row.get::<T>())).into())
    }

    pub fn to_scalar<T: Element>(self) -> Expr0<T> {
        self.get().into_dimensionality()
    }
}

/// `then` if `test` holds and else `otherwise`, with both computed.
pub fn either(test: Expr0<bool>, then: &[Untyped], otherwise: &[Untyped]) -> Vec<Untyped> {
    let select =
        |(a, b): (&Untyped, &Untyped)| typed!(Any, a.dtype() => test.select(a.get::<T>(), b.get::<T>()).into());
    then.iter().zip(otherwise).map(select).collect()
}

/// The arrays as a tree.
pub fn pack(arrays: &[Untyped]) -> Bundle {
    let mut bundle = Bundle::default();
    arrays.iter().for_each(|x| typed!(Any, x.dtype() => T::traced(&mut bundle).push(x.get())));
    bundle
}

/// Undoes [`pack`], for arrays of these types.
pub fn unpack(mut bundle: Bundle, dtypes: &[DType]) -> Vec<Untyped> {
    dtypes.iter().map(|&dtype| typed!(Any, dtype => T::traced(&mut bundle).remove(0).into())).collect()
}
