//! Prints a plan in Graphviz's language: each launch is a cluster of its operations, between the arrays in memory.
//!
//! Limits: a scan, a sort, a recursion or a user's kernel is one node, as fusion does not look inside it. The bodies of
//! a loop or a branch that the host drives are clusters that number their own parameters.

use std::fmt::{Display, Write};

use crate::{
    plan::{Action, Argument, BufferId, KernelText, Launch, Origin, Plan, Procedure},
    sketch::Sketch,
};

const ARRAY: &str = "shape=box, style=filled, fillcolor=\"#dbe9f6\"";
const RESULT: &str = "shape=box, style=\"filled,bold\", fillcolor=\"#d5ecd4\"";
const OPERATION: &str = "style=filled, fillcolor=white";
const KERNEL: &str = "style=\"filled,rounded\"; fillcolor=\"#fdf1dc\"";

/// The text that `dot -Tsvg` draws.
pub fn graphviz(plan: &Plan) -> String {
    let mut drawing = Drawing { plan, nodes: String::new(), edges: String::new(), count: 0 };
    drawing.procedure(&plan.main);
    let Drawing { nodes, edges, .. } = drawing;
    format!("digraph {{\nfontname=Helvetica; labeljust=l; node [fontname=Helvetica, height=0.3]\n{nodes}{edges}}}\n")
}

type Node = usize;

/// Edges come last, since a cluster takes in every node that is named inside it.
struct Drawing<'a> {
    plan: &'a Plan,
    nodes: String,
    edges: String,
    count: usize,
}

/// The nodes of one procedure's arrays and plain numbers.
struct Arrays {
    buffers: Vec<Node>,
    numbers: Vec<(usize, Node)>,
}

impl Arrays {
    fn of(&self, argument: Argument) -> Option<Node> {
        match argument {
            Argument::Buffer(id) => Some(self.buffers[id.0]),
            Argument::Number(wanted) => {
                self.numbers.iter().find(|(number, _)| *number == wanted).map(|&(_, node)| node)
            }
            _ => None,
        }
    }

    fn all<'a>(&self, ids: impl IntoIterator<Item = &'a BufferId>) -> Vec<Node> {
        ids.into_iter().map(|id| self.buffers[id.0]).collect()
    }
}

