//! What a run found, as Markdown: printed, saved, and put into docs/performance.md.

use std::{fs, path::Path};

use example_support::Result;
use serde::{Deserialize, Serialize};

use super::chart::{self, Series};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Report {
    version: u64,
    /// Its place in the page, such as `gpu-suite`.
    section: String,
    paragraphs: Vec<String>,
    pub chart: Vec<Series>,
    pub failures: Vec<String>,
}

impl Report {
    pub fn new(section: String) -> Report {
        Report { version: VERSION, section, paragraphs: Vec::new(), chart: Vec::new(), failures: Vec::new() }
    }

    pub fn say(&mut self, paragraph: impl ToString) {
        self.paragraphs.push(paragraph.to_string());
    }

    /// Adds a table that also reads well as plain text: the first column to the left, and the others to the right.
    pub fn table(&mut self, header: &[impl ToString], rows: impl IntoIterator<Item = Vec<String>>) {
        let mut rows: Vec<Vec<String>> =
            [header.iter().map(ToString::to_string).collect()].into_iter().chain(rows).collect();
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
        let widths: Vec<usize> = (0..header.len()).map(width).collect();
        let rule = widths
            .iter()
            .enumerate()
            .map(|(column, width)| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" });
        rows.insert(1, rule.collect());
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).skip(1).map(|(cell, &width)| format!(" {cell:>width$} |"));
            format!("| {:1$} |", row[0], widths[0]) + &cells.collect::<String>()
        };
        self.say(rows.iter().map(line).collect::<Vec<_>>().join("\n"));
    }

    pub fn text(&self) -> String {
        self.paragraphs.join("\n\n")
    }

    pub fn save(&self, path: &Path) -> Result {
        fs::write(path, serde_json::to_string_pretty(self)? + "\n").map_err(about(path))
    }

    pub fn load(path: &Path) -> Result<Report> {
        let text = fs::read_to_string(path).map_err(about(path))?;
        let json: serde_json::Value = serde_json::from_str(&text).map_err(about(path))?;
        if let Some(version) = json["version"].as_u64().filter(|&version| version > VERSION) {
            return Err(about(path)(format!("its version is {version}, and this program reads up to {VERSION}")));
        }
        serde_json::from_value(json).map_err(about(path))
    }

    /// Replaces what stands between `<!-- SECTION -->` and the next `<!-- end -->`, and draws the chart beside the page.
    pub fn publish(&self, page: &Path) -> Result {
        let old = fs::read_to_string(page).map_err(about(page))?;
        let (start, end) = (format!("<!-- {} -->", self.section), "<!-- end -->");
        let parts = old.split_once(&start).and_then(|(before, rest)| Some((before, rest.split_once(end)?.1)));
        let (before, after) = parts.ok_or_else(|| about(page)(format!("it lacks `{start}` followed by `{end}`")))?;
        let mut text = self.text();
        text.extend(self.failures.iter().map(|failure| format!("\n\nFailed: {failure}")));
        if !self.chart.is_empty() {
            let name = format!("{}.svg", self.section);
            fs::write(page.with_file_name(&name), chart::draw(&self.chart)).map_err(about(page))?;
            text = format!("![The speed-up of each workload]({name})\n\n{text}");
        }
        fs::write(page, format!("{before}{start}\n\n{text}\n\n{end}{after}")).map_err(about(page))
    }
}

fn about<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Box<dyn std::error::Error> {
    move |error| format!("{}: {error}", path.display()).into()
}

/// Three significant digits, or all of a larger whole number; a dash for nothing.
pub fn figure(value: impl Into<Option<f64>>) -> String {
    let decimals = |value: f64| (2.0 - value.abs().max(1e-3).log10().floor()).max(0.0) as usize;
    value.into().map_or("-".into(), |value| format!("{value:.*}", decimals(value)))
}

/// A ratio, or a dash.
pub fn times(ratio: impl Into<Option<f64>>) -> String {
    ratio.into().map_or("-".into(), |ratio| format!("{ratio:.2}×"))
}
