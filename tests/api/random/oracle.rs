//! What a program should give: its plain spelling on the interpreter, with no rewrite at all.

use arraze::Result;
use arraze_compiler::{
    graph::{Graph, HostArray, Scalar, Site},
    interpret::interpret,
    trace::trace,
    transform::expand,
    tree::Structure,
};

use super::{
    array::{Untyped, pack},
    program::{Program, Spelling},
    rounding::Rounder,
};
use crate::agreement::Bundle;

/// How many other ways of rounding are tried before a difference is called wrong.
const ROUNDINGS: u64 = 48;
/// An element may be this many times as far off as one of them takes it, since each is a sample and not the worst.
const MARGIN: f64 = 3.0;
/// An element that rounding moves by this share of its size, or of 1, lies by a pole or a jump and may be anything.
const ERRATIC: f64 = 0.05;

/// The graph of a function with no parameter. Its results are in the order of a [`Bundle`].
pub fn graph_of(function: &dyn Fn() -> Vec<Untyped>) -> Result<Graph> {
    let traced = trace::<fn() -> Bundle>(&|| pack(&function()), &Structure::default(), &[], &[], Site::caller())?;
    Ok(traced.graph)
}

pub struct Oracle {
    graph: Graph,
    /// The lines that the program returns, in the order of the graph's results.
    lines: Vec<usize>,
    expected: Vec<HostArray>,
    is_exact: bool,
    has_derivative: bool,
}

/// An element of a result.
#[derive(Clone, Copy)]
struct Place {
    result: usize,
    position: usize,
}

impl Place {
    fn of(self, results: &[HostArray]) -> Scalar {
        let array = &results[self.result];
        typed!(Any, array.dtype() => Scalar::new(array.as_slice::<T>()[self.position]))
    }
}

impl Oracle {
    /// `is_exact` is whether the program is compiled to round as it is written.
    pub fn new(program: &Program, is_exact: bool) -> Result<Oracle> {
        let traced = graph_of(&|| program.trace(Spelling::Plain, &mut Untyped::constant))?;
        let graph = expand(&traced, &mut Graph::pruned)?.into_owned();
        let mut results: Vec<_> = program.result_types().zip(program.main.results.clone()).collect();
        results.sort_by_key(|&(dtype, _)| dtype);
        let (lines, expected) = (results.into_iter().map(|(_, line)| line).collect(), interpret(&graph, &[])?);
        let has_derivative = program.has_derivative;
        Ok(Oracle { graph, lines, expected, is_exact: is_exact && !has_derivative, has_derivative })
    }

    /// What is wrong with these results, which are in the order of a [`Bundle`].
    pub fn mistake(&self, results: &[HostArray]) -> Option<String> {
        let mut doubtful = Vec::new();
        for (result, (got, expected)) in results.iter().zip(&self.expected).enumerate() {
            if got.ty() != expected.ty() {
                return Some(format!("v{} is {}, not {}", self.lines[result], got.ty(), expected.ty()));
            }
            if got.as_bytes() != expected.as_bytes() {
                doubtful.extend((0..got.ty().len()).map(|position| Place { result, position }));
            }
        }
        doubtful.retain(|place| {
            let (got, expected) = (place.of(results), place.of(&self.expected));
            // A derivative may add a zero in one spelling and not in the other, which loses the sign of another.
            !(are_same(got, expected) || self.has_derivative && got.to_f64() == 0.0 && expected.to_f64() == 0.0)
        });
        let wrong = self.unexplained(doubtful, ROUNDINGS, &|place| place.of(results));
        let first = wrong.first()?;
        let (line, got, expected) = (self.lines[first.result], first.of(results), first.of(&self.expected));
        Some(format!(
            "element {} of v{line} is {got}, not {expected}; {} are wrong in all",
            first.position,
            wrong.len()
        ))
    }

    /// The share of its elements in which an error of a thousandth, or of 1 in an integer, would be found.
    pub fn sharpness(&self) -> Option<f64> {
        let places = self
            .expected
            .iter()
            .enumerate()
            .flat_map(|(result, array)| (0..array.ty().len()).map(move |position| Place { result, position }));
        let spoiled = |place: Place| match place.of(&self.expected) {
            right if !right.dtype().is_float() => Scalar::from_f64(right.dtype(), f64::from(right.to_f64() == 0.0)),
            right if !right.to_f64().is_finite() => Scalar::zero(right.dtype()),
            right => Scalar::from_f64(right.dtype(), right.to_f64() + 1e-3 * right.to_f64().abs().max(1.0)),
        };
        let count = places.clone().count();
        (count > 0).then(|| self.unexplained(places.collect(), 12, &spoiled).len() as f64 / count as f64)
    }

    /// The places at which none of so many ways of rounding accounts for what was found.
    fn unexplained(&self, mut places: Vec<Place>, roundings: u64, found: &dyn Fn(Place) -> Scalar) -> Vec<Place> {
        for number in 0..roundings {
            if places.is_empty() {
                break;
            }
            let other = interpret(&Rounder::new(number, self.is_exact).copy(&self.graph), &[]).unwrap();
            places.retain(|&place| !explains(place.of(&other), place.of(&self.expected), found(place)));
        }
        places
    }
}

/// Zeros have signs, and any NaN matches any other.
fn are_same(a: Scalar, b: Scalar) -> bool {
    a == b || a.to_f64().is_nan() && b.to_f64().is_nan()
}

/// Whether `found` is right, given that another rounding turns `expected` into `other`.
fn explains(other: Scalar, expected: Scalar, found: Scalar) -> bool {
    let distance = |x: Scalar| (x.to_f64() - expected.to_f64()).abs();
    let is_steady = expected.dtype().is_float()
        && expected.to_f64().is_finite()
        && distance(other) <= ERRATIC * expected.to_f64().abs().max(1.0);
    !are_same(other, expected) && (!is_steady || distance(found) <= MARGIN * distance(other))
}
