//! Scans and reductions by associative functions, against plain loops.

use arraze::{ErrorKind, Explanation, Result, prelude::*};

use crate::support::{assert_close, assert_identical, assert_snapshot, backends, schedules};

/// Composes the maps `y -> a * y + b`. It is exact in wrapping integers, and shows any operand out of order.
fn compose<N: Copy>(mul: fn(N, N) -> N, add: fn(N, N) -> N) -> impl Fn((N, N), (N, N)) -> (N, N) + Copy {
    move |(a, b), (c, d)| (mul(a, c), add(mul(b, c), d))
}

type Maps<D> = (Expr<i32, D>, Expr<i32, D>);

fn traced(first: Maps<Ix0>, second: Maps<Ix0>) -> Maps<Ix0> {
    compose::<Expr0<i32>>(|a, b| a * b, |a, b| a + b)(first, second)
}

fn plain(first: (i32, i32), second: (i32, i32)) -> (i32, i32) {
    compose(i32::wrapping_mul, i32::wrapping_add)(first, second)
}

/// Random maps. Their factors are odd, so that no product forgets its first terms.
fn maps<D: Dimension>(shape: D) -> Array<(i32, i32), D> {
    let mut random = fastrand::Rng::with_seed(shape.size() as u64);
    Array::from_shape_simple_fn(shape, || (random.i32(..) | 1, random.i32(..)))
}

fn unzip<D: Dimension>(pairs: &Array<(i32, i32), D>) -> (Array<i32, D>, Array<i32, D>) {
    (pairs.mapv(|pair| pair.0), pairs.mapv(|pair| pair.1))
}

#[test]
fn a_function_that_does_not_commute_works_on_any_axis_and_size() -> Result<()> {
    let lengths = [0, 1, 2, 31, 33, 65, 257, 2049, 4097, 70_001].map(|len| (1, len, 1));
    let short_rows = [(700, 2, 1), (333, 3, 1), (301, 2, 3), (300, 9, 1), (90, 20, 1), (70, 33, 2), (3, 5, 7)];
    let long_rows = [(5, 4100, 1), (70, 4100, 1), (2, 4500, 3), (1, 9000, 5), (1, 4200, 17), (1, 40_000, 3)];
    let wide_rows = [(2, 130, 37), (1, 65, 4099), (9, 4200, 9), (0, 4, 2)];
    for backend in backends() {
        let f = backend.jit(|x: Maps<Ix3>| (x.scan(Axis(1), (1, 0), traced), x.reduce(Axis(1), (1, 0), traced)));
        for (outer, len, inner) in [&lengths[..], &short_rows, &long_rows, &wide_rows].concat() {
            let mut pairs = maps(Ix3(outer, len, inner));
            let got = download(&f.call(unzip(&pairs))?).wait()?;
            let totals = pairs.fold_axis(Axis(1), (1, 0), |&total, &next| plain(total, next));
            pairs.accumulate_axis_inplace(Axis(1), |&before, next| *next = plain(before, *next));
            assert!(got == (unzip(&pairs), unzip(&totals)), "{:?}, {backend}", pairs.dim());
        }
    }
    Ok(())
}

#[test]
fn scans_may_be_exclusive_reversed_and_segmented() -> Result<()> {
    const FORMS: [[bool; 3]; 8] = {
        let (t, f) = (true, false);
        [[f, f, f], [f, f, t], [f, t, f], [f, t, t], [t, f, f], [t, f, t], [t, t, f], [t, t, t]]
    };
    let pairs = maps(Ix1(300));
    let starts = pairs.mapv(|(_, b)| b % 9 == 0);
    let expected = FORMS.map(|[is_exclusive, is_reversed, is_segmented]| {
        let is_edge = |at: usize| at == 0 || at == pairs.len() || is_segmented && starts[at];
        unzip(&Array::from_shape_fn(pairs.len(), |at| {
            let run = match is_reversed {
                true => at + usize::from(is_exclusive)..(at + 1..).find(|&end| is_edge(end)).unwrap(),
                false => (0..=at).rfind(|&start| is_edge(start)).unwrap()..at + usize::from(!is_exclusive),
            };
            run.fold((1, 0), |total, at| plain(total, pairs[at]))
        }))
    });
    for backend in backends() {
        let f = backend.jit(|x: Maps<Ix1>, starts: Expr1<bool>| {
            FORMS.map(|[is_exclusive, is_reversed, is_segmented]| {
                let scan = Scan::along(Axis(0));
                let scan = if is_exclusive { scan.exclusive() } else { scan };
                let scan = if is_reversed { scan.reverse() } else { scan };
                x.scan_with(if is_segmented { scan.segmented(starts) } else { scan }, (1, 0), traced)
            })
        });
        assert_eq!(download(&f.call((unzip(&pairs), &starts))?).wait()?, expected, "{backend}");
    }
    Ok(())
}

