//! A graph in a file: its nodes, operands first, then the positions of its results.
//!
//! A node is its operation, how far back each operand is, and its site. Only a parameter has its type after that.

use std::io;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    malformed,
    stream::{Field, Reader, Writer},
    verify,
};
use crate::graph::{ArrayType, Body, Broken, Graph, Id, Op, Operands, Site};

type Distances = SmallVec<[usize; 4]>;

impl Field for Graph {
    fn write(&self, writer: &mut Writer) -> io::Result<()> {
        let graph = self.pruned();
        graph.nodes().len().write(writer)?;
        for (id, node) in graph.nodes() {
            node.op.write(writer)?;
            node.operands.iter().map(|operand| id.index() - operand.index()).collect::<Distances>().write(writer)?;
            node.site.write(writer)?;
            if let Op::Parameter(_) = node.op {
                node.ty.write(writer)?;
            }
        }
        graph.results().iter().map(|result| result.index()).collect::<Vec<_>>().write(writer)
    }

    fn read(reader: &mut Reader) -> io::Result<Self> {
        let mut loader = Loader::default();
        for _ in 0..reader.number()? {
            let (op, distances, site): (Op, Distances, Site) = (reader.get()?, reader.get()?, reader.get()?);
            let added = match op {
                Op::Parameter(number) => loader.parameter(number, reader.get()?, site),
                op => loader.node(op, &distances, site),
            };
            loader.ids.push(added.map_err(malformed)?);
        }
        loader.finish(&reader.get::<Vec<usize>>()?).map_err(malformed)
    }
}

impl Field for Body {
    fn write(&self, writer: &mut Writer) -> io::Result<()> {
        self.arity().write(writer)?;
        writer.nested(|writer| Graph::write(self, writer))
    }

    fn read(reader: &mut Reader) -> io::Result<Self> {
        let (arity, graph) = (reader.get()?, reader.nested(Graph::read)?);
        if arity > graph.parameters().len() {
            return Err(malformed("a body's arguments are among its parameters"));
        }
        Ok(Body::new(graph, arity))
    }
}

/// A graph to which only well-formed nodes can be added.
#[derive(Default)]
struct Loader {
    graph: Graph,
    /// The counterpart of each node of the file.
    ids: Vec<Id>,
    /// The types of each region's results.
    tokens: FxHashMap<Id, Vec<ArrayType>>,
}

impl Loader {
    fn parameter(&mut self, number: usize, ty: ArrayType, site: Site) -> Result<Id, Broken> {
        let is_next = number == self.graph.parameters().len();
        is_next.then(|| self.graph.add_parameter(ty, site)).ok_or("parameters come in order")
    }

    fn node(&mut self, op: Op, distances: &[usize], site: Site) -> Result<Id, Broken> {
        let earlier = |&distance: &usize| self.ids.get(self.ids.len().checked_sub(distance)?).copied();
        let operands: Operands =
            distances.iter().map(earlier).collect::<Option<_>>().ok_or("operands precede their users")?;
        if let Op::Output(number, ty) = &op {
            let given = operands.first().and_then(|token| self.tokens.get(token)?.get(*number));
            given.filter(|&given| given == ty).ok_or("an output is one of its region's")?;
        } else {
            self.are_arrays(&operands)?;
        }
        let types: Vec<_> = operands.iter().map(|&id| &self.graph[id].ty).collect();
        verify::operation(&op, &types)?;
        let outputs = if let Op::Region(region) = &op { Some(region.outputs(&types)?) } else { None };
        let id = self.graph.try_add(op, &operands, site)?;
        self.tokens.extend(outputs.map(|outputs| (id, outputs)));
        Ok(id)
    }

    fn finish(mut self, results: &[usize]) -> Result<Graph, Broken> {
        let results = results.iter().map(|&position| self.ids.get(position).copied());
        let results: Vec<Id> = results.collect::<Option<_>>().ok_or("a result is a node")?;
        self.are_arrays(&results)?;
        self.graph.set_results(results);
        Ok(self.graph.pruned())
    }

    fn are_arrays(&self, ids: &[Id]) -> Result<(), Broken> {
        if ids.iter().any(|id| self.tokens.contains_key(id)) { Err("only an output reads a region") } else { Ok(()) }
    }
}
