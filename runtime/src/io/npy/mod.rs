//! NumPy's `.npy` format. A header is only a claim: memory is filled no faster than the file bears it out.

mod header;
#[allow(unsafe_code, reason = "a map is sound only while its file is unchanged")]
mod mapped;

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use arraze_compiler::{
    graph::{HostArray, Native},
    with_dtype,
};
use ndarray::{Array, ArrayD, Dimension, ShapeBuilder};

pub use self::{
    header::{Header, read_header},
    mapped::Mapped,
};
use super::{check_type, invalid};

const CHUNK_BYTES: usize = 1 << 18;

pub fn read<T: Native, D: Dimension>(path: &Path) -> io::Result<Array<T, D>> {
    let mut file = File::open(path)?;
    let header = read_header(&mut file)?;
    // A pipe tells no length.
    if let Some(metadata) = Some(file.metadata()?).filter(|metadata| metadata.is_file()) {
        header.check_length(metadata.len())?;
    }
    check_type::<T, D>(&header.ty)?;
    read_elements(&mut file, &header)?.into_dimensionality().map_err(io::Error::other)
}

/// The array, of whatever type, in a file of `len` bytes.
pub fn read_any(file: &mut dyn Read, len: u64) -> io::Result<HostArray> {
    let header = read_header(file)?;
    header.check_length(len)?;
    read_body(file, &header)
}

/// The elements that follow `header`.
pub fn read_body(file: &mut dyn Read, header: &Header) -> io::Result<HostArray> {
    with_dtype!(header.ty.dtype, T => read_elements::<T>(file, header).map(HostArray::new))
}

pub fn write(file: &mut dyn Write, array: &HostArray) -> io::Result<()> {
    file.write_all(&header::of(&array.ty()))?;
    file.write_all(&array.le_bytes())
}

fn read_elements<T: Native>(file: &mut dyn Read, header: &Header) -> io::Result<ArrayD<T>> {
    let (mut elements, mut chunk) = (Vec::new(), vec![0; CHUNK_BYTES.min(header.ty.bytes())]);
    elements.try_reserve_exact(header.ty.len())?;
    for start in (0..header.ty.bytes()).step_by(CHUNK_BYTES) {
        chunk.truncate(header.ty.bytes() - start);
        file.read_exact(&mut chunk).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => invalid("it is damaged: it ends before its last element"),
            _ => error,
        })?;
        if header.is_big_endian != cfg!(target_endian = "big") {
            chunk.chunks_exact_mut(size_of::<T>()).for_each(<[u8]>::reverse);
        }
        T::extend_from_bytes(&mut elements, &chunk);
    }
    ArrayD::from_shape_vec(header.ty.shape[..].set_f(header.is_fortran), elements).map_err(io::Error::other)
}
