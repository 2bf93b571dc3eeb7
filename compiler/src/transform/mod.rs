//! Expands regions: derivatives and maps become ordinary nodes.
//!
//! `vjp { v1 = sin v0; return v1 } x dy` becomes `mul dy (cos x)`.
//!
//! Regions are expanded innermost first, so a transformation meets only primitives and has one rule for each. A body is
//! stabilised before it is differentiated, since no rule could repair the gradient of the naive form afterwards.
//! Checkpoints and users' rules matter to every derivative around them, so they pass through and are dissolved last.
//! Loops and branches stay, with their bodies transformed, and `tidy` readies them for the back end.
//!
//! Each transformation is one sweep. The only recursion is over the nesting of regions.
//!
//! Limits: a formula is not stabilised for a derivative across the edge of a checkpoint, a user's rule, a branch or
//! one step of a loop.

mod algebra;
mod blame;
mod control;
mod custom;
mod dependence;
mod derivatives;
mod indexing;
mod jvp;
mod recursion;
mod scan;
mod segments;
#[cfg(test)]
mod tests;
mod tidy;
mod transpose;
mod vmap;
mod vmap_control;

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

pub use blame::{Blame, with_blame};

use crate::{
    error::{ErrorKind, Report, Result},
    graph::{ArrayType, Body, Builder, Graph, Id, Node, Op, Region, RegionKind, Rule, Site},
};

/// The most nodes in a function that is differentiated. A derivative has several times as many.
const MAX_DIFFERENTIATED: usize = 500_000;

/// The same function, with no region that transforms its body.
///
/// `stabilise` rewrites each body that is about to be differentiated, and each that stays.
pub fn expand<'g>(graph: &'g Graph, stabilise: &mut dyn FnMut(&Graph) -> Graph) -> Result<Cow<'g, Graph>> {
    if !has_regions(graph) {
        return Ok(Cow::Borrowed(graph));
    }
    let expanded = Expander { stabilise, stabilised: FxHashMap::default() }.expanded(graph)?;
    let dissolved = if has_regions(&expanded) { dissolved(&expanded)? } else { expanded };
    tidy::tidied(dissolved, stabilise).map(Cow::Owned)
}

struct Expander<'s> {
    stabilise: &'s mut dyn FnMut(&Graph) -> Graph,
    /// A value and its derivatives share a body. Rewriting it once also makes them share their nodes.
    stabilised: FxHashMap<Body, Body>,
}

impl Expander<'_> {
    /// `graph` with its derivatives and maps expanded, at any depth.
    fn expanded(&mut self, graph: &Graph) -> Result<Graph> {
        replace_regions(graph, |builder, _, region @ Region { kind, body }, operands| {
            let (inputs, seeds) = operands.split_at(body.parameters().len());
            let derivative = Some(builder.site);
            Ok(match kind {
                RegionKind::Call => builder.inline(&*self.stabilised(body, derivative)?, inputs),
                RegionKind::Jvp => jvp::forward(builder, &*self.stabilised(body, derivative)?, inputs, seeds)?,
                RegionKind::Vjp => transpose::reverse(builder, &self.stabilised(body, derivative)?, inputs, seeds)?,
                RegionKind::Vmap => vmap::map_rows(builder, &self.body(body)?, inputs)?,
                RegionKind::Custom(rule) => {
                    let rule = match rule {
                        Rule::Forward(rule) => Rule::Forward(self.body(rule)?),
                        Rule::Reverse(rule) => Rule::Reverse(self.body(rule)?),
                        Rule::TooDeep => Rule::TooDeep,
                    };
                    builder.region(RegionKind::Custom(rule), &self.body(body)?, operands)
                }
                RegionKind::Pullback(..) => unreachable!("transposition consumes every pullback"),
                _ => {
                    let stabilised =
                        region.try_map_bodies(|body| self.stabilised(body, None).map(|body| Graph::clone(&body)));
                    tidy::hoisted(builder, stabilised?, operands)
                }
            })
        })
    }

    fn body(&mut self, body: &Body) -> Result<Body> {
        Ok(if has_regions(body) { Body::new(self.expanded(body)?, body.arity()) } else { body.clone() })
    }

    /// `derivative` is where the body is differentiated, if it is.
    fn stabilised(&mut self, body: &Body, derivative: Option<Site>) -> Result<Body> {
        if !self.stabilised.contains_key(body) {
            let expanded = self.body(body)?;
            derivative.map_or(Ok(()), |site| check_differentiable(&expanded, site))?;
            self.stabilised.insert(body.clone(), Body::new((self.stabilise)(&expanded), body.arity()));
        }
        Ok(self.stabilised[body].clone())
    }
}

