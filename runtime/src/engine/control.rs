//! Loops and branches that the host drives. Only a count or a condition that the device computes makes it wait.

use arraze_compiler::{
    error::Result,
    plan::{Branch, BufferId, Loop},
};

use super::call::{Call, Frame, Value, Values};

/// A loop with a test looks for a fault once in so many steps: one that has been fed nonsense may never end.
const STEPS_BETWEEN_LOOKS: usize = 64;

impl Call<'_> {
    pub(super) fn run_loop(&mut self, frame: &mut Frame, looping: &Loop) -> Result<()> {
        let mut limit = looping.len.unwrap_or(usize::MAX);
        if let Some(count) = looping.count {
            let count = usize::try_from(self.read::<i64>(&frame.buffers[count.0], 1)?[0]).unwrap_or(0);
            limit = if looping.len.is_none() && count > STEPS_BETWEEN_LOOKS && self.has_fault()? {
                0
            } else {
                limit.min(count)
            };
        }
        let mut stacks = Values::new();
        for &id in &looping.stacks {
            stacks.push(frame.provide(id).clone());
            if Some(limit) != looping.len {
                self.clear(&frame.buffers[id.0], frame.procedure.buffers[id.0].ty.bytes())?;
            }
        }
        let mut state = frame.values(&looping.operands[..looping.state.len()]);
        let shared = frame.values(&looping.operands[looping.state.len()..]);
        for step in 0..limit {
            let mut arguments: Values = state.iter().chain(&shared).cloned().collect();
            if let Some(test) = &looping.test {
                let mut answers = self.run(test, arguments.clone(), 0, false)?;
                if !self.read::<bool>(&answers.remove(0), 1)?[0]
                    || (step + 1) % STEPS_BETWEEN_LOOKS == 0 && self.has_fault()?
                {
                    break;
                }
                arguments.extend(answers);
            }
            arguments.extend(stacks.iter().cloned());
            // The step may now reuse each array of the state after its last use.
            drop(state);
            state =
                self.run(&looping.step, arguments, if looping.reversed { limit - 1 - step } else { step }, false)?;
            self.keep_pace()?;
        }
        for (value, id) in state.into_iter().zip(&looping.state).filter_map(|(value, id)| Some((value, (*id)?))) {
            self.define(frame, id, value)?;
        }
        Ok(())
    }

    pub(super) fn run_branch(&mut self, frame: &mut Frame, branch: &Branch) -> Result<()> {
        let side = if self.read(&frame.buffers[branch.test.0], 1)?[0] { &branch.then } else { &branch.otherwise };
        let results = self.run(side, frame.values(&branch.operands), 0, false)?;
        branch.results.iter().zip(results).try_for_each(|(&id, value)| self.define(frame, id, value))
    }

    /// Makes an array the buffer `id`. It is copied only if it is the caller's own memory, as after no step at all.
    fn define(&mut self, frame: &mut Frame, id: BufferId, array: Value) -> Result<()> {
        if let Value::InPlace(_) | Value::Lent(_) = array {
            let bytes = frame.procedure.buffers[id.0].ty.bytes();
            return self.copy(&array, frame.provide(id), bytes);
        }
        frame.buffers[id.0] = array;
        Ok(())
    }

    /// Waits to see whether the call is spoiled already.
    fn has_fault(&self) -> Result<bool> {
        self.status.as_ref().map_or(Ok(false), |status| Ok(status.look(self.engine.behind_work())?.is_some()))
    }
}
