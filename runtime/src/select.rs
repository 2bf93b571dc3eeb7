//! The names of devices: `gpu`, `cpu:1`, `host`, `auto`.

use std::{env, fmt::Write};

use arraze_compiler::error::{Error, ErrorKind, Report, Result};

use crate::{
    DeviceKind,
    opencl::{Adapter, installed},
};

/// The environment variable that names a device.
const VARIABLE: &str = "ARRAZE_DEVICE";
/// What a driver may offer, best first.
const KINDS: [DeviceKind; 3] = [DeviceKind::Gpu, DeviceKind::Accelerator, DeviceKind::Cpu];
const INSTALL_ADVICE: &str = "a GPU needs its vendor's OpenCL driver; for the CPU, install PoCL \
                              (on Debian or Ubuntu, `sudo apt-get install pocl-opencl-icd`)";

/// A physical device under one of its names.
#[derive(Clone, Copy)]
pub struct Candidate {
    pub adapter: &'static Adapter,
    pub kind: DeviceKind,
    /// Its place among the devices of that kind.
    pub ordinal: usize,
}

impl Candidate {
    /// The name that opens it.
    pub fn address(self) -> String {
        format!("{}:{}", self.kind.name(), self.ordinal)
    }
}

/// Every physical device under each name that it answers to, best first.
pub fn candidates() -> impl Iterator<Item = Candidate> {
    KINDS.into_iter().flat_map(|kind| {
        let adapters = installed().adapters.iter().filter(move |adapter| adapter.kinds.contains(&kind));
        adapters.enumerate().map(move |(ordinal, adapter)| Candidate { adapter, kind, ordinal })
    })
}

/// The device that `name` stands for, or `None` for the interpreter.
pub fn by_name(name: &str) -> Result<Option<Candidate>> {
    match name {
        "auto" => from_environment(),
        _ => find(name).ok_or_else(|| absent(&format!("there is no device `{name}`"))),
    }
}

fn from_environment() -> Result<Option<Candidate>> {
    match &*env::var_os(VARIABLE).unwrap_or_default().to_string_lossy() {
        "" | "auto" => Ok(candidates().next().or_else(|| {
            warn_of_interpreter();
            None
        })),
        name => find(name).ok_or_else(|| absent(&format!("there is no device `{name}`, which {VARIABLE} names"))),
    }
}

fn find(name: &str) -> Option<Option<Candidate>> {
    if name == DeviceKind::Host.name() {
        return Some(None);
    }
    candidates().find(|device| name == device.address() || name == device.kind.name()).map(Some)
}

fn absent(headline: &str) -> Error {
    let mut message = format!("{headline}\nthe devices of this machine are:\n");
    for device in candidates() {
        let _ = writeln!(message, "  {:<7} {}", device.address(), device.adapter.name);
    }
    let _ = writeln!(message, "  {:<7} the interpreter, which is slow but needs no driver", DeviceKind::Host.name());
    Report::new(ErrorKind::Device, message + &advice()).into()
}

fn warn_of_interpreter() {
    static WARNED: std::sync::Once = std::sync::Once::new();
    WARNED.call_once(|| {
        eprintln!(
            "warning: arraze found no OpenCL device and falls back on its interpreter, which is far slower\n{}\n\
             help: {VARIABLE}=host chooses the interpreter without this warning",
            advice()
        );
    });
}

fn advice() -> String {
    let notes = installed().problems.iter().map(|problem| format!("note: {problem}\n"));
    notes.chain([format!("help: {INSTALL_ADVICE}")]).collect()
}