impl Drawing<'_> {
    fn procedure(&mut self, procedure: &Procedure) {
        let arrays = self.arrays(procedure);
        for step in &procedure.steps {
            match &step.action {
                Action::Launch(launch) => self.launch(launch, &arrays),
                Action::Recursion(recursion) => self.launch(&recursion.launch, &arrays),
                Action::Copy { from, to } => self.whole("copy", arrays.all([from]), arrays.all([to])),
                Action::UserKernel(user) => {
                    let buffers = arrays.all(user.arrays.iter().map(|(buffer, _)| buffer));
                    let node = self.node(&user.launch.kernel.name, OPERATION);
                    // It may write to any of its last arrays.
                    buffers.iter().for_each(|buffer| _ = writeln!(self.edges, "n{buffer} -> n{node} [dir=none]"));
                }
                Action::Loop(looping) => self.cluster("loop", "style=dashed", |drawing| {
                    let results = looping.state.iter().flatten().chain(&looping.stacks);
                    drawing.whole(
                        "loop",
                        arrays.all(looping.operands.iter().chain(&looping.count)),
                        arrays.all(results),
                    );
                    looping.test.iter().for_each(|test| drawing.body("test", test));
                    drawing.body("step", &looping.step);
                }),
                Action::Branch(branch) => self.cluster("branch", "style=dashed", |drawing| {
                    let operands = [&branch.test].into_iter().chain(&branch.operands);
                    drawing.whole("branch", arrays.all(operands), arrays.all(&branch.results));
                    drawing.body("then", &branch.then);
                    drawing.body("otherwise", &branch.otherwise);
                }),
            }
        }
    }

    fn arrays(&mut self, procedure: &Procedure) -> Arrays {
        let mut arrays = Arrays { buffers: Vec::new(), numbers: Vec::new() };
        for (id, buffer) in procedure.buffers.iter().enumerate() {
            let result = procedure.results.iter().position(|result| result.0 == id);
            let name = match (&buffer.origin, result) {
                (_, Some(number)) => format!("result {number}"),
                (Origin::Parameter(number), _) => format!("parameter {number}"),
                (Origin::Row(number), _) => format!("row of parameter {number}"),
                (Origin::Constant(_), _) => "constant".into(),
                (Origin::Computed, _) => format!("b{id}"),
            };
            let style = if result.is_some() { RESULT } else { ARRAY };
            arrays.buffers.push(self.node(format_args!("{name}: {}", buffer.ty), style));
        }
        for step in &procedure.steps {
            let Action::Launch(launch) = &step.action else { continue };
            for &argument in &launch.arguments {
                if let (Argument::Number(number), None) = (argument, arrays.of(argument)) {
                    arrays.numbers.push((number, self.node(format_args!("parameter {number}"), ARRAY)));
                }
            }
        }
        arrays
    }

    fn body(&mut self, name: &str, procedure: &Procedure) {
        self.cluster(name, "style=dotted", |drawing| drawing.procedure(procedure));
    }

    fn launch(&mut self, launch: &Launch, arrays: &Arrays) {
        let (plan, arguments) = (self.plan, launch.arguments.iter().map(|&argument| arrays.of(argument)));
        let kernel = &plan.program.kernels[launch.kernel];
        self.cluster(&kernel.name, KERNEL, |drawing| match plan.sketches.get(&launch.kernel) {
            Some(sketch) => drawing.fused(sketch, &arguments.collect::<Vec<_>>()),
            None => {
                let those = |are_written| {
                    let both = arguments.clone().zip(written(kernel));
                    both.filter_map(|(node, is_written)| node.filter(|_| is_written == are_written)).collect()
                };
                let family = kernel.name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('_');
                drawing.whole(family, those(false), those(true));
            }
        });
    }

    fn fused(&mut self, sketch: &Sketch, arguments: &[Option<Node>]) {
        let mut nodes: Vec<Option<Node>> = Vec::new();
        for mark in &sketch.marks {
            let read = mark.reads.and_then(|position| arguments[position]);
            let node = mark.label.as_ref().map(|label| self.node(label, OPERATION));
            for source in mark.operands.iter().map(|&operand| nodes[operand]).chain([read]) {
                self.edge(source, node);
            }
            nodes.push(node.or(read));
        }
        for &(term, position) in &sketch.stores {
            let mut source = nodes[term];
            if sketch.marks[term].label.is_none() {
                let copy = Some(self.node("copy", OPERATION));
                self.edge(std::mem::replace(&mut source, copy), copy);
            }
            self.edge(source, arguments[position]);
        }
    }

    /// Work that is drawn as one node.
    fn whole(&mut self, label: &str, sources: Vec<Node>, targets: Vec<Node>) {
        let node = Some(self.node(label, OPERATION));
        sources.into_iter().for_each(|source| self.edge(Some(source), node));
        targets.into_iter().for_each(|target| self.edge(node, Some(target)));
    }

    fn cluster(&mut self, label: &str, style: &str, fill: impl FnOnce(&mut Self)) {
        self.count += 1;
        _ = writeln!(self.nodes, "subgraph cluster_{} {{\nlabel={label:?}; {style}", self.count);
        fill(self);
        self.nodes.push_str("}\n");
    }

    /// `Debug` quotes a text as Graphviz does, so a user's name stays a label.
    fn node(&mut self, label: impl Display, style: &str) -> Node {
        self.count += 1;
        _ = writeln!(self.nodes, "n{} [label={:?}, {style}]", self.count, label.to_string());
        self.count
    }

    fn edge(&mut self, from: Option<Node>, to: Option<Node>) {
        if let (Some(from), Some(to)) = (from, to) {
            _ = writeln!(self.edges, "n{from} -> n{to}");
        }
    }
}

/// For each parameter of a kernel, whether it may be written.
fn written(kernel: &KernelText) -> impl Iterator<Item = bool> {
    kernel.code[..kernel.parameters_end]
        .split(',')
        .map(|parameter| parameter.contains('*') && !parameter.contains("const "))
}
