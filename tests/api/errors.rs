//! Mistakes found while tracing: each is returned by `call`, and quotes the user's line.

use std::{
    cell::Cell,
    panic::{AssertUnwindSafe, catch_unwind},
};

use arraze::{ErrorKind, Result, prelude::*};
use ndarray::SliceInfoElem;

use crate::support::{assert_snapshot, on_host};

/// The text of the mistake that a call returned, which must make each of `claims` in words of its own.
#[track_caller]
fn mistake<T>(result: Result<T>, claims: &[&str]) -> String {
    let Err(error) = result else { panic!("there is no error, so none that says {claims:?}") };
    let text = error.to_string();
    assert_eq!((error.kind(), &format!("{error:?}")), (ErrorKind::Trace, &text));
    // The claims stand in this file, which the error quotes.
    for claim in claims {
        assert!(text.lines().any(|line| !is_quoted(line) && line.contains(claim)), "`{claim}` is not in:\n{text}");
    }
    text
}

fn is_quoted(line: &str) -> bool {
    line.trim_start().starts_with(|first: char| first.is_ascii_digit())
}

/// Compares a mistake with its snapshot, and asserts that it quotes each piece of `code`.
#[track_caller]
fn assert_quotes(name: &str, text: String, code: &[&str]) {
    for code in code {
        assert!(text.lines().any(|line| is_quoted(line) && line.contains(code)), "`{code}` is not in:\n{text}");
    }
    assert_snapshot(name, text);
}

fn zeros<D: Dimension>(shape: impl ShapeBuilder<Dim = D>) -> Array<f32, D> {
    Array::zeros(shape)
}

#[test]
fn extents_that_do_not_broadcast() {
    let add = Device::host().jit(|a: Expr1<f32>, b: Expr1<f32>| 2.0 * a + b);
    let result = add.call((zeros(3), zeros(4)));
    assert_quotes("error_broadcast", mistake(result, &["f32[3] and f32[4]", "argument 2 is f32[4]"]), &["2.0 * a + b"]);
    assert_eq!(add.call((zeros(4), zeros(4))).unwrap().to_ndarray().unwrap(), zeros(4));
}

#[test]
fn a_forgotten_axis() {
    fn centre(x: Expr2<f32>) -> Expr2<f32> {
        let means = x.mean_axis(Axis(1));
        x - means
    }
    let result = Device::host().jit(centre).call(zeros((5, 3)));
    let text = mistake(result, &["this is f32[5]", "insert_axis(Axis(1))"]);
    assert_quotes("error_forgotten_axis", text, &["x - means", "x.mean_axis"]);
}

#[test]
fn a_forgotten_transpose_names_the_field() {
    tree! {
        #[derive(Clone)]
        struct Network { layers: Vec<Expr2<f32>> }
    }
    let apply = Device::host().jit(|_width: usize, network: Network, x: Expr2<f32>| {
        let hidden = x.dot(network.layers[0]).tanh();
        hidden.dot(network.layers[1])
    });
    let network = Network { layers: vec![zeros((4, 8)), zeros((2, 8))] };
    let result = apply.call((8, network, zeros((5, 4))));
    let text = mistake(result, &["8 against 2", "argument 2.layers.1 is f32[2, 8]", ".t()"]);
    assert_quotes("error_dot", text, &["hidden.dot", ".tanh()"]);
}

#[test]
fn an_expression_that_escapes_its_trace() {
    thread_local!(static KEPT: Cell<Option<Expr1<f32>>> = const { Cell::new(None) });
    let f = Device::host().jit(|x: Expr1<f32>| {
        let doubled = x * 2.0;
        KEPT.replace(Some(doubled)).map_or(x, |earlier| x + earlier)
    });
    f.call(zeros(1)).unwrap();
    assert_quotes("error_escaped", mistake(f.call(zeros(2)), &["outside the function"]), &["x * 2.0", "x + earlier"]);

    let returned = Device::host().jit(|| KEPT.get().unwrap()).call(());
    mistake(returned, &["outside the function", "returned by"]);
    let measured = Device::host().jit(|| scalar(KEPT.get().unwrap().len() as i32)).call(());
    mistake(measured, &["outside the function"]);
}

