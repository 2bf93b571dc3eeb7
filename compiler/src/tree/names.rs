//! Walks the Rust type of a tree, to name its arrays or to learn what a file must hold for it.

use std::fmt::{self, Write};

use super::{Flat, Structure};
use crate::graph::{ArrayType, DType};

/// The place of one array in a tree.
#[derive(Clone, Debug)]
pub struct Slot {
    /// The path to it, such as `layers.0.bias`.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// Its rank, unless that is dynamic.
    pub rank: Option<usize>,
}

impl Slot {
    /// Whether an array of this type can go there.
    pub fn admits(&self, ty: &ArrayType) -> bool {
        self.dtype == ty.dtype && self.rank.is_none_or(|rank| rank == ty.rank())
    }
}

/// What a word of a [`Structure`] stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Word {
    /// The length of a `Vec`.
    Length,
    /// Any other number.
    Number,
}

/// A walk that is under way.
pub struct Names<'a> {
    answer: &'a mut dyn FnMut(Word, &str) -> usize,
    path: String,
    found: Flat<Slot>,
}

impl Names<'_> {
    /// The tree that `walk` visits, if `answer` gives the word at each path. It has no `Static`.
    pub fn survey(walk: impl FnOnce(&mut Names<'_>), mut answer: impl FnMut(Word, &str) -> usize) -> Flat<Slot> {
        let mut names = Names { answer: &mut answer, path: String::new(), found: Flat::default() };
        walk(&mut names);
        names.found
    }

    pub(super) fn collect(structure: &Structure, walk: impl FnOnce(&mut Names<'_>)) -> Vec<String> {
        let mut words = structure.words();
        Names::survey(walk, |_, _| words.next().unwrap_or(0)).leaves.into_iter().map(|slot| slot.name).collect()
    }

    /// Visits a field or an element.
    pub fn within(&mut self, step: impl fmt::Display, walk: fn(&mut Names<'_>)) {
        let len = self.path.len();
        let separator = if len == 0 { "" } else { "." };
        write!(self.path, "{separator}{step}").expect("writing to a string succeeds");
        walk(self);
        self.path.truncate(len);
    }

    pub(crate) fn word(&mut self, kind: Word) -> usize {
        let word = (self.answer)(kind, &self.path);
        self.found.structure.push_word(word);
        word
    }

    pub(super) fn leaf(&mut self, dtype: DType, rank: Option<usize>) {
        self.found.leaves.push(Slot { name: self.path.clone(), dtype, rank });
    }
}
