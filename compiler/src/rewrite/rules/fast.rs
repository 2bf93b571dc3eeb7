//! Rules that trade rounding for speed.
//!
//! They may move an overflow, but keep NaN inputs and domain errors: `x * 0`, `x - x` and `x / x` stay here too.

use super::Rule;

pub fn rules() -> Vec<Rule> {
    patterns! { Fast, Float:
        "gather-constants": "(add (add ?x ?a) ?b)" => "(add ?x (add ?a ?b))" if moderate("?a") && moderate("?b");
        "gather-constants": "(add (sub ?x ?a) ?b)" => "(add ?x (sub ?b ?a))" if moderate("?a") && moderate("?b");
        "gather-constants": "(sub (add ?x ?a) ?b)" => "(add ?x (sub ?a ?b))" if moderate("?a") && moderate("?b");
        "gather-constants": "(sub (sub ?x ?a) ?b)" => "(sub ?x (add ?a ?b))" if moderate("?a") && moderate("?b");
        "gather-constants": "(mul (mul ?x ?a) ?b)" => "(mul ?x (mul ?a ?b))" if moderate("?a") && moderate("?b");
        "gather-constants": "(div (mul ?x ?a) ?b)" => "(mul ?x (div ?a ?b))" if moderate("?a") && moderate("?b");
        "reciprocal": "(div ?x ?y)" => "(mul ?x (div 1 ?y))" if worth_inverting("?y");
        "rsqrt": "(div ?x (sqrt ?y))" ~ "(mul ?x (rsqrt ?y))";
        "one-division": "(div (div ?x ?y) ?z)" ~ "(div ?x (mul ?y ?z))";
        "one-division": "(div ?x (div ?y ?z))" ~ "(div (mul ?x ?z) ?y)";
        "factor": "(add (mul ?a ?x) (mul ?a ?y))" ~ "(mul ?a (add ?x ?y))";
        "factor": "(sub (mul ?a ?x) (mul ?a ?y))" ~ "(mul ?a (sub ?x ?y))";
        "one-exp": "(mul (exp ?x) (exp ?y))" ~ "(exp (add ?x ?y))";
        "one-exp": "(div (exp ?x) (exp ?y))" ~ "(exp (sub ?x ?y))";
        "one-exp": "(div ?x (exp ?y))" ~ "(mul ?x (exp (neg ?y)))";
        "small-power": "(powf ?x 3)" => "(mul (square ?x) ?x)";
        "small-power": "(powf ?x 4)" => "(square (square ?x))";
        "small-power": "(powf ?x -2)" => "(square (div 1 ?x))";
        "small-power": "(powf ?x 1.5)" => "(mul (abs ?x) (powf ?x 0.5))";
        "small-power": "(powf ?x -1.5)" => "(mul (square (powf ?x -0.5)) (powf ?x -0.5))";
    }
}
