//! What an operation of the library uses to check its operands and add its nodes.

use std::fmt;

use smallvec::SmallVec;

use super::{
    Length, Lengths, Value,
    limits::check_size,
    scope::{Trace, with_trace},
};
use crate::{
    error::{ErrorKind, Report},
    graph::{ArrayType, Builder, DType, Id, MAX_RANK, Op, Scalar, Shape, Site, check_limits},
};

/// One call of an operation, at one place in the user's program.
pub struct Tracer<'t> {
    pub(super) trace: &'t mut Trace,
    operation: &'static str,
    site: Site,
}

/// An operand, as a node of the graph that is being traced. It prints as its type.
#[derive(Clone, Debug)]
pub struct Input {
    /// Its node.
    pub id: Id,
    /// Its extents, which for a padded axis is the bound.
    pub shape: Shape,
    /// Its padded axes, and their real lengths.
    padding: SmallVec<[(usize, Id); 1]>,
    value: Value,
}

impl Input {
    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.value.dtype
    }

    /// The number of its axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// It as a value.
    pub fn value(&self) -> Value {
        self.value
    }

    /// Whether the length of some axis is known only on the device.
    pub fn is_padded(&self) -> bool {
        !self.padding.is_empty()
    }

    /// The length of an axis.
    pub fn length(&self, axis: usize) -> Length {
        let actual = self.padding.iter().find(|(padded, _)| *padded == axis).map(|(_, actual)| *actual);
        Length { bound: self.shape[axis], actual }
    }

    /// The length of each axis.
    pub fn lengths(&self) -> Lengths {
        (0..self.rank()).map(|axis| self.length(axis)).collect()
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}[{}]", self.dtype(), self.lengths().iter().map(Length::to_string).collect::<Vec<_>>().join(", "))
    }
}

/// Why an operation was refused, and the shape that its result most likely had.
#[derive(Debug)]
pub struct Mistake(Box<(Report, Shape)>);

impl Mistake {
    /// States the rule, or what to write instead.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Mistake {
        self.0.0 = self.0.0.with_note(hint);
        self
    }

    /// Sets the shape that tracing goes on with, which is otherwise the first operand's.
    pub fn with_shape(mut self, shape: &[usize]) -> Mistake {
        self.0.1 = shape.into();
        self
    }
}

/// Runs `f` for the user's call of `operation`, and keeps its mistake, if any. `None` then, and outside a trace.
///
/// `f` must not use an `Expr`'s methods or run the user's code: the trace is lent to it.
pub fn inspect<R>(operation: &'static str, site: Site, f: impl FnOnce(&mut Tracer) -> Result<R, Mistake>) -> Option<R> {
    check_size(site);
    with_trace(|trace| {
        let mut tracer = Tracer::new(trace, operation, site);
        let result = f(&mut tracer).map_err(|mistake| tracer.keep_mistake(mistake)).ok();
        tracer.resolve_padding();
        result
    })?
}

/// As [`inspect`], for an operation that makes an array. After a mistake it is a placeholder of this type and rank.
pub fn record(
    operation: &'static str,
    site: Site,
    (dtype, rank): (DType, Option<usize>),
    build: &mut dyn FnMut(&mut Tracer) -> Result<Id, Mistake>,
) -> Value {
    check_size(site);
    let recorded = with_trace(|trace| {
        let mut tracer = Tracer::new(trace, operation, site);
        let id = build(&mut tracer).unwrap_or_else(|mistake| {
            let (report, shape) = *mistake.0;
            tracer.keep(report);
            let fits = rank.is_none_or(|rank| rank == shape.len()) && check_limits(&shape).is_ok();
            tracer.placeholder(dtype, &if fits { shape } else { Shape::from_elem(1, rank.unwrap_or(0)) })
        });
        tracer.resolve_padding();
        tracer.value(id)
    });
    recorded.unwrap_or(Value { node: None, site, dtype, rank: rank.unwrap_or(0) as u8 })
}

/// An array of about this type for tracing to go on with, after a mistake has been kept.
pub fn stand_in(ty: &ArrayType, site: Site) -> Value {
    let kind = (ty.dtype, Some(ty.rank().min(MAX_RANK)));
    record("", site, kind, &mut |tracer| Err(tracer.mistake("an earlier mistake", "", &[]).with_shape(&ty.shape)))
}

impl Value {
    /// Where the user made it.
    pub fn site(self) -> Site {
        self.site
    }

    /// Its element type and rank, as [`record`] takes them.
    pub fn kind(self) -> (DType, Option<usize>) {
        (self.dtype, Some(self.rank.into()))
    }

    /// Its type. That of a value which cannot be used here is made up, and the mistake is kept.
    #[track_caller]
    pub fn ty(self) -> ArrayType {
        let known = inspect("dim", Site::caller(), |tracer| match tracer.trace.node(self) {
            Some(id) => Ok(tracer.trace.graph[id].ty.clone()),
            None => Err(tracer.stray(self)),
        });
        known.unwrap_or_else(|| ArrayType { dtype: self.dtype, shape: Shape::from_elem(1, self.rank.into()) })
    }

