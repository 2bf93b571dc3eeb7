//! What loops and branches compute, on the interpreter.

use arraze::{ErrorKind, prelude::*};

use super::tail_sum;
use crate::support::on_host;

#[test]
fn a_loop_with_no_step_gives_its_first_state() {
    let f = |x: Expr1<i32>| {
        let stepped = [iterate(0, x, |x| x + 1), while_loop(x, |x| x.sum().lt(0), |x| x + 1)];
        (stepped, fold_map(arange(0), x, |x, k| (x + k, x)))
    };
    let (stepped, (folded, stacked)) = on_host(f, array![1, 2]);
    assert_eq!((stepped, folded, stacked.dim()), ([array![1, 2], array![1, 2]], array![1, 2], (0, 2)));
}

#[test]
fn the_state_is_widened_for_as_long_as_the_step_widens_it() {
    let f = |x: Expr1<i32>| {
        let zero = Expr1::<i32>::zeros(1);
        iterate(3, [zero, zero, x], |[a, b, _]| [a + b, b + x, zero])
    };
    assert_eq!(on_host(f, array![1, 10]), [array![3, 30], array![3, 30], array![0, 0]]);
}

#[test]
fn state_may_be_swapped_constant_empty_or_unused() {
    let f = |x: Expr0<i32>| {
        let none = Expr1::<i32>::zeros(0);
        let (a, b, same, empty, _) = iterate(5, (x, -x, x, none, x), |(a, b, same, empty, unused)| {
            (b, a + same + empty.sum(), same, empty * 2, unused * unused)
        });
        ([a, b, same], empty)
    };
    let (numbers, empty) = on_host(f, 7);
    assert_eq!((numbers.map(Array::into_scalar), empty.len()), ([7, 28, 7], 0));
}

#[test]
fn folds_read_rows_in_order_and_stack_their_outputs() {
    let f = |digits: Expr1<i32>, rows: Expr2<i32>| {
        fold_map((digits, rows), scalar(0), |number, (digit, row)| (10 * number + digit, (number, row.sum())))
    };
    let expected = (arr0(123), (array![0, 1, 12], array![3, 7, 11]));
    assert_eq!(on_host(f, (array![1, 2, 3], array![[1, 2], [3, 4], [5, 6]])), expected);
}

#[test]
fn each_row_of_nested_maps_runs_its_own_nested_loops() {
    fn collatz(n: Expr0<i32>) -> Expr0<i32> {
        let step = |(n, steps): (Expr0<i32>, Expr0<i32>)| (cond((n % 2).eq(0), || n / 2, || 3 * n + 1), steps + 1);
        while_loop((n, scalar(0)), |(n, _)| n.ne(1), step).1
    }
    // A row that has stopped is at 0, where the inner loop would never end.
    let total = |n: Expr0<i32>| while_loop((n, scalar(0)), |(n, _)| n.gt(0), |(n, sum)| (n - 1, sum + collatz(n))).1;
    assert_eq!(on_host(move |n: Expr2<i32>| n.mapv(total), array![[0, 1], [3, 6]]), array![[0, 0], [8, 23]]);
    assert_eq!(on_host(move |n: Expr2<i32>| n.mapv(total), Array2::zeros((2, 0))).dim(), (2, 0));
}

#[test]
fn a_mapped_fold_may_take_its_rows_its_state_or_neither_from_the_map() {
    let f = |table: Expr2<i32>| {
        let running = |rows: Expr1<i32>, first| fold_map(rows, first, |sum, x| (sum + x, sum)).1;
        let by_rows = vmap(table, |row| running(row, scalar(0)));
        let by_state = vmap(table, |row| running(arange(3), row.sum()));
        let by_capture = vmap(table, |row| fold_map(arange(3), scalar(1), |x, k| (x * row.at(k), x + k)).1);
        [by_rows, by_state, by_capture]
    };
    let expected = [array![[0, 1, 3], [0, 4, 9]], array![[6, 6, 7], [15, 15, 16]], array![[1, 2, 4], [1, 5, 22]]];
    assert_eq!(on_host(f, array![[1, 2, 3], [4, 5, 6]]), expected);
}

