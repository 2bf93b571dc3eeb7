use arraze::prelude::*;

fn not_a_scalar(x: Expr1<f32>) {
    let _ = grad(x, |x| x * x); //~ reduce it with `.sum()` or `.mean()`
}

fn integers(counts: Expr1<i32>) {
    let _ = grad(counts, |counts| counts.cast::<f32>().sum()); //~ let the closure capture integers and masks
}

fn no_rows(x: Expr0<f32>) {
    let _ = vmap(x, |x| x); //~ has no first axis to run along
}

fn main() {}
