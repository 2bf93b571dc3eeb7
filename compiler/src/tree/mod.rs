//! Trees: the tuples, arrays, `Vec`s and structs in which functions take and return their arrays.
//!
//! A tree is its leaves in order and a [`Structure`], which holds the little that its Rust type does not tell.
//! `(a, vec![b, c])` is the leaves `a b c` and the structure `[2]`.
//!
//! The traits' hidden functions take no `self`, so that they add no method to the user's types. They also seal the
//! traits, by naming types that `arraze` does not export.

mod arg;
mod arrays;
mod composite;
mod names;
mod signature;
mod sparse;
mod structure;

use ndarray::{Dimension, RemoveAxis};

pub use arg::{Arg, DeviceData, HostData, HostView, Leaf, flatten};
pub use arrays::Arrays;
pub use composite::tree_macro;
pub use names::{Names, Slot, Word};
pub use signature::{Param, Signature, Static, Traceable, parameter_names};
pub use sparse::{Coo, Csr};
pub use structure::{Flat, Parts, Structure};

use crate::{
    graph::{ArrayType, Scalar},
    trace::{Element, Expr, Expr0, Float, Value},
};

/// `arraze` does not export it, so users cannot implement a trait that asks for one.
pub struct Seal;

/// Where the arrays of a tree are. It lets the runtime add its array types to traits that the compiler declares.
pub trait Place {
    /// An array there.
    type Array<T: Element, D: Dimension>;
    /// The same without its Rust types.
    type Leaf;
    /// Gives a leaf, which has this element type and rank, its Rust types.
    fn array<T: Element, D: Dimension>(leaf: Self::Leaf) -> Self::Array<T, D>;
}

/// An `Expr`, or a tuple, array, `Vec` or `tree!` struct of trees.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an `Expr`, nor a tuple, array, `Vec` or `tree!` struct of them",
    note = "a plain number becomes an `Expr` with `scalar(..)`, an ndarray with `constant(&..)`"
)]
pub trait Tree: Clone {
    /// The same tree with a new first axis on each array.
    type Stacked: Tree;
    #[doc(hidden)]
    type In<P: Place>;
    #[doc(hidden)]
    fn disassemble(this: &Self, flat: &mut Flat<Value>);
    #[doc(hidden)]
    fn reassemble(parts: &mut Parts<'_, Value>) -> Self;
    #[doc(hidden)]
    fn assemble<P: Place>(parts: &mut Parts<'_, P::Leaf>) -> Self::In<P>;
    #[doc(hidden)]
    fn name_leaves(names: &mut Names<'_>);
    #[doc(hidden)]
    fn outline(flat: &mut Flat<ArrayType>);
}

/// A tree whose elements are all `T`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not made of `Expr`s of `{T}` alone")]
pub trait TreeOf<T>: Tree {
    #[doc(hidden)]
    const SEAL: Seal;
}

/// A tree of floats.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no derivative: only `Expr`s of `f32` and `f64`, and trees of them, do",
    note = "let the closure capture integers and masks, or convert them with `.cast::<f32>()`"
)]
pub trait Differentiable: Tree {
    #[doc(hidden)]
    const SEAL: Seal;
}

impl<T: Element, D: Dimension> Tree for Expr<T, D> {
    type Stacked = Expr<T, D::Larger>;
    type In<P: Place> = P::Array<T, D>;

    fn disassemble(this: &Self, flat: &mut Flat<Value>) {
        flat.leaves.push(this.value);
    }

    fn reassemble(parts: &mut Parts<'_, Value>) -> Self {
        Expr::from_value(parts.leaf())
    }

    fn assemble<P: Place>(parts: &mut Parts<'_, P::Leaf>) -> Self::In<P> {
        P::array(parts.leaf())
    }

    fn name_leaves(names: &mut Names<'_>) {
        names.leaf(T::DTYPE, D::NDIM);
    }

    fn outline(flat: &mut Flat<ArrayType>) {
        flat.leaves.push(ArrayType::new(T::DTYPE, &vec![1; D::NDIM.unwrap_or(0)]));
    }
}

impl<T: Element, D: Dimension> TreeOf<T> for Expr<T, D> {
    const SEAL: Seal = Seal;
}

#[diagnostic::do_not_recommend]
impl<T: Float, D: Dimension> Differentiable for Expr<T, D> {
    const SEAL: Seal = Seal;
}

#[diagnostic::do_not_recommend]
impl<T: Element, D: RemoveAxis> Arrays for Expr<T, D> {
    type Row = Expr<T, D::Smaller>;
    type Item = Expr0<T>;
    type Plain = T;

    fn disassemble_plain(plain: &T, flat: &mut Flat<Scalar>) {
        flat.leaves.push(Scalar::new(*plain));
    }
}

/// The values in a tree, and its structure.
pub fn disassemble<X: Tree>(tree: &X) -> Flat<Value> {
    let mut flat = Flat::default();
    X::disassemble(tree, &mut flat);
    flat
}

/// What the Rust type tells of an `X`, as a tree in which each `Vec` has one item and each extent is 1.
pub fn outline<X: Tree>() -> Flat<ArrayType> {
    let mut flat = Flat::default();
    X::outline(&mut flat);
    flat
}

/// Undoes [`disassemble`]. Each value must have the element type and rank of its place in `X`.
pub fn reassemble<X: Tree>(structure: &Structure, values: impl IntoIterator<Item = Value>) -> X {
    X::reassemble(&mut Parts::new(structure, &mut values.into_iter()))
}

/// The tree `X` of this structure, with these arrays in place of its `Expr`s.
pub fn assemble<X: Tree, P: Place>(structure: &Structure, leaves: impl IntoIterator<Item = P::Leaf>) -> X::In<P> {
    X::assemble(&mut Parts::new(structure, &mut leaves.into_iter()))
}

/// The path to each leaf of an `X` of this structure, as `root.field.0`; with an empty root, as `field.0`.
pub fn leaf_names<X: Tree>(root: &str, structure: &Structure) -> Vec<String> {
    Names::collect(structure, |names| names.within(root, X::name_leaves))
}
