//! Loops and branches that the host drives. Each body is planned once, however often it runs.
//!
//! A step's rows are never copied. Its kernels are given the whole arrays, and start by moving their pointers:
//!
//! ```text
//! in0 = in0 + in0_row;
//! ```
//!
//! The state lives in fresh buffers after each step, which the pool turns into two sets that alternate.

use super::Planner;
use crate::{
    error::Result,
    fuse::Routine,
    graph::{self, ArrayType, Body, Builder, DType, Graph, Id, Pointwise, Reducer, Site},
    kernel::{Expr, ExprKind, IndexOp, Kernel, Role, Statement, Var, Variable},
    lower::lower,
    plan::{Action, Argument, Branch, Buffer, Loop, Origin, Passing},
    target::Rewriting,
};

impl Planner<'_> {
    pub(super) fn host_loop(
        &mut self,
        routine: &Routine,
        looping: &graph::Loop,
        body: &Body,
        site: Site,
    ) -> Result<()> {
        let (carried, arity) = (looping.carried, body.arity());
        let operands = routine.operands[..body.parameters().len()].to_vec();
        let row_or_whole = |number| if (carried..arity).contains(&number) { Passing::Row } else { Passing::Dense };
        let mut passing: Vec<_> = (0..operands.len()).map(row_or_whole).collect();
        let stacks: Vec<_> = routine.outputs.iter().copied().filter(|&(number, _)| number >= carried).collect();

        // Where there are several lanes, the test tells the step which of them go on.
        let lanes = looping.test.as_ref().map(|test| test[test.results()[0]].ty.clone()).filter(|ty| ty.len() != 1);
        let plan_test = |test: &Body| {
            let test = derived(test, &[], site, |b, _, results| {
                let all_axes: Vec<_> = (0..b.ty(results[0]).rank()).collect();
                let any = b.reduce(Reducer::Max, results[0], &all_axes);
                [any].into_iter().chain(lanes.as_ref().map(|_| results[0])).collect()
            });
            self.procedure(&test, &passing)
        };
        let test = looping.test.as_ref().map(plan_test).transpose()?;

        let step = derived(body, lanes.as_slice(), site, |b, parameters, results| {
            let mut next = results[..carried].to_vec();
            if lanes.is_some() {
                next = b.select_each(parameters[parameters.len() - 1], &next, &parameters[..carried]);
            }
            next.extend(stacks.iter().map(|&(number, _)| unshared(b, results[number])));
            next
        });
        passing.extend(lanes.map(|_| Passing::Dense));
        let step = self.stacking_procedure(&step, &passing, stacks.len())?;
        self.push(Action::Loop(Box::new(Loop {
            step,
            test,
            operands,
            len: looping.len,
            count: looping.counted.then(|| routine.operands[routine.operands.len() - 1]),
            reversed: looping.reversed,
            state: (0..carried).map(|number| routine.output(number)).collect(),
            stacks: stacks.into_iter().map(|(_, buffer)| buffer).collect(),
        })));
        Ok(())
    }

    pub(super) fn branch(&mut self, routine: &Routine, [then, otherwise]: [&Body; 2], site: Site) -> Result<()> {
        let (&test, operands) = routine.operands.split_last().expect("a branch has a test");
        let mut plan = |side: &Body| {
            let used =
                derived(side, &[], site, |_, _, all| routine.outputs.iter().map(|&(number, _)| all[number]).collect());
            self.procedure(&used, &vec![Passing::Dense; operands.len()])
        };
        let (then, otherwise) = (plan(then)?, plan(otherwise)?);
        let results = routine.outputs.iter().map(|&(_, buffer)| buffer).collect();
        self.push(Action::Branch(Box::new(Branch { test, then, otherwise, operands: operands.to_vec(), results })));
        Ok(())
    }
}

/// `body` with `more` parameters, returning what `finish` makes of all its parameters and the body's results.
fn derived(
    body: &Graph,
    more: &[ArrayType],
    site: Site,
    finish: impl FnOnce(&mut Builder, &[Id], &[Id]) -> Vec<Id>,
) -> Graph {
    let mut graph = Graph::default();
    let types = body.parameters().iter().map(|&id| &body[id].ty).chain(more);
    let parameters: Vec<_> = types.map(|ty| graph.add_parameter(ty.clone(), site)).collect();
    let results = graph.at(site).inline(body, &parameters);
    let results = finish(&mut graph.at(site), &parameters, &results);
    graph.set_results(results);
    // The body is lowered already; this sees to what was added, and to what is now dead.
    lower(&graph, Rewriting::Exact)
}

/// A copy of `x` that nothing else uses, so that its buffer can be a row of a stack.
fn unshared(b: &mut Builder, mut x: Id) -> Id {
    let known = b.graph.nodes().len();
    while b.graph.nodes().len() == known {
        x = b.apply(Pointwise::Barrier, &[x]);
    }
    x
}

/// Makes a kernel move to the step's row in each of its buffers that is one.
pub(super) fn seek_rows(kernel: &mut Kernel, buffers: &[Buffer]) {
    let mut moves = Vec::new();
    for (position, Variable { name, ty, role }) in kernel.variables.clone().into_iter().enumerate() {
        if let Role::Input(Argument::Buffer(id)) | Role::Output(Argument::Buffer(id)) = role
            && let Origin::Row(_) = buffers[id.0].origin
        {
            let (pointer, start) = (Var(position), Var(kernel.variables.len()));
            let role = Role::Number(Argument::RowStart(id));
            kernel.variables.push(Variable { name: format!("{name}_row"), ty: DType::I64.into(), role });
            let [whole, start] = [Expr::new(ty, ExprKind::Var(pointer)), Expr::new(DType::I64, ExprKind::Var(start))];
            moves.push(Statement::Assign(pointer, Expr::new(ty, ExprKind::Index(IndexOp::Add, whole, start))));
        }
    }
    kernel.body.splice(..0, moves);
}
