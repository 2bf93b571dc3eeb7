//! Writes each stage's graphs, and the transfers that bring a member what it needs and does not hold.

mod overlap;
mod rounds;

use std::{collections::BTreeMap, mem, ops::Range, sync::Arc};

use rustc_hash::FxHashMap;

use super::{
    combine,
    piece::{Piece, Source},
    placement::{Place, Way, place},
    recipe::{Recipe, concatenate, overlap},
};
use crate::{
    graph::{ArrayType, Builder, Graph, Id, Op, Scalar, Site},
    staged::{Bounds, Layout, Part, Slot, Spread, Stage, Staged, Step, Task, Team, Transfer},
};

/// The staged function, whose first results are laid out as `results` says.
pub fn write(graph: &Graph, arguments: &[Layout], results: &[Layout], team: &Team) -> Staged {
    let (places, collected) = place(graph, arguments, team);
    let mut writer = Writer {
        graph,
        team,
        places: &places,
        staged: Staged { collected, ..Staged::default() },
        stored: FxHashMap::default(),
        partials: FxHashMap::default(),
        stage: Stage::default(),
        copies: FxHashMap::default(),
    };
    for (&id, layout) in graph.parameters().iter().zip(arguments) {
        let parameter = writer.allocate(graph[id].ty.clone(), layout.clone());
        writer.staged.parameters.push(parameter.clone());
        writer.stored.insert(id, parameter);
    }
    for (stage, work) in agenda(graph, &places) {
        writer.stage(stage, &work);
    }
    for (number, &id) in graph.results().iter().enumerate() {
        let result = writer.stored[&id].clone();
        let result = results.get(number).map_or(result.clone(), |layout| writer.moved(result, layout, graph[id].site));
        writer.staged.results.push(result);
    }
    writer.end_stage();
    release_slots(&mut writer.staged);
    writer.staged
}

/// What one stage stores.
#[derive(Default)]
struct Work {
    nodes: Vec<Id>,
    /// The nodes whose partial results it stores.
    partials: Vec<Id>,
    /// The nodes whose partial results it joins.
    joins: Vec<Id>,
    /// The loops that precede it, and their results.
    loops: BTreeMap<Id, Vec<(usize, Id)>>,
}

fn agenda(graph: &Graph, places: &[Option<Place>]) -> BTreeMap<usize, Work> {
    let mut agenda = BTreeMap::<usize, Work>::new();
    for ((id, node), place) in graph.nodes().zip(places) {
        let Some(Place { way, stage, is_stored, .. }) = *place else { continue };
        match (way, &node.op) {
            (Way::Driven(_), &Op::Output(number, _)) => {
                agenda.entry(stage).or_default().loops.entry(node.operands[0]).or_default().push((number, id));
            }
            (Way::Combined(_), _) => {
                agenda.entry(stage - 1).or_default().partials.push(id);
                agenda.entry(stage).or_default().joins.push(id);
            }
            (Way::Carried(_), _) => agenda.entry(stage - 2).or_default().partials.push(id),
            _ => {}
        }
        if is_stored && !matches!(way, Way::Given | Way::Driven(_)) {
            agenda.entry(stage).or_default().nodes.push(id);
        }
    }
    agenda
}

struct Writer<'g> {
    graph: &'g Graph,
    team: &'g Team,
    places: &'g [Option<Place>],
    staged: Staged,
    /// What earlier stages have stored.
    stored: FxHashMap<Id, Spread>,
    partials: FxHashMap<Id, Vec<Spread>>,
    /// The stage that is being written, and what it sends to whom.
    stage: Stage,
    copies: FxHashMap<(Slot, Part, usize), Slot>,
}

/// A task that is being written.
struct Draft {
    member: usize,
    inputs: Vec<Slot>,
    parameters: FxHashMap<Slot, Id>,
    outputs: Vec<(Slot, Id)>,
}

impl<'g> Writer<'g> {
    fn way(&self, id: Id) -> Way {
        self.places[id.index()].expect("it is live").way
    }

    fn bounds(&self, extent: usize) -> Bounds {
        self.team.bounds_like(extent, self.staged.parameters.iter().map(|parameter| &parameter.layout))
    }

    fn layout(&self, ty: &ArrayType, axis: Option<usize>) -> Layout {
        axis.map_or(self.team.unsplit(), |axis| Layout::Split { axis, bounds: self.bounds(ty.shape[axis]) })
    }

    /// The shares of the axis that a node joins across.
    fn bounds_across(&self, id: Id) -> (combine::Across, Bounds) {
        let (Way::Combined(across) | Way::Carried(across)) = self.way(id) else {
            unreachable!("it has partial results")
        };
        (across, self.bounds(across.extent(self.graph, &self.graph[id])))
    }

    fn slot(&mut self) -> Slot {
        self.staged.slots += 1;
        Slot(self.staged.slots - 1)
    }

