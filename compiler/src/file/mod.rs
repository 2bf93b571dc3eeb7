//! Optimised graphs as bytes that later releases keep opening.
//!
//! | bytes | what they hold |
//! | --- | --- |
//! | 8 | `\x89ARRAZE\n` |
//! | 4 | the version of the format |
//! | 8 | the length of the contents |
//! | any | the contents: the word `graph` or `function`, then that value, as `stream` lays values out |
//! | 4 | the CRC-32 of all that precedes it |
//!
//! Numbers of fixed width are little-endian. Operations and types are stored by name, in the tables of `operations`,
//! so neither the order of an enum nor the layout of a struct reaches a file, and a new operation needs no new version.
//!
//! A file is only a claim. Reading allocates in proportion to its length, infers each node's type again, and checks in
//! `verify` what the passes otherwise take on trust from tracing.

mod function;
mod graphs;
mod operations;
mod stream;
#[cfg(test)]
mod tests;
mod verify;

use std::io::{Error, ErrorKind, Result};

pub use function::{Function, Interface};
pub use stream::{Field, Reader, Writer};

use crate::graph::Graph;

const MAGIC: &[u8; 8] = b"\x89ARRAZE\n";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 20;

/// The bytes of a graph that [`optimise`](crate::pipeline::optimise) made. Dead nodes are left out.
pub fn encode_graph(graph: &Graph) -> Result<Vec<u8>> {
    encode("graph", graph)
}

/// Undoes [`encode_graph`]. The graph may hold a user's kernel, which nothing can check.
pub fn decode_graph(bytes: &[u8]) -> Result<Graph> {
    let graph = decode("graph", bytes)?;
    verify::recursions(&graph, None).map_err(malformed)?;
    Ok(graph)
}

/// The file that holds `contents`. Fuzzers use it to get past the checksum.
pub fn seal(contents: &[u8]) -> Vec<u8> {
    let mut bytes = [MAGIC, &VERSION.to_le_bytes()[..], &(contents.len() as u64).to_le_bytes(), contents].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// Undoes [`seal`].
pub fn unseal(bytes: &[u8]) -> Result<&[u8]> {
    let rest = bytes.strip_prefix(MAGIC).ok_or_else(|| invalid("it is not a function that arraze saved"))?;
    let cut_short = || invalid(format!("it is damaged: it ends after {} bytes", bytes.len()));
    let (&version, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let version = u32::from_le_bytes(version);
    if version > VERSION {
        return Err(invalid(format!(
            "its format has version {version}, and this release of arraze reads up to {VERSION}: upgrade arraze"
        )));
    }
    let (&len, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    let (contents, &checksum) = rest.split_last_chunk().ok_or_else(cut_short)?;
    let (claimed, present) = (u64::from_le_bytes(len), contents.len());
    if claimed != present as u64 {
        return Err(invalid(format!("it is damaged: its contents should be {claimed} bytes, but are {present}")));
    }
    if crc32fast::hash(&bytes[..HEADER_BYTES + present]) != u32::from_le_bytes(checksum) {
        return Err(invalid("it is damaged: its checksum is wrong"));
    }
    Ok(contents)
}

/// The file for any value, which only a [`decode`] of the same `kind` opens.
pub fn encode(kind: &str, value: &impl Field) -> Result<Vec<u8>> {
    let mut writer = Writer::default();
    writer.text(kind);
    value.write(&mut writer)?;
    Ok(seal(&writer.bytes))
}

/// Undoes [`encode`].
pub fn decode<T: Field>(kind: &str, bytes: &[u8]) -> Result<T> {
    let mut reader = Reader::new(unseal(bytes)?);
    let found = reader.text()?;
    if found != kind {
        return Err(invalid(format!("it holds a {}, not a {kind}", found.escape_debug())));
    }
    let value = reader.get()?;
    if reader.remaining() == 0 { Ok(value) } else { Err(malformed("nothing follows the last value")) }
}

fn invalid(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidData, problem.into())
}

/// The checksum is right, so whatever wrote the file broke this rule.
fn malformed(rule: impl std::fmt::Display) -> Error {
    invalid(format!("it is malformed, and breaks the rule: {rule}"))
}

/// The error for a variant whose name is in no table.
pub fn unknown(name: &str) -> Error {
    invalid(format!("it uses `{}`, which this release of arraze lacks: upgrade arraze", name.escape_debug()))
}
