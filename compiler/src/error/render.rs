//! Reports as text, in the style of rustc's diagnostics.

use codespan_reporting::{
    diagnostic::{Diagnostic, Label, LabelStyle},
    files::SimpleFiles,
    term,
};

use super::{Report, source};

pub(super) fn render(report: &Report) -> String {
    let quoted = if report.labels.is_empty() { None } else { with_source(report) };
    quoted.unwrap_or_else(|| without_source(report))
}

/// A label whose source is missing becomes a note. `None` if that is the first, which says where the error is.
fn with_source(report: &Report) -> Option<String> {
    let (mut files, mut names) = (SimpleFiles::new(), Vec::new());
    let mut diagnostic = Diagnostic::error().with_message(&report.message);
    for (number, (site, text)) in report.labels.iter().enumerate() {
        let style = if number == 0 { LabelStyle::Primary } else { LabelStyle::Secondary };
        match source::quote(*site) {
            Some(quote) => {
                let name = site.file();
                let file = names.iter().position(|known| *known == name).unwrap_or_else(|| {
                    names.push(name);
                    files.add(name, quote.text)
                });
                diagnostic.labels.push(Label::new(style, file, quote.span).with_message(text));
            }
            None if style == LabelStyle::Primary => return None,
            None => diagnostic.notes.push(format!("{site}: {text}")),
        }
    }
    diagnostic.notes.extend(report.notes.iter().cloned());
    let text = term::emit_into_string(&term::Config::default(), &files, &diagnostic).ok()?;
    Some(text.trim_end().to_owned())
}

fn without_source(report: &Report) -> String {
    let labels = report.labels.iter().map(|(site, text)| format!("\n  {site}: {text}"));
    let notes = report.notes.iter().map(|note| format!("\n  = {note}"));
    labels.chain(notes).fold(report.message.clone(), |text, line| text + &line)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{error::ErrorKind, graph::Site};

    #[test]
    fn a_report_keeps_its_places_without_the_source() {
        let site = Site::caller();
        let report = Report::new(ErrorKind::Trace, "wrong").with_label(site, "here").with_note("a hint");
        assert_eq!(without_source(&report), format!("wrong\n  {site}: here\n  = a hint"));
        assert!(render(&report).contains("let site = Site::caller();"));
    }

    #[test]
    fn a_bare_report_is_its_message() {
        assert_eq!(render(&Report::new(ErrorKind::Io, "no such file")), "no such file");
    }
}
