//! Grows a program step by step while it is traced. Each step applies a random primitive to a value made so far.

use std::{any::Any, collections::BTreeSet, fmt, rc::Rc};

use arraze::prelude::*;
use fastrand::Rng;

use super::primitives::{self, Typed};
use crate::agreement::{Program, Tolerance};

/// Extents that are degenerate, prime, or beside the size of a tile. Zero is added rarely: it empties all that follows.
const EXTENTS: [usize; 22] = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 13, 16, 17, 32, 33, 64, 65, 129, 193, 257, 1025, 4099];

/// The number of elements, were every empty axis to gain one. A later step may see to that.
pub fn volume(shape: &[usize]) -> usize {
    shape.iter().map(|&extent| extent.max(1)).product()
}

/// All that decides a program. With fewer steps it is the start of the same program.
#[derive(Clone, Copy)]
pub struct Recipe {
    pub seed: u64,
    pub steps: usize,
    pub max_elements: usize,
    /// Whether it returns its last value alone.
    pub last_only: bool,
}

impl Recipe {
    pub fn new(seed: u64, steps: usize, max_elements: usize) -> Recipe {
        Recipe { seed, steps, max_elements, last_only: false }
    }

    /// Traces the program, and gives its text.
    pub fn generate(self, program: &mut Program) -> String {
        let mut random = Rng::with_seed(self.seed);
        let has_special_values = random.u8(..4) == 0;
        let mut g = Generator { program, random, max_elements: self.max_elements, has_special_values, lines: vec![] };
        for _ in 0..self.steps {
            g.step();
        }
        g.finish(self.last_only)
    }
}

/// An array of the program.
#[derive(Clone, Copy)]
pub struct Value<T> {
    pub array: ExprD<T>,
    /// How far each element may be from the interpreter's, if at all. See `bounds`.
    pub error: Option<ExprD<f64>>,
    pub line: usize,
}

impl<T: Typed> Value<T> {
    pub fn shape(self) -> Vec<usize> {
        self.array.raw_dim().slice().to_vec()
    }

    pub fn error_or_zero(self) -> ExprD<f64> {
        self.error.unwrap_or_else(|| self.array.full_like(0.0))
    }
}

impl<T> fmt::Display for Value<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "v{}", self.line)
    }
}

/// A [`Value`] of any type.
trait AnyValue: Any {
    /// Applies a random primitive, unless it does not suit this value.
    fn extend(&self, g: &mut Generator) -> Option<()>;
    fn check(&self, program: &mut Program);
}

impl<T: Typed> AnyValue for Value<T> {
    fn extend(&self, g: &mut Generator) -> Option<()> {
        let primitives = T::primitives();
        let weighted = primitives.iter().flat_map(|&(weight, primitive)| vec![primitive; weight]);
        g.choose(&weighted.collect::<Vec<_>>())(g, *self)
    }

    fn check(&self, program: &mut Program) {
        program.agrees(&self.to_string(), self.array, Tolerance::Within(self.error_or_zero()));
    }
}

struct Line {
    value: Rc<dyn AnyValue>,
    shape: Vec<usize>,
    text: String,
    operands: Vec<usize>,
}

/// A program so far.
pub struct Generator<'p> {
    program: &'p mut Program,
    pub random: Rng,
    pub max_elements: usize,
    /// Whether a few of the floats in its inputs are NaN, infinite or zero.
    has_special_values: bool,
    lines: Vec<Line>,
}

