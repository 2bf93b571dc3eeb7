//! Takes from a kernel's statements the arithmetic that leads to positions in its buffers.
//!
//! It assumes that every statement runs. It knows nothing of a variable that changes, and of an integer that is loaded
//! only what a clamp or a test of its range tells.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    footprint::{ANY, Footprint, Reach, Span, Value, ValueId},
    graph::{DType, Pointwise, Scalar, Site},
    kernel::{Access, Expr, ExprKind, IndexOp, Kernel, Pattern, Role, Statement, Var, Variable},
    plan::{Argument, BufferId},
};

const UNKNOWN: ValueId = ValueId(0);

pub fn footprint(kernel: &Kernel, site: Site) -> Footprint {
    let mut survey = Survey {
        kernel,
        footprint: Footprint { values: Vec::new(), arrays: Vec::new(), site, indexed: None },
        known: FxHashMap::default(),
        variables: vec![UNKNOWN; kernel.variables.len()],
        changing: FxHashSet::default(),
    };
    survey.add(Value::Within(ANY));
    for (position, variable) in kernel.variables.iter().enumerate() {
        if let Role::Number(Argument::Scalar(number)) = variable.role {
            survey.variables[position] = survey.number(number);
        } else if let Some(array) = survey.array(Var(position)) {
            array.is_written |= matches!(variable.role, Role::Output(_));
        }
    }
    survey.find_changing(&kernel.body);
    survey.block(&kernel.body);
    survey.footprint
}

/// The buffer that a variable points to, if it does.
pub fn buffer_of(variable: &Variable) -> Option<BufferId> {
    if let Role::Input(argument) | Role::Output(argument) = variable.role { argument.buffer() } else { None }
}

struct Survey<'k> {
    kernel: &'k Kernel,
    footprint: Footprint,
    known: FxHashMap<Value, ValueId>,
    variables: Vec<ValueId>,
    /// The variables that are assigned to. A pointer that moves to a loop's row is one.
    changing: FxHashSet<usize>,
}

