//! The switch that turns a NaN or an infinity in a function's results into an error.

use std::env;

use arraze_compiler::{
    error::{Error, ErrorKind, Report, Result},
    graph::{Graph, Op},
    transform::Blame,
};

use crate::array::Stored;

const VARIABLE: &str = "ARRAZE_CHECK_FINITE";

/// Whether the environment turns the check on for every function.
pub fn is_requested() -> bool {
    env::var_os(VARIABLE).is_some_and(|value| !value.is_empty() && value != "0")
}

/// Waits for the result that `transform::with_blame` adds to a function.
pub fn read_blame(last_result: &Stored) -> Result<Option<Blame>> {
    Ok(last_result.read::<u32>()?.first().copied().and_then(Blame::decode))
}

/// The error for a `blame` on `graph`, whose parameters have these names.
pub fn fault(blame: Blame, graph: &Graph, names: &[String]) -> Error {
    let what = if blame.is_nan { "a NaN" } else { "an infinity" };
    let fault = |message: String| Report::new(ErrorKind::Fault, message);
    let report = match graph.nodes().nth(blame.node).map(|(_, node)| (node, &node.op)) {
        Some((node, &Op::Parameter(number))) => {
            fault(format!("{} holds {what}", names[number])).with_label(node.site, "passed here")
        }
        Some((node, Op::Output(..))) if !node.site.is_derivative() => {
            fault(format!("{what} arose")).with_label(node.site, "somewhere in this")
        }
        Some((node, op)) if node.site.is_derivative() => fault(format!("{what} arose in a gradient"))
            .with_label(node.site, format!("in the gradient of this, where `{op}` gives {}", node.ty))
            .with_note("the derivative may be infinite at this point, as that of `sqrt` is at 0"),
        Some((node, op)) => {
            fault(format!("{what} arose")).with_label(node.site, format!("where `{op}` gives {}", node.ty))
        }
        // The function was traced again to find the line, and did something else.
        None => fault(format!("{what} arose")),
    };
    report.with_note(format!("this is an error because `with_finite_check` or {VARIABLE} is set")).into()
}
