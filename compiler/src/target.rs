//! What the compiler knows of a device, and how freely it may rewrite.

/// Barriers in branches are slow for some drivers to build: eight such kernels take PoCL over twice as long as apart.
pub const MAX_BUNDLED_BARRIERS: usize = 4;
/// The [`Machine::long_points`] of every device. Tests take fewer, so that small arrays get the schedules of large ones.
pub const LONG_POINTS: usize = 1 << 22;

/// What a compiler needs to know of a device, as plain data.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target(Machine);

impl Target {
    /// A typical discrete GPU.
    pub fn gpu() -> Target {
        Target(Machine { processor: Processor::Gpu, compute_units: 64, vector_lanes: 1, ..Target::cpu().0 })
    }

    /// A typical CPU with 256-bit vectors.
    pub fn cpu() -> Target {
        Target(Machine {
            processor: Processor::Cpu,
            compute_units: 8,
            vector_lanes: 8,
            max_group_size: 256,
            local_bytes: 32 << 10,
            max_argument_bytes: 1024,
            has_f64: true,
            max_bundled_barriers: MAX_BUNDLED_BARRIERS,
            long_points: LONG_POINTS,
        })
    }
}

/// The contents of a [`Target`], which `arraze` does not re-export.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Machine {
    /// Which family of schedules suits it.
    pub processor: Processor,
    /// Its cores or multiprocessors.
    pub compute_units: usize,
    /// The 32-bit lanes of a CPU's vector registers: 4, 8 or 16. On a GPU, 1.
    pub vector_lanes: usize,
    /// The most work-items in a group.
    pub max_group_size: usize,
    /// The local memory of a group.
    pub local_bytes: usize,
    /// The most bytes that a kernel's arguments may total.
    pub max_argument_bytes: usize,
    /// Whether it computes in `f64`.
    pub has_f64: bool,
    /// How many kernels with barriers may share a launch, each in a branch.
    pub max_bundled_barriers: usize,
    /// From so many points on, a kernel runs for long enough to be worth a text that depends on its extents.
    pub long_points: usize,
}

impl Machine {
    /// How many vector registers a CPU has: AVX-512 has 32, and narrower instruction sets 16.
    pub fn vector_registers(&self) -> usize {
        if self.vector_lanes == 16 { 32 } else { 16 }
    }

    /// The size of the work-groups that its kernels run in: a power of two.
    pub fn group_size(&self) -> usize {
        match self.processor {
            Processor::Cpu => 1,
            Processor::Gpu => 1 << self.max_group_size.clamp(1, 256).ilog2(),
        }
    }
}

/// The two families of schedules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Processor {
    /// A work-item is a loop over vectors, alone in its group.
    Cpu,
    /// A work-item holds a few scalars, and its group shares local memory.
    Gpu,
}

#[doc(hidden)]
impl From<Machine> for Target {
    fn from(machine: Machine) -> Target {
        Target(machine)
    }
}

#[doc(hidden)]
impl From<Target> for Machine {
    fn from(target: Target) -> Machine {
        target.0
    }
}

/// How far rewriting may move a result from the formula as written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Rewriting {
    /// Only what keeps every bit, apart from the order of a reduction.
    Exact,
    /// Also fused multiply-adds, and rules that are at least as accurate, such as `ln(1 + x)` to `ln_1p(x)`.
    #[default]
    Stable,
    /// Also reassociation and reciprocals, which may change rounding.
    Fast,
}
