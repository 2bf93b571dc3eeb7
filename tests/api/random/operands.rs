//! The generator's choices of types, shapes and further operands.

use arraze::prelude::*;
use arraze_compiler::graph::{DType, HostArray, Native};
use fastrand::Rng;

use super::{
    array::{Untyped, number},
    generator::{Generator, Value},
};

/// Extents that are degenerate, prime, or beside the size of a tile. Zero is added rarely: it empties all that follows.
const EXTENTS: [usize; 23] = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 13, 16, 17, 25, 32, 33, 64, 65, 129, 193, 257, 1025, 4099];

/// The number of elements, were every empty axis to gain one. A later step may see to that.
pub fn volume(shape: &[usize]) -> usize {
    shape.iter().map(|&extent| extent.max(1)).product()
}

pub fn broadcasts(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len() && from.iter().rev().zip(to.iter().rev()).all(|(a, b)| a == b || *a == 1)
}

/// An array of small numbers. Those of one in five are whole, so that some tie.
pub fn sample(random: &mut Rng, dtype: DType, shape: &[usize], has_special_values: bool) -> HostArray {
    let (len, is_whole) = (volume(shape), random.u8(..5) == 0);
    typed!(Any, dtype => HostArray::new(ArrayD::from_shape_simple_fn(shape, || {
        let is_special = has_special_values && random.usize(..len.max(8)) == 0;
        match dtype {
            DType::Bool => T::from_word(random.u64(..2)),
            _ if dtype.is_integer() && is_special => T::from_word(random.u64(..) << random.u32(..8 * dtype.bytes() as u32)),
            _ if dtype.is_integer() => T::from_word(random.i64(-20..=20) as u64),
            _ if is_special => number([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0][random.usize(..5)]),
            _ if is_whole => number(random.i32(-3..=3).into()),
            _ => number(4.0 * random.f64() - 2.0),
        }
    })))
}

impl Generator {
    pub fn choose<X: Copy>(&mut self, options: &[X]) -> X {
        options[self.random.usize(..options.len())]
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.random.usize(..count) == 0
    }

    /// Whether values and slopes must stay finite.
    pub fn is_tame(&self) -> bool {
        self.rules.derivatives > 0
    }

    pub fn dtype(&mut self) -> DType {
        let usual = [DType::F32, DType::F32, DType::F64, DType::I32];
        if self.one_in(3) { self.choose(&DType::ALL) } else { self.choose(&usual) }
    }

    /// A shape of up to six axes, with at least half as many elements as are allowed unless it is empty.
    pub fn shape(&mut self) -> Vec<usize> {
        let mut shape = Vec::new();
        for _ in 0..self.choose(&[0, 0, 1, 1, 1, 1, 1, 2, 2, 3, 5]) {
            shape.push(self.extent_beside(volume(&shape)));
        }
        let room = (self.rules.max_elements / volume(&shape)).max(1);
        shape.push(self.random.usize(room.div_ceil(2)..=room));
        self.random.shuffle(&mut shape);
        shape
    }

    /// The extent of an axis to add to an array of this volume.
    pub fn extent_beside(&mut self, volume: usize) -> usize {
        let room = (self.rules.max_elements / volume).max(1);
        if self.one_in(60) { 0 } else { self.choose(&EXTENTS[..EXTENTS.partition_point(|&extent| extent <= room)]) }
    }

    /// An extent to take the place of that of an axis.
    pub fn other_extent(&mut self, x: Value, Axis(axis): Axis) -> usize {
        self.extent_beside(volume(x.shape()) / x.shape()[axis].max(1))
    }

    /// An axis and its length.
    pub fn axis_of(&mut self, x: Value) -> Option<(Axis, usize)> {
        self.random.choice(0..x.rank()).map(|axis| (Axis(axis), x.shape()[axis]))
    }

    /// As [`Generator::axis_of`], unless it is empty.
    pub fn filled_axis_of(&mut self, x: Value) -> Option<(Axis, usize)> {
        self.axis_of(x).filter(|&(_, len)| len > 0)
    }

    /// A new argument of the program, or now and then a constant.
    pub fn input(&mut self, dtype: DType, shape: &[usize]) -> Value {
        let has_special_values = self.has_special_values && !self.is_tame();
        let array = sample(&mut self.random.fork(), dtype, shape, has_special_values);
        if self.one_in(8) {
            self.apply("constant".into(), &[], move |_, _| Untyped::constant(&array))
        } else {
            self.known(array)
        }
    }

