//! Trees in pieces, and the cursors that put them together again.

use std::{
    any::Any,
    fmt,
    hash::{Hash, Hasher},
    slice,
    sync::Arc,
};

use smallvec::SmallVec;

/// What a tree or an argument list holds besides arrays: the lengths of its `Vec`s and its static values, in order.
///
/// With the Rust type and the types of the leaves, it decides what a function traces to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Structure(SmallVec<[Token; 2]>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Token {
    /// A length, a `usize` or a `bool`: the usual cases, which need no allocation.
    Word(usize),
    Setting(Arc<dyn Setting>),
}

impl Structure {
    /// Its lengths, `usize`s and `bool`s.
    pub fn words(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter_map(|token| if let Token::Word(word) = token { Some(*word) } else { None })
    }

    /// Whether it holds a `Static`.
    pub fn has_setting(&self) -> bool {
        self.words().count() < self.0.len()
    }

    pub(super) fn push_word(&mut self, word: usize) {
        self.0.push(Token::Word(word));
    }

    pub(super) fn push_setting<T: Eq + Hash + Send + Sync + 'static>(&mut self, value: T) {
        self.0.push(Token::Setting(Arc::new(value)));
    }
}

/// The contents of a `Static`, of any type.
trait Setting: Any + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
    fn hash_into(&self, state: &mut dyn Hasher);
}

impl<T: Eq + Hash + Send + Sync + 'static> Setting for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn hash_into(&self, mut state: &mut dyn Hasher) {
        self.hash(&mut state);
    }
}

impl PartialEq for dyn Setting {
    fn eq(&self, other: &dyn Setting) -> bool {
        self.equals(other)
    }
}

impl Eq for dyn Setting {}

impl Hash for dyn Setting {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hash_into(state);
    }
}

impl fmt::Debug for dyn Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Static")
    }
}

/// A tree, taken apart.
#[derive(Debug)]
pub struct Flat<L> {
    /// Its arrays, field after field.
    pub leaves: SmallVec<[L; 8]>,
    /// The rest of it.
    pub structure: Structure,
}

impl<L> Default for Flat<L> {
    fn default() -> Self {
        Flat { leaves: SmallVec::new(), structure: Structure::default() }
    }
}

/// A position in a [`Structure`], which is read by the type that wrote it.
pub(super) struct Tokens<'a>(slice::Iter<'a, Token>);

impl<'a> Tokens<'a> {
    pub fn word(&mut self) -> usize {
        let Some(&Token::Word(word)) = self.0.next() else { unreachable!("a structure was read as another type's") };
        word
    }

    pub fn setting<T: 'static>(&mut self) -> &'a T {
        let setting = match self.0.next() {
            Some(Token::Setting(setting)) => (&**setting as &dyn Any).downcast_ref(),
            _ => None,
        };
        setting.expect("a structure was read as another type's")
    }
}

/// What is left to put into a tree.
pub struct Parts<'a, L> {
    pub(super) tokens: Tokens<'a>,
    leaves: &'a mut dyn Iterator<Item = L>,
}

impl<'a, L> Parts<'a, L> {
    pub(crate) fn new(structure: &'a Structure, leaves: &'a mut dyn Iterator<Item = L>) -> Self {
        Parts { tokens: Tokens(structure.0.iter()), leaves }
    }

    pub(super) fn leaf(&mut self) -> L {
        self.leaves.next().expect("there is a leaf for each array of the tree")
    }
}
