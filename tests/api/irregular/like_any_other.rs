//! A function of a filtered array gives what it gives for the same rows as an argument.

use arraze::{Result, prelude::*};

use crate::support::{backends, is_close};

type Function = fn(Expr2<f64>) -> Vec<ExprD<f64>>;

/// The first row is dropped and is NaN, and so is the padding, which would show in any result that read it.
fn table(kept: usize) -> (Array2<f64>, Array2<f64>) {
    let rows = Array::from_shape_fn((kept, 3), |(i, j)| ((7 * i + 3 * j) % 11) as f64 - 2.5);
    let mut all = Array::from_elem((13, 3), f64::NAN);
    all.slice_mut(s![1..=2 * kept;2, ..]).assign(&rows);
    (all, rows)
}

/// Compares on the interpreter for each number of rows, and under both schedules for the first.
#[track_caller]
fn assert_alike(sizes: &[usize], f: Function) -> Result<()> {
    for (backend, sizes) in backends().zip([sizes, &sizes[..1], &sizes[..1]]) {
        let filtered = backend.jit(move |x: Expr2<f64>| f(x.filter(x.is_finite().all_axis(Axis(1)))));
        for (all, rows) in sizes.iter().map(|&kept| table(kept)) {
            let results = filtered.call(all)?.into_iter().zip(Device::host().jit(f).call(&rows)?);
            for (number, (actual, expected)) in results.enumerate() {
                let (actual, expected) = (actual.to_ndarray()?, expected.to_ndarray()?);
                let agree =
                    actual.iter().zip(&expected).all(|(&a, &e)| is_close(a, e, 1e-12) || a.is_nan() && e.is_nan());
                let context = format!("{backend}, {} rows, result {number}", rows.nrows());
                assert!(actual.shape() == expected.shape() && agree, "{context}: {actual} should be {expected}");
            }
        }
    }
    Ok(())
}

macro_rules! all {
    ($($array:expr),* $(,)?) => { vec![$($array.cast::<f64>().into_dyn()),*] };
}

const ROWS: Axis = Axis(0);

fn column(x: Expr2<f64>, number: usize) -> Expr1<f64> {
    x.index_axis(Axis(1), number)
}

#[test]
fn pointwise_work_and_broadcasting() -> Result<()> {
    assert_alike(&[4, 0, 1, 6], |x| {
        let v = column(x, 0);
        let outer = v.insert_axis(Axis(1)) * v;
        let other = v.filter(v.ge(v));
        all![
            2.0 * x + x.sum_axis(ROWS),
            outer,
            v + other,
            v.full_like(2.0),
            v.powi(0),
            zeros_like(x),
            x.clamp(x * 0.5, 3.0)
        ]
    })
}

#[test]
fn reductions_and_products() -> Result<()> {
    assert_alike(&[4, 0, 1, 6], |x| {
        let (v, mask) = (column(x, 1), x.gt(0.0));
        all![
            x.sum(),
            x.product_axis(ROWS),
            x.mean(),
            x.var_axis(ROWS, 1),
            x.logsumexp(),
            x.softmax(ROWS),
            x.max_axis(Axis(1))
        ]
        .into_iter()
        .chain(all![mask.all_axis(ROWS), mask.any(), mask.count(), x.t().dot(x), x.matmul(x.t()), v.dot(x)])
        .collect()
    })?;
    assert_alike(&[4, 1], |x| all![x.max_axis(ROWS), (x + 100.0).min(), (-x.abs()).argmax(), x.argmin_axis(ROWS)])
}

#[test]
fn rearrangements() -> Result<()> {
    assert_alike(&[4, 0, 1], |x| {
        let (rows, v) = (x.extent(ROWS), column(x, 2));
        let joined = concatenate(ROWS, [v, arange(2).cast(), v.filter(v.gt(0.0)), v]);
        all![
            x.t(),
            x.flatten(),
            x.t().flatten(),
            x.reshape((3, rows)),
            joined,
            stack(Axis(1), [v, -v]),
            ravel((x.t(), v))
        ]
    })
}

