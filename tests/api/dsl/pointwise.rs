//! Operators, comparisons, casts and elementary functions.

use arraze::prelude::*;
use ndarray::Zip;

use super::sample;
use crate::support::{assert_close, assert_identical, is_close, on_host};

const FLOATS: [f64; 12] = [0.0, -0.0, 0.5, -0.5, 1.0, 1.5, 2.5, -2.5, 7.25, -7.0, f64::INFINITY, f64::NAN];
const INTEGERS: [i32; 9] = [0, 1, -1, 3, -7, 9, 33, i32::MIN, i32::MAX];

/// Every pair of `values`, as a column and a row that broadcast.
fn pairs<T: Copy>(values: &[T]) -> (Array2<T>, Array1<T>) {
    (arr1(values).insert_axis(Axis(1)), arr1(values))
}

/// `f` of every pair of `values`.
fn table<T: Copy, U>(values: &[T], f: impl Fn(T, T) -> U) -> Array2<U> {
    Array2::from_shape_fn((values.len(), values.len()), |(i, j)| f(values[i], values[j]))
}

#[track_caller]
fn assert_agree<D: Dimension>(actual: &Array<f64, D>, expected: &Array<f64, D>, name: &str) {
    Zip::from(actual).and(expected).for_each(|&actual, &expected| {
        assert!(
            is_close(actual, expected, 1e-14) || actual.is_nan() && expected.is_nan(),
            "{name}: {actual}, not {expected}"
        );
    });
}

#[test]
fn float_operators_are_rusts() {
    let actual = on_host(
        |a: Expr2<f64>, b: Expr1<f64>| {
            [a + b, a - b, a * b, a / b, a % b, a.div_euclid(b), a.rem_euclid(b), a.copysign(b)]
        },
        pairs(&FLOATS),
    );
    let expected: [fn(f64, f64) -> f64; 8] = [
        |a, b| a + b,
        |a, b| a - b,
        |a, b| a * b,
        |a, b| a / b,
        |a, b| a % b,
        f64::div_euclid,
        f64::rem_euclid,
        f64::copysign,
    ];
    for (number, (actual, f)) in actual.iter().zip(expected).enumerate() {
        assert_identical(actual, &table(&FLOATS, f), format!("operator {number}"));
    }
}

#[test]
fn integer_operators_wrap_and_give_zero_for_a_zero_divisor() {
    let actual = on_host(
        |a: Expr2<i32>, b: Expr1<i32>| {
            [a + b, a - b, a * b, a & b, a | b, a ^ b, a << b, a >> b, a.maximum(b), a.minimum(b)]
        },
        pairs(&INTEGERS),
    );
    let expected: [fn(i32, i32) -> i32; 10] = [
        i32::wrapping_add,
        i32::wrapping_sub,
        i32::wrapping_mul,
        |a, b| a & b,
        |a, b| a | b,
        |a, b| a ^ b,
        |a, b| a.wrapping_shl(b as u32),
        |a, b| a.wrapping_shr(b as u32),
        i32::max,
        i32::min,
    ];
    assert_eq!(actual, expected.map(|f| table(&INTEGERS, f)));

    let actual =
        on_host(|a: Expr2<i32>, b: Expr1<i32>| [a / b, a % b, a.div_euclid(b), a.rem_euclid(b)], pairs(&INTEGERS));
    let expected = [i32::wrapping_div, i32::wrapping_rem, i32::wrapping_div_euclid, i32::wrapping_rem_euclid];
    assert_eq!(actual, expected.map(|f| table(&INTEGERS, |a, b| if b == 0 { 0 } else { f(a, b) })));

    let unsigned = on_host(|x: Expr1<u8>| [x.div_euclid(7), x.rem_euclid(7), -x], array![200, 0]);
    assert_eq!(unsigned, [array![28, 0], array![4, 0], array![56, 0]]);
}

#[test]
fn unary_operators_and_signs() {
    let actual = on_host(|x: Expr1<i32>| [-x, !x, x.abs(), x.signum()], arr1(&INTEGERS));
    let expected = [i32::wrapping_neg, |x: i32| !x, i32::wrapping_abs, i32::signum];
    assert_eq!(actual, expected.map(|f| arr1(&INTEGERS).mapv(f)));

    let x = arr1(&FLOATS);
    let (signs, nans, finite) = on_host(|x: Expr1<f64>| (x.signum(), x.is_nan(), (-x).is_finite()), &x);
    assert_identical(&signs, &x.mapv(f64::signum), "signum");
    assert_eq!((nans, finite), (x.mapv(f64::is_nan), x.mapv(f64::is_finite)));
}

