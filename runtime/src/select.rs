//! The names of devices: `gpu`, `cpu:1`, `host`, `auto`, `gpu:0,gpu:1`, `all`, `mpi`.

use std::{env, fmt::Write};

use arraze_compiler::error::{Error, ErrorKind, Report, Result};

use crate::{
    Device, DeviceKind, cluster,
    opencl::{Adapter, installed},
};

/// The environment variable that names a device.
const VARIABLE: &str = "ARRAZE_DEVICE";
/// What a driver may offer, best first.
const KINDS: [DeviceKind; 3] = [DeviceKind::Gpu, DeviceKind::Accelerator, DeviceKind::Cpu];
const INSTALL_ADVICE: &str = "a GPU needs its vendor's OpenCL driver; for the CPU, install PoCL \
                              (on Debian or Ubuntu, `sudo apt-get install pocl-opencl-icd ocl-icd-libopencl1`)";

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

/// Every physical device, under the first name that it answers to.
pub fn each_once() -> impl Iterator<Item = Candidate> {
    candidates().filter(|device| device.adapter.kinds[0] == device.kind)
}

/// Opens the device that `name` stands for.
pub fn open(name: &str) -> Result<Device> {
    if name != "auto" {
        return named(name, "");
    }
    match &*env::var_os(VARIABLE).unwrap_or_default().to_string_lossy() {
        "" | "auto" => candidates().next().map_or_else(|| Ok(fallback()), Device::start),
        name => named(name, &format!(", which {VARIABLE} names")),
    }
}

/// An error tells of the `origin` of the name.
fn named(name: &str, origin: &str) -> Result<Device> {
    match name {
        "all" if candidates().next().is_none() => Device::group([fallback()]),
        "all" => Device::group(each_once().map(Device::start).collect::<Result<Vec<_>>>()?),
        _ if name.contains([',', '=']) => group(name, origin),
        _ => cluster::open(name).unwrap_or_else(|| single(name, origin)),
    }
}

/// The device for one of a cluster's processes, which take turns among a machine's devices of one `kind`, or of its best.
pub fn of_node(kind: Option<&str>, turn: usize) -> Result<Device> {
    let Some(kind) = kind.or_else(|| Some(candidates().next()?.kind.name())) else { return Ok(fallback()) };
    match &candidates().filter(|device| device.kind.name() == kind).collect::<Vec<_>>()[..] {
        [] => single(kind, " on this node of the cluster"),
        devices => Device::start(devices[turn % devices.len()]),
    }
}

fn single(name: &str, origin: &str) -> Result<Device> {
    if name == DeviceKind::Host.name() {
        return Ok(Device::host());
    }
    let found = candidates().find(|device| name == device.address() || name == device.kind.name());
    Device::start(found.ok_or_else(|| absent(&format!("there is no device `{name}`{origin}")))?)
}

/// `gpu,cpu`, or `gpu=9,cpu=1`.
fn group(list: &str, origin: &str) -> Result<Device> {
    let entries = list.split(',').map(|entry| entry.split_once('=').unwrap_or((entry, "")));
    let origin = format!(" for the group `{list}`{origin}");
    let group =
        Device::group(entries.clone().map(|(name, _)| single(name.trim(), &origin)).collect::<Result<Vec<_>>>()?)?;
    if !list.contains('=') {
        return Ok(group);
    }
    let weights = entries.map(|(name, weight)| {
        weight.trim().parse().map_err(|_| {
            Report::new(ErrorKind::Device, format!("`{name}` has no number as its weight{origin}"))
                .with_note("give every member a weight, as in `gpu=9,cpu=1`, or none")
        })
    });
    group.with_weights(&weights.collect::<Result<Vec<f64>, _>>()?)
}

fn absent(headline: &str) -> Error {
    let mut message = format!("{headline}\nthe devices of this machine are:\n");
    for device in candidates() {
        let _ = writeln!(message, "  {:<7} {}", device.address(), device.adapter.name);
    }
    let _ = writeln!(message, "  {:<7} the interpreter, which is slow but needs no driver", DeviceKind::Host.name());
    Report::new(ErrorKind::Device, message + &advice()).into()
}

/// The interpreter, with a warning the first time.
fn fallback() -> Device {
    static WARNED: std::sync::Once = std::sync::Once::new();
    WARNED.call_once(|| {
        eprintln!(
            "warning: arraze found no OpenCL device and falls back on its interpreter, which is far slower\n{}\n\
             help: {VARIABLE}=host chooses the interpreter without this warning",
            advice()
        );
    });
    Device::host()
}

fn advice() -> String {
    let notes = installed().problems.iter().map(|problem| format!("note: {problem}\n"));
    notes.chain([format!("help: {INSTALL_ADVICE}")]).collect()
}
