//! Runs each kind of GPU kernel on Oclgrind, a simulated device that reports races and stray accesses to memory.
//!
//! A CPU driver runs a group's work-items one after another, so a missing barrier gives the right answer there.

use std::{env, fs, path::Path};

use arraze::{Result, prelude::*};

use crate::{
    agreement::{EXACT, Inputs, Program, Tolerance::Relative, Trial},
    support::{Backend, in_child_process},
};

/// Where Debian and Ubuntu install it. `ARRAZE_TEST_OCLGRIND` names any other place.
const DRIVER: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";

fn driver() -> Option<String> {
    let driver = env::var("ARRAZE_TEST_OCLGRIND").unwrap_or_else(|_| DRIVER.into());
    if !Path::new(&driver).exists() {
        crate::support::say_skipped(format_args!("{driver} is absent"));
        return None;
    }
    Some(driver)
}

/// What Oclgrind reports while `body` runs on it in a child process, unless it is not installed.
pub fn findings(body: impl FnOnce(Backend) -> Result<()>) -> Option<String> {
    let driver = driver()?;
    // Its optimiser miscomputes some masks.
    let variables = [
        ("OCL_ICD_VENDORS", &*driver),
        ("OCLGRIND_DATA_RACES", "1"),
        ("OCLGRIND_UNINITIALIZED", "1"),
        ("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable"),
    ];
    let child = in_child_process(&variables, || {
        let device = Device::open("gpu")?;
        assert!(device.name().contains("Oclgrind"), "{device}");
        body(Backend::new(device, Target::gpu(), "Oclgrind"))
    });
    // Its compiler also prints how many warnings it has generated.
    Some(child.expect_success().split_inclusive('\n').filter(|line| !line.ends_with(" generated.\n")).collect())
}

fn assert_is_clean(build: fn(&mut Program)) {
    let findings = findings(|backend| {
        Trial::new(build).assert_holds([backend].into_iter(), &[Rewriting::Stable], &[Inputs::Arguments]);
        Ok(())
    });
    let findings = findings.unwrap_or_default();
    assert!(findings.is_empty(), "{findings:.3000}");
}

#[test]
fn each_kind_of_fault_is_reported() {
    let faults = [
        ("x[0] = get_global_id(0);", "data race"),
        ("x[get_global_id(0)] = x[get_global_id(0) + 100000];", "Invalid read"),
        ("local int tile[2]; x[get_global_id(0)] = tile[0];", "Uninitialized value"),
        ("if (get_global_id(0)) barrier(CLK_LOCAL_MEM_FENCE);", "divergence"),
    ];
    let findings = findings(|backend| {
        faults.into_iter().try_for_each(|(body, _)| {
            // SAFETY: the device is simulated, and only records what the kernel does wrong.
            let kernel = unsafe { Kernel::new("faulty", &format!("kernel void faulty(global int *x) {{ {body} }}")) };
            let kernel = kernel.with_work_group([2]);
            backend.jit(move || kernel.launch(2, (), Expr1::<i32>::zeros(2))).call(())?.wait()
        })
    });
    let Some(findings) = findings else { return };
    faults.iter().for_each(|(_, report)| assert!(findings.contains(report), "no `{report}` in:\n{findings}"));
}

#[test]
fn a_platform_with_no_device_hides_no_other() -> Result<()> {
    let (Some(driver), Ok(pocl)) = (driver(), fs::read("/etc/OpenCL/vendors/pocl.icd")) else {
        crate::support::say_skipped("it needs Oclgrind and Debian's PoCL");
        return Ok(());
    };
    let vendors = Path::new(env!("CARGO_TARGET_TMPDIR")).join("two-drivers");
    fs::create_dir_all(&vendors)?;
    fs::write(vendors.join("a.icd"), pocl)?;
    fs::write(vendors.join("b.icd"), driver)?;
    let child = in_child_process(&[("OCL_ICD_VENDORS", vendors.to_str().unwrap()), ("POCL_DEVICES", "none")], || {
        assert!(Device::auto()?.name().contains("Oclgrind"));
        let error = Device::open("cpu:7").unwrap_err().to_string();
        assert!(error.contains("finds no device") && error.contains("Oclgrind"), "{error}");
        Ok(())
    });
    child.expect_success();
    Ok(())
}

/// Small whole numbers, so that sums are exact in any order.
fn numbers<D: Dimension>(p: &mut Program, shape: impl ShapeBuilder<Dim = D>) -> Expr<f32, D> {
    let mut random = fastrand::Rng::with_seed(1);
    p.input(Array::from_shape_simple_fn(shape, || f32::from(random.i8(-9..=9))))
}

