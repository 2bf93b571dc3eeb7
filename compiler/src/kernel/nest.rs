//! What one kernel computes: parallel axes around a tree of loops.
//!
//! The loops are implicit. Each term knows the axes that it depends on, and belongs in the outermost loop that binds
//! them. A softmax has the parallel axis `i` and these terms, of which `top` and `total` depend on `i` alone:
//!
//! ```text
//! top   = max over j of x[i, j]
//! e     = exp(x[i, j] - top)
//! total = sum over j of e
//! out[i, j] = e / total
//! ```

use std::ops;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Arithmetic, Bins, Overlap, Reduction, Steps};
use crate::{
    graph::{DType, Pointwise, Scalar, Site},
    index::{Axis, AxisSet, Index},
    plan::{Argument, BufferId},
};

/// One kernel's work.
#[derive(Clone, Debug, Default)]
pub struct Nest {
    /// Every axis that it uses.
    pub axes: Vec<Axis>,
    /// The axes whose points are independent, outermost first. Every output is written once for each.
    pub parallel: Vec<Axis>,
    /// The axis that is cut into parts, if a reduction has too few results to fill the device.
    pub split: Option<Split>,
    /// Its scalars.
    pub terms: Terms,
    /// What it writes.
    pub outputs: Vec<Output>,
    /// If it is a scatter, where the value of its one output goes.
    pub bins: Option<Bins>,
    /// The axes of loops of steps, and of the reductions inside them. Nothing spreads them.
    pub serial: AxisSet,
    /// If it is a loop over a stencil, its tiles.
    pub overlap: Option<Overlap>,
    /// Whether tiny axes were unrolled, so that small strides are part of the kernel's shape and not sizes.
    pub is_unrolled: bool,
    /// Whether its one reduction is like a matrix product, and large enough to be worth tiling.
    pub is_product: bool,
    /// The user's lines that it computes.
    pub sites: Vec<Site>,
}

/// An axis of which each work-group sees only one part. Reductions over it give partial results.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    /// The axis that is cut. It is the outermost loop of everything that depends on it.
    pub axis: Axis,
    /// The parallel axis that numbers the parts.
    pub part: Axis,
    /// The length of every part but the last.
    pub chunk: usize,
}

/// A store to a buffer.
#[derive(Clone, Debug)]
pub struct Output {
    /// The buffer.
    pub buffer: BufferId,
    /// The element.
    pub offset: Index,
    /// What is stored.
    pub value: TermId,
    /// The loops around it inside the parallel axes, outermost first.
    pub inner: Vec<Axis>,
}

/// A position in [`Terms`]. Operands precede their users.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TermId(pub usize);

/// A scalar that depends on some axes.
#[derive(Clone, Debug)]
pub struct Term {
    /// How it is computed.
    pub form: Form,
    /// Its type.
    pub dtype: DType,
    /// The axes that it depends on.
    pub axes: AxisSet,
}

/// The kinds of term.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// A number in the kernel's text.
    Literal(Scalar),
    /// A number that comes with the launch.
    Argument(Argument),
    /// An index as a number.
    Position(Index),
    /// Whether an index is zero.
    IsZero(Index),
    /// An element of a buffer.
    Load(BufferId, Index),
    /// An element of a buffer, at a position that other terms give.
    Gather(Lookup),
    /// The first term. Wherever the second is false, the fault of this number is raised.
    Check([TermId; 2], u32),
    /// A pointwise operation.
    Apply(Pointwise, SmallVec<[TermId; 3]>),
    /// The value that a reduction ends with.
    Fold(Reduction),
    /// The position that the reduction of this `Fold` ends with.
    Whereabouts(TermId),
    /// A loop of steps. It has no value of its own.
    Steps(Box<Steps>),
    /// The slot of this number before a step, which the index tells from those of other lanes, steps and loops.
    Carried(usize, Index),
    /// This `Carried` in the lane that is so far away along each parallel axis.
    Neighbour(TermId, SmallVec<[i64; 3]>),
    /// What the slot of this number ends with, in these `Steps`.
    Final(TermId, usize),
}

/// The element of a buffer at `start`, plus each of some positions times its stride.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    /// The buffer.
    pub buffer: BufferId,
    /// The element, if every position is 0.
    pub start: Index,
    /// Integers of any type.
    pub positions: SmallVec<[TermId; 2]>,
    /// For each position, the extent that it is clamped to, and its stride.
    pub axes: SmallVec<[(usize, i64); 2]>,
}

impl Form {
    /// The terms that it is computed from.
    pub fn operands(&self) -> &[TermId] {
        match self {
            Form::Apply(_, operands) => operands,
            Form::Gather(lookup) => &lookup.positions,
            Form::Check(operands, _) => operands,
            Form::Fold(reduction) => &reduction.operands,
            Form::Steps(steps) => &steps.operands,
            Form::Whereabouts(only) | Form::Neighbour(only, _) | Form::Final(only, _) => std::slice::from_ref(only),
            _ => &[],
        }
    }

