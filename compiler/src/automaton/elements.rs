//! Arrays inside a recursive function, as instructions for one element at a time.

use std::rc::Rc;

use smallvec::{SmallVec, smallvec};

use super::{Instruction, Operand, Source, control::Assembler};
use crate::{
    error::{Report, Result},
    graph::{ArrayType, Contraction, DType, Node, Op, Pointwise, Pointwise::*, Range, Reducer, Scalar, View},
    kernel::{Arithmetic, State, absorb, initial_state},
};

/// The most elements of an array that is held in registers, and of a reduction, which is unrolled.
pub const MAX_HELD: usize = 64;
/// The longest chain of operations on large arrays. Finding an element recurses along it.
const MAX_DEFERRED: usize = 64;
/// No driver builds a longer function in fair time.
const MAX_REGISTERS: usize = 1 << 16;

type Coordinates = SmallVec<[Operand; 4]>;

pub struct Array {
    pub ty: ArrayType,
    form: Form,
    /// The longest chain of deferred operations that ends in it.
    depth: usize,
}

pub enum Form {
    /// Its elements, in row-major order.
    Held(Vec<Operand>),
    /// The source at this position.
    Stored(usize),
    /// The row of another array at a position.
    Row(Rc<Array>, Operand),
    /// A node on these operands, of which each element is computed where it is read.
    Deferred(Node, Vec<Rc<Array>>),
}

impl Array {
    pub fn new(ty: ArrayType, form: Form) -> Rc<Array> {
        let depth = match &form {
            Form::Deferred(_, operands) => 1 + operands.iter().map(|array| array.depth).max().unwrap_or(0),
            Form::Row(array, _) => array.depth,
            _ => 0,
        };
        Rc::new(Array { ty, form, depth })
    }
}

pub fn index(position: usize) -> Operand {
    Operand::Literal(Scalar::new(position as i64))
}

fn known(position: Operand) -> Option<usize> {
    if let Operand::Literal(value) = position { usize::try_from(value.get::<i64>()).ok() } else { None }
}

/// The coordinates of every element of a small array, in row-major order.
fn points(shape: &[usize]) -> impl Iterator<Item = Coordinates> {
    (0..shape.iter().product()).map(|offset: usize| {
        let coordinate = |axis: usize| index(offset / shape[axis + 1..].iter().product::<usize>() % shape[axis]);
        (0..shape.len()).map(coordinate).collect()
    })
}

impl Assembler {
    pub fn stored(&mut self, source: Source, ty: &ArrayType) -> Rc<Array> {
        self.automaton.sources.push(source);
        Array::new(ty.clone(), Form::Stored(self.automaton.sources.len() - 1))
    }

    /// The value of a node that is no region.
    pub fn array(&mut self, node: &Node, operands: Vec<Rc<Array>>) -> Result<Rc<Array>> {
        let form = match &node.op {
            Op::Constant(array) => return Ok(self.stored(Source::Constant(array.clone()), &node.ty)),
            _ if node.ty.len() <= MAX_HELD => {
                Form::Held(points(&node.ty.shape).map(|at| self.compute(node, &operands, &at)).collect::<Result<_>>()?)
            }
            Op::Iota(_) | Op::Pointwise(_) | Op::View(_) | Op::Gather(_) => Form::Deferred(node.clone(), operands),
            _ => return Err(self.too_large(&node.ty.to_string())),
        };
        let array = Array::new(node.ty.clone(), form);
        if array.depth > MAX_DEFERRED { Err(self.too_large(&node.ty.to_string())) } else { Ok(array) }
    }

    /// Every element of a small array.
    pub fn elements(&mut self, array: &Array) -> Result<Vec<Operand>> {
        points(&array.ty.shape).map(|at| self.element(array, &at)).collect()
    }

    pub fn element(&mut self, array: &Array, at: &[Operand]) -> Result<Operand> {
        if self.automaton.registers.len() > MAX_REGISTERS {
            return Err(self.refusal("too many operations are unrolled", "use `fold` or `iterate` for what repeats"));
        }
        Ok(match &array.form {
            Form::Held(elements) => {
                let offset = self.offset(at, &array.ty.shape);
                known(offset).and_then(|offset| elements.get(offset).copied()).unwrap_or_else(|| {
                    let others = elements.iter().enumerate();
                    others.fold(Operand::Literal(Scalar::zero(array.ty.dtype)), |earlier, (position, &element)| {
                        let is_named = self.apply(Eq, &[offset, index(position)]);
                        self.apply(Select, &[is_named, element, earlier])
                    })
                })
            }
            // Only a loop that takes no step asks, and an empty array has no buffer to name.
            Form::Stored(_) if array.ty.is_empty() => Operand::Literal(Scalar::zero(array.ty.dtype)),
            Form::Stored(source) => {
                let (offset, register) = (self.offset(at, &array.ty.shape), self.register(array.ty.dtype));
                self.push(Instruction::Load(register, *source, offset));
                Operand::Register(register)
            }
            Form::Row(whole, position) => self.element(whole, &[&[*position], at].concat())?,
            Form::Deferred(node, operands) => self.compute(node, operands, at)?,
        })
    }

