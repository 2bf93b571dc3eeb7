//! Array expressions compiled to fused OpenCL kernels, for CPUs and GPUs.
//!
//! Write a function over [`Expr`]s, give it to a [`Device`], and call it with ndarrays:
//!
//! ```
//! use arraze::prelude::*;
//!
//! let device = Device::auto()?;
//! let axpy = device.jit(|a: Expr0<f32>, x: Expr1<f32>, y: Expr1<f32>| a * x + y);
//! let result = axpy.call((2.0, &array![1.0, 2.0], &array![10.0, 20.0]))?;
//! assert_eq!(result.to_ndarray()?, array![12.0, 24.0]);
//! # Ok::<(), arraze::Error>(())
//! ```
//!
//! [`Jit::call`] enqueues the work and returns [`DeviceArray`]s, which later calls take as they are.
//! [`Jit::explain`] shows the rewrites and the kernels.
//!
//! | for | see |
//! | --- | --- |
//! | arithmetic, shapes, reductions, indexing, linear algebra, convolution | the methods of [`Expr`], and [`einsum`] |
//! | derivatives and batches | [`grad`], [`jvp`], [`jacobian`], [`custom_jvp`], [`vmap`] |
//! | loops and branches on the device | [`while_loop`], [`fold`], [`iterate`], [`cond`], [`recurse`] |
//! | scans, sorts and filters | [`Arrays`] |
//! | random numbers | [`Key`] |
//! | sparse matrices | [`Coo`], [`Csr`], [`conjugate_gradients`] |
//! | structs of arrays | [`tree!`], [`OnDevice`], [`OnHost`] |
//! | files, and the cargo features that add formats | [`io`] |
//!
//! # Stability
//!
//! The traits are bounds to write generic code with. Only [`tree!`] implements them for your types, and they may gain
//! items in any release. So may the enums. Nothing that is hidden from this reference is stable, nor is the text of an
//! error or an explanation. [`ndarray`] is the only other crate whose types appear here.

#![deny(unsafe_code)]

mod array;
mod budget;
mod cache;
mod cluster;
mod compiled;
mod debug;
mod device;
mod dispatch;
mod download;
mod engine;
mod explain;
#[cfg(fuzzing)]
#[allow(missing_docs, reason = "only the fuzzer sees it")]
pub mod fuzzing;
mod group;
pub mod io;
mod jit;
mod layout;
#[allow(unsafe_code, reason = "it calls the driver")]
mod opencl;
mod profile;
mod residency;
mod select;
mod sizing;
mod stats;
mod store;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[doc(inline)]
pub use arraze_compiler::tree::tree_macro as tree;
pub use arraze_compiler::{
    error::{Error, ErrorKind, Result},
    ops::Kernel,
    ops::{Boundary, DotRank, Extent, IntoShape, Key, Position, Positions, Real, RemoveAxes, Scan, Window},
    ops::{Loss, checkpoint, custom_jvp, custom_vjp, grad, hessian, hvp, jacobian, jvp, stop_gradient},
    ops::{MatrixNorm, Sliding, Triangle, conjugate_gradients, einsum, meshgrid},
    ops::{arange, check, concatenate, constant, map_leaves, ravel, scalar, stack, unravel, zeros_like},
    ops::{cond, expand, fold, fold_map, iterate, recurse, while_loop},
    ops::{value_and_grad, vjp, vmap},
    target::{Rewriting, Target},
    trace::{Bits, Element, Float, Integer, Number, Operand, Rank},
    trace::{Expr, Expr0, Expr1, Expr2, Expr3, Expr4, Expr5, Expr6, ExprD},
    tree::{Arg, Arrays, Coo, Csr, Differentiable, Param, Signature, Static, Traceable, Tree, TreeOf},
};
pub use ndarray;

pub use array::{DeviceArray, OnDevice};
#[doc(hidden)]
pub use cluster::hadoop::worker as hadoop_worker;
pub use device::{Device, DeviceKind};
pub use download::{Download, OnHost, download};
pub use engine::Progress;
pub use explain::{Explanation, KernelInfo};
pub use jit::Jit;
pub use profile::{Profile, ProfileEntry};
pub use stats::Stats;

/// All that a program needs, ndarray's prelude included. `Result` and `Error` stay out.
pub mod prelude {
    pub use crate::{Arg, Element, Float, Integer, Number, Operand, Rank, Real, Tree, TreeOf};
    pub use crate::{Arrays, Differentiable, checkpoint, custom_jvp, custom_vjp, stop_gradient};
    pub use crate::{Boundary, Extent, Kernel, Key, Scan, Static};
    pub use crate::{Coo, Csr, MatrixNorm, Sliding, Triangle, conjugate_gradients, einsum, meshgrid};
    pub use crate::{Device, DeviceArray, DeviceKind, Jit, OnDevice, OnHost, Rewriting, Target, download, tree};
    pub use crate::{Expr, Expr0, Expr1, Expr2, Expr3, Expr4, Expr5, Expr6, ExprD};
    pub use crate::{arange, check, concatenate, constant, map_leaves, ravel, scalar, stack, unravel, zeros_like};
    pub use crate::{cond, expand, fold, fold_map, iterate, recurse, while_loop};
    pub use crate::{grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp, vmap};
    pub use ndarray::{DimMax, RemoveAxis, prelude::*};
}

/// Locks even after another thread's panic: what our locks guard is whole between any two statements.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
