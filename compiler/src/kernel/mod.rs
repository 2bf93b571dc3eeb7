//! Kernels, before and after scheduling.
//!
//! A [`Nest`] says what one kernel computes, as scalars over loop variables. A [`Kernel`] says how: statements over
//! scalars and vectors, one step from OpenCL C.

mod bins;
mod bundle;
mod code;
mod nest;
mod reduction;
mod steps;
mod substitution;

pub use bins::{Bins, Method, Team, has_atomics, run_chunk};
pub use code::{
    Access, Expr, ExprKind, IndexOp, IndexOperand, Kernel, PAGE_BYTES, Pattern, Pick, Role, Statement, Type, Var,
    Variable,
};
pub use nest::{Form, Lookup, Nest, Output, Split, Term, TermId, Terms};
pub use reduction::{Arithmetic, Reduction, State, absorb, initial_state, merge};
pub use steps::{Overlap, Steps, TileSide};
pub use substitution::Substitution;

use crate::graph::{DType, Pointwise};

/// Roughly how many additions an operation is worth.
pub fn effort(op: Pointwise, operand: DType) -> f64 {
    use Pointwise::*;
    match op {
        Div | Rem if operand.is_integer() => 24.0,
        Div | Sqrt | Rsqrt => 6.0,
        Exp | Exp2 | Ln => 14.0,
        Pow | Rem => 80.0,
        _ if is_elementary(op) => 30.0,
        _ => 1.0,
    }
}

/// Whether an operation is approximated, so that two implementations of it may differ in their last bits.
pub fn is_elementary(op: Pointwise) -> bool {
    use Pointwise::*;
    matches!(op, Cbrt | Exp | Exp2 | ExpM1 | Ln | Ln1p | Log2 | Log10 | Erf | Erfc | Pow | Hypot)
        || matches!(op, Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh)
}

/// Whether a CPU's kernels have our own code for an elementary function. It is inlined, gives every number of lanes the
/// same bits, and beats a driver's.
pub fn is_inlined_on_cpu(op: Pointwise, dtype: DType) -> bool {
    use Pointwise::*;
    dtype == DType::F32 && matches!(op, Exp | ExpM1 | Ln | Tanh | Hypot)
}
