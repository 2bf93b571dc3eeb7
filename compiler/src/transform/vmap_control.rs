//! `vmap` of loops and branches.
//!
//! Where all rows take the same steps, or the same branch, the region stays as it is and its body is mapped. Otherwise
//! each row becomes a lane of the loop, or both branches run, and what a row would not have run raises no fault in it.

use super::{
    dependence::{reached, spread},
    function,
    vmap::{Rows, Value},
};
use crate::{
    error::Result,
    graph::{
        Axes, Body, Builder, DType, Graph, Id, Loop, LoopOperands, Op, OpenLoop, Pointwise, Reducer, Scalar, Scope,
    },
};

impl Rows {
    pub(super) fn branch(self, builder: &mut Builder, sides: [&Body; 2], operands: &[Value]) -> Result<Vec<Value>> {
        let test = operands[operands.len() - 1];
        if test.batched {
            return self.map_built(builder, operands, |b, operands| b.cond_as_select(sides[0], sides[1], operands));
        }
        let scope = Scope::open(builder, []);
        let [then, otherwise] =
            [self.map(builder.graph, sides[0], operands)?, self.map(builder.graph, sides[1], operands)?];
        let batched: Vec<bool> = then.iter().zip(&otherwise).map(|(a, b)| a.batched || b.batched).collect();
        let (then, otherwise) = (self.conform(builder, &then, &batched)?, self.conform(builder, &otherwise, &batched)?);
        Ok(values(&builder.cond(scope, test.id, &then, &otherwise), &batched))
    }

    pub(super) fn repeat(
        self,
        builder: &mut Builder,
        looping: &Loop,
        body: &Body,
        all: &[Value],
    ) -> Result<Vec<Value>> {
        let LoopOperands { state, rows, captures, count } = looping.operands(body, all);
        if let Some(&count) = count.filter(|count| count.batched) {
            let most = match self.0 {
                0 => builder.full(&[], Scalar::zero(DType::I64)),
                _ => builder.reduce(Reducer::Max, count.id, &[0]),
            };
            let operands = [all, &[Value { id: most, batched: false }]].concat();
            return self.map_built(builder, &operands, |b, operands| counting_inside(b, looping, body, operands));
        }

        let mut batched: Vec<bool> = all.iter().map(|operand| operand.batched).collect();
        spread(looping, body, &mut batched, &|_| true);
        // Lanes lead the state, so a loop that has some already gains the rows as more.
        let has_lanes = looping
            .test
            .as_ref()
            .is_some_and(|test| reached(test, &batched, &|_| true)[0] || test[test.results()[0]].ty.rank() > 0);
        batched[..state.len()].iter_mut().for_each(|batched| *batched |= has_lanes);
        let results_batched = spread(looping, body, &mut batched, &|_| true);

        let initial = self.conform(builder, state, &batched)?;
        let arrays: Vec<Id> = rows.iter().map(|&array| swap_first_axes(builder, array)).collect();
        let open = OpenLoop::new(builder, &initial, &arrays);
        let arguments = [&values(&[open.state(), open.row()].concat(), &batched), captures].concat();
        let (test, results) = match &looping.test {
            Some(test) => {
                let goes_on = self.map(builder.graph, test, &arguments)?;
                let results = self.map_built(builder, &arguments, |b, arguments| {
                    // A test that spans lanes has masked the body already; only its dependence on the row is new.
                    let live = b.inline(test, arguments)[0];
                    if has_lanes && b.ty(live).rank() == 0 {
                        b.inline_if(body, arguments, live)
                    } else {
                        b.inline(body, arguments)
                    }
                })?;
                (Some(self.conform(builder, &goes_on, &[has_lanes])?[0]), results)
            }
            None => (None, self.map(builder.graph, body, &arguments)?),
        };
        let results = self.conform(builder, &results, &results_batched)?;
        for &stacked in &results[state.len()..] {
            Rows(looping.len.unwrap_or(0)).check(builder, Value { id: stacked, batched: false })?;
        }
        let outputs = open.close(builder, looping.steps(count.map(|count| count.id)), test, &results);
        let mut outputs = values(&outputs, &results_batched);
        outputs[state.len()..].iter_mut().for_each(|stack| stack.id = swap_first_axes(builder, *stack));
        Ok(outputs)
    }

    /// Maps the function of one row that `build` makes.
    fn map_built(
        self,
        builder: &mut Builder,
        operands: &[Value],
        build: impl FnOnce(&mut Builder, &[Id]) -> Vec<Id>,
    ) -> Result<Vec<Value>> {
        let row = |operand: &Value| {
            let mut ty = builder.ty(operand.id).clone();
            ty.shape.drain(..usize::from(operand.batched));
            (ty, builder.site)
        };
        let built: Graph =
            function(operands.iter().map(row), |graph, parameters| Ok(build(&mut graph.at(builder.site), parameters)))?;
        self.map(builder.graph, &built, operands)
    }

    /// The nodes of `values`, stacked where they are to be `batched`.
    fn conform(self, builder: &mut Builder, values: &[Value], batched: &[bool]) -> Result<Vec<Id>> {
        let conform = |(&value, &batched): (&Value, &bool)| {
            if batched { self.check(builder, value).map(|()| self.stacked(builder, value)) } else { Ok(value.id) }
        };
        values.iter().zip(batched).map(conform).collect()
    }
}

fn values(ids: &[Id], batched: &[bool]) -> Vec<Value> {
    ids.iter().zip(batched).map(|(&id, &batched)| Value { id, batched }).collect()
}

/// A loop runs along the first axis, and so does `vmap`.
fn swap_first_axes(builder: &mut Builder, array: Value) -> Id {
    let order: Axes = [1, 0].into_iter().chain(2..builder.ty(array.id).rank()).collect();
    if array.batched { builder.permute(array.id, &order) } else { array.id }
}

/// A loop that has no test, with its count moved inside. The last operand is a new one, which no row's count exceeds.
fn counting_inside(b: &mut Builder, looping: &Loop, body: &Body, operands: &[Id]) -> Vec<Id> {
    let LoopOperands { state, rows, captures, .. } = looping.operands(body, operands);
    let (count, most) = (operands[operands.len() - 2], operands[operands.len() - 1]);
    let has_rows = !rows.is_empty() || body.results().len() > state.len();
    if let Some(len) = looping.len.filter(|_| has_rows) {
        let positions = b.add(Op::Iota(len), &[]);
        let open = OpenLoop::new(b, state, &[rows, &[positions]].concat());
        let (row, position) = open.row().split_at(rows.len());
        let live = b.apply(Pointwise::Lt, &[position[0], count]);
        let results = b.inline_if(body, &[open.state(), row, captures].concat(), live);
        let zeros = results[state.len()..].iter().map(|&row| b.full_like(row, 0.0));
        let idle: Vec<Id> = open.state().iter().copied().chain(zeros).collect();
        let results = b.select_each(live, &results, &idle);
        return open.close(b, looping.steps(Some(most)), None, &results);
    }

    let open = OpenLoop::new(b, &[state, &[count]].concat(), &[]);
    let (current, left) = (&open.state()[..state.len()], open.state()[state.len()]);
    let arguments = [current, captures].concat();
    let (none, one) = (b.full_like(left, 0.0), b.full_like(left, 1.0));
    let goes_on = b.apply(Pointwise::Lt, &[none, left]);
    let mut results = b.inline(body, &arguments);
    results.push(b.apply(Pointwise::Sub, &[left, one]));
    let mut outputs = open.close(b, looping.steps(None), Some(goes_on), &results);
    outputs.pop();
    outputs
}
