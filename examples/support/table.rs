//! The user's data, from a text table or a `.npy` file.

use std::{collections::BTreeSet, path::Path};

use arraze::{io, prelude::*};

use crate::Result;

/// Finite numbers, one observation a row. There is at least one row and one column.
pub struct Table {
    /// The file's name, or what else the data is called.
    pub source: String,
    /// A name for each column: the header's, or else `column 1`, `column 2` and so on.
    pub names: Vec<String>,
    /// The numbers, in row-major order.
    pub values: Array2<f64>,
}

impl Table {
    /// Checks the values, and names the columns if `names` is empty.
    pub fn new(source: &str, names: Vec<String>, values: Array2<f64>) -> Result<Table> {
        if values.is_empty() {
            return Err(format!("{source} holds no numbers").into());
        }
        let names = named(&names, values.ncols());
        if let Some(((row, column), value)) = values.indexed_iter().find(|(_, value)| !value.is_finite()) {
            let place = format!("in row {} of the data, `{}`", row + 1, names[column]);
            return Err(format!("{source}: {place} is {value}: remove that row, or fill the value in").into());
        }
        Ok(Table { source: source.into(), names, values: values.as_standard_layout().into_owned() })
    }

    /// Every column of a file.
    pub fn load(path: &Path) -> Result<Table> {
        let sheet = Sheet::open(path)?;
        sheet.read(&sheet.without(&[])?)
    }
}

/// Columns to choose from. Only those that are read must hold finite numbers.
pub struct Sheet {
    source: String,
    names: Vec<String>,
    cells: Cells,
}

enum Cells {
    Numbers(Array2<f64>),
    Text(io::Table),
}

impl From<Table> for Sheet {
    fn from(Table { source, names, values }: Table) -> Sheet {
        Sheet { source, names, cells: Cells::Numbers(values) }
    }
}

impl Sheet {
    /// Opens a text table, or a `.npy` file of any element type whose first axis runs over the observations.
    pub fn open(path: &Path) -> Result<Sheet> {
        let cells = if is_npy(path) { Cells::Numbers(load_any_npy(path)?) } else { Cells::Text(io::load_table(path)?) };
        let names = match &cells {
            Cells::Numbers(values) => named(&[], values.ncols()),
            Cells::Text(table) => named(table.names(), table.names().len()),
        };
        if names.is_empty() {
            return Err(format!("{} holds no numbers", path.display()).into());
        }
        Ok(Sheet { source: path.display().to_string(), names, cells })
    }

    /// The index of the column with this name, or with this number counting from 1.
    pub fn column(&self, name_or_number: &str) -> Result<usize> {
        let count = self.names.len();
        let by_name = self.names.iter().position(|name| name.eq_ignore_ascii_case(name_or_number));
        let by_number = || name_or_number.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < count);
        by_name.or_else(by_number).ok_or_else(|| {
            let (first, last) = (&self.names[0], &self.names[count - 1]);
            format!("{} has no column `{name_or_number}`: it has {count}, from `{first}` to `{last}`", self.source)
                .into()
        })
    }

    /// The indices of all columns but some, each given as for [`Sheet::column`].
    pub fn without(&self, columns: &[String]) -> Result<Vec<usize>> {
        let dropped = columns.iter().map(|column| self.column(column)).collect::<Result<Vec<_>>>()?;
        let kept: Vec<usize> = (0..self.names.len()).filter(|index| !dropped.contains(index)).collect();
        if kept.is_empty() {
            return Err(format!("no column of {} is left", self.source).into());
        }
        Ok(kept)
    }

    /// The numbers in these columns.
    pub fn read(&self, columns: &[usize]) -> Result<Table> {
        self.table(columns, self.numbers(columns)?)
    }

    /// As [`Sheet::read`], but the last column may hold words, which are numbered in their alphabetical order.
    pub fn read_with_classes(&self, columns: &[usize]) -> Result<Table> {
        let (Cells::Text(table), [features @ .., last]) = (&self.cells, columns) else { return self.read(columns) };
        let labels = table.text(*last)?;
        if labels.iter().any(|label| label.is_empty() || label.parse::<f64>().is_ok()) || self.read(&[*last]).is_ok() {
            return self.read(columns);
        }
        let words = Vec::from_iter(BTreeSet::from_iter(&labels));
        let classes: Array1<f64> =
            labels.iter().map(|label| words.partition_point(|&word| word < label) as f64).collect();
        let mut values = self.numbers(features)?;
        values.push_column(classes.view())?;
        self.table(columns, values)
    }

    fn numbers(&self, columns: &[usize]) -> Result<Array2<f64>> {
        match &self.cells {
            Cells::Numbers(values) => Ok(values.select(Axis(1), columns)),
            Cells::Text(table) => Ok(table.numbers(columns)?),
        }
    }

    fn table(&self, columns: &[usize], values: Array2<f64>) -> Result<Table> {
        Table::new(&self.source, columns.iter().map(|&index| self.names[index].clone()).collect(), values)
    }
}

/// `count` names, with one such as `column 2` for each that is missing or empty.
fn named(names: &[String], count: usize) -> Vec<String> {
    let given = |index: usize| names.get(index).filter(|name| !name.is_empty()).cloned();
    (0..count).map(|index| given(index).unwrap_or_else(|| format!("column {}", index + 1))).collect()
}

/// Whether the file's extension is `.npy`, in either case.
pub fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

fn load_any_npy(path: &Path) -> Result<Array2<f64>> {
    fn load<T: Element>(path: &Path, widen: fn(T) -> f64) -> arraze::Result<ArrayD<f64>> {
        Ok(io::load_npy(path)?.mapv(widen))
    }
    // The element type is checked last, so if none fits, any of the errors gives the real cause.
    let array = io::load_npy(path)
        .or_else(|_| load::<f32>(path, f64::from))
        .or_else(|_| load::<i64>(path, |x| x as f64))
        .or_else(|_| load::<u64>(path, |x| x as f64))
        .or_else(|_| load::<i32>(path, f64::from))
        .or_else(|_| load::<u32>(path, f64::from))
        .or_else(|_| load::<i16>(path, f64::from))
        .or_else(|_| load::<u16>(path, f64::from))
        .or_else(|_| load::<i8>(path, f64::from))
        .or_else(|_| load::<u8>(path, f64::from))
        .or_else(|_| load::<bool>(path, f64::from))?;
    let (&rows, others) = array.shape().split_first().unwrap_or((&1, &[]));
    Ok(array.to_shape([rows, others.iter().product()])?.into_owned())
}
