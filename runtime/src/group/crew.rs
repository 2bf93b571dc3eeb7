//! A group's members as the executor of stages sees them.

use std::sync::Arc;

use arraze_compiler::{
    error::Result,
    graph::{ArrayType, Graph, Scalar, Site},
    split::{Blocks, Members},
    staged::{Part, Task, Transfer},
    tree::{HostView, Leaf},
    with_dtype,
};

use super::{
    Divided, Group, at_once,
    spread::{lend, part_of},
};
use crate::{
    Device,
    array::{Stored, to_host_array},
    compiled::Compiled,
    engine::Piece,
    lock,
    residency::can_hold,
};

/// One call of a function.
pub struct Crew<'a> {
    pub device: &'a Device,
    pub group: &'a Group,
    pub function: &'a Divided,
}

/// What one member holds of an array.
#[derive(Clone)]
pub enum Block<'a> {
    Number(Scalar),
    /// A part of an argument that is too large to upload.
    Lent(HostView<'a>),
    Array(Arc<Stored>),
}

impl<'a> Block<'a> {
    pub fn into_leaf(self) -> Leaf<'a> {
        match self {
            Block::Number(value) => Leaf::Number(value),
            Block::Lent(view) => lend(view),
            Block::Array(array) => Leaf::Device(array),
        }
    }
}

/// What a member runs a graph for.
#[derive(PartialEq, Eq, Hash)]
pub enum Purpose {
    /// The task whose graph is at this address.
    Task(usize),
    /// A part of a block of this type.
    Cut(ArrayType, Part),
}

impl<'a> Crew<'a> {
    fn compiled(&self, member: usize, purpose: Purpose, graph: impl FnOnce() -> Arc<Graph>) -> Arc<Compiled> {
        let (Divided { level, machine, compiled, .. }, device) = (self.function, self.group.device(member));
        let compile = || {
            let target = machine.clone().map_or_else(|| device.target().into(), |machine| device.fit(machine.into()));
            Arc::new(Compiled::new(device.clone(), target, graph(), *level))
        };
        lock(compiled).entry((member, purpose)).or_insert_with(compile).clone()
    }

    /// What a transfer sends, on the device of `member`.
    fn deliver(
        &self,
        Transfer { from, source_ty, part, .. }: &Transfer,
        source: Block<'a>,
        member: usize,
    ) -> Result<Block<'a>> {
        let (to, bytes) = (self.group.device(member), part.of(source_ty).bytes());
        let (array, axis, rows) = match (source, part) {
            (Block::Lent(view), _) => return Ok(Block::Lent(part_of(&view, part))),
            (Block::Array(array), Part::Whole) => return array.on(to).map(Block::Array),
            (Block::Array(array), Part::Rows(axis, rows)) => (array, *axis, rows),
            (number, _) => return Ok(number),
        };
        let is_contiguous = source_ty.shape[..axis].iter().all(|&extent| extent == 1);
        let part = match (array.device.engine().zip(array.resident()), to.engine()) {
            (Some((owner, block)), Some(engine)) if is_contiguous && can_hold(engine, bytes) => {
                let start = rows.start * (bytes / rows.len());
                let copy = engine.assemble(&[Piece::Device(owner, block, start..start + bytes)])?;
                Stored::in_buffer(to, part.of(source_ty), Some(copy))
            }
            _ => {
                let graph = || Arc::new(part.cut(source_ty, Site::caller()));
                let cut = self.compiled(*from, Purpose::Cut(source_ty.clone(), part.clone()), graph);
                cut.call([Leaf::Device(array)])?.remove(0).on(to)?
            }
        };
        Ok(Block::Array(part))
    }
}

impl<'a> Members for Crew<'a> {
    type Block = Block<'a>;

    fn is_here(&self, member: usize) -> bool {
        self.group.members[member].is_some()
    }

    fn compute(&self, tasks: Vec<(&Task, Vec<Block<'a>>)>) -> Result<Vec<Vec<Block<'a>>>> {
        at_once(tasks, |(Task { member, graph, .. }, inputs)| {
            let compiled = self.compiled(*member, Purpose::Task(Arc::as_ptr(graph).addr()), || graph.clone());
            Ok(compiled.call(inputs.into_iter().map(Block::into_leaf))?.into_iter().map(Block::Array).collect())
        })
    }

    fn exchange(
        &self,
        transfers: Vec<(&Transfer, Option<Block<'a>>)>,
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Blocks<Block<'a>>> {
        let (mut copies, mut sends, mut awaited) = (vec![None; transfers.len()], Vec::new(), Vec::new());
        for (number, (transfer, source)) in transfers.into_iter().enumerate() {
            match (source, self.is_here(transfer.to)) {
                (None, is_for_us) => awaited.extend(is_for_us.then_some((number, transfer))),
                (Some(source), is_for_us) => {
                    self.device.counters().exchanged_bytes.add(transfer.ty().bytes());
                    let part = self.deliver(transfer, source, if is_for_us { transfer.to } else { transfer.from })?;
                    if is_for_us {
                        copies[number] = Some(part);
                    } else {
                        sends.push((transfer.to, to_host_array(part.into_leaf())?));
                    }
                }
            }
        }
        let Some(link) = &self.group.link else { return meanwhile().map(|()| copies) };
        let receives: Vec<_> = awaited.iter().map(|(_, transfer)| (transfer.from, transfer.ty())).collect();
        for ((number, transfer), array) in awaited.into_iter().zip(link.exchange(sends, &receives, meanwhile)?) {
            let array = with_dtype!(array.dtype(), T => Leaf::Borrowed(Box::new(array.get::<T>().view())));
            copies[number] = Some(Block::Array(Stored::upload(self.group.device(transfer.to), array)?));
        }
        Ok(copies)
    }

    fn check(&self, results: Vec<Block<'a>>) -> Result<()> {
        let fault =
            results.iter().try_for_each(|block| if let Block::Array(array) = block { array.wait() } else { Ok(()) });
        match &self.group.link {
            Some(link) => link.agree(fault),
            None => fault,
        }
    }

    fn decide(&self, number: Blocks<Block<'a>>) -> Result<Scalar> {
        let own = number.into_iter().flatten().next().expect("each process has an array that is not split");
        let ty = own.clone().into_leaf().ty();
        let first = self.group.gather(&[(0, ty)], |_| to_host_array(own.clone().into_leaf()))?.remove(0);
        Ok(with_dtype!(first.dtype(), T => Scalar::new(first.as_slice::<T>()[0])))
    }
}