#[test]
fn a_count_may_be_computed_and_may_depend_on_the_row() {
    let f = |x: Expr0<f64>, counts: Expr1<u8>| {
        let power = |x: Expr0<f64>, count: Expr0<u8>| iterate(count, scalar(1.0), |y| y * x);
        let slopes = vmap(counts, |count| grad(x, |x| power(x, count)));
        (vmap(counts, |count| power(x, count)), slopes, power(x, counts.max()))
    };
    assert_eq!(on_host(f, (2.0, array![0, 3, 1])), (array![1.0, 8.0, 2.0], array![0.0, 12.0, 1.0], arr0(8.0)));
}

#[test]
fn only_what_runs_can_fault() {
    let f = |table: Expr1<i32>, i: Expr1<i32>| {
        let guarded = |i: Expr0<i32>| cond(i.lt(3), || table.at(i), || scalar(-1));
        let last = i.index_axis(Axis(0), 2);
        let again = cond(last.lt(0), || table.at(last), || scalar(-2));
        let never = while_loop(scalar(5), |x| x.lt(last), |x| x + table.at(last));
        let nested = |i: Expr0<i32>| cond(i.lt(3), || iterate(2, i, |x| x + checkpoint(i, |i| table.at(i))), || i);
        ([vmap(i, guarded), vmap(i, |i| tail_sum(table, i)), vmap(i, nested)], [guarded(last), again, never])
    };
    let (mapped, single) = on_host(f, (array![10, 20, 30], array![0, 2, 3]));
    assert_eq!(mapped, [array![10, 30, -1], array![60, 30, 0], array![20, 62, 3]]);
    assert_eq!(single.map(Array::into_scalar), [-1, -2, 5]);

    let error = Device::host().jit(f).call((array![10, 20, 30], array![0, -1, 3])).and_then(|y| y.0[0].wait());
    assert_eq!(error.unwrap_err().kind(), ErrorKind::Fault);
}

#[test]
fn a_naive_formula_is_stabilised_inside_a_loop_and_across_its_edge() {
    let f = |z: Expr0<f32>| {
        value_and_grad(z, |z| {
            let p = 1.0 / (1.0 + (-z).exp());
            iterate(2, scalar(0.0), |sum| sum + p.ln() - (1.0 + (-z - sum * 0.5).exp()).ln())
        })
    };
    assert_eq!(on_host(f, -200.0), (arr0(-1000.0), arr0(5.0)));
}

#[track_caller]
fn assert_refused<Y: Tree>(f: impl Fn(Expr1<f32>) -> Y + Send + Sync + 'static, claim: &str) {
    let Err(error) = Device::host().jit(f).call(array![1.0, 2.0, 3.0]) else { panic!("nothing says `{claim}`") };
    let text = error.to_string();
    let mut own_words = text.lines().filter(|line| !line.trim_start().starts_with(char::is_numeric));
    assert!(own_words.any(|line| line.contains(claim)) && text.contains("control/meaning.rs"), "{text}");
}

#[test]
fn shapes_that_do_not_agree_are_errors() {
    assert_refused(|x| iterate(2, x, |x| x.slice(s![1..])), "f32[3] becomes f32[2]");
    assert_refused(|x| iterate(2, x.slice(s![..1]), |x| concatenate(Axis(0), [x, x])), "f32[2] becomes f32[4]");
    assert_refused(|x| iterate(2, x.into_dyn(), |x| x.insert_axis(Axis(0))), "32 axes");
    assert_refused(|x| while_loop(vec![x], |_| scalar(true), |_| vec![]), "changes its length");
    assert_refused(|x| fold((x, arange(2)), x, |x, _| x), "3 against 2");
    assert_refused(|x| cond(x.sum().gt(0.0), || x, || x.slice(s![1..])), "f32[3] and f32[2]");
    assert_refused(|x| cond(x.sum().gt(0.0), || vec![x], Vec::new), "differ in length");
}

#[test]
fn nothing_panics_outside_a_trace() {
    let x = arange(3);
    let looped = while_loop(iterate(2, x, |x| x), |x| x.sum().gt(0), |x| fold_map(x, (), |(), x| ((), x)).1);
    assert_eq!(format!("{:?}", cond(scalar(true), || looped, || x)), "Expr(i32, outside its function)");
}
