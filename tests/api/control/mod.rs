//! Loops and branches: their meaning, under `vmap` too, and their derivatives.

mod derivatives;
mod devices;
mod lstm;
mod meaning;

use arraze::prelude::*;

/// `x`, multiplied by itself until it reaches 10.
fn grow<T: Float>(x: Expr0<T>) -> Expr0<T> {
    while_loop(scalar(T::lit(1.0)), |y| y.lt(T::lit(10.0)), |y| y * x)
}

/// The sum of `table` from `start` on.
fn tail_sum(table: Expr1<i32>, start: Expr0<i32>) -> Expr0<i32> {
    while_loop((start, scalar(0)), |(i, _)| i.lt(3), |(i, sum)| (i + 1, sum + table.at(i))).1
}
