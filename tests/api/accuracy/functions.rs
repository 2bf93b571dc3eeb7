//! The worst error of every elementary function. docs/accuracy.md holds the table that this prints.

use std::{fmt::Write, thread};

use arraze::{Result, prelude::*};
use fastrand::Rng;

use super::wide::{LN_2, ONE, Wide};
use crate::support::device;

/// Where a function is sampled. The bounds are for `f32`, and those marked as powers grow with the type's range.
#[derive(Clone, Copy)]
enum Domain {
    /// Up to this magnitude, with either sign.
    Within(f64),
    /// Up to this multiple of the logarithm of the greatest number, with either sign.
    Exponents(f64),
    /// From this number to about the square root of the greatest.
    Above(f64),
    /// Either sign, and any magnitude up to that root.
    Everywhere,
    /// From -2 to where `exp(-x * x)` underflows.
    Tail,
}
use Domain::*;

impl Domain {
    /// Half of the points are evenly spread, and the others crowd towards zero or the ends, at every scale.
    fn sample(self, random: &mut Rng, ln_max: f64) -> f64 {
        let sign = if random.bool() { 1.0 } else { -1.0 };
        let share = match random.u8(..4) {
            0 => (-40.0 * random.f64()).exp2(),
            1 => 1.0 - (-20.0 * random.f64()).exp2(),
            _ => random.f64(),
        };
        let magnitude = if random.bool() { (ln_max * 0.95 * (random.f64() - 0.5)).exp() } else { 4.0 * random.f64() };
        match self {
            Within(limit) => sign * limit * share,
            Exponents(limit) => sign * limit * ln_max * share,
            Above(least) => least + magnitude.max(least.abs() * 1e-6),
            Everywhere => sign * magnitude,
            Tail => share * ((0.9 * ln_max).sqrt() + 2.0) - 2.0,
        }
    }
}

struct Function {
    name: &'static str,
    /// What docs/semantics.md promises, in units in the last place.
    limit: f64,
    domains: [Domain; 2],
    exact: fn(Wide, Wide) -> Wide,
}

macro_rules! functions {
    (|$x:ident, $y:ident| $($name:ident($($second:ident)?) $limit:literal $domains:expr => $exact:expr;)*) => {
        #[allow(unused_variables, reason = "most have one argument")]
        const FUNCTIONS: &[Function] =
            &[$(Function { name: stringify!($name), limit: $limit, domains: $domains, exact: |$x, $y| $exact }),*];

        /// Each function on its own row of arguments.
        #[allow(unused_variables, reason = "most have one argument")]
        fn apply_each<T: Float>(points: Expr3<T>) -> Expr2<T> {
            let mut rows = (0..).map(|row| points.index_axis(Axis(0), row).unstack::<2>());
            stack(Axis(0), [$({
                let [$x, $y] = rows.next().unwrap();
                $x.$name($($second)?)
            }),*])
        }
    };
}

const fn on(domain: Domain) -> [Domain; 2] {
    [domain; 2]
}

functions! { |x, y|
    sqrt() 0.5 on(Above(0.0)) => x.sqrt();
    cbrt() 2.0 on(Everywhere) => ((x * x).ln() / 6.0).exp() * x.0.signum();
    exp() 3.0 on(Exponents(0.9)) => x.exp();
    exp2() 3.0 on(Exponents(1.3)) => (x * LN_2).exp();
    exp_m1() 3.0 on(Exponents(0.9)) => x.exp_m1();
    ln() 3.0 on(Above(0.0)) => x.ln();
    ln_1p() 2.0 on(Above(-1.0)) => x.ln_1p();
    log2() 3.0 on(Above(0.0)) => x.ln() / LN_2;
    log10() 3.0 on(Above(0.0)) => x.ln() / Wide::from(10.0).ln();
    sin() 4.0 on(Within(1e5)) => x.sin();
    cos() 4.0 on(Within(1e5)) => x.cos();
    tan() 5.0 on(Within(1e5)) => x.sin() / x.cos();
    asin() 4.0 on(Within(1.0)) => x.atan2((ONE - x * x).sqrt());
    acos() 4.0 on(Within(1.0)) => (ONE - x * x).sqrt().atan2(x);
    atan() 5.0 on(Everywhere) => x.atan2(ONE);
    sinh() 4.0 on(Exponents(0.9)) => (x.exp_m1() - (-x).exp_m1()) * 0.5;
    cosh() 4.0 on(Exponents(0.9)) => (x.exp() + (-x).exp()) * 0.5;
    tanh() 5.0 on(Within(20.0)) => (x * 2.0).exp_m1() / ((x * 2.0).exp() + 1.0);
    asinh() 4.0 on(Everywhere) => (x * x.0.signum() + x * x / ((x * x + 1.0).sqrt() + 1.0)).ln_1p() * x.0.signum();
    acosh() 4.0 on(Above(1.0)) => (x + (x * x - 1.0).sqrt()).ln();
    atanh() 5.0 on(Within(0.999_999)) => (x.ln_1p() - (-x).ln_1p()) * 0.5;
    erf() 16.0 on(Within(6.0)) => x.erf();
    erfc() 16.0 on(Tail) => x.erfc();
    sigmoid() 5.0 on(Exponents(0.9)) => ONE / ((-x).exp() + 1.0);
    hypot(y) 4.0 on(Everywhere) => (x * x + y * y).sqrt();
    atan2(y) 6.0 on(Everywhere) => x.atan2(y);
    powf(y) 16.0 [Above(0.0), Within(1.9)] => (x.ln() * y).exp();
}

