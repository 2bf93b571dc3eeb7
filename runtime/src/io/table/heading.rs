//! Tells what stands above the numbers (titles, a header, units) from a first row of data with a bad cell in it.
//!
//! A row that could be data is never skipped: it stays in the table, where its bad cell is reported.

use std::{collections::HashSet, io};

use super::text::Row;
use crate::io::{invalid, number::is_number};

/// The header, if there is one, and the rows of data.
pub fn split(rows: &[Row], separator: u8) -> io::Result<(Option<&Row>, &[Row])> {
    let surest = (rows.iter().position(|row| row.numbers() == row.filled().count()))
        .or_else(|| rows.iter().rposition(|row| row.numbers() > 0))
        .ok_or_else(|| invalid("it holds no row of numbers"))?;
    let width = rows[surest].width();
    let (above, data) = rows.split_at(first_of_data(rows, surest, separator));
    let Some(nearest) = above.last() else { return Ok((None, data)) };

    let touches_data = nearest.line + 1 == data[0].line;
    if nearest.filled().count() == 1 && width > 1 {
        let is_one_number = |row: &Row| {
            let cells: Vec<&str> = row.filled().map(|(_, cell)| cell).collect();
            is_number(&cells.join(&char::from(separator).to_string()))
        };
        if data.iter().all(is_one_number) {
            return Err(data[0].error(
                0,
                format!(
                    "under the one name `{}`, each line could be one number or several; \
                     name every column, or write numbers as in 1234.5",
                    nearest.cell(0)
                ),
            ));
        }
        return Ok((None, data));
    }
    // Between spaces, a title or a name of two words has no telling number of cells.
    if nearest.width() != width && (!touches_data || separator == b' ') {
        return Ok((None, data));
    }
    // Of a stack such as groups, names and units, the names are the first row with the most distinct cells.
    let stack = (above.iter().rev().zip(0..))
        .take_while(|&(row, height)| height == 0 || (width > 1 && row.line + height == nearest.line))
        .filter(|&(row, height)| height == 0 || (row.width() == width && row.numbers() == 0));
    let distinct = |row: &Row| row.filled().map(|(_, cell)| cell).collect::<HashSet<_>>().len();
    Ok((stack.map(|(row, _)| row).max_by_key(|row| distinct(row)), data))
}

/// Where the data start, given a row that surely is data.
fn first_of_data(rows: &[Row], surest: usize, separator: u8) -> usize {
    let (model, width) = (&rows[surest], rows[surest].width());
    // Whatever has a number and lies under a header is data, whatever comes between it and the rest.
    let is_wide = |row: &Row| row.width() == width || separator != b' ' && row.width() > width;
    let header = rows[..surest].iter().position(|row| width > 1 && is_wide(row) && row.numbers() == 0);
    let mut start = header.and_then(|header| (header..surest).find(|&at| rows[at].numbers() > 0)).unwrap_or(surest);

    // Beside columns of text, a row that lacks its numbers names none of their columns, as a header would.
    let lacks_numbers = |row: &Row| {
        row.cell_count() >= width && model.filled().all(|(column, cell)| !is_number(cell) || !is_name(row.cell(column)))
    };
    while let [above @ .., row] = &rows[..start]
        && (could_be_data(row, &rows[start], width) || !above.is_empty() && lacks_numbers(row))
    {
        start -= 1;
    }
    start
}

fn could_be_data(row: &Row, below: &Row, width: usize) -> bool {
    let is_set_apart = row.width() < width && row.line + 1 < below.line;
    // In a single column, no neighbour shows that `about 3` or `3kg` was meant as a value.
    let mentions_number = |cell: &str| cell.split_whitespace().any(|word| word.starts_with(|c: char| c.is_numeric()));
    let has_no_name = row.filled().all(|(_, cell)| !is_name(cell) || (width == 1 && mentions_number(cell)));
    !is_set_apart && (row.numbers() > 0 || has_no_name)
}

/// Whether a cell could name a column: it has a word in it, and not one that stands for a missing value.
fn is_name(cell: &str) -> bool {
    const MISSING: [&str; 6] = ["na", "n/a", "n.a.", "null", "none", "missing"];
    let is_exponent = |c| matches!(c, 'e' | 'E') && !cell.starts_with(char::is_alphabetic);
    let is_spreadsheet_error = cell.starts_with('#') && !cell.contains(char::is_lowercase);
    cell.contains(|c: char| c.is_alphabetic() && !is_exponent(c))
        && !is_spreadsheet_error
        && !MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}
