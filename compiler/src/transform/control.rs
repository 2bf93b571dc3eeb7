//! Derivatives of loops and branches.
//!
//! In forward mode a loop carries and stacks tangents beside its values. In reverse it stacks the state that each step
//! began with, and a second loop goes back over those, computing each step again on the way to its cotangents.
//! `segments` first cuts up a loop whose states would not fit. A branch is computed again in the same way.

use super::{
    algebra::{Flow, instantiate},
    dependence::{needed, reached, spread},
    jvp::{Dual, Mode, is_differentiable, pullback, push},
    pick, positions, segments,
    transpose::pull,
};
use crate::{
    error::Result,
    graph::{Body, Builder, Id, Loop, LoopOperands, Op, OpenLoop, Pointwise, Region, RegionKind, Scope, Steps},
};

/// The results of a loop with their tangents.
pub fn through_loop(
    builder: &mut Builder,
    looping: &Loop,
    body: &Body,
    operands: &[Dual],
    mode: Mode,
) -> Result<Vec<Dual>> {
    let values = Dual::values(operands);
    let mut varies: Vec<bool> = operands.iter().map(|operand| operand.tangent.is_some()).collect();
    let results_vary = spread(looping, body, &mut varies, &is_differentiable);
    if mode == Mode::Forward {
        return carrying_tangents(builder, looping, body, operands, [&varies, &results_vary]);
    }
    if let Some(cut) = segments::cut(builder, looping, body, &values)? {
        return push(builder.graph, &cut, operands, mode);
    }

    let LoopOperands { state, rows, captures, count } = looping.operands(body, &values);
    let open = OpenLoop::new(builder, state, rows);
    let mut results = builder.inline(body, &[open.state(), open.row(), captures].concat());
    results.extend(if looping.is_short { &[] } else { open.state() });
    let mut outputs = open.close(builder, looping.steps(count.copied()), None, &results);
    let states = outputs.split_off(body.results().len());
    let region = Region { kind: RegionKind::Loop(looping.clone()), body: body.clone() };
    Ok(only_where(&outputs, pullback(builder, region, operands, &states), &results_vary))
}

fn carrying_tangents(
    builder: &mut Builder,
    looping: &Loop,
    body: &Body,
    operands: &[Dual],
    [varies, results_vary]: [&[bool]; 2],
) -> Result<Vec<Dual>> {
    let LoopOperands { state, rows, captures, count } = looping.operands(body, operands);
    let masked = is_masked(body, operands.iter().map(|operand| operand.tangent));
    let (state_varies, rows_vary) = varies.split_at(state.len());
    let (initial, arrays) = (flattened(builder, state, state_varies), flattened(builder, rows, rows_vary));
    let open = OpenLoop::new(builder, &initial, &arrays);
    let arguments = [paired(&[open.state(), open.row()].concat(), &varies[..body.arity()], masked), captures.into()];
    let arguments = arguments.concat();
    let test = looping.test.as_ref().map(|test| builder.inline(test, &Dual::values(&arguments))[0]);
    let results = push(builder.graph, body, &arguments, Mode::Forward)?;
    let results = flattened(builder, &results, results_vary);
    let outputs = open.close(builder, looping.steps(count.map(|count| count.value)), test, &results);
    Ok(paired(&outputs, results_vary, masked))
}

/// The cotangents of a loop's operands, given the stacked `states` and the cotangents of its results.
pub fn back_through_loop(
    builder: &mut Builder,
    (looping, body): (&Loop, &Body),
    [operands, states]: [&[Id]; 2],
    active: &[bool],
    seeds: &[Option<Flow>],
) -> Result<Vec<Option<Flow>>> {
    let LoopOperands { state, rows, captures, count } = looping.operands(body, operands);
    let seeded = positions(seeds.iter().map(Option::is_some));
    let mut wanted = active[..body.parameters().len()].to_vec();
    spread(looping, body, &mut wanted, &is_differentiable);
    wanted
        .iter_mut()
        .zip(needed(looping, body, &seeded, &is_differentiable))
        .for_each(|(varies, needed)| *varies &= needed);
    let masked = is_masked(body, seeds.iter().copied());

    // The cotangents of the state go back from step to step, those of the captures add up, and those of rows are stacked.
    let is_row = |k: &usize| (state.len()..body.arity()).contains(k);
    let (stacked, carried): (Vec<_>, Vec<_>) = positions(wanted.iter().copied()).into_iter().partition(is_row);
    let first = |&k: &usize| {
        instantiate(builder, seeds[..state.len()].get(k).copied().flatten(), &body[body.parameters()[k]].ty)
    };
    let mut initial: Vec<Id> = carried.iter().map(first).collect();
    initial.extend(count.filter(|_| looping.is_short));
    let stack_seeds = seeds[state.len()..].iter().flatten().map(|seed| seed.id).collect();
    let open = OpenLoop::new(builder, &initial, &[states.to_vec(), rows.to_vec(), stack_seeds].concat());

    let (point, mut row_seeds) =
        (&open.row()[..states.len() + rows.len()], open.row()[states.len() + rows.len()..].iter());
    let earlier_steps = open.state().get(carried.len()).map(|&left| {
        let one = builder.full_like(left, 1.0);
        builder.apply(Pointwise::Sub, &[left, one])
    });
    let point = match earlier_steps {
        Some(count) => segments::advanced(builder, body, state, captures, count),
        None => point.to_vec(),
    };
    let mut step_seeds = vec![None; state.len()];
    step_seeds.extend(
        seeds[state.len()..].iter().map(|seed| seed.and_then(|seed| Some(Flow { id: *row_seeds.next()?, ..seed }))),
    );
    for (&k, &id) in carried.iter().zip(open.state()).filter(|&(&k, _)| k < state.len()) {
        step_seeds[k] = Some(Flow { id, masked });
    }
    let shares = pull(builder, body, &[&point, captures].concat(), &wanted, &step_seeds)?;

    let share = |builder: &mut Builder, k: usize| instantiate(builder, shares[k], &body[body.parameters()[k]].ty);
    let mut results = Vec::new();
    for (&k, &so_far) in carried.iter().zip(open.state()) {
        let share = share(builder, k);
        results.push(if k < state.len() { share } else { builder.apply(Pointwise::Add, &[so_far, share]) });
    }
    results.extend(earlier_steps);
    results.extend(stacked.iter().map(|&k| share(builder, k)));
    let steps = Steps { reversed: !looping.reversed, ..looping.steps(count.copied()) };
    let outputs = open.close(builder, steps, None, &results);

    let mut cotangents = vec![None; operands.len()];
    let outputs = carried.iter().zip(&outputs).chain(stacked.iter().zip(&outputs[initial.len()..]));
    outputs.for_each(|(&k, &id)| cotangents[k] = Some(Flow { id, masked }));
    Ok(cotangents)
}

