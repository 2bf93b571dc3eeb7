//! A kernel of the user's: its outputs are copies of the arrays that they start as.

use super::Planner;
use crate::{
    fuse::Routine,
    graph::{ArrayType, Body, Site, UserLaunch},
    plan::{Action, UserStep},
};

impl Planner<'_> {
    pub(super) fn user_kernel(&mut self, routine: &Routine, launch: &UserLaunch, body: &Body, site: Site) {
        let inputs = routine.operands.len() - body.results().len();
        let mut arrays = Vec::new();
        for (position, (&given, &parameter)) in routine.operands.iter().zip(body.parameters()).enumerate() {
            let ty = &body[parameter].ty;
            let buffer = match position.checked_sub(inputs) {
                // A pointer must point somewhere.
                _ if ty.is_empty() => self.temporary(ArrayType::new(ty.dtype, &[1])),
                None => given,
                Some(number) => {
                    let output = self.output(routine, number, ty);
                    self.push(Action::Copy { from: given, to: output });
                    output
                }
            };
            arrays.push((buffer, ty.dtype));
        }
        if !launch.grid.contains(&0) {
            self.push(Action::UserKernel(Box::new(UserStep { launch: launch.clone(), arrays, site })));
        }
    }
}
