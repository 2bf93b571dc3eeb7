//! What is an error for a known length is a fault for a computed one. What has no meaning is refused while tracing.

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{assert_snapshot, backends};

/// The error of `f` on the two positive elements of four.
fn error_of(device: &Device, f: fn(Expr1<f32>) -> Expr0<f32>) -> arraze::Error {
    let called = device.jit(move |x: Expr1<f32>| f(x.filter(x.gt(0.0)))).call(array![1.0, -1.0, 2.0, -2.0]);
    called.and_then(|result| result.to_scalar()).unwrap_err()
}

type Summary = fn(Expr1<f32>) -> Expr0<f32>;

#[track_caller]
fn assert_each(kind: ErrorKind, cases: &[(Summary, &str)]) {
    for &(f, headline) in cases {
        let error = error_of(&Device::host(), f);
        let text = error.to_string();
        assert!(error.kind() == kind && text.lines().next().unwrap().contains(headline), "not `{headline}`:\n{text}");
        assert!(text.contains(file!()), "{text}");
    }
}

#[test]
fn lengths_and_positions_are_checked_on_the_device() {
    assert_each(
        ErrorKind::Fault,
        &[
            (|x| (x + x.filter(x.gt(1.0))).sum(), "the lengths in `+` differ"),
            (|x| (x * Expr1::ones(4)).sum(), "the lengths in `*` differ"),
            (|x| x.dot(Expr1::ones(3)), "the lengths in `dot` differ"),
            (|x| x.reshape((2, 2)).sum(), "the lengths in `reshape` differ"),
            (|x| x.broadcast((3, 4)).sum(), "the lengths in `broadcast` differ"),
            (|x| stack(Axis(0), [x, Expr1::ones(4)]).sum(), "the lengths in `stack` differ"),
            (|x| vmap((x, Expr1::<f32>::ones(4)), |(a, _)| a).sum(), "the lengths in `vmap` differ"),
            (|x| x.filter(Expr::from_elem(4, true)).sum(), "the lengths in `filter` differ"),
            (|x| x.sort_by_key(arange(4)).sum(), "the lengths in `sort_by_key` differ"),
            (|x| jvp(x, Expr1::ones(4), |x| x.sum()).1, "the lengths in `jvp` differ"),
            (|x| x.unstack::<3>()[0], "the lengths in `unstack` differ"),
            (|x| x.filter(x.gt(5.0)).max(), "`max` has no element to choose"),
            (|x| x.at(2), "an index in `at` is out of range"),
            (|x| x.index_axis(Axis(0), 2), "reaches outside"),
            (|x| x.slice(s![-3]), "reaches outside"),
            (|x| x.slice(s![3..]).sum(), "reaches outside"),
            (|x| x.narrow(Axis(0), usize::MAX, 2).sum(), "reaches outside"),
            (|x| x.top_k(Axis(0), 3).0.sum(), "more elements than there are"),
            (|x| x.filter(x.gt(5.0)).pad([[1, 0]], Boundary::Wrap).sum(), "no element to repeat"),
            (|x| Expr1::<f32>::ones([-x.sum().cast::<i32>()]).sum(), "a length is negative"),
            (|x| expand(x, -x.cast::<i64>(), |a, _| a).sum(), "a count in `expand` is out of range"),
        ],
    );
}

#[test]
fn what_needs_a_known_length_is_refused() {
    const REFUSED: &str = "cannot take an axis whose length is known only on the device";
    assert_each(
        ErrorKind::Trace,
        &[
            (|x| scalar(x.len() as f32), "a length is known only on the device"),
            (|x| x.with_slice(s![..1], 0.0).sum(), REFUSED),
            (|x| x.axis_windows(Axis(0), 2).sum(), REFUSED),
            (|x| checkpoint(x, |x| x.sum()), REFUSED),
            (|x| hessian(x, |x| x.sum()).sum(), REFUSED),
            (|x| cond(x.sum().gt(0.0), || x, || -x).sum(), REFUSED),
            (|x| (x.insert_axis(Axis(1)) * x).argmax().cast(), REFUSED),
            (|x| iterate(2, x, |x| x.filter(x.gt(1.0))).sum(), "a length that depends on its arguments"),
            (|x| vmap(x, |a| x.filter(x.gt(a))).sum(), "a length that depends on its arguments"),
            (|x| x.mapv(|a| arange(a.cast::<i32>()).sum().cast()).sum(), "depends on a closure's argument"),
        ],
    );
}

#[test]
fn the_messages_point_to_the_remedy() {
    let asked = error_of(&Device::host(), |x| x.sum() / x.len() as f32).to_string();
    assert!(asked.contains("`.extent(Axis(0))` gives it") && asked.contains("f32[?]"), "{asked}");
    assert_snapshot("error_computed_length", asked);
}

#[test]
fn a_fault_in_a_length_reaches_every_reader() -> Result<()> {
    for backend in backends() {
        let add = backend.jit(|x: Expr1<f32>| x.filter(x.gt(0.0)) + x.filter(x.lt(0.0)));
        let spoiled = add.call(array![1.0, 2.0, -1.0])?;
        let next = backend.jit(|x: Expr1<f32>| x.sum()).call(&spoiled)?;
        for error in [spoiled.dim().unwrap_err(), spoiled.to_ndarray().unwrap_err(), next.wait().unwrap_err()] {
            assert_eq!(error.kind(), ErrorKind::Fault, "{backend}");
        }
        assert_eq!(add.call(array![1.0, 0.0, -3.0])?.to_ndarray()?, array![-2.0], "{backend}");
    }
    Ok(())
}

#[test]
fn an_absurd_length_is_an_error() {
    let error = Device::host().jit(|len: Expr0<i64>| Expr1::<u8>::ones([len])).call(i64::MAX).unwrap_err();
    assert!(error.to_string().starts_with("error: the result of `ones` is too large"), "{error}");
}
