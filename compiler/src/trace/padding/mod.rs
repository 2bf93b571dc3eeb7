//! Axes whose length is known only on the device.
//!
//! Such an axis is stored at a bound, and its elements past the real length are padding, which may hold anything. This
//! is resolved while tracing, so no pass ever meets it: `x.filter(m).sum()` is recorded as the sum of a padded array
//! in which a `select` has put zeros past the count.
//!
//! Operations add their nodes as if the bound were the length. But a padded array enters them as a placeholder, and
//! each node that depends on one is then copied by [`rules`], with the masks that its primitive needs. Only the copies
//! reach the results. A primitive with no rule is a mistake, so padding is never taken for data.

mod rules;

use std::fmt;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Input, Mistake, Tracer, Value};
use crate::graph::{
    ArrayType, Builder, DType, Fault, Graph, Id, Op, PadMode, Pointwise, Range, Scalar, Shape, View, position_type,
};

/// The length of one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Length {
    /// Its extent in the graph. A padded axis has at least 2, so that it is never stretched.
    pub bound: usize,
    /// If it is padded, its real length: an `i64` scalar from 0 to the bound.
    pub actual: Option<Id>,
}

/// The lengths of all of an array's axes.
pub type Lengths = SmallVec<[Length; 4]>;

impl Length {
    /// That of an axis with no padding.
    pub fn fixed(len: usize) -> Length {
        Length { bound: len, actual: None }
    }

    /// That of an axis whose real length is the `i64` scalar `actual`, at most `bound`.
    pub fn padded(actual: Id, bound: usize) -> Length {
        Length { bound: bound.max(2), actual: Some(actual) }
    }

    /// The real length, as a scalar of this type.
    pub fn number(self, b: &mut Builder, dtype: DType) -> Id {
        match self.actual {
            Some(actual) => b.cast(actual, dtype),
            None => b.size(&[], dtype, self.bound),
        }
    }

    /// Which of `indices` are positions along the axis.
    pub fn contains(self, b: &mut Builder, indices: Id) -> Id {
        let Some(actual) = self.actual else { return b.in_range(indices, self.bound) };
        let ArrayType { dtype, shape } = b.ty(indices).clone();
        // A negative index becomes larger than any length.
        let is_narrow = dtype.bytes() <= 4 && position_type(self.bound) == DType::I32;
        let [indices, len] = [indices, actual].map(|x| b.cast(x, if is_narrow { DType::U32 } else { DType::U64 }));
        let len = b.lead(len, &shape);
        b.apply(Pointwise::Lt, &[indices, len])
    }

    /// The length of two axes of one bound that run together. It is a fault if both are padded and they differ.
    pub fn joined(self, b: &mut Builder, other: Length, operation: &str) -> Length {
        let checks = |x: Id, y: Id| matches!(b.graph[x].op, Op::Check(_)) && b.graph[x].operands[0] == y;
        let actual = match (self.actual, other.actual) {
            (Some(x), Some(y)) if x == y || checks(x, y) => Some(x),
            (Some(x), Some(y)) if checks(y, x) => Some(y),
            (Some(x), Some(_)) => Some(check_equal(b, x, [self, other], operation)),
            (x, y) => x.or(y),
        };
        Length { actual, ..self }
    }

    /// The length with `count` elements fewer, or 0.
    pub fn less(self, b: &mut Builder, count: usize) -> Length {
        let bound = self.bound.saturating_sub(count);
        match self.actual {
            Some(actual) if bound > 0 && count > 0 => {
                let count = b.size(&[], DType::I64, count);
                let at_least_count = b.apply(Pointwise::Maximum, &[actual, count]);
                Length::padded(b.apply(Pointwise::Sub, &[at_least_count, count]), bound)
            }
            actual => Length { bound, actual: actual.filter(|_| bound > 0) },
        }
    }

    /// The length of these axes run into one.
    pub fn product(b: &mut Builder, lengths: &[Length]) -> Length {
        let bound = lengths.iter().fold(1_usize, |product, length| product.saturating_mul(length.bound));
        if bound == 0 || lengths.iter().all(|length| length.actual.is_none()) {
            return Length::fixed(bound);
        }
        let long = lengths.iter().filter(|length| length.bound != 1);
        let factors: Vec<_> = long.map(|length| length.number(b, DType::I64)).collect();
        Length { bound, actual: factors.into_iter().reduce(|x, y| b.apply(Pointwise::Mul, &[x, y])) }
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.actual.is_some() { f.write_str("?") } else { self.bound.fmt(f) }
    }
}

