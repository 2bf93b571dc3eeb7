//! What each reducer does to its running state, written once for every kind of value.

use smallvec::{SmallVec, smallvec};

use super::TermId;
use crate::{
    graph::{DType, Pointwise, Reducer, Scalar},
    index::Axis,
};

/// The joining of a term's values along some axes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reduction {
    /// How they are joined.
    pub reducer: Reducer,
    /// The axes, outermost first.
    pub axes: SmallVec<[Axis; 2]>,
    /// The element; or the two factors of `SumOfProducts`; or the element and its position, for `ArgMax` and `ArgMin`.
    pub operands: SmallVec<[TermId; 2]>,
}

/// The value so far, followed by its position if the reducer gives one.
pub type State<V> = SmallVec<[V; 2]>;

/// Something that builds pointwise operations.
pub trait Arithmetic {
    /// What it builds them from.
    type Value: Clone;
    /// The operation on these operands.
    fn apply(&mut self, op: Pointwise, operands: &[&Self::Value]) -> Self::Value;
}

/// The state before any element of `dtype`. Position 0 is right if no element beats the identity.
pub fn initial_state(reducer: Reducer, dtype: DType) -> State<Scalar> {
    let position = reducer.gives_position().then_some(Scalar::new(0_i32));
    std::iter::once(reducer.identity(dtype)).chain(position).collect()
}

/// The state after one more element, whose position is later than those before it.
pub fn absorb<A: Arithmetic>(with: &mut A, reducer: Reducer, state: &[A::Value], next: &[A::Value]) -> State<A::Value> {
    match reducer {
        Reducer::SumOfProducts => smallvec![with.apply(Pointwise::Fma, &[&next[0], &next[1], &state[0]])],
        Reducer::ArgMax | Reducer::ArgMin => {
            let wins = beats(with, reducer, &next[0], &state[0]);
            choose(with, &wins, next, state)
        }
        _ => merge(with, reducer, state, next),
    }
}

/// The state after the elements of two others, whatever their positions.
pub fn merge<A: Arithmetic>(with: &mut A, reducer: Reducer, a: &[A::Value], b: &[A::Value]) -> State<A::Value> {
    let op = match reducer {
        Reducer::Sum | Reducer::SumOfProducts => Pointwise::Add,
        Reducer::Product => Pointwise::Mul,
        Reducer::Max => Pointwise::Maximum,
        Reducer::Min => Pointwise::Minimum,
        Reducer::ArgMax | Reducer::ArgMin => {
            let (wins, loses) = (beats(with, reducer, &b[0], &a[0]), beats(with, reducer, &a[0], &b[0]));
            let (holds, is_earlier) =
                (with.apply(Pointwise::Not, &[&loses]), with.apply(Pointwise::Lt, &[&b[1], &a[1]]));
            let breaks_tie = with.apply(Pointwise::And, &[&holds, &is_earlier]);
            let is_chosen = with.apply(Pointwise::Or, &[&wins, &breaks_tie]);
            return choose(with, &is_chosen, b, a);
        }
        Reducer::LogSumExp => unreachable!("`lower` expands it"),
    };
    smallvec![with.apply(op, &[&a[0], &b[0]])]
}

/// Whether `rival` is strictly more extreme than `best`, NaN being the most extreme of all.
fn beats<A: Arithmetic>(with: &mut A, reducer: Reducer, rival: &A::Value, best: &A::Value) -> A::Value {
    let ordered = if reducer == Reducer::ArgMax { [rival, best] } else { [best, rival] };
    let falls_short = with.apply(Pointwise::Le, &ordered);
    let (exceeds, best_is_number) =
        (with.apply(Pointwise::Not, &[&falls_short]), with.apply(Pointwise::Eq, &[best, best]));
    with.apply(Pointwise::And, &[&exceeds, &best_is_number])
}

fn choose<A: Arithmetic>(with: &mut A, test: &A::Value, then: &[A::Value], otherwise: &[A::Value]) -> State<A::Value> {
    then.iter()
        .zip(otherwise)
        .map(|(then, otherwise)| with.apply(Pointwise::Select, &[test, then, otherwise]))
        .collect()
}
