//! What a plan needs besides, if its launches may have to run in pieces.

use std::{borrow::Cow, sync::Arc};

use rustc_hash::FxHashMap;

use super::Planner;
use crate::{
    footprint::Footprint,
    graph::{Graph, Op, Site},
    kernel::Kernel,
    plan::Argument,
    stream::for_pieces,
    target::{Machine, Processor},
};

/// So many cores that each work-item of a CPU takes the least that is worth its while.
const COUNTLESS: usize = 1 << 24;

pub(super) struct Streaming {
    /// The bytes that the device has for a launch.
    room: usize,
    /// For each line that reads or writes at computed positions, the bytes of the largest array that it indexes.
    indexed: FxHashMap<Site, usize>,
    /// The line of the largest view, which stands for a kernel that only moves elements and so has no line.
    view: Option<Site>,
}

impl<'a> Planner<'a> {
    /// A planner whose launches have footprints, for a device with `room` bytes.
    pub fn streaming(machine: &'a Machine, room: usize) -> Planner<'a> {
        Planner {
            streaming: Some(Streaming { room, indexed: FxHashMap::default(), view: None }),
            ..Planner::new(machine)
        }
    }

    /// Notes the lines of a graph that may prevent a cut, and changes the machine that its nests are scheduled for.
    pub(super) fn prepare_streaming(&mut self, graph: &Graph, machine: &mut Machine) {
        let Some(Streaming { indexed, view, .. }) = &mut self.streaming else { return };
        let largest = graph.nodes().max_by_key(|(_, node)| (matches!(node.op, Op::View(_)), node.ty.bytes()));
        *view = largest.map(|(_, node)| node.site).or(*view);
        for (_, node) in graph.nodes().filter(|(_, node)| matches!(node.op, Op::Gather(_) | Op::Scatter(_))) {
            let bytes = indexed.entry(node.site).or_default();
            *bytes = graph[node.operands[0]].ty.bytes().max(*bytes);
        }
        // No piece is smaller than a work-group. A CPU's schedules count cores only to share out independent points.
        if machine.processor == Processor::Cpu {
            machine.compute_units = COUNTLESS;
        }
    }

    /// The kernel to launch for the user's `sites`, and its footprint if it is to have one.
    pub(super) fn streamable<'k>(
        &self,
        kernel: &'k Kernel,
        sites: &[Site],
    ) -> (Cow<'k, Kernel>, Option<Arc<Footprint>>) {
        let Some(Streaming { room, indexed, view }) = &self.streaming else { return (Cow::Borrowed(kernel), None) };
        let site = sites.last().copied().or(*view).expect("a graph with a kernel has a node");
        let (kernel, footprint) = for_pieces(kernel, site, &self.current.buffers, self.machine, *room);
        let indexed =
            sites.iter().filter_map(|site| Some((*site, *indexed.get(site)?))).max_by_key(|&(_, bytes)| bytes);
        (Cow::Owned(kernel), Some(Arc::new(Footprint { indexed, ..footprint })))
    }

    /// The footprint, if it is to have one, of a kernel that is given as text.
    pub(super) fn indivisible(&self, arguments: &[Argument], site: Site) -> Option<Arc<Footprint>> {
        self.streaming.as_ref().map(|_| Arc::new(Footprint::opaque(arguments, site)))
    }
}
