//! The safetensors format: the length of a header, that header in JSON, then each array's elements.
//!
//! Arrays pass through one at a time, so a model is never in memory twice.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use arraze_compiler::graph::{ArrayType, DType, HostArray, check_limits};
use safetensors::{
    Dtype,
    tensor::{Metadata, TensorInfo},
};

use super::{Archive, archive::Entry, failure, invalid, npy, replace};
use crate::Result;

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// The key that the header keeps for itself.
const RESERVED: &str = "__metadata__";

/// Reads a safetensors file. An entry of a type that arraze lacks is an error only when it is asked for.
pub fn load_safetensors(path: impl AsRef<Path>) -> Result<Archive> {
    let path = path.as_ref();
    let entries = File::open(path).and_then(read).map_err(failure("read", path))?;
    Ok(Archive { entries, source: Some(path.display().to_string()) })
}

/// Writes a safetensors file.
pub fn save_safetensors(path: impl AsRef<Path>, archive: &Archive) -> Result<()> {
    let path = path.as_ref();
    archive.arrays().and_then(|arrays| replace(path, |file| write(file, arrays))).map_err(failure("write", path))
}

fn read(mut file: File) -> io::Result<BTreeMap<String, Entry>> {
    let metadata = read_header(&mut file)?;
    let mut entries = BTreeMap::new();
    let mut tensors: Vec<_> = metadata.tensors().into_iter().collect();
    tensors.sort_by_key(|(_, tensor)| tensor.data_offsets);
    for (name, TensorInfo { dtype, shape, data_offsets: (start, end) }) in tensors {
        let entry = match DType::ALL.into_iter().find(|&ours| theirs(ours) == *dtype) {
            Some(dtype) => {
                check_limits(shape).map_err(|rule| invalid(format!("`{name}` has the shape {shape:?}: {rule}")))?;
                let ty = ArrayType::new(dtype, shape);
                let layout = npy::Header { ty, is_fortran: false, is_big_endian: false, bytes: *start };
                Ok(npy::read_body(&mut file, &layout)?)
            }
            None => {
                io::copy(&mut (&file).take((end - start) as u64), &mut io::sink())?;
                Err(format!("its elements are {dtype}: arraze has bool, integers, f32 and f64"))
            }
        };
        entries.insert(name, entry);
    }
    Ok(entries)
}

fn read_header(file: &mut File) -> io::Result<Metadata> {
    let (mut start, mut header) = (Vec::new(), Vec::new());
    Read::take(&mut *file, 9).read_to_end(&mut start)?;
    let len = match start.split_first_chunk() {
        Some((&len, b"{")) if (1..=MAX_HEADER_BYTES).contains(&u64::from_le_bytes(len)) => u64::from_le_bytes(len),
        _ if start == b"version h" => {
            return Err(invalid("it is a Git LFS pointer: fetch the file with `git lfs pull`"));
        }
        _ => return Err(invalid("it is not a safetensors file")),
    };
    start[8..].chain(&mut *file).take(len).read_to_end(&mut header)?;
    let metadata: Metadata =
        serde_json::from_slice(&header).map_err(|error| invalid(format!("its header is damaged: {error}")))?;
    let (claimed, present) = (metadata.data_len() as u64, file.metadata()?.len().saturating_sub(8 + len));
    if claimed != present {
        return Err(invalid(format!(
            "it is damaged: its arrays take {claimed} bytes, but {present} follow the header"
        )));
    }
    Ok(metadata)
}

fn write(file: &mut dyn Write, mut arrays: Vec<(&str, &HostArray)>) -> io::Result<()> {
    if arrays.iter().any(|(name, _)| *name == RESERVED) {
        return Err(invalid(format!("the format reserves the name `{RESERVED}`")));
    }
    // With the widest elements first, every array is aligned for a reader that maps the file.
    arrays.sort_by_key(|(_, array)| Reverse(array.dtype().bytes()));
    let tensors = arrays.iter().scan(0, |end, (name, array)| {
        let start = std::mem::replace(end, *end + array.ty().bytes());
        let info =
            TensorInfo { dtype: theirs(array.dtype()), shape: array.shape().into(), data_offsets: (start, *end) };
        Some((name.to_string(), info))
    });
    let metadata = Metadata::new(None, tensors.collect()).map_err(|error| invalid(error.to_string()))?;
    let mut header = serde_json::to_vec(&metadata)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(&header)?;
    arrays.iter().try_for_each(|(_, array)| file.write_all(&array.le_bytes()))
}

fn theirs(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::U8 => Dtype::U8,
        DType::U16 => Dtype::U16,
        DType::U32 => Dtype::U32,
        DType::U64 => Dtype::U64,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
    }
}
