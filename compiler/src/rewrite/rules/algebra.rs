//! Identities of arithmetic.

use super::Rule;

/// Identities that change no result, not even the sign of a zero.
///
/// `x + 0` is not among them (`-0 + 0` is `0`), nor `0 - x` or `-(a - b)`, whose zeros have the other sign.
pub fn exact() -> Vec<Rule> {
    patterns! { Exact, Any:
        "sub-zero": "(sub ?x 0)" => "?x";
        "add-zero": "(add ?x -0)" => "?x";
        // A square is never `-0`.
        "add-zero": "(add (add (mul ?x ?x) ?y) 0)" => "(add (mul ?x ?x) ?y)";
        "mul-one": "(mul ?x 1)" => "?x";
        "mul-one": "(mul ?x -1)" => "(neg ?x)";
        "mul-one": "(fma 1 ?x ?y)" => "(add ?x ?y)";
        "mul-one": "(fma ?x 1 ?y)" => "(add ?x ?y)";
        "div-one": "(div ?x 1)" => "?x";
        "div-one": "(div ?x -1)" => "(neg ?x)";
        "neg-neg": "(neg (neg ?x))" => "?x";
        "neg-neg": "(mul (neg ?x) (neg ?y))" => "(mul ?x ?y)";
        "add-neg": "(add ?x (neg ?y))" => "(sub ?x ?y)";
        "add-neg": "(add ?x -1)" => "(sub ?x 1)";
        "sub-neg": "(sub ?x (neg ?y))" => "(add ?x ?y)";
        "sub-neg": "(sub ?x -1)" => "(add ?x 1)";
        "move-sign": "(mul (neg ?x) ?c)" => "(mul ?x (neg ?c))" if constant("?c");
        "move-sign": "(neg (mul ?x ?c))" ~ "(mul ?x (neg ?c))" if constant("?c");
        "move-sign": "(neg (mul ?x (neg ?y)))" ~ "(mul ?x ?y)";
        "abs-neg": "(abs (neg ?x))" => "(abs ?x)" if signed("?x");
        "abs-abs": "(abs (abs ?x))" => "(abs ?x)";
        "abs-square": "(mul (abs ?x) (abs ?x))" => "(mul ?x ?x)";
        // Not at 0, where `abs` has the derivative 0 and `-0` loses its sign.
        "abs-positive": "(abs ?x)" => "?x" if positive("?x");
        "extreme-self": "(maximum ?x ?x)" => "?x";
        "extreme-self": "(minimum ?x ?x)" => "?x";
        "select-known": "(select 1 ?x ?y)" => "?x";
        "select-known": "(select 0 ?x ?y)" => "?y";
        "select-same": "(select ?c ?x ?x)" => "?x";
        "select-not": "(select (not ?c) ?x ?y)" => "(select ?c ?y ?x)";
        "select-again": "(select ?c (select ?c ?x ?y) ?z)" => "(select ?c ?x ?z)";
        "select-again": "(select ?c ?x (select ?c ?y ?z))" => "(select ?c ?x ?z)";
        "mul-zero": "(mul_or_zero ?x 0)" => "0";
        "stop-again": "(stop_gradient (stop_gradient ?x))" => "(stop_gradient ?x)";
    }
}

/// Identities that hold because integers wrap and have no NaN.
///
/// Division truncates, so `x / 4` is no shift, `x % 4` no mask, and `(x + 4) / 4` is not `x / 4 + 1`.
pub fn integer() -> Vec<Rule> {
    patterns! { Exact, Integer:
        "add-zero": "(add ?x 0)" => "?x";
        "sub-zero": "(sub 0 ?x)" => "(neg ?x)";
        "mul-zero": "(mul ?x 0)" => "0";
        "rem-one": "(rem ?x 1)" => "0";
        "shift-zero": "(shl ?x 0)" => "?x";
        "shift-zero": "(shr ?x 0)" => "?x";
        "cancel": "(sub ?x ?x)" => "0";
        "cancel": "(sub (add ?x ?y) ?y)" => "?x";
        "cancel": "(add (sub ?x ?y) ?y)" => "?x";
        "cancel": "(sub ?x (sub ?x ?y))" => "?y";
        "gather-constants": "(add (add ?x ?a) ?b)" => "(add ?x (add ?a ?b))" if constant("?a") && constant("?b");
        "gather-constants": "(mul (mul ?x ?a) ?b)" => "(mul ?x (mul ?a ?b))" if constant("?a") && constant("?b");
        "factor": "(add (mul ?a ?x) (mul ?a ?y))" ~ "(mul ?a (add ?x ?y))";
        "factor": "(sub (mul ?a ?x) (mul ?a ?y))" ~ "(mul ?a (sub ?x ?y))";
    }
}

/// Identities of integers and `bool`.
pub fn bits() -> Vec<Rule> {
    patterns! { Exact, Bits:
        "not-not": "(not (not ?x))" => "?x";
        "bits-zero": "(and ?x 0)" => "0";
        "bits-zero": "(or ?x 0)" => "?x";
        "bits-zero": "(xor ?x 0)" => "?x";
        "bits-self": "(and ?x ?x)" => "?x";
        "bits-self": "(or ?x ?x)" => "?x";
        "bits-self": "(xor ?x ?x)" => "0";
        "compare-self": "(eq ?x ?x)" => "1";
        "compare-self": "(le ?x ?x)" => "1";
        "compare-self": "(ne ?x ?x)" => "0";
        "compare-self": "(lt ?x ?x)" => "0";
    }
}

/// Cheaper forms that are as accurate, but need not have the same bits.
pub fn stable() -> Vec<Rule> {
    patterns! { Stable, Float:
        "rsqrt": "(div 1 (sqrt ?x))" ~ "(rsqrt ?x)";
        "small-power": "(powf ?x 0)" => "1";
        "small-power": "(powf ?x 1)" => "?x";
        "small-power": "(powf ?x 2)" => "(mul ?x ?x)";
        "small-power": "(powf ?x -1)" => "(div 1 ?x)";
        // A power and a root differ at `-0`, which adding 0 mends, and at `-inf`.
        "small-power": "(powf ?x 0.5)" => "(sqrt (add ?x 0))" if non_negative("?x");
        "small-power": "(powf ?x -0.5)" => "(rsqrt (add ?x 0))" if non_negative("?x");
        "small-power": "(powf ?x 0.5)" => "(select (eq ?x -inf) inf (sqrt (add ?x 0)))";
        "small-power": "(powf ?x -0.5)" => "(select (eq ?x -inf) 0 (rsqrt (add ?x 0)))";
        "exp2": "(powf 2 ?x)" => "(exp2 ?x)";
        "even-function": "(cos (neg ?x))" => "(cos ?x)";
        "even-function": "(cosh (neg ?x))" => "(cosh ?x)";
        "halve-double": "(mul 0.5 (mul 2 ?x))" => "?x";
        "halve-double": "(div (mul 2 ?x) 2)" => "?x";
        "halve-double": "(mul -0.5 (mul 2 ?x))" => "(neg ?x)";
        "halve-double": "(mul 0.5 (mul -2 ?x))" => "(neg ?x)";
        "halve-double": "(mul -0.5 (mul -2 ?x))" => "?x";
        "neg-neg": "(div (neg ?x) (neg ?y))" => "(div ?x ?y)";
        // The guard against `0 * inf` has nothing to do.
        "plain-product": "(mul_or_zero ?x ?c)" => "(mul ?x ?c)" if moderate("?c");
    }
}
