//! Building OpenCL C, and giving kernels their arguments.

use std::{
    cell::Cell,
    ffi::CString,
    ptr,
    sync::{Arc, Mutex, MutexGuard},
};

use arraze_compiler::{
    error::{ErrorKind, Report, Result},
    graph::Scalar,
    with_dtype,
};
use cl3::program::build_program;
use opencl3::{
    error_codes::ClError,
    kernel::{CL_KERNEL_ARG_ADDRESS_CONSTANT, CL_KERNEL_ARG_ADDRESS_GLOBAL},
    platform::Platform,
    types::cl_kernel,
};

use super::{Adapter, Label, Memory, Operation, Subject, failed_to, system::keeping_signal_handlers};
use crate::lock;

/// Built kernels.
pub struct Program {
    kernels: Mutex<Vec<Kernel>>,
    program: opencl3::program::Program,
}

impl Program {
    /// Builds the kernels of these names from `source`.
    pub fn build(adapter: &Adapter, source: &str, options: &str, names: &[&str]) -> Result<Program> {
        let context = adapter.context()?;
        // A driver may ignore the length, and does if that is 0.
        let terminated = format!("{source}\0");
        let create = || opencl3::program::Program::create_from_source(context, &terminated[..source.len()]);
        Program::finish(adapter, adapter.attempt(Operation::Build, create)?, options, names)
    }

    /// Undoes [`Program::binary`], unless the driver refuses.
    pub fn load(adapter: &Adapter, binary: &[u8], options: &str, names: &[&str]) -> Option<Program> {
        let context = adapter.context().ok()?;
        // SAFETY: the device is one of its own context's. The wrapper mislays any binary after the first.
        let program =
            unsafe { opencl3::program::Program::create_from_binary(context, &[adapter.device.id()], &[binary]) };
        Program::finish(adapter, program.ok()?, options, names).ok()
    }

    fn finish(adapter: &Adapter, program: opencl3::program::Program, options: &str, names: &[&str]) -> Result<Program> {
        let options = CString::new(options).expect("the options are our own");
        // opencl3's own method goes on to ask for the kernels' names, which not every driver survives if there are none.
        let build =
            || build_program(program.get(), &[adapter.device.id()], &options, None, ptr::null_mut()).map_err(ClError);
        // Some drivers start their compiler, and so take the signals, only now.
        let mut first = None;
        adapter.first_build.call_once(|| first = Some(keeping_signal_handlers(build)));
        if let Err(status) = first.unwrap_or_else(build) {
            let log = program.get_build_log(adapter.device.id()).unwrap_or_default();
            let (device, log) = (&adapter.name, log.trim());
            let message = format!("the driver of `{device}` failed to build a program: {status}\n{log}");
            return Err(Report::new(ErrorKind::Device, message).into());
        }
        let kernel = |name: &&str| opencl3::kernel::Kernel::create(&program, name).map_err(failed_to("find a kernel"));
        let kernels = names
            .iter()
            .map(|name| kernel(name).map(|kernel| Kernel { kernel, passed: Vec::new(), subject: Cell::default() }))
            .collect::<Result<_>>()?;
        Ok(Program { kernels: Mutex::new(kernels), program })
    }

    /// What the driver made of it. The other devices of its context have none.
    pub fn binary(&self) -> Option<Vec<u8>> {
        self.program.get_binaries().ok()?.into_iter().find(|binary| !binary.is_empty())
    }

    /// Its kernels, for one thread at a time: they remember their arguments.
    pub fn kernels(&self) -> MutexGuard<'_, Vec<Kernel>> {
        lock(&self.kernels)
    }
}

impl Adapter {
    /// All that a binary depends on besides its source and options: the device and its driver, with their versions.
    pub fn identity(&self) -> String {
        let (device, platform) = (&self.device, self.platform());
        let parts = [platform.name(), platform.version(), device.driver_version(), device.name(), device.version()];
        parts.map(Result::unwrap_or_default).join("\n")
    }

    /// Whether its driver compiles a kernel only at its first launch, and again for a binary.
    pub fn compiles_at_launch(&self) -> bool {
        self.platform().name().is_ok_and(|name| name == "Portable Computing Language")
    }

    fn platform(&self) -> Platform {
        Platform::new(self.device.platform().unwrap_or(ptr::null_mut()))
    }
}

/// A kernel, and the arguments of its next launch.
pub struct Kernel {
    kernel: opencl3::kernel::Kernel,
    /// What the driver has for each parameter. Most launches repeat most of it.
    passed: Vec<Option<Passed>>,
    /// What a profile is to say of that launch.
    subject: Cell<Option<Subject>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Passed {
    /// Its serial number.
    Buffer(u64),
    Number(Scalar),
}

/// What a kernel declares of a parameter.
pub struct Parameter {
    pub name: String,
    pub type_name: String,
    pub is_buffer: bool,
}

impl Kernel {
    /// Its parameters, if it was built with `-cl-kernel-arg-info`.
    pub fn parameters(&self) -> Result<Vec<Parameter>> {
        let describe = |position| {
            let space = self.kernel.get_arg_address_qualifier(position)?;
            let is_buffer = [CL_KERNEL_ARG_ADDRESS_GLOBAL, CL_KERNEL_ARG_ADDRESS_CONSTANT].contains(&space);
            Ok(Parameter {
                name: self.kernel.get_arg_name(position)?,
                type_name: self.kernel.get_arg_type_name(position)?,
                is_buffer,
            })
        };
        self.kernel
            .num_args()
            .and_then(|count| (0..count).map(describe).collect())
            .map_err(failed_to("describe a kernel"))
    }

    /// Passes a buffer, which must not be dropped before the launch is enqueued.
    pub fn set_buffer(&mut self, position: usize, memory: &Memory) -> Result<()> {
        self.set(position, Passed::Buffer(memory.serial), |kernel| kernel.pass(position, &memory.handle()))
    }

    /// Passes a number.
    pub fn set_number(&mut self, position: usize, number: Scalar) -> Result<()> {
        let pass = |kernel: &Kernel| with_dtype!(number.dtype(), T => kernel.pass(position, &number.get::<T>()));
        self.set(position, Passed::Number(number), pass)
    }

    fn set(&mut self, position: usize, value: Passed, pass: impl FnOnce(&Kernel) -> Result<()>) -> Result<()> {
        if self.passed.len() <= position {
            self.passed.resize(position + 1, None);
        }
        if self.passed[position].take() != Some(value) {
            pass(self)?;
        }
        self.passed[position] = Some(value);
        Ok(())
    }

    fn pass<T>(&self, position: usize, value: &T) -> Result<()> {
        // SAFETY: the plan that chose the value also wrote the parameter, so their types agree.
        unsafe { self.kernel.set_arg(position as u32, value) }.map_err(failed_to("pass an argument to a kernel"))
    }

    /// Tells a profile what the next launch computes, and the size of its arrays.
    pub fn describe(&mut self, label: Arc<Label>, bytes: usize) {
        self.subject.set(Some(Subject { label: Some(label), ..Operation::Launch.of(bytes) }));
    }

    pub(super) fn take_subject(&self) -> Subject {
        self.subject.take().unwrap_or(Operation::Launch.of(0))
    }

    pub(super) fn handle(&self) -> cl_kernel {
        self.kernel.get()
    }
}
