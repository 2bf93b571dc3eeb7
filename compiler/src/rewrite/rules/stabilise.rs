//! Rules that save a formula from overflow and from cancellation. They replace, so they outrank cost.
//!
//! Each result is differentiated as it stands, so its derivative must be as stable as its value. Where the naive
//! form had the better derivative, `with_slope_of` keeps that. An overflow on the way may vanish, but a NaN input or a
//! domain error may not. `(sub 0 ?x)` is used where `(neg ?x)` would turn the exact `0` of `1 - exp(0)` into `-0`.

use super::Rule;

/// `1 / (1 + exp(-x))` and what is made of it.
pub fn sigmoid() -> Vec<Rule> {
    patterns! { Stable, Float:
        "sigmoid": "(div (exp ?x) (add 1 (exp ?x)))" => "(sigmoid ?x)";
        "sigmoid": "(div (mul ?a (exp ?x)) (add 1 (exp ?x)))" => "(mul ?a (sigmoid ?x))";
        "sigmoid": "(div (exp ?x) (add (exp ?x) (exp ?y)))" => "(sigmoid (sub ?x ?y))";
        "sigmoid": "(div (exp ?x) (mul 2 (cosh ?y)))" => "(sigmoid (mul 2 ?x))" if same_magnitude("?x", "?y");
        "sigmoid": "(mul (exp ?x) (sigmoid ?y))" => "(sigmoid ?x)" if opposite("?x", "?y");
        "sigmoid": "(exp (neg (softplus ?x)))" => "(sigmoid (neg ?x))";
        "sigmoid-slope": "(div (exp ?x) (mul (add 1 (exp ?x)) (add 1 (exp ?x))))"
            => "(mul (sigmoid ?x) (sigmoid (neg ?x)))";
        "tanh": "(div (exp_m1 ?x) (add 1 (exp ?x)))" => "(tanh (mul 0.5 ?x))";
        "tanh": "(div (sub 0 (exp_m1 ?x)) (add 1 (exp ?x)))" => "(tanh (mul -0.5 ?x))";
        "sigmoid": "(div ?a (add 1 (exp ?x)))" => "(mul ?a (sigmoid (neg ?x)))";
        "one-minus-sigmoid": "(sub 1 (sigmoid ?x))" => "(sigmoid (neg ?x))";
        "one-minus-sigmoid": "(sub (sigmoid ?x) 1)" => "(neg (sigmoid (neg ?x)))";
        "softplus": "(ln_1p (exp ?x))" => "(softplus ?x)";
        "softplus": "(sub (softplus ?x) ?x)" => "(softplus (neg ?x))";
        "log-sigmoid": "(ln (sigmoid ?x))" => "(neg (softplus (neg ?x)))";
        "log-sigmoid": "(ln_1p (neg (sigmoid ?x)))" => "(neg (softplus ?x))";
        "log-sigmoid": "(sub ?x (softplus ?x))" => "(neg (softplus (neg ?x)))";
        "logit": "(ln (div (sigmoid ?x) (sigmoid ?y)))" => "?x" if opposite("?x", "?y");
    }
}

/// Sums of exponentials.
pub fn softmax() -> Vec<Rule> {
    patterns! { Stable, Float:
        "softmax": "(div (exp ?y) (sum (exp ?x)))"
            => "(div (exp (sub ?y (peak ?x))) (sum (exp (minus_peak ?x))))" if unshifted("?x");
        "softmax": "(div (mul ?a (exp ?y)) (sum (exp ?x)))"
            => "(mul ?a (div (exp ?y) (sum (exp ?x))))" if unshifted("?x");
        "softmax": "(mul (exp ?y) (div ?a (sum (exp ?x))))"
            => "(mul ?a (div (exp ?y) (sum (exp ?x))))" if unshifted("?x");
        "log-softmax": "(ln (div (exp ?y) (sum (exp ?x))))" => "(sub ?y (ln (sum (exp ?x))))";
        "log-sum-exp": "(ln (sum (exp ?x)))" => "(logsumexp ?x)" if unshifted("?x");
        "log-sum-exp": "(ln (sum (mul (exp ?x) (exp ?y))))" => "(ln (sum (exp (add ?x ?y))))";
        // `logsumexp(x) - ln(n)` would cancel near 0.
        "log-mean-exp": "(ln (div (sum (exp ?x)) ?n))"
            => "(add (peak ?x) (ln (div (sum (exp (minus_peak ?x))) ?n)))" if unshifted("?x");
        "log-mean-exp": "(ln (mul (sum (exp ?x)) ?w))"
            => "(add (peak ?x) (ln (mul (sum (exp (minus_peak ?x))) ?w)))" if unshifted("?x");
        "log-sum-exp": "(ln (add ?a ?b))" => "(ln_add_exp (ln ?a) (ln ?b))" if exponentials("?a") && exponentials("?b");
        "softplus": "(ln (add 1 ?a))" => "(softplus (ln ?a))" if exponentials("?a");
        "softplus": "(ln (add (add 1 ?a) ?b))"
            => "(ln (add 1 (add ?a ?b)))" if exponentials("?a") && exponentials("?b");
        "log-sum-exp": "(ln (add ?a ?c))"
            => "(ln_add_exp (ln ?a) (ln ?c))" if exponentials("?a") && constant("?c") && positive("?c");
        "log-mean-exp": "(ln (div (add ?a ?b) ?n))"
            => "(sub (ln (add ?a ?b)) (ln ?n))" if exponentials("?a") && exponentials("?b") && positive("?n");
        "log-mean-exp": "(ln (mul (add ?a ?b) ?w))"
            => "(add (ln (add ?a ?b)) (ln ?w))" if exponentials("?a") && exponentials("?b") && positive("?w");
    }
}

