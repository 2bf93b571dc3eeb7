//! One kernel's statements and expressions as text.

use std::{fmt::Write, ops::Range};

use super::{
    library::{Library, Spelled, lane_numbers, literal},
    operations::{Spelling, may_negate, spelling},
};
use crate::{
    graph::{DType, Pointwise, Reducer, Scalar},
    kernel::{Access, Expr, ExprKind, IndexOp, Kernel, Pattern, Role, Statement, Type, Var, Variable, is_elementary},
    target::Processor,
};

/// A kernel from the bracket after its name.
#[derive(Default)]
pub struct Printed {
    pub text: String,
    pub parameters_end: usize,
    pub literals: Vec<(Range<usize>, Scalar)>,
}

/// How tightly an expression holds together. Operators that readers rank differently are all bracketed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    Loose,
    Sum,
    Product,
    Prefix,
    Primary,
}

struct Printer<'k, 'l, 'm> {
    kernel: &'k Kernel,
    library: &'l mut Library<'m>,
    out: Printed,
    depth: usize,
}

/// Appends formatted text.
macro_rules! put {
    ($printer:expr, $($format:tt)*) => {{ let _ = write!($printer.out.text, $($format)*); }};
}

pub fn print(kernel: &Kernel, library: &mut Library) -> Printed {
    let mut printer = Printer { kernel, library, out: Printed::default(), depth: 1 };
    printer.signature();
    for Variable { name, ty, role } in &kernel.variables {
        printer.library.mention(*ty);
        match role {
            Role::Local(len) => {
                put!(printer, "    local {} {name}[{len}] __attribute__((aligned(16)));\n", Spelled(*ty))
            }
            Role::Private(len) => put!(printer, "    {} {name}[{len}] __attribute__((aligned(64)));\n", Spelled(*ty)),
            _ => {}
        }
    }
    kernel.body.iter().for_each(|statement| printer.statement(statement));
    put!(printer, "}}\n");
    printer.out
}

pub fn print_expression(kernel: &Kernel, library: &mut Library, expr: &Expr) -> String {
    let mut printer = Printer { kernel, library, out: Printed::default(), depth: 0 };
    printer.expr(expr, Binding::Loose);
    printer.out.text
}

impl<'k> Printer<'k, '_, '_> {
    fn signature(&mut self) {
        put!(self, "(");
        let mut line_start = 0;
        for (position, (Variable { name, ty, role }, _)) in self.kernel.parameters().into_iter().enumerate() {
            let parameter = match role {
                Role::Input(_) => format!("global const {} *restrict {name}", Spelled(*ty)),
                Role::Output(_) => format!("global {} *restrict {name}", Spelled(*ty)),
                _ => format!("{} {name}", Spelled(*ty)),
            };
            put!(self, "{}", if position > 0 { "," } else { "" });
            if position == 0 || self.out.text.len() - line_start + parameter.len() > 110 {
                line_start = self.out.text.len();
                put!(self, "\n   ");
            }
            put!(self, " {parameter}");
        }
        self.out.parameters_end = self.out.text.len();
        put!(self, ")\n{{\n");
    }

