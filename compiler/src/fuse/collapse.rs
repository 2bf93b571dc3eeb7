//! Joins axes that a nest only ever walks together, so that `out[i, j] = a[i, j] + 1` is one long loop.

use crate::{
    index::{Axis, Index},
    kernel::{Form, Lookup, Nest, Reduction, Steps, TermId, Terms},
};

/// Joins every pair of axes that can be. `split`, the axis that is about to be cut, follows along.
pub fn collapse(nest: &mut Nest, split: &mut Option<Axis>) {
    while let Some((outer, inner)) = joinable_pair(nest) {
        let joined = Axis { id: outer.id, extent: outer.extent * inner.extent };
        *split = split.map(|axis| if axis == outer || axis == inner { joined } else { axis });
        join(nest, outer, inner, joined);
    }
}

fn joinable_pair(nest: &Nest) -> Option<(Axis, Axis)> {
    let loops = nest.terms.folds().map(|(_, reduction)| &reduction.axes[..]);
    let loops = loops.chain(nest.terms.loops().map(|(_, steps)| std::slice::from_ref(&steps.time)));
    let loops: Vec<_> =
        loops.chain(nest.outputs.iter().map(|output| &output.inner[..])).chain([&nest.parallel[..]]).collect();
    let can_join = |outer: Axis, inner: Axis| {
        loops.iter().all(|axes| axes.contains(&outer) == axes.contains(&inner))
            && nest.indices().all(|index| index.runs_through(outer, inner))
    };
    loops.iter().flat_map(|axes| axes.windows(2).map(|pair| (pair[0], pair[1]))).find(|&(a, b)| can_join(a, b))
}

fn join(nest: &mut Nest, outer: Axis, inner: Axis, joined: Axis) {
    let replace = |axis: Axis| {
        if axis == inner {
            joined.into()
        } else if axis == outer {
            Index::from(0)
        } else {
            axis.into()
        }
    };
    let loops = |axes: &[Axis]| -> Vec<Axis> {
        axes.iter().filter(|&&axis| axis != inner).map(|&axis| if axis == outer { joined } else { axis }).collect()
    };
    rewrite_axes(nest, &replace, &loops);
    nest.axes[outer.id] = joined;
}

/// Replaces each axis in a nest's indices, and the axes of each of its loops.
pub fn rewrite_axes(nest: &mut Nest, replace: &dyn Fn(Axis) -> Index, loops: &dyn Fn(&[Axis]) -> Vec<Axis>) {
    let (mut terms, mut moved) = (Terms::default(), Vec::<TermId>::new());
    for (_, term) in nest.terms.iter() {
        let operands = term.form.operands().iter().map(|operand| moved[operand.0]);
        let form = match &term.form {
            Form::Literal(_) | Form::Argument(_) => term.form.clone(),
            Form::Position(index) => Form::Position(index.substitute(&replace)),
            Form::IsZero(index) => Form::IsZero(index.substitute(&replace)),
            Form::Load(buffer, index) => Form::Load(*buffer, index.substitute(&replace)),
            Form::Gather(lookup) => {
                let (start, positions) = (lookup.start.substitute(&replace), operands.collect());
                Form::Gather(Lookup { start, positions, ..lookup.clone() })
            }
            Form::Check(checked, fault) => Form::Check(checked.map(|operand| moved[operand.0]), *fault),
            Form::Apply(op, _) => Form::Apply(*op, operands.collect()),
            Form::Steps(steps) => {
                let (run, operands) = (steps.run.substitute(&replace), operands.collect());
                Form::Steps(Steps { run, operands, ..**steps }.into())
            }
            Form::Carried(slot, index) => Form::Carried(*slot, index.substitute(&replace)),
            Form::Neighbour(slot, shift) => Form::Neighbour(moved[slot.0], shift.clone()),
            Form::Final(steps, slot) => Form::Final(moved[steps.0], *slot),
            Form::Whereabouts(fold) => Form::Whereabouts(moved[fold.0]),
            Form::Fold(Reduction { reducer, axes, .. }) => {
                Form::Fold(Reduction { reducer: *reducer, axes: loops(axes).into(), operands: operands.collect() })
            }
        };
        moved.push(terms.add(form, term.dtype));
    }
    for output in &mut nest.outputs {
        (output.offset, output.value) = (output.offset.substitute(&replace), moved[output.value.0]);
        output.inner = loops(&output.inner);
    }
    nest.terms = terms;
    nest.parallel = loops(&nest.parallel);
}
