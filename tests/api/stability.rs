//! Naive formulas over the whole range of `f32`, as written and as stabilised. It makes the table in docs/stability.md.

use std::{env, f64::consts::LN_2, fmt::Write, fs, path::Path};

use arraze::{Result, prelude::*};

use crate::support::device;

/// The most that a stabilised value or gradient may be off, in units in the last place.
const BOUND: f64 = 16.0;
/// Two forms that are equally accurate still round differently, by up to this many.
const ROUNDING: f64 = 1.0;

type Vector = Expr1<f32>;

struct Formula {
    text: &'static str,
    naive: fn(Vector) -> Vector,
    /// The value and the slope, from a closed form that is well conditioned in `f64`.
    reference: fn(f64) -> (f64, f64),
    /// Errors in smaller results are measured against this: 1 if the function or its slope crosses zero by cancelling.
    floor: f64,
}

macro_rules! formulas {
    ($x:ident: $($naive:expr => $value:expr, $slope:expr $(, floor $floor:literal)?;)*) => {
        vec![$(Formula {
            text: stringify!($naive),
            naive: |$x| $naive,
            reference: |$x| ($value, $slope),
            floor: f64::from(f32::MIN_POSITIVE)$(.max($floor))?,
        }),*]
    };
}

#[rustfmt::skip]
fn formulas() -> Vec<Formula> {
    formulas! { x:
        (1.0 + x).ln() => x.ln_1p(), 1.0 / (1.0 + x);
        (1.0 - x).ln() => (-x).ln_1p(), 1.0 / (x - 1.0);
        (1.0 + x).log2() => x.ln_1p() / LN_2, 1.0 / (1.0 + x) / LN_2;
        x.exp() - 1.0 => x.exp_m1(), x.exp();
        1.0 - (-x).exp() => -(-x).exp_m1(), (-x).exp();
        x.exp().ln() => x, 1.0;
        ((-x).exp() / 4.0).ln() => -x - 2.0 * LN_2, -1.0, floor 1.0;
        1.0 / (1.0 + (-x).exp()) => sigmoid(x), bell(x);
        x.exp() / (1.0 + x.exp()) => sigmoid(x), bell(x);
        1.0 - 1.0 / (1.0 + (-x).exp()) => sigmoid(-x), -bell(x);
        x / (1.0 + (-x).exp()) => x * sigmoid(x), sigmoid(x) + x * bell(x), floor 1.0;
        x.exp() / (1.0 + x.exp()).powi(2) => bell(x), -bell(x) * (x / 2.0).tanh(), floor 1.0;
        x.exp() / (x.exp() + (x / 2.0).exp()) => sigmoid(x / 2.0), bell(x / 2.0) / 2.0;
        (1.0 + x.exp()).ln() => softplus(x), sigmoid(x);
        (1.0 + x.exp()).ln() - x => softplus(-x), -sigmoid(-x);
        (1.0 / (1.0 + (-x).exp())).ln() => -softplus(-x), sigmoid(-x);
        (1.0 - 1.0 / (1.0 + (-x).exp())).ln() => -softplus(x), -sigmoid(x);
        (x / (1.0 - x)).ln() => logit(x), 1.0 / (x * (1.0 - x));
        (1.0 - x.exp()).ln() => ln_1m_exp(x), -1.0 / (-x).exp_m1();
        (x.exp() - 1.0).ln() => x + ln_1m_exp(-x), -1.0 / (-x).exp_m1(), floor 1.0;
        (x.exp() + (x / 2.0).exp()).ln() => ln_pair(x), pair_weight(x), floor 1.0;
        total(logits(x).exp()).ln() => ln_total(x), mean_weight(x), floor 1.0;
        (total(logits(x).exp()) / 3.0).ln() => ln_total(x) - 3.0_f64.ln(), mean_weight(x), floor 1.0;
        total(shares() * logits(x).exp()).ln() => mixture(x / 4.0).0, mixture(x / 4.0).1 / 4.0, floor 1.0;
        (1.0 + x.exp() + (x / 2.0).exp()).ln() => softplus(ln_pair(x)), sigmoid(ln_pair(x)) * pair_weight(x), floor 1.0;
        x.exp() / total(logits(x).exp()) => softmax(x)[0], softmax(x)[0] * (1.0 - mean_weight(x)), floor 1.0;
        (x.exp() / total(logits(x).exp())).ln() => x - ln_total(x), 1.0 - mean_weight(x), floor 1.0;
        (x.exp() - (-x).exp()) / (x.exp() + (-x).exp()) => x.tanh(), 4.0 * bell(2.0 * x);
        ((2.0 * x).exp() - 1.0) / ((2.0 * x).exp() + 1.0) => x.tanh(), 4.0 * bell(2.0 * x);
        2.0 / (1.0 + (-2.0 * x).exp()) - 1.0 => x.tanh(), 4.0 * bell(2.0 * x);
        1.0 - x.tanh() => 2.0 * sigmoid(-2.0 * x), -4.0 * bell(2.0 * x);
        (x.exp() - (-x).exp()) / 2.0 => x.sinh(), x.cosh();
        x.cosh().ln() => ln_cosh(x), x.tanh();
        x.cosh() - 1.0 => 2.0 * (x / 2.0).sinh().powi(2), x.sinh();
        1.0 - x.cos() => 2.0 * (x / 2.0).sin().powi(2), x.sin();
        (x + (x * x + 1.0).sqrt()).ln() => x.asinh(), 1.0 / x.hypot(1.0);
        (x + (x * x - 1.0).sqrt()).ln() => x.acosh(), 1.0 / ((x - 1.0) * (x + 1.0)).sqrt();
        ((1.0 + x) / (1.0 - x)).ln() => x.ln_1p() - (-x).ln_1p(), 2.0 / ((1.0 - x) * (1.0 + x));
        (1.0 + x).sqrt() - 1.0 => (x.ln_1p() / 2.0).exp_m1(), 0.5 / (1.0 + x).sqrt();
        (x * x + (x / 2.0).powi(2)).sqrt() => x.hypot(x / 2.0), 1.25_f64.sqrt() * x / x.abs();
    }
}

