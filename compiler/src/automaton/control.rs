//! Lays out a body's branches, loops and calls as blocks.

use std::rc::Rc;

use super::{
    Automaton, Block, Exit, Instruction, Operand, Register, Source,
    elements::{Array, Form, MAX_HELD, index},
};
use crate::{
    error::{Error, ErrorKind, Report, Result},
    graph::{ArrayType, Body, DType, Graph, Id, Loop, LoopOperands, Node, Op, Pointwise, Region, RegionKind, Site},
};

/// An automaton that grows at the end of its last block.
pub(super) struct Assembler {
    pub automaton: Automaton,
    /// The place in the user's program that is being assembled.
    pub site: Site,
}

/// An array whose registers are set in more than one place.
struct Variable {
    registers: Vec<Register>,
    array: Rc<Array>,
}

impl Automaton {
    /// The automaton of the body of a `Recurse` region at `site`, or an error at the first node that it cannot hold.
    pub fn of(body: &Body, site: Site) -> Result<Automaton> {
        let mut assembler = Assembler { automaton: Automaton::default(), site };
        assembler.start_block();
        let mut registers = |ids: &[Id]| ids.iter().map(|&id| assembler.register(body[id].ty.dtype)).collect();
        let (arguments, answers) = (registers(&body.parameters()[..body.arity()]), registers(body.results()));
        (assembler.automaton.arguments, assembler.automaton.answers) = (arguments, answers);

        let mut parameters = assembler.receive(&assembler.automaton.arguments.clone());
        for (number, &id) in body.parameters().iter().enumerate().skip(body.arity()) {
            parameters.push(assembler.stored(Source::Capture(number), &body[id].ty));
        }
        let results = assembler.function(body, &parameters)?;
        assembler.send(&results, &assembler.automaton.answers.clone())?;
        assembler.automaton.find_needs();
        Ok(assembler.automaton)
    }
}

impl Assembler {
    fn function(&mut self, function: &Graph, arguments: &[Rc<Array>]) -> Result<Vec<Rc<Array>>> {
        // A token holds all the results of its node.
        let mut values: Vec<Vec<Rc<Array>>> = Vec::new();
        for ((_, node), uses) in function.nodes().zip(function.use_counts()) {
            let operands = || node.operands.iter().map(|id| values[id.index()][0].clone()).collect::<Vec<_>>();
            self.site = node.site;
            values.push(match &node.op {
                _ if uses == 0 => Vec::new(),
                Op::Parameter(number) => vec![arguments[*number].clone()],
                Op::Output(number, _) => vec![values[node.operands[0].index()][*number].clone()],
                Op::Region(region) => self.region(node, region, &operands())?,
                _ => vec![self.array(node, operands())?],
            });
        }
        Ok(function.results().iter().map(|id| values[id.index()][0].clone()).collect())
    }

    fn region(
        &mut self,
        node: &Node,
        Region { kind, body }: &Region,
        operands: &[Rc<Array>],
    ) -> Result<Vec<Rc<Array>>> {
        match kind {
            RegionKind::Again => {
                self.send(operands, &self.automaton.arguments.clone())?;
                let caller = self.current();
                self.automaton.blocks[caller].exit = Exit::Call(self.start_block());
                Ok(self.receive(&self.automaton.answers.clone()))
            }
            RegionKind::Cond(otherwise) => self.branch([body, otherwise], operands),
            RegionKind::Loop(looping) => self.repeat(looping, body, operands),
            _ => Err(self.unsupported(&node.op)),
        }
    }

    fn branch(&mut self, sides: [&Body; 2], operands: &[Rc<Array>]) -> Result<Vec<Rc<Array>>> {
        let types = sides[0].results().iter().map(|&id| &sides[0][id].ty);
        let results = types.map(|ty| self.variable(ty)).collect::<Result<Vec<_>>>()?;
        let test = self.element(&operands[operands.len() - 1], &[])?;
        let (chooser, mut starts, mut ends) = (self.current(), [0; 2], [0; 2]);
        for (side, function) in sides.into_iter().enumerate() {
            starts[side] = self.start_block();
            let values = self.function(function, operands)?;
            self.assign(&results, &values)?;
            ends[side] = self.current();
        }
        let after = self.start_block();
        self.automaton.blocks[chooser].exit = Exit::Branch(test, starts);
        ends.into_iter().for_each(|end| self.automaton.blocks[end].exit = Exit::Jump(after));
        Ok(arrays(&results))
    }

