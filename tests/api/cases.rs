//! Cases in which array compilers go wrong. Each stands for a kind of fault, and states the right answer outright.

use arraze::{ErrorKind, Result, prelude::*};

use crate::{
    agreement::{EXACT, Inputs, LEVELS, Program, Tolerance::Relative, Trial},
    support::{Backend, backends, on_small_stack, schedules},
};

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;
const MIN: i32 = i32::MIN;
const MAX: i32 = i32::MAX;

#[track_caller]
fn assert_holds_everywhere(build: fn(&mut Program)) {
    Trial::new(build).assert_holds(backends(), &LEVELS, &[Inputs::Arguments, Inputs::Constants]);
}

#[test]
fn floats_lack_the_identities_of_the_reals() {
    #[allow(clippy::eq_op, reason = "these are the expressions that must not be simplified")]
    assert_holds_everywhere(|p| {
        let elements = [2.0, INF, NAN, 0.0, -3.0];
        // A vector is computed by a kernel, and numbers are folded.
        let vector = p.input(arr1(&elements));
        let mut check = |name, f: fn(ExprD<f32>) -> ExprD<f32>, expected: [f32; 5], tolerance| {
            let folded = stack(Axis(0), elements.map(|x| f(scalar(x).into_dyn())));
            for result in [f(vector.into_dyn()), folded] {
                p.matches(name, result, constant(&arr1(&expected)).into_dyn(), tolerance);
            }
        };
        check("x * 0", |x| x * 0.0, [0.0, NAN, NAN, 0.0, -0.0], EXACT);
        check("x - x", |x| x - x, [0.0, NAN, NAN, 0.0, 0.0], EXACT);
        check("x / x", |x| x / x, [1.0, NAN, NAN, NAN, 1.0], EXACT);
        check("exp(ln(x))", |x| x.ln().exp(), [2.0, INF, NAN, 0.0, NAN], Relative(5e-7));

        let (negative_zero, three) = (p.input(arr0(-0.0_f32)), p.input(arr0(3.0_f32)));
        p.gives("1 / (x + 0)", 1.0 / (negative_zero + 0.0), arr0(INF));
        p.gives("1 / (x * 0)", 1.0 / (three * 0.0), arr0(INF));
        p.gives("1 / (x * -0)", 1.0 / (three * -0.0), arr0(-INF));
    });
}

#[test]
#[allow(clippy::erasing_op, reason = "the operand that is erased must still be checked")]
fn a_rewrite_removes_no_error_and_no_broadcast() {
    type Function = fn(Expr1<i32>, Expr1<i32>) -> Expr1<i32>;
    let functions: [(Function, u32); 2] = [(|a, b| a + b * 0, line!()), (|a, b| (a + b) - b, line!())];
    for (backend, level) in backends().flat_map(|backend| LEVELS.map(|level| (backend.clone(), level))) {
        for (function, line) in functions {
            let function = backend.jit(function).with_rewriting(level);
            let error = function.call((array![1, 2, 3], array![1, 2, 3, 4])).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Trace);
            assert!(error.to_string().contains(&format!("cases.rs:{line}:")), "{error}");
        }
    }
    assert_holds_everywhere(|p| {
        let (a, b) = (p.input(array![5]), p.input(array![1, 2, 3, 4]));
        p.gives("a + b * 0", a + b * 0, array![5, 5, 5, 5]);
        p.gives("(a + b) - b", (a + b) - b, array![5, 5, 5, 5]);
    });
}

#[test]
fn one_value_is_rounded_in_one_way() {
    assert_holds_everywhere(|p| {
        let x = p.input(array![[3e10_f32, 1e10, -2e10], [7e10, 7e10, 1.0]]);
        let greatest = |x: Expr2<f32>| x.max_axis(Axis(1)).insert_axis(Axis(1));
        // Each spelling has its own factor, so that they share no product.
        let spellings = [
            ("one product", 0.7 * x - greatest(0.7 * x)),
            ("commuted products", 0.9 * x - greatest(x * 0.9)),
            ("a scaled maximum", 0.3 * x - 0.3 * greatest(x)),
        ];
        for (name, shifted) in spellings {
            let e = shifted.exp();
            p.gives(name, e / e.sum_axis(Axis(1)).insert_axis(Axis(1)), array![[1.0, 0.0, 0.0], [0.5, 0.5, 0.0]]);
        }
    });
}

