//! A map of bounded size.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// Keeps the values that were used most recently.
pub struct Cache<K, V> {
    entries: FxHashMap<K, (V, u64)>,
    capacity: usize,
    clock: u64,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    /// An empty cache with room for `capacity` values.
    pub fn new(capacity: usize) -> Self {
        Cache { entries: FxHashMap::default(), capacity, clock: 0 }
    }

    /// The value for `key`, if it is still here.
    pub fn get(&mut self, key: &K) -> Option<V> {
        let (value, last_use) = self.entries.get_mut(key)?;
        self.clock += 1;
        *last_use = self.clock;
        Some(value.clone())
    }

    /// The value for `key`, which is `value` unless there is one already.
    pub fn get_or_insert(&mut self, key: K, value: V) -> V {
        if let Some(known) = self.get(&key) {
            return known;
        }
        // A miss costs a compilation, beside which a scan is nothing.
        if self.entries.len() >= self.capacity {
            let oldest = self.entries.values().map(|(_, last_use)| *last_use).min();
            self.entries.retain(|_, (_, last_use)| Some(*last_use) != oldest);
        }
        self.clock += 1;
        self.entries.insert(key, (value.clone(), self.clock));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_value_unused_for_longest_makes_room() {
        let mut cache = Cache::new(2);
        cache.get_or_insert('a', 1);
        cache.get_or_insert('b', 2);
        assert_eq!(cache.get_or_insert('a', 9), 1);
        cache.get_or_insert('c', 3);
        assert_eq!(['a', 'b', 'c'].map(|key| cache.get(&key)), [Some(1), None, Some(3)]);
    }
}
