//! Tables of numbers in text files. What can be read in only one way is read; the rest is an error at its cell.

mod columns;
mod heading;
mod text;

use std::{
    io::{self, Write},
    path::Path,
};

use arraze_compiler::graph::Native;
use csv::QuoteStyle;
use ndarray::{Array2, ArrayView2};

pub use self::columns::{Table, load_table};
use super::{failure, invalid, number, replace};
use crate::{Arg, Expr2, Number, Result, download};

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
/// shows what the comma means. A file with no row of numbers is an error too. For a file with columns of text, use
/// [`load_table`].
///
/// ```
/// use arraze::{io, prelude::*};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("prices.csv");
/// std::fs::write(&path, "Prices in March\n\nday;price\n1;1.234,50\n2;987,25\n")?;
/// let (names, table) = io::load_csv::<f64>(&path)?;
/// assert_eq!(names, ["day", "price"]);
/// assert_eq!(table, array![[1.0, 1234.5], [2.0, 987.25]]);
/// # Ok::<(), arraze::Error>(())
/// ```
pub fn load_csv<T: Number>(path: impl AsRef<Path>) -> Result<(Vec<String>, Array2<T>)> {
    let table = load_table(path)?;
    let numbers = table.numbers(&Vec::from_iter(0..table.names().len()))?;
    let has_header = table.names().iter().any(|name| !name.is_empty());
    Ok((if has_header { table.names().to_vec() } else { Vec::new() }, numbers))
}

/// Writes the names, if any, and numbers that read back exactly, separated by commas.
pub fn save_csv<T: Number>(path: impl AsRef<Path>, names: &[&str], rows: impl Arg<Expr2<T>>) -> Result<()> {
    let (path, rows) = (path.as_ref(), download(rows).wait()?);
    replace(path, |file| write(file, names, rows.view())).map_err(failure("write", path))
}

fn write<T: Native>(file: &mut dyn Write, names: &[&str], rows: ArrayView2<T>) -> io::Result<()> {
    if !names.is_empty() && names.len() != rows.ncols() {
        return Err(invalid(format!("there are {} names for {} columns", names.len(), rows.ncols())));
    }
    if let Some(name) = names.iter().find(|name| number::is_number(name.trim())) {
        return Err(invalid(format!("the name `{name}` would be read back as a number: put a word in it")));
    }
    if let Some(first) = names.first() {
        // Bare, such a header would be read back as a comment.
        let quotes = if first.starts_with(['#', '`']) { QuoteStyle::Always } else { QuoteStyle::Necessary };
        let mut header = csv::WriterBuilder::new().quote_style(quotes).from_writer(&mut *file);
        header.write_record(names)?;
        header.flush()?;
    }
    let mut writer = csv::Writer::from_writer(file);
    for row in rows.rows() {
        // `Debug` gives the shortest digits that read back exactly.
        writer.write_record(row.iter().map(|value| format!("{value:?}")))?;
    }
    writer.flush()
}
