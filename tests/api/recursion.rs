//! `recurse`, against the same functions in plain Rust.

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{Backend, assert_close, assert_snapshot, backends, fresh_device, schedules_on};

fn ackermann(m: Expr0<i32>, n: Expr0<i32>) -> Expr0<i32> {
    recurse((m, n), |(m, n), again| {
        let inner = || cond(n.eq(0), || scalar(1), || again((m, n - 1)));
        cond(m.eq(0), || n + 1, || again((m - 1, inner())))
    })
}

fn fibonacci(n: Expr0<i32>) -> Expr0<i32> {
    recurse(n, |n, again| cond(n.lt(2), || n, || again(n - 1) + again(n - 2)))
}

/// `1 + 2 + .. + n`, `n` calls deep. Below zero it has no end.
fn triangle(n: Expr0<i32>) -> Expr0<i64> {
    recurse(n, |n, again: &dyn Fn(_) -> Expr0<i64>| cond(n.eq(0), || scalar(0), || again(n - 1) + n.cast::<i64>()))
}

#[test]
fn calls_may_be_several_and_nested() -> Result<()> {
    for backend in backends() {
        let table = backend.jit(|m: Expr1<i32>, n: Expr1<i32>| {
            (vmap((m, n), |(m, n)| ackermann(m, n)), n.mapv(|n| fibonacci(3 * n)), fibonacci(n.sum()))
        });
        let (ackermanns, fibonaccis, single) = table.call((array![0, 1, 2, 3], array![5, 2, 3, 4]))?;
        assert_eq!(ackermanns.to_ndarray()?, array![6, 4, 9, 125], "{backend}");
        assert_eq!((fibonaccis.to_ndarray()?, single.to_scalar()?), (array![610, 8, 34, 144], 377), "{backend}");
        assert!(table.call((Array1::zeros(0), Array1::zeros(0)))?.0.to_ndarray()?.is_empty());
    }
    Ok(())
}

#[test]
fn a_frame_keeps_values_of_every_width() -> Result<()> {
    type Mixed = (Expr0<bool>, Expr0<i8>, Expr0<u16>, Expr0<i64>, Expr0<f32>, Expr0<f64>);
    let mix = |n: Expr0<i32>| {
        recurse(n, |n, again: &dyn Fn(_) -> Mixed| {
            let own = ((n % 3).eq(0), (-n).cast(), (n * 999).cast(), n.cast::<i64>() << 40, n.cast(), n.cast());
            let deeper = || {
                let (a, b, c, d, e, f) = again(n - 1);
                (a ^ own.0, b / 2 + own.1, c / 2 + own.2, d - own.3, e + own.4, f + own.5 / 4.0)
            };
            cond(n.eq(0), || own, deeper)
        })
    };
    let expected = (1..=100).fold((true, 0_i8, 0_u16, 0, 0.0, 0.0), |(a, b, c, d, e, f), n: i32| {
        let (b, c) = ((b / 2).wrapping_add(-n as i8), (c / 2).wrapping_add((n * 999) as u16));
        (a ^ (n % 3 == 0), b, c, d - (i64::from(n) << 40), e + n as f32, f + f64::from(n) / 4.0)
    });
    for backend in backends() {
        let (a, b, c, d, e, f) = download::<Mixed>(backend.jit(mix).call(100)?).wait()?;
        assert_eq!((a[()], b[()], c[()], d[()], e[()], f[()]), expected, "{backend}");
    }
    Ok(())
}

/// The sum of the values below `root`, in a binary tree whose missing children are -1.
fn subtree_sum(children: Expr2<i32>, values: Expr1<i32>, root: Expr0<i32>) -> Expr0<i32> {
    recurse(root, |node, again| {
        let inner = || {
            let [left, right] = children.index_axis(Axis(0), node).unstack();
            values.at(node) + again(left) + again(right)
        };
        cond(node.lt(0), || scalar(0), inner)
    })
}

#[test]
fn a_function_reads_what_it_captures_and_reports_a_bad_index() -> Result<()> {
    let children = Array2::from_shape_fn((100, 2), |(node, side)| 2 * node as i32 + 1 + side as i32);
    let children = children.mapv(|child| if child < 100 { child } else { -1 });
    let values = Array2::from_shape_fn((3, 100), |(tree, node)| (tree * 1000 + node) as i32);
    let mut expected = values.clone();
    for node in (1..100).rev() {
        (0..3).for_each(|tree| expected[[tree, (node - 1) / 2]] += expected[[tree, node]]);
    }
    for backend in backends() {
        let sums = backend.jit(|children: Expr2<i32>, values: Expr2<i32>| {
            vmap(values, |values| arange(100).mapv(|root| subtree_sum(children, values, root)))
        });
        let error =
            sums.call((&children + 1 - children.mapv(|child| i32::from(child < 0)), &values))?.wait().unwrap_err();
        assert!(error.kind() == ErrorKind::Fault && error.to_string().contains("out of range"), "{backend}: {error}");
        assert_eq!(sums.call((&children, &values))?.to_ndarray()?, expected, "{backend}");
    }
    Ok(())
}

