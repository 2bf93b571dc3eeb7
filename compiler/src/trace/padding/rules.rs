//! What each primitive does to padded axes, and how it is kept from reading their padding.
//!
//! Where one operand has a padded axis and another does not, the second was made to fit, as a broadcast is. Operations
//! have checked the user's own arrays by then.

use super::{Length, Lengths, Padded, bounds};
use crate::graph::{
    Builder, Contraction, DType, Fault, Gather, Node, Op, Operands, Pointwise, Range, Reducer, Scalar, Scatter, View,
    position_type,
};

/// `node` on these operands, as they are stored. `None` if it has no rule for their padding.
pub fn copy(builder: &mut Builder, node: &Node, operands: &[Padded], operation: &str) -> Option<Padded> {
    let lengths = node.ty.shape.iter().copied().map(Length::fixed).collect();
    let arrays = operands.iter().map(|operand| operand.array).collect();
    let mut copy = Copy { b: builder, operation, arrays, lengths };
    if operands.iter().any(|operand| operand.axes().next().is_some()) {
        match (&node.op, operands) {
            (Op::Pointwise(_), _) => operands.iter().for_each(|x| copy.keep(x, Some)),
            (Op::Check(_), [x, holds]) => {
                copy.keep(x, Some);
                copy.arrays[1] = holds.filled(copy.b, holds.axes(), Scalar::new(true));
            }
            (Op::View(view), [x]) => copy.view(view, x)?,
            (Op::Update(ranges), [base, part]) => {
                (are_whole(ranges, base) && part.axes().all(|axis| is_whole(ranges, base, axis))).then_some(())?;
                operands.iter().for_each(|x| copy.keep(x, Some));
            }
            (&Op::Concatenate(axis), _) => return Some(copy.concatenate(axis, operands)),
            (Op::Reduce(reducer, axes), [x]) => return copy.reduce(*reducer, axes, x),
            (Op::Contract(labels), [left, right]) => copy.contract(labels, [left, right]),
            (Op::Gather(Gather(along)), [source, indices @ ..]) => {
                copy.keep(source, |axis| along[axis]);
                indices.iter().for_each(|index| copy.keep(index, Some));
            }
            (&Op::Scatter(scatter), [base, indices, updates]) => copy.scatter(scatter, [base, indices, updates]),
            // A prefix never reaches the padding after it.
            (Op::Scan(scan), _) if !scan.is_total => operands.iter().for_each(|x| copy.keep(x, Some)),
            (Op::Sort(sort), [x]) => {
                copy.keep(x, Some);
                copy.arrays[0] = x.filled(copy.b, [sort.axis], Scalar::sorts_last(copy.b.ty(x.array).dtype));
            }
            _ => return None,
        }
    }
    Some(copy.finish(node.op.clone()))
}

/// A node that is being copied.
struct Copy<'a, 'g> {
    b: &'a mut Builder<'g>,
    operation: &'a str,
    arrays: Operands,
    /// Those of the result.
    lengths: Lengths,
}

impl Copy<'_, '_> {
    fn finish(self, op: Op) -> Padded {
        Padded { array: self.b.add(op, &self.arrays), lengths: self.lengths }
    }

    /// Passes the padding of each axis of `x` on to the axis of the result that `place` names, if it names one.
    fn keep(&mut self, x: &Padded, place: impl Fn(usize) -> Option<usize>) {
        for (axis, place) in x.axes().filter_map(|axis| Some((axis, place(axis)?))) {
            self.lengths[place] = self.joined(self.lengths[place], x.lengths[axis]);
        }
    }

    fn joined(&mut self, first: Length, second: Length) -> Length {
        first.joined(self.b, second, self.operation)
    }

    fn view(&mut self, view: &View, x: &Padded) -> Option<()> {
        match view {
            View::Broadcast { axes, .. } => self.keep(x, |axis| Some(axes[axis])),
            View::Permute(axes) => self.keep(x, |axis| axes.iter().position(|&from| from == axis)),
            View::Slice(ranges) if are_whole(ranges, x) => self.keep(x, Some),
            View::Pad { axis, .. } if x.lengths[*axis].actual.is_none() => self.keep(x, Some),
            View::Reshape(shape) => x.axes().try_for_each(|axis| self.regroup(x, axis, shape))?,
            _ => return None,
        }
        Some(())
    }

    /// A reshape can join a padded axis with the axes after it, or split those off again.
    fn regroup(&mut self, x: &Padded, axis: usize, shape: &[usize]) -> Option<()> {
        let from = bounds(&x.lengths);
        let count = |extents: &[usize]| extents.iter().map(|&extent| extent.max(1)).product::<usize>();
        let place =
            (0..shape.len()).find(|&place| shape[place] != 1 && count(&shape[..place]) == count(&from[..axis]))?;
        let (old, new) = (from[axis], shape[place]);
        let (op, ratio) = match () {
            () if new == 0 => return Some(()),
            () if new % old == 0 => (Pointwise::Mul, new / old),
            () if old % new == 0 => (Pointwise::Div, old / new),
            () => return None,
        };
        let actual = x.lengths[axis].actual?;
        let scaled = [actual, self.b.size(&[], DType::I64, ratio)];
        self.lengths[place].actual = Some(if ratio == 1 { actual } else { self.b.apply(op, &scaled) });
        Some(())
    }

