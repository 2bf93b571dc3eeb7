//! Writing and accumulating at computed positions, by each method that a device may choose.

use arraze::{DeviceKind, Result, Target, prelude::*};
use arraze_compiler::target::Machine;

use super::{positions, whole};
use crate::support::{assert_close, assert_identical, backends, device, schedules};

/// Bins, entries and the width of a row: few entries; tables in local memory, in one part and in many; larger tables.
const SIZES: [(usize, usize, usize); 6] =
    [(5, 3, 2), (33, 70_004, 1), (20, 3001, 3), (9, 2500, 37), (9001, 20_012, 1), (700, 1500, 19)];

/// `base` after `join` of each row into the one that its index names, in order.
fn scattered<T: Copy>(base: &Array2<T>, i: &Array1<i32>, rows: &Array2<T>, join: impl Fn(T, T) -> T) -> Array2<T> {
    let mut joined = base.clone();
    for (&i, row) in i.iter().zip(rows.rows()) {
        joined.row_mut(i as usize).zip_mut_with(&row, |old, &new| *old = join(*old, new));
    }
    joined
}

#[test]
fn rows_are_added_and_the_last_write_wins() -> Result<()> {
    let all = |base: Expr2<f32>, i: Expr1<i32>, rows: Expr2<f32>| {
        (
            base.scatter_add(i, rows),
            base.cast::<i8>().scatter_add(i.cast::<u64>(), rows.cast::<i8>()),
            base.scatter(i, rows),
        )
    };
    for backend in backends() {
        let all = backend.jit(all);
        for (bins, entries, width) in SIZES {
            let (base, i, rows) = (whole((bins, width)), positions(entries, bins), whole((entries, width)) + 1.0);
            let (sums, wrapped, written) = download(all.call((&base, &i, &rows))?).wait()?;
            let context = format!("{entries} rows of {width} into {bins} on {backend}");
            assert_eq!(sums, scattered(&base, &i, &rows, |old, new| old + new), "{context}");
            assert_eq!(wrapped, sums.mapv(|sum| sum as i32 as i8), "{context}");
            assert_eq!(written, scattered(&base, &i, &rows, |_, new| new), "{context}");
        }
    }
    Ok(())
}

#[test]
fn any_function_joins_old_and_new_rows() -> Result<()> {
    let all = |base: Expr2<f32>, i: Expr1<i32>, rows: Expr2<f32>, bound: Expr0<f32>| {
        let greatest = base.scatter_with(i, rows, |a, b| b.maximum(a));
        let capped = base.abs().scatter_with(i, rows.abs(), |a, b| (a + b).minimum(bound));
        (greatest, capped, base.gt(0.0).scatter_with(i, rows.gt(0.0), |a, b| a ^ b))
    };
    for backend in backends() {
        for (bins, entries, width) in [(4, 0, 2), (30, 700, 3)] {
            let (base, i, mut rows) = (whole((bins, width)), positions(entries, bins - 1), whole((entries, width)));
            rows.iter_mut().skip(100).take(1).for_each(|x| *x = f32::NAN);
            let (greatest, capped, parity) = download(backend.jit(all).call((&base, &i, &rows, 600.0))?).wait()?;
            let with_nan = |a: f32, b: f32, result: f32| if (a + b).is_nan() { f32::NAN } else { result };
            assert_identical(&greatest, &scattered(&base, &i, &rows, |a, b| with_nan(a, b, a.max(b))), &backend);
            let expected = scattered(&base.abs(), &i, &rows.abs(), |a, b| with_nan(a, b, (a + b).min(600.0)));
            assert_identical(&capped, &expected, &backend);
            assert_eq!(
                parity,
                scattered(&base.mapv(|x| x > 0.0), &i, &rows.mapv(|x| x > 0.0), |a, b| a ^ b),
                "{backend}"
            );
        }
    }
    Ok(())
}

#[test]
fn segments_of_any_length_are_summed() -> Result<()> {
    for backend in backends() {
        let sums =
            backend.jit(|rows: Expr2<f32>, segments: Expr1<i32>, count: usize| rows.segment_sum(segments, count));
        for (count, entries, width) in SIZES {
            let mut sorted = positions(entries, count).to_vec();
            sorted.sort_unstable();
            // One segment is longer than all the others together, and so leaves many of them empty.
            let middle = sorted[entries / 2];
            sorted[entries / 8..entries - entries / 4].fill(middle);
            let (segments, rows) = (Array1::from(sorted), whole((entries, width)));
            let expected = scattered(&Array2::zeros((count, width)), &segments, &rows, |old, new| old + new);
            let context = format!("{entries} rows of {width} into {count} on {backend}");
            assert_eq!(sums.call((&rows, &segments, count))?.to_ndarray()?, expected, "{context}");
        }
    }
    Ok(())
}

