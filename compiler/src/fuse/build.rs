//! Turns finished drafts into nests, and gives every stored array its buffer.

mod loops;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::{
    Fused, Work,
    collapse::collapse,
    draft::{Draft, Root},
    indexing,
    policy::Policy,
    reads::{Instance, Read, Treatment},
    routine::{self, Routine},
    scatter,
};
use crate::{
    error::Report,
    graph::{ArrayType, DType, Id, Op, Pointwise, Reducer, Scalar},
    index::{Axis, AxisSet, Coordinates, Index, offset, row_major_strides},
    kernel::{Arithmetic, Form, Nest, Output, Reduction, Split, State, TermId, absorb, initial_state},
    plan::{Argument, Buffer, BufferId, Faults, Origin, Passing},
};

/// The nests of these drafts, which are in an order that they can run in.
pub fn build(policy: &Policy, passing: &[Passing], faults: &mut Faults, drafts: Vec<Draft>) -> Fused {
    // The least number is the one reported, so they follow the program's order and not the kernels'.
    for (_, node) in policy.graph.nodes() {
        if let Op::Check(fault) = &node.op {
            faults.number(Report::fault(fault, node.site));
        }
    }
    let mut memory = Memory { policy, passing, faults, buffers: Vec::new(), known: FxHashMap::default() };
    let work = drafts.into_iter().flat_map(|draft| match &draft.routine {
        Some((node, results)) => vec![Work::Routine(memory.routine(*node, results))],
        None => NestBuilder::build(&mut memory, draft).into_iter().map(Work::Nest).collect(),
    });
    let work = work.collect();
    let results = policy.graph.results().iter().map(|&id| memory.buffer(id, Holds::Stored)).collect();
    Fused { work, buffers: memory.buffers, results }
}

/// What a buffer holds of a node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holds {
    /// Its elements, as the caller or the program gave them.
    Given,
    /// Its elements, as a kernel wrote them.
    Stored,
    /// This part of a reduction's state, with a first axis over the parts.
    Partial(usize),
}

struct Memory<'a> {
    policy: &'a Policy<'a>,
    passing: &'a [Passing],
    faults: &'a mut Faults,
    buffers: Vec<Buffer>,
    known: FxHashMap<(Id, Holds), BufferId>,
}

impl Memory<'_> {
    fn buffer(&mut self, id: Id, holds: Holds) -> BufferId {
        let graph = self.policy.graph;
        *self.known.entry((id, holds)).or_insert_with(|| {
            let ArrayType { dtype, shape } = graph[id].ty.clone();
            let (dtype, origin) = match (holds, &graph[id].op) {
                (Holds::Given, &Op::Parameter(number)) if self.passing[number] == Passing::Row => {
                    (dtype, Origin::Row(number))
                }
                (Holds::Given, Op::Parameter(number)) => (dtype, Origin::Parameter(*number)),
                (Holds::Given, Op::Constant(array)) => (dtype, Origin::Constant(array.clone())),
                (Holds::Partial(0), _) => (graph[graph[id].operands[0]].ty.dtype, Origin::Computed),
                _ => (dtype, Origin::Computed),
            };
            self.buffers.push(Buffer { ty: ArrayType { dtype, shape }, origin });
            BufferId(self.buffers.len() - 1)
        })
    }

    fn routine(&mut self, node: Id, results: &[Id]) -> Routine {
        let policy = self.policy;
        let operands = policy.graph[node].operands.iter().map(|&operand| self.dense(operand)).collect();
        let output = |&id| Some((routine::as_result(policy, id)?.1, self.buffer(id, Holds::Stored)));
        Routine { node, operands, outputs: results.iter().filter_map(output).collect() }
    }

    /// The buffer that has the elements of a node which is taken whole, in row-major order.
    fn dense(&mut self, id: Id) -> BufferId {
        let source = routine::source(self.policy.graph, id);
        let is_given = routine::is_given(&self.policy.graph[source].op, self.passing);
        self.buffer(source, if is_given { Holds::Given } else { Holds::Stored })
    }

    fn load(&mut self, id: Id, at: &[Index]) -> Form {
        let node = &self.policy.graph[id];
        match (indexing::element(node, self.passing, at), &node.op) {
            (Some(element), _) => Form::Load(self.holder(id), element),
            (None, Op::Parameter(number)) => Form::Argument(Argument::Number(*number)),
            (None, _) => unreachable!("only a parameter is a plain number"),
        }
    }

    /// The buffer that a node's elements are read from.
    fn holder(&mut self, id: Id) -> BufferId {
        let is_given = matches!(self.policy.graph[id].op, Op::Parameter(_) | Op::Constant(_));
        self.buffer(id, if is_given { Holds::Given } else { Holds::Stored })
    }
}

