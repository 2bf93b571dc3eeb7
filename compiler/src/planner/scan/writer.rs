//! What every kind of scan kernel is written with: statements, and tuples of components.

use super::{Extents, Level, Source, Task};
use crate::{
    graph::{DType, Graph, Id, Op, Pointwise, Scalar},
    kernel::{
        Access, Expr, ExprKind, IndexOp, IndexOperand, Kernel, PAGE_BYTES, Pattern, Role, Statement, Type, Var,
        Variable,
    },
    plan::Argument,
};

/// One value for each component.
pub type Tuple = Vec<Expr>;

/// A buffer or a local array of each component.
pub type Arrays = Vec<Array>;

/// Memory that holds elements of one type.
#[derive(Clone, Copy)]
pub struct Array {
    memory: Var,
    dtype: DType,
}

/// A value that may be missing, as what precedes the first element is.
pub struct Maybe {
    pub value: Tuple,
    pub exists: Expr,
}

pub struct Writer<'a> {
    level: &'a Level<'a>,
    kernel: Kernel,
    /// How many neighbouring columns an access covers, and how many of them exist.
    pub lanes: Option<(usize, Expr)>,
    /// How far ahead of an access a CPU fetches memory early, if not by a page.
    pub ahead: Option<Expr>,
    sources: Arrays,
    /// Empty unless several tasks share a row and prefixes are written.
    carries: Arrays,
    outputs: Vec<Option<Array>>,
    pub writes_prefixes: bool,
}

/// The type in which memory holds an element.
fn stored(dtype: DType) -> DType {
    if dtype == DType::Bool { DType::U8 } else { dtype }
}

fn stem_of(variable: &Variable) -> &str {
    variable.name.trim_end_matches(char::is_numeric)
}

/// Whether one index is below another.
pub fn less(a: &Expr, b: &Expr) -> Expr {
    Expr::apply(Pointwise::Lt, &[a, b])
}

/// Whether an index is above zero.
pub fn is_positive(index: &Expr) -> Expr {
    less(&Expr::integer(index.ty.dtype, 0), index)
}

