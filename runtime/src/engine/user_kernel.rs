//! Builds the user's own kernels, and explains what is wrong with one in terms of the user's text.

use std::sync::Arc;

use arraze_compiler::{
    error::{Error, ErrorKind, Report, Result},
    graph::{DType, UserKernel},
    plan::UserStep,
};

use super::{Engine, programs::c_type};
use crate::opencl::{Label, Parameter, Program};

/// The program of a step's kernel, whose parameters have been compared with the step's arrays.
pub fn load(engine: &Engine, step: &UserStep) -> Result<Arc<Program>> {
    let kernel = &step.launch.kernel;
    let program = engine.programs.of_user(kernel, engine.work.adapter(), &engine.counters);
    let program = program.map_err(|error| build_failure(kernel, &error))?;
    let parameters = program.kernels()[0].parameters()?;
    match mismatch(&parameters, &step.arrays.iter().map(|&(_, dtype)| dtype).collect::<Vec<_>>()) {
        None => Ok(program),
        Some(label) => Err(Report::new(ErrorKind::Trace, format!("cannot launch the kernel `{}`", kernel.name))
            .with_label(step.site, label)
            .with_note("its parameters must be `global` pointers: one for each input, then one for each output")
            .into()),
    }
}

/// Adds the user's line to the driver's refusal of a launch.
pub fn launch_failure(step: &UserStep, cause: Error) -> Error {
    let report = Report::new(cause.kind(), format!("cannot launch the kernel `{}`", step.launch.kernel.name));
    report.with_label(step.site, cause.to_string()).into()
}

/// What a profile calls a step.
pub fn label(step: &UserStep) -> Arc<Label> {
    let line = format!("{}:{}", step.site.file(), step.site.line()).replace(char::is_control, " ");
    Arc::new(Label { name: step.launch.kernel.name.to_string(), lines: vec![line] })
}

fn mismatch(parameters: &[Parameter], arrays: &[DType]) -> Option<String> {
    if parameters.len() != arrays.len() {
        return Some(format!("it has {} parameters, and is given {} arrays", parameters.len(), arrays.len()));
    }
    parameters.iter().zip(arrays).find_map(|(Parameter { name, type_name, is_buffer }, &dtype)| {
        let spelled = type_name.replace("unsigned ", "u");
        // A pointer to vectors is one to their elements. Nothing is known of a name that the user defined.
        let element = spelled.trim_end_matches(|c: char| !c.is_alphabetic());
        let is_other = element != c_type(dtype) && DType::ALL.into_iter().any(|other| element == c_type(other));
        (is_other || !is_buffer).then(|| format!("`{name}` is `{type_name}`, and is given an array of `{dtype}`"))
    })
}

fn build_failure(kernel: &UserKernel, cause: &Error) -> Error {
    let message = cause.to_string();
    let quoted: Vec<_> = message.lines().filter_map(|line| quote(line, &kernel.source)).collect();
    let report = Report::new(cause.kind(), format!("cannot build the kernel `{}`", kernel.name));
    let notes = if quoted.is_empty() { vec![message] } else { quoted };
    notes.into_iter().fold(report.with_label(kernel.site, "made here"), Report::with_note).into()
}

/// For a line of a build log that has `:LINE:COLUMN:` in it, its message above that place in `source`.
fn quote(log_line: &str, source: &str) -> Option<String> {
    let fields: Vec<_> = log_line.split(':').collect();
    let (at, line, column) = (fields.windows(2).enumerate())
        .find_map(|(at, pair)| Some((at, pair[0].parse::<usize>().ok()?, pair[1].parse::<usize>().ok()?)))?;
    let (message, text) = (fields[at + 2..].join(":"), source.lines().nth(line.checked_sub(1)?)?);
    let before = text.get(..column.checked_sub(1)?).unwrap_or(text);
    let margin: String = before.chars().map(|c| if c == '\t' { c } else { ' ' }).collect();
    Some(format!("in its line {line}: {}\n{text}\n{margin}^", message.trim().trim_start_matches("error: ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logs_of_different_drivers_point_into_the_source() {
        let expected = "in its line 2: no 'y'\n  x = y;\n      ^";
        for line in ["error: /tmp/a.cl:2:7: no 'y'", "<kernel>:2:7: error: no 'y'"] {
            assert_eq!(quote(line, "{\n  x = y;\n}").as_deref(), Some(expected));
        }
        assert_eq!(quote("header.h:900:1: note: declared here", "{}"), None);
    }
}
