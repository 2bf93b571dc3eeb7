//! Accuracy against outside truth: exact values of the elementary functions, and NIST's certified results.

mod functions;
mod nist;
mod wide;