impl Survey<'_> {
    fn add(&mut self, value: Value) -> ValueId {
        let values = &mut self.footprint.values;
        *self.known.entry(value).or_insert_with(|| {
            values.push(value);
            ValueId(values.len() - 1)
        })
    }

    fn number(&mut self, number: Scalar) -> ValueId {
        self.add(Value::Within(integer(number).map_or(ANY, |number| (number, number))))
    }

    fn below(&mut self, count: usize) -> ValueId {
        self.add(Value::Within((0, count as i64 - 1)))
    }

    /// The entry for the buffer that a variable points to, if it does.
    fn array(&mut self, pointer: Var) -> Option<&mut Reach> {
        let (variable, arrays) = (&self.kernel.variables[pointer.0], &mut self.footprint.arrays);
        let (buffer, element_bytes) = (buffer_of(variable)?, variable.ty.dtype.bytes());
        if arrays.iter().all(|array| array.buffer != buffer) {
            arrays.push(Reach::new(buffer, element_bytes));
        }
        arrays.iter_mut().find(|array| array.buffer == buffer)
    }

    fn find_changing(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Assign(var, _) => drop(self.changing.insert(var.0)),
                Statement::For { body, .. } | Statement::Forever(body) | Statement::If(_, body) => {
                    self.find_changing(body)
                }
                _ => {}
            }
        }
    }

    fn define(&mut self, var: Var, value: ValueId) {
        self.variables[var.0] = if self.changing.contains(&var.0) { UNKNOWN } else { value };
    }

    fn block(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Let(var, value) | Statement::Assign(var, value) => {
                    let value = self.value(value);
                    self.define(*var, value);
                }
                Statement::Store(access, value) | Statement::Atomic(_, access, value) => {
                    self.value(value);
                    self.access(access, value.ty.lanes);
                }
                Statement::For { counter, start, end, step, body, .. } => {
                    let [start, end, _] = [start, end, step].map(|x| self.value(x));
                    let value = self.add(Value::Counter(start, end));
                    self.define(*counter, value);
                    self.block(body);
                }
                Statement::If(test, body) => {
                    self.value(test);
                    let before = self.assume(test);
                    self.block(body);
                    before.into_iter().rev().for_each(|(var, value)| self.variables[var.0] = value);
                }
                Statement::Forever(body) => self.block(body),
                Statement::Break | Statement::Return | Statement::Barrier => {}
            }
        }
    }

    /// Bounds the variables that a test proves to be in range, as a scatter's bins are. Gives what was known before.
    fn assume(&mut self, test: &Expr) -> Vec<(Var, ValueId)> {
        match &*test.kind {
            ExprKind::Apply(Pointwise::And, both) => both.iter().flat_map(|test| self.assume(test)).collect(),
            ExprKind::Apply(Pointwise::Lt, sides) => {
                let (Some(x), Some(count)) = (before_unsigned(&sides[0]), before_unsigned(&sides[1])) else {
                    return vec![];
                };
                let ExprKind::Var(x) = *x.kind else { return vec![] };
                let (before, zero, count) = (self.variables[x.0], self.below(1), self.value(count));
                if self.footprint.values[count.0].constant().is_none_or(i64::is_negative) {
                    return vec![];
                }
                let bounded = self.add(Value::Counter(zero, count));
                self.define(x, bounded);
                vec![(x, before)]
            }
            _ => vec![],
        }
    }

    fn access(&mut self, Access { memory, at, pattern }: &Access, lanes: usize) {
        let first = if self.changing.contains(&memory.0) { UNKNOWN } else { self.value(at) };
        let width = match pattern {
            Pattern::Whole | Pattern::Aligned | Pattern::Run { .. } => self.below(lanes),
            Pattern::Strided { stride, .. } => {
                let (lanes, stride) = (self.below(lanes), self.value(stride));
                self.add(Value::Apply(IndexOp::Mul, lanes, stride))
            }
            Pattern::Creeping | Pattern::Scattered => self.below(1),
        };
        if let Some(array) = self.array(*memory) {
            array.accesses.push([first, width]);
            array.granule = array.granule.max(if let Pattern::Aligned = pattern { lanes } else { 1 });
        }
    }

    /// What is known of every lane of an expression. It notes the loads on the way.
    fn value(&mut self, expr: &Expr) -> ValueId {
        let value = match &*expr.kind {
            ExprKind::Var(var) => return self.variables[var.0],
            ExprKind::Literal(number) | ExprKind::Constant(number) => return self.number(*number),
            ExprKind::LocalId => return self.below(self.kernel.group_size),
            ExprKind::LaneNumbers => return self.below(expr.ty.lanes),
            ExprKind::LaneBits(x) | ExprKind::LowestBit(x) => {
                self.value(x);
                Value::Within(ANY)
            }
            ExprKind::Splat(x) | ExprKind::Pick(_, x) | ExprKind::Swizzle(x, _) => return self.value(x),
            ExprKind::GroupId => Value::Group,
            ExprKind::Index(op, a, b) => Value::Apply(*op, self.value(a), self.value(b)),
            ExprKind::Load(access) => {
                self.access(access, expr.ty.lanes);
                Value::Within(ANY)
            }
            ExprKind::Join(parts) => {
                let parts: Vec<_> = parts.iter().map(|part| self.value(part)).collect();
                return parts.into_iter().reduce(|a, b| self.add(Value::Either(a, b))).unwrap_or(UNKNOWN);
            }
            ExprKind::Apply(Pointwise::Select, operands) => self.choice(&operands[0], &operands[1], &operands[2]),
            ExprKind::Apply(op, operands) => {
                match (op, &operands.iter().map(|x| self.value(x)).collect::<Vec<_>>()[..]) {
                    (Pointwise::Cast(DType::I64), &[x]) if operands[0].ty.dtype == DType::I32 => return x,
                    (Pointwise::Cast(dtype), &[x]) => Value::Cast(x, span_of(*dtype)),
                    (Pointwise::Minimum, &[a, b]) => Value::Apply(IndexOp::Min, a, b),
                    (Pointwise::Maximum, &[a, b]) => Value::Apply(IndexOp::Max, a, b),
                    _ => Value::Within(ANY),
                }
            }
        };
        // A `u64` may be beyond every span.
        if expr.ty.dtype.is_integer() && expr.ty.dtype != DType::U64 { self.add(value) } else { UNKNOWN }
    }

    /// One of two values. After `x < limit`, which is how an index wraps around, each side knows its own part of `x`.
    fn choice(&mut self, test: &Expr, then: &Expr, otherwise: &Expr) -> Value {
        self.value(test);
        if let ExprKind::Apply(Pointwise::Lt, sides) = &*test.kind
            && let ExprKind::Var(x) = *sides[0].kind
            && sides[0].ty.dtype.is_signed()
        {
            let (all, limit) = (self.variables[x.0], self.value(&sides[1]));
            let mut given = |known: Value, side: &Expr| {
                self.variables[x.0] = self.add(known);
                let value = self.value(side);
                self.variables[x.0] = all;
                value
            };
            let chosen =
                Value::Either(given(Value::Below(all, limit), then), given(Value::NotBelow(all, limit), otherwise));
            // A load on either side may run whichever is chosen.
            self.value(then);
            self.value(otherwise);
            return chosen;
        }
        Value::Either(self.value(then), self.value(otherwise))
    }
}

/// The integer that an expression makes unsigned and no narrower, if it does.
fn before_unsigned(expr: &Expr) -> Option<&Expr> {
    let ExprKind::Apply(Pointwise::Cast(to @ (DType::U32 | DType::U64)), operands) = &*expr.kind else { return None };
    operands.first().filter(|x| x.ty.dtype.is_integer() && x.ty.dtype.bytes() <= to.bytes())
}

fn integer(number: Scalar) -> Option<i64> {
    match number.dtype() {
        DType::I32 => Some(number.get::<i32>().into()),
        DType::U32 => Some(number.get::<u32>().into()),
        DType::I64 => Some(number.get()),
        _ => None,
    }
}

/// The numbers of an integer type, or more.
fn span_of(dtype: DType) -> Span {
    match 8 * dtype.bytes() {
        64 => ANY,
        bits if dtype.is_signed() => (-1 << (bits - 1), (1 << (bits - 1)) - 1),
        bits => (0, (1 << bits) - 1),
    }
}