#[test]
fn slices() -> Result<()> {
    assert_alike(&[4, 3, 6], |x| {
        let v = column(x, 0);
        let differences = v.slice(s![1..]) - v.slice(s![..-1]);
        let [a, b] = v.slice(s![..;-1]).narrow(ROWS, 1, 2).unstack();
        all![
            differences,
            x.slice(s![..;-2, 1..]),
            x.slice(s![-1, ..]),
            v.slice(s![-3..-1]),
            v.slice(s![..2]),
            v.slice(s![2..-2])
        ]
        .into_iter()
        .chain(all![x.index_axis(ROWS, 2), v.slice(s![1..;3, NewAxis]), v.slice(s![-2]), a - b])
        .collect()
    })
}

#[test]
fn borders() -> Result<()> {
    assert_alike(&[3, 1, 2], |x| {
        let boundaries = [Boundary::Constant(9.0), Boundary::Edge, Boundary::Reflect, Boundary::Wrap];
        let both = |boundary| {
            all![x.pad([[4, 2], [0, 1]], boundary), x.at_offset([2, -1], boundary), x.at_offset([-7, 0], boundary)]
        };
        let smooth = column(x, 0).stencil(Boundary::Wrap, |w| w.at([-1]) - w.at([1]) + w.at([0]));
        boundaries.into_iter().flat_map(both).chain(all![smooth]).collect()
    })
}

#[test]
fn gathers_and_scatters() -> Result<()> {
    assert_alike(&[4, 0, 1], |x| {
        let (v, counts) = (column(x, 0), arange(x.extent(ROWS)));
        let bins = v.abs().cast::<i32>() % 3;
        let backwards = x.extent(ROWS).cast::<i32>() - 1 - counts;
        all![
            x.take(ROWS, backwards),
            x.take_or(ROWS, arange(6), -1.0),
            v.at_or(3, 0.5),
            bins.bincount(3),
            bins.one_hot::<f64>(3)
        ]
        .into_iter()
        .chain(all![Expr2::zeros((3, 3)).scatter_add(bins, x), v.scatter(backwards, v), x.segment_sum(counts / 2, 3)])
        .chain(all![
            v.histogram(4, -3.0, 8.0),
            v.sort(ROWS).searchsorted(arange(9).cast()),
            v.with_at(backwards, 2.0 * v)
        ])
        .collect()
    })
}

#[test]
fn scans_and_sorts() -> Result<()> {
    assert_alike(&[5, 0, 1], |x| {
        let v = column(x, 1);
        let later = Scan::along(ROWS).reverse().exclusive().segmented(v.gt(3.0));
        let segments = arange(x.extent(ROWS)) / 2;
        all![
            x.cumsum(ROWS),
            x.sort(ROWS),
            v.argsort(ROWS),
            x.sort_by_key(v),
            v.abs().unique(),
            x.reduce(ROWS, 1.0, |a, b| a * b)
        ]
        .into_iter()
        .chain(all![v.scan_with(later, 0.0, |a, b| a + b), v.reduce_segments(segments, 4, 1.0, |a, b| a * b)])
        .collect()
    })?;
    assert_alike(&[4, 2], |x| {
        let (greatest, positions) = x.top_k(ROWS, 2);
        all![greatest, positions, Key::new(3).permutation(x.extent(ROWS))]
    })
}

#[test]
fn maps_loops_and_derivatives() -> Result<()> {
    assert_alike(&[4, 0, 1], |x| {
        let v = column(x, 0);
        let (total, running) = fold_map(x, Expr1::zeros(1), |total, row| (total + row, total.sum()));
        let relaxed = iterate(3, Expr1::zeros(1), |u| 0.5 * (u + v) - u.sum());
        let (value, tangent) = jvp(v, v * v, |v| v.sin() * v.mean());
        all![vmap(x, |row| row.sum() * v), v.zip_with(v, |a, b| a * b), total, running, relaxed, value, tangent]
            .into_iter()
            .chain(all![grad(x, |x| x.softmax(ROWS).t().dot(x).sum()), vjp(v, |v| v.cumsum(ROWS)).1(v)])
            .chain(all![expand(v, v.gt(0.0).cast::<u8>() * 2, |a, k| a + k.cast::<f64>())])
            .collect()
    })
}
