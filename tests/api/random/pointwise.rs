//! The pointwise primitives. Their errors are measured: each is evaluated at the corners of its operands' intervals.

use arraze::{Bits, prelude::*};

use super::{
    bounds::{Bound, UNKNOWN, distance, magnitude, rounding, settled},
    generator::{Generator, Value},
    primitives::Typed,
};

/// What the corners of an interval leave unsaid about a function of floats.
#[derive(Clone, Copy, PartialEq)]
enum Behaviour {
    /// Nothing: it is monotonic, and rounds by at most so many units in the last place.
    Rounds(f64),
    /// It is a sum, which may be reassociated, so it rounds in proportion to its operands.
    Adds,
    /// It rounds so much, and has a pole or a jump where an operand is zero.
    BreaksAtZero(f64),
    /// It rounds so much, and turns within any interval that is not small.
    Oscillates(f64),
    /// It is exact, and may be anything between the corners.
    Erratic,
}
use Behaviour::*;

const EXACT: Behaviour = Rounds(0.0);

type Operation<T, U, const N: usize> = (&'static str, Behaviour, fn([ExprD<T>; N]) -> ExprD<U>);

/// Makes a table of operations from closures, which are their own names.
macro_rules! operations {
    ($operands:tt $($behaviour:expr => $($body:expr),+;)+) => {
        [$($((stringify!($body), $behaviour, |$operands| $body),)+)+]
    };
}

fn apply<T: Typed, U: Typed, const N: usize>(
    g: &mut Generator,
    (name, behaviour, f): Operation<T, U, N>,
    operands: [Value<T>; N],
) -> Value<U> {
    let result = f(operands.map(|x| x.array));
    let rounds = U::IS_FLOAT && behaviour != EXACT && behaviour != Erratic;
    let error = (rounds || operands.iter().any(|x| x.error.is_some())).then(|| {
        let corners = (0..1 << N).filter(|corner| (0..N).all(|k| operands[k].error.is_some() || corner >> k & 1 == 0));
        let at_corner = |corner: usize| f(std::array::from_fn(|k| displaced(operands[k], corner >> k & 1 == 1)));
        let moves = corners.map(|corner| distance(at_corner(corner).cast(), result.cast()));
        let spread = if T::IS_FLOAT { moves.reduce(Bound::maximum) } else { None };
        let mut error = spread.unwrap_or_else(|| result.full_like(0.0));
        if rounds {
            error += own_rounding::<U>(behaviour, magnitude(result), &operands.map(|x| magnitude(x.array)));
        }
        for x in operands.into_iter().filter(|x| x.error.is_some()) {
            error = is_beyond_corners(behaviour, magnitude(x.array), x.error_or_zero()).select(UNKNOWN, error);
        }
        settled(result, error)
    });
    let bindings: Vec<_> = operands.iter().zip(["x", "y", "z"]).map(|(x, name)| format!("{name} = {x}")).collect();
    g.define(format!("{name} where {}", bindings.join(", ")), &operands.map(|x| x.line), result, error)
}

fn displaced<T: Typed>(x: Value<T>, upward: bool) -> ExprD<T> {
    x.error.map_or(x.array, |error| T::convert(x.array.cast::<f64>() + if upward { error } else { -error }))
}

fn own_rounding<U: Typed>(behaviour: Behaviour, result: Bound, operands: &[Bound]) -> Bound {
    let total: Bound = operands.iter().copied().sum();
    let error = match behaviour {
        Rounds(ulps) | BreaksAtZero(ulps) | Oscillates(ulps) => rounding::<U>(ulps, result),
        Adds | Erratic => rounding::<U>(1.0, total + result),
    };
    // An infinity made of finite numbers may vanish.
    (result.eq(f64::INFINITY) & total.is_finite()).select(UNKNOWN, error)
}

fn is_beyond_corners(behaviour: Behaviour, magnitude: Bound, error: Bound) -> ExprD<bool> {
    match behaviour {
        Rounds(_) | Adds => error.eq(UNKNOWN),
        BreaksAtZero(_) => error.eq(UNKNOWN) | error.gt(0.0) & magnitude.le(error),
        Oscillates(_) => error.gt(0.01),
        Erratic => error.gt(0.0),
    }
}

fn apply_with_partner<T: Typed, U: Typed>(
    g: &mut Generator,
    operations: &[Operation<T, U, 2>],
    x: Value<T>,
) -> Value<U> {
    let (operation, y) = (g.choose(operations), g.partner(&x.shape()));
    let operands = if g.one_in(2) { [x, y] } else { [y, x] };
    apply(g, operation, operands)
}

pub fn cast<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<()> {
    fn to<T: Typed, U: Typed + Number>(g: &mut Generator, x: Value<T>) {
        apply::<T, U, 1>(g, ("x.cast()", Rounds(1.0), |[x]| x.cast()), [x]);
    }
    let casts = [to::<T, u8>, to::<T, i16>, to::<T, i32>, to::<T, i64>, to::<T, f32>, to::<T, f32>, to::<T, f64>];
    g.choose(&casts)(g, x);
    Some(())
}

fn compare<T: Typed>(g: &mut Generator, x: Value<T>) -> Value<bool> {
    apply_with_partner(
        g,
        &operations!([x, y] EXACT => x.lt(y), x.le(y), x.gt(y), x.ge(y); Erratic => x.eq(y), x.ne(y);),
        x,
    )
}

pub fn comparison<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<()> {
    compare(g, x);
    Some(())
}

pub fn select<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let mask = if g.one_in(2) { compare(g, x) } else { g.partner(&x.shape()) };
    let y = g.partner(&x.shape());
    let error = x.error.or(y.error).or(mask.error);
    let error = error.map(|_| mask.array.select(x.error_or_zero(), y.error_or_zero()) + mask.error_or_zero());
    let result = mask.array.select(x.array, y.array);
    g.define(format!("{mask}.select({x}, {y})"), &[mask.line, x.line, y.line], result, error);
    Some(())
}

