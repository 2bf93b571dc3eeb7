//! Arrays in host memory whose element type is known only at run time.

use std::{any::Any, borrow::Cow, fmt, hash, io, sync::Arc};

use ndarray::{ArrayD, arr0};

use super::{ArrayType, DType, Native, Scalar};
use crate::with_dtype;

/// An immutable row-major array on the host. Clones share it, and only clones are equal.
#[derive(Clone)]
pub struct HostArray {
    dtype: DType,
    array: Arc<dyn Any + Send + Sync>,
}

impl HostArray {
    /// Takes an array, copying it only if it is not row-major.
    pub fn new<T: Native>(array: ArrayD<T>) -> HostArray {
        let array = if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() };
        HostArray { dtype: T::DTYPE, array: Arc::new(array) }
    }

    /// The array whose elements are `bytes`, little-endian and in row-major order.
    pub fn from_le_bytes(ty: &ArrayType, bytes: &[u8]) -> io::Result<HostArray> {
        with_dtype!(ty.dtype, T => {
            let mut elements = Vec::<T>::new();
            elements.try_reserve_exact(bytes.len() / size_of::<T>())?;
            T::extend_from_bytes(&mut elements, &little_endian(bytes, ty.dtype));
            ArrayD::from_shape_vec(&ty.shape[..], elements).map(HostArray::new).map_err(io::Error::other)
        })
    }

    /// Undoes [`HostArray::from_le_bytes`].
    pub fn le_bytes(&self) -> Cow<'_, [u8]> {
        little_endian(self.as_bytes(), self.dtype)
    }

    /// The elements. `T` must be their type.
    pub fn get<T: Native>(&self) -> &ArrayD<T> {
        self.array.downcast_ref().expect("an array was read as another element type")
    }

    /// The elements in row-major order. `T` must be their type.
    pub fn as_slice<T: Native>(&self) -> &[T] {
        self.get().as_slice().expect("`new` made it row-major")
    }

    /// The elements as a device stores them.
    pub fn as_bytes(&self) -> &[u8] {
        with_dtype!(self.dtype, T => T::as_bytes(self.as_slice::<T>()))
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its extents.
    pub fn shape(&self) -> &[usize] {
        with_dtype!(self.dtype, T => self.get::<T>().shape())
    }

    /// Its element type and extents.
    pub fn ty(&self) -> ArrayType {
        ArrayType::new(self.dtype, self.shape())
    }
}

/// Converts between this machine's byte order and little-endian, either way.
fn little_endian(bytes: &[u8], dtype: DType) -> Cow<'_, [u8]> {
    if cfg!(target_endian = "little") {
        return bytes.into();
    }
    bytes.chunks(dtype.bytes()).flat_map(|element| element.iter().rev().copied()).collect()
}

impl From<Scalar> for HostArray {
    fn from(value: Scalar) -> HostArray {
        with_dtype!(value.dtype(), T => HostArray::new(arr0(value.get::<T>()).into_dyn()))
    }
}

impl PartialEq for HostArray {
    fn eq(&self, other: &HostArray) -> bool {
        Arc::ptr_eq(&self.array, &other.array)
    }
}

impl Eq for HostArray {}

impl hash::Hash for HostArray {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.array).cast::<()>().hash(state);
    }
}

impl fmt::Debug for HostArray {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        with_dtype!(self.dtype, T => self.get::<T>().fmt(f))
    }
}
