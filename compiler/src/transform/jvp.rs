//! Forward mode: carries a tangent along with each value.
//!
//! `v1 = sin v0` gains `d1 = mul d0 (cos v0)`. A tangent that is zero stays symbolic, and none is made for a value that
//! does not reach a differentiated result. Tangents meet only linear operations, so that `transpose` can reverse them.

use smallvec::{SmallVec, smallvec};

use super::{
    Values,
    algebra::{Flow, Sheet, instantiate},
    control, custom, derivatives, function, indexing, pick, recursion, scan, signature, sweep,
};
use crate::{
    error::Result,
    graph::{Body, Builder, Contraction, Graph, Id, Node, Op, Pointwise, Region, RegionKind},
};

/// A value and its tangent.
#[derive(Clone, Copy, Debug)]
pub struct Dual {
    pub value: Id,
    pub tangent: Option<Flow>,
}

impl Dual {
    /// `values`, the first of which have these tangents. The others are constant.
    pub fn seed(values: &[Id], tangents: impl IntoIterator<Item = Option<Flow>>) -> Vec<Dual> {
        let mut tangents = tangents.into_iter();
        values.iter().map(|&value| Dual { value, tangent: tangents.next().flatten() }).collect()
    }

    pub fn values(duals: &[Dual]) -> Vec<Id> {
        duals.iter().map(|dual| dual.value).collect()
    }

    /// The node for its tangent, zero or not.
    pub fn instantiate(self, builder: &mut Builder) -> Id {
        let ty = builder.ty(self.value).clone();
        instantiate(builder, self.tangent, &ty)
    }
}

/// What becomes of the tangents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// They are computed.
    Forward,
    /// They are transposed.
    Reverse,
}

/// The tangents of the results of `body` at `inputs`, the first of which have the tangents `seeds`.
pub fn forward(builder: &mut Builder, body: &Graph, inputs: &[Id], seeds: &[Id]) -> Result<Vec<Id>> {
    let arguments = Dual::seed(inputs, seeds.iter().map(|&seed| Some(seed.into())));
    let results = push(builder.graph, body, &arguments, Mode::Forward)?;
    Ok(results.into_iter().map(|result| result.instantiate(builder)).collect())
}

/// The function from the parameters of `body`, then the tangents of the `active` ones, to those of the results `wanted`.
///
/// It is linear in the tangents, and made to be transposed.
pub fn linearize(body: &Graph, active: &[bool], wanted: &[usize]) -> Result<Graph> {
    let (inputs, mut part) = (signature(body), body.clone());
    part.set_results(pick(body.results(), wanted));
    let seeded = inputs.iter().zip(active).filter_map(|(input, active)| active.then_some(input));
    function(inputs.iter().chain(seeded).cloned(), |graph, parameters| {
        let (values, mut seeds) = (&parameters[..inputs.len()], parameters[inputs.len()..].iter());
        let tangents = active.iter().map(|&active| if active { seeds.next().map(|&id| id.into()) } else { None });
        let results = push(graph, &part, &Dual::seed(values, tangents), Mode::Reverse)?;
        Ok(results.iter().map(|y| y.instantiate(&mut graph.at(graph[y.value].site))).collect())
    })
}

/// The tangents of the results of `region` in reverse mode. Transposition is given its operands and `saved`.
pub fn pullback(builder: &mut Builder, region: Region, operands: &[Dual], saved: &[Id]) -> Vec<Option<Flow>> {
    let active = operands.iter().map(|operand| operand.tangent.is_some()).collect();
    let tangents = operands.iter().filter_map(|operand| Some(operand.tangent?.id)).collect();
    let operands = [Dual::values(operands), saved.to_vec(), tangents].concat();
    let tangents = builder.region(RegionKind::Pullback(region.kind.into(), active), &region.body, &operands);
    tangents.into_iter().map(|id| Some(id.into())).collect()
}

/// Adds to `graph` the results of `function` on `arguments`, with their tangents.
pub fn push(graph: &mut Graph, function: &Graph, arguments: &[Dual], mode: Mode) -> Result<Vec<Dual>> {
    let matters = influences(function, function.results());
    sweep(function, arguments, |id, node, operands| {
        let varies = matters[id.index()] && operands.iter().any(|operand| operand.tangent.is_some());
        let inputs: SmallVec<[Id; 4]> = operands.iter().map(|operand| operand.value).collect();
        if let Op::Region(region) = &node.op {
            let builder = &mut graph.at(node.site);
            let constant =
                |builder: &mut Builder| Dual::seed(&builder.region(region.kind.clone(), &region.body, &inputs), []);
            return Ok(Values::from(if varies {
                through_region(builder, region, operands, mode)?
            } else {
                constant(builder)
            }));
        }
        let value = graph.at(node.site).add(node.op.clone(), &inputs);
        let tangent = match &node.op {
            _ if !varies => None,
            Op::Scan(op) => scan::tangent(&mut graph.at(node.site.derivative()), op, operands, mode)?,
            _ => tangent(graph, node, value, operands, mode),
        };
        Ok(smallvec![Dual { value, tangent }])
    })
}

/// For each node, whether its tangent can be other than zero and reach one of `results`.
pub fn influences(graph: &Graph, results: &[Id]) -> Vec<bool> {
    let mut matters = vec![false; graph.nodes().len()];
    results.iter().for_each(|result| matters[result.index()] = true);
    for (id, node) in graph.nodes().rev() {
        matters[id.index()] &= is_differentiable(node);
        if matters[id.index()] {
            node.operands.iter().for_each(|operand| matters[operand.index()] = true);
        }
    }
    matters
}