/// A CPU finds the ends of 32 entries' segments at once, in batches of 256.
#[test]
fn a_segment_may_end_at_any_lane_and_takes_nothing_from_its_neighbours() -> Result<()> {
    let sums = |x: Expr1<f32>, segments: Expr1<i64>, count: usize| {
        (x.segment_sum(segments, count), x.cast::<u8>().segment_sum(segments.cast::<i32>(), count))
    };
    let lengths = [32, 32, 192, 256, 1, 31, 0, 33, 257].into_iter().chain((0..70).cycle().take(300));
    let segments: Array1<i64> = (0..).zip(lengths).flat_map(|(segment, length)| vec![segment; length]).collect();
    let x =
        Array1::from_shape_fn(segments.len(), |i| if segments[i] % 5 == 1 { f32::INFINITY } else { (i % 97) as f32 });
    let mut expected = (Array1::<f32>::zeros(309), Array1::<u8>::zeros(309));
    for (&segment, &x) in segments.iter().zip(&x) {
        expected.0[segment as usize] += x;
        expected.1[segment as usize] = expected.1[segment as usize].wrapping_add(x as u8);
    }
    for vector_lanes in [4, 8, 16] {
        let cpu = Machine { vector_lanes, ..Target::cpu().into() };
        let target = if device().kind() == DeviceKind::Cpu { cpu.into() } else { device().target() };
        let actual = download(device().jit(sums).with_target(target).call((&x, &segments, 309))?).wait()?;
        assert_eq!(actual, expected, "{vector_lanes} lanes");
    }
    Ok(())
}

#[test]
fn each_row_of_a_map_scatters_alone() -> Result<()> {
    let all = |i: Expr2<i32>, x: Expr2<f32>, bins: usize| {
        let (first, zeros) = (i.index_axis(Axis(0), 0), Expr1::zeros(bins));
        vmap((i, x), |(i, x)| {
            let ascending = (arange(x.len()) + i.at(0)).minimum(bins as i32 - 1);
            [
                zeros.scatter_add(i, x),
                zeros.scatter_add(first, x),
                i.bincount(bins).cast(),
                x.segment_sum(ascending, bins),
            ]
        })
    };
    for (bins, entries) in [(6, 301), (9000, 301)] {
        let (i, x) = (positions(3 * entries, bins).into_shape_with_order((3, entries)).unwrap(), whole((3, entries)));
        let mut expected = [(); 4].map(|()| Array2::<f32>::zeros((3, bins)));
        for ((row, k), &x) in x.indexed_iter() {
            let ascending = (k + i[[row, 0]] as usize).min(bins - 1);
            let entries =
                [(i[[row, k]] as usize, x), (i[[0, k]] as usize, x), (i[[row, k]] as usize, 1.0), (ascending, x)];
            expected.iter_mut().zip(entries).for_each(|(sums, (bin, x))| sums[[row, bin]] += x);
        }
        for backend in backends() {
            assert_eq!(download(backend.jit(all).call((&i, &x, bins))?).wait()?, expected, "{bins} bins on {backend}");
        }
    }
    Ok(())
}

#[test]
fn single_elements_are_written_and_counted() -> Result<()> {
    let all = |i: Expr1<u8>, x: Expr1<f64>| {
        let flags = Expr2::from_elem((2, 3), false).with_at([i % 2, i], true);
        (flags, x.with_at(i, arange(3).cast::<f64>()).with_at(7, -1.0), x.histogram(4, 0.0, 2.0))
    };
    let x = array![0.0, 0.49, 0.5, 1.99, 2.0, 2.01, -0.01, f64::NAN, f64::INFINITY];
    for backend in backends() {
        let (flags, written, counts) = download(backend.jit(all).call((&array![2, 1, 2], &x))?).wait()?;
        assert_eq!(flags, array![[false, false, true], [false, true, false]], "{backend}");
        assert_eq!(written, array![0.0, 1.0, 2.0, 1.99, 2.0, 2.01, -0.01, -1.0, f64::INFINITY], "{backend}");
        assert_eq!(counts, array![2, 1, 0, 2], "{backend}");
    }
    Ok(())
}

#[test]
fn long_sums_into_one_bin_are_accurate_and_repeat() -> Result<()> {
    let sums = |x: Expr1<f32>, bins: usize| {
        let (i, zeros) = (arange(x.len()), Expr1::zeros(bins));
        let tenths = x.full_like(0.1_f32);
        [zeros.scatter_add(i % 3, x), zeros.scatter_add(zeros_like(i), tenths), tenths.segment_sum(i / 600_000, bins)]
    };
    let x = Array1::from_shape_fn(1_000_000, |i| (i as f32).sin() * 10_f32.powi(i as i32 % 7));
    let exact = Array1::from_shape_fn(3, |bin| x.slice(s![bin..;3]).mapv(f64::from).sum());
    for backend in schedules() {
        for bins in [3, 50_000] {
            let (sums, context) = (backend.jit(sums), format!("{bins} bins on {backend}"));
            let first = download(sums.call((&x, bins))?).wait()?;
            let [mixed, one, two] = first.each_ref().map(|sums| sums.slice(s![..3]));
            // The terms cancel, so the error is measured against their size.
            assert_close(&(mixed.mapv(f64::from) / 1e9), &(&exact / 1e9), 1e-6, &context);
            assert_close(&one, &array![100_000.0, 0.0, 0.0], 3e-6, &context);
            assert_close(&two, &array![60_000.0, 40_000.0, 0.0], 3e-6, &context);
            let again = download(sums.call((&x, bins))?).wait()?;
            first.iter().zip(&again).for_each(|(first, again)| assert_identical(again, first, &context));
        }
    }
    Ok(())
}
