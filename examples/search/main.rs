//! Semantic search with a published network, run from its safetensors file.

mod encoder;
mod hub;
mod network;
mod tokens;

use std::{
    fs,
    io::{IsTerminal, stdin},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Instant,
};

use arraze::{io, prelude::*};
use clap::Parser;
use example_support::{DeviceOption, Result, exit};

use crate::encoder::{DEFAULT_MODEL, Encoder, FILES};

/// Lists the lines of a text file that are nearest in meaning to each query.
#[derive(Parser)]
struct Options {
    /// A text file with a sentence or a short paragraph on each line
    file: PathBuf,
    /// What to look for, in quotes [default: each line of the standard input]
    queries: Vec<String>,
    #[command(flatten)]
    device: DeviceOption,
    /// A BERT model of sentence-transformers: a folder, or a name on Hugging Face to download once (90 MB by default)
    #[arg(long, default_value = DEFAULT_MODEL)]
    model: String,
    /// How many lines to list
    #[arg(long, default_value_t = 5)]
    top: usize,
    /// Saves the vector of each line that is not blank in a .npy file
    #[arg(long, value_name = "FILE")]
    vectors: Option<PathBuf>,
}

fn main() -> ExitCode {
    exit(run(&Options::parse()))
}

fn run(options: &Options) -> Result {
    let text = read_text(&options.file).map_err(|error| format!("cannot read {}: {error}", options.file.display()))?;
    let lines: Vec<(usize, &str)> =
        (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty()).collect();
    if lines.is_empty() {
        return Err(format!("{} holds no text", options.file.display()).into());
    }
    let device = options.device.open()?;
    let encoder = Encoder::load(&hub::locate(&options.model, &FILES)?, &device)?;

    let start = Instant::now();
    let tokens: Vec<_> = lines.iter().map(|(_, line)| encoder.tokens(line)).collect();
    let vectors = device.upload(encoder.encode(&tokens)?)?;
    println!("lines    {} encoded in {:.1} s, builds included", lines.len(), start.elapsed().as_secs_f64());
    if let long @ 1.. = tokens.iter().filter(|tokens| tokens.len() >= encoder.max_tokens).count() {
        println!("         of {long}, only the first {} tokens were read", encoder.max_tokens);
    }
    if let Some(path) = &options.vectors {
        io::save_npy(path, &vectors)?;
    }

    let rank = device.jit(|vectors: Expr2<f32>, query: Expr1<f32>, top: usize| {
        let cosines = vectors.dot(query);
        let best = (-cosines).argsort(Axis(0)).slice(s![..top]);
        (best, cosines.at(best))
    });
    let search = |query: &str| -> Result {
        let vector = encoder.encode(&[encoder.tokens(query)])?;
        let (best, cosines) = download(rank.call((&vectors, vector.row(0), options.top.min(lines.len())))?).wait()?;
        println!("\n{query}\n  cosine    line");
        for (&best, cosine) in best.iter().zip(cosines) {
            let (number, line) = lines[best as usize];
            println!("  {cosine:6.3} {number:7}  {line:.200}");
        }
        Ok(())
    };
    if !options.queries.is_empty() {
        return options.queries.iter().try_for_each(|query| search(query));
    }
    if stdin().is_terminal() {
        println!("\nType a query on each line.");
    }
    stdin().lines().try_for_each(|query| match query?.trim() {
        "" => Ok(()),
        query => search(query),
    })
}

/// UTF-8, UTF-16 with its mark as Windows writes it, or else Latin-1.
fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path)?;
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes[..] {
        [0xFF, 0xFE, ..] => utf16(u16::from_le_bytes),
        [0xFE, 0xFF, ..] => utf16(u16::from_be_bytes),
        _ => str::from_utf8(&bytes).map_or_else(|_| bytes.iter().copied().map(char::from).collect(), String::from),
    };
    if text.contains('\0') {
        return Err("it is not plain text".into());
    }
    Ok(text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n"))
}
