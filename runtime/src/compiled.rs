//! A rewritten graph as a function on one device, with no Rust code behind it.

use std::sync::Arc;

use arraze_compiler::{
    error::Result,
    graph::Graph,
    target::{Machine, Rewriting},
    trace::{Sizing, Traced},
    tree::{Flat, Leaf, Structure},
};

use crate::{Device, array::Stored, dispatch::Dispatcher};

/// It is compiled at its first call with each way of passing its arguments.
pub struct Compiled {
    graph: Arc<Graph>,
    dispatcher: Dispatcher,
}

impl Compiled {
    /// `graph`, which was rewritten at `level`, scheduled for `machine`.
    pub fn new(device: Device, machine: Machine, graph: Arc<Graph>, level: Rewriting) -> Compiled {
        Compiled { graph, dispatcher: Dispatcher::for_rewritten(device, machine, level) }
    }

    /// Enqueues the function. The arguments have the types of its parameters.
    pub fn call<'a>(&self, arguments: impl IntoIterator<Item = Leaf<'a>>) -> Result<Vec<Arc<Stored>>> {
        let arguments = Flat { leaves: arguments.into_iter().collect(), structure: Structure::default() };
        let trace = |_: &_, _: &_, _: &_| {
            Ok(Traced { graph: Graph::clone(&self.graph), result: Structure::default(), sizing: Sizing::default() })
        };
        Ok(self.dispatcher.call(arguments, &trace)?.leaves.into_vec())
    }
}
