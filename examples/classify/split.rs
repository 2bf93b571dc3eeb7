//! From a table with the class last to standardised training and test sets.

use arraze::prelude::*;
use example_support::{Result, Table};

/// Features, and classes numbered from 0.
pub struct Split {
    pub training: (Array2<f64>, Array1<i32>),
    pub test: (Array2<f64>, Array1<i32>),
    pub classes: usize,
}

impl Split {
    /// Keeps every `test_every`th row, from the first, for the test. The other rows set the features' scale.
    pub fn new(Table { source, names, values }: &Table, test_every: usize) -> Result<Split> {
        if values.nrows() < 3 || values.ncols() < 2 {
            return Err(format!("{source} needs three rows or more, each of some features and then a class").into());
        }
        let (features, labels, name) = (values.slice(s![.., ..-1]), values.slice(s![.., -1]), &names[names.len() - 1]);
        if let Some(label) = labels.iter().find(|label| label.fract() != 0.0) {
            return Err(
                format!("{source}: the class comes last, but `{name}` holds {label}, not a whole number").into()
            );
        }
        let mut classes = labels.to_vec();
        classes.sort_by(f64::total_cmp);
        classes.dedup();
        if classes.len() == 1 || classes.len() == labels.len() {
            let found = if classes.len() == 1 { "the same" } else { "different" };
            return Err(format!("{source}: the class comes last, but `{name}` is {found} in every row").into());
        }
        let numbers = labels.mapv(|label| classes.partition_point(|&class| class < label) as i32);

        let (test, training): (Vec<usize>, Vec<usize>) = (0..values.nrows()).partition(|row| row % test_every == 0);
        let known = features.select(Axis(0), &training);
        let mean = known.mean_axis(Axis(0)).ok_or("no row is left for training")?;
        let deviation = known.std_axis(Axis(0), 0.0).mapv(|deviation| if deviation == 0.0 { 1.0 } else { deviation });
        let standard = (&features - &mean) / &deviation;
        let take = |rows: &[usize]| (standard.select(Axis(0), rows), numbers.select(Axis(0), rows));
        Ok(Split { training: take(&training), test: take(&test), classes: classes.len() })
    }
}