    /// The index that it is computed from.
    pub fn index(&self) -> Option<&Index> {
        match self {
            Form::Position(index) | Form::IsZero(index) | Form::Load(_, index) | Form::Carried(_, index) => Some(index),
            Form::Steps(steps) => Some(&steps.run),
            Form::Gather(lookup) => Some(&lookup.start),
            _ => None,
        }
    }
}

/// The terms of a nest, each once.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    terms: Vec<Term>,
    known: FxHashMap<(Form, DType), TermId>,
}

impl Terms {
    /// The term of this form and type, added unless it is there already.
    pub fn add(&mut self, form: Form, dtype: DType) -> TermId {
        *self.known.entry((form.clone(), dtype)).or_insert_with(|| {
            let operands = form.operands().iter().map(|operand| self.terms[operand.0].axes);
            let mut axes: AxisSet = operands.chain(form.index().map(Index::axes)).collect();
            match &form {
                Form::Fold(reduction) => axes = axes - AxisSet::of(&reduction.axes),
                Form::Steps(steps) => axes = axes - steps.time,
                _ => {}
            }
            self.terms.push(Term { form, dtype, axes });
            TermId(self.terms.len() - 1)
        })
    }

    /// Every term, operands first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (TermId, &Term)> + ExactSizeIterator {
        self.terms.iter().enumerate().map(|(position, term)| (TermId(position), term))
    }

    /// Every reduction, inner ones first.
    pub fn folds(&self) -> impl DoubleEndedIterator<Item = (TermId, &Reduction)> {
        self.iter()
            .filter_map(|(id, term)| if let Form::Fold(reduction) = &term.form { Some((id, reduction)) } else { None })
    }

    /// Every term that reads a loop's state, with the slot and how far away it is along each parallel axis.
    pub fn state_reads(&self) -> impl Iterator<Item = (TermId, usize, &[i64])> {
        self.iter().filter_map(|(reader, term)| {
            let (state, shift) = match &term.form {
                Form::Neighbour(state, shift) => (&self[*state].form, &shift[..]),
                form => (form, &[][..]),
            };
            if let Form::Carried(slot, _) = *state { Some((reader, slot, shift)) } else { None }
        })
    }

    /// A side table with one entry a term.
    pub fn table<T: Clone>(&self, initial: T) -> Vec<T> {
        vec![initial; self.terms.len()]
    }

    /// The terms that `roots` need, operands first, without looking behind those that are `leaves`.
    pub fn cone(&self, roots: impl IntoIterator<Item = TermId>, leaves: impl Fn(TermId) -> bool) -> Vec<TermId> {
        let mut is_needed = self.table(false);
        roots.into_iter().for_each(|root| is_needed[root.0] = true);
        for (id, term) in self.iter().rev() {
            if is_needed[id.0] && !leaves(id) {
                term.form.operands().iter().for_each(|operand| is_needed[operand.0] = true);
            }
        }
        self.iter().map(|(id, _)| id).filter(|id| is_needed[id.0]).collect()
    }
}

impl ops::Index<TermId> for Terms {
    type Output = Term;

    fn index(&self, id: TermId) -> &Term {
        &self.terms[id.0]
    }
}

impl Arithmetic for Terms {
    type Value = TermId;

    fn apply(&mut self, op: Pointwise, operands: &[&TermId]) -> TermId {
        let last = &self[*operands[operands.len() - 1]];
        let form = match (op, &last.form) {
            // An index is converted straight from the kernel's own width, which may be narrower than 64 bits.
            (Pointwise::Cast(_), Form::Position(_)) if last.dtype == DType::I64 => last.form.clone(),
            _ => Form::Apply(op, operands.iter().map(|&&operand| operand).collect()),
        };
        self.add(form, op.result(last.dtype))
    }
}

impl Nest {
    /// Every index that it computes.
    pub fn indices(&self) -> impl Iterator<Item = &Index> {
        self.terms.iter().filter_map(|(_, term)| term.form.index()).chain(self.outputs.iter().map(|out| &out.offset))
    }

    /// A bound on every offset and position that it computes.
    pub fn magnitude(&self) -> i64 {
        let span = |&(extent, stride): &(usize, i64)| (extent as i64).saturating_mul(stride.abs().max(1));
        let gathers = self.terms.iter().filter_map(|(_, term)| match &term.form {
            Form::Gather(lookup) => {
                Some(lookup.axes.iter().map(span).fold(lookup.start.magnitude(), i64::saturating_add))
            }
            _ => None,
        });
        let bins = self.bins.iter().map(|bins| self.outputs[0].offset.magnitude() + (bins.count * bins.width()) as i64);
        let extents = self.axes.iter().map(|axis| axis.extent as i64);
        self.indices().map(Index::magnitude).chain(gathers).chain(bins).chain(extents).max().unwrap_or(0)
    }

    /// The most points of an inner axis that one work-group covers.
    pub fn span_of(&self, axis: Axis) -> usize {
        self.split.filter(|split| split.axis == axis).map_or(axis.extent, |split| split.chunk)
    }

    /// The inner axis along which a partial result is an array, as the column sums of a kernel over rows are.
    pub fn crossing_axis(&self) -> Option<Axis> {
        let split = self.split?;
        self.outputs.iter().find_map(|output| output.inner.first().copied().filter(|&axis| axis != split.axis))
    }
}