/// The ways to place `n` queens, by calls inside a loop over the free squares of a row.
fn queens(n: Expr0<i32>) -> Expr0<i32> {
    let full = (1 << n) - 1;
    recurse([scalar(0); 3], |[columns, left, right], again: &dyn Fn(_) -> Expr0<i32>| {
        let place = |(free, count): (Expr0<i32>, Expr0<i32>)| {
            let square = free & -free;
            (free ^ square, count + again([columns | square, (left | square) << 1, (right | square) >> 1]))
        };
        let start = (full & !(columns | left | right), columns.eq(full).cast());
        while_loop(start, |(free, _)| free.ne(0), place).1
    })
}

#[test]
fn a_function_may_hold_loops_and_small_arrays() -> Result<()> {
    // Each level adds a polynomial by Horner's rule, and the position and value of a dot product's greatest term.
    let levels = |n: Expr0<i32>, coefficients: Expr1<i32>| {
        recurse(n, |n, again: &dyn Fn(_) -> Expr0<i32>| {
            let polynomial = fold(coefficients.slice(s![..;-1]) * 2, scalar(0), |sum, c| sum * n + c);
            let (powers, weights) = (stack(Axis(0), [n, n * n, -n]), constant(&array![5, 1, 1]));
            polynomial + powers.dot(weights) + (powers * weights).argmax() + cond(n.eq(0), || n, || again(n - 1))
        })
    };
    let coefficients = Array1::from_iter(1..=70);
    let level = |n: i32| {
        let polynomial = coefficients.iter().rev().fold(0_i32, |sum, c| sum.wrapping_mul(n).wrapping_add(2 * c));
        polynomial.wrapping_add(4 * n + n * n + i32::from(n > 5))
    };
    for backend in backends() {
        let both = backend.jit(move |n: Expr1<i32>, c: Expr1<i32>| (n.mapv(queens), levels(n.max(), c)));
        let (ways, total) = both.call((array![1, 2, 4, 6, 8], &coefficients))?;
        assert_eq!(ways.to_ndarray()?, array![1, 0, 2, 4, 92], "{backend}");
        assert_eq!(total.to_scalar()?, (0..=8).map(level).fold(0, i32::wrapping_add), "{backend}");
    }
    Ok(())
}

#[test]
fn the_arena_grows_for_one_deep_lane_among_a_million() -> Result<()> {
    let depths = Array1::from_shape_fn(1_000_000, |lane| if lane == 654_321 { 100_000 } else { lane as i32 % 3 });
    let expected = depths.mapv(|n| i64::from(n) * i64::from(n + 1) / 2);
    for backend in schedules_on(fresh_device()).chain([Backend::host()]) {
        assert!(backend.jit(|n: Expr1<i32>| n.mapv(triangle)).call(&depths)?.to_ndarray()? == expected, "{backend}");
        // As many frames for every lane would take 800 GB.
        assert!(backend.device.stats().peak_bytes < 100 << 20, "{backend}: {:?}", backend.device.stats());
    }
    Ok(())
}

#[test]
fn a_long_recursion_is_cut_into_launches() -> Result<()> {
    for backend in schedules_on(fresh_device()) {
        backend.device.reset_stats();
        assert_eq!(backend.jit(fibonacci).call(33)?.to_scalar()?, 3_524_578, "{backend}");
        assert!(backend.device.stats().launches > 3, "{backend}: {:?}", backend.device.stats());
    }
    Ok(())
}

#[test]
fn too_deep_is_an_error_unless_its_branch_is_not_taken() -> Result<()> {
    for backend in backends() {
        let guarded = backend.jit(|n: Expr1<i32>| n.mapv(|n| cond(n.eq(-1), || scalar(-1), || triangle(n))));
        for depths in [array![3, 1_000_001], Array1::from_elem(5000, -2)] {
            let error = guarded.call(depths)?.wait().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Fault);
            assert!(error.to_string().contains("more than 1000000 calls deep"), "{backend}: {error}");
        }
        assert_eq!(guarded.call(array![-1, 1_000_000])?.to_ndarray()?, array![-1, 500_000_500_000], "{backend}");
    }
    Ok(())
}

