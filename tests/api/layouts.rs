//! Any ndarray gives what its row-major copy gives.

use arraze::{Result, prelude::*};

use crate::support::{backends, device};

/// Views of `x`, which has even extents, with each kind of stride.
fn layouts(x: &Array3<i32>) -> Vec<(&'static str, ArrayView3<'_, i32>)> {
    vec![
        ("row-major", x.view()),
        ("transposed", x.t()),
        ("permuted and reversed", x.slice(s![.., ..;-1, ..]).permuted_axes([1, 2, 0])),
        ("reversed", x.slice(s![..;-1, ..;-1, ..;-1])),
        ("offset", x.slice(s![1.., .., ..])),
        ("with gaps", x.slice(s![.., 1.., ..;-2])),
        ("with an axis of one", x.slice(s![1..2, .., ..]).reversed_axes()),
        ("empty", x.slice(s![.., 0..0, ..]).reversed_axes()),
    ]
}

fn numbered(shape: (usize, usize, usize)) -> Array3<i32> {
    Array::from_iter(0..(shape.0 * shape.1 * shape.2) as i32).into_shape_with_order(shape).unwrap()
}

/// One array that is copied whatever its layout, and one whose views are large enough to be read in place.
fn small_and_large() -> [Array3<i32>; 2] {
    [numbered((2, 4, 6)), numbered((4, 130, 134))]
}

#[test]
fn memory_order_is_not_index_order() -> Result<()> {
    let (a, b) = (array![[1, 2, 3], [4, 5, 6]], array![[10, 20], [30, 40], [50, 60]]);
    for backend in backends() {
        let sum = backend.jit(|a: Expr2<i32>, b: Expr2<i32>| a + b).call((&a, b.t()))?;
        assert_eq!(sum.to_ndarray()?, array![[11, 32, 53], [24, 45, 66]], "{backend}");
    }
    Ok(())
}

/// Every layout is an argument of one function, so that they share a build.
#[test]
fn an_argument_may_have_any_layout() -> Result<()> {
    for x in small_and_large() {
        let (plane, column) = (x.slice(s![1, ..;-1, ..]), x.slice(s![0, .., 2..3]));
        let mut views = layouts(&x);
        views.push(("broadcast", plane.broadcast(x.dim()).unwrap()));
        views.push(("broadcast with gaps", column.broadcast(x.dim()).unwrap()));
        for backend in backends() {
            let triple = backend.jit(|xs: Vec<Expr3<i32>>| xs.into_iter().map(|x| 3 * x).collect::<Vec<_>>());
            let results = triple.call(views.iter().map(|(_, view)| view).collect::<Vec<_>>())?;
            for ((name, view), result) in views.iter().zip(results) {
                assert!(result.to_ndarray()? == 3 * view, "{name}, {:?}, on {backend}", view.dim());
            }
        }
    }
    Ok(())
}

#[test]
fn one_function_follows_owned_and_borrowed_arrays_through_layouts_of_one_shape() -> Result<()> {
    let x = numbered((1, 200, 200)).remove_axis(Axis(0));
    let arrays = [x.clone(), x.clone().reversed_axes(), x.clone().slice_move(s![..;-1, ..]), x.clone()];
    for backend in backends() {
        let rows = backend.jit(|x: Expr2<i32>| x.sum_axis(Axis(1)));
        for array in &arrays {
            for sums in [rows.call(array)?, rows.call(array.clone())?, rows.call(array.to_shared())?] {
                assert_eq!(sums.to_ndarray()?, array.sum_axis(Axis(1)), "{:?} on {backend}", array.strides());
            }
        }
    }
    Ok(())
}

#[test]
fn an_upload_may_have_any_layout_and_comes_back_row_major() -> Result<()> {
    for x in small_and_large() {
        for device in [Device::host(), device()] {
            for (name, view) in layouts(&x) {
                for copy in [device.upload(&view)?, device.upload(view.to_owned())?] {
                    assert_eq!(copy.dim()?, view.dim());
                    for back in [copy.to_ndarray()?, download(&copy).wait()?] {
                        assert!(back == view && back.is_standard_layout(), "{name} on {device}");
                    }
                }
            }
        }
    }
    Ok(())
}

#[test]
fn a_borrowed_array_may_change_as_soon_as_the_call_returns() -> Result<()> {
    for backend in backends() {
        let negate = backend.jit(|x: Expr1<i32>| -x);
        for len in [100, 300_000] {
            let (mut x, mut results) = (Array1::zeros(len), Vec::new());
            for round in 0..10 {
                x.fill(round);
                results.push((round, negate.call(&x)?, backend.device.upload(&x)?));
            }
            drop(x);
            for (round, negated, copied) in results {
                assert!(negated.to_ndarray()? == Array::from_elem(len, -round), "{backend}");
                assert!(copied.to_ndarray()? == Array::from_elem(len, round), "{backend}");
            }
        }
    }
    Ok(())
}

#[test]
fn an_array_read_in_place_may_start_at_any_element() -> Result<()> {
    let bytes = Array::from_shape_fn(70_003, |i| (i % 251) as u8);
    let floats = bytes.mapv(f32::from);
    for backend in backends() {
        let add = backend.jit(|a: Expr1<u8>, x: Expr1<f32>, y: Expr1<f32>| a.cast::<f32>() + x + y);
        for start in 0..4 {
            let part = s![start..start + 70_000];
            let sum = add.call((bytes.slice(part), floats.slice(part), floats.slice(part)))?;
            assert!(sum.to_ndarray()? == 3.0 * &floats.slice(part), "from {start} on {backend}");
        }
    }
    Ok(())
}
