//! Takes filters out of a function, for a team that can join blocks whose lengths only their data decide.
//!
//! `x.filter(x.gt(0)).sum()` becomes two functions:
//!
//! ```text
//! first   each member moves the rows that it keeps to the front of its own block, and counts them
//! then    the sum of an argument that those rows make, one block's after another's
//! ```
//!
//! As it is traced, a filter is a scan, a scatter and a gather, and the last two would each put an array together.

use std::{mem, sync::Arc};

use rustc_hash::FxHashMap;

use super::stages::{self, pieces_before};
use crate::{
    graph::{ArrayType, DType, Graph, Id, Op, Pointwise, Range, Reducer, Site, View},
    staged::{Bounds, Layout, Slot, Spread, Stage, Staged, Step, Task, Team},
};

/// A rewritten graph as functions to run in turn, each of which takes the arguments and the results of all before it.
///
/// The last gives the graph's results. Each other is a filter, and gives how many rows each block keeps, as `i64`, then arrays.
/// Those rows of their blocks must be joined with no gap. Any elements may follow them.
pub fn split_at_filters(graph: &Graph, arguments: &[Layout], team: &Team) -> Vec<Staged> {
    let (mut graph, mut arguments, mut functions) = (graph.pruned(), arguments.to_vec(), Vec::new());
    while let Some(filter) = Filter::first_in(&graph, team) {
        let function = filter.staged(&graph, &arguments, team);
        graph = filter.rest(&graph, &function.results);
        arguments.push(team.unsplit());
        arguments.extend(function.results[1..].iter().map(|array| array.layout.clone()));
        functions.push(function);
    }
    functions.push(super::split(&graph, &arguments, team));
    functions
}

/// The nodes of a filter.
struct Filter {
    mask: Id,
    /// The running count of the rows that it keeps.
    counts: Id,
    /// Each array, and the node that has its kept rows.
    arrays: Vec<(Id, Id)>,
    site: Site,
}

impl Filter {
    /// The first that is large enough to split.
    fn first_in(graph: &Graph, team: &Team) -> Option<Filter> {
        let mut scratch = graph.clone();
        let is_large = |&(array, _): &(Id, Id)| team.axis_for(&graph[array].ty) == Some(0);
        let mut filters = graph.nodes().filter_map(|(id, _)| Filter::of_positions(graph, &mut scratch, id));
        filters.find(|filter| filter.arrays.iter().any(is_large))
    }

    /// The filter whose positions these are. Equal nodes are one node, so it is enough to make them again.
    fn of_positions(graph: &Graph, scratch: &mut Graph, positions: Id) -> Option<Filter> {
        let node = &graph[positions];
        let (Op::Scatter(_), &[base, places, values], &[len]) = (&node.op, &node.operands[..], &node.ty.shape[..])
        else {
            return None;
        };
        let (Op::Pointwise(Pointwise::Select), &[test, yes, no]) = (&graph[places].op, &graph[places].operands[..])
        else {
            return None;
        };
        let b = &mut scratch.at(node.site);
        // Rewriting drops a negation by swapping the choices.
        let choices = [[test, yes, no], [b.apply(Pointwise::Not, &[test]), no, yes]];
        let (mask, counts) = choices.into_iter().find_map(|choice| {
            let (usual, counts) = b.true_positions(choice[0], b.ty(test).len());
            let places = b.apply(Pointwise::Select, &choice);
            (usual == b.add(node.op.clone(), &[base, places, values])).then_some((choice[0], counts))
        })?;

        let takes = graph.nodes().filter_map(|(id, node)| match (&node.op, &node.operands[..]) {
            (Op::Gather(_), &[array, _]) if graph[array].ty == node.ty && node.ty.shape.first() == Some(&len) => {
                (!node.ty.is_empty() && b.take(array, 0, positions) == id).then_some((array, id))
            }
            _ => None,
        });
        let mut arrays: Vec<_> = takes.collect();
        if arrays.is_empty() {
            // The positions are wanted for themselves, and are what the filter keeps of all positions.
            arrays.push((values, positions));
        }
        Some(Filter { mask, counts, arrays, site: node.site })
    }

