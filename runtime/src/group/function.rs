//! A function of a group, from its arguments to its results.

use std::{
    hash::BuildHasher,
    sync::{Arc, Mutex},
};

use arraze_compiler::{
    error::{ErrorKind, Result},
    file::encode_graph,
    graph::Graph,
    split::{Blocks, execute, split},
    staged::{Layout, Spread, Staged},
    target::{Machine, Rewriting},
    tree::{HostView, Leaf},
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{
    Group, Shards,
    crew::{Block, Crew, Purpose},
    spread::{lend, part_of},
};
use crate::{
    Device,
    array::{Contents, Stored},
    cluster::check_collected,
    compiled::Compiled,
    sizing::Results,
};

/// The stages of a function, for one layout of its arguments.
pub struct Divided {
    staged: Staged,
    pub(super) level: Rewriting,
    /// What the members' kernels are scheduled for, if not for the members themselves.
    pub(super) machine: Option<Machine>,
    /// What each member has run so far.
    pub(super) compiled: Mutex<FxHashMap<(usize, Purpose), Arc<Compiled>>>,
    /// What the processes of a cluster must agree on, and the same in words.
    fingerprint: u64,
    description: String,
}

/// How an argument is laid out once the group `device` has it.
pub fn layout_of(leaf: &Leaf, device: &Device, group: &Group) -> Layout {
    let own = if let Leaf::Device(array) = leaf { Some(Stored::of(array.clone())) } else { None };
    match (leaf, own.as_ref().filter(|array| array.device == *device).map(|array| &array.contents)) {
        (Leaf::Number(_), _) => Layout::Everywhere,
        (_, Some(Contents::Spread(shards))) => shards.layout.clone(),
        _ => group.team.layout_for(&leaf.ty()),
    }
}

impl Divided {
    /// The stages of `graph`, which was rewritten at `level`.
    pub fn new(
        group: &Group,
        graph: &Graph,
        layouts: &[Layout],
        level: Rewriting,
        machine: Option<Machine>,
    ) -> Divided {
        let types: Vec<_> = graph.parameters().iter().map(|&id| graph[id].ty.to_string()).collect();
        let place = graph.results().first().map_or(String::new(), |&id| format!(" that ends at {}", graph[id].site));
        // Its file, unlike its text, has the elements of its constants.
        let text = group.link.is_some().then(|| encode_graph(graph).unwrap_or_else(|_| graph.to_string().into()));
        Divided {
            staged: split(graph, layouts, &group.team),
            level,
            machine,
            compiled: Mutex::default(),
            fingerprint: FxBuildHasher.hash_one((text, layouts, group.team.least_bytes)),
            description: format!("a call of a function{place}, with ({})", types.join(", ")),
        }
    }

    /// Runs it on the group `device`. A fault, in an argument or of its own, spoils the results.
    pub fn run(&self, device: &Device, group: &Group, arguments: &[Leaf]) -> Result<Results> {
        let compute = || -> Result<Results> {
            if let Some(link) = group.link.as_ref().filter(|_| !self.staged.collected.is_empty()) {
                link.agree(group.devices().try_for_each(|own| check_collected(&self.staged, own)))?;
            }
            let arguments = arguments.iter().zip(&self.staged.parameters);
            let arguments = arguments.map(|(leaf, parameter)| blocks_of(leaf, &parameter.layout, device, group));
            let arguments: Result<Vec<_>> = arguments.collect();
            // An array of a process's own device may be spoiled there alone.
            group.link.iter().try_for_each(|link| link.agree(arguments.as_ref().map(drop).map_err(Clone::clone)))?;
            let results = execute(&self.staged, &Crew { device, group, function: self }, arguments?)?;
            let keep = |(Spread { ty, layout, .. }, blocks): (&Spread, Blocks<Block>)| {
                let stored = blocks.into_iter().enumerate().map(|(member, block)| {
                    block.map(|block| Stored::upload(group.device(member), block.into_leaf())).transpose()
                });
                Ok(Shards { layout: layout.clone(), blocks: stored.collect::<Result<_>>()? }.stored(device, ty.clone()))
            };
            self.staged.results.iter().zip(results).map(keep).collect()
        };
        let numbers =
            arguments.iter().filter_map(|leaf| if let Leaf::Number(value) = leaf { Some(value) } else { None });
        let fingerprint = numbers.fold(self.fingerprint, |hash, value| FxBuildHasher.hash_one((hash, value)));
        group.together(&self.description, fingerprint, || match compute() {
            Err(fault) if fault.kind() == ErrorKind::Fault => Ok(self
                .staged
                .results
                .iter()
                .map(|result| Stored::spoiled(device, result.ty.clone(), fault.clone()))
                .collect()),
            outcome => outcome,
        })
    }
}

/// Each member's block of an argument.
fn blocks_of<'a>(leaf: &'a Leaf, layout: &Layout, device: &Device, group: &Group) -> Result<Blocks<Block<'a>>> {
    let ty = leaf.ty();
    let from_host = |whole: HostView<'a>| {
        group.distribute(layout, |member, part| {
            // One that will be streamed stays where it is, which may be in a file.
            let (view, bytes) = (part_of(&whole, &part), part.of(&ty).bytes());
            if bytes as u64 > member.memory_budget() / 2 {
                Ok(Block::Lent(view))
            } else {
                Stored::upload(member, lend(view)).map(Block::Array)
            }
        })
    };
    match leaf {
        Leaf::Number(value) => {
            Ok(group.members.iter().map(|member| member.as_ref().map(|_| Block::Number(*value))).collect())
        }
        Leaf::Borrowed(array) => from_host(array.host_view()),
        Leaf::Owned(array) => from_host(array.host_view()),
        Leaf::Device(array) => match &Stored::of(array.clone()).on(device)?.contents {
            Contents::Spread(shards) => Ok(shards.blocks.iter().map(|block| block.clone().map(Block::Array)).collect()),
            Contents::Spoiled(fault) => Err(fault.clone()),
            _ => unreachable!("a group's array is spread or spoiled"),
        },
    }
}