/// Mixtures: the logarithm of exponentials whose weights may be zero or negative.
///
/// The shift is the greatest exponent that has a weight. A greater one, with none, would push the others to zero.
pub fn mixtures() -> Vec<Rule> {
    patterns! { Stable, Float:
        "log-mixture": "(ln (sum (mul ?w (exp ?x))))" => "(ln_mixture ?x ?w)" if unshifted("?x");
        "log-mixture": "(ln (sum (mul ?w (mul ?v (exp ?x)))))" => "(ln_mixture ?x (mul ?w ?v))" if unshifted("?x");
        "log-mixture": "(ln (sum (div (exp ?x) ?n)))" => "(ln_mixture ?x (div 1 ?n))" if unshifted("?x");
        // Even if `x` is shifted: weights that pick from a softmax may pick what has underflowed.
        "log-mixture": "(ln (sum (mul ?w (div (exp ?x) ?n))))" => "(ln_mixture ?x (div ?w ?n))";
        "log-mixture": "(ln (sum (div (mul ?w (exp ?x)) ?n)))" => "(ln_mixture ?x (div ?w ?n))";
        "log-mixture": "(ln (add (mul ?v (exp ?x)) (mul ?w (exp ?y))))"
            => "(ln_two_terms ?x ?v ?y ?w (as_shift (maximum (if_weighted ?x ?v) (if_weighted ?y ?w))))"
            if unshifted("?x") && unshifted("?y");
    }
}

/// Logarithms near 1, and of what may overflow.
pub fn logarithms() -> Vec<Rule> {
    patterns! { Stable, Float:
        "ln-1p": "(ln (add 1 ?x))" => "(ln_1p ?x)";
        "ln-1p": "(ln (sub 1 ?x))" => "(ln_1p (sub 0 ?x))";
        // At `x = -1` and a tiny `y`, it is the sum as written that is exact.
        "ln-1p": "(ln (add (add 1 ?x) ?y))" => "(ln_1p (add ?x ?y))" if non_negative("?x") && non_negative("?y");
        "ln-1p": "(log2 (add 1 ?x))" => "(mul (ln_1p ?x) 1.4426950408889634)";
        "ln-1p": "(log10 (add 1 ?x))" => "(mul (ln_1p ?x) 0.4342944819032518)";
        "ln-exp": "(ln (exp ?x))" => "?x";
        // Times a negative `a`, an exponential that underflows gives `-0`, whose logarithm is no NaN.
        "ln-exp": "(ln (mul (exp ?x) ?a))" => "(add ?x (ln ?a))" if non_negative("?a");
        "ln-exp": "(ln (div (exp ?x) ?a))" => "(sub ?x (ln ?a))" if non_negative("?a");
        // Below 0 it is NaN.
        "exp-ln": "(exp (ln ?x))" => "(add ?x 0)" if non_negative("?x");
        "exp-neg": "(div 1 (exp ?x))" => "(exp (neg ?x))";
        "ln-exp-m1": "(ln (exp_m1 ?x))" => "(add ?x (ln (neg (exp_m1 (neg ?x)))))";
        "ln-1m-exp": "(ln (sub 0 (exp_m1 ?x)))"
            => "(select (lt ?x -0.7) (ln_1p (neg (exp ?x))) (ln (neg (exp_m1 ?x))))";
        "logit": "(ln (div ?p (sub 1 ?p)))"
            => "(with_slope_of (select (lt ?p 0.25) (logit_by_logs ?p) (logit_by_ln_1p ?p)) (logit_by_logs ?p))";
    }
}

