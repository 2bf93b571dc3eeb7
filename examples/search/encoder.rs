//! A published model on a device: from its files to a vector for each text.

use std::{fs, path::Path};

use arraze::{io, prelude::*};
use example_support::{Result, progress_bar};
use serde_json::{Value, json};

use super::{
    network::{EPSILON, Layer, Linear, Network, Norm, embed},
    tokens::Tokenizer,
};

pub const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// What sentence-transformers saves, as far as it is needed here.
pub const FILES: [&str; 6] = [
    "config.json",
    "tokenizer_config.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    "vocab.txt",
    "model.safetensors",
];
/// How many tokens a batch holds, padding included.
const BATCH_TOKENS: usize = 4096;

type Embed = fn(Network, usize, Expr2<i32>, Expr1<i32>) -> Expr2<f32>;

pub struct Encoder {
    tokenizer: Tokenizer,
    network: OnDevice<Network>,
    embed: Jit<Embed>,
    heads: usize,
    /// The most tokens that the model reads of a text.
    pub max_tokens: usize,
}

impl Encoder {
    /// Reads [`FILES`] from `folder`.
    pub fn load(folder: &Path, device: &Device) -> Result<Encoder> {
        let text = |file: &str| {
            let path = folder.join(file);
            fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))
        };
        let setting = |file: &str, key: &str| -> Result<Value> {
            Ok(serde_json::from_str::<Value>(&text(file)?).map_err(|error| format!("{file}: {error}"))?[key].clone())
        };
        let count = |file: &str, key: &str| -> Result<usize> {
            let count = setting(file, key)?.as_u64().filter(|&count| count > 0);
            Ok(count.ok_or(format!("{file} should give `{key}`"))?.try_into()?)
        };
        for (file, key, needed) in [
            ("config.json", "model_type", json!("bert")),
            ("config.json", "hidden_act", json!("gelu")),
            ("config.json", "layer_norm_eps", EPSILON.to_string().parse()?),
            ("1_Pooling/config.json", "pooling_mode_mean_tokens", json!(true)),
        ] {
            let found = setting(file, key)?;
            if found != needed {
                return Err(
                    format!("in {file}, `{key}` is {found}: this program runs only models with {needed}").into()
                );
            }
        }
        let is_uncased = setting("tokenizer_config.json", "do_lower_case")? != json!(false);
        let network = weights(&folder.join("model.safetensors"), count("config.json", "num_hidden_layers")?)?;
        Ok(Encoder {
            tokenizer: Tokenizer::new(&text("vocab.txt")?, is_uncased)?,
            max_tokens: count("sentence_bert_config.json", "max_seq_length")?.min(network.places.nrows()),
            heads: count("config.json", "num_attention_heads")?,
            network: device.upload(network)?,
            embed: device.jit(embed),
        })
    }

    /// The tokens of a text, as far as the model reads it.
    pub fn tokens(&self, text: &str) -> Vec<i32> {
        self.tokenizer.encode(text, self.max_tokens)
    }

    /// A unit vector for each list of tokens. Those of like length go through the network together.
    pub fn encode(&self, texts: &[Vec<i32>]) -> Result<Array2<f32>> {
        let padded = |&text: &usize| texts[text].len().next_multiple_of(32).min(self.max_tokens).max(texts[text].len());
        let mut order: Vec<usize> = (0..texts.len()).collect();
        order.sort_by_key(padded);
        let alike = order.chunk_by(|a, b| padded(a) == padded(b));

        let mut vectors = Array2::zeros((texts.len(), self.network.words.dim()?.1));
        let bar = progress_bar("encoding", texts.len());
        for batch in alike.flat_map(|alike| alike.chunks(BATCH_TOKENS.div_ceil(padded(&alike[0])))) {
            let token = |(row, place): (usize, usize)| texts[batch[row]].get(place).copied().unwrap_or(0);
            let tokens = Array2::from_shape_fn((batch.len(), padded(&batch[0])), token);
            let lengths = Array1::from_iter(batch.iter().map(|&text| texts[text].len() as i32));
            let encoded = self.embed.call((&self.network, self.heads, tokens, lengths))?.to_ndarray()?;
            batch.iter().zip(encoded.rows()).for_each(|(&text, vector)| vectors.row_mut(text).assign(&vector));
            bar.inc(batch.len() as u64);
        }
        Ok(vectors)
    }
}

fn weights(path: &Path, layers: usize) -> arraze::Result<OnHost<Network>> {
    let archive = io::load_safetensors(path)?;
    let layer = |number: usize| {
        let linear = |name: &str| archive.get_tree::<Linear>(&format!("encoder.layer.{number}.{name}"));
        let norm = |name: &str| archive.get_tree::<Norm>(&format!("encoder.layer.{number}.{name}.LayerNorm"));
        Ok(Layer {
            query: linear("attention.self.query")?,
            key: linear("attention.self.key")?,
            value: linear("attention.self.value")?,
            mix: linear("attention.output.dense")?,
            mix_norm: norm("attention.output")?,
            widen: linear("intermediate.dense")?,
            narrow: linear("output.dense")?,
            narrow_norm: norm("output")?,
        })
    };
    let table = |name: &str| archive.get::<f32, Ix2>(&format!("embeddings.{name}_embeddings.weight"));
    Ok(Network {
        words: table("word")?,
        // BERT also marks which of two texts a token belongs to. Here it is always the first.
        places: table("position")? + table("token_type")?.row(0),
        norm: archive.get_tree::<Norm>("embeddings.LayerNorm")?,
        layers: (0..layers).map(layer).collect::<arraze::Result<_>>()?,
    })
}
