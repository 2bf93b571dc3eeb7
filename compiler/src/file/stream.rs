//! How values lie in a file.
//!
//! | value | bytes |
//! | --- | --- |
//! | a number | seven bits a byte, lowest first, with the top bit set in all but the last; a sign is its lowest bit |
//! | an option | 0, or 1 and the value |
//! | a list | its length, then its items |
//! | a *shared* value, such as a text | 0 and the value the first time; later, its position from 1 among its kind |

use std::{hash::Hash, io::Result, sync::Arc};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{invalid, malformed};
use crate::graph::{Body, HostArray, Site};

/// How deeply regions and combiners may nest, so that reading cannot exhaust the stack.
const MAX_DEPTH: usize = 128;

/// What can be part of a file.
#[doc(hidden)]
pub trait Field: Sized {
    /// Appends it.
    fn write(&self, writer: &mut Writer) -> Result<()>;
    /// Undoes [`Field::write`].
    fn read(reader: &mut Reader) -> Result<Self>;
}

/// The contents so far, and the position of each shared value in them.
#[derive(Default)]
pub struct Writer {
    pub(super) bytes: Vec<u8>,
    texts: FxHashMap<String, usize>,
    pub(super) sites: FxHashMap<Site, usize>,
    pub(super) constants: FxHashMap<HostArray, usize>,
    pub(super) combiners: FxHashMap<Body, usize>,
    depth: usize,
}

impl Writer {
    pub(super) fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    /// Appends a text.
    pub fn text(&mut self, text: &str) {
        let known = self.texts.get(text).copied();
        self.number(known.unwrap_or(0) as u64);
        if known.is_none() {
            self.number(text.len() as u64);
            self.bytes.extend(text.as_bytes());
            self.texts.insert(text.into(), self.texts.len() + 1);
        }
    }

    pub(super) fn list<T: Field>(&mut self, items: &[T]) -> Result<()> {
        self.number(items.len() as u64);
        items.iter().try_for_each(|item| item.write(self))
    }

    /// Refers to `value` if `table` has it, and otherwise has `define` write it.
    pub(super) fn shared<T: Clone + Eq + Hash>(
        &mut self,
        table: fn(&mut Writer) -> &mut FxHashMap<T, usize>,
        value: &T,
        define: impl FnOnce(&mut Writer) -> Result<()>,
    ) -> Result<()> {
        let known = table(self).get(value).copied();
        self.number(known.unwrap_or(0) as u64);
        if known.is_none() {
            define(self)?;
            let table = table(self);
            table.insert(value.clone(), table.len() + 1);
        }
        Ok(())
    }

    /// Writes a value that may hold another of its kind.
    pub(super) fn nested(&mut self, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
        self.depth = deeper(self.depth)?;
        write(self).inspect(|()| self.depth -= 1)
    }
}

/// The contents that are left, and the shared values so far.
#[derive(Default)]
pub struct Reader<'a> {
    rest: &'a [u8],
    texts: Vec<&'a str>,
    pub(super) sites: Vec<Site>,
    pub(super) constants: Vec<HostArray>,
    pub(super) combiners: Vec<Body>,
    depth: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(contents: &'a [u8]) -> Reader<'a> {
        Reader { rest: contents, ..Reader::default() }
    }

    pub(super) fn remaining(&self) -> usize {
        self.rest.len()
    }

    /// The next value.
    pub fn get<T: Field>(&mut self) -> Result<T> {
        T::read(self)
    }

    pub(super) fn bytes(&mut self, len: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(|| malformed("a value ends before its file does"))
    }

    pub(super) fn number(&mut self) -> Result<u64> {
        let mut number = 0_u128;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = self.bytes(1)?[0];
            number |= u128::from(byte & 0x7F) << shift;
            if let (0..0x80, Ok(number)) = (byte, number.try_into()) {
                return Ok(number);
            }
        }
        Err(malformed("a number has at most 64 bits"))
    }

    /// The next text.
    pub fn text(&mut self) -> Result<&'a str> {
        self.shared(
            |reader| &mut reader.texts,
            |reader| {
                let len = reader.get()?;
                str::from_utf8(reader.bytes(len)?).map_err(|_| malformed("text is UTF-8"))
            },
        )
    }

    /// Undoes [`Writer::shared`].
    pub(super) fn shared<T: Clone>(
        &mut self,
        table: fn(&mut Self) -> &mut Vec<T>,
        define: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        match self.get::<usize>()?.checked_sub(1) {
            Some(known) => table(self).get(known).cloned().ok_or_else(|| malformed("a value precedes its uses")),
            None => define(self).inspect(|value| table(self).push(value.clone())),
        }
    }

    /// Undoes [`Writer::nested`].
    pub(super) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth = deeper(self.depth)?;
        read(self).inspect(|_| self.depth -= 1)
    }
}

fn deeper(depth: usize) -> Result<usize> {
    let too_deep = || invalid(format!("its loops and branches nest more than {MAX_DEPTH} deep"));
    (depth < MAX_DEPTH).then_some(depth + 1).ok_or_else(too_deep)
}