#[test]
fn integer_division_truncates_and_never_traps() {
    assert_holds_everywhere(|p| {
        let (a, b) = (p.input(array![9, -9, MIN, 0]), p.input(array![0, 2, -1, 0]));
        p.gives("a / b", a / b, array![0, -4, MIN, 0]);
        p.gives("a % b", a % b, array![0, -1, 0, 0]);
        p.gives("a / 0", a / 0, array![0, 0, 0, 0]);
        p.gives("a / -1", a / -1, array![-9, 9, MIN, 0]);
        p.gives("MIN / -1", scalar(MIN) / -1, arr0(MIN));
        p.gives("MIN % -1", scalar(MIN) % scalar(-1), arr0(0));
        let x = p.input(array![-7, -1, 7, MIN]);
        p.gives("x / 4", x / 4, array![-1, 0, 1, -536_870_912]);
        p.gives("x % 4", x % 4, array![-3, -1, 3, 0]);
        p.gives("x % -4", x % -4, array![-3, -1, 3, 0]);
        p.gives("(x + 4) / 4", (x + 4) / 4, array![0, 0, 2, -536_870_911]);
    });
}

#[test]
fn the_rules_of_c_stay_out_of_kernels() {
    assert_holds_everywhere(|p| {
        let x = p.input(array![200_u8, 100, 16]);
        p.gives("a widened sum", (x + x).cast::<i32>(), array![144, 200, 32]);
        p.gives("a halved square", (x * x) / 2, array![32, 8, 0]);
        let (wide, narrow) = (p.input(array![NAN, INF, -INF, 3e9, -2.9]), p.input(array![-1.5_f32, 255.9, 300.0]));
        p.gives("a cast to i32", wide.cast::<i32>(), array![0, MAX, MIN, MAX, -2]);
        p.gives("a cast to u8", narrow.cast::<u8>(), array![0, 255, 255]);
        p.gives("a folded cast", scalar(0.0_f32).ln().cast::<i32>(), arr0(MIN));
    });
}

#[test]
fn nan_is_kept_wherever_it_lies() {
    assert_holds_everywhere(|p| {
        for position in [0, 1, 255, 256, 999] {
            let x = p.input(Array1::from_shape_fn(1000, |i| if i == position { NAN } else { 1.0 }));
            p.gives("max", x.max(), arr0(NAN));
            p.gives("min", x.min(), arr0(NAN));
            p.gives("argmax", x.argmax(), arr0(position as i32));
        }
        let (a, b) = (p.input(array![NAN, 1.0]), p.input(array![1.0, NAN]));
        p.gives("maximum", a.maximum(b), array![NAN, NAN]);
        p.gives("minimum", a.minimum(b), array![NAN, NAN]);
        let lowest = p.input(array![-INF, -INF]);
        p.gives("the maximum of the lowest", lowest.max(), arr0(-INF));
    });
}

#[test]
fn sums_hold_beside_every_work_group_boundary() -> Result<()> {
    for backend in backends() {
        let sum = backend.jit(|x: Expr1<i64>| x.sum());
        for n in (0..=1100).chain(65535..=65537) {
            assert_eq!(sum.call(Array1::from_iter(1..=n))?.to_scalar()?, n * (n + 1) / 2, "{n} on {backend}");
        }
    }
    Ok(())
}

#[test]
fn long_sums_are_accurate_along_any_axis() -> Result<()> {
    let tenths = Array2::from_elem((20_000_000, 2), 0.1_f32);
    for backend in backends() {
        let sums = backend.jit(|x: Expr2<f32>| (x.flatten().slice(s![..x.nrows()]).sum(), x.sum_axis(Axis(0))));
        let (whole, columns) = sums.call(&tenths)?;
        for sum in columns.to_ndarray()?.into_iter().chain([whole.to_scalar()?]) {
            assert!((f64::from(sum) / 2_000_000.03 - 1.0).abs() < 2e-6, "{sum} on {backend}");
        }
    }
    Ok(())
}

#[test]
fn a_sum_has_the_same_bits_in_every_run() -> Result<()> {
    let x = Array1::from_shape_fn(1_000_000, |i| (i as f32).sin() * 10_f32.powi(i as i32 % 7));
    for backend in backends() {
        let mut sums = Vec::new();
        for _ in 0..2 {
            let sum = backend.jit(|x: Expr1<f32>| x.sum());
            for _ in 0..10 {
                sums.push(sum.call(&x)?.to_scalar()?);
            }
        }
        assert!(sums.iter().all(|&sum| sum == sums[0]), "{sums:?} on {backend}");
    }
    Ok(())
}

