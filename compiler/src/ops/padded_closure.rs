//! Takes padded arrays across the edges of a region, which knows only arrays as they are stored.
//!
//! A length is a scalar of the graph around the closure, so the closure captures it like any other value. A length
//! that the closure computes from its own arguments cannot leave it.

use std::cell::Cell;

use super::closure::{Call, Closure};
use crate::{
    graph::{ArrayType, Body, DType, Graph, Scalar},
    trace::{Length, Lengths, Mistake, Padded, Tracer, Value, bounds, check_equal, depends_on_closure},
    tree::Flat,
};

/// Arrays without their padding's lengths, and those lengths.
pub(super) struct Stored {
    pub values: Vec<Value>,
    pub lengths: Vec<Lengths>,
}

impl Stored {
    /// The lengths of the axes of one row of each array.
    pub fn row_lengths(&self) -> Vec<Lengths> {
        self.lengths.iter().map(|lengths| lengths.iter().skip(1).copied().collect()).collect()
    }
}

pub(super) fn is_padded(lengths: &[Lengths]) -> bool {
    lengths.iter().flatten().any(|length| length.actual.is_some())
}

impl Call {
    pub(super) fn stored(self, values: &[Value]) -> Stored {
        let split = |t: &mut Tracer, &value: &Value| {
            let x = t.input(value);
            let array = t.padded(x.id).array;
            (if x.is_padded() { t.value(array) } else { value }, x.lengths())
        };
        let both = self.inspect(|t| Ok(values.iter().map(|value| split(t, value)).unzip()));
        let (values, lengths) = both.unwrap_or_else(|| (values.to_vec(), self.fixed_lengths(values)));
        Stored { values, lengths }
    }

    fn fixed_lengths(self, values: &[Value]) -> Vec<Lengths> {
        self.types(values).iter().map(|ty| ty.shape.iter().copied().map(Length::fixed).collect()).collect()
    }

    /// As [`stored`](Self::stored), for arrays that share their first axis, and the length of that axis.
    pub(super) fn stored_rows(self, values: &[Value]) -> (Stored, Length) {
        let unified = self.inspect(|t| {
            let mut arrays: Vec<_> = values.iter().map(|&value| t.input(value)).collect();
            let rows = t.unify(&mut arrays.iter_mut().filter(|x| x.rank() > 0).map(|x| (x, 0)).collect::<Vec<_>>());
            Ok((arrays.iter().map(|x| x.value()).collect(), rows.and_then(|length| length.actual)))
        });
        let (values, actual): (Vec<_>, _) = unified.unwrap_or_else(|| (values.to_vec(), None));
        let bound = self.count_rows(&values);
        (self.stored(&values), Length { bound: bound.unwrap_or(1), actual: bound.and(actual) })
    }

    /// Arrays as they would be stored with these lengths. It is a fault unless those are their own.
    pub(super) fn stored_like(self, values: &[Value], lengths: &[Lengths]) -> Vec<Value> {
        let store = |t: &mut Tracer, (&value, lengths): (&Value, &Lengths)| {
            let x = t.input(value);
            let fits = x.shape == bounds(lengths);
            let (Padded { array, lengths: own }, operation) = (t.padded(x.id), t.operation());
            let differing = own.into_iter().zip(lengths.iter().copied()).filter(|(own, other)| fits && own != other);
            let checked = differing.fold(array, |x, pair| check_equal(&mut t.builder(), x, pair.into(), operation));
            t.value(checked)
        };
        let stored = self.inspect(|t| Ok(values.iter().zip(lengths).map(|pair| store(t, pair)).collect()));
        stored.unwrap_or_else(|| values.to_vec())
    }

    /// Undoes [`stored`](Self::stored).
    pub(super) fn padded(self, values: Vec<Value>, lengths: &[Lengths]) -> Vec<Value> {
        if !is_padded(lengths) {
            return values;
        }
        self.record(&self.types(&values), |t| {
            let pad = |(&value, lengths): (&Value, &Lengths)| {
                let x = t.input(value);
                // After a mistake, an array may have any shape.
                if x.shape == bounds(lengths) { t.with_lengths(x.id, lengths) } else { x.id }
            };
            Ok(values.iter().zip(lengths).map(pad).collect())
        })
    }

    /// As [`Call::trace`], on arguments with these lengths. It gives those of the results too.
    pub(super) fn trace_padded(
        self,
        types: &[ArrayType],
        lengths: &[Lengths],
        reach: usize,
        f: &dyn Fn(Vec<Value>) -> Flat<Value>,
    ) -> (Closure, Vec<Lengths>) {
        let since = self.inspect(|t| Ok(t.builder().graph.nodes().len())).unwrap_or(0);
        let found = Cell::new(Vec::new());
        let closure = self.trace(types, reach, &|arguments| {
            let Flat { leaves, structure } = f(self.padded(arguments, lengths));
            let left = self.inspect(|t| leaves.iter().map(|&leaf| leave(t, leaf, since)).collect());
            let (leaves, lengths): (Vec<_>, _) = left.unwrap_or_else(|| {
                let stored = self.stored(&leaves).values;
                let lengths = self.fixed_lengths(&stored);
                (stored, lengths)
            });
            found.set(lengths);
            Flat { leaves: leaves.into(), structure }
        });
        (closure, found.into_inner())
    }

    /// Gives a closure over rows one more argument, and these rows one more array, so that padding raises no fault and
    /// runs no loop.
    pub(super) fn skip_padding(self, closure: &mut Closure, arrays: &mut Vec<Value>, rows: Length) {
        if rows.actual.is_none() || !closure.body.may_fail() {
            return;
        }
        arrays.extend(self.record(&[ArrayType::new(DType::Bool, &[rows.bound])], |t| {
            let positions = t.builder().positions(&[rows.bound], 0, DType::I64);
            Ok(vec![rows.contains(&mut t.builder(), positions)])
        }));
        let (body, mut guarded) = (&closure.body, Graph::default());
        let copy = |guarded: &mut Graph, &id| guarded.add_parameter(body[id].ty.clone(), body[id].site);
        let (arguments, captures) = body.parameters().split_at(body.arity());
        let mut inputs: Vec<_> = arguments.iter().map(|id| copy(&mut guarded, id)).collect();
        let is_real = guarded.add_parameter(ArrayType::new(DType::Bool, &[]), self.site());
        inputs.extend(captures.iter().map(|id| copy(&mut guarded, id)));
        let results = guarded.at(self.site()).inline_if(body, &inputs, is_real);
        guarded.set_results(results);
        closure.body = Body::new(guarded, body.arity() + 1);
    }
}

/// A closure's result as it is stored, with zeros for padding so that no gradient flows from there, and its lengths.
fn leave(t: &mut Tracer, result: Value, since: usize) -> Result<(Value, Lengths), Mistake> {
    let x = t.input(result);
    if !x.is_padded() {
        return Ok((result, x.lengths()));
    }
    let padded = t.padded(x.id);
    let graph = &*t.builder().graph;
    if padded.lengths.iter().filter_map(|length| length.actual).any(|len| depends_on_closure(graph, len, since)) {
        let message = format!("the closure of `{}` returns a length that depends on its arguments", t.operation());
        let hint = "reduce the array inside the closure, or use `expand` for a varying number of results";
        return Err(t.mistake(message, format!("it returns {x}"), &[&x]).with_hint(hint));
    }
    let stored = padded.filled(&mut t.builder(), padded.axes(), Scalar::zero(x.dtype()));
    Ok((t.value(stored), padded.lengths))
}