#[test]
fn an_expression_made_outside_any_trace() {
    thread_local!(static KEPT: Cell<Option<Expr2<f32>>> = const { Cell::new(None) });
    let early = Expr2::<f32>::eye(3).exp();
    assert_eq!(early.ndim(), 2);
    KEPT.set(Some(early));
    let result = Device::host().jit(|| KEPT.get().unwrap().sum()).call(());
    assert_quotes("error_outside", mistake(result, &["made outside any compiled function"]), &["eye(3).exp()"]);
}

/// Each row is a mistaken use of `x: f32[3, 4]`, and what its message must say. It must point into this file.
macro_rules! mistakes {
    ($x:ident: $($code:expr => $claim:literal;)*) => {$(
        let f = Device::host().jit(|$x: Expr2<f32>| {
            let _ = $code;
            $x
        });
        let text = mistake(f.call(zeros((3, 4))), &[$claim]);
        let place = text.lines().nth(1).unwrap();
        assert!(place.contains(file!()), "{} is reported at {place}", stringify!($code));
    )*};
}

#[test]
fn every_operation_checks_its_operands_even_if_its_result_is_unused() {
    mistakes! { x:
        x.gt(x.t()) => "f32[3, 4] and f32[4, 3]: 3 against 4";
        x.lt(0.0).select(1.0, x.t()) => "operands of `select`";
        [x, x.t()].into_iter().sum::<Expr2<f32>>() => "operands of `sum`";
        Real::hypot(x, x.t()) => "operands of `hypot`";
        x.clamp(0.0, x.insert_axis(Axis(0))) => "f32[1, 3, 4] does not stretch to [3, 4]";
        x.mul_add(x.t(), 1.0) => "an operand of `mul_add`";
        x.broadcast((3, 8)) => "f32[3, 4] does not stretch to [3, 8]";
        x.full_like(arange(3)) => "i32[3] does not stretch to [3, 4]";
        x.reshape((5, 2)) => "f32[3, 4] to [5, 2]: 12 against 10";
        x.into_dimensionality::<Ix3>() => "has rank 2, not 3";
        x.permuted_axes([0, 0]) => "each axis once";
        x.into_dyn().permuted_axes(vec![0, 1, 2]) => "each axis once";
        x.insert_axis(Axis(3)) => "`Axis(2)` after the last";
        x.len_of(Axis(2)) => "f32[3, 4] has no axis 2";
        x.slice(s![3, ..]) => "index 3 along axis 0";
        x.slice(s![.., -5]) => "index -5 along axis 1";
        x.slice(s![..5, ..]) => "the bound 5 along axis 0";
        x.slice(s![isize::MIN.., ..]) => "reaches outside";
        x.into_dyn().slice(s![..]) => "has rank 2, not 1";
        x.into_dyn().slice(&[SliceInfoElem::Slice { start: 0, end: None, step: 0 }; 2][..]) => "steps of 0";
        x.with_slice(s![1.., ..], x) => "f32[3, 4] does not stretch to [2, 4]";
        x.index_axis(Axis(1), 4) => "index 4 along axis 1";
        x.with_index_axis(Axis(2), 0, 1.0) => "has no axis 2";
        x.narrow(Axis(0), 2, 2) => "a run of 2 from 2";
        x.narrow(Axis(0), usize::MAX, 2) => "reaches outside";
        x.unstack::<2>() => "has 3 subarrays, not 2";
        x.sum().into_dyn().unstack::<1>() => "f32[] has no axis 0";
        concatenate(Axis(0), [x, x, x.t()]) => "part 0 is f32[3, 4], and part 2 is f32[4, 3]";
        concatenate(Axis(0), [x.into_dyn(), x.flatten().into_dyn()]) => "do not fit together";
        concatenate(Axis(2), [x]) => "has no axis 2";
        stack(Axis(0), [x, x.slice(s![1.., ..])]) => "they must have one shape";
        stack(Axis(0), Vec::<Expr1<f32>>::new()) => "nothing to join";
        x.slice(s![..0, ..]).pad([[1, 0], [0, 0]], Boundary::Edge) => "no element to repeat";
        x.sum_axis(Axis(2)) => "`sum_axis` names an axis that the array lacks";
        x.softmax(Axis(usize::MAX)) => "`softmax` names an axis";
        x.mean_axes([Axis(1), Axis(1)]) => "names an axis twice";
        x.slice(s![.., ..0]).max() => "axis 1 of f32[3, 0] is empty";
        x.slice(s![..0, ..]).argmin_axis(Axis(0)) => "no element to choose";
        x.dot(x.flatten()) => "4 against 12";
        x.matmul(x) => "4 against 3";
        x.matmul(x.flatten()) => "`matmul` takes matrices";
        x.broadcast((2, 3, 4)).matmul(x.t().broadcast((5, 4, 3))) => "2 against 5";
        unravel(x.flatten(), (x, x)) => "f32[12] for a tree of 24 elements";
        map_leaves([vec![x], vec![x, x]], |[a, b]| [a + b]) => "do not match";
        map_leaves([x], |[a]| [a.flatten().into_dyn()]) => "turns f32[3, 4] into f32[12]";
    }
}

