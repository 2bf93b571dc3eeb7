//! What views do to coordinates.

use super::Index;
use crate::graph::{PadMode, Range, View};

/// One index for each axis of an array.
pub type Coordinates = Vec<Index>;

/// The distances between neighbours along each axis of a row-major array.
pub fn row_major_strides(shape: &[usize]) -> Vec<i64> {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product::<usize>() as i64).collect()
}

/// The position in memory of the element at these coordinates.
pub fn offset(at: &[Index], strides: &[i64]) -> Index {
    at.iter().zip(strides).fold(Index::from(0), |sum, (index, &stride)| sum + index.clone() * stride)
}

/// Where the element at `at` of a view is in its operand, whose shape is `source`.
pub fn through_view(view: &View, source: &[usize], at: &[Index]) -> Coordinates {
    match view {
        View::Broadcast { axes, .. } => axes.iter().map(|&axis| at[axis].clone()).collect(),
        View::Permute(axes) => {
            let mut moved = at.to_vec();
            axes.iter().zip(at).for_each(|(&axis, index)| moved[axis] = index.clone());
            moved
        }
        View::Reshape(shape) => reshaped(shape, source, at),
        View::Slice(ranges) => {
            let step = |range: &Range| if range.len > 1 { range.step as i64 } else { 0 };
            ranges.iter().zip(at).map(|(range, index)| index.clone() * step(range) + range.start as i64).collect()
        }
        &View::Pad { axis, before, mode, .. } => {
            let mut inside = at.to_vec();
            let (index, last) = (at[axis].clone() - before as i64, source[axis] as i64 - 1);
            inside[axis] = match mode {
                PadMode::Reflect if last > 0 => Index::from(last) - (index % (2 * last) - last).abs(),
                PadMode::Edge | PadMode::Reflect => index.clamp_to(last),
                PadMode::Wrap => index % (last + 1),
            };
            inside
        }
    }
}

/// Regroups each run of axes by itself, so that an axis which the reshape leaves alone keeps its index as it is.
fn reshaped(shape: &[usize], source: &[usize], at: &[Index]) -> Coordinates {
    let mut coordinates = Coordinates::new();
    let mut given = shape.iter().zip(at);
    while coordinates.len() < source.len() {
        let (first, mut end) = (coordinates.len(), coordinates.len() + 1);
        let (mut flat, mut flat_len, mut run_len) = (Index::from(0), 1, source[first]);
        while flat_len != run_len {
            if flat_len < run_len {
                let (&extent, index) = given.next().expect("a reshape keeps every element");
                (flat, flat_len) = (flat * extent as i64 + index.clone(), flat_len * extent);
            } else {
                (run_len, end) = (run_len * source[end], end + 1);
            }
        }
        for (axis, stride) in (first..end).zip(row_major_strides(&source[first..end])) {
            let quotient = flat.clone() / stride;
            coordinates.push(if axis == first { quotient } else { quotient % source[axis] as i64 });
        }
    }
    coordinates
}

/// Where an element of an array is in a part of that array.
pub struct Placed {
    /// The coordinates in the part: the nearest ones, for an element outside it, so that they are safe to read.
    pub at: Coordinates,
    /// The element is in the part where all of these are zero.
    pub gaps: Vec<Index>,
}

/// Finds the element at `at` in the part that `ranges` name, unless it is never there.
pub fn locate(ranges: &[Range], at: &[Index]) -> Option<Placed> {
    let mut placed = Placed { at: Coordinates::new(), gaps: Vec::new() };
    for (range, index) in ranges.iter().zip(at) {
        let step = if range.len > 1 { range.step as i64 } else { 1 };
        let distance = (index.clone() - range.start as i64) * step.signum();
        let nearest = distance.clone().clamp_to((range.len as i64 - 1) * step.abs()) / step.abs();
        let gap = distance - nearest.clone() * step.abs();
        match gap.bounds() {
            (0, 0) => {}
            (..=0, 0..) => placed.gaps.push(gap),
            _ => return None,
        }
        placed.at.push(nearest);
    }
    Some(placed)
}
