//! Each mistake is an error at the user's line that names its cause.

use arraze::{ErrorKind, prelude::*};

fn ones<D: Dimension>(shape: impl arraze::IntoShape<D>) -> Expr<f64, D> {
    Expr::ones(shape)
}

fn integers(elements: &[i32]) -> Expr1<i32> {
    constant(&aview1(elements))
}

#[track_caller]
fn assert_refused(kind: ErrorKind, claim: &str, f: fn() -> ExprD<f64>) {
    let error = Device::host().jit(f).call(()).and_then(|result| result.wait()).expect_err(claim);
    let text = error.to_string();
    // The claim stands in this file too, which the error quotes.
    let mut own = text.lines().filter(|line| !line.trim_start().starts_with(char::is_numeric));
    assert!(own.any(|line| line.contains(claim)) && text.contains("mistakes.rs"), "`{claim}` is not in:\n{text}");
    assert!(error.kind() == kind && !text.contains("compiler/src"), "{text}");
}

macro_rules! refusals {
    ($kind:ident: $($claim:literal => $result:expr;)*) => {
        $(assert_refused(ErrorKind::$kind, $claim, || $result.into_dyn());)*
    };
}

#[test]
fn of_einsum() {
    refusals! { Trace:
        "they need `->`" => einsum::<f64, Ix0>("i,i", (ones(2), ones(2)));
        "they name 2 operands, and there are 1" => einsum::<f64, Ix0>("i,i->", ones(2));
        "`ij` does not name the 1 axes" => einsum::<f64, Ix0>("ij->", ones(2));
        "`é` in `é` is neither" => einsum::<f64, Ix0>("é->", ones(2));
        "`.` in `......` is neither" => einsum::<f64, Ix0>("......->", ones(2));
        "`i` has the extents 2 and 3" => einsum::<f64, Ix0>("i,i->", (ones(2), ones(3)));
        "`i` has the extents 1 and 3" => einsum::<f64, Ix0>("ii->", ones((1, 3)));
        "the result has `i` twice" => einsum::<f64, Ix2>("i->ii", ones(2));
        "`k`, which no operand has" => einsum::<f64, Ix1>("i->k", ones(2));
        "the result needs `...`" => einsum::<f64, Ix0>("...->", ones(2));
        "they give 1 axes, and its type has 2" => einsum::<f64, Ix2>("ij->i", ones((2, 2)));
    }
}

#[test]
fn of_linear_algebra() {
    refusals! { Trace:
        "`inv` needs a square matrix" => ones((4, 2, 3)).inv();
        "`qr` needs a matrix" => ones(3).into_dyn().qr().0;
        "`tril` needs a matrix" => ones(()).into_dyn().tril(0);
        "3 rows against 2" => ones((3, 2)).least_squares(ones(2));
        "batches that do not broadcast" => ones((4, 2, 2)).solve(ones((3, 2)));
        "differ too much in rank" => ones((4, 2, 2)).solve(ones(2));
        "`det` cannot take an axis whose length is known only" => ones((2, 2)).filter(ones(2).gt(0.0)).det();
        "`cross` needs vectors of three" => ones(3).cross(ones(2));
        "lacks" => ones(3).vector_norm(Axis(1), 2.0);
        "a product in `conjugate_gradients` is not shaped" => conjugate_gradients(ones(2), 0.1, 5, |_| ones(1), |r| r).0;
    }
}

#[test]
fn of_windows() {
    refusals! { Trace:
        "a filter spans 2 channels, and there are 3" => ones((1, 3, 5)).conv(ones((4, 2, 3)), Sliding::new());
        "do not make 0 equal groups" => ones((1, 3, 5)).grouped_conv(ones((4, 3, 3)), 0, Sliding::new());
        "one spans 7 elements, of 5" => ones((1, 3, 5)).conv(ones((4, 3, 3)), Sliding::new().dilation([3]));
        "above 0" => ones((1, 3, 5)).max_pool([2], Sliding::new().stride([0]));
        "too large" => ones((1, 3, 5)).mean_pool([2], Sliding::new().padding([[usize::MAX, 1]]));
    }
}

#[test]
fn of_arranging() {
    refusals! { Trace:
        "needs an axis of length 1" => ones((2, 3)).remove_axis(Axis(0));
        "has no axis 2" => ones((2, 3)).swap_axes(0, 2);
        "has no axis 5" => ones((2, 3)).move_axis(Axis(0), Axis(5));
        "too large" => ones((2, 3)).repeat(Axis(0), usize::MAX);
        "one count for each axis" => ones((2, 3)).into_dyn().tile(vec![2]);
    }
}

#[test]
fn of_sparse_matrices() {
    refusals! { Trace:
        "one column for each value" => Coo::new((2, 2), integers(&[0]), integers(&[0, 1]), ones(1)).diag();
        "the start of each row" => Csr::new((2, 2), integers(&[0, 1]), integers(&[0]), ones(1)).diag();
        "2 against 3" => Coo::new((2, 2), integers(&[0]), integers(&[0]), ones(1)).dot(ones(3));
    }
    refusals! { Fault:
        "the row of an entry" => Coo::new((2, 3), integers(&[2]), integers(&[0]), ones(1)).dot(ones(3));
        "the column of an entry" => Coo::new((2, 3), integers(&[1]), integers(&[-1]), ones(1)).to_dense();
        "do not rise" => Csr::new((2, 2), integers(&[0, 2, 1]), integers(&[0]), ones(1)).dot(ones(2));
        "do not rise" => Csr::new((2, 2), integers(&[0, 1, 1]), integers(&[0, 1]), ones(2)).dot(ones(2));
    }
}