    /// One element of a node. Unless the node may be deferred, `at` is known.
    fn compute(&mut self, node: &Node, operands: &[Rc<Array>], at: &[Operand]) -> Result<Operand> {
        let each = |this: &mut Self, operands: &[Rc<Array>]| -> Result<Vec<_>> {
            operands.iter().map(|array| this.element(array, at)).collect()
        };
        match &node.op {
            Op::Literal(value) => Ok(Operand::Literal(*value)),
            Op::Size(value) => Ok(Operand::Size(*value)),
            Op::Iota(_) => Ok(at[0]),
            Op::Pointwise(Barrier) => self.element(&operands[0], at),
            Op::Pointwise(op) => each(self, operands).map(|elements| self.apply(*op, &elements)),
            Op::Check(fault) => {
                let elements = each(self, operands)?;
                self.push(Instruction::Check(elements[1], Report::fault(fault, node.site)));
                Ok(elements[0])
            }
            Op::View(view) => {
                let from = self.through(view, &operands[0].ty.shape, at).ok_or_else(|| self.unsupported(&node.op))?;
                self.element(&operands[0], &from)
            }
            Op::Gather(gather) => {
                let mut from: Coordinates = gather.0.iter().map(|along| along.map_or(index(0), |k| at[k])).collect();
                for (axis, position) in gather.indexed_axes().zip(each(self, &operands[1..])?) {
                    let position = self.apply(Cast(DType::I64), &[position]);
                    let position = self.apply(Maximum, &[position, index(0)]);
                    from[axis] = self.apply(Minimum, &[position, Assembler::extent(operands[0].ty.shape[axis] - 1)]);
                }
                self.element(&operands[0], &from)
            }
            Op::Concatenate(axis) => {
                let mut position = known(at[*axis]).expect("it is not deferred");
                let holds = |part: &&Rc<Array>| {
                    position.checked_sub(part.ty.shape[*axis]).inspect(|&rest| position = rest).is_none()
                };
                let part = operands.iter().find(holds).expect("every element is in some part");
                self.element(part, &[&at[..*axis], &[index(position)], &at[axis + 1..]].concat())
            }
            Op::Update(ranges) => {
                let inside = |(range, &position): (&Range, &Operand)| {
                    let reaches =
                        |k: &usize| Some(range.start.wrapping_add_signed(*k as isize * range.step)) == known(position);
                    (0..range.len).find(reaches).map(index)
                };
                match ranges.iter().zip(at).map(inside).collect::<Option<Coordinates>>() {
                    Some(within) => self.element(&operands[1], &within),
                    None => self.element(&operands[0], at),
                }
            }
            Op::Reduce(reducer, axes) => {
                let extents: Vec<_> = axes.iter().map(|&axis| operands[0].ty.shape[axis]).collect();
                let terms = self.terms(&extents, |this, point| {
                    let mut from = Coordinates::from(at);
                    axes.iter().zip(point).for_each(|(&axis, position)| from.insert(axis, position));
                    operands.iter().map(|array| this.element(array, &from)).collect()
                })?;
                Ok(self.reduce(*reducer, operands[0].ty.dtype, terms))
            }
            Op::Contract(Contraction { left, right, result }) => {
                let summed = left.iter().zip(&operands[0].ty.shape).filter(|(label, _)| !result.contains(label));
                let (labels, extents): (Vec<u8>, Vec<usize>) = summed.unzip();
                let terms = self.terms(&extents, |this, point| {
                    let named = || result.iter().chain(&labels).zip(at.iter().chain(&point));
                    let of = |label| named().find_map(|(other, &position)| (other == label).then_some(position));
                    let [a, b] = [left, right].map(|own| own.iter().filter_map(of).collect::<Coordinates>());
                    let factors = [this.element(&operands[0], &a)?, this.element(&operands[1], &b)?];
                    Ok(smallvec![this.apply(Mul, &factors)])
                })?;
                Ok(if labels.is_empty() { terms[0][0] } else { self.reduce(Reducer::Sum, node.ty.dtype, terms) })
            }
            op => Err(self.unsupported(op)),
        }
    }