impl<'a> Writer<'a> {
    pub fn new(level: &'a Level<'a>, task: &Task) -> Writer<'a> {
        let (outputs, carries, writes_prefixes) = match *task {
            Task::Totals(outputs) => (outputs, &[][..], false),
            Task::Prefixes(outputs, carries) => (outputs, carries, true),
        };
        let kernel = Kernel { family: if writes_prefixes { "scan" } else { "totals" }, ..Kernel::default() };
        let mut w = Writer {
            level,
            kernel,
            lanes: None,
            ahead: None,
            sources: vec![],
            carries: vec![],
            outputs: vec![],
            writes_prefixes,
        };
        for source in &level.sources {
            let array = w.array("in", source.dtype, Role::Input(Argument::Buffer(source.buffer)));
            w.sources.push(array);
        }
        for (component, dtype) in level.dtypes().enumerate() {
            let carry = carries.get(component).map(|&id| w.array("carries", dtype, Role::Input(Argument::Buffer(id))));
            let output = outputs[component].map(|id| w.array("out", dtype, Role::Output(Argument::Buffer(id))));
            w.carries.extend(carry);
            w.outputs.push(output);
        }
        w
    }

    pub fn extents(&self) -> Extents {
        self.level.extents
    }

    /// Whether the combiner is one addition, whose order changes only the rounding, and that is free to change.
    pub fn may_reorder(&self) -> bool {
        let combine = self.level.combine;
        let (&[result], false) = (combine.results(), self.level.imitates_walk) else { return false };
        combine[result].op == Op::Pointwise(Pointwise::Add) && combine[result].operands[..] == *combine.parameters()
    }

    pub fn finish(self, groups: usize, group_size: usize) -> Kernel {
        Kernel { groups, group_size, ..self.kernel }
    }

    fn variable(&mut self, stem: &str, ty: Type, role: Role) -> Var {
        let variables = &mut self.kernel.variables;
        let namesakes = variables.iter().filter(|other| stem_of(other) == stem).count();
        let name = if namesakes == 0 { stem.into() } else { format!("{stem}{namesakes}") };
        variables.push(Variable { name, ty, role });
        Var(variables.len() - 1)
    }

    fn array(&mut self, stem: &str, dtype: DType, role: Role) -> Array {
        Array { memory: self.variable(stem, stored(dtype).into(), role), dtype }
    }

    /// A local array of this length for each component.
    pub fn local(&mut self, stem: &str, len: usize) -> Arrays {
        self.level.dtypes().map(|dtype| self.array(stem, dtype, Role::Local(len))).collect()
    }

    /// A private array of this length for each component, full of zeros.
    pub fn private(&mut self, stem: &str, len: usize) -> Arrays {
        let arrays = self.level.dtypes().map(|dtype| self.array(stem, dtype, Role::Private(len))).collect();
        let range = [0, len as i64].map(|slot| Expr::integer(DType::I32, slot));
        self.repeat("slot", range, 1, |w, slot| w.store(&arrays, &slot, &w.zeros()));
        arrays
    }

    /// A size that comes with the launch.
    pub fn size(&mut self, name: &str, size: usize) -> Expr {
        self.argument(name, Scalar::new(size as i64))
    }

    fn argument(&mut self, name: &str, value: Scalar) -> Expr {
        let role = Role::Number(Argument::Scalar(value));
        let known = self.kernel.variables.iter().position(|other| other.role == role && stem_of(other) == name);
        let var = known.map_or_else(|| self.variable(name, value.dtype().into(), role), Var);
        Expr::new(value.dtype(), ExprKind::Var(var))
    }

    /// The same, but 1 is spelled, which spares the divisions by it.
    pub fn size_or_one(&mut self, name: &str, size: usize) -> Expr {
        if size == 1 { Expr::integer(DType::I64, 1) } else { self.size(name, size) }
    }

    /// The range of tasks that the work-item `item` takes, if each takes a `batch` of `count`.
    pub fn tasks(&mut self, item: Expr, batch: Expr, count: usize) -> [Expr; 2] {
        let (first, count) = (self.define("first", item * &batch), self.size("tasks", count));
        [first.clone(), self.define("last", (first + batch).index(IndexOp::Min, count))]
    }

    /// The quotient and the remainder of two indices.
    pub fn divide(&mut self, stems: [&str; 2], number: &Expr, divisor: &Expr) -> [Expr; 2] {
        if divisor.as_integer() == Some(1) {
            return [number.clone(), Expr::integer(number.ty.dtype, 0)];
        }
        [self.define(stems[0], number / divisor), self.define(stems[1], number % divisor)]
    }

    pub fn push(&mut self, statement: Statement) {
        self.kernel.body.push(statement);
    }

    /// A new variable that holds `value`.
    pub fn define(&mut self, stem: &str, value: Expr) -> Expr {
        let (ty, var) = (value.ty, self.variable(stem, value.ty, Role::Value));
        self.push(Statement::Let(var, value));
        Expr::new(ty, ExprKind::Var(var))
    }

    /// `value` by a name, unless it is as short as one.
    pub fn named(&mut self, stem: &str, value: Expr) -> Expr {
        if matches!(*value.kind, ExprKind::Var(_) | ExprKind::Constant(_)) { value } else { self.define(stem, value) }
    }

    pub fn define_all(&mut self, stem: &str, values: Tuple) -> Tuple {
        values.into_iter().map(|value| self.define(stem, value)).collect()
    }

    /// Changes variables that [`define_all`](Self::define_all) gave, to values that do not read them.
    pub fn assign(&mut self, variables: &Tuple, values: Tuple) {
        for (variable, value) in variables.iter().zip(values) {
            let ExprKind::Var(var) = *variable.kind else { unreachable!("only variables are assigned") };
            self.push(Statement::Assign(var, value));
        }
    }

    fn block(&mut self, write: impl FnOnce(&mut Self)) -> Vec<Statement> {
        let outer = std::mem::take(&mut self.kernel.body);
        write(self);
        std::mem::replace(&mut self.kernel.body, outer)
    }

    pub fn repeat(
        &mut self,
        stem: &str,
        range: [Expr; 2],
        step: impl IndexOperand,
        write: impl FnOnce(&mut Self, Expr),
    ) {
        self.unrolled(stem, range, step, 1, write);
    }

    /// As `repeat`, asking the driver to write out so many steps.
    pub fn unrolled(
        &mut self,
        stem: &str,
        [start, end]: [Expr; 2],
        step: impl IndexOperand,
        unroll: usize,
        write: impl FnOnce(&mut Self, Expr),
    ) {
        let (counter, step) = (self.variable(stem, start.ty, Role::Value), step.beside(&start));
        let body = self.block(|w| write(w, Expr::new(start.ty, ExprKind::Var(counter))));
        self.push(Statement::For { counter, start, end, step, unroll, body });
    }

    /// Writes statements that run only if `test`, when there is one, holds.
    pub fn only_if(&mut self, test: Option<Expr>, write: impl FnOnce(&mut Self)) {
        let Some(test) = test else { return write(self) };
        let body = self.block(write);
        self.push(Statement::If(test, body));
    }

    fn width(&self) -> usize {
        self.lanes.as_ref().map_or(1, |(width, _)| *width)
    }

    fn access(&self, array: Array, at: &Expr) -> Access {
        let page = Expr::integer(DType::I32, (PAGE_BYTES / array.dtype.bytes()) as i64);
        let pattern = match (&self.lanes, self.kernel.variables[array.memory.0].role) {
            (Some((_, live)), Role::Input(_) | Role::Output(_)) => {
                Pattern::Run { live: live.clone(), ahead: self.ahead.clone().or(Some(page)) }
            }
            _ => Pattern::Whole,
        };
        Access { memory: array.memory, at: at.clone(), pattern }
    }

    fn read(array: Array, lanes: usize, access: Access) -> Expr {
        let value = Expr::new(Type { dtype: stored(array.dtype), lanes }, ExprKind::Load(access));
        let zero = Expr::constant(Scalar::zero(DType::U8));
        if array.dtype == DType::Bool { Expr::apply(Pointwise::Ne, &[&value, &zero]) } else { value }
    }

    pub fn load(&mut self, stem: &str, arrays: &Arrays, at: &Expr) -> Tuple {
        let values = arrays.iter().map(|&array| Self::read(array, self.width(), self.access(array, at))).collect();
        self.define_all(stem, values)
    }

    fn write(&mut self, array: Array, at: &Expr, value: &Expr) {
        self.push(Statement::Store(
            self.access(array, at),
            Expr::apply(Pointwise::Cast(stored(array.dtype)), &[value]),
        ));
    }

    pub fn store(&mut self, arrays: &Arrays, at: &Expr, values: &Tuple) {
        arrays.iter().zip(values).for_each(|(&array, value)| self.write(array, at, value));
    }

    /// Writes the components that are wanted.
    pub fn output(&mut self, at: &Expr, values: &Tuple) {
        for (array, value) in self.outputs.clone().into_iter().zip(values) {
            array.into_iter().for_each(|array| self.write(array, at, value));
        }
    }

    /// The tuple at one position of the scanned arrays.
    pub fn element(&mut self, at: &Expr) -> Tuple {
        let read = |(&array, source): (&Array, &Source)| match source.is_uniform {
            true => {
                let access = Access { memory: array.memory, at: Expr::integer(DType::I32, 0), pattern: Pattern::Whole };
                Self::read(array, 1, access).splat(self.width())
            }
            false => Self::read(array, self.width(), self.access(array, at)),
        };
        let values = self.sources.iter().zip(&self.level.sources).map(read).collect();
        let values = self.define_all("x", values);
        self.level.elements.map_or(values.clone(), |elements| self.call(elements, &values))
    }

    /// Whether it is given the scanned totals of the chunks.
    pub fn has_carries(&self) -> bool {
        !self.carries.is_empty()
    }

    /// One of those, if it is.
    pub fn load_carry(&mut self, at: &Expr) -> Option<Tuple> {
        self.has_carries().then(|| self.load("carry", &self.carries.clone(), at))
    }

    /// A tuple that is never chosen, for a variable to start from.
    pub fn zeros(&self) -> Tuple {
        self.level.dtypes().map(|dtype| Expr::constant(Scalar::zero(dtype)).splat(self.width())).collect()
    }

    /// The combiner. Its results are new variables.
    pub fn combine(&mut self, earlier: &Tuple, later: &Tuple) -> Tuple {
        self.call(self.level.combine, &[&earlier[..], later].concat())
    }

    /// `later`, after `earlier` if that exists.
    pub fn extend(&mut self, earlier: &Maybe, later: &Tuple) -> Tuple {
        let joined = self.combine(&earlier.value, later);
        self.choose(&earlier.exists, &joined, later)
    }

    /// As `extend`, where there may be nothing earlier at all.
    pub fn extend_if_any(&mut self, earlier: Option<&Maybe>, later: &Tuple) -> Tuple {
        earlier.map_or_else(|| later.clone(), |earlier| self.extend(earlier, later))
    }

    /// Both in order, or the one that exists.
    pub fn join(&mut self, earlier: Option<&Maybe>, later: &Maybe) -> Maybe {
        let Some(earlier) = earlier else { return Maybe { value: later.value.clone(), exists: later.exists.clone() } };
        let both = self.extend(earlier, &later.value);
        let exists = self.define("follows", Expr::apply(Pointwise::Or, &[&earlier.exists, &later.exists]));
        Maybe { value: self.choose(&later.exists, &both, &earlier.value), exists }
    }

    /// One tuple or the other.
    pub fn choose(&mut self, test: &Expr, then: &Tuple, otherwise: &Tuple) -> Tuple {
        let choices = then.iter().zip(otherwise).map(|(a, b)| Expr::apply(Pointwise::Select, &[test, a, b]));
        self.define_all("y", choices.collect())
    }

    /// A graph of scalars, inlined. Its results are new variables.
    fn call(&mut self, function: &Graph, arguments: &[Expr]) -> Tuple {
        let mut values: Vec<Expr> = Vec::new();
        for (_, node) in function.nodes() {
            let operands: Vec<_> = node.operands.iter().map(|id| &values[id.index()]).collect();
            values.push(match node.op {
                Op::Parameter(number) => arguments[number].clone(),
                Op::Literal(value) => Expr::new(value.dtype(), ExprKind::Literal(value)).splat(self.width()),
                Op::Size(value) => self.argument("number", value).splat(self.width()),
                Op::Pointwise(Pointwise::Barrier) => operands[0].clone(),
                Op::Pointwise(op) => self.define("t", Expr::apply(op, &operands)),
                ref op => unreachable!("`{op}` is no arithmetic on scalars"),
            });
        }
        let own = |id: &Id| match function[*id].op {
            Op::Pointwise(op) if op != Pointwise::Barrier => values[id.index()].clone(),
            _ => self.define("t", values[id.index()].clone()),
        };
        function.results().iter().map(own).collect()
    }
}
