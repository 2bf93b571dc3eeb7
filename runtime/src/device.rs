//! Where arrays live and functions run.

use std::{fmt, sync::Arc};

use arraze_compiler::{
    error::{Error, ErrorKind, Report, Result},
    graph::Site,
    target::{Machine, Processor, Target},
    tree::{self, Arg, Signature, Traceable, Tree},
};

use crate::{
    Jit, OnDevice, Stats,
    array::{DevicePlace, Stored},
    budget,
    cluster::hadoop::Driver,
    engine::Engine,
    group::Group,
    opencl::Adapter,
    select::{self, Candidate},
    stats::Counters,
};

/// A queue, a memory pool and its counters. Clones share them and are equal; each `open` makes new ones.
///
/// Any number of threads may use one at once. Dropping the last clone, array and function waits for its work.
#[derive(Clone)]
pub struct Device(Arc<Shared>);

struct Shared {
    /// The name that opens it.
    address: String,
    name: String,
    kind: DeviceKind,
    machine: Machine,
    backend: Backend,
    counters: Arc<Counters>,
}

/// What does a device's work.
pub(crate) enum Backend {
    Interpreter,
    OpenCl(Box<Engine>),
    Group(Group),
    Hadoop(Driver),
    Offline,
}

/// What stands behind a [`Device`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// The interpreter.
    Host,
    /// This machine's processor, through an OpenCL driver.
    Cpu,
    /// A graphics processor.
    Gpu,
    /// Any other OpenCL device.
    Accelerator,
    /// Several devices as one: see [`Device::group`].
    Group,
    /// The ranks of an MPI job, or Hadoop's tasks.
    Cluster,
}

impl DeviceKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            DeviceKind::Host => "host",
            DeviceKind::Cpu => "cpu",
            DeviceKind::Gpu => "gpu",
            DeviceKind::Accelerator => "accelerator",
            DeviceKind::Group => "group",
            DeviceKind::Cluster => "cluster",
        }
    }
}

impl Device {
    /// Opens what the environment variable `ARRAZE_DEVICE` names or, if it is not set, the first of [`Device::all`].
    ///
    /// If that is the interpreter, for lack of a driver, it warns once on stderr.
    pub fn auto() -> Result<Device> {
        Device::open("auto")
    }

    /// Opens `auto`, `host`, `cpu`, `gpu` or `accelerator`; `gpu:1` is the second GPU.
    ///
    /// A list such as `gpu:0,gpu:1` or `cpu,gpu` opens a [group](Device::group), and `gpu=9,cpu=1` one with these
    /// weights. `all` is the group of every OpenCL device. A device that is absent is an error that lists those that are there.
    ///
    /// `mpi` is the ranks of the job that `mpirun` started, and `hadoop` the cluster of the `hadoop` command. Each node
    /// uses its best device, or the kind after a colon, as in `mpi:cpu`.
    pub fn open(name: &str) -> Result<Device> {
        select::open(name)
    }

    /// Opens the devices of this machine: GPUs, then accelerators, then CPUs, then `host`.
    pub fn all() -> Result<Vec<Device>> {
        select::each_once().map(Device::start).chain([Ok(Device::host())]).collect()
    }

    /// The interpreter, which needs no driver.
    pub fn host() -> Device {
        Device(Arc::new(Shared {
            address: DeviceKind::Host.name().into(),
            name: "interpreter".into(),
            kind: DeviceKind::Host,
            machine: Target::cpu().into(),
            backend: Backend::Interpreter,
            counters: Arc::default(),
        }))
    }

    /// A device that is not there: [`Jit::explain`] works with no driver, and `call` and `upload` are errors.
    pub fn offline(target: Target) -> Device {
        let machine = Machine::from(target);
        let kind = if machine.processor == Processor::Cpu { DeviceKind::Cpu } else { DeviceKind::Gpu };
        let (address, name) = (kind.name().into(), "offline".into());
        Device(Arc::new(Shared { address, name, kind, machine, backend: Backend::Offline, counters: Arc::default() }))
    }

    pub(crate) fn start(candidate: Candidate) -> Result<Device> {
        let device = Device::on(candidate.adapter, candidate.kind, candidate.address())?;
        #[cfg(target_os = "linux")]
        if candidate.kind == DeviceKind::Cpu {
            crate::opencl::pin_workers(device.compute_units());
        }
        Ok(device)
    }

    pub(crate) fn on(adapter: &'static Adapter, kind: DeviceKind, address: String) -> Result<Device> {
        let counters = Arc::<Counters>::default();
        Ok(Device(Arc::new(Shared {
            address,
            name: adapter.name.clone(),
            kind,
            machine: adapter.machine(kind),
            backend: Backend::OpenCl(Box::new(Engine::new(adapter, counters.clone(), budget::initial(adapter)?)?)),
            counters,
        })))
    }

    /// The device that a group stands behind. It is compiled for as its first member in this process is.
    pub(crate) fn of_group(address: String, name: String, kind: DeviceKind, group: Group) -> Device {
        let machine = group.devices().next().expect("a group has a member in each process").0.machine.clone();
        Device(Arc::new(Shared {
            address,
            name,
            kind,
            machine,
            backend: Backend::Group(group),
            counters: Arc::default(),
        }))
    }

    /// The device that a driver of Hadoop's jobs stands behind. It is compiled for as the driver's own is.
    pub(crate) fn of_hadoop(address: String, driver: Driver) -> Device {
        let (name, machine) = (format!("driven from {}", driver.local), driver.local.0.machine.clone());
        let (kind, backend) = (DeviceKind::Cluster, Backend::Hadoop(driver));
        Device(Arc::new(Shared { address, name, kind, machine, backend, counters: Arc::default() }))
    }

