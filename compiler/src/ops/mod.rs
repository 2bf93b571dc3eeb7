//! The library that users write their functions in. Each operation checks its operands, then adds primitive nodes.
//!
//! A public function is a thin typed shell around one that knows no Rust types, so little is compiled for each rank.

mod broadcast;
mod operators;

pub use operators::Comparable;

/// Keeps a public trait to the types that arraze implements it for.
mod seal {
    pub trait Sealed {}
}