/// The weight of `x` in each of [`logits`].
const WEIGHTS: [f64; 3] = [1.0, 0.5, 0.25];

fn logits(x: Vector) -> Expr2<f32> {
    stack(Axis(1), WEIGHTS.map(|weight| x * weight as f32))
}

fn total(rows: Expr2<f32>) -> Vector {
    rows.sum_axis(Axis(1))
}

fn shares() -> Vector {
    constant(&array![0.0, 0.75, 0.25])
}

/// `ln(0.75 exp(2x) + 0.25 exp(x))`, and its slope.
fn mixture(x: f64) -> (f64, f64) {
    let odds = x + 3.0_f64.ln();
    (x + softplus(odds) - 2.0 * LN_2, 1.0 + sigmoid(odds))
}

/// `ln(exp(x) + exp(x / 2))`.
fn ln_pair(x: f64) -> f64 {
    x / 2.0 + softplus(x / 2.0)
}

/// The slope of [`ln_pair`].
fn pair_weight(x: f64) -> f64 {
    (1.0 + sigmoid(x / 2.0)) / 2.0
}

fn ln_total(x: f64) -> f64 {
    let peak = x.max(x * WEIGHTS[2]);
    peak + WEIGHTS.iter().map(|weight| (x * weight - peak).exp()).sum::<f64>().ln()
}

fn softmax(x: f64) -> [f64; 3] {
    WEIGHTS.map(|weight| (x * weight - ln_total(x)).exp())
}

