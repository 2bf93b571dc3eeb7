//! Arguments and results that are tuples, arrays, `Vec`s and the user's structs, and static parameters.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use arraze::{Result, prelude::*};

use crate::support::on_host;

tree! {
    /// Attributes and documentation are kept.
    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Layer {
        weights: Expr2<f32>,
        bias: Expr0<f32>,
    }
}

tree! {
    #[derive(Clone, Debug, PartialEq)]
    struct Model {
        layers: Vec<Layer>,
        gains: [Expr1<f32>; 2],
    }
}

fn model() -> OnHost<Model> {
    let first = Layer { weights: array![[1.0, 2.0], [3.0, 4.0]], bias: arr0(5.0) };
    let second = Layer { weights: array![[6.0], [7.0]], bias: arr0(8.0) };
    Model { layers: vec![first, second], gains: [array![9.0, 10.0], array![]] }
}

#[test]
fn a_tree_comes_back_with_its_structure() {
    assert_eq!(on_host(|model: Model| model, model()), model());
    assert_eq!(on_host(|model: Model| model, &model()), model());
    assert_eq!(on_host(|| ((), Vec::<Expr0<f32>>::new(), [(scalar(1_u8),)]), ()), ((), vec![], [(arr0(1),)]));

    let nested = vec![vec![1, 2], vec![], vec![3]];
    let reversed = on_host(|rows: Vec<Vec<Expr0<i64>>>| rows.into_iter().rev().collect::<Vec<_>>(), nested);
    assert_eq!(reversed, [vec![arr0(3)], vec![], vec![arr0(1), arr0(2)]]);
}

#[test]
fn the_leaves_of_an_argument_may_be_of_different_kinds() -> Result<()> {
    let device = Device::host();
    let apply = device.jit(|layer: Layer| layer.weights + layer.bias);
    let weights = array![[1.0_f32, 2.0], [3.0, 4.0]];
    let (uploaded, borrowed): (_, &ArrayRef2<f32>) = (device.upload(&weights)?, &weights);

    let results = [
        apply.call(Layer { weights: &weights, bias: 0.5 })?,
        apply.call(Layer { weights: weights.clone(), bias: arr0(0.5) })?,
        apply.call(Layer { weights: weights.view(), bias: &0.5 })?,
        apply.call(Layer { weights: weights.to_shared(), bias: device.upload::<Expr0<f32>>(0.5)? })?,
        apply.call(Layer { weights: borrowed, bias: 0.5 })?,
        apply.call(&Layer { weights: &uploaded, bias: 0.5 })?,
        apply.call(Layer { weights: uploaded, bias: 0.5 })?,
    ];
    for result in results {
        assert_eq!(result.to_ndarray()?, &weights + 0.5);
    }
    Ok(())
}

#[test]
fn a_function_takes_twelve_parameters() {
    type X = Expr0<i32>;
    let join = |a: X, b: X, c: X, d: X, e: X, f: X, g: X, h: X, i: X, j: X, k: X, l: X| {
        stack(Axis(0), [a, b, c, d, e, f, g, h, i, j, k, l])
    };
    assert_eq!(on_host(join, (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)), Array::from_iter(0..12));
}

#[test]
fn static_values_and_lengths_each_have_their_own_trace() -> Result<()> {
    let traces = Arc::new(AtomicUsize::new(0));
    let counter = traces.clone();
    let f =
        Device::host().jit(move |times: usize, terms: Vec<Expr0<i32>>, negate: bool, Static(word): Static<String>| {
            counter.fetch_add(1, Ordering::Relaxed);
            let total = terms.into_iter().sum::<Expr0<i32>>() * times as i32 + word.len() as i32;
            if negate { -total } else { total }
        });
    let call = |times, terms: &[i32], negate, word: &str| -> Result<_> {
        let result = f.call((times, terms.to_vec(), negate, Static(word.to_owned())))?.to_scalar()?;
        Ok((result, traces.load(Ordering::Relaxed)))
    };
    assert_eq!(call(2, &[10], false, "a")?, (21, 1));
    assert_eq!(call(2, &[30], false, "a")?, (61, 1));
    assert_eq!(call(3, &[10], false, "a")?, (31, 2));
    assert_eq!(call(2, &[10, 5], false, "a")?, (31, 3));
    assert_eq!(call(2, &[10], true, "a")?, (-21, 4));
    assert_eq!(call(2, &[10], false, "abc")?, (23, 5));
    assert_eq!(call(2, &[20], false, "a")?, (41, 5));
    Ok(())
}

#[test]
fn ravel_lists_the_fields_in_order_and_unravel_undoes_it() {
    let (elements, rebuilt) =
        on_host(|model: Model| (ravel(model.clone()), unravel(ravel(model.clone()), zeros_like(model))), model());
    assert_eq!((elements, rebuilt), (Array::range(1.0, 11.0, 1.0), model()));
    assert_eq!(on_host(|| ravel::<f32>(()), ()).len(), 0);
}

#[test]
fn zeros_keep_types_and_shapes() {
    let zeros = on_host(|x: (Expr1<bool>, Vec<Expr2<i8>>)| zeros_like(x), (array![true], vec![array![[1, 2]]]));
    assert_eq!(zeros, (array![false], vec![array![[0, 0]]]));
}

#[test]
fn leaves_are_mapped_side_by_side() {
    let step = |model: Model| {
        let [squares] = map_leaves([model.clone()], |[x]| [x * x]);
        let [sums, differences] = map_leaves([squares, model], |[square, x]| [square + x, square - x]);
        (ravel(sums), differences.layers[1])
    };
    let (sums, layer) = on_host(step, model());
    assert_eq!(sums, Array::range(1.0, 11.0, 1.0).mapv(|x: f32| x * x + x));
    assert_eq!(layer, Layer { weights: array![[30.0], [42.0]], bias: arr0(56.0) });
}
