use proptest::prelude::*;

use super::*;
use crate::graph::View;

const I: Axis = Axis { id: 0, extent: 6 };
const J: Axis = Axis { id: 1, extent: 4 };

fn value(index: &Index, i: i64, j: i64) -> i64 {
    let term = |(atom, factor): &(Atom, i64)| {
        let x = atom.operand().map_or(0, |operand| value(operand, i, j));
        // Kernels divide as C does, which is right only for operands that are not negative.
        assert!(x >= 0 || !matches!(atom, Atom::Div(..) | Atom::Mod(..)), "{atom:?} divides {x}");
        factor
            * match *atom {
                Atom::Axis(axis) => [i, j][axis.id],
                Atom::Div(_, divisor) => x / divisor,
                Atom::Mod(_, divisor) => x % divisor,
                Atom::Clamp(_, last) => x.clamp(0, last),
                Atom::Abs(_) => x.abs(),
            }
    };
    index.constant + index.terms.iter().map(term).sum::<i64>()
}

/// An index, and its value at each `(i, j)` as computed without simplifying.
fn tabulated() -> impl Strategy<Value = (Index, Vec<i64>)> {
    let affine = (-8..9_i64, -4..5_i64, -9..10_i64).prop_map(|(a, b, c)| {
        (Index::from(I) * a + Index::from(J) * b + c, (0..24).map(|n| n / 4 * a + n % 4 * b + c).collect::<Vec<_>>())
    });
    affine.prop_recursive(5, 24, 2, |inner| {
        (inner.clone(), inner, 0..6, 1..13_i64).prop_map(|((x, xs), (y, ys), op, n)| {
            let table = |f: &dyn Fn(i64, i64) -> i64| xs.iter().zip(&ys).map(|(&x, &y)| f(x, y)).collect();
            match op {
                0 => (x / n, table(&|x, _| x.div_euclid(n))),
                1 => (x % n, table(&|x, _| x.rem_euclid(n))),
                2 => (x.clamp_to(n - 1), table(&|x, _| x.clamp(0, n - 1))),
                3 => (x.abs(), table(&|x, _| x.abs())),
                4 => (x.clone() / n * n + x % n - y, table(&|x, y| x - y)),
                _ => (x * n + y, table(&|x, y| x * n + y)),
            }
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn simplifying_keeps_values_within_the_stated_bounds((index, table) in tabulated()) {
        let within = |(low, high): Bounds, x: i64| low <= x && x <= high;
        for (n, &expected) in table.iter().enumerate() {
            prop_assert_eq!(value(&index, n as i64 / 4, n as i64 % 4), expected);
            prop_assert!(within(index.bounds(), expected) && expected.abs() <= index.magnitude());
            prop_assert!(n % 4 == 0 || within(index.steps(J), expected - table[n - 1]));
        }
    }
}

#[test]
fn a_reshape_and_a_row_major_offset_cancel() {
    let flat = Index::from(Axis { id: 0, extent: 105 });
    let at = through_view(&View::Reshape([105][..].into()), &[3, 5, 7], std::slice::from_ref(&flat));
    assert_eq!(offset(&at, &row_major_strides(&[3, 5, 7])), flat);
}

#[test]
fn splitting_and_joining_axes_needs_no_division() {
    let at = [Index::from(I), Index::from(0), Index::from(J)];
    assert_eq!(through_view(&View::Reshape([6, 1, 4][..].into()), &[1, 24], &at)[1], Index::from(I) * 4 + J);
    assert_eq!((Index::from(I) * 4 + J) / 4, Index::from(I));
    assert_eq!((Index::from(I) * 4 + J) % 4, Index::from(J));
}

#[test]
fn wrapping_twice_wraps_once() {
    assert_eq!(((Index::from(I) + 1) % 6 + 1) % 6, (Index::from(I) + 2) % 6);
    assert_eq!(((Index::from(I) + 1) % 6 - 1) % 6, Index::from(I));
}
