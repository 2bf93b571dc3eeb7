//! Tests of the public API, in one binary so that they link once and share built programs.

mod agreement;
mod benchmark;
mod cases;
mod dsl;
mod errors;
mod examples;
mod gradients;
mod learning;
mod npy;
mod operations;
mod random;
mod rewriting;
mod sizes;
mod stability;
mod support;
mod tables;
mod trees;
