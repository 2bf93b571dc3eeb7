//! Reading and replacing the parts of an array that lie at fixed positions.

use std::array;

use ndarray::{Axis, Dimension, Ix0, RemoveAxis, Slice, SliceArg, SliceInfoElem};

use super::{
    broadcast::stretch_to,
    padded,
    position::{self, Place, Position},
    shape::{Extent, axis_of, within_limits},
};
use crate::{
    graph::{Builder, Id, Op, Range, Ranges, Shape, Site, View},
    trace::{Element, Expr, Expr1, Expr2, Input, Length, Mistake, Number, Operand, Tracer, Value, inspect},
};

impl<T: Element, D: Dimension> Expr<T, D> {
    /// The part that `s![..]` names, with ndarray's steps, negative indices and `NewAxis`.
    #[track_caller]
    pub fn slice<S: SliceArg<D>>(self, part: S) -> Expr<T, S::OutDim> {
        let part = part.as_ref();
        Expr::record("slice", |t| slice(t, self.value, part))
    }

    /// A copy in which `part` is `value`, broadcast.
    #[track_caller]
    pub fn with_slice(self, part: impl SliceArg<D>, value: impl Operand<T>) -> Self {
        let (part, value) = (part.as_ref(), Operand::to_value(value));
        Expr::record("with_slice", |t| {
            let x = t.unpadded(self.value)?;
            Part::named(t, &x, part)?.write(t, &x, value)
        })
    }
}

impl<T: Element, D: RemoveAxis> Expr<T, D> {
    /// The subarray at one position, which may be computed.
    #[track_caller]
    pub fn index_axis(self, axis: Axis, index: impl Position<Dim = Ix0>) -> Expr<T, D::Smaller> {
        Expr::record("index_axis", |t| match Position::place(index) {
            Place::Fixed(index) => subarray(t, self.value, axis, index),
            Place::Computed(index) => position::subarray(t, self.value, axis, index),
        })
    }

    /// A copy with `value`, broadcast, as that subarray.
    #[track_caller]
    pub fn with_index_axis(self, axis: Axis, index: impl Position<Dim = Ix0>, value: impl Operand<T>) -> Self {
        let value = Operand::to_value(value);
        Expr::record("with_index_axis", |t| {
            let x = t.unpadded(self.value)?;
            match Position::place(index) {
                Place::Fixed(index) => Part::at(t, &x, axis, index)?.write(t, &x, value),
                Place::Computed(index) => position::with_subarray(t, &x, axis, index, value),
            }
        })
    }

    /// `len` consecutive subarrays from a start that may be computed.
    #[track_caller]
    pub fn narrow(self, axis: Axis, start: impl Position<Dim = Ix0>, len: impl Into<Extent>) -> Self {
        let len = len.into();
        Expr::record("narrow", |t| {
            let x = t.input(self.value);
            let (axis, length) = (axis_of(t, &x, axis)?, len.length(t)?);
            if length.actual.or(x.length(axis).actual).is_some() {
                return padded::run(t, &x, axis, Position::place(start), length);
            }
            let len = length.bound;
            let range = match Position::place(start) {
                Place::Fixed(start) => Range::new(start, len),
                Place::Computed(start) if len <= x.shape[axis] => return position::run(t, &x, axis, start, len),
                Place::Computed(_) => return Err(out_of_range(t, &x, axis, format!("a run of {len}"))),
            };
            if range.start.checked_add(range.len).is_none_or(|end| end > x.shape[axis]) {
                return Err(out_of_range(t, &x, axis, format!("a run of {} from {}", range.len, range.start)));
            }
            Ok(Part::along(&x.shape, axis, range).read(&mut t.builder(), x.id))
        })
    }

