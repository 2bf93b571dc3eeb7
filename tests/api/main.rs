//! Tests of the public API, in one binary so that they link once and share built programs.

mod benchmark;
mod examples;
mod learning;
mod npy;
mod support;
mod tables;
