//! The primitives that random programs are made of, and the element types that each accepts.

use arraze::prelude::*;
use fastrand::Rng;
use ndarray::SliceInfoElem;

use super::{
    bounds::{Bound, SUM_ULPS, UNKNOWN, magnitude, rounding, settled},
    generator::{Generator, Value, volume},
    indexing, pointwise, scans, transforms,
};
use crate::agreement::Bundled;

/// Adds lines that use the value, or gives `None` if its shape does not suit.
pub type Primitive<T> = fn(&mut Generator, Value<T>) -> Option<()>;

/// Primitives, each with how often it is chosen.
type Weighted<T> = Vec<(usize, Primitive<T>)>;

fn on_any<T: Typed>() -> Weighted<T> {
    vec![
        (3, pointwise::cast),
        (1, pointwise::comparison),
        (2, pointwise::select),
        (2, broadcast),
        (3, permute),
        (2, reshape),
        (3, slice),
        (2, pad),
        (2, join),
        (2, update),
        (1, scans::sort),
        (2, indexing::gather),
        (1, indexing::overwrite),
    ]
}

fn on_numbers<T: Typed + Number>() -> Weighted<T> {
    [
        on_any(),
        vec![
            (14, pointwise::number_operation),
            (7, reduce),
            (2, position),
            (4, contract),
            (1, count_up),
            (2, scans::running_sum),
            (2, indexing::accumulate),
            (1, transforms::map_rows),
        ],
    ]
    .concat()
}

fn on_integers<T: Typed + Integer>() -> Weighted<T> {
    [
        on_numbers(),
        vec![(3, pointwise::bit_operation), (2, pointwise::shift), (1, integer_product), (1, super::recursion::stir)],
        vec![(1, scans::recurrence), (1, super::loops::repeat)],
    ]
    .concat()
}

fn on_floats<T: Typed + Float>() -> Weighted<T> {
    [
        on_numbers(),
        vec![(7, pointwise::function), (1, pointwise::function_of_two), (3, reduce_floats), (2, transforms::gradient)],
    ]
    .concat()
}

fn on_masks() -> Weighted<bool> {
    [on_any(), vec![(4, pointwise::bit_operation), (4, reduce_mask)]].concat()
}

/// An element type of random programs.
pub trait Typed: Bundled {
    const IS_FLOAT: bool = Self::EPSILON > 0.0;
    const EPSILON: f64 = 0.0;
    const MIN_POSITIVE: f64 = 0.0;
    fn primitives() -> Weighted<Self>;
    fn simple(number: f64) -> Self;
    fn sample(random: &mut Rng, is_special: bool) -> Self;
    fn convert(x: ExprD<f64>) -> ExprD<Self>;
}

macro_rules! numbers {
    ($($type:ident)* => $primitives:ident, $sample:expr, $constants:tt) => {
        $(numbers!(@one $type, $primitives, $sample, $constants);)*
    };
    (@one $type:ident, $primitives:ident, $sample:expr, [$($constant:ident)*]) => {
        impl Typed for $type {
            $(const $constant: f64 = $type::$constant as f64;)*
            fn primitives() -> Weighted<Self> {
                $primitives()
            }
            fn simple(number: f64) -> Self {
                number as $type
            }
            fn sample(random: &mut Rng, is_special: bool) -> Self {
                $sample(random, is_special) as $type
            }
            fn convert(x: ExprD<f64>) -> ExprD<Self> {
                x.cast()
            }
        }
    };
}
numbers!(u8 i16 i32 i64 => on_integers, sample_integer, []);
numbers!(f32 f64 => on_floats, sample_float, [EPSILON MIN_POSITIVE]);

fn sample_integer(random: &mut Rng, is_special: bool) -> i64 {
    if is_special { random.i64(..) } else { random.i64(-20..=20) }
}

fn sample_float(random: &mut Rng, is_special: bool) -> f64 {
    let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0];
    if is_special { special[random.usize(..special.len())] } else { 4.0 * random.f64() - 2.0 }
}

impl Typed for bool {
    fn primitives() -> Weighted<Self> {
        on_masks()
    }
    fn simple(number: f64) -> Self {
        number > 0.0
    }
    fn sample(random: &mut Rng, _: bool) -> Self {
        random.bool()
    }
    fn convert(x: ExprD<f64>) -> ExprD<Self> {
        x.ne(0.0)
    }
}

