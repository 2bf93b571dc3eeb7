//! Arrays that are larger than the budget go through the device in pieces, and no bit of a result changes.

mod sweep;

use std::sync::{Arc, Mutex};

use arraze::{ErrorKind, Result, Signature, Traceable, io, prelude::*};

use crate::{
    benchmark::workloads,
    support::{
        Backend, assert_close, assert_identical, device_name, fresh_device, in_child_process, noise, schedules_on,
    },
};

const MIB: u64 = 1 << 20;

/// Asserts that `f` gives the same bits within a budget as without, in more launches, on both schedules.
#[track_caller]
fn assert_streams<S: Signature<Output = Expr<T, D>>, T: Element + Into<f64>, D: Dimension>(
    budget: u64,
    f: impl Traceable<S> + Clone + Send + Sync + 'static,
    arguments: impl Arg<S::Params> + Copy,
) {
    for Backend { target, .. } in schedules_on(fresh_device()) {
        let [(whole, roomy), (streamed, tight)] = [u64::MAX, budget].map(|budget| {
            let device = fresh_device();
            device.set_memory_budget(budget).unwrap();
            let result = device.jit(f.clone()).with_target(target.clone()).call(arguments);
            let result = result.unwrap_or_else(|error| panic!("{target:?}: {error}"));
            (result.to_ndarray().unwrap(), device.stats())
        });
        assert_identical(&streamed, &whole, format_args!("{target:?}"));
        // A CPU reads its arguments where they are, so a reduction may be one piece.
        let is_in_place = target == fresh_device().target() && fresh_device().kind() == DeviceKind::Cpu;
        let may_be_whole = is_in_place && roomy.peak_bytes < budget;
        assert!(
            tight.peak_bytes <= budget && (may_be_whole || tight.launches > roomy.launches),
            "{tight:?} for {target:?}"
        );
    }
}

#[test]
fn maps_stream_with_views_and_far_neighbours() {
    let x = noise(1_000_003);
    let f = |x: Expr1<f32>| (x.exp() - x.slice(s![..1])) * arange(x.len()).cast::<f32>();
    assert_streams(2 * MIB, f, &x);
    assert_streams(2 * MIB, |x: Expr1<f32>| x.slice(s![3..]) - x.slice(s![..-3]), x.slice(s![..;-1]));
}

#[test]
fn reductions_of_rows_stream() {
    assert_streams(3 * MIB, workloads::softmax, &noise((4099, 257)));
}

#[test]
fn a_loss_that_looks_up_a_label_in_each_row_streams() {
    let (logits, labels) = (noise((20_011, 50)), Array2::from_shape_fn((20_011, 1), |(row, _)| (row * 7 % 50) as i32));
    let loss = |x: Expr2<f32>, labels: Expr2<i32>| x.take_along_axis(Axis(1), labels).ln().mean();
    assert_streams(2 * MIB, loss, (&logits, &labels));
}

#[test]
fn scans_and_histograms_stream() {
    let x = noise(1_000_003);
    assert_streams(MIB, workloads::cumsum, &x);
    assert_streams(MIB, workloads::histogram, &x);
}

/// With room, these take one launch. In pieces they take three or more, which must round alike.
#[test]
fn scans_that_could_be_walked_stream() {
    for shape in [(4, 150_001, 1), (70, 9001, 1), (11, 20_001, 3), (24, 4200, 9), (1, 4200, 600)] {
        assert_streams(2 * MIB, |x: Expr3<f32>| x.cumsum(Axis(1)), &noise(shape));
    }
    let log_sums = |x: Expr2<f64>| x.scan(Axis(1), f64::NEG_INFINITY, |a, b| (a.exp() + b.exp()).ln());
    assert_streams(2 * MIB, log_sums, &noise((40, 9001)).mapv(f64::from));
}

#[test]
fn stencils_stream_step_after_step_and_around_their_ends() {
    assert_streams(2 * MIB, workloads::heat, &noise((2050, 131)));
    let ring = |u: Expr1<f32>| {
        let wide = u.pad([[1, 1]], Boundary::Wrap);
        wide.slice(s![..-2]) - wide.slice(s![2..])
    };
    assert_streams(2 * MIB, ring, &noise(1_000_003));
}

