//! Loops and branches, by interpreting their bodies again and again.

use super::{Value, assemble, generate, layout::Layout, pointwise, run};
use crate::{
    error::Result,
    graph::{ArrayType, Axes, Body, Loop, LoopOperands, Pointwise, Range},
};

/// The results of the branch that the last of `operands` chooses.
pub fn branch(then: &Body, otherwise: &Body, operands: &[Value]) -> Result<Vec<Value>> {
    run(if any(&operands[operands.len() - 1]) { then } else { otherwise }, operands)
}

/// The last state of a loop, then its stacks.
pub fn repeat(looping: &Loop, body: &Body, operands: &[Value]) -> Result<Vec<Value>> {
    let LoopOperands { state, rows, captures, count } = looping.operands(body, operands);
    let count = count.map(|count| usize::try_from(count.reader().read() as i64).unwrap_or(0));
    let steps = looping.len.into_iter().chain(count).min().unwrap_or(usize::MAX);

    let mut state = state.to_vec();
    let mut stacks = vec![Vec::new(); body.results().len() - looping.carried];
    for step in 0..steps {
        let position = if looping.reversed { steps - 1 - step } else { step };
        let row = rows.iter().map(|array| array.viewed(row_of(array.layout.clone(), position)));
        let arguments: Vec<Value> = state.iter().cloned().chain(row).chain(captures.iter().cloned()).collect();
        let lanes = looping.test.as_ref().map(|test| run(test, &arguments)).transpose()?.into_iter().flatten().next();
        if lanes.as_ref().is_some_and(|lanes| !any(lanes)) {
            break;
        }
        let mut results = run(body, &arguments)?.into_iter();
        for (old, new) in state.iter_mut().zip(&mut results) {
            *old = match &lanes {
                Some(lanes) => step_lanes(lanes, &new, old)?,
                None => new,
            };
        }
        stacks.iter_mut().zip(results).for_each(|(stack, row)| stack.push((position, row)));
    }

    for (rows, &id) in stacks.into_iter().zip(&body.results()[looping.carried..]) {
        let ty = ArrayType::new(body[id].ty.dtype, &[looping.len.as_slice(), &body[id].ty.shape].concat());
        let mut pieces = rows.into_iter().map(|(position, row)| (row_of(Layout::row_major(&ty.shape), position), row));
        state.push(if ty.is_empty() { generate(&ty, &mut || 0) } else { assemble(&ty, &mut pieces) }?.into());
    }
    Ok(state)
}

fn row_of(layout: Layout, position: usize) -> Layout {
    let axes: Axes = (1..layout.shape.len()).collect();
    layout.slice_axis(0, Range::new(position, 1)).select(&axes)
}

fn any(mask: &Value) -> bool {
    let mut reader = mask.reader();
    (0..mask.layout.len()).any(|_| reader.read() != 0)
}

/// `new` in the lanes that go on, and `old` in the others.
fn step_lanes(lanes: &Value, new: &Value, old: &Value) -> Result<Value> {
    let ty = ArrayType::new(old.dtype(), &old.layout.shape);
    if lanes.layout.shape.is_empty() || ty.is_empty() {
        return Ok(new.clone());
    }
    let lanes = lanes.viewed(lanes.layout.broadcast(&ty.shape, &(0..lanes.layout.shape.len()).collect::<Axes>()));
    pointwise(Pointwise::Select, &[&lanes, new, old], &ty)
}
