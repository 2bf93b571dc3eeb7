//! Loops whose steps need exchanges. A stencil takes a *round* of several steps on each halo.

use super::{Writer, write};
use crate::{
    graph::{Body, Graph, Id, Loop, Op, Region, RegionKind, Site},
    split::placement::Way,
    staged::{Repeat, Step},
};

impl Writer<'_> {
    /// Adds a loop whose steps need exchanges, as whole rounds and then the steps that are left over.
    pub(super) fn drive(&mut self, token: Id, results: &[(usize, Id)]) {
        let node = &self.graph[token];
        let (Way::Driven(round), Op::Region(Region { kind: RegionKind::Loop(looping), body })) =
            (self.way(token), &node.op)
        else {
            unreachable!("only a loop is driven")
        };
        let mut operands: Vec<_> = node.operands.iter().map(|operand| self.stored[operand].clone()).collect();
        let count = looping.counted.then(|| operands.pop().expect("the count is last"));
        let count = count.map(|count| self.moved(count, &self.team.unsplit(), node.site));
        for state in &mut operands[..looping.carried] {
            *state = self.moved(state.clone(), &self.layout(&state.ty, self.team.axis_for(&state.ty)), node.site);
        }
        self.end_stage();

        let layouts: Vec<_> = operands.iter().map(|operand| operand.layout.clone()).collect();
        let parts = match looping.len {
            Some(len) if round > 1 && len > 0 => {
                // As many rounds as it takes, with halos no deeper than they need.
                let round = len.div_ceil(len.div_ceil(round));
                vec![(round, Some(len / round)), (len % round, Some(1))]
            }
            len => vec![(1, len)],
        };
        for (steps, len) in parts.into_iter().filter(|&(steps, len)| steps > 0 && len != Some(0)) {
            let step =
                write(&repeated(body, looping, steps, node.site), &layouts, &layouts[..looping.carried], self.team);
            let test = looping.test.as_ref().map(|test| write(test, &layouts, &[self.team.unsplit()], self.team));
            self.staged.collected.extend(test.iter().chain([&step]).flat_map(|inner| inner.collected.clone()));
            let state: Vec<_> =
                step.results.iter().map(|next| self.allocate(next.ty.clone(), next.layout.clone())).collect();
            let repeat =
                Repeat { step, test, operands: operands.clone(), len, count: count.clone(), state: state.clone() };
            self.staged.steps.push((Step::Repeat(Box::new(repeat)), Vec::new()));
            operands.splice(..looping.carried, state);
        }
        self.stored.extend(results.iter().map(|&(number, id)| (id, operands[number].clone())));
    }
}

/// The function that takes so many steps of a loop with no rows.
fn repeated(body: &Body, looping: &Loop, steps: usize, site: Site) -> Graph {
    if steps == 1 {
        return Graph::clone(body);
    }
    let mut round = Graph::default();
    let operands: Vec<_> =
        body.parameters().iter().map(|&id| round.add_parameter(body[id].ty.clone(), body[id].site)).collect();
    let results =
        round.at(site).region(RegionKind::Loop(Loop { len: Some(steps), ..looping.clone() }), body, &operands);
    round.set_results(results);
    round
}
