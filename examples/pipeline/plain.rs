//! One buffer and blocking copies in plain OpenCL, to compare with.

use std::ptr;

use example_support::Result;
use opencl3::{
    command_queue::CommandQueue,
    context::Context,
    device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices},
    memory::{Buffer, CL_MEM_READ_WRITE},
    types::CL_BLOCKING,
};

pub struct Plain {
    buffer: Buffer<u32>,
    queue: CommandQueue,
    _context: Context,
}

impl Plain {
    /// A buffer of so many bytes, on the device that the driver calls `name`.
    pub fn open(name: &str, bytes: usize) -> Result<Plain> {
        let mut devices = get_all_devices(CL_DEVICE_TYPE_ALL)?.into_iter().map(Device::new);
        let device = devices.find(|device| device.name().is_ok_and(|known| known.trim() == name));
        let context = Context::from_device(&device.ok_or_else(|| format!("`{name}` is not one OpenCL device"))?)?;
        // SAFETY: no memory of the host is involved.
        let buffer = unsafe { Buffer::create(&context, CL_MEM_READ_WRITE, bytes / size_of::<u32>(), ptr::null_mut()) }?;
        Ok(Plain { buffer, queue: CommandQueue::create_default(&context, 0)?, _context: context })
    }

    pub fn write(&mut self, elements: &[u32]) -> Result {
        // SAFETY: the write blocks, and the driver checks its size.
        Ok(unsafe { self.queue.enqueue_write_buffer(&mut self.buffer, CL_BLOCKING, 0, elements, &[]) }?.wait()?)
    }

    pub fn read(&self, elements: &mut [u32]) -> Result {
        // SAFETY: the read blocks, the driver checks its size, and any bits are a `u32`.
        Ok(unsafe { self.queue.enqueue_read_buffer(&self.buffer, CL_BLOCKING, 0, elements, &[]) }?.wait()?)
    }
}
