//! Reductions. Each comes in three forms: over all axes, `_axis` over one, and `_axes` over several.

use ndarray::{Axis, Dimension, RemoveAxis};

use super::shape::axis_of;
use crate::{
    graph::{Axes, DType, Id, Pointwise, Reducer, Scalar, Shape},
    trace::{Expr, Expr0, Float, Input, Length, Lengths, Mistake, Number, Tracer, Value},
};

/// A rank from which `N` axes can be removed, for `N` from 1 to 6.
#[diagnostic::on_unimplemented(
    message = "the array has too few axes to remove that many",
    note = "name one to six axes that the array has"
)]
pub trait RemoveAxes<const N: usize>: Dimension {
    /// The rank that is left.
    type Remaining: Dimension;
}

#[diagnostic::do_not_recommend]
impl<D: RemoveAxis> RemoveAxes<1> for D {
    type Remaining = D::Smaller;
}

macro_rules! remove_axes {
    ($($count:literal $fewer:literal)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<D: RemoveAxis<Smaller: RemoveAxes<$fewer>>> RemoveAxes<$count> for D {
            type Remaining = <D::Smaller as RemoveAxes<$fewer>>::Remaining;
        }
    )*};
}
remove_axes! { 2 1  3 2  4 3  5 4  6 5 }

/// Each row names the three forms, and gives their nodes as a function of the tracer and the [`Lanes`].
macro_rules! reductions {
    ($($(#[$doc:meta])* $all:ident $one:ident $some:ident $(($extra:ident))? -> $out:ty = $build:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $all(self $(, $extra: usize)?) -> Expr0<$out> {
            Expr::record(stringify!($all), |t| over(t, self.value, None, &$build))
        }

        #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along one axis, which it removes.")]
        #[track_caller]
        pub fn $one(self, axis: Axis $(, $extra: usize)?) -> Expr<$out, D::Smaller> where D: RemoveAxis {
            Expr::record(stringify!($one), |t| over(t, self.value, Some(&[axis]), &$build))
        }

        #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") over these axes, in any order.")]
        #[track_caller]
        pub fn $some<const N: usize>(self, axes: [Axis; N] $(, $extra: usize)?) -> Expr<$out, D::Remaining>
        where
            D: RemoveAxes<N>,
        {
            Expr::record(stringify!($some), |t| over(t, self.value, Some(&axes), &$build))
        }
    )*};
}

impl<T: Number, D: Dimension> Expr<T, D> {
    reductions! {
        /// The sum, in the elements' own type; 0 if there is no element.
        sum sum_axis sum_axes -> T = primitive(Reducer::Sum);
        /// The product; 1 if there is no element.
        product product_axis product_axes -> T = primitive(Reducer::Product);
        /// The greatest element, or NaN if there is one. With no element it is an error.
        max max_axis max_axes -> T = extreme(Reducer::Max);
        /// The least element, or NaN if there is one. With no element it is an error.
        min min_axis min_axes -> T = extreme(Reducer::Min);
        /// The row-major position of the first NaN, or else of the first greatest element.
        ///
        /// No candidate, or more than `i32::MAX` of them, is an error.
        argmax argmax_axis argmax_axes -> i32 = extreme(Reducer::ArgMax);
        /// As `argmax`, for the least element.
        argmin argmin_axis argmin_axes -> i32 = extreme(Reducer::ArgMin);
    }
}

impl<T: Float, D: Dimension> Expr<T, D> {
    reductions! {
        /// The mean; NaN if there is no element.
        mean mean_axis mean_axes -> T = |t, lanes| Ok(lanes.average(t, lanes.x.id, 0));
        /// The variance: the sum of squared deviations from the mean, over `len - ddof` or 0 if that is negative.
        var var_axis var_axes(ddof) -> T = |t, lanes| Ok(lanes.variance(t, ddof));
        /// The square root of the variance.
        std std_axis std_axes(ddof) -> T = |t, lanes| {
            let variance = lanes.variance(t, ddof);
            Ok(t.builder().apply(Pointwise::Sqrt, &[variance]))
        };
        /// `ln(sum(exp(x)))` without overflow, at every level of rewriting.
        logsumexp logsumexp_axis logsumexp_axes -> T = primitive(Reducer::LogSumExp);
    }

    /// `exp(x)` over its sum along `axis`, without overflow.
    #[track_caller]
    pub fn softmax(self, axis: Axis) -> Self
    where
        D: RemoveAxis,
    {
        Expr::record("softmax", |t| over(t, self.value, Some(&[axis]), &softmax))
    }
}

impl<D: Dimension> Expr<bool, D> {
    reductions! {
        /// Whether some element is true.
        any any_axis any_axes -> bool = primitive(Reducer::Max);
        /// Whether every element is true.
        all all_axis all_axes -> bool = primitive(Reducer::Min);
        /// How many elements are true. More than `i32::MAX` candidates is an error.
        count count_axis count_axes -> i32 = count;
    }
}

/// An array and the axes that are reduced, which ascend. A lane is the elements that give one result.
struct Lanes {
    x: Input,
    axes: Axes,
}

type Built = Result<Id, Mistake>;