struct NestBuilder<'m, 'a> {
    memory: &'m mut Memory<'a>,
    nest: Nest,
    computed: FxHashMap<(Id, Coordinates), TermId>,
    /// The axes over which partial results are joined, one for each number of parts.
    part_axes: Vec<Axis>,
    /// The loop whose step is being built. Nodes are then that step's, and `computed` has all that they read.
    scope: Option<loops::Scope<'a>>,
}

impl NestBuilder<'_, '_> {
    fn build(memory: &mut Memory, Draft { frame, roots, mut instances, .. }: Draft) -> Vec<Nest> {
        let axes_of = |root: &Root| root.at.iter().filter_map(Index::as_axis).collect::<Vec<_>>();
        // Rows serve no purpose if the reduction that they were made for was stored after all.
        let shared = roots.iter().map(|root| AxisSet::of(&axes_of(root))).reduce(|a, b| a & b);
        let parallel = shared.filter(|_| frame.folds == 0).unwrap_or(frame.parallel);
        let nest = Nest {
            parallel: (parallel - AxisSet::from_iter(frame.split)).among(&axes_of(&roots[0])).collect(),
            axes: frame.axes.clone(),
            is_unrolled: frame.is_unrolled,
            is_product: frame.is_product,
            serial: frame.serial,
            ..Nest::default()
        };
        let mut builder =
            NestBuilder { memory, nest, computed: FxHashMap::default(), part_axes: Vec::new(), scope: None };
        instances.sort_by_key(|instance| instance.node);
        let stencil =
            instances.last().filter(|_| frame.is_tiled).and_then(|last| builder.inner_loop(last).stencil.as_ref());
        instances.into_iter().for_each(|instance| builder.compute(instance));
        if frame.is_scatter {
            return builder.scatter(&roots[0]);
        }

        let mut partials = Vec::new();
        for root in &roots {
            let inner = axes_of(root).into_iter().filter(|&axis| !parallel.contains(axis));
            let outer = frame.split.filter(|_| !root.is_partial);
            let written = builder.write(root, outer.into_iter().chain(inner).collect());
            partials.extend(written.filter(|_| root.is_partial));
        }
        let (mut nest, mut split) = (builder.nest, frame.split);
        match stencil {
            Some(stencil) => loops::add_halos(&mut nest, stencil),
            None => collapse(&mut nest, &mut split),
        }
        if let Some(axis) = split {
            cut(&mut nest, axis, &partials, frame.volume, memory);
        }
        vec![nest]
    }

    fn scatter(mut self, Root { node: id, at, .. }: &Root) -> Vec<Nest> {
        let (policy, buffer) = (self.memory.policy, self.memory.buffer(*id, Holds::Stored));
        let entry =
            scatter::reads(policy.graph, &policy.graph[*id], at).map(|(operand, at)| self.element(operand, &at));
        scatter::nests(self.nest, &policy.graph[*id], (at, entry), (&mut self.memory.buffers, buffer), policy.machine)
    }