/// Adds an input of a new shape.
pub fn start(g: &mut Generator) {
    let shape = g.shape();
    match g.random.u8(..8) {
        0 => _ = g.input::<i64>(&shape),
        1 | 2 => _ = g.input::<i32>(&shape),
        3 => _ = g.input::<f64>(&shape),
        _ => _ = g.input::<f32>(&shape),
    }
}

/// Defines a value that only moves its operands' elements, so that their errors move in the same way.
macro_rules! moved {
    ($g:ident, $text:expr, |$($x:ident),+| $body:expr) => {{
        let (text, lines, is_exact) = ($text, [$($x.line),+], $($x.error.is_none())&&+);
        let error = (!is_exact).then(|| {
            $(let $x = $x.error_or_zero();)+
            $body
        });
        $(let $x = $x.array;)+
        $g.define(text, &lines, $body, error)
    }};
}

fn broadcast<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let mut shape = Some(x.shape()).filter(|shape| shape.len() < 6)?;
    let axis = g.random.usize(..=shape.len());
    shape.insert(axis, g.extent_beside(volume(&shape)));
    moved!(g, format!("{x} repeated along axis {axis}"), |x| x.insert_axis(Axis(axis)).broadcast(&shape[..]));
    Some(())
}

fn permute<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let mut axes: Vec<_> = (0..x.array.ndim()).collect();
    g.random.shuffle(&mut axes);
    (!axes.is_sorted()).then(|| _ = moved!(g, format!("{x}.permuted_axes({axes:?})"), |x| x.permuted_axes(&axes[..])))
}

fn reshape<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let mut shape = vec![x.array.len()];
    for _ in 0..g.random.usize(..4) {
        let divisors: Vec<_> = (1..300).filter(|divisor| shape[0] % divisor == 0).collect();
        let divisor = g.choose(&divisors[..divisors.len().min(12)]);
        shape[0] /= divisor;
        shape.push(divisor);
    }
    g.random.shuffle(&mut shape);
    moved!(g, format!("{x}.reshape()"), |x| x.reshape(&shape[..]));
    Some(())
}

/// For each axis all of it, one position, or a range with a step of either sign.
pub fn part(g: &mut Generator, shape: &[usize]) -> (Vec<SliceInfoElem>, String) {
    let choose = |&len: &usize| match g.random.u8(..8) {
        0 if len > 0 => SliceInfoElem::from(g.random.usize(..len)),
        0..3 => SliceInfoElem::from(..),
        _ => {
            let (start, end) = (g.random.usize(..=len / 3), len - g.random.usize(..=len / 3));
            let step = g.choose(&[1, 1, 1, 1, -1, 2, -3]);
            SliceInfoElem::Slice { start: start as isize, end: Some(end as isize), step }
        }
    };
    let part: Vec<_> = shape.iter().map(choose).collect();
    let text = part.iter().map(SliceInfoElem::to_string).collect::<Vec<_>>().join(", ");
    (part, format!("s![{text}]"))
}

fn slice<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let (part, text) = part(g, &x.shape());
    (!part.is_empty()).then(|| _ = moved!(g, format!("{x}.slice({text})"), |x| x.slice(&part[..])))
}

fn update<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let (part, text) = part(g, &x.shape());
    let y = g.partner::<T>(x.array.slice(&part[..]).raw_dim().slice());
    moved!(g, format!("{x}.with_slice({text}, {y})"), |x, y| x.with_slice(&part[..], y));
    Some(())
}

fn pad<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<()> {
    /// Pads the middle axis of `x`, seen as the three axes `around`.
    fn padded<T: Element>(x: ExprD<T>, around: [usize; 3], widths: [usize; 2], mode: usize) -> Expr3<T> {
        let boundary = [Boundary::Constant(T::default()), Boundary::Edge, Boundary::Reflect, Boundary::Wrap][mode];
        x.reshape(around).pad([[0, 0], widths, [0, 0]], boundary)
    }
    let (Axis(axis), mut shape) = (g.axis_of(x).filter(|_| volume(&x.shape()) <= g.max_elements)?, x.shape());
    let around = [&shape[..axis], &shape[axis..=axis], &shape[axis + 1..]].map(|extents| extents.iter().product());
    let widths = [(); 2].map(|()| g.random.usize(..=(shape[axis] + 1).min(5)));
    let mode = if shape[axis] == 0 { 0 } else { g.random.usize(..4) };
    shape[axis] += widths[0] + widths[1];
    let text = format!("{x} padded by {widths:?} along axis {axis}, {}", ["zero", "edge", "reflect", "wrap"][mode]);
    moved!(g, text, |x| padded(x, around, widths, mode).reshape(&shape[..]));
    Some(())
}

