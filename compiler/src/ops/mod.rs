//! The library that users write their functions in. Each operation checks its operands, then adds primitive nodes.
//!
//! A public function is a thin typed shell around one that knows no Rust types, so little is compiled for each rank.

mod arrange;
mod broadcast;
mod check;
mod closure;
mod contract;
mod control;
mod create;
mod custom;
mod derivatives;
mod einsum;
mod floats;
mod gather;
mod irregular;
mod kernel;
mod krylov;
mod leaves;
mod library;
mod linalg;
mod operators;
mod pad;
mod padded;
mod padded_closure;
mod pointwise;
mod position;
mod random;
mod real;
mod recursion;
mod reduce;
mod reshape;
mod scan;
mod scatter;
mod sets;
mod shape;
mod slice;
mod sliding;
mod sort;
mod sparse;
mod special;
mod stencil;
mod vmap;

pub use arrange::meshgrid;
pub use check::check;
pub use contract::DotRank;
pub use control::{cond, fold, fold_map, iterate, while_loop};
pub use create::{arange, constant, scalar};
pub use custom::{checkpoint, custom_jvp, custom_vjp};
pub use derivatives::{Loss, grad, hessian, hvp, jacobian, jvp, stop_gradient, value_and_grad, vjp};
pub use einsum::einsum;
pub use irregular::expand;
pub(crate) use irregular::filter;
pub use kernel::Kernel;
pub use krylov::conjugate_gradients;
pub use leaves::{map_leaves, ravel, unravel, zeros_like};
pub use linalg::{MatrixNorm, Triangle};
pub use operators::Comparable;
pub use pad::Boundary;
pub use position::{Position, Positions};
pub use random::Key;
pub use real::Real;
pub use recursion::recurse;
pub use reduce::RemoveAxes;
pub use reshape::{concatenate, stack};
pub(crate) use scan::Joining;
pub use scan::Scan;
pub use shape::{Extent, IntoShape};
pub use sliding::Sliding;
pub(crate) use sort::sort_by_key;
pub use stencil::Window;
pub use vmap::vmap;

/// Keeps a public trait to the types that arraze implements it for.
mod seal {
    pub trait Sealed {}
}
