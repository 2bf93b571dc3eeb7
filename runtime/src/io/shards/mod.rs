//! Split arrays in files: a folder of `.npy` shards, and a manifest that says how they fit together.

mod folder;
mod manifest;
mod mosaic;
mod saves;
mod shard;

use std::{hash::BuildHasher, path::Path, sync::Arc};

use arraze_compiler::{
    file::Field,
    graph::{ArrayType, HostArray},
    staged::{Layout, Part},
    tree::{Leaf, Place},
    with_dtype,
};
use ndarray::Dimension;
use rustc_hash::FxBuildHasher;

pub use self::{folder::Folder, mosaic::Mosaic, shard::Shard};
use self::{manifest::Manifest, saves::Save};
use super::{check_type, failure};
use crate::{
    Device, DeviceArray, Element, Result,
    array::{Contents, DevicePlace, Stored, to_host_array},
    budget::size_setting,
    cluster::{hadoop, mpi},
    device::Backend,
    group::Shards,
};

/// The environment variable that sets the size of a shard.
const VARIABLE: &str = "ARRAZE_SHARD_BYTES";
/// The size of a block of HDFS.
const SHARD_BYTES: usize = 128 << 20;

/// Opens the array that [`save_shards`] last saved in `folder`, which may be a URL such as `hdfs:///data/x`.
///
/// Each member of a group, and each rank of `mpi`, reads only the shards that hold its rows. `hadoop` reads none until a
/// job needs them, so its array lasts only until the folder is saved to again. Any other device reads them all.
///
/// A missing or damaged shard is an error that names it.
pub fn open_shards<T: Element, D: Dimension>(device: &Device, folder: impl AsRef<Path>) -> Result<DeviceArray<T, D>> {
    let path = folder.as_ref();
    let folder = Arc::new(Folder::at(path).map_err(failure("open", path))?);
    let stored = together(device, format!("opening {}", path.display()), || {
        let manifest = by_first_rank(device, || saves::latest(&folder))?;
        check_type::<T, D>(&manifest.ty).map_err(failure("open", path))?;
        place(device, Mosaic::of_shards(&manifest.ty, manifest.axis, &folder, manifest.shards))
    })?;
    Ok(DevicePlace::array(stored))
}

/// Saves an array in `folder`, as `.npy` files of at most 128 MiB and a manifest. A row is never cut.
///
/// Each member of a group, each rank of `mpi` and each task of `hadoop` writes its own rows, so all must reach the folder.
/// A save is all or nothing: until it is complete, even after a crash, the folder opens as the array that it held before.
///
/// ```
/// use arraze::{io, prelude::*};
///
/// # let folder = tempfile::tempdir()?;
/// let device = Device::auto()?;
/// io::save_shards(&folder, &device.upload(array![[1, 2], [3, 4]])?)?;
/// let x = io::open_shards::<i32, Ix2>(&device, &folder)?;
/// assert_eq!(x.to_ndarray()?, array![[1, 2], [3, 4]]);
/// # Ok::<(), arraze::Error>(())
/// ```
pub fn save_shards<T: Element, D: Dimension>(folder: impl AsRef<Path>, array: &DeviceArray<T, D>) -> Result<()> {
    let (path, device, array) = (folder.as_ref(), array.device(), array.stored().trimmed()?);
    let folder = Folder::at(path).map_err(failure("save to", path))?;
    together(device, format!("saving {} to {}", array.ty, path.display()), || {
        let (mut save, axis) = (None, split_axis(&array));
        pool(device, array.wait())?;
        let prefix = by_first_rank(device, || Ok(save.insert(Save::begin(&folder)?).prefix.clone()))?;
        let shards = pool(device, write_own_rows(&array, axis, &folder, &prefix))?.concat();
        let manifest = Manifest { ty: array.ty.clone(), axis, shards };
        pool(device, save.map_or(Ok(()), |save| save.commit(&manifest))).map(drop)
    })
}

