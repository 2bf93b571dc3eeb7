//! Every pointwise operation and reduction, on every element type that it accepts, at the edges of that type.

use std::fs;

use arraze::{Bits, prelude::*};

use crate::{
    agreement::{Bundled, EXACT, Inputs, Program, Tolerance::Ulps, Trial},
    support::{backends, schedules, shared_data},
};

/// At `Exact`, an operation that is built of others must round as they do.
fn assert_agrees(build: fn(&mut Program)) {
    Trial::new(build).assert_holds(schedules(), &[Rewriting::Exact], &[Inputs::Arguments]);
}

/// Checks methods of `$x` on the same operands, each with its tolerance.
macro_rules! methods {
    ($p:ident, $x:ident, $operands:tt: $($($method:ident)+ => $tolerance:expr;)+) => {
        $($($p.agrees(stringify!($method), $x.$method $operands, $tolerance);)+)+
    };
}

macro_rules! operators {
    ($p:ident, $x:ident, $y:ident: $($operator:tt)+) => {
        $($p.agrees(stringify!($operator), $x $operator $y, EXACT);)+
    };
}

/// Each side of every power of two at which some type ends or some shift wraps. Narrow types wrap them.
macro_rules! integer_edges {
    ($type:ty) => {{
        let powers = [0, 2, 3, 4, 5, 6, 7, 8, 15, 16, 24, 31, 32, 53, 63].map(|exponent| 1_i128 << exponent);
        let mut edges: Vec<$type> = powers.iter().flat_map(|&x| [x - 1, x, x + 1, -x]).map(|x| x as $type).collect();
        edges.sort();
        edges.dedup();
        edges
    }};
}

/// Special values, ties for rounding, and the limits of domains, of ranges and of the integer types, with both signs.
macro_rules! float_edges {
    ($type:ident) => {{
        let special = [0.0, $type::from_bits(1), $type::MIN_POSITIVE, $type::MAX, $type::INFINITY];
        let beside_one = [(0.5 as $type).next_down(), (1.0 as $type).next_down(), 1.0, (1.0 as $type).next_up()];
        let small = [1e-20, 1e-4, 0.3, 0.5, 1.5, std::$type::consts::FRAC_PI_2, 2.0, 2.5, 3.0, 9.7, 20.0];
        let large = [88.5, 100.0, 127.9, 255.9, 709.5, 740.0, 65536.0, 8_388_609.0, 1e30];
        let limits = [31, 32, 63, 64].map(|exponent| (1_u128 << exponent) as $type);
        let magnitudes = [&special[..], &beside_one, &small, &large, &limits].concat();
        magnitudes.iter().flat_map(|&x| [x, -x]).chain([$type::NAN]).collect::<Vec<$type>>()
    }};
}

/// Two vectors that hold every pair of `edges`, and a third that varies against both.
fn operands<T: Bundled>(p: &mut Program, edges: &[T]) -> [Expr1<T>; 3] {
    let n = edges.len();
    let indices: [&dyn Fn(usize) -> usize; 3] = [&|i| i / n, &|i| i, &|i| i / n + 3 * i];
    // The length fills some vectors of any width, and leaves a tail.
    indices.map(|index| p.input(Array1::from_shape_fn(n * n + 67, |i| edges[index(i) % n])))
}

fn element_operations<T: Bundled>(p: &mut Program, [x, y, z]: [Expr1<T>; 3]) {
    methods!(p, x, (y): eq ne lt le gt ge => EXACT;);
    p.agrees("select", x.lt(z).select(x, y), EXACT);
    macro_rules! casts {
        ($($type:ty)*) => { $(p.agrees(&format!("cast from {}", std::any::type_name::<T>()), x.cast::<$type>(), EXACT);)* };
    }
    casts!(i8 i16 i32 i64 u8 u16 u32 u64 f32 f64);
}

fn number_operations<T: Bundled + Number>(p: &mut Program, [x, y, z]: [Expr1<T>; 3]) {
    element_operations(p, [x, y, z]);
    operators!(p, x, y: + - * / %);
    p.agrees("neg", -x, EXACT);
    methods!(p, x, (): abs signum => EXACT;);
    methods!(p, x, (y): maximum minimum div_euclid rem_euclid => EXACT;);
    methods!(p, x, (y, z): clamp => EXACT;);
}

fn bit_operations<T: Bundled + Bits>(p: &mut Program, x: Expr1<T>, y: Expr1<T>) {
    operators!(p, x, y: & | ^);
    p.agrees("not", !x, EXACT);
    p.agrees("a shift of a widened value", x.cast::<i64>() << 21, EXACT);
}

fn integer_operations<T: Bundled + Integer>(p: &mut Program, edges: &[T]) {
    let [x, y, z] = operands(p, edges);
    number_operations(p, [x, y, z]);
    bit_operations(p, x, y);
    operators!(p, x, y: << >>);
    p.agrees("wrapping between steps", ((x * y + z) >> y) / z, EXACT);
}

