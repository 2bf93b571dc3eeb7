//! What a device can do at best, measured with plain OpenCL and none of arraze.

use std::{fmt, ptr, time::Instant};

use arraze::DeviceKind;
use example_support::Result;
use opencl3::{
    command_queue::CommandQueue,
    context::Context,
    device::{CL_DEVICE_TYPE_ALL, Device},
    event::Event,
    kernel::Kernel,
    memory::{Buffer, CL_MEM_READ_WRITE, ClMem},
    platform::get_platforms,
    program::Program,
    types::cl_event,
};

use crate::harness::{Work, median_ms, ms_since};

/// Every kernel takes two buffers and a count. `WIDE` is a vector of the device's own width.
const KERNELS: &str = "
#ifdef __x86_64__
#define KERNEL __attribute__((min_vector_width(512))) kernel void
#else
#define KERNEL kernel void
#endif

KERNEL copy(global const float4 *restrict from, global float4 *restrict to, int count) {
    size_t start = get_global_id(0) * count;
    if (count == 1) to[start] = from[start];
    else for (int i = 0; i < count; i++) to[start + i] = from[start + i];
}

#define CHAINS(name, WIDE) \\
KERNEL name(global const WIDE *from, global WIDE *to, int count) { \\
    WIDE chains[12], factor = from[0], term = from[1], sum = 0; \\
    _Pragma(\"unroll\") for (int k = 0; k < 12; k++) chains[k] = from[k + get_global_id(0)]; \\
    _Pragma(\"unroll 8\") for (int step = 0; step < count; step++) \\
        _Pragma(\"unroll\") for (int k = 0; k < 12; k++) chains[k] = chains[k] * factor + term; \\
    _Pragma(\"unroll\") for (int k = 0; k < 12; k++) sum += chains[k]; \\
    to[get_global_id(0)] = sum; \\
}

CHAINS(singles, SINGLES)
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
CHAINS(doubles, DOUBLES)
#endif
";
/// The multiply-adds of one step of `CHAINS`.
const CHAINS: usize = 12;
const BUDGET_MS: f64 = 100.0;

/// The limits that a time is compared with.
#[derive(Clone, Copy)]
pub struct Peaks {
    /// What a copy reads and writes in a millisecond.
    bytes: f64,
    /// The operations of a millisecond in `f32`, and in `f64` if it has that.
    operations: (f64, Option<f64>),
    /// One small kernel and the wait for it.
    first_launch_ms: f64,
    further_launch_ms: f64,
}

impl Peaks {
    /// The better of each figure of two measurements.
    pub fn best(self, other: Peaks) -> Peaks {
        let doubles = self.operations.1.zip(other.operations.1).map(|(a, b)| a.max(b));
        Peaks {
            bytes: self.bytes.max(other.bytes),
            operations: (self.operations.0.max(other.operations.0), doubles),
            first_launch_ms: self.first_launch_ms.min(other.first_launch_ms),
            further_launch_ms: self.further_launch_ms.min(other.further_launch_ms),
        }
    }

    /// The least time for the bytes of some work, and for its arithmetic.
    pub fn floors_ms(&self, work: Work, is_f64: bool) -> (f64, f64) {
        let rate = self.operations.1.filter(|_| is_f64).unwrap_or(self.operations.0);
        (work.bytes / self.bytes, work.operations / rate)
    }

    pub fn launches_ms(&self, launches: u64) -> f64 {
        self.first_launch_ms + self.further_launch_ms * launches.saturating_sub(1) as f64
    }

    pub fn has_f64(&self) -> bool {
        self.operations.1.is_some()
    }
}

impl fmt::Display for Peaks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "A copy moves {:.0} GB/s. Multiply-adds reach {:.0} GFLOP/s",
            self.bytes / 1e6,
            self.operations.0 / 1e6
        )?;
        self.operations.1.map_or(Ok(()), |rate| write!(f, ", and {:.0} in `f64`", rate / 1e6))?;
        let (first, further) = (self.first_launch_ms * 1e3, self.further_launch_ms * 1e3);
        write!(f, ". A launch and its wait take {first:.0} µs, and each further launch {further:.0} µs.")
    }
}

/// A context of its own on one device.
pub struct Driver {
    queue: CommandQueue,
    program: Program,
    copy: Kernel,
    /// Two of the same size, and of zeros.
    buffers: [Buffer<u8>; 2],
    bytes: usize,
    /// The lanes of `SINGLES`. `DOUBLES` has half as many, or one.
    lanes: usize,
    units: usize,
    is_cpu: bool,
    context: Context,
}

/// Kernels that do nothing, and the buffers that they are given.
pub struct StandIns {
    kernels: Vec<Kernel>,
    buffers: Vec<Buffer<u8>>,
}

impl Driver {
    /// Opens the OpenCL device of the same name.
    pub fn open(device: &arraze::Device) -> Result<Driver> {
        let ids = get_platforms()?.into_iter().flat_map(|at| at.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default());
        let raw = ids.map(Device::new).find(|raw| raw.name().is_ok_and(|name| name.trim() == device.name()));
        let raw = raw.ok_or_else(|| format!("{device} is not one OpenCL device"))?;
        let (context, is_cpu) = (Context::from_device(&raw)?, device.kind() == DeviceKind::Cpu);
        let queue = CommandQueue::create_default(&context, 0)?;

        let lanes = if is_cpu { 1 << raw.native_vector_width_float()?.clamp(4, 16).ilog2() } else { 1 };
        let wide = |lanes: usize| if lanes > 1 { lanes.to_string() } else { String::new() };
        let options = format!("-w -DSINGLES=float{} -DDOUBLES=double{}", wide(lanes), wide(lanes / 2));
        let program = Program::create_and_build_from_source(&context, KERNELS, &options)?;

        let bytes = 1 << (raw.max_mem_alloc_size()? as usize).min(if is_cpu { 128 << 20 } else { 1 << 30 }).ilog2();
        let zeros = || -> Result<Buffer<u8>> {
            // SAFETY: there is no host memory to outlive.
            let mut buffer = unsafe { Buffer::create(&context, CL_MEM_READ_WRITE, bytes, ptr::null_mut()) }?;
            // SAFETY: the driver copies the pattern before it returns, and the range is the buffer's.
            unsafe { queue.enqueue_fill_buffer(&mut buffer, &[0_u8; 64], 0, bytes, &[]) }?.wait()?;
            Ok(buffer)
        };
        let (buffers, copy, units) = ([zeros()?, zeros()?], Kernel::create(&program, "copy")?, device.compute_units());
        Ok(Driver { queue, program, copy, buffers, bytes, lanes, units, is_cpu, context })
    }

    pub fn peaks(&self) -> Result<Peaks> {
        let time = |kernel: &Kernel, items, count| {
            self.launch(kernel, items, count)?;
            self.queue.finish()?;
            median_ms(BUDGET_MS, || self.launch(kernel, items, count).and_then(|()| Ok(self.queue.finish()?)))
        };
        let count = if self.is_cpu { 1 << 14 } else { 1 };
        let bytes = 2.0 * self.bytes as f64 / time(&self.copy, self.bytes / 16 / count, count)?;

        let (items, steps) = if self.is_cpu { (16 * self.units, 1 << 17) } else { (2048 * self.units, 1 << 14) };
        let rate = |name, lanes: usize| -> Result<f64> {
            Ok((2 * CHAINS * lanes * items * steps) as f64 / time(&Kernel::create(&self.program, name)?, items, steps)?)
        };
        let operations = (rate("singles", self.lanes)?, rate("doubles", self.lanes.div_ceil(2)).ok());

        let [one, many] = [1, 17].map(|launches| median_ms(BUDGET_MS, || self.small_launches(launches)));
        let first_launch_ms = one?;
        Ok(Peaks { bytes, operations, first_launch_ms, further_launch_ms: (many? - first_launch_ms) / 16.0 })
    }

    /// Launches a tiny kernel so many times, and waits. Gives the milliseconds before the wait, and in all.
    pub fn small_launches(&self, launches: u64) -> Result<[f64; 2]> {
        self.time_launches(|| (0..launches).try_for_each(|_| self.launch(&self.copy, self.group_size(), 1)))
    }

    /// Empty kernels with the parameters of these, all of which are set.
    pub fn stand_ins(&self, kernels: &[arraze::KernelInfo]) -> Result<StandIns> {
        let mut stand_ins = StandIns { kernels: Vec::new(), buffers: Vec::new() };
        for original in kernels {
            let (_, signature) = original.source().split_once(&format!(" {}(", original.name())).ok_or("no kernel")?;
            let (parameters, _) = signature.split_once(')').ok_or("no parameters")?;
            let source = format!("kernel void stand_in({parameters}) {{}}");
            let kernel =
                Kernel::create(&Program::create_and_build_from_source(&self.context, &source, "")?, "stand_in")?;
            for (position, parameter) in (0..).zip(parameters.split(',')) {
                if parameter.contains('*') {
                    // SAFETY: there is no host memory to outlive.
                    let buffer = unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE, 256, ptr::null_mut()) }?;
                    // SAFETY: the parameter is a pointer.
                    unsafe { kernel.set_arg(position, &buffer.get()) }?;
                    stand_ins.buffers.push(buffer);
                } else {
                    // SAFETY: the driver refuses a number of the wrong size, and the kernel reads none.
                    unsafe { kernel.set_arg(position, &0_i32) }?;
                }
            }
            stand_ins.kernels.push(kernel);
        }
        Ok(stand_ins)
    }

    /// As `small_launches`, but as a call asks it of the driver: for each stand-in, and with an event for the last.
    pub fn launch_stand_ins(&self, StandIns { kernels, .. }: &StandIns) -> Result<[f64; 2]> {
        let (last, others) = kernels.split_last().ok_or("no kernel")?;
        let mut end = ptr::null_mut();
        let times = self.time_launches(|| {
            others.iter().try_for_each(|kernel| self.enqueue(kernel, self.group_size(), ptr::null_mut()))?;
            self.enqueue(last, self.group_size(), &raw mut end)
        })?;
        drop(Event::new(end));
        Ok(times)
    }

    fn time_launches(&self, launch: impl FnOnce() -> Result) -> Result<[f64; 2]> {
        let start = Instant::now();
        launch()?;
        self.queue.flush()?;
        let enqueued = ms_since(start);
        self.queue.finish()?;
        Ok([enqueued, ms_since(start)])
    }

    fn group_size(&self) -> usize {
        if self.is_cpu { 1 } else { 256 }
    }

    /// Asks for no event, which would cost time.
    fn launch(&self, kernel: &Kernel, items: usize, count: usize) -> Result {
        for (position, buffer) in (0..).zip(&self.buffers) {
            // SAFETY: the first two parameters of every kernel are buffers.
            unsafe { kernel.set_arg(position, &buffer.get()) }?;
        }
        // SAFETY: the third is an `int`.
        unsafe { kernel.set_arg(2, &(count as i32)) }?;
        self.enqueue(kernel, items, ptr::null_mut())
    }

    fn enqueue(&self, kernel: &Kernel, items: usize, event: *mut cl_event) -> Result {
        let (queue, group) = (self.queue.get(), self.group_size());
        let status = cl3::load_library().as_ref().ok().and_then(|driver| {
            driver.clEnqueueNDRangeKernel(queue, kernel.get(), 1, ptr::null(), &items, &group, 0, ptr::null(), event)
        });
        if status == Some(0) { Ok(()) } else { Err(format!("a plain launch failed: {status:?}").into()) }
    }
}
