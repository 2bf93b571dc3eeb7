//! The physical devices that the installed drivers offer.

use std::sync::{Arc, LazyLock, Mutex, Once};

use arraze_compiler::{
    error::Result,
    target::{Machine, Processor},
};
use opencl3::{
    command_queue::CommandQueue,
    device::{self, Device},
    error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED},
    platform::{self, Platform},
};
use rustc_hash::FxHashMap;

use super::{
    context::{LazyContext, share_context},
    staging::Staging,
    system::{keeping_environment, keeping_signal_handlers},
};
use crate::DeviceKind;

/// What the search for drivers found.
#[derive(Default)]
pub struct Installed {
    /// The usable devices, in the drivers' order.
    pub adapters: Vec<Adapter>,
    /// Why there are not more.
    pub problems: Vec<String>,
}

/// Searches once for the whole process: drivers do not survive a first use from two threads.
pub fn installed() -> &'static Installed {
    static INSTALLED: LazyLock<Installed> = LazyLock::new(|| {
        #[cfg(target_os = "linux")]
        let search = || super::workers::naming_threads(search);
        keeping_environment(|| keeping_signal_handlers(search))
    });
    &INSTALLED
}

fn search() -> Installed {
    let mut found = Installed::default();
    match platform::get_platforms() {
        Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED)) => found.problems.push("no OpenCL library is installed".into()),
        Ok(platforms) if !platforms.is_empty() => platforms.iter().for_each(|platform| found.add(platform)),
        _ => found.problems.push("no OpenCL driver is installed".into()),
    }
    found
}

impl Installed {
    /// A platform or a device that fails hides no other.
    fn add(&mut self, platform: &Platform) {
        let driver = platform.name().unwrap_or_default();
        let devices = platform.get_devices(device::CL_DEVICE_TYPE_ALL).unwrap_or_default();
        if devices.is_empty() {
            self.problems.push(format!("the driver `{driver}` finds no device"));
        }
        let first = self.adapters.len();
        for id in devices {
            match Adapter::describe(Device::new(id)) {
                Ok(Some(adapter)) => self.adapters.push(adapter),
                Ok(None) => self.problems.push(format!("a device of `{driver}` is unavailable or has no compiler")),
                Err(status) => self.problems.push(format!("a device of `{driver}` does not answer: {status}")),
            }
        }
        share_context(&mut self.adapters[first..]);
    }
}

/// A physical device, or a part of one.
pub struct Adapter {
    /// The driver's name for it.
    pub name: String,
    /// What it claims to be. A simulator claims everything.
    pub kinds: Vec<DeviceKind>,
    /// The size of its memory.
    pub memory_bytes: usize,
    /// The largest buffer that it promises. Some drivers allow more.
    pub max_buffer_bytes: usize,
    /// Whether that memory is apart from the host's.
    pub is_discrete: bool,
    /// Whether it can round `f32` division and square roots correctly.
    pub rounds_correctly: bool,
    /// Its limits, whichever family of schedules it is given.
    limits: Machine,
    pub(super) device: Device,
    pub(super) first_build: Once,
    pub(super) common_context: Option<Arc<LazyContext>>,
    pub(super) own_context: LazyContext,
    /// Its parts, by the number of cores in each.
    pub(super) partitions: Mutex<FxHashMap<usize, &'static [Adapter]>>,
    pub(super) spare_queues: Mutex<Vec<CommandQueue>>,
    pub(super) upload_staging: Staging,
    pub(super) download_staging: Staging,
    #[cfg(test)]
    pub(super) refusals: Mutex<Option<super::testing::Refusals>>,
}

impl Adapter {
    /// The highest clock that it states.
    pub fn clock_mhz(&self) -> Option<u32> {
        self.device.max_clock_frequency().ok().filter(|&clock| clock > 0)
    }

    pub(super) fn describe(device: Device) -> Result<Option<Adapter>, ClError> {
        if !device.available()? || !device.compiler_available()? {
            return Ok(None);
        }
        let claimed = device.dev_type()?;
        let kinds = [
            (device::CL_DEVICE_TYPE_GPU, DeviceKind::Gpu),
            (device::CL_DEVICE_TYPE_ACCELERATOR, DeviceKind::Accelerator),
            (device::CL_DEVICE_TYPE_CPU, DeviceKind::Cpu),
        ];
        let size = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX);
        let first_axis = device.max_work_item_sizes()?.first().copied().unwrap_or(1);
        let limits = Machine {
            processor: Processor::Cpu,
            compute_units: device.max_compute_units()?.max(1) as usize,
            vector_lanes: 1 << device.native_vector_width_float()?.clamp(4, 16).ilog2(),
            max_group_size: device.max_work_group_size()?.min(first_axis),
            local_bytes: size(device.local_mem_size()?),
            max_argument_bytes: device.max_parameter_size()?,
            max_bundled_barriers: arraze_compiler::target::MAX_BUNDLED_BARRIERS,
            long_points: arraze_compiler::target::LONG_POINTS,
            has_f64: device.double_fp_config().is_ok_and(|features| features != 0),
        };
        Ok(Some(Adapter {
            name: device.name()?.trim().to_owned(),
            kinds: kinds.into_iter().filter(|(bit, _)| claimed & bit != 0).map(|(_, kind)| kind).collect(),
            memory_bytes: size(device.global_mem_size()?),
            max_buffer_bytes: size(device.max_mem_alloc_size()?),
            is_discrete: claimed & device::CL_DEVICE_TYPE_CPU == 0 && !device.host_unified_memory().unwrap_or(false),
            rounds_correctly: device.single_fp_config()? & device::CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
            limits,
            device,
            first_build: Once::new(),
            common_context: None,
            own_context: LazyContext::new(vec![device]),
            partitions: Mutex::default(),
            spare_queues: Mutex::default(),
            upload_staging: Staging::default(),
            download_staging: Staging::default(),
            #[cfg(test)]
            refusals: Mutex::default(),
        }))
    }

    /// What the compiler is told when it is opened as a `kind`.
    pub fn machine(&self, kind: DeviceKind) -> Machine {
        match kind {
            // PoCL miscompiles a few kernels that have barriers in several branches.
            DeviceKind::Cpu => Machine { max_bundled_barriers: 0, ..self.limits.clone() },
            _ => Machine { processor: Processor::Gpu, vector_lanes: 1, ..self.limits.clone() },
        }
    }
}
