//! How each pointwise operation is spelled for each type.

use crate::{
    graph::{DType, Pointwise},
    kernel::{Expr, ExprKind, is_inlined_on_cpu},
    target::Processor,
};

/// A way to spell an operation.
pub enum Spelling {
    /// An operator before the operand.
    Prefix(&'static str),
    /// An operator between the operands.
    Infix(&'static str),
    /// An operator between the negation of the first operand and the second.
    NegatedInfix(&'static str),
    /// A function of OpenCL C.
    Builtin(&'static str),
    /// A function of the library.
    Library(&'static str),
    /// A function of the library that steers one of OpenCL C around a driver's mistake.
    Mended(&'static str),
}

/// The spelling of an operation on elements of `dtype`. Casts and `select` are the printer's.
pub fn spelling(op: Pointwise, dtype: DType, processor: Processor) -> Spelling {
    use {Pointwise::*, Spelling::*};
    let (is_bool, is_integer) = (dtype == DType::Bool, dtype.is_integer());
    match op {
        Not if is_bool => Prefix("!"),
        Maximum if is_bool => Infix("|"),
        Minimum if is_bool => Infix("&"),
        Lt if is_bool => NegatedInfix("&"),
        Le if is_bool => NegatedInfix("|"),

        Neg if is_integer => Library("wrapping_neg"),
        Abs if is_integer => Library("wrapping_abs"),
        Signum if is_integer => Library("integer_signum"),
        Add if is_integer => Library("wrapping_add"),
        Sub if is_integer => Library("wrapping_sub"),
        Mul if is_integer => Library("wrapping_mul"),
        Div if is_integer => Library("total_div"),
        Rem if is_integer => Library("total_rem"),
        Maximum if is_integer => Builtin("max"),
        Minimum if is_integer => Builtin("min"),
        Shl => Library("wrapping_shl"),
        Shr => Library("wrapping_shr"),
        Not => Prefix("~"),
        And => Infix("&"),
        Or => Infix("|"),
        Xor => Infix("^"),

        Eq => Infix("=="),
        Ne => Infix("!="),
        Lt => Infix("<"),
        Le => Infix("<="),
        Neg => Prefix("-"),
        Add => Infix("+"),
        Sub => Infix("-"),
        Mul => Infix("*"),
        Div => Infix("/"),
        Signum => Library("float_signum"),
        Maximum => Library("maximum"),
        Minimum => Library("minimum"),

        Abs if processor == Processor::Cpu => Library("magnitude"),
        Copysign if processor == Processor::Cpu => Library("with_sign"),
        Rsqrt if processor == Processor::Cpu => Library("rsqrt"),
        _ if processor == Processor::Cpu && is_inlined_on_cpu(op, dtype) => Library(op.name()),
        Sin | Cos | Tan if processor == Processor::Cpu && dtype == DType::F32 => Mended(op.name()),
        Exp if dtype == DType::F64 => Mended("exp_to_the_limit"),
        Rem if dtype == DType::F64 => Library("float_rem"),
        Pow if processor == Processor::Cpu && dtype == DType::F64 => Library("pow"),
        Abs => Builtin("fabs"),
        Rem => Builtin("fmod"),
        RoundTiesEven => Builtin("rint"),
        ExpM1 => Builtin("expm1"),
        Ln => Builtin("log"),
        Ln1p => Builtin("log1p"),
        Pow => Builtin("pow"),
        Floor | Ceil | Trunc | Round | Sqrt | Rsqrt | Cbrt | Exp | Exp2 | Log2 | Log10 | Sin | Cos | Tan | Asin
        | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Erf | Erfc | Atan2 | Hypot | Copysign | Fma => {
            Builtin(op.name())
        }

        Cast(_) | Select | Sigmoid | Softplus | StopGradient | WithSlopeOf | MulOrZero | Barrier => {
            unreachable!("`{}` has no spelling of its own", op.name())
        }
    }
}

/// Whether a driver might reduce an operation to the negation of an integer, which a GPU's must not see.
///
/// For Hopper and later, NVIDIA's assembler turns `max(max(a, -x), b)` into `max(max(a, x), b)`. It also negates a
/// `short` in 32 bits, and forgets to wrap the result.
pub fn may_negate(op: Pointwise, operands: &[Expr]) -> bool {
    use Pointwise::*;
    operands[0].ty.dtype.is_integer()
        && match op {
            Neg | Abs | Not => true,
            Sub => !is_literal(&operands[1]),
            // Whatever its value: programs that differ only in their literals share a build. Products of `u64`s
            // are left to the driver, since random numbers are made of them.
            Mul if operands[0].ty.dtype == DType::U64 => false,
            Mul | Div | Xor => operands.iter().any(is_literal),
            _ => false,
        }
}

fn is_literal(expr: &Expr) -> bool {
    match &*expr.kind {
        ExprKind::Splat(scalar) => is_literal(scalar),
        kind => matches!(kind, ExprKind::Literal(_) | ExprKind::Constant(_)),
    }
}