impl Generator<'_> {
    fn step(&mut self) {
        if self.lines.is_empty() || self.one_in(12) {
            primitives::start(self);
        }
        loop {
            // Favouring recent values makes chains, and the others make sharing.
            let oldest = if self.one_in(3) { 0 } else { self.lines.len().saturating_sub(2) };
            let Line { value, shape, .. } = &self.lines[self.random.usize(oldest..self.lines.len())];
            // Reductions shrink arrays faster than anything grows them, so small ones are mostly passed over.
            let (value, is_large) = (value.clone(), shape.iter().product::<usize>() * 8 >= self.max_elements);
            if (is_large || self.one_in(8)) && value.extend(self).is_some() {
                return;
            }
        }
    }

    /// Returns the values that nothing uses and a few that something does, and lists what those depend on.
    fn finish(mut self, last_only: bool) -> String {
        let count = self.lines.len();
        let used: BTreeSet<usize> = self.lines.iter().flat_map(|line| line.operands.clone()).collect();
        let is_result = |&line: &usize| line == count - 1 || !last_only && (!used.contains(&line) || line % 11 == 10);
        let results: Vec<usize> = (0..count).filter(is_result).collect();
        results.iter().for_each(|&line| self.lines[line].value.check(self.program));

        let mut live = BTreeSet::from_iter(results.clone());
        for line in (0..count).rev() {
            if live.contains(&line) {
                live.extend(self.lines[line].operands.drain(..));
            }
        }
        let text: String = live.iter().map(|&line| self.lines[line].text.as_str()).collect();
        format!("{text}return {results:?}")
    }

    /// Adds a line to the program. `operands` are the lines that it uses.
    pub fn define<T: Typed>(
        &mut self,
        text: String,
        operands: &[usize],
        array: ExprD<T>,
        error: Option<ExprD<f64>>,
    ) -> Value<T> {
        let value = Value { array, error: error.map(|error| error.broadcast(array.raw_dim())), line: self.lines.len() };
        let shape = value.shape();
        let text = format!("{value}: {}{shape:?} = {text}\n", std::any::type_name::<T>());
        self.lines.push(Line { value: Rc::new(value), shape, text, operands: operands.to_vec() });
        value
    }

    pub fn input<T: Typed>(&mut self, shape: &[usize]) -> Value<T> {
        let (mut random, has_special_values) = (self.random.fork(), self.has_special_values);
        let len: usize = shape.iter().product();
        let mut element = || {
            let is_special = has_special_values && random.usize(..len.max(8)) == 0;
            T::sample(&mut random, is_special)
        };
        let array = self.program.input_with(|| ArrayD::from_shape_simple_fn(shape, &mut element));
        self.define("input".into(), &[], array, None)
    }

    pub fn literal<T: Typed>(&mut self, number: T) -> Value<T> {
        self.define(format!("{number:?}"), &[], scalar(number).into_dyn(), None)
    }

    /// A value whose shape `fits`, from among those made so far.
    pub fn existing<T: Typed>(&mut self, fits: impl Fn(&[usize]) -> bool) -> Option<Value<T>> {
        let fitting = self.lines.iter().filter(|line| fits(&line.shape));
        let values = fitting.filter_map(|line| (&*line.value as &dyn Any).downcast_ref::<Value<T>>().copied());
        self.random.choice(values.collect::<Vec<_>>())
    }

    /// A value that broadcasts to `shape`: an earlier one, perhaps transposed, a literal or a new input.
    pub fn partner<T: Typed>(&mut self, shape: &[usize]) -> Value<T> {
        let fits = |own: &[usize]| {
            own.len() <= shape.len() && own.iter().rev().zip(shape.iter().rev()).all(|(a, b)| a == b || *a == 1)
        };
        let reused = match self.random.u8(..8) {
            0 | 1 => {
                let number = T::simple(self.choose(&[0.0, 1.0, 1.0, -1.0, 2.0, 4.0, 0.5, -3.0]));
                Some(self.literal(number))
            }
            2 => {
                let x = self.existing::<T>(|own| own.len() > 1 && own.iter().rev().eq(shape));
                x.map(|x| self.define(format!("{x}.t()"), &[x.line], x.array.t(), x.error.map(Expr::t)))
            }
            3 | 4 => self.existing(|own| own == shape),
            5 => self.existing(fits),
            _ => None,
        };
        reused.unwrap_or_else(|| {
            let skipped = if self.one_in(4) { self.random.usize(..=shape.len()) } else { 0 };
            let own: Vec<_> = shape[skipped..].iter().map(|&len| if self.one_in(4) { 1 } else { len }).collect();
            self.input(&own)
        })
    }

    /// A shape of up to six axes, with at least half as many elements as are allowed unless it is empty.
    pub fn shape(&mut self) -> Vec<usize> {
        let mut shape = Vec::new();
        for _ in 0..self.choose(&[0, 1, 1, 1, 1, 2, 2, 3, 5]) {
            shape.push(self.extent_beside(volume(&shape)));
        }
        let room = self.max_elements / volume(&shape);
        shape.push(self.random.usize(room.div_ceil(2)..=room));
        self.random.shuffle(&mut shape);
        shape
    }

    /// The extent of an axis to add to an array of this volume.
    pub fn extent_beside(&mut self, volume: usize) -> usize {
        let room = (self.max_elements / volume).max(1);
        if self.one_in(60) { 0 } else { self.choose(&EXTENTS[..EXTENTS.partition_point(|&extent| extent <= room)]) }
    }

    pub fn axis_of<T: Typed>(&mut self, x: Value<T>) -> Option<Axis> {
        self.random.choice(0..x.array.ndim()).map(Axis)
    }

    pub fn choose<X: Copy>(&mut self, options: &[X]) -> X {
        options[self.random.usize(..options.len())]
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.random.usize(..count) == 0
    }
}