    /// This CPU as `parts` devices that share no core. An error if it has fewer cores or cannot be divided.
    ///
    /// The parts are equal, so a few cores may be left over. Each has a budget, a pool and counters of its own.
    pub fn split(&self, parts: usize) -> Result<Vec<Device>> {
        let refusal =
            |reason| Report::new(ErrorKind::Device, format!("cannot split {self} into {parts} parts: {reason}"));
        let engine = self.engine().filter(|_| self.kind() == DeviceKind::Cpu);
        let whole = engine.ok_or_else(|| refusal("only a CPU with an OpenCL driver can be split".into()))?.adapter();
        let cores = self.compute_units().checked_div(parts).filter(|&cores| cores > 0);
        let cores = cores.ok_or_else(|| refusal(format!("it can have 1 to {}, a core each", self.compute_units())))?;
        let adapters = whole.parts(cores).map_err(|cause| refusal(cause.to_string()))?;
        let open =
            |(part, number)| Device::on(part, self.kind(), format!("{}, part {number} of {parts}", self.0.address));
        adapters.iter().zip(1..=parts).map(open).collect()
    }

    /// The driver's name for it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its kind.
    pub fn kind(&self) -> DeviceKind {
        self.0.kind
    }

    /// Its cores or multiprocessors. The interpreter uses one, and a group has all its members'.
    pub fn compute_units(&self) -> usize {
        match self.backend() {
            Backend::Interpreter => 1,
            Backend::Group(group) => group.devices().map(Device::compute_units).sum(),
            _ => self.0.machine.compute_units,
        }
    }

    /// What functions are compiled for; of a group, its first member's. The interpreter explains them as for [`Target::cpu`].
    pub fn target(&self) -> Target {
        self.0.machine.clone().into()
    }

    /// Keeps a function, to be traced at its first call with each shape and static value.
    pub fn jit<S: Signature>(&self, f: impl Traceable<S> + Send + Sync + 'static) -> Jit<S> {
        Jit::new(self.clone(), f)
    }

    /// Starts a copy of an array or a tree to this device. It is done with borrowed ndarrays on return.
    ///
    /// An array that is larger than the [budget](Device::memory_budget) stays on the host, as if it had spilled.
    #[track_caller]
    pub fn upload<X: Tree>(&self, arrays: impl Arg<X>) -> Result<OnDevice<X>> {
        let (site, flat) = (Site::caller(), tree::flatten(arrays));
        let stored = flat.leaves.into_iter().map(|leaf| Stored::upload(self, leaf)).collect::<Result<Vec<_>>>();
        let stored = stored.map_err(|error| error.or_at(site))?;
        Ok(tree::assemble::<X, DevicePlace>(&flat.structure, stored))
    }

    /// Waits until all that was enqueued is done. Faults stay with the arrays that they spoil.
    pub fn wait(&self) -> Result<()> {
        self.parts().try_for_each(Device::wait)?;
        self.engine().map_or(Ok(()), Engine::wait)
    }

    /// Its counters, without waiting. A group adds its members'.
    pub fn stats(&self) -> Stats {
        self.parts().map(Device::stats).fold(self.0.counters.read(), Stats::plus)
    }

    /// Sets the counters, its members' too, to zero, and the peak to what is held now.
    pub fn reset_stats(&self) {
        self.parts().for_each(Device::reset_stats);
        self.0.counters.reset();
    }

    pub(crate) fn backend(&self) -> &Backend {
        &self.0.backend
    }

    pub(crate) fn engine(&self) -> Option<&Engine> {
        if let Backend::OpenCl(engine) = self.backend() { Some(engine) } else { None }
    }

    pub(crate) fn as_group(&self) -> Option<&Group> {
        if let Backend::Group(group) = self.backend() { Some(group) } else { None }
    }

    /// The members of a group that are in this process, each once, or the device of Hadoop's driver.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Device> {
        let local = if let Backend::Hadoop(driver) = self.backend() { Some(&driver.local) } else { None };
        self.as_group().into_iter().flat_map(Group::devices).chain(local)
    }

    pub(crate) fn address(&self) -> &str {
        &self.0.address
    }

    pub(crate) fn counters(&self) -> &Arc<Counters> {
        &self.0.counters
    }

    /// The schedules of `target`, within the limits of this device.
    pub(crate) fn fit(&self, target: Target) -> Machine {
        let (mut wanted, limits) = (Machine::from(target), &self.0.machine);
        wanted.max_bundled_barriers = wanted.max_bundled_barriers.min(limits.max_bundled_barriers);
        if self.engine().is_none() {
            return wanted;
        }
        Machine {
            max_group_size: wanted.max_group_size.min(limits.max_group_size),
            local_bytes: wanted.local_bytes.min(limits.local_bytes),
            max_argument_bytes: wanted.max_argument_bytes.min(limits.max_argument_bytes),
            has_f64: wanted.has_f64 && limits.has_f64,
            ..wanted
        }
    }
}

/// The error for asking an offline device to `action`.
pub(crate) fn offline(action: &str) -> Error {
    let report = Report::new(ErrorKind::Device, format!("an offline device cannot {action}"));
    report.with_note("it only explains functions; `Device::auto()` opens one that runs them").into()
}

impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{} ({})", self.0.address, self.0.name))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Device").field(&format_args!("{self}")).finish()
    }
}