    fn allocate(&mut self, ty: ArrayType, layout: Layout) -> Spread {
        let slots = (0..self.team.weights.len()).map(|member| layout.part_of(member).map(|_| self.slot())).collect();
        Spread { ty, layout, slots }
    }

    fn stage(&mut self, number: usize, work: &Work) {
        work.loops.iter().for_each(|(&token, results)| self.drive(token, results));
        let arrays: Vec<_> = (work.nodes.iter())
            .map(|&id| {
                let axis = match self.way(id) {
                    Way::Split(axis) => Some(axis),
                    Way::Carried(across) => Some(across.axis),
                    _ => None,
                };
                let ty = &self.graph[id].ty;
                (id, self.allocate(ty.clone(), self.layout(ty, axis)))
            })
            .collect();
        for member in
            (0..self.team.weights.len()).filter(|&member| number % 2 == 1 || member == 0 || self.team.replicates)
        {
            self.task(member, work, &arrays);
        }
        self.stored.extend(arrays);
        self.end_stage();
    }

    fn task(&mut self, member: usize, work: &Work, arrays: &[(Id, Spread)]) {
        let (graph, mut into, mut draft) = (self.graph, Graph::default(), Draft::new(member));
        let mut rims = self.interior(work, arrays, &mut into, &mut draft).unwrap_or_default();
        let mut recipes = Vec::new();
        for (id, array) in arrays {
            let Some(part) = array.layout.part_of(member) else { continue };
            recipes.push((
                *id,
                array.slots[member],
                match (self.way(*id), &graph[*id].op, part) {
                    (Way::Carried(_), Op::Scan(scan), Part::Rows(_, rows)) => {
                        let earlier = pieces_before(&self.bounds_across(*id).1)[member];
                        let part = Part::Rows(0, 0..earlier);
                        combine::carried(
                            &graph[*id],
                            scan,
                            &rows,
                            (earlier > 0).then(|| self.load_partials(&mut into, &mut draft, *id, &part)),
                        )
                    }
                    (.., part) => rims.remove(id).unwrap_or_else(|| Recipe::new(vec![(*id, part)], |_, x| x[0])),
                },
            ));
        }
        for &id in &work.partials {
            let (across, bounds) = self.bounds_across(id);
            let rows = Some(bounds[member]..bounds[member + 1]).filter(|rows| !rows.is_empty());
            recipes.extend(rows.map(|rows| (id, None, combine::partial(graph, &graph[id], across, rows))));
        }
        let joins: FxHashMap<_, _> = (work.joins.iter())
            .map(|&id| (id, (self.bounds_across(id), self.load_partials(&mut into, &mut draft, id, &Part::Whole))))
            .collect();

        let wanted: Vec<_> = recipes.iter().flat_map(|(.., recipe)| recipe.needs.clone()).collect();
        let piece = Piece::new(graph, &wanted, &|id| match joins.get(&id) {
            Some(((across, bounds), partials)) => {
                Source::Other(combine::join(&graph[id], *across, partials.clone(), bounds))
            }
            None if self.stored.contains_key(&id) => Source::Stored,
            None => Source::Computed,
        });
        let built =
            piece.build(&mut into, &mut |b, id, part| self.load(b, &mut draft, &self.stored[&id].clone(), part));
        for (id, slot, recipe) in recipes {
            for (component, made) in built.make(&mut into.at(graph[id].site), recipe).into_iter().enumerate() {
                let slot = slot.or_else(|| self.partial(id, component, &into[made].ty).slots[member]);
                draft.outputs.push((slot.expect("the member has rows"), made));
            }
        }
        self.end_task(into, draft);
    }

    /// The array for one component of a node's partial results, of which one piece gives an array of this type.
    fn partial(&mut self, id: Id, component: usize, piece: &ArrayType) -> &Spread {
        if self.partials.entry(id).or_default().len() == component {
            let (bounds, mut ty) = (pieces_before(&self.bounds_across(id).1), piece.clone());
            ty.shape[0] = bounds[bounds.len() - 1];
            let array = self.allocate(ty, Layout::Split { axis: 0, bounds });
            self.partials.entry(id).or_default().push(array);
        }
        &self.partials[&id][component]
    }

    fn load_partials(&mut self, into: &mut Graph, draft: &mut Draft, id: Id, part: &Part) -> Vec<Id> {
        let b = &mut into.at(self.graph[id].site);
        self.partials[&id].clone().iter().map(|partial| self.load(b, draft, partial, part)).collect()
    }

