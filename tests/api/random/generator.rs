//! Grows a program. Each step applies a random primitive to a value made so far.
//!
//! The program is traced in its plain spelling as it grows, so the library itself works out the type of each value.

use std::{cell::RefCell, mem, sync::Arc};

use arraze::ErrorKind;
use arraze_compiler::graph::{ArrayType, DType, HostArray};
use fastrand::Rng;

use super::{
    array::Untyped,
    oracle::graph_of,
    program::{Block, Frame, Line, Program, Source, Spelling},
    steps::{Family, PRIMITIVES},
};

pub const MAX_RANK: usize = 6;
/// How many closures may be around a step.
const MAX_DEPTH: usize = 3;

/// An array of the program.
#[derive(Clone, Copy)]
pub struct Value {
    pub line: usize,
    pub dtype: DType,
    /// Whether one of its lengths may be a computed one, which never stretches.
    pub is_irregular: bool,
    rank: usize,
    extents: [usize; MAX_RANK],
}

impl Value {
    pub fn shape(&self) -> &[usize] {
        &self.extents[..self.rank]
    }

    pub fn rank(self) -> usize {
        self.rank
    }

    pub fn len(self) -> usize {
        self.shape().iter().product()
    }

    /// The same value, as the argument of a closure that takes one of its rows.
    pub fn row(self) -> Value {
        let mut extents = self.extents;
        extents.rotate_left(1);
        Value { rank: self.rank - 1, extents, ..self }
    }

    /// As [`Value::row`], for one of its elements.
    pub fn element(self) -> Value {
        Value { rank: 0, is_irregular: false, ..self }
    }
}

/// What the steps of the present block may do.
#[derive(Clone)]
pub struct Rules {
    pub families: Vec<Family>,
    pub max_elements: usize,
    /// The values that they can use, the latest last.
    pub visible: Vec<Value>,
    /// How many derivatives are around them. Under any, values and slopes are finite, so that all modes agree.
    pub derivatives: usize,
    pub needs_forward_mode: bool,
}

/// What a program is made of.
#[derive(Clone, Copy, PartialEq)]
pub enum Mix {
    /// About half of the families of steps, and now and then special values.
    Broad,
    /// Work on single elements, always with special values. No sum then blurs a last bit, or hides a lost NaN.
    Arithmetic,
}

/// A program so far.
pub struct Generator {
    pub random: Rng,
    pub rules: Rules,
    /// Whether a few of the elements of its inputs are NaN, infinite, zero or huge.
    pub has_special_values: bool,
    /// Whether any step may make one. A closure can capture it, whatever its own rules are.
    has_computed_lengths: bool,
    pub program: Program,
    block: Block,
    depth: usize,
    values: Vec<Vec<Untyped>>,
}

/// The program of a seed, whose arrays have about so many elements at most.
pub fn generate(seed: u64, mix: Mix, steps: usize, max_elements: usize) -> Program {
    let program = RefCell::new(Program::default());
    let traced = graph_of(&|| {
        let mut g = Generator::new(seed, mix, max_elements);
        (0..g.random.usize(steps.div_ceil(3)..=steps)).for_each(|_| g.accepted_step());
        g.program.main = g.main();
        program.replace(g.program);
        Vec::new()
    });
    if let Err(error) = traced {
        panic!("the generator made a mistake at seed {seed}: {error}\n{}", program.borrow());
    }
    program.into_inner()
}

impl Generator {
    fn new(seed: u64, mix: Mix, max_elements: usize) -> Generator {
        let mut random = Rng::with_seed(seed);
        // With few families to a program, their members meet each other more often.
        let is_drawn = |&family: &Family| family == Family::Pointwise || mix == Mix::Broad && random.bool();
        let families = Vec::from_iter(Family::ALL.into_iter().filter(is_drawn));
        Generator {
            has_computed_lengths: families.contains(&Family::Irregular),
            rules: Rules { families, max_elements, visible: Vec::new(), derivatives: 0, needs_forward_mode: false },
            has_special_values: random.u8(..4) == 0 || mix == Mix::Arithmetic,
            random,
            program: Program { seed, ..Program::default() },
            block: Block::default(),
            depth: 0,
            values: Vec::new(),
        }
    }

    /// A step of the program itself. Some operations refuse a computed length, and such a step is taken back.
    fn accepted_step(&mut self) {
        if self.rules.visible.is_empty() || self.one_in(12) {
            let (dtype, shape) = (self.dtype(), self.shape());
            self.input(dtype, &shape);
        }
        let (lines, block, visible) = (self.values.len(), self.block.clone(), self.rules.visible.len());
        self.step();
        if !self.has_computed_lengths {
            return;
        }
        self.program.main = self.main();
        if let Err(error) = graph_of(&|| self.program.trace(Spelling::Written, &mut Untyped::constant)) {
            assert_eq!(error.kind(), ErrorKind::Trace, "{error}\n{}", self.program);
            self.program.lines.truncate(lines);
            self.values.truncate(lines);
            self.rules.visible.truncate(visible);
            self.block = block;
        }
    }

    fn step(&mut self) {
        for attempt in 0.. {
            // Favouring recent values makes chains, and the others make sharing.
            let count = self.rules.visible.len();
            let oldest = if self.one_in(3) { 0 } else { count.saturating_sub(2) };
            let x = self.rules.visible[self.random.usize(oldest..count)];
            // Reductions shrink arrays faster than anything grows them, so small ones are mostly passed over.
            if x.len() * 8 < self.rules.max_elements && attempt < 8 {
                continue;
            }
            let offered = PRIMITIVES.iter().filter(|primitive| {
                let is_too_deep = primitive.family.has_closures() && self.depth >= MAX_DEPTH;
                self.rules.families.contains(&primitive.family) && primitive.domain.contains(x.dtype) && !is_too_deep
            });
            let offered: Vec<_> = offered.flat_map(|primitive| vec![primitive.add; primitive.weight]).collect();
            if self.choose(&offered)(self, x).is_some() {
                return;
            }
        }
    }