    /// Adds the outputs of a root, and returns their positions.
    fn write(&mut self, root: &Root, inner: Vec<Axis>) -> std::ops::Range<usize> {
        let element = offset(&root.at, &row_major_strides(&self.memory.policy.graph[root.node].ty.shape));
        let value = self.element(root.node, &root.at);
        let values: State<_> = match self.nest.terms[value].form {
            _ if !root.is_partial => smallvec![(Holds::Stored, value)],
            Form::Whereabouts(fold) => smallvec![(Holds::Partial(0), fold), (Holds::Partial(1), value)],
            _ => smallvec![(Holds::Partial(0), value)],
        };
        let first = self.nest.outputs.len();
        for (holds, value) in values {
            let buffer = self.memory.buffer(root.node, holds);
            self.nest.outputs.push(Output { buffer, offset: element.clone(), value, inner: inner.clone() });
        }
        first..self.nest.outputs.len()
    }

    /// An element of a node that was computed before, or else is loaded.
    fn element(&mut self, id: Id, at: &Coordinates) -> TermId {
        let policy = self.memory.policy;
        if self.scope.is_some() {
            return self.computed[&(id, at.clone())];
        }
        match (policy.profile(id).literal, self.computed.get(&(id, at.clone()))) {
            (Some(value), _) => self.literal(value),
            (_, Some(&term)) => term,
            _ => self.nest.terms.add(self.memory.load(id, at), policy.graph[id].ty.dtype),
        }
    }

    fn literal(&mut self, value: Scalar) -> TermId {
        self.nest.terms.add(Form::Literal(value), value.dtype())
    }

    fn compute(&mut self, instance: Instance) {
        let graph = self.graph();
        let (node, reads) = (&graph[instance.node], instance.reads(graph));
        let operands: Vec<_> = reads.iter().map(|read| self.element(read.node, &read.at)).collect();
        let term = match (&node.op, &instance.treatment) {
            (_, Treatment::Steps(run)) => self.steps(&instance, run, operands),
            (Op::Literal(value), _) => self.literal(*value),
            (Op::Size(value), _) => self.nest.terms.add(Form::Argument(Argument::Scalar(*value)), value.dtype()),
            (Op::Iota(_), _) => self.nest.terms.add(Form::Position(instance.at[0].clone()), DType::I64),
            (Op::View(_) | Op::Pointwise(Pointwise::Barrier), _) => operands[0],
            (Op::Scatter(_) | Op::Tabulate(_), _) => operands[operands.len() - 1],
            (Op::Gather(gather), _) => {
                let ((source, buffer), shape) = (self.source(instance.node), &graph[node.operands[0]].ty.shape);
                self.nest
                    .terms
                    .add(Form::Gather(source.lookup(gather, shape, buffer, &instance.at, &operands)), node.ty.dtype)
            }
            (Op::Check(fault), _) => {
                let (number, holds) =
                    (self.memory.faults.number(Report::fault(fault, node.site)), self.in_step(operands[1]));
                self.nest.terms.add(Form::Check([operands[0], holds], number), node.ty.dtype)
            }
            (Op::Pointwise(op), _) => self.nest.terms.apply(*op, &operands.iter().collect::<Vec<_>>()),
            (Op::Concatenate(_) | Op::Update(_), _) => self.first_piece(&reads, &operands),
            (Op::Reduce(reducer, _), Treatment::Direct) => self.unrolled(*reducer, &operands, node.operands.len()),
            (Op::Reduce(reducer, _), Treatment::Loop(axes)) => self.looped(*reducer, axes, operands),
            (Op::Reduce(reducer, _), Treatment::Finish) => self.finished(*reducer, &instance),
            (op, _) => unreachable!("`{op}` is loaded, or gone before fusion"),
        };
        if !matches!(node.op, Op::View(_) | Op::Size(_)) && !self.nest.sites.contains(&node.site) {
            self.nest.sites.push(node.site);
        }
        self.computed.insert((instance.node, instance.at), term);
    }

    fn first_piece(&mut self, reads: &[Read], pieces: &[TermId]) -> TermId {
        let terms = &mut self.nest.terms;
        let (&last, others) = pieces.split_last().expect("every element is in some piece");
        reads.iter().zip(others).rev().fold(last, |otherwise, (read, piece)| {
            let tests: Vec<_> = read.gaps.iter().map(|gap| terms.add(Form::IsZero(gap.clone()), DType::Bool)).collect();
            let is_inside = tests.into_iter().reduce(|a, b| terms.apply(Pointwise::And, &[&a, &b]));
            terms.apply(Pointwise::Select, &[&is_inside.expect("only the last piece is sure"), piece, &otherwise])
        })
    }

