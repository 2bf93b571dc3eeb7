//! Prints kernels as OpenCL C 1.2, for people as well as drivers.
//!
//! C leaves undefined or to the device much that arraze defines: signed overflow, division by zero, wide shifts, NaN
//! in `max`. Each such operation is a call to a function of `library`, and the prelude holds those that are used.
//!
//! A `bool` is an `int`: 0 or 1 as a scalar, and 0 or -1 in a vector's lanes, as comparisons give them.

mod library;
mod operations;
mod printer;

use std::fmt::Write;

use rustc_hash::FxHashMap;

use self::printer::Printed;
use crate::{
    error::source_line,
    graph::Site,
    kernel::{Kernel, Type},
    plan::{KernelText, Program},
    target::Machine,
};

/// The most lines of the user's program that stand above a kernel.
const QUOTED_LINES: usize = 8;
/// Opens a kernel whose work-items are alone, and so never take it. PoCL 7 adds barriers to each loop that all
/// work-items surely reach, and then may take exponential time to build the kernel, or run a branch twice.
const OPENING: &str = "    if (get_local_id(0) > 0) return;\n";

/// A program that grows by a kernel at a time, and holds each text once.
pub struct Emitter<'a> {
    library: library::Library<'a>,
    kernels: Vec<KernelText>,
    known: FxHashMap<(String, usize), usize>,
}

impl<'a> Emitter<'a> {
    /// An empty program for `machine`.
    pub fn new(machine: &'a Machine) -> Emitter<'a> {
        Emitter { library: library::Library::new(machine), kernels: Vec::new(), known: FxHashMap::default() }
    }

    /// Adds a kernel that computes the user's `sites`, and returns its position in the program.
    pub fn add(&mut self, kernel: &Kernel, sites: &[Site]) -> usize {
        let printed = printer::print(kernel, &mut self.library);
        self.insert(kernel.family, kernel.group_size, printed, sites)
    }

    /// As `add`, for a kernel that is given as text, from the bracket after its name. No parameter has a bracket.
    pub fn add_text(&mut self, family: &str, group_size: usize, text: String, sites: &[Site]) -> usize {
        let parameters_end = text.find(')').expect("a kernel starts with its parameters");
        self.insert(family, group_size, Printed { text, parameters_end, literals: Vec::new() }, sites)
    }

    /// An expression over the variables of `kernel`, for a kernel that is given as text.
    pub fn expression(&mut self, kernel: &Kernel, expr: &crate::kernel::Expr) -> String {
        printer::print_expression(kernel, &mut self.library, expr)
    }

    /// The name of a type in OpenCL C, for a kernel that is given as text. In memory a `bool` is a `u8`.
    pub fn spell(&mut self, ty: impl Into<Type>) -> String {
        let ty = ty.into();
        self.library.mention(ty);
        library::Spelled(ty).to_string()
    }

    /// The name of a function of `library.cl` for one type, which the prelude will define.
    pub fn function(&mut self, name: &str, ty: impl Into<Type>) -> String {
        self.library.function(name, ty.into())
    }

    fn insert(&mut self, family: &str, group_size: usize, printed: Printed, sites: &[Site]) -> usize {
        let Printed { mut text, parameters_end, literals } = printed;
        let opening = if group_size == 1 { OPENING } else { "" };
        text.insert_str(parameters_end + ")\n{\n".len(), opening);
        *self.known.entry((text, group_size)).or_insert_with_key(|(text, _)| {
            let name = format!("{family}_{}", self.kernels.len());
            let start = format!("KERNEL({group_size}) {name}");
            let shift = start.len() + opening.len();
            let shifted = literals.into_iter().map(|(at, value)| (at.start + shift..at.end + shift, value));
            self.kernels.push(KernelText {
                name,
                heading: heading(sites),
                parameters_end: start.len() + parameters_end,
                literals: shifted.collect(),
                code: start + text,
            });
            self.kernels.len() - 1
        })
    }

    /// The whole program.
    pub fn finish(self) -> Program {
        Program { prelude: self.library.prelude(), kernels: self.kernels }
    }
}

fn heading(sites: &[Site]) -> String {
    let line_of = |site: &Site| (site.is_derivative(), site.file(), site.line());
    let mut lines = sites.to_vec();
    lines.sort_by_key(line_of);
    lines.dedup_by_key(|site| line_of(site));

    let mut heading = String::new();
    for site in lines.iter().take(QUOTED_LINES) {
        let (is_derivative, file, line) = line_of(site);
        let prefix = if is_derivative { "derivative of " } else { "" };
        let quoted = format!("{prefix}{file}:{line}  {}", source_line(*site).unwrap_or_default());
        // A control character or a final backslash, also as the trigraph `??/`, would let the text out of its comment.
        let quoted = quoted.replace(char::is_control, " ");
        let _ =
            writeln!(heading, "// {}", quoted.trim_end_matches(|c: char| c == '\\' || c == '/' || c.is_whitespace()));
    }
    if lines.len() > QUOTED_LINES {
        let _ = writeln!(heading, "// and {} more lines", lines.len() - QUOTED_LINES);
    }
    heading
}