/// NVIDIA's assembler loses a negation inside two `max`es, and lets that of the least `i16` overflow into 32 bits.
#[test]
fn a_negated_integer_keeps_its_sign_and_its_width() {
    type Negation = fn(Expr2<i32>) -> Expr2<i32>;
    let build = |p: &mut Program| {
        let elements = Array2::from_shape_fn((129, 23), |(i, j)| ((i * 37 + j * 11) % 101) as i32 - 20);
        let (x, other) = (p.input(elements.clone()), p.input(elements.mapv(|x| x * x % 61 - 40)));
        let negations: [(&str, Negation); 7] = [
            ("-x", |x| -x),
            ("x * -1", |x| x * -1),
            ("x / -1", |x| x / -1),
            ("!x + 1", |x| !x + 1),
            ("(x ^ -1) + 1", |x| (x ^ -1) + 1),
            ("5 - x - 5", |x| 5 - x - 5),
            ("x * u32::MAX", |x| (x.cast::<u32>() * u32::MAX).cast()),
        ];
        for (name, negate) in negations {
            let negated = negate(x);
            p.agrees(name, negated.max_axis(Axis(0)), EXACT);
            p.agrees(name, other.minimum(negated).minimum(x + 7), EXACT);
            let greater = other.gt(negated).select(other, negated);
            p.agrees(name, greater.gt(x - 30).select(greater, x - 30), EXACT);
        }

        let (short, other) = (p.input(array![i16::MIN, -3, 3]), p.input(array![1_i16, 1, 1]));
        p.gives("the negation of the least", (-short).maximum(other), array![1, 3, 1]);
        p.gives("its magnitude", short.abs().maximum(other), array![1, 3, 3]);
        p.gives("its negation, widened", (-short).cast::<i32>(), array![-32768, 3, -3]);
    };
    Trial::new(build).assert_holds(backends(), &[Rewriting::Exact], &[Inputs::Arguments]);
}

/// PoCL 7 never finishes this kernel if it may add barriers to the loop of each load.
#[test]
fn a_kernel_with_dozens_of_ragged_loads_builds() -> Result<()> {
    let terms = Vec::from_iter((0..40).map(|term| Array1::from_elem(37, term as u8)));
    let sum = crate::support::device().jit(|terms: Vec<Expr1<u8>>| terms.into_iter().reduce(|a, b| a + b).unwrap());
    assert_eq!(sum.call(&terms)?.to_ndarray()?, Array1::from_elem(37, (780 % 256) as u8));
    Ok(())
}

#[test]
fn an_extent_may_be_zero() -> Result<()> {
    assert_holds_everywhere(|p| {
        let [x, left, right] = [(0, 3), (2, 0), (0, 2)].map(|shape| p.input(Array2::<f32>::zeros(shape)));
        p.gives("column sums", x.sum_axis(Axis(0)), Array1::zeros(3));
        p.gives("row sums", x.sum_axis(Axis(1)), Array1::zeros(0));
        p.gives("a matrix product", left.dot(right), Array2::zeros((2, 2)));
        p.gives("a product", x.product(), arr0(1.0));
        p.gives("a mean", x.mean(), arr0(NAN));
        p.gives("a map", x.exp() + 1.0, Array2::zeros((0, 3)));
        p.gives("the input", x, Array2::zeros((0, 3)));
    });
    for backend in backends() {
        let (device, empty) = (&backend.device, Array2::<f32>::zeros((0, 3)));
        let uploaded = device.upload::<Expr2<f32>>(&empty)?;
        assert_eq!(uploaded.to_ndarray()?, empty);
        let error = backend.jit(|x: Expr2<f32>| x.max()).call(uploaded).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Trace);
    }
    Ok(())
}

#[test]
fn memory_order_is_not_index_order() -> Result<()> {
    let (a, tall) = (array![[1, 2, 3], [4, 5, 6]], array![[10, 20], [30, 40], [50, 60]]);
    let (large, row) = (Array2::from_shape_fn((5, 7), |(i, j)| (7 * i + j) as i32), array![7, 8, 9]);
    let slices = [s![..2, ..3], s![3.., 4..], s![..2;-1, ..3;-1], s![1..;2, ..;-3]].map(|part| large.slice(part));
    for backend in backends() {
        let device = &backend.device;
        let add = backend.jit(|a: Expr2<i32>, b: Expr2<i32>| a + b);
        assert_eq!(add.call((&a, tall.t()))?.to_ndarray()?, array![[11, 32, 53], [24, 45, 66]]);
        for view in slices.into_iter().chain([row.broadcast((2, 3)).unwrap(), a.view(), tall.t()]) {
            assert_eq!(add.call((&a, view))?.to_ndarray()?, &a + &view, "{view:?} on {backend}");
            assert_eq!(add.call((device.upload::<Expr2<i32>>(view)?, &a))?.to_ndarray()?, &a + &view);
        }
    }
    assert_holds_everywhere(|p| {
        let (a, b) = (array![[1, 2, 3], [4, 5, 6]], array![[10, 20], [30, 40], [50, 60]].reversed_axes());
        let sum = p.input(a) + p.input(b);
        p.gives("a + b", sum, array![[11, 32, 53], [24, 45, 66]]);
    });
    Ok(())
}