    /// The node for a part of a stored array, put together from the blocks that hold it.
    fn load(&mut self, b: &mut Builder, draft: &mut Draft, array: &Spread, part: &Part) -> Id {
        if array.ty.is_empty() {
            return b.full(&part.of(&array.ty).shape, Scalar::zero(array.ty.dtype));
        }
        let Layout::Split { axis, bounds } = &array.layout else {
            let holder = if array.slots[draft.member].is_some() { draft.member } else { 0 };
            return self.load_block(b, draft, array, holder, part.clone());
        };
        let of_block = |member: usize| {
            let held: Range<usize> = bounds[member]..bounds[member + 1];
            let own = match part {
                Part::Rows(own, rows) if own == axis => overlap(rows, &held)
                    .map(|shared| Part::Rows(*axis, shared.start - held.start..shared.end - held.start)),
                _ => (!held.is_empty()).then(|| part.clone()),
            };
            Some(self.load_block(b, draft, array, member, own?))
        };
        let blocks: Vec<_> = (0..array.slots.len()).filter_map(of_block).collect();
        concatenate(b, *axis, &blocks)
    }

    /// The node for a part of one member's block.
    fn load_block(&mut self, b: &mut Builder, draft: &mut Draft, array: &Spread, from: usize, part: Part) -> Id {
        let (source, held) = array.slots[from].zip(array.layout.part_of(from)).expect("the member has a block");
        let (source_ty, to) = (held.of(&array.ty), draft.member);
        if from == to {
            let block = draft.parameter(b, source, source_ty);
            return part.of_node(b, block, &Part::Whole);
        }
        let part = part.within(&source_ty.shape);
        let (ty, key) = (part.of(&source_ty), (source, part.clone(), to));
        if !self.copies.contains_key(&key) {
            let copy = self.slot();
            self.stage.transfers.push(Transfer { from, to, source, source_ty, part, copy });
            self.copies.insert(key.clone(), copy);
        }
        draft.parameter(b, self.copies[&key], ty)
    }

    /// The same array in another layout, once the current stage has ended.
    fn moved(&mut self, array: Spread, layout: &Layout, site: Site) -> Spread {
        if array.layout == *layout {
            return array;
        }
        let moved = self.allocate(array.ty.clone(), layout.clone());
        for (member, &slot) in moved.slots.iter().enumerate() {
            let Some((slot, part)) = slot.zip(layout.part_of(member)) else { continue };
            let (mut into, mut draft) = (Graph::default(), Draft::new(member));
            let block = self.load(&mut into.at(site), &mut draft, &array, &part);
            draft.outputs.push((slot, block));
            self.end_task(into, draft);
        }
        moved
    }

    fn end_task(&mut self, mut graph: Graph, Draft { member, inputs, outputs, .. }: Draft) {
        let (outputs, results): (Vec<_>, _) = outputs.into_iter().unzip();
        graph.set_results(results);
        if !outputs.is_empty() {
            self.stage.tasks.push(Task { member, graph: Arc::new(graph.pruned()), inputs, outputs });
        }
    }

    fn end_stage(&mut self) {
        self.copies.clear();
        let stage = mem::take(&mut self.stage);
        if !stage.tasks.is_empty() {
            self.staged.steps.push((Step::Stage(stage), Vec::new()));
        }
    }
}

impl Draft {
    fn new(member: usize) -> Draft {
        Draft { member, inputs: Vec::new(), parameters: FxHashMap::default(), outputs: Vec::new() }
    }

    fn parameter(&mut self, b: &mut Builder, slot: Slot, ty: ArrayType) -> Id {
        *self.parameters.entry(slot).or_insert_with(|| {
            self.inputs.push(slot);
            b.graph.add_parameter(ty, b.site)
        })
    }
}

/// For each member, how many earlier ones have rows; and then how many have in all.
pub fn pieces_before(bounds: &[usize]) -> Bounds {
    let counts = bounds.windows(2).scan(0, |count, pair| {
        *count += usize::from(pair[0] < pair[1]);
        Some(*count)
    });
    [0].into_iter().chain(counts).collect()
}

/// Notes the last step that names each block, but for the results.
fn release_slots(staged: &mut Staged) {
    let slots_of =
        |arrays: &[Spread]| arrays.iter().flat_map(|array| &array.slots).flatten().copied().collect::<Vec<_>>();
    let mut is_needed_later = vec![false; staged.slots];
    slots_of(&staged.results).into_iter().for_each(|slot| is_needed_later[slot.0] = true);
    for (step, last_uses) in staged.steps.iter_mut().rev() {
        *last_uses = match step {
            Step::Stage(Stage { transfers, tasks, .. }) => {
                let blocks = tasks.iter().flat_map(|task| task.inputs.iter().chain(&task.outputs));
                transfers.iter().map(|transfer| transfer.source).chain(blocks.copied()).collect()
            }
            Step::Repeat(repeat) => {
                [&repeat.operands[..], repeat.count.as_slice(), &repeat.state].map(slots_of).concat()
            }
        };
        last_uses.retain(|slot| !mem::replace(&mut is_needed_later[slot.0], true));
    }
}
