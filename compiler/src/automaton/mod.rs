//! A recursive function as blocks of scalar instructions, which run with a stack of their own.
//!
//! OpenCL C has no recursion, and the host's stack is small. So `cond(n < 2, || 1, || n * again(n - 1))` becomes
//!
//! ```text
//! 0: n = argument; if n < 2 go to 1, else to 2
//! 1: y = 1; go to 4
//! 2: argument = n - 1; save n, go to 0, and resume at 3
//! 3: y = n * answer; go to 4
//! 4: answer = y; return
//! ```
//!
//! The interpreter and the kernel run the same automaton. A frame holds only what is used after its call.
//!
//! Limits: a small array is held in registers. A large one is never stored, so only single elements of it can be read.
//! There is no recursion inside a recursion, and no loop that stacks its outputs.

mod control;
mod elements;
mod liveness;

use smallvec::SmallVec;

use crate::{
    error::{ErrorKind, Report},
    graph::{DType, HostArray, Pointwise, Scalar, Site},
};

/// The most calls of `again` that may be under way at once.
pub const MAX_DEPTH: u32 = 1_000_000;

/// One lane's program. It starts at the first block.
#[derive(Debug, Default)]
pub struct Automaton {
    /// The type of each register.
    pub registers: Vec<DType>,
    /// The registers that a caller sets. Only the first block reads them.
    pub arguments: Vec<Register>,
    /// The registers that are set before a return. Only the block that resumes reads them.
    pub answers: Vec<Register>,
    /// The arrays that it reads.
    pub sources: Vec<Source>,
    /// Its code.
    pub blocks: Vec<Block>,
}

/// A position in [`Automaton::registers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Register(pub usize);

/// A row-major array.
#[derive(Debug)]
pub enum Source {
    /// This lane's part of the region's operand of this number.
    Capture(usize),
    /// An array that the program holds.
    Constant(HostArray),
}

/// What an instruction reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operand {
    /// A register.
    Register(Register),
    /// A number in the kernel's text.
    Literal(Scalar),
    /// A number that follows from the shapes, and comes with the launch.
    Size(Scalar),
}

/// Instructions that run one after another.
#[derive(Debug, Default)]
pub struct Block {
    /// The instructions.
    pub instructions: Vec<Instruction>,
    /// What follows them.
    pub exit: Exit,
    /// The registers whose values it or a later block of the same call needs.
    pub needs: Vec<Register>,
}

/// One step.
#[derive(Debug)]
pub enum Instruction {
    /// Copies a value to a register.
    Move(Register, Operand),
    /// Sets a register to the result of a pointwise operation.
    Apply(Register, Pointwise, SmallVec<[Operand; 3]>),
    /// Sets a register to the element at an offset, which is in range, of the source at this position.
    Load(Register, usize, Operand),
    /// Ends the lane with a fault unless the operand is true.
    Check(Operand, Report),
}

/// The end of a block. Blocks are named by their positions.
#[derive(Clone, Copy, Debug, Default)]
pub enum Exit {
    /// Goes on at a block.
    Jump(usize),
    /// Goes on at the first block if the operand is true, and else at the second.
    Branch(Operand, [usize; 2]),
    /// Pushes a frame and goes on at the first block. The return is to this one.
    Call(usize),
    /// Pops a frame and resumes its block. With no frame the lane is finished.
    #[default]
    Return,
}

impl Automaton {
    /// The type of an operand.
    pub fn dtype(&self, operand: Operand) -> DType {
        match operand {
            Operand::Register(register) => self.registers[register.0],
            Operand::Literal(value) | Operand::Size(value) => value.dtype(),
        }
    }

    /// What the frame of a call holds, besides the block that it resumes at.
    pub fn saved(&self, resume: usize) -> impl DoubleEndedIterator<Item = Register> {
        self.blocks[resume].needs.iter().copied().filter(|register| !self.answers.contains(register))
    }
}

/// The fault of a call that would exceed [`MAX_DEPTH`].
pub fn too_deep(site: Site) -> Report {
    Report::new(ErrorKind::Fault, format!("a recursion went more than {MAX_DEPTH} calls deep"))
        .with_label(site, "in this function")
        .with_note("`select` computes both sides: only a `cond` or a loop around `again` can end a recursion")
}
