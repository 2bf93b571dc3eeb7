//! Trees made of trees: the user's structs, tuples, arrays and `Vec`s.

use std::array;

use super::{Arg, Arrays, Differentiable, Flat, Leaf, Names, Parts, Place, Tree, TreeOf, Word};
use crate::{
    graph::{ArrayType, Scalar},
    trace::Value,
};

/// Declares a `Clone` struct of up to 32 named fields to be a tree.
///
/// Each field's type becomes a type parameter whose default is as written. So `Model` holds `Expr`s, while
/// `OnDevice<Model>`, `OnHost<Model>` and any mixture of arguments are the same struct with other field types.
#[macro_export]
macro_rules! tree {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[$doc:meta])* $see:vis $field:ident: $type:ty),+ $(,)? }) => {
        $(#[$meta])* #[allow(non_camel_case_types)]
        $vis struct $name<$($field = $type),+> { $($(#[$doc])* $see $field: $field),+ }
        #[allow(non_camel_case_types)]
        const _: () = {
            $crate::tree!(@pair [$name] [] [$($field)+] X0 X1 X2 X3 X4 X5 X6 X7 X8 X9 X10 X11 X12 X13 X14 X15
                X16 X17 X18 X19 X20 X21 X22 X23 X24 X25 X26 X27 X28 X29 X30 X31);
        };
    };

    // Gives each field a second type parameter, since `Arg` relates two trees.
    (@pair $kind:tt [$($done:tt)*] [$A:ident $($todo:ident)*] $X:ident $($spare:ident)*) => {
        $crate::tree!(@pair $kind [$($done)* $A $A $X] [$($todo)*] $($spare)*);
    };
    (@pair $kind:tt [$($done:tt)*] [] $($spare:ident)*) => { $crate::tree!(@impl $kind $($done)*); };
    (@pair $($too_many:tt)*) => { compile_error!("a `tree!` struct has at most 32 fields: nest one in another"); };

    (@type [()] $($A:ty),*) => { ($($A,)*) };
    (@type [$name:ident] $($A:ty),*) => { $name<$($A),*> };
    (@value [()] $($field:tt: $value:expr),*) => { ($($value,)*) };
    (@value [$name:ident] $($field:tt: $value:expr),*) => { $name { $($field: $value),* } };

    (@impl $kind:tt $($field:tt $A:ident $X:ident)*) => {
        #[allow(unused_variables, reason = "`()` has no field")]
        impl<$($A: $crate::tree::Tree),*> $crate::tree::Tree for $crate::tree!(@type $kind $($A),*) {
            type Stacked = $crate::tree!(@type $kind $($A::Stacked),*);
            type In<P: $crate::tree::Place> = $crate::tree!(@type $kind $($A::In<P>),*);

            fn disassemble(this: &Self, flat: &mut $crate::tree::Flat<$crate::trace::Value>) {
                $($A::disassemble(&this.$field, flat);)*
            }

            fn reassemble(parts: &mut $crate::tree::Parts<'_, $crate::trace::Value>) -> Self {
                $crate::tree!(@value $kind $($field: $A::reassemble(parts)),*)
            }

            fn assemble<P: $crate::tree::Place>(parts: &mut $crate::tree::Parts<'_, P::Leaf>) -> Self::In<P> {
                $crate::tree!(@value $kind $($field: $A::assemble::<P>(parts)),*)
            }

            fn name_leaves(names: &mut $crate::tree::Names<'_>) {
                $(names.within(stringify!($field).trim_start_matches("r#"), $A::name_leaves);)*
            }

            fn outline(flat: &mut $crate::tree::Flat<$crate::graph::ArrayType>) {
                $($A::outline(flat);)*
            }
        }

        impl<T, $($A: $crate::tree::TreeOf<T>),*> $crate::tree::TreeOf<T> for $crate::tree!(@type $kind $($A),*) {
            const SEAL: $crate::tree::Seal = $crate::tree::Seal;
        }

        impl<$($A: $crate::tree::Differentiable),*> $crate::tree::Differentiable
            for $crate::tree!(@type $kind $($A),*) {
            const SEAL: $crate::tree::Seal = $crate::tree::Seal;
        }

        #[allow(unused_variables, reason = "`()` has no field")]
        impl<$($A: $crate::tree::Arrays),*> $crate::tree::Arrays for $crate::tree!(@type $kind $($A),*) {
            type Row = $crate::tree!(@type $kind $($A::Row),*);
            type Item = $crate::tree!(@type $kind $($A::Item),*);
            type Plain = $crate::tree!(@type $kind $($A::Plain),*);

            fn disassemble_plain(plain: &Self::Plain, flat: &mut $crate::tree::Flat<$crate::graph::Scalar>) {
                $($A::disassemble_plain(&plain.$field, flat);)*
            }
        }

        #[allow(unused_variables, reason = "`()` has no field")]
        impl<$($X, $A: $crate::tree::Arg<$X>),*> $crate::tree::Arg<$crate::tree!(@type $kind $($X),*)>
            for $crate::tree!(@type $kind $($A),*)
        {
            fn lend<'a>(this: &'a Self, flat: &mut $crate::tree::Flat<$crate::tree::Leaf<'a>>) {
                $($A::lend(&this.$field, flat);)*
            }

            fn give<'a>(this: Self, flat: &mut $crate::tree::Flat<$crate::tree::Leaf<'a>>) where Self: 'a {
                $($A::give(this.$field, flat);)*
            }
        }
    };
}

