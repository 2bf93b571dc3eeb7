use arraze::prelude::*;

fn wrong_result(x: Expr2<f32>) -> Expr2<f32> {
    x.sum_axis(Axis(0)) //~ mismatched types
}

fn axis_of_a_number(x: Expr0<f32>) {
    let _ = x.sum_axis(Axis(0)); //~ RemoveAxis
}

fn too_many_axes(x: Expr2<f32>) {
    let _ = x.sum_axes([Axis(0), Axis(1), Axis(2)]); //~ too few axes
}

fn dot_of_a_stack(x: Expr3<f32>, y: Expr2<f32>) {
    let _ = x.dot(y); //~ for stacks of matrices use `matmul`
}

fn short_slice(x: Expr2<f32>) {
    let _ = x.slice(s![1..]); //~ SliceArg
}

fn growing_assignment(mut x: Expr1<f32>, y: Expr2<f32>) {
    x += y; //~ type mismatch
}

fn signed_shape(x: Expr2<f32>, len: i32) {
    let _: Expr1<f32> = x.reshape(len); //~ write `n`, `(rows, cols)` or `x.raw_dim()`
}

fn float_index(x: Expr1<f32>) {
    let _ = x.index_axis(Axis(0), 1.5_f32); //~ `f32` is not an index
}

fn main() {}