fn join<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let (axis, mut shape) = (g.axis_of(x).filter(|_| volume(&x.shape()) <= g.max_elements)?, x.shape());
    shape[axis.index()] = if g.one_in(2) { shape[axis.index()] } else { g.random.usize(..3) };
    let y = g.partner::<T>(&shape);
    // Sometimes there are more parts than one node may join.
    let count = if volume(&x.shape()).max(volume(&shape)) < g.max_elements / 8 { g.choose(&[2, 3, 11]) } else { 2 };
    let text = format!("{count} parts, {x} and {y} in turn, joined along {axis:?}");
    moved!(g, text, |x, y| concatenate(axis, [x, y.broadcast(&shape[..])].into_iter().cycle().take(count)));
    Some(())
}

/// Combines `x` with the positions along its last axis.
fn count_up<T: Typed + Number>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let len = *x.shape().last()?;
    let positions = g.define("arange() % 7".into(), &[], (arange(len) % 7).cast().into_dyn(), None);
    pointwise::combine(g, x, positions);
    Some(())
}

/// The axis of a reduction, or `None` for all of them.
#[derive(Clone, Copy, Debug)]
struct Along(Option<Axis>);

impl Along {
    fn choose<T: Typed>(g: &mut Generator, x: Value<T>) -> Option<Along> {
        g.axis_of(x).map(|axis| Along(Some(axis).filter(|_| !g.one_in(5))))
    }

    fn count<T: Typed>(self, x: Value<T>) -> usize {
        self.0.map_or(x.array.len(), |axis| x.array.len_of(axis))
    }

    /// A reduced array, made to broadcast against the one that it came from.
    fn restore<T: Element>(self, reduced: ExprD<T>) -> ExprD<T> {
        self.0.map_or(reduced, |axis| reduced.insert_axis(axis))
    }

    fn define<T: Typed, U: Typed>(
        self,
        g: &mut Generator,
        name: &str,
        x: Value<T>,
        result: ExprD<U>,
        error: Option<Bound>,
    ) -> Value<U> {
        let error = error.map(|error| settled(result, error));
        g.define(format!("{name} of {x} along {:?}", self.0), &[x.line], result, error)
    }
}

/// `$x.$all()` or `$x.$one(axis)`, as `$along` says.
macro_rules! along {
    ($along:expr, $x:expr, $all:ident, $one:ident) => {
        match $along.0 {
            Some(axis) => $x.$one(axis),
            None => $x.$all().into_dyn(),
        }
    };
}

fn total(along: Along, x: Bound) -> Bound {
    along!(along, x, sum, sum_axis)
}

fn greatest(along: Along, x: Bound) -> Bound {
    along!(along, x, max, max_axis)
}

fn sum_error<T: Typed>(along: Along, x: Value<T>) -> Option<Bound> {
    let rounded = || total(along, x.error_or_zero() + rounding::<T>(SUM_ULPS, magnitude(x.array)));
    if T::IS_FLOAT { Some(rounded()) } else { x.error.map(|error| total(along, error)) }
}

/// Often combines a reduction with the array that it came from, so that later reductions depend on it.
fn feed_back<T: Typed + Number>(g: &mut Generator, along: Along, x: Value<T>, reduced: Value<T>) {
    if !g.one_in(3) {
        let restored = moved!(g, format!("{reduced}.insert_axis()"), |reduced| along.restore(reduced));
        pointwise::combine(g, x, restored);
    }
}

fn reduce<T: Typed + Number>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let along = Along::choose(g, x)?;
    let reduced = if along.count(x) == 0 || g.one_in(2) {
        along.define(g, "sum", x, along!(along, x.array, sum, sum_axis), sum_error(along, x))
    } else {
        let extremes = [("max", along!(along, x.array, max, max_axis)), ("min", along!(along, x.array, min, min_axis))];
        let (name, result) = g.choose(&extremes);
        // Which of two zeros wins is not specified.
        let sign_of_zero = magnitude(result).eq(0.0).select(T::MIN_POSITIVE, 0.0);
        let error = (T::IS_FLOAT || x.error.is_some()).then(|| greatest(along, x.error_or_zero()) + sign_of_zero);
        along.define(g, name, x, result, error)
    };
    feed_back(g, along, x, reduced);
    Some(())
}

