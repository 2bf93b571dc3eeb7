//! Short ways for passes to add nodes.

use super::{ArrayType, Axes, Graph, Id, Op, Pointwise, Reducer, Scalar, Site, View};

/// Adds nodes that all belong to one place in the user's program.
///
/// An ill-typed node is a bug in the calling pass, and panics. Tracing checks the user's input first.
pub struct Builder<'g> {
    /// The graph that grows.
    pub graph: &'g mut Graph,
    /// The place that new nodes name.
    pub site: Site,
}

impl Builder<'_> {
    /// The node for `op` on `operands`.
    pub fn add(&mut self, op: Op, operands: &[Id]) -> Id {
        self.graph.try_add(op.clone(), operands, self.site).unwrap_or_else(|rule| {
            let types: Vec<_> = operands.iter().map(|&id| self.ty(id).to_string()).collect();
            panic!("bug in arraze: `{op}` on {types:?}, for {}, breaks the rule: {rule}", self.site)
        })
    }

    /// The type of a node.
    pub fn ty(&self, id: Id) -> &ArrayType {
        &self.graph[id].ty
    }

    /// A pointwise operation.
    pub fn apply(&mut self, op: Pointwise, operands: &[Id]) -> Id {
        self.add(Op::Pointwise(op), operands)
    }

    /// An array of this shape that holds `value` everywhere.
    pub fn full(&mut self, shape: &[usize], value: Scalar) -> Id {
        let literal = self.add(Op::Literal(value), &[]);
        self.broadcast(literal, shape, &[])
    }

    /// An array of the type of `like` that holds `value` everywhere.
    pub fn full_like(&mut self, like: Id, value: f64) -> Id {
        let ArrayType { dtype, shape } = self.ty(like).clone();
        self.full(&shape, Scalar::from_f64(dtype, value))
    }

    /// `x` repeated to `shape`, in which its own axes are `axes`.
    pub fn broadcast(&mut self, x: Id, shape: &[usize], axes: &[usize]) -> Id {
        let view = View::Broadcast { shape: shape.into(), axes: axes.into() };
        if axes.len() == shape.len() { x } else { self.add(Op::View(view), &[x]) }
    }

    /// `x`, the result of reducing `axes` of an array of this shape, repeated along them again.
    pub fn unreduce(&mut self, x: Id, shape: &[usize], axes: &[usize]) -> Id {
        let kept: Axes = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
        self.broadcast(x, shape, &kept)
    }

    /// `x` with other extents.
    pub fn reshape(&mut self, x: Id, shape: &[usize]) -> Id {
        let x = if let Op::View(View::Reshape(_)) = self.graph[x].op { self.graph[x].operands[0] } else { x };
        if self.ty(x).shape[..] == *shape { x } else { self.add(Op::View(View::Reshape(shape.into())), &[x]) }
    }

    /// The array whose axis `k` is axis `axes[k]` of `x`.
    pub fn permute(&mut self, x: Id, axes: &[usize]) -> Id {
        if axes.is_sorted() { x } else { self.add(Op::View(View::Permute(axes.into())), &[x]) }
    }

    /// `x` reduced along `axes`.
    pub fn reduce(&mut self, reducer: Reducer, x: Id, axes: &[usize]) -> Id {
        self.add(Op::Reduce(reducer, axes.into()), &[x])
    }
}