    pub fn literal(&mut self, dtype: DType, value: f64) -> Value {
        self.apply(format!("{value:?}"), &[], move |_, _| typed!(Any, dtype => scalar(number::<T>(value)).into()))
    }

    /// A value that `fits`, from among those made so far.
    pub fn existing(&mut self, fits: impl Fn(&Value) -> bool) -> Option<Value> {
        self.random.choice(self.rules.visible.iter().copied().filter(fits).collect::<Vec<_>>())
    }

    /// A value of this type and shape: an earlier one, perhaps transposed, or a new input.
    pub fn like(&mut self, dtype: DType, shape: &[usize]) -> Value {
        let reused = match self.random.u8(..6) {
            0 => {
                let x = self.existing(|x| x.dtype == dtype && x.rank() > 1 && x.shape().iter().rev().eq(shape));
                x.map(|x| step!(self, Any [x] () => x.t()))
            }
            1..4 => self.existing(|x| x.dtype == dtype && x.shape() == shape),
            _ => None,
        };
        reused.unwrap_or_else(|| self.input(dtype, shape))
    }

    /// A value of this type that broadcasts to `shape`.
    pub fn partner(&mut self, dtype: DType, shape: &[usize]) -> Value {
        let found = match self.random.u8(..8) {
            0 | 1 => {
                let value = self.choose(&[0.0, -0.0, 1.0, 1.0, -1.0, 2.0, 4.0, 0.5, -3.0, 7.0]);
                Some(self.literal(dtype, value))
            }
            2..5 => Some(self.like(dtype, shape)),
            5 | 6 => self.existing(|x| x.dtype == dtype && !x.is_irregular && broadcasts(x.shape(), shape)),
            _ => None,
        };
        found.unwrap_or_else(|| {
            let skipped = if self.one_in(3) { self.random.usize(..=shape.len()) } else { 0 };
            let own: Vec<_> = shape[skipped..].iter().map(|&len| if self.one_in(3) { 1 } else { len }).collect();
            self.input(dtype, &own)
        })
    }

    /// Positions below `end`, in an array of this shape.
    pub fn positions(&mut self, shape: &[usize], end: usize) -> Value {
        let (seeds, shape) = (self.partner(DType::I32, shape), shape.to_vec());
        let spread = self.choose(&[0, 1, 1, 7919]);
        self.apply(format!("positions below {end}"), &[seeds], move |_, seeds| {
            let counts = arange(shape.iter().product::<usize>()).reshape(&shape[..]);
            (seeds[0].get::<i32>() * 31 + counts * spread).rem_euclid(end as i32).into()
        })
    }

    /// A value made from `x` that has this type, and broadcasts to this shape.
    pub fn conform(&mut self, x: Value, dtype: DType, shape: &[usize]) -> Value {
        let (x, len, shape) = (self.convert(x, dtype), x.len(), shape.to_vec());
        let wanted = shape.iter().product::<usize>();
        if x.shape() == shape || !x.is_irregular && broadcasts(x.shape(), &shape) {
            x
        } else if len == wanted {
            step!(self, Any [x] (shape) => x.reshape(&shape[..]))
        } else if len > 0 && self.one_in(2) {
            step!(self, Any [x] (shape) => x.flatten().at(arange(wanted) % len as i32).reshape(&shape[..]))
        } else if dtype == DType::Bool {
            step!(self, Mask [x] () => x.any())
        } else {
            step!(self, Number [x] () => x.sum())
        }
    }

    pub fn convert(&mut self, x: Value, dtype: DType) -> Value {
        if x.dtype == dtype {
            return x;
        }
        if dtype == DType::Bool {
            return step!(self, Number [x] () => x.gt(T::default()));
        }
        let cast = self.apply("x.cast()".into(), &[x], move |_, x| {
            typed!(Any, x[0].dtype() => {
                let x = x[0].get::<T>();
                typed!(Number, dtype => x.cast::<T>().into())
            })
        });
        if self.is_tame() && x.dtype.is_integer() { self.tamed(cast) } else { cast }
    }

    /// `x`, made small and finite if it holds floats.
    pub fn tamed(&mut self, x: Value) -> Value {
        if x.dtype.is_float() { step!(self, Float [x] () => x.abs().lt(9.0).select(x, 0.7)) } else { x }
    }
}
