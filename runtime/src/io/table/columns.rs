//! A table's cells, and the numbers in some of its columns.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
};

use arraze_compiler::graph::Native;
use ndarray::Array2;

use super::{
    heading,
    text::{self, Row},
};
use crate::{
    Number, Result,
    io::{
        failure, invalid,
        number::{self, DecimalMark},
    },
};

/// Reads a table as [`load_csv`](super::load_csv) does, but leaves its cells as text until they are asked for.
///
/// So a column that is not asked for may hold anything. A line with a number in it is data, and never the header.
///
/// ```
/// use arraze::{io, prelude::*};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("flowers.csv");
/// std::fs::write(&path, "species,length,width\nsetosa,5.1,3.5\nvirginica,6.3,3.3\n")?;
/// let table = io::load_table(&path)?;
/// let sizes = table.numbers::<f32>(&[table.column("width")?, table.column("length")?])?;
/// assert_eq!(sizes, array![[3.5, 5.1], [3.3, 6.3]]);
/// assert_eq!(table.text(0)?, ["setosa", "virginica"]);
/// # Ok::<(), arraze::Error>(())
/// ```
pub fn load_table(path: impl AsRef<Path>) -> Result<Table> {
    let path = path.as_ref();
    Table::read(path).map_err(failure("read", path))
}

/// The cells of a file that [`load_table`] read. Columns are numbered from 0.
#[derive(Clone)]
pub struct Table {
    path: PathBuf,
    separator: u8,
    names: Vec<String>,
    /// Where each column is among a row's cells, which include the margins.
    places: Vec<usize>,
    data: Vec<Row>,
}

impl Table {
    /// The name of each column. It is empty where the file gives none.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The number of the column with this name. It is an error unless there is just one.
    pub fn column(&self, name: &str) -> Result<usize> {
        let mut found = (0..self.names.len()).filter(|&column| self.names[column] == name);
        match (found.next(), found.next()) {
            (Some(column), None) => Ok(column),
            (Some(_), Some(_)) => Err(self.error(format!("several of its columns are named `{name}`"))),
            (None, _) => Err(self.error(format!("it has no column `{name}`: its names are {:?}", self.names))),
        }
    }

    /// The numbers of these columns, in this order. A bad or ambiguous cell is an error, with its line and column.
    pub fn numbers<T: Number>(&self, columns: &[usize]) -> Result<Array2<T>> {
        let places = columns.iter().map(|&column| self.place(column)).collect::<Result<Vec<_>>>()?;
        self.parse(&places).map_err(failure("read", &self.path))
    }

    /// The cells of a column, without the blanks and quotes around them.
    pub fn text(&self, column: usize) -> Result<Vec<&str>> {
        let place = self.place(column)?;
        Ok(self.data.iter().map(|row| row.cell(place)).collect())
    }

    fn read(path: &Path) -> io::Result<Table> {
        let text = text::decode(&fs::read(path)?)?;
        let separator = text::separator(&text);
        let mut rows: Vec<Row> = text::rows(&text, separator).collect();
        let (header, data) = heading::split(&rows, separator)?;

        let top = header.unwrap_or(&data[0]);
        if let Some(long) = data.iter().find(|row| row.width() > top.width()) {
            let problem = format!("this line has {} cells, but line {} has {}", long.width(), top.line, top.width());
            return Err(long.error(top.width(), problem));
        }
        // In a single column, pandas writes a missing value as `""`, to tell it from a blank line.
        let is_missing = |&(number, line): &(usize, &str)| line == "\"\"" && header.is_none_or(|top| top.line < number);
        if let Some((number, _)) = (1..).zip(text.lines()).take_while(|_| top.width() == 1).find(is_missing) {
            return Err(invalid(format!("line {number}, column 1: a number is missing")));
        }

        // A column with no name and no value is a margin.
        let is_used = |&place: &usize| header.into_iter().chain(data).any(|row| !row.cell(place).is_empty());
        let places: Vec<usize> = (0..top.width()).filter(is_used).collect();
        let names = places.iter().map(|&place| header.map_or("", |header| header.cell(place)).to_owned()).collect();
        rows.drain(..rows.len() - data.len());
        Ok(Table { path: path.into(), separator, names, places, data: rows })
    }

    fn parse<T: Native>(&self, places: &[usize]) -> io::Result<Array2<T>> {
        // The other columns are asked about the mark only where these leave a doubt.
        let mark_of = |places| decimal_mark(&self.data, places, self.separator);
        let mark = mark_of(places).or_else(|doubt| mark_of(&self.places).map_err(|_| doubt))?;
        let mut values = Vec::new();
        for row in &self.data {
            for (place, cell) in row.cells(places) {
                values.push(value(cell, mark).map_err(|problem| row.error(place, problem))?);
            }
        }
        Array2::from_shape_vec((self.data.len(), places.len()), values).map_err(io::Error::other)
    }

    fn place(&self, column: usize) -> Result<usize> {
        let missing = || self.error(format!("it has no column {column}: they are `0..{}`", self.places.len()));
        self.places.get(column).copied().ok_or_else(missing)
    }

    fn error(&self, problem: String) -> crate::Error {
        failure("read", &self.path)(invalid(problem))
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        (f.debug_struct("Table").field("path", &self.path).field("names", &self.names))
            .field("rows", &self.data.len())
            .finish_non_exhaustive()
    }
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
fn decimal_mark(data: &[Row], columns: &[usize], separator: u8) -> io::Result<DecimalMark> {
    // Semicolons are usual where a point groups thousands. Elsewhere `1.234` means what it does in a program.
    let doubtful: &[char] = if separator == b';' { &[',', '.'] } else { &[','] };
    let mut doubt = None;
    for row in data {
        for (column, cell) in row.cells(columns).filter(|(_, cell)| cell.contains([',', '.'])) {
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
