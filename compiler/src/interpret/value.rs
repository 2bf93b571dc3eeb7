//! Arrays as the interpreter reads and writes them: one [word](Native::to_word) at a time, whatever their type.

use ndarray::ArrayD;

use super::layout::{Layout, Positions};
use crate::{
    error::{ErrorKind, Report, Result},
    graph::{ArrayType, DType, HostArray, Native},
    with_dtype,
};

/// The value of a node: a view of a shared array.
#[derive(Clone, Debug)]
pub struct Value {
    buffer: HostArray,
    pub(super) layout: Layout,
}

impl From<HostArray> for Value {
    fn from(buffer: HostArray) -> Value {
        Value { layout: Layout::row_major(buffer.shape()), buffer }
    }
}

impl Value {
    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.buffer.dtype()
    }

    /// Its elements as an array of their own, copied only if they are not one already.
    pub fn to_array(&self) -> Result<HostArray> {
        if self.layout == Layout::row_major(self.buffer.shape()) {
            return Ok(self.buffer.clone());
        }
        let mut reader = self.reader();
        generate(&ArrayType::new(self.dtype(), &self.layout.shape), &mut || reader.read())
    }

    /// The same buffer, seen another way.
    pub(super) fn viewed(&self, layout: Layout) -> Value {
        Value { buffer: self.buffer.clone(), layout }
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        let positions = self.layout.positions();
        with_dtype!(self.dtype(), T => {
            let elements = self.buffer.as_slice::<T>();
            Reader { word_at: Box::new(|position| elements[position].to_word()), positions }
        })
    }
}

/// Reads a [`Value`] in row-major order.
pub struct Reader<'v> {
    word_at: Box<dyn Fn(usize) -> u64 + 'v>,
    positions: Positions,
}

impl Reader<'_> {
    #[inline]
    pub fn read(&mut self) -> u64 {
        (self.word_at)(self.positions.advance())
    }

    /// Reads the element that lies `distance` from the next one in the buffer, in its stead.
    pub fn read_beyond(&mut self, distance: isize) -> u64 {
        (self.word_at)(self.positions.advance().wrapping_add_signed(distance))
    }
}

/// The array whose elements, in row-major order, are what `next` gives.
pub fn generate(ty: &ArrayType, next: &mut dyn FnMut() -> u64) -> Result<HostArray> {
    with_dtype!(ty.dtype, T => {
        let mut elements = reserve::<T>(ty)?;
        elements.resize_with(ty.len(), || T::from_word(next()));
        Ok(shaped(ty, elements))
    })
}

/// The array made by writing each piece where its layout says, later ones over earlier ones.
pub fn assemble(ty: &ArrayType, pieces: &mut dyn Iterator<Item = (Layout, Value)>) -> Result<HostArray> {
    let mut write_all = |write: &mut dyn FnMut(usize, u64)| {
        for (place, piece) in &mut *pieces {
            let (mut positions, mut reader) = (place.positions(), piece.reader());
            (0..place.len()).for_each(|_| write(positions.advance(), reader.read()));
        }
    };
    with_dtype!(ty.dtype, T => {
        let mut elements = reserve::<T>(ty)?;
        elements.resize(ty.len(), T::default());
        write_all(&mut |position, word| elements[position] = T::from_word(word));
        Ok(shaped(ty, elements))
    })
}

pub fn reserve<T>(ty: &ArrayType) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    elements.try_reserve_exact(ty.len()).map_err(|_| {
        Report::new(ErrorKind::OutOfMemory, format!("the host has no room for {ty}, an array of {} bytes", ty.bytes()))
    })?;
    Ok(elements)
}

fn shaped<T: Native>(ty: &ArrayType, elements: Vec<T>) -> HostArray {
    HostArray::new(ArrayD::from_shape_vec(&ty.shape[..], elements).expect("there is one element for each position"))
}
