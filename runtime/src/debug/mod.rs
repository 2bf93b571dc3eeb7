//! Aids for finding out why a function's numbers are wrong.

pub mod finite;
pub mod gradients;
