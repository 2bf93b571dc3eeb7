//! Tables of numbers in text files. What can be read in only one way is read; the rest is an error at its cell.

mod heading;
mod text;

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use arraze_compiler::graph::Native;
use ndarray::{Array2, ArrayView2};

use self::text::Row;
use super::{
    failure, invalid,
    number::{self, DecimalMark},
    replace,
};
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
/// shows what the comma means. A file with no row of numbers is an error too.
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
    let path = path.as_ref();
    fs::read(path).and_then(|bytes| read(&bytes)).map_err(failure("read", path))
}

/// Writes the names, if any, and numbers that read back exactly, separated by commas.
pub fn save_csv<T: Number>(path: impl AsRef<Path>, names: &[&str], rows: impl Arg<Expr2<T>>) -> Result<()> {
    let (path, rows) = (path.as_ref(), download(rows).wait()?);
    replace(path, |file| write(file, names, rows.view())).map_err(failure("write", path))
}

fn read<T: Native>(bytes: &[u8]) -> io::Result<(Vec<String>, Array2<T>)> {
    let text = text::decode(bytes)?;
    let separator = text::separator(&text);
    let rows: Vec<Row> = text::rows(&text, separator).collect();
    let (header, data) = heading::split(&rows, separator)?;

    let top = header.unwrap_or(&data[0]);
    if let Some(long) = data.iter().find(|row| row.width() > top.width()) {
        let problem = format!("this line has {} cells, but line {} has {}", long.width(), top.line, top.width());
        return Err(long.error(top.width(), problem));
    }
    // A column with no name and no value is a margin.
    let is_used = |&column: &usize| header.into_iter().chain(data).any(|row| !row.cell(column).is_empty());
    let columns: Vec<usize> = (0..top.width()).filter(is_used).collect();

    let mark = decimal_mark(data, separator)?;
    let mut values = Vec::new();
    for row in data {
        for &column in &columns {
            values.push(value(row.cell(column), mark).map_err(|problem| row.error(column, problem))?);
        }
    }
    let names = header.iter().flat_map(|header| columns.iter().map(|&column| header.cell(column).to_owned()));
    Ok((names.collect(), Array2::from_shape_vec((data.len(), columns.len()), values).map_err(io::Error::other)?))
}

fn write<T: Native>(file: &mut dyn Write, names: &[&str], rows: ArrayView2<T>) -> io::Result<()> {
    if !names.is_empty() && names.len() != rows.ncols() {
        return Err(invalid(format!("there are {} names for {} columns", names.len(), rows.ncols())));
    }
    if let Some(name) = names.iter().find(|name| number::is_number(name.trim())) {
        return Err(invalid(format!("the name `{name}` would be read back as a number: put a word in it")));
    }
    let mut writer = csv::Writer::from_writer(file);
    if !names.is_empty() {
        writer.write_record(names)?;
    }
    for row in rows.rows() {
        // `Debug` gives the shortest digits that read back exactly.
        writer.write_record(row.iter().map(|value| format!("{value:?}")))?;
    }
    writer.flush()
}

fn value<T: Native>(cell: &str, mark: DecimalMark) -> Result<T, String> {
    match mark.respell(cell) {
        Some(number) => number::parse(&number).ok_or_else(|| format!("`{cell}` does not fit in {}", T::DTYPE)),
        None if cell.is_empty() => Err("a number is missing".into()),
        None if number::is_number(cell) => Err(format!("`{cell}` has another decimal mark than the numbers above it")),
        None => Err(format!("`{cell:.60}` is not a number")),
    }
}

/// The mark of the first number that can be read in only one way, as `0,5` can and `1,234` cannot.
fn decimal_mark(data: &[Row], separator: u8) -> io::Result<DecimalMark> {
    // Semicolons are usual where a point groups thousands. Elsewhere `1.234` means what it does in a program.
    let doubtful: &[char] = if separator == b';' { &[',', '.'] } else { &[','] };
    let mut doubt = None;
    for row in data {
        for (column, cell) in row.filled().filter(|(_, cell)| cell.contains([',', '.'])) {
            match (DecimalMark::Point.respell(cell), DecimalMark::Comma.respell(cell)) {
                (Some(_), None) => return Ok(DecimalMark::Point),
                (None, Some(_)) => return Ok(DecimalMark::Comma),
                (Some(one), Some(other)) if doubt.is_none() && cell.contains(doubtful) => {
                    let advice = format!("write it without a thousands mark, or as `{cell}0` if it is a fraction");
                    doubt = Some(row.error(column, format!("`{cell}` could be {one} or {other}: {advice}")));
                }
                _ => {}
            }
        }
    }
    doubt.map_or(Ok(DecimalMark::Point), Err)
}
