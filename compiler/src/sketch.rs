//! What a fused kernel computes, without its indices: as much of its nest as a drawing needs.

use crate::{
    kernel::{Form, Nest},
    plan::{Argument, BufferId},
};

/// The terms of a kernel. Arrays are named by their positions among its arguments, so it serves every launch.
#[derive(Clone, Debug)]
pub struct Sketch {
    /// Its terms, operands first.
    pub marks: Vec<Mark>,
    /// Each term that is stored, and the argument that receives it.
    pub stores: Vec<(usize, usize)>,
}

/// One term.
#[derive(Clone, Debug)]
pub struct Mark {
    /// Its operation, unless it is only an element of an argument.
    pub label: Option<String>,
    /// The terms that it is computed from.
    pub operands: Vec<usize>,
    /// The argument that it reads.
    pub reads: Option<usize>,
}

impl Sketch {
    /// The sketch of nests that are launched together, with `arguments`.
    pub fn of(nests: &[&Nest], arguments: &[Argument]) -> Sketch {
        let mut sketch = Sketch { marks: Vec::new(), stores: Vec::new() };
        nests.iter().for_each(|nest| sketch.add(nest, arguments));
        sketch
    }

    fn add(&mut self, nest: &Nest, arguments: &[Argument]) {
        let first = self.marks.len();
        let position = |wanted: Argument| arguments.iter().position(|&argument| argument == wanted);
        let buffer = |id: BufferId| position(Argument::Buffer(id));
        let named = |label: &str| Some(label.to_owned());
        let mark = |form: &Form| {
            let (label, reads) = match form {
                Form::Load(id, _) => (None, buffer(*id)),
                Form::Argument(number @ Argument::Number(_)) => (None, position(*number)),
                Form::Gather(lookup) => (named("gather"), buffer(lookup.buffer)),
                Form::Literal(value) => (Some(value.to_string()), None),
                Form::Apply(op, _) => (named(op.name()), None),
                Form::Fold(reduction) => (Some(format!("reduce {:?}", reduction.reducer)), None),
                Form::Argument(_) => (named("size"), None),
                Form::Position(_) | Form::IsZero(_) | Form::Whereabouts(_) => (named("position"), None),
                Form::Check(..) => (named("check"), None),
                Form::Steps(_) => (named("loop"), None),
                Form::Carried(..) => (named("state"), None),
                Form::Neighbour(..) => (named("neighbour"), None),
                Form::Final(..) => (named("last state"), None),
            };
            Mark { label, operands: form.operands().iter().map(|term| first + term.0).collect(), reads }
        };
        self.marks.extend(nest.terms.iter().map(|(_, term)| mark(&term.form)));
        let mut stores: Vec<_> =
            nest.outputs.iter().filter_map(|output| Some((first + output.value.0, buffer(output.buffer)?))).collect();
        if let (Some(bins), [(value, _)]) = (&nest.bins, &mut stores[..]) {
            let label = Some(format!("scatter {:?}", bins.reducer));
            self.marks.push(Mark { label, operands: vec![first + bins.bin.0, *value], reads: None });
            *value = self.marks.len() - 1;
        }
        self.stores.extend(stores);
    }
}
