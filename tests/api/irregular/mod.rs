//! Arrays whose length the data decide.

mod like_any_other;
mod mistakes;

use arraze::{Result, prelude::*};

use crate::support::{assert_close, assert_identical, assert_snapshot, backends, device, fresh_device, on_host};

#[test]
fn filter_partition_and_nonzero_keep_their_order_at_every_size() -> Result<()> {
    for backend in backends() {
        let split = backend.jit(|x: Expr1<i32>, pairs: Expr2<i32>| {
            let is_chosen = (x % 3).eq(0);
            ((x, pairs).filter(is_chosen), x.partition(is_chosen).1, is_chosen.nonzero())
        });
        for len in [0, 1, 2, 257, 70_001] {
            let x = Array::from_shape_fn(len, |i| (i * i % 1009) as i32);
            let pairs = Array::from_shape_fn((len, 2), |(i, j)| (2 * i + j) as i32);
            let (chosen, others): (Vec<_>, Vec<_>) = (0..len).partition(|&i| x[i] % 3 == 0);
            let ((kept, rows), rest, positions) = split.call((&x, &pairs))?;
            assert_eq!(rows.dim()?, (chosen.len(), 2), "{backend}, {len}");
            assert_eq!(kept.to_ndarray()?, x.select(Axis(0), &chosen), "{backend}, {len}");
            assert_eq!(rows.to_ndarray()?, pairs.select(Axis(0), &chosen), "{backend}, {len}");
            assert_eq!(rest.to_ndarray()?, x.select(Axis(0), &others), "{backend}, {len}");
            assert_eq!(positions.to_ndarray()?.mapv(|i| i as usize), arr1(&chosen), "{backend}, {len}");
        }
    }
    assert_eq!(on_host(|mask: Expr2<bool>| mask.t().nonzero(), array![[false, true], [true, true]]), array![1, 2, 3]);
    Ok(())
}

#[test]
fn unique_joins_the_zeros_and_the_nans() -> Result<()> {
    for backend in backends() {
        let unique = backend.jit(|x: Expr1<f32>| x.unique());
        let distinct = unique.call(array![2.0, f32::NAN, 0.0, 2.0, -0.0, f32::NAN, -1.0, 2.0])?;
        assert_identical(&distinct.to_ndarray()?, &array![-1.0, 0.0, 2.0, f32::NAN], &backend);
        assert_eq!(unique.call(Array1::zeros(0))?.dim()?, 0, "{backend}");
    }
    assert_identical(&on_host(|x: Expr1<f64>| x.unique(), array![f64::NAN]), &array![f64::NAN], "one element");
    Ok(())
}

#[test]
fn a_result_with_a_computed_length_is_an_argument_like_any_other() -> Result<()> {
    for backend in backends() {
        let positive = backend.jit(|x: Expr1<f32>| x.filter(x.gt(0.0)));
        let total = backend.jit(|x: Expr1<f32>| (x.sum(), scalar(x.len() as i32)));
        for (x, expected) in [(array![3.0, -1.0, 4.0], (7.0, 2)), (array![-3.0, -1.0, -4.0], (0.0, 0))] {
            let kept = positive.call(&x)?;
            assert_eq!(download::<Expr1<f32>>(&kept).wait()?.len(), expected.1 as usize, "{backend}");
            let (sum, len) = total.call(kept)?;
            assert_eq!((sum.to_scalar()?, len.to_scalar()?), expected, "{backend}");
        }
    }
    Ok(())
}

#[test]
fn a_bounded_length_is_not_read_until_it_is_needed() -> Result<()> {
    let device = fresh_device();
    let kept = device.jit(|x: Expr1<f32>| x.filter(x.gt(0.0)).exp()).call(array![0.5, -1.0, 1.0, -2.0])?;
    assert_eq!(device.stats().downloaded_bytes, 0);
    assert_close(&kept.to_ndarray()?, &array![0.5_f32, 1.0].exp(), 1e-6, "kept");
    assert_eq!(device.stats().downloaded_bytes, 8 + 2 * 4, "the length and the real elements");
    Ok(())
}