#[test]
fn absurd_shapes_are_errors() {
    const HUGE: usize = 1 << 40;
    mistakes! { x:
        Expr2::<u8>::zeros((usize::MAX, 2)) => "the result of `zeros` is too large";
        Expr2::<u8>::eye(HUGE) => "too large";
        Expr::linspace(0.0, x.sum(), usize::MAX) => "too large";
        x.reshape((HUGE, HUGE, 0)) => "too large";
        x.pad([[usize::MAX, 1], [0, 0]], Boundary::Wrap) => "too large";
        Expr2::<u8>::ones((HUGE, 1)) + Expr1::<u8>::ones(HUGE) => "the result of `+` is too large";
        Expr2::<u8>::ones((HUGE, 1)).dot(Expr2::<u8>::ones((1, HUGE))) => "fewer than 2^59 elements";
        concatenate(Axis(0), [Expr1::<u8>::ones(1 << 58); 64]) => "fewer than 2^59 elements";
        ravel([Expr1::<u8>::ones(1 << 58); 64]) => "fewer than 2^59 elements";
        (0..40).fold(x.into_dyn(), |x, _| x.insert_axis(Axis(0))) => "at most 32 axes";
        constant(&ArrayD::<u8>::zeros(vec![1; 300])) => "at most 32 axes";
        arange(HUGE) => "`arange` would overflow `i32`";
        x.broadcast((1 << 30, 3, 4)).argmax() => "`argmax` could overflow `i32`";
        Expr::from_elem((65537, 65537), true).count() => "`count` could overflow `i32`";
    }
    let identity = Device::host().jit(|x: ExprD<f32>| x);
    mistake(identity.call(zeros(vec![1; 33])), &["an argument is too large", "at most 32 axes"]);
}

#[test]
fn only_the_first_mistake_is_reported_and_tracing_goes_on_with_plausible_shapes() {
    let f = Device::host().jit(|x: Expr2<f32>| {
        let product = x.dot(x);
        assert_eq!(product.dim(), (3, 4));
        assert_eq!((product + x.t()).sum_axis(Axis(7)).ndim(), 1);
        product.reshape(5)
    });
    let text = mistake(f.call(zeros((3, 4))), &["inner extents of `dot`"]);
    assert!(!text.contains("broadcast") && !text.contains("reshape"), "{text}");
}

#[test]
fn a_panic_in_the_function_leaves_the_thread_and_the_function_usable() {
    let f = Device::host().jit(|x: Expr1<f32>| {
        let _mistaken = x.reshape(2);
        assert_eq!(x.len(), 2, "the user's own check");
        x + 1.0
    });
    assert!(catch_unwind(AssertUnwindSafe(|| f.call(zeros(3)))).is_err());
    assert_eq!(format!("{:?}", scalar(1_u8)), "Expr(u8, outside its function)");
    assert_eq!(f.call(zeros(2)).unwrap().to_ndarray().unwrap(), array![1.0, 1.0]);
}

#[test]
fn traces_nest_without_sharing_values_or_mistakes() {
    thread_local!(static OUTER: Cell<Option<Expr1<f32>>> = const { Cell::new(None) });
    let outer = |x: Expr1<f32>| {
        OUTER.set(Some(x));
        mistake(Device::host().jit(|| -OUTER.get().unwrap()).call(()), &["outside the function"]);
        x + constant(&on_host(|| arange(2).cast::<f32>(), ()))
    };
    assert_eq!(on_host(outer, array![10.0, 20.0]), array![10.0, 21.0]);
}