    /// The function that filters each block.
    fn staged(&self, graph: &Graph, arguments: &[Layout], team: &Team) -> Staged {
        let mut operands = graph.clone();
        operands.set_results([self.mask].into_iter().chain(self.arrays.iter().map(|&(array, _)| array)).collect());
        let bounds = team.bounds_like(graph[self.mask].ty.len(), arguments);
        let layouts = vec![Layout::Split { axis: 0, bounds: bounds.clone() }; operands.results().len()];
        let mut function = stages::write(&operands.pruned(), arguments, &layouts, team);

        // The filter joins the last stage, so that what it drops is never stored.
        let mut stage = match function.steps.pop_if(|(step, _)| matches!(step, Step::Stage(_))) {
            Some((Step::Stage(stage), _)) => stage,
            _ => Stage::default(),
        };
        let operands = mem::take(&mut function.results);
        function.results = Filter::results(&operands, &bounds, &mut function.slots);
        for member in (0..team.weights.len()).filter(|&member| bounds[member] < bounds[member + 1]) {
            let earlier: Vec<_> = stage.tasks.extract_if(.., |task| task.member == member).collect();
            stage.tasks.push(self.task(member, earlier, &operands, &function.results));
        }
        function.steps.push((Step::Stage(stage), Vec::new()));
        function
    }

    /// The counts, and then an array like each of the `operands` after the mask.
    fn results(operands: &[Spread], bounds: &Bounds, slots: &mut usize) -> Vec<Spread> {
        let (mut results, pieces) = (operands.to_vec(), pieces_before(bounds));
        results[0].ty = ArrayType::new(DType::I64, &[pieces[pieces.len() - 1]]);
        results[0].layout = Layout::Split { axis: 0, bounds: pieces };
        for slot in results.iter_mut().flat_map(|result| &mut result.slots).flatten() {
            *slot = Slot(mem::replace(slots, *slots + 1));
        }
        results
    }

    /// A member's `earlier` tasks and its filter as one, whose first outputs are its blocks of the `results`.
    fn task(&self, member: usize, earlier: Vec<Task>, operands: &[Spread], results: &[Spread]) -> Task {
        let (mut graph, mut inputs, mut nodes) = (Graph::default(), Vec::new(), FxHashMap::default());
        let b = &mut graph.at(self.site);
        let mut load = |graph: &mut Graph, nodes: &mut FxHashMap<Slot, Id>, slot: Slot, ty: ArrayType| {
            *nodes.entry(slot).or_insert_with(|| {
                inputs.push(slot);
                graph.add_parameter(ty, self.site)
            })
        };
        for Task { graph: function, inputs, outputs, .. } in &earlier {
            let types = function.parameters().iter().map(|&id| function[id].ty.clone());
            let given: Vec<_> =
                inputs.iter().zip(types).map(|(&slot, ty)| load(b.graph, &mut nodes, slot, ty)).collect();
            nodes.extend(outputs.iter().copied().zip(b.inline(function, &given)));
        }
        let block = |array: &Spread| array.slots[member].zip(array.layout.part_of(member)).expect("it has rows");
        let own = operands.iter().map(|array| (block(array), &array.ty));
        let own: Vec<_> = own.map(|((slot, part), ty)| load(b.graph, &mut nodes, slot, part.of(ty))).collect();

        let len = b.ty(own[0]).len();
        let (positions, counts) = b.true_positions(own[0], len);
        let count = b.slice_axis(counts, 0, Range::new(len - 1, 1));
        let mut made = vec![b.cast(count, DType::I64)];
        made.extend(own[1..].iter().map(|&array| b.take(array, 0, positions)));
        let mut outputs: Vec<_> = results.iter().map(|result| block(result).0).collect();
        // Whatever else they store is there to raise a fault.
        for &slot in earlier.iter().flat_map(|task| &task.outputs).filter(|slot| !own.contains(&nodes[slot])) {
            outputs.push(slot);
            made.push(nodes[&slot]);
        }
        graph.set_results(made);
        Task { member, graph: Arc::new(graph.pruned()), inputs, outputs }
    }

    /// The graph with the `results` of the filter as further parameters.
    fn rest(&self, graph: &Graph, results: &[Spread]) -> Graph {
        let (mut wider, first) = (graph.clone(), graph.parameters().len());
        results.iter().for_each(|result| _ = wider.add_parameter(result.ty.clone(), self.site));
        let last = Range::new(graph[self.counts].ty.len() - 1, 1);
        let rest = wider.rebuild(|b, id, operands| {
            let given = b.graph.parameters()[first..].to_vec();
            match (self.arrays.iter().position(|&(_, kept)| kept == id), &graph[id].op) {
                (Some(number), _) => given[1 + number],
                (_, Op::View(View::Slice(ranges))) if graph[id].operands[0] == self.counts && ranges[0] == last => {
                    let total = b.reduce(Reducer::Sum, given[0], &[0]);
                    let total = b.cast(total, graph[id].ty.dtype);
                    b.reshape(total, &[1])
                }
                (_, op) => b.add(op.clone(), operands),
            }
        });
        rest.pruned()
    }
}
