//! All the drafts, and which must run before which.

use std::{
    cell::Cell,
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    mem, ops,
};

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
    /// How many searches for a dependence there have been.
    searches: Cell<u64>,
}

#[derive(Default)]
struct Slot {
    draft: Draft,
    absorbed_by: Option<DraftId>,
    /// The drafts that write what it reads.
    writers: BTreeSet<DraftId>,
    /// The last search that reached it.
    seen_by: Cell<u64>,
}

impl Drafts {
    pub fn add(&mut self, draft: Draft) -> DraftId {
        self.slots.push(Slot { draft, ..Slot::default() });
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
        self.slots[reader.0].writers.insert(writer);
    }

    /// Whether `later` may need, through any number of others, what `earlier` writes.
    ///
    /// It searches towards the parameters. The sweep has yet to reach those, so few drafts lie that way.
    pub fn may_precede(&self, earlier: DraftId, later: DraftId) -> bool {
        let (search, mut seen, mut stack) = (self.searches.get() + 1, 0, vec![later]);
        self.searches.set(search);
        while let Some(id) = stack.pop() {
            for writer in self.writers(id) {
                if writer == earlier || seen >= SEARCH_LIMIT {
                    return true;
                }
                if self.slots[writer.0].seen_by.replace(search) != search {
                    stack.push(writer);
                    seen += 1;
                }
            }
        }
        false
    }

    /// Moves the work of `other` into `host`. Neither may precede the other.
    pub fn merge(&mut self, host: DraftId, other: DraftId, frame: Frame, renaming: &Renaming) {
        let absorbed = Slot { absorbed_by: Some(host), ..Slot::default() };
        let Slot { draft, writers, .. } = mem::replace(&mut self.slots[other.0], absorbed);
        self.slots[host.0].draft.absorb(draft, frame, renaming);
        self.slots[host.0].writers.extend(writers);
    }

    /// The drafts, each after those that it reads from and otherwise in the order that the program wrote them.
    pub fn into_order(mut self) -> Vec<Draft> {
        let ids = (0..self.slots.len()).map(DraftId).filter(|id| self.slots[id.0].absorbed_by.is_none());
        let mut waits_for: Vec<_> = self.slots.iter().map(|slot| slot.writers.len()).collect();
        let mut readers = vec![Vec::new(); self.slots.len()];
        ids.clone().for_each(|id| self.writers(id).for_each(|writer| readers[writer.0].push(id)));

        let ranked = |drafts: &Drafts, id: DraftId| Reverse((drafts[id].last_node(), id));
        let mut ready: BinaryHeap<_> = ids.filter(|id| waits_for[id.0] == 0).map(|id| ranked(&self, id)).collect();
        let mut order = Vec::new();
        while let Some(Reverse((_, id))) = ready.pop() {
            for &reader in &readers[id.0] {
                waits_for[reader.0] -= 1;
                ready.extend((waits_for[reader.0] == 0).then(|| ranked(&self, reader)));
            }
            order.push(mem::take(&mut self[id]));
        }
        assert!(waits_for.iter().all(|&count| count == 0), "bug in arraze: kernels depend on each other in a cycle");
        order
    }

    fn writers(&self, id: DraftId) -> impl Iterator<Item = DraftId> {
        self.slots[id.0].writers.iter().map(|&writer| self.resolve(writer))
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
