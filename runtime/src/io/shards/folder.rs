//! A folder on this machine's file system, or on one that Hadoop reaches.

use std::{
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    io::{self, Read, Write},
    path::{self, Path},
    process,
    time::SystemTime,
};

use crate::{cluster::hadoop::command, io::invalid};

/// `hadoop fs` takes these for patterns, and has no way to escape them that all of its commands respect.
const PATTERN_CHARACTERS: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

/// A folder, which need not exist yet.
pub struct Folder {
    /// An absolute path, or a URL such as `hdfs://node/data`.
    path: String,
    /// Whether it is removed, with all that it holds, when this is dropped.
    is_temporary: bool,
}

impl Folder {
    /// The folder at a path or a URL.
    pub fn at(path: &Path) -> io::Result<Folder> {
        let text = |path: &Path| path.to_str().map(str::to_owned).ok_or_else(|| invalid("its name is not UTF-8"));
        let given = text(path)?;
        let path = match given.strip_prefix("file://").or(given.strip_prefix("file:")).unwrap_or(&given) {
            url if is_url(url) && url.contains(PATTERN_CHARACTERS) => {
                return Err(invalid("Hadoop takes a name with any of `*?[]{}\\` for a pattern"));
            }
            url if is_url(url) => url.to_owned(),
            local => text(&path::absolute(local)?)?,
        };
        Ok(Folder { path, is_temporary: false })
    }

    /// Makes a folder in this one that only its owner can enter, and that lasts until it is dropped.
    pub fn temporary(&self) -> io::Result<Folder> {
        let path = self.join(&format!("arraze-{}", unique_word()));
        if self.is_remote() {
            command::fs_output(&["-D", "fs.permissions.umask-mode=077", "-mkdir", "-p", &path])?;
        } else {
            #[cfg_attr(not(unix), allow(unused_mut, reason = "only Unix has modes"))]
            let mut builder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.create(&path)?;
        }
        Ok(Folder { path, is_temporary: true })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// The path of what is in it under `name`.
    pub fn join(&self, name: &str) -> String {
        format!("{}/{name}", self.path.strip_suffix('/').unwrap_or(&self.path))
    }

    /// The same as Hadoop must be told it, since a plain path means its default file system.
    pub fn url(&self, name: &str) -> String {
        if self.is_remote() { self.join(name) } else { format!("file://{}", self.join(name)) }
    }

    /// Makes it, unless it exists.
    pub fn create(&self) -> io::Result<()> {
        if self.is_remote() {
            return command::fs_output(&["-mkdir", "-p", &self.path]).map(drop);
        }
        fs::create_dir_all(&self.path)
    }

    /// The names of what it holds.
    pub fn list(&self) -> io::Result<Vec<String>> {
        if self.is_remote() {
            let paths = command::fs_output(&["-ls", "-C", &self.path])?;
            return Ok(paths.lines().filter_map(|path| Some(path.rsplit_once('/')?.1.to_owned())).collect());
        }
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    /// What `read` makes of a file.
    pub fn read<T>(&self, name: &str, read: impl FnOnce(&mut dyn Read) -> io::Result<T>) -> io::Result<T> {
        if self.is_remote() {
            return command::fs(&["-cat", &self.join(name)], |_, file| read(file));
        }
        read(&mut File::open(self.join(name))?)
    }

    /// The text of all the files whose names start with `prefix`, one after another.
    pub fn read_all(&self, prefix: &str) -> io::Result<String> {
        if self.is_remote() {
            return command::fs_output(&["-cat", &self.join(&format!("{prefix}*"))]);
        }
        let names = self.list()?.into_iter().filter(|name| name.starts_with(prefix));
        names.map(|name| fs::read_to_string(self.join(&name))).collect()
    }

    /// Has `write` fill a new file, which is on the disk on return.
    pub fn write<T>(&self, name: &str, write: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> io::Result<T> {
        if self.is_remote() {
            return command::fs(&["-put", "-d", "-", &self.join(name)], |file, _| write(file));
        }
        let mut file = File::create_new(self.join(name))?;
        let outcome = write(&mut file)?;
        file.sync_all().map(|()| outcome)
    }

    /// Gives a file its final name in one step, unless another has that name. The draft may remain.
    pub fn publish(&self, draft: &str, name: &str) -> io::Result<()> {
        let (draft, path) = (self.join(draft), self.join(name));
        if self.is_remote() {
            return command::fs_output(&["-mv", &draft, &path]).map(drop);
        }
        // The names of the files that it speaks of must outlast a power cut if its own does.
        let flush = || drop(File::open(&self.path).and_then(|folder| folder.sync_all()));
        flush();
        match fs::hard_link(&draft, &path) {
            // Not every file system has links.
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => fs::rename(draft, path),
            linked => linked,
        }
        .inspect(|()| flush())
    }

    /// Removes files as far as it can: what is left only takes up room.
    pub fn discard<'a>(&self, names: impl IntoIterator<Item = &'a String>) {
        let paths: Vec<_> = names.into_iter().map(|name| self.join(name)).collect();
        if !self.is_remote() {
            return paths.iter().for_each(|path| drop(fs::remove_file(path)));
        }
        // A command line has a limit.
        for paths in paths.chunks(500) {
            let arguments: Vec<_> = ["-rm", "-f"].into_iter().chain(paths.iter().map(String::as_str)).collect();
            drop(command::fs_output(&arguments));
        }
    }

    fn is_remote(&self) -> bool {
        is_url(&self.path)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        match (self.is_temporary, self.is_remote()) {
            (false, _) => {}
            (true, false) => drop(fs::remove_dir_all(&self.path)),
            (true, true) => drop(command::fs_output(&["-rm", "-r", "-f", "-skipTrash", &self.path])),
        }
    }
}

fn is_url(path: &str) -> bool {
    // One letter is a drive of Windows.
    path.split_once(":/").is_some_and(|(scheme, _)| {
        scheme.len() > 1
            && scheme.starts_with(char::is_alphabetic)
            && scheme.chars().all(|letter| letter.is_ascii_alphanumeric())
    })
}

/// Sixteen hexadecimal digits that no other process, attempt or call comes up with.
pub fn unique_word() -> String {
    format!("{:016x}", RandomState::new().hash_one((process::id(), SystemTime::now())))
}
