//! Shapes as users write them and read them.

use ndarray::{Axis, Dim, Dimension, Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};
use smallvec::SmallVec;

use crate::{
    graph::{DType, Fault, Pointwise, Scalar, Shape, Site, check_limits},
    trace::{Element, Expr, Expr0, Expr2, Input, Integer, Length, Lengths, Mistake, Number, Tracer, bounds, inspect},
};

/// The length of an axis or a loop: a `usize`, or a number known only on the device. A negative one is a fault.
#[derive(Clone, Copy, Debug)]
pub struct Extent(Size);

#[derive(Clone, Copy, Debug)]
enum Size {
    Known(usize),
    /// A number that is not negative, and a bound on it if one is known.
    Computed(Expr0<i64>, Option<usize>),
}

impl From<usize> for Extent {
    fn from(len: usize) -> Extent {
        Extent(Size::Known(len))
    }
}

/// An array of such a length has no bound, so a call that makes one waits for the length, and may run again.
impl<I: Integer> From<Expr0<I>> for Extent {
    fn from(len: Expr0<I>) -> Extent {
        // The caller is the standard library's `into`, so the check belongs to the place where the number was made.
        let checked = Expr::record_at("Extent", len.value.site(), |t| {
            let len = t.input(len.value);
            let b = &mut t.builder();
            let (len, zero) = (b.cast(len.id, DType::I64), b.full(&[], Scalar::zero(DType::I64)));
            let is_length = b.apply(Pointwise::Le, &[zero, len]);
            let len = b.check(len, is_length, Fault::new("a length is negative", "this is used as a length"));
            Ok(b.apply(Pointwise::Maximum, &[len, zero]))
        });
        Extent(Size::Computed(checked, None))
    }
}

impl Extent {
    /// The length as a number to compute with, converted as by `as`. Kernels take a known one as an argument.
    #[track_caller]
    pub fn cast<T: Number>(self) -> Expr0<T> {
        match self.0 {
            Size::Known(len) => Expr::record("cast", |t| Ok(t.builder().size(&[], T::DTYPE, len))),
            Size::Computed(len, _) => len.cast(),
        }
    }

    /// The length, if it is known while tracing.
    pub fn known(self) -> Option<usize> {
        if let Size::Known(len) = self.0 { Some(len) } else { None }
    }

    pub(super) fn of(t: &Tracer, length: Length) -> Extent {
        let computed = |actual| Size::Computed(Expr::from_value(t.value(actual)), Some(length.bound));
        Extent(length.actual.map_or(Size::Known(length.bound), computed))
    }

    /// It as the length of a new axis.
    pub(super) fn length(self, t: &mut Tracer) -> Result<Length, Mistake> {
        match self.0 {
            Size::Known(len) => Ok(Length::fixed(len)),
            Size::Computed(len, bound) => {
                let len = t.input(len.value).id;
                bound.map_or_else(|| t.demand(len), |bound| Ok(Length::padded(len, bound)))
            }
        }
    }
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
pub struct Extents(SmallVec<[Extent; 4]>);

impl Extents {
    /// The lengths of a new array's axes.
    pub(super) fn lengths(&self, t: &mut Tracer) -> Result<Lengths, Mistake> {
        let lengths = self.0.iter().map(|extent| extent.length(t)).collect::<Result<Lengths, _>>()?;
        within_limits(t, &bounds(&lengths)).map(|()| lengths)
    }
}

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
        Extents(this.iter().map(|&len| len.into()).collect())
    }
}

impl<I> IntoShape<Dim<I>> for Dim<I>
where
    Dim<I>: Dimension,
{
    fn extents(this: Self) -> Extents {
        Extents(this.as_array_view().iter().map(|&len| len.into()).collect())
    }
}

impl<E: Into<Extent>, const N: usize> IntoShape<Dim<[usize; N]>> for [E; N] {
    fn extents(this: Self) -> Extents {
        Extents(this.into_iter().map(Into::into).collect())
    }
}

macro_rules! tuples {
    ($($dim:ident($($E:ident $field:tt)*))*) => {$(
        impl<$($E: Into<Extent>),*> IntoShape<$dim> for ($($E,)*) {
            fn extents(_this: Self) -> Extents {
                Extents(SmallVec::from_slice(&[$(_this.$field.into()),*]))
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
    /// The extents. Where one is known only on the device, asking for it is an error that points to `extent`.
    #[track_caller]
    pub fn dim(self) -> D::Pattern {
        self.raw_dim().into_pattern()
    }

    /// As `dim`, in ndarray's dimension type.
    #[track_caller]
    pub fn raw_dim(self) -> D {
        let shape = self.known_shape("dim");
        let mut dim = D::zeros(shape.len());
        shape.into_iter().enumerate().for_each(|(axis, extent)| dim[axis] = extent);
        dim
    }

    /// As `dim`, for one axis.
    #[track_caller]
    pub fn len_of(self, axis: Axis) -> usize {
        let len = inspect("len_of", Site::caller(), |t| {
            let x = t.input(self.value);
            known_len(t, &x, axis_of(t, &x, axis)?)
        });
        len.unwrap_or(1)
    }

    /// As `dim`, multiplied together.
    #[track_caller]
    pub fn len(self) -> usize {
        self.known_shape("len").iter().product()
    }

    /// The number of axes.
    #[track_caller]
    pub fn ndim(self) -> usize {
        self.value.ty().rank()
    }

    /// The length of an axis, whether or not it is known while tracing.
    #[track_caller]
    pub fn extent(self, axis: Axis) -> Extent {
        let extent = inspect("extent", Site::caller(), |t| {
            let x = t.input(self.value);
            Ok(Extent::of(t, x.length(axis_of(t, &x, axis)?)))
        });
        extent.unwrap_or(1.into())
    }

    #[track_caller]
    fn known_shape(self, operation: &'static str) -> Shape {
        let shape = inspect(operation, Site::caller(), |t| {
            let x = t.input(self.value);
            (0..x.rank()).map(|axis| known_len(t, &x, axis)).collect()
        });
        shape.unwrap_or_else(|| self.value.ty().shape)
    }
}

fn known_len(t: &Tracer, x: &Input, axis: usize) -> Result<usize, Mistake> {
    if x.length(axis).actual.is_none() {
        return Ok(x.shape[axis]);
    }
    let mistake = t.mistake("a length is known only on the device", format!("this asks for axis {axis} of {x}"), &[x]);
    Err(mistake.with_hint(format!("`.extent(Axis({axis}))` gives it, for use in a shape or, with `cast`, as a number")))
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
