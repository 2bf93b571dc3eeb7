//! Functions that call themselves.
//!
//! The operands of a `Recurse` region are its body's arguments, its captures, and a `bool` that says whether to run. It
//! runs once for each of its *lanes*. Every operand has the lanes' axes in front of its own, with the extent 1 where the
//! lanes share it. A lane that does not run gives zeros.
//!
//! Inside the body, at any depth of branches and loops, an `Again` region calls the body. Its own body only states the
//! signature. The first argument of both is the *thread*, a float that is passed on and never used: it makes each call
//! depend on the body's parameters, so that a tangent reaches the call even if only a capture has one.

use super::{ArrayType, Body, Broken, Builder, DType, Graph, Id, Pointwise, RegionKind, Scalar, Scope, Shape, Site};

/// The type of the thread.
pub fn thread() -> ArrayType {
    ArrayType::new(DType::F32, &[])
}

/// Turns the types of a body's parameters and results into those of the operands and results of its recursion.
pub(super) fn type_ends(
    lanes: &Shape,
    operands: &[&ArrayType],
    inputs: &mut Vec<ArrayType>,
    outputs: &mut [ArrayType],
) -> Result<(), Broken> {
    inputs.push(ArrayType::new(DType::Bool, &[]));
    for (input, operand) in inputs.iter_mut().zip(operands) {
        let own = |(axis, &extent): (usize, &usize)| if operand.shape.get(axis) == Some(&1) { 1 } else { extent };
        input.shape.insert_many(0, lanes.iter().enumerate().map(own));
    }
    outputs.iter_mut().for_each(|output| output.shape = lanes.clone());
    super::check_limits(lanes)
}

impl Body {
    /// The body of an `Again` region with these types. No two are equal, so a call never leaves the branch that has it.
    pub fn signature(arguments: &[ArrayType], results: &[ArrayType], site: Site) -> Body {
        let mut graph = Graph::default();
        arguments.iter().for_each(|ty| _ = graph.add_parameter(ty.clone(), site));
        let results = results.iter().map(|ty| graph.at(site).full(&ty.shape, Scalar::zero(ty.dtype))).collect();
        graph.set_results(results);
        Body::new(graph, arguments.len())
    }
}

impl Builder<'_> {
    /// The results of a `Recurse` or `Again` region, which runs only if the scalar `live` is true.
    pub(super) fn recursion_if(&mut self, kind: &RegionKind, body: &Body, operands: &[Id], live: Id) -> Vec<Id> {
        if *kind == RegionKind::Again {
            let scope = Scope::open(self, []);
            let results = self.region(RegionKind::Again, &Body::new(Graph::clone(body), body.arity()), operands);
            let zeros: Vec<Id> = results.iter().map(|&result| self.full_like(result, 0.0)).collect();
            return self.cond(scope, live, &results, &zeros);
        }
        let (&runs, inputs) = operands.split_last().expect("it is told whether to run");
        let live = self.lead(live, &self.ty(runs).shape.clone());
        let runs = self.apply(Pointwise::And, &[runs, live]);
        self.region(kind.clone(), body, &[inputs, &[runs]].concat())
    }
}
