//! Turns a Rust function into a graph, by running it on handles that record what is done to them.
//!
//! `|a, b| a + b` on `f32[2, 3]` and `f32[3]` gives `v2 = broadcast[1] v1; v3 = add v0 v2; return v3`.
//!
//! Each thread has a stack of traces, and each trace a stack of scopes: its function's, then its running closures'.
//! Operators cannot return errors, so a mistake is kept for the end of the trace, and the function runs on with a
//! placeholder of a plausible shape. Only the first mistake is reported, since the rest may follow from it.

mod element;
mod expr;
mod limits;
mod padding;
mod scope;
mod sizing;
#[cfg(test)]
mod tests;
mod tracer;

pub use element::{Bits, Element, Float, Integer, Number};
pub use expr::{Expr, Expr0, Expr1, Expr2, Expr3, Expr4, Expr5, Expr6, ExprD, Max, Operand, Origin, Rank};
pub use limits::check_depth;
pub use padding::{Length, Lengths, Padded, bounds, check_equal, resize};
pub use scope::{Value, on_behalf_of, scoped};
pub use sizing::{Sizing, capacity_for, depends_on_closure};
pub use tracer::{Input, Mistake, Tracer, inspect, record, stand_in};

use crate::{
    error::{ErrorKind, Report, Result},
    graph::{ArrayType, Graph, Site, check_limits},
    tree::{self, Flat, Parts, Signature, Structure, Traceable},
};

/// A function as it was traced. Its parameters and results are the leaves of its arguments and of what it returned.
#[derive(Clone, Debug)]
pub struct Traced {
    /// All that the function did, dead nodes included.
    pub graph: Graph,
    /// The structure of the tree that it returned.
    pub result: Structure,
    /// The further results that tell of lengths which the data decide.
    pub sizing: Sizing,
}

/// Traces `function` for arguments of this structure whose leaves have these types. `site` is where they were passed.
///
/// `capacities` are for its first demands: see [`Sizing`].
pub fn trace<S: Signature>(
    function: &dyn Traceable<S>,
    arguments: &Structure,
    types: &[ArrayType],
    capacities: &[usize],
    site: Site,
) -> Result<Traced> {
    let names = tree::parameter_names::<S>(arguments);
    for (name, ty) in names.iter().zip(types) {
        check_limits(&ty.shape).map_err(|rule| {
            let report = Report::new(ErrorKind::Trace, "an argument is too large");
            report.with_label(site, format!("{name} is {ty}")).with_note(rule)
        })?;
    }
    let mut result = Structure::default();
    let (graph, sizing) = scope::function(names, types, capacities, site, |parameters| {
        let returned = S::run(function, &mut Parts::new(arguments, &mut parameters.into_iter()));
        let Flat { leaves, structure } = tree::disassemble(&returned);
        result = structure;
        leaves.into_vec()
    })?;
    Ok(Traced { graph, result, sizing })
}
