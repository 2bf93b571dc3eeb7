//! What the caller of a function must know about the lengths that its data decide.
//!
//! A traced graph's results are the arrays that the function returned, then the real length of each of their padded
//! axes, then each *demand*. A demand is a length with no bound, such as the number of rows that `expand` makes. It is
//! traced with a guessed capacity, and the caller runs the function again if the guess was wrong.

use rustc_hash::FxHashSet;

use super::{Length, Mistake, Tracer, Value};
use crate::graph::{Axes, DType, Graph, Id, Op, Pointwise, Scalar};

const MIN_CAPACITY: usize = 64;

/// How to read the results of a traced graph.
#[derive(Clone, Debug, Default)]
pub struct Sizing {
    /// For each array that the function returned, its padded axes. Its real elements come first, in row-major order.
    pub padded_axes: Vec<Axes>,
    /// The capacity that each demand was given.
    pub capacities: Vec<usize>,
}

impl Sizing {
    /// Whether the graph's results are just the function's.
    pub fn is_fixed(&self) -> bool {
        self.capacities.is_empty() && self.padded_axes.iter().all(Axes::is_empty)
    }
}

/// The capacity for a demand. It follows from nothing else, since a capacity can change the order of a sum.
pub fn capacity_for(demand: usize) -> usize {
    demand.max(MIN_CAPACITY).checked_next_power_of_two().unwrap_or(demand)
}

/// The demands of one trace.
#[derive(Default)]
pub(super) struct Demands {
    /// Capacities for the first demands, from an earlier run.
    pub guesses: Vec<usize>,
    found: Vec<(Id, usize)>,
}

impl Tracer<'_> {
    /// The length of an axis that is to hold `len` elements: an `i64` scalar with no bound, and not negative.
    pub fn demand(&mut self, len: Id) -> Result<Length, Mistake> {
        if depends_on_closure(&self.trace.graph, len, 0) {
            let message = format!("a length in `{}` depends on a closure's argument", self.operation());
            let mistake = self.mistake(message, "no bound on it is known", &[]);
            return Err(mistake.with_hint("compute the length outside the closure, or `filter` a longer array"));
        }
        let Demands { guesses, found } = &mut self.trace.demands;
        let capacity =
            found.iter().find(|(known, _)| *known == len).map(|(_, capacity)| *capacity).unwrap_or_else(|| {
                let capacity = guesses.get(found.len()).copied().unwrap_or(MIN_CAPACITY);
                found.push((len, capacity));
                capacity
            });
        let b = &mut self.builder();
        let limits = [len, b.size(&[], DType::I64, capacity)];
        Ok(Length::padded(b.apply(Pointwise::Minimum, &limits), capacity))
    }

    /// Names the graph's results.
    pub(super) fn finish(&mut self, returned: &[Value]) -> Sizing {
        let (mut results, mut lengths, mut sizing) = (Vec::new(), Vec::new(), Sizing::default());
        for &value in returned {
            let x = self.input(value);
            let padded = self.padded(x.id);
            sizing.padded_axes.push(padded.axes().collect());
            lengths.extend(padded.lengths.iter().filter_map(|length| length.actual));
            results.push(if x.is_padded() {
                // Zeros keep padding out of a search for NaN.
                let b = &mut self.trace.graph.at(value.site);
                let packed = padded.flattened(b);
                let packed = packed.filled(b, [0], Scalar::zero(x.dtype()));
                b.reshape(packed, &x.shape)
            } else {
                x.id
            });
        }
        let (demands, capacities): (Vec<_>, _) = self.trace.demands.found.iter().copied().unzip();
        self.trace.graph.set_results([results, lengths, demands].concat());
        Sizing { capacities, ..sizing }
    }
}

/// Whether a node is computed from the argument of a closure that was opened when the graph had `since` nodes or more.
pub fn depends_on_closure(graph: &Graph, id: Id, since: usize) -> bool {
    let (mut pending, mut seen) = (vec![id], FxHashSet::default());
    while let Some(id) = pending.pop() {
        if id.index() < since {
            continue;
        }
        if matches!(graph[id].op, Op::Placeholder(..)) {
            return true;
        }
        pending.extend(graph[id].operands.iter().filter(|&&operand| seen.insert(operand)));
    }
    false
}
