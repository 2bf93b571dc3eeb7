//! Files. An element type or rank other than the one asked for is an error: nothing converts silently.
//!
//! An error in reading or writing names the file. Every `save` replaces the file whole or not at all.
//!
//! ```
//! use arraze::{io, prelude::*};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("prices.csv");
//! std::fs::write(&path, "Prices in March\n\nday;price\n1;1.234,50\n2;987,25\n")?;
//! let (names, table) = io::load_csv::<f64>(&path)?;
//! assert_eq!(names, ["day", "price"]);
//! assert_eq!(table, array![[1.0, 1234.5], [2.0, 987.25]]);
//! # Ok::<(), arraze::Error>(())
//! ```

mod function;
mod npy;
mod replace;
mod table;

use std::{fs, io, path::Path};

use arraze_compiler::{
    error::Report,
    graph::{ArrayType, HostArray, Native},
};
use ndarray::{Array, Array2, Dimension};

pub use self::function::{load_function, load_function_with_kernels, save_function};
use self::replace::replace;
use crate::{Arg, Element, Error, ErrorKind, Expr, Expr2, Number, Result, download};

/// Reads a `.npy` file of either byte order and either layout.
pub fn load_npy<T: Element, D: Dimension>(path: impl AsRef<Path>) -> Result<Array<T, D>> {
    let path = path.as_ref();
    npy::read(path).map_err(failure("read", path))
}

/// Writes a host or device array as a `.npy` file.
pub fn save_npy<T: Element, D: Dimension>(path: impl AsRef<Path>, array: impl Arg<Expr<T, D>>) -> Result<()> {
    let (path, array) = (path.as_ref(), HostArray::new(download(array).wait()?.into_dyn()));
    replace(path, |file| npy::write(file, &array)).map_err(failure("write", path))
}

/// Reads a table: the names of its columns, if it has a header, and its numbers.
///
/// | | what is accepted |
/// | --- | --- |
/// | text | UTF-8, UTF-16 or Latin-1, with or without a byte-order mark, and any line ends |
/// | separators | commas, semicolons, tabs, bars or runs of spaces; any cell may be quoted |
/// | numbers | a decimal point or comma (one for the whole file), grouped thousands, exponents, `NaN`, `inf` |
/// | skipped | titles above the header, units below it, blank rows and unnamed blank columns, lines that start with `# ` |
///
/// A line of nothing but numbers is always data, and no name in a header may be a number.
///
/// It is an error, which gives the line and the column, if a cell is empty, is not a number, does not fit in `T`
/// (`12.0` fits in an integer, and `12.5` does not), or could be two numbers, as `1,234` can where no other cell
/// shows what the comma means. A file with no row of numbers is an error too.
pub fn load_csv<T: Number>(path: impl AsRef<Path>) -> Result<(Vec<String>, Array2<T>)> {
    let path = path.as_ref();
    fs::read(path).and_then(|bytes| table::read(&bytes)).map_err(failure("read", path))
}

/// Writes the names, if any, and numbers that read back exactly, separated by commas.
pub fn save_csv<T: Number>(path: impl AsRef<Path>, names: &[&str], rows: impl Arg<Expr2<T>>) -> Result<()> {
    let (path, rows) = (path.as_ref(), download(rows).wait()?);
    replace(path, |file| table::write(file, names, rows.view())).map_err(failure("write", path))
}

/// Checks that an array in a file is of the type that was asked for.
fn check_type<T: Native, D: Dimension>(ArrayType { dtype, shape }: &ArrayType) -> io::Result<()> {
    if let Some(rank) = D::NDIM.filter(|&rank| rank != shape.len()) {
        return Err(invalid(format!("its shape is {shape:?}, but an array of rank {rank} was asked for")));
    }
    if *dtype != T::DTYPE {
        return Err(invalid(format!("its elements are {dtype}, but {} was asked for", T::DTYPE)));
    }
    Ok(())
}

/// A fault in a file's contents. [`failure`] adds the file's name.
fn invalid(problem: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.into())
}

fn failure(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Report::new(ErrorKind::Io, format!("cannot {verb} {}: {cause}", path.display())).into()
}
