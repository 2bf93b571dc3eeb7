//! Turns a function of one row into a function of all rows.
//!
//! `vmap { v2 = contract[ab,b->a] w v0 } rows` becomes `contract[ab,cb->ca] w rows`.
//!
//! A value that depends on the row gains a first axis. Any other is computed once, and broadcast where the two meet.

use smallvec::smallvec;

use super::{Values, function, indexing, signature, sweep};
use crate::{
    error::{ErrorKind, Report, Result},
    graph::{
        Axes, Body, Builder, Contraction, Graph, Id, Labels, Op, OpenLoop, Operands, Range, Ranges, Reducer, Region,
        RegionKind, Rule, Scan, Scatter, Shape, Sort, Steps, View, check_limits,
    },
};

/// The stacked results of `body` on each row of its arguments, which are the first of `inputs`.
pub fn map_rows(builder: &mut Builder, body: &Body, inputs: &[Id]) -> Result<Vec<Id>> {
    let rows = Rows(builder.ty(inputs[0]).shape[0]);
    let arguments: Vec<_> = inputs.iter().enumerate().map(|(k, &id)| Value { id, batched: k < body.arity() }).collect();
    let results = rows.map(builder.graph, body, &arguments)?;
    Ok(results.into_iter().map(|result| rows.stacked(builder, result)).collect())
}

#[derive(Clone, Copy)]
pub struct Value {
    pub id: Id,
    /// Whether its first axis runs along the rows.
    pub batched: bool,
}

/// The number of rows.
#[derive(Clone, Copy)]
pub struct Rows(pub usize);

impl Rows {
    pub fn map(self, graph: &mut Graph, function: &Graph, arguments: &[Value]) -> Result<Vec<Value>> {
        sweep(function, arguments, |_, node, operands| {
            let builder = &mut graph.at(node.site);
            let batched = operands.iter().any(|operand| operand.batched);
            let inputs: Operands = operands.iter().map(|operand| operand.id).collect();
            let ids: Values<Id> = match &node.op {
                Op::Region(Region { kind: RegionKind::Loop(looping), body }) if batched => {
                    return self.repeat(builder, looping, body, operands).map(Values::from);
                }
                Op::Region(Region { kind: RegionKind::Cond(otherwise), body }) if batched => {
                    return self.branch(builder, [body, otherwise], operands).map(Values::from);
                }
                Op::Region(region @ Region { kind: RegionKind::Kernel(_), .. }) if batched => {
                    self.one_by_one(builder, region, operands).into()
                }
                Op::Region(region @ Region { kind: RegionKind::Recurse(_) | RegionKind::Again, .. }) if batched => {
                    self.recursion(builder, region, operands)?.into()
                }
                Op::Region(region) if batched => self.region(builder, region, operands)?.into(),
                Op::Region(region) => builder.region(region.kind.clone(), &region.body, &inputs).into(),
                op if batched => smallvec![self.primitive(builder, op, operands)?],
                op => smallvec![builder.add(op.clone(), &inputs)],
            };
            Ok(ids.into_iter().map(|id| Value { id, batched }).collect())
        })
    }

    /// A region that cannot take a batch, in a loop over the rows.
    fn one_by_one(self, builder: &mut Builder, Region { kind, body }: &Region, operands: &[Value]) -> Vec<Id> {
        let batches: Vec<Id> = operands.iter().filter(|operand| operand.batched).map(|operand| operand.id).collect();
        let open = OpenLoop::new(builder, &[], &batches);
        let mut rows = open.row().iter().copied();
        let inputs: Vec<Id> =
            operands.iter().filter_map(|x| if x.batched { rows.next() } else { Some(x.id) }).collect();
        let results = builder.region(kind.clone(), body, &inputs);
        open.close(builder, Steps::exactly(self.0), None, &results)
    }

