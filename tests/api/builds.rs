//! New shapes and new numbers seldom cost a build, and never the right answer.

use arraze::{Result, prelude::*};

use crate::support::{Backend, assert_close, fresh_device, is_close, schedules_on};

/// Calls `check` with 1,000 lengths from 1 to about 100,000, for each schedule.
fn a_thousand_lengths<F: Fn(usize) -> Result<()>>(make_check: impl Fn(&Backend) -> F) -> Result<()> {
    for backend in schedules_on(fresh_device()) {
        backend.device.reset_stats();
        let check = make_check(&backend);
        (1..=1000).map(|k| k + 1.0116_f64.powi(k as i32) as usize - 1).try_for_each(&check)?;
        let builds = backend.device.stats().builds;
        assert!((1..=8).contains(&builds), "{builds} builds under {backend}");
    }
    Ok(())
}

#[test]
fn a_map_serves_a_thousand_lengths() -> Result<()> {
    a_thousand_lengths(|backend| {
        let f = backend.jit(|a: Expr0<f32>, x: Expr1<f32>| a * x + 1.0);
        move |len| {
            let y = f.call((len as f32, Array1::from_elem(len, 2.0)))?.to_ndarray()?;
            assert!(y == Array1::from_elem(len, 2.0 * len as f32 + 1.0), "length {len}");
            Ok(())
        }
    })
}

#[test]
fn a_mean_with_its_length_as_a_literal_serves_a_thousand_lengths() -> Result<()> {
    a_thousand_lengths(|backend| {
        let mean = backend.jit(|x: Expr1<f32>| x.sum() / x.len() as f32);
        move |len| {
            let mean = mean.call(Array1::from_elem(len, 3.0))?.to_scalar()?;
            assert!(is_close(mean.into(), 3.0, 1e-6), "{mean} for length {len}");
            Ok(())
        }
    })
}

#[test]
fn a_function_of_rows_serves_a_thousand_lengths() -> Result<()> {
    a_thousand_lengths(|backend| {
        let normalise = backend.jit(|x: Expr2<f32>| x / x.sum_axis(Axis(1)).insert_axis(Axis(1)));
        move |len| {
            let y = normalise.call(Array2::from_elem((len, 3), 5.0))?.to_ndarray()?;
            let ends = y.select(Axis(0), &[0, len / 2, len - 1]);
            assert_close(&ends, &Array2::from_elem((3, 3), 1.0 / 3.0), 1e-6, len);
            Ok(())
        }
    })
}

#[test]
fn a_reduction_along_rows_serves_a_thousand_row_lengths() -> Result<()> {
    a_thousand_lengths(|backend| {
        let totals = backend.jit(|x: Expr2<i32>, weights: Expr1<i32>| x.dot(weights));
        move |len| {
            let y = totals.call((Array2::ones((20, len)), Array1::from_elem(len, 3)))?.to_ndarray()?;
            assert_eq!(y, Array1::from_elem(20, 3 * len as i32));
            Ok(())
        }
    })
}

#[test]
fn a_plain_number_is_no_upload_and_no_build() -> Result<()> {
    for backend in schedules_on(fresh_device()) {
        let f = backend.jit(|x: Expr1<f64>, a: Expr0<f64>, n: Expr0<i8>, on: Expr0<bool>| on.select(a * x, n.cast()));
        let x = backend.device.upload(&array![1.0, 2.0])?;
        f.call((&x, 0.0, 0, true))?;
        backend.device.reset_stats();
        for n in -20..20 {
            let (a, on) = (f64::from(n) / 4.0, n % 2 == 0);
            let expected = if on { array![a, 2.0 * a] } else { array![4.0 * a, 4.0 * a] };
            assert_eq!(f.call((&x, a, n, on))?.to_ndarray()?, expected, "{backend}");
        }
        let stats = backend.device.stats();
        assert_eq!((stats.builds, stats.uploaded_bytes, stats.launches), (0, 0, 40), "{backend}");
    }
    Ok(())
}

#[test]
fn fresh_closures_that_capture_new_constants_cost_two_builds() -> Result<()> {
    let (x, n, b) = (Array1::range(0.0_f32, 40.0, 1.0), Array1::from_iter(-20..20_i64), Array1::from_iter(0..40_u8));
    let factor = |k: u8| if k.is_multiple_of(2) { 7_i64 << k } else { -7 << k };
    for backend in schedules_on(fresh_device()) {
        backend.device.reset_stats();
        let functions = (3..40_u8).map(|k| {
            let f = move |x: Expr1<f32>, n: Expr1<i64>, b: Expr1<u8>| {
                (x.maximum(f32::from(k)) - 0.5, n * factor(k), b ^ (6 * k))
            };
            (k, backend.jit(f))
        });
        // Twice, so that early functions run again after their program has been generalised.
        for (k, f) in functions.collect::<Vec<_>>().iter().cycle().take(50) {
            let expected = (x.mapv(|x| x.max(f32::from(*k)) - 0.5), &n * factor(*k), &b ^ (6 * k));
            assert_eq!(download(f.call((&x, &n, &b))?).wait()?, expected, "{k} under {backend}");
        }
        assert_eq!(backend.device.stats().builds, 2, "{backend}");
    }
    Ok(())
}

#[test]
fn more_changed_literals_than_a_kernel_has_arguments_stay_right() -> Result<()> {
    let device = fresh_device();
    let x = Array1::from_iter(0..20_u32);
    for seed in [1000, 2000, 3000] {
        let scramble = device.jit(move |x: Expr1<u32>| (seed..seed + 300).fold(x, |x, k| (x ^ k) + (x >> 3)));
        let expected = x.mapv(|x| (seed..seed + 300).fold(x, |x, k| (x ^ k).wrapping_add(x >> 3)));
        assert_eq!(scramble.call(&x)?.to_ndarray()?, expected);
    }
    Ok(())
}

#[test]
fn equal_functions_from_different_lines_share_a_program() -> Result<()> {
    let device = fresh_device();
    let first = device.jit(|x: Expr1<f32>| 2.0 * x + 1.0);
    let second = device.jit(|input: Expr1<f32>| 2.0 * input + 1.0);
    assert_eq!(first.call(&array![1.0, 2.0])?.to_ndarray()?, second.call(&array![1.0, 2.0])?.to_ndarray()?);
    assert!(device.stats().builds <= 1);
    Ok(())
}
