//! NumPy's `.npy` format. A header is only a claim: nothing is allocated until the file's length bears it out.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use arraze_compiler::{
    graph::{DType, HostArray, Native},
    with_dtype,
};
use ndarray::{Array, Dimension, IxDyn, ShapeBuilder};
use ndarray_npy::{WriteNpyExt, npy::header::Header};

use super::invalid;

/// NumPy refuses longer headers too.
const MAX_HEADER_BYTES: usize = 10_000;
const CHUNK_ELEMENTS: usize = 1 << 16;

pub fn read<T: Native, D: Dimension>(path: &Path) -> io::Result<Array<T, D>> {
    let mut file = File::open(path)?;
    let (header, header_bytes) = read_header(&mut file)?;
    let shape = &header.shape;
    let descriptor = header.type_descriptor.as_string().map_or("", String::as_str);
    let (dtype, big_endian) = parse_descriptor(descriptor).ok_or_else(|| {
        invalid(format!("its elements are {}: arraze has bool, integers, f32 and f64", header.type_descriptor))
    })?;

    let impossible = || invalid(format!("its header is damaged: no array has the shape {shape:?}"));
    let claimed = shape.iter().try_fold(dtype.bytes(), |bytes, &n| bytes.checked_mul(n)).ok_or_else(impossible)?;
    let present = file.metadata()?.len().saturating_sub(header_bytes as u64);
    if claimed as u64 != present {
        return Err(invalid(format!(
            "it is damaged: {shape:?} elements of {dtype} take {claimed} bytes, but {present} follow the header"
        )));
    }
    if let Some(rank) = D::NDIM.filter(|&rank| rank != shape.len()) {
        return Err(invalid(format!("its shape is {shape:?}, but an array of rank {rank} was asked for")));
    }
    if dtype != T::DTYPE {
        return Err(invalid(format!("its elements are {dtype}, but {} was asked for", T::DTYPE)));
    }

    let elements = read_elements(&mut file, claimed / dtype.bytes(), big_endian)?;
    Array::from_shape_vec(IxDyn(shape).set_f(header.layout.is_fortran()), elements)
        .and_then(Array::into_dimensionality)
        .map_err(|_| impossible())
}

pub fn write(file: &mut dyn Write, array: &HostArray) -> io::Result<()> {
    with_dtype!(array.dtype(), T => array.get::<T>().write_npy(file)).map_err(io::Error::other)
}

/// The header, and its length in bytes.
fn read_header(file: &mut File) -> io::Result<(Header, usize)> {
    // The shortest header is longer than the longest prefix.
    let mut bytes = Vec::new();
    Read::take(&mut *file, 12).read_to_end(&mut bytes)?;
    let (prefix, length) = match *bytes.strip_prefix(b"\x93NUMPY").unwrap_or_default() {
        [1, 0, a, b, _, _] => (10, u16::from_le_bytes([a, b]).into()),
        [2 | 3, 0, a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err(invalid("it is not a .npy file of version 1, 2 or 3")),
    };
    if !(2..=MAX_HEADER_BYTES).contains(&length) {
        return Err(invalid(format!("its header is damaged: it claims to be {length} bytes long")));
    }
    bytes.resize(prefix + length, 0);
    file.read_exact(&mut bytes[12..]).map_err(|_| invalid("it is damaged: it ends inside its header"))?;

    // A plain header is one dictionary that holds one tuple. The parser recurses, so it is spared anything deeper.
    if bytes[prefix..].iter().filter(|byte| b"{[(".contains(byte)).count() > 2 {
        return Err(invalid("its elements are records, or its header is damaged: save each field as its own array"));
    }
    let header = Header::from_reader(&mut bytes.as_slice())
        .map_err(|error| invalid(format!("its header is damaged: {error}")))?;
    Ok((header, bytes.len()))
}

/// The type that a descriptor such as `<f4` names, and whether it is big-endian.
fn parse_descriptor(descriptor: &str) -> Option<(DType, bool)> {
    let (order, code) = descriptor.split_at_checked(1)?;
    let dtype = DType::ALL.into_iter().find(|&dtype| {
        // `bool`, `i8`, `u8` and `f32` begin with NumPy's letters for their kinds.
        code == format!("{}{}", &dtype.to_string()[..1], dtype.bytes())
    })?;
    match order {
        "<" => Some((dtype, false)),
        ">" => Some((dtype, true)),
        "=" | "|" => Some((dtype, cfg!(target_endian = "big"))),
        _ => None,
    }
}

fn read_elements<T: Native>(file: &mut File, len: usize, big_endian: bool) -> io::Result<Vec<T>> {
    let width = size_of::<T>();
    let mut elements = Vec::new();
    elements.try_reserve_exact(len)?;
    let mut chunk = Vec::new();
    while elements.len() < len {
        chunk.resize(width * CHUNK_ELEMENTS.min(len - elements.len()), 0);
        file.read_exact(&mut chunk)?;
        elements.extend(chunk.chunks_exact(width).map(|bytes| {
            let mut word = [0; 8];
            word[..width].copy_from_slice(bytes);
            if big_endian {
                word[..width].reverse();
            }
            T::from_word(u64::from_le_bytes(word))
        }));
    }
    Ok(elements)
}