/// The extents in the graph of axes of these lengths.
pub fn bounds(lengths: &[Length]) -> Shape {
    lengths.iter().map(|length| length.bound).collect()
}

/// An array as it is stored.
#[derive(Clone, Debug)]
pub struct Padded {
    /// A node with no placeholder of this module behind it.
    pub array: Id,
    /// Which of its elements are real.
    pub lengths: Lengths,
}

impl Padded {
    /// A node that has no padding.
    pub fn whole(graph: &Graph, array: Id) -> Padded {
        Padded { array, lengths: graph[array].ty.shape.iter().copied().map(Length::fixed).collect() }
    }

    /// The axes that are padded.
    pub fn axes(&self) -> impl Iterator<Item = usize> + use<> {
        let axes = (0..self.lengths.len()).filter(|&axis| self.lengths[axis].actual.is_some());
        axes.collect::<SmallVec<[_; 2]>>().into_iter()
    }

    /// The array with `fill` in place of the padding along these axes.
    pub fn filled(&self, b: &mut Builder, axes: impl IntoIterator<Item = usize>, fill: Scalar) -> Id {
        let shape = bounds(&self.lengths);
        axes.into_iter().filter(|&axis| self.lengths[axis].actual.is_some()).fold(self.array, |x, axis| {
            let positions = b.positions(&shape[axis..=axis], 0, position_type(shape[axis]));
            let is_real = self.lengths[axis].contains(b, positions);
            let choice = [b.broadcast(is_real, &shape, &[axis]), x, b.full(&shape, fill)];
            b.apply(Pointwise::Select, &choice)
        })
    }

    /// A vector that begins with the real elements, in row-major order.
    pub fn flattened(&self, b: &mut Builder) -> Padded {
        let total = Length::product(b, &self.lengths);
        let first_long = self.lengths.iter().position(|length| length.bound != 1);
        let array = if total.bound == 0 || self.axes().all(|axis| Some(axis) == first_long) {
            b.reshape(self.array, &[total.bound])
        } else {
            let dtype = position_type(total.bound);
            let mut rest = b.positions(&[total.bound], 0, dtype);
            let digit = |length: &Length| {
                let len = length.number(b, dtype);
                let division = [rest, b.lead(len, &[total.bound])];
                rest = b.apply(Pointwise::Div, &division);
                b.apply(Pointwise::Rem, &division)
            };
            let mut indices: Vec<_> = self.lengths.iter().rev().map(digit).collect();
            indices.reverse();
            b.at(self.array, &indices)
        };
        Padded { array, lengths: Lengths::from_elem(total, 1) }
    }
}

/// `x` with an axis cut, or grown with padding, to `extent`.
pub fn resize(b: &mut Builder, x: Id, axis: usize, extent: usize) -> Id {
    let ArrayType { dtype, mut shape } = b.ty(x).clone();
    match std::mem::replace(&mut shape[axis], extent) {
        own if own == extent => x,
        0 => b.full(&shape, Scalar::zero(dtype)),
        own if own < extent => {
            b.add(Op::View(View::Pad { axis, before: 0, after: extent - own, mode: PadMode::Edge }), &[x])
        }
        _ => b.add(Op::View(View::Slice(shape.iter().map(|&len| Range::new(0, len)).collect())), &[x]),
    }
}

/// `x`, but a fault unless two lengths are equal.
pub fn check_equal(b: &mut Builder, x: Id, lengths: [Length; 2], operation: &str) -> Id {
    let numbers = lengths.map(|length| length.number(b, DType::I64));
    let are_equal = b.apply(Pointwise::Eq, &numbers);
    let fault = Fault::new(format!("the lengths in `{operation}` differ"), "one of them depends on the data");
    b.check(x, are_equal, Fault { note: Some("such a length is never stretched, even if it is 1"), ..fault })
}

/// What each node that depends on a padded array stands for.
#[derive(Default)]
pub(super) struct Padding {
    meanings: FxHashMap<Id, Padded>,
    /// The last node that was looked at, once there is a padded array.
    seen: Option<Id>,
}

impl Padding {
    pub fn get(&self, id: Id) -> Option<&Padded> {
        self.meanings.get(&id)
    }
}

