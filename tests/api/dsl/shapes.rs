//! Making, slicing, rearranging, joining and padding arrays.

use arraze::prelude::*;
use ndarray::{Slice, SliceInfoElem};

use super::sample;
use crate::support::{assert_close, on_host};

#[test]
fn extents_can_be_read_while_tracing() {
    let measure = |x: Expr2<f64>| {
        assert_eq!((x.dim(), x.raw_dim(), x.len(), x.ndim()), ((3, 4), Ix2(3, 4), 12, 2));
        assert_eq!((x.nrows(), x.ncols(), x.len_of(Axis(1)), x.extent(Axis(0)).known()), (3, 4, 4, Some(3)));
        assert_eq!(x.into_dyn().dim(), IxDyn(&[3, 4]));
        assert_eq!(format!("{x:?}"), "Expr(f64[3, 4])");
        (x.extent(Axis(1)).cast::<f32>(), Extent::from(300).cast::<u8>())
    };
    assert_eq!(on_host(measure, sample((3, 4))), (arr0(4.0), arr0(44)));
}

#[test]
fn shapes_have_many_spellings() {
    let fills = |x: Expr2<f64>| {
        let rows = x.extent(Axis(0));
        let matrices = [Expr2::<i32>::ones((2, 3)), Expr::ones([2, 3]), Expr::ones(x.raw_dim()), Expr::ones((rows, 3))];
        (matrices, Expr::<u8, _>::zeros(rows), Expr::from_elem(&[1, 2][..], true), Expr::from_elem((), x.sum()))
    };
    let (matrices, vector, dynamic, number) = on_host(fills, Array2::ones((2, 3)));
    assert_eq!(matrices, [(); 4].map(|()| Array2::<i32>::ones((2, 3))));
    assert_eq!((vector, dynamic, number), (array![0, 0], array![[true, true]].into_dyn(), arr0(6.0)));
}

#[test]
fn arrays_are_repeated_to_a_shape() {
    let repeat = |x: Expr2<f64>| (x.broadcast((3, 2, 4)), x.full_like(7_i8), x.t().full_like(arange(2)));
    let x = sample((2, 1));
    let expected = (x.broadcast((3, 2, 4)).unwrap().to_owned(), array![[7], [7]], array![[0, 1]]);
    assert_eq!(on_host(repeat, &x), expected);
}

#[test]
fn constants_have_any_layout() {
    let make = || {
        let x = sample((2, 3));
        let repeated = constant(&x.row(1).broadcast((4, 3)).unwrap());
        [constant(&x.t()), constant(&x.slice(s![..;-1, ..;2])), repeated, constant(&x.slice(s![..0, ..]))]
    };
    let x = sample((2, 3));
    let row = x.row(1);
    let expected = [x.t(), x.slice(s![..;-1, ..;2]), row.broadcast((4, 3)).unwrap(), x.slice(s![..0, ..])];
    assert_eq!(on_host(make, ()), expected.map(|view| view.to_owned()));
    assert_eq!(on_host(|| (constant(&arr0(5_u16)), scalar(true)), ()), (arr0(5), arr0(true)));
}

#[test]
fn a_broadcast_constant_is_not_copied_whole() {
    let huge = || constant(&array![1_u8, 2].broadcast((1 << 50, 2)).unwrap());
    assert_eq!(on_host(move || scalar(huge().len() as u64), ()), arr0(1 << 51));
}

#[test]
fn ranges() {
    for len in [0, 1, 2, 7, 50] {
        let ranges = |end: Expr0<f64>, len: usize| (arange(len), Expr::linspace(-0.3, end, len), Expr2::<i8>::eye(len));
        let (counts, points, identity) = on_host(ranges, (0.9, len));
        assert_eq!((counts, identity), (Array::from_iter(0..len as i32), Array::eye(len)));
        assert_close(&points, &Array::linspace(-0.3, 0.9, len), 1e-15, "linspace");
        assert!(len < 2 || points[len - 1] == 0.9, "the end is exact");
    }
}