#[test]
fn a_plain_number_stands_on_either_side() {
    let actual = on_host(|x: Expr1<i16>| [10 - x, x - 10, 12 / x, 7 % x, 1 << x, x << 1, 6 & x], array![2, 3]);
    assert_eq!(actual, [[8, 7], [-8, -7], [6, 4], [1, 1], [4, 8], [4, 6], [2, 2]].map(|row| arr1(&row)));
}

#[test]
fn assignment_operators_rebind_the_variable() {
    let update = |start: Expr2<i64>, row: Expr1<i64>| {
        let mut x = start;
        x += row;
        x *= 3;
        x -= 1;
        x /= 2;
        x %= 16;
        x <<= 2;
        x |= 3;
        x ^= 1;
        x &= 62;
        x >>= 1;
        (start, x)
    };
    let (start, end) = on_host(update, (array![[1, 2]], array![4, 5]));
    assert_eq!((start, end), (array![[1, 2]], array![[15, 21]]));
}

#[test]
fn comparisons_are_false_on_nan_except_ne() {
    let actual =
        on_host(|a: Expr2<f64>, b: Expr1<f64>| [a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b)], pairs(&FLOATS));
    let expected: [fn(f64, f64) -> bool; 6] =
        [|a, b| a == b, |a, b| a != b, |a, b| a < b, |a, b| a <= b, |a, b| a > b, |a, b| a >= b];
    assert_eq!(actual, expected.map(|f| table(&FLOATS, f)));
}

#[test]
fn masks_combine_and_select() {
    let both = [false, true];
    let actual = on_host(|a: Expr2<bool>, b: Expr1<bool>| [a & b, a | b, a ^ b, !a & b, a.lt(b)], pairs(&both));
    let expected: [fn(bool, bool) -> bool; 5] =
        [|a, b| a & b, |a, b| a | b, |a, b| a ^ b, |a, b| !a & b, |a, b| !a & b];
    assert_eq!(actual, expected.map(|f| table(&both, f)));

    let chosen =
        on_host(|mask: Expr2<bool>, x: Expr1<i32>| mask.select(x, -1), (array![[true], [false]], array![1, 2]));
    assert_eq!(chosen, array![[1, 2], [-1, -1]]);
}

#[test]
fn casts_are_rusts_as() {
    let x = array![f32::NAN, f32::INFINITY, -3e9, -2.9, 255.9, 300.0];
    let casts =
        |x: Expr1<f32>| (x.cast::<i32>(), x.cast::<u8>(), x.cast::<i64>().cast::<i8>(), x.gt(0.0).cast::<f64>());
    let expected =
        (x.mapv(|x| x as i32), x.mapv(|x| x as u8), x.mapv(|x| x as i64 as i8), x.mapv(|x| f64::from(x > 0.0)));
    assert_eq!(on_host(casts, &x), expected);
    assert_eq!(on_host(|x: Expr0<u64>| x.cast::<u64>(), u64::MAX), arr0(u64::MAX));
}

#[test]
fn elementary_functions_are_the_standard_librarys() {
    macro_rules! check {
        ($($name:ident)*) => {$(
            let x = arr1(&FLOATS);
            let actual = on_host(|x: Expr1<f64>| [x.$name(), Real::$name(x)], &x);
            for actual in actual.iter().chain([&x.mapv(Real::$name)]) {
                assert_agree(actual, &x.mapv(f64::$name), stringify!($name));
            }
        )*};
    }
    check! { abs sqrt cbrt recip exp exp2 exp_m1 ln ln_1p log2 log10 sin cos tan asin acos atan }
    check! { sinh cosh tanh asinh acosh atanh floor ceil trunc round round_ties_even }

    let actual = on_host(|a: Expr2<f64>, b: Expr1<f64>| [a.powf(b), a.atan2(b), a.hypot(b)], pairs(&FLOATS));
    for (actual, f) in actual.iter().zip([f64::powf, f64::atan2, f64::hypot]) {
        assert_agree(actual, &table(&FLOATS, f), "a function of two");
    }
}

