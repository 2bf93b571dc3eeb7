//! Numbers as people write them: `1234.5`, `1,234.5`, `1.234,5`, `1 234,5`, `−1.2e3`.

use std::borrow::Cow;

use arraze_compiler::graph::{DType, Native};

/// What sets the fraction apart. The other of the two may group thousands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    /// The cell as Rust spells numbers, if it is a number under this mark.
    pub fn respell(self, cell: &str) -> Option<Cow<'_, str>> {
        let (decimal, grouping) = match self {
            DecimalMark::Point => ('.', ','),
            DecimalMark::Comma => (',', '.'),
        };
        if !cell.contains(grouping) && cell.parse::<f64>().is_ok() {
            return Some(cell.into());
        }
        let cell = cell.replace('−', "-");
        let (sign, unsigned) = cell.split_at(cell.starts_with(['+', '-']).into());
        let (whole, rest) = unsigned.split_at(unsigned.find([decimal, 'e', 'E']).unwrap_or(unsigned.len()));
        let groups: Vec<&str> = whole.split([grouping, ' ', '\u{A0}', '\u{202F}', '\'', '’']).collect();
        let grouped_in_threes = match groups[..] {
            [] | [_] => true,
            [first, ref others @ ..] => {
                (1..=3).contains(&first.len()) && !first.starts_with('0') && others.iter().all(|group| group.len() == 3)
            }
        };
        if !grouped_in_threes || rest.contains(grouping) || rest == "," {
            return None;
        }
        let plain = format!("{sign}{}{}", groups.concat(), rest.replace(decimal, "."));
        plain.parse::<f64>().is_ok().then_some(plain.into())
    }
}

/// Whether the cell is a number under either mark.
pub fn is_number(cell: &str) -> bool {
    DecimalMark::Point.respell(cell).is_some() || DecimalMark::Comma.respell(cell).is_some()
}

/// The value of a respelled number, unless it is outside the range of `T`, or is a fraction and `T` an integer.
pub fn parse<T: Native>(number: &str) -> Option<T> {
    let has_digits = || number.contains(|c: char| c.is_ascii_digit());
    let word = match T::DTYPE {
        DType::F32 => number.parse::<f32>().ok().filter(|x| x.is_finite() || !has_digits())?.to_word(),
        DType::F64 => number.parse::<f64>().ok().filter(|x| x.is_finite() || !has_digits())?.to_word(),
        integer => {
            let count = 1_i128 << (8 * integer.bytes());
            let range = if integer.is_signed() { -count / 2..count / 2 } else { 0..count };
            parse_whole(number).filter(|value| range.contains(value))? as u64
        }
    };
    Some(T::from_word(word))
}

/// `12`, `12.0` or `1.2e1`, exactly: an `f64` would round large ones.
fn parse_whole(number: &str) -> Option<i128> {
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let shift = exponent.parse::<i32>().ok()?.checked_sub(fraction.len().try_into().ok()?)?;
    let scale = 10_i128.checked_pow(shift.unsigned_abs())?;
    if shift >= 0 { digits.checked_mul(scale) } else { (digits % scale == 0).then_some(digits / scale) }
}