#[test]
fn matrix_products_stream() {
    let tall = noise((20_011, 48));
    assert_streams(2 * MIB, workloads::matmul, (&tall, &noise((48, 70))));
}

#[test]
fn columns_stream_where_rows_would_not_fit() {
    let (wide, square) = (noise((24, 70_001)), noise((1028, 1028)));
    assert_streams(2 * MIB, |x: Expr2<f32>| x.cumsum(Axis(0)) - x.mean_axis(Axis(0)), &wide);
    assert_streams(3 * MIB, workloads::transpose_add, (&square, &square));
}

#[test]
fn a_result_stays_on_the_host_for_the_next_call_and_progress_is_told() -> Result<()> {
    for backend in schedules_on(fresh_device()) {
        let (device, told) = (&backend.device, Arc::new(Mutex::new(Vec::new())));
        let (step, line) = (backend.jit(|x: Expr1<i32>| x + 1), line!());
        let x = device.upload(Array1::from_iter(0..1 << 20))?;
        device.set_memory_budget(5 * MIB)?;
        device.reset_stats();
        let log = told.clone();
        device.on_progress(move |progress| log.lock().unwrap().push(*progress));

        let once = step.call(&x)?;
        let told = told.lock().unwrap().clone();
        assert_eq!(told.len() as u64, device.stats().launches);
        assert!(told.len() > 1 && told.is_sorted_by(|a, b| a.fraction() < b.fraction()), "{told:?}");
        assert!(told[told.len() - 1].to_string().starts_with(&format!("100% of {}:{line}", file!())));
        assert!(!once.is_on(device) && step.call(once)?.to_ndarray()? == Array1::from_iter(2..2 + (1 << 20)));
        assert!(x.to_ndarray()? == Array1::from_iter(0..1 << 20) && device.stats().peak_bytes <= 5 * MIB);
        device.set_memory_budget(u64::MAX)?;
    }
    Ok(())
}

#[test]
fn an_argument_that_fits_is_uploaded_once_for_all_the_steps_of_a_loop() -> Result<()> {
    let (device, x, rows) = (fresh_device(), noise(1 << 20), noise((64, 1024)));
    device.set_memory_budget(2 * MIB)?;
    let f =
        |x: Expr1<f32>, rows: Expr2<f32>| fold(rows, x.sum(), |total, row| (row + total).cumsum(Axis(0)).max().ln());
    let last = device.jit(f).with_target(Target::gpu()).call((&x, &rows))?.to_ndarray()?;
    assert_close(&last, &Device::host().jit(f).call((&x, &rows))?.to_ndarray()?, 1e-5, "the last total");
    let stats = device.stats();
    assert!(stats.launches > 64 && stats.uploaded_bytes == 4 * (x.len() + rows.len()) as u64, "{stats:?}");
    Ok(())
}

#[test]
fn a_fault_in_a_late_piece_spoils_the_result() -> Result<()> {
    let (device, mut at) = (fresh_device(), Array1::<i32>::zeros(1 << 20));
    device.set_memory_budget(2 * MIB)?;
    at[1_000_000] = 2;
    let found = device.jit(|table: Expr1<f32>, at: Expr1<i32>| table.at(at)).call((array![1.0, 2.0], &at))?;
    let error = found.wait().unwrap_err();
    assert!(error.kind() == ErrorKind::Fault && error.to_string().contains("table.at(at)"), "{error}");
    Ok(())
}

#[test]
fn what_cannot_be_split_quotes_the_line_that_prevents_it() -> Result<()> {
    let (device, x) = (fresh_device(), noise(1 << 20));
    device.set_memory_budget(MIB)?;
    let ranked = |x: Expr1<f32>| {
        let sorted = x.sort(Axis(0));
        sorted + 1.0
    };
    let shuffled = |x: Expr1<f32>| {
        let found = x.at((x * 1000.0).cast::<i32>());
        found.exp()
    };
    let errors = [
        (device.jit(ranked).call(&x), "let sorted = x.sort"),
        (device.jit(shuffled).with_target(Target::gpu()).call(&x), "let found = x.at"),
    ];
    for (outcome, line) in errors {
        let error = outcome.unwrap_err();
        let is_told = |part: &&str| error.to_string().contains(part);
        assert!(error.kind() == ErrorKind::OutOfMemory && [line, "4194304", "1048576"].iter().all(is_told), "{error}");
    }
    assert_eq!((device.stats().launches, device.stats().uploaded_bytes), (0, 0));
    Ok(())
}