#[test]
fn erf_and_sigmoid_reach_their_limits() {
    let [erf, sigmoid] = on_host(|x: Expr1<f64>| [x.erf(), x.sigmoid()], array![-1000.0, 0.0, 1.0, 1000.0]);
    assert_close(&erf, &array![-1.0, 0.0, 0.8427007929497149, 1.0], 1e-15, "erf");
    assert_close(&sigmoid, &array![0.0, 0.5, 0.7310585786300049, 1.0], 1e-15, "sigmoid");
}

#[test]
fn whole_powers() {
    for n in [0, 1, 2, 3, 6, 13, -1, -2, -5, i32::MAX, i32::MIN] {
        let x = arr1(&FLOATS);
        assert_agree(&on_host(move |x: Expr1<f64>| x.powi(n), &x), &x.powi(n), &format!("powi({n})"));
    }
}

#[test]
fn mul_add_rounds_once() {
    let x = 1.0 + f32::EPSILON;
    assert_eq!(on_host(|x: Expr0<f32>| x.mul_add(x, -(x * x)), x), arr0(f32::EPSILON * f32::EPSILON));
}

#[test]
fn extremes_and_clamps_propagate_nan() {
    let [greater, lesser] = on_host(|a: Expr2<f64>, b: Expr1<f64>| [a.maximum(b), a.minimum(b)], pairs(&FLOATS));
    let or_nan =
        |f: fn(f64, f64) -> f64| table(&FLOATS, |a, b| if a.is_nan() || b.is_nan() { f64::NAN } else { f(a, b) });
    assert_agree(&greater, &or_nan(f64::max), "maximum");
    assert_agree(&lesser, &or_nan(f64::min), "minimum");
    assert_identical(&table(&FLOATS, Real::maximum), &greater, "maximum of plain numbers");
    assert_identical(&table(&FLOATS, Real::minimum), &lesser, "minimum of plain numbers");

    let x = array![[-5.0, 0.5], [5.0, f32::NAN]];
    let clamped = on_host(|x: Expr2<f32>, top: Expr1<f32>| x.clamp(0.0, top), (x, array![1.0, 2.0]));
    assert_identical(&clamped, &array![[0.0, 0.5], [1.0, f32::NAN]], "clamp");
}

#[test]
fn one_formula_runs_on_numbers_and_on_arrays() {
    fn formula<R: Real>(x: R) -> R {
        let series: R = (1..4).map(|n| x.powi(n) / R::lit(n.into())).sum();
        let inside = x.gt(R::lit(-20.0)) & !x.ge(R::lit(30.0)) | x.le(R::lit(-45.0)) & x.lt(R::lit(0.0));
        R::select(inside, series, x.hypot(R::lit(3.0)).maximum(R::lit(40.0))) + [].into_iter().sum()
    }
    let x = sample((3, 4, 5));
    assert_close(&on_host(formula::<Expr3<f64>>, &x), &x.mapv(formula), 1e-14, "rank 3");
    assert_close(&on_host(formula::<ExprD<f64>>, x.view().into_dyn()), &x.mapv(formula).into_dyn(), 1e-14, "any rank");
    assert_close(&on_host(formula::<Expr0<f32>>, 2.0), &arr0(formula(2.0_f32)), 1e-6, "f32");
}

#[test]
fn code_is_generic_over_element_and_rank() {
    fn step<T: Float, D: Rank>(x: Expr<T, D>, dt: Expr0<T>) -> Expr<T, D> {
        x + dt * x.sin() * T::lit(0.5)
    }
    let x = sample((2, 3));
    assert_close(&on_host(step::<f64, Ix2>, (&x, 0.1)), &(&x + 0.05 * x.sin()), 1e-14, "step");
}

#[test]
fn broadcasting_is_numpys() {
    let cases: [(&[usize], &[usize]); 7] = [
        (&[], &[2, 3]),
        (&[2, 1], &[3]),
        (&[4, 1, 3], &[2, 1]),
        (&[1, 1], &[1]),
        (&[1], &[0]),
        (&[2, 0], &[1, 1, 1]),
        (&[2, 1, 2, 1, 2, 1, 2], &[3, 1, 3, 1, 3, 1]),
    ];
    for (left, right) in cases {
        let (a, b) = (sample(left), sample(right) * 100.0);
        assert_eq!(on_host(|a: ExprD<f64>, b: ExprD<f64>| [a - b, b - a], (&a, &b)), [&a - &b, &b - &a]);
    }
}
