//! ADBench's recurrent network: a gradient through a thousand steps.

use std::fs;

use arraze::{Result, prelude::*};

use crate::support::{Backend, assert_close, backends, schedules, shared_data};

/// For each layer its weights and biases, four rows each; then the input's scale, and the output's scale and shift.
type Parameters<T> = (Expr4<T>, Expr2<T>);

fn objective<T: Float>((layers, ends): Parameters<T>, first: Expr3<T>, inputs: Expr2<T>) -> Expr0<T> {
    let [input_scale, output_scale, output_shift] = ends.unstack();
    let pairs = (inputs.slice(s![..-1, ..]), inputs.slice(s![1.., ..]));
    let first: Vec<[Expr1<T>; 2]> = (0..first.dim().0).map(|k| first.index_axis(Axis(0), k).unstack()).collect();
    let (_, scores) = fold_map(pairs, first, |mut state, (input, target)| {
        let mut x = input * input_scale;
        for (k, [h, c]) in state.iter_mut().enumerate() {
            let [weights, biases] = layers.index_axis(Axis(0), k).unstack();
            let [forget, admit, emit, change] = (stack(Axis(0), [x, *h, x, *h]) * weights + biases).unstack();
            *c = *c * forget.sigmoid() + admit.sigmoid() * change.tanh();
            *h = emit.sigmoid() * c.tanh();
            x = *h;
        }
        let y = x * output_scale + output_shift;
        (state, (target * (y - (y.exp().sum() + T::lit(2.0)).ln())).mean())
    });
    -scores.mean()
}

fn gradient<T: Float>(parameters: Parameters<T>, first: Expr3<T>, inputs: Expr2<T>) -> (Expr0<T>, Expr1<T>) {
    let (value, gradient) = value_and_grad(parameters, |parameters| objective(parameters, first, inputs));
    (value, ravel(gradient))
}

fn check<T: Float + Into<f64>>(
    backends: impl Iterator<Item = Backend>,
    value_tolerance: f64,
    tolerance: f64,
) -> Result<()> {
    let Some(folder) = shared_data("lstm") else { return Ok(()) };
    let numbers = |name| -> Result<Vec<f64>> {
        Ok(fs::read_to_string(folder.join(name))?.split_whitespace().map(|word| word.parse().unwrap()).collect())
    };
    let (input, expected) = (numbers("lstm_l2_c1024.txt")?, numbers("lstm_l2_c1024.expected.txt")?);
    let [layers, steps, width] = [0, 1, 2].map(|k| input[k] as usize);
    let mut elements = input[3..].iter();
    let mut next = || T::lit(*elements.next().unwrap());
    let parameters = (
        Array::from_shape_simple_fn((layers, 2, 4, width), &mut next),
        Array::from_shape_simple_fn((3, width), &mut next),
    );
    let first = Array::from_shape_simple_fn((layers, 2, width), &mut next);
    let inputs = Array::from_shape_simple_fn((steps, width), &mut next);

    let largest = expected[1..].iter().fold(0.0, |largest, entry| entry.abs().max(largest));
    for backend in backends {
        let f = backend.jit(gradient::<T>);
        let (value, found) = download(f.call((&parameters, &first, &inputs))?).wait()?;
        assert_close(&value, &arr0(expected[0]), value_tolerance, &backend);
        assert_close(&found, &arr1(&expected[1..]), tolerance * largest, &backend);
    }
    Ok(())
}

#[test]
fn the_gradient_matches_adbench() -> Result<()> {
    check::<f64>(backends(), 1e-8, 1e-11)?;
    check::<f32>(schedules(), 5e-5, 5e-5)
}

#[test]
fn the_program_does_not_depend_on_the_number_of_steps() -> Result<()> {
    let f = Device::offline(Target::cpu()).jit(gradient::<f32>);
    let size = |steps| -> Result<_> {
        let parameters = (Array4::zeros((2, 2, 4, 14)), Array2::zeros((3, 14)));
        let explanation = f.explain((parameters, Array3::zeros((2, 2, 14)), Array2::zeros((steps, 14))))?;
        Ok((explanation.kernels().len(), explanation.to_string().lines().filter(|line| line.contains("] = ")).count()))
    };
    assert_eq!(size(1000)?, size(1024)?);
    Ok(())
}