fn mean_weight(x: f64) -> f64 {
    softmax(x).iter().zip(WEIGHTS).map(|(share, weight)| share * weight).sum()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The slope of the sigmoid.
fn bell(x: f64) -> f64 {
    sigmoid(x) * sigmoid(-x)
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

fn logit(p: f64) -> f64 {
    (p / (1.0 - p)).ln()
}

fn ln_1m_exp(x: f64) -> f64 {
    if x < -1.0 { (-x.exp()).ln_1p() } else { (-x.exp_m1()).ln() }
}

fn ln_cosh(x: f64) -> f64 {
    if x.abs() < 1.0 { x.sinh().powi(2).ln_1p() / 2.0 } else { x.abs() + softplus(-2.0 * x.abs()) - LN_2 }
}

/// Both signs of eight numbers in each binade, of even steps up to 128, and of the neighbours of 0.5 and 1.
fn points() -> Array1<f32> {
    let binades = (-125 * 8..128 * 8).map(|eighth| (f64::from(eighth) / 8.0).exp2());
    let steps = (0..4096).map(|step| f64::from(step) * 0.031_259);
    let offsets = (3..72).map(|third| (f64::from(-third) / 3.0).exp2());
    let neighbours = offsets.flat_map(|offset| [0.5 - offset, 0.5 + offset, 1.0 - offset, 1.0 + offset]);
    binades.chain(steps).chain(neighbours).flat_map(|x| [x as f32, -x as f32]).collect()
}

/// The largest error in units in the last place, and where it is. A wrong NaN or infinity is infinitely far off.
fn worst(x: &Array1<f32>, got: &Array1<f32>, floor: f64, exact: impl Fn(f64) -> f64) -> (f64, f32) {
    let errors = x.iter().zip(got).filter_map(|(&x, &got)| {
        let exact = exact(x.into());
        let unit = exact.abs().max(floor).log2().floor().exp2() * f64::from(f32::EPSILON);
        // A device may flush what is below the normal range.
        let is_flushed = exact.abs().max(got.abs().into()) < f32::MIN_POSITIVE.into();
        let error = if !got.is_finite() { f64::INFINITY } else { (f64::from(got) - exact).abs() / unit };
        (exact as f32).is_finite().then_some((if is_flushed && got.is_finite() { 0.0 } else { error }, x))
    });
    errors.max_by(|a, b| a.0.total_cmp(&b.0)).expect("a formula has a domain")
}

/// The worst error of each formula's value and gradient.
fn measure(level: Rewriting) -> Result<Vec<[(f64, f32); 2]>> {
    let all = device().jit(|x: Vector| -> Vec<_> {
        formulas().iter().map(|formula| ((formula.naive)(x), grad(x, |x| (formula.naive)(x).sum()))).collect()
    });
    let x = points();
    let results = download(&all.with_rewriting(level).call(&x)?).wait()?;
    let errors = formulas().into_iter().zip(results).map(|(Formula { reference, floor, .. }, (values, slopes))| {
        let slope = |x| if (reference(x).0 as f32).is_finite() { reference(x).1 } else { f64::NAN };
        [worst(&x, &values, floor, |x| reference(x).0), worst(&x, &slopes, floor, slope)]
    });
    Ok(errors.collect())
}

fn cell(error: f64) -> String {
    match error {
        f64::INFINITY => "fails".into(),
        1e3.. => format!("{error:.0e}"),
        _ => format!("{error:.1}"),
    }
}

#[test]
fn no_formula_gets_worse_and_each_becomes_accurate() -> Result<()> {
    let (written, stable) = (measure(Rewriting::Exact)?, measure(Rewriting::default())?);
    let (mut rows, mut faults) = (String::new(), Vec::new());
    for ((formula, written), stable) in formulas().iter().zip(written).zip(stable) {
        write!(rows, "| `{}`{} |", formula.text, if formula.floor == 1.0 { " †" } else { "" }).unwrap();
        for (part, ((before, _), (after, at))) in ["value", "gradient"].iter().zip(written.into_iter().zip(stable)) {
            write!(rows, " {} | {} |", cell(before), cell(after)).unwrap();
            if after > (before + ROUNDING).min(BOUND) {
                faults.push(format!("the {part} of {} goes from {before} to {after} ulp, at {at:e}", formula.text));
            }
        }
        rows.push('\n');
    }
    println!("{rows}");
    assert!(faults.is_empty(), "{faults:#?}");

    // The figures depend on the driver, so the page is checked only for its formulas.
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/stability.md");
    let page = fs::read_to_string(&path)?;
    if env::var_os("UPDATE_DOCS").is_some() {
        let (head, table) = page.split_once("---: |\n").expect("the page has a table");
        let tail = table.split_once("\n\n").expect("text follows the table").1;
        fs::write(&path, format!("{head}---: |\n{rows}\n{tail}"))?;
    } else {
        formulas().iter().for_each(|formula| assert!(page.contains(formula.text), "{} is not listed", formula.text));
    }
    Ok(())
}
