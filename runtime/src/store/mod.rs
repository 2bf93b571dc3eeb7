//! The cache on disk: a bounded folder of entries that any number of processes share.
//!
//! | bytes | what an entry holds |
//! | --- | --- |
//! | 8 | `\x89ARCACHE` |
//! | 4 | the version of the format |
//! | 8, any | the length of its key, and the key |
//! | any | its value |
//! | 4 | the CRC-32 of all that precedes it |
//!
//! A file's name is only a hint, as the whole key is compared. Entries are replaced by a rename, so there are no locks.
//! All that is here can be made again, so an entry that cannot be read is a miss, and one that cannot be written is lost.

#[cfg(test)]
mod tests;

use std::{
    env,
    fs::{self, DirBuilder, File},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use arraze_compiler::error::{ErrorKind, Report, Result};

use crate::{budget::parse_size, io::replace};

const MAGIC: &[u8; 8] = b"\x89ARCACHE";
const VERSION: u32 = 1;
const FOLDER_VARIABLE: &str = "ARRAZE_CACHE_DIR";
const LIMIT_VARIABLE: &str = "ARRAZE_CACHE_LIMIT";
const DEFAULT_LIMIT: u64 = 256 << 20;
const EXTENSION: &str = ".arraze-cache";

/// See the module's documentation.
pub struct Store {
    folder: PathBuf,
    limit: u64,
}

impl Store {
    /// The one that the environment asks for, unless it is turned off or the user has no home.
    pub fn from_environment() -> Result<Option<Store>> {
        let limit = variable(LIMIT_VARIABLE).map_or(Ok(DEFAULT_LIMIT), |text| {
            let report = || {
                Report::new(ErrorKind::Device, format!("{LIMIT_VARIABLE} is `{}`, which is not a size", text.display()))
                    .with_note("write a number of bytes, or a form such as `512MiB` or `1.5GB`")
            };
            text.to_str().and_then(parse_size).ok_or_else(report)
        })?;
        let folder = variable(FOLDER_VARIABLE).or_else(|| Some(users_caches()?.join("arraze")));
        // The working directory may change.
        let folder = folder.filter(|folder| folder != Path::new("off")).and_then(|path| std::path::absolute(path).ok());
        Ok(folder.filter(|_| limit > 0).map(|folder| Store { folder, limit }))
    }

    /// The value that was put under `key`, if it is still there and whole.
    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let path = self.path(key);
        fs::metadata(&path).ok().filter(|file| file.is_file() && file.len() <= self.limit)?;
        let bytes = fs::read(&path).ok()?;
        let (contents, &checksum) = bytes.split_last_chunk()?;
        let value = contents.strip_prefix(&header(key)[..])?;
        if crc32fast::hash(contents) != u32::from_le_bytes(checksum) {
            return None;
        }
        // The time of its last use decides when it makes room.
        let _ = File::options().write(true).open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(value.to_vec())
    }

    /// Keeps a value if it can, and drops the entries unused for longest to stay within the limit.
    pub fn put(&self, key: &str, value: &[u8]) {
        let mut bytes = [&header(key), value].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        if bytes.len() as u64 <= self.limit && self.create_folder().is_ok() {
            let _ = replace(&self.path(key), |file| file.write_all(&bytes));
            let _ = self.trim();
        }
    }

    /// Releases with different formats do not fight over a name.
    pub fn path(&self, key: &str) -> PathBuf {
        self.folder.join(format!("{VERSION}-{:08x}-{:x}{EXTENSION}", crc32fast::hash(key.as_bytes()), key.len()))
    }

    fn create_folder(&self) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        // Whoever can write here can run code in the user's programs.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.folder)
    }

    /// The drafts that killed writers leave age like entries. Any other file is not ours.
    fn trim(&self) -> io::Result<()> {
        let describe = |entry: fs::DirEntry| {
            let (name, file) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
            let is_ours = name.ends_with(EXTENSION) || name.starts_with(".arraze-") && name.ends_with(".part");
            is_ours.then_some((file.modified().ok()?, file.len(), entry.path()))
        };
        let mut files: Vec<_> = fs::read_dir(&self.folder)?.flatten().filter_map(describe).collect();
        files.sort_unstable();
        let mut total = 0;
        for (_, len, path) in files.into_iter().rev() {
            total += len;
            if total > self.limit {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn header(key: &str) -> Vec<u8> {
    [MAGIC, &VERSION.to_le_bytes()[..], &(key.len() as u64).to_le_bytes(), key.as_bytes()].concat()
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn users_caches() -> Option<PathBuf> {
    if cfg!(windows) {
        variable("LOCALAPPDATA")
    } else if cfg!(target_os = "macos") {
        Some(variable("HOME")?.join("Library/Caches"))
    } else {
        variable("XDG_CACHE_HOME").filter(|path| path.is_absolute()).or_else(|| Some(variable("HOME")?.join(".cache")))
    }
}
