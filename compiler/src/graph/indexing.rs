//! Reading and writing at computed positions, and checks on the data.
//!
//! Neither a gather nor a scatter can fail: one clamps a position that is out of range, and the other drops it. What
//! users call first passes the positions through a check, which is the only node that raises a fault.

use std::sync::Arc;

use super::{
    ArrayType, Axes, Broken, Builder, DType, Id, Op, Operands, Pointwise, Reducer, Scalar, View, types::require,
};

/// For each axis of a gather's source, the axis of the result that it runs along, or `None` if it is indexed.
///
/// The source is the first operand. Each indexed axis has one more, of integers in the result's shape. So
/// `[None, Some(1)]` gives `result[i, j] = source[index[i, j], j]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gather(pub Box<[Option<usize>]>);

/// Joins each row `updates[b.., k, r..]` into `base[b.., indices[b.., k], r..]`.
///
/// The operands are `base`, `indices` and `updates`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    /// `Sum`, `Max` or `Min`.
    pub reducer: Reducer,
    /// The axis that is indexed. Those before it are batch axes.
    pub axis: usize,
    /// Whether the indices never decrease along `axis`. Where they do, that batch's result means nothing.
    pub is_sorted: bool,
}

/// Joins `updates[b, k, j]` into `tables[k / chunk, b, indices[b, k], j]`, whose elements start as the identity.
///
/// The operands are `indices` and `updates`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tabulate {
    /// `Sum`, `Max` or `Min`.
    pub reducer: Reducer,
    /// The rows of a table.
    pub bins: usize,
    /// How many entries share a table.
    pub chunk: usize,
}

/// What a check says when it fails.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Fault {
    /// The headline.
    pub message: String,
    /// What stands beside the user's line.
    pub label: String,
    /// The rule, or what to write instead.
    pub note: Option<&'static str>,
}

impl Fault {
    /// A fault with no note.
    pub fn new(message: impl Into<String>, label: impl Into<String>) -> Fault {
        Fault { message: message.into(), label: label.into(), note: None }
    }
}

impl Gather {
    /// The axes of the source that are indexed, in the order of their operands.
    pub fn indexed_axes(&self) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(|&axis| self.0[axis].is_none())
    }

    pub(super) fn infer(&self, source: &ArrayType, indices: &[&ArrayType]) -> Result<ArrayType, Broken> {
        require(self.0.len() == source.rank(), "a gather names each axis of its source")?;
        require(self.indexed_axes().count() == indices.len(), "each indexed axis has its positions")?;
        let result = ArrayType::new(source.dtype, &indices[0].shape);
        require(indices.iter().all(|index| index.dtype.is_integer()), "positions are integers")?;
        require(indices.iter().all(|index| index.shape == result.shape), "positions share their shape")?;
        for (axis, (&along, &extent)) in self.0.iter().zip(&source.shape).enumerate() {
            match along {
                None => require(extent > 0 || result.is_empty(), "an indexed axis has an element to read"),
                Some(_) if self.0[..axis].contains(&along) => Err("two axes never run along one"),
                Some(along) => {
                    require(result.shape.get(along) == Some(&extent), "an axis that is kept keeps its extent")
                }
            }?;
        }
        Ok(result)
    }
}

impl Scatter {
    /// Adds rows in any order along `axis`.
    pub fn sum(axis: usize) -> Scatter {
        Scatter { reducer: Reducer::Sum, axis, is_sorted: false }
    }

    pub(super) fn infer(self, [base, indices, updates]: [&ArrayType; 3]) -> Result<ArrayType, Broken> {
        let Scatter { reducer, axis, .. } = self;
        require(matches!(reducer, Reducer::Sum | Reducer::Max | Reducer::Min), "a scatter adds or keeps an extreme")?;
        require(base.dtype == updates.dtype && base.dtype != DType::Bool, "operands share their number type")?;
        require(indices.dtype.is_integer(), "positions are integers")?;
        require(indices.rank() == axis + 1 && base.rank() > axis, "a scatter has one list of positions a batch")?;
        require(indices.shape[..axis] == base.shape[..axis], "operands share their batch axes")?;
        let rows = [&indices.shape[..], &base.shape[axis + 1..]].concat();
        require(updates.shape[..] == rows, "a scatter has one row for each position")?;
        Ok(base.clone())
    }

    /// The operation that joins two elements.
    pub fn join(self) -> Pointwise {
        match self.reducer {
            Reducer::Max => Pointwise::Maximum,
            Reducer::Min => Pointwise::Minimum,
            _ => Pointwise::Add,
        }
    }
}

impl Tabulate {
    pub(super) fn infer(self, indices: &ArrayType, updates: &ArrayType) -> Result<ArrayType, Broken> {
        let &[batches, entries, width] = &updates.shape[..] else { return Err("updates are batches of lists of rows") };
        require(indices.dtype.is_signed() && indices.shape[..] == [batches, entries], "each row has a position")?;
        Ok(ArrayType::new(updates.dtype, &[entries.div_ceil(self.chunk), batches, self.bins, width]))
    }
}

