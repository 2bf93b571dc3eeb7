//! Sparse matrices as trees: three vectors, and a shape that is part of the structure.

use super::{Arg, Flat, Leaf, Names, Parts, Place, Tree, Word};
use crate::{
    graph::ArrayType,
    trace::{Expr1, Value},
};

macro_rules! sparse {
    ($($(#[$doc:meta])* $name:ident { $(#[$rows_doc:meta])* $rows:ident })*) => {$(
        $(#[$doc])*
        ///
        /// Entries at one place add up. An index out of range is a fault of the function that uses the matrix.
        ///
        #[doc = concat!("It is a tree: a function takes `", stringify!($name), "<Expr1<T>>`, and is passed the same")]
        /// struct of ndarrays or device arrays. Each shape is traced anew.
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $name<Values, Indices = Expr1<i32>> {
            /// The numbers of its rows and columns.
            pub shape: (usize, usize),
            $(#[$rows_doc])*
            pub $rows: Indices,
            /// The column of each entry.
            pub columns: Indices,
            /// The value of each entry.
            pub values: Values,
        }

        impl<V, I> $name<V, I> {
            /// The matrix with these fields. They are checked where it is used.
            pub fn new(shape: (usize, usize), $rows: I, columns: I, values: V) -> Self {
                $name { shape, $rows, columns, values }
            }
        }

        impl<V: Tree, I: Tree> Tree for $name<V, I> {
            type Stacked = $name<V::Stacked, I::Stacked>;
            type In<P: Place> = $name<V::In<P>, I::In<P>>;

            fn disassemble(this: &Self, flat: &mut Flat<Value>) {
                push_shape(this.shape, flat);
                I::disassemble(&this.$rows, flat);
                I::disassemble(&this.columns, flat);
                V::disassemble(&this.values, flat);
            }

            fn reassemble(parts: &mut Parts<'_, Value>) -> Self {
                $name::new(shape(parts), I::reassemble(parts), I::reassemble(parts), V::reassemble(parts))
            }

            fn assemble<P: Place>(parts: &mut Parts<'_, P::Leaf>) -> Self::In<P> {
                $name::new(shape(parts), I::assemble::<P>(parts), I::assemble::<P>(parts), V::assemble::<P>(parts))
            }

            fn name_leaves(names: &mut Names<'_>) {
                for extent in ["shape.0", "shape.1"] {
                    names.within(extent, |names| _ = names.word(Word::Number));
                }
                names.within(stringify!($rows), I::name_leaves);
                names.within("columns", I::name_leaves);
                names.within("values", V::name_leaves);
            }

            fn outline(flat: &mut Flat<ArrayType>) {
                push_shape((1, 1), flat);
                <(I, I, V)>::outline(flat);
            }
        }

        impl<X, Y, V: Arg<X>, I: Arg<Y>> Arg<$name<X, Y>> for $name<V, I> {
            fn lend<'a>(this: &'a Self, flat: &mut Flat<Leaf<'a>>) {
                push_shape(this.shape, flat);
                I::lend(&this.$rows, flat);
                I::lend(&this.columns, flat);
                V::lend(&this.values, flat);
            }

            fn give<'a>(this: Self, flat: &mut Flat<Leaf<'a>>)
            where
                Self: 'a,
            {
                push_shape(this.shape, flat);
                <(I, I, V) as Arg<(Y, Y, X)>>::give((this.$rows, this.columns, this.values), flat);
            }
        }
    )*};
}

sparse! {
    /// A sparse matrix as a list of entries in any order.
    Coo {
        /// The row of each entry.
        rows
    }
    /// A sparse matrix whose entries are stored row after row.
    Csr {
        /// Where each row's entries start, and last their number.
        row_starts
    }
}

fn push_shape<L>((rows, columns): (usize, usize), flat: &mut Flat<L>) {
    flat.structure.push_word(rows);
    flat.structure.push_word(columns);
}

fn shape<L>(parts: &mut Parts<'_, L>) -> (usize, usize) {
    (parts.tokens.word(), parts.tokens.word())
}