#[test]
fn reductions_have_no_race() {
    assert_is_clean(|p| {
        let (long, rows, columns) = (numbers(p, 16_411), numbers(p, (9, 300)), numbers(p, (2053, 9)));
        p.agrees("a split sum", long.sum(), EXACT);
        p.agrees("positions in rows", rows.argmax_axis(Axis(1)), EXACT);
        p.agrees("softmax", (rows / 8.0).softmax(Axis(1)), Relative(2e-6));
        p.agrees("split column sums", columns.sum_axis(Axis(0)), EXACT);
        let (tall, weights) = (numbers(p, (517, 33)), numbers(p, 33));
        p.agrees("row sums that feed column sums", tall.dot(weights).dot(tall), EXACT);
    });
}

#[test]
fn pieces_stay_inside_their_windows() {
    let findings = findings(|backend| {
        let x = Array2::from_shape_fn((68, 300), |(row, column)| (row * column % 7) as f32);
        let f = |x: Expr2<f32>| (x.roll(Axis(0), 1) - x.flip(Axis(1))).t().cumsum(Axis(1));
        backend.device.set_memory_budget(64 << 10)?;
        assert!(backend.jit(f).call(&x)?.to_ndarray()? == Device::host().jit(f).call(&x)?.to_ndarray()?);
        assert!(backend.device.stats().launches > 4);
        Ok(())
    });
    assert_eq!(findings.unwrap_or_default(), "");
}

#[test]
fn tiles_have_no_race() {
    assert_is_clean(|p| {
        let (a, b) = (numbers(p, (103, 25)), numbers(p, (25, 105)));
        p.agrees("a product", a.dot(b), EXACT);
        let x = numbers(p, (181, 183));
        p.agrees("a transpose", x.t() + 1.0, EXACT);
    });
}

#[test]
fn scatters_and_recursion_have_no_race() {
    assert_is_clean(|p| {
        let (x, bins) = (numbers(p, 3001), p.input(Array1::from_shape_fn(3001, |i| (i * i % 37) as i32)));
        p.agrees("counts", bins.bincount(37), EXACT);
        p.agrees("sums in bins", Expr1::zeros(37).scatter_add(bins, x), EXACT);
        p.agrees("segment sums", x.segment_sum(arange(3001) / 100, 31), EXACT);
        let (rows, few) = (x.slice(s![..3000]).reshape((600, 5)), bins.slice(s![..600]));
        p.agrees("rows in bins", Expr2::zeros((37, 5)).scatter_add(few, rows), EXACT);
        p.agrees("rows in segments", rows.segment_sum(arange(600) / 150, 4), EXACT);
        p.agrees("counts in many bins", (few * 200).bincount(9000), EXACT);
        p.agrees("a gather", x.at(bins), EXACT);
        let triangle = |n| recurse(n, |n: Expr0<i32>, again| cond(n.eq(0), || n, || n + again(n - 1)));
        p.agrees("a recursion that outgrows its arena", arange(100).mapv(triangle), EXACT);
    });
}

#[test]
fn scans_and_sorts_have_no_race() {
    assert_is_clean(|p| {
        let (long, rows) = (numbers(p, 3901), numbers(p, (23, 50)));
        p.agrees("a scan of several tiles", long.cumsum(Axis(0)), EXACT);
        p.agrees("scans of rows", rows.cummax(Axis(1)), EXACT);
        p.agrees("scans of columns", rows.cumsum(Axis(0)), EXACT);
        let (thin, blocks) = (numbers(p, (5300, 3)), numbers(p, (60, 9, 5)));
        p.agrees("scans of a few long columns", thin.cumsum(Axis(0)), EXACT);
        p.agrees("scans of small blocks", blocks.cumsum(Axis(1)), EXACT);
        p.agrees("sorted rows", rows.sort(Axis(1)), EXACT);
        p.agrees("two radix passes", long.cast::<i16>().argsort(Axis(0)), EXACT);
    });
}

#[test]
fn the_steps_of_a_stencil_have_no_race() {
    assert_is_clean(|p| {
        let (grid, line) = (numbers(p, (70, 150)).cast::<i32>(), numbers(p, 2500).cast::<i32>());
        let spread = |u: Expr2<i32>| u.stencil(Boundary::Constant(1), |w| w.at([-1, -1]) + 3 * w.at([1, 1]));
        p.agrees("tiles of a grid", iterate(2, grid, spread), EXACT);
        let roll = |x: Expr1<i32>| x.stencil(Boundary::Wrap, |w| w.at([-2]) - w.at([1]));
        p.agrees("tiles of a line", iterate(3, line, roll), EXACT);
    });
}