    /// It as an operand, if its scope is open. Asking is never a mistake.
    pub(super) fn peek(self) -> Option<Input> {
        with_trace(|trace| trace.node(self).map(|_| Tracer::new(trace, "", self.site).input(self)))?
    }
}

impl<'t> Tracer<'t> {
    pub(super) fn new(trace: &'t mut Trace, operation: &'static str, site: Site) -> Tracer<'t> {
        Tracer { site: trace.client.unwrap_or(site), trace, operation }
    }

    /// The name that the user called.
    pub fn operation(&self) -> &'static str {
        self.operation
    }

    /// A value as an operand. One that cannot be used here is a mistake, and a placeholder takes its place.
    pub fn input(&mut self, value: Value) -> Input {
        self.resolve_padding();
        self.resolved_input(value)
    }

    /// A node as an operand.
    pub fn operand(&mut self, id: Id) -> Input {
        self.input(self.value(id))
    }

    /// A node as an operand that diagnostics trace back to `x`.
    pub fn instead_of(&mut self, x: &Input, id: Id) -> Input {
        let mut input = self.operand(id);
        input.value.site = x.value.site;
        input
    }

    pub(super) fn resolved_input(&mut self, value: Value) -> Input {
        let id = self.trace.node(value).unwrap_or_else(|| {
            self.keep_mistake(self.stray(value));
            self.placeholder(value.dtype, &Shape::from_elem(1, value.rank.into()))
        });
        let shape = self.trace.graph[id].ty.shape.clone();
        let Some(padded) = self.trace.padding.get(id) else {
            return Input { id, shape, padding: SmallVec::new(), value };
        };
        let padding: SmallVec<_> =
            padded.axes().filter_map(|axis| Some((axis, padded.lengths[axis].actual?))).collect();
        Input { id: if padding.is_empty() { padded.array } else { id }, shape, padding, value }
    }

    /// A node as a value of the innermost scope.
    pub fn value(&self, id: Id) -> Value {
        self.trace.value(id, self.site)
    }

    /// What the window of a stencil has read so far: shifted arrays, each with the placeholder of its element.
    pub fn neighbours(&mut self, centre: Id) -> &mut Vec<(Id, Id)> {
        self.trace.neighbours.entry(centre).or_default()
    }

    /// Adds nodes that are already known to be well typed.
    pub fn builder(&mut self) -> Builder<'_> {
        self.trace.graph.at(self.site)
    }

    /// Adds a node, or else reports the graph's own rule. Likely mistakes deserve a better message first.
    pub fn add(&mut self, op: Op, operands: &[Id]) -> Result<Id, Mistake> {
        self.trace.graph.try_add(op, operands, self.site).map_err(|rule| {
            let builder = self.builder();
            let types: Vec<_> = operands.iter().take(4).map(|&id| builder.ty(id).to_string()).collect();
            let label = if types.is_empty() { "called here".into() } else { format!("on {}", types.join(", ")) };
            self.mistake(format!("`{}` cannot make this array", self.operation), label, &[]).with_hint(rule)
        })
    }

    /// A mistake in this call, with a label there and one where each of `operands` came from.
    pub fn mistake(&self, message: impl Into<String>, label: impl Into<String>, operands: &[&Input]) -> Mistake {
        let mut report = Report::new(ErrorKind::Trace, message).with_label(self.site, label);
        for operand in operands {
            report = match self.parameter_name(operand.value) {
                Some(name) => report.with_label(operand.value.site, format!("{name} is {operand}")),
                // An operator shares its site with the operators in its left operand.
                None if operand.value.site == self.site => report,
                None => report.with_label(operand.value.site, format!("this is {operand}")),
            };
        }
        Mistake(Box::new((report, operands.first().map(|operand| operand.shape.clone()).unwrap_or_default())))
    }

    fn parameter_name(&self, value: Value) -> Option<&str> {
        let node = &self.trace.graph[self.trace.node(value)?];
        match node.op {
            Op::Parameter(number) if node.site == value.site => Some(&self.trace.parameter_names[number]),
            _ => None,
        }
    }

    fn stray(&self, value: Value) -> Mistake {
        let (message, origin, hint) = match value.node {
            None => (
                "an `Expr` was made outside any compiled function",
                "made here, while nothing was being traced",
                "make it inside the function, or pass its data as an argument",
            ),
            Some(_) => (
                "an `Expr` is used outside the function or closure that made it",
                "made here, in another function, or in a run that is over",
                "an `Expr` leaves its function or closure only by being returned",
            ),
        };
        let label = if self.operation == "return" { "returned by the function traced here" } else { "used here" };
        let report = Report::new(ErrorKind::Trace, message).with_label(self.site, label).with_label(value.site, origin);
        Mistake(Box::new((report, Shape::new()))).with_hint(hint)
    }

    pub(super) fn keep_mistake(&mut self, mistake: Mistake) {
        self.keep(mistake.0.0);
    }

    fn keep(&mut self, report: Report) {
        self.trace.first_mistake.get_or_insert(report);
    }

    fn placeholder(&mut self, dtype: DType, shape: &[usize]) -> Id {
        self.builder().full(shape, Scalar::zero(dtype))
    }
}