/// The results of a branch with their tangents.
pub fn through_branch(builder: &mut Builder, sides: [&Body; 2], operands: &[Dual], mode: Mode) -> Result<Vec<Dual>> {
    let varies: Vec<bool> = operands.iter().map(|operand| operand.tangent.is_some()).collect();
    let [first, second] = sides.map(|side| reached(side, &varies, &is_differentiable));
    let results_vary: Vec<bool> = first.iter().zip(second).map(|(first, second)| first | second).collect();
    if mode == Mode::Reverse {
        let region = Region { kind: RegionKind::Cond(sides[1].clone()), body: sides[0].clone() };
        let outputs = builder.region(region.kind.clone(), sides[0], &Dual::values(operands));
        return Ok(only_where(&outputs, pullback(builder, region, operands, &[]), &results_vary));
    }
    let scope = Scope::open(builder, []);
    let [then, otherwise] = sides.map(|side| {
        let results = push(builder.graph, side, operands, mode)?;
        Result::<_>::Ok(flattened(builder, &results, &results_vary))
    });
    let outputs = builder.cond(scope, operands[operands.len() - 1].value, &then?, &otherwise?);
    Ok(paired(&outputs, &results_vary, true))
}

/// The cotangents of a branch's operands. They are masked, since what only the other side uses gets zeros.
pub fn back_through_branch(
    builder: &mut Builder,
    sides: [&Body; 2],
    operands: &[Id],
    active: &[bool],
    seeds: &[Option<Flow>],
) -> Result<Vec<Option<Flow>>> {
    let (inputs, test) = (&operands[..operands.len() - 1], operands[operands.len() - 1]);
    let scope = Scope::open(builder, []);
    let [then, otherwise] = sides.map(|side| pull(builder, side, inputs, &active[..inputs.len()], seeds));
    let (then, otherwise) = (then?, otherwise?);
    let wanted = positions(then.iter().zip(&otherwise).map(|(a, b)| a.or(*b).is_some()));
    let [then, otherwise] = [then, otherwise].map(|shares| {
        let duals = Dual::seed(inputs, shares);
        pick(&duals, &wanted).into_iter().map(|dual| dual.instantiate(builder)).collect::<Vec<_>>()
    });
    let mut cotangents = vec![None; operands.len()];
    for (k, id) in wanted.into_iter().zip(builder.cond(scope, test, &then, &otherwise)) {
        cotangents[k] = Some(Flow { id, masked: true });
    }
    Ok(cotangents)
}

/// Whether what goes round a loop may have passed through a `select`, before the loop or in an earlier step.
fn is_masked(body: &Body, entering: impl IntoIterator<Item = Option<Flow>>) -> bool {
    fn selects(body: &Body) -> bool {
        body.nodes().any(|(_, node)| match &node.op {
            Op::Region(region) => matches!(region.kind, RegionKind::Cond(_)) || region.bodies().any(selects),
            op => matches!(op, Op::Pointwise(Pointwise::Select | Pointwise::MulOrZero)) && node.ty.dtype.is_float(),
        })
    }
    entering.into_iter().flatten().any(|flow| flow.masked) || selects(body)
}

/// Each value, followed by its tangent if it `varies`.
fn flattened(builder: &mut Builder, duals: &[Dual], varies: &[bool]) -> Vec<Id> {
    let both = |(dual, &varies): (&Dual, &bool)| [Some(dual.value), varies.then(|| dual.instantiate(builder))];
    duals.iter().zip(varies).flat_map(both).flatten().collect()
}

/// Undoes [`flattened`].
fn paired(ids: &[Id], varies: &[bool], masked: bool) -> Vec<Dual> {
    let mut ids = ids.iter().copied();
    let pair = |&varies: &bool| {
        let value = ids.next()?;
        Some(Dual { value, tangent: if varies { ids.next().map(|id| Flow { id, masked }) } else { None } })
    };
    varies.iter().filter_map(pair).collect()
}

fn only_where(values: &[Id], tangents: Vec<Option<Flow>>, varies: &[bool]) -> Vec<Dual> {
    Dual::seed(values, tangents.into_iter().zip(varies).map(|(tangent, &varies)| tangent.filter(|_| varies)))
}
