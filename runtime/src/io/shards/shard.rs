//! One `.npy` file of a split array, and what proves it whole.

use std::{
    io::{self, Read, Write},
    path::Path,
};

use arraze_compiler::{
    error::Result,
    graph::{ArrayType, HostArray},
};
use crc32fast::Hasher;

use super::folder::{Folder, unique_word};
use crate::io::{failure, invalid, npy};

/// What is known of a shard without opening it.
#[derive(Clone, Debug, PartialEq)]
pub struct Shard {
    pub name: String,
    pub ty: ArrayType,
    /// The length of the whole file.
    pub bytes: usize,
    /// The CRC-32 of the whole file.
    pub checksum: u32,
}

arraze_compiler::records! {
    Shard { name, ty, bytes, checksum }
}

impl Shard {
    /// Writes a shard under a new name that starts with `prefix`. So a task that runs twice never meets its own file.
    pub fn write(folder: &Folder, prefix: &str, array: &HostArray) -> Result<Shard> {
        let name = format!("{prefix}-{}.npy", unique_word());
        let written = folder.write(&name, |file| {
            let mut file = Summed::new(file);
            npy::write(&mut file, array).map(|()| file.finish())
        });
        let (bytes, checksum) = written.map_err(failure("write the shard", Path::new(&folder.join(&name))))?;
        Ok(Shard { name, ty: array.ty(), bytes, checksum })
    }

    /// Its elements, if every byte is as it was written.
    pub fn read(&self, folder: &Folder) -> Result<HostArray> {
        let checked = folder.read(&self.name, |file| {
            let mut file = Summed::new(file);
            let array = npy::read_any(&mut file, self.bytes as u64)?;
            io::copy(&mut file, &mut io::sink())?;
            if file.finish() != (self.bytes, self.checksum) {
                return Err(invalid("it is damaged: its checksum is not the manifest's"));
            }
            if array.ty() != self.ty {
                return Err(invalid(format!("it holds {}, but the manifest says {}", array.ty(), self.ty)));
            }
            Ok(array)
        });
        checked.map_err(failure("read the shard", Path::new(&folder.join(&self.name))))
    }
}

/// A file that counts and sums the bytes that pass.
struct Summed<F> {
    file: F,
    bytes: usize,
    hasher: Hasher,
}

impl<F> Summed<F> {
    fn new(file: F) -> Self {
        Summed { file, bytes: 0, hasher: Hasher::new() }
    }

    fn note(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len();
        self.hasher.update(bytes);
    }

    fn finish(self) -> (usize, u32) {
        (self.bytes, self.hasher.finalize())
    }
}

impl<F: Read> Read for Summed<F> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.file.read(bytes).inspect(|&len| self.note(&bytes[..len]))
    }
}

impl<F: Write> Write for Summed<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&len| self.note(&bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