/// The limits are those of OpenCL's full profile, and one more for the interpreter's own rounding.
fn float_operations<T: Bundled + Float>(p: &mut Program, edges: &[T]) {
    let [x, y, z] = operands(p, edges);
    number_operations(p, [x, y, z]);
    methods!(p, x, ():
        floor ceil trunc round round_ties_even sqrt recip is_nan is_finite => EXACT;
        cbrt ln_1p => Ulps(3.0);
        exp exp2 exp_m1 ln log2 log10 => Ulps(4.0);
        sin cos asin acos sinh cosh asinh acosh => Ulps(5.0);
        tan atan tanh atanh sigmoid => Ulps(6.0);
        erf => Ulps(17.0);
    );
    methods!(p, x, (y): copysign => EXACT; hypot => Ulps(5.0); atan2 => Ulps(7.0); powf => Ulps(17.0););
    methods!(p, x, (y, z): mul_add => EXACT;);
    [-2, 0, 1, 5].into_iter().for_each(|n| p.agrees(&format!("powi({n})"), x.powi(n), EXACT));
}

#[test]
fn operations_on_signed_integers() {
    assert_agrees(|p| {
        integer_operations(p, &integer_edges!(i8));
        integer_operations(p, &integer_edges!(i16));
        integer_operations(p, &integer_edges!(i32));
        integer_operations(p, &integer_edges!(i64));
    });
}

#[test]
fn operations_on_unsigned_integers_and_bool() {
    assert_agrees(|p| {
        integer_operations(p, &integer_edges!(u8));
        integer_operations(p, &integer_edges!(u16));
        integer_operations(p, &integer_edges!(u32));
        integer_operations(p, &integer_edges!(u64));
        let [x, y, z] = operands(p, &[false, true]);
        element_operations(p, [x, y, z]);
        bit_operations(p, x, y);
    });
}

#[test]
fn operations_on_f32() {
    assert_agrees(|p| float_operations(p, &float_edges!(f32)));
}

#[test]
fn operations_on_f64() {
    assert_agrees(|p| float_operations(p, &float_edges!(f64)));
}

/// A row for each pair of `edges`, which holds the second once among copies of the first.
fn rows<T: Bundled>(p: &mut Program, edges: &[T]) -> Expr2<T> {
    let n = edges.len();
    p.input(Array2::from_shape_fn((n * n, 37), |(row, column)| {
        edges[if column == row % 37 { row % n } else { row / n }]
    }))
}

/// No edge may make a sum or a product depend on its order.
fn reductions<T: Bundled + Number>(p: &mut Program, edges: &[T]) {
    let x = rows(p, edges);
    methods!(p, x, (Axis(1)): sum_axis product_axis max_axis min_axis argmax_axis argmin_axis => EXACT;);
}

#[test]
fn reductions_of_every_type() {
    assert_agrees(|p| {
        macro_rules! integers {
            ($($type:ty)*) => { $(reductions(p, &[0, 1, 3, <$type>::MIN, <$type>::MAX, <$type>::MAX / 2 + 1, !0]);)* };
        }
        integers!(i8 i16 i32 i64 u8 u16 u32 u64);
        reductions(p, &[-0.0, 1.0, -2.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN]);
        reductions(p, &[-0.0, 1.0, -2.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
        let masks = rows(p, &[false, true]);
        methods!(p, masks, (Axis(1)): any_axis all_axis count_axis => EXACT;);
    });
}

/// Checks `function` on the rows `dtype,input,output,..` of `table` whose type is `dtype`. Values are bits in hex.
fn check_vectors<T: Bundled + Float>(
    p: &mut Program,
    (name, table, ulps): (&str, &str, f64),
    (dtype, from_bits): (&str, fn(u64) -> T),
    function: fn(Expr1<T>) -> Expr1<T>,
) {
    let column = |number: usize| -> Array1<T> {
        let cells = table.lines().filter(|row| row.starts_with(dtype)).map(|row| row.split(',').nth(number).unwrap());
        cells.map(|cell| from_bits(u64::from_str_radix(cell.trim().trim_start_matches("0x"), 16).unwrap())).collect()
    };
    let (inputs, outputs) = (p.input(column(1)), column(2));
    assert!(!outputs.is_empty(), "the table of {name} has no row of {dtype}");
    p.matches(name, function(inputs), constant(&outputs), Ulps(ulps));
}

/// NumPy's validation vectors. Five of their values are one unit off, so `exp`, `log`, `sin` and `cos` get one more.
#[test]
fn elementary_functions_meet_published_values() {
    let Some(folder) = shared_data("ulp") else { return };
    let trial = Trial::new(move |p| {
        macro_rules! tables {
            ($($file:literal $method:ident $ulps:literal),*) => {$(
                let table = ($file, &*fs::read_to_string(folder.join($file)).unwrap(), $ulps);
                check_vectors(p, table, ("np.float32", |bits| f32::from_bits(bits as u32)), |x| x.$method());
                check_vectors(p, table, ("np.float64", f64::from_bits), |x| x.$method());
            )*};
        }
        tables!("exp.csv" exp 4.0, "exp2.csv" exp2 3.0, "log.csv" ln 4.0, "log2.csv" log2 3.0, "tanh.csv" tanh 5.0);
        tables!("sin.csv" sin 5.0, "cos.csv" cos 5.0, "tan.csv" tan 5.0, "arcsin.csv" asin 4.0, "arccos.csv" acos 4.0);
    });
    trial.assert_holds(backends(), &[Rewriting::Stable], &[Inputs::Arguments]);
}
