//! A scheduled kernel: statements over scalars and vectors.

use std::{ops, rc::Rc};

use crate::{
    graph::{DType, Pointwise, Reducer, Scalar},
    plan::Argument,
};

/// A processor's own prefetching stops at the end of each page, so a walk through memory asks this far ahead.
pub const PAGE_BYTES: usize = 4096;

/// What one work-item runs, and how it is launched.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// A word for its shape, such as `map`, that its name starts with.
    pub family: &'static str,
    /// Its parameters, arrays and values.
    pub variables: Vec<Variable>,
    /// Its statements.
    pub body: Vec<Statement>,
    /// How many work-groups run it.
    pub groups: usize,
    /// How many work-items each has.
    pub group_size: usize,
}

impl Kernel {
    /// Its parameters, in order: inputs, outputs, then numbers.
    pub fn parameters(&self) -> Vec<(&Variable, Argument)> {
        let mut ranked: Vec<_> = (self.variables.iter())
            .filter_map(|variable| match variable.role {
                Role::Input(argument) => Some((0, variable, argument)),
                Role::Output(argument) => Some((1, variable, argument)),
                Role::Number(argument) => Some((2, variable, argument)),
                _ => None,
            })
            .collect();
        ranked.sort_by_key(|&(rank, ..)| rank);
        ranked.into_iter().map(|(_, variable, argument)| (variable, argument)).collect()
    }
}

/// A position in [`Kernel::variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Var(pub usize);

/// Anything with a name.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name, unique in the kernel.
    pub name: String,
    /// Its type, or that of its elements.
    pub ty: Type,
    /// What it is.
    pub role: Role,
}

/// The kinds of variable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// A buffer that is only read.
    Input(Argument),
    /// A buffer that is written.
    Output(Argument),
    /// A number that comes with the launch.
    Number(Argument),
    /// An array of this length that a work-group shares.
    Local(usize),
    /// An array of this length that a work-item has to itself.
    Private(usize),
    /// A scalar or vector that a statement declares.
    Value,
}

/// A scalar, or a vector of 2, 4, 8 or 16 lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Type {
    /// The type of a lane. Memory never holds `bool`, only bytes.
    pub dtype: DType,
    /// 1 for a scalar.
    pub lanes: usize,
}

impl From<DType> for Type {
    fn from(dtype: DType) -> Type {
        Type { dtype, lanes: 1 }
    }
}

/// One step of a work-item.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the fields are those of the C statement")]
pub enum Statement {
    /// Declares a variable.
    Let(Var, Expr),
    /// Changes a variable.
    Assign(Var, Expr),
    /// Writes memory.
    Store(Access, Expr),
    /// Joins a 32-bit integer into memory in one indivisible step: by `Sum`, `Max` or `Min`.
    Atomic(Reducer, Access, Expr),
    /// `for (counter = start; counter < end; counter += step)`, unrolled so many times if that is above 1.
    For { counter: Var, start: Expr, end: Expr, step: Expr, unroll: usize, body: Vec<Statement> },
    /// Statements that repeat until a `Break`.
    Forever(Vec<Statement>),
    /// Leaves the innermost loop, which holds no barrier.
    Break,
    /// Statements that run if a scalar is true. They hold a barrier only if the whole work-group agrees.
    If(Expr, Vec<Statement>),
    /// Waits for the work-group, and for its writes to local memory.
    Barrier,
    /// Ends the work-item.
    Return,
}

/// The elements that a load or a store touches.
#[derive(Clone, Debug)]
pub struct Access {
    /// The buffer or array.
    pub memory: Var,
    /// The element of the first lane; for a gather, of every lane.
    pub at: Expr,
    /// Where the other lanes are.
    pub pattern: Pattern,
}

/// How the lanes of an [`Access`] lie in memory.
///
/// Only the first `live` lanes are inside the array, perhaps none. A store skips the others, and a load repeats the
/// last element that it may read, which is `at` at the least.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the fields are described above")]
pub enum Pattern {
    /// Side by side, and all inside. A scalar always is.
    Whole,
    /// Side by side in a buffer, all inside, and aligned as the vector is.
    Aligned,
    /// Side by side. What lies so many elements `ahead` is soon needed too, and may be outside the array.
    Run { live: Expr, ahead: Option<Expr> },
    /// Evenly spaced.
    Strided { stride: Expr, live: Expr },
    /// Each at most one past the lane before, so that the ends tell whether they are side by side. For loads.
    Creeping,
    /// Anywhere. For loads.
    Scattered,
}

