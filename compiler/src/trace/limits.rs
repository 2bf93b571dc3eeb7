//! Ends a trace that has no end of its own.
//!
//! After any other mistake the user's function runs on. One that loops or recurses for ever would then fill the memory
//! or the stack, so past a limit the trace is unwound. That is not a panic: no hook runs, and `call` returns an error.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    thread,
};

use super::scope::with_trace;
use crate::{
    error::{ErrorKind, Report},
    graph::Site,
};

/// How many closures may be around an operation. The passes recurse over them, and must fit a stack of 2 MiB.
const MAX_DEPTH: usize = 64;

struct Abandoned;

/// What `function` returns, unless a limit ends it.
pub(super) fn unless_abandoned<R>(function: impl FnOnce() -> R) -> Option<R> {
    match catch_unwind(AssertUnwindSafe(function)) {
        Ok(result) => Some(result),
        Err(payload) if payload.is::<Abandoned>() => None,
        Err(payload) => resume_unwind(payload),
    }
}

/// Abandons the trace if its graph has no room for the operation at `site`.
pub(super) fn check_size(site: Site) {
    if let Some(Err(report)) = with_trace(|trace| trace.graph.check_size(trace.client.unwrap_or(site))) {
        abandon(report);
    }
}

/// Abandons the trace if the closure that is given at `site` would lie too deep.
pub fn check_depth(site: Site) {
    if with_trace(|trace| trace.depth() >= MAX_DEPTH) == Some(true) {
        let report = Report::new(ErrorKind::Trace, format!("closures are nested more than {MAX_DEPTH} deep"));
        let hint = "`cond` traces both branches, so a Rust function that calls itself in one never ends: use `recurse`";
        abandon(report.with_label(site, "this closure is one too many").with_note(hint));
    }
}

fn abandon(report: Report) {
    with_trace(|trace| _ = trace.first_mistake.get_or_insert(report));
    if cfg!(panic = "unwind") && !thread::panicking() {
        resume_unwind(Box::new(Abandoned));
    }
}