    fn repeat(&mut self, looping: &Loop, body: &Body, operands: &[Rc<Array>]) -> Result<Vec<Rc<Array>>> {
        let LoopOperands { state: initial, rows, captures, count } = looping.operands(body, operands);
        if body.results().len() > looping.carried {
            return Err(self.refusal("a loop cannot stack its outputs", "carry what is needed in the state"));
        }
        if looping.test.as_ref().is_some_and(|test| test[test.results()[0]].ty.rank() > 0) {
            return Err(self.refusal("the rows of a `vmap` cannot loop apart", "use `fold` in place of `vmap`"));
        }
        let state = initial.iter().map(|array| self.variable(&array.ty)).collect::<Result<Vec<_>>>()?;
        self.assign(&state, initial)?;
        let limits = looping.len.map(Assembler::extent).map(Ok).into_iter();
        let limits = limits.chain(count.map(|count| self.element(count, &[]))).collect::<Result<Vec<_>>>()?;
        let steps = limits.into_iter().reduce(|a, b| self.apply(Pointwise::Minimum, &[a, b]));
        let counter = self.register(DType::I64);
        self.push(Instruction::Move(counter, index(0)));

        let (taken, head) = (Operand::Register(counter), self.current() + 1);
        self.automaton.blocks[head - 1].exit = Exit::Jump(self.start_block());
        let mut guards = Vec::new();
        let mut guard = |this: &mut Self, test| guards.push((this.current(), test, this.start_block()));
        if let Some(steps) = steps {
            let has_more = self.apply(Pointwise::Lt, &[taken, steps]);
            guard(self, has_more);
        }
        let next = self.apply(Pointwise::Add, &[taken, index(1)]);
        let position = steps.filter(|_| looping.reversed).map_or(taken, |all| self.apply(Pointwise::Sub, &[all, next]));
        let row = |array: &Rc<Array>| {
            Array::new(ArrayType::new(array.ty.dtype, &array.ty.shape[1..]), Form::Row(array.clone(), position))
        };
        let arguments = [&arrays(&state), &rows.iter().map(row).collect::<Vec<_>>(), captures].concat();
        if let Some(test) = &looping.test {
            let goes_on = self.function(test, &arguments)?;
            let goes_on = self.element(&goes_on[0], &[])?;
            guard(self, goes_on);
        }
        let results = self.function(body, &arguments)?;
        self.assign(&state, &results)?;
        self.push(Instruction::Move(counter, next));

        let (last, after) = (self.current(), self.start_block());
        self.automaton.blocks[last].exit = Exit::Jump(head);
        for (block, test, inside) in guards {
            self.automaton.blocks[block].exit = Exit::Branch(test, [inside, after]);
        }
        Ok(arrays(&state))
    }

    fn variable(&mut self, ty: &ArrayType) -> Result<Variable> {
        if ty.len() > MAX_HELD {
            let hint = format!("a branch or a loop there passes on arrays of at most {MAX_HELD} elements");
            return Err(self.refusal(&format!("{ty} cannot be stored"), &hint));
        }
        let registers: Vec<_> = (0..ty.len()).map(|_| self.register(ty.dtype)).collect();
        let elements = registers.iter().copied().map(Operand::Register).collect();
        Ok(Variable { registers, array: Array::new(ty.clone(), Form::Held(elements)) })
    }

    fn assign(&mut self, variables: &[Variable], values: &[Rc<Array>]) -> Result<()> {
        self.send(values, &variables.iter().flat_map(|variable| variable.registers.clone()).collect::<Vec<_>>())
    }

    /// Copies the elements of `arrays` to `registers`, reading them all before it writes any.
    fn send(&mut self, arrays: &[Rc<Array>], registers: &[Register]) -> Result<()> {
        let mut elements = Vec::new();
        for array in arrays {
            elements.extend(self.elements(array)?);
        }
        for element in &mut elements {
            if matches!(element, Operand::Register(register) if registers.contains(register)) {
                *element = self.copy(*element);
            }
        }
        registers.iter().zip(elements).for_each(|(&register, element)| self.push(Instruction::Move(register, element)));
        Ok(())
    }

    /// Scalars with the values that `registers` have now.
    fn receive(&mut self, registers: &[Register]) -> Vec<Rc<Array>> {
        let scalar = |&register: &Register| {
            let ty = ArrayType::new(self.automaton.registers[register.0], &[]);
            Array::new(ty, Form::Held(vec![self.copy(Operand::Register(register))]))
        };
        registers.iter().map(scalar).collect()
    }

    fn copy(&mut self, value: Operand) -> Operand {
        let register = self.register(self.automaton.dtype(value));
        self.push(Instruction::Move(register, value));
        Operand::Register(register)
    }

    pub fn register(&mut self, dtype: DType) -> Register {
        self.automaton.registers.push(dtype);
        Register(self.automaton.registers.len() - 1)
    }

    pub fn push(&mut self, instruction: Instruction) {
        let current = self.current();
        self.automaton.blocks[current].instructions.push(instruction);
    }

    fn current(&self) -> usize {
        self.automaton.blocks.len() - 1
    }

    fn start_block(&mut self) -> usize {
        self.automaton.blocks.push(Block::default());
        self.current()
    }

    pub fn unsupported(&self, op: &Op) -> Error {
        self.refusal(
            &format!("`{op}` cannot be computed"),
            "compute it before `recurse`, or with a `fold` over scalars",
        )
    }

    pub fn refusal(&self, what: &str, hint: &str) -> Error {
        let report = Report::new(ErrorKind::Trace, format!("{what} inside `recurse`"));
        report.with_label(self.site, "this is part of the recursive function").with_note(hint).into()
    }
}

fn arrays(variables: &[Variable]) -> Vec<Rc<Array>> {
    variables.iter().map(|variable| variable.array.clone()).collect()
}
