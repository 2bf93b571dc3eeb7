//! Programs as the driver built them, kept on disk for later processes.
//!
//! Most drivers have a binary ready after a build, and it is saved at once. PoCL compiles a kernel at its first launch,
//! and every kernel once more when it is asked for a binary. So its programs are saved when the device closes: then
//! they hold what the launches compiled, and no call waits.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use arraze_compiler::error::Result;

use crate::{
    lock,
    opencl::{Adapter, Program},
    stats::Counters,
    store::Store,
};

/// The most programs that stay alive only to be saved.
const MAX_UNSAVED: usize = 256;

/// Dropping it saves the programs that are left.
pub struct Binaries {
    pub(super) store: Option<Store>,
    /// With their keys, oldest first.
    unsaved: Mutex<VecDeque<(String, Arc<Program>)>>,
}

impl Binaries {
    /// Those in the store that the environment names.
    pub fn new() -> Result<Binaries> {
        Ok(Binaries { store: Store::from_environment()?, unsaved: Mutex::default() })
    }

    /// The kernels of these names, from disk if the driver takes what is there, and otherwise built from `source`.
    pub fn load_or_build(
        &self,
        adapter: &Adapter,
        source: &str,
        options: &str,
        names: &[&str],
        counters: &Counters,
    ) -> Result<Arc<Program>> {
        let build =
            || Program::build(adapter, source, options, names).map(Arc::new).inspect(|_| counters.builds.add(1));
        let Some(store) = &self.store else { return build() };
        let key = format!("program\n{}\n{options}\n{source}", adapter.identity());
        if let Some(program) = store.get(&key).and_then(|binary| Program::load(adapter, &binary, options, names)) {
            return Ok(Arc::new(program));
        }
        let program = build()?;
        if adapter.compiles_at_launch() {
            let mut unsaved = lock(&self.unsaved);
            unsaved.push_back((key, program.clone()));
            if unsaved.len() > MAX_UNSAVED {
                unsaved.pop_front();
            }
        } else {
            self.save(&key, &program);
        }
        Ok(program)
    }

    fn save(&self, key: &str, program: &Program) {
        if let Some((store, binary)) = self.store.as_ref().zip(program.binary()) {
            store.put(key, &binary);
        }
    }
}

impl Drop for Binaries {
    fn drop(&mut self) {
        lock(&self.unsaved).iter().for_each(|(key, program)| self.save(key, program));
    }
}
