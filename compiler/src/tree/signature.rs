//! The functions that can be compiled, and their parameters.

use std::hash::Hash;

use super::{Arg, Flat, Leaf, Names, Parts, Structure, Tree, Word};
use crate::trace::Value;

/// A parameter that is a plain value while tracing. Each distinct value is traced anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
// It stays exhaustive, since users write `Static(x)`.
pub struct Static<T>(pub T);

/// A parameter of a compiled function: a tree, or else `usize`, `bool` or `Static`, which are all static.
#[diagnostic::on_unimplemented(
    message = "a compiled function cannot take `{Self}`",
    note = "take a number as an `Expr0`, a size as a `usize`, and any other setting as a `Static` or by capture"
)]
pub trait Param {
    #[doc(hidden)]
    fn receive(parts: &mut Parts<'_, Value>) -> Self;
    #[doc(hidden)]
    fn name_arrays(names: &mut Names<'_>);
}

#[diagnostic::do_not_recommend]
impl<X: Tree> Param for X {
    fn receive(parts: &mut Parts<'_, Value>) -> X {
        X::reassemble(parts)
    }

    fn name_arrays(names: &mut Names<'_>) {
        X::name_leaves(names);
    }
}

macro_rules! words {
    ($($type:ident $from_word:expr;)*) => {$(
        impl Param for $type {
            fn receive(parts: &mut Parts<'_, Value>) -> Self {
                $from_word(parts.tokens.word())
            }

            fn name_arrays(names: &mut Names<'_>) {
                names.word(Word::Number);
            }
        }

        impl Arg<$type> for $type {
            fn lend(this: &Self, flat: &mut Flat<Leaf<'_>>) {
                flat.structure.push_word(usize::from(*this));
            }

            fn give<'a>(this: Self, flat: &mut Flat<Leaf<'a>>) where Self: 'a {
                flat.structure.push_word(usize::from(this));
            }
        }
    )*};
}
words! {
    usize |word| word;
    bool |word| word != 0;
}

impl<T: Clone + Eq + Hash + Send + Sync + 'static> Param for Static<T> {
    fn receive(parts: &mut Parts<'_, Value>) -> Self {
        Static(parts.tokens.setting::<T>().clone())
    }

    fn name_arrays(_: &mut Names<'_>) {}
}

impl<T: Clone + Eq + Hash + Send + Sync + 'static> Arg<Static<T>> for Static<T> {
    fn lend(this: &Self, flat: &mut Flat<Leaf<'_>>) {
        flat.structure.push_setting(this.0.clone());
    }

    fn give<'a>(this: Self, flat: &mut Flat<Leaf<'a>>)
    where
        Self: 'a,
    {
        flat.structure.push_setting(this.0);
    }
}

/// A function or closure with the signature `S`, of up to 12 parameters. `Signature` judges their types.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an `Fn` of up to 12 parameters, each taken by value")]
pub trait Traceable<S: FnType>: Callable<S> {}

/// The `fn` type that names a compiled function.
pub trait Signature: FnType + Sized {
    /// The only parameter, or else the tuple of them all.
    type Params;
    /// The tree that it returns.
    type Output: Tree;
    #[doc(hidden)]
    fn run(function: &dyn Traceable<Self>, parts: &mut Parts<'_, Value>) -> Self::Output;
    #[doc(hidden)]
    fn name_arrays(names: &mut Names<'_>);
}

/// Any `fn` type. It asks nothing of the parameters, so that a wrong one gets `Param`'s advice and not `Traceable`'s.
pub trait FnType {
    type Inputs;
    type Returned;
}

/// The method of `Traceable`, which cannot be named and so seals it.
pub trait Callable<S: FnType> {
    fn call_with(&self, inputs: S::Inputs) -> S::Returned;
}

/// What diagnostics call each array that a function is passed: `argument 2`, `argument 1.weights`.
pub fn parameter_names<S: Signature>(arguments: &Structure) -> Vec<String> {
    Names::collect(arguments, S::name_arrays)
}

macro_rules! signatures {
    (@impl $($index:tt $A:ident)*) => {
        impl<Y, $($A),*> FnType for fn($($A),*) -> Y {
            type Inputs = ($($A,)*);
            type Returned = Y;
        }

        #[allow(unused_variables, reason = "there may be no parameter")]
        impl<Fun: Fn($($A),*) -> Y, Y, $($A),*> Callable<fn($($A),*) -> Y> for Fun {
            fn call_with(&self, inputs: ($($A,)*)) -> Y {
                self($(inputs.$index),*)
            }
        }

        impl<Fun: Fn($($A),*) -> Y, Y, $($A),*> Traceable<fn($($A),*) -> Y> for Fun {}

        #[allow(unused_parens, unused_variables, reason = "there may be one parameter, or none")]
        impl<Y: Tree, $($A: Param),*> Signature for fn($($A),*) -> Y {
            type Params = ($($A),*);
            type Output = Y;

            fn run(function: &dyn Traceable<Self>, parts: &mut Parts<'_, Value>) -> Y {
                function.call_with(($($A::receive(parts),)*))
            }

            fn name_arrays(names: &mut Names<'_>) {
                $(names.within(format_args!("argument {}", $index + 1), $A::name_arrays);)*
            }
        }
    };
    ([$($done:tt)*]) => { signatures!(@impl $($done)*); };
    ([$($done:tt)*] $index:tt $A:ident $($rest:tt)*) => {
        signatures!([$($done)*]);
        signatures!([$($done)* $index $A] $($rest)*);
    };
}
signatures!([] 0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I 9 J 10 K 11 L);
