use arraze::prelude::*;

fn mixed(x: Expr1<f32>, y: Expr1<f64>) {
    let _ = x + y; //~ element types never convert silently
}

fn wider_number(x: Expr1<f32>, scale: f64) {
    let _ = x * scale; //~ `as f32` on a plain number
}

fn host_array(x: Expr1<f32>, y: &Array1<f32>) {
    let _ = x - y; //~ through `constant(&array)`
}

fn compared(x: Expr0<f32>) {
    let _ = x > 0.0; //~ use `.lt(..)`
}

fn ordered(x: Expr0<f32>, y: Expr0<f32>) {
    let _ = x <= y; //~ has no value while it is traced
}

fn equated(x: Expr0<f32>) {
    let _ = x == x; //~ in place of `if`, use `mask.select(a, b)`
}

fn not_an_element(len: usize) {
    let _ = scalar(len); //~ `usize` is not an element type
}

fn sum_of_a_mask(mask: Expr1<bool>) {
    let _ = mask.sum(); //~ `bool: Number`
}

fn root_of_integers(x: Expr1<i32>) {
    let _ = x.sqrt(); //~ `i32: arraze::Float`
}

fn cast_to_a_mask(x: Expr1<i32>) {
    let _ = x.cast::<bool>(); //~ `bool` elements have no arithmetic
}

fn mixed_tree(x: Expr1<f32>, y: Expr1<i32>) {
    let _ = ravel::<f32>((x, y)); //~ is not made of `Expr`s of `f32` alone
}

fn main() {}
