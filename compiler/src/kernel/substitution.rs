//! Copies of a kernel's statements, with some of their parts replaced.

use super::{Access, Expr, ExprKind, Pattern, Statement, Var};

/// What is to replace variables, the number of the work-group, and accesses.
pub trait Substitution {
    /// What stands for an [`ExprKind::GroupId`].
    fn group(&self, id: &Expr) -> Expr;

    /// What stands for a variable.
    fn var(&self, var: Var) -> Var {
        var
    }

    /// What stands for an access whose own parts have been replaced.
    fn moved(&self, access: Access) -> Access {
        access
    }

    /// The statements with all those replaced.
    fn block(&self, block: &[Statement]) -> Vec<Statement> {
        block.iter().map(|statement| self.statement(statement)).collect()
    }

    /// As `block`.
    fn statement(&self, statement: &Statement) -> Statement {
        use Statement::*;
        match statement {
            Let(var, value) => Let(self.var(*var), self.expr(value)),
            Assign(var, value) => Assign(self.var(*var), self.expr(value)),
            Store(access, value) => Store(self.access(access), self.expr(value)),
            Atomic(reducer, access, value) => Atomic(*reducer, self.access(access), self.expr(value)),
            For { counter, start, end, step, unroll, body } => {
                let [start, end, step] = [start, end, step].map(|bound| self.expr(bound));
                For { counter: self.var(*counter), start, end, step, unroll: *unroll, body: self.block(body) }
            }
            Forever(body) => Forever(self.block(body)),
            If(test, body) => If(self.expr(test), self.block(body)),
            Break | Barrier | Return => statement.clone(),
        }
    }

    /// As `block`.
    fn access(&self, Access { memory, at, pattern }: &Access) -> Access {
        let pattern = match pattern {
            Pattern::Run { live, ahead } => {
                Pattern::Run { live: self.expr(live), ahead: ahead.as_ref().map(|distance| self.expr(distance)) }
            }
            Pattern::Strided { stride, live } => Pattern::Strided { stride: self.expr(stride), live: self.expr(live) },
            Pattern::Whole | Pattern::Aligned | Pattern::Creeping | Pattern::Scattered => pattern.clone(),
        };
        self.moved(Access { memory: self.var(*memory), at: self.expr(at), pattern })
    }

    /// As `block`.
    fn expr(&self, expr: &Expr) -> Expr {
        use ExprKind::*;
        let each = |parts: &[Expr]| parts.iter().map(|part| self.expr(part)).collect();
        let kind = match &*expr.kind {
            GroupId => return self.group(expr),
            LocalId | LaneNumbers | Literal(_) | Constant(_) => return expr.clone(),
            Var(var) => Var(self.var(*var)),
            LaneBits(tests) => LaneBits(self.expr(tests)),
            LowestBit(bits) => LowestBit(self.expr(bits)),
            Splat(scalar) => Splat(self.expr(scalar)),
            Pick(half, vector) => Pick(*half, self.expr(vector)),
            Swizzle(vector, lanes) => Swizzle(self.expr(vector), lanes.clone()),
            Join(parts) => Join(each(parts)),
            Apply(op, operands) => Apply(*op, each(operands)),
            Index(op, a, b) => Index(*op, self.expr(a), self.expr(b)),
            Load(access) => Load(self.access(access)),
        };
        Expr::new(expr.ty, kind)
    }
}
