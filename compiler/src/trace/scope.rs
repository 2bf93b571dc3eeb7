//! The graphs that this thread is building, and which values may be used in them.

use std::{
    cell::RefCell,
    sync::atomic::{AtomicU64, Ordering},
};

use rustc_hash::FxHashMap;

use super::{Sizing, Tracer, limits::unless_abandoned, padding::Padding, sizing::Demands};
use crate::{
    error::{Report, Result},
    graph::{ArrayType, DType, Graph, Id, Site},
};

thread_local! {
    /// More than one where a function that is being traced calls a compiled function.
    static TRACES: RefCell<Vec<Trace>> = const { RefCell::new(Vec::new()) };
}

/// An `Expr` without its Rust types.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    /// The scope that it lives in, and its node, unless it was made outside any trace.
    pub(super) node: Option<(ScopeId, Id)>,
    /// Where the user made it. Nodes are shared, so its node may name an earlier place.
    pub(super) site: Site,
    pub(super) dtype: DType,
    pub(super) rank: u8,
}

/// One run of a function or of a closure in it. Ids are never reused, so a value that outlives its scope is noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ScopeId(u64);

impl ScopeId {
    fn fresh() -> ScopeId {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        ScopeId(COUNT.fetch_add(1, Ordering::Relaxed))
    }
}

/// One run of a user's function.
pub(super) struct Trace {
    pub graph: Graph,
    /// The function's own, then those of the closures that are running.
    scopes: Vec<ScopeId>,
    /// What diagnostics call the function's parameters.
    pub parameter_names: Vec<String>,
    pub first_mistake: Option<Report>,
    /// The user's call that the library is at work for, if it uses its own operations to do so.
    pub client: Option<Site>,
    pub padding: Padding,
    pub demands: Demands,
    /// By the centre of each stencil's window, the shifted arrays that it reads and the placeholders of their elements.
    pub neighbours: FxHashMap<Id, Vec<(Id, Id)>>,
}

impl Trace {
    /// A node as a value of the innermost scope.
    pub fn value(&self, id: Id, site: Site) -> Value {
        let ty = &self.graph[id].ty;
        Value { node: self.scopes.last().map(|&scope| (scope, id)), site, dtype: ty.dtype, rank: ty.rank() as u8 }
    }

    /// How many closures are running.
    pub fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    /// The node of a value, if its scope is open.
    pub fn node(&self, value: Value) -> Option<Id> {
        value.node.filter(|(scope, _)| self.scopes.contains(scope)).map(|(_, id)| id)
    }
}

/// Lends the current trace, if there is one. `f` must run none of the user's code.
pub(super) fn with_trace<R>(f: impl FnOnce(&mut Trace) -> R) -> Option<R> {
    TRACES.try_with(|traces| traces.borrow_mut().last_mut().map(f)).ok().flatten()
}

/// Closes a scope when dropped, so that a panic in the user's code leaves the stacks as they were.
struct Closing(fn());

impl Drop for Closing {
    fn drop(&mut self) {
        self.0();
    }
}

/// Traces `body` as a function of its own, which can use no value of any other.
pub(super) fn function(
    parameter_names: Vec<String>,
    types: &[ArrayType],
    capacities: &[usize],
    site: Site,
    body: impl FnOnce(Vec<Value>) -> Vec<Value>,
) -> Result<(Graph, Sizing)> {
    let mut trace = Trace {
        graph: Graph::default(),
        scopes: vec![ScopeId::fresh()],
        parameter_names,
        first_mistake: None,
        client: None,
        padding: Padding::default(),
        demands: Demands::default(),
        neighbours: FxHashMap::default(),
    };
    trace.demands.guesses = capacities.to_vec();
    types.iter().for_each(|ty| _ = trace.graph.add_parameter(ty.clone(), site));
    let parameters = trace.graph.parameters().iter().map(|&id| trace.value(id, site)).collect();

    TRACES.with_borrow_mut(|traces| traces.push(trace));
    let _closing = Closing(|| _ = TRACES.with_borrow_mut(Vec::pop));
    let results = unless_abandoned(|| body(parameters)).unwrap_or_default();

    let finished = with_trace(|trace| {
        let sizing = Tracer::new(trace, "return", site).finish(&results);
        match trace.first_mistake.take() {
            None => Ok((std::mem::take(&mut trace.graph), sizing)),
            Some(mistake) => Err(mistake.into()),
        }
    });
    finished.expect("the trace is open until it is closed here")
}

/// Runs a user's closure in a scope of its own. It can use the values around it, and those that it makes end with it.
pub fn scoped<R>(closure: impl FnOnce() -> R) -> R {
    with_trace(|trace| trace.scopes.push(ScopeId::fresh()));
    let _closing = Closing(|| _ = with_trace(|trace| trace.scopes.pop()));
    closure()
}

/// Runs library code that is written with `Expr`s, so that its nodes and mistakes belong to the user's call at `site`.
pub fn on_behalf_of<R>(site: Site, library: impl FnOnce() -> R) -> R {
    let outer = with_trace(|trace| trace.client.replace(trace.client.unwrap_or(site))).flatten();
    let result = library();
    with_trace(|trace| trace.client = outer);
    result
}
