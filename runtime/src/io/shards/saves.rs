//! The saves in a folder, of which the latest complete one is the array.
//!
//! A save writes shards under new names, then publishes `manifest-N.txt` with the next number, and only then removes
//! what earlier saves left. So at every moment the highest manifest and its shards are whole, on any file system that
//! can give a file a new name in one step; HDFS cannot replace a file in one.

use std::{io, path::Path};

use arraze_compiler::error::Result;
use rustc_hash::FxHashSet;

use super::{
    folder::{Folder, unique_word},
    manifest::Manifest,
};
use crate::io::{failure, invalid};

/// The manifest of the latest save, all of whose shards are there.
pub fn latest(folder: &Folder) -> Result<Manifest> {
    let cannot_open = || failure("open", Path::new(folder.path()));
    let names = folder.list().map_err(cannot_open())?;
    let name = names.iter().filter(|name| number_of(name).is_some()).max_by_key(|name| number_of(name));
    let name =
        name.ok_or_else(|| invalid("it has no manifest, so no save to it was completed")).map_err(cannot_open())?;
    let manifest = folder.read(name, |file| Manifest::parse(&io::read_to_string(file)?));
    let manifest = manifest.map_err(failure("read", Path::new(&folder.join(name))))?;
    check_present(&manifest, &names).map_err(cannot_open())?;
    Ok(manifest)
}

fn check_present(manifest: &Manifest, names: &[String]) -> io::Result<()> {
    let present: FxHashSet<_> = names.iter().collect();
    let missing = manifest.shards.iter().find(|shard| !present.contains(&shard.name));
    missing.map_or(Ok(()), |shard| Err(invalid(format!("its shard {} is missing", shard.name))))
}

/// A save that is under way. If it is dropped instead of committed, it removes its shards.
pub struct Save<'a> {
    folder: &'a Folder,
    /// How the names of its files start.
    pub prefix: String,
    number: u64,
    /// The files of earlier saves, complete or not.
    earlier: Vec<String>,
    /// Whether its manifest may have been published.
    may_count: bool,
}

impl<'a> Save<'a> {
    pub fn begin(folder: &'a Folder) -> Result<Save<'a>> {
        let mut earlier = folder.create().and_then(|()| folder.list()).map_err(cannot_save(folder))?;
        earlier.retain(|name| number_of(name).is_some() || is_of_a_save(name));
        let number = earlier.iter().filter_map(|name| number_of(name)).max().unwrap_or(0).saturating_add(1);
        Ok(Save { folder, prefix: format!("shard-{}", unique_word()), number, earlier, may_count: false })
    }

    /// Makes this the folder's array. Of two saves that began together, the second to commit fails.
    pub fn commit(mut self, manifest: &Manifest) -> Result<()> {
        let (folder, draft) = (self.folder, format!("{}-manifest.part", self.prefix));
        // In a folder that the nodes do not share, each has written to its own.
        folder.list().and_then(|names| check_present(manifest, &names)).map_err(cannot_save(folder))?;
        folder.write(&draft, |file| file.write_all(manifest.to_string().as_bytes())).map_err(cannot_save(folder))?;
        self.may_count = true;
        folder.publish(&draft, &format!("manifest-{}.txt", self.number)).map_err(cannot_save(folder))?;
        folder.discard(self.earlier.iter().chain([&draft]));
        Ok(())
    }
}

impl Drop for Save<'_> {
    fn drop(&mut self) {
        if !self.may_count {
            let names = self.folder.list().unwrap_or_default();
            self.folder.discard(names.iter().filter(|name| name.starts_with(&self.prefix)));
        }
    }
}

fn cannot_save(folder: &Folder) -> impl FnOnce(io::Error) -> crate::Error {
    failure("save to", Path::new(folder.path()))
}

fn number_of(name: &str) -> Option<u64> {
    name.strip_prefix("manifest-")?.strip_suffix(".txt")?.parse().ok()
}

/// Whether a save made this name. Any other file is the user's, and stays.
fn is_of_a_save(name: &str) -> bool {
    let word = name.strip_prefix("shard-").and_then(|rest| rest.split_once('-'));
    word.is_some_and(|(word, _)| word.len() == 16 && word.chars().all(|digit| digit.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Device, io::save_shards};

    #[test]
    fn a_save_whose_shards_went_elsewhere_leaves_the_last_one() -> Result<()> {
        let (here, elsewhere) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let array = Device::host().upload(ndarray::arr1(&[1, 2, 3]))?;
        save_shards(&here, &array)?;
        save_shards(&elsewhere, &array)?;
        let folder = Folder::at(here.path())?;
        let (before, stray) = (latest(&folder)?, latest(&Folder::at(elsewhere.path())?)?);
        assert!(Save::begin(&folder)?.commit(&stray).unwrap_err().to_string().contains("is missing"));
        assert_eq!(latest(&folder)?, before);
        Ok(())
    }

    #[test]
    fn a_url_needs_no_host() -> Result<()> {
        assert_eq!(Folder::at(Path::new("hdfs:/data/x"))?.path(), "hdfs:/data/x");
        Ok(())
    }
}
