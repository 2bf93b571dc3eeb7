//! Maps and derivatives of recursive functions.
//!
//! Under `vmap` the rows become more lanes. Forward mode gives the function a tangent for each float that it takes or
//! gives, and so each call in it too. There is no reverse mode: it would have to keep every frame.

use super::{
    algebra::{Flow, instantiate},
    function,
    jvp::{Dual, Mode, push},
    replace_regions, signature,
    vmap::{Rows, Value},
};
use crate::{
    error::{ErrorKind, Report, Result},
    graph::{ArrayType, Body, Builder, Graph, Id, Region, RegionKind, Shape},
};

impl Rows {
    /// A `Recurse` or `Again` region, some of whose operands depend on the row.
    pub(super) fn recursion(self, builder: &mut Builder, region: &Region, operands: &[Value]) -> Result<Vec<Id>> {
        let RegionKind::Recurse(lanes) = &region.kind else {
            let report = Report::new(ErrorKind::Trace, "a recursive function cannot call itself inside `vmap`");
            return Err(report
                .with_label(builder.site, "in this function")
                .with_note("use `fold` for the calls")
                .into());
        };
        let mut inputs = Vec::new();
        for &operand in operands {
            self.check(builder, operand)?;
            inputs.push(if operand.batched { operand.id } else { Rows(1).stacked(builder, operand) });
        }
        let lanes: Shape = [self.0].iter().chain(lanes).copied().collect();
        Ok(builder.region(RegionKind::Recurse(lanes), &region.body, &inputs))
    }
}

/// The results of a `Recurse` or `Again` region, with their tangents.
pub fn through(
    builder: &mut Builder,
    Region { kind, body }: &Region,
    operands: &[Dual],
    mode: Mode,
) -> Result<Vec<Dual>> {
    if mode == Mode::Reverse {
        let report = Report::new(ErrorKind::Trace, "`recurse` has no gradient")
            .with_label(builder.site, "a gradient passes through this function")
            .with_note("use `jvp`, once for each input");
        return Err(report.into());
    }
    let (arguments, rest) = operands.split_at(body.arity());
    let (captures, runs) = rest.split_at(body.parameters().len() - body.arity());
    let mut inputs = with_tangents(builder, arguments);
    let outputs = if *kind == RegionKind::Again {
        let results: Vec<_> = body.results().iter().map(|&id| body[id].ty.clone()).collect();
        let arguments: Vec<_> = inputs.iter().map(|&id| builder.ty(id).clone()).collect();
        let results = results.iter().chain(results.iter().filter(|ty| ty.dtype.is_float())).cloned();
        let called = Body::signature(&arguments, &results.collect::<Vec<_>>(), builder.site);
        builder.region(RegionKind::Again, &called, &inputs)
    } else {
        let differentiated = differentiated(body, captures)?;
        inputs.extend(Dual::values(captures));
        inputs.extend(captures.iter().filter_map(|capture| Some(capture.tangent?.id)));
        inputs.extend(Dual::values(runs));
        builder.region(kind.clone(), &differentiated, &inputs)
    };
    let (values, tangents) = outputs.split_at(body.results().len());
    Ok(paired(values, tangents, |position| builder.ty(values[position]).dtype.is_float()))
}

/// The function of the arguments, their tangents, the captures and those of their tangents that are not zero.
fn differentiated(body: &Body, captures: &[Dual]) -> Result<Body> {
    let parameters = signature(body);
    let (arguments, captured) = parameters.split_at(body.arity());
    let floats = || arguments.iter().filter(|(ty, _)| ty.dtype.is_float());
    let varying = captured.iter().zip(captures).filter(|(_, capture)| capture.tangent.is_some()).map(|(own, _)| own);
    let arity = arguments.len() + floats().count();
    let graph = function(arguments.iter().chain(floats()).chain(captured).chain(varying).cloned(), |graph, ids| {
        let ((values, tangents), (outer, outer_tangents)) =
            (ids[..arity].split_at(arguments.len()), ids[arity..].split_at(captured.len()));
        let mut duals = paired(values, tangents, |position| arguments[position].0.dtype.is_float());
        duals.extend(paired(outer, outer_tangents, |position| captures[position].tangent.is_some()));
        let results = push(graph, body, &duals, Mode::Forward)?;
        Ok(with_tangents(&mut graph.at(arguments[0].1), &results))
    })?;
    let types = |ids: &[Id]| ids.iter().map(|&id| graph[id].ty.clone()).collect::<Vec<_>>();
    Ok(Body::new(padded(&graph, &types(&graph.parameters()[..arity]), &types(graph.results()))?, arity))
}

/// `graph` with every call given this signature. One whose tangents did not matter still lacks them.
fn padded(graph: &Graph, arguments: &[ArrayType], results: &[ArrayType]) -> Result<Graph> {
    replace_regions(graph, |builder, _, region, operands| {
        Ok(match region.kind {
            RegionKind::Again => {
                let zeros: Vec<_> =
                    arguments[operands.len()..].iter().map(|ty| instantiate(builder, None, ty)).collect();
                let called = Body::signature(arguments, results, builder.site);
                builder.region(RegionKind::Again, &called, &[operands, &zeros].concat())
            }
            // Its calls are its own.
            RegionKind::Recurse(_) => builder.region(region.kind.clone(), &region.body, operands),
            _ => {
                let Region { kind, body } = region.try_map_bodies(|body| padded(body, arguments, results))?;
                builder.region(kind, &body, operands)
            }
        })
    })
}

/// The values, then the tangent of each float among them.
fn with_tangents(builder: &mut Builder, duals: &[Dual]) -> Vec<Id> {
    let floats: Vec<_> = duals.iter().filter(|dual| builder.ty(dual.value).dtype.is_float()).collect();
    Dual::values(duals).into_iter().chain(floats.into_iter().map(|dual| dual.instantiate(builder))).collect()
}

/// `values`, of which those whose position `varies` take the next of `tangents`. Any of those may be a known zero.
fn paired(values: &[Id], tangents: &[Id], varies: impl Fn(usize) -> bool) -> Vec<Dual> {
    let mut flows = tangents.iter().map(|&id| Flow { id, masked: true });
    Dual::seed(values, (0..values.len()).map(|position| varies(position).then(|| flows.next()).flatten()))
}
