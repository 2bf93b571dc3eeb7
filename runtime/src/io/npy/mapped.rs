//! A `.npy` file as an argument, without reading it.

use std::{fmt, fs::File, io, marker::PhantomData, path::Path, sync::Arc};

use arraze_compiler::{
    graph::{ArrayType, DType, HostArray},
    tree::{Flat, HostData, HostView, Leaf},
};
use memmap2::Mmap;
use ndarray::{ArrayView, Dimension, ShapeBuilder};

use super::{Header, check_type, invalid, read_header};
use crate::{Arg, Element, Expr};

/// A `.npy` file mapped into memory: an argument that is read only as the device needs it. Clones share the map.
pub struct Mapped<T, D>(Arc<(Mmap, Header)>, PhantomData<fn() -> (T, D)>);

impl<T: Element, D: Dimension> Mapped<T, D> {
    /// # Safety
    /// Nothing changes or shortens the file while the map is alive.
    pub(in crate::io) unsafe fn open(path: &Path) -> io::Result<Mapped<T, D>> {
        let file = File::open(path)?;
        // SAFETY: the caller answers for the file.
        let map = unsafe { Mmap::map(&file) }?;
        let header = read_header(&mut &map[..])?;
        header.check_length(map.len() as u64)?;
        check_type::<T, D>(&header.ty)?;
        if size_of::<T>() > 1 && header.is_big_endian != cfg!(target_endian = "big") {
            return Err(invalid("its byte order is not this machine's; `load_npy` converts it"));
        }
        if !header.bytes.is_multiple_of(align_of::<T>()) {
            return Err(invalid("its elements are not aligned; `load_npy` reads it all the same"));
        }
        if T::DTYPE == DType::Bool && map[header.bytes..].iter().any(|&byte| byte > 1) {
            return Err(invalid("it has a `bool` that is neither 0 nor 1; `load_npy` takes that as true"));
        }
        Ok(Mapped(Arc::new((map, header)), PhantomData))
    }

    /// Its elements.
    pub fn view(&self) -> ArrayView<'_, T, D> {
        let (map, Header { ty, is_fortran, bytes, .. }) = &*self.0;
        // SAFETY: `open` has checked that so many valid, aligned elements follow the header, and the map is immutable.
        let elements = unsafe { std::slice::from_raw_parts(map[*bytes..].as_ptr().cast::<T>(), ty.len()) };
        let view = ArrayView::from_shape(ty.shape[..].set_f(*is_fortran), elements);
        view.and_then(ArrayView::into_dimensionality).expect("`open` has checked the length and the rank")
    }
}

impl<T, D> Clone for Mapped<T, D> {
    fn clone(&self) -> Self {
        Mapped(self.0.clone(), PhantomData)
    }
}

impl<T, D> fmt::Debug for Mapped<T, D> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Mapped({})", self.0.1.ty)
    }
}

/// Even a borrowed one is kept, so that no call waits for it, and no device array is a copy of it.
impl<T: Element, D: Dimension> Arg<Expr<T, D>> for Mapped<T, D> {
    fn lend<'a>(this: &'a Self, flat: &mut Flat<Leaf<'a>>) {
        flat.leaves.push(Leaf::Owned(Box::new(Shared(Mapped::<T, _>(this.0.clone(), PhantomData)))));
    }

    fn give<'a>(this: Self, flat: &mut Flat<Leaf<'a>>)
    where
        Self: 'a,
    {
        flat.leaves.push(Leaf::Owned(Box::new(Shared(Mapped::<T, _>(this.0, PhantomData)))));
    }
}

struct Shared<T>(Mapped<T, ndarray::IxDyn>);

impl<T: Element> HostData for Shared<T> {
    fn ty(&self) -> ArrayType {
        self.0.0.1.ty.clone()
    }

    fn host_view(&self) -> HostView<'_> {
        T::erase_view(self.0.view())
    }

    fn into_host_array(self: Box<Self>) -> HostArray {
        Box::new(self.0.view()).into_host_array()
    }
}