#[test]
fn the_members_of_a_group_stream_their_shares() -> Result<()> {
    let group = Device::group([fresh_device(), fresh_device()])?;
    let (sums, x) = (group.jit(workloads::cumsum), noise(1 << 21));
    let expected = sums.call(&x)?.to_ndarray()?;
    group.set_memory_budget(MIB)?;
    group.reset_stats();
    assert_identical(&sums.call(&x)?.to_ndarray()?, &expected, "cumsum");
    assert!(group.members().iter().all(|member| member.stats().peak_bytes <= MIB));
    Ok(())
}

/// The process's own memory in bytes, which a mapped file's pages are not.
#[cfg(target_os = "linux")]
fn own_memory() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

#[test]
#[cfg(target_os = "linux")]
fn a_gradient_over_a_file_of_ten_budgets_has_the_same_bits_and_takes_no_memory() {
    const BUDGET: u64 = 4 * MIB;
    let child = in_child_process(&[("ARRAZE_DEVICE", &device_name())], || {
        let (folder, rows) = (tempfile::tempdir()?, 10 * BUDGET as usize / (4 * 256));
        let (path, weights, y) = (folder.path().join("x.npy"), noise(256) - 0.5, noise(rows).mapv(f32::round));
        io::save_npy(&path, noise((rows, 256)))?;
        // SAFETY: the file is this test's own.
        let x = unsafe { io::map_npy(&path)? };
        for backend in schedules_on(fresh_device()) {
            let (device, gradient) = (&backend.device, backend.jit(workloads::logistic_grad));
            let expected = gradient.call((&weights, io::load_npy::<f32, Ix2>(&path)?, &y))?.to_ndarray()?;
            device.set_memory_budget(BUDGET)?;
            // The first call builds a program, which takes memory of its own.
            assert_identical(&gradient.call((&weights, &x, &y))?.to_ndarray()?, &expected, &backend);

            let (before, samples) = (own_memory(), Arc::new(Mutex::new(Vec::new())));
            let log = samples.clone();
            device.on_progress(move |_| log.lock().unwrap().push(own_memory()));
            device.reset_stats();
            gradient.call((&weights, &x, &y))?.wait()?;
            let (most, stats) = (*samples.lock().unwrap().iter().max().unwrap(), device.stats());
            assert!(most <= before + BUDGET && stats.peak_bytes <= BUDGET, "{before} bytes became {most}: {stats:?}");
            assert!(stats.uploaded_bytes < 10 * BUDGET + MIB, "the file is read once: {stats:?}");
            device.set_memory_budget(u64::MAX)?;
        }
        Ok(())
    });
    child.expect_success();
}

#[test]
fn a_mapped_file_has_either_layout_and_a_bad_one_is_an_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (path, x) = (folder.path().join("x.npy"), array![[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    io::save_npy(&path, &x)?;
    let sound = std::fs::read(&path)?;
    let map = |from: &[u8], to: &[u8], cut: usize| {
        let at = sound.windows(from.len()).position(|window| window == from).unwrap();
        std::fs::write(&path, [&sound[..at], to, &sound[at + from.len()..sound.len() - cut]].concat())?;
        // SAFETY: each map is dropped before the file is written again.
        let mapped = unsafe { io::map_npy::<f32, Ix2>(&path)? };
        let sums = Device::host().jit(|x: Expr2<f32>| x.sum_axis(Axis(1))).call(&mapped)?.to_ndarray()?;
        assert_close(&sums, &mapped.view().sum_axis(Axis(1)), 0.0, "the sums");
        Ok::<_, arraze::Error>(mapped.view().to_owned())
    };
    assert_eq!(map(b"<f4", b"<f4", 0)?, x);
    assert_eq!(map(b"False", b"True ", 0)?, array![[1.0, 3.0, 5.0], [2.0, 4.0, 6.0]]);
    let bad =
        [(map(b"<f4", b">f4", 0), "byte order"), (map(b"<f4", b"<i4", 0), "i32"), (map(b"<f4", b"<f4", 1), "damaged")];
    for (outcome, reason) in bad {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(reason) && error.contains("x.npy"), "{error}");
    }
    Ok(())
}