fn position<T: Typed + Number>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let along = Along::choose(g, x).filter(|along| along.count(x) > 0)?;
    let argmax = ("argmax", along!(along, x.array, argmax, argmax_axis), 1.0);
    let (name, result, sign) = g.choose(&[argmax, ("argmin", along!(along, x.array, argmin, argmin_axis), -1.0)]);
    let error = x.error.map(|error| {
        let (score, worst) = (sign * x.array.cast::<f64>(), greatest(along, error));
        let rivals = total(along, score.ge(along.restore(greatest(along, score) - 2.0 * worst)).cast());
        (worst.eq(UNKNOWN) | worst.gt(0.0) & rivals.gt(1.0)).select(UNKNOWN, 0.0)
    });
    along.define(g, name, x, result, error);
    Some(())
}

fn integer_product<T: Typed + Integer>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let along = Along::choose(g, x)?;
    // A few even factors would make it zero.
    let odd = x.array | T::simple(1.0);
    along.define(g, "product, made odd,", x, along!(along, odd, product, product_axis), sum_error(along, x));
    Some(())
}

fn reduce_floats<T: Typed + Float>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let along = Along::choose(g, x).filter(|along| along.count(x) > 0)?;
    let count = along.count(x);
    let reduced = match g.random.u8(..3) {
        0 => {
            let error = sum_error(along, x).map(|error| 1.25 * error / count as f64 + T::MIN_POSITIVE);
            along.define(g, "mean", x, along!(along, x.array, mean, mean_axis), error)
        }
        1 => {
            let result = along!(along, x.array, logsumexp, logsumexp_axis);
            let own = rounding::<T>(2.0 * SUM_ULPS, magnitude(result) + 1.0 + (count as f64).ln());
            along.define(g, "logsumexp", x, result, Some(greatest(along, x.error_or_zero()) + own))
        }
        _ => {
            // Each factor is above 1/2 and the product below 2. Each error includes one rounding already.
            let factors = pointwise::near_one(g, x, count);
            let error = 8.0 * total(along, factors.error_or_zero());
            along.define(g, "product", factors, along!(along, factors.array, product, product_axis), Some(error))
        }
    };
    feed_back(g, along, x, reduced);
    Some(())
}

fn reduce_mask(g: &mut Generator, x: Value<bool>) -> Option<()> {
    let along = Along::choose(g, x)?;
    let error = sum_error(along, x);
    match g.random.u8(..3) {
        0 => _ = along.define(g, "any", x, along!(along, x.array, any, any_axis), error),
        1 => _ = along.define(g, "all", x, along!(along, x.array, all, all_axis), error),
        _ => _ = along.define(g, "count", x, along!(along, x.array, count, count_axis), error),
    }
    Some(())
}

/// `dot` for a vector, and otherwise `matmul`.
fn product<T: Number>(a: ExprD<T>, b: ExprD<T>) -> ExprD<T> {
    let vector = |x: ExprD<T>| x.into_dimensionality::<Ix1>();
    let matrix = |x: ExprD<T>| x.into_dimensionality::<Ix2>();
    match (a.ndim(), b.ndim()) {
        (1, 1) => vector(a).dot(vector(b)).into_dyn(),
        (1, _) => vector(a).dot(matrix(b)).into_dyn(),
        (_, 1) => matrix(a).dot(vector(b)).into_dyn(),
        _ => a.matmul(b),
    }
}

fn contract<T: Typed + Number>(g: &mut Generator, x: Value<T>) -> Option<()> {
    let own = x.shape();
    let (&inner, outer) = own.split_last()?;
    let mut shape = vec![inner];
    if own.len() > 2 || !g.one_in(3) {
        // The products may number eight times the elements of an array.
        let stacked = if g.one_in(2) { &outer[..outer.len().saturating_sub(1)] } else { &[] };
        shape = [stacked, &shape].concat();
        let widest = volume(outer).max(volume(&shape)).max(volume(&own) / 8);
        shape.push(g.extent_beside(widest));
    }
    let y = match g.existing::<T>(|other| other == shape) {
        Some(y) => y,
        None if g.one_in(2) => g.input(&shape),
        None => {
            shape.reverse();
            let y = g.input::<T>(&shape);
            moved!(g, format!("{y}.t()"), |y| y.t())
        }
    };
    let result = product(x.array, y.array);
    let error = (T::IS_FLOAT || x.error.or(y.error).is_some()).then(|| {
        let (x_size, y_size, x_error) = (magnitude(x.array), magnitude(y.array), x.error_or_zero());
        let y_error = y.error_or_zero() + SUM_ULPS * T::EPSILON * y_size;
        settled(result, product(x_size + x_error, y_error) + product(x_error, y_size) + T::MIN_POSITIVE)
    });
    g.define(format!("{x}.matmul({y})"), &[x.line, y.line], result, error);
    Some(())
}
