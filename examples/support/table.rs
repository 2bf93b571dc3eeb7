//! The user's data, from a text table or a `.npy` file.

use std::path::Path;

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
    pub fn new(source: &str, mut names: Vec<String>, values: Array2<f64>) -> Result<Table> {
        if values.is_empty() {
            return Err(format!("{source} holds no numbers").into());
        }
        if let Some(((row, column), value)) = values.indexed_iter().find(|(_, value)| !value.is_finite()) {
            let place = format!("row {} of the data, column {}", row + 1, column + 1);
            return Err(format!("{source}: {place} is {value}: remove that row, or fill the value in").into());
        }
        if names.is_empty() {
            names = (1..=values.ncols()).map(|number| format!("column {number}")).collect();
        }
        Ok(Table { source: source.into(), names, values: values.as_standard_layout().into_owned() })
    }

    /// Reads a text table, or a `.npy` file of any element type whose first axis runs over the observations.
    pub fn load(path: &Path) -> Result<Table> {
        let (names, values) = if is_npy(path) { (Vec::new(), load_any_npy(path)?) } else { io::load_csv(path)? };
        Table::new(&path.display().to_string(), names, values)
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

    /// The table less some columns, each given as for [`Table::column`].
    pub fn without(self, columns: &[String]) -> Result<Table> {
        let dropped = columns.iter().map(|column| self.column(column)).collect::<Result<Vec<_>>>()?;
        let kept: Vec<usize> = (0..self.names.len()).filter(|index| !dropped.contains(index)).collect();
        if kept.is_empty() {
            return Err(format!("no column of {} is left", self.source).into());
        }
        let names = kept.iter().map(|&index| self.names[index].clone()).collect();
        Table::new(&self.source, names, self.values.select(Axis(1), &kept))
    }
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
