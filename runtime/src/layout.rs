//! Presents an ndarray of any layout as one block of bytes, copying as little as pays.
//!
//! A large array whose memory is dense (row-major, transposed, reversed, or a broadcast of such) stays as it is, and
//! kernels follow its strides. One with gaps is packed. A small one is always copied to row-major order: then the
//! caller need not wait for the device, and its layout costs no program of its own.

use std::{ops::Range, sync::Arc};

use arraze_compiler::{
    error::{ErrorKind, Report, Result},
    graph::{HostArray, Native},
    plan::Passing,
    trace::Element,
    tree::HostData,
    with_dtype,
};
use ndarray::{ArrayD, ArrayViewD, Axis, aview1};

use crate::opencl::{Owner, prefer_huge_pages};

/// Copying fewer bytes than this takes less time than waking a thread.
pub const SMALL_BYTES: usize = 64 << 10;

/// Elements in the host's memory.
#[derive(Clone)]
pub enum Bytes<'a> {
    /// The caller's, which the device must be done with on return.
    Borrowed(&'a [u8]),
    /// Ours, to keep for as long as the device needs them.
    Owned(Owner),
}

impl<'a> Bytes<'a> {
    /// The bytes, whoever owns them.
    pub fn as_slice(&self) -> &[u8] {
        match self {
            Bytes::Borrowed(bytes) => bytes,
            Bytes::Owned(owner) => (**owner).as_ref(),
        }
    }

    /// A range of them, which is owned if they are.
    pub fn slice(&self, range: Range<usize>) -> Bytes<'a> {
        match self {
            Bytes::Borrowed(bytes) => Bytes::Borrowed(&bytes[range]),
            Bytes::Owned(owner) => Bytes::Owned(Arc::new(Block((owner.clone(), range), |(owner, range)| {
                &(**owner).as_ref()[range.clone()]
            }))),
        }
    }

    /// The same bytes for keeps, copied if they are borrowed.
    pub fn into_owner(self) -> Result<Owner> {
        match self {
            Bytes::Borrowed(bytes) => Ok(Arc::new(pack(aview1(bytes).into_dyn())?)),
            Bytes::Owned(owner) => Ok(owner),
        }
    }

    fn borrowed_unless_small<T: Native>(elements: &'a [T]) -> Bytes<'a> {
        let bytes = T::as_bytes(elements);
        if bytes.len() < SMALL_BYTES { Bytes::from(elements.to_vec()) } else { Bytes::Borrowed(bytes) }
    }
}

/// Something that has a dense block of elements, and the way to find it.
struct Block<O>(O, fn(&O) -> &[u8]);

impl<O> AsRef<[u8]> for Block<O> {
    fn as_ref(&self) -> &[u8] {
        self.1(&self.0)
    }
}

impl<T: Native> From<Vec<T>> for Bytes<'_> {
    fn from(elements: Vec<T>) -> Self {
        Bytes::Owned(Arc::new(Block(elements, |elements| T::as_bytes(elements))))
    }
}

impl From<HostArray> for Bytes<'_> {
    fn from(array: HostArray) -> Self {
        Bytes::Owned(Arc::new(Block(array, HostArray::as_bytes)))
    }
}

/// How kernels are to read `array`. It looks at no element.
pub fn passing(array: &dyn HostData) -> Passing {
    let view = array.host_view();
    with_dtype!(view.dtype(), T => Layout::of(view.get::<T>()).passing)
}

/// The block for a borrowed array, and how kernels are to read it.
pub fn lend(array: &dyn HostData) -> Result<(Passing, Bytes<'_>)> {
    let view = array.host_view();
    with_dtype!(view.dtype(), T => {
        let Layout { passing, distinct, in_place } = Layout::of(view.get::<T>());
        Ok((passing, in_place.map_or_else(|| pack(distinct).map(Bytes::from), |block| Ok(Bytes::borrowed_unless_small(block)))?))
    })
}

/// As [`lend`], for an array that may be kept.
pub fn give(array: Box<dyn HostData + Send + Sync>) -> Result<(Passing, Bytes<'static>)> {
    with_dtype!(array.host_view().dtype(), T => {
        let Layout { passing, distinct, in_place } = Layout::of(array.host_view().get::<T>());
        if in_place.is_none() {
            return Ok((passing, pack(distinct)?.into()));
        }
        let block = Block(array, |array| {
            T::as_bytes(Layout::of(array.host_view().get::<T>()).in_place.expect("it has not changed"))
        });
        Ok((passing, Bytes::Owned(Arc::new(block))))
    })
}

/// The elements of a borrowed array in row-major order.
pub fn row_major(array: &dyn HostData) -> Result<Bytes<'_>> {
    let view = array.host_view();
    with_dtype!(view.dtype(), T => {
        let view = view.get::<T>();
        view.to_slice().map_or_else(|| pack(view).map(Bytes::from), |elements| Ok(Bytes::borrowed_unless_small(elements)))
    })
}