    /// The `N` subarrays along the first axis: `let [a, b, c] = theta.unstack()`.
    #[track_caller]
    pub fn unstack<const N: usize>(self) -> [Expr<T, D::Smaller>; N] {
        let site = Site::caller();
        let checked = inspect("unstack", site, |t| {
            let x = t.input(self.value);
            let Length { bound: rows, actual } = x.length(axis_of(t, &x, Axis(0))?);
            if rows == N || actual.is_some() {
                let x = t.fit(&x, 0, Length::fixed(N));
                return Ok(t.value(x.id));
            }
            let label = format!("{x} has {rows} subarrays, not {N}");
            Err(t.mistake("`unstack` needs one name for each subarray", label, &[&x]))
        });
        let x = checked.unwrap_or(self.value);
        array::from_fn(|row| Expr::record_at("unstack", site, |t| subarray(t, x, Axis(0), row)))
    }
}

impl<T: Number> Expr2<T> {
    /// The main diagonal.
    #[track_caller]
    pub fn diag(self) -> Expr1<T> {
        let (rows, columns) = self.dim();
        let (elements, diagonal) =
            (self.flatten(), Range { start: 0, len: rows.min(columns), step: columns as isize + 1 });
        Expr::record("diag", |t| {
            let x = t.input(elements.value);
            Ok(Part::along(&x.shape, 0, diagonal).read(&mut t.builder(), x.id))
        })
    }
}

fn subarray(t: &mut Tracer, x: Value, axis: Axis, index: usize) -> Result<Id, Mistake> {
    let (mut x, mut index) = (t.input(x), index);
    if x.length(axis_of(t, &x, axis)?).actual.is_some() {
        let only = padded::run(t, &x, axis.index(), Place::Fixed(index), Length::fixed(1))?;
        (x, index) = (t.instead_of(&x, only), 0);
    }
    Ok(Part::at(t, &x, axis, index)?.read(&mut t.builder(), x.id))
}

/// Cuts each padded axis first, and then all the others at once.
pub(super) fn slice(t: &mut Tracer, x: Value, entries: &[SliceInfoElem]) -> Result<Id, Mistake> {
    let (mut x, mut entries) = (t.input(x), entries.to_vec());
    for (axis, entry) in (0..x.rank()).zip(entries.iter_mut().filter(|entry| !entry.is_new_axis())) {
        let (part, rest) = match *entry {
            _ if x.length(axis).actual.is_none() || *entry == (..).into() => continue,
            SliceInfoElem::Slice { start, end, step } if step != 0 => (Slice { start, end, step }, (..).into()),
            SliceInfoElem::Index(-1) => (Slice::from(-1..), 0.into()),
            SliceInfoElem::Index(index) => {
                let index = index.clamp(-(x.shape[axis] as isize) - 1, x.shape[axis] as isize);
                (Slice::from(index..index + 1), 0.into())
            }
            _ => continue,
        };
        let cut = padded::slice(t, &x, axis, part)?;
        (x, *entry) = (t.instead_of(&x, cut), rest);
    }
    Ok(Part::named(t, &x, &entries)?.read(&mut t.builder(), x.id))
}

/// Some of an array's elements, known to lie inside it.
pub(super) struct Part {
    ranges: Ranges,
    /// The shape that the user sees: without the axes that an index removes, and with new ones.
    shape: Shape,
}

impl Part {
    pub fn new(ranges: impl IntoIterator<Item = Range>) -> Part {
        // One spelling for each set of positions, so that equal parts are one node.
        let canonical = |range: Range| match range.len {
            0 => Range::new(0, 0),
            1 => Range::new(range.start, 1),
            _ => range,
        };
        let ranges: Ranges = ranges.into_iter().map(canonical).collect();
        Part { shape: ranges.iter().map(|range| range.len).collect(), ranges }
    }

    /// `range` along one axis, and the whole of every other.
    pub fn along(shape: &[usize], axis: usize, range: Range) -> Part {
        Part::new(shape.iter().enumerate().map(|(other, &len)| if other == axis { range } else { Range::new(0, len) }))
    }

    fn at(t: &Tracer, x: &Input, axis: Axis, index: usize) -> Result<Part, Mistake> {
        let axis = axis_of(t, x, axis)?;
        if index >= x.shape[axis] {
            return Err(out_of_range(t, x, axis, format!("index {index}")));
        }
        let mut part = Part::along(&x.shape, axis, Range::new(index, 1));
        part.shape.remove(axis);
        Ok(part)
    }

