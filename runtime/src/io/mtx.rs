//! NIST's Matrix Market format: a banner, comments, the size, and one entry a line.

use std::{
    borrow::Cow,
    fs,
    io::{self, Write},
    path::Path,
};

use arraze_compiler::graph::Native;
use ndarray::Array1;
use smallvec::SmallVec;

use super::{encoding, failure, invalid, number, replace};
use crate::{Arg, Coo, Expr1, Number, Result, download};

type Matrix<T> = Coo<Array1<T>, Array1<i32>>;

/// Reads a Matrix Market file. Rows and columns are numbered from 0.
///
/// A symmetric or skew-symmetric matrix gets both its triangles, a pattern gets ones, and a dense `array` an entry
/// for each number. It is an error, which gives the line, if an index is outside the matrix, a value does not fit in
/// `T`, or the entries are not as many as the file says.
///
/// ```
/// use arraze::{io, prelude::*};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("springs.mtx");
/// std::fs::write(&path, "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 -1\n")?;
/// let dense = Device::host().jit(|a: Coo<Expr1<f64>>| a.to_dense()).call(io::load_mtx::<f64>(&path)?)?;
/// assert_eq!(dense.to_ndarray()?, array![[4.0, -1.0], [-1.0, 0.0]]);
/// # Ok::<(), arraze::Error>(())
/// ```
pub fn load_mtx<T: Number>(path: impl AsRef<Path>) -> Result<Coo<Array1<T>, Array1<i32>>> {
    let path = path.as_ref();
    let load = || read(&encoding::decode(&fs::read(path)?, "if it is compressed, unpack it")?);
    load().map_err(failure("read", path))
}

/// Writes every entry of a host or device matrix in Matrix Market's coordinate format. They read back exactly.
pub fn save_mtx<T: Number>(path: impl AsRef<Path>, matrix: impl Arg<Coo<Expr1<T>>>) -> Result<()> {
    let (path, matrix) = (path.as_ref(), download(matrix).wait()?);
    replace(path, |file| write(file, &matrix)).map_err(failure("write", path))
}

/// What the first line says.
#[derive(Clone, Copy)]
struct Banner {
    is_dense: bool,
    has_values: bool,
    symmetry: Symmetry,
}

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
}

impl Banner {
    fn parse(line: &str) -> Result<Banner, String> {
        let line = line.trim_start_matches(['%', ' ']).to_lowercase();
        let ["matrixmarket", "matrix", format, field, symmetry] = line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return Err("it should be like `%%MatrixMarket matrix coordinate real general`".into());
        };
        let is_dense = match format {
            "coordinate" => false,
            "array" => true,
            _ => return Err(format!("`{format}` is not coordinate or array")),
        };
        let has_values = match field {
            "real" | "double" | "integer" | "unsigned-integer" => true,
            "pattern" if !is_dense => false,
            "complex" => return Err("its values are complex, and arraze has no such elements".into()),
            _ => return Err(format!("`{field}` is not real or integer, nor a pattern of coordinates")),
        };
        let symmetry = match symmetry {
            "general" => Symmetry::General,
            "symmetric" | "hermitian" => Symmetry::Symmetric,
            "skew-symmetric" => Symmetry::Skew,
            _ => return Err(format!("`{symmetry}` is not general, symmetric or skew-symmetric")),
        };
        Ok(Banner { is_dense, has_values, symmetry })
    }

    /// The shape, and the number of entries that should follow.
    fn size(self, line: &str) -> Result<((usize, usize), u64), String> {
        let numbers: Option<Vec<u64>> = line.split_whitespace().map(|word| word.parse().ok()).collect();
        let (height, width, count) = match (numbers.as_deref(), self.is_dense) {
            (Some(&[height, width, count]), false) => (height, width, Some(count)),
            (Some(&[height, width]), true) => (height, width, None),
            (_, false) => return Err("it should give the numbers of rows, columns and entries".into()),
            (_, true) => return Err("it should give the numbers of rows and columns".into()),
        };
        if height.max(width) > i32::MAX as u64 {
            return Err(format!("{height} × {width} is too large for indices of i32"));
        } else if self.symmetry != Symmetry::General && height != width {
            return Err(format!("a matrix with a symmetry is square, not {height} × {width}"));
        }
        let count = count.unwrap_or(match self.symmetry {
            Symmetry::General => height * width,
            Symmetry::Symmetric => height * (height + 1) / 2,
            Symmetry::Skew => height * height.saturating_sub(1) / 2,
        });
        Ok(((height as usize, width as usize), count))
    }

    /// The places of a dense file's numbers: down each column, or down its part of the lower triangle.
    fn places(self, (height, width): (usize, usize)) -> impl Iterator<Item = [i32; 2]> {
        (0..width as i32).flat_map(move |column| {
            let top = if self.symmetry == Symmetry::General { 0 } else { column };
            (top + i32::from(self.symmetry == Symmetry::Skew)..height as i32).map(move |row| [row, column])
        })
    }
}

