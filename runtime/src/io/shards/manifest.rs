//! The text that says which shards make up an array.
//!
//! ```text
//! arraze shards 1
//! elements f32
//! shape 1000 64
//! axis 0
//! shard 600 153728 9a3f01bc first.npy
//! shard 400 102528 0c44e1d7 second.npy
//! ```
//!
//! A shard's line has its extent along the axis, then its file's length, CRC-32 and name.

use std::{fmt, io};

use arraze_compiler::graph::{ArrayType, DType, Shape, check_limits};

use super::shard::Shard;
use crate::io::invalid;

const HEADING: &str = "arraze shards";
const VERSION: u32 = 1;

#[derive(Debug, PartialEq)]
pub struct Manifest {
    pub ty: ArrayType,
    pub axis: usize,
    pub shards: Vec<Shard>,
}

arraze_compiler::records! {
    Manifest { ty, axis, shards }
}

/// An array without axes counts as one row.
pub fn rows(ty: &ArrayType, axis: usize) -> usize {
    ty.shape.get(axis).copied().unwrap_or(1)
}

impl Manifest {
    pub fn parse(text: &str) -> io::Result<Manifest> {
        let mut lines = Lines { rest: text.trim_end().lines(), number: 0 };
        let version = lines.next(HEADING, |version| version.parse::<u32>().ok().filter(|&version| version > 0))?;
        if version > VERSION {
            return Err(invalid(format!(
                "its format has version {version}, and this release of arraze reads up to {VERSION}: upgrade arraze"
            )));
        }
        let dtype = lines.next("elements", |name| DType::ALL.into_iter().find(|dtype| dtype.to_string() == name))?;
        let shape = lines.next("shape", |extents| {
            let shape: Shape = extents.split_whitespace().map(|n| n.parse::<usize>().ok()).collect::<Option<_>>()?;
            check_limits(&shape).is_ok().then_some(shape)
        })?;
        let axis = lines.next("axis", |axis| axis.parse::<usize>().ok().filter(|&axis| axis < shape.len().max(1)))?;

        let ty = ArrayType { dtype, shape };
        let (mut shards, mut rows_left) = (Vec::new(), rows(&ty, axis));
        while rows_left > 0 || lines.rest.clone().next().is_some() {
            let shard = lines.next("shard", |line| parse_shard(line, &ty, axis, rows_left))?;
            rows_left -= rows(&shard.ty, axis);
            shards.push(shard);
        }
        Ok(Manifest { ty, axis, shards })
    }
}

fn parse_shard(line: &str, whole: &ArrayType, axis: usize, rows_left: usize) -> Option<Shard> {
    let mut words = line.splitn(4, ' ');
    let rows = words.next()?.parse::<usize>().ok().filter(|rows| (1..=rows_left).contains(rows))?;
    let (bytes, checksum) = (words.next()?.parse().ok()?, u32::from_str_radix(words.next()?, 16).ok()?);
    // A name neither leaves the folder nor is a pattern.
    let is_plain = |letter: char| letter.is_alphanumeric() || "-_.+= ".contains(letter);
    let name = words.next().filter(|name| name.chars().all(is_plain))?.to_owned();
    let mut ty = whole.clone();
    ty.shape.get_mut(axis).into_iter().for_each(|extent| *extent = rows);
    Some(Shard { name, ty, bytes, checksum })
}

struct Lines<'a> {
    rest: std::str::Lines<'a>,
    number: usize,
}

impl Lines<'_> {
    /// What `parse` makes of the next line, which starts with `key`.
    fn next<T>(&mut self, key: &str, parse: impl FnOnce(&str) -> Option<T>) -> io::Result<T> {
        self.number += 1;
        let line = self.rest.next().ok_or_else(|| invalid(format!("it is damaged: a last `{key}` line is missing")))?;
        line.strip_prefix(key).and_then(|value| parse(value.trim())).ok_or_else(|| {
            let (number, line) = (self.number, line.escape_debug().to_string());
            invalid(format!("it is damaged: line {number} is not a `{key}` line that fits the array: {line:.100}"))
        })
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let extents: String = self.ty.shape.iter().map(|extent| format!(" {extent}")).collect();
        writeln!(f, "{HEADING} {VERSION}\nelements {}\nshape{extents}\naxis {}", self.ty.dtype, self.axis)?;
        self.shards.iter().try_for_each(|Shard { name, ty, bytes, checksum }| {
            writeln!(f, "shard {} {bytes} {checksum:08x} {name}", rows(ty, self.axis))
        })
    }
}