    fn through(&mut self, view: &View, from: &[usize], at: &[Operand]) -> Option<Coordinates> {
        Some(match view {
            View::Broadcast { axes, .. } => axes.iter().map(|&axis| at[axis]).collect(),
            View::Permute(axes) => {
                (0..at.len()).map(|axis| Some(at[axes.iter().position(|&k| k == axis)?])).collect::<Option<_>>()?
            }
            View::Slice(ranges) => {
                let along = |(range, &position): (&Range, _)| {
                    let step = Operand::Literal(Scalar::new(range.step as i64));
                    self.affine(position, step, Assembler::extent(range.start))
                };
                ranges.iter().zip(at).map(along).collect()
            }
            View::Reshape(shape) => {
                let offset = self.offset(at, shape);
                let along = |axis: usize| {
                    let outer = self.apply(Div, &[offset, Assembler::extent(from[axis + 1..].iter().product())]);
                    self.apply(Rem, &[outer, Assembler::extent(from[axis])])
                };
                (0..from.len()).map(along).collect()
            }
            View::Pad { .. } => return None,
        })
    }

    /// What `term` gives at each point of a reduction over these extents.
    fn terms(
        &mut self,
        extents: &[usize],
        mut term: impl FnMut(&mut Self, Coordinates) -> Result<State<Operand>>,
    ) -> Result<Vec<State<Operand>>> {
        match extents.iter().product() {
            ..=MAX_HELD => points(extents).map(|point| term(self, point)).collect(),
            count => Err(self.too_large(&format!("a reduction of {count} elements"))),
        }
    }

    fn reduce(&mut self, reducer: Reducer, dtype: DType, terms: Vec<State<Operand>>) -> Operand {
        if reducer == Reducer::LogSumExp {
            return self.log_sum_exp(dtype, terms);
        }
        let mut state: State<_> = initial_state(reducer, dtype).into_iter().map(Operand::Literal).collect();
        for (position, mut term) in terms.into_iter().enumerate() {
            term.extend(reducer.gives_position().then_some(Operand::Literal(Scalar::new(position as i32))));
            state = absorb(self, reducer, &state, &term);
        }
        state[state.len() - 1]
    }

    /// As `lower` expands it, which the interpreter's graphs have not been through.
    fn log_sum_exp(&mut self, dtype: DType, mut terms: Vec<State<Operand>>) -> Operand {
        let greatest = self.reduce(Reducer::Max, dtype, terms.clone());
        let magnitude = self.apply(Abs, &[greatest]);
        let is_finite = self.apply(Lt, &[magnitude, Operand::Literal(Scalar::highest(dtype))]);
        let shift = self.apply(Select, &[is_finite, greatest, Operand::Literal(Scalar::zero(dtype))]);
        for term in &mut terms {
            let shifted = self.apply(Sub, &[term[0], shift]);
            term[0] = self.apply(Exp, &[shifted]);
        }
        let sum = self.reduce(Reducer::Sum, dtype, terms);
        let logarithm = self.apply(Ln, &[sum]);
        self.apply(Add, &[shift, logarithm])
    }

    /// A length or a position. A large one stays out of the kernel's text.
    pub fn extent(len: usize) -> Operand {
        if len <= MAX_HELD { index(len) } else { Operand::Size(Scalar::new(len as i64)) }
    }

    fn offset(&mut self, at: &[Operand], shape: &[usize]) -> Operand {
        let step = |outer, (&position, &len)| self.affine(outer, Assembler::extent(len), position);
        at.iter().zip(shape).fold(index(0), step)
    }

    fn affine(&mut self, position: Operand, stride: Operand, start: Operand) -> Operand {
        if position == index(0) {
            return start;
        }
        let distance = if stride == index(1) { position } else { self.apply(Mul, &[position, stride]) };
        if start == index(0) { distance } else { self.apply(Add, &[distance, start]) }
    }

    /// An operation, which is done at once on known integers, so that known coordinates stay known.
    pub fn apply(&mut self, op: Pointwise, operands: &[Operand]) -> Operand {
        let literal = |operand: &Operand| match *operand {
            Operand::Literal(value) if !value.dtype().is_float() => Some(value),
            _ => None,
        };
        if let Some(values) = operands.iter().map(literal).collect::<Option<Vec<_>>>() {
            return Operand::Literal(op.evaluate(&values));
        }
        let register = self.register(op.result(self.automaton.dtype(operands[operands.len() - 1])));
        self.push(Instruction::Apply(register, op, operands.into()));
        Operand::Register(register)
    }

    fn too_large(&self, what: &str) -> crate::error::Error {
        let hint = format!("beyond {MAX_HELD} elements, compute it before `recurse`, or with a `fold` over scalars");
        self.refusal(&format!("{what} cannot be computed"), &hint)
    }
}

impl Arithmetic for Assembler {
    type Value = Operand;

    fn apply(&mut self, op: Pointwise, operands: &[&Operand]) -> Operand {
        Assembler::apply(self, op, &operands.iter().map(|&&operand| operand).collect::<Vec<_>>())
    }
}