/// Whether a node can have a tangent other than zero.
pub fn is_differentiable(node: &Node) -> bool {
    match node.op {
        Op::Region(_) => true,
        Op::Pointwise(op) if derivatives::is_flat(op) => false,
        _ => node.ty.dtype.is_float() && !node.ty.is_empty(),
    }
}

/// The tangent of `value`, which is `node` on `operands`.
fn tangent(graph: &mut Graph, node: &Node, value: Id, operands: &[Dual], mode: Mode) -> Option<Flow> {
    let sheet = &Sheet::new(graph, node.site.derivative());
    let y = sheet.term(value);
    let operands: SmallVec<[_; 3]> = operands.iter().map(|x| (sheet.term(x.value), sheet.linear(x.tangent))).collect();
    let dy = match (&node.op, &operands[..]) {
        // In reverse it is the cotangents that pass through the `select`, and what follows it pays nothing.
        (&Op::Pointwise(op), _) => {
            derivatives::pointwise(op, y, &operands).mask_if(op == Pointwise::Select && mode == Mode::Forward)
        }
        (Op::View(view), &[(_, dx)]) => dx.view(view.clone()),
        (Op::Concatenate(_) | Op::Update(_), _) => {
            sheet.join(node.op.clone(), operands.iter().map(|&(x, dx)| (dx, x.ty())))
        }
        (Op::Gather(_) | Op::Scatter(_) | Op::Check(_), _) => indexing::tangent(sheet, &node.op, y, &operands),
        (Op::Reduce(..), &[(x, dx)]) if x.ty().is_empty() => dx.zero(),
        (Op::Reduce(reducer, axes), &[operand]) => derivatives::reduction(sheet, *reducer, axes, y, operand),
        (Op::Sort(sort), &[(x, dx)]) => dx.map(|dx| {
            let order = x.map(|builder, x| builder.argsort(x, sort.axis));
            dx.map(|builder, dx| builder.take_along(dx, sort.axis, order.id))
        }),
        (Op::Contract(Contraction { left, right, result }), &[(a, da), (b, db)]) => {
            da.contract(left, b, right, result) + db.contract(right, a, left, result)
        }
        (op, _) => unreachable!("`{op}` has no derivative"),
    };
    dy.flow
}

fn through_region(builder: &mut Builder, region: &Region, operands: &[Dual], mode: Mode) -> Result<Vec<Dual>> {
    let body = &region.body;
    let outputs = builder.region(region.kind.clone(), body, &Dual::values(operands));
    let builder = &mut builder.graph.at(builder.site.derivative());
    let tangents = match (&region.kind, mode) {
        (RegionKind::Loop(looping), _) => return control::through_loop(builder, looping, body, operands, mode),
        (RegionKind::Cond(otherwise), _) => return control::through_branch(builder, [body, otherwise], operands, mode),
        (RegionKind::Recurse(_) | RegionKind::Again, _) => return recursion::through(builder, region, operands, mode),
        (RegionKind::Custom(rule), _) => custom::tangents(builder, body, rule, operands, &outputs, mode),
        (RegionKind::Checkpoint, Mode::Forward) => checkpoint_of_tangents(builder, body, operands),
        // Behind barriers the body is new work, which transposition places where the cotangent needs it.
        (RegionKind::Checkpoint, Mode::Reverse) => {
            let behind_barrier = |x: &Dual| Dual { value: builder.apply(Pointwise::Barrier, &[x.value]), ..*x };
            let arguments: Vec<Dual> = operands.iter().map(behind_barrier).collect();
            Ok(push(builder.graph, body, &arguments, mode)?.iter().map(|y| y.tangent).collect())
        }
        (RegionKind::Kernel(_), _) => Err(custom::refusal(
            "a kernel in OpenCL C has no derivative",
            (builder.site, "a derivative passes through this launch"),
            "give it one with `custom_vjp` or `custom_jvp`, or wrap its operands in `stop_gradient`",
        )),
        _ => unreachable!("inner regions are expanded first"),
    };
    Ok(Dual::seed(&outputs, tangents?))
}

/// Forward mode stores nothing, but a gradient around it would, so the tangents of a checkpoint are a checkpoint too.
fn checkpoint_of_tangents(builder: &mut Builder, body: &Body, operands: &[Dual]) -> Result<Vec<Option<Flow>>> {
    let seeds = operands.iter().filter_map(|operand| Some(operand.tangent?.id));
    let inputs: Vec<Id> = operands.iter().map(|operand| operand.value).chain(seeds).collect();
    let mut inner = Vec::new();
    let tangents = function(inputs.iter().map(|&id| (builder.ty(id).clone(), builder.site)), |graph, parameters| {
        let (values, seeds) = parameters.split_at(operands.len());
        let arguments = Dual::seed(values, renamed(operands, seeds));
        inner = push(graph, body, &arguments, Mode::Forward)?;
        Ok(inner.iter().filter_map(|y| Some(y.tangent?.id)).collect())
    })?;
    let outputs = builder.region(RegionKind::Checkpoint, &Body::new(tangents, inputs.len()), &inputs);
    Ok(renamed(&inner, &outputs))
}

/// The tangents of `duals`, with `ids` as the nodes of those that are not zero.
fn renamed(duals: &[Dual], ids: &[Id]) -> Vec<Option<Flow>> {
    let mut ids = ids.iter().copied();
    duals.iter().map(|dual| dual.tangent.and_then(|flow| Some(Flow { id: ids.next()?, ..flow }))).collect()
}
