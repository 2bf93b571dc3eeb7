//! Steps that move elements to places known while tracing.

use arraze::prelude::*;
use ndarray::SliceInfoElem;

use super::pointwise::combine;
use crate::random::{
    array::number,
    generator::{Generator, MAX_RANK, Value},
    operands::volume,
};

/// Evaluates the body with `$x` as an array of its own rank, up to 3, and `$each` cut to an entry for each axis.
macro_rules! with_rank {
    ($x:ident, $each:ident => $body:expr) => {
        with_rank!(@ $x, $each, $body, 1 2 3)
    };
    (@ $x:ident, $each:ident, $body:expr, $($rank:literal)*) => {
        match $x.ndim() {
            $($rank => {
                let ($x, $each) = ($x.into_dimensionality::<Dim<[usize; $rank]>>(), *$each.first_chunk::<$rank>().unwrap());
                $body.into_dyn()
            })*
            _ => unreachable!("`boundary_for` refuses other ranks"),
        }
    };
}

#[derive(Clone, Copy, Debug)]
enum Outside {
    Three,
    Edge,
    Reflect,
    Wrap,
}

impl Outside {
    fn boundary<T: Element>(self) -> Boundary<T> {
        [Boundary::Constant(number(3.0)), Boundary::Edge, Boundary::Reflect, Boundary::Wrap][self as usize]
    }
}

fn boundary_for(g: &mut Generator, x: Value) -> Option<Outside> {
    let outside = g.choose(&[Outside::Three, Outside::Edge, Outside::Reflect, Outside::Wrap]);
    (1..=3).contains(&x.rank()).then_some(if x.len() == 0 { Outside::Three } else { outside })
}

fn offsets(g: &mut Generator) -> [isize; 3] {
    [(); 3].map(|()| g.choose(&[0, 0, 0, 0, 1, 1, -1, -1, 2, -2, 9]))
}

pub fn shift(g: &mut Generator, x: Value) -> Option<Value> {
    fn shifted<T: Element>(x: ExprD<T>, offset: [isize; 3], outside: Outside) -> ExprD<T> {
        with_rank!(x, offset => x.at_offset(offset, outside.boundary()))
    }
    let (outside, offset) = (boundary_for(g, x)?, offsets(g));
    Some(step!(g, Any [x] (offset, outside) => shifted(x, offset, outside)))
}

pub fn stencil(g: &mut Generator, x: Value) -> Option<Value> {
    fn differences<T: Number>(x: ExprD<T>, offset: [isize; 3], outside: Outside) -> ExprD<T> {
        with_rank!(x, offset => x.stencil(outside.boundary(), |w| w.at(offset) - w.at(offset.map(|by| -by.signum()))))
    }
    let (outside, offset) = (boundary_for(g, x)?, offsets(g));
    Some(step!(g, Number [x] (offset, outside) => differences(x, offset, outside)))
}

pub fn pad(g: &mut Generator, x: Value) -> Option<Value> {
    fn padded<T: Element>(x: ExprD<T>, widths: [[usize; 2]; 3], outside: Outside) -> ExprD<T> {
        with_rank!(x, widths => x.pad(widths, outside.boundary()))
    }
    let outside = boundary_for(g, x).filter(|_| volume(x.shape()) <= g.rules.max_elements)?;
    let mut widths = [[0; 2]; 3];
    for _ in 0..g.random.usize(1..=2) {
        let (Axis(axis), len) = g.axis_of(x)?;
        widths[axis] = [(); 2].map(|()| g.random.usize(..=(len + 1).min(4)));
    }
    Some(step!(g, Any [x] (widths, outside) => padded(x, widths, outside)))
}

pub fn broadcast(g: &mut Generator, x: Value) -> Option<Value> {
    let mut shape = Some(x.shape().to_vec()).filter(|shape| shape.len() < MAX_RANK)?;
    let axis = g.random.usize(..=shape.len());
    shape.insert(axis, g.extent_beside(volume(&shape)));
    Some(step!(g, Any [x] (axis) => x.insert_axis(Axis(axis)).broadcast(&shape[..])))
}

pub fn permute(g: &mut Generator, x: Value) -> Option<Value> {
    let mut axes: Vec<_> = (0..x.rank()).collect();
    g.random.shuffle(&mut axes);
    (!axes.is_sorted()).then(|| step!(g, Any [x] (axes) => x.permuted_axes(&axes[..])))
}

