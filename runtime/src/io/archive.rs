//! Named arrays on the host, and the names of a tree's.

use std::{collections::BTreeMap, fmt, io, ops::Bound};

use arraze_compiler::{
    error::Report,
    graph::{HostArray, Scalar},
    tree::{self, Flat, Names, Slot, Word},
    with_dtype,
};
use ndarray::{Array, ArrayD, Dimension};

use super::{check_parts, invalid};
use crate::{
    Arg, Element, Error, ErrorKind, Expr, OnHost, Result, Tree, array::to_host_array, download::HostPlace, layout,
};

/// How many names an error suggests.
const SUGGESTIONS: usize = 4;

/// Named arrays of any types, on the host: what a `.npz` or safetensors file holds. Clones share the elements.
///
/// ```
/// use arraze::{io::Archive, prelude::*};
///
/// tree! { #[derive(Clone)] struct Layer { weights: Expr2<f32>, bias: Expr1<f32> } }
///
/// let mut archive = Archive::default();
/// archive.insert("layers", vec![Layer { weights: array![[1.0_f32, 2.0]], bias: array![0.5_f32] }])?;
/// assert_eq!(archive.names(), ["layers.0.bias", "layers.0.weights"]);
/// assert_eq!(archive.get_tree::<Vec<Layer>>("layers")?[0].bias, array![0.5]);
/// # Ok::<(), arraze::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Archive {
    pub(super) entries: BTreeMap<String, Entry>,
    /// The file that it came from, for errors.
    pub(super) source: Option<String>,
}

/// An array, or why a sound part of a file is not one that arraze has.
pub(super) type Entry = std::result::Result<HostArray, String>;

impl Archive {
    /// The names, sorted.
    pub fn names(&self) -> Vec<&str> {
        self.entries.keys().map(String::as_str).collect()
    }

    /// Adds or replaces an array, or a tree's arrays as `name.field.0`; with an empty name, as `field.0`.
    ///
    /// A `Vec` replaces all the items of the one before it. An empty `Vec` is kept as an empty array.
    pub fn insert<X: Tree>(&mut self, name: &str, arrays: impl Arg<X>) -> Result<()> {
        let Flat { leaves, structure } = tree::flatten(arrays);
        let arrays = leaves.into_iter().map(to_host_array).collect::<Result<Vec<_>>>()?;
        let mut words = structure.words();
        let keep = |kind, path: &str| {
            let word = words.next().unwrap_or(0);
            if kind == Word::Length {
                let old: Vec<String> =
                    self.items(path).filter(|&(index, _)| index >= word).map(|(_, name)| name.into()).collect();
                old.iter().map(String::as_str).chain([path]).for_each(|name| _ = self.entries.remove(name));
            }
            let array = match (kind, word) {
                (Word::Length, 1..) => return word,
                (Word::Length, _) => HostArray::new(ArrayD::<u8>::zeros(&[0][..])),
                (Word::Number, _) => Scalar::new(word as u64).into(),
            };
            self.entries.insert(path.into(), Ok(array));
            word
        };
        let slots = Names::survey(|names| names.within(name, X::name_leaves), keep).leaves;
        self.entries.extend(slots.into_iter().zip(arrays).map(|(slot, array)| (slot.name, Ok(array))));
        Ok(())
    }

    /// A copy of one array.
    pub fn get<T: Element, D: Dimension>(&self, name: &str) -> Result<Array<T, D>> {
        self.get_tree::<Expr<T, D>>(name)
    }

    /// A copy of a tree, named as by [`insert`](Self::insert): `archive.get_tree::<Model>("model")`.
    pub fn get_tree<X: Tree>(&self, name: &str) -> Result<OnHost<X>> {
        let mut failure = None;
        let answer = |kind, path: &str| match kind {
            Word::Length => self.vec_len(path),
            Word::Number => self.number(path).unwrap_or_else(|error| {
                failure.get_or_insert(error);
                0
            }),
        };
        let Flat { leaves: slots, structure } = Names::survey(|names| names.within(name, X::name_leaves), answer);
        failure.map_or(Ok(()), Err)?;
        let copy = |Slot { name, dtype, rank }: Slot| {
            let array = self.array(&name)?;
            check_parts(&array.ty(), dtype, rank).map_err(|problem| self.error(&name, problem))?;
            with_dtype!(dtype, T => Ok(Box::new(layout::copy(array.get::<T>().view())?) as _))
        };
        Ok(tree::assemble::<X, HostPlace>(&structure, slots.into_iter().map(copy).collect::<Result<Vec<_>>>()?))
    }

    /// Every array by name. An entry that is none is an error, since saving the rest would lose it.
    pub(super) fn arrays(&self) -> io::Result<Vec<(&str, &HostArray)>> {
        let entries = self.entries.iter().map(|(name, entry)| match entry {
            Ok(array) => Ok((name.as_str(), array)),
            Err(problem) => Err(invalid(format!("`{name}` would be lost: {problem}"))),
        });
        entries.collect()
    }

    fn array(&self, name: &str) -> Result<&HostArray> {
        match self.entries.get(name) {
            Some(entry) => entry.as_ref().map_err(|problem| self.error(name, problem)),
            None if self.entries.is_empty() => Err(self.error(name, "it holds no array")),
            None => {
                let common = |a: &mut dyn Iterator<Item = (u8, u8)>| a.take_while(|(a, b)| a == b).count();
                let likeness = |other: &str| {
                    common(&mut name.bytes().zip(other.bytes()))
                        + common(&mut name.bytes().rev().zip(other.bytes().rev()))
                };
                let mut names = self.names();
                names.sort_by_key(|other| std::cmp::Reverse(likeness(other)));
                let nearest = names[..names.len().min(SUGGESTIONS)].join("`, `");
                Err(self.error(name, format!("no array has that name; the nearest are `{nearest}`")))
            }
        }
    }

    fn number(&self, name: &str) -> Result<usize> {
        let number = self.get::<u64, ndarray::Ix0>(name)?.into_scalar();
        number.try_into().map_err(|_| self.error(name, "it is too large"))
    }

    /// The length of the `Vec` at `path`. If it lacks an item, or is absent, that item is then reported missing.
    fn vec_len(&self, path: &str) -> usize {
        match self.items(path).map(|(index, _)| index).max() {
            Some(last) => last.min(self.entries.len()) + 1,
            None => usize::from(!matches!(self.entries.get(path), Some(Ok(array)) if array.shape() == [0])),
        }
    }

    /// The entries of the form `path.7` and `path.7.more`, each with that index.
    fn items(&self, path: &str) -> impl Iterator<Item = (usize, &str)> {
        let prefix = if path.is_empty() { String::new() } else { format!("{path}.") };
        let names = self.entries.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        let names = names.map_while(move |(name, _)| Some((name.strip_prefix(&prefix)?, name.as_str())));
        names.filter_map(|(rest, name)| Some((rest.split('.').next()?.parse().ok()?, name)))
    }

    fn error(&self, name: &str, problem: impl fmt::Display) -> Error {
        let source = self.source.as_deref().unwrap_or("the archive");
        Report::new(ErrorKind::Io, format!("cannot read `{name}` from {source}: {problem}")).into()
    }
}

impl fmt::Debug for Archive {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let described = |entry: &Entry| entry.as_ref().map_or_else(Clone::clone, |array| array.ty().to_string());
        f.debug_map().entries(self.entries.iter().map(|(name, entry)| (name, described(entry)))).finish()
    }
}