/// A value without side effects. Clones share it.
#[derive(Clone, Debug)]
pub struct Expr {
    /// Its type.
    pub ty: Type,
    /// How it is computed.
    pub kind: Rc<ExprKind>,
}

/// The kinds of expression. The operands of each have one number of lanes.
#[derive(Debug)]
pub enum ExprKind {
    /// A variable.
    Var(Var),
    /// A number of the user's program.
    Literal(Scalar),
    /// A number of the schedule's.
    Constant(Scalar),
    /// The number of the work-group.
    GroupId,
    /// The number of the work-item in its group.
    LocalId,
    /// The vector `0, 1, 2, ..`.
    LaneNumbers,
    /// A `u32` with a bit for each lane of a test, the first lane's lowest.
    LaneBits(Expr),
    /// The position of the lowest bit that is set in a `u32`, which has one.
    LowestBit(Expr),
    /// A scalar in every lane.
    Splat(Expr),
    /// Half of a vector's lanes.
    Pick(Pick, Expr),
    /// Some of a vector's lanes, in any order.
    Swizzle(Expr, Vec<usize>),
    /// The lanes of these scalars or vectors, one after another.
    Join(Vec<Expr>),
    /// A pointwise operation, with the graph's meaning.
    Apply(Pointwise, Vec<Expr>),
    /// Arithmetic on indices, which never overflows or divides by zero.
    Index(IndexOp, Expr, Expr),
    /// A read of memory.
    Load(Access),
}

/// Which half of a vector's lanes.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "as in OpenCL C")]
pub enum Pick {
    Lo,
    Hi,
}

/// An operation on two indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "as in C")]
pub enum IndexOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    And,
    Min,
    Max,
}

impl Expr {
    /// The expression with these parts.
    pub fn new(ty: impl Into<Type>, kind: ExprKind) -> Expr {
        Expr { ty: ty.into(), kind: Rc::new(kind) }
    }

    /// A number of the schedule's.
    pub fn constant(value: Scalar) -> Expr {
        Expr::new(value.dtype(), ExprKind::Constant(value))
    }

    /// A constant index, of type `i32` or `i64`.
    pub fn integer(dtype: DType, value: i64) -> Expr {
        Expr::constant(if dtype == DType::I32 { Scalar::new(value as i32) } else { Scalar::new(value) })
    }

    /// Its value, if it is a constant index.
    pub fn as_integer(&self) -> Option<i64> {
        match *self.kind {
            ExprKind::Constant(value) if value.dtype() == DType::I32 => Some(value.get::<i32>().into()),
            ExprKind::Constant(value) if value.dtype() == DType::I64 => Some(value.get()),
            _ => None,
        }
    }

    /// The same value in so many lanes, unless it is a vector already.
    pub fn splat(self, lanes: usize) -> Expr {
        if self.ty.lanes >= lanes { self } else { Expr::new(Type { lanes, ..self.ty }, ExprKind::Splat(self)) }
    }

    /// Half of its lanes.
    pub fn pick(&self, half: Pick) -> Expr {
        Expr::new(Type { lanes: self.ty.lanes / 2, ..self.ty }, ExprKind::Pick(half, self.clone()))
    }

    /// A bit for each of its lanes that is true.
    pub fn lane_bits(&self) -> Expr {
        Expr::new(DType::U32, ExprKind::LaneBits(self.clone()))
    }

    /// Whether none of its lanes is true.
    pub fn is_all_false(&self) -> Expr {
        match self.ty.lanes {
            1 => Expr::apply(Pointwise::Not, &[self]),
            _ => Expr::apply(Pointwise::Eq, &[&self.lane_bits(), &Expr::constant(Scalar::new(0_u32))]),
        }
    }

    /// The lanes with these numbers.
    pub fn swizzle(&self, lanes: Vec<usize>) -> Expr {
        Expr::new(Type { lanes: lanes.len(), ..self.ty }, ExprKind::Swizzle(self.clone(), lanes))
    }

    /// The lanes of these parts, which have one type, in one vector.
    pub fn join(parts: Vec<Expr>) -> Expr {
        Expr::new(Type { lanes: parts.len() * parts[0].ty.lanes, ..parts[0].ty }, ExprKind::Join(parts))
    }

