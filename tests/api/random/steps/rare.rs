//! Random numbers, and a kernel of the user's.

use arraze::prelude::*;
use arraze_compiler::graph::DType;

use super::pointwise::combine;
use crate::random::{
    generator::{Generator, Value},
    program::Spelling,
};

pub fn draw(g: &mut Generator, x: Value) -> Option<Value> {
    fn key<I: Integer>(seed: ExprD<I>) -> Key {
        Key::new(seed.cast::<u64>().into_dimensionality::<Ix0>()).split::<2>()[1].fold_in(3)
    }
    let (shape, last) = (x.shape().to_vec(), *x.shape().last()?);
    let seed = g.partner(DType::U64, &[]);
    let drawn = step!(g, Integer [seed] () =>
        key(seed).bits(&shape[..]),
        key(seed).uniform::<f32, _>(&shape[..]),
        key(seed).uniform::<f64, _>(&shape[..]),
        key(seed).normal::<f32, _>(&shape[..]),
        key(seed).integers(10, &shape[..]),
        key(seed).bernoulli::<f32, _>(0.3, &shape[..]),
        key(seed).permutation(last),
    );
    let drawn = g.convert(drawn, x.dtype);
    Some(combine(g, x, drawn))
}

pub fn launch(g: &mut Generator, x: Value) -> Option<Value> {
    const SOURCE: &str = "kernel void mix_into(global const int *x, global int *y) {
        y[get_global_id(0)] ^= x[get_global_size(0) - 1 - get_global_id(0)];
    }";
    let x = (x.len() > 1).then(|| g.convert(x, DType::I32))?;
    let y = g.like(x.dtype, x.shape());
    Some(g.apply("a user's kernel".into(), &[x, y], |frame, operands| {
        let [x, y] = [0, 1].map(|operand| operands[operand].get::<i32>());
        if frame.spelling != Spelling::Written {
            return (y ^ x.flatten().flip(Axis(0)).reshape(x.raw_dim())).into();
        }
        // SAFETY: both arrays have an element for each work-item, which writes only its own.
        unsafe { Kernel::new("mix_into", SOURCE) }.launch(x.len(), x, y).into()
    }))
}
