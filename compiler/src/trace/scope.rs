//! The graphs that this thread is building, and which values each may use.

use std::{
    cell::RefCell,
    sync::atomic::{AtomicU64, Ordering},
};

use rustc_hash::FxHashMap;

use super::Tracer;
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
    /// Its scope and its node there, unless it was made outside any trace.
    pub(super) node: Option<(ScopeId, Id)>,
    /// Where the user made it. Nodes are shared, so its node may name an earlier place.
    pub(super) site: Site,
    pub(super) dtype: DType,
    pub(super) rank: u8,
}

/// Never reused, so that a value which outlives its scope cannot name a node of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ScopeId(u64);

/// The body of a function or of a region, while it is traced.
pub(super) struct Scope {
    id: ScopeId,
    pub graph: Graph,
    /// The nodes of the enclosing scope that this one uses, in the order of the parameters that stand for them.
    captures: Vec<Id>,
    stand_ins: FxHashMap<Id, Id>,
}

impl Scope {
    fn new(types: &[ArrayType], site: Site) -> (Scope, Vec<Value>) {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let id = ScopeId(COUNT.fetch_add(1, Ordering::Relaxed));
        let mut scope = Scope { id, graph: Graph::default(), captures: Vec::new(), stand_ins: FxHashMap::default() };
        types.iter().for_each(|ty| _ = scope.graph.add_parameter(ty.clone(), site));
        let parameters = scope.graph.parameters().iter().map(|&id| scope.value(id, site)).collect();
        (scope, parameters)
    }

    pub fn value(&self, id: Id, site: Site) -> Value {
        let ty = &self.graph[id].ty;
        Value { node: Some((self.id, id)), site, dtype: ty.dtype, rank: ty.rank() as u8 }
    }

    fn capture(&mut self, outer: &Graph, id: Id) -> Id {
        *self.stand_ins.entry(id).or_insert_with(|| {
            self.captures.push(id);
            self.graph.add_parameter(outer[id].ty.clone(), outer[id].site)
        })
    }
}

/// One run of a user's function.
pub(super) struct Trace {
    /// The function's own, then those of the open regions.
    pub scopes: Vec<Scope>,
    /// What diagnostics call the function's parameters.
    pub parameter_names: Vec<String>,
    pub first_mistake: Option<Report>,
}

impl Trace {
    pub fn innermost(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a trace has its function's scope")
    }

    /// The depth of a value's scope, and its node there, if that scope is open.
    pub fn locate(&self, value: Value) -> Option<(usize, Id)> {
        let (scope, id) = value.node?;
        Some((self.scopes.iter().rposition(|open| open.id == scope)?, id))
    }

    /// A value as a node of the innermost scope, captured by each region on the way in.
    pub fn import(&mut self, value: Value) -> Option<Id> {
        let (home, mut id) = self.locate(value)?;
        for depth in home + 1..self.scopes.len() {
            let (outer, inner) = self.scopes.split_at_mut(depth);
            id = inner[0].capture(&outer[depth - 1].graph, id);
        }
        Some(id)
    }

    fn set_results(&mut self, results: &[Value], site: Site) {
        let mut tracer = Tracer::new(self, "return", site);
        let results = results.iter().map(|&value| tracer.input(value).id).collect();
        self.innermost().graph.set_results(results);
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
    site: Site,
    body: impl FnOnce(&[Value]) -> Vec<Value>,
) -> Result<Graph> {
    let (scope, parameters) = Scope::new(types, site);
    TRACES.with_borrow_mut(|traces| traces.push(Trace { scopes: vec![scope], parameter_names, first_mistake: None }));
    let _closing = Closing(|| _ = TRACES.with_borrow_mut(Vec::pop));
    let results = body(&parameters);
    let finished = with_trace(|trace| {
        trace.set_results(&results, site);
        let graph = std::mem::take(&mut trace.innermost().graph);
        trace.first_mistake.take().map_or(Ok(graph), |mistake| Err(mistake.into()))
    });
    finished.expect("the trace is open until it is closed here")
}

/// A closure, traced inside a function.
#[derive(Clone, Debug)]
pub struct Region {
    /// Its parameters are those that were asked for, then one for each capture.
    pub graph: Graph,
    /// The values of the enclosing scope that it uses.
    pub captures: Vec<Value>,
}

/// Traces `body` on fresh parameters of these types, in a scope inside the current one. `None` outside a trace.
pub fn region(types: &[ArrayType], site: Site, body: impl FnOnce(&[Value]) -> Vec<Value>) -> Option<Region> {
    let (scope, parameters) = Scope::new(types, site);
    with_trace(|trace| trace.scopes.push(scope))?;
    let _closing = Closing(|| _ = with_trace(|trace| trace.scopes.pop()));
    let results = body(&parameters);
    with_trace(|trace| {
        trace.set_results(&results, site);
        let [.., outer, inner] = &mut trace.scopes[..] else { unreachable!("a region is inside a function") };
        let captures = inner.captures.iter().map(|&id| outer.value(id, outer.graph[id].site)).collect();
        Region { graph: std::mem::take(&mut inner.graph), captures }
    })
}