impl Tracer<'_> {
    /// How a node is stored.
    pub fn padded(&mut self, id: Id) -> Padded {
        self.resolve_padding();
        self.trace.padding.get(id).cloned().unwrap_or_else(|| Padded::whole(&self.trace.graph, id))
    }

    /// A node for a stored array, which operations can use like any other.
    pub fn enter(&mut self, padded: Padded) -> Id {
        if padded.axes().next().is_none() {
            return padded.array;
        }
        let op = Op::Placeholder(self.trace.graph.nodes().len(), self.trace.graph[padded.array].ty.clone());
        let id = self.builder().add(op, &[]);
        self.trace.padding.meanings.insert(id, padded);
        self.trace.padding.seen.get_or_insert(id);
        id
    }

    /// `x`, whose extents are the bounds of `lengths`, padded as those say. Where it is padded already, it stays so.
    pub fn with_lengths(&mut self, x: Id, lengths: &[Length]) -> Id {
        if lengths.iter().all(|length| length.actual.is_none()) {
            return x;
        }
        let mut padded = self.padded(x);
        padded.lengths.iter_mut().zip(lengths).for_each(|(own, length)| own.actual = own.actual.or(length.actual));
        self.enter(padded)
    }

    /// `x` with this length along an axis. It is a fault unless the real length of that axis is the same.
    pub fn fit(&mut self, x: &Input, axis: usize, length: Length) -> Input {
        let own = x.length(axis);
        if own == length {
            return x.clone();
        }
        let (Padded { array, mut lengths }, operation) = (self.padded(x.id), self.operation());
        let b = &mut self.builder();
        let mut array = resize(b, array, axis, length.bound);
        lengths[axis] = length;
        // Whatever reads a padded axis reads its length, so the check can wait there.
        let checked = lengths[axis].actual.as_mut().unwrap_or(&mut array);
        *checked = check_equal(b, *checked, [own, length], operation);
        let id = self.enter(Padded { array, lengths });
        self.instead_of(x, id)
    }

    /// Gives these axes, of different arrays, one length, if any of them is padded. It is returned with every check on it.
    pub fn unify(&mut self, axes: &mut [(&mut Input, usize)]) -> Option<Length> {
        let target = axes.iter().map(|(x, axis)| x.length(*axis)).find(|length| length.actual.is_some())?;
        let operation = self.operation();
        Some(axes.iter_mut().fold(target, |checked, (x, axis)| {
            **x = self.fit(x, *axis, target);
            checked.joined(&mut self.builder(), x.length(*axis), operation)
        }))
    }

    /// A value as an operand that may not be padded.
    pub fn unpadded(&mut self, value: Value) -> Result<Input, Mistake> {
        let x = self.input(value);
        if x.is_padded() { Err(self.refuse_padding(Some(&x))) } else { Ok(x) }
    }

    /// The refusal of an array with a padded axis.
    pub fn refuse_padding(&self, x: Option<&Input>) -> Mistake {
        let message = format!("`{}` cannot take an axis whose length is known only on the device", self.operation());
        self.mistake(message, x.map_or("called here".into(), |x| format!("it is given {x}")), x.as_slice())
    }

    /// Copies the new nodes that depend on a padded array.
    pub(super) fn resolve_padding(&mut self) {
        let Some(seen) = self.trace.padding.seen else { return };
        let new: Vec<Id> = self.trace.graph.nodes().rev().map(|(id, _)| id).take_while(|&id| id > seen).collect();
        for &id in new.iter().rev() {
            let (graph, padding) = (&self.trace.graph, &self.trace.padding);
            if graph[id].operands.iter().all(|&operand| padding.get(operand).is_none()) {
                continue;
            }
            let meaning = |&id: &Id| padding.get(id).cloned().unwrap_or_else(|| Padded::whole(graph, id));
            let (node, operation) = (graph[id].clone(), self.operation());
            let operands: Vec<_> = node.operands.iter().map(meaning).collect();
            let copy = rules::copy(&mut self.builder(), &node, &operands, operation).unwrap_or_else(|| {
                let culprit = node.operands.iter().zip(&operands).find(|(_, x)| x.axes().next().is_some());
                let culprit = self.resolved_input(self.value(*culprit.expect("only padding lacks a rule").0));
                self.keep_mistake(self.refuse_padding(Some(&culprit)));
                let stand_in = self.builder().full(&node.ty.shape, Scalar::zero(node.ty.dtype));
                Padded::whole(&self.trace.graph, stand_in)
            });
            self.trace.padding.meanings.insert(id, copy);
        }
        self.trace.padding.seen = self.trace.graph.nodes().next_back().map(|(id, _)| id);
    }
}
