//! Finds the registers that each block needs, and drops the instructions that nothing needs.

use std::collections::BTreeSet;

use super::{Automaton, Block, Exit, Instruction, Operand, Register};

type Registers = BTreeSet<Register>;

impl Automaton {
    pub(super) fn find_needs(&mut self) {
        // Most jumps lead forward, so a backward sweep settles all but loops and calls.
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for position in (0..self.blocks.len()).rev() {
                let mut needs = self.needed_at_exit(&self.blocks[position]);
                self.blocks[position].instructions.iter().rev().for_each(|step| _ = step.pass_back(&mut needs));
                has_grown |= needs.len() > self.blocks[position].needs.len();
                self.blocks[position].needs = needs.into_iter().collect();
            }
        }
        for position in 0..self.blocks.len() {
            let mut needs = self.needed_at_exit(&self.blocks[position]);
            let instructions = &mut self.blocks[position].instructions;
            instructions.reverse();
            instructions.retain(|step| step.pass_back(&mut needs));
            instructions.reverse();
        }
    }

    fn needed_at_exit(&self, block: &Block) -> Registers {
        let needs = |block: usize| self.blocks[block].needs.iter().copied();
        match block.exit {
            Exit::Jump(to) => needs(to).collect(),
            Exit::Branch(test, targets) => targets.into_iter().flat_map(needs).chain(test.register()).collect(),
            Exit::Call(resume) => needs(0).chain(self.saved(resume)).collect(),
            Exit::Return => self.answers.iter().copied().collect(),
        }
    }
}

impl Instruction {
    /// Turns what is needed after it into what is needed before it. Is it needed itself?
    fn pass_back(&self, needs: &mut Registers) -> bool {
        let (is_needed, operands) = match self {
            Instruction::Move(to, x) | Instruction::Load(to, _, x) => (needs.remove(to), std::slice::from_ref(x)),
            Instruction::Apply(to, _, operands) => (needs.remove(to), &operands[..]),
            Instruction::Check(holds, _) => (true, std::slice::from_ref(holds)),
        };
        needs.extend(operands.iter().filter(|_| is_needed).filter_map(|operand| operand.register()));
        is_needed
    }
}

impl Operand {
    fn register(self) -> Option<Register> {
        if let Operand::Register(register) = self { Some(register) } else { None }
    }
}