/// An array of `device`, of which this process reads what it must hold.
fn place(device: &Device, array: Mosaic) -> Result<Arc<Stored>> {
    let load = |device: &Device, part: Part| Stored::upload(device, lend(&array.cut(&part).read()?));
    match device.backend() {
        Backend::Hadoop(_) => Ok(hadoop::filed(device, array)),
        Backend::Group(group) => {
            let layout = group.team.layout_for(&array.ty);
            let blocks = group.distribute(&layout, load);
            pool(device, blocks.as_ref().map(drop).map_err(Clone::clone))?;
            Ok(Shards { layout, blocks: blocks? }.stored(device, array.ty))
        }
        _ => load(device, Part::Whole),
    }
}

/// The axis along which an array's shards follow each other: that of its blocks, if it has several.
fn split_axis(array: &Stored) -> usize {
    if let Contents::Spread(blocks) = &array.contents
        && let Layout::Split { axis, .. } = blocks.layout
    {
        return axis;
    }
    array.mosaic().and_then(Mosaic::seams).map_or(first_axis(&array.ty), |(axis, _)| axis)
}

/// The shards of the rows that this process is in charge of, in order.
fn write_own_rows(array: &Arc<Stored>, axis: usize, folder: &Folder, prefix: &str) -> Result<Vec<Shard>> {
    let write_block = |block: &Arc<Stored>| {
        write(&Mosaic::in_memory(to_host_array(Leaf::Device(block.clone()))?), axis, folder, prefix)
    };
    match (&array.contents, array.device.backend()) {
        (Contents::Filed(array), Backend::Hadoop(driver)) if array.seams().is_some() => {
            driver.save(array, &parts(&array.ty, axis)?, folder, prefix)
        }
        (Contents::Spread(blocks), _) if matches!(blocks.layout, Layout::Split { .. }) => {
            Ok(blocks.here().map(write_block).collect::<Result<Vec<_>>>()?.concat())
        }
        _ if array.device.rank() == 0 => write_block(array),
        _ => Ok(Vec::new()),
    }
}

/// Writes an array as shards that follow each other along `axis`, under new names that start with `prefix`.
pub(crate) fn write(array: &Mosaic, axis: usize, folder: &Folder, prefix: &str) -> Result<Vec<Shard>> {
    parts(&array.ty, axis)?.iter().map(|part| Shard::write(folder, prefix, &array.cut(part).read()?)).collect()
}

/// The parts of an array that become its shards.
fn parts(ty: &ArrayType, axis: usize) -> Result<Vec<Part>> {
    let Some(&extent) = ty.shape.get(axis) else { return Ok(vec![Part::Whole]) };
    let rows = shard_bytes()?.checked_div(ty.bytes() / extent.max(1)).unwrap_or(usize::MAX).max(1);
    Ok((0..extent).step_by(rows).map(|start| Part::Rows(axis, start..extent.min(start.saturating_add(rows)))).collect())
}

/// The first axis that can be cut.
pub(crate) fn first_axis(ty: &ArrayType) -> usize {
    ty.shape.iter().position(|&extent| extent != 1).unwrap_or(0)
}

/// The most bytes of elements in a shard, unless one row has more.
pub(crate) fn shard_bytes() -> Result<usize> {
    Ok(size_setting(VARIABLE)?.unwrap_or(SHARD_BYTES).max(1))
}

/// An array as an argument.
pub(crate) fn lend(array: &HostArray) -> Leaf<'_> {
    with_dtype!(array.dtype(), T => Leaf::Borrowed(Box::new(array.get::<T>().view())))
}

/// Does `work` at the same time as every other rank does.
fn together<R>(device: &Device, step: String, work: impl FnOnce() -> Result<R>) -> Result<R> {
    match device.as_group() {
        Some(group) => group.together(&step, FxBuildHasher.hash_one(&step), work),
        None => work(),
    }
}

/// Every rank's value or, on every rank, the first error.
fn pool<T: Field>(device: &Device, outcome: Result<T>) -> Result<Vec<T>> {
    match mpi::world_of(device) {
        Some(world) => world.pool(outcome),
        None => Ok(vec![outcome?]),
    }
}

/// What `work` gives on the first rank, on every rank.
fn by_first_rank<T: Field>(device: &Device, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcomes = pool(device, (device.rank() == 0).then(work).transpose())?;
    Ok(outcomes.into_iter().flatten().next().expect("there is a first rank"))
}
