//! The types that an array's elements may have, by what can be done with them.

use std::fmt;

use ndarray::ArrayViewD;

use super::Expr0;
use crate::{
    graph::Native,
    ops::Real,
    tree::{Arg, HostView},
};

/// `bool`, the integers of 8 to 64 bits, `f32` and `f64`. Not `usize`: its width depends on the host.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an element type", note = "use bool, i8..=u64, f32 or f64")]
pub trait Element:
    Copy + Default + PartialOrd + fmt::Debug + Send + Sync + 'static + Arg<Expr0<Self>> + Native
{
    #[doc(hidden)]
    fn erase_view(view: ArrayViewD<'_, Self>) -> HostView<'_>;
    #[doc(hidden)]
    fn restore_view(view: HostView<'_>) -> Option<ArrayViewD<'_, Self>>;
}

/// Every element type but `bool`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` elements have no arithmetic",
    note = "convert with `.cast::<f32>()`"
)]
pub trait Number: Element {}

/// The integers. The indices and counts that arraze makes are `i32`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an integer type", note = "convert with `.cast::<i32>()`")]
pub trait Integer: Number + Bits {}

/// The integers and `bool`.
pub trait Bits: Element {}

/// `f32` and `f64`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a float type", note = "convert with `.cast::<f32>()`")]
pub trait Float: Number + Real<Mask = bool> {}

macro_rules! elements {
    ($($($type:ident $variant:ident),* : $traits:tt;)*) => {$($(elements!(@ $type $variant $traits);)*)*};
    (@ $type:ident $variant:ident [$($trait:ident)*]) => {
        impl Element for $type {
            fn erase_view(view: ArrayViewD<'_, Self>) -> HostView<'_> {
                HostView::$variant(view)
            }
            fn restore_view(view: HostView<'_>) -> Option<ArrayViewD<'_, Self>> {
                if let HostView::$variant(view) = view { Some(view) } else { None }
            }
        }
        $(impl $trait for $type {})*
    };
}

elements! {
    bool Bool: [Bits];
    i8 I8, i16 I16, i32 I32, i64 I64, u8 U8, u16 U16, u32 U32, u64 U64: [Number Bits Integer];
    f32 F32, f64 F64: [Number Float];
}