    fn unrolled(&mut self, reducer: Reducer, elements: &[TermId], arity: usize) -> TermId {
        let initial = initial_state(reducer, self.nest.terms[elements[0]].dtype);
        let mut state: State<_> = initial.into_iter().map(|value| self.literal(value)).collect();
        for (position, element) in elements.chunks(arity).enumerate() {
            let position = reducer.gives_position().then(|| self.literal(Scalar::new(position as i32)));
            let next: State<_> = element.iter().copied().chain(position).collect();
            state = absorb(&mut self.nest.terms, reducer, &state, &next);
        }
        state[state.len() - 1]
    }

    fn looped(&mut self, reducer: Reducer, axes: &[Axis], mut operands: Vec<TermId>) -> TermId {
        if reducer.gives_position() {
            let position = axes.iter().fold(Index::from(0), |outer, &axis| outer * axis.extent as i64 + axis);
            operands.push(self.nest.terms.add(Form::Position(position), DType::I32));
        }
        self.fold(Reduction { reducer, axes: axes.into(), operands: operands.into() })
    }

    fn finished(&mut self, reducer: Reducer, instance: &Instance) -> TermId {
        let states = 0..1 + usize::from(reducer.gives_position());
        let buffers: State<_> = states.map(|state| self.memory.buffer(instance.node, Holds::Partial(state))).collect();
        let shape = self.memory.buffers[buffers[0].0].ty.shape.clone();
        let part = self.part_axes.iter().copied().find(|axis| axis.extent == shape[0]).unwrap_or_else(|| {
            let axis = add_axis(&mut self.nest, shape[0]);
            self.part_axes.push(axis);
            axis
        });
        let element = offset(&[&[part.into()], &instance.at[..]].concat(), &row_major_strides(&shape));
        let load = |buffer: BufferId| {
            self.nest.terms.add(Form::Load(buffer, element.clone()), self.memory.buffers[buffer.0].ty.dtype)
        };
        let operands: SmallVec<_> = buffers.into_iter().map(load).collect();
        let reducer = if reducer == Reducer::SumOfProducts { Reducer::Sum } else { reducer };
        self.fold(Reduction { reducer, axes: smallvec![part], operands })
    }

    fn fold(&mut self, reduction: Reduction) -> TermId {
        let (gives_position, dtype) =
            (reduction.reducer.gives_position(), self.nest.terms[reduction.operands[0]].dtype);
        let fold = self.nest.terms.add(Form::Fold(reduction), dtype);
        if gives_position { self.nest.terms.add(Form::Whereabouts(fold), DType::I32) } else { fold }
    }
}

/// Cuts an axis into parts, each of which writes its own row of the `partials` among the outputs.
fn cut(nest: &mut Nest, axis: Axis, partials: &[usize], volume: f64, memory: &mut Memory) {
    let has_crossing = partials.iter().any(|&output| !nest.outputs[output].inner.is_empty());
    let others = AxisSet::of(&nest.parallel).volume(&nest.axes);
    let chunk = memory.policy.chunk(nest, axis, others, volume, has_crossing);
    let part = add_axis(nest, axis.extent.div_ceil(chunk));
    nest.parallel.insert(0, part);
    nest.split = Some(Split { axis, part, chunk });

    let mut widened = FxHashMap::default();
    for &output in partials {
        let Output { buffer, offset, .. } = &mut nest.outputs[output];
        let row_len = *widened.entry(*buffer).or_insert_with(|| {
            let ty = &mut memory.buffers[buffer.0].ty;
            ty.shape.insert(0, part.extent);
            ty.len() / part.extent
        });
        *offset = Index::from(part) * row_len as i64 + offset.clone();
    }
}

fn add_axis(nest: &mut Nest, extent: usize) -> Axis {
    let axis = Axis { id: nest.axes.len(), extent };
    nest.axes.push(axis);
    axis
}
