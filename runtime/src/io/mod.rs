//! Files. An element type or rank other than the one asked for is an error: nothing converts silently.
//!
//! An error in reading or writing names the file. Every `save` replaces the file whole or not at all.
//!
//! | format | feature |
//! | --- | --- |
//! | `.npy`, Matrix Market, folders of shards, compiled functions | none |
//! | tables | `csv`, which is on by default |
//! | `.npz` | `npz` |
//! | safetensors | `safetensors` |

#[cfg(any(feature = "npz", feature = "safetensors"))]
mod archive;
mod encoding;
mod function;
mod mtx;
mod npy;
#[cfg(feature = "npz")]
mod npz;
#[cfg_attr(not(feature = "csv"), allow(dead_code, reason = "only tables have decimal commas"))]
mod number;
mod replace;
#[cfg(feature = "safetensors")]
mod safetensors;
pub(crate) mod shards;
#[cfg(feature = "csv")]
mod table;

use std::{io, path::Path};

use arraze_compiler::{
    error::Report,
    graph::{ArrayType, DType, HostArray, Native},
};
use ndarray::{Array, Dimension};

#[cfg(any(feature = "npz", feature = "safetensors"))]
pub use self::archive::Archive;
pub use self::function::{load_function, load_function_with_kernels, save_function};
pub use self::mtx::{load_mtx, save_mtx};
pub use self::npy::Mapped;
#[cfg(feature = "npz")]
pub use self::npz::{load_npz, save_npz};
pub(crate) use self::replace::replace;
#[cfg(feature = "safetensors")]
pub use self::safetensors::{load_safetensors, save_safetensors};
pub use self::shards::{open_shards, save_shards};
#[cfg(feature = "csv")]
pub use self::table::{Table, load_csv, load_table, save_csv};
use crate::{Arg, Element, Error, ErrorKind, Expr, Result, download};

/// Reads a `.npy` file of either byte order and either layout.
pub fn load_npy<T: Element, D: Dimension>(path: impl AsRef<Path>) -> Result<Array<T, D>> {
    let path = path.as_ref();
    npy::read(path).map_err(failure("read", path))
}

/// Maps a `.npy` file in this machine's byte order, which may be larger than the device's memory and the host's.
///
/// # Safety
/// Nothing changes or shortens the file while the map, or a call or a device array that was given it, is alive.
/// [`save_npy`] does neither: it replaces a file with another.
#[allow(unsafe_code, reason = "a map is sound only while its file is unchanged")]
pub unsafe fn map_npy<T: Element, D: Dimension>(path: impl AsRef<Path>) -> Result<Mapped<T, D>> {
    let path = path.as_ref();
    // SAFETY: the caller answers for the file.
    unsafe { Mapped::open(path) }.map_err(failure("map", path))
}

/// Writes a host or device array as a `.npy` file.
pub fn save_npy<T: Element, D: Dimension>(path: impl AsRef<Path>, array: impl Arg<Expr<T, D>>) -> Result<()> {
    let (path, array) = (path.as_ref(), HostArray::new(download(array).wait()?.into_dyn()));
    replace(path, |file| npy::write(file, &array)).map_err(failure("write", path))
}

/// Checks that an array in a file is of the type that was asked for.
fn check_type<T: Native, D: Dimension>(ty: &ArrayType) -> io::Result<()> {
    check_parts(ty, T::DTYPE, D::NDIM)
}

fn check_parts(ArrayType { dtype, shape }: &ArrayType, wanted: DType, rank: Option<usize>) -> io::Result<()> {
    if let Some(rank) = rank.filter(|&rank| rank != shape.len()) {
        return Err(invalid(format!("its shape is {shape:?}, but an array of rank {rank} was asked for")));
    }
    if *dtype != wanted {
        return Err(invalid(format!("its elements are {dtype}, but {wanted} was asked for")));
    }
    Ok(())
}

/// A fault in a file's contents. [`failure`] adds the file's name.
fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

pub(crate) fn failure(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Report::new(ErrorKind::Io, format!("cannot {verb} {}: {cause}", path.display())).into()
}
