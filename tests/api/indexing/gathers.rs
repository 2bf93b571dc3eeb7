//! Reading at computed positions.

use arraze::{Result, prelude::*};

use super::{positions, whole};
use crate::support::backends;

#[test]
fn take_is_ndarrays_select_along_each_axis_of_any_layout() -> Result<()> {
    let takes = |x: Expr3<f32>, i: Expr1<i32>| {
        let along = [0, 1, 2].map(|axis| x.take(Axis(axis), i));
        (along, x.t().slice(s![..;-1, 1.., ..]).take(Axis(0), i), (x * 2.0).take(Axis(1), i).sum_axis(Axis(1)))
    };
    let (dense, turned, i) = (whole((19, 21, 37)), whole((37, 21, 19)), positions(45, 19));
    let rows: Vec<usize> = i.iter().map(|&i| i as usize).collect();
    for backend in backends() {
        for x in [dense.view(), turned.t()] {
            let (along, viewed, summed) = download(backend.jit(takes).call((&x, &i))?).wait()?;
            (0..3).for_each(|axis| assert_eq!(along[axis], x.select(Axis(axis), &rows), "{backend}, axis {axis}"));
            assert_eq!(viewed, x.t().slice(s![..;-1, 1.., ..]).select(Axis(0), &rows), "{backend}");
            assert_eq!(summed, (&x * 2.0).select(Axis(1), &rows).sum_axis(Axis(1)), "{backend}");
        }
    }
    Ok(())
}

#[test]
fn positions_may_be_of_any_rank_and_may_be_computed() -> Result<()> {
    let reads = |x: Expr2<i32>, i: Expr1<u8>, k: Expr0<i64>| {
        let (column, row) = (i.insert_axis(Axis(1)), i.insert_axis(Axis(0)));
        let greatest = x.take_along_axis(Axis(1), x.argmax_axis(Axis(1)).insert_axis(Axis(1)));
        let parts = (x.index_axis(Axis(1), k), x.narrow(Axis(1), k, 2), x.with_index_axis(Axis(0), k, -1));
        (x.at([column, row]), x.at([2, 0]), greatest, parts, x.gt(4).take(Axis(0), i), i.at(i.at(i)))
    };
    let x = array![[1, 9, 3], [4, 5, 6], [7, 2, 0]];
    for backend in backends() {
        let (pairs, one, greatest, parts, mask, chased) =
            download(backend.jit(reads).call((&x, &array![2, 0, 0], 1))?).wait()?;
        assert_eq!(pairs, array![[0, 7, 7], [3, 1, 1], [3, 1, 1]], "{backend}");
        assert_eq!((one.into_scalar(), greatest), (7, array![[9], [6], [7]]), "{backend}");
        assert_eq!((parts.0, parts.1), (array![9, 5, 2], array![[9, 3], [5, 6], [2, 0]]), "{backend}");
        assert_eq!(parts.2, array![[1, 9, 3], [-1, -1, -1], [7, 2, 0]], "{backend}");
        assert_eq!(mask, array![[true, false, false], [false, true, false], [false, true, false]], "{backend}");
        assert_eq!(chased, array![2, 0, 0], "{backend}");
    }
    Ok(())
}

#[test]
fn a_guarded_read_fills_whatever_is_out_of_range_at_full_width() -> Result<()> {
    let reads = |x: Expr1<i32>, wide: Expr1<i64>| {
        let matrix = stack(Axis(0), [x, x]);
        let rows = matrix.take_or(Axis(1), wide, -1).index_axis(Axis(0), 1);
        let (empty, narrow) = (x.slice(s![..0]).at_or(wide, -1), x.at_or(wide.cast::<i8>(), -1));
        [x.at_or(wide, -1), x.at_or(wide.cast::<u64>(), -1), rows, matrix.at_or([wide, wide], -1), narrow, empty]
    };
    let wide = array![0, 2, 3, -1, (1 << 32) + 1, i64::MIN, i64::MAX];
    for backend in backends() {
        let [signed, unsigned, rows, pairs, narrow, empty] =
            download(backend.jit(reads).call((&array![10, 20, 30], &wide))?).wait()?;
        for found in [signed, unsigned, rows] {
            assert_eq!(found, array![10, 30, -1, -1, -1, -1, -1], "{backend}");
        }
        assert_eq!(pairs, array![10, -1, -1, -1, -1, -1, -1], "{backend}");
        assert_eq!(narrow, array![10, 30, -1, -1, 20, 10, -1], "{backend}");
        assert_eq!(empty, Array1::from_elem(7, -1), "{backend}");
    }
    Ok(())
}

#[test]
fn searchsorted_counts_the_lesser_elements_at_every_length() -> Result<()> {
    let values = array![f32::NEG_INFINITY, -0.0, 0.5, 1.0, 2.0, 40.0, 127.0, f32::INFINITY, f32::NAN];
    for backend in backends() {
        let search = backend.jit(|sorted: Expr1<f32>, values: Expr1<f32>| sorted.searchsorted(values));
        for len in [0, 1, 2, 3, 4, 5, 6, 7, 255, 256, 257] {
            let sorted = Array1::from_shape_fn(len, |i| if i == 256 { f32::NAN } else { (i / 2) as f32 });
            let less =
                |value: f32| sorted.iter().filter(|x| **x < value || value.is_nan() && !x.is_nan()).count() as i32;
            assert_eq!(search.call((&sorted, &values))?.to_ndarray()?, values.mapv(less), "{backend}, {len} elements");
        }
    }
    Ok(())
}

#[test]
fn windows_and_one_hot_rows_are_as_ndarray_gives_them() -> Result<()> {
    let shapes = |x: Expr2<f32>, labels: Expr1<u16>| {
        ([(0, 1), (0, 5), (1, 3)].map(|(axis, size)| x.axis_windows(Axis(axis), size)), labels.one_hot::<f32>(3))
    };
    let x = whole((5, 40));
    for backend in backends() {
        let (windows, hot) = download(backend.jit(shapes).call((&x, &array![2, 0]))?).wait()?;
        assert_eq!(windows[0], x.view().insert_axis(Axis(2)), "{backend}");
        assert_eq!(windows[1], x.t().insert_axis(Axis(0)), "{backend}");
        assert_eq!(windows[2], Array3::from_shape_fn((5, 38, 3), |(i, j, k)| x[[i, j + k]]), "{backend}");
        assert_eq!(hot, array![[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]], "{backend}");
    }
    Ok(())
}

#[test]
fn empty_arrays_are_gathered_and_scattered() -> Result<()> {
    let all = |x: Expr2<f32>, i: Expr1<i32>| {
        let rows = x.take(Axis(0), i);
        (rows, x.scatter(i, rows), x.scatter_add(i, rows), rows.segment_sum(i, x.nrows()), i.bincount(x.nrows()))
    };
    for backend in backends() {
        for (shape, len) in [((3, 2), 0), ((0, 2), 0), ((3, 0), 20)] {
            let (x, i) = (whole(shape), Array1::zeros(len));
            let (rows, written, added, sums, counts) = download(backend.jit(all).call((&x, &i))?).wait()?;
            assert_eq!((rows.dim(), &written, &added), ((len, shape.1), &x, &x), "{backend}");
            assert_eq!((sums, counts.sum()), (Array2::zeros(shape), len as i32), "{backend}");
        }
    }
    Ok(())
}