/// The integral of `exp(rate * x)` from 0 to `end`, by adaptive Simpson's rule.
fn integral(rate: Expr0<f64>, end: Expr0<f64>) -> Expr0<f64> {
    let f = |x: Expr0<f64>| (rate * x).exp();
    let simpson = |a: Expr0<f64>, b: Expr0<f64>| (b - a) / 6.0 * (f(a) + 4.0 * f((a + b) / 2.0) + f(b));
    recurse((scalar(0.0), end), |(a, b), again| {
        let middle = (a + b) / 2.0;
        let halves = simpson(a, middle) + simpson(middle, b);
        cond((halves - simpson(a, b)).abs().lt(1e-11), || halves, || again((a, middle)) + again((middle, b)))
    })
}

#[test]
fn tangents_pass_through_arguments_and_captures_to_any_order() -> Result<()> {
    let slope = |x: Expr0<f64>, f: &dyn Fn(Expr0<f64>) -> Expr0<f64>| jvp(x, scalar(1.0), f).1;
    let derivatives = move |(rate, end): (Expr0<f64>, Expr0<f64>)| {
        let by_rate = |end| slope(rate, &|rate| integral(rate, end));
        stack(Axis(0), [slope(end, &|end| integral(rate, end)), by_rate(end), slope(end, &by_rate)])
    };
    let (rates, ends) = (array![1.0, -2.0], array![1.0, 1.5]);
    let expected = Array2::from_shape_fn((2, 3), |(row, column)| {
        let (r, b): (f64, f64) = (rates[row], ends[row]);
        [(r * b).exp(), ((r * b - 1.0) * (r * b).exp() + 1.0) / (r * r), b * (r * b).exp()][column]
    });
    for backend in backends() {
        let table = backend.jit(move |rates: Expr1<f64>, ends: Expr1<f64>| vmap((rates, ends), derivatives));
        assert_close(&table.call((&rates, &ends))?.to_ndarray()?, &expected, 1e-7, &backend);
    }
    Ok(())
}

#[test]
fn a_call_that_only_decides_a_branch_needs_no_tangent() -> Result<()> {
    let doubled = |x: Expr0<f64>| {
        recurse((scalar(3), x), |(n, x), again: &dyn Fn(_) -> Expr0<f64>| {
            cond(n.eq(0), || x, || again((n - 1, x)).gt(0.0).select(2.0 * again((n - 1, x)), x))
        })
    };
    let slopes = Backend::host().jit(move |x: Expr1<f64>| jvp(x, x.full_like(1.0), |x| x.mapv(doubled)).1);
    assert_eq!(slopes.call(array![1.5, -1.5])?.to_ndarray()?, array![8.0, 1.0]);
    Ok(())
}

#[test]
fn what_a_recursion_cannot_do_is_an_error_that_says_so() {
    type Again<'a> = &'a dyn Fn(Expr0<f64>) -> Expr0<f64>;
    type Summary = fn(Expr1<f64>) -> Expr0<f64>;
    let refused: [(&str, Summary); 7] = [
        ("has no gradient", |x| grad(x.sum(), |rate| integral(rate, rate))),
        ("each argument of `recurse` must be a scalar", |x| recurse(x, |x, _| x.sum())),
        ("each result of `recurse` must be a scalar", |x| recurse(x.sum(), |y, _| x * y).sum()),
        ("cannot return a `Vec`", |x| recurse(x.sum(), |y, again| cond(y.lt(0.0), || vec![y], || again(y)))[0]),
        ("a reduction of 100 elements", |x| recurse(x.sum(), |y, _| (x * y).sin().sum())),
        ("inside `vmap`", |x| recurse(x.sum(), |y, again: Again| cond(y.lt(0.0), || y, || x.mapv(again).sum()))),
        ("`recurse` cannot be computed inside", |x| recurse(x.sum(), |y, _| integral(y, y))),
    ];
    for backend in backends() {
        for (message, function) in refused {
            let error = backend.jit(function).call(Array1::zeros(100)).unwrap_err();
            let text = error.to_string();
            assert!(
                error.kind() == ErrorKind::Trace && text.contains(message) && text.contains("recursion.rs"),
                "{text}"
            );
        }
    }
}

#[test]
fn a_frame_holds_only_what_is_used_after_its_call() -> Result<()> {
    let mapped = Device::offline(Target::gpu()).jit(|n: Expr1<i32>| n.mapv(fibonacci));
    let explanation = mapped.explain(Array1::zeros(1000))?;
    let source = explanation.kernels().iter().find(|kernel| kernel.name().starts_with("recurse")).unwrap().source();
    assert!(source.contains("FRAME = 2,"), "{source}");
    assert_snapshot("recursion_gpu", source);
    Ok(())
}
