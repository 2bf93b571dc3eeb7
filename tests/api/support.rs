//! What the tests share: devices, comparisons, data, snapshots and child processes.

#![allow(dead_code, reason = "a run of some topics needs only some of it")]

use std::{
    env, fmt,
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    thread,
};

use arraze::{Signature, Traceable, prelude::*};

/// The device that the tests run on: what `ARRAZE_DEVICE` names, or else `cpu`.
pub fn device_name() -> String {
    env::var("ARRAZE_DEVICE").unwrap_or_else(|_| "cpu".into())
}

/// That device, with counters and programs of its own.
pub fn fresh_device() -> Device {
    Device::open(&device_name()).unwrap()
}

/// The same kind of device, shared by all tests so that they share its programs. Its counters mean nothing.
pub fn device() -> Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(fresh_device);
    DEVICE.clone()
}

/// A device, and the target that its functions are scheduled for.
#[derive(Clone)]
pub struct Backend {
    pub device: Device,
    pub target: Target,
    name: &'static str,
}

impl Backend {
    /// `device` scheduled for `target`, which failures call `name`.
    pub fn new(device: Device, target: Target, name: &'static str) -> Backend {
        Backend { device, target, name }
    }

    /// The interpreter.
    pub fn host() -> Backend {
        Backend { device: Device::host(), target: Target::cpu(), name: "the interpreter" }
    }

    /// As `Device::jit`.
    pub fn jit<S: Signature>(&self, f: impl Traceable<S> + Send + Sync + 'static) -> Jit<S> {
        self.device.jit(f).with_target(self.target.clone())
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// `device` with its own schedules and, if it is a CPU, with a GPU's too.
pub fn schedules_on(device: Device) -> impl Iterator<Item = Backend> {
    let targets = match device.kind() {
        DeviceKind::Host => vec![],
        DeviceKind::Cpu => vec![("the CPU schedules", device.target()), ("the GPU schedules", Target::gpu())],
        _ => vec![("the GPU schedules", device.target())],
    };
    targets.into_iter().map(move |(name, target)| Backend { device: device.clone(), target, name })
}

/// Both schedules, on the shared device.
pub fn schedules() -> impl Iterator<Item = Backend> {
    schedules_on(device())
}

/// The interpreter, then both schedules.
pub fn backends() -> impl Iterator<Item = Backend> {
    [Backend::host()].into_iter().chain(schedules())
}

/// Numbers from 0 to 1 with no pattern that a misplaced read could hide in.
pub fn noise<D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<f32, D> {
    let mut state = 1_u32;
    Array::from_shape_simple_fn(shape, || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 8) as f32 / (1 << 24) as f32
    })
}

/// Whether `actual` is within `tolerance` of `expected`: relative above 1, absolute below. NaN is close to nothing.
pub fn is_close(actual: f64, expected: f64, tolerance: f64) -> bool {
    actual == expected || expected.is_finite() && (actual - expected).abs() <= tolerance * expected.abs().max(1.0)
}

/// Asserts equal shapes, and [`is_close`] for each element.
#[track_caller]
pub fn assert_close<A: Copy + Into<f64>, E: Copy + Into<f64>, D: Dimension>(
    actual: &ArrayRef<A, D>,
    expected: &ArrayRef<E, D>,
    tolerance: f64,
    context: impl fmt::Display,
) {
    assert_each(actual, expected, context, |actual, expected| is_close(actual, expected, tolerance));
}

/// Asserts equal shapes and equal elements, where zeros have signs and any NaN matches any other.
#[track_caller]
pub fn assert_identical<T: Copy + Into<f64>, D: Dimension>(
    actual: &ArrayRef<T, D>,
    expected: &ArrayRef<T, D>,
    context: impl fmt::Display,
) {
    assert_each(actual, expected, context, |a, e| a.to_bits() == e.to_bits() || a.is_nan() && e.is_nan());
}

#[track_caller]
fn assert_each<A: Copy + Into<f64>, E: Copy + Into<f64>, D: Dimension>(
    actual: &ArrayRef<A, D>,
    expected: &ArrayRef<E, D>,
    context: impl fmt::Display,
    agree: impl Fn(f64, f64) -> bool,
) {
    assert_eq!(actual.shape(), expected.shape(), "{context}: the shapes differ");
    for ((index, &actual), &expected) in actual.indexed_iter().zip(expected) {
        let (actual, expected) = (actual.into(), expected.into());
        assert!(agree(actual, expected), "{context}: at {index:?}, {actual:?} should be {expected:?}");
    }
}

/// Says that the running test checks less than it could. `println!` would not be shown, since the test passes.
pub fn say_skipped(reason: impl fmt::Display) {
    let _ = writeln!(io::stderr(), "skipped in {}: {reason}", thread::current().name().unwrap_or("a test"));
}

/// A file of the data sets that lie beside the checkout. If it is absent, this says that the test is skipped.
pub fn shared_data(name: &str) -> Option<PathBuf> {
    // A test binary that is copied to another machine looks in its working directory.
    let folders = [Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data"), "shared/data".into()];
    let path = folders.iter().find(|folder| folder.exists()).unwrap_or(&folders[0]).join(name);
    if !path.exists() {
        say_skipped(format_args!("{} is absent", path.display()));
    }
    path.exists().then_some(path)
}

/// Compares `text` with `snapshots/{name}.snap`. Names are unique across the workspace.
pub fn assert_snapshot(name: &str, text: impl fmt::Display) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("snapshots");
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text.to_string());
    });
}

/// How a child process ended.
pub struct Child {
    pub status: std::process::ExitStatus,
    pub stderr: String,
}

impl Child {
    /// Its stderr, after asserting that it succeeded.
    #[track_caller]
    pub fn expect_success(self) -> String {
        assert!(self.status.success(), "the child process failed ({}):\n{}", self.status, self.stderr);
        self.stderr
    }
}

/// Runs `body` in a new process whose environment has `variables`, and no `ARRAZE_DEVICE` unless they name one.
///
/// The child runs the calling test from its start, and exits after `body`; so a test calls this once, and early.
pub fn in_child_process(variables: &[(&str, &str)], body: impl FnOnce() -> arraze::Result<()>) -> Child {
    const IS_CHILD: &str = "ARRAZE_TEST_CHILD";
    const STARTED: &str = "the child reached its body";
    if env::var_os(IS_CHILD).is_some() {
        println!("{STARTED}");
        body().unwrap();
        std::process::exit(0);
    }
    // While another test searches for drivers, the loader's variables are cut short. This waits for that search.
    let _absent = Device::open("gpu:999");
    let test = thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([&test, "--exact", "--include-ignored", "--nocapture"]).env_remove("ARRAZE_DEVICE").env(IS_CHILD, "1");
    let output = command.envs(variables.iter().copied()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(STARTED), "the child did not run `{test}`: {output:?}");
    Child { status: output.status, stderr: String::from_utf8_lossy(&output.stderr).into_owned() }
}

/// Runs `body` on a stack of 2 MiB, which is what Rust gives a new thread.
pub fn on_small_stack<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    thread::scope(|scope| thread::Builder::new().stack_size(2 << 20).spawn_scoped(scope, body).unwrap().join().unwrap())
}

/// What `f` returns for `args` on the `host` device, as ndarrays.
#[track_caller]
pub fn on_host<S: Signature>(
    f: impl Traceable<S> + Send + Sync + 'static,
    args: impl Arg<S::Params>,
) -> OnHost<S::Output>
where
    OnDevice<S::Output>: Arg<S::Output>,
{
    download::<S::Output>(Device::host().jit(f).call(args).unwrap()).wait().unwrap()
}
