//! Tests of the public API, in one binary so that they link once and share built programs.

mod agreement;
mod benchmark;
mod builds;
mod calls;
mod cases;
mod devices;
mod dsl;
mod errors;
mod examples;
mod explain;
mod faults;
mod gradients;
mod host_control;
mod layouts;
mod learning;
mod memory;
mod npy;
mod operations;
mod random;
mod rewriting;
mod sizes;
mod stability;
mod stencils;
mod support;
mod tables;
mod trees;