/// Hyperbolic functions written with exponentials and logarithms.
pub fn hyperbolic() -> Vec<Rule> {
    patterns! { Stable, Float:
        "sinh": "(sub (exp ?x) (exp ?y))" => "(mul 2 (sinh ?x))" if opposite("?x", "?y");
        "cosh": "(add (exp ?x) (exp ?y))" => "(mul 2 (cosh ?x))" if opposite("?x", "?y");
        "tanh": "(div (sinh ?x) (cosh ?y))" => "(tanh ?x)" if same_magnitude("?x", "?y");
        "tanh": "(div (mul 2 (sinh ?x)) (mul 2 (cosh ?y)))" => "(tanh ?x)" if same_magnitude("?x", "?y");
        "tanh": "(sub (mul 2 (sigmoid ?x)) 1)" => "(tanh (mul 0.5 ?x))";
        "tanh": "(sub 1 (mul 2 (sigmoid ?x)))" => "(tanh (mul -0.5 ?x))";
        "tanh": "(sub (sigmoid ?x) 0.5)" => "(mul 0.5 (tanh (mul 0.5 ?x)))";
        "tanh-tail": "(add 1 (tanh ?x))" => "(with_slope_of (mul 2 (sigmoid (mul 2 ?x))) (tanh ?x))";
        "tanh-tail": "(sub 1 (tanh ?x))" => "(with_slope_of (mul 2 (sigmoid (mul -2 ?x))) (neg (tanh ?x)))";
        "tanh-tail": "(sub 1 (mul (tanh ?x) (tanh ?x)))" => "(mul (add 1 (tanh ?x)) (sub 1 (tanh ?x)))";
        "asinh": "(ln (add ?x (sqrt (add 1 (mul ?x ?x)))))" => "(asinh ?x)";
        "acosh": "(ln (add ?x (sqrt (sub (mul ?x ?x) 1))))" => "(acosh ?x)";
        "atanh": "(ln (div (add 1 ?x) (sub 1 ?x)))" => "(mul 2 (atanh ?x))";
        "ln-cosh": "(ln (mul 2 (cosh ?x)))" => "(add (ln (cosh ?x)) 0.6931471805599453)";
        // Beyond 20, `exp(-2|x|)` is lost in the rounding even of `f64`.
        "ln-cosh": "(ln (cosh ?x))"
            => "(select (lt (abs ?x) 20) (ln_1p (sub (cosh ?x) 1)) (sub (abs ?x) 0.6931471805599453))";
    }
}

/// Other differences of nearly equal numbers, and squares that leave the range.
pub fn cancellation() -> Vec<Rule> {
    patterns! { Stable, Float:
        "exp-m1": "(sub (exp ?x) 1)" => "(exp_m1 ?x)";
        "exp-m1": "(sub 1 (exp ?x))" => "(sub 0 (exp_m1 ?x))";
        "versine": "(sub 1 (cos ?x))" => "(with_slope_of (mul 2 (square (sin (mul 0.5 ?x)))) (neg (cos ?x)))";
        "versine": "(sub (cos ?x) 1)" => "(sub 0 (sub 1 (cos ?x)))";
        "versine": "(sub (cosh ?x) 1)" => "(with_slope_of (mul 2 (square (sinh (mul 0.5 ?x)))) (cosh ?x))";
        "pythagoras": "(sub 1 (mul (cos ?x) (cos ?x)))" => "(square (sin ?x))";
        "pythagoras": "(sub 1 (mul (sin ?x) (sin ?x)))" => "(square (cos ?x))";
        "sqrt-1p-m1": "(sub (sqrt (add 1 ?x)) 1)"
            => "(with_slope_of (select (lt ?x inf) (div ?x (add (sqrt (add 1 ?x)) 1)) ?x) (sqrt (add 1 ?x)))";
        "sqrt-square": "(sqrt (mul ?x ?x))" => "(abs ?x)";
        // `hypot(inf, NaN)` is `inf`, which would hide the NaN.
        "hypot": "(sqrt (add (mul ?x ?x) (mul ?y ?y)))"
            => "(select (le (add (abs ?x) (abs ?y)) inf) (hypot ?x ?y) NaN)"
            if worth_scaling("?x") && worth_scaling("?y");
    }
}
