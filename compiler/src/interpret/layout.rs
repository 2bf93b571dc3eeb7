//! Where an array's elements lie in a buffer. Broadcasting, permuting and slicing change only this.

use smallvec::SmallVec;

use crate::graph::{Range, Shape};

/// Element `[i, j, ..]` is at `offset + i * strides[0] + j * strides[1] + ..`.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    offset: isize,
    pub shape: Shape,
    strides: SmallVec<[isize; 4]>,
}

impl Layout {
    pub fn row_major(shape: &[usize]) -> Layout {
        let mut strides = SmallVec::from_elem(1, shape.len());
        for axis in (1..shape.len()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis] as isize;
        }
        Layout { offset: 0, shape: shape.into(), strides }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn stride(&self, axis: usize) -> isize {
        self.strides[axis]
    }

    /// Whether a step along `axis` leads to the same element.
    pub fn repeats_along(&self, axis: usize) -> bool {
        self.strides[axis] == 0
    }

    /// The layout of `shape` in which axis `k` of this one is `axes[k]`. They need not ascend.
    pub fn broadcast(&self, shape: &[usize], axes: &[usize]) -> Layout {
        let mut strides = SmallVec::from_elem(0, shape.len());
        axes.iter().zip(&self.strides).for_each(|(&axis, &stride)| strides[axis] = stride);
        Layout { offset: self.offset, shape: shape.into(), strides }
    }

    /// The layout whose axis `k` is `axes[k]`. An axis that is left out stays at its first position.
    pub fn select(&self, axes: &[usize]) -> Layout {
        let (shape, strides) = axes.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        Layout { offset: self.offset, shape, strides }
    }

    pub fn slice(&self, ranges: &[Range]) -> Layout {
        ranges.iter().enumerate().fold(self.clone(), |layout, (axis, &range)| layout.slice_axis(axis, range))
    }

    pub fn slice_axis(mut self, axis: usize, Range { start, len, step }: Range) -> Layout {
        // A start or a step that is never used may be too large to multiply.
        self.offset += if len > 0 { start as isize * self.strides[axis] } else { 0 };
        self.strides[axis] *= if len > 1 { step } else { 1 };
        self.shape[axis] = len;
        self
    }

    /// The same elements with other extents, if strides can describe that.
    pub fn reshape(&self, shape: &[usize]) -> Option<Layout> {
        let mut reshaped = Layout { offset: self.offset, ..Layout::row_major(shape) };
        let mut merged = self.merged_axes();
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] != 1) {
            let (len, stride) = merged.pop().filter(|(len, _)| len.checked_rem(shape[axis]) == Some(0))?;
            reshaped.strides[axis] = stride;
            if len > shape[axis] {
                merged.push((len / shape[axis], stride * shape[axis] as isize));
            }
        }
        Some(reshaped)
    }

    /// The positions of the elements, in row-major order.
    pub fn positions(&self) -> Positions {
        let mut counters = self.merged_axes().into_iter().rev().map(|(len, stride)| Counter { len, stride, at: 0 });
        let innermost = counters.next().unwrap_or(Counter { len: 1, stride: 0, at: 0 });
        Positions { next: self.offset, innermost, outward: counters.collect() }
    }

    /// The extents and strides of the fewest axes that visit the same positions.
    fn merged_axes(&self) -> SmallVec<[(usize, isize); 4]> {
        let mut merged = SmallVec::<[(usize, isize); 4]>::new();
        for (&len, &stride) in self.shape.iter().zip(&self.strides).filter(|(len, _)| **len != 1) {
            match merged.last_mut() {
                Some(outer) if outer.1 == stride * len as isize => *outer = (outer.0 * len, stride),
                _ => merged.push((len, stride)),
            }
        }
        merged
    }
}

/// An odometer over a [`Layout`]. After the last position it starts again.
pub struct Positions {
    next: isize,
    innermost: Counter,
    outward: Vec<Counter>,
}

struct Counter {
    len: usize,
    stride: isize,
    at: usize,
}

impl Counter {
    /// Moves `position` one step along the axis, or back to its start. Gives whether it went back.
    #[inline(always)]
    fn carries(&mut self, position: &mut isize) -> bool {
        self.at += 1;
        *position += self.stride;
        if self.at == self.len {
            self.at = 0;
            *position -= self.stride * self.len as isize;
        }
        self.at == 0
    }
}

impl Positions {
    #[inline(always)]
    pub fn advance(&mut self) -> usize {
        let position = self.next as usize;
        if self.innermost.carries(&mut self.next) {
            self.outward.iter_mut().all(|axis| axis.carries(&mut self.next));
        }
        position
    }
}
