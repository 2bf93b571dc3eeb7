//! Indices out of range, and other checks on the data.

use arraze::{ErrorKind, Result, prelude::*};

use super::{positions, whole};
use crate::support::{backends, on_host};

#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, headline: &str, context: impl std::fmt::Display) -> String {
    let Err(error) = result else { panic!("{context}: there is no error that says {headline:?}") };
    let text = error.to_string();
    assert!(error.kind() == kind && text.lines().next().unwrap().contains(headline), "{context}: {text}");
    text
}

#[test]
fn an_index_out_of_range_quotes_its_line_and_leaves_the_device_usable() -> Result<()> {
    for backend in backends() {
        let read = backend.jit(|table: Expr1<i32>, i: Expr1<i64>| table.at(i));
        let table = array![10, 20, 30];
        for wrong in [3, -1, (1 << 32) + 1, i64::MIN] {
            let spoilt = read.call((&table, &array![0, wrong]))?;
            let text = assert_fails(spoilt.to_ndarray(), ErrorKind::Fault, "`at` is out of range", &backend);
            assert!(text.contains("table.at(i)") && text.contains("faults.rs"), "{backend}: {text}");
        }
        assert_eq!(read.call((&table, &array![2, 0]))?.to_ndarray()?, array![30, 10], "{backend}");
    }
    Ok(())
}

type Spelling = fn(Expr1<i32>, Expr1<i32>) -> Expr1<i32>;

#[test]
#[allow(clippy::erasing_op, reason = "erasing the value must not erase its fault")]
fn a_fault_is_raised_however_little_of_its_array_is_used() -> Result<()> {
    let spellings: [(&str, Spelling); 10] = [
        ("`at`", |x, i| x.at(i) * 0),
        ("`at`", |x, i| x.at(i).slice(s![..2])),
        ("`at`", |x, i| concatenate(Axis(0), [x, x.at(i)]).slice(s![..2])),
        ("`at`", |x, i| x.full_like(false).select(x.at(i).sum(), x)),
        ("`take`", |x, i| x + x.insert_axis(Axis(1)).slice(s![.., ..0]).take(Axis(0), i).sum()),
        ("`at`", |x, i| grad(x.cast::<f32>(), |x| x.at(i).sum()).cast()),
        ("`scatter`", |x, i| x.scatter(i, 1)),
        ("`bincount`", |x, i| i.bincount(x.len())),
        ("`one_hot`", |x, i| i.one_hot::<i32>(x.len()).sum_axis(Axis(0))),
        ("too large", |x, i| grad(x.cast::<f32>(), |x| check(x, i.lt(50), "too large").sum()).cast()),
    ];
    let (x, right) = (positions(50, 9), positions(1031, 50));
    let mut wrong = right.clone();
    wrong[1030] = 50;
    for backend in backends() {
        for (number, (headline, spelling)) in spellings.into_iter().enumerate() {
            let (f, context) = (backend.jit(spelling), format!("spelling {number} on {backend}"));
            assert_fails(f.call((&x, &wrong))?.to_ndarray(), ErrorKind::Fault, headline, &context);
            assert_eq!(f.call((&x, &right))?.to_ndarray()?, on_host(spelling, (&x, &right)), "{context}");
        }
    }
    Ok(())
}

#[test]
fn the_first_fault_in_the_program_is_the_one_reported() -> Result<()> {
    let sums = |x: Expr1<f32>, segments: Expr1<i32>, start: Expr0<u8>| {
        let run = x.narrow(Axis(0), start, 30);
        check(run.segment_sum(segments, 4), run.ge(-50.0), "too cold")
    };
    let (warm, ascending) = (whole(32), Array1::from_shape_fn(30, |i| i as i32 / 8));
    let (cold, mut turning) = (&warm - 100.0, ascending.clone());
    turning[29] = 2;
    for backend in backends() {
        let sums = backend.jit(sums);
        for (x, segments, start, headline) in [
            (&cold, &turning, 3, "`narrow` is out of range"),
            (&cold, &(&turning + 1), 2, "`segment_sum` is out of range"),
            (&cold, &turning, 2, "`segment_sum` decrease"),
            (&cold, &ascending, 2, "too cold"),
        ] {
            assert_fails(sums.call((x, segments, start))?.to_ndarray(), ErrorKind::Fault, headline, &backend);
        }
        assert_eq!(sums.call((&warm, &ascending, 2))?.to_ndarray()?.sum(), warm.slice(s![2..]).sum(), "{backend}");
    }
    Ok(())
}

#[test]
fn no_index_is_in_range_of_an_empty_axis() -> Result<()> {
    let spellings: [Spelling; 3] = [|x, i| x.at(i), |x, i| x.take(Axis(0), i), |x, i| x.take_along_axis(Axis(0), i)];
    for backend in backends() {
        for spelling in spellings {
            let read = backend.jit(spelling).call((&Array1::zeros(0), &array![0, 0]))?;
            assert_fails(read.to_ndarray(), ErrorKind::Fault, "out of range", &backend);
        }
    }
    Ok(())
}

#[test]
fn mistakes_that_shapes_show_are_found_while_tracing() {
    let spellings: [(&str, Spelling); 7] = [
        ("reaches outside", |x, _| x + x.at(3)),
        ("reaches outside", |x, i| x.narrow(Axis(0), i.sum(), 4)),
        ("cannot broadcast", |x, i| x.scatter_add(i, x)),
        ("cannot broadcast", |x, i| x.insert_axis(Axis(0)).at([i, x])),
        ("one segment number a row", |x, i| x.segment_sum(i, 2)),
        ("do not fit", |x, _| x.axis_windows(Axis(0), 4).flatten()),
        ("do not fit", |x, i| x.broadcast((3, 3)).take_along_axis(Axis(0), i.insert_axis(Axis(0))).flatten()),
    ];
    for (headline, spelling) in spellings {
        let traced = Device::host().jit(spelling).call((&array![1, 2, 3], &array![0, 1]));
        assert_fails(traced, ErrorKind::Trace, headline, "tracing");
    }
}

#[test]
fn a_fault_names_the_positions_that_there_are() -> Result<()> {
    let embed = Device::host().jit(|table: Expr2<f32>, words: Expr1<i32>| table.take(Axis(0), words));
    let spoilt = embed.call((&whole((5, 2)), &array![4, 5]))?;
    let text = assert_fails(spoilt.to_ndarray(), ErrorKind::Fault, "`take`", "the interpreter");
    let label = text.lines().find_map(|line| Some(line.split_once("^ ")?.1));
    assert_eq!(label, Some("axis 0 of f32[5, 2] has the positions `0..5`"), "{text}");
    Ok(())
}