    /// The program's block so far. It returns the values that nothing uses, and a few that something does.
    fn main(&self) -> Block {
        let lines = &self.program.lines;
        let is_used = |line| lines.iter().any(|user| user.operands.contains(line) || user.inner_results.contains(line));
        let results =
            self.rules.visible.iter().map(|value| &value.line).filter(|&line| line % 11 == 10 || !is_used(line));
        Block { results: results.copied().collect(), ..self.block.clone() }
    }

    /// A closure of random steps, on arguments like `arguments`.
    ///
    /// `finish` is given those and the last step's value, and says what it returns. That is also given back.
    pub fn closure(
        &mut self,
        rules: Rules,
        arguments: &[Value],
        finish: impl FnOnce(&mut Generator, &[Value], Value) -> Vec<Value>,
    ) -> (Block, Vec<Value>) {
        let (rules, outer) = (mem::replace(&mut self.rules, rules), mem::take(&mut self.block));
        self.depth += 1;
        let arguments: Vec<Value> = arguments.iter().map(|like| self.argument(*like)).collect();
        (0..self.random.usize(1..=MAX_DEPTH + 1 - self.depth)).for_each(|_| self.step());
        let results = finish(self, &arguments, *self.rules.visible.last().unwrap());
        self.depth -= 1;
        self.rules = rules;
        let lines = |values: &[Value]| values.iter().map(|value| value.line).collect();
        let block = mem::replace(&mut self.block, outer);
        (Block { arguments: lines(&arguments), results: lines(&results), ..block }, results)
    }

    fn argument(&mut self, like: Value) -> Value {
        let stand_in = typed!(Any, like.dtype => arraze::Expr::from_elem(like.shape(), T::default()).into());
        self.define(self.line(Source::Argument, "argument".into(), &[]), stand_in, like.is_irregular)
    }

    /// An input with these elements.
    pub fn known(&mut self, array: HostArray) -> Value {
        let traced = Untyped::constant(&array);
        self.define(self.line(Source::Input(array), "input".into(), &[]), traced, false)
    }

    /// Adds a line of one value.
    pub fn apply(
        &mut self,
        text: String,
        operands: &[Value],
        function: impl Fn(&Frame, &[Untyped]) -> Untyped + Send + Sync + 'static,
    ) -> Value {
        let source = Source::Applied(Arc::new(move |frame, operands| vec![function(frame, operands)]));
        let line = self.line(source, text, operands);
        let traced = self.evaluate(&line)[0];
        self.define(line, traced, operands.iter().any(|x| x.is_irregular))
    }

    /// Adds a line of several values, which may run `blocks`.
    pub fn apply_many(
        &mut self,
        text: String,
        operands: &[Value],
        blocks: &[&Block],
        function: impl Fn(&Frame, &[Untyped]) -> Vec<Untyped> + Send + Sync + 'static,
    ) -> Vec<Value> {
        let inner_results = blocks.iter().flat_map(|block| block.results.clone()).collect();
        let line = Line { inner_results, ..self.line(Source::Applied(Arc::new(function)), text, operands) };
        let traced = self.evaluate(&line);
        let all = self.push(line, traced.clone());
        let is_irregular = self.has_computed_lengths;
        let take = |(number, traced): (usize, Untyped)| {
            let source = Source::Applied(Arc::new(move |_, all| vec![all[number]]));
            let line = Line { operands: vec![all], ..self.line(source, format!("result {number}"), &[]) };
            self.define(line, traced, is_irregular)
        };
        traced.into_iter().enumerate().map(take).collect()
    }

    /// Whether no loop or map multiplies the cost of a step, but at most a derivative.
    pub fn is_outermost(&self) -> bool {
        self.depth <= self.rules.derivatives.min(1)
    }

    /// Notes that the latest value has a computed length.
    pub fn mark_irregular(&mut self) {
        self.rules.visible.last_mut().unwrap().is_irregular = true;
    }

    fn line(&self, source: Source, text: String, operands: &[Value]) -> Line {
        let operands = operands.iter().map(|x| x.line).collect();
        Line { source, ty: None, operands, inner_results: Vec::new(), text, depth: self.depth }
    }

    fn evaluate(&mut self, line: &Line) -> Vec<Untyped> {
        let Source::Applied(function) = &line.source else { unreachable!("other lines are given their values") };
        let (lines, values) = (&self.program.lines, mem::take(&mut self.values));
        let frame = Frame { lines, is_live: &vec![true; lines.len()], values, spelling: Spelling::Plain };
        let traced = function(&frame, &frame.gather(&line.operands));
        self.values = frame.values;
        traced
    }

    fn define(&mut self, line: Line, traced: Untyped, is_irregular: bool) -> Value {
        let (dtype, shape, mut extents) = (traced.dtype(), traced.shape(), [1; MAX_RANK]);
        extents[..shape.len()].copy_from_slice(&shape);
        let line = self.push(Line { ty: Some(ArrayType::new(dtype, &shape)), ..line }, vec![traced]);
        let value = Value { line, dtype, is_irregular: is_irregular && !shape.is_empty(), rank: shape.len(), extents };
        self.rules.visible.push(value);
        value
    }

    fn push(&mut self, line: Line, traced: Vec<Untyped>) -> usize {
        self.program.lines.push(line);
        self.values.push(traced);
        self.block.lines.push(self.values.len() - 1);
        self.values.len() - 1
    }
}
