//! The user's source text, read when it is first quoted. It may be absent, or have changed since it was compiled.

use std::{
    collections::BTreeMap,
    env, fs,
    ops::Range,
    path::Path,
    sync::{Mutex, PoisonError},
};

use codespan_reporting::files::{Files, SimpleFile};
use unicode_width::UnicodeWidthChar;

use crate::graph::Site;

type Source = SimpleFile<&'static str, String>;

/// The line of source that holds `site`, trimmed, if its file can be found. Each file is read once.
pub fn source_line(site: Site) -> Option<&'static str> {
    let Quote { text, line, .. } = quote(site)?;
    Some(text[line].trim())
}

/// Where a site is in its file, in bytes.
pub(super) struct Quote {
    pub text: &'static str,
    line: Range<usize>,
    pub span: Range<usize>,
}

pub(super) fn quote(site: Site) -> Option<Quote> {
    let source = site.is_here().then(|| cached(site.file()))??;
    let text = source.source().as_str();
    let line = source.line_range((), (site.line() as usize).checked_sub(1)?).ok()?;
    let start = line.start + offset_of_column(&text[line.clone()], site.column() as usize)?;
    let is_method = text[line.start..start].ends_with('.');
    let span = start..start + expression_len(&text[start..line.end], is_method);
    Some(Quote { text, line, span })
}

fn cached(file: &'static str) -> Option<&'static Source> {
    // Entries are leaked: there is at most one for each file that the program was compiled from.
    static SOURCES: Mutex<BTreeMap<&str, Option<&Source>>> = Mutex::new(BTreeMap::new());
    let mut sources = SOURCES.lock().unwrap_or_else(PoisonError::into_inner);
    *sources.entry(file).or_insert_with(|| Some(Box::leak(Box::new(Source::new(file, read(file)?)))))
}

/// Cargo names files from the workspace's root, which is usually above the working directory or the executable.
fn read(file: &str) -> Option<String> {
    let starts = [env::current_dir(), env::current_exe()];
    let mut candidates = starts.iter().flatten().flat_map(|start| Path::ancestors(start)).map(|root| root.join(file));
    fs::read_to_string(candidates.find(|path| path.is_file())?).ok()
}

/// The compiler counts columns from 1, in cells of a display on which a tab takes four.
fn offset_of_column(line: &str, column: usize) -> Option<usize> {
    let mut reached = 1;
    line.trim_end().char_indices().find_map(|(offset, character)| {
        let is_here = reached >= column;
        reached += if character == '\t' { 4 } else { character.width().unwrap_or(1) };
        is_here.then_some(offset)
    })
}

/// A site has no end. A method's is taken to be its closing parenthesis, and any other's the end of its expression.
fn expression_len(rest: &str, is_method: bool) -> usize {
    let mut depth = 0;
    let mut generic_depth = 0;
    let end = rest.char_indices().find_map(|(offset, character)| {
        match character {
            '(' | '[' | '{' => depth += 1,
            ')' if is_method && depth == 1 => return Some(offset + 1),
            ')' | ']' | '}' if depth > 0 => depth -= 1,
            '<' if generic_depth > 0 || rest[..offset].ends_with("::") => generic_depth += 1,
            '>' if generic_depth > 0 => generic_depth -= 1,
            ')' | ']' | '}' | ',' | ';' if depth + generic_depth == 0 => return Some(offset),
            '/' if rest[offset..].starts_with("//") => return Some(offset),
            _ => {}
        }
        None
    });
    rest[..end.unwrap_or(rest.len())].trim_end().len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_site_is_quoted_after_wide_characters() {
        let (_, site) = ("é配列", Site::caller());
        let Quote { text, span, .. } = quote(site).unwrap();
        assert_eq!(&text[span], "Site::caller()");
        assert!(source_line(site).unwrap().starts_with("let (_, site) = "));
    }

    #[test]
    fn columns_count_tabs_and_stop_at_the_end_of_the_line() {
        assert_eq!(offset_of_column("\tx + y\n", 5), Some(1));
        assert_eq!(offset_of_column("x + y\n", 6), None);
    }

    #[test]
    fn a_span_ends_with_its_expression() {
        let span = |rest: &'static str, is_method| &rest[..expression_len(rest, is_method)];
        assert_eq!(span("2.0 * f(a, b) + c);", false), "2.0 * f(a, b) + c");
        assert_eq!(span("Expr::<f32, Ix2>::eye(3), 4", false), "Expr::<f32, Ix2>::eye(3)");
        assert_eq!(span("a / b // halved", false), "a / b");
        assert_eq!(span("sum_axis(Axis(1)).exp()", true), "sum_axis(Axis(1))");
    }
}
