//! Programs at the stated limits work, and those past them are refused. A panic or a refusal leaves all usable.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

use arraze::{ErrorKind, Result, prelude::*};

use crate::support::{Backend, device, on_small_stack};

const MAX_DEPTH: usize = 64;

type Inner<'a> = &'a dyn Fn(Expr0<f32>) -> Expr0<f32>;
type Wrapper = fn(Expr0<f32>, Inner) -> Expr0<f32>;

/// Each way to call a function from inside a closure. None changes its value.
const WRAPPERS: [Wrapper; 6] = [
    |x, f| cond(x.gt(0.0), || f(x), || x),
    |x, f| iterate(x.gt(0.0).cast::<i32>(), x, f),
    |x, f| vmap(x.broadcast(1), f).sum(),
    |x, f| checkpoint(x, f),
    |x, f| value_and_grad(x, f).0,
    |x, f| custom_jvp(x, f, |_, _, dx| dx),
];

/// `x + depth`, from inside so many closures.
fn nested(x: Expr0<f32>, depth: usize, wrappers: &[usize]) -> Expr0<f32> {
    let Some(rest) = depth.checked_sub(1) else { return x };
    WRAPPERS[wrappers[depth % wrappers.len()]](x, &|x| nested(x + 1.0, rest, wrappers))
}

fn both() -> [Backend; 2] {
    [Backend::host(), Backend::new(device(), device().target(), "the device")]
}

#[test]
fn closures_nest_to_the_limit_on_a_small_stack() -> Result<()> {
    on_small_stack(|| {
        for wrappers in [&[0][..], &[1], &[4], &[0, 2, 3, 5]] {
            let f = move |x: Expr0<f32>, depth: usize| nested(x, depth, wrappers);
            assert_eq!(Device::host().jit(f).call((1.0, MAX_DEPTH))?.to_scalar()?, 65.0, "{wrappers:?}");
            assert!(!Device::offline(Target::gpu()).jit(f).explain((1.0, MAX_DEPTH))?.to_string().is_empty());
            let error = Device::host().jit(f).call((1.0, MAX_DEPTH + 1)).unwrap_err();
            assert!(error.to_string().contains("closures are nested more than 64 deep"), "{error}");
        }
        Ok(())
    })
}

#[test]
fn a_rust_function_that_calls_itself_under_cond_is_an_error() -> Result<()> {
    fn factorial(n: Expr0<i32>) -> Expr0<i32> {
        cond(n.eq(0), || scalar(1), || n * factorial(n - 1))
    }
    on_small_stack(|| {
        let error = device().jit(factorial).call(3).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Trace);
        assert!(["n * factorial(n - 1)", "`recurse`"].iter().all(|part| error.to_string().contains(part)), "{error}");
        assert_eq!(Device::host().jit(|x: Expr0<f32>| nested(x, 3, &[0])).call(1.0)?.to_scalar()?, 4.0);
        Ok(())
    })
}

#[test]
fn an_array_may_have_32_axes() -> Result<()> {
    let shape: Vec<usize> = (0..32).map(|axis| if axis % 4 == 1 { 2 } else { 1 }).collect();
    let x = Array::from_iter(0..256).into_shape_with_order(shape).unwrap();
    let expected = (&x.t() * 3 + x.sum()).sum_axis(Axis(2));
    for backend in both() {
        let f = backend.jit(|x: ExprD<i32>| (x.t().mapv(|x| 3 * x) + x.sum()).sum_axis(Axis(2)));
        assert_eq!(f.call(&x)?.to_ndarray()?, expected, "{backend}");
    }
    Ok(())
}

#[test]
fn a_function_may_take_and_return_a_thousand_arrays() -> Result<()> {
    let arrays: Vec<_> = (0..1000).map(|k| array![k, 2 * k, 7]).collect();
    for backend in both() {
        let f = backend.jit(|all: Vec<Expr1<i32>>| {
            let total: Expr1<i32> = all.iter().copied().sum();
            (total, all.into_iter().map(|x| x * x).collect::<Vec<_>>())
        });
        let (total, squares) = download(f.call(&arrays)?).wait()?;
        assert_eq!(total, array![499_500, 999_000, 7000], "{backend}");
        assert!(squares == arrays.iter().map(|x| x * x).collect::<Vec<_>>(), "{backend}");
    }
    Ok(())
}

#[test]
fn a_panic_in_any_closure_leaves_every_thread_and_the_function_usable() -> Result<()> {
    for backend in both() {
        // It panics inside this many closures, of every kind.
        let f = backend.jit(|x: Expr0<f32>, fatal: usize| {
            fn descend(x: Expr0<f32>, depth: usize, fatal: usize) -> Expr0<f32> {
                assert_ne!(depth, fatal, "the user's own panic");
                WRAPPERS.get(depth).map_or(x + 1.0, |wrapper| wrapper(x, &|x| descend(x, depth + 1, fatal)))
            }
            descend(x, 0, fatal)
        });
        let fails_then_works = |fatal: usize| {
            let payload = catch_unwind(AssertUnwindSafe(|| f.call((1.0, fatal)))).unwrap_err();
            assert!(payload.downcast_ref::<String>().unwrap().contains("the user's own panic"));
            assert_eq!(f.call((1.0, 100 + fatal)).unwrap().to_scalar().unwrap(), 2.0);
        };
        thread::scope(|scope| (0..=WRAPPERS.len()).for_each(|fatal| _ = scope.spawn(move || fails_then_works(fatal))));
    }
    Ok(())
}

#[test]
#[rustfmt::skip]
fn source_lines_and_messages_stay_text() -> Result<()> {
    let f = device().jit(|x: Expr1<i32>| {
        let a = x + 1; // */ kernel void broken( { "%s" \
        let b = a * 2; // a trigraph joins the next line too ??/
        check(b - 3, b.lt(9), "\"); */ #error \\\n%n\0") //	a tab, and spaces after a backslash \  
    });
    let explanation = f.explain(array![1, 2])?;
    let source = explanation.kernels()[0].source();
    let heading: Vec<_> = source.lines().filter(|line| line.contains(file!())).collect();
    assert!(heading.len() == 3 && heading[0].contains("kernel void broken("), "{source}");
    assert!(heading.iter().all(|line| line.starts_with("// ") && !line.trim_end().ends_with(['\\', '/'])), "{source}");
    assert_eq!(source.matches("#error").count(), 1, "a message is quoted with its line, and is no part of a kernel");

    assert_eq!(f.call(array![1, 2])?.to_ndarray()?, array![1, 3]);
    let error = f.call(array![1, 7]).and_then(|y| y.wait()).unwrap_err();
    assert!(error.to_string().contains("\"); */ #error \\\n"), "{error}");
    Ok(())
}
