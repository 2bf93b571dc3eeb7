//! An array that is only described: boxes cut from files and from host arrays. Cutting and joining read nothing.

use std::{io, path::Path, sync::Arc};

use arraze_compiler::{
    error::Result,
    file::{Field, Reader, Writer},
    graph::{ArrayType, HostArray, Shape},
    records,
    staged::{Bounds, Part},
    variants, with_dtype,
};
use ndarray::{AxisDescription, Slice};
use smallvec::smallvec;

use super::{folder::Folder, shard::Shard};
use crate::layout;

/// Tiles that do not overlap. An element that none covers is zero: it is what a filter left over.
#[derive(Clone)]
pub struct Mosaic {
    pub ty: ArrayType,
    tiles: Vec<Tile>,
}

/// The box of extents `shape` whose corner is at `from` in its source, and at `to` in the array.
#[derive(Clone)]
struct Tile {
    source: Source,
    from: Shape,
    to: Shape,
    shape: Shape,
}

#[derive(Clone)]
enum Source {
    Memory(HostArray),
    File(SharedFolder, Shard),
}

/// A temporary folder lasts as long as a tile lies in it.
#[derive(Clone)]
struct SharedFolder(Arc<Folder>);

impl Mosaic {
    pub fn in_memory(array: HostArray) -> Mosaic {
        Mosaic::of(array.ty(), Source::Memory(array))
    }

    pub fn in_file(folder: &Arc<Folder>, shard: Shard) -> Mosaic {
        Mosaic::of(shard.ty.clone(), Source::File(SharedFolder(folder.clone()), shard))
    }

    /// The array of type `ty` in which `shards` follow each other along `axis`.
    pub fn of_shards(ty: &ArrayType, axis: usize, folder: &Arc<Folder>, shards: Vec<Shard>) -> Mosaic {
        Mosaic::join(ty, axis, shards.into_iter().map(|shard| Mosaic::in_file(folder, shard)))
    }

    fn of(ty: ArrayType, source: Source) -> Mosaic {
        let corner: Shape = smallvec![0; ty.rank()];
        Mosaic { tiles: vec![Tile { source, from: corner.clone(), to: corner, shape: ty.shape.clone() }], ty }
    }

    /// The array of type `ty` in which `parts` follow each other along `axis`.
    pub fn join(ty: &ArrayType, axis: usize, parts: impl IntoIterator<Item = Mosaic>) -> Mosaic {
        let (mut tiles, mut start) = (Vec::new(), 0);
        for mut part in parts {
            if let Some(&rows) = part.ty.shape.get(axis) {
                part.tiles.iter_mut().for_each(|tile| tile.to[axis] += start);
                start += rows;
            }
            tiles.append(&mut part.tiles);
        }
        Mosaic { ty: ty.clone(), tiles }
    }

    pub fn cut(&self, part: &Part) -> Mosaic {
        let &Part::Rows(axis, ref rows) = part else { return self.clone() };
        let tiles = self.tiles.iter().filter_map(|tile| {
            let (start, end) = (tile.to[axis].max(rows.start), (tile.to[axis] + tile.shape[axis]).min(rows.end));
            let mut cut = (start < end).then(|| tile.clone())?;
            cut.from[axis] += start - tile.to[axis];
            (cut.to[axis], cut.shape[axis]) = (start - rows.start, end - start);
            Some(cut)
        });
        Mosaic { ty: part.of(&self.ty), tiles: tiles.collect() }
    }

    /// The array of type `ty` that its first elements make. Only if those are not its first rows is it read.
    pub fn first_elements(&self, ty: &ArrayType) -> Result<Mosaic> {
        if ty.is_empty() {
            return Ok(Mosaic::join(ty, 0, []));
        }
        if ty.shape[1..] == self.ty.shape[1..] {
            return Ok(self.cut(&Part::Rows(0, 0..ty.shape[0])));
        }
        let rows = ty.len().div_ceil(self.ty.len() / self.ty.shape[0]);
        let first = self.cut(&Part::Rows(0, 0..rows)).read()?;
        Ok(Mosaic::in_memory(HostArray::from_le_bytes(ty, &first.le_bytes()[..ty.bytes()])?))
    }

    /// The first axis along which it has several tiles, and where they meet. Cut there, no file is read twice.
    pub fn seams(&self) -> Option<(usize, Bounds)> {
        let axis = (0..self.ty.rank()).find(|&axis| self.tiles.iter().any(|tile| tile.to[axis] > 0))?;
        let mut bounds: Vec<_> = self.tiles.iter().map(|tile| tile.to[axis]).chain([self.ty.shape[axis]]).collect();
        bounds.sort_unstable();
        bounds.dedup();
        Some((axis, bounds.into()))
    }

    /// Its elements. It holds one source at a time beside them.
    pub fn read(&self) -> Result<HostArray> {
        if let [tile] = &self.tiles[..]
            && tile.shape == self.ty.shape
            && tile.is_whole()
        {
            return tile.source.read();
        }
        with_dtype!(self.ty.dtype, T => {
            let mut elements = layout::room_for::<T>(self.ty.len())?;
            elements.resize(self.ty.len(), T::default());
            let mut array = layout::shaped(&self.ty.shape, elements);
            for Tile { source, from, to, shape } in &self.tiles {
                let source = source.read()?;
                let source = source.get::<T>().slice_each_axis(box_at(from, shape));
                let mut target = array.slice_each_axis_mut(box_at(to, shape));
                match (target.as_slice_mut(), source.as_slice()) {
                    (Some(target), Some(source)) => target.copy_from_slice(source),
                    _ => target.assign(&source),
                }
            }
            Ok(HostArray::new(array))
        })
    }
}

impl Tile {
    fn is_whole(&self) -> bool {
        match &self.source {
            Source::Memory(array) => *array.shape() == *self.shape,
            Source::File(_, shard) => shard.ty.shape == self.shape,
        }
    }
}

impl Source {
    fn read(&self) -> Result<HostArray> {
        match self {
            Source::Memory(array) => Ok(array.clone()),
            Source::File(folder, shard) => shard.read(&folder.0),
        }
    }
}

fn box_at(corner: &[usize], shape: &[usize]) -> impl Fn(AxisDescription) -> Slice {
    |AxisDescription { axis, .. }| Slice::from(corner[axis.0]..corner[axis.0] + shape[axis.0])
}

records! {
    Mosaic { ty, tiles }
    Tile { source, from, to, shape }
}

variants! {
    Source {
        "memory" Memory(array),
        "file" File(folder, shard),
    }
}

/// Its path. Whoever reads that does not own the folder.
impl Field for SharedFolder {
    fn write(&self, writer: &mut Writer) -> io::Result<()> {
        writer.text(self.0.path());
        Ok(())
    }

    fn read(reader: &mut Reader) -> io::Result<Self> {
        Folder::at(Path::new(reader.text()?)).map(|folder| SharedFolder(Arc::new(folder)))
    }
}