#[test]
fn segments_reduce_to_one_row_each() -> Result<()> {
    for backend in backends() {
        let digits = |(a, scale): (Expr0<i32>, Expr0<i32>), (b, shift): (Expr0<i32>, _)| (a * shift + b, scale * shift);
        let f = backend.jit(move |x: Expr2<i32>, segments: Expr1<u8>| {
            (x, x.full_like(10)).reduce_segments(segments, 4, (0, 1), digits).0
        });
        let x = array![[1, 2], [3, 4], [5, 6], [7, 8]];
        let numbers = f.call((&x, &array![0, 2, 2, 2]))?.to_ndarray()?;
        assert_eq!(numbers, array![[1, 2], [0, 0], [357, 468], [0, 0]], "{backend}");
        let error = f.call((&x, &array![0, 2, 1, 2])).and_then(|numbers| numbers.to_ndarray()).unwrap_err();
        assert!(error.to_string().contains("the segment numbers of `reduce_segments` decrease"), "{error}");
    }
    Ok(())
}

#[test]
fn running_sums_are_exact_beside_every_boundary() -> Result<()> {
    for backend in schedules() {
        let f = backend.jit(|x: Expr1<i64>| x.cumsum(Axis(0)));
        for len in (0..=1100).chain([65_535, 65_536, 65_537]) {
            let sums = f.call(&Array1::from_iter(1..=len))?.to_ndarray()?;
            assert!(sums.iter().copied().eq((1..=len).map(|n| n * (n + 1) / 2)), "{len}, {backend}");
        }
    }
    Ok(())
}

#[test]
fn long_running_sums_are_accurate_and_repeat() -> Result<()> {
    const LEN: usize = 1 << 21;
    for backend in schedules() {
        let f = backend.jit(|x: Expr1<f32>| x.cumsum(Axis(0)));
        let exact = Array1::from_shape_fn(LEN, |at| f64::from(0.1_f32) * (at + 1) as f64);
        assert_close(&f.call(&Array1::from_elem(LEN, 0.1))?.to_ndarray()?, &exact, 2e-6, &backend);
        let wild = Array1::from_shape_fn(300_000, |at| (at as f32).sin() * 10_f32.powi(at as i32 % 7));
        let first = f.call(&wild)?.to_ndarray()?;
        for _ in 0..5 {
            assert!(f.call(&wild)?.to_ndarray()? == first, "{backend}");
        }
    }
    Ok(())
}

#[test]
fn a_running_extreme_is_nan_from_the_first_nan_on() -> Result<()> {
    let positions = [0, 1, 255, 256, 999];
    let x = Array2::from_shape_fn((5, 1000), |(row, at)| if at == positions[row] { f32::NAN } else { 1.0 });
    let expected = Array2::from_shape_fn((5, 1000), |(row, at)| if at >= positions[row] { f32::NAN } else { 1.0 });
    for backend in backends() {
        let f = backend.jit(|x: Expr2<f32>| [x.cummax(Axis(1)), x.t().cummin(Axis(0)).t()]);
        download(&f.call(&x)?).wait()?.iter().for_each(|running| assert_identical(running, &expected, &backend));
    }
    Ok(())
}

#[test]
fn a_function_may_capture_scalars_mix_types_and_be_stabilised() -> Result<()> {
    for backend in backends() {
        let f = backend.jit(|x: Expr1<f32>, limits: Expr1<f32>| {
            let first_best = (x, arange(x.len()))
                .reduce(Axis(0), (f32::NEG_INFINITY, 0), |(a, i), (b, j)| (a.maximum(b), b.gt(a).select(j, i)));
            let capped = x.scan(Axis(0), 0.0, |a, b| (a + b).minimum(limits.sum()));
            let seen = x.gt(450.0).scan(Axis(0), false, |a, b| a | b);
            let logs = x.scan(Axis(0), f32::NEG_INFINITY, |a, b| (a.exp() + b.exp()).ln());
            (first_best.1, capped, seen, logs, x.zip_with(limits.sum(), |a, b| a - b))
        });
        let (best, capped, seen, logs, zipped) =
            download(&f.call((&array![1.0, 500.0, 500.0], &array![300.0, 400.0]))?).wait()?;
        assert_eq!((best, capped, seen), (arr0(1), array![1.0, 501.0, 700.0], array![false, true, true]), "{backend}");
        assert_close(&logs, &array![1.0, 500.0, 500.693_15], 1e-6, &backend);
        assert_eq!(zipped, array![-699.0, -200.0, -200.0], "{backend}");
    }
    Ok(())
}