/// Refuses a function whose derivative would be too large, before time and memory are spent on finding that.
fn check_differentiable(function: &Graph, site: Site) -> Result<()> {
    if function.nodes().len() <= MAX_DIFFERENTIATED {
        return Ok(());
    }
    let report = Report::new(ErrorKind::Trace, "a function to differentiate has more than 500,000 operations");
    let hint = "a Rust loop unrolls, where `iterate` and `fold` do not; each order of derivative multiplies the size";
    Err(report.with_label(site, "its derivative is taken here").with_note(hint).into())
}

/// `graph` with each checkpoint and each user's rule replaced by its body.
fn dissolved(graph: &Graph) -> Result<Graph> {
    replace_regions(graph, |builder, _, region, operands| {
        let Region { kind, body } = region.try_map_bodies(|body| dissolved(body))?;
        Ok(match kind {
            RegionKind::Checkpoint | RegionKind::Custom(_) => builder.inline(&body, operands),
            _ => builder.region(kind, &body, operands),
        })
    })
}

fn has_regions(graph: &Graph) -> bool {
    graph.nodes().any(|(_, node)| matches!(node.op, Op::Region(_)))
}

/// A copy of `graph` in which `replace` gives the results of each region.
fn replace_regions(
    graph: &Graph,
    mut replace: impl FnMut(&mut Builder, Id, &Region, &[Id]) -> Result<Vec<Id>>,
) -> Result<Graph> {
    let replaced = function(signature(graph), |copy, parameters| {
        sweep(graph, parameters, |id, node, operands| match &node.op {
            Op::Region(region) => {
                let results = replace(&mut copy.at(node.site), id, region, operands)?;
                copy.check_size(node.site)?;
                Ok(results.into())
            }
            op => Ok(smallvec![copy.at(node.site).add(op.clone(), operands)]),
        })
    })?;
    Ok(replaced.pruned())
}

/// What a sweep makes of a node: one value, or one for each result of a region.
type Values<V> = SmallVec<[V; 1]>;

/// Evaluates `function` on values of any kind. `visit` sees each live node but the parameters and regions' outputs.
fn sweep<V: Copy>(
    function: &Graph,
    arguments: &[V],
    mut visit: impl FnMut(Id, &Node, &[V]) -> Result<Values<V>>,
) -> Result<Vec<V>> {
    let mut values: Vec<Values<V>> = Vec::with_capacity(function.nodes().len());
    for ((id, node), uses) in function.nodes().zip(function.use_counts()) {
        values.push(match node.op {
            _ if uses == 0 => Values::new(),
            Op::Parameter(number) => smallvec![arguments[number]],
            Op::Output(number, _) => smallvec![values[node.operands[0].index()][number]],
            _ => {
                let operands: SmallVec<[V; 4]> = node.operands.iter().map(|id| values[id.index()][0]).collect();
                visit(id, node, &operands)?
            }
        });
    }
    Ok(function.results().iter().map(|id| values[id.index()][0]).collect())
}

/// A new graph with these parameters, to which `build` adds the results.
fn function(
    parameters: impl IntoIterator<Item = (ArrayType, Site)>,
    build: impl FnOnce(&mut Graph, &[Id]) -> Result<Vec<Id>>,
) -> Result<Graph> {
    let mut graph = Graph::default();
    let parameters: Vec<Id> = parameters.into_iter().map(|(ty, site)| graph.add_parameter(ty, site)).collect();
    let results = build(&mut graph, &parameters)?;
    graph.set_results(results);
    Ok(graph)
}

fn signature(graph: &Graph) -> Vec<(ArrayType, Site)> {
    graph.parameters().iter().map(|&id| (graph[id].ty.clone(), graph[id].site)).collect()
}

fn pick<T: Copy>(items: &[T], positions: &[usize]) -> Vec<T> {
    positions.iter().map(|&k| items[k]).collect()
}

/// Where `marks` are true.
fn positions(marks: impl IntoIterator<Item = bool>) -> Vec<usize> {
    marks.into_iter().enumerate().filter_map(|(k, mark)| mark.then_some(k)).collect()
}