#[test]
fn expand_grows_and_shrinks_with_its_counts() -> Result<()> {
    for backend in backends() {
        let ranges = backend
            .jit(|start: Expr1<i32>, counts: Expr1<u16>| expand(start, counts, |start, k| start + k.cast::<i32>()));
        for counts in [[2, 0, 3], [0, 0, 0], [1, 5000, 0], [64, 0, 0], [0, 64, 1], [0, 0, 1]] {
            let starts = [10, 10_000, -7];
            let expected = starts.iter().zip(counts).flat_map(|(&start, count)| start..start + i32::from(count));
            let all = ranges.call((arr1(&starts), &arr1(&counts)))?.to_ndarray()?;
            assert_eq!(all, Array::from_iter(expected), "{backend}, {counts:?}");
        }
        assert_eq!(ranges.call((Array1::zeros(0), Array1::zeros(0)))?.dim()?, 0, "{backend}");
    }
    Ok(())
}

#[test]
fn one_huge_count_is_shared_among_work_items() -> Result<()> {
    let total = device().jit(|counts: Expr1<i32>| expand(arange(3), counts, |row, k| (row + k).cast::<i64>()).sum());
    let counts = array![1, 10_000_000, 0];
    assert_eq!(total.call(&counts)?.to_scalar()?, 10_000_000 * 10_000_001 / 2);
    // The copies are the points of one parallel reduction, and are never stored.
    let total = total.with_target(Target::gpu());
    // Only a call finds how much room the copies need.
    assert_eq!(total.call(&counts)?.to_scalar()?, 10_000_000 * 10_000_001 / 2);
    let plan = total.explain(&counts)?;
    assert!(plan.peak_bytes() < 1 << 20);
    let groups = |launch: &str| launch.strip_suffix(" work-items")?.rsplit(' ').nth(2)?.parse::<usize>().ok();
    assert!(plan.to_string().lines().filter_map(groups).max() >= Some(64), "{plan}");
    Ok(())
}

#[test]
fn an_expansion_is_expanded_again_and_indexed_past_the_first_guess() -> Result<()> {
    for backend in backends() {
        let nested = backend.jit(|n: Expr0<i32>| {
            let lengths = expand(arange(1), n.broadcast(1), |_, k| k);
            let all = expand(lengths, lengths, |len, k| len - k);
            (all.extent(Axis(0)).cast::<i32>(), all.at(4949), lengths.at(99))
        });
        let (len, last, longest) = nested.call(100)?;
        assert_eq!((len.to_scalar()?, last.to_scalar()?, longest.to_scalar()?), (4950, 1, 99), "{backend}");
        assert!(nested.call(99)?.1.wait().is_err(), "{backend}");
    }
    Ok(())
}

#[test]
fn a_sums_bits_do_not_depend_on_earlier_calls() -> Result<()> {
    let sum = device().jit(|len: Expr0<i32>| arange(len).cast::<f32>().sin().sum());
    let first = sum.call(3000)?.to_scalar()?;
    sum.call(100_000)?.wait()?;
    assert_eq!(sum.call(3000)?.to_scalar()?.to_bits(), first.to_bits());
    Ok(())
}

#[test]
fn a_computed_number_is_a_length() {
    let make = |rows: Expr0<u8>, x: Expr1<i32>| {
        let table = x.broadcast((rows, 3)) + arange(rows).insert_axis(Axis(1));
        (table, table.t(), x.narrow(Axis(0), 1, rows), x.bincount(rows * 2), Key::new(1).bits((2, rows)))
    };
    let (table, turned, run, counts, bits) = on_host(make, (2, array![1, 3, 3]));
    assert_eq!((table.view(), turned.t()), (array![[1, 3, 3], [2, 4, 4]].view(), table.view()));
    assert_eq!((run, counts), (array![3, 3], array![0, 1, 0, 2]));
    assert_eq!(bits, on_host(|| Key::new(1).bits((2, 2)), ()));
}

