//! Sorts, against the standard library's stable sort.

use std::cmp::Ordering;

use arraze::{Result, prelude::*};

use crate::{
    scans::last_kernel,
    support::{assert_snapshot, backends},
};

/// The order of arraze's sorts: NaN is last.
fn order<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    a.partial_cmp(b).unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
}

/// Sorts arrays of these shapes along their middle axis. `bits` tells apart the elements that tie.
fn check<T: Element>(shapes: &[(usize, usize, usize)], draw: fn(u64) -> T, bits: fn(T) -> u64) -> Result<()> {
    for backend in backends() {
        // Of one array, the sort would only follow the positions.
        let sort = backend.jit(|x: Expr3<T>, same: Expr3<T>| (x.sort(Axis(1)), same.argsort(Axis(1))));
        for &shape in shapes {
            let mut random = fastrand::Rng::with_seed(shape.1 as u64);
            let x = Array3::from_shape_simple_fn(shape, || draw(random.u64(..)));
            let (sorted, positions) = download(&sort.call((&x, &x))?).wait()?;
            let results = sorted.lanes(Axis(1)).into_iter().zip(positions.lanes(Axis(1)));
            for (lane, (sorted, positions)) in x.lanes(Axis(1)).into_iter().zip(results) {
                let mut expected: Vec<usize> = (0..lane.len()).collect();
                expected.sort_by(|&a, &b| order(&lane[a], &lane[b]));
                assert!(positions.iter().map(|&at| at as usize).eq(expected.iter().copied()), "{shape:?}, {backend}");
                assert!(sorted.iter().zip(expected).all(|(&x, at)| bits(x) == bits(lane[at])), "{shape:?}, {backend}");
            }
        }
    }
    Ok(())
}

/// Any float at all, and often one of the few that tie.
fn float(word: u64) -> f64 {
    let special = [0.0, -0.0, f64::NAN, -f64::NAN, f64::INFINITY, -f64::INFINITY, 1.0, 1e-40];
    special.get(word as usize % 24).copied().unwrap_or_else(|| f32::from_bits((word >> 32) as u32).into())
}

#[test]
fn floats_sort_stably_at_any_size_and_along_any_axis() -> Result<()> {
    let lengths = [0, 1, 2, 3, 64, 65, 1023, 1024, 1025, 3840, 3841, 70_001].map(|len| (1, len, 1));
    let batches = [(700, 5, 1), (3, 100, 4), (3, 4001, 1), (0, 9, 1), (1, 1100, 2)];
    check(&[&lengths[..], &batches].concat(), |word| float(word) as f32, |x| x.to_bits().into())
}

#[test]
fn each_kind_of_key_sorts() -> Result<()> {
    let shapes = [(2, 50, 1), (1, 4500, 1)];
    check(&shapes, |word| float(word) * (1.0 + f64::EPSILON * (word >> 62) as f64), f64::to_bits)?;
    check(&shapes, |word| word as i64 >> (word % 64), |x| x as u64)?;
    check(&shapes, |word| word as i8, |x| x as u64)?;
    check(&shapes, |word| word as u16, u64::from)?;
    check(&shapes, |word| word % 3 == 0, u64::from)
}

#[test]
fn rows_follow_their_keys_and_the_top_comes_first() -> Result<()> {
    for backend in backends() {
        let f = backend.jit(|keys: Expr1<f32>, rows: Expr2<u8>| {
            ((rows, arange(keys.len())).sort_by_key(keys), keys.top_k(Axis(0), 3), keys.sort(Axis(0)))
        });
        let arguments = (&array![2.0, 7.0, -1.0, 7.0], &array![[0, 1], [2, 3], [4, 5], [6, 7]]);
        let (table, top, sorted) = download(&f.call(arguments)?).wait()?;
        assert_eq!(table, (array![[4, 5], [0, 1], [2, 3], [6, 7]], array![2, 0, 1, 3]), "{backend}");
        assert_eq!((top, sorted), ((array![7.0, 7.0, 2.0], array![1, 3, 0]), array![-1.0, 2.0, 7.0, 7.0]), "{backend}");
    }
    Ok(())
}

#[test]
fn derivatives_follow_the_order() -> Result<()> {
    let f = Device::host().jit(|x: Expr2<f64>| {
        let tops = vmap(x, |row| row.top_k(Axis(0), 2).0.product());
        (x.sin().sort(Axis(0)) * x, tops, x.sort_by_key(tops).cumsum(Axis(0)))
    });
    f.check_gradients(&Array2::from_shape_fn((3, 4), |(row, column)| ((row * 4 + column) as f64).cos()), 2)
}

#[test]
fn too_many_of_the_top_are_an_error() {
    let error = Device::host().jit(|x: Expr1<i32>| x.top_k(Axis(0), 4)).call(&array![1, 2, 3]).unwrap_err();
    assert!(error.to_string().contains("`top_k` asks for more elements than there are"), "{error}");
}

#[test]
fn every_pass_of_a_long_sort_shares_its_kernels() -> Result<()> {
    for (name, target) in [("cpu", Target::cpu()), ("gpu", Target::gpu())] {
        let explanation =
            Device::offline(target).jit(|x: Expr1<f32>| x.sort(Axis(0))).explain(&Array1::zeros(1 << 20))?;
        assert!(explanation.kernels().len() <= 5, "{explanation}");
        assert_snapshot(&format!("kernel_sort_{name}"), last_kernel(&explanation));
    }
    Ok(())
}
