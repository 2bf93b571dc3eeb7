//! Replaces a file whole or not at all.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
    process,
    sync::atomic::{AtomicU64, Ordering},
};

/// Fills a draft beside `path`, then renames it. The file keeps its permissions, and a link to it stays a link.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A pipe or a terminal has no contents to protect, and must not be renamed over.
        return fill(&File::create(path)?, write);
    }
    if old.is_some() {
        // A rename asks only the folder's permission, so ask the file's too.
        File::options().write(true).open(path)?;
    }
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());

    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let (draft_path, draft) = loop {
        let name = format!(".arraze-{}-{}.part", process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed));
        let draft_path = path.with_file_name(name);
        match File::create_new(&draft_path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            draft => break (draft_path, draft?),
        }
    };
    old.map_or(Ok(()), |old| draft.set_permissions(old.permissions()))
        .and_then(|()| fill(&draft, write))
        .and_then(|()| draft.sync_all())
        .and_then(|()| fs::rename(&draft_path, &path))
        .inspect_err(|_| drop(fs::remove_file(&draft_path)))
}

fn fill(file: &File, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    write(&mut writer)?;
    writer.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_leaves_the_old_file_and_no_draft() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("data");
        fs::write(&path, "old")?;
        let outcome = replace(&path, |file| {
            file.write_all(&[0; 1 << 16])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::StorageFull);
        assert_eq!(fs::read_to_string(&path)?, "old");
        assert_eq!(fs::read_dir(folder.path())?.count(), 1);
        Ok(())
    }
}
