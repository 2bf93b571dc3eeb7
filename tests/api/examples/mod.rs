//! The examples' own code, against published answers and independent references.

mod arrays;
mod cavity;
mod devices;
mod edges;
mod learning;
mod mandelbrot;
mod options;
mod pagerank;
mod pipeline;
mod quadrature;
#[cfg(feature = "archives")]
mod search;
