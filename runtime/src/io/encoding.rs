//! Text, however it was saved.

use std::{borrow::Cow, io};

use super::invalid;

/// The text of a file, with no byte-order mark and with `\n` for line ends. `advice` is for a file that is not text.
pub fn decode<'a>(bytes: &'a [u8], advice: &str) -> io::Result<Cow<'a, str>> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let text: Option<String> = char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect();
        let text = text.filter(|_| rest.is_empty()).ok_or_else(|| invalid("it is not text, or its UTF-16 is damaged"));
        text.map(|text| text.trim_start_matches('\u{FEFF}').to_owned().into())
    };
    let text: Cow<str> = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(u16::from_be_bytes)?,
        _ => match str::from_utf8(bytes) {
            Ok(text) => text.trim_start_matches('\u{FEFF}').into(),
            // Digits are ASCII in every old code page, so taking one for Latin-1 can only misspell a name.
            Err(_) => bytes.iter().copied().map(char::from).collect(),
        },
    };
    if text.contains('\0') {
        return Err(invalid(format!("it is not text: {advice}")));
    }
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text })
}