impl Builder<'_> {
    /// `x`, but a fault unless all of `holds`, which has the shape of `x` or any other, is true.
    pub fn check(&mut self, x: Id, holds: Id, fault: Fault) -> Id {
        let (shape, axes) = (self.ty(x).shape.clone(), (0..self.ty(holds).rank()).collect::<Axes>());
        let holds = if self.ty(holds).shape == shape {
            holds
        } else {
            let all = if axes.is_empty() { holds } else { self.reduce(Reducer::Min, holds, &axes) };
            self.broadcast(all, &shape, &[])
        };
        self.add(Op::Check(Arc::new(fault)), &[x, holds])
    }

    /// An array that holds `count` everywhere, which kernels take as an argument.
    pub fn size(&mut self, shape: &[usize], dtype: DType, count: usize) -> Id {
        let size = self.add(Op::Size(Pointwise::Cast(dtype).evaluate(&[Scalar::new(count as u64)])), &[]);
        self.broadcast(size, shape, &[])
    }

    /// `x` converted to `dtype`.
    pub fn cast(&mut self, x: Id, dtype: DType) -> Id {
        if self.ty(x).dtype == dtype { x } else { self.apply(Pointwise::Cast(dtype), &[x]) }
    }

    /// The array of this shape and type in which each element is its position along `axis`.
    pub fn positions(&mut self, shape: &[usize], axis: usize, dtype: DType) -> Id {
        let positions = self.add(Op::Iota(shape[axis]), &[]);
        let positions = self.cast(positions, dtype);
        self.broadcast(positions, shape, &[axis])
    }

    /// Where a vector is true, padded with zeros to `bound`, and the running count that gives each position its place.
    pub fn true_positions(&mut self, mask: Id, bound: usize) -> (Id, Id) {
        let len = self.ty(mask).len();
        let dtype = position_type(len);
        let ones = self.cast(mask, dtype);
        let counts = self.cumsum(ones, 0);
        let choice = [mask, self.apply(Pointwise::Sub, &[counts, ones]), self.full_like(counts, -1.0)];
        let writes = [
            self.full(&[bound], Scalar::zero(dtype)),
            self.apply(Pointwise::Select, &choice),
            self.positions(&[len], 0, dtype),
        ];
        (self.add(Op::Scatter(Scatter { reducer: Reducer::Max, ..Scatter::sum(0) }), &writes), counts)
    }

    /// Which of `indices` are in `0..len`.
    pub fn in_range(&mut self, indices: Id, len: usize) -> Id {
        // No bit is lost, and a negative index becomes larger than any length.
        let ArrayType { dtype, shape } = self.ty(indices).clone();
        let unsigned = if dtype.bytes() <= 4 && position_type(len) == DType::I32 { DType::U32 } else { DType::U64 };
        let operands = [self.cast(indices, unsigned), self.size(&shape, unsigned, len)];
        self.apply(Pointwise::Lt, &operands)
    }

    /// The nearest numbers in `0..len` to `indices`, in the [`position_type`] of `len`.
    pub fn nearest(&mut self, indices: Id, len: usize) -> Id {
        let ArrayType { dtype, shape } = self.ty(indices).clone();
        let wide = holding(dtype, position_type(len));
        let lower = [self.cast(indices, wide), self.full(&shape, Scalar::zero(wide))];
        let upper = [self.apply(Pointwise::Maximum, &lower), self.size(&shape, wide, len.saturating_sub(1))];
        let nearest = self.apply(Pointwise::Minimum, &upper);
        self.cast(nearest, position_type(len))
    }

    /// The array that `x` repeats, and the axes of `x` that it has. It is `x` itself if that is no broadcast.
    pub fn unbroadcast(&self, mut x: Id) -> (Id, Axes) {
        let mut own: Axes = (0..self.ty(x).rank()).collect();
        while let Op::View(View::Broadcast { axes, .. }) = &self.graph[x].op {
            (x, own) = (self.graph[x].operands[0], axes.iter().map(|&axis| own[axis]).collect());
        }
        (x, own)
    }

    /// The subarrays of `x` at `indices` along `axis`, which the axes of `indices` replace.
    pub fn take(&mut self, x: Id, axis: usize, indices: Id) -> Id {
        let (from, own) = (self.ty(x).shape.clone(), self.ty(indices).shape.clone());
        let shape = [&from[..axis], &own, &from[axis + 1..]].concat();
        let indices = self.broadcast(indices, &shape, &(axis..axis + own.len()).collect::<Axes>());
        let along = |other| (other != axis).then(|| if other < axis { other } else { other + own.len() - 1 });
        self.add(Op::Gather(Gather((0..from.len()).map(along).collect())), &[x, indices])
    }

    /// The elements of each lane of `x` along `axis` at that lane's `indices`, whose missing last axes are repeated.
    pub fn take_along(&mut self, x: Id, axis: usize, indices: Id) -> Id {
        let (from, own) = (self.ty(x).shape.clone(), self.ty(indices).shape.clone());
        let indices = self.lead(indices, &[&own, &from[own.len()..]].concat());
        let along = (0..from.len()).map(|other| (other != axis).then_some(other));
        self.add(Op::Gather(Gather(along.collect())), &[x, indices])
    }

    /// The elements of `x` at `indices`: one array for each axis, all of one shape.
    pub fn at(&mut self, x: Id, indices: &[Id]) -> Id {
        let operands: Operands = [x].iter().chain(indices).copied().collect();
        self.add(Op::Gather(Gather(vec![None; indices.len()].into())), &operands)
    }

    /// `x` repeated to `shape`, in which its own axes come first.
    pub fn lead(&mut self, x: Id, shape: &[usize]) -> Id {
        self.broadcast(x, shape, &(0..self.ty(x).rank()).collect::<Axes>())
    }

    /// The row-major offsets, as `dtype`, of the elements at `indices` of an array with these extents.
    pub fn row_major(&mut self, indices: &[Id], extents: &[usize], dtype: DType) -> Id {
        let (shape, first) = (self.ty(indices[0]).shape.clone(), self.cast(indices[0], dtype));
        indices.iter().zip(extents).skip(1).fold(first, |outer, (&index, &extent)| {
            let extent = self.size(&shape, dtype, extent);
            let terms = [self.apply(Pointwise::Mul, &[outer, extent]), self.cast(index, dtype)];
            self.apply(Pointwise::Add, &terms)
        })
    }

    /// Where, in an array of this shape, the position along `axis` is the element of `indices` that leads there.
    pub fn matches(&mut self, indices: Id, shape: &[usize], axis: usize) -> Id {
        let dtype = if self.ty(indices).dtype.bytes() <= 4 { position_type(shape[axis]) } else { DType::I64 };
        let indices = self.cast(indices, dtype);
        let operands = [self.lead(indices, shape), self.positions(shape, axis, dtype)];
        self.apply(Pointwise::Eq, &operands)
    }

    /// For each of `values`, how many elements of the ascending vector `sorted` are less, NaN being the greatest.
    ///
    /// It is a binary search, unrolled to a multiple of eight steps so that few lengths change a kernel's text.
    pub fn count_less(&mut self, sorted: Id, values: Id) -> Id {
        let (len, ArrayType { dtype, shape }) = (self.ty(sorted).len(), self.ty(values).clone());
        // Unsigned, so that a step beyond the end cannot overflow.
        let counter = if position_type(len) == DType::I32 { DType::U32 } else { DType::U64 };
        let (mut count, end) = (self.full(&shape, Scalar::zero(counter)), self.size(&shape, counter, len));
        for bit in (0..(usize::BITS - len.leading_zeros()).next_multiple_of(8)).rev() {
            let [step, one] = [(1_u64 << bit) as f64, 1.0].map(|number| self.full_like(count, number));
            let further = self.apply(Pointwise::Add, &[count, step]);
            let further = self.apply(Pointwise::Minimum, &[further, end]);
            let last = self.apply(Pointwise::Sub, &[further, one]);
            let last = self.cast(last, position_type(len));
            let probe = self.at(sorted, &[last]);
            let reaches = self.apply(Pointwise::Le, &[values, probe]);
            let mut is_less = self.apply(Pointwise::Not, &[reaches]);
            if dtype.is_float() {
                let is_number = self.apply(Pointwise::Eq, &[probe, probe]);
                is_less = self.apply(Pointwise::And, &[is_less, is_number]);
            }
            count = self.apply(Pointwise::Select, &[is_less, further, count]);
        }
        self.cast(count, position_type(len))
    }

    /// `base` with `rows[k]` as row `indices[k]`. The last write to a row wins, and one out of range is dropped.
    pub fn overwrite(&mut self, base: Id, indices: Id, rows: Id) -> Id {
        let (shape, count) = (self.ty(base).shape.clone(), self.ty(indices).len());
        if count == 0 {
            return base;
        }
        let (is_written, last) = self.last_entries(indices, shape[0], false);
        let choice = [self.lead(is_written, &shape), self.take(rows, 0, last), base];
        self.apply(Pointwise::Select, &choice)
    }

    /// For each of so many bins, whether the vector `indices` names it, and where it does so last.
    pub fn last_entries(&mut self, indices: Id, bins: usize, is_sorted: bool) -> (Id, Id) {
        let len = self.ty(indices).len();
        let none = self.full(&[bins], Scalar::from_f64(position_type(len), -1.0));
        let operands = [none, indices, self.positions(&[len], 0, position_type(len))];
        let last = self.add(Op::Scatter(Scatter { reducer: Reducer::Max, axis: 0, is_sorted }), &operands);
        (self.apply(Pointwise::Ne, &[last, none]), last)
    }
}

/// The narrowest of `i32` and `i64` that holds `len`.
pub fn position_type(len: usize) -> DType {
    if i32::try_from(len).is_ok() { DType::I32 } else { DType::I64 }
}

/// An integer type that holds every value of `dtype`, and every position of the type `position`.
pub fn holding(dtype: DType, position: DType) -> DType {
    match dtype {
        DType::U64 => DType::U64,
        DType::U32 | DType::I64 => DType::I64,
        _ => position,
    }
}