#[test]
fn gradients_flow_to_the_kept_rows_alone() -> Result<()> {
    for backend in backends() {
        let gradient = backend.jit(|x: Expr2<f64>, w: Expr1<f64>| {
            grad((x, w), |(x, w)| x.filter(x.is_finite().all_axis(Axis(1))).dot(w).ln().mean())
        });
        let (dx, dw) = gradient.call((array![[f64::NAN, 1.0], [1.0, 1.0], [0.0, 2.0]], array![3.0, 1.0]))?;
        assert_close(&dx.to_ndarray()?, &array![[0.0, 0.0], [0.375, 0.125], [0.75, 0.25]], 1e-15, &backend);
        assert_close(&dw.to_ndarray()?, &array![0.125, 0.625], 1e-15, &backend);
    }
    Ok(())
}

#[test]
fn each_row_of_a_map_filters_on_its_own() -> Result<()> {
    for backend in backends() {
        let means = backend.jit(|x: Expr2<f32>| vmap(x, |row| row.filter(row.gt(0.0)).mean()));
        let means = means.call(array![[1.0, -1.0, 3.0], [-1.0, -1.0, -1.0], [-5.0, 5.0, 0.0]])?;
        assert_identical(&means.to_ndarray()?, &array![2.0, f32::NAN, 5.0], &backend);
    }
    Ok(())
}

#[test]
fn padding_raises_no_fault_and_runs_no_loop() -> Result<()> {
    for backend in backends() {
        let f = backend.jit(|x: Expr1<i32>, table: Expr1<i32>| {
            let kept = x.filter(x.ge(0));
            // It would never end on a negative number.
            let steps = kept.mapv(|n| while_loop((n, scalar(0)), |(n, _)| n.ne(0), |(n, k)| (n >> 1, k + 1)).1);
            (table.at(kept), kept.mapv(|i| table.at(i)), steps)
        });
        for (x, expected) in
            [(array![-9, 2, -1, 0], [array![30, 10], array![2, 0]]), (array![-1, -2, -3, -4], [array![], array![]])]
        {
            let (direct, mapped, steps) = f.call((x, array![10, 20, 30]))?;
            assert_eq!([mapped.to_ndarray()?, steps.to_ndarray()?], expected, "{backend}");
            assert_eq!(direct.to_ndarray()?, expected[0], "{backend}");
        }
    }
    Ok(())
}

#[test]
fn a_branch_that_is_not_taken_raises_no_fault_under_nested_maps_of_filtered_rows() {
    let f = |x: Expr1<i32>, i: Expr0<i32>| {
        let kept = x.filter(x.gt(0));
        kept.mapv(|a| kept.mapv(|b| a * b + cond(i.lt(3), || x.at(i), || i)).sum())
    };
    assert_eq!(on_host(f, (array![1, -1, 2], 7)), array![17, 20]);
}

#[test]
fn a_gather_from_an_empty_array_keeps_the_lengths_of_its_other_axes() {
    let f = |x: Expr1<i32>, i: Expr1<i32>| {
        let none = x.filter(x.gt(0)).insert_axis(Axis(0)).slice(s![..0, ..]);
        (none.take_or(Axis(0), i, 5), none.take_along_axis(Axis(0), i.slice(s![..0]).insert_axis(Axis(1))))
    };
    assert_eq!(on_host(f, (array![1, -1, 2], array![0])), (array![[5, 5]], Array2::zeros((0, 2))));
}

#[test]
fn the_graph_of_a_filtered_mean_has_only_ordinary_nodes() -> Result<()> {
    let mean = Device::offline(Target::gpu()).jit(|x: Expr1<f32>| x.filter(x.gt(0.0)).mean());
    let text = mean.explain(Array1::zeros(1000))?.to_string();
    let graph = text.split("\n\n").next().unwrap();
    assert!(graph.contains("select") && !graph.contains("placeholder"), "{graph}");
    assert_snapshot("graph_filtered_mean", graph);
    Ok(())
}
