//! The search example's tokens and vectors. The benchmark's tests check its network on seeded weights.

#[path = "../../../examples/search/encoder.rs"]
mod encoder;
#[path = "../../../examples/search/hub.rs"]
mod hub;
#[path = "../../../examples/search/network.rs"]
#[allow(clippy::duplicate_mod, reason = "the benchmark has it too")]
mod network;
#[path = "../../../examples/search/tokens.rs"]
mod tokens;

use std::{env, fs};

use arraze::{io, prelude::*};
use example_support::Result;

use self::{
    encoder::{DEFAULT_MODEL, Encoder, FILES},
    tokens::Tokenizer,
};
use crate::support::{assert_close, device};

#[test]
fn words_are_cut_into_the_longest_pieces() -> Result {
    let pieces = ["[UNK]", "[CLS]", "[SEP]", "un", "##b", "##break", "##able", "cafe", "Café", "'", "s", "中", "—"];
    let spelled = |is_uncased, text: &str, most| -> Result<String> {
        let tokens = Tokenizer::new(&pieces.join("\n"), is_uncased)?.encode(text, most);
        Ok(tokens.iter().map(|&token| pieces[token as usize]).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(spelled(true, "UNbreak\u{AD}able\tCafé's—中中", 99)?, "[CLS] un ##break ##able cafe ' s — 中 中 [SEP]");
    assert_eq!(spelled(false, "Café unbreaks", 99)?, "[CLS] Café [UNK] [SEP]");
    assert_eq!(spelled(true, "unbreakable", 4)?, "[CLS] un ##break [SEP]");
    Ok(())
}

#[test]
fn a_model_of_another_kind_or_with_no_files_is_refused() -> Result {
    let folder = tempfile::tempdir()?;
    let refusal = || Encoder::load(folder.path(), &Device::host()).err().unwrap().to_string();
    assert!(refusal().contains("config.json: "));
    fs::write(folder.path().join("config.json"), r#"{"model_type": "mpnet"}"#)?;
    assert!(refusal().starts_with(r#"in config.json, `model_type` is "mpnet""#));
    assert!(hub::locate("../absent", &FILES).unwrap_err().to_string().contains("neither a folder nor a name"));
    Ok(())
}

/// The vectors are ONNX Runtime's, from Xenova/all-MiniLM-L6-v2 and the tokenizers library, one line at a time.
#[test]
#[ignore = "it downloads 90 MB, unless ARRAZE_TEST_MODEL names a folder: run it with ./dev model"]
fn the_published_model_gives_the_reference_vectors() -> Result {
    let model = env::var("ARRAZE_TEST_MODEL").unwrap_or_else(|_| DEFAULT_MODEL.into());
    let encoder = Encoder::load(&hub::locate(&model, &FILES)?, &device())?;
    let tokens: Vec<_> = include_str!("../../samples/sentences.txt").lines().map(|line| encoder.tokens(line)).collect();
    let reference = tempfile::NamedTempFile::new()?;
    fs::write(&reference, include_bytes!("../../samples/sentences.npy"))?;
    let (found, expected) = (encoder.encode(&tokens)?, io::load_npy::<f32, Ix2>(&reference)?);
    assert_close(&found, &expected, 1e-4, "the vectors");
    println!("the greatest difference is {:.1e}", (found - expected).abs().fold(0.0_f32, |a, &b| a.max(b)));
    Ok(())
}