// A path to the macro alone: at the crate's root, `tree` names this module's parent too.
pub use tree as tree_macro;

macro_rules! tuples {
    ([$($done:tt)*]) => { tree!(@impl [()] $($done)*); };
    ([$($done:tt)*] $field:tt $A:ident $X:ident $($rest:tt)*) => {
        tuples!([$($done)*]);
        tuples!([$($done)* $field $A $X] $($rest)*);
    };
}
tuples!([] 0 A X0 1 B X1 2 C X2 3 D X3 4 E X4 5 F X5 6 G X6 7 H X7 8 I X8 9 J X9 10 K X10 11 L X11);

impl<A: Tree, const N: usize> Tree for [A; N] {
    type Stacked = [A::Stacked; N];
    type In<P: Place> = [A::In<P>; N];

    fn disassemble(this: &Self, flat: &mut Flat<Value>) {
        this.iter().for_each(|item| A::disassemble(item, flat));
    }

    fn reassemble(parts: &mut Parts<'_, Value>) -> Self {
        array::from_fn(|_| A::reassemble(parts))
    }

    fn assemble<P: Place>(parts: &mut Parts<'_, P::Leaf>) -> Self::In<P> {
        array::from_fn(|_| A::assemble::<P>(parts))
    }

    fn name_leaves(names: &mut Names<'_>) {
        (0..N).for_each(|index| names.within(index, A::name_leaves));
    }

    fn outline(flat: &mut Flat<ArrayType>) {
        (0..N).for_each(|_| A::outline(flat));
    }
}

impl<T, A: TreeOf<T>, const N: usize> TreeOf<T> for [A; N] {
    const SEAL: super::Seal = super::Seal;
}

impl<A: Differentiable, const N: usize> Differentiable for [A; N] {
    const SEAL: super::Seal = super::Seal;
}

impl<A: Arrays, const N: usize> Arrays for [A; N] {
    type Row = [A::Row; N];
    type Item = [A::Item; N];
    type Plain = [A::Plain; N];

    fn disassemble_plain(plain: &Self::Plain, flat: &mut Flat<Scalar>) {
        plain.iter().for_each(|item| A::disassemble_plain(item, flat));
    }
}

impl<X, A: Arg<X>, const N: usize> Arg<[X; N]> for [A; N] {
    fn lend<'a>(this: &'a Self, flat: &mut Flat<Leaf<'a>>) {
        this.iter().for_each(|item| A::lend(item, flat));
    }

    fn give<'a>(this: Self, flat: &mut Flat<Leaf<'a>>)
    where
        Self: 'a,
    {
        this.into_iter().for_each(|item| A::give(item, flat));
    }
}

impl<A: Tree> Tree for Vec<A> {
    type Stacked = Vec<A::Stacked>;
    type In<P: Place> = Vec<A::In<P>>;

    fn disassemble(this: &Self, flat: &mut Flat<Value>) {
        flat.structure.push_word(this.len());
        this.iter().for_each(|item| A::disassemble(item, flat));
    }

    fn reassemble(parts: &mut Parts<'_, Value>) -> Self {
        (0..parts.tokens.word()).map(|_| A::reassemble(parts)).collect()
    }

    fn assemble<P: Place>(parts: &mut Parts<'_, P::Leaf>) -> Self::In<P> {
        (0..parts.tokens.word()).map(|_| A::assemble::<P>(parts)).collect()
    }

    fn name_leaves(names: &mut Names<'_>) {
        (0..names.word(Word::Length)).for_each(|index| names.within(index, A::name_leaves));
    }

    fn outline(flat: &mut Flat<ArrayType>) {
        flat.structure.push_word(1);
        A::outline(flat);
    }
}

impl<T, A: TreeOf<T>> TreeOf<T> for Vec<A> {
    const SEAL: super::Seal = super::Seal;
}

impl<A: Differentiable> Differentiable for Vec<A> {
    const SEAL: super::Seal = super::Seal;
}

impl<A: Arrays> Arrays for Vec<A> {
    type Row = Vec<A::Row>;
    type Item = Vec<A::Item>;
    type Plain = Vec<A::Plain>;

    fn disassemble_plain(plain: &Self::Plain, flat: &mut Flat<Scalar>) {
        flat.structure.push_word(plain.len());
        plain.iter().for_each(|item| A::disassemble_plain(item, flat));
    }
}

impl<X, A: Arg<X>> Arg<Vec<X>> for Vec<A> {
    fn lend<'a>(this: &'a Self, flat: &mut Flat<Leaf<'a>>) {
        flat.structure.push_word(this.len());
        this.iter().for_each(|item| A::lend(item, flat));
    }

    fn give<'a>(this: Self, flat: &mut Flat<Leaf<'a>>)
    where
        Self: 'a,
    {
        flat.structure.push_word(this.len());
        this.into_iter().for_each(|item| A::give(item, flat));
    }
}
