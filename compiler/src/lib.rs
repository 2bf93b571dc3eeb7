//! The compiler behind `arraze`: from typed array expressions to OpenCL C and a plan that runs it.
//!
//! Programs depend on `arraze`, which re-exports the stable part of this crate. The rest may change in any release.
//!
//! Passes import data, never each other; [`pipeline`] alone knows their order.

#![deny(unsafe_code)]

// Data.
pub mod automaton;
pub mod error;
pub mod file;
pub mod footprint;
pub mod graph;
pub mod index;
pub mod kernel;
pub mod plan;
pub mod sketch;
pub mod staged;
pub mod target;

// Passes.
pub mod allocate;
pub mod draw;
pub mod emit;
pub mod fuse;
pub mod interpret;
pub mod lower;
pub mod pipeline;
pub mod planner;
pub mod rewrite;
pub mod schedule;
pub mod split;
pub mod stream;
pub mod transform;

// The language that users write, and the pass that turns it into a graph.
pub mod ops;
pub mod trace;
pub mod tree;