/// The interpreter stores what it computes, so only kernels are asked for this.
#[test]
fn counts_go_beyond_32_bits() -> Result<()> {
    let ordered = |a: Expr1<i64>| a.insert_axis(Axis(1)).le(a);
    let a = Array1::from_iter(0..65537_i64);
    for backend in schedules() {
        let pairs = backend.jit(move |a: Expr1<i64>| ordered(a).cast::<i64>().sum());
        assert_eq!(pairs.call(&a)?.to_scalar()?, 2_147_581_953, "{backend}");
        let count = backend.jit(move |a: Expr1<i64>| ordered(a).count());
        let error = count.call(&a).and_then(|count| count.to_scalar()).unwrap_err();
        assert!(error.to_string().contains("i32"), "{error}");
    }
    Ok(())
}

#[test]
fn an_array_too_large_to_hold_is_an_error_that_leaves_the_device_usable() -> Result<()> {
    for backend in backends() {
        let repeat = backend.jit(|x: Expr1<i32>, rows: usize| x.broadcast((rows, 2)));
        let error = repeat.call((array![1, 2], 1 << 47)).and_then(|repeats| repeats.wait()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
        assert!(error.to_string().contains(&(1_u64 << 50).to_string()), "{error}");
        assert_eq!(repeat.call((array![1, 2], 2))?.to_ndarray()?, array![[1, 2], [1, 2]]);
    }
    Ok(())
}

#[test]
fn a_buffer_is_not_reused_while_it_is_read() -> Result<()> {
    let x = Array2::from_shape_fn((1024, 1024), |(i, j)| (1024 * i + j) as i32);
    let expected = Array2::from_shape_fn((1024, 1024), |(i, j)| 1025 * (i + j) as i32);
    for backend in backends() {
        let device = &backend.device;
        let symmetrise = backend.jit(|x: Expr2<i32>| x + x.t());
        let double = backend.jit(|x: Expr2<i32>| x + x);
        let kept = device.upload::<Expr2<i32>>(&x)?;
        assert!(symmetrise.call(kept.clone())?.to_ndarray()? == expected, "{backend}");
        assert!(double.call(kept.clone())?.to_ndarray()? == 2 * &x, "{backend}");
        assert!(kept.to_ndarray()? == x, "{backend}");
        assert!(symmetrise.call(kept)?.to_ndarray()? == expected, "{backend}");
    }
    Ok(())
}

/// Applies `step` so many times by an ordinary loop, then explains, runs and drops the function on a small stack.
fn unrolled(backend: &Backend, times: usize, step: fn(Expr1<i32>) -> Expr1<i32>, input: Array1<i32>) -> Array1<i32> {
    let function = backend.jit(move |x: Expr1<i32>| (0..times).fold(x, |x, _| step(x)));
    let run = move || {
        assert!(!function.explain(&input).unwrap().to_string().is_empty());
        function.call(&input).unwrap().to_ndarray().unwrap()
    };
    on_small_stack(run)
}

/// The backends share the passes that see the whole graph, and those are slow unoptimised, so one takes the full depth.
#[test]
fn a_deep_graph_overflows_no_stack() {
    let deepest = schedules().next().unwrap_or_else(Backend::host);
    assert_eq!(unrolled(&deepest, 100_000, |x| 3 * x + 1, array![1, -2]), array![852_764_865, -852_764_866]);

    let expected = array![1_i32, -2].mapv(|x| (0..5000).fold(x, |x, _| x.wrapping_mul(3).wrapping_add(1)));
    for backend in backends() {
        assert_eq!(unrolled(&backend, 5000, |x| 3 * x + 1, array![1, -2]), expected, "{backend}");
    }
}

#[test]
fn a_shared_value_is_computed_once() {
    let spread = |u: Expr1<i32>| u.at_offset([-1], Boundary::Wrap) + u.at_offset([1], Boundary::Wrap);
    for backend in backends() {
        assert_eq!(unrolled(&backend, 60, |x| x * x + x, array![1, 3]), array![1_026_978_286, 2_145_165_500]);
        let u = unrolled(&backend, 30, spread, Array1::from_shape_fn(64, |i| i32::from(i == 0)));
        assert_eq!((u[0], u.sum()), (155_117_520, 1 << 30), "{backend}");
    }
}
