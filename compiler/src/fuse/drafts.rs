//! All the drafts, and which must run before which.

use std::{cmp::Reverse, collections::BinaryHeap, mem, ops};

use rustc_hash::FxHashSet;

use super::{
    draft::Draft,
    frame::{Frame, Renaming},
};

/// How many drafts a search for a dependence visits before it assumes one. This keeps the pass linear.
const SEARCH_LIMIT: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DraftId(usize);

/// Drafts that merge, with dependences that never form a cycle.
#[derive(Default)]
pub struct Drafts {
    slots: Vec<Slot>,
}

struct Slot {
    draft: Draft,
    absorbed_by: Option<DraftId>,
    /// The drafts that read what it writes.
    readers: Vec<DraftId>,
}

impl Drafts {
    pub fn add(&mut self, draft: Draft) -> DraftId {
        self.slots.push(Slot { draft, absorbed_by: None, readers: Vec::new() });
        DraftId(self.slots.len() - 1)
    }

    /// The draft that does the work of `id` now.
    pub fn resolve(&self, mut id: DraftId) -> DraftId {
        while let Some(next) = self.slots[id.0].absorbed_by {
            id = next;
        }
        id
    }

    pub fn add_dependence(&mut self, writer: DraftId, reader: DraftId) {
        self.slots[writer.0].readers.push(reader);
    }

    /// Whether `later` may need, through any number of others, what `earlier` writes.
    pub fn may_precede(&self, earlier: DraftId, later: DraftId) -> bool {
        let (mut seen, mut stack) = (FxHashSet::default(), vec![earlier]);
        while let Some(id) = stack.pop() {
            for reader in self.readers(id) {
                if reader == later || seen.len() >= SEARCH_LIMIT {
                    return true;
                }
                stack.extend(seen.insert(reader).then_some(reader));
            }
        }
        false
    }

    /// Moves the work of `other` into `host`. Neither may precede the other.
    pub fn merge(&mut self, host: DraftId, other: DraftId, frame: Frame, renaming: &Renaming) {
        let absorbed = Slot { draft: Draft::default(), absorbed_by: Some(host), readers: Vec::new() };
        let Slot { draft, mut readers, .. } = mem::replace(&mut self.slots[other.0], absorbed);
        self.slots[host.0].draft.absorb(draft, frame, renaming);
        self.slots[host.0].readers.append(&mut readers);
    }

    /// The drafts, each after those that it reads from and otherwise in the order that the program wrote them.
    pub fn into_order(mut self) -> Vec<Draft> {
        let ids = (0..self.slots.len()).map(DraftId).filter(|id| self.slots[id.0].absorbed_by.is_none());
        let mut waits_for = vec![0_usize; self.slots.len()];
        ids.clone().flat_map(|id| self.readers(id)).for_each(|reader| waits_for[reader.0] += 1);

        let ranked = |drafts: &Drafts, id: DraftId| Reverse((drafts[id].last_node(), id));
        let mut ready: BinaryHeap<_> = ids.filter(|id| waits_for[id.0] == 0).map(|id| ranked(&self, id)).collect();
        let mut order = Vec::new();
        while let Some(Reverse((_, id))) = ready.pop() {
            for reader in self.readers(id) {
                waits_for[reader.0] -= 1;
                ready.extend((waits_for[reader.0] == 0).then(|| ranked(&self, reader)));
            }
            order.push(mem::take(&mut self[id]));
        }
        assert!(waits_for.iter().all(|&count| count == 0), "bug in arraze: kernels depend on each other in a cycle");
        order
    }

    fn readers(&self, id: DraftId) -> impl Iterator<Item = DraftId> {
        self.slots[id.0].readers.iter().map(|&reader| self.resolve(reader))
    }
}

impl ops::Index<DraftId> for Drafts {
    type Output = Draft;

    fn index(&self, id: DraftId) -> &Draft {
        &self.slots[id.0].draft
    }
}

impl ops::IndexMut<DraftId> for Drafts {
    fn index_mut(&mut self, id: DraftId) -> &mut Draft {
        &mut self.slots[id.0].draft
    }
}