    /// Along a padded axis, the stored parts are joined, and a gather then skips the padding between them.
    fn concatenate(mut self, axis: usize, parts: &[Padded]) -> Padded {
        parts.iter().for_each(|part| self.keep(part, |other| (other != axis).then_some(other)));
        if parts.iter().all(|part| part.lengths[axis].actual.is_none()) {
            return self.finish(Op::Concatenate(axis));
        }
        let (b, mut lengths) = (self.b, self.lengths);
        let (shape, dtype) = ([lengths[axis].bound], position_type(lengths[axis].bound));
        let positions = b.positions(&shape, 0, dtype);
        let (mut sources, mut stored_end, mut end) = (positions, 0, b.full(&[], Scalar::zero(dtype)));
        for length in parts.iter().map(|part| part.lengths[axis]) {
            let terms = [end, length.number(b, dtype)];
            (stored_end, end) = (stored_end + length.bound, b.apply(Pointwise::Add, &terms));
            let ends = [b.size(&[], dtype, stored_end), end];
            let [end, gap] = [end, b.apply(Pointwise::Sub, &ends)].map(|number| b.lead(number, &shape));
            let choice =
                [b.apply(Pointwise::Le, &[end, positions]), b.apply(Pointwise::Add, &[positions, gap]), sources];
            sources = b.apply(Pointwise::Select, &choice);
        }
        lengths[axis].actual = Some(b.cast(end, DType::I64));
        let stored = b.add(Op::Concatenate(axis), &self.arrays);
        Padded { array: b.take(stored, axis, sources), lengths }
    }

    fn reduce(mut self, reducer: Reducer, axes: &[usize], x: &Padded) -> Option<Padded> {
        // A position would count the padding of every axis but the outermost.
        if reducer.gives_position() && x.axes().any(|axis| axes[1..].contains(&axis)) {
            return None;
        }
        let place = |axis| (!axes.contains(&axis)).then(|| axis - axes.iter().filter(|&&gone| gone < axis).count());
        self.keep(x, place);
        let dtype = self.b.ty(x.array).dtype;
        let masked = x.filled(self.b, axes.iter().copied(), reducer.identity(dtype));
        let mut array = self.b.reduce(reducer, masked, axes);

        let chooses =
            reducer.gives_position() || matches!(reducer, Reducer::Max | Reducer::Min) && dtype != DType::Bool;
        for actual in axes.iter().filter_map(|&axis| x.lengths[axis].actual).filter(|_| chooses) {
            let zero = self.b.full_like(actual, 0.0);
            let is_inhabited = self.b.apply(Pointwise::Lt, &[zero, actual]);
            let fault =
                Fault::new(format!("`{}` has no element to choose", self.operation), "an axis turned out empty");
            array = self.b.check(array, is_inhabited, fault);
        }
        Some(Padded { array, lengths: self.lengths })
    }

    /// All padding becomes zero, on the kept axes too: the gradient sums over those, where `0 * NaN` would spread.
    fn contract(&mut self, labels: &Contraction, operands: [&Padded; 2]) {
        let lists = [&labels.left, &labels.right];
        for side in 0..2 {
            let (mut x, other) = (operands[side].clone(), operands[1 - side]);
            for (axis, label) in lists[side].iter().enumerate() {
                if let Some(shared) = lists[1 - side].iter().position(|theirs| theirs == label) {
                    x.lengths[axis] = self.joined(x.lengths[axis], other.lengths[shared]);
                }
            }
            self.keep(&x, |axis| labels.result.iter().position(|label| *label == lists[side][axis]));
            self.arrays[side] = x.filled(self.b, x.axes(), Scalar::zero(self.b.ty(x.array).dtype));
        }
    }

    /// Padding is sent past the end, where it is dropped, and where sorted indices stay sorted.
    fn scatter(&mut self, Scatter { axis, .. }: Scatter, [base, indices, updates]: [&Padded; 3]) {
        self.keep(base, Some);
        [indices, updates].into_iter().for_each(|x| self.keep(x, |other| (other != axis).then_some(other)));
        let is_narrow = self.b.ty(indices.array).dtype.bytes() <= 4;
        let dtype = if is_narrow { position_type(base.lengths[axis].bound) } else { DType::I64 };
        let mut indices = Padded { array: self.b.cast(indices.array, dtype), lengths: indices.lengths.clone() };
        indices.lengths[axis] = self.joined(indices.lengths[axis], updates.lengths[axis]);
        self.arrays[1] = indices.filled(self.b, [axis], Scalar::highest(dtype));
    }
}

/// Whether `ranges` name the whole of each padded axis of `x`.
fn are_whole(ranges: &[Range], x: &Padded) -> bool {
    x.axes().all(|axis| is_whole(ranges, x, axis))
}

fn is_whole(ranges: &[Range], x: &Padded, axis: usize) -> bool {
    ranges[axis] == Range::new(0, x.lengths[axis].bound)
}