    fn primitive(self, builder: &mut Builder, op: &Op, operands: &[Value]) -> Result<Id> {
        let shifted = |axes: &Axes| -> Axes { axes.iter().map(|axis| axis + 1).collect() };
        let after_rows = |axes: &Axes| -> Axes { [0].into_iter().chain(shifted(axes)).collect() };
        let in_each_row = |ranges: &Ranges| -> Ranges { [&[Range::new(0, self.0)], &ranges[..]].concat().into() };
        let batched = match op {
            Op::Pointwise(_) | Op::Check(_) => op.clone(),
            Op::Gather(gather) => indexing::batched_gather(gather, operands[0].batched),
            &Op::Scatter(scatter) if !operands[1].batched => {
                operands.iter().try_for_each(|operand| self.check(builder, *operand))?;
                let [base, updates] = [0, 2].map(|operand| self.stacked(builder, operands[operand]));
                return Ok(indexing::scatter_with_shared_indices(builder, scatter, [base, operands[1].id, updates]));
            }
            &Op::Scatter(scatter) => Op::Scatter(Scatter { axis: scatter.axis + 1, ..scatter }),
            Op::View(view) => Op::View(match view {
                View::Broadcast { shape, axes } => View::Broadcast { shape: self.of(shape), axes: after_rows(axes) },
                View::Permute(axes) => View::Permute(after_rows(axes)),
                View::Reshape(shape) => View::Reshape(self.of(shape)),
                View::Slice(ranges) => View::Slice(in_each_row(ranges)),
                &View::Pad { axis, before, after, mode } => View::Pad { axis: axis + 1, before, after, mode },
            }),
            Op::Concatenate(axis) => Op::Concatenate(axis + 1),
            Op::Update(ranges) => Op::Update(in_each_row(ranges)),
            Op::Reduce(reducer, axes) => Op::Reduce(*reducer, shifted(axes)),
            Op::Scan(scan) => Op::Scan(Scan { axis: scan.axis + 1, ..scan.clone() }),
            Op::Sort(sort) => Op::Sort(Sort { axis: sort.axis + 1, ..*sort }),
            Op::Contract(Contraction { left, right, result }) => {
                let fresh = (0..).find(|label| !left.contains(label) && !right.contains(label));
                let labelled = |labels: &Labels, batched| fresh.filter(|_| batched).into_iter().chain(labels.clone());
                Op::Contract(Contraction {
                    left: labelled(left, operands[0].batched).collect(),
                    right: labelled(right, operands[1].batched).collect(),
                    result: labelled(result, true).collect(),
                })
            }
            _ => unreachable!("`{op}` has no operand to depend on the row"),
        };
        let inputs: Operands = match op {
            Op::Contract(_) => operands.iter().map(|operand| operand.id).collect(),
            Op::Gather(_) => {
                operands[1..].iter().try_for_each(|index| self.check(builder, *index))?;
                let indices = operands[1..].iter().map(|&index| self.stacked(builder, index));
                [operands[0].id].into_iter().chain(indices).collect()
            }
            _ => {
                operands.iter().try_for_each(|operand| self.check(builder, *operand))?;
                operands.iter().map(|&operand| self.stacked(builder, operand)).collect()
            }
        };
        builder.graph.try_add(batched, &inputs, builder.site).map_err(|rule| self.too_large(builder, rule).into())
    }

    /// A checkpoint or a user's rule stays one, of the mapped functions. All its results depend on the row.
    fn region(self, builder: &mut Builder, Region { kind, body }: &Region, operands: &[Value]) -> Result<Vec<Id>> {
        let batched: Vec<bool> = operands.iter().map(|operand| operand.batched).collect();
        let (inputs, captures) = batched.split_at(body.parameters().len());
        let (x, y) = (&inputs[..body.arity()], &vec![true; body.results().len()][..]);
        let kind = match kind {
            RegionKind::Custom(Rule::Forward(rule)) => {
                RegionKind::Custom(Rule::Forward(self.body(rule, &[x, y, x, captures].concat(), y)?))
            }
            RegionKind::Custom(Rule::Reverse(rule)) => {
                RegionKind::Custom(Rule::Reverse(self.body(rule, &[x, y, y, captures].concat(), x)?))
            }
            other => other.clone(),
        };
        let operands: Vec<Id> = operands.iter().map(|operand| operand.id).collect();
        Ok(builder.region(kind, &self.body(body, inputs, y)?, &operands))
    }

    /// `body`, mapped over the parameters that are `batched`.
    ///
    /// A result that is not to be `stacked` is the cotangent of something that all rows share, so it is their sum.
    fn body(self, body: &Body, batched: &[bool], stacked: &[bool]) -> Result<Body> {
        let mut parameters = signature(body);
        for ((ty, _), _) in parameters.iter_mut().zip(batched).filter(|(_, batched)| **batched) {
            ty.shape = self.of(&ty.shape);
        }
        let mapped = function(parameters, |graph, parameters| {
            let arguments: Vec<_> =
                parameters.iter().zip(batched).map(|(&id, &batched)| Value { id, batched }).collect();
            let results = self.map(graph, body, &arguments)?;
            let finish = |(result, &stacked): (Value, &bool)| {
                let builder = &mut graph.at(graph[result.id].site);
                self.check(builder, result)?;
                let rows = self.stacked(builder, result);
                Ok(if stacked { rows } else { builder.reduce(Reducer::Sum, rows, &[0]) })
            };
            results.into_iter().zip(stacked).map(finish).collect()
        })?;
        Ok(Body::new(mapped, body.arity()))
    }

    /// `value` with a first axis along the rows.
    pub fn stacked(self, builder: &mut Builder, value: Value) -> Id {
        let node = &builder.graph[value.id];
        let shape = self.of(&node.ty.shape);
        match &node.op {
            _ if value.batched => value.id,
            Op::View(View::Broadcast { axes, .. }) => {
                let (source, axes): (_, Axes) = (node.operands[0], axes.iter().map(|axis| axis + 1).collect());
                builder.broadcast(source, &shape, &axes)
            }
            _ => builder.unreduce(value.id, &shape, &[0]),
        }
    }

    /// Checks that `value` can be stacked.
    pub fn check(self, builder: &Builder, value: Value) -> Result<()> {
        let fits = if value.batched { Ok(()) } else { check_limits(&self.of(&builder.ty(value.id).shape)) };
        fits.map_err(|rule| self.too_large(builder, rule).into())
    }

    fn too_large(self, builder: &Builder, rule: &str) -> Report {
        Report::new(ErrorKind::Trace, "an array inside `vmap` is too large")
            .with_label(builder.site, format!("this is computed for each of {} rows", self.0))
            .with_note(rule)
    }

    /// The shape of as many arrays of this shape.
    fn of(self, shape: &[usize]) -> Shape {
        [self.0].iter().chain(shape).copied().collect()
    }
}
