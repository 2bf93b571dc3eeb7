//! A directed graph, from a sparse matrix.

use std::path::Path;

use arraze::{io, prelude::*};
use example_support::Result;

/// Pages are numbered from 0. A link that is listed twice counts twice.
pub struct Links {
    pub pages: usize,
    pub sources: Array1<i32>,
    pub targets: Array1<i32>,
}

impl Links {
    /// Each entry of a Matrix Market file that is not zero is a link from its row to its column, whatever its value.
    pub fn load(path: &Path) -> Result<Links> {
        let Coo { shape: (pages, width), rows, columns, values, .. } = io::load_mtx::<f64>(path)?;
        if pages != width || pages == 0 {
            return Err(format!("{} is {pages} × {width}: a graph needs a square matrix", path.display()).into());
        }
        let entries = rows.into_iter().zip(columns).zip(values);
        Ok(Links::new(pages, entries.filter(|&(_, value)| value != 0.0).map(|(link, _)| link).collect()))
    }

    pub fn new(pages: usize, links: Vec<(i32, i32)>) -> Links {
        let (sources, targets): (Vec<i32>, Vec<i32>) = links.into_iter().unzip();
        Links { pages, sources: sources.into(), targets: targets.into() }
    }
}