/// A row-major copy, or an error if there is no room for one.
pub fn copy<T: Element>(view: ArrayViewD<T>) -> Result<ArrayD<T>> {
    Ok(shaped(view.shape(), pack(view.view())?))
}

/// The array of these extents and these elements, in row-major order.
pub fn shaped<T>(shape: &[usize], elements: Vec<T>) -> ArrayD<T> {
    ArrayD::from_shape_vec(shape, elements).expect("there is an element for each position")
}

/// An empty vector with room for `len` elements.
pub fn room_for<T: Native>(len: usize) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(len).map_err(|_| {
        let bytes = len as u128 * size_of::<T>() as u128;
        Report::new(ErrorKind::OutOfMemory, format!("no room for an array of {bytes} bytes on the host"))
    })?;
    prefer_huge_pages(elements.spare_capacity_mut());
    Ok(elements)
}

fn pack<T: Element>(view: ArrayViewD<T>) -> Result<Vec<T>> {
    let mut elements = room_for(view.len())?;
    match view.as_slice() {
        Some(all) => elements.extend_from_slice(all),
        // Row by row, because stepping an index of dynamic rank is slow.
        None => view.rows().into_iter().for_each(|row| match row.as_slice() {
            Some(row) => elements.extend_from_slice(row),
            None => elements.extend(row),
        }),
    }
    Ok(elements)
}

/// The decision about one array.
struct Layout<'a, T> {
    passing: Passing,
    /// The array without the repeats that `passing` makes up for.
    distinct: ArrayViewD<'a, T>,
    /// The memory of `distinct`, if `passing` describes that and not a row-major copy.
    in_place: Option<&'a [T]>,
}

impl<'a, T> Layout<'a, T> {
    fn of(view: ArrayViewD<'a, T>) -> Self {
        if view.is_standard_layout() || view.len() < SMALL_BYTES / size_of::<T>() {
            return Layout { passing: Passing::Dense, in_place: view.to_slice(), distinct: view };
        }
        let mut distinct = view.clone();
        for axis in (0..view.ndim()).filter(|&axis| view.strides()[axis] == 0) {
            distinct.collapse_axis(Axis(axis), 0);
        }
        let in_place = distinct.to_slice_memory_order();
        let mut strides =
            if in_place.is_some() { distinct.strides().to_vec() } else { row_major_strides(distinct.shape()) };
        let mut offset = 0;
        for (stride, &extent) in strides.iter_mut().zip(distinct.shape()) {
            if extent == 1 {
                *stride = 0;
            } else if *stride < 0 {
                offset += (extent - 1) * stride.unsigned_abs();
            }
        }
        let is_packed_whole = in_place.is_none() && distinct.len() == view.len();
        let passing = if is_packed_whole { Passing::Dense } else { Passing::Strided { offset, strides } };
        Layout { passing, distinct, in_place }
    }
}

fn row_major_strides(shape: &[usize]) -> Vec<isize> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product::<usize>() as isize).collect()
}

#[cfg(test)]
mod tests {
    use ndarray::{Array, ArrayView3, s};

    use super::*;

    /// Reads `view` back as a kernel would, and says whether it was copied and whether it is strided.
    fn treatment(view: ArrayView3<i32>) -> (bool, bool) {
        let (passing, bytes) = lend(&view).unwrap();
        let block: &[i32] = bytemuck::cast_slice(bytes.as_slice());
        let (offset, strides) = match passing.clone() {
            Passing::Strided { offset, strides } => (offset, strides),
            _ => (0, row_major_strides(view.shape())),
        };
        for ((i, j, k), element) in view.indexed_iter() {
            let steps = i as isize * strides[0] + j as isize * strides[1] + k as isize * strides[2];
            assert_eq!(block[offset.wrapping_add_signed(steps)], *element);
        }
        (matches!(bytes, Bytes::Owned(_)), passing != Passing::Dense)
    }

    #[test]
    fn only_small_arrays_and_those_with_gaps_are_copied() {
        let x = Array::from_iter(0..4 * 150 * 240).into_shape_with_order((4, 150, 240)).unwrap();
        assert_eq!(treatment(x.view()), (false, false));
        assert_eq!(treatment(x.t()), (false, true));
        assert_eq!(treatment(x.slice(s![1..;-1, .., ..;-1]).permuted_axes([1, 0, 2])), (false, true));
        assert_eq!(treatment(x.slice(s![2, ..;-1, ..]).broadcast((3, 150, 240)).unwrap()), (false, true));
        assert_eq!(treatment(x.slice(s![.., .., ..;-2])), (true, false));
        assert_eq!(treatment(x.slice(s![0, .., 3..4]).broadcast((2, 150, 240)).unwrap()), (true, true));
        assert_eq!(treatment(x.slice(s![0, 0, ..]).broadcast((2, 150, 240)).unwrap()), (true, true));
        assert_eq!(treatment(x.slice(s![..1, ..9, ..]).reversed_axes()), (true, false));
        assert_eq!(treatment(x.slice(s![..1, ..9, ..])), (true, false));
    }
}
