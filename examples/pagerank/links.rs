//! A directed graph, from a sparse matrix in Matrix Market's coordinate format.

use arraze::prelude::*;
use example_support::Result;

/// Pages are numbered from 0. A link that is listed twice counts twice.
pub struct Links {
    pub pages: usize,
    pub sources: Array1<i32>,
    pub targets: Array1<i32>,
}

impl Links {
    /// Each entry that is not zero is a link from its row to its column, whatever its value.
    pub fn parse(text: &str) -> Result<Links> {
        let mut lines = (1..).zip(text.trim_start_matches('\u{FEFF}').lines().map(str::trim));
        let banner = lines.next().map(|(_, banner)| banner.to_lowercase()).unwrap_or_default();
        let ["%%matrixmarket", "matrix", "coordinate", field, symmetry] =
            banner.split_whitespace().collect::<Vec<_>>()[..]
        else {
            return Err("line 1 should be like `%%MatrixMarket matrix coordinate real general`".into());
        };
        let values = match field {
            "pattern" => 0,
            "real" | "double" | "integer" => 1,
            "complex" => 2,
            _ => return Err(format!("line 1: `{field}` is not real, integer, complex or pattern").into()),
        };
        let mirrored = match symmetry {
            "general" => false,
            "symmetric" | "skew-symmetric" | "hermitian" => true,
            _ => {
                return Err(
                    format!("line 1: `{symmetry}` is not general, symmetric, skew-symmetric or hermitian").into()
                );
            }
        };

        let mut lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('%'));
        let (number, line) = lines.next().ok_or("the line with the matrix's size is missing")?;
        let size: Result<Vec<usize>, _> = line.split_whitespace().map(str::parse).collect();
        let (pages, entries) = match size.as_deref() {
            Ok(&[rows, columns, entries]) if rows == columns && (1..=i32::MAX as usize).contains(&rows) => {
                (rows, entries)
            }
            Ok(&[rows, columns, _]) => {
                return Err(format!(
                    "line {number}: a graph's matrix is square, of 1 to 2^31 - 1 rows, not {rows} × {columns}"
                )
                .into());
            }
            _ => return Err(format!("line {number} should give the numbers of rows, columns and entries").into()),
        };

        let (mut links, mut found) = (Vec::new(), 0);
        for (number, line) in lines {
            let ([from, to], is_link) =
                entry(line, pages, values).map_err(|problem| format!("line {number}: {problem}"))?;
            links.extend(is_link.then_some((from, to)));
            links.extend((is_link && mirrored && from != to).then_some((to, from)));
            found += 1;
        }
        if found != entries {
            return Err(format!("line {number} promises {entries} entries, but {found} follow").into());
        }
        Ok(Links::new(pages, links))
    }

    pub fn new(pages: usize, links: Vec<(i32, i32)>) -> Links {
        let (sources, targets): (Vec<i32>, Vec<i32>) = links.into_iter().unzip();
        Links { pages, sources: sources.into(), targets: targets.into() }
    }
}

/// An entry's row and column, and whether it is other than zero.
fn entry(line: &str, pages: usize, values: usize) -> Result<([i32; 2], bool)> {
    let words: Vec<&str> = line.split_whitespace().collect();
    if words.len() != 2 + values {
        return Err(format!("there are {} numbers, not {}", words.len(), 2 + values).into());
    }
    let page = |word: &str| match word.parse::<usize>() {
        Ok(page) if (1..=pages).contains(&page) => Ok(page as i32 - 1),
        _ => Err(format!("`{word}` is not an index from 1 to {pages}")),
    };
    let mut is_link = values == 0;
    for word in &words[2..] {
        is_link |= word.parse::<f64>().map_err(|_| format!("`{word}` is not a number"))? != 0.0;
    }
    Ok(([page(words[0])?, page(words[1])?], is_link))
}
