//! Derivatives and `vmap`: as steps of random programs, and applied to whole ones.

use arraze::prelude::*;

use super::{
    bounds::{SUM_ULPS, magnitude, rounding, settled},
    generator::{Generator, Recipe, Value},
    primitives::{Typed, part},
    seeds, trial,
};
use crate::agreement::Bundle;

/// Rearranges or sums each row.
pub fn map_rows<T: Typed + Number>(g: &mut Generator, x: Value<T>) -> Option<()> {
    fn mapped<T: Number>(x: ExprD<T>, function: usize) -> ExprD<T> {
        vmap(x, |row| match function {
            0 => row.t(),
            1 => row.sum().into_dyn(),
            _ => row.flatten().pad([[1, 0]], Boundary::Constant(T::default())).slice(s![..;-1]).into_dyn(),
        })
    }
    let function = g.axis_of(x).map(|_| g.random.usize(..3))?;
    let result = mapped(x.array, function);
    let error = (T::IS_FLOAT || x.error.is_some())
        .then(|| settled(result, mapped(x.error_or_zero() + rounding::<T>(SUM_ULPS, magnitude(x.array)), function)));
    g.define(format!("vmap({x}, {})", ["t", "sum", "pad and reverse"][function]), &[x.line], result, error);
    Some(())
}

/// The gradient of a weighted sum of overlapping views. It only moves and adds the weights, and so it does their errors.
pub fn gradient<T: Typed + Float>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let shape = Some(x.shape()).filter(|shape| !shape.is_empty() && !shape.contains(&0))?;
    let ((part, text), mode) = (part(g, &shape), g.random.usize(..3));
    let pulled_back = |weights| pull_back(weights, &part, mode);
    let result = pull_back(x.array, &part, mode);
    let error = pulled_back(x.error_or_zero() + rounding::<T>(SUM_ULPS, magnitude(x.array)));
    let text = format!("the gradient of views, {text} and boundary {mode}, weighted by {x}");
    g.define(text, &[x.line], result, Some(settled(result, error)));
    Some(())
}

fn pull_back<T: Float>(weights: ExprD<T>, part: &[ndarray::SliceInfoElem], mode: usize) -> ExprD<T> {
    grad(weights, |x| {
        let shifted = x.flatten().at_offset([2], [Boundary::Edge, Boundary::Reflect, Boundary::Wrap][mode]);
        (x.slice(part) * weights.slice(part)).sum() + shifted.dot(weights.flatten())
    })
}

/// The floats of a bundle, which is taken apart and put together again around them.
type Floats = (Vec<ExprD<f32>>, Vec<ExprD<f64>>);

fn floats(bundle: &Bundle) -> Floats {
    (bundle.f32s.clone(), bundle.f64s.clone())
}

fn with_floats(bundle: &Bundle, (f32s, f64s): Floats) -> Bundle {
    Bundle { f32s, f64s, ..bundle.clone() }
}

fn elements((narrow, wide): Floats) -> Expr1<f64> {
    concatenate(Axis(0), [ravel(narrow).cast(), ravel(wide)])
}

/// A tree like `like`, of numbers in no pattern.
fn scrambled((narrow, wide): Floats) -> Floats {
    let noise = |len| (arange(len).cast::<f64>() * 2.4 + 1.0).sin();
    (unravel(noise(ravel(narrow.clone()).len()).cast(), narrow), unravel(noise(ravel(wide.clone()).len()), wide))
}

#[test]
fn reverse_mode_is_the_transpose_of_forward_mode() {
    let mut judged = 0;
    let seeds = seeds(60);
    for seed in seeds.clone() {
        let (trial, text) = trial(Recipe::new(seed, 24, 60));
        let (program, inputs) = trial.into_function();
        let terms = Device::host().jit(move |inputs: Bundle| {
            let (x, f) = (floats(&inputs), |x| floats(&program(with_floats(&inputs, x))));
            let dx = scrambled(x.clone());
            let (y, tangent) = jvp(x.clone(), dx.clone(), f);
            let dy = scrambled(y);
            [elements(tangent) * elements(dy.clone()), elements(vjp(x, f).1(dy)) * elements(dx)]
        });
        let [forward, reverse] = download(terms.call(&inputs).unwrap()).wait().unwrap();
        let size = forward.abs().sum() + reverse.abs().sum();
        if size.is_finite() && size > 0.0 {
            let (forward, reverse) = (forward.sum(), reverse.sum());
            assert!((forward - reverse).abs() <= 1e-4 * size.max(1.0), "seed {seed}: {forward}, {reverse}\n{text}");
            judged += 1;
        }
    }
    assert!(3 * judged > seeds.count(), "only {judged} programs have finite derivatives");
}

#[test]
fn vmap_of_a_whole_program_gives_the_bits_of_a_loop() {
    for seed in seeds(60) {
        let (trial, text) = trial(Recipe::new(seed, 24, 60));
        let (program, inputs) = trial.into_function();
        let both = Device::host().jit(move |inputs: Bundle| {
            // Every other float input depends on the row.
            let row = |scale: Expr0<f64>| {
                let (mut narrow, mut wide) = floats(&inputs);
                narrow.iter_mut().step_by(2).for_each(|x| *x *= scale.cast::<f32>());
                wide.iter_mut().step_by(2).for_each(|x| *x *= scale);
                let results = program(with_floats(&inputs, (narrow, wide)));
                concatenate(Axis(0), [elements(floats(&results)), ravel(results.i32s).cast()])
            };
            let scales = constant(&array![1.0, -0.75]);
            [vmap(scales, row), stack(Axis(0), scales.unstack::<2>().map(row))]
        });
        let [mapped, looped] = download(both.with_rewriting(Rewriting::Exact).call(&inputs).unwrap()).wait().unwrap();
        let agree = |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan();
        assert!(mapped.shape() == looped.shape() && mapped.iter().zip(&looped).all(agree), "seed {seed}\n{text}");
    }
}
