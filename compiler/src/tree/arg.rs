//! Arguments: the data that stand for a tree's `Expr`s in a call.

use std::{any::Any, sync::Arc};

use ndarray::{ArrayBase, ArrayRef, ArrayViewD, Data, Dimension};

use super::Flat;
use crate::{
    graph::{ArrayType, DType, HostArray, Scalar},
    trace::{Element, Expr, Expr0},
};

/// What `call` and `upload` accept for `X`: the same tree of ndarrays, device arrays or numbers, owned or borrowed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed as `{X}`",
    note = "pass an ndarray, a `DeviceArray` or a number of the same element type and rank; several go in a tuple"
)]
pub trait Arg<X> {
    #[doc(hidden)]
    fn lend<'a>(this: &'a Self, flat: &mut Flat<Leaf<'a>>);
    #[doc(hidden)]
    fn give<'a>(this: Self, flat: &mut Flat<Leaf<'a>>)
    where
        Self: Sized + 'a;
}

/// Takes an argument apart, copying no element. Up to eight numbers and device arrays need no allocation.
pub fn flatten<'a, X, A: Arg<X> + 'a>(argument: A) -> Flat<Leaf<'a>> {
    let mut flat = Flat::default();
    A::give(argument, &mut flat);
    flat
}

/// One array of an argument.
pub enum Leaf<'a> {
    /// A plain number.
    Number(Scalar),
    /// Host memory of any layout that is someone else's, and may change once `'a` ends.
    Borrowed(Box<dyn HostData + 'a>),
    /// An ndarray of any layout that was given away, and may be kept.
    Owned(Box<dyn HostData + Send + Sync>),
    /// An array of the runtime's. The count is 1 only if it was given away and nothing else shares it.
    Device(Arc<dyn DeviceData>),
}

impl Leaf<'_> {
    /// Its element type and extents.
    pub fn ty(&self) -> ArrayType {
        match self {
            Leaf::Number(value) => ArrayType::new(value.dtype(), &[]),
            Leaf::Borrowed(array) => array.ty(),
            Leaf::Owned(array) => array.ty(),
            Leaf::Device(array) => array.ty(),
        }
    }
}

/// What the compiler knows of a device array. The runtime gets its own type back through `Any`.
pub trait DeviceData: Any + Send + Sync {
    /// Its element type and extents.
    fn ty(&self) -> ArrayType;
}

/// An array in host memory, of any element type, rank and layout.
pub trait HostData {
    /// Its element type and extents.
    fn ty(&self) -> ArrayType;
    /// Its elements, where they lie.
    fn host_view(&self) -> HostView<'_>;
    /// Its elements in row-major order, copied unless they are owned and in that order.
    fn into_host_array(self: Box<Self>) -> HostArray;
}

impl<T: Element, D: Dimension, S: Data<Elem = T>> HostData for ArrayBase<S, D> {
    fn ty(&self) -> ArrayType {
        ArrayType::new(T::DTYPE, self.shape())
    }

    fn host_view(&self) -> HostView<'_> {
        T::erase_view(self.view().into_dyn())
    }

    fn into_host_array(self: Box<Self>) -> HostArray {
        let owned = self.into_dyn().try_into_owned_nocopy();
        HostArray::new(owned.unwrap_or_else(|view| view.as_standard_layout().into_owned()))
    }
}

macro_rules! host_view {
    ($($type:ident $variant:ident)*) => {
        /// An ndarray view of any element type, with its strides as they are.
        #[derive(Clone, Debug)]
        #[allow(missing_docs, reason = "each holds elements of the type that it names")]
        pub enum HostView<'a> {
            $($variant(ArrayViewD<'a, $type>),)*
        }

        impl HostView<'_> {
            /// The type of its elements.
            pub fn dtype(&self) -> DType {
                match self {
                    $(HostView::$variant(_) => DType::$variant,)*
                }
            }
        }

        // One impl for all elements would overlap with that for references.
        $(impl Arg<Expr0<$type>> for $type {
            fn lend(this: &Self, flat: &mut Flat<Leaf<'_>>) {
                flat.leaves.push(Leaf::Number(Scalar::new(*this)));
            }

            fn give<'a>(this: Self, flat: &mut Flat<Leaf<'a>>) where Self: 'a {
                flat.leaves.push(Leaf::Number(Scalar::new(this)));
            }
        })*
    };
}
host_view! { bool Bool i8 I8 i16 I16 i32 I32 i64 I64 u8 U8 u16 U16 u32 U32 u64 U64 f32 F32 f64 F64 }

impl<'a> HostView<'a> {
    /// The typed view. `T` must be the type of its elements.
    pub fn get<T: Element>(self) -> ArrayViewD<'a, T> {
        T::restore_view(self).expect("a view was read as another element type")
    }
}

impl<X, A: Arg<X> + ?Sized> Arg<X> for &A {
    fn lend<'a>(this: &'a Self, flat: &mut Flat<Leaf<'a>>) {
        A::lend(this, flat);
    }

    fn give<'a>(this: Self, flat: &mut Flat<Leaf<'a>>)
    where
        Self: 'a,
    {
        A::lend(this, flat);
    }
}

impl<T: Element, D: Dimension, S: Data<Elem = T>> Arg<Expr<T, D>> for ArrayBase<S, D, T> {
    fn lend<'a>(this: &'a Self, flat: &mut Flat<Leaf<'a>>) {
        flat.leaves.push(Leaf::Borrowed(Box::new(this.view())));
    }

    fn give<'a>(this: Self, flat: &mut Flat<Leaf<'a>>)
    where
        Self: 'a,
    {
        flat.leaves.push(match this.try_into_owned_nocopy() {
            Ok(owned) => Leaf::Owned(Box::new(owned.into_dyn())),
            Err(shared) => Leaf::Borrowed(Box::new(shared)),
        });
    }
}

impl<T: Element, D: Dimension> Arg<Expr<T, D>> for ArrayRef<T, D> {
    fn lend<'a>(this: &'a Self, flat: &mut Flat<Leaf<'a>>) {
        flat.leaves.push(Leaf::Borrowed(Box::new(this.view())));
    }
}
