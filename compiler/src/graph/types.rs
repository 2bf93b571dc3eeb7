//! Array types, and the rule that gives each node its own.

use std::fmt;

use smallvec::SmallVec;

use super::{Contraction, DType, Op, Pointwise, Range, Reducer, Region, View};

/// The most axes that an array, or a contraction's operands between them, may have.
pub const MAX_RANK: usize = 32;
/// The most elements that an array may have, stored or not, so that no offset overflows.
pub const MAX_ELEMENTS: usize = (isize::MAX as usize) >> 4;

/// The extents of an array.
pub type Shape = SmallVec<[usize; 4]>;

/// An element type and a shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArrayType {
    /// The type of the elements.
    pub dtype: DType,
    /// The extents.
    pub shape: Shape,
}

impl ArrayType {
    /// The type with these parts.
    pub fn new(dtype: DType, shape: &[usize]) -> ArrayType {
        ArrayType { dtype, shape: shape.into() }
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether there is no element.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The size of such an array in memory.
    pub fn bytes(&self) -> usize {
        self.len() * self.dtype.bytes()
    }
}

impl fmt::Display for ArrayType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

/// The rule that a node breaks.
pub type Broken = &'static str;

pub(crate) fn require(holds: bool, rule: Broken) -> Result<(), Broken> {
    if holds { Ok(()) } else { Err(rule) }
}

/// Checks a shape against [`MAX_RANK`] and [`MAX_ELEMENTS`].
pub fn check_limits(shape: &[usize]) -> Result<(), Broken> {
    require(shape.len() <= MAX_RANK, "an array has at most 32 axes")?;
    let count = shape.iter().try_fold(1_usize, |count, &extent| count.checked_mul(extent.max(1)));
    require(count.is_some_and(|count| count <= MAX_ELEMENTS), "an array has fewer than 2^59 elements")
}

/// The type of `op` on operands of these types. A parameter's is declared, not inferred.
pub fn infer(op: &Op, operands: &[&ArrayType]) -> Result<ArrayType, Broken> {
    let ty = match (op, operands) {
        (Op::Literal(value) | Op::Size(value), []) => ArrayType::new(value.dtype(), &[]),
        (Op::Constant(array), []) => array.ty(),
        (Op::Iota(len), []) => ArrayType::new(DType::I64, &[*len]),
        (Op::Pointwise(op), _) if operands.len() == op.arity() => pointwise(*op, operands)?,
        (Op::View(view), [x]) => ArrayType { dtype: x.dtype, shape: viewed(view, &x.shape)? },
        (Op::Concatenate(axis), [_, ..]) => concatenated(*axis, operands)?,
        (Op::Update(ranges), [base, part]) => {
            require(base.dtype == part.dtype, "operands share their element type")?;
            require(sliced(ranges, &base.shape)? == part.shape, "an update has the shape of the part it replaces")?;
            (*base).clone()
        }
        (Op::Gather(gather), [source, indices @ ..]) if !indices.is_empty() => gather.infer(source, indices)?,
        (Op::Scatter(scatter), &[base, indices, updates]) => scatter.infer([base, indices, updates])?,
        (Op::Tabulate(tabulate), &[indices, updates]) => tabulate.infer(indices, updates)?,
        (Op::Check(_), [x, holds]) => {
            require(holds.dtype == DType::Bool && holds.shape == x.shape, "a check has a `bool` for each element")?;
            (*x).clone()
        }
        (Op::Reduce(Reducer::SumOfProducts, axes), [a, b]) if a == b => reduced(Reducer::SumOfProducts, axes, a)?,
        (Op::Reduce(reducer, axes), [x]) if *reducer != Reducer::SumOfProducts => reduced(*reducer, axes, x)?,
        (Op::Scan(scan), _) => scan.infer(operands)?,
        (Op::Scanner(_), _) => Region::token(),
        (Op::Sort(sort), [x]) => sort.infer(x)?,
        (Op::Contract(contraction), [left, right]) => contracted(contraction, left, right)?,
        (Op::Region(region), _) => region.outputs(operands).map(|_| Region::token())?,
        (Op::Output(_, ty), [_]) | (Op::Placeholder(_, ty), []) => ty.clone(),
        _ => return Err("an operation takes its own number of operands"),
    };
    check_limits(&ty.shape)?;
    Ok(ty)
}

fn pointwise(op: Pointwise, operands: &[&ArrayType]) -> Result<ArrayType, Broken> {
    let (conditions, values) = operands.split_at(usize::from(op == Pointwise::Select));
    let ArrayType { dtype, shape } = values[0];
    require(operands.iter().all(|x| x.shape == *shape), "pointwise operands share their shape")?;
    require(values.iter().all(|x| x.dtype == *dtype), "operands share their element type")?;
    require(conditions.iter().all(|x| x.dtype == DType::Bool), "a condition is `bool`")?;
    require(op.domain().contains(*dtype) && op != Pointwise::Cast(DType::Bool), "the operation accepts the type")?;
    Ok(ArrayType::new(op.result(*dtype), shape))
}

fn ascend_below(axes: &[usize], rank: usize) -> bool {
    axes.is_sorted_by(|a, b| a < b) && axes.last().is_none_or(|&last| last < rank)
}

fn viewed(view: &View, from: &Shape) -> Result<Shape, Broken> {
    match view {
        View::Broadcast { shape, axes } => {
            require(ascend_below(axes, shape.len()), "broadcast axes ascend")?;
            require(axes.iter().map(|&axis| &shape[axis]).eq(from), "a broadcast keeps the operand's extents")?;
            Ok(shape.clone())
        }
        View::Permute(axes) => {
            let names_each = axes.len() == from.len() && (0..from.len()).all(|axis| axes.contains(&axis));
            require(names_each, "a permutation names each axis once")?;
            Ok(axes.iter().map(|&axis| from[axis]).collect())
        }
        View::Reshape(shape) => {
            check_limits(shape)?;
            require(shape.iter().product::<usize>() == from.iter().product(), "a reshape keeps every element")?;
            Ok(shape.clone())
        }
        View::Slice(ranges) => sliced(ranges, from),
        &View::Pad { axis, before, after, .. } => {
            require(from.get(axis).is_some_and(|&extent| extent > 0), "a padded axis has an element to repeat")?;
            let mut shape = from.clone();
            shape[axis] = shape[axis].saturating_add(before).saturating_add(after);
            Ok(shape)
        }
    }
}

fn sliced(ranges: &[Range], from: &Shape) -> Result<Shape, Broken> {
    require(ranges.len() == from.len(), "a slice has one range for each axis")?;
    require(ranges.iter().zip(from).all(|(range, &extent)| range.fits(extent)), "a slice lies inside its array")?;
    Ok(ranges.iter().map(|range| range.len).collect())
}

fn concatenated(axis: usize, parts: &[&ArrayType]) -> Result<ArrayType, Broken> {
    let mut joined = parts[0].clone();
    require(axis < joined.rank(), "arrays are joined along an axis that they have")?;
    for part in &parts[1..] {
        let agree = part.rank() == joined.rank()
            && (0..joined.rank()).all(|other| other == axis || part.shape[other] == joined.shape[other]);
        require(agree && part.dtype == joined.dtype, "joined arrays differ only along the joined axis")?;
        joined.shape[axis] = joined.shape[axis].saturating_add(part.shape[axis]);
    }
    Ok(joined)
}

fn reduced(reducer: Reducer, axes: &[usize], x: &ArrayType) -> Result<ArrayType, Broken> {
    require(ascend_below(axes, x.rank()), "reduced axes ascend")?;
    let count: usize = axes.iter().map(|&axis| x.shape[axis]).product();
    match reducer {
        Reducer::Sum | Reducer::Product => require(x.dtype != DType::Bool, "the operation accepts the type"),
        Reducer::SumOfProducts | Reducer::LogSumExp => require(x.dtype.is_float(), "the operation accepts the type"),
        Reducer::Max | Reducer::Min => require(count > 0 || x.dtype == DType::Bool, "an extreme needs an element"),
        Reducer::ArgMax | Reducer::ArgMin => {
            require(count > 0, "an extreme needs an element")?;
            require(i32::try_from(count).is_ok(), "a position fits in `i32`")
        }
    }?;
    let shape = (0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| x.shape[axis]).collect();
    Ok(ArrayType { dtype: if reducer.gives_position() { DType::I32 } else { x.dtype }, shape })
}

fn contracted(labels: &Contraction, left: &ArrayType, right: &ArrayType) -> Result<ArrayType, Broken> {
    require(left.dtype == right.dtype && left.dtype != DType::Bool, "operands share their number type")?;
    require(labels.left.len() == left.rank() && labels.right.len() == right.rank(), "each axis has a label")?;
    let lists = [&labels.left, &labels.right, &labels.result];
    for label in lists.into_iter().flatten() {
        let counts = lists.map(|list| list.iter().filter(|other| *other == label).count());
        require(matches!(counts, [1, 1, 0 | 1] | [1, 0, 1] | [0, 1, 1]), "a label is once in two or three lists")?;
    }
    let mut extents: Vec<_> =
        labels.left.iter().zip(&left.shape).chain(labels.right.iter().zip(&right.shape)).collect();
    extents.sort();
    extents.dedup();
    require(extents.is_sorted_by(|a, b| a.0 < b.0), "axes with one label have one extent")?;
    check_limits(&extents.iter().map(|(_, extent)| **extent).collect::<Shape>())?;
    let shape = labels.result.iter().filter_map(|label| extents.iter().find(|(other, _)| *other == label));
    Ok(ArrayType { dtype: left.dtype, shape: shape.map(|(_, extent)| **extent).collect() })
}
