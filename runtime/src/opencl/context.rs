//! Contexts, within which buffers and events pass between devices.
//!
//! They live as long as the process: a driver may unload itself with its last.

use std::{
    env, ptr,
    sync::{Arc, OnceLock},
};

use arraze_compiler::error::Result;
use opencl3::{context::Context, device::Device};

use super::{Adapter, failed_to, system::keeping_signal_handlers};

/// If this environment variable is `1`, no two devices share a context.
const SEPARATE: &str = "ARRAZE_SEPARATE_CONTEXTS";

/// A context that is made at its first use.
pub struct LazyContext {
    devices: Vec<Device>,
    context: OnceLock<Result<Context>>,
}

impl LazyContext {
    pub fn new(devices: Vec<Device>) -> LazyContext {
        LazyContext { devices, context: OnceLock::new() }
    }

    fn get(&self) -> Result<&Context> {
        let create = || {
            let ids: Vec<_> = self.devices.iter().map(Device::id).collect();
            Context::from_devices(&ids, &[], None, ptr::null_mut()).map_err(failed_to("open the device"))
        };
        self.context.get_or_init(|| keeping_signal_handlers(create)).as_ref().map_err(Clone::clone)
    }
}

/// Gives the devices of one platform, or the parts of one device, a common context.
pub fn share_context(adapters: &mut [Adapter]) {
    if adapters.len() > 1 && env::var_os(SEPARATE).is_none_or(|value| value != "1") {
        let common = Arc::new(LazyContext::new(adapters.iter().map(|adapter| adapter.device).collect()));
        adapters.iter_mut().for_each(|adapter| adapter.common_context = Some(common.clone()));
    }
}

impl Adapter {
    /// Whether its queues can use the buffers and the events of `other`.
    pub fn shares_context_with(&self, other: &Adapter) -> bool {
        matches!((self.context(), other.context()), (Ok(ours), Ok(theirs)) if ptr::eq(ours, theirs))
    }

    /// The common context, unless the driver refuses it, as when another process has a sibling to itself.
    pub(super) fn context(&self) -> Result<&Context> {
        self.common_context.as_ref().and_then(|common| common.get().ok()).map_or_else(|| self.own_context.get(), Ok)
    }
}