macro_rules! unsigned {
    ($($type:ident)*) => {$(
        impl Field for $type {
            fn write(&self, writer: &mut Writer) -> Result<()> {
                writer.number(*self as u64);
                Ok(())
            }

            fn read(reader: &mut Reader) -> Result<Self> {
                reader.number()?.try_into().map_err(|_| malformed(concat!("a number fits in ", stringify!($type))))
            }
        }
    )*};
}
unsigned! { u8 u32 usize }

impl Field for isize {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        (((self << 1) ^ (self >> (isize::BITS - 1))) as usize).write(writer)
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        reader.get().map(|folded: usize| (folded >> 1) as isize ^ -((folded & 1) as isize))
    }
}

impl Field for bool {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        u8::from(*self).write(writer)
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        match reader.number()? {
            flag @ (0 | 1) => Ok(flag == 1),
            _ => Err(malformed("a flag is 0 or 1")),
        }
    }
}

impl<T: Field> Field for Option<T> {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        self.is_some().write(writer)?;
        self.iter().try_for_each(|value| value.write(writer))
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        reader.get::<bool>()?.then(|| reader.get()).transpose()
    }
}

impl Field for () {
    fn write(&self, _: &mut Writer) -> Result<()> {
        Ok(())
    }

    fn read(_: &mut Reader) -> Result<Self> {
        Ok(())
    }
}

impl<A: Field, B: Field> Field for (A, B) {
    fn write(&self, writer: &mut Writer) -> Result<()> {
        self.0.write(writer).and_then(|()| self.1.write(writer))
    }

    fn read(reader: &mut Reader) -> Result<Self> {
        Ok((reader.get()?, reader.get()?))
    }
}

macro_rules! texts {
    ($($type:ty),*) => {$(
        impl Field for $type {
            fn write(&self, writer: &mut Writer) -> Result<()> {
                writer.text(self);
                Ok(())
            }

            fn read(reader: &mut Reader) -> Result<Self> {
                reader.text().map(Into::into)
            }
        }
    )*};
}
texts! { String, Arc<str> }

macro_rules! lists {
    ($([$($parameter:tt)*] $type:ty),*) => {$(
        impl<T: Field, $($parameter)*> Field for $type {
            fn write(&self, writer: &mut Writer) -> Result<()> {
                writer.list(self)
            }

            // Collecting results reserves nothing, so a length that lies only runs into the end of the file.
            fn read(reader: &mut Reader) -> Result<Self> {
                (0..reader.number()?).map(|_| reader.get::<T>()).collect()
            }
        }
    )*};
}
lists! { [] Vec<T>, [] Box<[T]>, [const N: usize] SmallVec<[T; N]> }

macro_rules! pointers {
    ($($pointer:ident)*) => {$(
        impl<T: Field> Field for $pointer<T> {
            fn write(&self, writer: &mut Writer) -> Result<()> {
                writer.nested(|writer| T::write(self, writer))
            }

            fn read(reader: &mut Reader) -> Result<Self> {
                reader.nested(T::read).map($pointer::new)
            }
        }
    )*};
}
pointers! { Box Arc }

/// Stores each struct as its fields, in the order given here.
#[macro_export]
macro_rules! records {
    ($($type:ident { $($field:ident),* })*) => {$(
        impl $crate::file::Field for $type {
            fn write(&self, writer: &mut $crate::file::Writer) -> ::std::io::Result<()> {
                $($crate::file::Field::write(&self.$field, writer)?;)*
                Ok(())
            }

            fn read(reader: &mut $crate::file::Reader) -> ::std::io::Result<Self> {
                Ok($type { $($field: reader.get()?),* })
            }
        }
    )*};
}

/// Stores each enum as a variant's name, then its fields. The variants after `never` are in no optimised graph.
#[macro_export]
macro_rules! variants {
    ($($type:ident {
        $($name:literal $variant:ident $(($($item:ident),*))? $({ $($field:ident),* })?,)*
        $(never $($absent:ident)*)?
    })*) => {$(
        impl $crate::file::Field for $type {
            fn write(&self, writer: &mut $crate::file::Writer) -> ::std::io::Result<()> {
                match self {
                    $($type::$variant $(($($item),*))? $({ $($field),* })? => {
                        writer.text($name);
                        $($($crate::file::Field::write($item, writer)?;)*)?
                        $($($crate::file::Field::write($field, writer)?;)*)?
                        Ok(())
                    })*
                    $($($type::$absent { .. } => {
                        Err(super::invalid(concat!("a graph with `", stringify!($absent), "` is not an optimised one")))
                    })*)?
                }
            }

            fn read(reader: &mut $crate::file::Reader) -> ::std::io::Result<Self> {
                match reader.text()? {
                    $($name => {
                        $($(let $item = reader.get()?;)*)?
                        $($(let $field = reader.get()?;)*)?
                        Ok($type::$variant $(($($item),*))? $({ $($field),* })?)
                    })*
                    other => Err($crate::file::unknown(other)),
                }
            }
        }
    )*};
}
