//! The derivatives of scans.
//!
//! A scan is `y[i] = f(y[i - 1], x[i])`, so its tangent is `dy[i] = a[i] · dy[i - 1] + b[i]`, in which `a` is the
//! Jacobian of `f` in its first argument and `b` the tangent of `f` along `dx[i]`. That recurrence is a scan itself,
//! [`Combiner::Affine`], and so is its transpose, which runs backwards. Nothing is divided, so zeros need no care.

use super::{
    algebra::{Flow, instantiate},
    function,
    jvp::{Dual, Mode, push},
};
use crate::{
    error::Result,
    graph::{ArrayType, Builder, Combiner, DType, Graph, Id, Op, Range, Scan},
};

/// The tangent of `scan` on `operands`.
pub fn tangent(b: &mut Builder, scan: &Scan, operands: &[Dual], mode: Mode) -> Result<Option<Flow>> {
    let running = match operands {
        _ if b.ty(operands[0].value).shape[scan.axis] == 1 => operands[scan.component].tangent,
        [x] if scan.combiner == Combiner::ADD => x.tangent.map(|dx| Flow { id: b.cumsum(dx.id, scan.axis), ..dx }),
        _ => recurrence(b, scan, operands, mode)?,
    };
    Ok(running.map(|dy| Flow { id: if scan.is_total { b.last(dy.id, scan.axis) } else { dy.id }, ..dy }))
}

/// Every step of a scan at once: the combiner on each prefix but the last, and on each element but the first.
struct Steps {
    combiner: Graph,
    earlier: Vec<Id>,
    later: Vec<Dual>,
}

impl Steps {
    fn of(b: &mut Builder, Scan { combiner, axis, .. }: &Scan, operands: &[Dual]) -> Result<Steps> {
        let count = b.ty(operands[0].value).shape[*axis] - 1;
        let prefixes = b.scan(combiner, &Dual::values(operands), *axis);
        let earlier: Vec<Id> = prefixes.iter().map(|&y| b.slice_axis(y, *axis, Range::new(0, count))).collect();
        let mut rest = |x| b.slice_axis(x, *axis, Range::new(1, count));
        let later = operands
            .iter()
            .map(|x| Dual { value: rest(x.value), tangent: x.tangent.map(|dx| Flow { id: rest(dx.id), ..dx }) });
        let (later, site) = (later.collect(), b.site);
        let combiner = function(earlier.iter().chain(&earlier).map(|&y| (b.ty(y).clone(), site)), |graph, tuples| {
            let (earlier, later) = tuples.split_at(operands.len());
            Ok(combiner.apply(&mut graph.at(site), earlier, later))
        })?;
        Ok(Steps { combiner, earlier, later })
    }

    /// The tangents of the results along those of the elements.
    fn offsets(&self, b: &mut Builder, mode: Mode) -> Result<Vec<Option<Flow>>> {
        self.tangents(b, [Dual::seed(&self.earlier, []), self.later.clone()].concat(), mode)
    }

    /// The derivatives of the results in one component of the prefix.
    fn slopes(&self, b: &mut Builder, component: usize) -> Result<Vec<Option<Flow>>> {
        let mut arguments = Dual::seed(&[&self.earlier[..], &Dual::values(&self.later)].concat(), []);
        arguments[component].tangent = Some(b.full_like(self.earlier[component], 1.0).into());
        self.tangents(b, arguments, Mode::Forward)
    }

    fn tangents(&self, b: &mut Builder, arguments: Vec<Dual>, mode: Mode) -> Result<Vec<Option<Flow>>> {
        let results = push(b.graph, &self.combiner, &arguments, mode)?;
        Ok(results.into_iter().map(|y| y.tangent).collect())
    }
}

fn recurrence(b: &mut Builder, scan: &Scan, operands: &[Dual], mode: Mode) -> Result<Option<Flow>> {
    let (steps, axis) = (Steps::of(b, scan, operands)?, scan.axis);
    let offsets = steps.offsets(b, mode)?;

    // The state is the components that vary. The matrices of an `Affine` are never read, so they are left out.
    let readable = if let Combiner::Affine(len) = scan.combiner { len } else { operands.len() };
    let mut state: Vec<_> = (0..readable).filter(|&c| operands[c].tangent.or(offsets[c]).is_some()).collect();
    let mut columns = Vec::new();
    while let Some(&component) = state.get(columns.len()) {
        let column = steps.slopes(b, component)?;
        let reached: Vec<_> = (0..readable).filter(|c| column[*c].is_some() && !state.contains(c)).collect();
        state.extend(reached);
        columns.push(column);
    }
    let Some(wanted) = state.iter().position(|&component| component == scan.component) else { return Ok(None) };

    let dtype_of = |b: &Builder, component: usize| b.ty(operands[component].value).dtype;
    let dtype = if state.iter().any(|&c| dtype_of(b, c) == DType::F64) { DType::F64 } else { DType::F32 };
    let rest = ArrayType::new(dtype, &b.ty(steps.earlier[0]).shape);
    let mut head = rest.clone();
    head.shape[axis] = 1;
    let mut join = |first: Option<Flow>, others: Option<Flow>| {
        let first = first.map(|flow| b.slice_axis(flow.id, axis, Range::new(0, 1)));
        let parts = [(first, &head), (others.map(|flow| flow.id), &rest)].map(|(part, ty)| {
            let part = part.map(|id| b.cast(id, dtype).into());
            instantiate(b, part, ty)
        });
        b.add(Op::Concatenate(axis), &parts)
    };
    let mut arrays: Vec<Id> = state.iter().map(|&row| join(operands[row].tangent, offsets[row])).collect();
    for &row in &state {
        arrays.extend(columns.iter().map(|column| join(None, column[row])));
    }
    let dy = b.scan(&Combiner::Affine(state.len()), &arrays, axis)[wanted];
    Ok(Some(Flow { id: b.cast(dy, dtype_of(b, scan.component)), masked: mode == Mode::Forward }))
}

/// How many of a linear scan's operands are tangents. The others are its coefficients.
pub fn linear_operands(scan: &Scan) -> usize {
    if let Combiner::Affine(len) = scan.combiner { len } else { 1 }
}

/// The share of `dy` that each tangent among the operands gets.
pub fn transposed(b: &mut Builder, scan: &Scan, coefficients: &[Id], dy: Flow) -> Vec<Flow> {
    let (len, axis, ty) = (linear_operands(scan), scan.axis, b.ty(dy.id).clone());
    let backwards = b.flip(dy.id, axis).into();
    let mut arrays: Vec<Id> =
        (0..len).map(|c| instantiate(b, (c == scan.component).then_some(backwards), &ty)).collect();
    for at in 0..coefficients.len() {
        let entry = b.flip(coefficients[at % len * len + at / len], axis);
        arrays.push(b.delay(entry, axis));
    }
    // A coefficient of zero may stand for a branch that the combiner did not take.
    let masked = dy.masked || !coefficients.is_empty();
    b.scan(&scan.combiner, &arrays, axis)[..len].iter().map(|&dx| Flow { id: b.flip(dx, axis), masked }).collect()
}
