//! Sub-devices: parts of a CPU that share no core.

use std::ptr;

use arraze_compiler::error::Result;
use opencl3::{
    device::{CL_DEVICE_PARTITION_EQUALLY, Device},
    error_codes::{CL_DEVICE_NOT_AVAILABLE, CL_DEVICE_PARTITION_FAILED, ClError},
};

use super::{Adapter, call_driver, context::share_context, failed_to};
use crate::lock;

impl Adapter {
    /// As many parts of `cores` cores each as it has room for. They are made once, and live as long as the process.
    pub fn parts(&self, cores: usize) -> Result<&'static [Adapter]> {
        let mut partitions = lock(&self.partitions);
        if let Some(known) = partitions.get(&cores) {
            return Ok(known);
        }
        let mut parts = self.partition(cores).map_err(failed_to("divide the device"))?;
        share_context(&mut parts);
        Ok(partitions.entry(cores).or_insert(parts.leak()))
    }

    fn partition(&self, cores: usize) -> Result<Vec<Adapter>, ClError> {
        let (whole, how) = (self.device.id(), [CL_DEVICE_PARTITION_EQUALLY, cores as isize, 0]);
        let (mut ids, mut made) = (vec![ptr::null_mut(); self.device.max_compute_units()? as usize / cores], 0);
        let (room, out) = (ids.len() as u32, ids.as_mut_ptr());
        // opencl3's own method tells the driver of more room than it has.
        call_driver(|driver| driver.clCreateSubDevices(whole, how.as_ptr(), room, out, &raw mut made))?;
        if made != room {
            return Err(ClError(CL_DEVICE_PARTITION_FAILED));
        }
        ids.into_iter().map(|id| Adapter::describe(Device::new(id))?.ok_or(ClError(CL_DEVICE_NOT_AVAILABLE))).collect()
    }
}
