//! From the bytes of a file to rows of cells: the encoding, the line ends and the separator.

use std::io;

use csv::{ReaderBuilder, StringRecord};

use crate::io::{encoding, invalid, number::is_number};

/// In order of preference, since commas and spaces also occur inside numbers. A space stands for any run of blanks.
const SEPARATORS: [u8; 5] = *b"\t;|, ";
/// How many rows the choice of separator rests on.
const SAMPLE_ROWS: usize = 200;

/// A row in which some cell is not blank.
#[derive(Clone)]
pub struct Row {
    /// Where it starts in the file, counting from 1.
    pub line: usize,
    cells: StringRecord,
}

impl Row {
    /// A cell without the blanks and quotes around it. Beyond the row's end it is empty.
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.cells.get(column).unwrap_or_default().trim();
        // The reader leaves the quotes of a cell that starts with a space.
        cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).map_or(cell, str::trim)
    }

    /// The cells of some columns, each with its column.
    pub fn cells(&self, columns: &[usize]) -> impl Iterator<Item = (usize, &str)> {
        columns.iter().map(|&column| (column, self.cell(column)))
    }

    /// The cells that are not empty, each with its column.
    pub fn filled(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> {
        (0..self.cells.len()).map(|column| (column, self.cell(column))).filter(|(_, cell)| !cell.is_empty())
    }

    /// The number of cells, less the empty ones at the end.
    pub fn width(&self) -> usize {
        self.filled().next_back().map_or(0, |(column, _)| column + 1)
    }

    /// The number of cells, empty or not.
    pub fn cell_count(&self) -> usize {
        self.cells.len()
    }

    /// How many of its cells are numbers.
    pub fn numbers(&self) -> usize {
        self.filled().filter(|(_, cell)| is_number(cell)).count()
    }

    /// An error about one cell.
    pub fn error(&self, column: usize, problem: impl std::fmt::Display) -> io::Error {
        invalid(format!("line {}, column {}: {problem}", self.line, column + 1))
    }
}

/// The text of a file, with `\n` for line ends and with comments blanked, so that lines keep their numbers.
pub fn decode(bytes: &[u8]) -> io::Result<String> {
    let text = encoding::decode(bytes, "export a spreadsheet as CSV, and read a .npy file with `load_npy`")?;
    // `#` alone starts no comment: `#N/A` is a cell, and must be reported.
    let is_comment = |line: &str| line == "#" || line.starts_with("# ") || line.starts_with("```");
    Ok(text.lines().flat_map(|line| [if is_comment(line) { "" } else { line }, "\n"]).collect())
}

/// The separator that a first line such as `sep=;` declares, or else the one that sets the most numbers apart.
pub fn separator(text: &str) -> u8 {
    if let [b's', b'e', b'p', b'=', declared, b'\n', ..] = *text.as_bytes() {
        return declared;
    }
    let sample = |separator| rows(text, separator).take(SAMPLE_ROWS);
    // Between tabs that make even columns, a space is inside a cell.
    let counts: Vec<_> = sample(b'\t').skip_while(|row| row.numbers() == 0).map(|row| row.cell_count()).collect();
    if counts.first().is_some_and(|&first| first > 1 && counts.iter().all(|&count| count == first)) {
        return b'\t';
    }
    let numbers = |separator| -> usize { sample(separator).map(|row| row.numbers()).sum() };
    // Of several maxima, `max_by_key` gives the last.
    SEPARATORS.into_iter().rev().max_by_key(|&separator| numbers(separator)).unwrap_or(b',')
}

/// The rows that are not blank.
pub fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let reader =
        ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    // Rows of any length, in valid text in memory, leave the reader no way to fail.
    let rows = reader.into_records().flatten().map(move |mut cells| {
        // A record's position comes before the empty lines that the reader skipped.
        let line = cells.position().map_or(0, |start| {
            let skipped = text.bytes().skip(start.byte() as usize).take_while(|&byte| byte == b'\n');
            start.line() as usize + skipped.count()
        });
        if separator == b' ' {
            cells = cells.iter().flat_map(|cell| cell.split('\t')).filter(|cell| !cell.is_empty()).collect();
        }
        Row { line, cells }
    });
    rows.filter(|row| row.width() > 0 && !(row.line == 1 && row.cell(0).starts_with("sep=")))
}
