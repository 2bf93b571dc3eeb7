//! Shapes as users write them and read them.

use std::marker::PhantomData;

use ndarray::{Axis, Dim, Dimension, Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};

use crate::{
    graph::{DType, Id, Op, Pointwise, Scalar, Shape, Site, check_limits},
    trace::{Element, Expr, Expr0, Expr2, Input, Mistake, Number, Tracer, inspect},
};

/// The length of an axis. Like an `Expr`, it is neither `Send` nor `Sync`.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub(super) len: usize,
    thread: PhantomData<*const ()>,
}

impl From<usize> for Extent {
    fn from(len: usize) -> Extent {
        Extent { len, thread: PhantomData }
    }
}

impl Extent {
    /// The length as a number to compute with, converted as by `as`. Kernels take it as an argument.
    #[track_caller]
    pub fn cast<T: Number>(self) -> Expr0<T> {
        Expr::record("cast", |t| Ok(size(t, T::DTYPE, self.len, &[])))
    }

    /// The length, if it is known while tracing.
    pub fn known(self) -> Option<usize> {
        Some(self.len)
    }
}

/// An array filled with a number that follows from extents. A literal would put that number in the kernels' text.
pub(crate) fn size(t: &mut Tracer, dtype: DType, count: usize, shape: &[usize]) -> Id {
    let value = Pointwise::Cast(dtype).evaluate(&[Scalar::new(count as u64)]);
    let mut builder = t.builder();
    let size = builder.add(Op::Size(value), &[]);
    builder.broadcast(size, shape, &[])
}

/// An ndarray dimension, or a `usize` or `Extent`, or a tuple or array of them.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a shape",
    note = "write `n`, `(rows, cols)` or `x.raw_dim()`"
)]
pub trait IntoShape<D> {
    #[doc(hidden)]
    fn extents(this: Self) -> Extents;
}

/// What an `IntoShape` names. Users cannot name this type, which seals the trait.
pub struct Extents(pub(crate) Shape);

impl IntoShape<Ix1> for usize {
    fn extents(len: usize) -> Extents {
        IntoShape::extents([len])
    }
}

impl IntoShape<Ix1> for Extent {
    fn extents(len: Extent) -> Extents {
        IntoShape::extents([len])
    }
}

impl IntoShape<IxDyn> for &[usize] {
    fn extents(this: Self) -> Extents {
        Extents(this.into())
    }
}

impl<I> IntoShape<Dim<I>> for Dim<I>
where
    Dim<I>: Dimension,
{
    fn extents(this: Self) -> Extents {
        Extents(this.as_array_view().iter().copied().collect())
    }
}

impl<E: Into<Extent>, const N: usize> IntoShape<Dim<[usize; N]>> for [E; N] {
    fn extents(this: Self) -> Extents {
        Extents(this.into_iter().map(|extent| extent.into().len).collect())
    }
}

macro_rules! tuples {
    ($($dim:ident($($E:ident $field:tt)*))*) => {$(
        impl<$($E: Into<Extent>),*> IntoShape<$dim> for ($($E,)*) {
            fn extents(_this: Self) -> Extents {
                Extents(Shape::from_slice(&[$(_this.$field.into().len),*]))
            }
        }
    )*};
}
tuples! {
    Ix0() Ix1(A 0) Ix2(A 0 B 1) Ix3(A 0 B 1 C 2) Ix4(A 0 B 1 C 2 D 3) Ix5(A 0 B 1 C 2 D 3 E 4)
    Ix6(A 0 B 1 C 2 D 3 E 4 F 5)
}

#[allow(clippy::len_without_is_empty, reason = "the surface is kept small, and `len() == 0` says it")]
impl<T: Element, D: Dimension> Expr<T, D> {
    /// The extents.
    #[track_caller]
    pub fn dim(self) -> D::Pattern {
        self.raw_dim().into_pattern()
    }

    /// As `dim`, in ndarray's dimension type.
    #[track_caller]
    pub fn raw_dim(self) -> D {
        let shape = self.value.ty().shape;
        let mut dim = D::zeros(shape.len());
        shape.into_iter().enumerate().for_each(|(axis, extent)| dim[axis] = extent);
        dim
    }

    /// The length of one axis.
    #[track_caller]
    pub fn len_of(self, axis: Axis) -> usize {
        self.length("len_of", axis)
    }

    /// The number of elements.
    #[track_caller]
    pub fn len(self) -> usize {
        self.value.ty().len()
    }

    /// The number of axes.
    #[track_caller]
    pub fn ndim(self) -> usize {
        self.value.ty().rank()
    }

    /// The length of an axis, as an [`Extent`].
    #[track_caller]
    pub fn extent(self, axis: Axis) -> Extent {
        self.length("extent", axis).into()
    }

    #[track_caller]
    fn length(self, operation: &'static str, axis: Axis) -> usize {
        let length = inspect(operation, Site::caller(), |t| {
            let x = t.input(self.value);
            Ok(x.shape[axis_of(t, &x, axis)?])
        });
        length.unwrap_or(1)
    }
}

impl<T: Number> Expr2<T> {
    /// `len_of(Axis(0))`.
    #[track_caller]
    pub fn nrows(self) -> usize {
        self.len_of(Axis(0))
    }

    /// `len_of(Axis(1))`.
    #[track_caller]
    pub fn ncols(self) -> usize {
        self.len_of(Axis(1))
    }
}

/// The number of an axis that `x` has.
pub(crate) fn axis_of(t: &Tracer, x: &Input, Axis(axis): Axis) -> Result<usize, Mistake> {
    if axis < x.rank() {
        return Ok(axis);
    }
    let message = format!("`{}` names an axis that the array lacks", t.operation());
    Err(t.mistake(message, format!("{x} has no axis {axis}"), &[x]).with_hint("axes are counted from 0"))
}

/// The shape of `x` with a new axis of length 1.
pub(super) fn with_new_axis(t: &Tracer, x: &Input, Axis(axis): Axis) -> Result<Shape, Mistake> {
    if axis > x.rank() {
        let message = format!("`{}` cannot put a new axis there", t.operation());
        let hint = format!("`Axis(0)` comes before every other, and `Axis({})` after the last", x.rank());
        return Err(t.mistake(message, format!("axis {axis} of {x}"), &[x]).with_hint(hint));
    }
    let mut shape = x.shape.clone();
    shape.insert(axis, 1);
    within_limits(t, &shape).map(|()| shape)
}

/// Refuses a shape that no array may have.
pub(crate) fn within_limits(t: &Tracer, shape: &[usize]) -> Result<(), Mistake> {
    check_limits(shape).map_err(|rule| {
        let message = format!("the result of `{}` is too large", t.operation());
        t.mistake(message, format!("its shape would be {shape:?}"), &[]).with_hint(rule)
    })
}