fn read<T: Native>(text: &str) -> io::Result<Matrix<T>> {
    let at = |number: usize| move |problem: String| invalid(format!("line {number}: {problem}"));
    let mut lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    let (number, line) = lines.next().ok_or_else(|| invalid("it is empty"))?;
    let banner = Banner::parse(line).map_err(at(number))?;

    let mut lines = lines.filter(|(_, line)| !line.starts_with('%'));
    let (number, line) = lines.next().ok_or_else(|| invalid("the line with the matrix's size is missing"))?;
    let (shape, promised) = banner.size(line).map_err(at(number))?;
    let found = lines.clone().count();
    if found as u64 != promised {
        return Err(at(number)(format!("it promises {promised} entries, but {found} follow")));
    }

    let mut places = banner.is_dense.then(|| banner.places(shape));
    let mut entries = Entries { banner, shape, is_lower: None, lists: Default::default() };
    for (number, line) in lines {
        entries.add(line, places.as_mut().and_then(Iterator::next)).map_err(at(number))?;
    }
    let (rows, columns, values) = entries.lists;
    Ok(Coo::new(shape, rows.into(), columns.into(), values.into()))
}

/// A matrix that is being read.
struct Entries<T> {
    banner: Banner,
    shape: (usize, usize),
    /// Which triangle a file with a symmetry lists, once that is known.
    is_lower: Option<bool>,
    lists: (Vec<i32>, Vec<i32>, Vec<T>),
}

impl<T: Native> Entries<T> {
    /// Adds the entry on a line, whose place is given if the file is dense, and its mirror image.
    fn add(&mut self, line: &str, place: Option<[i32; 2]>) -> Result<(), String> {
        let words: SmallVec<[&str; 3]> = line.split_whitespace().collect();
        let expected = if place.is_some() { 0 } else { 2 } + usize::from(self.banner.has_values);
        if words.len() != expected {
            return Err(format!("there are {} numbers, not {expected}", words.len()));
        }
        let [row, column] = match place {
            Some(place) => place,
            None => [index("row", words[0], self.shape.0)?, index("column", words[1], self.shape.1)?],
        };
        let word = if self.banner.has_values { words[expected - 1] } else { "1" };
        self.lists.extend([(row, column, value::<T>(word)?)]);

        if row == column || self.banner.symmetry == Symmetry::General {
            return Ok(());
        } else if *self.is_lower.get_or_insert(row > column) != (row > column) {
            // Mirroring a file that is whole already would double it.
            return Err("a matrix with a symmetry lists one triangle: if it lists both, call it `general`".into());
        }
        let mirrored = match word.strip_prefix('-') {
            _ if self.banner.symmetry == Symmetry::Symmetric => word.into(),
            Some(magnitude) => Cow::from(magnitude),
            None => format!("-{}", word.trim_start_matches('+')).into(),
        };
        self.lists.extend([(column, row, value::<T>(&mirrored)?)]);
        Ok(())
    }
}

fn index(name: &str, word: &str, len: usize) -> Result<i32, String> {
    let index = word.parse().ok().or_else(|| number::parse::<i32>(word));
    let index = index.filter(|&index: &i32| (1..=len as i32).contains(&index));
    index.map(|index| index - 1).ok_or_else(|| format!("`{word:.60}` is not a {name} from 1 to {len}"))
}

fn value<T: Native>(word: &str) -> Result<T, String> {
    // Fortran writes the exponent of a double after a `D`.
    let number = if word.contains(['d', 'D']) { word.replace(['d', 'D'], "e").into() } else { Cow::from(word) };
    number::parse(&number).ok_or_else(|| match number.parse::<f64>() {
        Ok(_) => format!("`{word:.60}` does not fit in {}", T::DTYPE),
        Err(_) => format!("`{word:.60}` is not a number"),
    })
}

fn write<T: Native>(file: &mut dyn Write, matrix: &Matrix<T>) -> io::Result<()> {
    let Coo { shape: (height, width), rows, columns, values, .. } = matrix;
    let count = values.len();
    if [rows.len(), columns.len()] != [count; 2] {
        return Err(invalid(format!("there are {} rows and {} columns for {count} values", rows.len(), columns.len())));
    }
    let field = if T::DTYPE.is_float() { "real" } else { "integer" };
    writeln!(file, "%%MatrixMarket matrix coordinate {field} general\n{height} {width} {count}")?;
    let is_below = |index: i32, len: &usize| usize::try_from(index).is_ok_and(|index| index < *len);
    for ((&row, &column), value) in rows.iter().zip(columns).zip(values) {
        if !is_below(row, height) || !is_below(column, width) {
            return Err(invalid(format!("the entry at [{row}, {column}] is outside its {height} × {width}")));
        }
        writeln!(file, "{} {} {value:?}", i64::from(row) + 1, i64::from(column) + 1)?;
    }
    Ok(())
}
