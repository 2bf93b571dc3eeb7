use arraze::prelude::*;

fn plain_parameter(device: Device) {
    let _ = device.jit(|x: Expr1<f32>, scale: f32| x * scale); //~ take a number as an `Expr0`
}

fn plain_result(device: Device) {
    let _ = device.jit(|x: Expr1<f32>| x.len()); //~ a plain number becomes an `Expr` with `scalar(..)`
}

fn wrong_element(f: Jit<fn(Expr1<f32>) -> Expr1<f32>>, x: Array1<f64>) {
    let _ = f.call(x); //~ of the same element type and rank
}

fn wrong_rank(f: Jit<fn(Expr1<f32>) -> Expr1<f32>>, x: Array2<f32>) {
    let _ = f.call(&x); //~ of the same element type and rank
}

fn missing_argument(f: Jit<fn(Expr0<f32>, Expr0<f32>) -> Expr0<f32>>) {
    let _ = f.call(1.0_f32); //~ several go in a tuple
}

fn sent_to_a_thread(x: Expr1<f32>) {
    std::thread::spawn(move || x.len()); //~ cannot be sent between threads safely
}

fn main() {}
