//! BERT's tokens: words and punctuation marks, each cut into the longest pieces that a vocabulary has.

use std::collections::HashMap;

use example_support::Result;
use unicode_general_category::{GeneralCategory::*, get_general_category};
use unicode_normalization::UnicodeNormalization;

/// A longer word is unknown.
const MAX_WORD_CHARS: usize = 100;

pub struct Tokenizer {
    /// A piece that continues a word starts with `##`.
    pieces: HashMap<String, i32>,
    is_uncased: bool,
    unknown: i32,
    ends: [i32; 2],
}

impl Tokenizer {
    /// `vocabulary` has one piece a line. An uncased one has neither capitals nor accents.
    pub fn new(vocabulary: &str, is_uncased: bool) -> Result<Tokenizer> {
        let pieces: HashMap<String, i32> = vocabulary.lines().map(String::from).zip(0..).collect();
        let special = |name: &str| pieces.get(name).copied().ok_or(format!("the vocabulary lacks {name}"));
        Ok(Tokenizer { unknown: special("[UNK]")?, ends: [special("[CLS]")?, special("[SEP]")?], is_uncased, pieces })
    }

    /// The tokens of `text`, between the marks of a start and an end: at most `most` in all.
    pub fn encode(&self, text: &str, most: usize) -> Vec<i32> {
        let spaced = self.spaced(text);
        let tokens = spaced.split_whitespace().flat_map(|word| self.cut(word).unwrap_or_else(|| vec![self.unknown]));
        [self.ends[0]].into_iter().chain(tokens.take(most.saturating_sub(2))).chain([self.ends[1]]).collect()
    }

    /// `text` in the vocabulary's case, with spaces around whatever is a word by itself.
    fn spaced(&self, text: &str) -> String {
        let is_invisible = |c| matches!(get_general_category(c), Control | Format | PrivateUse) || c == '\u{FFFD}';
        let visible = text.chars().filter(|&c| matches!(c, '\t' | '\n' | '\r') || !is_invisible(c));
        let plain: String = if self.is_uncased {
            visible.nfd().filter(|&c| get_general_category(c) != NonspacingMark).flat_map(char::to_lowercase).collect()
        } else {
            visible.collect()
        };
        plain.chars().flat_map(|c| if stands_alone(c) { vec![' ', c, ' '] } else { vec![c] }).collect()
    }

    fn cut(&self, word: &str) -> Option<Vec<i32>> {
        if word.chars().count() > MAX_WORD_CHARS {
            return None;
        }
        let (mut rest, mut tokens) = (word, Vec::new());
        while !rest.is_empty() {
            let mark = if tokens.is_empty() { "" } else { "##" };
            let mut cuts = (1..=rest.len()).rev().filter_map(|len| rest.split_at_checked(len));
            let (token, after) =
                cuts.find_map(|(piece, after)| Some((*self.pieces.get(&[mark, piece].concat())?, after)))?;
            tokens.push(token);
            rest = after;
        }
        Some(tokens)
    }
}

/// Punctuation, and Chinese characters.
fn stands_alone(c: char) -> bool {
    let is_ideograph = matches!(
        u32::from(c),
        0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xF900..=0xFAFF | 0x20000..=0x2A6DF | 0x2A700..=0x2CEAF | 0x2F800..=0x2FA1F
    );
    is_ideograph || c.is_ascii_punctuation() || get_general_category(c).abbreviation().starts_with('P')
}
