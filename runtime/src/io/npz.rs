//! NumPy's `.npz` format: a zip file of `.npy` files.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, Write},
    path::Path,
};

use arraze_compiler::graph::HostArray;
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::{Archive, archive::Entry, failure, invalid, npy, replace};
use crate::Result;

/// From here on, an array and its header might not fit a zip file's older, 32-bit sizes.
const LARGE_BYTES: usize = 1 << 31;

/// Reads a `.npz` file, compressed or not. An entry of a type that arraze lacks is an error only when it is asked for.
pub fn load_npz(path: impl AsRef<Path>) -> Result<Archive> {
    let path = path.as_ref();
    let entries = File::open(path).and_then(read).map_err(failure("read", path))?;
    Ok(Archive { entries, source: Some(path.display().to_string()) })
}

/// Writes a `.npz` file, uncompressed as `numpy.savez` does.
pub fn save_npz(path: impl AsRef<Path>, archive: &Archive) -> Result<()> {
    let path = path.as_ref();
    archive.arrays().and_then(|arrays| replace(path, |file| write(file, &arrays))).map_err(failure("write", path))
}

fn read(file: File) -> io::Result<BTreeMap<String, Entry>> {
    let mut zip = ZipArchive::new(BufReader::new(file))
        .map_err(|error| invalid(format!("it is not a .npz file, or it is damaged ({error})")))?;
    let mut entries = BTreeMap::new();
    for index in 0..zip.len() {
        let mut member = zip.by_index(index)?;
        let (name, len) = (member.name()?.to_string(), member.size());
        let Some(stem) = name.strip_suffix(".npy") else {
            entries.extend(member.is_file().then(|| (name, Err("it is not a .npy file".into()))));
            continue;
        };
        // Only the end of a member makes the reader compare its checksum.
        let array =
            npy::read_any(&mut member, len).and_then(|array| io::copy(&mut member, &mut io::sink()).map(|_| array));
        let entry = match array {
            Ok(array) => Ok(array),
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Err(error.to_string()),
            Err(error) => return Err(invalid(format!("in `{}`: {error}", name.escape_debug()))),
        };
        entries.insert(stem.into(), entry);
    }
    Ok(entries)
}

fn write(file: &mut dyn Write, arrays: &[(&str, &HostArray)]) -> io::Result<()> {
    let mut zip = ZipWriter::new_stream(file);
    for (name, array) in arrays {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        zip.start_file(format!("{name}.npy"), options.large_file(array.ty().bytes() >= LARGE_BYTES))?;
        npy::write(&mut zip, array)?;
    }
    zip.finish()?;
    Ok(())
}
