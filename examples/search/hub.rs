//! Finds a model's files: in a folder, or by its name on Hugging Face, from where `curl` fetches them once.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{self, Command},
};

use example_support::Result;

/// The folder that holds `files` of `model`, which is such a folder already or a name like `owner/model`.
pub fn locate(model: &str, files: &[&str]) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(model.into());
    }
    let is_word = |word: &str| {
        word.starts_with(char::is_alphanumeric) && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    if !model.split_once('/').is_some_and(|(owner, name)| is_word(owner) && is_word(name)) {
        return Err(format!("`{model}` is neither a folder nor a name like `owner/model`").into());
    }
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = cache.ok_or("there is no home folder to keep the model in")?.join("arraze-models").join(model);
    let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    for file in files.iter().filter(|file| !folder.join(file).exists()) {
        let url = format!("{}/{model}/resolve/main/{file}", hub.trim_end_matches('/'));
        fetch(&url, &folder.join(file)).map_err(|problem| {
            format!("cannot download {url}: {problem}\nwith no network, give --model a folder that has {files:?}")
        })?;
    }
    Ok(folder)
}

/// A download that is cut short never gets the file's name.
fn fetch(url: &str, path: &Path) -> Result {
    eprintln!("fetching {}", path.display());
    let draft = path.with_extension(format!("{}.part", process::id()));
    let mut curl = Command::new("curl");
    curl.args(["--fail", "--location", "--retry", "2", "--progress-bar", "--create-dirs", "--output"]).arg(&draft);
    let status = curl.args(["--url", url]).status().map_err(|error| format!("cannot run curl: {error}"))?;
    if !status.success() {
        _ = fs::remove_file(&draft);
        return Err(format!("curl ended with {status}").into());
    }
    Ok(fs::rename(&draft, path)?)
}
