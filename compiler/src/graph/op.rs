//! The kinds of node. Everything that a user calls is a library function over these.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{
    ArrayType, DType, Fault, Gather, HostArray, Pointwise, Region, Scalar, Scan, Scanner, Scatter, Shape, Sort,
    Tabulate,
};

/// A list of axis numbers.
pub type Axes = SmallVec<[usize; 4]>;

/// What a node computes from its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The graph's parameter of this number.
    Parameter(usize),
    /// A number that the program spells, of rank 0.
    Literal(Scalar),
    /// A number of rank 0, such as one derived from extents. No pass acts on its value, and kernels take it as an argument.
    Size(Scalar),
    /// An array that the program holds.
    Constant(HostArray),
    /// `0, 1, .., len - 1`, as `i64`.
    Iota(usize),
    /// An operation on matching elements of operands of one shape.
    Pointwise(Pointwise),
    /// The one operand, read through an index map.
    View(View),
    /// The operands joined along this axis.
    Concatenate(usize),
    /// The first operand, with the part that these ranges name replaced by the second.
    Update(Ranges),
    /// Elements of the first operand, at the nearest positions in it to those that the others give.
    Gather(Gather),
    /// The first operand, with rows joined into it at computed positions. One that is out of range is dropped.
    Scatter(Scatter),
    /// The tables that the parts of a scatter fill. Only the choice of a scatter's method makes it.
    Tabulate(Tabulate),
    /// The first operand, but a fault unless all of the second, which is `bool` and has its shape, is true.
    Check(Arc<Fault>),
    /// Joins the elements along these axes, which ascend, and removes them.
    Reduce(Reducer, Axes),
    /// The running results of an associative function of the operands' elements, or the last of them. Gone after `lower`.
    Scan(Scan),
    /// The scans of one tuple of arrays. Only `lower` makes it.
    Scanner(Arc<Scanner>),
    /// The one operand with each lane in order, or the positions that put it so.
    Sort(Sort),
    /// A sum of products of two operands. Gone after `lower`.
    Contract(Contraction),
    /// A function applied to the operands: a token for its `Output`s.
    Region(Region),
    /// The result of this number, and of this type, of the region that is its operand.
    Output(usize, ArrayType),
    /// An argument of a closure that is being traced, with a number that no other has. Gone after tracing.
    Placeholder(usize, ArrayType),
}

/// An index map. It costs no kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum View {
    /// Repeats the operand along new axes. No axis that it has is stretched.
    Broadcast {
        /// The result's extents.
        shape: Shape,
        /// Where each of the operand's axes is in the result, ascending.
        axes: Axes,
    },
    /// Axis `k` of the result is axis `axes[k]` of the operand.
    Permute(Axes),
    /// The same elements in row-major order, with these extents.
    Reshape(Shape),
    /// The elements that these ranges name.
    Slice(Ranges),
    /// Grows an axis, which is not empty, with its own elements. Padding with a number is an [`Op::Update`].
    Pad {
        /// The axis that grows.
        axis: usize,
        /// How many elements come before the operand's.
        before: usize,
        /// How many come after them.
        after: usize,
        /// Which elements those are.
        mode: PadMode,
    },
}

/// What lies outside an axis `a b c`, to any distance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PadMode {
    /// `a a | a b c | c c`
    Edge,
    /// `c b | a b c | b a`
    Reflect,
    /// `b c | a b c | a b`
    Wrap,
}

/// One [`Range`] for each axis.
pub type Ranges = Box<[Range]>;

/// The positions `start + k * step` for `k` below `len`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    /// The first position.
    pub start: usize,
    /// How many positions there are.
    pub len: usize,
    /// The distance between them: not zero, and negative to run backwards.
    pub step: isize,
}

impl Range {
    /// `len` consecutive positions.
    pub fn new(start: usize, len: usize) -> Range {
        Range { start, len, step: 1 }
    }

    /// Whether every position is below `extent`.
    pub fn fits(self, extent: usize) -> bool {
        let last = self.start as i128 + (self.len as i128 - 1) * self.step as i128;
        self.step != 0 && (self.len == 0 || self.start < extent && (0..extent as i128).contains(&last))
    }
}

/// How a reduction joins elements. Each is associative and commutative, up to rounding and the sign of a zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reducer {
    /// The sum, starting from `+0`.
    Sum,
    /// The sum of the products of two float operands, with `fma`. Only `lower` makes it.
    SumOfProducts,
    /// The product.
    Product,
    /// The greatest element, or NaN if there is one. On `bool`, "any".
    Max,
    /// The least element, or NaN if there is one. On `bool`, "all".
    Min,
    /// The row-major position among the reduced axes of the first NaN, or else the first greatest element, as `i32`.
    ArgMax,
    /// As `ArgMax`, for the least.
    ArgMin,
    /// `ln(sum(exp(x)))` without overflow. Gone after `lower`.
    LogSumExp,
}

impl Reducer {
    /// The value that it starts from, on elements of `dtype`: for `ArgMax` and `ArgMin`, the extreme so far.
    pub fn identity(self, dtype: DType) -> Scalar {
        match self {
            Reducer::Sum | Reducer::SumOfProducts => Scalar::zero(dtype),
            Reducer::Product => Scalar::one(dtype),
            Reducer::Max | Reducer::ArgMax | Reducer::LogSumExp => Scalar::lowest(dtype),
            Reducer::Min | Reducer::ArgMin => Scalar::highest(dtype),
        }
    }

    /// Whether it gives a position rather than an element.
    pub fn gives_position(self) -> bool {
        matches!(self, Reducer::ArgMax | Reducer::ArgMin)
    }
}

/// A two-operand `einsum`: each axis has a label, and those that the result lacks are summed over.
///
/// No list repeats a label, and each label is in at least two lists. A matrix product is `[0, 2], [2, 1] -> [0, 1]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Contraction {
    /// The labels of the first operand's axes.
    pub left: Labels,
    /// The labels of the second operand's axes.
    pub right: Labels,
    /// The labels of the result's axes.
    pub result: Labels,
}

/// The labels of an array's axes in a [`Contraction`].
pub type Labels = SmallVec<[u8; 8]>;