    /// A pointwise operation. Scalars among the operands stretch to the lanes of the others.
    pub fn apply(op: Pointwise, operands: &[&Expr]) -> Expr {
        let last = operands[operands.len() - 1];
        if op == Pointwise::Cast(last.ty.dtype) {
            return last.clone();
        }
        let lanes = operands.iter().map(|operand| operand.ty.lanes).max().unwrap_or(1);
        let stretched = operands.iter().map(|&operand| operand.clone().splat(lanes)).collect();
        Expr::new(Type { dtype: op.result(last.ty.dtype), lanes }, ExprKind::Apply(op, stretched))
    }

    /// Visits each variable that it reads, buffers and arrays too.
    pub fn each_variable(&self, visit: &mut impl FnMut(Var)) {
        use ExprKind::*;
        let parts = match &*self.kind {
            Var(var) => return visit(*var),
            Literal(_) | Constant(_) | GroupId | LocalId | LaneNumbers => return,
            LaneBits(x) | LowestBit(x) | Splat(x) | Pick(_, x) | Swizzle(x, _) => vec![x],
            Join(parts) | Apply(_, parts) => parts.iter().collect(),
            Index(_, a, b) => vec![a, b],
            Load(Access { memory, at, pattern }) => {
                visit(*memory);
                match pattern {
                    Pattern::Run { live, ahead } => [at, live].into_iter().chain(ahead).collect(),
                    Pattern::Strided { stride, live } => vec![at, stride, live],
                    Pattern::Whole | Pattern::Aligned | Pattern::Creeping | Pattern::Scattered => vec![at],
                }
            }
        };
        parts.into_iter().for_each(|part| part.each_variable(visit));
    }

    /// The same index, with its sums and products in 64 bits.
    pub fn widened(&self) -> Expr {
        match (&*self.kind, self.as_integer()) {
            (_, Some(value)) => Expr::integer(DType::I64, value),
            (ExprKind::Index(op @ (IndexOp::Add | IndexOp::Sub | IndexOp::Mul), a, b), _) => {
                a.widened().index(*op, b.widened())
            }
            _ => Expr::apply(Pointwise::Cast(DType::I64), &[self]),
        }
    }

    /// Arithmetic on two indices, folded where constants allow.
    pub fn index(self, op: IndexOp, other: impl IndexOperand) -> Expr {
        use IndexOp::*;
        let other = other.beside(&self);
        let folded = match (op, self.as_integer(), other.as_integer()) {
            (Add, Some(a), Some(b)) => a + b,
            (Sub, Some(a), Some(b)) => a - b,
            (Mul, Some(a), Some(b)) => a * b,
            (Shl, Some(a), Some(b)) => a << b,
            (Shr, Some(a), Some(b)) => a >> b,
            (Mul | And, _, Some(0)) | (Mul, Some(0), _) => 0,
            (Add | Sub | Shl | Shr, _, Some(0)) | (Mul | Div, _, Some(1)) => return self,
            (Add, Some(0), _) | (Mul, Some(1), _) => return other,
            (Add, _, Some(b)) if b < 0 => return self - -b,
            _ => {
                let ty = Type { lanes: self.ty.lanes.max(other.ty.lanes), ..self.ty };
                return Expr::new(ty, ExprKind::Index(op, self.splat(ty.lanes), other.splat(ty.lanes)));
            }
        };
        Expr::integer(self.ty.dtype, folded)
    }
}

/// The right side of index arithmetic: an expression, or a plain number that takes the left side's type.
pub trait IndexOperand {
    /// Itself as an expression.
    fn beside(self, left: &Expr) -> Expr;
}

impl IndexOperand for Expr {
    fn beside(self, _: &Expr) -> Expr {
        self
    }
}

impl IndexOperand for &Expr {
    fn beside(self, _: &Expr) -> Expr {
        self.clone()
    }
}

impl IndexOperand for i64 {
    fn beside(self, left: &Expr) -> Expr {
        Expr::integer(left.ty.dtype, self)
    }
}

macro_rules! index_operators {
    ($($op:ident $method:ident)*) => {$(
        impl<R: IndexOperand> ops::$op<R> for Expr {
            type Output = Expr;
            fn $method(self, other: R) -> Expr {
                self.index(IndexOp::$op, other)
            }
        }
        impl<R: IndexOperand> ops::$op<R> for &Expr {
            type Output = Expr;
            fn $method(self, other: R) -> Expr {
                self.clone().index(IndexOp::$op, other)
            }
        }
    )*};
}
index_operators! { Add add Sub sub Mul mul Div div Rem rem Shl shl Shr shr }
