//! What random programs are made of. A new operation is one more expression in a step, or a step and its row here.

mod control;
mod derivatives;
mod indexing;
mod irregular;
mod maps;
mod pointwise;
mod rare;
mod reductions;
mod scans;
mod views;

use arraze_compiler::graph::Domain;

use super::generator::{Generator, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Pointwise,
    Shifts,
    Views,
    Reductions,
    Products,
    Indexing,
    Scans,
    Rare,
    Irregular,
    Control,
    Maps,
    Derivatives,
}
use Family::*;

impl Family {
    pub const ALL: [Family; 12] =
        [Pointwise, Shifts, Views, Reductions, Products, Indexing, Scans, Rare, Irregular, Control, Maps, Derivatives];

    pub fn has_closures(self) -> bool {
        matches!(self, Control | Maps | Derivatives)
    }
}

pub struct Primitive {
    pub family: Family,
    /// How often it is chosen.
    pub weight: usize,
    pub domain: Domain,
    /// Adds lines that use the value, unless it does not suit.
    pub add: fn(&mut Generator, Value) -> Option<Value>,
}

macro_rules! primitives {
    ($($family:ident: $($weight:literal $domain:ident $add:path),+;)+) => {
        pub const PRIMITIVES: &[Primitive] =
            &[$($(Primitive { family: $family, weight: $weight, domain: Domain::$domain, add: $add },)+)+];
    };
}

primitives! {
    Pointwise: 3 Any pointwise::cast, 1 Any pointwise::compare, 2 Any pointwise::select, 10 Number pointwise::arithmetic,
        2 Number pointwise::unary, 3 Bits pointwise::bits, 2 Integer pointwise::shift, 4 Float pointwise::function,
        3 Float pointwise::formula;
    Shifts: 4 Any views::shift, 2 Any views::pad, 2 Any views::update, 2 Number views::stencil;
    Views: 2 Any views::broadcast, 4 Any views::permute, 3 Any views::reshape, 4 Any views::slice, 3 Any views::join,
        2 Any views::rearrange, 1 Any views::windows, 1 Number views::count_up;
    Reductions: 7 Number reductions::of_numbers, 2 Number reductions::position, 5 Float reductions::of_floats,
        1 Integer reductions::of_integers, 6 Bits reductions::of_mask, 1 Number reductions::along_two_axes;
    Products: 7 Number reductions::contract, 4 Number reductions::slide, 1 Float reductions::solve;
    Indexing: 3 Any indexing::gather, 1 Any indexing::elements, 2 Any indexing::subarray, 1 Any indexing::overwrite,
        3 Number indexing::accumulate, 1 Integer indexing::count, 1 Float indexing::histogram, 1 Number indexing::search;
    Scans: 3 Number scans::running, 3 Number scans::recurrence, 2 Any scans::sort;
    Rare: 1 Number rare::draw, 1 Integer rare::launch;
    Irregular: 5 Any irregular::filter, 2 Any irregular::repeat, 1 Any irregular::prefix, 1 Number irregular::distinct;
    Control: 4 Any control::repeat, 2 Any control::repeat_while, 3 Any control::fold_rows, 2 Any control::branch;
    Maps: 5 Any maps::rows, 3 Any maps::elements, 1 Number maps::recursion;
    Derivatives: 7 Float derivatives::reverse, 2 Float derivatives::forward, 3 Float derivatives::with_rule;
}