#[test]
fn diagonals() {
    for shape in [(3, 3), (2, 5), (5, 2), (1, 4), (4, 1), (0, 3), (3, 0)] {
        let x = sample(shape);
        assert_eq!(on_host(|x: Expr2<f64>| x.diag(), &x), x.diag());
    }
}

#[test]
fn every_slice_of_a_vector_is_ndarrays() {
    fn slices() -> impl Iterator<Item = Slice> {
        let ends = || (-4..=4).map(Some).chain([None]);
        let bounds = (-4..=4).flat_map(move |start| ends().map(move |end| (start, end)));
        bounds.flat_map(|(start, end)| [1, 2, 3, 9, -1, -2, -3].map(|step| Slice::new(start, end, step)))
    }
    let x = sample(4);
    let read_and_write = |x: Expr1<f64>| -> Vec<_> {
        slices().map(|part| (x.slice(s![part]), x.with_slice(s![part], x.slice(s![part]) + 0.5))).collect()
    };
    for (part, (read, written)) in slices().zip(on_host(read_and_write, &x)) {
        let mut expected = x.clone();
        expected.slice_mut(s![part]).mapv_inplace(|x| x + 0.5);
        assert_eq!((read.view(), written), (x.slice(s![part]), expected), "{part:?}");
    }
}

#[test]
fn slices_remove_and_add_axes() {
    let x = sample((3, 4, 5));
    macro_rules! check {
        ($($part:expr),*) => {$(
            let mut filled = x.clone();
            filled.slice_mut($part).fill(0.25);
            let (read, written) = on_host(|x: Expr3<f64>| (x.slice($part), x.with_slice($part, 0.25)), &x);
            assert_eq!((read.view(), written), (x.slice($part), filled), stringify!($part));
        )*};
    }
    check!(s![.., .., ..], s![1, -1, 0], s![NewAxis, ..;-2, 2, 1..=3, NewAxis], s![-2.., 1..-1, ..;isize::MAX]);

    let entries = [SliceInfoElem::Index(-3), SliceInfoElem::NewAxis, (1..).into(), (..-2).into()];
    let dynamic = x.view().into_dyn();
    assert_eq!(on_host(move |x: ExprD<f64>| x.slice(&entries[..]), &dynamic), dynamic.slice(&entries[..]));
}

#[test]
fn a_written_value_broadcasts_to_its_part() {
    let write = |x: Expr2<i32>| [x.with_slice(s![1.., ..;-1], arange(3)), x.with_index_axis(Axis(1), 2, arange(3))];
    let expected = [array![[9, 9, 9], [2, 1, 0], [2, 1, 0]], array![[9, 9, 0], [9, 9, 1], [9, 9, 2]]];
    assert_eq!(on_host(write, Array2::from_elem((3, 3), 9)), expected);
}

#[test]
fn subarrays() {
    let x = sample((3, 4, 5));
    let parts =
        |x: Expr3<f64>| (x.index_axis(Axis(1), 3), x.narrow(Axis(2), 1, 3), x.narrow(Axis(0), 3, 0), x.unstack());
    let (one, run, none, [first, _, last]) = on_host(parts, &x);
    assert_eq!((run.view(), none.dim()), (x.slice(s![.., .., 1..4]), (0, 4, 5)));
    assert_eq!(
        [one, first, last],
        [(1, 3), (0, 0), (0, 2)].map(|(axis, index)| x.index_axis(Axis(axis), index).to_owned())
    );
}

#[test]
fn rearrangements_follow_row_major_order() {
    let x = sample((2, 3, 4));
    let rearrange = |x: Expr3<f64>| {
        let cubes = [x.t(), x.permuted_axes([1, 2, 0]), x.permuted_axes((0, 1, 2)), x.into_dyn().into_dimensionality()];
        (cubes, x.t().reshape((6, 4)), x.t().flatten(), [0, 2, 3].map(|axis| x.insert_axis(Axis(axis))))
    };
    let (cubes, matrix, vector, widened) = on_host(rearrange, &x);
    assert_eq!(cubes, [x.t(), x.view().permuted_axes([1, 2, 0]), x.view(), x.view()]);
    assert_eq!(matrix, x.t().to_shape((6, 4)).unwrap());
    assert_eq!(vector, x.t().flatten());
    assert_eq!(widened, [0, 2, 3].map(|axis| x.view().insert_axis(Axis(axis))));
}

