//! Functions of an element and its neighbours.

use std::cell::Cell;

use ndarray::{Dim, Dimension};

use super::{
    Boundary,
    closure::{Call, on_leaves},
    pad::{Outside, shift},
};
use crate::{
    graph::{ArrayType, Id, Scope},
    trace::{Element, Expr, Expr0, Value},
    tree::{Flat, disassemble},
};

/// An element and its neighbours, inside [`Expr::stencil`].
#[derive(Clone, Copy, Debug)]
pub struct Window<T, const N: usize> {
    array: Value,
    centre: Value,
    boundary: Boundary<T>,
}

impl<T: Element, const N: usize> Window<T, N> {
    /// The element this far from the centre.
    #[track_caller]
    pub fn at(self, offset: [isize; N]) -> Expr0<T> {
        Expr::record("at", |t| {
            let (array, centre) = (t.input(self.array), t.input(self.centre).id);
            let shifted = shift(t, &array, &offset, Outside::new(self.boundary))?;
            if let Some(&(_, element)) = t.neighbours(centre).iter().find(|(known, _)| *known == shifted) {
                return Ok(element);
            }
            let element = Scope::open(&mut t.builder(), [ArrayType::new(T::DTYPE, &[])]).arguments()[0];
            t.neighbours(centre).push((shifted, element));
            Ok(element)
        })
    }
}

impl<T: Element, const N: usize> Expr<T, Dim<[usize; N]>>
where
    Dim<[usize; N]>: Dimension,
{
    /// Computes each element from its neighbours. It is `at_offset` and pointwise work, and no faster than they.
    #[track_caller]
    pub fn stencil<U: Element>(
        self,
        boundary: Boundary<T>,
        f: impl Fn(Window<T, N>) -> Expr0<U>,
    ) -> Expr<U, Dim<[usize; N]>> {
        let array = disassemble(&self);
        let f = |centre: Expr0<T>| f(Window { array: self.value, centre: centre.value, boundary });
        Expr::from_value(Call::of("stencil").map_windows(self.value, &on_leaves(&array.structure, f)).leaves[0])
    }
}

impl Call {
    /// Traces `f` on the centre of a window, which tells the neighbours that it reads, and maps it over those.
    fn map_windows(self, array: Value, f: &dyn Fn(Vec<Value>) -> Flat<Value>) -> Flat<Value> {
        let centre = Cell::new(None);
        let closure = self.trace(&[ArrayType::new(array.kind().0, &[])], 0, &|arguments| {
            centre.set(self.inspect(|t| Ok(t.input(arguments[0]).id)));
            f(arguments)
        });
        let neighbours = centre.get().and_then(|centre| self.inspect(|t| Ok(t.neighbours(centre).clone())));
        let (shifted, read): (Vec<Id>, Vec<Id>) = neighbours.into_iter().flatten().unzip();

        let arrays = [vec![array], self.record(&[], |_| Ok(shifted))].concat();
        self.map_elements(&arrays, &|elements| {
            let leaves = self.record(&closure.results, |t| {
                let mut arguments = vec![t.input(elements[0]).id];
                for &capture in &closure.captures {
                    let id = t.input(capture).id;
                    arguments.push(read.iter().position(|&n| n == id).map_or(id, |n| t.input(elements[1 + n]).id));
                }
                Ok(t.builder().inline(&closure.body, &arguments))
            });
            Flat { leaves: leaves.into(), structure: closure.structure.clone() }
        })
    }
}
