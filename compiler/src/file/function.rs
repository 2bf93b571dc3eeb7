//! A whole function in a file: its graph, and the trees that its caller sees.

use std::io::Result;

use super::{decode, encode, malformed, verify};
use crate::{
    graph::{ArrayType, Axes, Broken, DType, Graph, require},
    target::Rewriting,
};

/// A function for one set of shapes.
#[derive(Clone, Debug)]
pub struct Function {
    /// Its optimised graph. The results are the arrays that it returns, then the lengths of their padded axes.
    pub graph: Graph,
    /// The level that it was rewritten at.
    pub level: Rewriting,
    /// Its parameters.
    pub arguments: Interface,
    /// What it returns.
    pub results: Interface,
    /// As in [`Sizing`](crate::trace::Sizing).
    pub padded_axes: Vec<Axes>,
}

/// A tree without its Rust type.
#[derive(Clone, Debug, PartialEq)]
pub struct Interface {
    /// The path to each array.
    pub names: Vec<String>,
    /// The lengths of its `Vec`s, and its `usize`s and `bool`s, in order.
    pub words: Vec<usize>,
}

crate::records! {
    Function { graph, level, arguments, results, padded_axes }
    Interface { names, words }
}

impl Function {
    /// Its file.
    pub fn encode(&self) -> Result<Vec<u8>> {
        encode("function", self)
    }

    /// Undoes [`Function::encode`]. The graph may hold a user's kernel, which nothing can check.
    pub fn decode(bytes: &[u8]) -> Result<Function> {
        let function: Function = decode("function", bytes)?;
        function.verify().map_err(malformed)?;
        Ok(function)
    }

    fn verify(&self) -> std::result::Result<(), Broken> {
        let Function { graph, arguments, results, padded_axes, .. } = self;
        verify::recursions(graph, None)?;
        require(arguments.names.len() == graph.parameters().len(), "each parameter has a name")?;
        let (arrays, lengths) =
            graph.results().split_at_checked(results.names.len()).ok_or("each name has a result")?;

        let has_axes = |(&id, axes): (_, &Axes)| axes.iter().all(|&axis| axis < graph[id].ty.rank());
        let are_axes = arrays.len() == padded_axes.len() && arrays.iter().zip(padded_axes).all(has_axes);
        require(are_axes, "a result's padded axes are its own")?;
        let are_lengths = lengths.len() == padded_axes.iter().map(Axes::len).sum()
            && lengths.iter().all(|&id| graph[id].ty == ArrayType::new(DType::I64, &[]));
        require(are_lengths, "each padded axis has a length")
    }
}
