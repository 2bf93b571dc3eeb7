//! A group's arrays: a block on each of some members.

use std::{hash::BuildHasher, sync::Arc};

use arraze_compiler::{
    error::Result,
    graph::{ArrayType, HostArray},
    split::Blocks,
    staged::{Layout, Part},
    trace::Element,
    tree::{HostView, Leaf},
    with_dtype,
};
use ndarray::{ArrayD, Axis};
use rustc_hash::FxBuildHasher;

use super::{Group, at_once};
use crate::{
    Device,
    array::{Contents, Stored, to_host_array},
    layout,
};

/// The blocks of one array.
pub struct Shards {
    pub layout: Layout,
    /// Each is an array of its member.
    pub blocks: Blocks<Arc<Stored>>,
}

impl Shards {
    /// An array of the group `device`.
    pub fn stored(self, device: &Device, ty: ArrayType) -> Arc<Stored> {
        Stored::new(device, ty, Contents::Spread(Arc::new(self)))
    }

    /// The blocks in this process.
    pub fn here(&self) -> impl Iterator<Item = &Arc<Stored>> {
        self.blocks.iter().flatten()
    }

    /// The block of the member `device`, if that is all of the array.
    pub fn copy_on(&self, device: &Device) -> Option<&Arc<Stored>> {
        self.here().find(|block| block.device == *device && !matches!(self.layout, Layout::Split { .. }))
    }
}

impl Group {
    /// Gives each member in this process the block that `make` makes for it.
    pub fn distribute<B: Send>(
        &self,
        layout: &Layout,
        make: impl Fn(&Device, Part) -> Result<B> + Sync,
    ) -> Result<Blocks<B>> {
        let job = |member: usize| self.members[member].as_ref().zip(layout.part_of(member));
        let members = 0..self.members.len();
        let mut made =
            at_once(members.clone().filter_map(job).collect(), |(device, part)| make(device, part))?.into_iter();
        Ok(members.map(|member| job(member).and_then(|_| made.next())).collect())
    }

    /// A copy of `leaf` on the group `device`.
    pub fn upload(&self, device: &Device, leaf: Leaf) -> Result<Arc<Stored>> {
        let (ty, layout) = (leaf.ty(), self.team.layout_for(&leaf.ty()));
        let upload = |whole: HostView| {
            self.distribute(&layout, |member, part| Stored::upload(member, lend(part_of(&whole, &part))))
        };
        let blocks = match leaf {
            Leaf::Borrowed(array) => upload(array.host_view()),
            Leaf::Owned(array) => upload(array.host_view()),
            leaf => with_dtype!(ty.dtype, T => upload(T::erase_view(to_host_array(leaf)?.get::<T>().view()))),
        }?;
        Ok(Shards { layout, blocks }.stored(device, ty))
    }

    /// Waits for an array of this type, and puts it together on the host of every process.
    pub fn read<T: Element>(&self, shards: &Shards, ty: &ArrayType) -> Result<ArrayD<T>> {
        let Layout::Split { axis, .. } = shards.layout else {
            return shards.here().next().expect("each process has an array that is not split").read();
        };
        let parts = (0..self.members.len()).filter_map(|member| Some((member, shards.layout.part_of(member)?.of(ty))));
        let read = |member: usize| {
            shards.blocks[member].as_ref().expect("the member has rows").read::<T>().map(HostArray::new)
        };
        let (what, fingerprint) = (format!("a read of {ty}"), FxBuildHasher.hash_one((ty, &shards.layout)));
        let blocks = self.together(&what, fingerprint, || self.gather(&parts.collect::<Vec<_>>(), read))?;

        let (mut elements, outer) = (layout::room_for(ty.len())?, ty.shape[..axis].iter().product());
        for run in 0..outer {
            for block in blocks.iter().map(HostArray::as_slice::<T>) {
                let len = block.len() / outer;
                elements.extend_from_slice(&block[run * len..][..len]);
            }
        }
        Ok(layout::shaped(&ty.shape, elements))
    }

    /// The array of type `ty` that the first elements of `padded`, an array of this group, make.
    pub fn trimmed(&self, padded: &Stored, shards: &Shards, ty: &ArrayType) -> Result<Arc<Stored>> {
        if let Layout::Split { .. } = shards.layout {
            return with_dtype!(ty.dtype, T => {
                let (elements, _) = self.read::<T>(shards, &padded.ty)?.into_raw_vec_and_offset();
                self.upload(&padded.device, Leaf::Owned(Box::new(layout::shaped(&ty.shape, elements[..ty.len()].to_vec()))))
            });
        }
        let blocks = shards.blocks.iter().map(|block| block.as_ref().map(|block| block.first_elements(ty)).transpose());
        Ok(Shards { layout: shards.layout.clone(), blocks: blocks.collect::<Result<_>>()? }
            .stored(&padded.device, ty.clone()))
    }
}

/// A part of an array on the host, where it lies.
pub fn part_of<'a>(whole: &HostView<'a>, part: &Part) -> HostView<'a> {
    let Part::Rows(axis, rows) = part else { return whole.clone() };
    with_dtype!(whole.dtype(), T => T::erase_view(whole.clone().get::<T>().slice_axis_move(Axis(*axis), rows.clone().into())))
}

/// A view as an argument.
pub fn lend(view: HostView) -> Leaf {
    with_dtype!(view.dtype(), T => Leaf::Borrowed(Box::new(view.get::<T>())))
}