pub fn rearrange(g: &mut Generator, x: Value) -> Option<Value> {
    let ((axis, len), by) = (g.axis_of(x)?, g.random.isize(-5..=5));
    Some(match g.random.u8(..3) {
        0 if x.rank() > 1 => step!(g, Any [x] (by) => x.tril(by), x.triu(by), x.diagonal(by)),
        1 if x.len() <= g.rules.max_elements && len > 0 => step!(g, Any [x] (axis) => x.repeat(axis, 2)),
        _ => step!(g, Any [x] (axis, by) => x.roll(axis, by), x.flip(axis)),
    })
}

pub fn reshape(g: &mut Generator, x: Value) -> Option<Value> {
    if g.one_in(5) {
        return Some(step!(g, Any [x] () => x.flatten()));
    }
    let mut shape = vec![x.len()];
    for _ in 0..g.random.usize(1..4) {
        let divisors: Vec<_> = (1..300).filter(|divisor| shape[0] % divisor == 0).take(12).collect();
        let divisor = g.choose(&divisors);
        shape[0] /= divisor;
        shape.push(divisor);
    }
    g.random.shuffle(&mut shape);
    Some(step!(g, Any [x] () => x.reshape(&shape[..])))
}

/// For each axis all of it, one position, or a range with a step of either sign. Also its text and its shape.
fn part(g: &mut Generator, x: Value) -> (Vec<SliceInfoElem>, String, Vec<usize>) {
    let (mut part, mut shape) = (Vec::new(), Vec::new());
    for &len in x.shape() {
        let (start, end) = (g.random.usize(..=len / 3), len - g.random.usize(..=len / 3));
        let (start, end, step) = if g.one_in(3) { (0, len, 1) } else { (start, end, g.choose(&[1, 1, 1, -1, 2, -3])) };
        let from_end = |at: usize, is: bool| at as isize - if is && at < len { len as isize } else { 0 };
        if len > 0 && g.one_in(8) {
            part.push(SliceInfoElem::Index(from_end(g.random.usize(..len), g.one_in(2))));
        } else {
            let (first, last) = (from_end(start, g.one_in(4)), from_end(end, g.one_in(2)));
            part.push(SliceInfoElem::Slice { start: first, end: (end < len).then_some(last), step });
            shape.push((end - start).div_ceil(isize::unsigned_abs(step)));
        }
    }
    let text = part.iter().map(SliceInfoElem::to_string).collect::<Vec<_>>().join(", ");
    (part, text, shape)
}

pub fn slice(g: &mut Generator, x: Value) -> Option<Value> {
    let (part, text, _) = part(g, x);
    (x.rank() > 0).then(|| step!(g, Any [x] (text) => x.slice(&part[..])))
}

pub fn update(g: &mut Generator, x: Value) -> Option<Value> {
    let (part, text, shape) = part(g, x);
    let y = g.partner(x.dtype, &shape);
    Some(step!(g, Any [x, y] (text) => x.with_slice(&part[..], y)))
}

pub fn join(g: &mut Generator, x: Value) -> Option<Value> {
    let ((axis, len), mut shape) = (g.axis_of(x).filter(|_| x.len() <= g.rules.max_elements)?, x.shape().to_vec());
    if x.rank() < MAX_RANK && g.one_in(3) {
        let y = g.like(x.dtype, &shape);
        return Some(step!(g, Any [x, y] (axis) => stack(axis, [x, y])));
    }
    shape[axis.0] = if g.one_in(2) { len } else { g.random.usize(..3) };
    let y = g.like(x.dtype, &shape);
    // Sometimes there are more parts than one node may join.
    let count = if x.len().max(y.len()) < g.rules.max_elements / 4 { g.choose(&[2, 3, 11]) } else { 2 };
    Some(step!(g, Any [x, y] (axis, count) => concatenate(axis, [x, y].into_iter().cycle().take(count))))
}

pub fn windows(g: &mut Generator, x: Value) -> Option<Value> {
    let (axis, len) = g.filled_axis_of(x).filter(|_| x.rank() < MAX_RANK && x.len() <= g.rules.max_elements)?;
    let size = g.random.usize(1..=len.min(3));
    Some(step!(g, Any [x] (axis, size) => x.axis_windows(axis, size)))
}

/// Combines `x` with an array that is made of nothing but its extents.
pub fn count_up(g: &mut Generator, x: Value) -> Option<Value> {
    let y = match *x.shape() {
        [] => return None,
        [rows, columns] if rows == columns => step!(g, Number [x] () =>
            Expr2::<T>::eye(rows), x.into_dimensionality::<Ix2>().diag()),
        [.., len] if x.dtype.is_float() && g.one_in(2) => {
            step!(g, Float [x] () => Expr1::<T>::linspace(-1.0, 2.0, len))
        }
        _ => {
            let last = Axis(x.rank() - 1);
            step!(g, Number [x] () => (arange(x.extent(last)) % 7).cast::<T>())
        }
    };
    Some(combine(g, x, y))
}
