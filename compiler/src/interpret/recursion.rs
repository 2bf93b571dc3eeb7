//! Recursion, by running its automaton for one lane after another, with a stack on the heap.

use super::{Value, generate, layout::Layout, value::reserve};
use crate::{
    automaton::{Automaton, Exit, Instruction, MAX_DEPTH, Operand, Source, too_deep},
    error::Result,
    graph::{ArrayType, Axes, Body, HostArray, Native, Site},
    with_dtype,
};

/// The results of a `Recurse` region at `site`.
pub fn recurse(lanes: &[usize], body: &Body, operands: &[Value], site: Site) -> Result<Vec<Value>> {
    let automaton = Automaton::of(body, site)?;
    let types: Vec<_> = body.results().iter().map(|&id| ArrayType::new(body[id].ty.dtype, lanes)).collect();
    let mut results = types.iter().map(reserve::<u64>).collect::<Result<Vec<_>>>()?;

    let arrays = operands.iter().map(Value::to_array).collect::<Result<Vec<_>>>()?;
    let mut starts: Vec<_> = arrays.iter().map(|array| first_elements(array.shape(), lanes).positions()).collect();
    let (registers, starts_now) = (vec![0; automaton.registers.len()], vec![0; arrays.len()]);
    let mut lane = Lane { automaton: &automaton, arrays: &arrays, starts: starts_now, registers, stack: vec![], site };
    for _ in 0..lanes.iter().product() {
        lane.starts.iter_mut().zip(&mut starts).for_each(|(start, all)| *start = all.advance());
        let runs = lane.operand(arrays.len() - 1, 0) != 0;
        if runs {
            lane.run()?;
        }
        let answers = automaton.answers.iter().map(|answer| if runs { lane.registers[answer.0] } else { 0 });
        results.iter_mut().zip(answers).for_each(|(result, answer)| result.push(answer));
    }
    let filled = types.iter().zip(results).map(|(ty, words)| {
        let mut words = words.into_iter();
        generate(ty, &mut || words.next().unwrap_or_default()).map(Value::from)
    });
    filled.collect()
}

/// Where each lane's part starts, in a row-major operand of this shape.
fn first_elements(shape: &[usize], lanes: &[usize]) -> Layout {
    let own: Axes = (0..lanes.len()).filter(|&axis| shape[axis] != 1).collect();
    Layout::row_major(shape).select(&own).broadcast(lanes, &own)
}

struct Lane<'a> {
    automaton: &'a Automaton,
    arrays: &'a [HostArray],
    starts: Vec<usize>,
    registers: Vec<u64>,
    /// For each call under way, the registers that it saved, then the block that it resumes at.
    stack: Vec<u64>,
    site: Site,
}

impl Lane<'_> {
    fn run(&mut self) -> Result<()> {
        let automaton = self.automaton;
        for (number, argument) in automaton.arguments.iter().enumerate() {
            self.registers[argument.0] = self.operand(number, 0);
        }
        let (mut block, mut depth) = (0, 0);
        loop {
            automaton.blocks[block].instructions.iter().try_for_each(|instruction| self.execute(instruction))?;
            block = match automaton.blocks[block].exit {
                Exit::Jump(to) => to,
                Exit::Branch(test, targets) => targets[usize::from(self.read(test) == 0)],
                Exit::Call(_) if depth == MAX_DEPTH => return Err(too_deep(self.site).into()),
                Exit::Call(resume) => {
                    let saved = automaton.saved(resume).map(|register| self.registers[register.0]);
                    self.stack.extend(saved.chain([resume as u64]));
                    depth += 1;
                    0
                }
                Exit::Return => {
                    let Some(resume) = self.stack.pop().map(|block| block as usize) else { return Ok(()) };
                    for register in automaton.saved(resume).rev() {
                        self.registers[register.0] = self.stack.pop().expect("the call saved it");
                    }
                    depth -= 1;
                    resume
                }
            };
        }
    }

    fn execute(&mut self, instruction: &Instruction) -> Result<()> {
        let (register, word) = match instruction {
            Instruction::Move(to, from) => (to, self.read(*from)),
            Instruction::Apply(to, op, operands) => {
                let words = std::array::from_fn(|k| operands.get(k).map_or(0, |&operand| self.read(operand)));
                (to, op.on_words(self.automaton.dtype(operands[operands.len() - 1]), words))
            }
            Instruction::Load(to, source, offset) => match &self.automaton.sources[*source] {
                Source::Capture(number) => (to, self.operand(*number, self.read(*offset) as usize)),
                Source::Constant(array) => (to, word_at(array, self.read(*offset) as usize)),
            },
            Instruction::Check(holds, report) if self.read(*holds) == 0 => return Err(report.clone().into()),
            Instruction::Check(..) => return Ok(()),
        };
        self.registers[register.0] = word;
        Ok(())
    }

    fn read(&self, operand: Operand) -> u64 {
        match operand {
            Operand::Register(register) => self.registers[register.0],
            Operand::Literal(value) | Operand::Size(value) => {
                with_dtype!(value.dtype(), T => value.get::<T>().to_word())
            }
        }
    }

    /// An element of this lane's part of an operand.
    fn operand(&self, number: usize, offset: usize) -> u64 {
        word_at(&self.arrays[number], self.starts[number] + offset)
    }
}

fn word_at(array: &HostArray, position: usize) -> u64 {
    with_dtype!(array.dtype(), T => array.as_slice::<T>()[position].to_word())
}