#[test]
fn the_gradient_of_a_running_product_is_right_at_zeros() -> Result<()> {
    for backend in backends() {
        let f = backend.jit(|rows: Expr2<f32>| vmap(rows, |x| grad(x, |x| x.cumprod(Axis(0)).sum())));
        let gradients = f.call(&array![[3.0, 0.0, 5.0, 2.0], [3.0, 0.0, 5.0, 0.0]])?.to_ndarray()?;
        assert_eq!(gradients, array![[1.0, 48.0, 0.0, 0.0], [1.0, 18.0, 0.0, 0.0]], "{backend}");
    }
    Ok(())
}

#[test]
fn derivatives_of_scans_match_differences_to_second_order() -> Result<()> {
    type Grid = Expr2<f64>;
    let functions: [fn(Grid, Expr0<f64>) -> Grid; 7] = [
        |x, _| x.sin().cumsum(Axis(1)).sin(),
        |x, _| x.cumprod(Axis(0)),
        |x, _| (x.sin(), x * x).scan(Axis(1), (1.0, 0.0), |(a, b), (c, d)| (a * c, b * c + d)).1,
        |x, c| x.scan_with(Scan::along(Axis(1)).reverse().exclusive(), 0.0, |a, b| a + b + c * a * b),
        |x, _| x.scan_with(Scan::along(Axis(1)).segmented(arange(5).eq(2)), 1.0, |a, b| a * b),
        |x, _| x * x.reduce(Axis(0), 0.0, |a, b| a.hypot(b)),
        |x, _| x.slice(s![..1, ..]).cummax(Axis(0)) * x.cummin(Axis(1)),
    ];
    let x = Array2::from_shape_fn((3, 5), |(row, column)| ((row * 5 + column) as f64).sin() + 0.1);
    for function in functions {
        Device::host().jit(function).check_gradients((&x, 0.3), 2)?;
    }
    Ok(())
}

#[test]
fn a_nan_stays_in_its_segment_in_a_gradient() -> Result<()> {
    let f = Device::host().jit(|x: Expr1<f32>| {
        let scan = Scan::along(Axis(0)).segmented(arange(4).eq(2));
        grad(x, |x| x.scan_with(scan, 1.0, |a, b| a * b).slice(s![2..]).sum())
    });
    assert_eq!(f.call(&array![f32::NAN, 1.0, 2.0, 3.0])?.to_ndarray()?.slice(s![2..]), array![4.0, 2.0]);
    Ok(())
}

#[test]
fn mistakes_name_their_cause() {
    type Vector = Expr1<f32>;
    type Mistake = fn(Vector) -> Vector;
    let mistakes: [(Mistake, &str); 5] = [
        (|x| x.cumsum(Axis(1)), "axis"),
        (|x| (x, x.slice(s![1..])).scan(Axis(0), (0.0, 0.0), |a, _| a).0, "differ in shape"),
        (|x| x.scan(Axis(0), 0.0, |a, b| a + (b * x).sum()), "is not arithmetic on elements"),
        (|x| vec![x].scan(Axis(0), vec![], |a, _| a)[0], "the identity in `scan` is not shaped like"),
        (|x| x.scan_with(Scan::along(Axis(0)).segmented(arange(2).eq(0)), 0.0, |a, _| a), "3 against 2"),
    ];
    for (function, cause) in mistakes {
        let error = Device::host().jit(function).call(&Array1::zeros(3)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Trace);
        assert!(error.to_string().contains(cause) && error.to_string().contains("scans.rs"), "{error}");
    }
}

/// The text of the last kernel, without the prelude and the quoted lines, which move when a file is edited.
pub fn last_kernel(explanation: &Explanation) -> &str {
    let source = explanation.kernels().last().expect("it has kernels").source();
    &source[source.find("\nKERNEL(").expect("it defines a kernel")..]
}

#[test]
fn a_scan_computes_its_own_operand() -> Result<()> {
    for (name, target) in [("cpu", Target::cpu()), ("gpu", Target::gpu())] {
        let f = Device::offline(target).jit(|x: Expr1<f32>| (x * x).cumsum(Axis(0)));
        let explanation = f.explain(&Array1::zeros(1 << 20))?;
        assert!(explanation.peak_bytes() < (8 << 20) + (1 << 16), "{explanation}");
        assert_snapshot(&format!("kernel_scan_{name}"), last_kernel(&explanation));
    }
    Ok(())
}

#[test]
fn rows_that_fill_the_device_are_scanned_in_one_pass() -> Result<()> {
    for target in [Target::cpu(), Target::gpu()] {
        let device = Device::offline(target);
        let (rows, turned) =
            (device.jit(|x: Expr2<f32>| x.cumsum(Axis(1))), device.jit(|x: Expr2<f32>| x.t().cumsum(Axis(0)) + 1.0));
        let x = Array2::zeros((512, 20_000));
        assert_eq!(rows.explain(&x)?.kernels().len(), 1);
        // The sum takes the transpose with it.
        assert_eq!(turned.explain(&x)?.kernels().len(), 2);
    }
    Ok(())
}
