//! Runs a staged function, wherever its members are and however they exchange blocks.
//!
//! Every process of a cluster takes the same steps in the same order, and holds only its own members' blocks.

use crate::{
    error::Result,
    graph::Scalar,
    staged::{Repeat, Slot, Spread, Stage, Staged, Step, Task, Transfer},
};

/// Each member's block of an array, if it has one and is in this process.
pub type Blocks<B> = Vec<Option<B>>;

/// A team at work.
pub trait Members {
    /// An array that one member holds.
    type Block: Clone;

    /// Whether a member is in this process.
    fn is_here(&self, member: usize) -> bool;

    /// The results of tasks that do not depend on each other, each for its arguments. All are of members here.
    fn compute(&self, tasks: Vec<(&Task, Vec<Self::Block>)>) -> Result<Vec<Vec<Self::Block>>>;

    /// Carries out the transfers, each of which comes with its source if that is here, and calls `meanwhile` once.
    ///
    /// It gives a copy for each transfer whose receiver is here.
    fn exchange(
        &self,
        transfers: Vec<(&Transfer, Option<Self::Block>)>,
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Blocks<Self::Block>>;

    /// The fault of any member, in any process, after a stage that may raise one. These are the stage's results here.
    fn check(&self, results: Vec<Self::Block>) -> Result<()>;

    /// The first member's number, in every process. A loop's steps depend on it.
    fn decide(&self, number: Blocks<Self::Block>) -> Result<Scalar>;
}

/// The results of `function`, whose arguments are laid out as its parameters are.
pub fn execute<M: Members>(
    function: &Staged,
    members: &M,
    arguments: Vec<Blocks<M::Block>>,
) -> Result<Vec<Blocks<M::Block>>> {
    let mut frame = Frame { members, slots: vec![None; function.slots] };
    frame.define(&function.parameters, arguments);
    for (step, last_uses) in &function.steps {
        match step {
            Step::Stage(stage) => frame.stage(stage)?,
            Step::Repeat(repeat) => frame.repeat(repeat)?,
        }
        last_uses.iter().for_each(|slot| frame.slots[slot.0] = None);
    }
    Ok(function.results.iter().map(|result| frame.blocks(result)).collect())
}

struct Frame<'m, M: Members> {
    members: &'m M,
    slots: Blocks<M::Block>,
}

impl<M: Members> Frame<'_, M> {
    fn stage(&mut self, Stage { transfers, tasks, early }: &Stage) -> Result<()> {
        let (members, (early, late)) = (self.members, tasks.split_at(*early));
        let sources = transfers.iter().map(|transfer| (transfer, self.slots[transfer.source.0].clone())).collect();
        let copies = members.exchange(sources, &mut || self.compute(early))?;
        transfers.iter().zip(copies).for_each(|(transfer, copy)| self.slots[transfer.copy.0] = copy);
        self.compute(late)?;
        // A fault spoils every result, even one that takes no block from the member that met it.
        let doubted: Vec<_> = tasks.iter().filter(|task| task.graph.may_fail()).collect();
        if !doubted.is_empty() {
            let results = doubted.iter().flat_map(|task| &task.outputs);
            members.check(results.filter_map(|slot| self.slots[slot.0].clone()).collect())?;
        }
        Ok(())
    }

    fn compute(&mut self, tasks: &[Task]) -> Result<()> {
        let here: Vec<_> = tasks.iter().filter(|task| self.members.is_here(task.member)).collect();
        if here.is_empty() {
            return Ok(());
        }
        let block = |slot: &Slot| self.slots[slot.0].clone().expect("a task's member holds its inputs");
        let calls = here.iter().map(|&task| (task, task.inputs.iter().map(block).collect())).collect();
        for (task, results) in here.iter().zip(self.members.compute(calls)?) {
            task.outputs.iter().zip(results).for_each(|(slot, block)| self.slots[slot.0] = Some(block));
        }
        Ok(())
    }

    fn repeat(&mut self, Repeat { step, test, operands, len, count, state }: &Repeat) -> Result<()> {
        let mut limit = len.unwrap_or(usize::MAX);
        if let Some(count) = count {
            limit = limit.min(usize::try_from(self.members.decide(self.blocks(count))?.get::<i64>()).unwrap_or(0));
        }
        let mut arguments: Vec<_> = operands.iter().map(|operand| self.blocks(operand)).collect();
        for _ in 0..limit {
            if let Some(test) = test
                && !self.members.decide(execute(test, self.members, arguments.clone())?.remove(0))?.get::<bool>()
            {
                break;
            }
            let shared = arguments[state.len()..].to_vec();
            arguments = execute(step, self.members, arguments)?;
            arguments.extend(shared);
        }
        self.define(state, arguments);
        Ok(())
    }

    fn blocks(&self, array: &Spread) -> Blocks<M::Block> {
        array.slots.iter().map(|slot| self.slots[(*slot)?.0].clone()).collect()
    }

    fn define(&mut self, arrays: &[Spread], values: Vec<Blocks<M::Block>>) {
        for (array, blocks) in arrays.iter().zip(values) {
            for (slot, block) in array.slots.iter().zip(blocks).filter_map(|(slot, block)| Some(((*slot)?, block))) {
                self.slots[slot.0] = block;
            }
        }
    }
}