    fn name(&self, var: Var) -> &'k str {
        &self.kernel.variables[var.0].name
    }

    fn indent(&mut self) {
        put!(self, "{:1$}", "", 4 * self.depth);
    }

    fn statement(&mut self, statement: &Statement) {
        self.indent();
        match statement {
            Statement::Let(var, value) => self.assignment(&format!("{} {}", Spelled(value.ty), self.name(*var)), value),
            Statement::Assign(var, value) => self.assignment(self.name(*var), value),
            Statement::Store(access, value) => self.store(access, value),
            Statement::Atomic(reducer, access, value) => {
                let name = if *reducer == Reducer::Sum { "add".into() } else { format!("{reducer:?}").to_lowercase() };
                put!(self, "atomic_{name}(&");
                self.element(access);
                put!(self, ", ");
                self.expr(value, Binding::Loose);
                put!(self, ");\n");
            }
            Statement::For { counter, start, end, step, unroll, body } => {
                if *unroll > 1 {
                    put!(self, "#pragma unroll {unroll}\n");
                    self.indent();
                }
                let name = self.name(*counter);
                put!(self, "for ({} {name} = ", Spelled(start.ty));
                self.expr(start, Binding::Loose);
                put!(self, "; {name} < ");
                self.expr(end, Binding::Sum);
                put!(self, "; {name} += ");
                self.expr(step, Binding::Loose);
                self.block(body);
            }
            Statement::Forever(body) => {
                put!(self, "for (;;");
                self.block(body);
            }
            Statement::Break => put!(self, "break;\n"),
            Statement::Return => put!(self, "return;\n"),
            Statement::If(test, body) => {
                put!(self, "if (");
                self.expr(test, Binding::Loose);
                if let [Statement::Store(access, value)] = &body[..] {
                    put!(self, ") ");
                    self.store(access, value);
                } else {
                    self.block(body);
                }
            }
            Statement::Barrier => put!(self, "barrier(CLK_LOCAL_MEM_FENCE);\n"),
        }
    }

    fn assignment(&mut self, target: &str, value: &Expr) {
        put!(self, "{target} = ");
        self.expr(value, Binding::Loose);
        put!(self, ";\n");
    }

    /// Ends the head of a loop or a branch, and prints its body.
    fn block(&mut self, body: &[Statement]) {
        put!(self, ") {{\n");
        self.depth += 1;
        body.iter().for_each(|statement| self.statement(statement));
        self.depth -= 1;
        self.indent();
        put!(self, "}}\n");
    }

    fn store(&mut self, access: &Access, value: &Expr) {
        match &access.pattern {
            _ if value.ty.lanes == 1 => {
                self.element(access);
                return self.assignment("", value);
            }
            Pattern::Aligned => self.call_on_address("store_aligned", value.ty, access, &[value]),
            Pattern::Whole => self.call_on_address("store_private", value.ty, access, &[value]),
            Pattern::Run { live, ahead: None } => self.call_on_address("store", value.ty, access, &[live, value]),
            Pattern::Run { live, ahead: Some(ahead) } => {
                self.call_on_address("store_ahead", value.ty, access, &[ahead, live, value])
            }
            Pattern::Strided { stride, live } => {
                self.call_on_address("store_strided", value.ty, access, &[stride, live, value])
            }
            Pattern::Creeping | Pattern::Scattered => unreachable!("outputs are affine"),
        }
        put!(self, ";\n");
    }

    fn load(&mut self, access: &Access, ty: Type) {
        match &access.pattern {
            _ if ty.lanes == 1 => self.element(access),
            Pattern::Aligned => self.call_on_address("load_aligned", ty, access, &[]),
            Pattern::Whole => self.call_on_address("load_private", ty, access, &[]),
            Pattern::Run { live, ahead: None } => self.call_on_address("load", ty, access, &[live]),
            Pattern::Run { live, ahead: Some(ahead) } => self.call_on_address("load_ahead", ty, access, &[ahead, live]),
            Pattern::Strided { stride, live } => {
                let function = if matches!(stride.as_integer(), Some(2..=4)) { "load_spaced" } else { "load_strided" };
                self.call_on_address(function, ty, access, &[stride, live])
            }
            Pattern::Creeping | Pattern::Scattered => {
                let name = if matches!(access.pattern, Pattern::Creeping) { "load_creeping" } else { "gather" };
                let (name, memory) =
                    (self.library.function(name, ty), Expr::new(ty.dtype, ExprKind::Var(access.memory)));
                self.call(&name, [&memory, &Expr::apply(Pointwise::Cast(DType::I64), &[&access.at])]);
            }
        }
    }

    fn element(&mut self, access: &Access) {
        put!(self, "{}[", self.name(access.memory));
        self.expr(&access.at, Binding::Loose);
        put!(self, "]");
    }

    fn call_on_address(&mut self, function: &str, ty: Type, access: &Access, rest: &[&Expr]) {
        let function = self.library.function(function, ty);
        put!(self, "{function}(&");
        self.element(access);
        for argument in rest {
            put!(self, ", ");
            self.expr(argument, Binding::Loose);
        }
        put!(self, ")");
    }

    fn call<'e>(&mut self, function: &str, arguments: impl IntoIterator<Item = &'e Expr>) {
        put!(self, "{function}(");
        for (position, argument) in arguments.into_iter().enumerate() {
            put!(self, "{}", if position > 0 { ", " } else { "" });
            self.expr(argument, Binding::Loose);
        }
        put!(self, ")");
    }

    /// Prints something that binds as `own`, in brackets if its place needs more.
    fn bound(&mut self, own: Binding, needed: Binding, print: impl FnOnce(&mut Self)) {
        put!(self, "{}", if own < needed { "(" } else { "" });
        print(self);
        put!(self, "{}", if own < needed { ")" } else { "" });
    }

    fn expr(&mut self, expr: &Expr, needed: Binding) {
        let ty = Spelled(expr.ty);
        self.library.mention(expr.ty);
        match &*expr.kind {
            ExprKind::Var(var) => put!(self, "{}", self.name(*var)),
            ExprKind::Literal(value) | ExprKind::Constant(value) => {
                let start = self.out.text.len();
                put!(self, "{}", literal(*value));
                if matches!(*expr.kind, ExprKind::Literal(_)) && value.dtype() != DType::Bool {
                    self.out.literals.push((start..self.out.text.len(), *value));
                }
            }
            ExprKind::GroupId => self.bound(Binding::Prefix, needed, |p| put!(p, "({ty})get_group_id(0)")),
            ExprKind::LocalId => self.bound(Binding::Prefix, needed, |p| put!(p, "({ty})get_local_id(0)")),
            ExprKind::LaneNumbers => put!(self, "{}", lane_numbers(expr.ty.lanes, self.library.machine)),
            ExprKind::LaneBits(x) | ExprKind::LowestBit(x) => {
                let name = if matches!(*expr.kind, ExprKind::LaneBits(_)) { "lane_bits" } else { "lowest_bit" };
                let name = self.library.function(name, x.ty);
                self.call(&name, [x]);
            }
            ExprKind::Splat(scalar) => self.bound(Binding::Prefix, needed, |p| {
                put!(p, "{}", if scalar.ty.dtype == DType::Bool { "-" } else { "" });
                p.call(&format!("({ty})"), [scalar]);
            }),
            ExprKind::Pick(half, vector) => self.part(vector, &format!("{half:?}").to_lowercase(), expr.ty, needed),
            ExprKind::Swizzle(vector, lanes) => {
                let selector = lanes.iter().fold("s".to_owned(), |selector, lane| format!("{selector}{lane:x}"));
                self.part(vector, &selector, expr.ty, needed);
            }
            ExprKind::Join(parts) => self.bound(Binding::Prefix, needed, |p| p.call(&format!("({ty})"), parts)),
            ExprKind::Load(access) => self.load(access, expr.ty),
            ExprKind::Index(op, a, b) => match op {
                IndexOp::Min => self.call("min", [a, b]),
                IndexOp::Max => self.call("max", [a, b]),
                IndexOp::Add => self.infix(a, "+", b, needed),
                IndexOp::Sub => self.infix(a, "-", b, needed),
                IndexOp::Mul => self.infix(a, "*", b, needed),
                IndexOp::Div => self.infix(a, "/", b, needed),
                IndexOp::Rem => self.infix(a, "%", b, needed),
                IndexOp::Shl => self.infix(a, "<<", b, needed),
                IndexOp::Shr => self.infix(a, ">>", b, needed),
                IndexOp::And => self.infix(a, "&", b, needed),
            },
            ExprKind::Apply(Pointwise::Cast(_), operands) => self.cast(&operands[0], expr.ty, needed),
            ExprKind::Apply(Pointwise::Select, operands) => self.select(operands, needed),
            // A vector's comparison gives lanes as wide as its operands'.
            ExprKind::Apply(op, operands) if op.is_comparison() && has_own_mask(operands[0].ty) => {
                put!(self, "convert_{ty}(");
                self.operation(*op, operands, Binding::Loose);
                put!(self, ")");
            }
            ExprKind::Apply(op, operands)
                if self.library.machine.processor == Processor::Gpu && may_negate(*op, operands) =>
            {
                let opaque = self.library.function("opaque", expr.ty);
                put!(self, "{opaque}(");
                self.operation(*op, operands, Binding::Loose);
                put!(self, ")");
            }
            ExprKind::Apply(op, operands) => self.operation(*op, operands, needed),
        }
    }

    /// Prints some lanes of a vector, which have the type `ty`.
    fn part(&mut self, vector: &Expr, selector: &str, ty: Type, needed: Binding) {
        let is_flag = ty == DType::Bool.into();
        self.bound(if is_flag { Binding::Prefix } else { Binding::Primary }, needed, |p| {
            put!(p, "{}", if is_flag { "-" } else { "" });
            p.expr(vector, Binding::Primary);
            put!(p, ".{selector}");
        });
    }

    fn infix(&mut self, a: &Expr, operator: &str, b: &Expr, needed: Binding) {
        let (own, left, right) = match operator {
            "+" | "-" => (Binding::Sum, Binding::Sum, Binding::Product),
            "*" | "/" | "%" => (Binding::Product, Binding::Product, Binding::Prefix),
            "<" | "<=" | "==" | "!=" => (Binding::Loose, Binding::Sum, Binding::Sum),
            _ => (Binding::Loose, Binding::Prefix, Binding::Prefix),
        };
        // By itself, C widens an `int` beside a `long`, and stretches a scalar beside a vector.
        let (a, b) = match (&*a.kind, &*b.kind) {
            (_, ExprKind::Apply(Pointwise::Cast(DType::I64), narrow))
                if a.ty == DType::I64.into() && narrow[0].ty == DType::I32.into() =>
            {
                (a, &narrow[0])
            }
            (_, ExprKind::Splat(scalar)) if scalar.ty.dtype != DType::Bool => (a, scalar),
            (ExprKind::Splat(scalar), _) if scalar.ty.dtype != DType::Bool => (scalar, b),
            _ => (a, b),
        };
        self.bound(own, needed, |p| {
            p.expr(a, left);
            put!(p, " {operator} ");
            p.expr(b, right);
        });
    }

    fn operation(&mut self, op: Pointwise, operands: &[Expr], needed: Binding) {
        let (ty, machine) = (operands[0].ty, self.library.machine);
        match spelling(op, ty.dtype, machine.processor) {
            Spelling::Prefix(operator) => self.bound(Binding::Prefix, needed, |p| {
                put!(p, "{operator}");
                p.expr(&operands[0], Binding::Primary);
            }),
            Spelling::Infix(operator) => self.infix(&operands[0], operator, &operands[1], needed),
            Spelling::NegatedInfix(operator) => {
                self.infix(&Expr::apply(Pointwise::Not, &[&operands[0]]), operator, &operands[1], needed);
            }
            // A CPU driver's scalar and vector functions differ in their last bits, and the scalar ones are slower.
            Spelling::Builtin(_) | Spelling::Mended(_)
                if is_elementary(op) && ty.lanes == 1 && machine.processor == Processor::Cpu =>
            {
                let vectors: Vec<_> = operands.iter().map(|x| x.clone().splat(machine.vector_lanes)).collect();
                self.operation(op, &vectors, Binding::Primary);
                put!(self, ".s0");
            }
            Spelling::Builtin(name) => self.call(name, operands),
            Spelling::Library(name) | Spelling::Mended(name) => {
                let name = self.library.function(name, ty);
                self.call(&name, operands);
            }
        }
    }

    fn cast(&mut self, from: &Expr, to: Type, needed: Binding) {
        let saturates = from.ty.dtype.is_float() && to.dtype.is_integer();
        // NVIDIA's `convert_` functions are opaque to its optimiser, and `convert_long` of a `uint` can extend its sign.
        if to.lanes == 1 && !saturates {
            return self.bound(Binding::Prefix, needed, |p| {
                put!(p, "({})", Spelled(to));
                p.expr(from, Binding::Prefix);
            });
        }
        if (from.ty.dtype, to.dtype) == (DType::F32, DType::I32) && to.lanes > 1 {
            let function = self.library.function("saturated_int", from.ty);
            return self.call(&function, [from]);
        }
        put!(self, "convert_{}{}(", Spelled(to), if saturates { "_sat" } else { "" });
        if saturates {
            let function = self.library.function("nan_to_zero", from.ty);
            self.call(&function, [from]);
        } else if from.ty.dtype == DType::Bool && from.ty.lanes > 1 {
            put!(self, "-");
            self.expr(from, Binding::Primary);
        } else {
            self.expr(from, Binding::Loose);
        }
        put!(self, ")");
    }

    fn select(&mut self, operands: &[Expr], needed: Binding) {
        let (test, ty) = (&operands[0], operands[1].ty);
        self.bound(Binding::Loose, needed, |p| {
            match &*test.kind {
                ExprKind::Splat(scalar) => p.expr(scalar, Binding::Sum),
                _ if has_own_mask(ty) => {
                    let mask = DType::ALL.into_iter().find(|mask| mask.is_signed() && mask.bytes() == ty.dtype.bytes());
                    let mask = Type { dtype: mask.expect("every width has a signed type"), ..ty };
                    p.call(&format!("convert_{}", Spelled(mask)), [test]);
                }
                _ => p.expr(test, Binding::Sum),
            }
            put!(p, " ? ");
            p.expr(&operands[1], Binding::Sum);
            put!(p, " : ");
            p.expr(&operands[2], Binding::Sum);
        });
    }
}

/// Whether the masks of a type have lanes of another width than `int`.
fn has_own_mask(ty: Type) -> bool {
    ty.lanes > 1 && ty.dtype != DType::Bool && ty.dtype.bytes() != 4
}