/// Joins `x` with `y`, which broadcasts against it.
pub fn combine<T: Typed + Number>(g: &mut Generator, x: Value<T>, y: Value<T>) -> Value<T> {
    let operation = g.choose(&arithmetic());
    apply(g, operation, [x, y])
}

fn arithmetic<T: Typed + Number>() -> [Operation<T, T, 2>; 10] {
    operations!([x, y]
        Adds => x + y, x + y, x - y, x - y;
        Rounds(2.0) => x * y, x * y, x * y;
        BreaksAtZero(3.0) => x / y;
        EXACT => x.maximum(y), x.minimum(y);
    )
}

pub fn number_operation<T: Typed + Number>(g: &mut Generator, x: Value<T>) -> Option<()> {
    if g.one_in(6) {
        let operation = g.choose::<Operation<T, T, 1>>(&operations!([x] EXACT => -x, x.abs(), x.signum();));
        apply(g, operation, [x]);
    } else if g.one_in(12) {
        apply_with_partner(g, &operations!([x, y] Erratic => x % y;), x);
    } else {
        apply_with_partner(g, &arithmetic(), x);
    }
    Some(())
}

pub fn bit_operation<T: Typed + Bits>(g: &mut Generator, x: Value<T>) -> Option<()> {
    apply_with_partner(g, &operations!([x, y] EXACT => x & y, x | y, x ^ y, x & !y;), x);
    Some(())
}

pub fn shift<T: Typed + Integer>(g: &mut Generator, x: Value<T>) -> Option<()> {
    apply_with_partner(g, &operations!([x, y] EXACT => x << y, x >> y;), x);
    Some(())
}

/// Chains of functions: those that rewrite rules look for, and those that keep an operand inside a domain.
const CHAINS: [&[&str]; 12] = [
    &["x.abs()", "one() + x", "x.ln()"],
    &["x.exp()", "one() + x", "x.ln()"],
    &["x.exp()", "x - one()"],
    &["-x", "x.exp()", "one() + x", "one() / x"],
    &["x.sigmoid()", "x.ln()"],
    &["x.sigmoid()", "one() - x", "x.ln()"],
    &["x.abs()", "x.sqrt()", "one() / x"],
    &["x.abs()", "x.log2()", "x.exp2()"],
    &["x.cosh()", "x.acosh()"],
    &["x.sin()", "x.asin()"],
    &["x.cos()", "x.acos()"],
    &["x.tanh()", "x.atanh()"],
];

/// The roundings are OpenCL's limits, and one more for the interpreter's.
pub fn function<T: Typed + Float>(g: &mut Generator, x: Value<T>) -> Option<()> {
    fn one<T: Typed>() -> ExprD<T> {
        scalar(T::simple(1.0)).into_dyn()
    }
    let functions: &[Operation<T, T, 1>] = &operations!([x]
        EXACT => -x, x.abs(), x.floor(), x.ceil(), x.trunc(), x.round(), x.round_ties_even();
        Adds => one() + x, one() - x, x - one();
        Rounds(4.0) => x.sqrt(), x.cbrt(), x.exp(), x.exp2(), x.exp_m1(), x.ln(), x.ln_1p(), x.log2(), x.log10();
        Rounds(6.0) => x.asin(), x.acos(), x.atan(), x.sinh(), x.cosh(), x.tanh(), x.asinh(), x.acosh(), x.atanh();
        Rounds(6.0) => x.sigmoid(), x.powi(2), x.powi(3);
        Rounds(17.0) => x.erf();
        Oscillates(6.0) => x.sin(), x.cos(), x.tan();
        BreaksAtZero(3.0) => one() / x;
    );
    if g.one_in(2) {
        let function = g.choose(functions);
        apply(g, function, [x]);
    } else {
        let named = |name: &&str| *functions.iter().find(|function| function.0 == *name).expect(name);
        g.choose(&CHAINS).iter().map(named).fold(x, |x, function| apply(g, function, [x]));
    }
    Some(())
}

pub fn function_of_two<T: Typed + Float>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let functions: &[Operation<T, T, 2>] = &operations!([x, y]
        Rounds(5.0) => x.hypot(y);
        BreaksAtZero(7.0) => x.atan2(y);
        BreaksAtZero(17.0) => x.abs().powf(y);
    );
    apply_with_partner(g, functions, x);
    Some(())
}

/// `x` brought so near to 1 that no product of `count` of its elements overflows, in any order.
pub fn near_one<T: Typed + Float>(g: &mut Generator, x: Value<T>, count: usize) -> Value<T> {
    let (squashed, scale) = (apply(g, ("x.tanh()", Rounds(6.0), |[x]| x.tanh()), [x]), 0.5 / count.max(1) as f64);
    let (scale, one) = (g.literal(T::simple(scale)), g.literal(T::simple(1.0)));
    apply(g, ("x.mul_add(y, z)", Rounds(1.0), |[x, y, z]| x.mul_add(y, z)), [squashed, scale, one])
}
