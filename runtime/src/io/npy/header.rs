//! What precedes the elements: a version, a length, and `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)}`.

use std::io::{self, Read};

use arraze_compiler::graph::{ArrayType, DType, Shape, check_limits};

use crate::io::invalid;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy refuses longer headers too.
const MAX_BYTES: usize = 10_000;
/// The elements start at a multiple of this, so that a mapped file is aligned.
const ALIGNMENT: usize = 64;

/// What a file says of its array.
pub struct Header {
    pub ty: ArrayType,
    pub is_fortran: bool,
    pub is_big_endian: bool,
    /// Where the elements start.
    pub bytes: usize,
}

impl Header {
    /// Checks that a file of `len` bytes holds just this array.
    pub fn check_length(&self, len: u64) -> io::Result<()> {
        let Header { ty: ty @ ArrayType { dtype, shape }, bytes, .. } = self;
        let (claimed, present) = (ty.bytes() as u64, len.saturating_sub(*bytes as u64));
        if claimed == present {
            return Ok(());
        }
        Err(invalid(format!(
            "it is damaged: {shape:?} elements of {dtype} take {claimed} bytes, but {present} follow the header"
        )))
    }
}

/// Reads up to the first element.
pub fn read_header(file: &mut dyn Read) -> io::Result<Header> {
    // The shortest header is longer than the longest prefix.
    let mut bytes = Vec::new();
    file.take(12).read_to_end(&mut bytes)?;
    let (prefix, length) = match *bytes.strip_prefix(MAGIC).unwrap_or_default() {
        [1, 0, a, b, _, _] => (10, u16::from_le_bytes([a, b]).into()),
        [2 | 3, 0, a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err(invalid("it is not a .npy file of version 1, 2 or 3")),
    };
    if !(2..=MAX_BYTES).contains(&length) {
        return Err(invalid(format!("its header is damaged: it claims to be {length} bytes long")));
    }
    bytes.resize(prefix + length, 0);
    file.read_exact(&mut bytes[12..]).map_err(|_| invalid("it is damaged: it ends inside its header"))?;

    let text: String = String::from_utf8_lossy(&bytes[prefix..]).replace('"', "'").split_whitespace().collect();
    if text.contains("'descr':[") {
        return Err(unsupported("records: save each field as its own array"));
    }
    let (descriptor, is_fortran, shape) = entries(&text)
        .ok_or_else(|| invalid(format!("its header is damaged: {:.100}", text.replace(char::is_control, " "))))?;
    let (dtype, is_big_endian) = parse_descriptor(descriptor).ok_or_else(|| {
        unsupported(&format!("'{}': arraze has bool, integers, f32 and f64", descriptor.escape_debug()))
    })?;
    check_limits(&shape).map_err(|rule| invalid(format!("no array has the shape {shape:?}: {rule}")))?;
    Ok(Header { ty: ArrayType { dtype, shape }, is_fortran, is_big_endian, bytes: bytes.len() })
}

/// The header of a little-endian, row-major array.
pub fn of(ty: &ArrayType) -> Vec<u8> {
    let order = if ty.dtype.bytes() == 1 { '|' } else { '<' };
    let extents: String = ty.shape.iter().map(|extent| format!("{extent},")).collect();
    let text = format!("{{'descr': '{order}{}', 'fortran_order': False, 'shape': ({extents})}}", code(ty.dtype));
    let prefix = MAGIC.len() + 4;
    let width = (prefix + text.len() + 1).next_multiple_of(ALIGNMENT) - prefix - 1;
    [MAGIC, &[1, 0], &(width as u16 + 1).to_le_bytes(), format!("{text:width$}\n").as_bytes()].concat()
}

/// The file is sound, but its elements are of this kind.
fn unsupported(kind: &str) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, format!("its elements are {kind}"))
}

/// The three values, in any order, of a dictionary without spaces.
fn entries(text: &str) -> Option<(&str, bool, Shape)> {
    let (mut descriptor, mut is_fortran, mut shape) = (None, None, None);
    let mut rest = text.strip_prefix('{')?.strip_suffix('}')?;
    while !rest.is_empty() {
        let (key, after) = rest.split_once(':')?;
        let end = if after.starts_with('(') { after.find(')')? + 1 } else { after.find(',').unwrap_or(after.len()) };
        let (value, after) = after.split_at(end);
        match (key, value) {
            ("'descr'", _) => descriptor = value.strip_prefix('\'')?.strip_suffix('\''),
            ("'fortran_order'", "True" | "False") => is_fortran = Some(value == "True"),
            ("'shape'", _) => {
                let extents = value.strip_prefix('(')?.strip_suffix(')')?.split_terminator(',');
                // Python 2 wrote `3L`.
                shape = extents.map(|extent| extent.trim_end_matches('L').parse::<usize>().ok()).collect();
            }
            _ => return None,
        }
        rest = after.strip_prefix(',').unwrap_or(after);
    }
    Some((descriptor?, is_fortran?, shape?))
}

/// The type that a descriptor such as `<f4` names, and whether it is big-endian.
fn parse_descriptor(descriptor: &str) -> Option<(DType, bool)> {
    let (order, named) = descriptor.split_at_checked(1)?;
    let dtype = DType::ALL.into_iter().find(|&dtype| named == code(dtype))?;
    match order {
        "<" => Some((dtype, false)),
        ">" => Some((dtype, true)),
        "=" | "|" => Some((dtype, cfg!(target_endian = "big"))),
        _ => None,
    }
}

/// `bool`, `i8`, `u8` and `f32` begin with NumPy's letters for their kinds.
fn code(dtype: DType) -> String {
    format!("{}{}", &dtype.to_string()[..1], dtype.bytes())
}