#[test]
fn joins() {
    let (a, b) = (sample((2, 3)), sample((2, 3)) + 0.5);
    for axis in [Axis(0), Axis(1)] {
        let join = move |a: Expr2<f64>, b: Expr2<f64>| {
            [concatenate(axis, [a, b.narrow(axis, 0, 0), b, a]), concatenate(axis, [a])]
        };
        assert_eq!(on_host(join, (&a, &b)), [ndarray::concatenate![axis, a, b, a], a.clone()]);
    }
    for axis in [Axis(0), Axis(1), Axis(2)] {
        let join = move |a: Expr2<f64>, b: Expr2<f64>| [stack(axis, [a, b]), stack(axis, [a])];
        assert_eq!(on_host(join, (&a, &b)), [ndarray::stack![axis, a, b], ndarray::stack![axis, a]]);
    }
    assert_eq!(on_host(|| stack(Axis(0), (1..4).map(|n| scalar(n * n))), ()), array![1, 4, 9]);
}

const BOUNDARIES: [Boundary<i32>; 4] = [Boundary::Constant(0), Boundary::Edge, Boundary::Reflect, Boundary::Wrap];

#[test]
fn padding_reaches_any_distance() {
    let padded = on_host(|x: Expr1<i32>| BOUNDARIES.map(|boundary| x.pad([[5, 4]], boundary)), array![1, 2, 3]);
    let expected = [
        array![0, 0, 0, 0, 0, 1, 2, 3, 0, 0, 0, 0],
        array![1, 1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3],
        array![2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3],
        array![2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1],
    ];
    assert_eq!(padded, expected);
}

#[test]
fn padding_fills_corners_and_empty_arrays() {
    let pad = |x: Expr2<i32>| [x.pad([[1, 0], [0, 1]], Boundary::Constant(9)), x.pad([[1, 0], [0, 1]], Boundary::Wrap)];
    let expected = [array![[9, 9, 9], [1, 2, 9], [3, 4, 9]], array![[3, 4, 3], [1, 2, 1], [3, 4, 3]]];
    assert_eq!(on_host(pad, array![[1, 2], [3, 4]]), expected);

    let pad = |x: Expr2<i32>| (x.pad([[1, 0], [0, 0]], Boundary::Constant(9)), x.pad([[0, 0], [1, 1]], Boundary::Edge));
    assert_eq!(on_host(pad, Array2::zeros((0, 2))), (array![[9, 9]], Array2::zeros((0, 4))));
}

#[test]
fn offsets_read_past_the_edges() {
    /// The position that stands for `position` on an axis of `len`.
    fn source(position: i128, len: i128, boundary: Boundary<i32>) -> Option<usize> {
        let folded = position.rem_euclid((2 * len - 2).max(1));
        let inside = match boundary {
            Boundary::Edge => position.clamp(0, len - 1),
            Boundary::Reflect => folded.min(2 * len - 2 - folded),
            Boundary::Wrap => position.rem_euclid(len),
            _ => position,
        };
        (0..len).contains(&inside).then_some(inside as usize)
    }
    const OFFSETS: [[isize; 2]; 7] = [[0, 0], [1, 0], [-1, 2], [3, -4], [-7, 9], [isize::MAX, 1], [0, isize::MIN]];

    for (rows, columns) in [(3, 4), (1, 2), (0, 2)] {
        let x = sample((rows, columns)).mapv(|x| x as i32);
        for boundary in BOUNDARIES {
            let expected = OFFSETS.map(|[down, right]| {
                Array2::from_shape_fn(x.dim(), |(i, j)| {
                    let i = source(i as i128 + down as i128, rows as i128, boundary);
                    i.zip(source(j as i128 + right as i128, columns as i128, boundary)).map_or(0, |at| x[at])
                })
            });
            let actual = on_host(move |x: Expr2<i32>| OFFSETS.map(|offset| x.at_offset(offset, boundary)), &x);
            assert_eq!(actual, expected, "{boundary:?}");
        }
    }
}