    /// What `s![..]` names.
    fn named(t: &Tracer, x: &Input, entries: &[SliceInfoElem]) -> Result<Part, Mistake> {
        let named = entries.iter().filter(|entry| !entry.is_new_axis()).count();
        if named != x.rank() {
            let message = format!("`{}` needs one entry for each axis", t.operation());
            let mistake = t.mistake(message, format!("{x} has rank {}, not {named}", x.rank()), &[x]);
            return Err(mistake.with_hint("`..` keeps a whole axis"));
        }
        let (mut ranges, mut shape) = (Vec::new(), Shape::new());
        for &entry in entries {
            let axis = ranges.len();
            match entry {
                SliceInfoElem::NewAxis => shape.push(1),
                SliceInfoElem::Index(index) => {
                    let position = resolve(index, x.shape[axis]).filter(|&position| position < x.shape[axis]);
                    let position = position.ok_or_else(|| out_of_range(t, x, axis, format!("index {index}")))?;
                    ranges.push(Range::new(position, 1));
                }
                SliceInfoElem::Slice { start, end, step } => {
                    ranges.push(range(t, x, axis, Slice { start, end, step })?);
                    shape.push(ranges[axis].len);
                }
            }
        }
        within_limits(t, &shape)?;
        Ok(Part { shape, ..Part::new(ranges) })
    }

    pub fn read(self, builder: &mut Builder, x: Id) -> Id {
        let part = if self.is_all_of(builder, x) { x } else { builder.add(Op::View(View::Slice(self.ranges)), &[x]) };
        builder.reshape(part, &self.shape)
    }

    fn write(self, t: &mut Tracer, x: &Input, value: Value) -> Result<Id, Mistake> {
        let value = stretch_to(t, value, &self.shape).map_err(|mistake| mistake.with_shape(&x.shape))?;
        Ok(self.replace(&mut t.builder(), x.id, value))
    }

    /// `x` with this part replaced by `value`, which has the part's shape.
    pub fn replace(self, builder: &mut Builder, x: Id, value: Id) -> Id {
        let value = builder.reshape(value, &self.ranges.iter().map(|range| range.len).collect::<Shape>());
        if self.is_all_of(builder, x) { value } else { builder.add(Op::Update(self.ranges), &[x, value]) }
    }

    fn is_all_of(&self, builder: &Builder, x: Id) -> bool {
        self.ranges.iter().zip(&builder.ty(x).shape).all(|(&range, &extent)| range == Range::new(0, extent))
    }
}

/// As in ndarray, the bounds are applied first, and a negative step then starts from the last element between them.
fn range(t: &Tracer, x: &Input, axis: usize, Slice { start, end, step }: Slice) -> Result<Range, Mistake> {
    if step == 0 {
        let message = format!("`{}` cannot take steps of 0", t.operation());
        return Err(t.mistake(message, format!("along axis {axis}"), &[]).with_hint("`broadcast` repeats elements"));
    }
    let extent = x.shape[axis];
    let bound = |bound| resolve(bound, extent).ok_or_else(|| out_of_range(t, x, axis, format!("the bound {bound}")));
    let (start, end) = (bound(start)?, end.map_or(Ok(extent), bound)?);
    let len = end.saturating_sub(start).div_ceil(step.unsigned_abs());
    Ok(Range { start: if step < 0 { end.saturating_sub(1) } else { start }, len, step })
}

/// A position in `0..=extent`, counted from the end if it is negative.
fn resolve(position: isize, extent: usize) -> Option<usize> {
    let origin = if position < 0 { extent } else { 0 };
    origin.checked_add_signed(position).filter(|&position| position <= extent)
}

pub(super) fn out_of_range(t: &Tracer, x: &Input, axis: usize, what: String) -> Mistake {
    let message = format!("`{}` reaches outside the array", t.operation());
    t.mistake(message, format!("{what} along axis {axis} of {x}, whose length is {}", x.shape[axis]), &[x])
}
