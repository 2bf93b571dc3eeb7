//! Derivatives and maps of gathers, scatters and checks.

use arraze::{Result, prelude::*};

use super::{positions, whole};
use crate::support::{assert_close, backends, on_host, schedules};

type Operation = fn(Expr2<f64>, Expr1<i32>) -> ExprD<f64>;

/// Functions of a 4 × 5 matrix and of 12 positions below 4.
const OPERATIONS: &[(&str, Operation)] = &[
    ("take rows", |x, i| x.take(Axis(0), i).into_dyn()),
    ("take columns", |x, i| x.take(Axis(1), i).into_dyn()),
    ("take_or", |x, i| x.take_or(Axis(1), i * 3 - 2, 1.0).into_dyn()),
    ("at", |x, i| x.at([i.insert_axis(Axis(0)), (4 - i).insert_axis(Axis(1))]).into_dyn()),
    ("take_along_axis", |x, i| x.take_along_axis(Axis(1), i.reshape((4, 3))).into_dyn()),
    ("take down columns", |x, i| x.t().take_along_axis(Axis(0), i.reshape((3, 4))).into_dyn()),
    ("index_axis", |x, i| x.index_axis(Axis(1), i.max()).into_dyn()),
    ("narrow", |x, i| x.narrow(Axis(1), i.max(), 2).into_dyn()),
    ("with_index_axis", |x, i| x.with_index_axis(Axis(0), i.min(), x.sum_axis(Axis(0))).into_dyn()),
    ("axis_windows", |x, _| x.axis_windows(Axis(1), 3).into_dyn()),
    ("scatter", |x, i| x.scatter(i / 2, x.take(Axis(0), 3 - i).sin()).into_dyn()),
    ("with_at", |x, i| x.with_at([i, 4 - i], x.flatten().slice(s![..12])).into_dyn()),
    ("scatter_add", |x, i| x.scatter_add(i, x.take(Axis(0), 3 - i).sin()).into_dyn()),
    ("scatter_with a product", |x, i| x.scatter_with(i % 3, x.take(Axis(0), 3 - i).cos(), |a, b| a * b).into_dyn()),
    ("scatter_with a maximum", |x, i| x.scatter_with(i, x.take(Axis(0), 3 - i).sin(), Expr::maximum).into_dyn()),
    ("segment_sum", |x, _| x.flatten().segment_sum(arange(20) / 6, 5).into_dyn()),
    ("check", |x, i| check(x, i.ge(0), "negative").into_dyn()),
    ("a map of reads", |x, i| vmap((x, i.reshape((4, 3))), |(row, own)| row.at(own).sum() * row.at(i)).into_dyn()),
    ("a map of writes", |x, i| vmap(x, |row| row.scatter_add(i, row.at(4 - i))).into_dyn()),
];

fn losses(i: Expr1<i32>) -> impl Iterator<Item = impl Fn(Expr2<f64>) -> Expr0<f64>> {
    let weights = |y: Expr1<f64>| arange(y.len()).cast::<f64>().cos();
    OPERATIONS.iter().map(move |(_, operation)| {
        move |x| {
            let y = operation(x, i).flatten();
            (y * y * weights(y)).sum()
        }
    })
}

#[test]
fn first_and_second_derivatives_match_finite_differences() -> Result<()> {
    let (x, i) = (whole((4, 5)).mapv(f64::from) / 50.0, positions(12, 4));
    for (name, operation) in OPERATIONS {
        let checked = Device::host().jit(operation).check_gradients((&x, &i), 2);
        assert!(checked.is_ok(), "{name}: {checked:?}");
    }
    Ok(())
}

#[test]
fn gradients_on_devices_agree_with_the_interpreter() -> Result<()> {
    let all = |x: Expr2<f64>, i: Expr1<i32>| losses(i).map(|loss| grad(x, loss)).collect::<Vec<_>>();
    let arguments = (whole((4, 5)).mapv(f64::from) / 50.0, positions(12, 4));
    let expected = on_host(all, &arguments);
    for backend in schedules() {
        let found = download(backend.jit(all).call(&arguments)?).wait()?;
        for ((name, _), (found, expected)) in OPERATIONS.iter().zip(found.iter().zip(&expected)) {
            assert_close(found, expected, 1e-12, format_args!("{name} on {backend}"));
        }
    }
    Ok(())
}

#[test]
fn a_map_gives_what_each_row_gives_alone() {
    let (xs, is) = (whole((2, 4, 5)).mapv(f64::from), positions(24, 4).into_shape_with_order((2, 12)).unwrap());
    for &(name, operation) in OPERATIONS {
        let pairs = move |xs: Expr3<f64>, is: Expr2<i32>| {
            let (x, i) = (|row: usize| xs.index_axis(Axis(0), row), |row: usize| is.index_axis(Axis(0), row));
            let by_rows =
                |second: (usize, usize)| stack(Axis(0), [operation(x(0), i(0)), operation(x(second.0), i(second.1))]);
            [
                (vmap((xs, is), |(x, i)| operation(x, i)), by_rows((1, 1))),
                (vmap(xs, |x| operation(x, i(0))), by_rows((1, 0))),
                (vmap(is, |i| operation(x(0), i)), by_rows((0, 1))),
            ]
        };
        on_host(pairs, (&xs, &is)).iter().for_each(|(mapped, by_rows)| assert_close(mapped, by_rows, 1e-12, name));
    }
}

#[test]
fn elements_that_tie_for_a_scattered_extreme_share_its_gradient() -> Result<()> {
    let gradient = |x: (Expr1<f32>, Expr1<f32>), i: Expr1<i32>| {
        grad(x, |(base, rows)| base.scatter_with(i, rows, Expr::minimum).sum())
    };
    let arguments = ((array![1.0, 5.0, 9.0], array![1.0, 1.0, 1.0, 2.0, 4.0]), array![0, 0, 0, 0, 1]);
    for backend in backends() {
        let (base, rows) = download(backend.jit(gradient).call(&arguments)?).wait()?;
        assert_eq!((base, rows), (array![0.25, 0.0, 1.0], array![0.25, 0.25, 0.25, 0.0, 1.0]), "{backend}");
    }
    Ok(())
}

#[test]
fn an_element_that_is_filled_or_overwritten_adds_nothing_to_a_gradient() -> Result<()> {
    let gradients = |x: Expr1<f32>, i: Expr1<i32>| {
        [grad(x, |x| x.sqrt().at_or(i - 1, 0.0).sum()), grad(x, |x| x.sqrt().with_at(i, 1.0).sum())]
    };
    for backend in backends() {
        let [filled, overwritten] =
            download(backend.jit(gradients).call((&array![0.0, 4.0, 16.0], &array![0, 2, 2]))?).wait()?;
        assert_eq!((filled, overwritten), (array![0.0, 0.5, 0.0], array![0.0, 0.25, 0.0]), "{backend}");
    }
    Ok(())
}