/// Checks the axes, which are all of them if `None`, and builds the reduction.
fn over(t: &mut Tracer, x: Value, named: Option<&[Axis]>, build: &dyn Fn(&mut Tracer, &Lanes) -> Built) -> Built {
    let x = t.input(x);
    let mut axes: Axes = match named {
        None => (0..x.rank()).collect(),
        Some(named) => named.iter().map(|&axis| axis_of(t, &x, axis)).collect::<Result<_, _>>()?,
    };
    axes.sort_unstable();
    if let Some(pair) = axes.windows(2).find(|pair| pair[0] == pair[1]) {
        let message = format!("`{}` names an axis twice", t.operation());
        return Err(t.mistake(message, format!("axis {} of {x}", pair[0]), &[&x]));
    }
    let lanes = Lanes { x, axes };
    build(t, &lanes).map_err(|mistake| mistake.with_shape(&lanes.result_shape()))
}

impl Lanes {
    fn len(&self) -> usize {
        self.axes.iter().map(|&axis| self.x.shape[axis]).product()
    }

    fn result_shape(&self) -> Shape {
        (0..self.x.rank()).filter(|axis| !self.axes.contains(axis)).map(|axis| self.x.shape[axis]).collect()
    }

    /// Reduces `values`, which has the array's shape.
    fn reduce(&self, t: &mut Tracer, reducer: Reducer, values: Id) -> Id {
        match self.axes[..] {
            [] if reducer.gives_position() => t.builder().full(&[], Scalar::zero(DType::I32)),
            [] => values,
            _ => t.builder().reduce(reducer, values, &self.axes),
        }
    }

    /// `op` on each of `values` and its lane's entry in `reduced`.
    fn against(&self, t: &mut Tracer, op: Pointwise, values: Id, reduced: Id) -> Id {
        let repeated = t.builder().unreduce(reduced, &self.x.shape, &self.axes);
        t.builder().apply(op, &[values, repeated])
    }

    fn average(&self, t: &mut Tracer, values: Id, ddof: usize) -> Id {
        let sum = self.reduce(t, Reducer::Sum, values);
        let b = &mut t.builder();
        let count = Length::product(b, &self.axes.iter().map(|&axis| self.x.length(axis)).collect::<Lengths>());
        let divisor = count.less(b, ddof).number(b, self.x.dtype());
        let divisor = b.lead(divisor, &self.result_shape());
        b.apply(Pointwise::Div, &[sum, divisor])
    }

    /// Two passes, since the mean of the squares less the square of the mean cancels away the answer.
    fn variance(&self, t: &mut Tracer, ddof: usize) -> Id {
        let mean = self.average(t, self.x.id, 0);
        let deviations = self.against(t, Pointwise::Sub, self.x.id, mean);
        let squares = t.builder().apply(Pointwise::Mul, &[deviations, deviations]);
        self.average(t, squares, ddof)
    }

    fn require_countable(&self, t: &Tracer) -> Result<(), Mistake> {
        if i32::try_from(self.len()).is_ok() {
            return Ok(());
        }
        let message = format!("`{}` could overflow `i32`", t.operation());
        let mistake = t.mistake(message, format!("it runs over {} elements of {}", self.len(), self.x), &[&self.x]);
        Err(mistake.with_hint("indices and counts that arraze makes are `i32`"))
    }
}

fn primitive(reducer: Reducer) -> impl Fn(&mut Tracer, &Lanes) -> Built {
    move |t, lanes| Ok(lanes.reduce(t, reducer, lanes.x.id))
}

fn extreme(reducer: Reducer) -> impl Fn(&mut Tracer, &Lanes) -> Built {
    move |t, lanes @ Lanes { x, axes }| {
        if let Some(axis) = axes.iter().find(|&&axis| x.shape[axis] == 0) {
            let message = format!("`{}` has no element to choose", t.operation());
            return Err(t.mistake(message, format!("axis {axis} of {x} is empty"), &[x]));
        }
        if reducer.gives_position() {
            lanes.require_countable(t)?;
        }
        Ok(lanes.reduce(t, reducer, x.id))
    }
}

fn count(t: &mut Tracer, lanes: &Lanes) -> Built {
    lanes.require_countable(t).map_err(|mistake| mistake.with_hint("`.cast::<i64>().sum()` counts further"))?;
    let ones = t.builder().apply(Pointwise::Cast(DType::I32), &[lanes.x.id]);
    Ok(lanes.reduce(t, Reducer::Sum, ones))
}

fn softmax(t: &mut Tracer, lanes: &Lanes) -> Built {
    if lanes.len() == 0 {
        return Ok(lanes.x.id);
    }
    // The result does not depend on the shift, so its derivative need not be computed.
    // Taken over the stored array, it is no fault if a computed length is 0.
    let stored = t.padded(lanes.x.id).filled(&mut t.builder(), lanes.axes.clone(), Scalar::lowest(lanes.x.dtype()));
    let greatest = lanes.reduce(t, Reducer::Max, stored);
    let shift = t.builder().apply(Pointwise::StopGradient, &[greatest]);
    let shifted = lanes.against(t, Pointwise::Sub, lanes.x.id, shift);
    let weights = t.builder().apply(Pointwise::Exp, &[shifted]);
    let total = lanes.reduce(t, Reducer::Sum, weights);
    Ok(lanes.against(t, Pointwise::Div, weights, total))
}
