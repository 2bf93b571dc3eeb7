//! Each workload's sizes, its inputs, and its reference: the same result in `f64`, worked out without arraze.
//!
//! A new workload needs a function here, a row of [`EXTRAS`] and, to have peers, a twin in a `workloads_*.py`.

mod algebra;
mod dense;
mod gradients;
mod irregular;
mod loops;
mod minilm;

use arraze::prelude::*;
use example_support::Result;
use rayon::prelude::*;

use self::{algebra::*, dense::*, gradients::*, irregular::*, loops::*, minilm::*};
use super::{harness::Harness, parallel, workloads};

pub struct Workload {
    pub name: &'static str,
    pub run: fn(&mut Harness, &[usize]) -> Result,
    sizes: [&'static [usize]; 3],
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Size {
    Gpu,
    Cpu,
    Small,
}

impl Workload {
    pub fn size(&self, size: Size) -> &'static [usize] {
        self.sizes[size as usize]
    }

    pub fn is_in_suite(&self) -> bool {
        SUITE.iter().any(|workload| workload.name == self.name)
    }
}

/// The suite, then the extras.
pub fn all() -> impl Iterator<Item = &'static Workload> {
    SUITE.iter().chain(EXTRAS)
}

macro_rules! suite {
    ($($name:ident $($size:expr),*;)*) => { &[$(Workload { name: stringify!($name), run: $name, sizes: [$(&$size),*] }),*] };
}

/// The workloads that the geometric means are taken over.
pub const SUITE: &[Workload] = suite! {
    //             GPU               CPU               small
    axpby          [1 << 27],        [1 << 24],        [10_007];
    black_scholes  [1 << 26],        [1 << 22],        [10_007];
    dot            [1 << 27],        [1 << 24],        [10_007];
    standardize    [1 << 20, 128],   [1 << 17, 128],   [1009, 33];
    softmax        [32768, 4096],    [4096, 2048],     [67, 257];
    transpose_add  [8192, 8192],     [4096, 4096],     [131, 131];
    nbody          [32768],          [4096],           [131];
    matmul         [4096, 4096],     [1024, 1024],     [67, 67];
    logistic_grad  [1 << 20, 256],   [1 << 16, 256],   [1009, 33];
    layernorm_grad [32768, 2048],    [4096, 1024],     [67, 257];
    mlp_step       [60, 784, 500],   [60, 784, 500],   [7, 33, 17];
    cumsum         [1 << 27],        [1 << 24],        [10_007];
    histogram      [1 << 26],        [1 << 24],        [10_007];
    sort           [1 << 26],        [1 << 22],        [10_007];
    spmv           [1 << 21],        [1 << 17],        [1009];
    kmeans         [1 << 22],        [1 << 17],        [4001];
    monte_carlo    [1 << 28],        [1 << 22],        [100_003];
    heat           [8192, 8192],     [2048, 2048],     [37, 67];
    lorenz         [1 << 22],        [1 << 16],        [131];
    mandelbrot     [4096],           [1024],           [37];
};

/// Workloads outside the means.
pub const EXTRAS: &[Workload] = suite! {
    // The same 256 passes over an accumulator in two ways, to compare with each other.
    fold_256       [1 << 24],        [1 << 22],        [131];
    launches_256   [1 << 24],        [1 << 22],        [131];
    // Sentences, tokens, layers, heads and words.
    minilm         [64, 128, 6, 12, 30522], [64, 128, 6, 12, 30522], [3, 19, 1, 2, 50];
    // Images, channels and the side.
    conv           [32, 64, 56],     [32, 64, 56],     [2, 5, 7];
    small_solves   [100_000, 8],     [100_000, 8],     [67, 4];
    cholesky       [2048],           [2048],           [7];
};

fn wide<D: Dimension>(array: &ArrayRef<f32, D>) -> Array<f64, D> {
    array.mapv(f64::from)
}

/// The sum of `term(i)` over `0..count`, for terms of `len` elements.
fn total(count: usize, len: usize, term: impl Fn(usize) -> Array1<f64> + Sync + Send) -> Array1<f64> {
    (0..count).into_par_iter().map(term).reduce(|| Array1::zeros(len), |sum, term| sum + term)
}
