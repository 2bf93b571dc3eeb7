//! PageRank by power iteration. The sort, the loop and its test are all in one function.

use arraze::prelude::*;

pub const MAX_ITERATIONS: i32 = 10_000;

/// The share of time spent on each page by a reader who follows a link with the chance `damping`, and otherwise jumps
/// to any page; and the iterations until the shares' changes summed to `tolerance` or less.
pub fn pagerank<T: Float>(
    (sources, targets): (Expr1<i32>, Expr1<i32>),
    pages: usize,
    damping: Expr0<T>,
    tolerance: Expr0<T>,
) -> (Expr1<T>, Expr0<i32>) {
    // With the links in the order of their targets, what flows into a page is the sum of one segment.
    let (sources, targets) = (sources, targets).sort_by_key(targets);
    let passed_on = damping / sources.bincount(pages).maximum(1).cast::<T>();
    let share = T::lit(1.0 / pages as f64);
    let (ranks, _, iterations) = while_loop(
        (Expr1::from_elem(pages, share), scalar(T::lit(f64::INFINITY)), scalar(0)),
        |(_, change, iterations)| change.gt(tolerance) & iterations.lt(MAX_ITERATIONS),
        |(ranks, _, iterations)| {
            let inflow = (ranks * passed_on).at(sources).segment_sum(targets, pages);
            // Whoever followed no link, by choice or for want of one, lands anywhere.
            let next = inflow + (-inflow.sum() + T::lit(1.0)) * share;
            (next, (next - ranks).abs().sum(), iterations + 1)
        },
    );
    (ranks, iterations)
}