/// The worst error of each function on each device, over so many points.
fn worst_errors<T: Float + Into<f64>>(devices: &[Device], count: usize) -> Result<Vec<Vec<f64>>> {
    let (ln_max, epsilon) = if size_of::<T>() == 4 {
        (f64::from(f32::MAX).ln(), f32::EPSILON.into())
    } else {
        (f64::MAX.ln(), f64::EPSILON)
    };
    let random = &mut Rng::with_seed(0);
    let points = Array::from_shape_fn((FUNCTIONS.len(), 2, count), |(row, argument, _)| {
        T::lit(FUNCTIONS[row].domains[argument].sample(random, ln_max))
    });
    let results = devices.iter().map(|device| device.jit(apply_each::<T>).call(&points)?.to_ndarray());
    let (results, points) = (&results.collect::<Result<Vec<_>>>()?, &points);
    let worst_of = move |row: usize| {
        let mut worst = vec![0.0_f64; devices.len()];
        for at in 0..count {
            let [x, y] = [0, 1].map(|argument| Wide::from(points[[row, argument, at]].into()));
            let exact = (FUNCTIONS[row].exact)(x, y);
            let unit = f64::from_bits(exact.0.abs().to_bits() >> 52 << 52).max(f64::MIN_POSITIVE) * epsilon;
            for (worst, results) in worst.iter_mut().zip(results) {
                let error = (exact - results[[row, at]].into()).0.abs() / unit;
                *worst = worst.max(if error.is_nan() { f64::INFINITY } else { error });
            }
        }
        worst
    };
    Ok(thread::scope(|scope| {
        let rows: Vec<_> = (0..FUNCTIONS.len()).map(|row| scope.spawn(move || worst_of(row))).collect();
        rows.into_iter().map(|row| row.join().unwrap()).collect()
    }))
}

fn check_and_print(count: usize) -> Result<()> {
    let devices = [Device::host(), device()];
    let (single, double) = (worst_errors::<f32>(&devices, count)?, worst_errors::<f64>(&devices, count)?);
    let mut table = format!("| Function | Limit | `host` | {} |\n| --- | ---: | ---: | ---: |\n", devices[1].name());
    let mut beyond: Vec<&str> = Vec::new();
    for ((Function { name, limit, .. }, single), double) in FUNCTIONS.iter().zip(single).zip(double) {
        let cells = [0, 1].map(|device| format!("{:.2} / {:.2}", single[device], double[device]));
        writeln!(table, "| `{name}` | {limit} | {} |", cells.join(" | ")).unwrap();
        beyond.extend(single.iter().chain(&double).any(|error| error > limit).then_some(*name));
    }
    println!("Worst errors in ulp over {count} points, in f32 / f64:\n{table}");
    assert!(beyond.is_empty(), "{beyond:?} pass their limits");
    Ok(())
}

#[test]
fn every_function_keeps_within_its_limit() -> Result<()> {
    check_and_print(300)
}

#[test]
#[ignore = "it takes half a minute of a core: ./dev accuracy"]
fn print_the_table() -> Result<()> {
    check_and_print(20_000)
}
